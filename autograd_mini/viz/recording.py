"""A recorded computation as a diagram: a card for each node, with the numbers that it saw."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import count
from math import isclose, isnan
from typing import Any

from autograd_mini.arrays.inspection import gradient_of
from autograd_mini.engine import Value, graph, table
from autograd_mini.nn.activations import NAMED
from autograd_mini.viz import blocks, calls, formulas, origins
from autograd_mini.viz.arrays import Grid
from autograd_mini.viz.diagram import Arrow, Card, Diagram
from autograd_mini.viz.formulas import DIGITS, digits

MAX_EDGES = 3_000_000


def record(root: Value, start: Value | None = None, note: str | None = None) -> Diagram:
    """A card for each node, or for those between `start` and the root. No `.grad` changes."""
    if not isinstance(root, Value):
        advice = (
            "neither .data nor the result of a compiled step has a graph, so compute it again"
            if isinstance(root, float)
            else "it comes first. For several, pass ag.sum(values); for a model, use viz.network"
        )
        raise TypeError(
            f"expected the Value that you computed, not a {type(root).__name__}; {advice}"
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
        if node.inputs and graph.operation(node).has_arrays:
            recorder.add_array_op(node)
        elif node.inputs:
            recorder.add_op(node)
    recorder.add_shares()
    if not root.inputs:
        recorder.card_of(root, root.data)
    cards = recorder.cards
    calls.mark(cards)
    blocks.mark(cards)
    origins.mark(cards, adjoint)
    notes: tuple[str, ...] = () if note is None else (str(note),)
    if recorder.has_leftovers:
        notes += ("Not shown: what an earlier pass left in .grad. zero_grad() clears it.",)
    if start is None:
        return Diagram(cards, cards[-1].name, notes)
    if start not in recorder.by_node:
        raise ValueError("start is a constant, which has no card; make it a Value")
    return _between(recorder.by_node[start], cards, notes)


def _between(first: Card, cards: list[Card], notes: tuple[str, ...]) -> Diagram:
    kept = {first: None}
    for card in cards:
        card.arrows = [arrow for arrow in card.arrows if arrow.source in kept]
        if card.arrows:
            kept[card] = None
    root = cards[-1].name
    return Diagram(
        list(kept), root, (*notes, f"Only the paths from {first.name} to {root} are shown.")
    )


class _Recorder:
    def __init__(self, adjoint: dict[Value, Any], root: Value) -> None:
        self.adjoint, self.root = adjoint, root
        self.cards: list[Card] = []
        self.by_node: dict[Value, Card] = {}
        self.rewritten: dict[tuple[Value, str], Card] = {}
        self.versions: Counter[Value] = Counter()
        self.repeats: Counter[str] = Counter()
        taken = {str(node.label) for node in adjoint}
        self.fresh_names = (name for n in count(1) if (name := f"v{n}") not in taken)
        self.data_names = (name for n in count(1) if (name := f"data{n}") not in taken)
        self.numbered = _numbered_layers(adjoint, taken)
        self.has_leftovers = False
        self.root_name = None if "out" in taken else "out"

    def add_op(self, node: Value) -> None:
        operands: list[Card | float] = []
        arrows, parts = [], 0.0
        seen, upstream = graph.recorded(node), self.adjoint[node]
        for position, (source, slope, taken) in enumerate(graph.local_derivatives(node)):
            number = seen[position]
            parts += abs(number * slope) if taken and slope == slope else 0
            if graph.operation(source) is table.constant and not source.label:
                operands.append(number)
                continue
            card = self.card_of(source, number)
            operands.append(card)
            arrows.append(Arrow(card, slope, taken, position))
            if card.node is None and taken and upstream is not graph.UNREACHED:
                card.gradients[0] += upstream * slope
                card.reached = True
        card = self._add(node, seen[-1])
        card.op, card.operands, card.arrows = graph.operation(node), operands, arrows
        card.name = card.name or self._name(node, _suggested_name(card))
        card.operand_digits = formulas.digits_needed(parts, seen[-1])
        for arrow in arrows if card.operand_digits > DIGITS else ():
            arrow.source.value_digits = max(arrow.source.value_digits, card.operand_digits)

    def add_array_op(self, node: Value) -> None:
        *inputs, out = graph.recorded(node)
        operands = [
            x
            if graph.operation(source) is table.constant and not source.label
            else self.card_of(source, x)
            for source, x in zip(node.inputs, inputs, strict=True)
        ]
        card = self._add(node, out)
        card.op, card.operands, card.name = (
            graph.operation(node),
            operands,
            card.name or self._name(node, None),
        )
        positions = {x: i for i, x in enumerate(operands) if isinstance(x, Card)}
        card.arrows = [Arrow(x, None, False, i) for x, i in positions.items()]

    def add_shares(self) -> None:
        """In the order of the backward pass, so that each array's gradients so far are known."""
        totals: dict[Card, Any] = {}
        for card in reversed(self.cards):
            totals.pop(card, None)
            if card.node is None or not card.op or not card.op.has_arrays:
                continue
            shares = graph.shares(card.node, self.adjoint)
            for arrow in card.arrows:
                source, node = arrow.source, card.node.inputs[arrow.position or 0]
                arrow.taken, share = node in shares, gradient_of(node, shares.pop(node, 0.0))
                arrow.share = source.grid.digest(share) if source.grid else [float(share)]
                if source.grid:
                    totals[source] = totals.get(source, 0.0) + share
                    arrow.total = source.grid.digest(totals[source])

    def card_of(self, node: Value, seen: Any) -> Card:
        card = self.by_node.get(node)
        if card is None and graph.is_array(node):
            card = self._add(node, seen)
            card.kind, card.is_data = "input", not graph.varies(node)
            card.name = next(self.data_names)
        if card is None:
            return self._add_leaf(node, seen)
        if card.grid or card.values[0] is seen or card.values[0].hex() == seen.hex():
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

    def _add(self, node: Value, value: Any) -> Card:
        gradient, name = self.adjoint[node], "" if node.label is None else str(node.label)
        card = Card(name, "op", [value], [gradient], gradient is not graph.UNREACHED, node)
        if graph.is_array(node):
            card.grid = Grid.of(gradients := gradient_of(node, gradient))
            card.values, card.gradients = card.grid.digest(value), card.grid.digest(gradients)
        self.cards.append(card)
        self.by_node[node] = card
        return card

    def _add_leaf(self, node: Value, value: float) -> Card:
        card, role = self._add(node, value), graph.operation(node)
        card.kind = "parameter" if role in (table.weight, table.bias) else "input"
        card.is_data = role is table.constant
        if role is not table.variable or not card.name:
            card.name = self._name(node, self.numbered.get(node, card.name))
        held, given = node.grad, card.gradients[0]
        is_same = isclose(held, given, rel_tol=1e-9) or (isnan(held) and isnan(given))
        if not held or is_same or card.is_data:
            return card
        if not self.root.grad:  # No backward() from here yet, so nothing has been forgotten.
            self.has_leftovers = True
        else:
            card.remarks = (
                f"{card.name}.grad holds {digits(held)}, but this pass gives {digits(given)}. "
                "backward() adds to .grad: was zero_grad() forgotten?",
            )
        return card

    def _name(self, node: Value, own: str | None) -> str:
        if not own:
            return (node is self.root and self.root_name) or next(self.fresh_names)
        # The library's own names come again in every row of a batch, and in every network.
        self.repeats[own] += 1
        return own if self.repeats[own] == 1 else f"{own}#{self.repeats[own]}"


def _numbered_layers(nodes: Iterable[Value], taken: set[str]) -> dict[Value, str]:
    """A `Layer` outside an MLP labels its weights w[i,j]. Of several, make these w1[i,j] and on."""
    weights = (node for node in nodes if graph.operation(node) in (table.weight, table.bias))
    layers: list[dict[str, Value]] = []
    for node in sorted(weights, key=graph.serial):
        if re.fullmatch(r"w\[\d+,\d+\]|b\[\d+\]", label := str(node.label)):
            if not layers or label in layers[-1]:
                layers.append({})
            layers[-1][label] = node
    numbers = (n for n in count(1) if f"w{n}[1,1]" not in taken)
    return {
        node: f"{label[0]}{number}{label[1:]}"
        for layer, number in zip(layers if len(layers) > 1 else [], numbers, strict=False)
        for label, node in layer.items()
    }


def _suggested_name(card: Card) -> str | None:
    """z1[2] for the weighted sum whose bias is b1[2], a1[2] for its activation, or x > 0."""
    first, last = card.operands[0], card.operands[-1]
    if card.is_condition:
        return card.formula()
    if card.is_weighted_sum and isinstance(last, Card):
        place = re.fullmatch(r"b(\d*(\[\d+\])?)(#\d+)?", last.name)
        return place and f"z{place[1]}"
    if isinstance(first, Card) and first.is_weighted_sum and card.op and card.op.name in NAMED:
        place = re.match(r"z(\d*(\[\d+\])?)", first.name)
        return place and f"a{place[1]}"
    return None
