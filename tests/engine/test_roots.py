import math
import pickle

import numpy as np
import pytest
from mpmath import mp

import autograd_mini as ag


def kepler(mean_anomaly, eccentricity):
    return ag.root(lambda x: x - eccentricity * ag.sin(x) - mean_anomaly, 0, 7)


# g, the ends, the root, and the most calls of g
SEARCHES = {
    "smooth": (lambda x: math.cos(x) - x, 0, 1, 0.7390851332151607, 12),
    "ends reversed": (lambda x: x * x - 2, 2, 0, math.sqrt(2), 14),
    "at an end": (lambda x: x - 1, 1, 2, 1, 3),
    "tiny": (lambda x: x - 1e-200, 0, 1, 1e-200, 10),
    "all the floats": (lambda x: x - 3, -1.7e308, 1.7e308, 3, 12),
    "an infinite end value": (lambda x: ag.log(x) - 1, 0, 9, math.e, 16),
    "steep": (lambda x: ag.exp(x) - 1e200, -700, 700, math.log(1e200), 30),
    "a triple root": (lambda x: (x - 1) ** 3, 0, 2.3, 1, 110),
    "an infinite slope": (lambda x: ag.cbrt(x * x - 2), 0, 2, math.sqrt(2), 110),
    "vanishing ends": (
        lambda x: (x * x * x - 2) * ag.exp(-x * x),
        -20,
        21,
        2 ** (1 / 3),
        30,
    ),
}


@pytest.mark.parametrize(("g", "lo", "hi", "truth", "most"), SEARCHES.values(), ids=SEARCHES)
def test_the_root_is_found_to_the_last_digit_in_few_calls(g, lo, hi, truth, most):
    tried = []
    found = ag.root(lambda x: tried.append(x) or g(x), lo, hi)
    assert type(found) is float
    assert abs(found - truth) <= math.ulp(truth)
    assert len(tried) <= most
    assert min(lo, hi) <= min(tried) <= max(tried) <= max(lo, hi)


@pytest.mark.parametrize("order", range(1, 6))
def test_derivatives_of_any_order_match_lamberts_function(order):
    def f(a):
        return ag.root(lambda w: w * ag.exp(w) - a, 0, 5)

    for _ in range(order):
        f = ag.grad(f)
    with mp.workdps(40):
        assert f(2) == pytest.approx(float(mp.diff(mp.lambertw, 2, order)), rel=1e-13)


def test_the_hessian_by_two_parameters_matches_mpmath():
    def exact(m, e):
        return mp.findroot(lambda x: x - e * mp.sin(x) - m, 1)

    with mp.workdps(40):
        truth = [[mp.diff(exact, (1, 0.5), (2 - i - j, i + j)) for j in (0, 1)] for i in (0, 1)]
    hessian = ag.hessian(lambda p: kepler(*p))([1, 0.5])
    np.testing.assert_allclose(hessian, np.array(truth, float), rtol=1e-13)


def test_backward_reaches_what_g_closes_over_but_not_the_ends_even_after_pickling():
    a, hi = ag.Value(9), ag.Value(5)
    a, hi, x = pickle.loads(pickle.dumps((a, hi, ag.root(lambda x: x * x - a, 0, hi))))
    x.backward()
    assert (x.data, a.grad, hi.grad) == (3, pytest.approx(1 / 6), 0)


def test_g_may_hold_a_derivative_or_another_root():
    def lowest_point(a):  # log a
        return ag.root(ag.grad(lambda x: ag.exp(x) - a * x), -5, 5)

    def nested(a):  # exp a
        return ag.root(lambda y: lowest_point(y) - a, 0.1, 9)

    assert ag.hessian(lowest_point)(2) == pytest.approx(-1 / 4, rel=1e-14)
    assert ag.hessian(nested)(1) == pytest.approx(math.e, rel=1e-13)


def test_a_flat_crossing_keeps_its_value_and_has_no_finite_slope():
    value, slope = ag.value_and_grad(lambda a: ag.root(lambda x: x**3 - a, -1, 1))(0)
    assert value == 0
    assert not math.isfinite(slope)


def test_it_works_in_the_body_of_a_map():
    def total(scale):
        return ag.sum(ag.map(lambda a: ag.root(lambda x: x * x - scale * a, 0, 9), [1.0, 4.0, 9.0]))

    assert ag.value_and_grad(total)(4) == pytest.approx((12, 1.5), rel=1e-15)


def test_rounding_noise_in_g_is_not_taken_for_a_jump():
    assert ag.root(lambda x: (x + 1e9) - 1e9 - 0.3, 0, 1) == pytest.approx(0.3, abs=2e-7)


@pytest.mark.parametrize(
    ("g", "lo", "hi", "error", "message"),
    [
        (lambda x: x * x + 1, -1, 1, ValueError, r"change sign.*g\(-1.0\) = 2.0"),
        (lambda x: 1e-200, -1, 1, ValueError, "change sign"),
        (ag.log, -1, 2, ValueError, r"g\(-1.0\) = nan"),
        (lambda x: x * ag.sqrt(x * x - 1), -2, 3, ValueError, "is nan"),
        (ag.tan, 1, 2, ValueError, "jumps across 0 at 1.57"),
        (lambda x: ag.floor(x) + x - 1.5, 0, 3, ValueError, "jumps across 0"),
        (ag.sin, -1, math.inf, ValueError, "finite ends"),
        (lambda x: [x, x], -1, 1, TypeError, "must return one number"),
        (ag.sin, [-1, -2], 1, TypeError, "each end"),
        (ag.Value(1), -1, 1, TypeError, "a function first"),
    ],
)
def test_what_has_no_root_is_refused(g, lo, hi, error, message):
    with pytest.raises(error, match=message):
        ag.root(g, lo, hi)
