"""One call of a compiled value and gradient from Python, beside JAX and CasADi."""

import casadi
import jax
import jax.numpy as jnp
import numpy as np

import autograd_mini as ag
from benchmarks.loops import rk4
from benchmarks.measure import (
    duration,
    forget_compiled_code,
    per_unit,
    print_table,
    repeated,
    seconds,
)


def rosenbrock(x, total=np.sum):
    return total(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def euler_step(state, p, dt=0.005):
    x, y, z = state
    return x + dt * p[0] * (y - x), y + dt * (x * (p[1] - z) - y), z + dt * (x * y - p[2] * z)


def lorenz(p, steps=200):
    state = 1.0, 1.0, 1.0
    for _ in range(steps):
        state = euler_step(state, p)
    return sum(v * v for v in state)


def lorenz_in_jax(p):
    state, _ = jax.lax.scan(lambda state, _: (euler_step(state, p), None), (1.0,) * 3, length=200)
    return sum(v * v for v in state)


def compare(name, x, f, f_in_jax, f_in_casadi):
    fast, jitted = ag.compile(ag.value_and_grad(f)), jax.jit(jax.value_and_grad(f_in_jax))
    compile_times = [seconds(lambda: repeated(fast, x)(2)), seconds(lambda: jitted(x))]
    symbols = casadi.SX.sym("x", len(x))
    value = f_in_casadi(symbols)
    function = casadi.Function(
        "f", [symbols], [value, casadi.gradient(value, symbols)], {"cse": True}
    )
    buffer, evaluate = function.buffer()
    results = np.empty(1), np.empty(len(x))
    buffer.set_arg(0, memoryview(x))
    for i, result in enumerate(results):
        buffer.set_res(i, memoryview(result))
    evaluate()
    for other in jitted(x), function(x), results:
        for own, theirs in zip(fast(x), other, strict=True):
            np.testing.assert_allclose(np.ravel(own), np.array(theirs).ravel(), rtol=1e-10)
    repeated(fast, x)(2000)  # Hot, so that its tape has been unrolled.
    calls = {"ours": fast, "JAX": jitted, "CasADi": function}
    runs = {name: repeated(call, x) for name, call in calls.items()}
    times = per_unit(runs | {"buffers": repeated(evaluate)})
    points = np.tile(x, (10_000, 1))
    repeated(fast.map, points)(2)
    mapped = per_unit({"map": repeated(fast.map, points)})["map"] / len(points)
    ratio = min(times["JAX"], times["CasADi"]) / times["ours"]
    durations = map(duration, (*times.values(), mapped))
    return [name, *durations, f"{ratio:.1f}×", " / ".join(map(duration, compile_times))]


def main():
    x, p = np.linspace(-1, 1, 10), np.array([10, 28, 8 / 3])
    ag.compile(abs)(1.0), jax.jit(abs)(1.0)  # Neither pays for starting up.
    rows = [
        compare(
            "Rosenbrock",
            x,
            rosenbrock,
            lambda x: rosenbrock(x, jnp.sum),
            lambda x: rosenbrock(x, casadi.sum1),
        ),
        compare("Lorenz", p, lorenz, lorenz_in_jax, lorenz),
    ]
    header = ["a call", "autograd-mini", "JAX", "CasADi", "CasADi, buffers", "a point of `.map`"]
    print_table([*header, "faster ordinary call ÷ ours", "compiling, ours / JAX"], rows)

    print_table(["work", "eager", "the first four calls", "later ones", "faster by"], [unrolled()])
    hessian, x = ag.compile(ag.hessian(rosenbrock)), np.linspace(-1, 1, 150)
    first = duration(seconds(lambda: repeated(hessian, x)(3)))
    print(f"A Hessian in 150 variables compiles in {first}\n")


def unrolled(steps=2000):
    def f(p):
        state = 1.0, 0.5
        for _ in range(steps):
            state = rk4(state, p)
        return state[0] * state[1]

    eager, p = ag.value_and_grad(f), np.array([1.1, 0.4, 0.1, 0.4])
    forget_compiled_code()
    fast = ag.compile(eager)
    first = seconds(lambda: repeated(fast, p)(4))
    np.testing.assert_allclose(fast(p)[1], eager(p)[1], rtol=1e-10)
    slow, later = per_unit({"eager": repeated(eager, p), "ours": repeated(fast, p)}, 3).values()
    cells = (
        duration(slow),
        f"{first / slow:.1f} eager ones",
        duration(later),
        f"{slow / later:.0f}×",
    )
    return [f"{steps:,} RK4 steps, written out", *cells]


if __name__ == "__main__":
    main()
