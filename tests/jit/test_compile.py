import gc
import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import autograd_mini as ag
from autograd_mini import Value, check
from autograd_mini.jit import paths
from autograd_mini.jit.emit import library
from autograd_mini.jit.llvm import machine
from tests.faults import RULES, as_function, domain_of
from tests.jit.calls import native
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

    fast, eager = native(both), list(map(both, points))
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

    np.testing.assert_allclose(native(everything)(point), everything(point), rtol=1e-9, atol=1e-9)


@given(check.strategies.expressions(max_ops=5), st.integers(0, 19), st.sampled_from(TARGETS))
def test_map_equals_eager_for_any_count_and_width(f, count, target):
    points, gradient = (
        np.random.default_rng(count).uniform(-2, 2, (count, 2)),
        ag.grad(lambda x: f(*x)),
    )
    with compiling_for(target):
        mapped = native(gradient).map(points)
    np.testing.assert_allclose(
        mapped, np.reshape(list(map(gradient, points)), (count, 2)), rtol=1e-9, atol=1e-9
    )


def test_it_composes_with_every_transformation():
    x = np.linspace(-1, 1, 40)  # Long enough for several chunks of code.
    np.testing.assert_allclose(
        native(ag.hessian(rosenbrock))(x), optimize.rosen_hess(x), atol=1e-11
    )
    np.testing.assert_allclose(native(ag.grad(rosenbrock)).map([x] * 5)[4], optimize.rosen_der(x))
    np.testing.assert_allclose(ag.grad(ag.compile(rosenbrock))(x), optimize.rosen_der(x))
    assert native(ag.jacobian(lambda x: x[::-1] * x[0]))([2, 3]).tolist() == [[3, 2], [4, 0]]
    assert native(lambda x: decorated(x) + 1)(3) == 10
    assert decorated(Value(3)).op == "mul"


def test_nothing_is_simplified_that_changes_a_nan():
    assert np.isnan(native(lambda x: [x * 0, x - x, x / x, ag.sqrt(-x) ** 2])(math.inf)).all()
    for f in lambda x: 1 / (x + 0.0), lambda x: 1 / ag.sum([x, x]), lambda x: 1 / ag.dot([x], [1]):
        assert native(f)(Value(-0.0)).data == f(Value(-0.0)).data == math.inf


def test_arguments_and_results_keep_their_structure():
    def f(xs, options, *, scale, mode):
        return {"joined": xs + [scale], "pair": (options["a"] * 2 if mode == "double" else 0, None)}  # noqa: RUF005

    assert native(f)([1, 2], {"a": 3}, scale=4, mode="double") == {
        "joined": [1, 2, 4],
        "pair": (6, None),
    }


def test_map_takes_a_column_for_each_argument():
    value, slope = native(ag.value_and_grad(lambda x, y, k: k * x * y[1])).map(
        [1, 2], [[0, 3], [0, 4]], 10
    )
    assert (value.tolist(), slope.tolist()) == ([30, 80], [30, 40])


@pytest.mark.filterwarnings("ignore:invalid value")
def test_conditions_combine_and_map_over_arrays():
    fast = native(lambda x: ag.where((x > 0) & (x < 2) | (x == 5), np.sqrt(x), -1))
    assert fast(np.array([-1, 1, 4, 5])).tolist() == [-1, 1, -1, math.sqrt(5)]


@pytest.mark.parametrize("fast", [decorated, ag.compile(ag.grad(decorated))])
def test_a_compiled_function_pickles(fast):
    assert fast(2) == pickle.loads(pickle.dumps(fast))(2) == 4


def test_threads_share_one_compiled_function():
    fast, points = ag.compile(ag.grad(rosenbrock)), np.random.default_rng(0).normal(size=(400, 60))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(
            list(pool.map(fast, points)), list(map(optimize.rosen_der, points))
        )


def test_arrays_of_any_stride_share_a_path_with_their_like():
    fast, grid = ag.compile(lambda x: np.sum(x * x)), np.arange(12.0).reshape(3, 4)
    given = grid[0], grid[1, ::-1], np.arange(4, dtype=">f8"), grid.T[:, 1], np.arange(4), grid.T
    assert list(map(fast, given)) == [14, 126, 14, 126, 14, 506]
    assert fast.stats.native == 2


def test_masks_go_in_and_come_out_as_bools():
    fast, x = native(lambda x, mask: (~(x > 1), x[mask].sum())), np.array([1.0, 2])
    small, total = fast(x, x > 1)
    assert (x[small].tolist(), total, fast(x, x > 0)[1]) == ([1], 2, 3)


def test_a_bool_is_a_bool_in_map():
    fast = native(lambda x, flag, mask: x * (flag is True) * ~mask)
    assert fast.map([2.0, 3], True, np.array([True, False])).tolist() == [0, 3]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: decorated.map(1.0), "one row for each"),
        (lambda: ag.compile(ag.hypot).map([1], [1, 2]), "one row for each"),
        (lambda: decorated.map(["1", "2"]), "real number"),
        (lambda: decorated.map(np.ma.masked_equal([1, 2], 2)), "masked"),
    ],
)
def test_bad_points_are_refused(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_a_sparse_jacobian_a_root_and_a_table_compile():
    x = np.linspace(0.5, 2, 600)
    found = native(ag.jacobian(lambda x: x[1:] * x[:-1], sparse=True))(x)
    assert (found.nnz, found[3, 3], found[3, 4]) == (1198, x[4], x[3])
    slope = ag.compile(
        ag.grad(lambda a: ag.root(lambda x: x**3 - ag.interp(a, [0, 1, 50], [0, 1, 50]), 0, 9))
    )
    points = [8.0, 0.5, 27.0, 0.001, 3.0]
    np.testing.assert_allclose(list(map(slope, points)), np.power(points, -2 / 3) / 3)
    assert slope.stats.native == 3


def test_a_hot_tape_is_unrolled_and_gives_the_same_numbers(monkeypatch):
    monkeypatch.setattr(paths, "HOT", 3)

    def f(x):
        return rosenbrock(ag.relu(x)) + ag.where(x[1] > 0, ag.log(x[1]), 0) if x[0] < 0 else x[2]

    fast, x = ag.compile(ag.value_and_grad(f)), np.linspace(-1, 1, 70)
    for point in x, x, x, x, x, -x, -abs(x):
        for ours, eager in zip(fast(point), ag.value_and_grad(f)(point), strict=True):
            np.testing.assert_allclose(ours, eager, rtol=1e-13)
    assert (fast.stats.native, "unrolled" in str(fast.tape)) == (4, True)


@pytest.mark.parametrize("width", [3, 8, 21, 70])
@pytest.mark.parametrize("target", TARGETS)
def test_dots_that_share_a_vector_become_a_product(width, target):
    def f(weights, x):
        hidden = [sum(a * b for a, b in zip(x, row[1:], strict=True)) + row[0] for row in weights]
        return ag.sum(ag.relu(hidden) ** 2)

    random = np.random.default_rng(width)
    weights, x = random.normal(size=(13, width + 1)), random.normal(size=width)
    with compiling_for(target):
        fast = native(ag.grad(f, (0, 1)))
        by_weights, by_x = fast(weights, x)
    upstream = 2 * np.maximum(weights @ np.r_[1, x], 0)
    np.testing.assert_allclose(by_weights, np.outer(upstream, np.r_[1, x]), rtol=1e-12)
    np.testing.assert_allclose(by_x, upstream @ weights[:, 1:], rtol=1e-12, atol=1e-12)
    assert f"product[13×{width}]" in str(fast.compiled.tape)


def test_long_sums_of_every_kind_match_numpy():
    x = np.linspace(-3, 2, 301)
    fast = native(ag.value_and_grad(lambda x: ag.logsumexp(x) + ag.dot(x, x) + ag.sum(x)))
    value, slopes = fast(x)
    assert value == pytest.approx(special.logsumexp(x) + x @ x + x.sum(), rel=1e-14)
    np.testing.assert_allclose(slopes, special.softmax(x) + 2 * x + 1, rtol=1e-13)


@pytest.fixture
def modules(monkeypatch):
    """The IR of each module that is compiled from now on."""
    texts, code = [], machine.Code
    library.forget()
    monkeypatch.setattr(
        machine, "Code", lambda ir, target: texts.append(str(ir)) or code(ir, target)
    )
    return texts


def test_labels_names_and_the_cpu_never_enter_the_ir(modules):
    w, own = Value(2, "marker } define"), ag.primitive("marker)", lambda x: x + x, lambda x, out: 2)
    assert native(lambda x: own(x) * w)(1) == 4
    assert modules
    assert not any("marker" in text or "x86" in text for text in modules)


def test_functions_share_their_handlers(modules):
    native(lambda x: ag.sin(x) * x)(1.0)
    count = len(modules)
    native(lambda x: x * x * ag.sin(x * x))(1.0)
    assert len(modules) == count


@pytest.mark.parametrize("steps", [9, 9000])
def test_machine_code_is_freed_with_its_function(steps, monkeypatch):
    def decay(rate):
        return ag.scan(lambda s, _: (ag.sin(s) * rate, None), 1.0, length=steps)[0]

    def engines_of_a_function():
        engines.clear()
        fast = native(ag.grad(decay))
        fast(0.5)
        assert engines
        assert not any(engine.closed for engine in engines)
        return engines

    engines, compiled = [], machine._compiled
    monkeypatch.setattr(
        machine, "_compiled", lambda *xs: engines.append((made := compiled(*xs))[0]) or made
    )
    engines_of_a_function()  # This one also compiles the handlers that all functions share.
    gc.collect()
    engines_of_a_function()
    gc.collect()
    assert all(engine.closed for engine in engines)


def test_a_hot_tape_with_products_is_grouped_and_gives_the_same_numbers(monkeypatch):
    monkeypatch.setattr(paths, "HOT", 2)

    def f(w, x):
        x = np.sinh(np.tanh(np.sin(x)))  # Deeper than the start of the sweep that follows it.

        def loss(w):
            rows = [ag.sin(w[k]) for k in range(6)]
            rows += [ag.tanh(w @ (x * k)) for k in range(1, 7)]
            return sum(ag.exp(y[0]) * sum(y) if y[2] < 0.999 else sum(y) for y in rows)

        moved = w - 0.001 * ag.grad(loss)(w)
        return ag.grad(loss)(moved)

    fast, w, runs = ag.compile(f), np.cos(np.arange(48.0)).reshape(6, 8), []
    for x in [np.full(8, 0.1)] * 5 + [np.full(8, -1.0), np.full(8, 1.0)] * 3:
        np.testing.assert_allclose(fast(w, x), f(w, x), rtol=1e-11, atol=1e-13)
        runs.append(fast.tape and np.count_nonzero(np.diff(fast.tape.codes)))
    assert runs[4] < runs[2] / 1.5
    assert (fast.stats.native >= 7, "product" in str(fast.tape)) == (True, True)
