"""A block of leaves as the cells of a heat map."""

from dataclasses import dataclass
from math import ceil, inf, isfinite

from autograd_mini.viz.diagram import Card

_LONGEST_SIDE, _MOST_CELLS = 65, 1100


@dataclass(frozen=True)
class HeatMap:
    lines: list[list[Card | None]]
    marks: list[str]
    """For each line of a layer, the health of its neuron."""
    is_thinned: bool
    """Whether a cell stands for a patch of leaves, by the one with the largest gradient."""

    @property
    def cells(self) -> list[Card | None]:
        return [leaf for line in self.lines for leaf in line]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.lines), len(self.lines[0])


def heat_map(card: Card) -> HeatMap | None:
    """None unless the card holds one block."""
    places = {leaf: leaf.cell for leaf in card.members if leaf.cell}
    blocks = {block for block, _, _ in places.values()}
    if len(blocks) != 1 or not 1 < len(places) == len(card.members):
        return None
    lines, columns = (sorted({place[k] for place in places.values()}) for k in (1, 2))  # type: ignore[type-var]
    tall, wide = ceil(len(lines) / _LONGEST_SIDE), ceil(len(columns) / _LONGEST_SIDE)
    while (height := ceil(len(lines) / tall)) * (width := ceil(len(columns) / wide)) > _MOST_CELLS:
        tall, wide = (tall + 1, wide) if height > width else (tall, wide + 1)
    down = {line: i // tall for i, line in enumerate(lines)}
    across = {column: j // wide for j, column in enumerate(columns)}
    grid: list[list[Card | None]] = [[None] * width for _ in range(height)]
    for leaf in sorted(places, key=lambda leaf: size(leaf.gradients[0])):
        grid[down[places[leaf][1]]][across[places[leaf][2]]] = leaf
    neurons = blocks.pop().neurons
    marks = [n.health for i, n in enumerate(neurons) if i in down] if tall == 1 else []
    return HeatMap(grid, marks if any(marks) else [], tall * wide > 1)


def size(number: float) -> float:
    """For sorting, with NaN as the largest."""
    return abs(number) if number == number else inf


def shares(numbers: list[float]) -> list[float]:
    """Each number over the largest finite size. What is not finite becomes NaN."""
    peak = max((abs(x) for x in numbers if isfinite(x)), default=0.0) or 1.0
    return [x / peak if isfinite(x) else float("nan") for x in numbers]


def numbers(cells: HeatMap) -> tuple[list[float], list[float]]:
    """The cells' values and their gradients, with 0 where there is no leaf."""
    leaves = cells.cells
    return (
        [leaf.values[0] if leaf else 0.0 for leaf in leaves],
        [leaf.gradients[0] if leaf else 0.0 for leaf in leaves],
    )
