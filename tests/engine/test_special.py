"""What the loops over the table do not reach: tails, poles, high orders and Python's semantics."""

import itertools
import operator
import pickle
from math import inf, nan

import numpy as np
import pytest
import scipy.special
from mpmath import mp

import autograd_mini as ag
from autograd_mini.engine import careful, gamma, special, table
from tests.oracle import EXACT

EDGES = [0.0, -0.0, 1.0, -1.0, 0.1, 0.5, 2.5, -2.5, 7.0, -3.0, 1e17, 1e-300, inf, -inf, nan]
# The function, its definition, the highest order to compare, and where.
TAILS = {
    "lgamma": (ag.lgamma, EXACT["lgamma"], 6, [1e-9, 1 + 1e-9, 1.4616, 2 - 1e-9, 40, -2.5, -30.3]),
    "erfc": (ag.erfc, mp.erfc, 2, [-1.3, 1e-9, 17.01, 25.9]),
    "ndtr": (special.ndtr, mp.ncdf, 3, [-36.7, -9.1, 1e-9, 12.3]),
    "log_ndtr": (special.log_ndtr, EXACT["log_ndtr"], 3, [-3e5, -50, -9, -4.1, 0.2, 9]),
    "logit": (special.logit, lambda p: mp.log(p / (1 - p)), 3, [1e-9, 0.5 + 1e-9, 1 - 1e-9]),
    "sinc": (special.sinc, mp.sincpi, 3, [1e-9, 0.01, -0.49, 0.9, -1000.3]),
    "exp2": (special.exp2, lambda x: 2**x, 3, [-900.3, 0.1, 900.3]),
    "betaln": (
        lambda a: special.betaln(a, 0.5),
        lambda a: EXACT["betaln"](a, 0.5),
        3,
        [1e-9, 9.9, 10.1, 1e12, -2.3],
    ),
}


@pytest.mark.parametrize(("f", "exact", "highest", "points"), TAILS.values(), ids=TAILS)
def test_values_and_derivatives_have_fourteen_digits_in_the_tails(f, exact, highest, points):
    for order in range(highest + 1):
        with mp.workdps(70):
            truths = [float(mp.diff(exact, x, order)) for x in points]
        assert [f(float(x)) for x in points] == pytest.approx(truths, rel=1e-14, abs=0), order
        f = ag.grad(f)


def test_sinc_has_its_derivatives_at_zero():
    f, derivatives = special.sinc, []
    for _ in range(5):
        derivatives.append(f(0.0))
        f = ag.grad(f)
    assert derivatives == pytest.approx([1, 0, -(np.pi**2) / 3, 0, np.pi**4 / 5], rel=1e-15)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (careful.mod, np.mod),
        (careful.floordiv, np.floor_divide),
        (careful.fmod, np.fmod),
        (table.floor, np.floor),
        (table.ceil, np.ceil),
        (table.trunc, np.trunc),
        (table.rint, np.rint),
        (table.sign, np.sign),
    ],
)
def test_rounding_and_remainders_are_numpys_to_the_sign_of_zero(ours, theirs):
    for point in itertools.product(EDGES, repeat=theirs.nin):
        with np.errstate(all="ignore"):
            assert repr(ours(*point)) == repr(float(theirs(*point))), point


def test_a_quotient_goes_with_its_remainder_as_in_python():
    for a, b in np.random.default_rng(0).integers(1, 99, (500, 2)) / [10, -100]:
        for op, python in (careful.mod, operator.mod), (careful.floordiv, operator.floordiv):
            assert op(float(a), float(b)) == python(float(a), float(b))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (table.acosh, np.arccosh),
        (table.atanh, np.arctanh),
        (careful.logaddexp, np.logaddexp),
        (special.ndtr, scipy.special.ndtr),
        (special.log_ndtr, scipy.special.log_ndtr),
        (special.logit, scipy.special.logit),
        (special.xlogy, scipy.special.xlogy),
        (special.xlog1py, scipy.special.xlog1py),
        (gamma.digamma, scipy.special.digamma),
    ],
)
def test_poles_and_infinities_are_scipys(ours, theirs):
    for point in itertools.product(EDGES, repeat=theirs.nin):
        with np.errstate(all="ignore"):
            expected = pytest.approx(theirs(*point), rel=1e-14, abs=0, nan_ok=True)
        assert ours(*point) == expected, point


def test_xlogy_keeps_both_slopes_where_x_is_zero():
    assert ag.grad(special.xlogy, (0, 1))(0, 0) == (-inf, 0)
    assert ag.grad(special.xlog1py, (0, 1))(0, -1) == (-inf, 0)
    assert ag.grad(ag.grad(special.xlogy, 1), 0)(0, 4) == 0.25


def test_a_graph_that_holds_a_polygamma_pickles():
    x = ag.Value(1)
    x, trigamma = pickle.loads(pickle.dumps((x, ag.grad(ag.digamma)(x))))
    trigamma.backward()
    assert x.grad == pytest.approx(float(-2 * mp.zeta(3)), rel=1e-15)
