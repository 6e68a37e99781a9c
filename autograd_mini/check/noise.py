"""A function's noise, from its values alone.

Single precision, cancellation and a solver's stopping rule all leave the same trace: small jumps.
A high difference of neighbouring values shows where the function is least smooth. Closing in on
that place shrinks the difference quickly where it is smooth, slowly at a kink, and not at a jump.
"""

import math
import statistics
import sys
from collections.abc import Iterator
from itertools import islice, pairwise
from math import isfinite
from typing import NamedTuple

from autograd_mini.check.differences import Probe

EPSILON = sys.float_info.epsilon
SINGLE = 2.0**-23

# The sixth difference, scaled so that a jump in its middle gives the jump's height.
_STENCIL = (0.1, -0.6, 1.5, -2.0, 1.5, -0.6, 0.1)
_INTERVALS = 16
_HALVINGS = 6
_FEATURE = 1 / 32
_NARROW = 2.0**-12
_UNEVEN = 0.9173  # A power of two would keep step with the stairs of single precision.


class Kink(NamedTuple):
    change: float
    """Of the slope, roughly."""
    low: float
    high: float


def windows(x: float) -> list[float]:
    """Half-widths around x, from narrow ones up to about max(|x|, 1)."""
    narrowest = _NARROW * (max(abs(x), 2.0**-60) if x else 2.0**-20)
    widths = [_UNEVEN * max(abs(x), 1)]
    while widths[-1] > narrowest:
        widths.append(widths[-1] / 7.3)
    return widths[::-1]


def jump(
    probe: Probe, x: float, width: float, least: float = 0.0, share: float = _FEATURE
) -> float:
    """The height of the noise in a window, or 0 if it is below `least`.

    A lone jump of more than this `share` of the function's size is a feature, as in x % 3.
    """
    sizes = []
    for size, points in _close_in(probe, x, width):
        if size <= least:
            break
        sizes.append(size)
        if points[1] - points[0] < max(16 * math.ulp(max(map(abs, points))), width * 2.0**-60):
            first = sorted(_differences(probe, _spread(x, width)))
            is_dense = width <= _NARROW * abs(x) and first[len(first) // 4][0] > size / 64
            if is_dense or size <= share * _magnitude(probe, x):
                return max(size, statistics.median(sizes))
            break
    return 0.0


def slight_kink(probe: Probe, x: float, width: float) -> Kink | None:
    """A kink in the window that is too slight to be a feature."""
    seen = [
        Kink(size / (points[1] - points[0]), points[0], points[-1])
        for size, points in islice(_close_in(probe, x, width), 4 * _HALVINGS)
    ]
    for end in reversed(range(_HALVINGS, len(seen))):
        changes = [kink.change for kink in seen[end - _HALVINGS : end + 1]]
        if max(changes) < 4 * min(changes):
            is_slight = changes[-1] * windows(x)[-1] <= _FEATURE * _magnitude(probe, x)
            return seen[end] if is_slight else None
    return None


def _close_in(probe: Probe, x: float, width: float) -> Iterator[tuple[float, list[float]]]:
    """The largest difference and its points, at half the spacing each time, down to rounding."""
    points = _spread(x, width)
    while differences := list(_differences(probe, points)):
        size, start = max(differences)
        points = points[start : start + len(_STENCIL)]
        values, roundings = zip(*map(probe, points), strict=True)
        if not (spacing := points[1] - points[0]):
            return
        slope = min(abs(b - a) for a, b in pairwise(values)) / spacing
        if size <= 2 * max(roundings) + 4 * EPSILON * max(map(abs, points)) * slope:
            return
        yield size, points
        points = [points[0], *(p for a, b in pairwise(points) for p in (a + (b - a) / 2, b))]


def values_near(probe: Probe, x: float, width: float) -> list[float]:
    return [value for point in _spread(x, width) if isfinite(value := probe(point)[0])]


def _magnitude(probe: Probe, x: float) -> float:
    return max(map(abs, [probe(x)[0], *values_near(probe, x, windows(x)[-1])]))


def _spread(x: float, width: float) -> list[float]:
    """On x's own side of 0, as a solver may never return from the other."""
    low, high = max(abs(x) - width, abs(x) / 16), min(abs(x) + width, sys.float_info.max)
    points = (low + (high - low) * (i / _INTERVALS) for i in range(_INTERVALS + 1))
    return sorted(-point if x < 0 else point for point in points)


def _differences(probe: Probe, points: list[float]) -> Iterator[tuple[float, int]]:
    values = [probe(point)[0] for point in points]
    for start in range(len(values) - len(_STENCIL) + 1):
        terms = zip(_STENCIL, values[start:], strict=False)
        if isfinite(size := abs(sum(weight * (value - values[start]) for weight, value in terms))):
            yield size, start
