"""The single nodes behind a folded page, so that any weight can be asked for its gradient."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable

from autograd_mini.viz import document
from autograd_mini.viz.diagram import Arrow, Card, Diagram, Edge, carried, is_live
from autograd_mini.viz.heat import size

_MOST_EDGES = 40_000


class Trail:
    """Each node's uses. Past a limit, only the largest uses of the nodes that can be clicked."""

    def __init__(self, full: Diagram, rows: dict[Card, int], clickable: Iterable[Card]) -> None:
        self.rows, singles = rows, full.cards
        self.uses: defaultdict[Card, list[Edge]] = defaultdict(list)
        self.blocked: Counter[Card] = Counter()
        for card in singles:
            for arrow in card.arrows:
                if is_live((card, arrow)):
                    self.uses[arrow.source].append((card, arrow))
                else:
                    self.blocked[arrow.source] += 1
        self.counts = {card: len(uses) for card, uses in self.uses.items()}
        self.is_whole = sum(self.counts.values()) <= _MOST_EDGES
        if not self.is_whole:
            nodes = {card.node for card in clickable}
            wanted = [card for card in singles if card.node in nodes]
            most = max(2, _MOST_EDGES // 2 // max(1, len(wanted)))
            self.uses = defaultdict(list, {c: _largest(self.uses[c], most) for c in wanted})
            kept = {*wanted, *(user for uses in self.uses.values() for user, _ in uses)}
            singles = [card for card in singles if card in kept]
        self.number = {card: i for i, card in enumerate(singles)}
        self.by_node = {c.node: i for c, i in self.number.items() if c.node is not None}

    def data(self) -> dict[str, object]:
        """A node is [name, gradient, place, live uses, other uses, user, slope, user, slope, …]."""
        places = {"": 0}
        nodes = [
            [
                card.name,
                document.number(card.gradients[0], 10),
                places.setdefault(self._place(card), len(places)),
                self.counts.get(card, 0),
                self.blocked[card],
                *(x for user, arrow in self.uses[card] for x in (self.number[user], _slope(arrow))),
            ]
            for card in self.number
        ]
        return {"nodes": nodes, "places": list(places), "isWhole": self.is_whole}

    def _place(self, card: Card) -> str:
        """Such as "row 3", or "attention, step 2"."""
        parts = [f"row {self.rows[card]}"] if card in self.rows else []
        parts += [call.name for call in card.calls if call.name]
        if step := max((call.step for call in card.calls if call.is_recurrent), default=0):
            parts.append(f"step {step}")
        return ", ".join(parts)


def _slope(arrow: Arrow) -> object:
    """A node of arrays has none, so its share stands there, in a list."""
    number = document.number(arrow.share[0] if arrow.share else arrow.slope or 0.0, 10)
    return [number] if arrow.share else number


def _largest(uses: list[Edge], most: int) -> list[Edge]:
    kept = heapq.nlargest(most, range(len(uses)), key=lambda i: size(carried(uses[i])))
    return [uses[i] for i in sorted(kept)]
