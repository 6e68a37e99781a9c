"""A stored array as *statements*: for each point of some loops, a number and the place for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from autograd_mini.arrays.arithmetic import Extreme, Fold
from autograd_mini.arrays.moves import AddAt, Gather, Move, Roll
from autograd_mini.engine import careful, table
from autograd_mini.engine.op import Op
from autograd_mini.engine.structure import Shape
from autograd_mini.jit import nodes
from autograd_mini.jit.fusion import indices
from autograd_mini.jit.fusion.indices import Index, broadcast, flat
from autograd_mini.jit.fusion.stages import Piece, Stages
from autograd_mini.jit.tape import nests
from autograd_mini.jit.tape.instructions import Apply
from autograd_mini.jit.tape.nests import Affine, Compute, Load, Step, Store


class Layout(NamedTuple):
    """A row's numbers, as they lie in memory."""

    row: int
    strides: tuple[int, ...]


class NestBody:
    """The steps and stores of one nest, as they are being written."""

    def __init__(self, stages: Stages, counts: Shape) -> None:
        self.stages, self.listing, self.counts = stages, stages.listing, counts
        self.steps: list[Step] = []
        self.stores: list[Store] = []
        self.arrays: dict[Layout, int] = {}
        self.held: dict[tuple[int | None, Affine], int] = {}
        """For an array and a position, the step that this same turn of the loops stores there."""
        self._places: dict[tuple[type, Step], int] = {}
        self._formulas: dict[tuple[int, Index], int] = {}

    def element(self, row: int, index: Index) -> int:
        """The step that gives a row's number at this index, to which the row is broadcast."""
        index = broadcast(index, self.stages.shape(row))
        if row in self.stages.fused and row not in self.stages.stored:
            return self.formula(row, index)
        known = self._known(row, index) if self.listing.is_constant[row] else None
        return self._load(row, self.address(row, index)) if known is None else known

    def formula(self, row: int, index: Index) -> int:
        if (row, index) not in self._formulas:
            self._formulas[row, index] = self._formula(row, index)
        return self._formulas[row, index]

    def address(self, row: int, index: Index) -> Affine:
        return flat(index, self._layout(row).strides)

    def store(self, row: int, at: Affine, step: int, fold: Op | None = None, size: int = 0) -> None:
        self.stores.append(Store(self._array(row), at, step, fold, size))
        if fold is None:
            self.held[self._array(row), at] = step

    def apply(self, op: Op, *operands: int) -> int:
        return self._add(Compute(operands, Apply(op, len(operands))))

    def number(self, x: float) -> int:
        return self._add(nests.Literal(x.hex()))

    def position(self, row: int, index: Index, length: int) -> Affine:
        return Affine.of(~self._add(nests.Position((self.element(row, index),), length)))

    def term(self, row: int, index: Index, inner: Index) -> int:
        """One of the numbers that a fold or a product combines."""
        op, operands = self.listing.op(row), self.listing.operands(row)
        if isinstance(op, Fold):
            rest = iter(i for a, i in enumerate(index) if not (op.keepdims and a in op.axes))
            along, axes = iter(inner), range(len(self.stages.shape(operands[0])))
            x = self.element(
                operands[0], tuple(next(along if a in op.axes else rest) for a in axes)
            )
            return self.apply(table.mul, x, x) if _is_norm(op) else x
        is_vector = len(self.stages.shape(operands[1])) == 1
        left = (*index, *inner) if is_vector else (*index[:-1], *inner)
        right = inner if is_vector else (*index[:-2], *inner, index[-1])
        return self.apply(table.mul, *map(self.element, operands, (left, right)))

    def piece(self, piece: Piece, index: Index) -> int:
        source, take, _ = piece
        if take is None:
            return self.element(source, index)
        index = broadcast(index, take.shape)
        if axes := indices.axes_of(take, self.stages.shape(source)):
            return self.element(source, axes.of(index))
        return self._load(source, flat(index, take.strides, take.offset))

    def _add(self, step: Step) -> int:
        if (key := (type(step), step)) not in self._places:
            self._places[key] = len(self.steps)
            self.steps.append(step)
        return self._places[key]

    def _layout(self, row: int) -> Layout:
        stages, shape = self.stages, self.stages.shape(row)
        is_ours = row in stages.fused or self.listing.is_constant[row]
        is_free = is_ours and row not in stages.in_c_order
        return Layout(row, indices.best_strides(shape) if is_free else indices.c_strides(shape))

    def _array(self, row: int) -> int:
        return self.arrays.setdefault(self._layout(row), len(self.arrays))

    def _load(self, row: int, at: Affine) -> int:
        if isinstance(op := self.listing.op(row), nodes.Part) and self.listing.is_computed[row]:
            return self._load(self.listing.operands(row)[0], at.plus(Affine(op.offset)))
        found = self.held.get((self._array(row), at))
        return self._add(Load(self._array(row), at)) if found is None else found

    def _known(self, row: int, index: Index) -> int | None:
        """A constant that needs no memory: 0 or ±1, or an identity matrix such as a seed."""
        if not index:
            return self.number(x) if (x := float(self.listing.numbers[row])) in (0, 1, -1) else None
        if (shift := self.stages.diagonal(row)) is None:
            return None
        at = index[0].plus(index[1], -1).plus(Affine(shift))
        return self._within(at, 1, self.number(1.0), self.number(0.0))

    def _formula(self, row: int, index: Index) -> int:
        stages, op, operands = self.stages, self.listing.op(row), self.listing.operands(row)
        if kind := stages.kinds.get(row):
            steps = tuple(self.element(x, index) for x in operands[: kind.arity])
            is_copy = kind.op in (table.identity, table.detach)
            return steps[0] if is_copy else self._add(Compute(steps, kind))
        if isinstance(op, Move | Roll):
            return self._patchwork(row, index)
        if isinstance(op, Gather):
            source, positions = operands
            axis, count = len(stages.shape(source)) + op.axis, len(stages.shape(positions))
            at = self.position(positions, index[axis : axis + count], stages.shape(source)[axis])
            return self.element(source, (*index[:axis], at, *index[axis + count :]))
        inner = product(*map(range, stages.inner_shape(row)))
        terms = [self.term(row, index, tuple(map(Affine, each))) for each in inner]
        total = reduce(partial(self.apply, _fold_of(op)), terms or [self.number(0.0)])
        return self.apply(table.sqrt, total) if _is_norm(op) else total

    def _patchwork(self, row: int, index: Index) -> int:
        adds, shape = getattr(self.listing.op(row), "adds", False), self.stages.shape(row)
        found, zero = None, self.number(0.0)
        for piece in self.stages.pieces(row):
            box = indices.box_of(piece.put, shape)
            assert box is not None
            own, elsewhere = self.piece(piece, box.inside(index)), zero if adds else found
            for i, start, length, whole in zip(index, box.starts, box.lengths, shape, strict=True):
                if length < whole and elsewhere is not None:
                    own = self._within(i.plus(Affine(-start)), length, own, elsewhere)
            found = self.apply(table.add, found, own) if adds and found is not None else own
        return zero if found is None else found

    def _within(self, at: Affine, length: int, inside: int, outside: int) -> int:
        is_inside = nests.is_within(nests.span(at, self.counts, self.steps), length)
        if is_inside is None:
            return self._add(nests.Within((inside, outside), at, length))
        return inside if is_inside else outside


@dataclass(frozen=True)
class Statement:
    row: int
    shape: Shape
    write: Callable[[NestBody, Index], None]
    """It adds its steps and its store, for an index in that shape."""
    is_whole: bool = True
    """Whether it alone writes its array."""

    @property
    def axes(self) -> list[int]:
        """Those that need loops. The longest comes first, and counts as the *rows*."""
        axes = [axis for axis, n in enumerate(self.shape) if n > 1]
        return sorted(axes, key=lambda axis: self.shape[axis] < max(self.shape))

    @property
    def counts(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.axes) or (1,)

    def add_to(self, body: NestBody) -> NestBody:
        counters = {axis: Affine.of(loop) for loop, axis in enumerate(self.axes)}
        self.write(body, tuple(counters.get(axis, Affine()) for axis in range(len(self.shape))))
        return body


def statements_of(stages: Stages, row: int) -> Iterator[Statement]:
    op, shape, size = stages.listing.op(row), stages.shape(row), stages.size(row)
    operands = stages.listing.operands(row)

    def each(body: NestBody, index: Index) -> None:
        body.store(row, body.address(row, index), body.formula(row, index))

    def folded(body: NestBody, index: Index) -> None:
        own, inner = _split(op, index, len(shape))
        body.store(row, body.address(row, own), body.term(row, own, inner), _fold_of(op), size)

    def root(body: NestBody, index: Index) -> None:
        body.store(row, body.address(row, index), body.apply(table.sqrt, body.element(row, index)))

    def scattered(body: NestBody, index: Index) -> None:
        assert isinstance(op, AddAt)
        axis = len(shape) + op.axis
        at = body.position(operands[1], index[axis : axis + 1], op.length)
        place = body.address(row, broadcast((*index[:axis], at, *index[axis + 1 :]), shape))
        body.store(row, place, body.element(operands[0], index), table.add, size)

    first = stages.shape(operands[0])
    if not stages.is_a_statement(row):
        yield Statement(row, shape, each)
    elif isinstance(op, Move):
        yield from _pieces(stages, row, op)
    elif isinstance(op, AddAt):
        yield Statement(row, first, scattered)
    else:
        wide = first if isinstance(op, Fold) else shape + first[-1:]
        yield Statement(row, wide, folded, not _is_norm(op))
        yield from [Statement(row, shape, root, False)] * _is_norm(op)


def _pieces(stages: Stages, row: int, op: Move) -> Iterator[Statement]:
    pieces, size = stages.pieces(row), stages.size(row)
    is_covered = np.zeros(size, bool)
    for piece in pieces:
        piece.put.of(is_covered)[...] = True
    adds = op.adds and not (is_covered.all() and sum(x.put.size for x in pieces) == size)
    if adds:
        yield Statement(
            row, (size,), lambda body, i: body.store(row, i[0], body.number(0.0)), False
        )

    def placed(piece: Piece, body: NestBody, index: Index) -> None:
        at = flat(index, piece.put.strides, piece.put.offset)
        body.store(row, at, body.piece(piece, index), table.add if adds else None)

    yield from (Statement(row, piece.put.shape, partial(placed, piece), False) for piece in pieces)


def _split(op: Op, index: Index, ndim: int) -> tuple[Index, Index]:
    """The index of a fold's or a product's result, and that of one of its terms."""
    if not isinstance(op, Fold):
        return index[:ndim], index[ndim:]
    axes = [axis for axis in range(len(index)) if op.keepdims or axis not in op.axes]
    kept = tuple(Affine() if axis in op.axes else index[axis] for axis in axes)
    return kept, tuple(index[axis] for axis in sorted(op.axes))


def _fold_of(op: Op) -> Op:
    return op.op if isinstance(op, Extreme) else table.add


def _is_norm(op: Op) -> bool:
    return isinstance(op, Fold) and op.op is careful.norm
