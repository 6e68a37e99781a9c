"""Eager derivatives of NumPy code, beside HIPS autograd.

python -m benchmarks.arrays [a factor for the sizes]
"""

import statistics
import sys
import tracemalloc

import autograd
import autograd.numpy
import numpy as np

import autograd_mini as ag
from benchmarks import programs
from benchmarks.measure import duration, per_unit, print_table, repeated, seconds
from benchmarks.programs import PROGRAMS, title


def peak(call, x):
    tracemalloc.start()
    call(x)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def race(ours, theirs, x):
    """Our time and theirs."""
    found = ours(x), theirs(x)
    for a, b in zip(*found, strict=True) if isinstance(found[0], tuple) else [found]:
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-9 * np.max(np.abs(b)))
    times = per_unit({"ours": repeated(ours, x), "HIPS": repeated(theirs, x)}, long_enough=0.05)
    return times["ours"], times["HIPS"]


def cells(own, other):
    return [duration(own), duration(other), f"{other / own:.2f}×"]


def gradients(scale):
    rows, ratios = [], []
    for program in PROGRAMS:
        (f, x), (g, _) = program(np, scale), program(autograd.numpy, scale)
        ours, theirs = ag.value_and_grad(f), autograd.value_and_grad(g)
        own, other = race(ours, theirs, x)
        ratios.append(other / own)
        rows.append([title(program), *cells(own, other), f"{peak(ours, x) / peak(theirs, x):.2f}"])
    print_table(
        ["value and gradient", "autograd-mini", "HIPS", "faster by", "memory ÷ theirs"], rows
    )
    first, each = map(statistics.geometric_mean, (ratios[:6], ratios))
    print(f"Geometric mean: {first:.2f}× of the first six, and {each:.2f}× of all\n")


def residuals(np, scale):
    """a Jacobian of 2,000 residuals by 4 parameters"""
    t = np.linspace(0, 4, round(2000 * scale))
    return lambda p: p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3]), np.array([1, 1, 2.5, 0.1])


def links(np, scale):
    """a Jacobian of 300 equations in as many unknowns"""
    return lambda x: np.tanh(x) + np.roll(x, 1) * x, np.linspace(0, 1, round(300 * scale**0.5))


def higher(scale):
    rows = []
    for program, size in programs.hessians(scale):
        (f, x), (g, _) = program(np, size), program(autograd.numpy, size)
        name = f"the Hessian in {x.size} variables: {title(program).partition(':')[0]}"
        rows.append([name, *cells(*race(ag.hessian(f), autograd.hessian(g), x))])
    for program in residuals, links:
        (f, x), (g, _) = program(np, scale), program(autograd.numpy, scale)
        rows.append([program.__doc__, *cells(*race(ag.jacobian(f), autograd.jacobian(g), x))])
    for program in programs.rosenbrock, programs.network, programs.ratings, programs.heat_equation:
        (f, x), (g, _) = program(np, scale), program(autograd.numpy, scale)
        theirs = autograd.hessian_vector_product(g)
        times = race(lambda x, f=f: ag.hvp(f, x, x), lambda x, h=theirs: h(x, x), x)
        rows.append([f"`hvp`: {title(program).partition(':')[0]}", *cells(*times)])
    print_table(["work", "autograd-mini", "HIPS", "faster by"], rows)


def filled(x):
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = 0.5 * out[i - 1] + x[i]
    return out @ out


def fills():
    """HIPS autograd has no writes."""
    for n in 10_000, 100_000:
        time = min(seconds(lambda n=n: ag.grad(filled)(np.ones(n))) for _ in range(3))
        print(f"Filling {n:,} elements one at a time, with the gradient: {duration(time / n)} each")


if __name__ == "__main__":
    factor = float(sys.argv[1]) if sys.argv[1:] else 1
    gradients(factor)
    higher(factor)
    fills()
