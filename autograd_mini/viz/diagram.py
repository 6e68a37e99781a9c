"""A recorded computation as cards and arrows, with the numbers that it saw."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from math import isfinite

from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.diagnosis import why_nan
from autograd_mini.engine.op import Op
from autograd_mini.nn.activations import NAMED
from autograd_mini.viz import formulas
from autograd_mini.viz.formulas import DIGITS, Formula, summary

MAX_EDGES = 3_000_000
_KINDS = {
    table.variable: "input",
    table.constant: "input",
    table.weight: "parameter",
    table.bias: "parameter",
}


@dataclass(eq=False, slots=True)
class Arrow:
    """From a result back to one of its inputs."""

    source: Card
    slope: float | None
    """None between folded parts, where no one number says it."""
    taken: bool
    position: int | None = None


@dataclass(eq=False, slots=True)
class Card:
    name: str
    kind: str
    """One of "input", "parameter", "op", or "group" for a folded part."""
    values: list[float]
    gradients: list[float]
    reached: bool
    node: Value | None = None
    operands: list[Card | float] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    caption: str = ""
    """What stands in place of the formula on a card that has no node."""
    problem: str = ""
    operand_digits: int = DIGITS
    value_digits: int = DIGITS

    @property
    def op(self) -> Op | None:
        return graph.operation(self.node) if self.node is not None and self.node.inputs else None

    def _operand_names(self) -> list[Formula]:
        return [
            formulas.name(x.name)
            if isinstance(x, Card)
            else formulas.number(x, self.operand_digits)
            for x in self.operands
        ]

    def value_text(self) -> str:
        return summary(self.values, self.value_digits)

    def title(self) -> str:
        if self.op is None:
            return self.caption or self.name
        return f"{self.name} = {formulas.written(self.op, self._operand_names()).text}"

    def slope_formulas(self) -> list[Formula | None]:
        """For each arrow, its local derivative in the user's names."""
        if self.node is None or not self.arrows:
            return [None] * len(self.arrows)
        slopes = formulas.slopes(self.node, self._operand_names(), formulas.name(self.name))
        return [None if a.position is None else slopes[a.position] for a in self.arrows]


@dataclass(frozen=True)
class Diagram:
    cards: list[Card]
    """Inputs first; the root is last."""
    notes: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        return len(self.cards), sum(len(card.arrows) for card in self.cards)


def record(root: Value, start: Value | None = None) -> Diagram:
    """A card for each node, or for those between `start` and the root. No `.grad` changes."""
    if not isinstance(root, Value):
        raise TypeError(
            f"expected the Value that you computed, not a {type(root).__name__}; for several, "
            "pass ag.sum(values), and for a model, use viz.network"
        )
    adjoint = graph.adjoints(root)
    if sum(len(node.inputs) for node in adjoint) > MAX_EDGES:
        raise ValueError(
            f"the graph has more than {MAX_EDGES:,} edges; show the loss of fewer rows"
        )
    if start is not None and not (isinstance(start, Value) and start in adjoint):
        raise ValueError("start must be one of the Values from which the root was computed")
    recorder = _Recorder(adjoint, root)
    for node in adjoint:
        if node.inputs:
            recorder.add_op(node)
    if not root.inputs:
        recorder.card_of(root, root.data)
    cards = recorder.cards
    if not all(isfinite(c.values[0]) and isfinite(c.gradients[0]) for c in cards) and (
        origin := why_nan(root)
    ):
        recorder.by_node[origin.node].problem = str(origin)
    if start is None:
        return Diagram(cards)
    if start not in recorder.by_node:
        raise ValueError("start is a constant, which has no card; make it a Value")
    return _between(recorder.by_node[start], cards)


def _between(first: Card, cards: list[Card]) -> Diagram:
    kept = {first: None}
    for card in cards:
        card.arrows = [arrow for arrow in card.arrows if arrow.source in kept]
        if card.arrows:
            kept[card] = None
    return Diagram(
        list(kept), (f"Only the paths from {first.name} to {cards[-1].name} are shown.",)
    )


class _Recorder:
    def __init__(self, adjoint: dict[Value, float], root: Value) -> None:
        self.adjoint, self.root = adjoint, root
        self.cards: list[Card] = []
        self.by_node: dict[Value, Card] = {}
        self.rewritten: dict[tuple[Value, str], Card] = {}
        self.versions: Counter[Value] = Counter()
        self.repeats: Counter[str] = Counter()
        taken = {str(node.label) for node in adjoint}
        self.fresh_names = (name for n in count(1) if (name := f"v{n}") not in taken)
        self.root_name = None if "out" in taken else "out"

    def add_op(self, node: Value) -> None:
        operands: list[Card | float] = []
        arrows, parts = [], 0.0
        for position, (source, slope, taken) in enumerate(graph.local_derivatives(node)):
            seen = graph.recorded(node)[position]
            parts += abs(seen * slope) if taken and slope == slope else 0
            if graph.operation(source) is table.constant and not source.label:
                operands.append(seen)
                continue
            card = self.card_of(source, seen)
            operands.append(card)
            arrows.append(Arrow(card, slope, taken, position))
            if card.node is None and taken and self.adjoint[node] is not graph.UNREACHED:
                card.gradients[0] += self.adjoint[node] * slope
                card.reached = True
        card = self._add(node, "op", graph.recorded(node)[-1], self._neuron_name(node, operands))
        card.operands, card.arrows = operands, arrows
        card.operand_digits = formulas.digits_needed(parts, graph.recorded(node)[-1])
        for arrow in arrows if card.operand_digits > DIGITS else ():
            arrow.source.value_digits = max(arrow.source.value_digits, card.operand_digits)

    def card_of(self, node: Value, seen: float) -> Card:
        card = self.by_node.get(node)
        if card is None:
            return self._add(node, _KINDS[graph.operation(node)], seen, None)
        if card.values[0] is seen or card.values[0].hex() == seen.hex():
            return card
        # .data was written between two uses, so each number gets a card of its own.
        key = node, seen.hex()
        if key not in self.rewritten:
            self.versions[node] += 1
            primes = self.versions[node]
            name = card.name + ("′" * primes if primes < 4 else f"′{primes}")
            later = Card(name, "op", [seen], [0.0], False, arrows=[Arrow(card, 1.0, True)])
            later.caption = f"{name}: {card.name} after a write to .data"
            self.cards.append(later)
            self.rewritten[key] = later
        return self.rewritten[key]

    def _add(self, node: Value, kind: str, value: float, suggested: str | None) -> Card:
        name = "" if node.label is None else str(node.label)
        if not name or kind == "parameter" or graph.operation(node) is table.constant:
            # The library's own names come again in every row of a batch, and in every network.
            if own := name or suggested:
                self.repeats[own] += 1
                name = own if self.repeats[own] == 1 else f"{own}#{self.repeats[own]}"
            else:
                name = (node is self.root and self.root_name) or next(self.fresh_names)
        gradient = self.adjoint[node]
        card = Card(name, kind, [value], [gradient], gradient is not graph.UNREACHED, node)
        self.cards.append(card)
        self.by_node[node] = card
        return card

    @staticmethod
    def _neuron_name(node: Value, operands: list[Card | float]) -> str | None:
        """z1[2] for the weighted sum whose bias is b1[2], and a1[2] for its activation."""
        if is_neuron(node):
            place = re.fullmatch(r"b(\d*(\[\d+\])?)", str(node.inputs[-1].label))
            return place and f"z{place[1]}"
        first = operands[0]
        if isinstance(first, Card) and is_neuron(first.node) and node.op in NAMED:
            place = re.match(r"z(\d*(\[\d+\])?)", first.name)
            return place and f"a{place[1]}"
        return None


def is_neuron(node: Value | None) -> bool:
    return (
        node is not None
        and graph.operation(node) is table.dot
        and graph.operation(node.inputs[-1]) is table.bias
    )
