"""Modules of one's own under default `fit`, beside JAX with arrays: a full-batch step of Adam."""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np

import autograd_mini as ag
from autograd_mini.engine.state import assign
from autograd_mini.nn import MLP, Layer, Module
from benchmarks import CORES
from benchmarks.measure import duration, forget_compiled_code, per_unit, print_table, seconds

RANDOM, ROWS = np.random.default_rng(0), 256


def dense(w, name, x):
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


class Embedding(Module):
    xs, classes = RANDOM.integers(27, size=(ROWS, 3)), 27

    def __init__(self):
        self.table = [[ag.Value(random.gauss(0, 1)) for _ in range(8)] for _ in range(27)]
        self.mlp = MLP(24, [64, 27], "tanh", init="glorot")

    def __call__(self, tokens):
        return self.mlp([v for token in tokens for v in ag.take(self.table, token)])

    def arrays(self):
        state = {f"mlp.{name}": part for name, part in self.mlp.state_dict().items()}
        return state | {"table": np.array([[v.data for v in row] for row in self.table])}

    @staticmethod
    def in_jax(w, xs):
        return dense(w, "mlp.2", jnp.tanh(dense(w, "mlp.0", w["table"][xs].reshape(len(xs), -1))))


class Recurrent(Module):
    xs, classes, arrays = RANDOM.normal(size=(ROWS, 12, 4)), 3, Module.state_dict

    def __init__(self):
        self.cell, self.out = Layer(20, 16, activation="tanh", init="glorot"), Layer(16, 3, False)

    def __call__(self, steps):
        state = [0.0] * 16
        for x in steps:
            state = self.cell([*x, *state])
        return self.out(state)

    @staticmethod
    def in_jax(w, xs):
        def step(state, x):
            return jnp.tanh(dense(w, "cell", jnp.hstack([x, state]))), None

        return dense(w, "out", jax.lax.scan(step, jnp.zeros((len(xs), 16)), xs.swapaxes(0, 1))[0])


class Convolution(Module):
    """Four 4 × 4 filters at stride 2, and a dense layer."""

    xs, classes, arrays = RANDOM.uniform(size=(ROWS, 28, 28)), 10, Module.state_dict

    def __init__(self):
        self.filters, self.out = Layer(16, 4, init="he"), Layer(676, 10, False, init="glorot")

    def __call__(self, image):
        corners = [(i, j) for i in range(0, 25, 2) for j in range(0, 25, 2)]
        patches = [[v for row in image[i : i + 4] for v in row[j : j + 4]] for i, j in corners]
        return self.out([v for patch in patches for v in self.filters(patch)])

    @staticmethod
    def in_jax(w, xs):
        maps = jax.lax.conv(xs[:, None], w["filters.weight"].reshape(4, 1, 4, 4), (2, 2), "VALID")
        features = jax.nn.relu(maps.transpose(0, 2, 3, 1) + w["filters.bias"])
        return dense(w, "out", features.reshape(len(xs), -1))


def ours(model, xs, labels):
    parameters = model.parameters()
    start = [p.data for p in parameters]

    def run(steps):
        assign(parameters, start)
        history = ag.fit(model, xs, labels, "cross_entropy", epochs=steps, progress=False)
        assert history.compiled
        return history.loss[-1]

    return run


def in_jax(model, labels):
    def loss(w):
        return -jnp.mean(jax.nn.log_softmax(model.in_jax(w, xs))[np.arange(ROWS), labels])

    def step(i, state):
        w, mean, square, _ = state
        value, g = jax.value_and_grad(loss)(w)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, g)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, g)

        def moved(w, m, s):
            return w - 0.01 * m / (1 - 0.9 ** (i + 1)) / (
                jnp.sqrt(s / (1 - 0.999 ** (i + 1))) + 1e-8
            )

        return jax.tree.map(moved, w, mean, square), mean, square, value

    xs, w = jax.device_put((model.xs, model.arrays()))
    zeros = jax.tree.map(jnp.zeros_like, w)
    train = jax.jit(lambda w, steps: jax.lax.fori_loop(0, steps, step, (w, zeros, zeros, 0.0))[3])
    return lambda steps: float(train(w, steps))


def main():
    random.seed(0)
    rows = []
    for kind in Embedding, Recurrent, Convolution:
        model, labels = kind(), RANDOM.integers(kind.classes, size=ROWS)
        runs = {"JAX": in_jax(model, labels), "ours": ours(model, model.xs, labels)}
        forget_compiled_code()
        first = [seconds(lambda name=name, runs=runs: runs[name](1)) for name in ("ours", "JAX")]
        np.testing.assert_allclose(runs["ours"](10), runs["JAX"](10), rtol=1e-8)
        times = per_unit(runs, rounds=3)
        cells = (
            duration(times["ours"]),
            duration(times["JAX"]),
            f"{times['JAX'] / times['ours']:.2f}×",
        )
        rows.append([kind.__name__, *cells, " / ".join(map(duration, first))])
    header = [f"a step on {ROWS} rows", "autograd-mini", "JAX", "JAX ÷ ours"]
    print_table([*header, "the first step, ours / JAX"], rows)

    if len(CORES) > 1:
        os.sched_setaffinity(0, sorted(CORES)[:2])
        xs, labels = RANDOM.uniform(size=(4096, 784)), RANDOM.integers(10, size=4096)
        run = ours(MLP(784, [128, 10], init="glorot"), xs, labels)
        runs = {
            n: lambda steps, n=n: (os.environ.update(OMP_NUM_THREADS=n), run(steps)) for n in "12"
        }
        one, two = per_unit(runs, rounds=3).values()
        print(f"784-128-10 on 4,096 rows: {duration(one)} on one core, {one / two:.2f}× on two\n")


if __name__ == "__main__":
    main()
