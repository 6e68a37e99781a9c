"""The forward and backward pass as a list of steps, each with its line of arithmetic."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from autograd_mini.engine import Value
from autograd_mini.viz import formulas
from autograd_mini.viz.diagram import Arrow, Card, Diagram, record
from autograd_mini.viz.formulas import ATOM, PRODUCT, Formula, digits
from autograd_mini.viz.picture import summary


@dataclass(frozen=True)
class Step:
    line: str
    card: Card
    """The card that gets its value, or whose gradient grows."""
    arrows: tuple[Arrow, ...]
    gradients: list[float] | None = None
    """The card's gradient so far; None in the forward pass."""


def steps(root: Value, *, start: Value | None = None) -> str:
    """Every step of the forward pass, then of the backward pass, one to a line."""
    diagram = record(root, start)
    cards = diagram.cards
    results = [
        f"{_derivative(cards[-1], card)} = {summary(card.gradients)}"
        for card in cards
        if card.kind != "op"
    ]
    sections = {
        "Forward": [step.line for step in forward(diagram)],
        "Backward": [step.line for step in backward(diagram)],
        "Gradients": results,
        "Not finite": [card.problem for card in cards if card.problem],
    }
    return "\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)


def forward(diagram: Diagram) -> Iterator[Step]:
    for card in sorted(diagram.cards, key=lambda card: card.kind in ("op", "group")):
        parts = [card.title().replace("\n", ", ") if card.caption else card.title()]
        if card.node is not None and card.op:
            numbers = [formulas.number(x) for x in card.node._seen[:-1]]
            parts.append(formulas.written(card.op, numbers).text)
        parts.append(summary(card.values))
        line = f"{parts[0]}: {parts[1]}" if card.caption else " = ".join(dict.fromkeys(parts))
        yield Step(line, card, tuple(card.arrows))


def backward(diagram: Diagram) -> Iterator[Step]:
    root = diagram.cards[-1]
    yield Step(f"{_derivative(root, root)} = 1", root, (), [1.0])
    remaining = Counter(arrow.source for card in diagram.cards for arrow in card.arrows)
    totals: dict[Card, float] = {}
    for card in reversed(diagram.cards):
        for arrow, formula in zip(card.arrows, card.slope_formulas(), strict=True):
            source = arrow.source
            remaining[source] -= 1
            ours, upstream = _derivative(root, source), _derivative(root, card)
            if not (arrow.taken and card.reached):
                line = f"{ours} gets nothing from {card.name}: the branch was not taken"
            elif arrow.slope is None:
                line = f"{ours} += what flows back through {card.name}, along many edges"
            else:
                formula = formula or Formula(_derivative(card, source))
                amount = card.gradients[0] * arrow.slope
                line = (
                    f"{ours} += {upstream} × {formula.within(PRODUCT)} = "
                    f"{digits(card.gradients[0])} × {formulas.number(arrow.slope).within(ATOM)}"
                    f" = {digits(amount)}"
                )
                line += (
                    f", which makes {digits(totals[source] + amount)}" if source in totals else ""
                )
                totals[source] = totals.get(source, 0.0) + amount
            so_far = [totals.get(source, 0.0)] if remaining[source] else source.gradients
            yield Step(line, source, (arrow,), so_far)


def _derivative(of: Card, by: Card) -> str:
    return f"∂{formulas.name(of.name).within(ATOM)}/∂{formulas.name(by.name).within(ATOM)}"
