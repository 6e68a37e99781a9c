"""Sums, means, extremes and their like, along any axes."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from autograd_mini.arrays.arithmetic import Extreme, Fold, Running
from autograd_mini.arrays.choices import where as either
from autograd_mini.arrays.dispatch import as_dtype, implements, without_gradient
from autograd_mini.arrays.flows import made
from autograd_mini.arrays.operands import UnsupportedError, as_array, held, numbers_of, record
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import careful, table
from autograd_mini.engine.op import Op

reduction = partial(implements, "Reductions")
without_gradient("Reductions", "all any argmax argmin nanargmax nanargmin count_nonzero")
_SHORT = 8


def axes_of(array: Any, axis: Any) -> tuple[int, ...]:
    if axis is None or (not array.ndim and axis in (0, -1)):
        return (*range(array.ndim),)
    if type(axis) is int and -array.ndim <= axis < array.ndim:
        return (axis % array.ndim,)
    axes = list(axis) if isinstance(axis, tuple | list) else [axis]
    if len(axes) != 1 or not -array.ndim <= operator.index(axes[0]) < array.ndim:
        np.moveaxis(np.empty((0,) * array.ndim), axes, axes)  # NumPy's own errors for bad axes.
    return tuple(operator.index(one) % array.ndim for one in axes)


def fold(op: Op, a: Any, axis: Any, keepdims: bool = False) -> Any:
    array = a if type(a) is ValueArray else as_array(a)
    if not array.ndim:
        return fold(op, array.ravel(), axes_of(array, axis) or 0)
    primitive = (Fold if op.domain is None else Extreme)(op, axes_of(array, axis), bool(keepdims))
    if not isinstance(array, ValueArray):
        return primitive.value(array)
    source = array.node
    is_total = op is table.total and not keepdims and source._operation.has_arrays
    if is_total and (known := source._operation.summed(primitive.axes)) is not None:
        return known
    if type(array) is ValueArray:
        return held(made(primitive, [source], primitive.value(source._number)))
    return record(primitive, [array])


def in_turn(combine: Any, a: Any, axis: Any, keepdims: bool, *, in_pairs: bool) -> Any:
    """Fold by a function of two arrays. If the order is free, halves are combined at once."""
    axes = axes_of(a, axis)
    rest = [n for axis, n in enumerate(a.shape) if axis not in axes]
    rows = np.moveaxis(a, axes, range(len(axes))).reshape(
        math.prod(a.shape[i] for i in axes), *rest
    )
    if not len(rows):
        raise ValueError("this reduction needs at least one number but was given an empty array")
    while in_pairs and len(rows) > _SHORT:
        end = len(rows) // 2 * 2
        rows = np.concatenate([combine(rows[:end:2], rows[1:end:2]), rows[end:]])
    result = np.positive(reduce(combine, rows))
    return np.expand_dims(result, axes) if keepdims else result


def running(combine: Any, a: Any, axis: Any, *, in_pairs: bool) -> Any:
    """If the order is free, each step doubles the stretch that each element has taken in."""
    a = a.ravel() if axis is None or not a.ndim else a
    rows, reach = np.moveaxis(a, axis or 0, 0), 1
    if not len(rows):
        return a.copy()
    if not in_pairs or len(rows) <= _SHORT:
        rows, reach = np.stack(list(accumulate(rows, combine))), len(rows)
    while reach < len(rows):
        rows, reach = (
            np.concatenate([rows[:reach], combine(rows[:-reach], rows[reach:])]),
            2 * reach,
        )
    return np.moveaxis(rows, 0, axis or 0)


def _stays_in_range(a: Any, axis: Any) -> bool:
    """Whether every product of some of the numbers is far from overflow and underflow."""
    if math.prod(a.shape[i] for i in axes_of(a, axis)) <= _SHORT:
        return False
    sizes = abs(numbers_of(a) * 1.0)
    return bool(np.all(np.sum(abs(np.log(np.where(sizes > 0, sizes, 1.0))), axis) < 700))


def _only(a: Any, mask: Any, otherwise: Any) -> Any:
    return as_array(a if mask is True else either(mask, a, otherwise))


def _counted(a: Any, dtype: Any) -> Any:
    array = as_dtype(a, dtype)
    return array.astype(int) if array.dtype == bool else array


def _count(a: Any, axis: Any, keepdims: bool, mask: Any) -> Any:
    if mask is True:
        array = as_array(a)
        return (
            array.size
            if axis is None
            else math.prod([array.shape[i] for i in axes_of(array, axis)])
        )
    return np.sum(np.broadcast_to(as_array(mask), np.shape(a)), axis, keepdims=keepdims)


@reduction("sum")
def sum_(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None,
    where: Any = True,
) -> Any:  # fmt: skip
    if type(a) is not ValueArray or dtype is not None or where is not True:
        a = _only(as_dtype(a, dtype), where, 0)
    total = fold(table.total, a, axis, keepdims)
    return total if initial is None else total + initial


@reduction("prod product")
def prod(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None,
    where: Any = True,
) -> Any:  # fmt: skip
    a = _only(_counted(a, dtype), where, 1)
    if not a.size:
        return np.prod(np.ones(a.shape, a.dtype), axis, keepdims=keepdims) * (initial or 1)
    result = in_turn(np.multiply, a, axis, keepdims, in_pairs=_stays_in_range(a, axis))
    return result if initial is None else initial * result


@reduction("mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    return sum_(a, axis, dtype, keepdims=keepdims, where=where) / _count(a, axis, keepdims, where)


def _spread(
    is_root: bool, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0,
    keepdims: bool = False, where: Any = True, correction: Any = None,
) -> Any:  # fmt: skip
    deviations = _only(as_array(a) - mean(a, axis, dtype, keepdims=True, where=where), where, 0.0)
    count = _count(a, axis, keepdims, where) - (ddof if correction is None else correction)
    freedom = np.maximum(count, 0.0)
    if is_root:  # Unlike the root of the variance, this has a slope where all are equal.
        return fold(careful.norm, deviations, axis, keepdims) / np.sqrt(freedom)
    return fold(table.total, deviations**2, axis, keepdims) / freedom


def _spread_without_nan(
    is_root: bool, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0,
    keepdims: bool = False,
) -> Any:  # fmt: skip
    known = ~np.isnan(as_array(a))
    spread = _spread(is_root, a, axis, dtype, ddof=ddof, keepdims=keepdims, where=known)
    return either(_count(a, axis, keepdims, known) > ddof, spread, math.nan)


def _extreme(
    op: Op, a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None,
    where: Any = True,
) -> Any:  # fmt: skip
    if initial is None and where is not True:
        raise ValueError("the largest or smallest of a selection needs an initial= as well")
    a = _only(a, where, initial)
    if initial is None:
        return fold(op, a, axis, keepdims)
    best = fold(op, a, axis, keepdims) if a.size else np.sum(a, axis, keepdims=keepdims) + initial
    return (np.maximum if op is table.maximum else np.minimum)(initial, best)


def _extreme_without_nan(op: Op, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    known, worst = ~np.isnan(a := as_array(a)), -math.inf if op is table.maximum else math.inf
    if a.dtype != float:
        return fold(op, a, axis, keepdims)
    best = fold(op, _only(a, known, worst), axis, keepdims)
    return either(np.any(known, axis, keepdims=keepdims), best, math.nan)


@reduction("cumsum")
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    a = _counted(a, dtype)
    a = a.ravel() if axis is None or not a.ndim else a
    return Running(axes_of(a, axis)[0] - a.ndim)(a)


@reduction("cumprod")
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return running(np.multiply, a := _counted(a, dtype), axis, in_pairs=_stays_in_range(a, axis))


def _cumulative_without_nan(
    rule: Any, neutral: int, a: Any, axis: Any = None, dtype: Any = None
) -> Any:
    return rule(_only(a, ~np.isnan(as_array(a)), neutral), axis, dtype)


def _skipping_nan(
    rule: Callable[..., Any], a: Any, axis: Any = None, dtype: Any = None, *,
    keepdims: bool = False, where: Any = True,
) -> Any:  # fmt: skip
    return rule(a, axis, dtype, keepdims=keepdims, where=~np.isnan(as_array(a)) & where)


for _names, _rule in {
    "var": partial(_spread, False), "nanvar": partial(_spread_without_nan, False),
    "std": partial(_spread, True), "nanstd": partial(_spread_without_nan, True),
    "max amax": partial(_extreme, table.maximum), "min amin": partial(_extreme, table.minimum),
    "nanmax": partial(_extreme_without_nan, table.maximum),
    "nanmin": partial(_extreme_without_nan, table.minimum),
    "nancumsum": partial(_cumulative_without_nan, cumsum, 0),
    "nancumprod": partial(_cumulative_without_nan, cumprod, 1),
    "nansum": partial(_skipping_nan, sum_), "nanprod": partial(_skipping_nan, prod),
    "nanmean": partial(_skipping_nan, mean),
}.items():  # fmt: skip
    reduction(_names)(_rule)


@reduction("ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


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
        total = sum_(weights, axis, float, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("the weights sum to zero, so they cannot be normalised")
        result = sum_(a * weights, axis, float, keepdims=keepdims) / total
    return (result, total * np.ones(np.shape(result))) if returned else result


@reduction("cov")
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    parts = [as_array(x) for x in (m, y) if x is not None]
    rows = np.vstack([x if rowvar or x.ndim < 2 else x.T for x in parts])
    centred = rows - np.mean(rows, 1, keepdims=True)
    freedom = rows.shape[1] - ((not bias) if ddof is None else ddof)
    return np.squeeze(centred @ centred.T / max(freedom, 0.0))[()]


@reduction("corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if not np.ndim(covariance):
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1.0, 1.0)
