"""What arithmetic on Values and a masked array gives.

It is no np.ma.MaskedArray: that knows no infinity for objects, so a masked entry could win a
minimum. It has arithmetic, sums and means, and refuses all else.
"""

from functools import reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autograd_mini.arrays.operands import as_array, masked_refusal, settled
from autograd_mini.engine.structure import holds_value, values_in

_TOTAL = frozenset({np.add, np.subtract, np.multiply, np.negative, np.absolute, np.square})
_PARTIAL = frozenset({np.divide, np.power})  # np.ma masks some results that are not finite.


class MaskedValues(NDArrayOperatorsMixin):
    """np.ma's operators read `_data` and `_mask` from an operand, and set `_mask` on a result."""

    def __init__(self, numbers: Any, mask: Any = False) -> None:
        self._data, self._mask = numbers, mask

    def _nodes(self) -> Any:
        return values_in(self._data)

    def _update_from(self, source: Any) -> None:
        """np.ma calls this on its result, after it has set `_mask`."""

    @property
    def shape(self) -> Any:
        return self._data.shape

    @property
    def mask(self) -> Any:
        return np.broadcast_to(settled(self._mask), self.shape)

    def compressed(self) -> Any:
        return self._data[~self.mask]

    def filled(self, fill_value: Any = None) -> Any:
        if fill_value is None:
            raise masked_refusal(".filled() with no number", self._nodes())
        return np.where(self.mask, fill_value, self._data)

    def count(self, axis: Any = None) -> Any:
        return np.sum(~self.mask, axis)

    def sum(self, axis: Any = None) -> Any:
        total, is_empty = np.sum(self._data, axis, where=~self.mask), self.count(axis) == 0
        if np.ndim(total):
            return MaskedValues(total, is_empty)
        return np.ma.masked if is_empty else total

    def mean(self, axis: Any = None) -> Any:
        return self.sum(axis) * (1 / np.maximum(self.count(axis), 1))

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in (np.sum, np.mean):
            raise masked_refusal(f"np.{function.__name__}")
        return getattr(self, function.__name__)(*args[1:], **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise masked_refusal("this call", self._nodes())

    def __iter__(self) -> NoReturn:
        raise masked_refusal("a loop")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ma.MaskedArray, name):
            raise AttributeError(name)
        raise masked_refusal(f".{name}", self._nodes())


def call_ufunc(ufunc: Any, method: str, inputs: Any, kwargs: dict[str, Any]) -> MaskedValues:
    if method != "__call__" or kwargs or ufunc not in _TOTAL | _PARTIAL:
        raise masked_refusal(f"np.{ufunc.__name__}")
    with np.errstate(all="ignore"):
        numbers = as_array(ufunc(*map(_numbers, inputs)))
    mask = reduce(np.logical_or, [getattr(x, "mask", False) for x in inputs])
    if ufunc in _PARTIAL and not np.all(mask | np.isfinite(numbers)):
        raise masked_refusal(f"np.{ufunc.__name__}, with a result that is not finite,")
    return MaskedValues(numbers, mask)


def under_a_mask(x: Any) -> Any:
    """What np.ma computes with in place of one of our numbers or arrays."""
    return as_array(x) if holds_value(x) else settled(as_array(x))


def _numbers(x: Any) -> Any:
    return x._data if isinstance(x, MaskedValues) else x.data if np.ma.isMaskedArray(x) else x
