"""Vectorised programs, as a NumPy user writes them.

Each takes the module that stands for NumPy and a factor for its size, and returns (f, point).
"""

import sys

import numpy


def _random():
    return numpy.random.default_rng(0)


def _python_loop(start, stop, body, state):
    for i in range(start, stop):
        state = body(i, state)
    return state


def _loop_for(np):
    """JAX gets its own loop, since it takes minutes to compile 30 steps of Python's."""
    return sys.modules["jax"].lax.fori_loop if np.__name__ == "jax.numpy" else _python_loop


def logistic_regression(np, scale):
    """10,000 × 20"""
    random, rows = _random(), round(10_000 * scale)
    x, y = random.normal(size=(rows, 20)), random.integers(0, 2, rows) * 1.0

    def f(w):
        z = x @ w
        return np.mean(np.log1p(np.exp(z)) - y * z) + 0.01 * np.sum(w**2)

    return f, random.normal(size=20) / 4


def rosenbrock(np, scale):
    """by slices, 100,000 variables"""

    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return f, numpy.linspace(-1, 1, round(100_000 * scale))


def heat_equation(np, scale):
    """30 steps by np.roll on 48 × 48"""
    random, side = _random(), round(48 * scale**0.5)
    target, loop = random.normal(size=(side, side)), _loop_for(np)

    def step(_, u):
        around = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
        return u + 0.1 * (around - 4 * u)

    def f(u):
        return np.sum((loop(0, 30, step, u) - target) ** 2)

    return f, random.normal(size=(side, side))


def gaussian_process(np, scale):
    """150 points"""
    random, n = _random(), round(150 * scale**0.5)
    t = numpy.sort(random.uniform(0, 10, n))
    y = numpy.sin(t) + 0.1 * random.normal(size=n)

    def f(p):
        gaps = (t[:, None] - t) / np.exp(p[0])
        k = np.exp(p[1]) * np.exp(-0.5 * gaps**2) + np.exp(p[2]) * np.eye(n)
        return 0.5 * y @ np.linalg.solve(k, y) + 0.5 * np.linalg.slogdet(k)[1]

    return f, numpy.array([0.1, 0.2, -3.0])


def network(np, scale):
    """100-64-10 by @, 128 rows"""
    random, rows = _random(), round(128 * scale)
    x, y = random.normal(size=(rows, 100)), numpy.eye(10)[random.integers(0, 10, rows)]

    def f(p):
        w1, b1 = p[:6400].reshape(100, 64), p[6400:6464]
        w2, b2 = p[6464:7104].reshape(64, 10), p[7104:]
        scores = np.tanh(x @ w1 + b1) @ w2 + b2
        return np.mean(np.log(np.sum(np.exp(scores), axis=1)) - np.sum(scores * y, axis=1))

    return f, random.normal(size=7114) / 10


def curve(np, scale):
    """through 30 points"""
    t = numpy.linspace(0, 4, max(3, round(30 * scale)))
    y = 2 * numpy.exp(-0.7 * t) * numpy.cos(3 * t)

    def f(p):
        return np.sum((p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3]) - y) ** 2)

    return f, numpy.array([1.0, 1.0, 2.5, 0.1])


def ratings(np, scale):
    """20,000 of them, by rows gathered from two tables"""
    random, n = _random(), round(20_000 * scale)
    who, what, stars = random.integers(0, 500, n), random.integers(0, 300, n), random.normal(size=n)

    def f(p):
        users, items = p[:500], p[500:]
        return np.mean((np.sum(users[who] * items[what], axis=1) - stars) ** 2)

    return f, random.normal(size=(800, 16)) / 4


def mixture(np, scale):
    """5 Gaussians on 2,000 × 3, by broadcasting"""
    x = _random().normal(size=(round(2000 * scale), 3))

    def f(p):
        means, spreads, weights = p[:, :3], np.exp(p[:, 3:6]), p[:, 6]
        squares = np.sum(((x[:, None, :] - means) / spreads) ** 2, axis=2)
        logs = weights - np.sum(p[:, 3:6], axis=1) - 0.5 * squares
        top = np.max(logs, axis=1, keepdims=True)
        return -np.mean(top[:, 0] + np.log(np.sum(np.exp(logs - top), axis=1)))

    return f, _random().normal(size=(5, 7)) / 2


def particles(np, scale):
    """the pair energy of 200 in space"""
    n = round(200 * scale**0.5)

    def f(x):
        squares = np.sum((x[:, None] - x[None]) ** 2, axis=-1) + np.eye(n)
        return np.sum(squares**-3 - 1 / np.sqrt(squares))

    return f, 10 * _random().normal(size=(n, 3))


def denoising(np, scale):
    """an image of 256 × 256, with a Huber loss"""
    random, side = _random(), round(256 * scale**0.5)
    noisy = random.normal(size=(side, side))

    def f(u):
        down, across, miss = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1], u - noisy
        huber = np.where(np.abs(miss) < 1, 0.5 * miss**2, np.abs(miss) - 0.5)
        return np.sum(np.sqrt(down**2 + across**2 + 0.01)) + np.sum(huber)

    return f, random.normal(size=(side, side))


def groups(np, scale):
    """a Poisson model of 50,000 counts in 200 of them"""
    random, n = _random(), round(50_000 * scale)
    group, x, counts = random.integers(0, 200, n), random.normal(size=n), random.poisson(2, n)

    def f(p):
        logs = p[:200][group] + p[200:][group] * x
        return np.sum(np.exp(logs) - counts * logs) + np.var(p[:200]) + np.var(p[200:])

    return f, random.normal(size=400) / 4


def attention(np, scale):
    """8 sequences of 32 × 16, by stacked products"""
    x = _random().normal(size=(max(1, round(8 * scale)), 32, 16))

    def f(w):
        q, k, v = x @ w[0], x @ w[1], x @ w[2]
        scores = np.exp(q @ np.swapaxes(k, 1, 2) / 4)
        mixed = scores / np.sum(scores, axis=-1, keepdims=True) @ v
        return np.mean((mixed - np.mean(mixed, axis=-1, keepdims=True)) ** 2)

    return f, _random().normal(size=(3, 16, 16)) / 4


PROGRAMS = [
    logistic_regression, rosenbrock, heat_equation, gaussian_process, network, curve, ratings,
    mixture, particles, denoising, groups, attention,
]  # fmt: skip


def title(program):
    return f"{program.__name__.replace('_', ' ')}: {program.__doc__}"


def hessians(scale):
    """Each with its scale. Rosenbrock's is made small, since its Hessian is dense."""
    return [
        (logistic_regression, scale), (rosenbrock, 0.003 * scale), (curve, scale),
        (gaussian_process, scale),
    ]  # fmt: skip
