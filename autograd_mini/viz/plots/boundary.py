"""`plot_boundary`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.nn import Module
from autograd_mini.signatures import signature_of
from autograd_mini.training.data import Table, as_table
from autograd_mini.training.objective import examples_for
from autograd_mini.training.predicting import predict
from autograd_mini.viz import classes
from autograd_mini.viz.formulas import digits
from autograd_mini.viz.palette import CLASSES, INK
from autograd_mini.viz.plots.figures import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 20


def plot_boundary(
    model: Module | Callable[..., Any],
    xs: Any,
    ys: Any,
    *,
    threshold: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The class that a model of two inputs gives each point of the plane, under the data.

    The model may be a plain function, f(row) or f(x1, x2). A single output means the larger label
    where it is above `threshold`. By default that is midway between the two labels, or 0 if the
    outputs fit them better as logits.
    """
    if not callable(model):
        raise TypeError(f"the model must be a Module or a function, not a {type(model).__name__}")
    is_module = isinstance(model, Module)
    points, targets = (
        examples_for(model, xs, ys)
        if isinstance(model, Module)
        else (as_table(xs, "xs"), as_table(ys, "ys"))
    )
    if points.shape[1:] != (2,) or len(points) != len(targets):
        raise ValueError(
            f"plot_boundary needs two inputs and a label for each row, but xs has shape "
            f"{points.shape} and ys has {len(targets)} rows"
        )
    labels = targets[:, 0] if targets.shape[1] == 1 else targets.argmax(axis=1)
    side = 160 if is_module else 100
    grid = np.meshgrid(*(np.linspace(*classes.padded(column, 0.15), side) for column in points.T))
    outputs = _outputs(model, np.column_stack([axis.ravel() for axis in grid]))
    kinds = np.unique(labels) if outputs.ndim == 1 else np.arange(outputs.shape[1])
    if len(kinds) > (2 if outputs.ndim == 1 else _MOST_CLASSES):
        raise ValueError(
            f"plot_boundary shows 2 classes for one output, or up to {_MOST_CLASSES} with an "
            f"output each, but there are {len(kinds)}"
        )
    ax, colours = axes(ax), [CLASSES[i % len(CLASSES)] for i in range(len(kinds))]
    if outputs.ndim > 1:
        _paint_winners(ax, grid, outputs.argmax(axis=1).reshape(side, side), colours)
    else:
        if threshold is None:
            threshold = classes.threshold(model, _outputs(model, points), labels)
        _paint_output(ax, grid, outputs.reshape(side, side), threshold)
    for i, (label, colour) in enumerate(zip(kinds, colours, strict=True)):
        ax.scatter(
            points[labels == label, 0],
            points[labels == label, 1],
            s=110 if len(points) <= 10 else 22,
            color=colour,
            marker="os^Dv"[i % 5],
            edgecolors="white",
            linewidths=0.6,
            label=f"t = {label:g}",
        )
    across, up = getattr(model, "input_names", None) or getattr(xs, "columns", ("x1", "x2"))
    ax.set_xlabel(str(across), parse_math=False)
    ax.set_ylabel(str(up), parse_math=False)
    if outputs.ndim > 1:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    else:  # The colour bar has the right-hand side.
        ax.legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=3.5, ncols=3, frameon=False
        )
    return ax


def _outputs(model: Module | Callable[..., Any], points: Table) -> Table:
    if isinstance(model, Module):
        return predict(model, points)
    try:
        signature_of(model).bind(points[0])
    except TypeError:
        results = [model(*point) for point in points]
    else:
        results = [model(point) for point in points]
    rows = [
        [result] if isinstance(result, Value) or np.ndim(result) == 0 else [*result]
        for result in results
    ]
    outputs: Table = np.array(
        [[y.data if isinstance(y, Value) else y for y in row] for row in rows], float
    )
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs


def _paint_output(ax: Axes, grid: Any, outputs: Table, threshold: float) -> None:
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.ticker import FuncFormatter

    margin = np.ma.masked_invalid(outputs - threshold)
    sides = [side[side > 0] for side in (margin.compressed(), -margin.compressed())]
    reach = min((np.quantile(side, 0.9) for side in sides if side.size), default=1.0)
    reach = max(float(f"{reach:.1g}"), 1e-9 * abs(threshold))  # So that both sides get a colour.
    levels = threshold + reach * np.linspace(-1, 1, 21)
    shades = LinearSegmentedColormap.from_list("sides", ["#f5d999", "white", "#99c7e0"])
    filled = ax.contourf(*grid, margin + threshold, levels, cmap=shades, extend="both")
    if all(side.size for side in sides):
        ax.contour(*grid, margin, [0], colors=INK, linewidths=1.2)
        ax.plot([], [], color=INK, lw=1.2, label=f"y = {threshold:g}")
    written = FuncFormatter(lambda y, _: digits(round(float(y), 12)))
    ax.figure.colorbar(filled, ax=ax, ticks=levels[::5], format=written, label="output y")


def _paint_winners(ax: Axes, grid: Any, winners: Any, colours: list[str]) -> None:
    from matplotlib.colors import ListedColormap

    shades, top = ListedColormap(colours), len(colours) - 0.5
    ax.pcolormesh(*grid, winners, cmap=shades, vmin=-0.5, vmax=top, alpha=0.25, rasterized=True)
