"""Plots of a function: its slope, and gradient descent on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.engine.plain import plain
from autograd_mini.engine.transforms import value_and_grad
from autograd_mini.engine.value import lift
from autograd_mini.nn import SGD, DivergenceError
from autograd_mini.nn.arguments import positive, whole
from autograd_mini.viz.classes import padded
from autograd_mini.viz.palette import CLASSES, GREY, INK, RUNS, SLATE
from autograd_mini.viz.plots.figures import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Maker = Callable[..., Any]


def plot_function(f: Callable[[Any], Any], lo: float, hi: float, *, ax: Axes | None = None) -> Axes:
    """f and its derivative from lo to hi."""
    if not -np.inf < lo < hi < np.inf:
        raise ValueError(f"lo must be below hi, and both finite, but they are {lo} and {hi}")
    xs = np.linspace(lo, hi, 801)
    values, slopes = np.array(list(map(value_and_grad(f), xs))).T
    slopes[np.isnan(values)] = np.nan
    _hide_poles(values, slopes)
    ax = axes(ax)
    name = getattr(f, "__name__", "f").replace("<lambda>", "f").lstrip("_")
    ax.axhline(0, color=GREY, lw=0.8)
    drawn = len(ax.get_legend_handles_labels()[0])
    ax.plot(xs, values, color=RUNS[drawn % len(RUNS)], lw=2, label=f"{name}(x)")
    ax.plot(xs, slopes, color=RUNS[(drawn + 1) % len(RUNS)], lw=2, ls="--", label=f"{name}′(x)")
    ax.set(xlabel="x")
    ax.legend()
    return ax


def _hide_poles(*curves: Any) -> None:
    """Leave out spikes that would flatten everything else, and the lines across them."""
    sizes = [abs(curve[np.isfinite(curve)]) for curve in curves]
    usual = max((np.quantile(size, 0.85) for size in sizes if size.size), default=0)
    peak = max(size.max(initial=0) for size in sizes)
    is_narrow = sum(np.count_nonzero(size > peak / 8) for size in sizes) < 20  # Not mere growth.
    if 0 < 10 * usual < peak and is_narrow:
        for curve in curves:
            curve[abs(curve) > 2 * usual] = np.nan


def plot_descent(
    f: Callable[..., Any],
    *starts: Any,
    lr: float = 0.1,
    steps: int = 50,
    optimizers: Mapping[str, Maker] | Sequence[Maker] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The path of gradient descent from each start: a number for f(x), or a pair for f(x, y).

    Each of `optimizers` gets a path of its own. It is a class, such as `Adam`, which is given `lr`;
    or a function from the parameters to an optimiser. A dict names them.
    """
    if not starts or {np.size(start) for start in starts} not in ({1}, {2}):
        raise ValueError(
            "give one or more starts: each a number for f(x), or each a pair for f(x, y)"
        )
    lr, steps = positive("lr", lr), whole("steps", steps)
    makers = optimizers if isinstance(optimizers, Mapping) else dict(enumerate(optimizers or [SGD]))
    paths, names = [], []
    for start, (key, make) in product(map(np.ravel, starts), makers.items()):
        if not callable(make):
            raise TypeError(f"optimizers are classes, or functions of the parameters, not {make!r}")
        point = list(map(Value, start))
        optimizer = make(point, lr) if isinstance(make, type) else make(point)
        paths.append(_descend(f, point, optimizer, steps))
        kind = [key if isinstance(key, str) else type(optimizer).__name__] * bool(optimizers)
        place = [f"from {', '.join(f'{x:g}' for x in start)}"] * (len(starts) > 1 or not kind)
        names.append(" ".join(kind + place))
    visited = np.vstack(paths)

    def height(*point: float) -> float:
        return lift(f(*map(Value, point))).data

    ax, heights = axes(ax), np.vectorize(height)
    with np.errstate(all="ignore"):
        if visited.shape[1] == 1:
            xs = np.linspace(*padded(visited, 0.1), 400)
            ax.plot(xs, heights(xs), color=SLATE)
            ax.set(xlabel="x", ylabel="f(x)")
            paths = [np.c_[path, heights(path)] for path in paths]
        else:
            grid = np.meshgrid(*(np.linspace(*padded(column, 0.25), 70) for column in visited.T))
            surface = np.ma.masked_invalid(heights(*grid))
            levels = np.unique(np.quantile(surface.compressed(), np.linspace(0.08, 1, 16) ** 2))
            ax.contour(*grid, surface, levels, colors=GREY, linewidths=0.7, linestyles="solid")
            ax.set(xlabel="x", ylabel="y")
    drawn = len(ax.get_legend_handles_labels()[0])
    for i, (name, path) in enumerate(zip(names, paths, strict=True), drawn):
        colour = CLASSES[i % len(CLASSES)]
        ending = "" if len(path) > steps else ", diverged"
        ax.plot(*path.T, "o-", color=colour, ms=3.5, lw=1.2, label=name + ending)
        ax.plot(*path[-1], "*", color=colour, ms=15, mec=INK, mew=0.6)
    ax.legend()
    return ax


def _descend(f: Callable[..., Any], point: list[Value], optimizer: Any, steps: int) -> Any:
    path, descend = [np.array(plain(point))], plain(value_and_grad(lambda x: f(*x)))
    value, slopes = descend(start := path[0])
    if not np.isfinite(value):
        raise ValueError(f"f is {value} at the start {start.tolist()}; start inside its domain")
    with suppress(DivergenceError):
        for _ in range(steps):
            for x, slope in zip(point, slopes, strict=True):
                x.grad = slope
            optimizer.step()
            value, slopes = descend(following := np.array(plain(point)))
            if not (np.isfinite(value) and (abs(following) < 1e6 * (1 + abs(start).max())).all()):
                break
            path.append(following)
    return np.array(path)
