"""`Listing`: a graph as arrays, with a row for each node in the order of computation."""

import hashlib
import sys
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from typing import Any, Protocol

import numpy as np

from autograd_mini.engine import Value, graph
from autograd_mini.engine.op import OPS, Op
from autograd_mini.jit import nodes
from autograd_mini.jit.llvm.symbols import text_of

NONE = -1
_PIECE = 1 << 16
_OURS = frozenset(op for op in vars(nodes).values() if isinstance(op, Op))


class History(Protocol):
    versions: dict[Value, list[Value]]
    """For each leaf that was written, the nodes that it held in turn."""
    originals: dict[Value, float]
    """And the number that it held before them."""


class Listing:
    """A node's operands are `first` and `second` (or NONE), unless it is in `many`.

    A node that is not computed is `given`, `held` (an older Value, read at each call), or a
    constant.
    """

    def __init__(
        self,
        roots: Sequence[Value],
        order: list[Value],
        is_computed: Any,
        *,
        given: int = 0,
        held: int = 0,
        history: History | None = None,
    ) -> None:
        """The first rows of `order` are given, up to `given`, and then held, up to `held`."""
        self.nodes, self.given, self.held, count = order, given, max(given, held), len(order)
        # Rows are found by the nodes' ids. The last entry is for what is not here.
        ids = _ints(map(id, order))
        by_id = np.argsort(ids, kind="stable")
        self._ids, self._rows = np.append(ids[by_id], sys.maxsize), np.append(by_id, NONE)
        self.roots = self.rows(roots)
        lefts, rights = graph.columns(order)
        self.first, self.second = (
            np.where(is_computed, self._find(xs), NONE) for xs in (lefts, rights)
        )
        self.many: dict[int, list[int]] = {}
        packed = np.flatnonzero(is_computed & (self.first == NONE)).tolist()
        operands = iter(self.rows(chain.from_iterable(map(lefts.__getitem__, packed))).tolist())
        for row in packed:
            if inputs := lefts[row]:
                self._set(row, list(islice(operands, len(inputs))))
        self.is_computed = self.first != NONE
        written = list(history.versions) if history else []
        written = list(compress(written, self._find(written) != NONE))
        if history and written:
            self._read_versions(written, history.versions)
        reads = [self.first, self.second, self.roots, self.roots]
        reads.append(_ints(chain.from_iterable(xs[2:] for xs in self.many.values())))
        self.uses = np.bincount(np.concatenate(reads) + 1, minlength=count + 1)[1:]

        ops = list(map(graph.operation, order))
        self.ops = list(dict.fromkeys(ops))
        self.codes = _ints(map({op: i for i, op in enumerate(self.ops)}.get, ops))
        self.is_constant = ~self.is_computed & ~self.where(nodes.GRADIENT, nodes.MEMORY)
        self.is_constant[: self.held] = False
        self.numbers = np.zeros(len(order))
        constants = [order[i] for i in np.flatnonzero(self.is_constant).tolist()]
        self.numbers[self.is_constant] = list(map(graph.number, constants))
        for x, row in zip(written, self.rows(written).tolist(), strict=True):
            if history and self.is_constant[row]:
                self.numbers[row] = history.originals[x]
        self.texts = {
            (op, arity): text_of(op, arity)
            for op in self.ops
            if OPS.get(op.name) is not op and op not in _OURS
            for arity in sorted({len(self.operands(row)) for row in self.computed(op)})
        }

    def _set(self, row: int, operands: list[int]) -> None:
        self.first[row] = operands[0]
        if len(operands) > 1:
            self.second[row] = operands[1]
        if len(operands) > 2:
            self.many[row] = operands

    def _find(self, values: Iterable[object]) -> Any:
        """The row of each, or NONE."""
        found = []
        for ids in _pieces(map(id, values)):
            at = self._ids.searchsorted(ids)
            found.append(np.where(self._ids[at] == ids, self._rows[at], NONE))
        return np.concatenate(found)

    def rows(self, values: Iterable[Value]) -> Any:
        rows = self._find(values)
        assert NONE not in rows
        return rows

    def where(self, *ops: Op) -> Any:
        """Which rows have one of these ops."""
        return np.array([op in ops for op in self.ops] or [False])[self.codes]

    def computed(self, *ops: Op) -> list[int]:
        return np.flatnonzero(self.where(*ops) & self.is_computed).tolist()

    def operands(self, row: int) -> list[int]:
        if row in self.many:
            return self.many[row]
        return [int(x) for x in (self.first[row], self.second[row]) if x != NONE]

    def op(self, row: int) -> Op:
        return self.ops[int(self.codes[row])]

    def detail(self, row: int) -> Any:
        return graph.detail(self.nodes[row])

    def rewrite(self, row: int, op: Op, operands: list[int]) -> None:
        if op not in self.ops:
            self.ops.append(op)
        self.codes[row], self.many[row] = self.ops.index(op), operands

    def blocks(self) -> dict[int, nodes.Block]:
        rows = np.flatnonzero(self.where(*_OURS - {nodes.ADJOINT, nodes.GUARD})).tolist()
        return {i: block for i in rows if (block := nodes.block_of(self.nodes[i]))}

    def row_after(self, serial: int) -> int:
        return bisect(self.nodes, serial, self.given, key=graph.serial)

    def digest(self) -> bytes:
        """Equal for two listings that compute the same."""
        details = [
            self._described(i)
            for i in np.flatnonzero(self.where(*_OURS - {nodes.ADJOINT, nodes.CHOOSE})).tolist()
        ]
        held = list(map(id, self.nodes[self.given : self.held]))
        facts = [op.name for op in self.ops], [*self.texts.values()], self.given, details
        digest = hashlib.sha256(repr(facts).encode())
        many = _ints(chain.from_iterable([len(xs), *xs] for xs in self.many.values()))
        for array in self.codes, self.first, self.second, self.numbers, self.roots, many, held:
            digest.update(np.asarray(array).tobytes())
        return digest.digest()

    def _described(self, row: int) -> Any:
        op, detail = self.op(row), self.detail(row)
        if not self.is_computed[row] and (block := nodes.block_of(self.nodes[row])):
            is_constant = self.is_constant[row]
            contents = hashlib.sha256(block.numbers).digest() if is_constant else None
            return block.size, contents, id(detail.memory) if op is nodes.MEMORY else None
        if op is nodes.GRADIENT:
            return id(detail)
        if not self.is_computed[row]:
            return None
        if op is nodes.LOOP:
            return digest_of(detail.loop), detail.count, detail.runs
        if op is nodes.PART:
            return detail.offset, detail.block and detail.block.size
        if op is nodes.SWEEP:
            return self.row_after(detail)
        return id(detail.rule) if op is nodes.UPDATE else detail if op is nodes.GUARD else None

    def _read_versions(self, written: Sequence[Value], versions: Mapping[Value, Any]) -> None:
        """A node that was made after a write to a leaf reads what was written."""
        count = len(self.nodes)
        first_write = np.full(count + 1, count)
        first_write[self.rows(written)] = self.rows(versions[x][0] for x in written)
        start = first_write.min()
        is_late = np.arange(count) > np.minimum(first_write[self.first], first_write[self.second])
        late = {*np.flatnonzero(is_late).tolist(), *[row for row in self.many if row > start]}
        every = [version for x in written for version in versions[x]]
        row_of = dict(zip(every, self.rows(every).tolist(), strict=True))
        for row in late:
            reader, operands = self.nodes[row], self.operands(row)
            if graph.operation(reader) is nodes.ADJOINT:  # It names a leaf's own slot on purpose.
                continue
            for i, source in enumerate(operands):
                if row > first_write[source]:
                    held = versions[self.nodes[source]]
                    at = bisect(held, graph.serial(reader) - 1, key=graph.serial)
                    operands[i] = row_of[held[at - 1]]
            self._set(row, operands)


def listing_where(
    roots: Sequence[Value],
    is_computed: Callable[[Value], bool],
    *,
    given: Sequence[Value] = (),
    history: History | None = None,
) -> Listing:
    known, later = set(given), chain(*history.versions.values()) if history else ()
    found = graph.topological_order([*roots, *later], is_computed)
    order = [*given, *[x for x in found if x not in known]]
    mask = np.fromiter(map(is_computed, order), bool, len(order))
    return Listing(roots, order, mask, given=len(given), history=history)


def listing_of(loop: nodes.Loop) -> Listing:
    given = [*loop.free, *loop.bound]
    known = set(given)
    return listing_where(loop.outputs, lambda x: x not in known, given=given)


def digest_of(loop: nodes.Loop) -> bytes:
    if "digest" not in loop.cache:
        listing = loop.cache["listing"] = listing_of(loop)
        varying = graph.each_varies(listing.nodes)
        facts = loop.states, loop.widths, loop.groups, loop.is_while, len(loop.free)
        loop.cache["digest"] = hashlib.sha256(
            listing.digest() + varying + repr(facts).encode()
        ).digest()
    return loop.cache["digest"]  # type: ignore[no-any-return]


def _ints(items: Iterable[Any]) -> Any:
    return np.concatenate(list(_pieces(items)))


def _pieces(items: Iterable[Any]) -> Iterator[Any]:
    """One array after another, since Ctrl-C is heard only between two calls of C code."""
    rest, size = iter(items), _PIECE
    while size == _PIECE:
        yield (piece := np.fromiter(islice(rest, _PIECE), np.int64))
        size = len(piece)
