"""Passes over a listing. Each finds rows that are better done another way, and rewrites them."""

from collections.abc import Callable

import numpy as np

from autograd_mini.arrays.moves import Item
from autograd_mini.engine import table
from autograd_mini.jit import nodes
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


def fuse_biases(listing: Listing) -> None:
    """Turn a `dot` plus a bias into one `dot`, so that a matrix product can take both. A bias is a
    weight that is read as often as the dot's own are."""
    if not listing.computed(table.dot):
        return
    uses, is_given = listing.uses(), ~listing.is_computed
    is_dot = listing.where(table.dot) & listing.is_computed & (uses == 1)
    is_weight = is_given | (listing.where(Item) & is_given[listing.first])
    is_weight &= listing.varies & ~listing.where(nodes.ARGUMENT)
    is_add = listing.where(table.add) & listing.is_computed & ~listing.is_removed
    for dots, biases in (listing.first, listing.second), (listing.second, listing.first):
        for row in np.flatnonzero(is_add & is_dot[dots] & is_weight[biases]).tolist():
            dot, bias = int(dots[row]), int(biases[row])
            n, has_bias = divmod(len(terms := listing.operands(dot)), 2)
            if not has_bias and uses[bias] in (uses[terms[0]], uses[terms[n]]):
                listing.rewrite(row, table.dot, [*terms, bias])
                listing.remove([dot])
                is_add[row] = False


PASSES: list[Callable[[Listing], None]] = [fuse_sums, fuse_biases]
"""They run in this order on every listing, those of loops' bodies too."""
