"""What `releases` times. It runs in a process of its own, on whichever tree is first on the path.

Each workload returns run(n), which does n units of it. Only names that every release has are used.
"""

import gc
import random
import sys
import time
import warnings

import numpy as np

import autograd_mini as ag

RANDOM = np.random.default_rng(0)


def calling(f, *args, warm=3):
    def run(n):
        for _ in range(n):
            f(*args)

    run(warm)
    return run


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def lorenz(p, dt=0.005):
    x = y = z = 1.0
    for _ in range(200):
        x, y, z = (
            x + dt * p[0] * (y - x),
            y + dt * (x * (p[1] - z) - y),
            z + dt * (x * y - p[2] * z),
        )
    return x * x + y * y + z * z


def kalman(p, ys):
    def step(state, y):
        mean, variance = p[0] * state[0], p[0] * p[0] * state[1] + p[1]
        spread, miss = variance + p[2], y - mean
        gain = variance / spread
        return (mean + gain * miss, (1 - gain) * variance), ag.log(spread) + miss * miss / spread

    return ag.sum(ag.scan(step, (0.0, 1.0), ys)[1])


def misfit(p, xs, ys):
    def of_row(x, y):
        miss = abs(p[0] * ag.sin(p[1] * x) - y)
        return miss * miss if miss < 0.5 else miss - 0.25

    return ag.mean(ag.map(of_row, xs, ys))


def million_rows():
    xs = np.linspace(0, 1, 1_000_000)
    return np.array([1.0, 2.0]), xs, np.sin(3 * xs)


def hand_written_step(wrap):
    model = ag.nn.MLP(2, [16, 16, 1], seed=0)
    optimizer = ag.nn.SGD(model.parameters(), 1e-3)

    def step(x):
        optimizer.zero_grad()
        (loss := (model(x) - x[0] * x[1]) ** 2).backward()
        optimizer.step()
        return loss.data

    return calling(wrap(step), [0.5, -1.0])


def transformer():
    from demos import gpt

    weights = gpt.new_weights(random.Random(0))
    optimizer = ag.nn.Adam([w for matrix in weights.values() for row in matrix for w in row])
    return calling(gpt.step, weights, optimizer, [0, *range(1, 9), 0])


def operators():
    def chain():
        x = y = ag.Value(1.0001)
        for _ in range(500):
            y = (y * x + 0.5).tanh()
        y.backward()

    return calling(chain)


def fitting(sizes, activation, output, loss, rows):
    model = ag.nn.MLP(sizes[0], sizes[1:], activation, output, 0, init="glorot")
    xs = RANDOM.uniform(size=(rows, sizes[0]))
    ys = RANDOM.integers(sizes[-1], size=rows) if sizes[-1] > 1 else xs.prod(axis=1)
    optimizer = ag.nn.SGD(model.parameters(), 0.01)
    return lambda n: ag.fit(model, xs, ys, loss, optimizer, n, progress=False, compile=True)


def fast(f):
    return ag.compile(ag.value_and_grad(f))


WORKLOADS = {
    "eager: operators and backward": operators,
    "eager: a training step": lambda: hand_written_step(lambda f: f),
    "eager: Lorenz's gradient": lambda: calling(ag.grad(lorenz), np.array([10, 28, 8 / 3])),
    "eager: a Hessian in 10 variables": lambda: calling(ag.hessian(rosenbrock), np.ones(10)),
    "warm: x * y": lambda: calling(ag.compile(lambda x, y: x * y), 1.0, 2.0),
    "warm: Rosenbrock": lambda: calling(fast(rosenbrock), np.linspace(-1, 1, 10), warm=2000),
    "warm: its Hessian in 150": lambda: calling(ag.compile(ag.hessian(rosenbrock)), np.ones(150)),
    "warm: Lorenz": lambda: calling(fast(lorenz), np.array([10, 28, 8 / 3]), warm=2000),
    "warm: Lorenz on floats": lambda: calling(ag.compile(lorenz), [10, 28, 8 / 3], warm=2000),
    "warm: a training step": lambda: hand_written_step(ag.compile),
    "warm: the transformer's step": transformer,
    "warm: a Kalman filter": lambda: calling(fast(kalman), [0.9, 0.3, 1.2], RANDOM.random(10**5)),
    "warm: a million rows": lambda: calling(fast(misfit), *million_rows()),
    "fit: 2-2-1": lambda: fitting([2, 2, 1], "sigmoid", "sigmoid", "sse", 4),
    "fit: 2-16-16-1": lambda: fitting([2, 16, 16, 1], "relu", "linear", "mse", 100),
    "fit: 64-32-10": lambda: fitting([64, 32, 10], "relu", "linear", "cross_entropy", 1797),
    "fit: 784-128-10": lambda: fitting([784, 128, 10], "relu", "linear", "cross_entropy", 1024),
}  # fmt: skip


def seconds(action, *args):
    start = time.perf_counter()
    action(*args)
    return time.perf_counter() - start


def start_of_a_million_rows():
    ag.compile(abs)(1.0)
    return seconds(calling(fast(misfit), *million_rows(), warm=0), 3)


def never_repeating():
    """The time of 300 calls whose paths all differ, as a multiple of their eager time."""

    def ranked(xs):
        return sum(i * x * x for i, x in enumerate(sorted(xs, key=abs)))

    calling(fast(abs), 1.0)
    rows, f = RANDOM.normal(size=(300, 100)).tolist(), ag.value_and_grad(ranked)
    times = [[seconds(list, map(g, rows)) for g in (ag.compile(f), f)] for _ in range(5)]
    return np.divide(*np.min(times, axis=0))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    runs = {}
    for line in sys.stdin:  # "name\tcount", answered with the seconds that it took.
        name, count = line.rstrip("\n").split("\t")
        if name in WORKLOADS:
            runs = runs if name in runs else {name: WORKLOADS[name]()}
            gc.collect()
        print(seconds(runs[name], int(count)) if name in runs else globals()[name](), flush=True)
