"""Every place where a NaN or an infinity began, as against those that only pass one on."""

from math import isfinite, isnan
from typing import Any

from autograd_mini.arrays.inspection import origin_in
from autograd_mini.engine import Value, graph
from autograd_mini.engine.diagnosis import Origin
from autograd_mini.viz.diagram import Card, carried, is_live


def mark(cards: list[Card], adjoint: dict[Value, Any]) -> None:
    """Set each origin's `problem`. Branches that were not taken do not count."""
    if all(_is_finite(card.values + card.gradients) for card in cards):
        return
    for card in cards:
        if card.node is None or not card.reached:
            continue
        if card.op is None:
            value = next((x for x in card.values if not isfinite(x)), None)
            card.problem = "" if value is None else f"{card.name} holds {value}"
        elif card.op.has_arrays:
            if all(_is_finite(arrow.source.values) for arrow in card.arrows):
                card.problem = str(origin_in(card.node, adjoint) or "")
        elif problem := _problem(card, inputs := graph.recorded(card.node)[:-1]):
            card.problem = str(Origin(card.node, card.op.name, inputs, problem))
    if not any(card.problem for card in cards):  # Each part is finite, but their sum is not.
        for card in [c for c in cards if not isfinite(c.gradients[0])][-1:]:
            card.problem = f"the gradient of {card.name} overflows as its parts add up"


def _is_finite(numbers: list[float]) -> bool:
    return all(map(isfinite, numbers))


def _problem(card: Card, inputs: tuple[float, ...]) -> str:
    value, live = card.values[0], [arrow for arrow in card.arrows if arrow.taken]
    came_in = [inputs[arrow.position or 0] for arrow in live]
    if not all(map(isfinite, came_in)):  # It is an origin only if it makes matters worse: ∞ − ∞.
        return "is nan" if isnan(value) and not any(map(isnan, came_in)) else ""
    if not isfinite(value):
        return f"is {value}"
    for arrow in live:
        if not isfinite(arrow.slope or 0.0) and not arrow.source.is_data:
            by = f" by input {(arrow.position or 0) + 1}" if len(inputs) > 1 else ""
            return f"has derivative {arrow.slope}{by}"
    edges = [(card, arrow) for arrow in live if not arrow.source.is_data]
    if isfinite(card.gradients[0]) and any(is_live(e) and not isfinite(carried(e)) for e in edges):
        return "makes the gradient overflow on the way back"
    return ""
