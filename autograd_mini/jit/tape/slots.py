"""Where each row of a listing lies among a tape's slots."""

from collections.abc import Collection
from typing import Any

import numpy as np

from autograd_mini.engine import graph, table
from autograd_mini.jit import nodes
from autograd_mini.jit.tape import passes
from autograd_mini.jit.tape.instructions import Refer
from autograd_mini.jit.tape.listing import NONE, Listing

_SPECIAL = (
    nodes.GUARD, nodes.SWEEP, nodes.ADJOINT, nodes.PACK, nodes.LOAD, nodes.CHOOSE, nodes.UPDATE,
    nodes.LOOP,
)  # fmt: skip


class Slots:
    """Lays out one listing, which it uses up.

    `shared` counts the first rows that are the same in all lanes of a parallel body. A `nested`
    listing is a body's, and a `wide` one has lanes. The `referenced` rows are tables that lie
    elsewhere.
    """

    def __init__(
        self, listing: Listing, shared: int, nested: bool, wide: bool, referenced: Collection[int]
    ) -> None:
        self.listing, self.shared, self.nested, self.wide = listing, shared, nested, wide
        self.referenced = referenced
        self.varies = np.frombuffer(graph.each_varies(listing.nodes), bool)
        self.blocks = listing.blocks()
        self.is_part = listing.where(nodes.PART) & listing.is_computed
        self.is_left = listing.is_computed & ~passes.fuse_sums(listing) & ~self.is_part
        self.sizes = self._sizes()
        self.is_early = self._early()
        self.address = self._addresses()
        has_matrices = shared or not wide
        self.matrices = {
            min(matrix.dots): matrix
            for matrix in (
                passes.find_products(listing, self.address, any_order=wide) if has_matrices else ()
            )
        }
        for matrix in self.matrices.values():
            self.is_left[matrix.dots] = False
        is_special = listing.where(*_SPECIAL)
        is_special[list(listing.many)] = True
        self.is_plain = self.is_left & ~is_special
        self.special = sorted([*np.flatnonzero(self.is_left & is_special).tolist(), *self.matrices])
        self.spread = self._spread()
        self.slots = self._slots()

    def constant_blocks(self) -> list[tuple[int, Any]]:
        is_constant = self.listing.is_constant
        return [(int(self.slots[i]), x.numbers) for i, x in self.blocks.items() if is_constant[i]]

    def _sizes(self) -> Any:
        listing = self.listing
        sizes = (~listing.is_computed | self.is_left).astype(np.int64)
        stacked = {listing.first[i] for i in self.blocks if self.is_part[i]}
        stacked.update(listing.roots.tolist())
        for row, block in self.blocks.items():
            is_summed = isinstance(block, nodes.LoopCall) and row not in stacked
            is_alias = listing.is_computed[row] and listing.op(row) in (nodes.PACK, nodes.PART)
            sizes[row] = 0 if is_alias else block.columns if is_summed else block.size  # type: ignore[attr-defined]
        sizes[list(self.referenced)] = Refer.size
        return sizes

    def _early(self) -> Any:
        """The rows whose slots come first, in order: inputs, and what `grad` makes of them."""
        listing = self.listing
        is_early = ~listing.is_computed
        if not self.nested:
            is_input = ~listing.is_computed | self.is_part
            is_early |= listing.where(table.identity) & is_input[listing.first] & self.varies
        return is_early

    def _addresses(self) -> Any:
        """Where each row lies that a matrix or a table can be made of."""
        is_fixed = self.is_early.copy()
        if self.shared:
            is_fixed[self.shared :] = False
        sizes = self.sizes * is_fixed
        return np.where(is_fixed, np.cumsum(sizes) - sizes, NONE)

    def _table(self, row: int) -> tuple[int, int, int] | None:
        """The address, step and count of the table that a row takes from, if it lies evenly."""
        operands = self.listing.operands(row)
        if self.listing.op(row) is nodes.LOAD:
            start = int(self.address[operands[0]])
            return None if start == NONE else (start, 1, self.blocks[operands[0]].size)
        addresses = self.address[operands[1:]].tolist()
        step = passes.even_step(addresses)
        return None if step is None else (addresses[0], step, len(addresses))

    def _spread(self) -> Any:
        """Give slots only to the shared numbers that something reads lane by lane."""
        if not self.shared:
            return np.zeros(0, np.int64)
        listing = self.listing
        is_read = np.zeros(len(self.sizes) + 1, bool)
        for rows in listing.first[self.is_plain | self.is_part], listing.second[self.is_plain]:
            is_read[rows] = True
        is_read[listing.roots] = True
        for row in self.special:
            operands = listing.operands(row)
            if row in self.matrices:
                operands = list(self.matrices[row].vector)
            elif listing.op(row) in (nodes.LOAD, nodes.CHOOSE) and self._table(row):
                operands = [operands[listing.op(row) is nodes.LOAD]]
            elif listing.op(row) is nodes.LOOP:
                tables = nodes.taken_from(listing.nodes[row])
                operands = [x for i, x in enumerate(operands) if i not in tables]
            is_read[operands] = True
        is_read = is_read[: self.shared]
        spread = np.flatnonzero(np.repeat(is_read, self.sizes[: self.shared]))
        self.sizes[: self.shared] *= is_read
        return spread

    def _slots(self) -> Any:
        """In the order of computation, but with the numbers of each vector side by side."""
        listing, count = self.listing, len(self.sizes)
        anchors, places = np.arange(count), np.zeros(count, np.int64)
        is_free = ~self.is_early & ~self.is_part
        for row in self.special:
            if matrix := self.matrices.get(row):
                vectors = [matrix.vector, matrix.dots]
            else:
                op = listing.op(row)
                skipped = {nodes.PACK: 0, nodes.CHOOSE: 1}.get(op)
                vectors = [] if skipped is None else [listing.operands(row)[skipped:]]
            for vector in map(list, vectors):
                if is_free[vector].all() and len(set(vector)) == len(vector):
                    is_free[vector], anchors[vector] = False, min(vector)
                    places[vector] = range(len(vector))
        order = np.argsort((anchors + count * ~self.is_early) * count + places, kind="stable")
        slots = np.empty(count, np.int64)
        slots[order] = np.cumsum(self.sizes[order]) - self.sizes[order]
        parts = np.flatnonzero(self.is_part)
        offsets = np.array([listing.detail(i).offset for i in parts.tolist()], np.int64)
        for _ in range(2):  # A part of a part is as deep as it goes.
            slots[parts] = slots[listing.first[parts]] + offsets
        return slots
