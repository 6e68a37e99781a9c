"""A recording is kept only if it reproduces Python's call, and holds only where that would."""

import functools
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.jit.checking import CheckedCall
from autograd_mini.jit.reasons import Reason
from tests.jit.calls import assert_same, native

pytestmark = pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")


def assert_like_python(f, *calls):
    """Each call is made three times, so that it is native if it can be. Returns the stats."""
    fast = ag.compile(f)
    for args in calls:
        for _ in range(3):
            found, expected = fast(*args), f(*args)
            assert type(found) is type(expected)
            np.testing.assert_array_equal(found, expected, strict=True)
    return fast.stats


@pytest.mark.parametrize("name", ["error", "info", "print", "miss"])
def test_no_result_depends_on_what_a_helper_is_called(name):
    scope = {name: lambda v: (v - 1) ** 2}
    fast = ag.compile(eval(f'lambda x: {name}(float(f"{{x:.2f}}"))', scope))
    assert list(map(fast, [2.0, 2.0, 3.0, 5.0])) == [1, 1, 4, 16]
    assert fast.stats.reason.endswith(Reason.TEXT)


def test_a_recording_that_gives_another_result_is_dropped():
    stats = assert_like_python(lambda x: x * len(type(x).__name__), (2.0,), (3.0,))
    assert (stats.native, stats.reason.endswith(Reason.DIFFERS)) == (0, True)


@pytest.mark.parametrize("field", ["data", "grad"])
def test_a_recording_that_has_another_effect_is_dropped(field):
    def f(x):
        if type(x).__name__ == "float":
            setattr(w, field, getattr(w, field) + x)

    w, fast = Value(0), ag.compile(f)
    for _ in range(5):
        fast(1.0)
    assert (getattr(w, field), fast.stats.native) == (5, 0)


def test_what_only_a_stand_in_changes_is_put_back():
    def f(x):
        if type(x).__name__ != "float":
            log.append(x)
            w.data = rng.normal()
        return x

    log, w, rng = [], Value(1), np.random.default_rng(0)
    assert assert_like_python(f, (1.0,)).native == 0
    assert (log, w.data, rng.normal()) == ([], 1, np.random.default_rng(0).normal())


@pytest.mark.parametrize("transform", [lambda f: f, ag.grad])
def test_chaos_and_cancellation_reject_no_recording(transform):
    def f(x):
        for _ in range(200):
            x = 3.9 * ag.sin(x) * (1 - ag.sin(x))
        return x - x * (1 + 1e-16)

    assert assert_like_python(transform(f), (0.3,)).native == 1


def test_an_array_given_twice_is_part_of_the_signature():
    def kernel(a, b):
        return a @ b + (100.0 if a is b else 0.0)

    x, y = np.ones(3), np.ones(3)
    assert assert_like_python(kernel, (x, y), (x, x), (y, y), (y, x)).native == 9


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x]])
def test_an_argument_that_the_function_also_reaches_is_recognised(wrap):
    data, default, w = np.ones(3), -1.5, Value(2)

    def f(given):
        x = given[0] if type(given) is list else given
        return 7.0 if x is data or x is np.nan or x is default or x is w else 1.0

    others = np.ones(3), data, 2.5, np.nan, float("nan"), default, float("-1.5"), Value(2), w
    assert assert_like_python(f, *[(wrap(x),) for x in others]).native > len(others)


def test_a_number_that_is_given_twice_or_is_nan_keeps_its_identity():
    x = 1.5
    assert_like_python(lambda a, b: a is b, (x, 2.5), (x, x), (x, float("1.5")))
    assert_like_python(lambda a: a in (0.0, math.nan), (1.0,), (math.nan,), (float("nan"),))


@pytest.mark.parametrize(
    "f", [lambda x: 1.0 if (x > 0) is True else 0.0, lambda x: x * 2 if type(x) is float else x * x]
)
def test_what_a_stand_in_cannot_be_is_never_right_by_chance(f):
    assert_like_python(f, (-0.0,), (2.0,), (3.0,))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x / 255 if x.dtype == np.uint8 else x * 1,
        lambda x: ~x if x.dtype.kind != "f" else -x,
        lambda x: x * x + x,
        lambda x: x[0] * x[1] > 0.1,
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.float32, np.float64])
def test_every_dtype_computes_as_in_numpy(f, dtype):
    with np.errstate(over="ignore"):
        assert_like_python(f, *[(np.array(x, dtype),) for x in ([2, 4], [0, 2], [200, 7])])


def test_an_argument_that_is_changed_through_asarray_is_changed_every_time():
    def shrink(w):
        w = np.asarray(w, dtype=float)
        w -= 0.1 * w

    fast = ag.compile(shrink)
    for w in np.zeros(2), np.ones(2):
        start = w.copy()
        for _ in range(5):
            fast(w)
        np.testing.assert_allclose(w, start * 0.9**5)


def test_errstate_raises_after_warm_calls_that_did_not():
    def inside(x):
        try:
            with np.errstate(all="raise"):
                return np.sqrt(x).sum()
        except FloatingPointError:
            return -1.0

    assert_like_python(inside, (np.ones(2),), (-np.ones(2),))
    fast = native(lambda x: np.sqrt(x).sum())
    assert fast(np.ones(2)) == 2
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        fast.compiled(-np.ones(2))
    with np.errstate(all="ignore"):
        assert np.isnan(fast(-np.ones(2)))


def test_pythons_sum_rounds_as_it_does_on_floats():
    """From Python 3.12 it is compensated, and this is 1."""
    assert assert_like_python(lambda xs: sum(xs) == 1, ([0.1] * 10,), ([0.2] * 10,)).native > 2


def test_results_have_pythons_types_and_identities():
    kept = np.ones(2)
    fast, x = native(lambda x, n: (x[0] * 2, n / 2, n > 0, x[0] > 0, x, kept)), np.ones(2)
    *numbers, same, own = fast(x, 3)
    assert list(map(type, numbers)) == [np.float64, float, bool, np.bool_]
    assert (same is x, own is kept) == (True, True)
    tail = ag.compile(lambda x: x[1:])
    assert all(np.shares_memory(tail(x), x) for _ in range(4))


def test_a_cache_keeps_no_stand_in():
    doubled = functools.cache(lambda n, by: n * by)
    assert_like_python(lambda n, x: doubled(n, 2) * x, (3, 1.0), (4, 1.0))
    assert type(doubled(3, 2)) is int


def test_no_tracing_function_is_set(monkeypatch):
    def f(x):
        try:
            return [x * k for k in (1, 2)]
        finally:
            x = None

    monkeypatch.setattr(sys, "settrace", lambda _: pytest.fail("a debugger would lose its place"))
    assert_same(native(f)(1.0), [1, 2])


def test_checking_costs_one_more_run_for_each_path(monkeypatch):
    runs, call = [], CheckedCall.record
    monkeypatch.setattr(CheckedCall, "record", lambda x: runs.append(1) or call(x))
    fast = ag.compile(lambda x: x if x > 0 else 2 * x)
    assert [fast(x) for x in (1.0, 1.0, -1.0) * 3] == [1, 1, -2] * 3
    assert (len(runs), fast.stats.eager) == (2, 3)


@pytest.mark.parametrize("count", [2, 30])
def test_threads_lose_no_share_of_a_gradient(count):
    weights = [Value(1) for _ in range(count)]
    step = ag.compile(lambda: ag.sum(weights).backward())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: [step() for _ in range(5000)], range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert [w.grad for w in weights] == [20_000] * count
    assert step.stats.native > 10_000


GRAVITY = 9.8


@dataclass
class Ball:
    height: float

    def energy(self):
        return self.height * GRAVITY


@pytest.mark.parametrize("f", [lambda ball: ball.energy(), lambda ball: Ball(2.0).energy() / 2])
def test_the_methods_of_a_dataclass_are_watched(f, monkeypatch):
    fast = native(f)
    assert fast(Ball(1.0)) == 9.8
    monkeypatch.setitem(globals(), "GRAVITY", 1.6)
    assert fast.compiled(Ball(1.0)) == 1.6


def test_a_count_kept_on_the_compiled_function_goes_on():
    @ag.compile
    def f(x):
        f.calls += 1
        return x

    f.calls = 0
    assert ([f(1.0) for _ in range(5)], f.calls) == ([1] * 5, 5)


def test_a_whole_zero_has_no_sign():
    assert assert_like_python(lambda n: ag.atan2(n * -1, -1), (1,), (0,)).native == 4


def test_a_list_that_is_handed_back_is_the_same_list():
    fast, given = ag.compile(lambda x: x), [1.0, 2.0]
    assert [fast(given) is given for _ in range(4)] == [True] * 4


def test_an_object_s_own_operator_gets_the_traced_number():
    class Twice:
        def __rmul__(self, x):
            return x + x

    assert assert_like_python(lambda x: x * Twice(), (1.5,), (2.5,)).native == 4


def test_a_dtype_is_as_in_python():
    assert_like_python(lambda x: (x / 2).astype(x.dtype), (np.arange(5),), (np.arange(5.0),))


XS = np.linspace(-1, 3, 6000)


def counts_ints(rows):
    return lambda a: ag.sum(ag.map(lambda x: a if isinstance(x, int) else 0.0, rows))


def scanned(step):
    return lambda a: ag.sum(ag.scan(functools.partial(step, a), 1.0, XS)[1])


@pytest.mark.parametrize(
    "f",
    [
        counts_ints([1] * 5500 + [2.5] * 10),
        counts_ints([2.5] * 300 + [1] * 10),
        counts_ints([2.5] * 5500 + [1] * 10),
        scanned(lambda a, s, x: (a * x if x < 2 else 3.0, (s > 1) + (s > 2))),
        lambda a: scanned(lambda a, s, x: (s + a * x if x > 2 else s, 1.0 * isinstance(s, Value)))(
            Value(a)
        ),
    ],
)
def test_a_loop_whose_numbers_change_type_is_as_in_python(f):
    assert_like_python(ag.plain(f), (1.0,), (0.0,), (2.0,))


def test_a_test_of_another_type_leaves_such_a_loop_native():
    f = scanned(lambda a, s, x: (0.5 * s + a * x, None if isinstance(x, str) else s))
    assert_same(native(ag.grad(f))(0.5), ag.grad(f)(0.5))


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_python_s_floats_raise_in_a_loop_whose_state_changes_type():
    fast = native(lambda a: ag.scan(lambda s, x: (x if x < a else 0.0, 1 / s), 1.0, XS)[1][-1])
    assert fast(9.0) == pytest.approx(1 / XS[-2])
    with pytest.raises(ZeroDivisionError):
        fast.compiled(2.0)


def test_whole_numbers_beyond_floats_stay_exact():
    def f(n):
        return ag.scan(lambda s, _: ((s[1], s[0] + s[1]), None), (0, n), length=6000)[0][0] % 1001

    assert assert_like_python(f, (1,)).reason.endswith(Reason.HUGE)


def test_a_value_inside_a_long_loop_has_no_gradient_to_read():
    def f(k):
        w = Value(k)
        last, ys = ag.scan(lambda s, x: (0.999 * s + w * x, s), 0.0, XS)
        last.backward()
        return w.grad, ys[5500].grad

    assert_same(ag.compile(f)(1.0), (f(1.0)[0], math.nan))
