"""Replacing sets of cards by one card each, with arrows that still obey the chain rule."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from autograd_mini.viz import batches, captions
from autograd_mini.viz.diagram import Arrow, Call, Card, Diagram, Edge


@dataclass(eq=False)
class Fold:
    """Cards that are shown as one."""

    describe: captions.Describe
    kind: Hashable = None
    """That of its calls, if it is made of calls."""


Partition = dict[Card, Fold]


def merge(diagram: Diagram, partition: Partition) -> Diagram:
    """A card that is in no fold stays as it is."""
    cards = diagram.cards
    fold_of: dict[Card, object] = {card: partition.get(card, card) for card in cards}
    members: dict[object, list[Card]] = {}
    for card, fold in fold_of.items():
        members[fold] = members.pop(fold, [])  # A fold stands where its last member did.
        members[fold].append(card)
    read_outside = {cards[-1]} | {
        arrow.source
        for card in cards
        for arrow in card.arrows
        if fold_of[arrow.source] is not fold_of[card]
    }
    results = {fold: [c for c in held if c in read_outside] for fold, held in members.items()}
    repeats = [held for fold, held in members.items() if len(results[fold]) > 1]
    rows = {} if diagram.is_part else batches.rows_of([*repeats])
    merged = {f: _card_for(held, results[f], partition, rows) for f, held in members.items()}
    for fold, card in merged.items():
        if card.kind == "op" and all(len(results[fold_of[a.source]]) == 1 for a in card.arrows):
            card.arrows = [
                replace(a, source=merged[fold_of[a.source]], edges=[(members[fold][0], a)])
                for a in card.arrows
            ]
            continue
        card.arrows = []
        for source, (slope, taken, edges) in _ways_out(members[fold], results[fold], fold_of):
            is_one_number = len(results[fold]) == len(results[source]) == 1
            is_one_number &= not any(member.op and member.op.has_arrays for member in members[fold])
            card.arrows.append(
                Arrow(merged[source], slope if is_one_number else None, taken, edges=edges)
            )
    order = _inputs_first(list(merged.values()))
    return replace(diagram, cards=order, rows=rows, worked_row=batches.worked_row(rows))


def _card_for(
    held: list[Card], results: list[Card], partition: Partition, rows: captions.Rows
) -> Card:
    first, fold = held[0], partition.get(held[0])
    if fold is None or (len(held) == 1 and fold.kind is None):
        return replace(first, members=(first,), results=(first,))
    name, caption = fold.describe(held, rows)
    return Card(
        results[0].name if len(results) == 1 else name,
        first.kind if first.is_leaf else "group",
        [x for card in results for x in card.values],
        [x for card in results for x in card.gradients],
        any(card.reached for card in held),
        caption=caption,
        problem=captions.problem(held, rows),
        remarks=captions.remarks(held, results, rows),
        calls=_around(held, fold),
        is_data=all(card.is_data for card in held),
        is_share=first.is_share,
        part=fold.kind,
        members=tuple(held),
        results=tuple(results),
    )


def _around(held: list[Card], fold: Fold) -> tuple[Call, ...]:
    """The calls that hold the whole fold. The first row's stands for those of all the rows."""
    around = []
    for same in zip(*{card.calls: None for card in held}, strict=False):
        if same[0].kind == fold.kind or any(call.kind != same[0].kind for call in same):
            break
        if same[0].is_recurrent and len(set(same)) > 1:
            break
        around.append(same[0])
    return tuple(around)


def _inputs_first(cards: list[Card]) -> list[Card]:
    """Groups can form a cycle, as a layer used twice does; then the earliest goes first."""
    waiting, root, order = dict.fromkeys(cards[:-1]), cards[-1], []
    while waiting:
        ready = (c for c in waiting if not any(arrow.source in waiting for arrow in c.arrows))
        order.append(next(ready, next(iter(waiting))))
        del waiting[order[-1]]
    return [*order, root]


def _ways_out(
    held: list[Card], results: list[Card], fold_of: dict[Card, object]
) -> list[tuple[object, tuple[float, bool, list[Edge]]]]:
    """For each fold that it reads: the chain rule to it, whether that is taken, and the edges."""
    inner = dict.fromkeys(results, 1.0)
    ways: dict[object, tuple[float, bool, list[Edge]]] = {}
    for card in reversed(held):
        for arrow in card.arrows:
            source = fold_of[arrow.source]
            is_taken = arrow.taken and card in inner
            amount = inner[card] * (arrow.slope or 0.0) if is_taken else 0.0
            if source is not fold_of[card]:
                total, was_taken, edges = ways.get(source, (0.0, False, []))
                edges.append((card, arrow))
                ways[source] = total + amount, was_taken or is_taken, edges
            elif is_taken:
                inner[arrow.source] = inner.get(arrow.source, 0.0) + amount
    for _, _, edges in ways.values():
        edges.reverse()
    return list(ways.items())
