"""The axes to draw on, and a colour for each run that is drawn on them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autograd_mini.viz.palette import RUNS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6, 4), layout="constrained")[1]


def tagged(ax: Axes, tag: str) -> list[Line2D]:
    """The lines that earlier calls drew for this purpose."""
    return [line for line in ax.lines if line.get_gid() == tag]


def colour_of(run: int) -> str:
    return RUNS[run % len(RUNS)]


def legend(ax: Axes) -> None:
    """With each label as it was typed: Matplotlib would read $…$ as a formula."""
    is_long = len(ax.get_legend_handles_labels()[0]) > 4
    for text in ax.legend(fontsize="x-small" if is_long else None).get_texts():
        text.set_parse_math(False)
