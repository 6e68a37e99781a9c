"""`interp`: straight lines between points, found by a search that holds no Python branch."""

from math import inf
from typing import Any

from autograd_mini.engine import border, structure
from autograd_mini.engine.loops import take
from autograd_mini.engine.table import div, pick, where


def interp(x: Any, xs: Any, ys: Any) -> Any:
    """The broken line through the points (xs, ys), at x, as np.interp. xs must be increasing.

    Beyond the ends it is flat. It is differentiable in all three. At one of the xs its slope is
    that of the line to the right, and at the last, of the line to the left.
    """
    xs, ys = _column(xs, "xs"), _column(ys, "ys")
    if len(xs) != len(ys) or not len(xs):
        raise ValueError(
            f"interp needs one y for each x, and at least one, but got {len(xs)} and {len(ys)}"
        )
    first, last = structure.element(xs[0]), structure.element(xs[-1])
    if first > last:
        raise ValueError("interp needs increasing xs, but these decrease; reverse xs and ys")
    if structure.is_number(x) or not structure.is_array(x):
        return _at(x, xs, ys)
    return border.arrays().interpolated(x, xs, ys)


def _column(numbers: Any, name: str) -> Any:
    if not structure.is_array(numbers) or getattr(numbers, "ndim", 1) != 1:
        raise TypeError(f"interp takes a flat list or array as {name}, not {numbers!r:.60}")
    return numbers.to_numpy() if hasattr(numbers, "iloc") else numbers


def _at(x: Any, xs: Any, ys: Any) -> Any:
    x, i, intervals = structure.element(x), 0, len(xs) - 1
    while half := intervals // 2:
        i = pick(structure.element(take(xs, i + half)) <= x, i + half, i)
        intervals -= half
    x0, x1, y0, y1 = (
        structure.element(take(column, k)) for column in (xs, ys) for k in (i, i + intervals)
    )
    return on_the_line(x, x0, x1, y0, y1)


def on_the_line(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    slope = div(y1 - y0, x1 - x0)
    # From the nearer point, so that each point is met exactly.
    line = pick(x - x0 <= x1 - x, y0 + slope * (x - x0), y1 + slope * (x - x1))
    # An infinite y or a repeated x makes that NaN, though the answer may be plain.
    between = pick((x == x) & (abs(y0 + y1) == inf), y0 + y1, line)
    plain = pick(x == x1, y1, pick(x == x0, y0, between))
    return where(x < x0, y0, where(x > x1, y1, pick(line == line, line, plain)))
