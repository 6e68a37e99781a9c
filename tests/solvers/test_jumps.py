"""A jump that moves with a parameter is refused, since the slopes on its two sides leave it out."""

import math

import mpmath as mp
import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.scipy import stats
from autograd_mini.scipy.integrate import quad, solve_ivp
from autograd_mini.scipy.optimize import brentq
from tests.solvers.oracle import assert_derivatives

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
JUMPS = {
    "if": lambda x, p: 1.0 if x < p else 0.0,
    "after a fixed branch": lambda x, p: (1.0 if x < p else 0.0) if x > 0.3 else 1.0,
    "small beside the rest": lambda x, p: 10 + math.sin(x) * p + (0.01 if x < p else 0.0),
    "sign": lambda x, p: ag.sign(x - p),
    "step": lambda x, p: ag.step(x - p) * x,
    "floor": lambda x, p: np.floor(x / p),
    "remainder": lambda x, p: x % p,
    "array remainder": lambda x, p: np.fmod(np.array([x, 0.1]), p).sum(),
    "equality": lambda x, p: 1.0 if x // p == 0 else 0.0,
    "truth": lambda x, p: 1.0 if x // p else 0.0,
    "round": lambda x, p: round(0.05 * x / p, 1),
    "take": lambda x, p: ag.take([1.0, 3.0], x // p),
    "where": lambda x, p: np.where(x < p * np.array([1.0, 5.0]), 1.0, 0.0).sum(),
    "ufunc": lambda x, p: np.less(x, p * np.array([1.0, 5.0])).sum() * 1.0,
    "heaviside": lambda x, p: np.heaviside(x - p * np.array([1.0, 5.0]), 0.5).sum(),
    "searchsorted": lambda x, p: [1.0, 3.0][np.searchsorted(p * np.ones(1), x)],
    "argmax": lambda x, p: 1.0 * np.argmax(np.stack([x, p])),
    "angle": lambda x, p: np.arctan2(x - p, -1.0),
    "x / abs(x)": lambda x, p: (x - p) / abs(x - p),
    "whole numbers": lambda x, p: np.array([1.0, 3.0])[(x / p * np.ones(1)).astype(int)].sum(),
    "in small units": lambda x, p: 1e-7 * p if 1e-12 * x < 1e-12 * p else 0.0,
    "support": lambda x, p: stats.expon.pdf(x, p),
}
KINKS = {
    "if": lambda x, p: x - p if x > p else 0.0,
    "max": lambda x, p: max(x - p, 0.0),
    "relu": lambda x, p: ag.relu(x - p),
    "abs": lambda x, p: (abs(x - p) + x - p) / 2,
    "maximum": lambda x, p: np.maximum(x - p * np.ones(1), 0).sum(),
    "array max": lambda x, p: np.max((x - p) * np.array([1.0, 0.0])),
    "sort": lambda x, p: np.sort((x - p) * np.array([1.0, 0.0]))[1],
    "interp": lambda x, p: np.interp(x - p, [-1, 0, 1], [0, 0, 1]),
}


def by_quad(f):
    return lambda p: quad(f, 0, 1, (p,))[0]


def by_closure(f):
    return lambda p: quad(lambda x: f(x, p), 0, 1)[0]


def by_ode(f):
    return lambda p: solve_ivp(lambda t, y: [f(t, p)], (0, 1), [0.0], t_eval=[1], **TIGHT).y[0, 0]


@pytest.mark.parametrize("integral", [by_quad, by_closure, by_ode])
@pytest.mark.parametrize("name", JUMPS)
def test_a_moving_jump_has_no_gradient(name, integral):
    with pytest.raises(TypeError, match=r"= 0\.7 its function has a jump that moves"):
        ag.grad(integral(JUMPS[name]))(0.7)


@pytest.mark.parametrize("integral", [by_quad, by_ode])
@pytest.mark.parametrize("name", KINKS)
def test_a_moving_kink_has_a_gradient_but_no_hessian(name, integral):
    f = integral(KINKS[name])  # It is (1 − p)² / 2.
    assert ag.grad(f)(0.7) == pytest.approx(-0.3, rel=1e-6)
    with pytest.raises(TypeError, match=r"order 2 here: at . = 0\.7 its function has a kink"):
        ag.hessian(f)(0.7)


@pytest.mark.parametrize("integral", [by_quad, by_ode])
def test_a_fixed_jump_or_a_smooth_join_keeps_both_derivatives(integral):
    def fixed(x, p):
        return (p * p if p > 0 else 0.0) if x < 0.3 else (1.0 if p > 5 else p)

    def joined(x, p):
        return (x - p) ** 2 if x > p else 0.0

    assert_derivatives(lambda p: integral(fixed)(p[0]), lambda p: 0.3 * p**2 + 0.7 * p, [0.7], 1e-6)
    assert_derivatives(lambda p: integral(joined)(p[0]), lambda p: (1 - p) ** 3 / 3, [0.7], 1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
@pytest.mark.parametrize("method", ["RK45", "LSODA"])
def test_a_jump_at_a_level_of_the_state_is_refused_only_if_it_is_reached(wrap, method):
    @wrap
    def heater(t, y, k):
        return [(2.0 if y[0] < 1 else 3.0) - k * y[0] if t > 0.1 else 2 - k * y[0]]

    def level(k, end):
        return solve_ivp(heater, (0, end), [0.0], method, args=(k,), **TIGHT).y[0, -1]

    assert_derivatives(lambda p: level(p[0], 0.5), lambda k: 2 * -mp.expm1(-k / 2) / k, [1.0], 1e-6)
    with pytest.raises(TypeError, match=f"at t = {math.log(2):.4f}.* jump"):
        ag.grad(level)(1.0, 2.0)


def test_a_solution_may_start_on_a_jump():
    def speed(p):
        return solve_ivp(lambda t, v: p[0] - 0.5 * np.sign(v), (0, 2), [0.0], **TIGHT).y[0, -1]

    assert_derivatives(speed, lambda p: 2 * (p - 0.5), [2.0], 1e-6)


def test_the_refusal_waits_for_backward_and_changes_no_gradient():
    p = ag.Value(0.7)
    area = by_closure(JUMPS["if"])(p)
    assert area.data == pytest.approx(0.7)
    with pytest.raises(TypeError, match="jump"):
        (area + p).backward()
    assert p.grad == 0


def test_a_jump_across_zero_is_no_root():
    assert math.isnan(ag.grad(lambda p: brentq(lambda x: 1.0 if x > p else -1.0, 0, 1))(0.7))


@pytest.mark.parametrize("middle", np.arange(2, 9, 0.5).tolist())
def test_a_pulse_within_one_step_is_refused_if_the_solver_met_it(middle):
    def left(p, height=0.2):
        rates = lambda t, y: (height if (t - p) ** 2 < 0.25 else 0.0) - 0.3 * y  # noqa: E731
        return solve_ivp(rates, (0, 10), [10.0]).y[0, -1]

    try:
        slope = ag.grad(left)(middle)
    except TypeError:
        return
    assert (slope, left(middle)) == (0, left(middle, 0.0))


def solved(rates, start, **options):
    return solve_ivp(rates, (0, 2), start, **TIGHT | options).y[0, -1]


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (
            lambda p: quad(lambda x: stats.expon.pdf(x, scale=p), -1, 5)[0],
            lambda p: -mp.expm1(-5 / p),
        ),
        (
            lambda p: 1e7 * solved(
                lambda t, y: min(p * (3e-7 if t < 1 else 2e-8), 1e-7), [0.0], atol=1e-18),
            lambda p: 1 + 0.2 * p,
        ),
        (lambda p: solved(lambda t, y: [p if y[1] < 1.5 else 0, 1], [0.0, 0.0]), lambda p: 1.5 * p),
        (
            lambda p: solved(
                lambda t, y, q: q[1] if t < ag.plain(q[0]) else 0,
                [0.0], args=(np.stack([1.5, p]),)),
            lambda p: 1.5 * p,
        ),
        (lambda p: solved(lambda t, y: p if t < p else 0, [0.0], t_eval=[1]), lambda p: p),
    ],
    ids=["a density's edge", "inside min", "a clock", "a table of doses", "after the last time"],
)  # fmt: skip
def test_a_jump_that_the_parameters_do_not_move_is_not_refused(f, exact):
    assert_derivatives(lambda p: f(p[0]), exact, [1.3], 1e-6)


@pytest.mark.parametrize("spot", range(80, 121, 4))
def test_a_derivative_that_lives_in_a_narrow_band_is_found(spot):
    def spread(s):
        return quad(lambda z: np.clip(s + 20 * z - 100, 0, 5) * math.exp(-z * z / 2), -8, 8)[0]

    exact = mp.quad(lambda z: mp.exp(-z * z / 2), [(100 - spot) / 20, (105 - spot) / 20])
    assert ag.grad(spread)(float(spot)) == pytest.approx(float(exact), rel=1e-7)


def test_steep_steps_tents_and_double_integrals_have_their_slopes():
    def step(s):
        return quad(lambda z: ag.sigmoid(100 * (z - s)), 0, 100)[0]

    def tent(s):
        return quad(lambda z: max(1 - abs(z - s), 0) * z, 4, 0)[0]

    def wedge(d):  # It is (1.5 − d)³ / 6 − (1 − d)³ / 6.
        return quad(lambda x: quad(lambda y: max(x + y - d, 0), 0, 1)[0], 0, 0.5)[0]

    slopes = ag.grad(step)(30.0), ag.grad(tent)(1.3), ag.grad(wedge)(0.7)
    assert slopes == pytest.approx((-1, -1, (0.3**2 - 0.8**2) / 2), rel=1e-6)


def test_a_cusp_is_no_jump():
    slope = ag.grad(lambda s: quad(lambda z: np.sqrt(abs(z - s)), 0, 1)[0])(0.3)
    assert slope == pytest.approx(0.3**0.5 - 0.7**0.5, rel=1e-6)


@pytest.mark.parametrize("place", [0.3, 0.5, 1e-3, 0.77])
def test_a_kink_at_a_point_that_quad_was_told_of(place):
    slope = ag.grad(lambda p: quad(lambda x: abs(x - p), 0, 1, points=[place])[0])(place)
    assert slope == pytest.approx(2 * place - 1, abs=1e-9)
