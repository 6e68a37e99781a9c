import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import Value

inf, nan = math.inf, math.nan


@pytest.mark.parametrize(
    ("given", "number"),
    [
        (3, 3),
        (True, 1),
        (Fraction(1, 4), 0.25),
        (Decimal("0.5"), 0.5),
        (np.float32(0.5), 0.5),
        (np.int64(2), 2),
        (np.True_, 1),
        (np.array(2.5), 2.5),
        (10**400, inf),
        (-(10**400), -inf),
    ],
)
def test_any_real_number_is_taken(given, number):
    written = Value(0)
    written.data = given
    for value in Value(given), written, Value(1) * given, given * Value(1):
        assert type(value.data) is float
        assert value.data == number


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("3", "float()"),
        (None, "pass an int"),
        (1j, "imaginary"),
        (np.complex128(1), "imaginary"),
        ([1], "one for each"),
        (np.ones(1), "one for each"),
        (np.array("3"), "real number"),
        (Value(1), ".data"),
    ],
)
def test_anything_else_is_refused_with_advice(given, advice):
    with pytest.raises(TypeError, match=advice):
        Value(given)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (ag.log, 0, -inf),
        (ag.log, -1, nan),
        (lambda x: 1 / x, 0, inf),
        (lambda x: 1 / x, -0.0, -inf),
        (lambda x: x / 0, 0, nan),
        (lambda x: x**0.5, -9, nan),
        (lambda x: x**-1, 0, inf),
        (lambda x: x**2, 1e200, inf),
        (lambda x: x**3, -1e200, -inf),
        (ag.exp, 1000, inf),
        (ag.sinh, -1000, -inf),
        (ag.sin, inf, nan),
        (ag.tanh, 400, 1),
        (ag.sigmoid, -800, 0),
        (ag.softplus, 800, 800),
        (ag.gelu, -inf, -0.0),
        (ag.relu, nan, nan),
        (ag.log1p, -1, -inf),
        (lambda x: ag.maximum(1, x), nan, nan),
        (lambda x: ag.minimum(x, 1), nan, nan),
        (lambda x: ag.sum([x, x, -x]), inf, nan),
        (lambda x: ag.logsumexp([x, x]), -inf, -inf),
        (lambda x: ag.logsumexp([x, 1]), inf, inf),
        (lambda x: ag.logsumexp([x, x]), 1000, 1000.6931471805599),
    ],
)
def test_numbers_follow_ieee(f, x, expected):
    np.testing.assert_equal(f(Value(x)).data, float(expected))


def test_a_function_of_numbers_gives_a_float():
    results = (
        ag.exp(0),
        ag.maximum(1, 2),
        ag.where(True, 1, 2),
        ag.sum([1, 2]),
        ag.sum([]),
        ag.clip(5, 0, 2),
    )
    assert results == (1, 2, 1, 3, 0, 2)
    assert {type(result) for result in results} == {float}


def test_long_sums_keep_their_digits():
    assert ag.sum([Value(0.1)] * 100_000).data == 10_000
    assert ag.dot([Value(0.1)] * 100_000, [1] * 100_000).data == 10_000


def test_sum_dot_and_logsumexp_are_one_node_each():
    xs = [Value(1), Value(2)]
    for result in ag.sum(x for x in xs), ag.dot(xs, xs), ag.logsumexp(xs):
        assert all(node.op is None for node in result.inputs)


def test_softmax_keeps_its_slope_in_the_tail():
    slopes = ag.jacobian(ag.softmax)([40.0, 0.0])
    np.testing.assert_allclose(slopes, math.exp(-40) * np.array([[1, -1], [-1, 1]]), rtol=1e-14)


@pytest.mark.parametrize(
    "call", [lambda: ag.dot([1], [1, 2]), lambda: ag.mean([]), lambda: ag.softmax(np.eye(2))]
)
def test_reductions_refuse_what_has_no_answer(call):
    with pytest.raises(ValueError, match=r"dot|mean|softmax"):
        call()


@pytest.mark.parametrize(
    "drop", [float, math.exp, lambda v: np.zeros(1).fill(v) or np.array([v], dtype=float)]
)
def test_a_gradient_is_never_dropped_silently(drop):
    with pytest.raises(TypeError, match=r"\.data.*ag\.exp"):
        drop(Value(1))


def test_comparisons_use_data_and_hashing_uses_identity():
    a, b, c = Value(1), Value(1), Value(2)
    assert (a == b, a != b, a < c, a >= 1, a < 2, bool(Value(0)), a == "1") == (
        True,
        False,
        True,
        True,
        True,
        False,
        False,
    )
    assert max(a, c) is c
    assert sorted([c, a])[0] is a
    assert len({a, b}) == 2


def test_printing():
    x = Value(2, label="x")
    assert (repr(x), f"{x:.3f}") == ("Value(data=2.0, grad=0.0, label='x')", "2.000")


def test_the_graph_is_readable_but_not_writable():
    x = Value(2)
    y = x.tanh()
    assert (y.op, x.op, x.inputs) == ("tanh", None, ())
    assert y.inputs[0] is x
    for name in "op", "inputs":
        with pytest.raises(AttributeError):
            setattr(y, name, None)


def test_micrograds_private_hooks_fail_loudly():
    x = Value(1)
    with pytest.raises(TypeError, match=r"ag\.primitive"):
        Value(2, (x,), "+")
    with pytest.raises(AttributeError, match=r"ag\.primitive"):
        x._backward = lambda: None


def test_numpy_keeps_the_graph():
    x, y = Value(0.5), Value(2)
    pair = np.array([x, y])
    total = (
        np.exp(x)
        + np.sum(pair)
        + np.mean([x, y])
        + pair @ pair
        + np.int64(2) * x
        + np.arctan(pair)[0]
    )
    total += np.hypot(x, y) + np.linalg.norm(pair) + (np.ones(2) * x)[1] + (x * np.ones(2))[0]
    total.backward()
    assert x.grad == pytest.approx(
        math.exp(0.5) + 1 + 0.5 + 1 + 2 + 0.8 + 2 * 0.5 / math.hypot(0.5, 2) + 2
    )


def test_functions_map_over_arrays():
    floats = ag.maximum(np.array([[-1.0], [2.0]]), [0, 1])
    assert (floats.dtype, floats.tolist()) == (float, [[0, 1], [2, 2]])
    assert ag.grad(lambda x: ag.sum(ag.where(x > 0, ag.sqrt(x), 0)))([-1.0, 4.0]).tolist() == [
        0,
        0.25,
    ]


def test_remainders_and_rounding_are_as_on_floats():
    def f(t):
        whole, rest = divmod(t, 3)
        return (t % 3) ** 2 + 9 // t + whole + rest + round(t) + round(t, 1) + math.floor(t)

    assert ag.value_and_grad(f)(7.25) == (f(7.25), 2 * 1.25 + 1)
