"""From a listing to a tape: an instruction for each row that is computed."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from autograd_mini.engine import table
from autograd_mini.engine.op import Op
from autograd_mini.jit import nodes
from autograd_mini.jit.llvm.symbols import POWERS
from autograd_mini.jit.tape import instructions as kinds
from autograd_mini.jit.tape import passes
from autograd_mini.jit.tape.bodies import body_from
from autograd_mini.jit.tape.instructions import Apply, Body, Kind, Product, Repeat, Tape
from autograd_mini.jit.tape.listing import NONE, Listing, digest_of, listing_of
from autograd_mini.jit.tape.slots import Slots

_WIDEST = 16  # Longer sums are sums of parts, so that few kinds serve every length.
_JOINED_BY = {table.total: table.total, table.dot: table.total, table.logsumexp: table.logsumexp}
_JOINED_BY |= {table.norm: table.norm}
_COPY = Apply(table.identity, 1)


class Assembly(Slots):
    def __init__(
        self,
        listing: Listing,
        *,
        shared: int = 0,
        nested: bool = False,
        wide: bool = False,
        referenced: Collection[int] = (),
    ) -> None:
        super().__init__(listing, shared, nested, wide, referenced)
        self.size = int(self.sizes.sum())
        self._has_branches = wide and bool(self.varies[listing.where(table.where)].any())
        self.exposed: set[int] = set()
        self._added: list[tuple[int, Kind, Sequence[int], bool]] = []
        self._copies: dict[tuple[int, ...], int] = {}
        self._sizes_at: list[tuple[int, int]] = []
        self._slot: list[int] = self.slots.tolist() if self.special or nested else []
        self._targets: dict[int, list[int]] = {}
        for _, target, sweep in map(listing.operands, listing.computed(nodes.ADJOINT)):
            self._targets.setdefault(sweep, []).append(target)
        for row in self.special:
            self._sizes_at.append((row, self.size))
            self._add_special(row)

    def _new(self, count: int = 1) -> int:
        self.size += count
        return self.size - count

    def in_a_row(self, rows: Sequence[int], at: int, *, anew: bool = False) -> int:
        """The first of consecutive slots that hold these rows, or copies of them."""
        slots = tuple(self._slot[x] for x in rows)
        start = slots[0] if slots else 0
        if anew:
            start = self._copied(rows, at)
        elif slots != tuple(range(start, start + len(slots))):
            if slots not in self._copies:
                self._copies[slots] = self._copied(rows, at)
            start = self._copies[slots]
        self.exposed.update(range(start, start + len(slots)))
        return start

    def _copied(self, rows: Sequence[int], at: int) -> int:
        first = self._new(len(rows))
        for out, row in enumerate(rows, first):
            self._added.append((at, _COPY, (out, self._slot[row]), self.varies[row]))
        return first

    def _add_special(self, row: int) -> None:
        listing, op = self.listing, self.listing.op(row)
        operands, out = listing.operands(row), self._slot[row]
        slots = [self._slot[x] for x in operands]
        kind: Kind
        if row in self.matrices:
            kind, words = self._product(self.matrices[row], row)
        elif op is nodes.PACK:
            self._slot[row] = self.slots[row] = self.in_a_row(operands, row)
            return
        elif op is nodes.GUARD:
            kind, words = kinds.Guard(listing.detail(row)), slots
        elif op is nodes.ADJOINT:
            self.exposed.update(slots)
            self._collect(row, [out, *slots[:2]])
            return
        elif op is nodes.SWEEP:
            kind, words = kinds.Sweep(), self._sweep(row, slots[0])
            self._copies.clear()  # A later sweep may not come back this far.
        elif op is nodes.UPDATE:
            shared, count = (self.blocks[x].size for x in operands[:2])
            kind = kinds.Update(listing.detail(row).rule, shared, len(slots) - 1, count)
            words = [out, *slots]
        elif op is nodes.LOOP:
            kind, words = self._loop(row, slots)
        elif op in (nodes.LOAD, nodes.CHOOSE):
            kind, words = self._take(row, operands)
        else:
            self._apply(row, op, out, slots)
            return
        self.exposed.update(words if row in self.matrices else slots)
        is_varying = self.varies[self.matrices[row].dots if row in self.matrices else row].any()
        self._added.append((row, kind, words, bool(is_varying)))

    def _collect(self, row: int, words: list[int]) -> None:
        """Adjoints that lie side by side, as a model's do, are read by one instruction."""
        if self._added and isinstance(self._added[-1][1], kinds.Adjoint):
            at, _, last, _ = self._added[-1]
            if at + last[3] == row and [x + last[3] for x in last[:3]] == words:
                last[3] += 1  # type: ignore[index]
                return
        self._added.append((row, kinds.Adjoint(), [*words, 1], False))

    def _apply(self, row: int, op: Op, out: int, slots: list[int]) -> None:
        n = len(slots) // 2 if op is table.dot else len(slots)
        if n <= _WIDEST or op not in _JOINED_BY:
            kind = Apply(op, len(slots), text=self.listing.texts.get((op, len(slots)), ""))
            self._added.append((row, kind, (out, *slots), self.varies[row]))
            return
        parts = []
        for start in range(0, n, _WIDEST):
            stop = min(start + _WIDEST, n)
            parts.append(self._new())
            partners = slots[n + start : n + stop] if op is table.dot else []
            self._apply(row, op, parts[-1], slots[start:stop] + partners)
        self._apply(row, _JOINED_BY[op], out, parts + (slots[2 * n :] if op is table.dot else []))

    def _product(self, matrix: passes.Matrix, row: int) -> tuple[Kind, list[int]]:
        address, (top, below, *_) = self.address, matrix.rows * 2
        biases = address[matrix.biases[:2]].tolist()
        weights = [x for line in matrix.rows for x in line] + matrix.biases
        kind = Product(
            len(matrix.dots),
            len(top),
            down=int(address[below[0]] - address[top[0]]),
            across=int(address[top[1]] - address[top[0]]) if len(top) > 1 else 1,
            bias_step=max(1, biases[-1] - biases[0]) if biases else None,
            vector_varies=bool(self.varies[list(matrix.vector)].any()),
            matrix_varies=bool(self.varies[weights].any()),
            is_on_a_branch=self._has_branches,
        )
        if not self.nested:  # What `grad` makes of an input is computed, so it may be unrolled.
            self.exposed.update(address[weights].tolist())
        vector = self.in_a_row(matrix.vector, row, anew=kind.is_on_a_branch)
        return kind, [
            self._slot[matrix.dots[0]],
            vector,
            int(address[top[0]]),
            *(biases or [0])[:1],
        ]

    def _take(self, row: int, operands: list[int]) -> tuple[Kind, list[int]]:
        is_load = self.listing.op(row) is nodes.LOAD
        found = self._table(row)
        if found:
            place = found
        elif is_load:
            place = self._slot[operands[0]], 1, self.blocks[operands[0]].size
        else:
            place = self.in_a_row(operands[1:], row), 1, len(operands) - 1
        words = [self._slot[row], self._slot[operands[is_load]], *place]
        return kinds.Take(bool(found and self.shared), operands[0] in self.referenced), words

    def _sweep(self, row: int, root: int) -> list[int]:
        """The row to start from stands where `tape` will put the instruction to start from."""
        listing = self.listing
        first = listing.row_after(listing.detail(row))
        is_inside = listing.is_computed[first:row] & (self.sizes[first:row] > 0)
        inside = first + np.flatnonzero(is_inside & ~self.is_early[first:row])
        early = first + np.flatnonzero(is_inside & self.is_early[first:row])
        targets = self._targets.get(row, [])
        ranges = []
        for rows in inside, np.concatenate([early, targets]).astype(np.int64):
            slots = self.slots[rows]
            ranges += (
                [slots.min(), (slots + self.sizes[rows].clip(1)).max()] if len(rows) else [0, 0]
            )
        added = next((size for at, size in self._sizes_at if at >= first), self.size)
        return [root, first, *ranges, added, self.size]

    def _loop(self, row: int, slots: list[int]) -> tuple[Kind, list[int]]:
        call: nodes.LoopCall = self.listing.detail(row)
        loop = call.loop
        is_parallel = not (self.nested or loop.states or loop.is_while)
        body = body_of(loop, is_parallel=is_parallel, wide=self.wide or is_parallel)
        operands, first_run = self.listing.operands(row), 1 + loop.states
        first_free = first_run + len(call.runs)
        runs, references, referenced = [], [], []
        for block, run in zip(operands[first_run:], call.runs, strict=False):
            referenced.append(is_elsewhere := block < self.shared or block in self.referenced)
            references += [self._reference(block, row)] if is_elsewhere else []
            runs += [run.offset + (0 if is_elsewhere else self._slot[block]), run.down, run.across]
        tables = set() if is_parallel else nodes.tables_of(loop)
        free = [
            self._reference(x, row) if inner in tables else self._slot[x]
            for x, inner in zip(operands[first_free:], loop.free, strict=True)
        ]
        scratch = 0 if is_parallel or body.is_inline else self._new(body.size)
        is_stacked = int(self.sizes[row] > call.columns)
        words = [self._slot[row], call.count, is_stacked, scratch, *slots[:first_run]]
        kind = Repeat(digest_of(loop), is_parallel, body, tuple(referenced))
        return kind, [*words, *runs, *free, *references]

    def _reference(self, block: int, at: int) -> int:
        if block in self.referenced:
            return self._slot[block]
        is_shared, out = block < self.shared, self._new(kinds.Refer.size)
        place = int(self.address[block]) if is_shared else self._slot[block]
        self._added.append((at, kinds.Refer(is_shared), (out, place), False))
        return out

    def _plain(self, known: dict[Kind, int]) -> tuple[Any, Any, Any]:
        """The rows, kinds and words of the ops of one or two operands, all at once."""
        listing = self.listing
        rows = np.flatnonzero(self.is_plain)
        first, second = listing.first[rows], listing.second[rows]
        variants = np.where(second == NONE, 0, 1)
        is_power = listing.where(table.power)[rows] & listing.is_constant[second]
        for variant, exponent in enumerate(POWERS, 2):
            variants[is_power & (listing.numbers[second] == exponent)] = variant
        keys = listing.codes[rows] * (2 + len(POWERS)) + variants
        codes = np.zeros(keys.max(initial=0) + 1, np.int64)
        for key in np.flatnonzero(np.bincount(keys)).tolist():
            code, variant = divmod(key, 2 + len(POWERS))
            op, arity = listing.ops[code], 2 if variant == 1 else 1
            built_in = [None, None, *POWERS][variant]
            kind = Apply(op, arity, built_in, listing.texts.get((op, arity), ""))
            codes[key] = known.setdefault(kind, len(known))
        words = np.stack([self.slots[rows], self.slots[first], self.slots[second]], axis=1)
        is_used = np.ones(words.shape, bool)
        is_used[:, 2] = variants == 1
        return rows, codes[keys], words[is_used]

    def tape(self) -> Tape:
        listing, known = self.listing, {}  # type: ignore[var-annotated]
        rows, codes, words = self._plain(known)
        added = list(zip(*self._added, strict=True)) or [(), (), (), ()]
        more = [known.setdefault(kind, len(known)) for kind in added[1]]
        rows, codes = (
            np.append(a, b).astype(np.int64) for a, b in ((rows, added[0]), (codes, more))
        )
        words = np.append(words, [x for line in added[2] for x in line]).astype(np.int64)
        varies = np.append(self.varies[self.is_plain], added[3]).astype(bool)
        widths = np.array([kind.width for kind in known] or [0])[codes]
        starts = np.cumsum(widths) - widths
        order = np.argsort(rows, kind="stable")
        rows, codes, starts, varies = rows[order], codes[order], starts[order], varies[order]
        for at in starts[codes == known.get(kinds.Sweep(), NONE)].tolist():
            words[at + 1] = np.searchsorted(rows, words[at + 1])

        is_scalar = listing.is_constant.copy()
        is_scalar[list(self.blocks)] = False
        constants = self.slots[is_scalar], listing.numbers[is_scalar]
        self.exposed.update(self.slots[listing.roots].tolist())
        inert = self.slots[~self.varies & (self.sizes == 1)]
        return Tape(
            self.size, [*known], codes, starts, words, varies, constants, self.exposed, inert
        )


def body_of(loop: nodes.Loop, *, is_parallel: bool, wide: bool) -> Body:
    if (key := (is_parallel, wide)) not in loop.cache:
        digest_of(loop)  # Before its listing is used up.
        listing = loop.cache.pop("listing", None) or listing_of(loop)
        shared = len(loop.free) * is_parallel
        tables = [] if is_parallel else listing.rows(nodes.tables_of(loop)).tolist()
        assembly = Assembly(listing, shared=shared, nested=True, wide=wide, referenced=tables)
        outputs = assembly.in_a_row(listing.roots.tolist(), len(listing.nodes), anew=True)
        loop.cache[key] = body_from(loop, assembly.tape(), assembly, outputs, is_parallel)
    return loop.cache[key]  # type: ignore[no-any-return]
