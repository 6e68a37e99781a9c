"""`TracedArray`: what a recorded function holds in place of a plain array."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.operands import record
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import Value, graph, table, tracing
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.numbers import EXACT, KINDS
from autograd_mini.jit.record.trials import abandon


class TracedArray(ValueArray):
    """It has the real array's dtype, and its elements are `Number`s. No gradient flows through
    it."""

    __slots__ = ()
    _holds_values = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # So that isinstance(x, np.ndarray) is as it would be.
        return np.ndarray

    def _nodes(self) -> list[Value]:
        return []

    def numbers(self) -> NDArray[np.generic]:
        """They leave no guard."""
        return np.array(graph.number(self.node), self.dtype, order="K")

    def settle(self) -> Any:
        """The numbers themselves. The trace then holds only for calls in which they are the
        same."""
        numbers, trace = self.numbers(), tracing.current.get()
        if trace is not None:
            trace.settle(self.node, self.dtype)  # type: ignore[attr-defined]
        numbers.flags.writeable = False
        return numbers

    def astype(self, dtype: DTypeLike, *_: object, copy: bool = True, **__: object) -> object:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self.copy("K") if copy else self
        if dtype == object:
            return np.array(self, object)
        if dtype.type not in KINDS:
            abandon(Reason.NARROW)
        if dtype == bool:
            found = self != 0
        elif self.dtype == float:
            if not np.all(abs(self) < EXACT):
                return self.settle().astype(dtype)
            found = record(Elementwise(table.trunc), [self], lambda x: x.astype(dtype))
        else:
            found = record(Elementwise(table.add), [self, 0], lambda x, _: x.astype(dtype))
        return found if self.ndim else np.reshape(found, ())

    def _without_gradient(self, what: str) -> Any:
        return self.settle()

    def _bare_cells(self) -> list[object]:
        cells = list(self.flat)
        for cell in cells:
            hasattr(cell, "__array_struct__")  # As NumPy would ask it.
        return cells

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        if self.dtype == float:
            return super().__array__(dtype, copy)
        return np.array(self.settle(), dtype) if copy else np.asarray(self.settle(), dtype)

    def __index__(self) -> Any:
        return self.settle().__index__()

    def __reduce__(self) -> tuple[object, ...]:
        return np.array, (self.settle(),)

    def __deepcopy__(self, memo: object) -> "TracedArray":
        return self.copy("K")

    def __repr__(self, *_: object) -> str:
        if tracing.current.get() is not None:
            abandon(Reason.TEXT)
        return repr(self.numbers())

    __str__ = __format__ = __repr__  # type: ignore[assignment]
