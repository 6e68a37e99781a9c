"""Compiled, a call on arrays gives what it gives in Python, and by one path where it can."""

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.arrays.dispatch import TABLE
from tests.arrays import laws, sweep
from tests.arrays.everyday import EVERYDAY

# The first two calls record the path. In the others the numbers stand in other orders.
POINTS = [laws.SMOOTH, laws.SMOOTH, 0.8 * laws.SMOOTH[[3, 0, 5, 1, 4, 2]], *laws.POINTS.values()]


def difference(f, points=POINTS):
    """How the compiled f first differs from f, if it does; and how many calls were native."""
    compiled = ag.compile(f)
    with laws.quiet():
        for point in points:
            ours, theirs = laws.parts(compiled(point.copy())), laws.parts(f(point.copy()))
            for a, b in zip(ours, theirs, strict=True):
                a = a.astype(float)
                if a.shape != b.shape or not np.allclose(a, b, 1e-11, 1e-13, equal_nan=True):
                    return f"{a}, not {b}", compiled.stats.native
    return None, compiled.stats.native


@pytest.mark.parametrize("call", EVERYDAY)
def test_everyday_calls_and_their_slopes_compile(call):
    f = EVERYDAY[call]
    for g in f, ag.jacobian(lambda x: [0.0, *laws.flat(f(x))[1]]):
        fault, native = difference(g)
        assert fault is None
        assert native == len(POINTS) - 2 or call.startswith("mask")


def test_a_mask_is_a_guard():
    assert difference(EVERYDAY["mask"], [laws.SMOOTH * k for k in (1, 1, 1.1, -1, 1.2)]) == (
        None,
        2,
    )


def test_every_function_of_the_table_compiles_to_itself():
    labels = ("f(square)", "f(conditions)", "f(vector, vector)")
    faults, native = [], 0
    for name in sorted(sweep.NUMPY.keys() & TABLE.keys() - {"numpy.linalg.slogdet"}):  # NaN's sign.
        for label in labels:

            def f(x, call=sweep.CALLS[label], function=sweep.NUMPY[name]):
                return call(function, x.copy())

            points = [point for point in POINTS[1:] if laws.on_plain(f, point)]
            fault, count = difference(f, points[:1] + points)
            native += count > 0
            faults += [f"{name}, {label}: {fault}"] if fault else []
    assert faults == []
    assert native > 300


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x > 0.5) + (x > 0),
        lambda x: np.sum(x > 0.5) * np.argsort(x, kind="stable"),
        lambda x: np.True_ & (x[0] > 0.5) | np.isnan(x),
        lambda x: np.where(x > 0.5, 1, 0) // np.arange(6),
        lambda x: np.diff(x > 0.5),
        lambda x: ag.where(x[0] > 0.7, x, 0) + ag.sum([x[0] > 0.7, x[1] > 0.7]),
    ],
)
def test_conditions_and_counts_keep_their_types(f):
    assert difference(f) == (None, len(POINTS) - 2)
    compiled = ag.compile(f)
    with laws.quiet():
        assert [compiled(point).dtype for point in POINTS] == [f(point).dtype for point in POINTS]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.mean([t > 0.5 for t in x]),
        lambda x: ~np.array([t > 0.5 for t in x.tolist()]),
        lambda x: np.fft.rfft(x).real,
        lambda x: np.sort(np.outer(x, np.arange(1, 100)), axis=None)[::50],
    ],
)
def test_what_must_be_settled_is_right_too(f):
    fault, native = difference(f)
    assert fault is None
    assert native > 0


@pytest.mark.parametrize("n", [1, 2, 3, 7, 16, 33])
def test_one_path_sorts_any_numbers(n):
    points = np.random.default_rng(0).integers(0, 9, (30, n)) / 1.0
    points[points == 8] = np.nan
    assert difference(lambda x: (np.sort(x), np.argsort(x, kind="stable")), points) == (None, 28)


def test_one_path_serves_matrices_that_pivot_differently():
    def f(a):
        return np.linalg.det(a) + np.linalg.slogdet(a)[1] + np.linalg.solve(a, np.arange(5)).sum()

    points = np.random.default_rng(0).normal(size=(12, 5, 5))
    assert difference(ag.value_and_grad(f), points) == (None, 10)


def test_a_singular_matrix_is_an_error_on_a_compiled_path_too():
    inverse = ag.compile(np.linalg.inv)
    for _ in range(3):
        inverse(np.eye(2))
    assert inverse.stats.native == 1
    with pytest.raises(np.linalg.LinAlgError):
        inverse(np.ones((2, 2)))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.max([x[0], x[1], x[2]]),
        lambda x: np.maximum(np.array([x[1], x[0]]), 0.5),
        lambda x: np.sum([x > 0, x > 0.5], axis=0),
        lambda x: np.array([x[0] > 0, x[2] > 0, x[5]]).sum(),
        lambda x: np.logical_and([x[0], x[2]], [x[4], x[5]]) * 1.0,
    ],
)
def test_bare_arrays_compile_to_themselves(f):
    assert difference(f)[0] is None


def test_a_mask_of_plain_data_gives_what_python_gives():
    assert difference(EVERYDAY["mask of data"], [laws.SMOOTH] * 4 + [-laws.SMOOTH])[0] is None


@pytest.mark.parametrize("f", [np.zeros_like, lambda x: x[x > 9]])
def test_an_array_with_nothing_traced_in_it_is_floats(f):
    compiled = ag.compile(f)
    assert [compiled(laws.SMOOTH).dtype for _ in range(4)] == [float] * 4


def test_numpy_s_own_error_on_a_bare_array_gains_the_way_out():
    with pytest.raises(TypeError, match=r"(?s)det.*np\.block"):
        ag.grad(lambda t: np.linalg.det(np.array([[t, 1], [2, t]])))(1.0)


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
@pytest.mark.parametrize("f", [np.linalg.inv, np.linalg.cholesky, np.linalg.slogdet])
def test_lapack_decides_whether_a_small_matrix_is_singular(f):
    def outcome(f, a):
        try:
            return np.ravel(f(a)).tolist()
        except np.linalg.LinAlgError:
            return "singular"

    compiled, scales = ag.compile(f), np.diag([1e9, 1.0, 1e-9])
    for _ in range(3):
        compiled(scales)
    assert compiled.stats.native == 1
    assert "call[" not in str(compiled.tape)
    for b in np.random.default_rng(0).integers(-4, 5, (100, 3, 2)) * 1.0:
        assert outcome(compiled, b @ b.T) == outcome(f, b @ b.T)


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize(
    ("f", "native"),
    [
        (lambda k, n: np.arctan2(-k, -1), 2),
        (lambda k, n: np.arctan2(k * -n, -1), 2),
        (lambda k, n: np.arctan2((k / -10).astype(int), -1), 2),
        (lambda k, n: np.arctan2(np.prod(k[:3]), -1), 2),
        (lambda k, n: np.arctan2(np.multiply(k[0], k[1]), -1), 2),
        (lambda k, n: np.clip(k, 0, n), 2),
        (lambda k, n: np.prod(k[2:3].repeat(18)), 1),  # In the last call it is beyond 2⁵³.
        (lambda k, n: np.quantile(k, 0), 0),
    ],
)
def test_arrays_of_ints_act_as_ints(f, native, copies):
    compiled = ag.compile(f)
    for last in 2, 2, 3, 9:
        k = np.tile([-1, 0, last], copies)
        np.testing.assert_allclose(compiled(k, 2), f(k, 2), 1e-15, strict=True)
    assert compiled.stats.native == native, compiled.stats.reason


@pytest.mark.parametrize("count", [6, 1000])
@pytest.mark.parametrize("f", [np.sort, np.median, lambda x: np.partition(x, 3)])
def test_an_order_is_found_afresh_in_each_native_call(f, count):
    points = np.random.default_rng(0).normal(size=(4, count)).round(1)
    for g in f, ag.grad(lambda x: np.sum(f(x) * np.arange(count))):
        assert difference(g, points) == (None, 2)


@pytest.mark.parametrize("count", [6, 1000])
def test_take_compiles_once_for_every_array_of_indices(count):
    random = np.random.default_rng(0)
    xs, ys = random.normal(size=(count, 2)), random.normal(size=count).tolist()
    weights = np.stack([ag.Value(y) for y in ys])
    loss = ag.compile(lambda k: (ag.take(xs, k)[:, 1] + ag.take(ys, k)) @ ag.take(weights, k))
    for k in random.integers(-count, count, (4, count)):
        weights[0].data, weights[0].grad = random.normal(), 0.0
        (found := loss(k)).backward()
        factors = xs[k, 1] + np.array(ys)[k]
        assert found.data == pytest.approx(factors @ weights.data[k])
        assert weights[0].grad == pytest.approx(factors[k % count == 0].sum())
    assert loss.stats.native == 2, loss.stats.reason
    with pytest.raises(IndexError):
        loss(np.full(count, count))
    with pytest.raises(IndexError, match="whole numbers"):
        ag.take(ys, [0.5])
