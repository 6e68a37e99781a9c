import gc
import itertools
import math
import pickle
import weakref
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import autograd_mini as ag
from autograd_mini import Value, check
from autograd_mini.jit import machine
from tests.faults import RULES, as_function, domain_of
from tests.jit.targets import TARGETS, compiling_for

SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    3.0,
    800.0,
    -800.0,
    1e200,
    math.inf,
    -math.inf,
    math.nan,
]


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@ag.compile
def decorated(x):
    return x * x


@pytest.mark.parametrize("op", RULES, ids=lambda op: op.name)
def test_every_op_equals_eager_at_special_values(op):
    points = np.array(list(itertools.product(SPECIAL, repeat=len(domain_of(op)))))

    def both(x):
        value, gradient = ag.value_and_grad(lambda x: as_function(op)(*x))(x)
        return [value, *gradient]

    fast, eager = ag.compile(both), list(map(both, points))
    np.testing.assert_allclose(list(map(fast, points)), eager, rtol=1e-15)
    np.testing.assert_allclose(fast.map(points), eager, rtol=1e-14)


@given(
    check.strategies.expressions(),
    st.lists(st.sampled_from(SPECIAL) | st.floats(-3, 3), min_size=2, max_size=2),
)
def test_random_graphs_equal_eager_to_second_order(f, point):
    def everything(x):
        value, gradient = ag.value_and_grad(lambda x: f(*x))(x)
        return [value, *gradient, *ag.hessian(lambda x: f(*x))(x).ravel()]

    np.testing.assert_allclose(
        ag.compile(everything)(point), everything(point), rtol=1e-9, atol=1e-9
    )


@given(check.strategies.expressions(max_ops=5), st.integers(0, 19), st.sampled_from(TARGETS))
def test_map_equals_eager_for_any_count_and_width(f, count, target):
    points, gradient = (
        np.random.default_rng(count).uniform(-2, 2, (count, 2)),
        ag.grad(lambda x: f(*x)),
    )
    with compiling_for(target):
        mapped = ag.compile(gradient).map(points)
    np.testing.assert_allclose(
        mapped, np.reshape(list(map(gradient, points)), (count, 2)), rtol=1e-9, atol=1e-9
    )


def test_it_composes_with_every_transformation():
    x = np.linspace(-1, 1, 40)  # Long enough for several chunks of code.
    np.testing.assert_allclose(
        ag.compile(ag.hessian(rosenbrock))(x), optimize.rosen_hess(x), atol=1e-11
    )
    np.testing.assert_allclose(
        ag.compile(ag.grad(rosenbrock)).map([x] * 5)[4], optimize.rosen_der(x)
    )
    np.testing.assert_allclose(ag.grad(ag.compile(rosenbrock))(x), optimize.rosen_der(x))
    assert ag.compile(ag.jacobian(lambda x: x[::-1] * x[0]))([2, 3]).tolist() == [[3, 2], [4, 0]]
    assert ag.compile(lambda x: decorated(x) + 1)(3) == 10
    assert decorated(Value(3)).op == "mul"


def test_nothing_is_simplified_that_changes_a_nan():
    assert np.isnan(ag.compile(lambda x: [x * 0, x - x, x / x, ag.sqrt(-x) ** 2])(math.inf)).all()
    assert ag.compile(lambda x: 1 / (x + 0.0))(-0.0) == math.inf
    for f in lambda x: 1 / ag.sum([x, x]), lambda x: 1 / ag.dot([x], [1]):
        assert ag.compile(f)(-0.0) == f(Value(-0.0)).data == math.inf


def test_it_traces_once_for_each_shape():
    traces = []
    fast = ag.compile(lambda x: traces.append(1) or np.sum(x * x))
    grid = np.arange(12.0).reshape(3, 4)
    given = grid[0], grid[1, ::-1], np.arange(4), np.arange(4, dtype=">f4"), grid[:, 1], grid.T
    assert list(map(fast, given)) == [14, 126, 14, 14, 107, 506]
    assert len(traces) == 3


def test_arguments_and_results_keep_their_structure():
    def f(xs, options, *, scale, mode):
        return {"joined": xs + [scale], "pair": (options["a"] * 2 if mode == "double" else 0, None)}  # noqa: RUF005

    assert ag.compile(f)([1, 2], {"a": 3}, scale=4, mode="double") == {
        "joined": [1, 2, 4],
        "pair": (6, None),
    }


def test_map_takes_a_column_for_each_argument():
    value, slope = ag.compile(ag.value_and_grad(lambda x, y, k: k * x * y[1])).map(
        [1, 2], [[0, 3], [0, 4]], 10
    )
    assert (value.tolist(), slope.tolist()) == ([30, 80], [30, 40])


def test_conditions_combine_and_map_over_arrays():
    fast = ag.compile(lambda x: ag.where((x > 0) & (x < 2) | (x == 5), np.sqrt(x), -1))
    assert fast(np.array([-1, 1, 4, 5])).tolist() == [-1, 1, -1, math.sqrt(5)]


def test_a_closed_over_value_is_read_at_each_call_and_a_float_is_frozen():
    w, frozen = Value(2), [1.0]
    inner = w * w
    fast = ag.compile(lambda x: ag.where(w > 0, w * x, inner) + frozen[0])
    assert fast(3) == 7
    w.data, inner.data, frozen[0] = -1, 50, 100.0
    assert (fast(3), fast.map([3, 4]).tolist()) == (51, [51, 51])


W = Value(1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x if x > 0 else -x,
        lambda x: x.data,
        lambda x: max(x, 0),
        lambda x: x * W.data,
        lambda x: x if W else 0,
        lambda x: np.maximum(x, 0),
        lambda x: x.backward(),
        ag.primitive("branchy", lambda x: x if x > 0 else 0, lambda x, out: 1),
    ],
)
def test_what_a_trace_would_freeze_is_refused(f):
    with pytest.raises(ag.TraceError, match=r"ag\.where"):
        ag.compile(f)(1.0)
    assert W.data == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: decorated(np.array([1j])), "real number"),
        (lambda: decorated(np.array(["1"])), "real number"),
        (lambda: decorated({1}), "cannot take a set"),
        (lambda: decorated.map(1.0), "one row for each"),
        (lambda: ag.compile(ag.hypot).map([1], [1, 2]), "one row for each"),
        (lambda: decorated.map([[1], [1, 2]]), "."),
        (lambda: ag.compile(lambda x: object())(1), "must return"),
        (lambda: ag.compile(lambda x, n: sum(x for _ in range(n)))(1, 3), "cannot be a count"),
    ],
)
def test_bad_arguments_never_reach_native_code(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_a_trace_that_would_never_end_is_refused():
    def endless(x):
        while True:
            x = x * x

    with pytest.raises(ag.TraceError, match=r"too large.*loop's body"):
        ag.compile(endless)(1.0)
    with pytest.raises(ag.TraceError, match="too large"):
        decorated(np.zeros(10**7))


@pytest.mark.parametrize("fast", [decorated, ag.compile(ag.grad(decorated))])
def test_a_compiled_function_pickles(fast):
    assert fast(2) == pickle.loads(pickle.dumps(fast))(2) == 4


def test_threads_share_one_compiled_function():
    fast, points = ag.compile(ag.grad(rosenbrock)), np.random.default_rng(0).normal(size=(400, 60))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(
            list(pool.map(fast, points)), list(map(optimize.rosen_der, points))
        )


@pytest.fixture
def built(monkeypatch):
    """(IR, weak reference to its code) for each module that is compiled."""
    modules, original = [], machine.Code

    def spy(module, target):
        code = original(module, target)
        modules.append((str(module), weakref.ref(code)))
        return code

    monkeypatch.setattr(machine, "Code", spy)
    return modules


def test_code_is_freed_when_the_function_is_dropped(built):
    fast = ag.compile(lambda x: x + 1)
    fast(1)
    engine = built[0][1]()._engine
    del fast
    gc.collect()
    assert engine.closed


def test_labels_and_names_never_enter_the_ir(built):
    w, own = Value(2, "marker } define"), ag.primitive("marker)", lambda x: x + x, lambda x, out: 2)
    assert ag.compile(lambda x: own(x) * w)(1) == 4
    assert "marker" not in built[0][0]


def test_equal_subexpressions_constants_and_dead_nodes_are_dropped(built):
    assert ag.compile(lambda x: (x.cos(), x.sin() * ag.exp(0 * 1) + x.sin())[1])(
        0.5
    ) == 2 * math.sin(0.5)
    assert [built[0][0].count(f"call double @{name}") for name in ("sin", "cos", "exp")] == [
        1,
        0,
        0,
    ]


def test_the_ir_names_no_cpu(built):
    ag.fit(
        ag.nn.MLP(2, [11, 3], "gelu"),
        np.ones((9, 2)),
        np.ones(9),
        "cross_entropy",
        epochs=1,
        compile=True,
    )
    assert llvm.parse_assembly(built[0][0]).triple == ""
    assert "x86" not in built[0][0]


def test_a_branch_in_a_worker_thread_is_refused():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ag.TraceError):
        ag.compile(lambda x: pool.submit(lambda: x if x > 0 else -x).result())(1)


@pytest.mark.parametrize(
    "given", [pd.Series([1.0]), np.ma.array([1.0]), defaultdict(int), object()]
)
def test_an_argument_with_behaviour_of_its_own_is_refused(given):
    with pytest.raises(TypeError, match="cannot take"):
        ag.compile(lambda x: 1)(given)


@pytest.mark.parametrize("f", [lambda x: x.fill(0), lambda x: x.__iadd__(1), np.nan_to_num])
def test_what_would_silently_differ_on_an_array_is_refused(f):
    with pytest.raises(ag.TraceError):
        ag.compile(f)(np.ones(2))


def test_masks_go_in_and_come_out_as_bools():
    fast, x = ag.compile(lambda x, mask: (~(x > 1), x[mask].sum())), np.array([1.0, 2])
    small, total = fast(x, x > 1)
    assert (x[small].tolist(), total, fast(x, x > 0)[1]) == ([1], 2, 3)


def test_old_traces_make_room_for_new_ones(built):
    fast = ag.compile(lambda x, g: g(x))
    for _ in range(70):
        fast(1, lambda x: 2 * x)
    gc.collect()
    assert sum(code() is not None for _, code in built) == 64
