"""Passes over a listing. Each finds rows that are better done another way, and rewrites them."""

from collections.abc import Callable

import numpy as np

from autograd_mini.engine import table
from autograd_mini.jit.tape.listing import Listing

_SHORTEST_CHAIN = 3


def fuse_sums(listing: Listing) -> None:
    """Turn each chain a + b + c + … into one `sum`, or a `dot` if its terms are products.

    Python's own `sum` leaves such chains.
    """
    is_read_once = listing.is_computed & (listing.uses() == 1)
    is_add = listing.where(table.add) & listing.is_computed
    is_link = is_add & is_read_once
    is_product = listing.where(table.mul) & is_read_once
    is_zero = listing.is_constant & listing.where(table.constant) & (listing.numbers == 0)
    is_continued = np.zeros(len(is_add), bool)
    is_continued[listing.first[is_add]] = True
    ends = below = np.flatnonzero(is_add & ~(is_continued & is_link))
    for _ in range(_SHORTEST_CHAIN - 1):
        below = listing.first[below]
        ends, below = ends[is_link[below]], below[is_link[below]]
    if not len(ends):
        return

    gone: list[int] = []
    first, second = listing.first.tolist(), listing.second.tolist()
    links, products = is_link.tolist(), is_product.tolist()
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
    listing.remove(gone)


PASSES: list[Callable[[Listing], None]] = [fuse_sums]
"""They run in this order on every listing, those of loops' bodies too."""
