"""NumPy's functions that give conditions or whole numbers, on stand-ins.

In Python NumPy simply answers these. A recording must compute them, so that one path serves all
numbers. Any that is missing here settles its arguments.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.flows import Primitive
from autograd_mini.arrays.moves import Gather
from autograd_mini.arrays.operands import UnsupportedError, as_array, is_ours, record
from autograd_mini.engine import careful, table
from autograd_mini.engine.op import Op
from autograd_mini.engine.tracing import StandIn
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.numbers import KINDS
from autograd_mini.jit.record.trials import abandon

Axes = int | tuple[int, ...] | None
Reducer = Callable[..., ArrayLike]
_ON_BOOLS = {
    np.add: table.either, np.bitwise_or: table.either, np.maximum: table.either,
    np.multiply: table.both, np.bitwise_and: table.both, np.minimum: table.both,
    np.bitwise_xor: table.not_equal, np.absolute: table.identity,
}  # fmt: skip
_ON_INTS = {
    np.add: table.add, np.subtract: table.sub, np.multiply: table.mul, np.negative: table.neg,
    np.absolute: table.absolute, np.maximum: table.maximum, np.minimum: table.minimum,
    np.sign: table.sign, np.floor_divide: careful.floordiv, np.remainder: careful.mod,
    np.positive: table.identity, np.power: table.power,
}  # fmt: skip


def of_ufunc(ufunc: np.ufunc, inputs: Sequence[object]) -> Any:
    """None if the rule for floats serves."""
    xs: Any = [x if isinstance(x, int | float | np.generic) else as_array(x) for x in inputs]
    dtype = _result_dtype(ufunc, *map(_sample, xs))
    if dtype.type not in KINDS:
        abandon(Reason.NARROW)
    if dtype == float or (dtype == bool and "d" * ufunc.nin + "->?" in ufunc.types):
        return None
    if ufunc is np.invert and dtype == bool:
        return np.equal(xs[0], 0)
    if ufunc is np.square:
        return np.multiply(*xs, *xs)
    op: Op | None = (_ON_BOOLS if dtype == bool else _ON_INTS).get(ufunc)
    if op is None or (op is table.power and not np.all(xs[1] >= 0)):
        raise UnsupportedError
    if op in (careful.floordiv, careful.mod):  # NumPy gives 0 for a whole number divided by 0.
        return np.where(
            xs[1] == 0, 0, record(Elementwise(op), [xs[0], xs[1] + (xs[1] == 0)], ufunc)
        )
    return record(Elementwise(op), xs, ufunc)


def _sample(x: object) -> Any:
    """What NumPy chooses a result's dtype by: an array's dtype, or the type of a Python number."""
    return getattr(x, "dtype", None) or x.__class__


@cache
def _result_dtype(ufunc: np.ufunc, *samples: object) -> np.dtype[np.generic]:
    shape = (1, 1) if ufunc.signature else (1,)
    found = ufunc(*(x(1) if isinstance(x, type) else np.ones(shape, x) for x in samples))
    return np.float64().dtype if ufunc.signature else (found[0] if ufunc.nout > 1 else found).dtype


def _count(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: Any = True) -> Any:
    a = as_array(a)
    return np.sum(a if a.dtype == bool else a != 0, axis, keepdims=keepdims, where=where)


def _all(a: ArrayLike, axis: Axes = None, **options: bool) -> Any:
    return _count(np.logical_not(a), axis, **options) == 0


def _place(best: Reducer, a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """Of the first of the best numbers, or of the first NaN."""
    a = as_array(a)
    if axis is None:
        found = _place(best, a.ravel(), 0)
        return np.reshape(found, (1,) * a.ndim) if keepdims else found
    places = np.moveaxis(np.arange(a.shape[axis]).reshape(-1, *[1] * (a.ndim - 1)), 0, axis)
    is_best = (a == best(a, axis, keepdims=True)) | (a != a)
    return np.min(np.where(is_best, places, a.shape[axis]), axis, keepdims=keepdims)


def _place_without_nan(
    best: Reducer, worst: float, a: ArrayLike, axis: Axes = None, **options: bool
) -> Any:
    if np.any(np.all(is_nan := np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return _place(best, np.where(is_nan, worst, a), axis, **options)


def _isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Any:
    a, b, rtol, atol = (as_array(x) * 1.0 for x in (a, b, rtol, atol))
    close = (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


def _array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    return np.shape(a1) == np.shape(a2) and np.all(_isclose(a1, a2, 0.0, 0.0, equal_nan)).item()


def _searchsorted(
    a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> Any:
    """A bisection with no branch. NaN comes last."""
    a, v = as_array(a), as_array(v)
    if sorter is not None or not len(a) or not np.all(a[:-1] <= a[1:]) or not a[0] == a[0]:
        return None

    def is_past(i: object) -> Any:
        entry = Gather(-1)(a, i)
        return ~(v <= entry if side == "left" else v < entry)

    i, count = np.zeros(v.shape, int)[()], len(a)
    while half := count // 2:
        i, count = i + half * is_past(i + (half - 1)), count - half
    return i + is_past(i)


RULES: dict[object, Callable[..., object]] = {
    np.count_nonzero: _count, np.all: _all, np.any: lambda *a, **options: _count(*a, **options) > 0,
    np.argmax: partial(_place, np.max), np.argmin: partial(_place, np.min),
    np.nanargmax: partial(_place_without_nan, np.max, -math.inf),
    np.nanargmin: partial(_place_without_nan, np.min, math.inf),
    np.isclose: _isclose, np.allclose: lambda *a, **options: np.all(_isclose(*a, **options)).item(),
    np.array_equal: _array_equal, np.searchsorted: _searchsorted,
    np.isposinf: lambda x: np.equal(x, math.inf), np.isneginf: lambda x: np.equal(x, -math.inf),
}  # fmt: skip


class Places(Primitive):
    """np.argsort or the like, which has no slope, and which NumPy computes at each call."""

    def __init__(
        self, function: Reducer, dtype: DTypeLike, *args: object, **options: object
    ) -> None:
        self.name, self.function, self.dtype = function.__name__, function, dtype
        self.args, self.options = args, options

    def value(self, a: Any) -> ArrayLike:
        return self.function(a.astype(self.dtype, copy=False), *self.args, **self.options)


def places(function: Callable[..., Any], a: Any, *args: object, **options: Any) -> Any:
    if not is_ours(a) or any(
        isinstance(x, StandIn) or is_ours(x) for x in (*args, *options.values())
    ):
        return None
    return record(Places(function, a.dtype, *args, **options), [a])
