"""Positions in arrays, as linear functions of a nest's counters."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from autograd_mini.arrays.windows import Window
from autograd_mini.engine.structure import Shape
from autograd_mini.jit.tape.nests import Affine

Index = tuple[Affine, ...]
"""A position along each axis."""
_SHORT, _LONG = 8, 16


def broadcast(index: Index, shape: Shape) -> Index:
    """That of an operand of this shape."""
    own = index[len(index) - len(shape) :]
    return tuple(Affine() if n == 1 else i for i, n in zip(own, shape, strict=True))


def flat(index: Index, strides: Sequence[int], offset: int = 0) -> Affine:
    found = Affine(offset)
    for i, stride in zip(index, strides, strict=True):
        found = found.plus(i, stride)
    return found


def c_strides(shape: Shape) -> tuple[int, ...]:
    return Window.whole(shape).strides


def best_strides(shape: Shape) -> tuple[int, ...]:
    """If the rows are too short to fill the lanes, the longest axis goes last."""
    lengths = [n for n in shape if n > 1]
    if not lengths or lengths[-1] >= _SHORT or max(lengths) < _LONG:
        return c_strides(shape)
    last = max(reversed(range(len(shape))), key=shape.__getitem__)
    strides = [stride * shape[last] for stride in c_strides(shape[:last] + shape[last + 1 :])]
    return (*strides[:last], 1, *strides[last:])


class Axes(NamedTuple):
    """A view in terms of its source's axes: where it starts, and the step of each of its own."""

    start: Shape
    steps: tuple[Shape, ...]

    def of(self, index: Index) -> Index:
        """From the view's index, the source's."""
        return tuple(
            flat(index, [step[axis] for step in self.steps], start)
            for axis, start in enumerate(self.start)
        )


@lru_cache(maxsize=1024)
def axes_of(window: Window, shape: Shape) -> Axes | None:
    """None if a step of the view runs off the end of one axis into the next."""

    def unravelled(position: int) -> Shape:
        sign = -1 if position < 0 else 1
        return tuple(sign * int(i) for i in np.unravel_index(abs(position), shape))

    pairs = zip(window.strides, window.shape, strict=True)
    found = Axes(unravelled(window.offset), tuple(unravelled(s * (n > 1)) for s, n in pairs))
    for axis, (start, length) in enumerate(zip(found.start, shape, strict=True)):
        moves = [step[axis] * (n - 1) for step, n in zip(found.steps, window.shape, strict=True)]
        back, on = sum(x for x in moves if x < 0), sum(x for x in moves if x > 0)
        if start + back < 0 or start + on >= length:
            return None
    return found


class Box(NamedTuple):
    """A window that is a range along each axis."""

    starts: Shape
    lengths: Shape
    axes: tuple[int | None, ...]
    """For each of the window's axes, the array's; or None if it has one element."""

    def inside(self, index: Index) -> Index:
        """From the array's index, the window's."""
        return tuple(
            Affine() if axis is None else index[axis].plus(Affine(-self.starts[axis]))
            for axis in self.axes
        )


def box_of(window: Window, shape: Shape) -> Box | None:
    found = axes_of(window, shape)
    if found is None or any(sum(map(abs, step)) != (1 in step) for step in found.steps):
        return None
    axes = tuple(step.index(1) if any(step) else None for step in found.steps)
    of_axis = dict(zip(axes, window.shape, strict=True))
    lengths = tuple(of_axis.get(axis, 1) for axis in range(len(shape)))
    return Box(found.start, lengths, axes) if math.prod(lengths) == window.size else None
