"""Compiled training beside JAX, PyTorch, CasADi and C: full-batch gradient descent in float64."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from sklearn.datasets import load_digits

import autograd_mini as ag
from autograd_mini.engine.state import assign
from benchmarks import peers
from benchmarks.measure import duration, forget_compiled_code, per_unit, print_table, seconds


@dataclass
class Case:
    sizes: list
    activation: str
    output: str
    loss: str
    lr: float
    xs: np.ndarray
    ys: np.ndarray

    def __str__(self):
        return f"{'-'.join(map(str, self.sizes))}, {len(self.xs):,} rows"

    @property
    def activations(self):
        return [self.activation] * (len(self.sizes) - 2) + [self.output]

    @cached_property
    def targets(self):
        is_labels = self.loss == "cross_entropy"
        return np.eye(self.sizes[-1])[self.ys] if is_labels else self.ys[:, None].copy()

    def model(self):
        nin, *nouts = self.sizes
        return ag.nn.MLP(nin, nouts, self.activation, self.output, seed=0, init="glorot")

    def layers(self):
        parts = list(self.model().state_dict().values())
        return list(zip(parts[0::2], parts[1::2], strict=True))

    def multiply_adds(self):
        """Forward, the weights' gradient, and the inputs' gradient of all but the first layer."""
        products = [a * b for a, b in pairwise(self.sizes)]
        return len(self.xs) * (3 * sum(products) - products[0])


def cases():
    random, digits = np.random.default_rng(0), load_digits()
    xor = np.array([[1.0, 1], [1, 0], [0, 1], [0, 0]]), np.array([0.0, 1, 1, 0])
    plane = random.uniform(-1, 1, (100, 2))
    images = random.uniform(0, 1, (1024, 784)), random.integers(0, 10, 1024)
    return [
        Case([2, 2, 1], "sigmoid", "sigmoid", "sse", 0.5, *xor),
        Case([2, 16, 16, 1], "relu", "linear", "mse", 0.05, plane, plane.prod(axis=1)),
        Case([64, 32, 10], "relu", "linear", "cross_entropy", 0.1, digits.data / 16, digits.target),
        Case([784, 128, 10], "relu", "linear", "cross_entropy", 0.01, *images),
    ]


def ours(case):
    """Returns (run, the first step from empty caches), both through ag.fit."""
    model = case.model()
    parameters = model.parameters()
    start = [p.data for p in parameters]

    def run(steps):
        assign(parameters, start)
        optimizer = ag.nn.SGD(parameters, case.lr)
        history = ag.fit(
            model, case.xs, case.ys, case.loss, optimizer, steps, progress=False, compile=True
        )
        return history.loss[-1]

    optimizer = ag.nn.SGD(parameters, case.lr)

    def first_step():
        forget_compiled_code()
        ag.fit(model, case.xs, case.ys, case.loss, optimizer, 1, progress=False, compile=True)

    return run, first_step


def main():
    rows, starts = [], []
    for case in cases():
        (own, own_first), (jax, jax_first) = ours(case), peers.in_jax(case)
        runs = {"ours": own, "JAX": jax, "PyTorch": peers.in_torch(case)}
        runs |= {"CasADi": peers.in_casadi(case), "C": len(case.xs) == 4 and peers.in_c(case)}
        runs = {name: run for name, run in runs.items() if run}
        losses = [run(20) for run in runs.values()]
        assert all(math.isclose(loss, losses[0], rel_tol=1e-9) for loss in losses), losses
        runs["peak"], per_round = peers.peak_multiply_adds()
        times = per_unit(runs)
        share = case.multiply_adds() / times["ours"] / (per_round / times.pop("peak"))
        fastest = min(time for name, time in times.items() if name != "ours")
        names = "ours", "JAX", "PyTorch", "CasADi", "C"
        cells = [duration(times[name]) if name in times else "" for name in names]
        rows.append([case, *cells, f"{fastest / times['ours']:.2f}×", f"{share:.0%}"])
        firsts = [min(seconds(first) for _ in range(5)) for first in (own_first, jax_first)]
        starts.append([case, *map(duration, firsts)])
    header = ["a step", "autograd-mini", "JAX", "PyTorch", "CasADi", "C"]
    print_table([*header, "fastest peer ÷ ours", "share of FMA peak"], rows)
    print_table(["compiling and the first step", "autograd-mini", "JAX"], starts)

    small = cases()[1]
    large = replace(small, xs=np.tile(small.xs, (10, 1)), ys=np.tile(small.ys, 10))
    times = per_unit({"small": ours(small)[0], "large": ours(large)[0]})
    print(f"Ten times the rows: {times['large'] / times['small']:.1f}× the step time\n")


if __name__ == "__main__":
    main()
