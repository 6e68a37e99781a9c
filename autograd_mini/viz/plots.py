"""Matplotlib plots. Each draws on `ax`, or on new axes, and returns the axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_mini.engine import Value, functions
from autograd_mini.engine.transforms import value_and_grad
from autograd_mini.engine.value import lift
from autograd_mini.nn import Module
from autograd_mini.nn.arguments import positive, whole
from autograd_mini.nn.network import layers_of
from autograd_mini.training.data import as_table, in_order
from autograd_mini.training.history import History
from autograd_mini.training.predicting import predict
from autograd_mini.viz.palette import BLUE, CLASSES, GREY, INK, ORANGE, SLATE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 20


def plot_loss(history: History, *, ax: Axes | None = None) -> Axes:
    """The loss at each epoch, with the validation loss and the stopping point if there are any."""
    if not isinstance(history, History) or not history.loss:
        raise ValueError("plot_loss takes the History that ag.fit returned, of at least one epoch")
    ax = _axes(ax)
    curves = {"training": (history.loss, BLUE), "validation": (history.validation_loss, ORANGE)}
    for name, (losses, colour) in curves.items():
        if losses:
            marker = "o" if len(losses) == 1 else None
            ax.plot(np.arange(1, len(losses) + 1), losses, color=colour, marker=marker, label=name)
    if history.best_epoch:
        ax.axvline(
            history.best_epoch, color=INK, ls="--", lw=1, label=f"best: epoch {history.best_epoch}"
        )
    if history.stopped not in (None, "epochs"):
        label = f"stopped by {history.stopped}: epoch {history.epochs}"
        ax.axvline(history.epochs, color=SLATE, ls=":", label=label)
    everything = history.loss + history.validation_loss
    if 0 < 30 * min(everything) < max(everything):
        ax.set_yscale("log")
    ax.set(xlabel="epoch", ylabel="loss")
    if len(ax.lines) > 1:
        ax.legend()
    return ax


def plot_boundary(
    model: Module, xs: Any, ys: Any, *, threshold: float | None = None, ax: Axes | None = None
) -> Axes:
    """The class that a model of two inputs gives each point of the plane, under the data.

    A single output means the larger label where it is above `threshold`. By default that is
    midway between the two labels, or 0 if the outputs fit them better as logits.
    """
    from matplotlib.colors import LinearSegmentedColormap, ListedColormap

    points, targets = (
        as_table(in_order(xs, getattr(model, "input_names", None)), "xs"),
        as_table(ys, "ys"),
    )
    if points.shape[1] != 2 or len(points) != len(targets):
        raise ValueError(
            f"plot_boundary needs two inputs and a label for each row, but xs has shape "
            f"{points.shape} and ys has {len(targets)} rows"
        )
    labels = targets[:, 0] if targets.shape[1] == 1 else targets.argmax(axis=1)
    across, up = np.meshgrid(*(np.linspace(*_padded(column, 0.15), 160) for column in points.T))
    outputs = predict(model, np.c_[across.ravel(), up.ravel()])
    classes = np.unique(labels) if outputs.ndim == 1 else np.arange(outputs.shape[1])
    if len(classes) > (2 if outputs.ndim == 1 else _MOST_CLASSES):
        raise ValueError(
            f"plot_boundary shows 2 classes for one output, or up to {_MOST_CLASSES} with an "
            f"output each, but there are {len(classes)}"
        )
    ax, colours = _axes(ax), [CLASSES[i % len(CLASSES)] for i in range(len(classes))]
    if outputs.ndim == 1:
        if threshold is None:
            threshold = _threshold(model, predict(model, points), labels)
        margin = outputs.reshape(across.shape) - threshold
        scale = np.median(abs(margin)) or 1.0
        shades = LinearSegmentedColormap.from_list("sides", ["#f5d999", "white", "#99c7e0"])
        ax.contourf(across, up, np.tanh(margin / scale), np.linspace(-1, 1, 21), cmap=shades)
        if margin.min() < 0 < margin.max():
            ax.contour(across, up, margin, [0], colors=INK, linewidths=1.2)
            ax.plot([], [], color=INK, lw=1.2, label=f"y = {threshold:g}")
    else:
        winners = outputs.argmax(axis=1).reshape(across.shape)
        ax.pcolormesh(
            across,
            up,
            winners,
            cmap=ListedColormap(colours),
            alpha=0.25,
            vmin=-0.5,
            vmax=len(classes) - 0.5,
            rasterized=True,
        )
    size = 110 if len(points) <= 10 else 22
    for i, (label, colour) in enumerate(zip(classes, colours, strict=True)):
        ax.scatter(
            points[labels == label, 0],
            points[labels == label, 1],
            s=size,
            color=colour,
            marker="os^Dv"[i % 5],
            edgecolors="white",
            linewidths=0.6,
            label=f"t = {label:g}",
        )
    across_name, up_name = model.input_names or ("x1", "x2")
    ax.set_xlabel(across_name, parse_math=False)
    ax.set_ylabel(up_name, parse_math=False)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def plot_function(f: Callable[[Any], Any], lo: float, hi: float, *, ax: Axes | None = None) -> Axes:
    """f and its derivative from lo to hi."""
    if not -np.inf < lo < hi < np.inf:
        raise ValueError(f"lo must be below hi, and both finite, but they are {lo} and {hi}")
    xs = np.linspace(lo, hi, 801)
    values, slopes = np.array(list(map(value_and_grad(f), xs))).T
    slopes[np.isnan(values)] = np.nan
    _hide_poles(values, slopes)
    ax = _axes(ax)
    name = getattr(f, "__name__", "f").replace("<lambda>", "f").lstrip("_")
    ax.axhline(0, color=GREY, lw=0.8)
    ax.plot(xs, values, color=BLUE, lw=2, label=f"{name}(x)")
    ax.plot(xs, slopes, color=ORANGE, lw=2, ls="--", label=f"{name}′(x)")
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
    f: Callable[..., Any], *starts: Any, lr: float = 0.1, steps: int = 50, ax: Axes | None = None
) -> Axes:
    """The path of gradient descent from each start: a number for f(x), or a pair for f(x, y)."""
    if not starts or {np.size(start) for start in starts} not in ({1}, {2}):
        raise ValueError(
            "give one or more starts: each a number for f(x), or each a pair for f(x, y)"
        )
    lr, steps = positive("lr", lr), whole("steps", steps)
    paths = [_descend(f, np.ravel(start).astype(float), lr, steps) for start in starts]
    visited = np.vstack(paths)

    def height(*point: float) -> float:
        return lift(f(*map(Value, point))).data

    ax, heights = _axes(ax), np.vectorize(height)
    with np.errstate(all="ignore"):
        if visited.shape[1] == 1:
            xs = np.linspace(*_padded(visited, 0.1), 400)
            ax.plot(xs, heights(xs), color=SLATE)
            ax.set(xlabel="x", ylabel="f(x)")
            paths = [np.c_[path, heights(path)] for path in paths]
        else:
            grid = np.meshgrid(*(np.linspace(*_padded(column, 0.25), 70) for column in visited.T))
            surface = np.ma.masked_invalid(heights(*grid))
            levels = np.unique(np.quantile(surface.compressed(), np.linspace(0.08, 1, 16) ** 2))
            ax.contour(*grid, surface, levels, colors=GREY, linewidths=0.7, linestyles="solid")
            ax.set(xlabel="x", ylabel="y")
    for i, (start, path) in enumerate(zip(starts, paths, strict=True)):
        colour, name = CLASSES[i % len(CLASSES)], ", ".join(f"{x:g}" for x in np.ravel(start))
        ending = "" if len(path) > steps else ", diverged"
        ax.plot(*path.T, "o-", color=colour, ms=3.5, lw=1.2, label=f"from {name}{ending}")
        ax.plot(*path[-1], "*", color=colour, ms=15, mec=INK, mew=0.6)
    ax.legend()
    return ax


def _descend(f: Callable[..., Any], start: Any, lr: float, steps: int) -> Any:
    path, descend = [start], value_and_grad(lambda point: f(*point))
    value, slope = descend(start)
    if not np.isfinite(value):
        raise ValueError(f"f is {value} at the start {start.tolist()}; start inside its domain")
    for _ in range(steps):
        following = path[-1] - lr * slope
        value, slope = descend(following)
        if not (np.isfinite(value) and (abs(following) < 1e6 * (1 + abs(start).max())).all()):
            break
        path.append(following)
    return np.array(path)


def _threshold(model: Module, outputs: Any, labels: Any) -> float:
    low, high = labels.min(), labels.max()
    layers = layers_of(model)
    may_be_logit = {low, high} <= {0, 1} and (not layers or layers[-1][0].activation == "linear")
    misses = [np.mean((guess - labels) ** 2) for guess in (functions.sigmoid(outputs), outputs)]
    if may_be_logit and misses[0] < misses[1]:
        return 0.0
    return 0.5 if low == high else float(low + high) / 2


def _padded(numbers: Any, share: float) -> tuple[float, float]:
    low, high = float(numbers.min()), float(numbers.max())
    margin = share * (high - low) or 1.0
    return low - margin, high + margin


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6, 4), layout="constrained")[1]
