"""`Plan`: how to read from a tape's slots a result like the one that Python gave."""

import numbers
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_mini.arrays.flows import shape_of
from autograd_mini.arrays.moves import Pack
from autograd_mini.arrays.operands import as_array, is_ours
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import Value, graph, structure
from autograd_mini.engine.sparse import Sparse
from autograd_mini.engine.structure import RECORDED
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.arguments import Call
from autograd_mini.jit.nodes import Floats
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.comparing import Comparison, number_in
from autograd_mini.jit.record.in_place import parts_of
from autograd_mini.jit.record.numbers import KINDS
from autograd_mini.jit.record.sorts import sort_of
from autograd_mini.jit.record.trials import abandon
from autograd_mini.jit.spent import Spent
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
        self, call: Call, held: Sequence[object], watch: Watch, since: int, comparison: Comparison
    ) -> None:
        """`held` is what the recording had for each of the call's inputs."""
        self.roots: list[Value] = []
        """The nodes that the result is read from."""
        self.values: list[int] = []
        """The positions of the roots that are to be Values."""
        self.slopes: dict[Value, Value] | None = None
        """If there is one such, its adjoints may be among the roots, by the Values from outside."""
        self.plain: list[Value] = []
        """The roots that are to be arrays of floats in C order. For these, a slot below 0 is a
        place among the call's inputs, where the array lies ready."""
        self.is_widened = False
        """Whether the recording has a wider type somewhere. A loop or a table may make one sort of
        number of several, and then the widest serves them all."""
        self._count, self._held, self._watch = len(call.inputs), held, watch
        self._since, self._comparison = since, comparison
        self._positions = {id(x): i for i, x in enumerate(call.inputs)}
        self._outside = [x for x in (*call.inputs, *watch.arrays()) if isinstance(x, np.ndarray)]
        given = (part for x in (*call.args, *call.kwargs.values()) for part in parts_of(x))
        self._made: dict[int, MakeReader] = dict.fromkeys(map(id, given), _constant(None))
        """For each part of the result so far, and each container among the arguments."""

    def add_result(self, real: object, traced: object) -> None:
        self.make_reader = self._add(float(real) if type(real) is Spent else real, traced)
        if type(real) is Spent:
            self.make_reader = _as_spent(self.make_reader)
        self._held, self._outside, self._comparison = (), [], Comparison()

    @property
    def needs_reverse(self) -> bool:
        return bool(self.values) and self.slopes is None

    def _add(self, real: object, traced: object) -> MakeReader:
        position = self._positions.get(id(real))
        if position is not None and traced is self._held[position]:
            return lambda _: lambda values, cells, given: given[position]
        if real is traced and (self._watch.has_reached(real) or isinstance(real, Value)):
            return _constant(real)
        if id(real) in self._made and isinstance(
            real, Value | list | dict | np.ndarray | ValueArray
        ):
            return (
                self._made[id(real)] if isinstance(real, Value) else abandon(Reason.RETURNS_TWICE)
            )
        self._made[id(real)] = made = self._new(real, traced)
        return made

    def _new(self, real: object, traced: Any) -> MakeReader:
        if (found := structure.opened(real)) is not None:
            return self._container(found, structure.opened(traced))
        if isinstance(traced, RECORDED) and (isinstance(real, Value) or type(real) in KINDS):
            self._comparison.add(number_in(real), number_in(traced))
            is_value = isinstance(real, Value) or isinstance(traced, Value)
            return self._value(lift(traced)) if is_value else self._number(real, traced)
        if type(real) is ValueArray and type(traced) is ValueArray and real.shape == traced.shape:
            self._comparison.add(graph.number(real.node), graph.number(traced.node))
            return (
                self._value(traced.node)
                if real.size and real.ndim
                else abandon(Reason.returns(ValueArray))
            )
        if type(traced) is Sparse and hasattr(real, "nnz"):
            return self._sparse(real, traced)
        if isinstance(real, np.ndarray) and not hasattr(real, "mask"):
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

    def _container(
        self,
        real: tuple[structure.Container, Sequence[object]],
        traced: tuple[structure.Container, Sequence[object]] | None,
    ) -> MakeReader:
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
        held = traced.inputs if type(graph.operation(traced)) is Pack else [traced]
        if any(graph.serial(x) > self._since for x in graph.leaves(held)):
            abandon(Reason.RETURNS_LEAF)
        position = self._count + len(self.values)
        self.values.append(self._root(traced))
        return lambda _: lambda values, cells, given: given[position]

    def _number(self, real: Any, traced: object) -> MakeReader:
        sort, root = sort_of(traced), self._root(lift(traced))
        kind = type(real) if sort_of(real).level == sort.level else sort.type
        self.is_widened |= kind is not type(real)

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
        make = self._view(block, np.dtype(float), "C")

        def make_matrix(slots: Sequence[int]) -> Reader:
            read = make(slots)
            return lambda values, cells, given: pattern.to_scipy(read(values, cells, given))

        return make_matrix

    def _array(self, real: NDArray[np.generic], traced: Any) -> MakeReader:
        if not hasattr(traced, "__array_function__") or real.shape != np.shape(traced):
            abandon(Reason.DIFFERS)
        if any(np.may_share_memory(real, x) for x in self._outside):
            abandon(Reason.RETURNS_VIEW)
        order = "F" if real.flags.f_contiguous and not real.flags.c_contiguous else "C"
        if real.dtype == object:
            return self._bare(real, traced)
        traced = as_array(traced)
        if not is_ours(traced):
            if real.dtype != traced.dtype or real.tobytes() != traced.tobytes():
                abandon(Reason.DIFFERS)
            kept = real.copy("K")
            return lambda _: lambda values, cells, given: kept.copy("K")
        if real.dtype.type not in KINDS:
            abandon(Reason.NARROW)
        if type(traced) is ValueArray:
            abandon(Reason.DIFFERS)
        self._outside.append(real)  # No later part of the result may be a view of it.
        self._comparison.add(real, graph.number(traced.node))
        self.is_widened |= real.dtype != traced.dtype
        return self._view(traced.node, np.result_type(real.dtype, traced.dtype), order)

    def _bare(self, real: Any, traced: Any) -> MakeReader:
        items = list(traced.flat)
        makers, shape, kind = list(map(self._add, real.flat, items)), real.shape, type(real)

        def make(slots: Sequence[int]) -> Reader:
            parts = [each(slots) for each in makers]
            return lambda *found: (
                np.fromiter([part(*found) for part in parts], object).reshape(shape).view(kind)
            )

        return make

    def _view(self, block: Value, dtype: np.dtype[np.generic], order: Any) -> MakeReader:
        shape, root = shape_of(block), self._root(block)
        self.plain += [block] * (dtype == float and order == "C")

        def make(slots: Sequence[int]) -> Reader:
            if (place := slots[root]) < 0:
                return lambda values, cells, given: given[place]
            span = slice(slots[root], slots[root] + nodes.size(block))
            if dtype == float and len(shape) == 1:
                return lambda values, cells, given: values[span].copy()
            return lambda values, cells, given: values[span].reshape(shape).astype(dtype, order)

        return make


def _constant(x: object) -> MakeReader:
    return lambda _: lambda values, cells, given: x


def _as_spent(make_reader: MakeReader) -> MakeReader:
    def make(slots: Sequence[int]) -> Reader:
        read = make_reader(slots)
        return lambda values, cells, given: Spent(read(values, cells, given))

    return make
