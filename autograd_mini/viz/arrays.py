"""A node of arrays as one card: its shape, its formula, and the numbers of its heat map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise, Fold, Product
from autograd_mini.arrays.flows import Floats, shape_of
from autograd_mini.arrays.moves import Gather, Item, Move, Pack
from autograd_mini.arrays.windows import Ints, positions_in
from autograd_mini.engine import Value, graph
from autograd_mini.engine.structure import Shape
from autograd_mini.viz import formulas
from autograd_mini.viz.formulas import ATOM, PRODUCT, Formula, listed

LONGEST_SIDE, MOST_CELLS = 65, 1100
_WRAP = 16


@dataclass(frozen=True, eq=False)
class Grid:
    """Which numbers of an array its heat map shows."""

    shape: Shape
    positions: Ints
    """A matrix of positions in the flat array, with -1 where the last line ends early."""
    is_thinned: bool

    @classmethod
    def of(cls, gradient: Floats) -> "Grid":
        """Of a large array, each cell shows the number with the largest gradient in its patch."""
        size, shape = gradient.size, gradient.shape
        width = shape[-1] if len(shape) > 1 else max(_WRAP, math.isqrt(size))
        width = max(1, min(width, size))
        cells = np.pad(np.arange(size), (0, -size % width + (not size)), constant_values=-1)
        cells = cells.reshape(-1, width)
        tall, wide = patch(*cells.shape)
        cells = np.pad(cells, [(0, -len(cells) % tall), (0, -width % wide)], constant_values=-1)
        tiles = cells.reshape(len(cells) // tall, tall, -1, wide).swapaxes(1, 2)
        patches = tiles.reshape(*tiles.shape[:2], -1)
        best = np.append(np.abs(gradient), -1)[patches].argmax(-1, keepdims=True)
        return cls(shape, np.take_along_axis(patches, best, -1)[..., 0], tall * wide > 1)

    def digest(self, numbers: Floats) -> list[float]:
        """The numbers of its cells; and then, if those are not all, the extremes and any NaN."""
        flat = np.asarray(numbers, float).ravel()
        shown: list[float] = flat[self.positions[self.positions >= 0]].tolist()
        ends = (np.fmin.reduce(flat), np.fmax.reduce(flat), flat.max()) if self.is_thinned else ()
        return [*shown, *map(float, ends)] or [0.0]

    def names(self, name: str) -> list[str | None]:
        """Of each cell."""
        return [None if i < 0 else _indexed(name, int(i), self.shape) for i in self.positions.flat]

    def __str__(self) -> str:
        return f"array of {' × '.join(f'{n:,}' for n in self.shape)}"


def patch(height: int, width: int) -> tuple[int, int]:
    """How many lines and columns of a matrix one cell must stand for."""
    tall, wide = math.ceil(height / LONGEST_SIDE), math.ceil(width / LONGEST_SIDE)
    while (down := math.ceil(height / tall)) * (across := math.ceil(width / wide)) > MOST_CELLS:
        tall, wide = (tall + 1, wide) if down > across else (tall, wide + 1)
    return tall, wide


def written(node: Value, operands: Sequence[Formula]) -> Formula:
    op, texts = graph.operation(node), [x.text for x in operands]
    first, shape = operands[0].within(ATOM), shape_of(node.inputs[0])
    if isinstance(op, Elementwise):
        return formulas.written(op.op, operands)
    if isinstance(op, Product):
        return Formula(f"{operands[0].within(PRODUCT)} @ {operands[1].within(ATOM)}", PRODUCT)
    if isinstance(op, Fold) and len(op.axes) < len(shape):
        texts.append(f"axis={op.axes[0] if len(op.axes) == 1 else op.axes}")
    if isinstance(op, Item):
        return Formula(_indexed(first, op.offset, shape))
    if isinstance(op, Pack):
        return Formula(f"[{listed(texts, 4)}]")
    if isinstance(op, Gather):
        return Formula(
            f"{first}[{texts[1]}]" if op.axis == -len(shape) else f"take({listed(texts, 4)})"
        )
    if isinstance(op, Move):
        return Formula(_moved(op, first, shape) if len(texts) == 1 else f"join({listed(texts, 4)})")
    return Formula(f"{op.name}({listed(texts, 4)})")


def _moved(op: Move, name: str, shape: Shape) -> str:
    window, size = op.takes[0], math.prod(shape)
    if window is None or op.puts != (None,):
        return f"{name}, placed in zeros"
    if len(shape) == len(window.shape) == 1 and window.strides == (1,):
        return f"{name}[{window.offset}:{window.offset + window.size}]"
    if window.is_whole(size):
        return f"{name}, reshaped"
    if window.size == size and np.array_equal(window.positions(), positions_in(shape).T):
        return f"{name}.T"
    return f"{name}, repeated" if window.overlaps() else f"a view of {name}"


def _indexed(name: str, position: int, shape: Shape) -> str:
    return f"{name}[{','.join(map(str, np.unravel_index(position, shape)))}]"
