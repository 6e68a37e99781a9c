"""`plot_loss`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.engine.coercion import real
from autograd_mini.training.history import History
from autograd_mini.viz.formulas import digits
from autograd_mini.viz.palette import INK, ORANGE, SLATE
from autograd_mini.viz.plots.figures import axes, colour_of, legend, tagged

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LARGEST, _SMALLEST = 1e300, 1e-300


def plot_loss(
    history: History | Iterable[Any], label: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The loss at each epoch, with the validation loss and the stopping point if there are any.

    `history` is what `fit` returned or its `DivergenceError` holds, a list of losses, or a list
    of such runs. Each run on the axes gets a colour of its own.
    """
    if str(label).endswith((".png", ".svg", ".pdf")):
        raise ValueError(
            "plot_loss takes a label; to save, write plot_loss(…).figure.savefig(path)"
        )
    runs = _runs(history)
    ax = axes(ax)
    for number, run in enumerate(runs, 1):
        _draw(ax, run, f"{label} {number}" if label and len(runs) > 1 else label)
    _choose_scales(ax)
    ax.set(xlabel="epoch", ylabel="loss")
    if label or len(ax.lines) > 1:
        legend(ax)
    return ax


def _runs(history: Any) -> list[History]:
    is_many = isinstance(history, Iterable) and not isinstance(history, str | bytes | dict)
    items = list(history) if is_many else []
    if items and all(isinstance(item, History | list | tuple | np.ndarray) for item in items):
        return [run for item in items for run in _runs(item)]
    losses = [item.data if isinstance(item, Value) else real(item) for item in items]
    run = history if isinstance(history, History) else History([x for x in losses if x is not None])
    if not run.loss or None in losses:
        raise ValueError(
            "plot_loss takes the History that ag.fit returned, or a list of losses, "
            f"of at least one epoch, but was given {history!r:.60}"
        )
    return [run]


def _draw(ax: Axes, run: History, label: str | None) -> None:
    earlier = tagged(ax, "training")
    colour, is_alone = colour_of(len(earlier)), not earlier and label is None
    if len(earlier) == 1 and earlier[0].get_label() == "training":
        _name_first_run(ax)
    name = label or f"run {len(earlier) + 1}"
    prefix = "" if is_alone else f"{name}, "

    def curve(losses: list[float], **style: Any) -> None:
        heights = np.clip(np.where(np.isfinite(losses), losses, np.nan), -_LARGEST, _LARGEST)
        marker = "o" if len(losses) == 1 else None
        ax.autoscale(False, axis="y")  # Its margins would overflow.
        ax.plot(np.arange(1, len(losses) + 1), heights, marker=marker, **style)

    curve(run.loss, color=colour, label="training" if is_alone else name, gid="training")
    if run.validation_loss:
        style = {"color": ORANGE} if is_alone else {"color": colour, "ls": "--"}
        curve(run.validation_loss, label=f"{prefix}validation", gid="validation", **style)
    if run.best_epoch:
        text = f"{prefix}best: epoch {run.best_epoch}"
        ax.axvline(run.best_epoch, color=INK if is_alone else colour, ls="-.", lw=1, label=text)
    if run.stopped not in (None, "epochs"):
        text = f"{prefix}stopped by {run.stopped}: epoch {run.epochs}"
        ax.axvline(run.epochs, color=SLATE if is_alone else colour, ls=":", label=text)


def _name_first_run(ax: Axes) -> None:
    """It was drawn as the only one."""
    for line in ax.lines:
        text = str(line.get_label())
        if text.startswith(("training", "validation", "best: ", "stopped by ")):
            line.set(label="run 1" if text == "training" else f"run 1, {text}", color=colour_of(0))
    for line in tagged(ax, "validation"):
        line.set_linestyle("--")


def _choose_scales(ax: Axes) -> None:
    from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

    curves = [
        np.asarray(c.get_ydata()) for tag in ("training", "validation") for c in tagged(ax, tag)
    ]
    if any(map(_acts_early, curves)):
        ax.set_xscale("log")
    else:
        ax.set_xscale("linear")
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    heights = np.concatenate([curve[~np.isnan(curve)] for curve in curves])
    if not heights.size:
        return
    low, high = float(heights.min()), float(heights.max())
    least = float(heights[heights > 0].min(initial=np.inf))
    if low < 0 or high / 30 <= least:
        margin = 0.05 * (high - low) or 0.05 * abs(high) or 1.0
        ax.set(yscale="linear", ylim=(low - margin, high + margin))
        return
    bottom, top = np.log10(max(least, _SMALLEST)), np.log10(high)
    margin = min(3.0, 0.05 * (top - bottom))
    ax.set_ylim(10 ** (bottom - margin), 10 ** (top + margin))
    ax.set_yscale("log")
    if top - bottom > 20:  # Matplotlib's own ticks would run past the largest float.
        powers = np.asarray(MaxNLocator(6, integer=True).tick_values(bottom, top))
        ax.set_yticks(10.0 ** powers[(bottom - margin <= powers) & (powers <= top + margin)])
        ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: digits(float(y), 1)))
        ax.yaxis.set_minor_locator(NullLocator())


def _acts_early(losses: Any) -> bool:
    """Whether half of a long run's fall is over in its first fifth, squeezed against the axis."""
    if len(losses) < 1000 or np.isnan(losses).all():
        return False
    return bool(losses[len(losses) // 5] < (losses[0] + np.nanmin(losses)) / 2 < losses[0])
