"""The page's scenes: the whole graph, and the insides of as many folded cards as fit."""

import heapq
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count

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
    """The program's parts come first, all the way down; then their repeats, and other cards."""
    scenes = [Scene(whole, "The whole graph")]
    waiting: list[tuple[int, int, int, int, Card]] = []
    order = count()

    def offer(number: int, repeats: int, depth: int) -> None:
        seen: set[Hashable] = set()
        for card in scenes[number].diagram.cards:
            if card.kind == "group" and len(card.members) > 1:
                delay = (card.part in seen) + (card.part is None)
                heapq.heappush(waiting, (repeats + delay, depth, next(order), number, card))
                seen.add(card.part)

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
