"""Loops over data and time, beside JAX as its users write them, and CasADi where it can."""

from dataclasses import dataclass

import casadi
import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

import autograd_mini as ag
from benchmarks import CORES
from benchmarks.measure import (
    duration,
    forget_compiled_code,
    on_one_and_two_cores,
    per_unit,
    print_table,
    repeated,
    seconds,
)

RANDOM = np.random.default_rng(0)


def student_t(p, x, y, m=ag):
    """One row's negative log-likelihood; or, on arrays, every row's."""
    scale, freedom = m.exp(p[2]), m.exp(p[3])
    z = (y - p[0] - p[1] * x) / scale
    constant = m.lgamma(freedom / 2) - m.lgamma((freedom + 1) / 2) + m.log(np.pi * freedom) / 2
    return constant + p[2] + (freedom + 1) / 2 * m.log1p(z * z / freedom)


def rk4(s, p, h=0.002):
    def rates(prey, hunters):
        return prey * (p[0] - p[1] * hunters), hunters * (p[2] * prey - p[3])

    a = rates(*s)
    b = rates(s[0] + h / 2 * a[0], s[1] + h / 2 * a[1])
    c = rates(s[0] + h / 2 * b[0], s[1] + h / 2 * b[1])
    d = rates(s[0] + h * c[0], s[1] + h * c[1])
    return tuple(s[i] + h / 6 * (a[i] + 2 * b[i] + 2 * c[i] + d[i]) for i in range(2))


def predator_and_prey(p, scan=ag.scan, steps=10_000):
    (prey, hunters), _ = scan(lambda s, _: (rk4(s, p), None), (1.0, 0.5), None, steps)
    return prey * hunters


def kalman(p, ys, m=ag, scan=ag.scan):
    def step(state, y):
        mean, variance = p[0] * state[0], p[0] * p[0] * state[1] + p[1]
        spread, miss = variance + p[2], y - mean
        gain = variance / spread
        return (mean + gain * miss, (1 - gain) * variance), m.log(spread) + miss * miss / spread

    return m.sum(scan(step, (0.0, 1.0), ys)[1])


def garch(p, returns, m=ag, scan=ag.scan):
    def step(variance, r):
        return p[0] + p[1] * r * r + p[2] * variance, m.log(variance) + r * r / variance

    return m.sum(scan(step, 1.0, returns)[1])


def survival(p, x, time, has_ended):
    """A Weibull model's negative log-likelihood. Some lives had not ended when they were seen."""

    def of_row(x, time, has_ended):
        z = ag.exp(p[2]) * (ag.log(time) - p[0] - p[1] * x)
        if has_ended:
            return ag.exp(z) - z - p[2] + ag.log(time)
        return ag.exp(z)

    return ag.sum(ag.map(of_row, x, time, has_ended))


def survival_in_jax(p, x, time, has_ended):
    z = jnp.exp(p[2]) * (jnp.log(time) - p[0] - p[1] * x)
    return jnp.sum(jnp.where(has_ended, jnp.exp(z) - z - p[2] + jnp.log(time), jnp.exp(z)))


def huber(p, xs, y):
    def of_row(x, y):
        miss = abs(x @ p - y)
        return miss * miss / 2 if miss < 1 else miss - 0.5

    return ag.sum(ag.map(of_row, xs, y))


def huber_in_jax(p, xs, y):
    miss = jnp.abs(xs @ p - y)
    return jnp.sum(jnp.where(miss < 1, miss * miss / 2, miss - 0.5))


def barrier(p, noise):
    def step(state, z):
        price, is_alive = (
            state[0] * ag.exp((p[1] - p[2] ** 2 / 2) / 50 + p[2] * 50**-0.5 * z),
            state[1],
        )
        if price > 1.4:
            is_alive = 0.0
        return (price, is_alive), None

    def payoff(path):
        (price, is_alive), _ = ag.scan(step, (p[0], 1.0), path)
        return is_alive * ag.relu(price - 1)

    return ag.mean(ag.map(payoff, noise))


def barrier_in_jax(p, noise):
    def step(state, z):
        price = state[0] * jnp.exp((p[1] - p[2] ** 2 / 2) / 50 + p[2] * 50**-0.5 * z)
        return (price, jnp.where(price > 1.4, 0.0, state[1])), None

    def payoff(path):
        (price, is_alive), _ = jax.lax.scan(step, (p[0], 1.0), path)
        return is_alive * jax.nn.relu(price - 1)

    return jnp.mean(jax.vmap(payoff)(noise))


class InJax:
    exp, log, log1p, sum, lgamma = jnp.exp, jnp.log, jnp.log1p, jnp.sum, jax.lax.lgamma


def predator_and_prey_in_casadi(p):
    s, q = casadi.SX.sym("s", 2), casadi.SX.sym("q", 4)
    step = casadi.Function("step", [s, q], [casadi.vertcat(*rk4([s[0], s[1]], q))])
    end = step.fold(10_000)([1, 0.5], p)
    return end[0] * end[1]


def kalman_in_casadi(p, ys):
    s, y, q = casadi.SX.sym("s", 2), casadi.SX.sym("y"), casadi.SX.sym("q", 3)
    steps = []
    m = type("m", (), {"log": casadi.log, "sum": lambda x: x})
    kalman(q, None, m, lambda step, *_: steps.append(step([s[0], s[1]], y)) or (None, None))
    [(state, term)] = steps
    step = casadi.Function("step", [s, y, q], [casadi.vertcat(*state), term])
    return casadi.sum2(step.mapaccum(len(ys))([0, 1], ys[None], p)[1])


@dataclass
class Case:
    name: str
    count: int
    ours: object
    in_jax: object
    p: list
    data: tuple = ()
    in_casadi: object = None
    has_hessian: bool = False


def cases(rows=100_000):
    x = RANDOM.normal(size=rows)
    return [
        Case(
            "Student-t regression, a row", rows,
            lambda p, x, y: ag.sum(ag.map(lambda x, y: student_t(p, x, y), x, y)),
            lambda p, x, y: jnp.sum(student_t(p, x, y, InJax)),
            [0.9, 2.1, 0.1, 1.4], (x, 1 + 2 * x + RANDOM.standard_t(4, rows)), has_hessian=True,
        ),
        Case(
            "censored lifetimes, a row", rows, survival, survival_in_jax,
            [0.1, 0.2, 0.3], (x, RANDOM.exponential(size=rows), RANDOM.random(rows) < 0.7),
        ),
        Case(
            "Huber regression, a row", rows, huber, huber_in_jax,
            [0.1, 0.2, 0.3, 0.4, 0.5], (RANDOM.normal(size=(rows, 5)), x),
        ),
        Case(
            "GARCH, a row", rows, garch, lambda p, x: garch(p, x, InJax, jax.lax.scan),
            [0.1, 0.1, 0.8], (x,),
        ),
        Case(
            "predator and prey, a step", 10_000, predator_and_prey,
            lambda p: predator_and_prey(p, jax.lax.scan),
            [1.1, 0.4, 0.1, 0.4], (), predator_and_prey_in_casadi, has_hessian=True,
        ),
        Case(
            "Kalman filter, a row", rows, kalman, lambda p, ys: kalman(p, ys, InJax, jax.lax.scan),
            [0.9, 0.3, 1.2], (x,), kalman_in_casadi,
        ),
        Case(
            "barrier option, a path", rows, barrier, barrier_in_jax,
            [1.0, 0.03, 0.25], (RANDOM.normal(size=(rows, 50)),),
        ),
    ]  # fmt: skip


def compare(case, order):
    ours, theirs = (getattr(m, ["value_and_grad", "hessian"][order - 1]) for m in (ag, jax))
    p, on_device = np.array(case.p), jax.device_put(case.data)
    fast, jitted = ag.compile(ours(case.ours)), jax.jit(theirs(case.in_jax))
    calls = {"ours": lambda: fast(p, *case.data)}
    calls["JAX"] = lambda: jax.block_until_ready(jitted(p, *on_device))
    forget_compiled_code()
    first = [
        seconds(lambda: [calls["ours"]() for _ in range(2)]),
        seconds(lambda: [calls["JAX"]() for _ in range(2)]),
    ]
    if case.in_casadi:
        symbols = casadi.MX.sym("p", len(p))
        value = case.in_casadi(symbols, *case.data)
        slopes = casadi.gradient(value, symbols)
        results = [value, slopes] if order == 1 else [casadi.jacobian(slopes, symbols)]
        function = casadi.Function("f", [symbols], results)
        calls["CasADi"] = lambda: function(p)
    found = [
        np.concatenate([np.array(x).ravel() for x in jax.tree.leaves(call())])
        for call in calls.values()
    ]
    for other in found[1:]:
        np.testing.assert_allclose(found[0], other, rtol=1e-8)
    eager = fast.stats.eager
    times = per_unit({name: repeated(call) for name, call in calls.items()}, rounds=3)
    assert fast.stats.eager == eager, fast.stats
    cells = [
        duration(times[k] / case.count) if k in times else "" for k in ("ours", "JAX", "CasADi")
    ]
    name = case.name + ", Hessian" * (order - 1)
    return [name, *cells, f"{times['JAX'] / times['ours']:.1f}×", " / ".join(map(duration, first))]


def to_next_point(s, p, loop):
    """Adaptive steps over 0.02 of time, each judged by two half steps."""

    def attempt(state):
        t, h, s = state
        step = min(h, 0.02 - t)
        whole, halves = rk4(s, p, step), rk4(rk4(s, p, step / 2), p, step / 2)
        if abs(whole[0] - halves[0]) + abs(whole[1] - halves[1]) < 1e-11:
            return t + step, 2 * h, halves
        return t, step / 2, s

    return loop(lambda state: state[0] < 0.02, attempt, (0.0, 0.02, s))[2]


def plain_scan(step, state, _, length):
    ys = []
    for _ in range(length):
        state, y = step(state, None)
        ys.append(y)
    return state, np.array(ys)


def plain_while(condition, body, state):
    while condition(state):
        state = body(state)
    return state


def fitting(name, advance):
    def path(p, scan, loop):
        return scan(lambda s, _: (advance(s, p, loop), s[0]), (1.0, 0.5), None, 1000)[1]

    truth, start = [1.1, 0.4, 0.1, 0.4], [1.0, 0.42, 0.11, 0.38]
    observed = path(truth, plain_scan, plain_while) + RANDOM.normal(0, 0.05, 1000)

    def residuals(p):
        return path(p, ag.scan, ag.while_loop) - observed

    def ours():
        forget_compiled_code()
        return optimize.least_squares(
            ag.compile(residuals), start, ag.compile(ag.jacobian(residuals))
        ).x

    def differences():
        return optimize.least_squares(
            lambda p: path(p.tolist(), plain_scan, plain_while) - observed, start
        ).x

    np.testing.assert_allclose(ours(), differences(), rtol=1e-4)
    times = [min(seconds(fit) for _ in range(3)) for fit in (ours, differences)]
    return [name, *map(duration, times), f"{times[1] / times[0]:.1f}×"]


def on_two_cores(case):
    fast, p = ag.compile(ag.value_and_grad(case.ours)), np.array(case.p)

    one, two = on_one_and_two_cores(repeated(fast, p, *case.data))
    return [
        case.name.split(",")[0],
        f"{case.count:,}",
        duration(one),
        duration(two),
        f"{one / two:.2f}×",
    ]


def main():
    ag.compile(abs)(1.0), jax.jit(abs)(1.0)  # Neither pays for starting up.
    rows = [compare(case, order) for case in cases() for order in (1, 2)[: 1 + case.has_hessian]]
    header = ["value and gradient", "autograd-mini", "JAX", "CasADi", "JAX ÷ ours"]
    print_table([*header, "the first two calls, ours / JAX"], rows)

    fits = [fitting("RK4", lambda s, p, _: rk4(s, p, 0.02))]
    fits.append(fitting("adaptive", to_next_point))
    print_table(["fitting an ODE", "autograd-mini", "finite differences", "faster by"], fits)

    def first_calls(rows):
        forget_compiled_code()
        case = cases(rows)[0]
        return seconds(
            lambda: repeated(ag.compile(ag.grad(case.ours)), np.array(case.p), *case.data)(2)
        )

    times = ", ".join(f"{duration(first_calls(rows))} at {rows:,}" for rows in (1000, 10**5, 10**6))
    print(f"The regression's first two calls, by its rows: {times}\n")
    if len(CORES) > 1:
        large = [on_two_cores(cases(10**6)[0]), on_two_cores(cases()[-1])]
        print_table(["work", "rows", "one core", "two", "faster by"], large)


if __name__ == "__main__":
    main()
