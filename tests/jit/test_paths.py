"""Compiling does not change the function: branches, whole numbers, state, errors and limits."""

import gc
import inspect
import json
import logging
import math
import os
import pickle
import random
import sys
import time
import tracemalloc
import warnings
from collections import defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.jit import cache, checking, learning, paths
from autograd_mini.jit.checking import CheckedCall
from autograd_mini.jit.record import trace
from tests.jit.calls import assert_same, native, run

quiet = pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")

numbers = st.recursive(
    st.sampled_from(
        ["x", "y", "n", "k", "1.5", "w", "w.data", "box.gain", "table[0]", "table[n]", "array[1]",
         "ag.take(table, n)", "ag.take([x, y, w], n - 2)", "{0: 2.0, 1: y}.get(n, 3.0)"]
    ),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["({} + {})", "({} - {})", "({} * 0.5 * {})", "max({}, {})", "sorted([{}, {}, 0.3])[1]",
             "ag.tanh({} - {})", "ag.where({} > 0.2, {}, x)", "(({} > 0.1) + {})", "helper({}, {})"]
        ),
        inner,
        inner,
    ),
    max_leaves=4,
)  # fmt: skip


def compound(inner):
    heads = ["if {} > 0.4:", "if box.flag and {} < 0.6:", "for _ in range(n):"]
    return st.builds(
        lambda head, test, body: [head.format(test), *[f"    {line}" for line in body]],
        st.sampled_from(heads), numbers, inner,
    ) | st.builds(list.__add__, inner, inner)  # fmt: skip


simple = st.sampled_from(
    ["x = ag.tanh({})", "y = y * 0.5 + {}", "if {} > 2.1: raise KeyError", "if {} < -1.1: return y",
     "while y > 1.01: y = y * 0.5"]
)  # fmt: skip
programs = st.recursive(
    st.builds(lambda s, x: [s.format(x)], simple, numbers), compound, max_leaves=5
)
CHANGES = [
    "k = 0.25", "w.data = -0.7", "w = Value(0.9)", "box.gain = -1.0", "box.flag = not box.flag",
    "table[0] = 0.8", "table = table[::-1]", "array[1] += 0.5", "helper = lambda a, b: a - b",
]  # fmt: skip
points = st.tuples(
    st.sampled_from([-0.93, 0.31, 0.77]), st.sampled_from([-0.45, 2.7]), st.integers(0, 2)
)


def outcome(f, point):
    try:
        return f(*point)
    except KeyError:
        return "raised"


@quiet
@given(
    programs,
    st.lists(st.tuples(st.sampled_from(CHANGES), points), min_size=2, max_size=4),
    st.booleans(),
)
def test_generated_programs_give_what_python_gives_whatever_changes(lines, calls, differentiates):
    scope = {
        "ag": ag, "Value": Value, "k": 2.0, "w": Value(0.4), "table": [0.1, -0.6, 1.3],
        "box": SimpleNamespace(gain=0.7, flag=True), "array": np.array([1.0, -0.2]),
    }  # fmt: skip
    body = "\n".join(f"    {line}" for line in [*lines, "return x * y"])
    exec(f"def helper(a, b): return a * k + b\ndef f(x, y, n):\n{body}", scope)
    f = ag.value_and_grad(scope["f"], (0, 1)) if differentiates else scope["f"]
    fast = ag.compile(f)
    for change, point in calls:
        before, expected = fast.stats.native, outcome(f, point)
        for _ in range(3):
            assert_same(outcome(fast, point), expected)
        assert fast.stats.native > before or isinstance(expected, str), fast.stats.reason
        exec(change, scope)
        assert_same(outcome(fast, point), outcome(f, point))


def newton(a):
    x = a
    while abs(x * x - a) > 1e-12 * a:
        x = 0.5 * (x + a / x)
    return x


def test_a_while_loop_is_native_on_every_path_seen_twice():
    fast, points = ag.compile(ag.value_and_grad(newton)), np.geomspace(1e-3, 1e4, 30).tolist()
    for a in points * 2:
        fast(a)
    eager = fast.stats.eager
    np.testing.assert_allclose(list(map(fast, points)), [(a**0.5, 0.5 / a**0.5) for a in points])
    assert 5 < fast.stats.eager == eager


Point = namedtuple("Point", "x y")


@dataclass
class Scaled:
    by: float
    name: str = "scaled"


def catches(x):
    try:
        return 1 / x
    except ZeroDivisionError:
        return -7.0


def guesses(x):
    try:
        return x if x > 0 else -x
    except TypeError:
        return 0.0


@pytest.mark.parametrize(
    ("f", "calls"),
    [
        (lambda x, k: x * {1: 10.0, 2: 20.0}.get(k, 0.0), [(1.0, 2), (1.0, 1), (2.0, 3)]),
        (lambda k: k in {1, 2}, [(2,), (3,), (2.0,)]),
        (lambda x, n: sum(x for _ in range(n)), [(1.5, 3), (1.5, 0)]),
        (lambda x: math.exp(x), [(1.0,), (2.0,)]),
        (lambda x: (int(x), round(x), math.floor(x), x % 2, x // 2), [(2.5,), (-2.7,)]),
        (lambda n: (n // 2, n % 3, n / 2, -n, n**2, n & 1, [0] * n), [(5,), (2,)]),
        (lambda n: n**20 % 7, [(2,), (9,)]),
        (lambda x: [isinstance(x, float), isinstance(x, Value), np.isscalar(x)], [(1.0,), (1,)]),
        (lambda x: (x > 1) + (x > 0), [(2.0,), (np.float64(2),)]),
        (lambda x: np.sum(x * ((x > 1) + (x > 0))), [(np.array([2.0, 3]),)]),
        (ag.grad(lambda x: np.sum(x * (x > 0))), [(np.array([2.0, -3]),)]),
        (lambda a: ag.where(a * np.array([2.0, 3]) > 5, a, 0), [(2.0,), (3.0,)]),
        (lambda x: x[x > 0] * 2, [(np.array([2.0, -3]),), (np.array([-2.0, -3]),)]),
        (lambda p, s: Point(p.y, Scaled(p.x * s.by)), [(Point(1.0, 2), Scaled(3.0))]),
        (lambda x: "big" if x > 1 else None, [(2.0,), (0.0,)]),
        (catches, [(2.0,), (0.0,)]),
        (guesses, [(2.0,), (-3.0,)]),
        (lambda table, i: 2 * ag.take(table, i), [(np.eye(3), i) for i in (0, 2, -1)]),
        (lambda i: ag.take([[1, 2], [3, 4]], i)[1] // 3, [(0,), (1,)]),
    ],
)
def test_pythons_own_semantics_hold_on_each_path(f, calls):
    fast = native(f)
    for args in calls * 2:
        assert_same(fast(*args), f(*args))


def test_whole_numbers_and_bools_keep_their_types():
    assert list(map(type, native(lambda n: (n + 1, n / 2, n > 0))(3))) == [int, float, bool]


def test_pythons_floats_raise_and_turn_complex_where_python_does():
    for f, bad, error in [
        (lambda x: ag.where(x != 0, 1 / x, 0), 0.0, ZeroDivisionError),
        (lambda x: 1 / (1 + x**400), 1e3, OverflowError),
        (lambda x: x**-1, 0.0, ZeroDivisionError),
        (lambda x: ag.sum(ag.map(lambda i: 1 / (x - i), range(9000))), 8999.0, ZeroDivisionError),
        (lambda x: ag.while_loop(lambda s: s > 0, lambda s: s - 1, 1 / x), 0.0, ZeroDivisionError),
    ]:
        fast = native(f)
        assert fast(0.5) == pytest.approx(f(0.5))
        with pytest.raises(error):
            fast.compiled(bad)
    assert native(lambda x: 1 / x)(math.inf) == 0
    root = ag.compile(lambda x: x**0.5)
    assert [root(x) for x in (4.0, 9.0, 16.0, -4.0)] == [2, 3, 4, (-4.0) ** 0.5]


@pytest.mark.parametrize("index", [3, -4, 10**12, 1.5, math.nan, math.inf])
@pytest.mark.parametrize("table", [[1.0, 2.0, 3.0], [Value(1), Value(2), Value(3)]])
def test_an_index_out_of_range_raises_as_in_python(table, index):
    fast = native(lambda i: ag.take(table, i))
    assert (fast(2), fast(-3), fast(1.0)) == (3, 1, 2)
    with pytest.raises(IndexError):
        fast.compiled(index)
    assert (fast(1), fast.compiled.stats.native) == (2, 4)


@quiet
@pytest.mark.parametrize(
    "draw", [lambda rng: rng.normal(), lambda rng: 5.0 if rng.random() < 0.2 else 1.0]
)
def test_random_draws_are_those_of_the_plain_function(draw):
    found = []
    for wrap in ag.compile, lambda f: f:
        rng = np.random.default_rng(0)
        f = wrap(lambda x, rng=rng: x * draw(rng))
        found.append([f(2.0) for _ in range(40)])
    assert found[0] == found[1]


@quiet
@pytest.mark.parametrize(
    "fresh", [time.perf_counter_ns, lambda: np.random.default_rng().random(), random.random]
)
def test_clocks_and_fresh_generators_are_never_frozen(fresh):
    fast = ag.compile(lambda x: x * fresh())
    assert len({fast(1.0) for _ in range(8)}) == 8


@quiet
def test_a_function_that_changes_its_state_leaves_plain_numbers_in_it():
    log, box = [], SimpleNamespace(total=0.0)

    def f(x):
        log.append({"x": x * 2})
        box.total += x
        return box.total

    fast = ag.compile(f)
    assert [fast(1.0) for _ in range(5)] == [1, 2, 3, 4, 5]
    assert json.dumps([log, box.total]) == json.dumps([[{"x": 2.0}] * 5, 5.0])
    assert "`log`" in fast.stats.reason or "`total`" in fast.stats.reason


@quiet
def test_an_argument_that_is_changed_in_place_is_changed_once():
    rng, twin, calls = np.random.default_rng(0), np.random.default_rng(0), []

    def f(x, notes):
        calls.append(1)
        x += rng.normal()
        notes.append(x[0])

    fast, x, notes = ag.compile(f), np.zeros(2), []
    for _ in range(4):
        fast(x, notes)
    np.testing.assert_allclose(notes, np.cumsum(twin.normal(size=4)))
    assert (len(calls), x[1]) == (4, notes[-1])


@quiet
@pytest.mark.parametrize(
    ("f", "given", "expected"),
    [
        (lambda s: s.std() + s["b"], pd.Series({"a": 1.0, "b": 3.0, "c": 5.0}), 5),
        (lambda m: float(m.mean()), np.ma.masked_equal([1, -9, 3.0], -9), 2),
        (lambda d: d["missing"] + 1, defaultdict(int), 1),
        (lambda x: abs(x * 1j), 2.0, 2),
        (lambda x: SimpleNamespace(y=x).y + np.isnan(np.array([x]))[0], 2.0, 2),
        (lambda x: type(SimpleNamespace(y=x)).__name__, 2.0, "SimpleNamespace"),
        (ag.primitive("branchy", lambda x: x if x > 0 else 0, lambda x, out: 1), -2.0, 0),
        (lambda x: ThreadPoolExecutor(1).submit(lambda: x if x > 0 else -x).result(), -1.0, 1),
    ],
)
def test_anything_at_all_can_be_compiled(f, given, expected):
    fast = ag.compile(f)
    assert [fast(given) for _ in range(5)] == [expected] * 5


@quiet
def test_an_object_that_is_returned_holds_plain_numbers():
    fast = ag.compile(lambda x: SimpleNamespace(y=x * 2))
    assert [type(fast(1.0).y) for _ in range(3)] == [float] * 3


@quiet
@pytest.mark.parametrize(
    "speak",
    [
        lambda x: print(f"x is {x:.1f}"),
        lambda x: print("x is 2.0"),
        lambda x: print("x is", x, file=sys.stdout),
        lambda x: ag.map(lambda i: print("x is 2.0") if i == 8000 else None, range(9000)),
    ],
)
def test_a_path_that_prints_does_so_once_in_every_call(speak, capsys):
    fast = ag.compile(lambda x: (speak(x) if x > 1 else None) or x * 2)
    assert [fast(x) for x in (0.0, 0.5, 1.0, 2.0, 2.0, 2.0, 2.0)] == [0, 1, 2, 4, 4, 4, 4]
    assert (capsys.readouterr().out, fast.stats.native) == ("x is 2.0\n" * 4, 1)


@quiet
def test_a_logger_that_is_turned_on_later_hears_every_call(caplog):
    log = logging.getLogger("lesson")
    fast = native(lambda x: log.debug("x is %s", x) or x * 2)
    assert fast(1.0) == 2
    with caplog.at_level(logging.DEBUG, "lesson"):
        assert [fast.compiled(x) for x in (1.0, 2.0, 3.0)] == [2, 4, 6]
    assert caplog.messages == ["x is 1.0", "x is 2.0", "x is 3.0"]


def test_a_warning_is_given_once_in_every_call():
    fast = ag.compile(lambda x: warnings.warn("large", stacklevel=1) if x > 1 else x)
    with pytest.warns(UserWarning, match="large") as caught:
        assert [fast(x) for x in (0.0, 0.5, 1.0, 2.0, 2.0)] == [0, 0.5, 1, None, None]
    assert ([each.filename for each in caught], fast.stats.native) == ([__file__] * 2, 1)


def test_a_flag_that_flips_back_finds_its_path_again():
    model = SimpleNamespace(training=True)
    fast = ag.compile(lambda x: x * (2 if model.training else 3))
    for _ in range(5):
        for model.training in True, False:
            assert fast(1.0) == 3 - model.training
    assert fast.stats.eager == 3


def test_a_primitive_follows_what_it_closes_over():
    scale = [2.0]
    scaled = ag.primitive("scaled", lambda x: scale[0] * x, lambda x, out: (scale[0],))
    fast = native(ag.value_and_grad(scaled))
    assert fast(3.0) == (6, 2)
    scale[0] = 5.0
    assert fast(3.0) == (15, 5)


def test_a_worker_thread_inside_a_transformation_keeps_the_graph():
    with ThreadPoolExecutor(1) as pool:
        assert ag.grad(lambda x: pool.submit(ag.compile(lambda y: x * y), 2.0).result())(3.0) == 2


def test_paths_that_never_repeat_get_one_warning_and_few_traces(monkeypatch):
    traces, record = [], checking.CheckedCall.record
    monkeypatch.setattr(checking.CheckedCall, "record", lambda *a: traces.append(1) or record(*a))
    fast, rows = ag.compile(lambda xs: sorted(xs)[7]), np.random.default_rng(0).random((3000, 20))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [fast(row) for row in rows.tolist()] == np.sort(rows)[:, 7].tolist()
    [warning] = caught
    assert (warning.category, warning.filename) == (ag.NotCompiledWarning, __file__)
    assert f"{__file__}:" in str(warning.message)
    assert "ag.where" in fast.stats.reason
    assert len(traces) < 40


def test_the_caches_are_bounded(monkeypatch):
    monkeypatch.setattr(paths, "MAX_PATHS", 5)
    monkeypatch.setattr(cache, "MAX_SIGNATURES", 3)
    fast = native(lambda x, n: x.sum() * len(range(n)))
    for size, n in [(1, n) for n in range(12)] + [(size, 1) for size in range(1, 8)]:
        assert fast(np.ones(size), n) == size * n
        known = [
            each.known for states in fast.compiled._learner.cache.by_key.values() for each in states
        ]
        assert len(known) <= 3
        assert max(map(len, known)) <= 5


@quiet
@pytest.mark.parametrize("transform", [lambda f: f, ag.grad])
def test_a_trace_past_the_limit_finishes_in_python(monkeypatch, transform):
    monkeypatch.setattr(trace, "MAX_OPERATIONS", 1000)

    def f(x):
        for _ in range(2000):
            x = x * 1.001 + 0.001
        return x

    fast = ag.compile(transform(f))
    assert [fast(1.0) for _ in range(3)] == [transform(f)(1.0)] * 3
    assert "more than 1,000 operations" in fast.stats.reason


@pytest.mark.skipif(sys.platform != "linux", reason="prctl is Linux's")
def test_with_no_executable_memory_everything_runs_in_python():
    output = run("""
import ctypes
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # The kernel is too old, so refuse in its place.
    import llvmlite.binding
    def refuse(): raise OSError("cannot allocate executable memory")
    llvmlite.binding.check_jit_execution = refuse
fast = ag.compile(lambda x: x * 2)
history = ag.fit(ag.nn.MLP(1, [9, 1], seed=0), range(9), range(9), epochs=100)
print([fast(1.0) for _ in range(4)], history.compiled, "cannot run" in fast.stats.reason)""")
    assert output == "[2.0, 2.0, 2.0, 2.0] False True\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_forked_while_another_thread_compiles_can_compile():
    output = run("""
import signal
def compile_for_ever():
    for n in range(10**9):
        ag.compile(lambda xs: ag.map(lambda x: x * n, xs))([1.0, 2.0])
ag.compile(abs)(1.0)
threading.Thread(target=compile_for_ever, daemon=True).start()
for _ in range(5):
    time.sleep(0.07)
    if not (child := os.fork()):
        signal.alarm(20)
        fast = ag.compile(ag.grad(ag.sin))
        os._exit([fast(0.0) for _ in range(3)] == [1] * 3 and fast.stats.native)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
os._exit(0)""")
    assert output.split() == ["1"] * 5


@quiet
def test_a_function_that_reaches_pandas_runs_in_python():
    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0], "y": [2.0, np.nan, 7.0]})
    fast = ag.compile(lambda b: ((frame[["x"]] @ b - frame.y) ** 2).sum())
    assert [fast(np.array([b])) for b in (2.0, 2.0, 2.0, 1.0)] == [1, 1, 1, 17]
    assert (fast.stats.native, "pandas" in fast.stats.reason) == (0, True)


@quiet
def test_arrays_and_tables_that_a_function_stores_are_those_of_the_plain_call():
    log = []

    def f(x):
        arrays = x.copy(), np.array([x[0], 1.0]), x > 0, pd.Series(x).values
        log.append((arrays, pd.DataFrame({"a": x, "b": "text"}), pd.Series(x, name="s")))

    f(np.array([1.5, -2.0]))
    ag.compile(f)(np.array([1.5, -2.0]))
    for plain, stored in zip(log[0][0], log[1][0], strict=True):
        assert type(stored) is np.ndarray
        np.testing.assert_array_equal(stored, plain, strict=True)
    pd.testing.assert_frame_equal(log[1][1], log[0][1])
    pd.testing.assert_series_equal(log[1][2], log[0][2])


def test_no_stand_in_leaves_in_a_key_or_an_exception():
    fast = ag.compile(lambda n: {n: 1.0, (n, 0): 2.0})
    for _ in range(3):
        first, second = fast(4)
        assert (type(first), type(second[0])) == (int, int)
    assert fast.stats.native == 1

    def stops(x):
        error = StopIteration(x[0])
        error.best = x * 2
        raise error

    with pytest.raises(StopIteration) as caught:
        ag.compile(stops)(np.ones(2))
    assert (type(caught.value.args[0]), caught.value.best.dtype) == (np.float64, float)


def test_a_dicts_keys_are_told_apart_and_watched():
    fast = ag.compile(lambda d: repr(next(iter(d))))
    assert [fast({k: 0.5}) for k in (1, 1, 1, 1.0, True)] == ["1", "1", "1", "1.0", "True"]

    class Part:
        mass = 1.0

    part = Part()
    amounts, total = {part: 2.0}, native(lambda d: sum(k.mass * n for k, n in d.items()))
    assert total(amounts) == 2
    part.mass = 5.0
    assert total(amounts) == 10


def test_whole_numbers_raise_and_turn_to_floats_where_pythons_do():
    power = native(pow)
    assert (power(2, 3), power(2, -1)) == (8, 0.5)
    for f in native(lambda a, b: a % b), native(lambda a, b: a // b):
        for a, b in (7, 2), (7.5, 2.0):
            f(a, b)
            with pytest.raises(ZeroDivisionError):
                f(a, b * 0)


@quiet
def test_numpy_looking_for_a_method_does_not_turn_floats_into_values():
    fast = ag.compile(lambda a: np.exp(np.array([a, 0.0])).tolist())
    assert [fast(0.0) for _ in range(5)] == [[1, 1]] * 5


@quiet
def test_a_call_in_python_returns_the_functions_own_object():
    kept = []
    fast = ag.compile(lambda x: kept.append(1.0) or kept)
    assert all(fast(1.0) is kept for _ in range(8))


def test_an_error_of_the_functions_own_does_not_spoil_later_traces():
    fast, rows = ag.compile(lambda xs, i: ag.sum(ag.map(ag.sin, xs)) * [1, 2][i]), np.ones(50_000)
    for _ in range(2):
        with pytest.raises(IndexError):
            fast(rows, 2)
    assert fast.stats.reason.endswith("it raised IndexError (list index out of range)")
    assert [fast(rows, 0) for _ in range(3)] == pytest.approx([50_000 * math.sin(1)] * 3)
    assert fast.stats.native == 2


def test_a_function_that_is_nearly_always_native_gets_no_warning():
    fast = ag.compile(lambda x: math.exp(x) if x > 1 else x * x)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for i in range(2000):
            fast(0.5 if i % 100 else 1.5 + i / 2001)
    assert fast.stats.eager == 21


def test_the_warning_names_the_cause_and_a_line_of_the_users():
    def warning_of(f, arguments):
        def call_often():
            for box.epoch in range(120):
                fast(*arguments())

        fast = ag.compile(f)
        with pytest.warns(ag.NotCompiledWarning, match=os.path.basename(__file__)) as caught:
            call_often()
        [warning] = caught
        return str(warning.message)

    box = SimpleNamespace(epoch=0)
    assert "`epoch`" in warning_of(lambda x: x * box.epoch, lambda: [1.0])
    assert "a new function" in warning_of(lambda g: g(1.0), lambda: [lambda x: x])
    assert "text" in warning_of(lambda s: len(s), lambda: [str(box.epoch)])
    assert "TypeError" in warning_of(lambda x: json.dumps(x), lambda: [1.0])
    assert "float32" in warning_of(lambda x: x * 2, lambda: [np.ones(2, np.float32)])


class Spring:
    k = 2.0

    @ag.compile
    def force(self, x, *, power=1):
        """Hooke's law."""
        return self.k * x**power


def test_a_compiled_method_is_a_method():
    spring = Spring()
    assert (spring.force, spring.force.__doc__) == (spring.force, "Hooke's law.")
    assert str(inspect.signature(spring.force)) == "(x, *, power=1)"
    assert pickle.loads(pickle.dumps(Spring.force)) is Spring.force
    force = pickle.loads(pickle.dumps(spring.force))
    assert ([force(3.0, power=2) for _ in range(3)], force.stats.native) == ([18] * 3, 1)


def residual(x):
    return linalg.lstsq(np.eye(2), x)[0].sum()


def penalised(x):
    try:
        return stats.norm.logpdf(x).sum()
    except Exception:
        return 1e10


def hides_all(x):
    try:
        (y := np.concatenate([x, x]))[0] = 1
        x[1] += y[0]
    except:  # noqa: E722
        return -1.0
    return x[1]


@quiet
@pytest.mark.parametrize("f", [residual, penalised, hides_all])
def test_an_error_that_a_stand_in_provokes_is_neither_raised_nor_caught(f):
    fast, size = ag.compile(f), 600 if f is hides_all else 2
    assert [fast(np.ones(size)) for _ in range(4)] == [f(np.ones(size))] * 4


def test_an_error_that_is_caught_on_plain_numbers_too_is_part_of_the_path():
    def total(x):
        try:
            return sum(x)
        except TypeError:
            return x * 2

    fast = native(total)
    assert (fast(1.5), fast(2.5), fast([1.0, 3.0])) == (3, 5, 4)


def test_the_memory_of_kept_shapes_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 10**6)
    fast = native(lambda xs: ag.sum(ag.map(ag.sin, xs)))
    tracemalloc.start()
    for size in range(20_000, 20_020):
        assert fast(np.zeros(size)) == 0
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 3 * 10**6  # All twenty would take 6.4 MB.


def test_many_shapes_that_all_return_earn_no_warning(recwarn):
    table = [0.5, 1.5, 2.5]
    fast = ag.compile(lambda x, tokens: sum(x * ag.take(table, i) for i in tokens))
    for length in [*range(10, 24)] * 3:
        assert fast(2.0, [1] * length) == 3 * length
    assert fast.stats.native >= 14
    assert not recwarn


def test_large_masks_that_never_repeat_are_soon_left_to_python(monkeypatch):
    recordings, record = [], CheckedCall.record
    monkeypatch.setattr(CheckedCall, "record", lambda self: recordings.append(0) or record(self))
    f = ag.compile(lambda x: np.sum(x[x > 0]))
    with pytest.warns(ag.NotCompiledWarning, match="do not repeat"):
        [f(x) for x in np.random.default_rng(0).normal(size=(30, 1000))]
    assert len(recordings) == 2


@pytest.mark.parametrize("array", [np.stack, np.array])
def test_a_new_array_of_values_is_named_as_the_reason(array):
    f, weights = ag.compile(lambda w: np.sum(w * w)), [ag.Value(1.0), ag.Value(2.0)]
    assert [f(w).data for w in [array(weights) for _ in range(3)]] == [5, 5, 5]
    assert "a new array of Values" in f.stats.reason


def _root_of_the_first(x):
    return math.sqrt(np.ravel(x)[0])


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
@pytest.mark.parametrize(
    "root",
    [
        lambda x: np.linalg.cholesky(x * np.eye(30))[0, 0],
        ag.array_primitive("root", _root_of_the_first, lambda up, x, out: (up / 2 / out,)),
        ag.primitive("root", math.sqrt, lambda x, out: (0.5 / out,)),
    ],
    ids=["LAPACK", "array_primitive", "primitive"],
)
def test_an_error_that_an_operation_raised_once_is_not_part_of_the_path(root):
    @ag.compile
    def f(x):
        try:
            return root(x)
        except ValueError:
            return -1.0

    assert [f(x) for x in (-1.0, -1.0, -1.0, 4.0, 4.0, 9.0, -1.0)] == [-1, -1, -1, 2, 2, 3, -1]


def test_an_argument_may_have_any_attribute_called_dtype():
    fast = ag.compile(lambda _, a: 2 * a)
    assert [fast(type("Table", (), {"dtype": float})(), 1.0) for _ in range(3)] == [2] * 3


def test_data_that_changes_every_few_calls_is_soon_left_to_python(monkeypatch):
    recordings, record = [], CheckedCall.record
    monkeypatch.setattr(CheckedCall, "record", lambda self: recordings.append(0) or record(self))
    monkeypatch.setattr(
        learning, "time", SimpleNamespace(perf_counter=cycle([0, 1, 2, 20]).__next__)
    )
    frame = np.zeros(3)
    f = ag.compile(lambda x: np.sum(x * frame))
    with pytest.warns(ag.NotCompiledWarning, match="`frame`"):
        found = [frame.fill(i // 3) or f(2.0) for i in range(90)]
    assert (found, len(recordings) <= 6) == ([i // 3 * 6 for i in range(90)], True)
