import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from mpmath import mp
from scipy import integrate, optimize, special, stats

import autograd_mini as ag
from autograd_mini import Value, check
from autograd_mini.check.subject import Subject
from autograd_mini.engine import graph
from autograd_mini.engine.sweeps import derivatives
from tests.oracle import EXACT

# Smooth everywhere, and tame enough that eight in a row stay well conditioned.
SMOOTH = [
    "add",
    "sub",
    "mul",
    "neg",
    "sin",
    "cos",
    "tanh",
    "atan",
    "sigmoid",
    "softplus",
    "erf",
    "gelu",
    "logsumexp",
]
smooth = check.strategies.expressions(arity=2, max_ops=6, ops=SMOOTH)
points = st.lists(check.strategies.numbers(-1.5, 1.5), min_size=2, max_size=2)


def on_vector(f):
    return lambda x: f(*x)


def close(ours, truth):
    np.testing.assert_allclose(ours, np.array(truth, dtype=float), rtol=1e-9, atol=1e-11)


@given(smooth, points)
def test_gradient_and_hessian_of_random_graphs_match_mpmath(f, point):
    def exact(*orders):
        with mp.workdps(60):
            return mp.diff(lambda *xs: f.evaluate(EXACT, xs), point, orders)

    close(ag.grad(on_vector(f))(point), [exact(1, 0), exact(0, 1)])
    close(ag.hessian(on_vector(f))(point), [[exact(2, 0), exact(1, 1)], [exact(1, 1), exact(0, 2)]])


@given(smooth, smooth, points, check.strategies.numbers())
def test_the_gradient_is_linear(f, g, point, a):
    combined = ag.grad(lambda x: a * f(*x) + g(*x))(point)
    close(combined, a * ag.grad(on_vector(f))(point) + ag.grad(on_vector(g))(point))


@given(smooth, smooth, smooth, points)
def test_the_chain_rule_holds(f, g, h, point):
    def inner(x):
        return [g(*x).tanh(), h(*x).tanh()] if isinstance(x[0], Value) else ag.tanh([g(*x), h(*x)])

    whole = ag.grad(lambda x: f(*inner(x)))(point)
    close(whole, ag.grad(on_vector(f))(inner(point)) @ ag.jacobian(inner)(point))


@given(check.strategies.expressions(), points)
def test_the_hessian_is_symmetric(f, point):
    assume(check.check_grad(f, point, order=2).verdict == "ok")
    hessian = ag.hessian(on_vector(f))(point)
    assert hessian[0, 1] == pytest.approx(
        hessian[1, 0], rel=1e-6, abs=1e-9 * (1 + abs(hessian).max())
    )


@given(check.strategies.expressions(), st.lists(check.strategies.values(), min_size=2, max_size=2))
def test_forward_equals_reverse(f, leaves):
    y = f(*leaves)
    assume(ag.why_nan(y) is None)
    [forward], [reverse] = (
        derivatives([y], leaves, symbolic=False, forward=way) for way in (True, False)
    )
    assert forward.keys() == reverse.keys()
    for i in forward:
        # The sweeps add the same paths in another order, so they agree to the size of those paths.
        paths = Subject(leaves, lambda: y).path_sums.get(leaves[i], 0)
        assume(math.isfinite(forward[i] + paths))
        assert forward[i] == pytest.approx(reverse[i], rel=0, abs=1e-14 * paths + 1e-100)


def test_higher_orders():
    assert ag.grad(ag.grad(lambda x: x**3))(2) == 12
    assert ag.hessian(lambda x: ag.sin(x) ** 2)(0) == 2
    assert ag.grad(ag.grad(ag.grad(ag.sigmoid)))(0) == -0.125
    assert ag.hessian(lambda x, y: x**y, (0, 1))(2, 0)[0][1] == 0.5
    assert ag.hessian(lambda x: ag.where(x > 0, x * x.log(), x * x))(-1) == 2


def test_nested_calls_do_not_confuse_their_levels():
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert ag.grad(lambda x: x * ag.grad(lambda y: x * y)(x))(3.0) == 6
    assert ag.grad(lambda x: ag.grad(lambda a, b: a * b * b, (0, 1))(x, x)[0])(3.0) == 6


def test_higher_orders_use_the_numbers_that_were_recorded():
    w = Value(2)

    def f(x):
        y = w * x * x
        w.data = 100
        return y

    assert ag.hessian(f)(1.0) == 4


def test_values_that_are_closed_over_keep_their_grad():
    w = Value(3)
    inner = w * w
    w.grad = inner.grad = 7
    assert (ag.grad(lambda x: x * inner)(2), ag.hessian(lambda x: x * x * inner)(2)) == (9, 18)
    assert (w.grad, inner.grad) == (7, 7)


def test_a_value_in_any_argument_keeps_the_graph():
    w = Value(3)
    slope = ag.grad(lambda x, ws: ws[0] * x * x)(2.0, [w])
    slope.backward()
    assert (slope.data, w.grad) == (12, 4)


def test_shapes_follow_the_argument():
    assert type(ag.grad(lambda x: 5)(1)) is float
    assert ag.grad(lambda x: 5)((1, 2)).tolist() == [0, 0]
    assert ag.grad(lambda m: np.sum(m * m))(np.array([[1, 2], [3, 4]])).tolist() == [[2, 4], [6, 8]]
    assert ag.jacobian(lambda x: np.outer(x, x))(np.ones(3)).shape == (3, 3, 3)
    assert ag.value_and_grad(lambda a, x, scale: scale * a * x, 1)(2, 5, scale=3) == (30, 6)


@pytest.mark.parametrize("copies", [1, 5], ids=["backward", "forward"])
def test_an_infinite_slope_does_not_spread_to_other_inputs(copies):
    assert ag.jacobian(lambda x: [ag.sqrt(x[0]) + x[1]] * copies)([0, 1])[0].tolist() == [
        math.inf,
        1,
    ]


def test_a_tall_jacobian_runs_each_rule_once():
    calls = []
    counted = ag.primitive("counted", lambda x: x, lambda x, out: calls.append(x) or (1,))
    t = np.arange(1000.0)
    np.testing.assert_array_equal(
        ag.jacobian(lambda b: counted(b[0]) * t + b[1])([1, 2]), np.c_[t, t**0]
    )
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ag.grad(lambda x: x)([1, 2]), r"ag\.jacobian"),
        (lambda: ag.hessian(lambda x: x)([1]), r"ag\.jacobian"),
        (lambda: ag.grad(lambda x: None)(1), "must return a number"),
        (lambda: ag.grad(Value(1)), "backward"),
        (lambda: ag.grad(abs, 1)(1), "argnums=1"),
        (lambda: ag.grad(abs)("1"), "real number"),
    ],
)
def test_misuse_names_the_way_out(call, words):
    with pytest.raises(TypeError, match=words):
        call()


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_scipy_minimises_with_our_gradient_and_hessian():
    start, both = (
        np.array([-1.2, 1, 0.5]),
        pickle.loads(pickle.dumps(ag.value_and_grad(rosenbrock))),
    )
    close(both(start)[1], optimize.rosen_der(start))
    close(ag.hessian(rosenbrock)(start), optimize.rosen_hess(start))
    found = optimize.minimize(
        both, start, jac=True, hess=ag.hessian(rosenbrock), method="trust-exact", tol=1e-10
    )
    close(found.x, np.ones(3))


def test_scipy_fits_a_curve_with_our_jacobian():
    def residuals(b, t, y):
        return b[0] * (1 - np.exp(-b[1] * t)) - y

    t, truth = np.linspace(1, 10, 30), np.array([200, 0.5])
    data = t, residuals(truth, t, 0)
    close(
        optimize.least_squares(
            residuals, [100, 1], ag.jacobian(residuals), args=data, gtol=1e-14
        ).x,
        truth,
    )


def test_scipy_solves_a_stiff_system_with_our_jacobian():
    def rates(t, y):
        return [-1000 * (y[0] - np.cos(t)) - np.sin(t), y[0]]

    solved = integrate.solve_ivp(
        rates, (0, 1), [1, 0], "Radau", jac=ag.jacobian(rates, 1), rtol=1e-10, atol=1e-12
    )
    assert solved.njev > 0
    close(solved.y[:, -1], [math.cos(1), math.sin(1)])


def test_a_masked_array_keeps_the_graph():
    assert ag.grad(lambda x: (x * np.ma.array([1, 2, 4], mask=[0, 1, 0])).sum())(1) == 5


def test_nesting_holds_across_a_worker_thread():
    with ThreadPoolExecutor(1) as pool:
        assert ag.grad(lambda x: pool.submit(ag.grad(lambda y: x * y), 1).result())(3) == 1


@pytest.mark.parametrize(("f", "factor"), [(ag.tanh, -2), (ag.asin, 1), (ag.acos, -1)])
def test_second_derivatives_keep_their_digits_near_zero(f, factor):
    assert ag.hessian(f)(1e-20) == pytest.approx(factor * 1e-20, rel=1e-14, abs=0)


def caught(call):
    def f(x):
        try:
            return call(x)
        except Exception:
            return 1e10

    return f


@pytest.mark.parametrize(
    "call",
    [
        lambda x: math.exp(x),
        lambda x: -np.sum(stats.norm.logpdf([1.0, 2.0], x)),
        lambda x: special.j0(x),
        lambda x: ag.grad(caught(lambda y: float(x * y)))(1.0),
        lambda x: ThreadPoolExecutor(1).submit(caught(float), x).result(),
    ],
)
def test_a_refusal_that_the_function_catches_is_raised_again(call):
    with pytest.raises(TypeError, match="The function caught this error"):
        ag.value_and_grad(caught(call))(0.5)


def test_a_refusal_that_plain_arguments_would_meet_too_may_be_caught():
    w = Value(2)
    assert ag.grad(lambda x: x * caught(float)(w))(0.5) == 1e10


def test_a_gradient_under_way_in_another_thread_changes_nothing():
    def nodes_of_a_root():
        return len(graph.topological_order([ag.root(lambda x: x * x - a, 0, 2)]))

    def wait(x):
        started.set()
        done.wait(60)
        return x

    a, started, done, kept = Value(2), threading.Event(), threading.Event(), []
    ag.grad(lambda x: kept.append(x) or x)(1.0)
    alone = nodes_of_a_root()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ag.grad(ag.grad(ag.grad(wait))), 1.0)
        started.wait(60)
        try:
            assert nodes_of_a_root() == alone
            assert pickle.loads(pickle.dumps(kept[0])).data == 1
        finally:
            done.set()
