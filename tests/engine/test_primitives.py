import math
import pickle

import pytest
from mpmath import mp
from scipy import special

import autograd_mini as ag
from autograd_mini import Value, check, viz

cube = ag.primitive("cube", value=lambda x: x**3, partials=lambda x, out: (3 * x**2,))
j0 = ag.primitive("j0", special.j0, lambda x, out: (-special.j1(x),))


def test_a_primitive_is_a_full_citizen():
    assert (cube(2), cube([1, 2]).tolist(), ag.grad(cube)(2), ag.hessian(cube)(2)) == (
        8,
        [1, 8],
        12,
        12,
    )
    assert ag.compile(ag.value_and_grad(cube))(2) == (8, 12)
    assert "× 3·x² =" in viz.steps(cube(Value(2, "x")))
    assert check.check_grad(cube, [2], order=2).verdict == "ok"


def test_a_graph_with_a_primitive_pickles():
    x = Value(2)
    x, y = pickle.loads(pickle.dumps((x, cube(x))))
    y.backward()
    assert x.grad == 12


def test_a_float_only_rule_has_first_order_and_refuses_more():
    assert ag.grad(j0)(1.0) == pytest.approx(-float(mp.besselj(1, 1)), rel=1e-14)
    assert "∂out/∂x" in viz.steps(j0(Value(1, "x")))
    fast = ag.compile(ag.grad(j0))
    assert {fast(1.0), fast(1.0)} == {ag.grad(j0)(1.0)}
    assert "'j0' works only on floats" in fast.stats.reason
    for refused in ag.hessian(j0), ag.compile(ag.hessian(j0)):
        with pytest.raises(TypeError, match="'j0' works only on floats"):
            refused(1.0)


def test_the_wrong_number_of_partials_names_the_rule():
    with pytest.raises(ValueError, match=r"'area' returned 1 partial.* for 2 input"):
        ag.grad(ag.primitive("area", lambda a, b: a * b, lambda a, b, out: (b,)))(1, 2)


def test_a_rule_that_raises_runs_again_with_ieee_semantics():
    ratio = ag.primitive("ratio", lambda a, b: a / b + 0 * b**0.5, lambda a, b, out: (1 / b, 7))
    assert ag.value_and_grad(ratio, (0, 1))(1, 0) == (math.inf, (math.inf, 7))
    assert math.isnan(ratio(1, -4))
    assert cube(1e200) == math.inf


def test_an_error_from_math_names_the_operation():
    with pytest.raises(ValueError, match=r"value of 'ln' failed at \(0\.0,\)"):
        ag.primitive("ln", math.log, lambda x, out: 1 / x)(0)


def test_a_value_that_is_closed_over_is_refused_not_dropped():
    w = Value(2)
    with pytest.raises(TypeError, match="pass that Value as an input"):
        ag.primitive("scaled", lambda x: w * x, lambda x, out: (w,))(Value(1))
