"""A block of leaves, or an array, as the cells of a heat map."""

from dataclasses import dataclass
from itertools import count
from math import ceil, inf, isfinite

from autograd_mini.viz.arrays import patch
from autograd_mini.viz.diagram import Card


@dataclass(frozen=True)
class HeatMap:
    shape: tuple[int, int]
    places: list[int | None]
    """For each cell, which of the card's numbers it shows."""
    names: list[str | None]
    leaves: list[Card | None]
    """Of a block; an array's cells have no cards of their own."""
    marks: list[str]
    """For each line of a layer, the health of its neuron."""
    is_thinned: bool
    """Whether a cell stands for a patch of numbers, by the one with the largest gradient."""

    def shown(self, numbers: list[float]) -> list[float]:
        """The card's values or its gradients, cell by cell, with 0 where there is none."""
        return [0.0 if place is None else numbers[place] for place in self.places]


def heat_map(card: Card) -> HeatMap | None:
    """None unless the card holds an array, or one block."""
    if grid := card.grid:
        names, numbers = grid.names(card.name), count()
        order = [next(numbers) if name else None for name in names]
        return HeatMap(grid.positions.shape, order, names, [None] * len(names), [], grid.is_thinned)
    places = {leaf: leaf.cell for leaf in card.members if leaf.cell}
    blocks = {block for block, _, _ in places.values()}
    if len(blocks) != 1 or not 1 < len(places) == len(card.members):
        return None
    lines, columns = (sorted({place[k] for place in places.values()}) for k in (1, 2))  # type: ignore[type-var]
    tall, wide = patch(len(lines), len(columns))
    height, width = ceil(len(lines) / tall), ceil(len(columns) / wide)
    down = {line: i // tall for i, line in enumerate(lines)}
    across = {column: j // wide for j, column in enumerate(columns)}
    leaves: list[Card | None] = [None] * (height * width)
    for leaf in sorted(places, key=lambda leaf: size(leaf.gradients[0])):
        leaves[down[places[leaf][1]] * width + across[places[leaf][2]]] = leaf
    neurons, number = blocks.pop().neurons, {leaf: i for i, leaf in enumerate(card.results)}
    marks = [n.health for i, n in enumerate(neurons) if i in down] if tall == 1 else []
    order = [None if leaf is None else number[leaf] for leaf in leaves]
    names = [None if leaf is None else leaf.name for leaf in leaves]
    return HeatMap((height, width), order, names, leaves, marks * any(marks), tall * wide > 1)


def size(number: float) -> float:
    """For sorting, with NaN as the largest."""
    return abs(number) if number == number else inf


def shares(numbers: list[float]) -> list[float]:
    """Each number over the largest finite size. What is not finite becomes NaN."""
    peak = max((abs(x) for x in numbers if isfinite(x)), default=0.0) or 1.0
    return [x / peak if isfinite(x) else float("nan") for x in numbers]
