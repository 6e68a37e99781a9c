"""Replacing groups of cards by one card each, with arrows that still obey the chain rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from autograd_mini.viz.diagram import Arrow, Card, is_neuron


@dataclass(eq=False)
class Group:
    """Cards that are shown as one. `describe` gives its name and its caption."""

    describe: Callable[[list[Card]], tuple[str, str]]


Partition = dict[Card, Group]


def merge(cards: list[Card], partition: Partition) -> list[Card]:
    """A card that is in no group stays as it is. Arrows to cards not listed are dropped."""
    group_of: dict[Card, object] = {card: partition.get(card, card) for card in cards}
    members: dict[object, list[Card]] = {}
    for card, group in group_of.items():
        members[group] = members.pop(group, [])  # A group stands where its last member did.
        members[group].append(card)
    read_outside = {cards[-1]} | {
        arrow.source
        for card in cards
        for arrow in card.arrows
        if group_of.get(arrow.source) is not group_of[card]
    }
    results = {group: [c for c in held if c in read_outside] for group, held in members.items()}
    merged = {group: _card_for(held, results[group], partition) for group, held in members.items()}
    for group, card in merged.items():
        has_one = [len(results.get(group_of.get(arrow.source), [])) == 1 for arrow in card.arrows]
        if card.kind == "op" and all(has_one):
            card.arrows = [replace(a, source=merged[group_of[a.source]]) for a in card.arrows]
            continue
        card.arrows = []
        for source, (slope, taken) in _slopes_out(members[group], results[group], group_of).items():
            is_one_number = len(results[group]) == len(results[source]) == 1
            card.arrows.append(Arrow(merged[source], slope if is_one_number else None, taken))
    return _inputs_first(list(merged.values()))


def _card_for(held: list[Card], results: list[Card], partition: Partition) -> Card:
    if len(held) == 1 and not (is_neuron(held[0].node) and held[0] in partition):
        return replace(held[0])
    name, caption = partition[held[0]].describe(held)
    return Card(
        name,
        "group" if held[0].kind == "op" else held[0].kind,
        [card.values[0] for card in results],
        [card.gradients[0] for card in results],
        any(card.reached for card in held),
        caption=caption,
        problem=next((card.problem for card in held if card.problem), ""),
    )


def _inputs_first(cards: list[Card]) -> list[Card]:
    """Groups can form a cycle, as a layer used twice does; then the earliest goes first."""
    waiting, root, order = dict.fromkeys(cards[:-1]), cards[-1], []
    while waiting:
        ready = (c for c in waiting if not any(arrow.source in waiting for arrow in c.arrows))
        order.append(next(ready, next(iter(waiting))))
        del waiting[order[-1]]
    return [*order, root]


def _slopes_out(
    held: list[Card], results: list[Card], group_of: dict[Card, object]
) -> dict[object, tuple[float, bool]]:
    """For each group that this one reads: the chain rule to it, and whether a path is taken."""
    inner = dict.fromkeys(results, 1.0)
    slopes: dict[object, tuple[float, bool]] = {}
    for card in reversed(held):
        for arrow in card.arrows:
            source = group_of.get(arrow.source)
            is_taken = arrow.taken and card in inner
            amount = inner[card] * (arrow.slope or 0.0) if is_taken else 0.0
            if source is group_of[card]:
                if is_taken:
                    inner[arrow.source] = inner.get(arrow.source, 0.0) + amount
            elif source is not None:
                total, was_taken = slopes.get(source, (0.0, False))
                slopes[source] = total + amount, was_taken or is_taken
    return slopes
