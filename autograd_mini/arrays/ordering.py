"""Sorting, and what follows from it. NaN comes last, as in NumPy."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from autograd_mini.arrays.array import (
    UnsupportedError,
    ValueArray,
    as_array,
    built,
    holds_value,
    kind_of,
    numbers_of,
    settled,
)
from autograd_mini.arrays.dispatch import implements
from autograd_mini.arrays.elementwise import choose, where
from autograd_mini.arrays.reductions import Row, along, lane_by_lane
from autograd_mini.engine import Value, interpolation, table
from autograd_mini.engine.tracing import StandIn

ordering = partial(implements, "Sorting and searching")

# A trace sorts this many without a branch. The network for more would be too long to record.
_LONGEST_NETWORK = 512


def _comparators(n: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange: putting these pairs in order sorts any n numbers."""
    top = p = 1 << max((n - 1).bit_length() - 1, 0)
    while p:
        q, r, gap = top, 0, p
        while gap:
            yield from ((i, i + gap) for i in range(n - gap) if i & p == r)
            gap, q, r = q - p, q // 2, p
        p //= 2


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | ((a == a) & (b != b))


def _in_order(row: Row) -> tuple[Row, Row]:
    """The elements sorted, with ties left as they were, and the place that each came from."""
    keys = [x.data if isinstance(x, Value) else x for x in row]
    if not any(isinstance(key, StandIn) for key in keys):
        places = np.argsort(keys, kind="stable").tolist()
    elif len(row) > _LONGEST_NETWORK:
        places = sorted(
            range(len(row)), key=lambda i: (1, 0) if keys[i] != keys[i] else (0, keys[i])
        )
    else:
        row, places = list(row), list(map(float, range(len(row))))
        for i, j in _comparators(len(row)):
            is_tie = (row[i] == row[j]) | ((row[i] != row[i]) & (row[j] != row[j]))
            swap = _precedes(row[j], row[i]) | (is_tie & (places[j] < places[i]))
            for xs in row, places:
                xs[i], xs[j] = choose(swap, xs[j], xs[i]), choose(swap, xs[i], xs[j])
        return row, places
    return [row[i] for i in places], places


@ordering("sort")
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return lane_by_lane(a, axis, lambda row: _in_order(row)[0], np.float64, kind_of(as_array(a)))


@ordering("argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    keys, kind = numbers_of(a), "stable" if stable else kind

    def places(row: Row) -> Row:
        ordered, found = _in_order(row)
        if kind in ("stable", "mergesort") or np.all(np.diff(as_array(ordered)) > 0):
            return found
        # Only NumPy knows how it breaks ties.
        return list(np.argsort(np.array(settled(row), kind_of(keys)), kind=kind))

    if type(keys) is not ValueArray:
        return np.argsort(keys, axis, kind)
    return lane_by_lane(keys, axis, places, np.float64, np.int64)


@ordering("partition")
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    numbers, kth = settled(numbers_of(a)), settled(kth)
    plain, places = np.partition(numbers, kth, axis), np.argpartition(numbers, kth, axis)
    if np.array_equal(np.take_along_axis(numbers, places, axis), plain):
        return np.take_along_axis(as_array(a), places, axis)
    # NumPy's two functions need not leave the same order on each side of the kth.
    ranks = np.argsort(np.argsort(plain, axis, "stable"), axis)
    return np.take_along_axis(sort(a, axis), ranks, axis)


@ordering("searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    a, v = numbers_of(a), numbers_of(v)
    if ValueArray not in (type(a), type(v)) or a.size * v.size > _LONGEST_NETWORK**2 // 8:
        return np.searchsorted(settled(a), settled(v), side)
    if not np.all(a[:-1] <= a[1:]) or side not in ("left", "right"):
        return np.searchsorted(settled(a), settled(v), side)
    return np.sum(_precedes(a, v[..., None]) if side == "left" else ~_precedes(v[..., None], a), -1)


def _of_the_numbers(name: str, *args: Any, **kwargs: Any) -> Any:
    """The result is whole numbers, through which no gradient flows."""

    def plain(x: Any) -> Any:
        return settled(numbers_of(x) if holds_value(x) else x)

    return getattr(np, name)(*map(plain, args), **{key: plain(x) for key, x in kwargs.items()})


for _name in ("argpartition", "digitize", "isin", "lexsort"):
    ordering(_name)(partial(_of_the_numbers, _name))


def _between(ordered: Row, share: float | None) -> Any:
    """A quantile, with straight lines between the numbers; with no share, the median."""
    if not ordered:
        return math.nan
    place = (len(ordered) - 1) * (0.5 if share is None else share)
    low, part = ordered[math.floor(place)], place % 1
    high = ordered[min(math.floor(place) + 1, len(ordered) - 1)]
    if share is None:
        result = table.total(low, high) / 2.0 if part else low
    else:
        result = low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)
    return choose(ordered[-1] != ordered[-1], ordered[-1], result)


def _quantile(
    skips_nan: bool, whole: int, a: Any, q: Any, axis: Any = None, *, keepdims: bool = False,
    method: str = "linear",
) -> Any:  # fmt: skip
    if method != "linear" or holds_value(q):
        raise UnsupportedError("with a Value for q" if holds_value(q) else f"with {method=}")
    shares = np.asarray(None) if q is None else np.asarray(settled(q), float) / whole
    if q is not None and not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError(f"quantiles must lie between 0 and {whole}")
    ordered: list[Row] = []

    def keep(row: Row) -> float:
        ordered.append(_in_order([x for x in row if x == x] if skips_nan else row)[0])
        return 0.0

    shape = np.shape(along(a, axis, keepdims, keep, np.float64))
    found = (_between(row, share) for share in shares.ravel().tolist() for row in ordered)
    return built(shares.shape + shape, np.float64, found)


def _median(skips_nan: bool, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _quantile(skips_nan, 1, a, None, axis, keepdims=keepdims)


for _prefix in ("", "nan"):
    ordering(f"{_prefix}median")(partial(_median, bool(_prefix)))
    ordering(f"{_prefix}quantile")(partial(_quantile, bool(_prefix), 1))
    ordering(f"{_prefix}percentile")(partial(_quantile, bool(_prefix), 100))


@ordering("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (as_array(part) * 1.0 for part in (x, xp, fp))
    line = built(np.shape(x), np.float64, np.ravel(interpolation.interp(x, xp, fp)))
    line = line if left is None else where(x < xp[0], left, line)
    return line if right is None else where(x > xp[-1], right, line)
