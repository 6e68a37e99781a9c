"""The forward and backward pass as a list of steps, each with its line of arithmetic."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from autograd_mini.engine import Value, graph, table
from autograd_mini.viz import formulas
from autograd_mini.viz.diagram import Arrow, Card, Diagram, record
from autograd_mini.viz.formulas import ATOM, PRODUCT, Formula, digits, summary


@dataclass(frozen=True)
class Step:
    line: str
    card: Card
    """The card that gets its value, or whose gradient grows."""
    arrows: tuple[Arrow, ...]
    gradients: list[float] | None = None
    """The card's gradient so far: None in the forward pass, and empty if it is not known."""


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
            numbers = [
                formulas.number(x, card.operand_digits) for x in graph.recorded(card.node)[:-1]
            ]
            parts.append(formulas.written(card.op, numbers).text)
        parts.append(card.value_text())
        line = f"{parts[0]}: {parts[1]}" if card.caption else " = ".join(dict.fromkeys(parts))
        yield Step(line, card, tuple(card.arrows))


def backward(diagram: Diagram) -> Iterator[Step]:
    root = diagram.cards[-1]
    yield Step(f"{_derivative(root, root)} = 1", root, (), [1.0])
    remaining: Counter[Card] = Counter()
    parts: defaultdict[Card, float] = defaultdict(float)
    unknown = set()
    for card in diagram.cards:
        for arrow in card.arrows:
            remaining[arrow.source] += 1
            if arrow.slope is None:
                unknown.add(arrow.source)
            elif arrow.taken and card.reached:
                parts[arrow.source] += abs(card.gradients[0] * arrow.slope)
    totals: dict[Card, float] = {}
    for card in reversed(diagram.cards):
        for arrow, formula in zip(card.arrows, card.slope_formulas(), strict=True):
            source = arrow.source
            line = _derivative(root, source)
            if not (arrow.taken and card.reached):
                line += f" gets nothing from {card.name}: {_why_nothing(card)}"
            elif arrow.slope is None:
                line += f" += what flows back through {card.name}, along many edges"
            else:
                count = formulas.digits_needed(parts[source], source.gradients[0])
                upstream, slope = card.gradients[0], formulas.number(arrow.slope, count)
                formula = formula or Formula(_derivative(card, source))
                line += (
                    f" += {_derivative(root, card)} × {formula.within(PRODUCT)}"
                    f" = {digits(upstream, count)} × {slope.within(ATOM)}"
                    f" = {digits(upstream * arrow.slope, count)}"
                )
                total = totals.get(source, 0.0) + upstream * arrow.slope
                if source in totals and source not in unknown:
                    line += f", which makes {digits(total, count)}"
                totals[source] = total
            remaining[source] -= 1
            so_far = [] if source in unknown else [totals.get(source, 0.0)]
            yield Step(line, source, (arrow,), so_far if remaining[source] else source.gradients)


def _why_nothing(card: Card) -> str:
    if not card.reached:
        return "no gradient came this way"
    return "it is detached" if card.op is table.detach else "the branch was not taken"


def _derivative(of: Card, by: Card) -> str:
    return f"∂{formulas.name(of.name).within(ATOM)}/∂{formulas.name(by.name).within(ATOM)}"
