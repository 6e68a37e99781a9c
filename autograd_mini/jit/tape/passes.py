"""Passes over a listing. Each finds work that is better done whole."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd_mini.engine import table
from autograd_mini.jit import nodes
from autograd_mini.jit.tape.listing import NONE, Listing

_SHORTEST_CHAIN = 3
_SMALLEST_PRODUCT = 32


def fuse_sums(listing: Listing) -> Any:
    """Turn each chain a + b + c + … into one `sum`, or a `dot` if its terms are products.

    Python's own `sum` leaves such chains. Returns which rows are no longer needed.
    """
    is_add = listing.where(table.add) & listing.is_computed
    is_link = is_add & (listing.uses == 1)
    is_product = listing.where(table.mul) & listing.is_computed & (listing.uses == 1)
    is_zero = listing.is_constant & listing.where(table.constant) & (listing.numbers == 0)
    absorbed = np.zeros(len(is_add), bool)
    absorbed[listing.first[is_add]] = True
    ends = np.flatnonzero(is_add & ~(absorbed & is_link))
    below = ends
    for _ in range(_SHORTEST_CHAIN - 1):
        below = listing.first[below]
        ends, below = ends[is_link[below]], below[is_link[below]]

    gone: list[int] = []
    first, second, links, products = (
        array[: len(array) if len(ends) else 0].tolist()
        for array in (listing.first, listing.second, is_link, is_product)
    )
    for end in ends.tolist():
        terms, row = [second[end]], first[end]
        while links[row]:
            gone.append(row)
            terms.append(second[row])
            row = first[row]
        terms += [] if is_zero[row] else [row]
        terms.reverse()
        others = [term for term in terms if not products[term]]
        if len(others) > 1:
            listing.rewrite(end, table.total, terms)
            continue
        pairs = [term for term in terms if products[term]]
        gone += pairs
        sides = [*map(first.__getitem__, pairs), *map(second.__getitem__, pairs)]
        listing.rewrite(end, table.dot, sides + others)
    is_gone = np.zeros(len(is_add), bool)
    is_gone[gone] = True
    return is_gone


@dataclass
class Matrix:
    """Dots of one vector with rows that lie evenly in memory."""

    dots: list[int]
    vector: tuple[int, ...]
    rows: list[tuple[int, ...]]
    biases: list[int]


def find_products(listing: Listing, address: Any, *, any_order: bool) -> list[Matrix]:
    """Dots that share an operand are a matrix product, however they were written.

    `address` is where each row that can be part of a matrix lies, and NONE for the others.
    """
    sides: dict[int, Any] = {}
    for row in listing.computed(table.dot):
        operands = listing.operands(row)
        n = len(operands) // 2
        sides[row] = tuple(operands[:n]), tuple(operands[n : 2 * n]), *operands[2 * n :]
    times = Counter(side for left, right, *_ in sides.values() for side in (left, right))
    sweeps = listing.computed(nodes.SWEEP)
    epochs = np.searchsorted(sweeps, list(sides)).tolist()  # No product may straddle a sweep.
    address = address.tolist() if sides else []
    steps: dict[tuple[int, ...], int | None] = {}

    def across(side: tuple[int, ...]) -> int | None:
        if side not in steps:
            steps[side] = even_step([address[x] for x in side])
        return steps[side]

    groups: dict[Any, list[tuple[int, int, tuple[int, ...], list[int]]]] = {}
    for (row, (left, right, *bias)), epoch in zip(sides.items(), epochs, strict=True):
        if not left or any(address[x] == NONE for x in bias):
            continue
        if across(right) and (not across(left) or times[left] > times[right]):
            left, right = right, left
        if step := across(left):
            key = right, step, len(bias), epoch
            groups.setdefault(key, []).append((address[left[0]], row, left, bias))

    found = []
    for (vector, step, *_), members in groups.items():
        first = min(row for _, row, _, _ in members)
        early = sorted(m for m in members if max((*m[2], *m[3])) < first)
        for run in _even_runs([(m[0], *[address[x] for x in m[3]]) for m in early]):
            _, dots, rows, biases = zip(*early[run], strict=True)
            is_laid_out = step == 1 or (any_order and even_step([m[0] for m in early[run]]) == 1)
            # Across lanes, even one long row is spared a copy of its weights in each lane.
            is_long = any_order and step == 1 and len(vector) >= _SMALLEST_PRODUCT // 2
            is_large = len(dots) > 1 and len(dots) * len(vector) >= _SMALLEST_PRODUCT
            if is_laid_out and (is_long or is_large):
                found.append(Matrix([*dots], vector, [*rows], [x for b in biases for x in b]))
    return found


def even_step(addresses: list[int]) -> int | None:
    """The even, positive distance between them, if there is one."""
    step = addresses[1] - addresses[0] if len(addresses) > 1 else 1
    if addresses[0] == NONE or step <= 0:
        return None
    return step if addresses == [*range(addresses[0], addresses[-1] + 1, step)] else None


def _even_runs(points: list[tuple[int, ...]]) -> Iterator[slice]:
    """Cut where the distance from one point to the next changes."""

    def gap(i: int) -> list[int]:
        return [b - a for a, b in zip(points[i], points[i + 1], strict=True)]

    start = 0
    while start < len(points):
        stop = start + 1
        while stop < len(points) and gap(stop - 1) == gap(start) and min(gap(start)) > 0:
            stop += 1
        yield slice(start, stop)
        start = stop
