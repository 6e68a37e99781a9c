"""The array type, and the calls that people write."""

import copy
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.special

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.arrays import ValueArray
from autograd_mini.engine.fields import next_serial
from tests.arrays import laws
from tests.arrays.everyday import EVERYDAY

X = np.array([2.0, 3.0])


@pytest.mark.parametrize("point", laws.POINTS)
@pytest.mark.parametrize("call", EVERYDAY)
def test_everyday_calls_work(call, point):
    laws.assert_right(EVERYDAY[call], laws.POINTS[point])


def test_floats_times_a_value_are_an_array_of_values():
    v = Value(2)
    for array in (
        X * v,
        v * X,
        np.multiply([2, 3], v),
        ValueArray([2 * v, 6]),
        np.stack([v + 2, 6]),
    ):
        assert type(array) is ValueArray
        assert (array.dtype, array.tolist()) == (float, [4, 6])


def test_parameters_keep_their_identity_in_an_array():
    v, w = Value(1), Value(2)
    first, second = np.append(np.stack([v]), w)
    assert first is v
    assert second is w


@pytest.mark.parametrize(
    ("f", "value", "gradient"),
    [
        (lambda x: ag.where(~(x[0] > 1), 0, x[1]), 3, [0, 1]),
        (lambda x: ag.where(~(x.sum() > 1), 0, x[1]), 3, [0, 1]),
        (lambda x: x[1] * ~(x.tolist()[0] > 1), -6, [0, -2]),
        (lambda x: np.sum(x * ((x > 1) + (x > 0))), 5, [1, 1]),
        (lambda x: np.sum(x * np.logical_and(x, x)), 5, [1, 1]),
        (lambda x: np.sum(x * ~(np.stack([ag.sum(x), ag.mean(x)]) > 3)), 3, [0, 1]),
        (lambda x: np.nansum(x[0] * np.array([1, np.nan])), 2, [1, 0]),
        (lambda x: np.sum(copy.deepcopy(x) ** 2), 13, [4, 6]),
        (lambda x: np.linalg.norm(x - X) ** 2, 0, [0, 0]),
        (lambda x: np.std(x - [0, 1]) ** 2, 0, [0, 0]),
        (lambda x: np.clip(x[0], 2, 2), 2, [0, 0]),
        (lambda x: np.max(x - [0, 1]), 2, [0.5, 0.5]),
        (lambda x: np.sum(np.where(x > 2, np.sqrt(x - 2), 0)), 1, [0, 0.5]),
    ],
)
def test_conditions_and_kinks(f, value, gradient):
    found = ag.value_and_grad(f)(X)
    assert (found[0], found[1].tolist()) == (value, gradient)


@pytest.mark.parametrize(
    "f",
    [np.max, np.min, np.median, np.ptp, lambda y: np.maximum(y, 0)[0], lambda y: y.clip(-1, 1)[0]],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_nan_reaches_the_result(f):
    assert math.isnan(ag.value_and_grad(lambda x: f(np.log(x - 2.5)))(X)[0])


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: np.max([a, b]),
        lambda a, b: np.median(np.array([a, b, b])),
        lambda a, b: np.maximum(np.array([a, b]), 0.0),
        lambda a, b: np.array([a, b]).argmax(),
        lambda a, b: np.array([a, b]).clip(0, 1),
    ],
)
def test_a_bare_array_does_not_pass_over_a_nan(f):
    f(Value(0.5), Value(2))
    with pytest.raises(TypeError, match=r"met a NaN .* np\.stack"):
        f(Value(math.nan), Value(2))


def test_python_orders_a_nan_as_it_does_on_floats():
    def f(a):
        return max(a, 1) != a, max(1, a), a <= 1, np.maximum(a, 1) > 0

    assert f(Value(math.nan)) == f(math.nan)


def test_views_share_their_elements_and_take_numbers_as_floats_do():
    def f(x):
        grid = np.zeros_like(x, shape=(2, 2))
        row, turned = grid[0], grid.T
        row += x
        turned[1, 1], grid[1, 0] = Fraction(1, 2), True
        np.add.at(grid, ([1, 1], [0, 0]), x)
        grid[grid > 5] *= 2
        return np.exp(grid), 1 / np.zeros_like(x)

    laws.assert_right(f, X)


def test_values_cannot_be_added_into_an_array_of_floats():
    total = np.ones(2)
    with pytest.raises(TypeError, match=r"add cannot put Values .* y = y \+ x"):
        total += X * Value(2)
    assert total.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda x: np.fft.fft(x), r"fft\.fft cannot be"),
        (lambda x: scipy.special.j0(x[0]), r"scipy\.special\.j0 cannot be"),
        (lambda x: np.add.reduceat(x, [0]), r"add\.reduceat cannot be"),
        (lambda x: np.quantile(x, 0.5, method="lower"), "quantile with method='lower'"),
        (lambda x: np.interp(x, X, X, period=1), "interp with period="),
        (lambda x: np.sum(x, dtype=np.float32), "sum with dtype=float32"),
        (lambda x: x * 1j, "multiply of complex numbers"),
        (lambda x: x.astype(np.float32), "converting Values to float32"),
        (lambda x: x.tobytes(), "tobytes would drop their gradient"),
        (lambda x: x[x], "an index or a count cannot be a Value"),
    ],
)
def test_a_refusal_names_the_call(call, named):
    with pytest.raises(TypeError, match=named):
        call(X * Value(1))


def test_another_library_s_array_gets_its_turn():
    class Theirs:
        def __array_ufunc__(self, *args, **kwargs):
            return "theirs"

        __array_function__ = __array_ufunc__

    for ours in (Value(1), X * Value(1)):
        assert np.add(ours, Theirs()) == np.dot(ours, Theirs()) == "theirs"


def test_a_call_on_an_array_is_one_node():
    x = np.ones(10_000) * Value(1)
    before = next_serial()
    total = np.sum(np.exp(x[1:]) * x[:-1] @ np.ones((9_999, 3)))
    assert (total.op, total.inputs[0].op) == ("sum", "matmul")
    assert next_serial() - before < 15


def test_an_array_pickles_and_prints():
    v, x = pickle.loads(pickle.dumps((v := Value(2), np.sort(X * v)[::-1])))
    np.log(x).sum().backward()
    assert (repr(x), f"{x}", v.grad) == ("ValueArray([6., 4.])", "[6. 4.]", 1)


def test_a_value_has_a_numpy_float_s_attributes_only_if_it_stands_for_one():
    def f(x):
        return getattr(x, "shape", None), x.real.conjugate() + x.imag

    assert f(Value(2)) == f(2.0)
    assert f(np.abs(Value(2))) == f(np.abs(2.0))
    assert ag.grad(lambda x: x[0].sum().clip(0, 9).reshape(1).item())(X).tolist() == [1, 0]


def test_special_functions_keep_their_digits_in_the_tails():
    value, slope = ag.value_and_grad(scipy.special.log_ndtr)(-40.0)
    assert value == pytest.approx(scipy.special.log_ndtr(-40.0), rel=1e-14)
    assert slope == pytest.approx(
        math.sqrt(2 / math.pi) / scipy.special.erfcx(40 / 2**0.5), rel=1e-14
    )
