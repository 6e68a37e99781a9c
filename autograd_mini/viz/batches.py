"""Telling the rows of a batch apart, from the shape of the graph alone."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from math import isfinite

from autograd_mini.viz.diagram import Card


def rows_of(repeats: list[Sequence[Card]]) -> dict[Card, int]:
    """The row of each card, given the members of each folded card that has several results.

    Take away the weights, which all rows share, and the sum, where they meet: the graph then
    falls into pieces. The rows are the pieces that one folded card runs through, if they
    have a weight in common. If not, they are only the elements of a vector.
    """
    parent: dict[Hashable, Hashable] = {
        card: card for held in repeats for card in held if card.is_data or not card.is_leaf
    }

    def piece(item: Hashable) -> Hashable:
        while parent.setdefault(item, item) is not item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    cards = [card for card in parent if isinstance(card, Card)]
    for card in cards:
        joined: list[Hashable] = [a.source for a in card.arrows if a.source in parent]
        for other in joined + [call for call in card.calls if call.is_repeated][:1]:
            parent[piece(card)] = piece(other)
    sizes = Counter(map(piece, cards))
    crossed = [dict.fromkeys(piece(c) for c in held if c in parent) for held in repeats]
    pieces = max(crossed, key=lambda each: sum(sizes[p] for p in each), default={})
    number = {p: row for row, p in enumerate(pieces, 1)}
    rows = {card: number[p] for card in cards if (p := piece(card)) in number}
    reads: defaultdict[int, set[Card]] = defaultdict(set)
    for card, row in rows.items():
        reads[row].update(arrow.source for arrow in card.arrows)
    return rows if len(reads) > 1 and set.intersection(*reads.values()) else {}


def worked_row(rows: dict[Card, int]) -> int | None:
    """The first row in which something went wrong, or else the first that has a gradient."""
    troubled = [row for card, row in rows.items() if card.problem or not isfinite(card.values[0])]
    live = [row for card, row in rows.items() if card.gradients[0] and card.is_weighted_sum]
    return min(troubled or live or rows.values(), default=None)
