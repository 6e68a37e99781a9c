"""`Plan`: how to read from a tape's slots a result like the one that Python gave."""

import numbers
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, structure
from autograd_mini.engine.sparse import Sparse
from autograd_mini.engine.structure import RECORDED
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.arguments import Call
from autograd_mini.jit.nodes import Floats
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.comparing import Comparison, number_in
from autograd_mini.jit.record.numbers import KINDS
from autograd_mini.jit.record.rows import Rows
from autograd_mini.jit.record.sorts import FLOAT, Sort, sort_of
from autograd_mini.jit.record.sources import are_exact
from autograd_mini.jit.record.trials import abandon
from autograd_mini.jit.watch import Watch

Reader = Callable[[Floats, memoryview, list[Any]], Any]
"""(the slots, the same as cells, the call's inputs followed by its new Values) -> part of a
result."""
MakeReader = Callable[[Sequence[int]], Reader]
"""From the slot of each root."""
_IMMUTABLE = (type(None), str, bytes, Enum, type, range, numbers.Number, np.generic)


class Plan:
    """It walks the real result and the recorded one side by side, and compares them on the way."""

    def __init__(
        self, call: Call, held: Sequence[Any], watch: Watch, since: int, comparison: Comparison
    ) -> None:
        """`held` is what the recording had for each of the call's inputs."""
        self.roots: list[Value] = []
        """The nodes that the result is read from."""
        self.values: list[int] = []
        """The positions of the roots that are to be Values."""
        self._count, self._held, self._watch = len(call.inputs), held, watch
        self._since, self._comparison = since, comparison
        self._positions = {id(x): i for i, x in enumerate(call.inputs)}
        self._outside = [x for x in (*call.inputs, *watch.arrays()) if isinstance(x, np.ndarray)]

    def add_result(self, real: Any, traced: Any) -> None:
        self.make_reader = self._add(real, traced)
        self._held, self._outside, self._comparison = (), [], Comparison()

    def _add(self, real: Any, traced: Any) -> MakeReader:
        position = self._positions.get(id(real))
        if position is not None and traced is self._held[position]:
            return lambda _: lambda values, cells, given: given[position]
        if real is traced and (self._watch.has_reached(real) or isinstance(real, Value)):
            return _constant(real)
        if (found := structure.opened(real)) is not None:
            return self._container(found, structure.opened(traced))
        if isinstance(traced, RECORDED) and (isinstance(real, Value) or type(real) in KINDS):
            self._comparison.add(number_in(real), number_in(traced))
            return self._value(traced) if isinstance(traced, Value) else self._number(real, traced)
        if type(traced) is Sparse and hasattr(real, "nnz"):
            return self._sparse(real, traced)
        if isinstance(real, np.ndarray) and not np.ma.isMaskedArray(real):
            return self._array(real, traced)
        if not isinstance(real, _IMMUTABLE):
            abandon(Reason.returns(type(real)))
        if type(real) in KINDS and type(traced) in KINDS:
            self._comparison.add(number_in(real), traced)
        if type(real) is not type(traced) or (not isinstance(real, float) and real != traced):
            abandon(Reason.DIFFERS)
        return _constant(real)

    def _root(self, node: Value) -> int:
        self.roots.append(node)
        return len(self.roots) - 1

    def _container(self, real: Any, traced: Any) -> MakeReader:
        container, items = real
        if traced is None or traced[0] != container or len(traced[1]) != len(items):
            abandon(Reason.DIFFERS)
        makers = list(map(self._add, items, traced[1]))

        def make(slots: Sequence[int]) -> Reader:
            parts = [each(slots) for each in makers]
            if container.kind is tuple and len(parts) == 2:  # As from value_and_grad.
                first, second = parts
                return lambda v, c, g: (first(v, c, g), second(v, c, g))
            return lambda v, c, g: container.holding([part(v, c, g) for part in parts])

        return make

    def _value(self, traced: Value) -> MakeReader:
        if graph.is_leaf(traced) and graph.varies(traced) and graph.serial(traced) > self._since:
            abandon(Reason.RETURNS_LEAF)
        position = self._count + len(self.values)
        self.values.append(self._root(traced))
        return lambda _: lambda values, cells, given: given[position]

    def _number(self, real: Any, traced: Any) -> MakeReader:
        if isinstance(real, Value):
            abandon(Reason.DIFFERS)
        # A loop or a table may make one sort of number of several. Then the widest serves them all.
        sort, root = sort_of(traced), self._root(lift(traced))
        kind = type(real) if sort_of(real).level == sort.level else sort.type

        def make(slots: Sequence[int]) -> Reader:
            slot = slots[root]
            if kind is float:
                return lambda values, cells, given: cells[slot]
            if kind is np.float64:
                return lambda values, cells, given: values[slot]
            return lambda values, cells, given: kind(cells[slot])

        return make

    def _sparse(self, real: Any, traced: Sparse) -> MakeReader:
        pattern = Sparse(
            None, np.array(traced.pattern[0]), np.array(traced.pattern[1]), traced.shape
        )
        entries = list(map(lift, traced.entries))
        recorded = pattern.to_scipy(list(map(graph.number, entries)))
        if real.shape != recorded.shape:
            abandon(Reason.DIFFERS)
        # A branch that was not taken has entries of 0 in the recording alone.
        self._comparison.add(np.ravel(real[*recorded.tocoo().coords]), recorded.data)
        self._comparison.add(abs(real).sum(), abs(recorded).sum())
        block = nodes.pack(entries)
        make = self._view(block, graph.number(block), Sort(FLOAT, True), "C")

        def make_matrix(slots: Sequence[int]) -> Reader:
            read = make(slots)
            return lambda values, cells, given: pattern.to_scipy(read(values, cells, given))

        return make_matrix

    def _array(self, real: Any, traced: Any) -> MakeReader:
        if not hasattr(traced, "__array_function__") or real.shape != np.shape(traced):
            abandon(Reason.DIFFERS)
        if any(np.may_share_memory(real, x) for x in self._outside):
            abandon(Reason.RETURNS_VIEW)
        order = "F" if real.flags.f_contiguous and not real.flags.c_contiguous else "C"
        if type(traced) is Rows and not traced.holds_value():
            self._comparison.add(real, traced.view)
            return self._view(traced.block, traced.view, traced.sort, order)
        if type(traced) is not Rows and traced.dtype != object:
            if real.dtype != traced.dtype or real.tobytes() != traced.tobytes():
                abandon(Reason.DIFFERS)
            kept = real.copy("K")
            return lambda _: lambda values, cells, given: kept.copy("K")
        items = list(np.asarray(traced).flat)
        if not are_exact(items):
            abandon(Reason.returns(np.ndarray))
        if any(isinstance(x, Value) for x in items):
            return self._array_of_values(real, items)
        if real.dtype.type not in KINDS:
            abandon(Reason.NARROW)
        block = nodes.pack(list(map(lift, items)))
        self._comparison.add(real.ravel(), graph.number(block))
        level = max([sort_of(real.dtype.type(0)).level, *[sort_of(x).level for x in items]])
        return self._view(block, graph.number(block).reshape(real.shape), Sort(level, True), order)

    def _array_of_values(self, real: Any, items: list[Any]) -> MakeReader:
        makers, shape, kind = list(map(self._add, real.flat, items)), real.shape, type(real)

        def make(slots: Sequence[int]) -> Reader:
            parts = [each(slots) for each in makers]
            return lambda *found: (
                np.fromiter([part(*found) for part in parts], object).reshape(shape).view(kind)
            )

        return make

    def _view(self, block: Value, view: Floats, sort: Sort, order: Any) -> MakeReader:
        offset = (view.ctypes.data - graph.number(block).ctypes.data) // 8 * (view.size > 0)
        shape, strides, kind, root = (
            view.shape,
            view.strides,
            np.dtype(sort.type),
            self._root(block),
        )

        def make(slots: Sequence[int]) -> Reader:
            start = slots[root] + offset
            if sort.level >= FLOAT and strides == (8,):
                span = slice(start, start + shape[0])
                return lambda values, cells, given: values[span].copy()
            return lambda values, cells, given: np.ndarray(
                shape, float, values, 8 * start, strides
            ).astype(kind, order)

        return make


def _constant(x: Any) -> MakeReader:
    return lambda _: lambda values, cells, given: x
