"""Compiled derivatives of NumPy code, beside jitted JAX.

python -m benchmarks.vectorised [a factor for the sizes [part of a program's name]]
"""

import statistics
import sys

import jax
import jax.numpy as jnp
import numpy as np

import autograd_mini as ag
from benchmarks import CORES, programs
from benchmarks.arrays import links, residuals
from benchmarks.measure import (
    duration,
    forget_compiled_code,
    on_one_and_two_cores,
    per_unit,
    print_table,
    repeated,
    seconds,
)
from benchmarks.programs import PROGRAMS, title

HEADER = ["autograd-mini", "JAX", "faster by", "than eager", "the start, ours / JAX"]


def race(ours, theirs, x):
    """The cells of a row, and JAX's time over ours. The start is our three calls and JAX's one."""
    forget_compiled_code()
    fast, jitted, on_device = ag.compile(ours), jax.jit(theirs), jnp.asarray(x)

    def in_jax(x):
        return jax.block_until_ready(jitted(x))

    starts = seconds(lambda: repeated(fast, x)(3)), seconds(lambda: in_jax(on_device))
    assert fast.stats.native == 1, fast.stats.reason
    for a, b in zip(*map(jax.tree.leaves, (fast(x), in_jax(x))), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-9 * np.max(np.abs(b)))
    runs = {
        "ours": repeated(fast, x),
        "JAX": repeated(in_jax, on_device),
        "eager": repeated(ours, x),
    }
    own, other, eager = per_unit(runs, long_enough=0.05).values()
    ratios = f"{other / own:.2f}×", f"{eager / own:.1f}×"
    return [duration(own), duration(other), *ratios, " / ".join(map(duration, starts))], other / own


def gradients(scale, part):
    rows, ratios = [], []
    for program in (each for each in PROGRAMS if part in each.__name__):
        (f, x), (g, _) = program(np, scale), program(jnp, scale)
        cells, ratio = race(ag.value_and_grad(f), jax.value_and_grad(g), x)
        rows.append([title(program), *cells])
        ratios.append(ratio)
    print_table(["value and gradient", *HEADER], rows)
    first, each = map(statistics.geometric_mean, (ratios[:6], ratios))
    print(f"Geometric mean: {first:.2f}× of the first six, and {each:.2f}× of all\n")


def higher(scale):
    rows = []
    for program, size in programs.hessians(scale):
        (f, x), (g, _) = program(np, size), program(jnp, size)
        name = f"the Hessian in {x.size} variables: {title(program).partition(':')[0]}"
        rows.append([name, *race(ag.hessian(f), jax.hessian(g), x)[0]])
    for program in residuals, links:
        (f, x), (g, _) = program(np, scale), program(jnp, scale)
        rows.append([program.__doc__, *race(ag.jacobian(f), jax.jacfwd(g), x)[0]])
    for program in programs.rosenbrock, programs.network, programs.ratings, programs.heat_equation:
        (f, x), (g, _) = program(np, scale), program(jnp, scale)
        both = lambda x, f=f: ag.hvp(f, x, x), lambda x, g=g: jax.jvp(jax.grad(g), (x,), (x,))[1]
        rows.append([f"`hvp`: {title(program).partition(':')[0]}", *race(*both, x)[0]])
    print_table(["work", *HEADER], rows)


def on_two_cores(scale):
    rows = []
    for program in PROGRAMS:
        f, x = program(np, scale)
        run = repeated(ag.compile(ag.value_and_grad(f)), x)
        run(3)
        one, two = on_one_and_two_cores(run)
        name = title(program).partition(":")[0]
        rows.append([name, duration(one), duration(two), f"{one / two:.2f}×"])
    print_table([f"{scale:g} times the size", "one core", "two", "faster by"], rows)


def main(scale="1", part=""):
    ag.compile(abs)(1.0), jax.jit(abs)(1.0)  # Neither pays for starting up.
    if part not in ("higher", "cores"):
        gradients(float(scale), part)
    if part in ("", "higher"):
        higher(float(scale))
    if part in ("", "cores") and len(CORES) > 1:
        on_two_cores(30 * float(scale))


if __name__ == "__main__":
    main(*sys.argv[1:])
