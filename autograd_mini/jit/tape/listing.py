"""`Listing`: a graph as arrays, with a row for each node in the order of computation."""

import hashlib
import sys
from array import array
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from autograd_mini.engine import Value, graph
from autograd_mini.engine.op import OPS, ArrayOp, Op
from autograd_mini.jit import nodes
from autograd_mini.jit.llvm.symbols import text_of

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
NONE = -1


class Versioned(Protocol):
    versions: dict[Value, list[Value]]
    """For each leaf that was written, the nodes that it held in turn."""
    originals: dict[Value, float]
    """And the number that it held before them."""


class Listing:
    """A node's operands are the rows `first` and `second` (or NONE), unless it is in `many`.

    A row that is not computed is `given` (an argument), `held` (an older Value, read at each call),
    or a constant. The given rows come first, and then the held ones.
    """

    def __init__(
        self,
        roots: Sequence[Value],
        order: list[Value],
        is_computed: Mask,
        *,
        given: int = 0,
        held: int = 0,
        writes: Versioned | None = None,
    ) -> None:
        """`given` and `held` are the rows at which each of those two kinds ends."""
        self.nodes, self.given, self.held = order, given, max(given, held)
        # Rows are found by the nodes' serials. The last entry is for what is not here.
        serials = _ints(graph.serials(order))
        by_age = np.argsort(serials, kind="stable")
        self._serials, self._rows = np.append(serials[by_age], sys.maxsize), np.append(by_age, NONE)
        self.roots = self.rows(roots)
        self.many: dict[int, Ints] = {}
        self.first, self.second = self._operands(is_computed)
        self.is_computed: Mask = self.first != NONE
        self.is_removed: Mask = np.zeros(len(order), bool)
        self.varies: Mask = np.frombuffer(graph.each_varies(order), bool)
        """Whether a gradient can flow through each row."""

        self._ops, self.codes = _coded(order)
        self.sizes = self._block_sizes()
        """For each row that is a block, the count of its numbers."""
        self.is_constant: Mask = ~self.is_computed & ~self.where(nodes.GradientOp, nodes.MemoryOp)
        self.is_constant[: self.held] = False
        is_number = self.is_constant.copy()
        is_number[list(self.sizes)] = False
        self.numbers = np.zeros(len(order))
        """Of the constants that are single numbers."""
        self.numbers[is_number] = list(map(graph.number, self._nodes_at(is_number)))
        if writes:
            self._read_versions(writes)
        self.texts = {
            (op, arity): text_of(op, arity)
            for op in self._ops
            if is_users(op)
            for arity in sorted({len(self.operands(row)) for row in self.computed(op)})
        }
        """The IR of each of the user's primitives."""

    # Reading

    def rows(self, values: Iterable[Value]) -> Ints:
        rows = self._find(graph.serials(values))
        assert NONE not in rows
        return rows

    def where(self, *ops: Op | type[ArrayOp]) -> Mask:
        """Which rows have one of these ops, or an op of one of these classes."""
        classes = tuple(op for op in ops if isinstance(op, type))
        is_wanted = [op in ops or isinstance(op, classes) for op in self._ops]
        return np.array(is_wanted or [False])[self.codes]

    def computed(self, *ops: Op | type[ArrayOp]) -> list[int]:
        """The computed rows among those."""
        return np.flatnonzero(self.where(*ops) & self.is_computed & ~self.is_removed).tolist()

    def operands(self, row: int) -> list[int]:
        if row in self.many:
            return self.many[row].tolist()  # type: ignore[no-any-return]
        return [int(x) for x in (self.first[row], self.second[row]) if x != NONE]

    def op(self, row: int) -> Op:
        op = self._ops[int(self.codes[row])]
        return graph.operation(self.nodes[row]) if op.has_arrays else op

    def op_of(self, code: int) -> Op:
        return self._ops[code]

    def uses(self) -> Ints:
        """How often each row is read. A root counts twice, so that no pass absorbs it."""
        is_few = ~self.is_removed
        many = [xs for row, xs in self.many.items() if is_few[row]]
        is_few[list(self.many)] = False
        reads = [self.first[is_few], self.second[is_few], *many, self.roots, self.roots]
        return np.bincount(np.concatenate(reads) + 1, minlength=len(is_few) + 1)[1:]

    def row_after(self, serial: int) -> int:
        return bisect(self.nodes, serial, self.given, key=graph.serial)

    # For passes

    def rewrite(self, row: int, op: Op, operands: Sequence[int]) -> None:
        """The row is now this op of the table, applied to these earlier rows."""
        if op not in self._ops:
            self._ops.append(op)
        self.codes[row] = self._ops.index(op)
        self._set(row, operands)

    def remove(self, rows: Sequence[int]) -> None:
        """Nothing reads these rows any more."""
        self.is_removed[np.asarray(rows, int)] = True

    # Building

    def _nodes_at(self, is_wanted: Mask) -> list[Value]:
        return [self.nodes[row] for row in np.flatnonzero(is_wanted).tolist()]

    def _operands(self, is_computed: Mask) -> tuple[Ints, Ints]:
        first, second = (
            np.where(is_computed, self._find(x), NONE) for x in graph.columns(self.nodes)
        )
        is_packed = is_computed & (first == NONE)
        packs = [x.inputs for x in self._nodes_at(is_packed)]
        flat, counts = np.append(self.rows(chain(*packs)), [NONE] * 2), _ints([*map(len, packs)])
        rows, starts = np.flatnonzero(is_packed), np.cumsum(counts) - counts
        first[rows] = np.where(counts > 0, flat[starts], NONE)
        second[rows] = np.where(counts > 1, flat[starts + 1], NONE)
        spans = np.stack([rows, starts, starts + counts], axis=1)[counts > 2].tolist()
        self.many = {row: flat[start:stop] for row, start, stop in spans}
        return first, second

    def _set(self, row: int, operands: Sequence[int]) -> None:
        count = len(operands)
        self.first[row], self.second[row] = operands[0], operands[1] if count > 1 else NONE
        if count > 2:
            self.many[row] = np.asarray(operands)
        else:
            self.many.pop(row, None)

    def _find(self, serials: list[int]) -> Ints:
        """The row of each, or NONE."""
        at = self._serials.searchsorted(wanted := _ints(serials))
        return np.where(self._serials[at] == wanted, self._rows[at], NONE)

    def _block_sizes(self) -> dict[int, int]:
        rows = np.flatnonzero(self.where(ArrayOp, nodes.ARGUMENT, nodes.ADJOINT)).tolist()
        return {row: nodes.size(x) for row in rows if nodes.is_block(x := self.nodes[row])}

    def _read_versions(self, writes: Versioned) -> None:
        """A node that was made after a write to a leaf reads what was written."""
        versions, count = writes.versions, len(self.nodes)
        written = list(compress(versions, self._find(graph.serials(versions)) != NONE))
        if not written:
            return
        rows = self.rows(written)
        is_constant = self.is_constant[rows]
        self.numbers[rows[is_constant]] = [
            writes.originals[x] for x in compress(written, is_constant)
        ]
        first_write = np.full(count + 1, count)
        first_write[rows] = self.rows(versions[x][0] for x in written)
        start = first_write.min()
        is_late = np.arange(count) > np.minimum(first_write[self.first], first_write[self.second])
        late = {*np.flatnonzero(is_late).tolist(), *[row for row in self.many if row > start]}
        every = [version for x in written for version in versions[x]]
        row_of = dict(zip(every, self.rows(every).tolist(), strict=True))
        for row in late:
            if self.op(row) is not nodes.ADJOINT:  # That names a leaf's own slot on purpose.
                self._set(row, self._as_written(row, first_write, versions, row_of))

    def _as_written(
        self,
        row: int,
        first_write: Ints,
        versions: Mapping[Value, list[Value]],
        row_of: Mapping[Value, int],
    ) -> list[int]:
        operands, now = self.operands(row), graph.serial(self.nodes[row])
        for i, source in enumerate(operands):
            if row > first_write[source]:
                held = versions[self.nodes[source]]
                operands[i] = row_of[held[bisect(held, now - 1, key=graph.serial) - 1]]
        return operands


def is_users(op: Op) -> bool:
    """Whether it is a primitive, whose code may change, and not one of ours."""
    return OPS.get(op.name) is not op and not isinstance(op, ArrayOp | nodes.OwnOp)


def _coded(order: Sequence[Value]) -> tuple[list[Op], Ints]:
    """The distinct ops, and each row's place among them. Array ops count by their class."""
    ops = list(map(graph.operation, order))
    distinct: list[Op] = []
    places: dict[object, int] = {}
    codes = dict.fromkeys(ops, 0)
    for op in codes:
        codes[op] = places.setdefault(type(op) if op.has_arrays else op, len(places))
        distinct += [op] * (len(places) - len(distinct))
    return distinct, _ints([codes[op] for op in ops])


def listing_of(loop: nodes.Loop) -> Listing:
    given, own = [*loop.free, *loop.bound], loop.order()
    is_computed = np.arange(len(given) + len(own)) >= len(given)
    return Listing(loop.outputs, given + own, is_computed, given=len(given))


def digest_of(loop: nodes.Loop) -> bytes:
    """Equal for two loops that compute the same, whatever they are given."""
    if "digest" not in loop.cache:
        listing = loop.cache["listing"] = listing_of(loop)
        own = range(listing.given, len(listing.nodes))
        shape = loop.states, loop.widths, loop.groups, loop.is_while, len(loop.free), listing.given
        facts = (
            shape,
            listing.sizes,
            [*listing.texts.values()],
            [(k, len(x)) for k, x in listing.many.items()],
        )
        digest = hashlib.sha256(
            repr((facts, [identity_of(listing.nodes[i]) for i in own])).encode()
        )
        operands = listing.first, listing.second, *listing.many.values()
        for column in *operands, listing.numbers, listing.roots, listing.varies:
            digest.update(column.tobytes())
        loop.cache["digest"] = digest.digest()
    return loop.cache["digest"]  # type: ignore[no-any-return]


def identity_of(node: Value) -> object:
    """All that a node in a loop's body does with its inputs."""
    op = graph.operation(node)
    if isinstance(op, nodes.LoopOp):
        return digest_of(op.loop), op.count, op.runs
    if isinstance(op, nodes.INSIDE):
        return op.offset, nodes.is_block(node) and nodes.size(node)
    return op.name, is_users(op)


def runs_of(*columns: Ints) -> tuple[Ints, Ints]:
    """The start and the length of each stretch in which every column counts up by one."""
    is_first = np.ones(len(columns[0]), bool)
    is_first[1:] = (np.diff(columns) != 1).any(axis=0)
    firsts = np.flatnonzero(is_first)
    return firsts, np.diff(firsts, append=len(is_first))


def _ints(items: list[int]) -> Ints:
    return np.frombuffer(array("q", items), np.int64)  # Twice as quick as np.array.
