"""What sort of thing a number in a loop's state or row is, so that its stand-in is of that sort."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autograd_mini.engine import Value, graph

BOOL, INT, FLOAT, VALUE = range(4)
_TYPES = ((bool, int, float, float), (np.bool_, np.int64, np.float64, np.float64))


class Sort(NamedTuple):
    level: int
    is_numpy: bool

    @property
    def type(self) -> Any:
        return _TYPES[self.is_numpy][self.level]

    def joined(self, other: "Sort") -> "Sort":
        return Sort(max(self.level, other.level), self.is_numpy or other.is_numpy)

    def met(self, other: "Sort") -> "Sort":
        return Sort(min(self.level, other.level), self.is_numpy and other.is_numpy)


def sort_of(x: object) -> Sort:
    if isinstance(x, Value):
        return Sort(VALUE, graph.is_numpy(x))
    level = (
        BOOL
        if isinstance(x, bool | np.bool_)
        else INT
        if isinstance(x, int | np.integer)
        else FLOAT
    )
    return Sort(level, isinstance(x, np.generic))


def sort_in(array: NDArray[np.generic] | np.generic) -> Sort | None:
    """Of an array's elements, if a float holds each, and computes with it as its dtype does."""
    level = {"b1": BOOL, "i8": INT, "f8": FLOAT}.get(array.dtype.str[1:])
    if level == INT and array.size:
        level = level if max(array.max(), -int(array.min())) < 2**53 else None
    return None if level is None else Sort(level, True)
