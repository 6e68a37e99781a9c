"""Sorting, and what follows from it. NaN comes last, as in NumPy."""

import math
from functools import partial
from typing import Any

import numpy as np

from autograd_mini.arrays.choices import where
from autograd_mini.arrays.dispatch import implements, without_gradient
from autograd_mini.arrays.moves import Gather
from autograd_mini.arrays.operands import (
    UnsupportedError,
    as_array,
    as_floats,
    each,
    numbers_of,
    settled,
)
from autograd_mini.arrays.reductions import axes_of
from autograd_mini.engine import interpolation, tracing
from autograd_mini.engine.structure import holds_value

ordering = partial(implements, "Sorting and searching")
without_gradient("Sorting and searching", "argsort argpartition searchsorted digitize isin lexsort")


@ordering("sort")
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = (as_array(a).ravel(), 0) if axis is None else (as_array(a), axis)
    if (trace := tracing.current.get()) and (
        found := trace.function(np.sort, (a, axis), {})
    ) is not None:
        return found
    return np.take_along_axis(a, np.argsort(a, axis, "stable"), axis)


@ordering("partition")
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    a, axis = (as_array(a).ravel(), 0) if axis is None else (as_array(a), axis)
    given, trace = (numbers_of(a), settled(kth), axis), tracing.current.get()
    places = trace.function(partition_order, given, {}) if trace else None
    return np.take_along_axis(a, partition_order(*given) if places is None else places, axis)


def partition_order(numbers: Any, kth: Any, axis: int) -> Any:
    """np.argpartition need not leave the same order as np.partition on each side of the kth."""
    plain, places = np.partition(numbers, kth, axis), np.argpartition(numbers, kth, axis)
    if np.array_equal(np.take_along_axis(numbers, places, axis), plain):
        return places
    ranks = np.argsort(np.argsort(plain, axis, "stable"), axis)
    return np.take_along_axis(np.argsort(numbers, axis, "stable"), ranks, axis)


def _quantile(
    skips_nan: bool, whole: int, a: Any, q: Any, axis: Any = None, *, keepdims: bool = False,
    method: str = "linear",
) -> Any:  # fmt: skip
    """With straight lines between the numbers. With no q, the median."""
    if method != "linear" or holds_value(q):
        raise UnsupportedError("with a Value for q" if holds_value(q) else f"with {method=}")
    shares = np.asarray(0.5) if q is None else np.asarray(settled(q), float) / whole
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError(f"quantiles must lie between 0 and {whole}")
    axes = axes_of(a := as_floats(a), axis)
    shape = [
        1 if axis in axes else n for axis, n in enumerate(a.shape) if keepdims or axis not in axes
    ]
    if not a.size:
        return np.full((*shares.shape, *shape), math.nan)[()]
    rows = sort(np.moveaxis(a, axes, range(-len(axes), 0)).reshape(math.prod(shape), -1))
    count = settled(np.sum(rows == rows, -1)) if skips_nan else np.full(len(rows), rows.shape[1])
    last, lanes = np.maximum(count - 1, 0), np.arange(len(rows))
    below, part = np.divmod(last * shares[..., None], 1)
    low, high = (rows[lanes, np.minimum(below.astype(int) + k, last)] for k in (0, 1))
    if q is None:
        result = where(part > 0, (low + high) / 2.0, low)
    else:
        result = where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    top = rows[lanes, last]
    return where(top != top, top, result).reshape(*shares.shape, *shape, 1)[..., 0][()]


def _median(skips_nan: bool, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _quantile(skips_nan, 1, a, None, axis, keepdims=keepdims)


for _prefix in ("", "nan"):
    ordering(f"{_prefix}median")(partial(_median, bool(_prefix)))
    ordering(f"{_prefix}quantile")(partial(_quantile, bool(_prefix), 1))
    ordering(f"{_prefix}percentile")(partial(_quantile, bool(_prefix), 100))


def interpolated(x: Any, xs: Any, ys: Any) -> Any:
    """`ag.interp`, at each of an array of x."""
    x, xs, ys = map(as_floats, (x, xs, ys))
    start = np.searchsorted(xs[1:-1], x, "right")
    ends = [Gather(-1)(column, i) for column in (xs, ys) for i in (start, start + (len(xs) > 1))]
    return each(interpolation.on_the_line, x, *ends)


@ordering("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (as_array(part) * 1.0 for part in (x, xp, fp))
    line = np.positive(interpolation.interp(x, xp, fp))
    line = line if left is None else where(x < xp[0], left, line)
    return line if right is None else where(x > xp[-1], right, line)
