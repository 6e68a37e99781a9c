"""Each expected number is a derivative of a closed form, taken by mpmath."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.optimize

import autograd_mini as ag
from autograd_mini.scipy.integrate import quad, solve_ivp
from autograd_mini.scipy.optimize import brentq, root
from tests.solvers.oracle import assert_derivatives

TIGHT = {"rtol": 1e-9, "atol": 1e-11}


def decay(t, y, k):
    return -k * y**2


@pytest.mark.parametrize("method", ["RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA"])
def test_every_method_has_two_derivatives(method):
    def f(p):
        options = {"args": (p[0],), "rtol": 1e-7, "atol": 1e-9}
        return solve_ivp(decay, (0, 1), [p[1]], method, [0.5, 1], **options).y.sum()

    def exact(k, y0):
        return sum(y0 / (1 + k * y0 * t) for t in (0.5, 1))

    assert_derivatives(f, exact, [0.7, 1.3], 1e-4)


@pytest.mark.parametrize("has_times", [False, True])
def test_derivatives_reach_closures_and_times(has_times):
    def f(p):
        times = [p[3]] if has_times else None
        span = (p[2], 2.0 if has_times else p[3])
        found = solve_ivp(lambda t, y: [-p[0] * t * y[0]], span, p[1:2], "DOP853", times, **TIGHT)
        return found.y[0, -1]

    def exact(k, y0, t0, t1):
        return y0 * mp.exp(-k * (t1**2 - t0**2) / 2)

    assert_derivatives(f, exact, [0.7, 1.3, 0.2, 1.1], 1e-6)


def test_a_closure_that_changes_afterwards_leaves_the_gradient_alone():
    k, total = ag.Value(0.5), 0
    for dose in 1.0, 3.0:
        found = solve_ivp(lambda t, y: -k * dose * y, (0, 1), [1.0], **TIGHT)  # noqa: B023
        total += found.y[0, -1]
    k.data = 9.0
    total.backward()
    assert k.grad == pytest.approx(-np.exp(-0.5) - 3 * np.exp(-1.5), 1e-7)


def test_a_derivative_is_held_to_the_tolerance_where_the_solution_is_flat():
    def f(a):
        return solve_ivp(lambda t, y: a * np.cos(20 * t), (0, 3), [0.0], **TIGHT).y[0, -1]

    assert ag.grad(f)(0.0) == pytest.approx(np.sin(60) / 20, 1e-6)
    assert ag.grad(lambda a: quad(lambda x: a * np.cos(40 * x), 0, 3)[0])(0.0) == pytest.approx(
        np.sin(120) / 40
    )


def test_a_compiled_function_gets_compiled_derivatives():
    rates = ag.compile(lambda t, y, k: np.array([-k[0] * y[0], k[0] * y[0] - k[1] * y[1]]))

    def f(k):
        return solve_ivp(rates, (0, 1), [1, 0], "Radau", args=(k,), **TIGHT).y[1, -1]

    def exact(a, b):
        return a * (mp.exp(-a) - mp.exp(-b)) / (b - a)

    assert_derivatives(f, exact, [0.5, 300], 1e-6)
    assert len(rates._derived) == 3
    assert all(x.stats.native > 0 for x in rates._derived.values())


def test_a_compiled_function_may_close_over_values():
    k = ag.Value(0.5)
    solve_ivp(ag.compile(lambda t, y: -k * y), (0, 2), [1.0], **TIGHT).y[0, -1].backward()
    assert k.grad == pytest.approx(-2 * np.exp(-1), 1e-7)


def test_values_are_scipys_own():
    theirs = scipy.integrate.solve_ivp(decay, (0, 1), [1.0], args=(0.7,))
    for k in 0.7, ag.Value(0.7):
        ours = solve_ivp(decay, (0, 1), [1.0], args=(k,))
        assert np.array_equal(ag.plain(ours.y), theirs.y)
        assert np.array_equal(ours.t, theirs.t)
    assert quad(np.exp, 0, 1) == scipy.integrate.quad(np.exp, 0, 1)
    assert brentq(np.cos, 0, 2) == scipy.optimize.brentq(np.cos, 0, 2)


@pytest.mark.parametrize("option", [{"dense_output": True}, {"events": lambda t, y, k: y[0]}])
def test_events_and_dense_output_are_refused_by_name(option):
    with pytest.raises(TypeError, match=next(iter(option))):
        ag.grad(lambda k: solve_ivp(decay, (0, 1), [1.0], args=(k,), **option).y[0, -1])(1.0)


def logarithm(p):
    return root(lambda x: [x[0] * x[1] - p[0], np.exp(x[1]) - p[1]], [1, 1], tol=1e-13).x[0]


CASES = {
    "quad": (
        lambda p: quad(lambda x, k: np.exp(k * x) * p[1], p[2], p[0] * p[1], args=p[0])[0],
        lambda k, c, a: c * (mp.exp(k * k * c) - mp.exp(k * a)) / k,
        [0.7, 1.3, 0.2],
    ),
    "to infinity": (
        lambda p: quad(lambda x: np.exp(-p[0] * x * x), 0, np.inf)[0],
        lambda k: mp.sqrt(mp.pi / k) / 2,
        [0.7],
    ),
    "nested": (
        lambda p: quad(lambda x: brentq(lambda y: y**2 - p[0] * x, 0, 9), 1, 2)[0],
        lambda k: mp.sqrt(k) * (mp.sqrt(8) - 1) * 2 / 3,
        [0.7],
    ),
    "root": (logarithm, lambda a, b: a / mp.log(b), [0.7, 3.0]),
    "brentq": (lambda p: brentq(lambda x, a: x**3 - a, 0, 9, (p[0],)), mp.cbrt, [0.7]),
}


@pytest.mark.parametrize("name", CASES)
def test_integrals_and_roots(name):
    assert_derivatives(*CASES[name], 1e-7)


@pytest.mark.parametrize("name", ["quad", "root", "brentq"])
def test_a_compiled_function_that_solves_is_right_and_says_why_it_is_in_python(name):
    f, _, point = CASES[name]
    compiled, points = ag.compile(ag.grad(f)), [np.add(point, i / 10) for i in range(4)]
    with pytest.warns(Warning, match=f"SciPy's {name}"):
        found = list(map(compiled, points))
    assert np.array_equal(found, list(map(ag.grad(f), points)))


def test_an_end_at_which_the_function_is_steep():
    area = ag.grad(lambda r: quad(lambda x: np.sqrt(1 - x * x), 0, r)[0])
    assert area(1.0) == pytest.approx(0, abs=2e-8)  # It is read one float inside the end.


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "failing",
    [
        lambda k: solve_ivp(decay, (0, 3), [1.0], args=(-k,)).y[0, -1],
        lambda k: quad(lambda x: k / x, 0, 1)[0],
        lambda k: root(lambda x: x**2 + k, [1.0]).x[0],
        lambda k: root(lambda x: x**2 + k, [1.0], method="lm").x[0],
        lambda k: brentq(lambda x: np.tan(k * x), 1, 2),
        lambda k: brentq(lambda x: x - k + (1 if x > 1 else -1), 0, 3),
        lambda k: brentq(lambda x: x**9 - k, 0, 9, maxiter=2, disp=False),
    ],
)
def test_a_solver_that_fails_gives_no_gradient(failing):
    assert np.isnan(ag.grad(failing)(1.0))


def test_a_pandas_argument_keeps_its_labels_and_its_methods():
    def f(k):
        column = pd.Series([1.0, 3.0], ["a", "b"]) * k
        return quad(lambda x, column: column.var() + column["b"], 0, 1, (column,))[0]

    assert ag.value_and_grad(f)(1.0) == pytest.approx((5, 7))


@pytest.mark.parametrize("is_before", [lambda t, p: t < p, lambda t, p: t <= p])
def test_two_calls_that_meet_at_a_jump_include_it(is_before):
    def f(p):
        def rates(t, y):
            return (1.0 if is_before(t, p[0]) else 0.0) - y

        middle = solve_ivp(rates, (0, p[0]), [0.0], **TIGHT).y[:, -1]
        return solve_ivp(rates, (p[0], 2), middle, **TIGHT).y[0, -1]

    def area(p):
        parts = (0, p[0]), (p[0], 2)
        return sum(
            quad(lambda x: abs(x - p[0]) + (1 if is_before(x, p[0]) else 0), *x)[0] for x in parts
        )

    assert_derivatives(f, lambda p: mp.exp(p - 2) - mp.exp(-2), [0.7], 1e-6)
    assert_derivatives(area, lambda p: p + p**2 / 2 + (2 - p) ** 2 / 2, [0.7], 1e-7)


def test_a_function_may_fill_zeros_like_its_state():
    def f(p):
        def rates(y, target=0):
            filled = np.zeros_like(y)
            filled[0] = target - p[0] * y[0]
            return filled

        last = solve_ivp(lambda t, y: rates(y), (0, 1), [1.0], **TIGHT).y[0, -1]
        return last + root(rates, [1.0], (1,)).x[0]

    assert_derivatives(f, lambda k: mp.exp(-k) + 1 / k, [0.7], 1e-6)


def test_the_time_of_an_event_is_a_root():
    def half_life(k):
        return brentq(
            lambda end: solve_ivp(decay, (0, end), [1.0], args=(k,), **TIGHT).y[0, -1] - 0.5, 0, 9
        )

    assert ag.value_and_grad(half_life)(2.0) == pytest.approx((0.5, -0.25))


def test_an_infinite_slope_at_the_start_is_named():
    def level(a):
        return solve_ivp(lambda t, y: a - np.sqrt(y * y) ** 0.5, (0, 1), [0.0], "BDF").y[0, -1]

    with pytest.warns(RuntimeWarning, match="no finite slope at y0"):
        assert np.isnan(ag.grad(level)(1.0))


def test_the_checker_does_not_blame_a_solver_for_its_tolerance():
    report = ag.check.check_grad(
        lambda k: solve_ivp(decay, (0, 1), [1.0], args=(k,)).y[0, -1], [0.7]
    )
    assert report.verdict in ("ok", "inconclusive")


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("f", "start", "area", "power"),
    [
        (lambda x, p: 1 / np.cosh(x / p), -np.inf, np.pi, 1),
        (lambda x, p: 1 / (1 + np.exp(x / p)), 0, np.log(2), 1),
        (lambda x, p: x**3 / np.expm1(x / p), 0, np.pi**4 / 15, 4),
    ],
)
def test_a_tail_that_overflows_adds_nothing_to_a_derivative(f, start, area, power):
    def squared(p):
        return quad(f, start, np.inf, (p,))[0] ** 2

    n = 2 * power
    assert ag.grad(squared)(1.5) == pytest.approx(area**2 * n * 1.5 ** (n - 1))
    assert ag.hessian(squared)(1.5) == pytest.approx(area**2 * n * (n - 1) * 1.5 ** (n - 2))
