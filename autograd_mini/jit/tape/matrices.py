"""Finding matrix products: dots that share a vector, however they were written."""

import operator
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from autograd_mini.arrays.moves import Item
from autograd_mini.engine import table
from autograd_mini.jit import nodes
from autograd_mini.jit.tape.listing import NONE, Ints, Listing

_SMALLEST_PRODUCT = 32
Rows = tuple[int, ...]


@dataclass
class DotGroup:
    """Dots of one vector with lines of weights that lie evenly in memory. All are listing rows."""

    dots: list[int]
    vector: Rows
    lines: list[Ints]
    biases: list[int]
    rectified: Rows = ()
    """If it takes the relu of each dot itself: those rows."""
    has_rectified_vector: bool = False


@dataclass(eq=False)
class _Side:
    """Half of a dot's operands. There is one object for all that are equal."""

    rows: Ints
    address: int
    """Of the first."""
    across: int | None
    """The distance between them, if they lie evenly."""
    born: int
    """The row from which on they are all there."""


class _Dot(NamedTuple):
    address: int
    """Of its first weight."""
    row: int
    weights: _Side
    bias: Rows


class _Likeness(NamedTuple):
    """What the dots of one product have in common."""

    vector: _Side
    across: int
    has_bias: bool
    sweeps_before: int
    """A product runs at its first dot, and a sweep runs back only over what precedes it."""


def find_products(listing: Listing, addresses: Ints, *, has_lanes: bool) -> list[DotGroup]:
    """`addresses` is where each row that can be part of a matrix lies, and NONE for the others."""
    if not (rows := listing.computed(table.dot)):
        return []
    # A number inside an input block is there from the start, whenever its row comes.
    born = np.where(listing.where(Item), 0, np.arange(len(addresses)))
    found = []
    for likeness, dots in _alike(listing, rows, addresses, born).items():
        first, vector = dots[0].row, tuple(likeness.vector.rows.tolist())
        ready = [dot for dot in dots if dot.weights.born < first]
        ready = sorted(dot for dot in ready if not dot.bias or born[dot.bias] < first)
        points = [(dot.address, *map(addresses.item, dot.bias)) for dot in ready]
        for run in _even_runs(points):
            if _is_worth_it(likeness, group := ready[run], has_lanes):
                lines, biases = [d.weights.rows for d in group], [x for d in group for x in d.bias]
                found.append(DotGroup([dot.row for dot in group], vector, lines, biases))
    _fuse_biases(listing, [group for group in found if not group.biases], addresses, born)
    return found


def _fuse_biases(listing: Listing, groups: list[DotGroup], addresses: Ints, born: Ints) -> None:
    """If all that reads a product is the addition of biases that lie evenly, it takes that over."""
    if not groups:
        return
    adds, sweeps = np.array(listing.computed(table.add), int), listing.computed(nodes.SweepOp)
    reader, other = np.full((2, len(addresses)), NONE)
    for own, rest in (listing.first, listing.second), (listing.second, listing.first):
        reader[own[adds]], other[own[adds]] = adds, rest[adds]
    reader[listing.uses() != 1] = NONE
    for group in groups:
        sums, biases = reader[group.dots].tolist(), other[group.dots].tolist()
        is_ready = NONE not in sums and born[biases].max() < min(sums)
        is_one_stretch = bisect(sweeps, min(sums)) == bisect(sweeps, max(sums))
        if is_ready and is_one_stretch and even_step(addresses[biases].tolist()):
            for dot, row, bias in zip(group.dots, sums, biases, strict=True):
                listing.rewrite(row, table.dot, [*listing.operands(dot), bias])
            listing.remove(group.dots)
            group.dots, group.biases = sums, biases


def fuse_relus(listing: Listing, groups: Sequence[DotGroup]) -> None:
    """Where only a relu stands between two products, the first applies it, and the second takes
    it in reverse. Its slope can be told from its result, so the dots need not be stored."""
    uses, is_relu = listing.uses(), listing.where(table.relu) & listing.is_computed
    by_dots = {tuple(group.dots): group for group in groups}
    for second in groups:
        relus = list(second.vector)
        first = is_relu[relus].all() and by_dots.get(tuple(listing.first[relus].tolist()))
        if first and (uses[first.dots] == 1).all() and (uses[relus] == len(second.dots)).all():
            first.rectified, second.has_rectified_vector = second.vector, True


def has_branches(listing: Listing) -> bool:
    return bool(listing.varies[listing.where(table.where)].any())


def _alike(
    listing: Listing, rows: list[int], addresses: Ints, born: Ints
) -> dict[_Likeness, list[_Dot]]:
    @cache
    def side(key: bytes) -> _Side:
        own = np.frombuffer(key, np.int64)
        address = addresses.item(own[0])
        across = None if address == NONE else even_step(addresses[own].tolist())
        return _Side(own, address, across, born[own].max().item() if across else 0)

    def parts(row: int) -> tuple[_Side, _Side, Rows]:
        terms = listing.many[row] if row in listing.many else np.array(listing.operands(row))
        text, half = terms.tobytes(), len(terms) // 2 * terms.itemsize
        return side(text[:half]), side(text[half : 2 * half]), (terms.item(-1),) * (len(terms) % 2)

    rows = [row for row in rows if listing.second[row] != NONE]
    sides = list(map(parts, rows))
    times = Counter(side for left, right, _ in sides for side in (left, right))
    sweeps_before = np.searchsorted(listing.computed(nodes.SweepOp), rows).tolist()
    groups: dict[_Likeness, list[_Dot]] = {}
    for row, (weights, vector, bias), sweeps in zip(rows, sides, sweeps_before, strict=True):
        if bias and addresses[bias] == NONE:
            continue
        if vector.across and (not weights.across or times[weights] > times[vector]):
            weights, vector = vector, weights
        if weights.across:
            likeness = _Likeness(vector, weights.across, bool(bias), sweeps)
            groups.setdefault(likeness, []).append(_Dot(weights.address, row, weights, bias))
    return groups


def _is_worth_it(likeness: _Likeness, dots: Sequence[_Dot], has_lanes: bool) -> bool:
    length, lies_along = len(likeness.vector.rows), likeness.across == 1
    lies_down = has_lanes and even_step([dot.address for dot in dots]) == 1
    # Across lanes, even one long line is spared a copy of its weights in each lane.
    is_long = has_lanes and lies_along and length >= _SMALLEST_PRODUCT // 2
    is_large = len(dots) > 1 and len(dots) * length >= _SMALLEST_PRODUCT
    return (lies_along or lies_down) and (is_long or is_large)


def even_step(addresses: list[int]) -> int | None:
    """The even, positive distance between them, if there is one."""
    step = addresses[1] - addresses[0] if len(addresses) > 1 else 1
    if addresses[0] == NONE or step <= 0:
        return None
    return step if addresses == [*range(addresses[0], addresses[-1] + 1, step)] else None


def _even_runs(points: list[tuple[int, ...]]) -> Iterator[slice]:
    """Cut where the distance from one point to the next changes."""
    gaps = [tuple(map(operator.sub, b, a)) for a, b in pairwise(points)]
    start = 0
    while start < len(points):
        stop = start + 1
        while stop < len(points) and gaps[stop - 1] == gaps[start] and min(gaps[start]) > 0:
            stop += 1
        yield slice(start, stop)
        start = stop
