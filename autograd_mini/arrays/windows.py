"""`Window`: the evenly spaced positions that a view picks from an array, counted in C order."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autograd_mini.engine.structure import Shape

Ints = NDArray[np.intp]


class Window(NamedTuple):
    offset: int
    shape: Shape
    strides: tuple[int, ...]

    @classmethod
    @lru_cache(maxsize=256)
    def whole(cls, shape: Shape) -> "Window":
        return cls(0, shape, tuple(math.prod(shape[i + 1 :]) for i in range(len(shape))))

    @classmethod
    def seen_by(cls, view: NDArray[Any], start: int) -> "Window":
        """`start` is the address of the array that it views."""
        size = view.itemsize
        offset = (view.ctypes.data - start) // size if view.size else 0
        return cls(offset, view.shape, tuple([stride // size for stride in view.strides]))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def of(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view, unless the array does not lie in C order."""
        array, size = np.ascontiguousarray(array), array.itemsize
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, array.dtype, array, self.offset * size, strides)

    def positions(self) -> Ints:
        found = np.array(self.offset)
        for length, stride in zip(self.shape, self.strides, strict=True):
            found = np.add.outer(found, np.arange(length) * stride)
        return found

    def sliced(self, axis: int, start: int, stop: int) -> "Window":
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        offset = self.offset + start * self.strides[axis] if all(shape) else 0
        return Window(offset, shape, self.strides)

    def batched(self, batch: Shape, size: int) -> "Window":
        """The same in each of several arrays of this size, which lie one after another."""
        if not batch:
            return self
        return Window(self.offset, batch + self.shape, (size,) * len(batch) + self.strides)

    def axes(self) -> list[int]:
        """From the one whose steps are longest."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    @lru_cache(maxsize=256)  # noqa: B019
    def overlaps(self) -> bool:
        """Whether it may pick a position twice."""
        reach = 0
        for stride, length in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if length > 1 and stride <= reach:
                return True
            reach += stride * (length - 1)
        return False

    def is_a_run(self) -> bool:
        """Whether its positions follow one another, in C order."""
        step = 1
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if length > 1 and stride != step:
                return False
            step *= length
        return True

    @lru_cache(maxsize=256)  # noqa: B019
    def rearranges(self, size: int) -> bool:
        """Whether it is all of an array of this size, perhaps with its axes in another order."""
        return self.size == size and min(self.strides, default=0) >= 0 and not self.overlaps()

    @lru_cache(maxsize=256)  # noqa: B019
    def is_whole(self, size: int) -> bool:
        """Whether it is all of an array of this size, in C order."""
        return self.size == size and self.is_a_run()


def positions_in(shape: Shape) -> Ints:
    return np.arange(math.prod(shape)).reshape(shape)
