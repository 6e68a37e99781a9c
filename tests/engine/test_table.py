"""These loop over the op table, so an operation is tested by being added."""

import itertools
import math
import random
import sys

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from mpmath import mp

import autograd_mini as ag
from autograd_mini.engine.op import OPS
from tests.faults import RULES, as_function, domain_of, ordinary_points
from tests.oracle import EXACT

each_op = pytest.mark.parametrize("op", RULES, ids=lambda op: op.name)
SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.0,
    -3.0,
    0.5,
    5e-324,
    1e308,
    -1e308,
    math.inf,
    -math.inf,
    math.nan,
]
TINY = sys.float_info.min


def floats_in(low, high):
    magnitudes = (
        st.floats(-300, 300).map(lambda e: 10**e) | st.floats(1e-3, 800) | st.floats(0.01, 4)
    )
    signed = magnitudes.flatmap(lambda x: st.sampled_from([x, -x]))
    near_edges = [
        st.floats(1e-16, 0.5).map(lambda d, e=edge, s=inward: e + s * d)
        for edge, inward in ((low, 1), (high, -1))
        if abs(edge) == 1
    ]
    return st.one_of(signed, *near_edges).filter(lambda x: low < x < high)


def bits_for(op):
    """Enough for differences at any float. mpmath's Γ is slow, but has no flat tail to resolve."""
    return 1300 if op.name in ("lgamma", "digamma") else 3500


def exact_results(f, point):
    """The value and each partial, from differences in the working precision."""
    results = [f(*point)]
    for i, x in enumerate(point):
        h = min(abs(x), 1) * mp.mpf(2) ** -(1200 if mp.prec > 3000 else 100)
        results.append((f(*point[:i], x + h, *point[i + 1 :]) - results[0]) / h)
    return results


@each_op
@given(data=st.data())
def test_value_and_partials_have_fourteen_digits_over_the_whole_range(op, data):
    point = [data.draw(floats_in(*interval)) for interval in domain_of(op)]
    assume(op.kink is None or abs(op.kink(*point)) > 1e-14 * min(map(abs, point)))
    assume(op.name not in ("lgamma", "digamma") or point[0] > 0 or point[0] % 1)  # Their poles.
    value, partials = ag.value_and_grad(as_function(op), tuple(range(len(point))))(*point)
    with mp.workprec(bits_for(op)):
        point = list(map(mp.mpf, point))
        exact = exact_results(EXACT[op.name], point)
        assume(abs(exact[0]) <= sys.float_info.max)
        for i, (ours, truth) in enumerate(zip((value, *partials), exact, strict=True)):
            if abs(truth) > sys.float_info.max:
                assert math.isinf(ours)
            elif not abs(ours - truth) <= 1e-14 * abs(truth) + TINY:
                # Conditioning: what rounding each input by two ulps does to the true answer.
                nudged = [
                    [x * (1 + mp.mpf(2) ** -51 * (j == k)) for j, x in enumerate(point)]
                    for k in range(len(point))
                ]
                blur = sum(abs(exact_results(EXACT[op.name], each)[i] - truth) for each in nudged)
                assert abs(ours - truth) <= 1e-14 * abs(truth) + blur


@pytest.mark.parametrize(
    "op", [op for op in OPS.values() if op.domain != ()], ids=lambda op: op.name
)
def test_special_values_give_floats_and_never_raise(op):
    for point in itertools.product(SPECIAL, repeat=len(domain_of(op))):
        leaves = list(map(ag.Value, point))
        result = op(*leaves)
        result.backward()
        assert {type(result.data), *(type(leaf.grad) for leaf in leaves)} == {float}


def nth_derivative(f, positions):
    for position in positions:
        f = ag.grad(f, position)
    return f


@pytest.mark.parametrize("op", [op for op in RULES if op.kink is None], ids=lambda op: op.name)
def test_derivatives_to_order_three_match_mpmath_at_zero_and_elsewhere(op):
    arity = len(domain_of(op))
    points = ordinary_points(op, random.Random(0), 2)
    singular_at_zero = op.name in ("div", "atan2", "cbrt", "lgamma", "digamma")
    if not singular_at_zero and all(low < 0 for low, _ in domain_of(op)):
        points.append([0.0] * arity)
    points += {
        "pow": [[2.0, 0.0], [2.0, 0.5], [3.0, 1.0]],
        "atan2": [[0.0, 1.0]],
        "div": [[0.0, 2.0]],
    }.get(op.name, [])
    for point, order in itertools.product(points, (1, 2, 3)):
        for positions in itertools.combinations_with_replacement(range(arity), order):
            with mp.workdps(60):
                truth = mp.diff(EXACT[op.name], point, [positions.count(i) for i in range(arity)])
            ours = nth_derivative(as_function(op), positions)(*point)
            assert ours == pytest.approx(float(truth), rel=1e-11, abs=1e-14), (point, positions)


@pytest.mark.parametrize("power", range(6))
def test_every_derivative_of_a_whole_power_is_right_at_zero(power):
    for order in range(1, 6):
        expected = math.factorial(power) if order == power else 0
        assert nth_derivative(lambda x: x**power, [0] * order)(0.0) == expected


def test_higher_derivatives_are_right_behind_the_guards():
    assert nth_derivative(ag.atan, [0, 0])(2e100) == pytest.approx(-2 / 8e300, rel=1e-14, abs=0)
    for positions in [0], [1], [0, 1], [1, 0], [1, 1], [1, 1, 1]:
        assert nth_derivative(lambda x, y: x**y, positions)(0.0, 3.0) == 0


@pytest.mark.parametrize("op", [op for op in RULES if op.textbook], ids=lambda op: op.name)
def test_the_textbook_form_is_the_same_rule(op):
    for point in ordinary_points(op, random.Random(0), 20):
        seen = *point, op.value(*point)
        assert list(op.textbook(*seen)) == pytest.approx(list(op.partials(*seen)), rel=1e-12)
