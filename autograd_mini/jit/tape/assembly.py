"""From a listing to a tape: an instruction for each row that is computed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from autograd_mini.arrays.flows import Primitive, shape_of
from autograd_mini.arrays.moves import Pack
from autograd_mini.engine import Value, careful, graph, table
from autograd_mini.engine.op import Op
from autograd_mini.jit import nodes
from autograd_mini.jit.llvm.symbols import POWERS
from autograd_mini.jit.nodes import Floats
from autograd_mini.jit.tape import instructions as kinds
from autograd_mini.jit.tape.bodies import body_from
from autograd_mini.jit.tape.instructions import Apply, Body, Instruction, Kind, Repeat, Tape
from autograd_mini.jit.tape.listing import NONE, Ints, Listing, digest_of, listing_of, runs_of
from autograd_mini.jit.tape.matrices import DotGroup, has_branches
from autograd_mini.jit.tape.passes import PASSES
from autograd_mini.jit.tape.slots import (
    Fused,
    Placement,
    Setting,
    TablePlace,
    index_of,
    place,
    table_of,
)

_WIDEST = 16  # Longer sums are sums of parts, so that few kinds serve every length.
_JOINED_BY = {
    table.total: table.total,
    table.dot: table.total,
    careful.logsumexp: careful.logsumexp,
}
_JOINED_BY |= {careful.norm: careful.norm}
_COPY, _ADJOINT, _OF_A_CALL = Apply(table.identity, 1), kinds.Adjoint(), Setting()


@dataclass(frozen=True)
class Assembled:
    tape: Tape
    listing: Listing
    placement: Placement
    outputs: int
    """In a body, the first of the slots that hold its results side by side."""

    def slots_of(self, values: Iterable[Value]) -> list[int]:
        return self.placement.slots[self.listing.rows(values)].tolist()  # type: ignore[no-any-return]


def assemble(
    listing: Listing, setting: Setting = _OF_A_CALL, fused: Fused | None = None
) -> Assembled:
    """It uses the listing up."""
    for run_pass in PASSES:
        run_pass(listing)
    writer = _Writer(listing, setting, placement := place(listing, setting, fused), fused)
    for row in sorted({*placement.special, *(fused.rows if fused else ())} - writer.joined):
        writer.add_special(row)
    outputs = 0
    if setting.is_body:
        outputs = writer.side_by_side(listing.roots.tolist(), len(listing.nodes), anew=True)
    return Assembled(writer.tape(), listing, placement, outputs)


def body_of(loop: nodes.Loop, *, is_parallel: bool, has_lanes: bool) -> Body:
    if (key := (is_parallel, has_lanes)) not in loop.cache:
        digest_of(loop)  # Before its listing is used up.
        listing = loop.cache.pop("listing", None) or listing_of(loop)
        tables = frozenset([] if is_parallel else listing.rows(loop.tables()).tolist())
        setting = Setting(True, has_lanes, len(loop.free) * is_parallel, tables)
        found = assemble(listing, setting)
        loop.cache[key] = body_from(
            loop, found.tape, found.placement, setting, found.outputs, is_parallel
        )
    return loop.cache[key]  # type: ignore[no-any-return]


def multiplies_by_zero(node: Value) -> bool:
    """Whether it is a map with a matrix product. Across lanes, that skips a branch by multiplying
    by 0, so a NaN in its gradient may be one that the engine would not give."""
    op = graph.operation(node)
    if not isinstance(op, nodes.LoopOp) or op.loop.states or not graph.varies(node):
        return False
    body = body_of(op.loop, is_parallel=True, has_lanes=True)
    return any(isinstance(kind, kinds.Product) for kind in body.tape.kinds)


class _Writer:
    """Writes the instructions of the special rows one by one, and then all others at once."""

    def __init__(
        self, listing: Listing, setting: Setting, placement: Placement, fused: Fused | None
    ) -> None:
        self.listing, self.setting, self.placement = listing, setting, placement
        self.fused, self._fused_rows = fused, set(fused.rows if fused else ())
        self.references: dict[int, Floats] = {}
        self.slot: list[int] = (
            placement.slots.tolist() if placement.special or setting.is_body or fused else []
        )
        self.size = int(placement.sizes.sum())
        """It grows as instructions ask for slots of their own."""
        self.exposed: set[int] = set()
        self.rows: list[int] = []
        self.instructions: list[Instruction] = []
        self._copies: dict[tuple[int, ...], int] = {}
        self._fixed: dict[int, int] = {}
        """Copies of constant rows, by their slots. They are made once, and not at each call."""
        self._size_before: dict[int, int] = {}
        self._has_branches = has_branches(listing)
        self._wanted_from: dict[int, list[int]] = {}
        for _, target, sweep in map(listing.operands, listing.computed(nodes.ADJOINT)):
            self._wanted_from.setdefault(sweep, []).append(target)
        self._run_lengths, self.joined = _adjoint_runs(listing, placement.slots)

    def add_special(self, row: int) -> None:
        self._size_before[row] = self.size
        if self.fused and row in self._fused_rows:
            for instruction in self.fused.instructions(row, self):
                self._add(row, *instruction)
            return None
        op, operands = self.listing.op(row), self.listing.operands(row)
        out, slots = self.slot[row], [self.slot[x] for x in operands]
        if row in self.placement.products:
            return self._product(row, self.placement.products[row])
        if isinstance(op, Pack):
            self.slot[row] = self.placement.slots[row] = self.side_by_side(operands, row)
            return None
        if not op.has_arrays and not isinstance(op, nodes.OwnOp):
            return self._apply(row, op, out, slots)
        self.exposed.update(slots)
        if op is nodes.ADJOINT and row in self.listing.sizes:
            words = kinds.Adjoint.Words(out, slots[0], slots[1], self.listing.sizes[row])
            return self._add(row, kinds.Adjoint(has_bases=False), words, varies=False)
        if op is nodes.ADJOINT:
            n = self._run_lengths[row]
            self.exposed.update(*[range(slot, slot + n) for slot in slots[:2]])
            return self._add(row, _ADJOINT, kinds.Adjoint.Words(out, slots[0], slots[1], n), False)
        if isinstance(op, nodes.SweepOp):
            return self._sweep(row, op, root=slots[0])
        if isinstance(op, nodes.LoopOp):
            return self._loop(row, op)
        if isinstance(op, nodes.UpdateOp):
            return self._update(row, op)
        if op in (nodes.LOAD, nodes.CHOOSE):
            return self._take(row)
        if isinstance(op, Primitive):
            shapes = tuple(shape_of(self.listing.nodes[x]) for x in (row, *operands))
            wanted = tuple(self.listing.varies[operands].tolist())
            return self._add(row, kinds.CallOut(op, shapes, wanted), [out, *slots])
        return self._add(row, kinds.Guard(is_exact=op is nodes.EXACT_GUARD), slots)

    def side_by_side(self, rows: Sequence[int], at: int, *, anew: bool = False) -> int:
        """The first of consecutive slots that hold these rows, or copies of them."""
        slots = tuple(self.slot[x] for x in rows)
        start = slots[0] if slots else 0
        if anew:
            start = self._copied(rows, at)
        elif slots != tuple(range(start, start + len(slots))):
            if slots not in self._copies:
                self._copies[slots] = self._copied(rows, at)
            start = self._copies[slots]
        self.exposed.update(range(start, start + len(slots)))
        return start

    def read(self, row: int) -> int:
        self.exposed.add(self.slot[row])
        return self.slot[row]

    def new(self, count: int) -> int:
        self.size += -self.size % 8
        return self._new(count)

    def refer(self, array: Floats) -> int:
        self.references[slot := self._new()] = array
        return slot

    def _add(self, row: int, kind: Kind, words: Sequence[int], varies: bool | None = None) -> None:
        self.rows.append(row)
        varies = bool(self.listing.varies[row]) if varies is None else varies
        self.instructions.append(Instruction(kind, tuple(words), varies))

    def _new(self, count: int = 1) -> int:
        self.size += count
        return self.size - count

    def _copied(self, rows: Sequence[int], at: int) -> int:
        first = self._new(len(rows))
        for out, row in enumerate(rows, first):
            if self.listing.is_constant[row] and not self.setting.is_body:
                self._fixed[out] = row
            else:
                self._add(at, _COPY, (out, self.slot[row]), bool(self.listing.varies[row]))
        return first

    def _apply(self, row: int, op: Op, out: int, slots: list[int]) -> None:
        n = len(slots) // 2 if op is table.dot else len(slots)
        if n <= _WIDEST or op not in _JOINED_BY:
            kind = Apply(op, len(slots), text=self.listing.texts.get((op, len(slots)), ""))
            return self._add(row, kind, (out, *slots))
        parts = []
        for start in range(0, n, _WIDEST):
            stop = min(start + _WIDEST, n)
            parts.append(self._new())
            partners = slots[n + start : n + stop] if op is table.dot else []
            self._apply(row, op, parts[-1], slots[start:stop] + partners)
        bias = slots[2 * n :] if op is table.dot else []
        return self._apply(row, _JOINED_BY[op], out, parts + bias)

    def _update(self, row: int, op: nodes.UpdateOp) -> None:
        """It reads an optimiser's memory where that lies."""
        rows = [row, *self.listing.operands(row)]
        words, referenced = [self.slot[x] for x in rows], set()
        for i, source in enumerate(map(self.listing.op, rows)):
            if isinstance(source, nodes.MemoryOp):
                # np.frombuffer would forbid resizing it. If it moves, a watch retires this tape.
                words[i] = self.refer(nodes.floats_at(*source.memory.buffer_info()))
                referenced.add(i)
        shared, count = (self.listing.sizes[x] for x in rows[1:3])
        self._add(
            row, kinds.Update(op.rule, shared, len(rows) - 2, count, frozenset(referenced)), words
        )

    def _product(self, row: int, group: DotGroup) -> None:
        address, varies = self.placement.addresses, self.listing.varies
        top, below, *_ = group.lines * 2
        biases = address[group.biases[:2]].tolist()
        weights = np.concatenate([*group.lines, np.array(group.biases, int)])
        kind = kinds.Product(
            height=len(group.dots),
            length=len(top),
            down=int(address[below[0]] - address[top[0]]),
            across=int(address[top[1]] - address[top[0]]) if len(top) > 1 else 1,
            bias_step=max(1, biases[-1] - biases[0]) if biases else None,
            vector_varies=bool(varies[list(group.vector)].any()),
            matrix_varies=bool(varies[weights].any()),
            is_on_a_branch=self.setting.has_lanes and self._has_branches,
            rectifies=bool(group.rectified),
            has_rectified_vector=group.has_rectified_vector,
        )
        if not self.setting.is_body:  # What `grad` makes of an input may be unrolled.
            self.exposed.update(address[weights[self.listing.is_computed[weights]]].tolist())
        words = kinds.Product.Words(
            out=self.slot[(group.rectified or group.dots)[0]],
            vector=self.side_by_side(group.vector, row, anew=kind.is_on_a_branch),
            matrix=int(address[top[0]]),
            bias=biases[0] if biases else 0,
        )
        self.exposed.update(words)
        self._add(row, kind, words, bool(varies[group.dots].any()))

    def _take(self, row: int) -> None:
        listing, operands = self.listing, self.listing.operands(row)
        where = among_inputs = table_of(listing, row, self.placement.addresses)
        if not where and listing.op(row) is nodes.LOAD:
            where = TablePlace(self.slot[operands[0]], 1, listing.sizes[operands[0]])
        where = where or TablePlace(self.side_by_side(operands[1:], row), 1, len(operands) - 1)
        kind = kinds.Take(
            is_shared=bool(among_inputs and self.setting.shared),
            is_referenced=operands[0] in self.setting.referenced,
        )
        self._add(
            row, kind, kinds.Take.Words(self.slot[row], self.slot[index_of(listing, row)], *where)
        )

    def _sweep(self, row: int, op: nodes.SweepOp, root: int) -> None:
        """Its first word is a row for now. `tape` puts that row's instruction in its place."""
        listing, placement = self.listing, self.placement
        first = listing.row_after(op.after)
        is_inside = listing.is_computed[first:row] & (placement.sizes[first:row] > 0)
        is_early = placement.is_early[first:row]
        inputs = [*(first + np.flatnonzero(is_inside & is_early)), *self._wanted_from.get(row, [])]
        added = next(size for at, size in self._size_before.items() if at >= first)
        words = kinds.Sweep.Words(
            first,
            root,
            *self._span(first + np.flatnonzero(is_inside & ~is_early)),
            *self._span(np.array(inputs, np.int64)),
            added,
            self.size,
        )
        self._add(row, kinds.Sweep(), words)
        self._copies.clear()  # A later sweep may not come back this far.

    def _span(self, rows: Ints) -> tuple[int, int]:
        """From the first of these rows' slots to the end of the last."""
        slots, sizes = self.placement.slots[rows], self.placement.sizes[rows]
        return (int(slots.min()), int((slots + sizes.clip(1)).max())) if len(rows) else (0, 0)

    def _loop(self, row: int, op: nodes.LoopOp) -> None:
        loop, setting = op.loop, self.setting
        is_parallel = not (setting.is_body or loop.states or loop.is_while)
        body = body_of(loop, is_parallel=is_parallel, has_lanes=setting.has_lanes or is_parallel)
        enabled, state, blocks, shared = op.parts(self.listing.operands(row))
        is_elsewhere = tuple(x < setting.shared or x in setting.referenced for x in blocks)
        runs: list[int] = []
        references: list[int] = []
        for block, run, elsewhere in zip(blocks, op.runs, is_elsewhere, strict=True):
            references += [self._reference(block, row)] if elsewhere else []
            runs += run._replace(offset=run.offset + (0 if elsewhere else self.slot[block]))
        tables = set() if is_parallel else loop.tables()
        free = [
            self._reference(x, row) if inner in tables else self.slot[x]
            for x, inner in zip(shared, loop.free, strict=True)
        ]
        head = Repeat.Words(
            out=self.slot[row],
            steps=op.count,
            is_stacked=int(self.placement.sizes[row] > op.columns),
            scratch=0 if is_parallel or body.is_inline else self._new(body.size),
            enabled=self.slot[enabled],
        )
        words = [*head, *[self.slot[x] for x in state], *runs, *free, *references]
        strides = tuple(run.strides for run in op.runs if is_parallel)
        self._add(row, Repeat(digest_of(loop), is_parallel, body, is_elsewhere, strides), words)

    def _reference(self, block: int, at: int) -> int:
        if block in self.setting.referenced:
            return self.slot[block]
        is_shared, out = block < self.setting.shared, self._new(kinds.Refer.size)
        where = int(self.placement.addresses[block]) if is_shared else self.slot[block]
        self._add(at, kinds.Refer(is_shared), kinds.Refer.Words(out, where), varies=False)
        return out

    def tape(self) -> Tape:
        listing, placement = self.listing, self.placement
        known: dict[Kind, int] = {}
        simple = np.flatnonzero(placement.is_simple)
        codes, words = _simple_instructions(listing, placement.slots, simple, known)
        special = self.instructions
        codes = _joined(codes, [known.setdefault(each.kind, len(known)) for each in special])
        words = _joined(words, [word for each in special for word in each.words])
        varies = np.append(listing.varies[simple], [each.varies for each in special]).astype(bool)
        widths = np.array([kind.width for kind in known] or [0])[codes]
        rows = _joined(simple, self.rows)
        order = np.argsort(rows, kind="stable")
        codes, starts = codes[order], (np.cumsum(widths) - widths)[order]
        sweeps = starts[codes == known.get(kinds.Sweep(), NONE)]
        words[sweeps] = np.searchsorted(rows[order], words[sweeps])

        # A block from before the call never changes, so it counts as a constant too.
        blocks = [
            r for r in listing.sizes if listing.is_constant[r] or listing.given <= r < listing.held
        ]
        is_number = listing.is_constant.copy()
        is_number[blocks] = False
        results = (
            listing.roots[:0] if self.setting.is_body else listing.roots
        )  # A body's are copied.
        return Tape(
            size=self.size,
            kinds=list(known),
            codes=codes,
            starts=starts,
            words=words,
            varies=varies[order],
            constants=kinds.Constants(
                _joined(placement.slots[is_number], list(self._fixed)),
                listing.numbers[_joined(np.flatnonzero(is_number), list(self._fixed.values()))],
            ),
            blocks={
                int(placement.slots[r]): graph.number(listing.nodes[r])
                for r in blocks
                if placement.sizes[r]
            },
            references=self.references,
            exposed=self.exposed.union(placement.slots[results].tolist()),
            inert=placement.slots[~listing.varies & (placement.sizes == 1)],
        )


def _adjoint_runs(listing: Listing, slots: Ints) -> tuple[dict[int, int], set[int]]:
    """Adjoints that lie side by side, as a model's do, are read by one instruction. This gives the
    length of each run by its first row, and all the other rows."""
    rows = np.array([x for x in listing.computed(nodes.ADJOINT) if x not in listing.sizes], int)
    places = [slots[x] for x in (rows, listing.first[rows], listing.second[rows])]
    firsts, lengths = runs_of(rows, *places)
    heads = dict(zip(rows[firsts].tolist(), lengths.tolist(), strict=True))
    return heads, set(rows.tolist()).difference(heads)


def _joined(array: Ints, more: list[int]) -> Ints:
    return np.concatenate([array, np.array(more, np.int64)])


def _simple_instructions(
    listing: Listing, slots: Ints, rows: Ints, known: dict[Kind, int]
) -> tuple[Ints, Ints]:
    """The codes and words of ops with one or two operands. There may be millions."""
    first, second = listing.first[rows], listing.second[rows]
    # An op has a form for one operand, one for two, and one for each exponent that is built in.
    exponents = [None, None, *POWERS]
    forms = np.where(second == NONE, 0, 1)
    is_power = listing.where(table.power)[rows] & listing.is_constant[second]
    for exponent in POWERS.keys() & listing.numbers[second[is_power]].tolist():
        forms[is_power & (listing.numbers[second] == exponent)] = exponents.index(exponent)
    keys = listing.codes[rows] * len(exponents) + forms
    codes = np.zeros(keys.max(initial=0) + 1, np.int64)
    for key in np.flatnonzero(np.bincount(keys)).tolist():
        code, form = divmod(key, len(exponents))
        op, arity = listing.op_of(code), 2 if form == 1 else 1
        kind = Apply(op, arity, exponents[form], listing.texts.get((op, arity), ""))
        codes[key] = known.setdefault(kind, len(known))
    words = np.stack([slots[rows], slots[first], slots[second]], axis=1)
    is_used = np.ones(words.shape, bool)
    is_used[:, 2] = forms == 1
    return codes[keys], words[is_used]
