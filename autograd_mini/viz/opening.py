"""The inside of a folded card, as a diagram of its own."""

import operator
from collections import defaultdict
from dataclasses import replace

from autograd_mini.viz.diagram import Arrow, Card, Diagram, carried, is_live


def inside(diagram: Diagram, folded: Card) -> Diagram:
    """Its members; before them, what they read; and after them, one card for all the rest.

    Of a batch, only the worked row is shown.
    """
    members = [card for card in folded.members if diagram.rows.get(card) == diagram.worked_row]
    is_one_row = bool(members) and members[0] in diagram.rows
    members = members if is_one_row else list(folded.members)
    shared = sum(len(set(same)) == 1 for same in zip(*{c.calls for c in members}, strict=False))
    kinds = [call.kind for call in members[0].calls]
    shared = max(shared, kinds.index(folded.part) if folded.part in kinds else 0)
    holder = {member: card for card in diagram.cards for member in card.members}
    own = {card: replace(card, calls=card.calls[shared:]) for card in members}
    read: dict[Card, Card] = {}
    for card, copy in own.items():
        copy.arrows = []
        for arrow in card.arrows:
            source = own.get(arrow.source) or read.get(arrow.source)
            if source is None:
                source = read[arrow.source] = _as_leaf(arrow.source, holder[arrow.source])
            if arrow.source not in own:
                share = arrow.share or [carried((card, arrow))]
                source.gradients = list(map(operator.add, source.gradients, share))
                source.reached |= is_live((card, arrow))
            copy.arrows.append(replace(arrow, source=source))
    cards = [*read.values(), *own.values(), *_rest(diagram, folded, own)]
    row = f"row {diagram.worked_row} of {max(diagram.rows.values())}" if is_one_row else diagram.row
    note = f"{row.capitalize()} alone. " * bool(row) + "A share is what this part gives a gradient."
    return Diagram(cards, diagram.root_name, (note,), is_part=True, row=row)


def _as_leaf(card: Card, holder: Card) -> Card:
    return Card(
        card.name,
        card.kind if card.is_leaf else "input",
        card.values,
        [0.0] * len(card.values),
        False,
        card.node,
        value_digits=card.value_digits,
        grid=card.grid,
        cell=card.cell,
        pool=card.pool if isinstance(card.pool, Card) else holder,
        is_data=card.is_data,
        is_share=True,
    )


def _rest(diagram: Diagram, folded: Card, own: dict[Card, Card]) -> list[Card]:
    """The root, with an arrow to each result whose slope is all that arrives from outside."""
    arriving: defaultdict[Card, float] = defaultdict(float)
    live = set()
    for card in diagram.cards:
        for edge in (e for a in card.arrows if a.source is folded for e in card.edges(a)):
            arriving[edge[1].source] += carried(edge)
            if is_live(edge):
                live.add(edge[1].source)
    root = diagram.cards[-1].members[-1]
    if root in own and not arriving:
        return []
    if root in own:
        arriving[root] = 1.0
        live.add(root)
    arrows = [
        Arrow(own[c], None, c in live, share=c.gradients, total=c.gradients)
        if c.grid
        else Arrow(own[c], arriving[c], c in live)
        for c in own
        if c in arriving
    ]
    caption = f"{diagram.root_name}, by way of the rest"
    return [
        Card(diagram.root_name, "rest", root.values, [1.0], True, arrows=arrows, caption=caption)
    ]
