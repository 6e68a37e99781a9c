"""The page's scenes: the whole graph, and the insides of as many folded cards as fit."""

import heapq
from dataclasses import dataclass, field
from itertools import count

from autograd_mini.engine import table
from autograd_mini.viz.diagram import Card, Diagram
from autograd_mini.viz.folding import folded
from autograd_mini.viz.opening import inside

_COMFORTABLE_CARDS = 40
_MOST_CARDS = 900
_MOST_MEMBERS = 400_000  # Each opening goes through its members once more.


@dataclass(eq=False)
class Scene:
    diagram: Diagram
    title: str
    parent: int | None = None
    opens: dict[Card, int] = field(default_factory=dict)


def scenes_of(whole: Diagram) -> list[Scene]:
    """The program's parts come first, all the way down; then their repeats, and other cards.

    Of a part's runs, the middle one counts as the part, since the first is often a trivial one.
    Mere sums and products come last.
    """
    scenes = [Scene(whole, "The whole graph")]
    waiting: list[tuple[int, int, int, int, Card]] = []
    order = count()

    def offer(number: int, repeats: int, depth: int) -> None:
        cards = [
            c for c in scenes[number].diagram.cards if c.kind == "group" and len(c.members) > 1
        ]
        for card in cards:
            runs = [other for other in cards if other.part == card.part]
            delay = (card.part is None or card is not runs[len(runs) // 2]) + (repeats > 0)
            delay += card.part is None and all(x.op in (table.add, table.mul) for x in card.members)
            heapq.heappush(waiting, (repeats + delay, depth, next(order), number, card))

    offer(0, 0, 0)
    cards = members = 0
    while waiting and cards < _MOST_CARDS:
        repeats, depth, _, number, card = heapq.heappop(waiting)
        if members + len(card.members) > _MOST_MEMBERS:
            continue
        part = inside(scenes[number].diagram, card)
        diagram = folded(part, "auto", _COMFORTABLE_CARDS)
        if any(
            len(inner.members) == len(card.members) for inner in diagram.cards if not inner.is_leaf
        ):
            diagram = folded(part, "runs", _COMFORTABLE_CARDS)  # Or it would open onto itself.
        cards, members = cards + len(diagram.cards), members + len(card.members)
        scenes[number].opens[card] = len(scenes)
        scenes.append(Scene(diagram, card.title().partition("\n")[0].partition(":")[0], number))
        offer(len(scenes) - 1, repeats, depth + 1)
    return scenes
