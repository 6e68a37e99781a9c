"""Which arrays of a listing are stored, and which are computed again wherever they are read."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise, Extreme, Fold, Product
from autograd_mini.arrays.flows import shape_of
from autograd_mini.arrays.moves import AddAt, Gather, Move, Roll
from autograd_mini.arrays.windows import Window
from autograd_mini.engine import careful, graph, table
from autograd_mini.engine.op import ArrayOp
from autograd_mini.engine.structure import Shape
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit import nodes
from autograd_mini.jit.fusion import indices
from autograd_mini.jit.llvm import vector_math
from autograd_mini.jit.llvm.symbols import LIBM, POWERS, QUICK, text_of
from autograd_mini.jit.tape.instructions import Apply
from autograd_mini.jit.tape.listing import Listing, Mask, is_users

# A cost is roughly the instructions for one element. An array is stored if its cost passes the
# limit for how often each element is read.
ONCE, TWICE, OFTEN, BY_A_PRODUCT = 1, 2, 100, 10_000
_LIMITS = {ONCE: 150, TWICE: 7, OFTEN: 3, BY_A_PRODUCT: 1}
_SLOW = 8
_SHORT_FOLD, _MOST_PIECES = 8, 8
_BLAS_SIDE = 200  # From here on, BLAS gains more by packing its matrices than a call costs.


class Piece(NamedTuple):
    """One input of a `Move`."""

    source: int
    take: Window | None
    put: Window


class Stages:
    """The *fused* rows are those that nests compute. Any other runs as it would have anyway."""

    def __init__(self, listing: Listing, may_fuse: Mask) -> None:
        self.listing = listing
        self.kinds: dict[int, Apply] = {}
        """For each elementwise row, its op on single numbers."""
        candidates = listing.computed(Elementwise, Fold, Product, Move, Roll, Gather, AddAt)
        self.fused = dict.fromkeys(row for row in candidates if may_fuse[row] and self._fits(row))
        self.deadlines = self._deadlines()
        """For each row that some other instruction reads: the first of those."""
        self.stored = set(filter(self.is_a_statement, self.fused))
        self.in_c_order = {row for row in self.stored if isinstance(listing.op(row), Move)}
        for row in self.deadlines:
            self._keep_in_c_order(row)
        self._diagonals: dict[int, int | None] = {}
        self._choose()

    def shape(self, row: int) -> Shape:
        return shape_of(self.listing.nodes[row])

    def size(self, row: int) -> int:
        return self.listing.sizes.get(row, 1)

    def pieces(self, row: int) -> list[Piece]:
        op, whole = self.listing.op(row), Window.whole(self.shape(row))
        if isinstance(op, Roll):
            [source], axis = self.listing.operands(row), op.axis + len(whole.shape)
            cut = -op.shift % (n := whole.shape[axis])
            spans = ((cut, n), (0, n - cut)), ((0, cut), (n - cut, n))
            found = [
                Piece(source, whole.sliced(axis, *a), whole.sliced(axis, *b)) for a, b in spans
            ]
        else:
            assert isinstance(op, Move)
            puts = [put or whole for put in op.puts]
            found = list(map(Piece, self.listing.operands(row), op.takes, puts))
        return [piece for piece in found if piece.put.size]

    def inner_shape(self, row: int) -> Shape:
        """That of the terms which a fold or a product combines into each of its numbers."""
        op, first = self.listing.op(row), self.shape(self.listing.operands(row)[0])
        return (
            tuple(first[axis] for axis in sorted(op.axes)) if isinstance(op, Fold) else first[-1:]
        )

    def is_a_statement(self, row: int) -> bool:
        """Whether its elements cannot be computed one by one."""
        op = self.listing.op(row)
        if isinstance(op, Fold | Product):
            most = 2 if self._has_two_matrices(row) else _SHORT_FOLD
            return math.prod(self.inner_shape(row)) > most or self.size(row) == 1
        return isinstance(op, AddAt) or (isinstance(op, Move) and not self._is_patchwork(row))

    def is_matrix_product(self, row: int) -> bool:
        return self._has_two_matrices(row) and self.is_a_statement(row)

    def diagonal(self, row: int) -> int | None:
        """For a constant that is np.eye(n, m, k): that k."""
        if row not in self._diagonals:
            x, found = graph.number(self.listing.nodes[row]), None
            if x.ndim == 2 and min(x.shape) > 1 and np.count_nonzero(x) <= min(x.shape):
                i, j = divmod(int(np.argmax(x)), x.shape[1])
                is_eye = (
                    np.asarray(x, float).tobytes() == np.eye(len(x), x.shape[1], j - i).tobytes()
                )
                found = j - i if is_eye else None
            self._diagonals[row] = found
        return self._diagonals[row]

    def _has_two_matrices(self, row: int) -> bool:
        is_product = isinstance(self.listing.op(row), Product)
        return is_product and len(self.shape(self.listing.operands(row)[1])) > 1

    def _is_patchwork(self, row: int) -> bool:
        """Whether each element of a `Move` may as well ask every piece if it lies there."""
        pieces, shape = self.pieces(row), self.shape(row)
        are_large = 2 * sum(piece.put.size for piece in pieces) >= len(pieces) * self.size(row)
        are_boxes = (indices.box_of(piece.put, shape) for piece in pieces)
        return are_large and len(pieces) <= _MOST_PIECES and all(are_boxes)

    def _fits(self, row: int) -> bool:
        listing, op, operands = self.listing, self.listing.op(row), self.listing.operands(row)
        if self._has_two_matrices(row):
            return min(*self.shape(row)[-2:], *self.inner_shape(row)) < _BLAS_SIDE
        if isinstance(op, Fold):
            return isinstance(op, Extreme) or op.op in (table.total, careful.norm)
        if not isinstance(op, Elementwise):
            return True
        last, arity = operands[-1], len(operands)
        is_fixed = op.op is table.power and listing.is_constant[last] and last not in listing.sizes
        if is_fixed and listing.numbers[last] in POWERS:
            self.kinds[row] = Apply(op.op, 1, float(listing.numbers[last]))
            return True
        try:
            text = text_of(op.op, arity) if is_users(op.op) else ""
        except TraceError:
            return False
        self.kinds[row] = Apply(op.op, arity, text=text)
        return op.name not in LIBM or op.name in vector_math.FUNCTIONS  # Else NumPy's is quicker.

    def _deadlines(self) -> dict[int, int]:
        listing, count = self.listing, len(self.listing.nodes)
        is_other = listing.is_computed & ~listing.is_removed
        is_other[list(self.fused)] = False
        readers, first = np.flatnonzero(is_other), np.full(count + 1, count + 1)
        first[listing.roots] = count
        for operands in listing.first, listing.second:
            np.minimum.at(first, operands[readers], readers)
        for row, rest in listing.many.items():
            if is_other[row]:
                first[rest] = np.minimum(first[rest], row)
        for row in reversed(listing.computed(nodes.Part)):  # It lies inside its source.
            first[listing.first[row]] = min(first[listing.first[row]], first[row])
        rows = np.flatnonzero(listing.where(ArrayOp, nodes.ARGUMENT) & (first[:-1] <= count))
        return dict(zip(rows.tolist(), first[rows].tolist(), strict=True))

    def _keep_in_c_order(self, row: int) -> None:
        self.in_c_order.add(row)
        if isinstance(self.listing.op(row), nodes.Part) and self.listing.is_computed[row]:
            self._keep_in_c_order(self.listing.operands(row)[0])
        elif row in self.fused:
            self.stored.add(row)

    def _reads(self, row: int) -> Iterator[tuple[int, int]]:
        """Each operand, and how often each of its elements is read."""
        op, operands = self.listing.op(row), self.listing.operands(row)
        if isinstance(op, Move | Roll):
            for source, take, put in self.pieces(row):
                if take and indices.axes_of(take, self.shape(source)) is None:
                    self._keep_in_c_order(source)
                yield source, OFTEN if put.size > self.size(source) else ONCE
        elif self.is_matrix_product(row):
            self._lay_out_right_side(operands[1])
            yield from ((source, BY_A_PRODUCT) for source in operands)
        else:
            terms = math.prod(self.inner_shape(row)) if isinstance(op, Fold | Product) else 1
            work = self.size(operands[0]) if isinstance(op, AddAt) else self.size(row) * terms
            yield from (
                (x, OFTEN if work > self.size(x) else ONCE) for x in dict.fromkeys(operands)
            )

    def _lay_out_right_side(self, row: int) -> None:
        """A matrix product needs the rows of its right side in lanes."""
        op = self.listing.op(row)
        is_turned = isinstance(op, Move) and op.takes[0] and op.takes[0].strides[-1] != 1
        if row in self.fused and is_turned and self.shape(row)[-1] >= _SHORT_FOLD:
            self._keep_in_c_order(row)

    def _is_a_view(self, row: int) -> bool:
        op = self.listing.op(row)
        is_copy = row in self.kinds and self.kinds[row].op in (table.identity, table.detach)
        return is_copy or (isinstance(op, Move) and op.puts == (None,))

    def _choose(self) -> None:
        reads, uses = {row: list(self._reads(row)) for row in self.fused}, Counter[int]()
        for row in reversed(self.fused):
            passes_on = self._is_a_view(row) and row not in self.stored
            for source, times in reads[row]:
                uses[source] += max(times, uses[row]) if passes_on else times
        costs: dict[int, int] = {}
        for row in self.fused:
            cost = self._cost(
                row, sum(costs.get(x, x in self.listing.sizes) for x, _ in reads[row])
            )
            limit = _LIMITS[max(often for often in _LIMITS if often <= max(uses[row], ONCE))]
            if not self._is_a_view(row):
                self.stored.update([row] * (cost > limit))
            elif uses[row] >= OFTEN and self._is_awkward(row):
                self.stored.add(row)
            costs[row] = 1 if row in self.stored else cost

    def _is_awkward(self, row: int) -> bool:
        """Whether it is a view of an array from outside, whose rows are too short for lanes."""
        shape, source = self.shape(row), self.listing.operands(row)[0]
        is_outer = source not in self.fused and not self.listing.is_constant[source]
        is_copy = self.size(row) <= self.size(source) and not isinstance(
            self.listing.op(row), nodes.Part
        )
        return is_outer and is_copy and indices.best_strides(shape) != indices.c_strides(shape)

    def _cost(self, row: int, of_operands: int) -> int:
        op = self.listing.op(row)
        if self._is_a_view(row):
            return of_operands
        if isinstance(op, Fold | Product):
            return math.prod(self.inner_shape(row)) * (of_operands + 1)
        if isinstance(op, Gather):  # Whole rows are quick to gather.
            return of_operands + (
                1 if op.axis < -1 and self.shape(row)[-1] >= _SHORT_FOLD else _SLOW
            )
        if isinstance(op, Move | Roll):
            return of_operands + len(self.pieces(row))
        return of_operands + (cost_of(self.kinds[row]) if row in self.kinds else 1)


def cost_of(kind: Apply) -> int:
    is_quick = kind.op.name in QUICK and kind.op is not table.div
    return 1 if is_quick or kind.exponent in (0, 1, 2, 3, 4) else _SLOW
