"""The step of demos/gpt.py, beside JAX's with matrices, and eagerly beside a bare engine."""

import gc
import math
import random
import statistics

import jax
import jax.numpy as jnp
import numpy as np

import autograd_mini as ag
from benchmarks.measure import duration, forget_compiled_code, per_unit, print_table, seconds
from demos import gpt

LR = 0.005
random.seed(0)
WORDS = [[0, *random.choices(range(1, 27), k=random.randint(2, 15)), 0] for _ in range(1000)]


def ours():
    weights = gpt.new_weights(random.Random(0))
    optimizer = ag.nn.Adam([w for matrix in weights.values() for row in matrix for w in row], LR)
    step = ag.compile(gpt.step.__wrapped__)
    return lambda tokens: step(weights, optimizer, tokens)


def loss_with_matrices(w, tokens):
    def normed(x):
        return x * (jnp.mean(x * x, axis=1, keepdims=True) + 1e-5) ** -0.5

    n, size = len(tokens) - 1, gpt.WIDTH // gpt.HEADS
    x = w["token"][tokens[:-1]] + w["position"][:n]
    q, k, v = ((normed(x) @ w[name].T).reshape(n, -1, size) for name in ("query", "key", "value"))
    fits = jnp.where(np.tri(n, dtype=bool), jnp.einsum("ihd,jhd->hij", q, k) / size**0.5, -jnp.inf)
    x += jnp.einsum("hij,jhd->ihd", jax.nn.softmax(fits), v).reshape(n, -1) @ w["mix"].T
    x += jax.nn.relu(normed(x) @ w["up"].T) @ w["down"].T
    return -jnp.mean(jax.nn.log_softmax(x @ w["out"].T)[np.arange(n), tokens[1:]])


def in_jax():
    def step(w, mean, square, t, tokens):
        loss, g = jax.value_and_grad(loss_with_matrices)(w, tokens)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, g)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, g)

        def moved(w, m, s):
            return w - LR * m / (1 - 0.9**t) / (jnp.sqrt(s / (1 - 0.999**t)) + 1e-8)

        return loss, [jax.tree.map(moved, w, mean, square), mean, square, t + 1]

    start = gpt.new_weights(random.Random(0))
    w = {name: jnp.array([[x.data for x in row] for row in rows]) for name, rows in start.items()}
    state = [w, *[jax.tree.map(jnp.zeros_like, w) for _ in range(2)], jnp.array(1.0, float)]
    jitted = jax.jit(step, donate_argnums=(0, 1, 2, 3))

    def run(tokens):
        loss, state[:] = jitted(*state, np.array(tokens))
        return float(loss)

    return run


class Bare:
    """The least that an engine can be: each node stores its inputs and its slopes by them."""

    __slots__ = ("data", "grad", "inputs", "slopes")

    def __init__(self, data, inputs=(), slopes=()):
        self.data, self.grad, self.inputs, self.slopes = data, 0.0, inputs, slopes

    def __add__(self, other):
        other = other if isinstance(other, Bare) else Bare(other)
        return Bare(self.data + other.data, (self, other), (1.0, 1.0))

    def __mul__(self, other):
        other = other if isinstance(other, Bare) else Bare(other)
        return Bare(self.data * other.data, (self, other), (other.data, self.data))

    def __pow__(self, n):
        return Bare(self.data**n, (self,), (n * self.data ** (n - 1),))

    def exp(self):
        return Bare(out := math.exp(self.data), (self,), (out,))

    def log(self):
        return Bare(math.log(self.data), (self,), (1 / self.data,))

    def relu(self):
        return Bare(max(self.data, 0.0), (self,), (float(self.data > 0),))

    def __sub__(self, other):
        return self + other * -1.0

    def __truediv__(self, number):
        return self * (1 / number)

    __radd__ = __add__

    def backward(self):
        order, seen = [], set()

        def visit(node):
            if node not in seen:
                seen.add(node)
                for source in node.inputs:
                    visit(source)
                order.append(node)

        visit(self)
        self.grad = 1.0
        for node in reversed(order):
            for source, slope in zip(node.inputs, node.slopes):  # noqa: B905
                source.grad += slope * node.grad


def eagerly(kind):
    start = gpt.new_weights(random.Random(0))
    weights = {name: [[kind(x.data) for x in row] for row in rows] for name, rows in start.items()}

    def run(tokens):
        loss = gpt.loss_of(weights, tokens)
        loss.backward()
        return loss.data, weights["key"][3][5].grad

    return run


def main():
    forget_compiled_code()
    steps, losses, first = {"ours": ours(), "JAX": in_jax()}, {}, {}
    for name, step in steps.items():
        first[name] = seconds(
            lambda name=name, step=step: losses.update({name: [*map(step, WORDS)]})
        )
    np.testing.assert_allclose(*losses.values(), rtol=1e-6)

    def cycling(step):
        return lambda n: [step(word) for _ in range(n) for word in WORDS[:100]]

    cycling(steps["ours"])(400)  # Hot, so that each length's tape has been grouped.
    warm = {
        name: t / 100 for name, t in per_unit({k: cycling(s) for k, s in steps.items()}).items()
    }

    gpt.ag = type(ag)("plain")  # Both engines get only the operators that the bare one has.
    vars(gpt.ag).update(vars(ag), logsumexp=lambda xs: sum(x.exp() for x in xs).log())
    engines = {"ours": eagerly(ag.Value), "bare": eagerly(Bare)}
    np.testing.assert_allclose(*[run(WORDS[0]) for run in engines.values()], rtol=1e-10)
    rounds = [
        [
            seconds(lambda run=run: ([*map(run, WORDS[:4])], gc.collect())) / 4
            for run in engines.values()
        ]
        for _ in range(5)
    ]
    eager = dict(zip(engines, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    rows = [
        [work, *map(duration, times.values()), peer, f"{[*times.values()][1] / times['ours']:.1f}×"]
        for work, times, peer in (
            ("a warm step, Adam included", warm, "JAX"),
            ("the first 1,000 steps, compiling included", first, "JAX"),
            ("an eager loss and gradient", eager, "a bare engine"),
        )
    ]
    print_table(["the transformer", "autograd-mini", "peer", "which", "faster by"], rows)


if __name__ == "__main__":
    main()
