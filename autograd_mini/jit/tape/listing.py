"""`Listing`: a graph as arrays, with a row for each node in the order of computation."""

import hashlib
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph
from autograd_mini.engine.op import OPS, Op
from autograd_mini.jit import nodes
from autograd_mini.jit.llvm.symbols import text_of

NONE = -1
_OURS = frozenset(op for op in vars(nodes).values() if isinstance(op, Op))


class Listing:
    """A node's operands are `first` and `second` (or NONE), unless it is in `many`.

    A node that is not computed is `given`, `held` (an older Value, read at each call), or a
    constant. `versions` has, for each leaf that was written, the nodes that it held in turn, and
    `originals` the number that it held before them.
    """

    def __init__(
        self,
        roots: Sequence[Value],
        is_computed: Callable[[Value], bool],
        *,
        given: Sequence[Value] = (),
        held_until: int = 0,
        versions: Mapping[Value, Sequence[Value]] | None = None,
        originals: Mapping[Value, float] | None = None,
    ) -> None:
        order = graph.topological_order(roots, is_computed)
        if versions and (written := [x for x in order if x in versions]):
            # An earlier version of a leaf may be needed, and may read other written leaves.
            order = graph.topological_order([*roots, *chain(*versions.values())], is_computed)
            written = [x for x in order if x in versions]
        else:
            written = []
        if given:
            known = set(given)
            order = [*given, *[x for x in order if x not in known]]
        self.nodes, self.given = order, len(given)
        self.held = bisect(order, held_until, self.given, key=graph.serial)
        self.index = dict(zip(order, range(len(order)), strict=True))
        self.roots = self.rows(roots)

        operands = [x.inputs if is_computed(x) else () for x in order]
        counts = _ints(map(len, operands), len(order))
        flat = self.rows(chain.from_iterable(operands))
        if written and versions:
            self._read_versions(flat, counts, written, versions)
        self.uses = np.bincount(
            np.concatenate([flat, self.roots, self.roots]), minlength=len(order)
        )
        starts, padded = np.cumsum(counts) - counts, np.append(flat, [NONE, NONE])
        self.first = np.where(counts > 0, padded[starts], NONE)
        self.second = np.where(counts > 1, padded[starts + 1], NONE)
        self.many: dict[int, list[int]] = {
            i: flat[starts[i] : starts[i] + counts[i]].tolist()
            for i in np.flatnonzero(counts > 2).tolist()
        }
        self.is_computed = counts > 0

        ops = list(map(graph.operation, order))
        self.ops = list(dict.fromkeys(ops))
        self.codes = _ints(map({op: i for i, op in enumerate(self.ops)}.get, ops), len(ops))
        self.is_constant = ~self.is_computed & ~self.where(nodes.GRADIENT, nodes.MEMORY)
        self.is_constant[: self.held] = False
        self.numbers = np.zeros(len(order))
        constants = [order[i] for i in np.flatnonzero(self.is_constant).tolist()]
        self.numbers[self.is_constant] = list(map(graph.number, constants))
        for x in written:
            if originals and self.is_constant[self.index[x]]:
                self.numbers[self.index[x]] = originals[x]
        self.texts = {
            (op, arity): text_of(op, arity)
            for op in self.ops
            if OPS.get(op.name) is not op and op not in _OURS
            for arity in sorted({*counts[self.where(op) & self.is_computed].tolist()})
        }

    def rows(self, values: Any) -> Any:
        return _ints(map(self.index.__getitem__, values))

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

    def _read_versions(
        self, flat: Any, counts: Any, written: Sequence[Value], versions: Mapping[Value, Any]
    ) -> None:
        """A node that was made after a write to a leaf reads what was written."""
        readers = np.repeat(np.arange(len(counts)), counts)
        first_write = np.full(len(counts), len(counts))
        first_write[self.rows(written)] = self.rows(versions[x][0] for x in written)
        is_late = readers > first_write[flat]
        # These two name a leaf's own slot, or a version, on purpose.
        for edge in np.flatnonzero(is_late).tolist():
            reader = self.nodes[readers[edge]]
            if graph.operation(reader) is not nodes.ADJOINT:
                held = versions[self.nodes[flat[edge]]]
                at = bisect(held, graph.serial(reader) - 1, key=graph.serial)
                flat[edge] = self.index[held[at - 1]]


def listing_of(loop: nodes.Loop) -> Listing:
    given = [*loop.free, *loop.bound]
    known = set(given)
    return Listing(loop.outputs, lambda x: x not in known, given=given)


def digest_of(loop: nodes.Loop) -> bytes:
    if "digest" not in loop.cache:
        listing = loop.cache["listing"] = listing_of(loop)
        varying = bytes(map(graph.varies, listing.nodes))
        facts = loop.states, loop.widths, loop.groups, loop.is_while, len(loop.free)
        loop.cache["digest"] = hashlib.sha256(
            listing.digest() + varying + repr(facts).encode()
        ).digest()
    return loop.cache["digest"]  # type: ignore[no-any-return]


def _ints(items: Any, count: int = -1) -> Any:
    return np.fromiter(items, np.int64, count)
