"""Gradient descent in each peer. Each function returns run(steps) -> the last step's loss."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import casadi
import jax
import jax.numpy as jnp
import numpy as np
import torch

torch.set_num_threads(1)


def in_jax(case):
    """Returns (run, compile): the whole loop is inside one compiled fori_loop."""
    activation = {"sigmoid": jax.nn.sigmoid, "relu": jax.nn.relu, "linear": lambda z: z}

    def loss(layers, x, y):
        for (w, b), name in zip(layers, case.activations, strict=True):
            x = activation[name](x @ w + b)
        if case.loss == "cross_entropy":
            return -jnp.sum(y * jax.nn.log_softmax(x)) / len(y)
        return jnp.sum((x - y) ** 2) / (len(y) if case.loss == "mse" else 1)

    def train(layers, x, y, steps):
        def step(_, state):
            value, slopes = jax.value_and_grad(loss)(state[0], x, y)
            return jax.tree.map(lambda w, g: w - case.lr * g, state[0], slopes), value

        return jax.lax.fori_loop(0, steps, step, (layers, 0.0))

    data = jax.device_put(([(w.T.copy(), b) for w, b in case.layers()], case.xs, case.targets))
    compiled = jax.jit(train)

    def first_step():
        jax.clear_caches()
        jax.block_until_ready(compiled(*data, 1))

    return lambda steps: float(compiled(*data, steps)[1]), first_step


def in_torch(case):
    functional = torch.nn.functional
    activation = {"sigmoid": torch.sigmoid, "relu": torch.relu, "linear": lambda z: z}
    xs, targets, labels = map(torch.tensor, (case.xs, case.targets, case.ys))
    start = case.layers()

    def run(steps):
        layers = [[torch.tensor(part, requires_grad=True) for part in layer] for layer in start]
        parameters = [part for layer in layers for part in layer]
        for _ in range(steps):
            x = xs
            for (w, b), name in zip(layers, case.activations, strict=True):
                x = activation[name](functional.linear(x, w, b))
            if case.loss == "cross_entropy":
                loss = functional.cross_entropy(x, labels)
            else:
                loss = functional.mse_loss(
                    x, targets, reduction="sum" if case.loss == "sse" else "mean"
                )
            slopes = torch.autograd.grad(loss, parameters)
            with torch.no_grad():
                torch._foreach_add_(parameters, slopes, alpha=-case.lr)
        return loss.item()

    return run


def in_casadi(case):
    """One SX graph for the step, called with preallocated buffers. None if it is too large."""
    start = np.concatenate([np.c_[w, b].ravel() for w, b in case.layers()])
    if start.size * len(case.xs) > 100_000:
        return None
    activation = {
        "sigmoid": lambda z: 1 / (1 + casadi.exp(-z)),
        "relu": lambda z: casadi.fmax(z, 0),
        "linear": lambda z: z,
    }
    weights, x, offset = casadi.SX.sym("w", start.size), casadi.SX(case.xs.T), 0
    for (w, _), name in zip(case.layers(), case.activations, strict=True):
        outputs, inputs = w.shape
        end = offset + outputs * (inputs + 1)
        matrix, offset = casadi.reshape(weights[offset:end], inputs + 1, outputs).T, end
        x = activation[name](matrix @ casadi.vertcat(x, casadi.SX.ones(1, x.shape[1])))
    loss = casadi.sumsqr(x - case.targets.T) / (len(case.xs) if case.loss == "mse" else 1)
    moved = weights - case.lr * casadi.gradient(loss, weights)
    buffer, step = casadi.Function("step", [weights], [moved, loss], {"cse": True}).buffer()
    now, value = start.copy(), np.zeros(1)
    after = np.empty_like(now)
    buffer.set_arg(0, memoryview(now))
    buffer.set_res(0, memoryview(after))
    buffer.set_res(1, memoryview(value))

    def run(steps, _alive=buffer):
        now[:] = start
        for _ in range(steps):
            step()
            now[:] = after
        return value[0]

    return run


@cache
def c_library():
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("reference.c"), Path(folder, "reference.so")
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", built, "-lm"], check=True)
        library = ctypes.CDLL(str(built))
    library.xor_steps.restype = ctypes.c_double
    return library


def in_c(case):
    start = np.concatenate([np.c_[w, b].ravel() for w, b in case.layers()])
    arguments = start.ctypes, case.xs.ctypes, case.targets.ctypes, ctypes.c_double(case.lr)
    return lambda steps: c_library().xor_steps(*arguments, ctypes.c_long(steps))


def peak_multiply_adds():
    """Returns (run, the multiply-adds in each of its rounds)."""
    library = c_library()
    size = ctypes.c_long.in_dll(library, "multiply_adds_per_round").value
    return lambda n: library.multiply_add_rounds(ctypes.c_double(0.5), ctypes.c_long(n)), size
