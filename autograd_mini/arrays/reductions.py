"""Sums, means, extremes and their like, along any axes."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import accumulate, chain
from typing import Any

import numpy as np

from autograd_mini.arrays.array import (
    UnsupportedError,
    as_array,
    built,
    is_float,
    kind_of,
    numbers_of,
    operands,
    settled,
)
from autograd_mini.arrays.dispatch import checked_kind, implements
from autograd_mini.arrays.elementwise import choose, fmax, fmin, truth
from autograd_mini.arrays.elementwise import where as either
from autograd_mini.engine import table
from autograd_mini.engine.structure import Shape

reduction = partial(implements, "Reductions")
Row = list[Any]


def axes_of(array: Any, axis: Any) -> list[int]:
    if axis is None or (not array.ndim and axis in (0, -1)):
        return list(range(array.ndim))
    axes = list(axis) if isinstance(axis, tuple | list) else [axis]
    if len(axes) != 1 or not -array.ndim <= axes[0] < array.ndim:
        np.moveaxis(np.empty((0,) * array.ndim), axes, axes)  # NumPy's own errors for bad axes.
    return [operator.index(one) % array.ndim for one in axes]


def lanes(array: Any, axes: list[int], kind: type) -> tuple[Shape, Iterator[Row]]:
    """The shape of the other axes, and for each place in it the elements along these."""
    others = [axis for axis in range(array.ndim) if axis not in axes]
    shape = tuple(array.shape[axis] for axis in others)
    items = operands(array.transpose(others + axes), kind)
    width = math.prod(array.shape[axis] for axis in axes)
    return shape, (items[i * width : (i + 1) * width] for i in range(math.prod(shape)))


def along(
    a: Any, axis: Any, keepdims: bool, fold: Callable[[Row], Any], gives: type, *,
    takes: type | None = None, name: str | None = None,
) -> Any:  # fmt: skip
    """One number from each lane. With a `name`, an empty lane is an error."""
    array = as_array(a)
    axes = axes_of(array, axis)
    if name and not all(array.shape[axis] for axis in axes):
        raise ValueError(f"{name} needs at least one number but was given an empty array")
    shape, rows = lanes(array, axes, takes or gives)
    if keepdims:
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(array.shape))
    return built(shape, gives, map(fold, rows))


def lane_by_lane(a: Any, axis: Any, change: Callable[[Row], Iterable[Any]], *kinds: type) -> Any:
    """Each lane is replaced by one as long. The kinds are those taken and given."""
    array = as_array(a).ravel() if axis is None or not np.ndim(a) else as_array(a)
    [axis] = axes_of(array, -1 if axis is None else axis)
    shape, rows = lanes(array, [axis], kinds[0])
    result = built((*shape, array.shape[axis]), kinds[-1], chain.from_iterable(map(change, rows)))
    return np.moveaxis(result, -1, axis)


def running(a: Any, axis: Any, combine: Callable[[Any, Any], Any], kind: type) -> Any:
    return lane_by_lane(a, axis, lambda row: accumulate(row, combine), kind)


def _counted_kind(a: Any, dtype: Any) -> type:
    return checked_kind(dtype, np.float64 if is_float(as_array(a)) else np.int64)


def _only(a: Any, mask: Any, otherwise: Any) -> Any:
    return a if mask is True else either(mask, a, otherwise)


def _without_nan(a: Any, otherwise: Any) -> Any:
    return either(np.isnan(as_array(a)), otherwise, a) if is_float(as_array(a)) else a


def _count(a: Any, axis: Any, keepdims: bool, mask: Any) -> Any:
    if mask is True:
        array = as_array(a)
        return math.prod(array.shape[one] for one in axes_of(array, axis))
    return np.sum(np.broadcast_to(as_array(mask), np.shape(a)), axis, keepdims=keepdims)


@reduction("sum")
def sum_(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None,
    where: Any = True,
) -> Any:  # fmt: skip
    kind, first = _counted_kind(a, dtype), [] if initial is None else [initial]

    def add(row: Row) -> Any:
        return table.total(*first, *row) if kind is np.float64 else sum(first + row)

    return along(_only(a, where, 0), axis, keepdims, add, kind)


@reduction("prod product")
def prod(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None,
    where: Any = True,
) -> Any:  # fmt: skip
    def multiply(row: Row) -> Any:
        return reduce(operator.mul, (row or [1]) if initial is None else [initial, *row])

    return along(_only(a, where, 1), axis, keepdims, multiply, _counted_kind(a, dtype))


@reduction("mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    total = sum_(a, axis, checked_kind(dtype, np.float64), keepdims=keepdims, where=where)
    return total / _count(a, axis, keepdims, where)


def _spread(
    is_root: bool, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0,
    keepdims: bool = False, where: Any = True, correction: Any = None,
) -> Any:  # fmt: skip
    deviations = _only(as_array(a) - mean(a, axis, dtype, keepdims=True, where=where), where, 0.0)
    count = _count(a, axis, keepdims, where) - (ddof if correction is None else correction)
    freedom = np.maximum(count, 0.0)
    if is_root:  # Unlike the root of the variance, this has a slope where all are equal.
        length = along(deviations, axis, keepdims, lambda row: table.norm(*row), np.float64)
        return length / np.sqrt(freedom)
    squares = along(deviations, axis, keepdims, lambda row: table.dot(*row, *row), np.float64)
    return squares / freedom


def _spread_without_nan(
    is_root: bool, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0,
    keepdims: bool = False,
) -> Any:  # fmt: skip
    known = ~np.isnan(as_array(a))
    spread = _spread(is_root, a, axis, dtype, ddof=ddof, keepdims=keepdims, where=known)
    return either(_count(a, axis, keepdims, known) > ddof, spread, math.nan)


def _extreme(
    better: Callable[[Any, Any], Any], a: Any, axis: Any = None, *, keepdims: bool = False,
    initial: Any = None, where: Any = True,
) -> Any:  # fmt: skip
    if initial is None and where is not True:
        raise ValueError("the largest or smallest of a selection needs an initial= as well")
    first = [] if initial is None else [initial]
    return along(
        _only(a, where, initial), axis, keepdims, lambda row: reduce(better, first + row),
        kind_of(as_array(a)), name=None if first else "the largest or smallest",
    )  # fmt: skip


def _place(
    beats: Callable[[Any, Any], Any], a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    def first_best(row: Row) -> Any:
        place, best = 0, row[0]
        for i, x in enumerate(row[1:], 1):
            wins = beats(x, best) | ((x != x) & (best == best))  # The first NaN wins.
            place, best = choose(wins, i, place), choose(wins, x, best)
        return place

    keys = numbers_of(a)
    return along(keys, axis, keepdims, first_best, np.int64, takes=np.float64, name="a place")


def _place_without_nan(
    beats: Callable[[Any, Any], Any], a: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    if np.any(np.all(np.isnan(as_array(a)), axis)):
        raise ValueError("All-NaN slice encountered")
    worst = -math.inf if beats(1, 0) else math.inf
    return _place(beats, _without_nan(a, worst), axis, keepdims=keepdims)


def _connected(
    connect: Callable[[Any, Any], Any], empty: bool, a: Any, axis: Any = None, *,
    keepdims: bool = False, where: Any = True,
) -> Any:  # fmt: skip
    conditions = _only(truth(a), where, empty)
    return along(conditions, axis, keepdims, lambda row: reduce(connect, row or [empty]), np.bool_)


def _cumulative(
    combine: Callable[[Any, Any], Any], for_nan: Any, a: Any, axis: Any = None, dtype: Any = None
) -> Any:
    a = a if for_nan is None else _without_nan(a, for_nan)
    return running(a, axis, combine, _counted_kind(a, dtype))


def _skipping_nan(
    rule: Callable[..., Any], a: Any, axis: Any = None, dtype: Any = None, *,
    keepdims: bool = False, where: Any = True,
) -> Any:  # fmt: skip
    return rule(a, axis, dtype, keepdims=keepdims, where=~np.isnan(as_array(a)) & where)


for _names, _rule in {
    "var": partial(_spread, False), "nanvar": partial(_spread_without_nan, False),
    "std": partial(_spread, True), "nanstd": partial(_spread_without_nan, True),
    "max amax": partial(_extreme, table.maximum), "nanmax": partial(_extreme, fmax),
    "min amin": partial(_extreme, table.minimum), "nanmin": partial(_extreme, fmin),
    "argmax": partial(_place, operator.gt), "nanargmax": partial(_place_without_nan, operator.gt),
    "argmin": partial(_place, operator.lt), "nanargmin": partial(_place_without_nan, operator.lt),
    "all": partial(_connected, operator.and_, True),
    "any": partial(_connected, operator.or_, False),
    "cumsum": partial(_cumulative, operator.add, None),
    "cumprod": partial(_cumulative, operator.mul, None),
    "nancumsum": partial(_cumulative, operator.add, 0.0),
    "nancumprod": partial(_cumulative, operator.mul, 1.0),
    "nansum": partial(_skipping_nan, sum_), "nanprod": partial(_skipping_nan, prod),
    "nanmean": partial(_skipping_nan, mean),
}.items():  # fmt: skip
    reduction(_names)(_rule)


@reduction("ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@reduction("count_nonzero")
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum_(truth(a), axis, keepdims=keepdims)


@reduction("average")
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = as_array(a)
    if weights is None:
        result, total = mean(a, axis, keepdims=keepdims), np.float64(_count(a, axis, False, True))
    else:
        weights = as_array(weights)
        if weights.shape != a.shape:
            if axis is None or isinstance(axis, tuple) or weights.shape != (a.shape[axis],):
                raise UnsupportedError("with weights that fit neither the array nor its axis")
            weights = np.moveaxis(weights.reshape(-1, *[1] * (a.ndim - 1)), 0, axis)
        total = sum_(weights, axis, np.float64, keepdims=keepdims)
        if settled(np.any(total == 0)):
            raise ZeroDivisionError("the weights sum to zero, so they cannot be normalised")
        result = sum_(a * weights, axis, np.float64, keepdims=keepdims) / total
    return (result, total * np.ones(np.shape(result))) if returned else result
