"""`plot_gradients`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_mini.arrays.scalars import without_arrays
from autograd_mini.engine import Value, graph
from autograd_mini.nn import Module, modes
from autograd_mini.training.data import Dataset, as_lists
from autograd_mini.training.objective import Objective, objective_for, outputs_of
from autograd_mini.viz.anatomy import health, reads, units_in
from autograd_mini.viz.plots.figures import axes, colour_of, legend, tagged

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS = 500


@dataclass
class _Layer:
    parameters: list[Value] = field(default_factory=list)
    slopes: defaultdict[tuple[int, str], list[float]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """For each neuron, by its position and activation, the slope on each row."""


def plot_gradients(
    model: Module,
    xs: Any,
    ys: Any,
    loss: str | Callable[[Any, Any], Any] = "mse",
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The size of each layer's gradients, and the share of its neurons that are dead or saturated.

    The line is the root mean square of a layer's gradients, and the band holds the middle 80% of
    those that are not 0. Of more than 500 rows, a sample of 500 is used. No `.grad` changes.
    """
    objective, data = objective_for(model, xs, ys, loss)
    rows = np.sort(np.random.default_rng(0).permutation(len(data))[:MAX_ROWS])
    with np.errstate(all="ignore"), modes.evaluating(objective.sensitive):
        gradients, layers = _measure(objective, data, rows)
    ax = axes(ax)
    run = len(tagged(ax, "gradients"))
    colour, numbers = colour_of(run), sorted(layers)
    sizes = [np.abs([gradients[p] for p in layers[n].parameters]) for n in numbers]
    typical = [np.hypot.reduce(size, initial=0) / np.sqrt(max(1, size.size)) for size in sizes]
    usable = [size[np.isfinite(size) & (size > 0)] for size in sizes]
    band = [np.quantile(size, (0.1, 0.9)) if size.size else (np.nan, np.nan) for size in usable]
    heights = [size if 0 < size < np.inf else np.nan for size in typical]
    ax.plot(numbers, heights, "o-", color=colour, label=label or f"run {run + 1}", gid="gradients")
    ax.fill_between(numbers, *np.array(band).T, color=colour, alpha=0.15, lw=0)
    if np.isfinite(heights).any():
        ax.set_yscale("log")
    for n, size in zip(numbers, typical, strict=True):
        verdicts = [health(slopes, kind) for (_, kind), slopes in layers[n].slopes.items()]
        notes = [
            f"{verdicts.count(v) / len(verdicts):.0%} {v}"
            for v in ("dead", "saturated")
            if v in verdicts
        ]
        if layers[n].parameters and not 0 < size < np.inf:
            notes.append("no gradient" if size == 0 else "not finite")
        ax.annotate(
            "\n".join(notes).replace(" ", "\n" if len(numbers) > 5 else " "),
            (n, 0),
            xycoords=("data", "axes fraction"),
            xytext=(0, 4 + 24 * run),
            textcoords="offset points",
            ha="center",
            va="bottom",
            fontsize=8,
            color=colour,
        )
    deepest = max(int(np.max(line.get_xdata())) for line in tagged(ax, "gradients"))
    ax.set(xlabel="layer, from the inputs to the outputs", ylabel="size of ∂loss/∂w")
    ax.set(xlim=(0.5, deepest + 0.5), xticks=range(1, deepest + 1, 1 + deepest // 20))
    ax.margins(y=0.2 + 0.15 * run)
    if label or run:
        legend(ax)
    return ax


def _measure(
    objective: Objective, data: Dataset, rows: Any
) -> tuple[dict[Value, float], dict[int, _Layer]]:
    """The gradients, and the layers. A parameter belongs to the first neuron that reads it."""
    gradients = dict.fromkeys(objective.parameters, 0.0)
    unplaced = set(gradients)
    layers: defaultdict[int, _Layer] = defaultdict(_Layer)
    for row in rows:
        outputs = outputs_of(objective.model, as_lists(data.xs[row]))
        adjoint = graph.adjoints(objective.loss.of_row(outputs, [*data.ys[row]]))
        for parameter in gradients.keys() & adjoint.keys():
            gradients[parameter] += adjoint[parameter] / objective.divisor(len(rows))
        units = units_in(graph.topological_order(scalars := without_arrays(outputs)), scalars)
        positions: defaultdict[int, int] = defaultdict(int)
        stops = {unit.members[-1] for unit in units} if not unplaced.isdisjoint(adjoint) else None
        for unit in units:
            layer = layers[unit.layer]
            positions[unit.layer] += 1
            layer.slopes[positions[unit.layer], unit.activation].append(unit.slope())
            if stops:
                own = [leaf for leaf in reads(unit, stops) if leaf in unplaced]
                layer.parameters += own
                unplaced.difference_update(own)
    return gradients, layers
