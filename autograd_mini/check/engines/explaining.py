"""The step-through page of a failing program, with a student's numbers beside the right ones."""

from collections.abc import Sequence

from autograd_mini.check.engines.programs import Observed, is_close
from autograd_mini.engine import Value
from autograd_mini.engine.op import OPS
from autograd_mini.engine.value import lift, record
from autograd_mini.viz import document, page, recording
from autograd_mini.viz.diagram import Claim, Diagram
from autograd_mini.viz.formulas import digits


def page_of(nodes: Sequence[Observed], report: str) -> page.Page:
    """The first wrong number is marked: a value if there is one, as gradients rest on values."""
    if not nodes:
        return page.Page(document.of_text(report))
    values: list[Value] = []
    for node in nodes:
        inputs = tuple(values[x[0]] if isinstance(x, list) else lift(x) for x in node.operands)
        values.append(record(OPS[node.op], inputs) if node.op else Value(node.operands[0]))
        values[-1].label = node.name
    diagram, by_value = recording.record(values[-1]), dict(zip(values, nodes, strict=True))
    for card in diagram.cards:
        assert card.node is not None
        theirs = by_value[card.node]
        card.claims = _claim(theirs.data, card.values[0]), _claim(theirs.grad, card.gradients[0])
    _mark_the_first(diagram)
    return page.of_diagram(diagram, "ops", report=report)


def _claim(text: str | None, right: float) -> Claim:
    if text is None:
        return Claim("none", None)
    return Claim(
        digits(float(text), 4 if is_close(float(text), right) else 6), is_close(float(text), right)
    )


def _mark_the_first(diagram: Diagram) -> None:
    forward = [(card, "value", 0) for card in diagram.cards]
    # A gradient is whole once the first of the nodes that use it has passed its share on.
    ready = {a.source: i for i, card in reversed([*enumerate(diagram.cards)]) for a in card.arrows}
    order = sorted(diagram.cards, key=lambda card: -ready.get(card, len(diagram.cards)))
    for card, word, i in *forward, *[(card, "gradient", 1) for card in order]:
        if card.claims and card.claims[i].is_right is False:
            card.mark = f"your first wrong {word}"
            return
