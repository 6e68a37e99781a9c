"""The part of a recording that meets arrays.

A small array is written out at once, as single numbers. A large one stays one node, a *block*. In a
loop's body, which has no blocks of its own, every array counts as small.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from autograd_mini.arrays.arithmetic import Elementwise, Extreme, Fold, Product, Running
from autograd_mini.arrays.convolution import Convolution
from autograd_mini.arrays.flows import Primitive, made, shape_of
from autograd_mini.arrays.moves import CONSTANT, Gather, Move, Pack
from autograd_mini.arrays.operands import is_ours
from autograd_mini.arrays.ordering import partition_order
from autograd_mini.arrays.scalars import Items, as_scalars
from autograd_mini.arrays.windows import positions_in
from autograd_mini.engine import Value, careful, graph, table
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason, running_line
from autograd_mini.jit.record import small, whole
from autograd_mini.jit.record.arrays import TracedArray
from autograd_mini.jit.record.numbers import EXACT, KINDS
from autograd_mini.jit.record.trace import Guarded

SMALL, _SMALL_AMONG_BLOCKS = 256, 16
_SMALL_PRODUCT, _SMALL_MATRIX, _MOST_IN_A_BODY = 2048, 12, 2_000_000
_PRODUCTS = Product | Convolution
_GROWING = (table.add, table.sub, table.mul, table.power)
_MAY_GIVE_MINUS_ZERO = (table.neg, table.mul, table.trunc, careful.floordiv, careful.mod)


class Blocks(Guarded):
    def __init__(self, *, needs_real_bools: bool = False) -> None:
        super().__init__(needs_real_bools=needs_real_bools)
        self.large_arrays = 0
        self.settled_numbers = 0
        """Of large arrays, each of which has one guard for all its numbers."""
        self._items = Items()
        self._constants: dict[object, Value] = {}

    def constant(self, array: Any) -> Value:
        """It must never change. A table that is read many times is stored once."""
        if id(array) in self._constants:
            return self._constants[id(array)]
        key = array.shape, array.strides, array.dtype, hashlib.sha256(array.ravel("K")).digest()
        if key not in self._constants:
            self._constants[key] = self._constants[id(array)] = graph.made(CONSTANT, (), array)
        return self._constants[key]

    def item(self, node: Value, position: int) -> Value:
        return self._items.at(node, position)

    def array(self, node: Value, dtype: DTypeLike) -> Any:
        if np.dtype(dtype).type not in KINDS:
            self.abandon(Reason.NARROW)
        self.note_numpy()
        graph.mark(node, varies=False, is_numpy=True)
        return TracedArray.of(node, np.empty_like(graph.number(node), dtype))

    def held(self, node: Value, dtype: DTypeLike) -> Any:
        if graph.is_array(node):
            return self.array(node, dtype)
        number = np.dtype(dtype).type(graph.number(node))
        if type(number) not in KINDS:
            self.abandon(Reason.NARROW)
        is_shared = graph.serial(node) < self.since or graph.operation(node) is table.constant
        return self.stand_in(graph.made(table.identity, [node], 0.0) if is_shared else node, number)

    def writable(self, array: NDArray[np.generic]) -> object:
        return (
            self.array(self.constant(array), array.dtype)
            if array.dtype.type in KINDS and array.ndim
            else array
        )

    def note_write(self, serial: int) -> None:
        """A write cannot be put back. The watch has made a storage for each array from outside."""
        if self.active is not None and serial < graph.serial(self.active):
            self.abandon(Reason.EFFECT_IN_LOOP)
        if serial < self.since:
            self.abandon(Reason.changes("an array of Values"))

    def settle(self, node: Value, dtype: DTypeLike) -> None:
        numbers = np.asarray(graph.number(node), float)
        if graph.operation(node) is CONSTANT:
            return
        if numbers.size <= SMALL or self.active is not None:
            for item in self._items.pick(node, np.arange(numbers.size)):
                if graph.operation(item) is not table.constant:
                    self.guard(item, is_exact=dtype == float)
            return
        if dtype == float:
            self.settled_at = self.settled_at or running_line() or ""
        self.settled_numbers += numbers.size
        x = self.array(node, float)
        is_equal = (x == numbers) & (np.signbit(x) == np.signbit(numbers))
        bool(np.all(is_equal | np.isnan(x) & np.isnan(numbers)))

    def array_node(self, node: Value) -> Value:
        op, numbers = graph.operation(node), np.asarray(graph.number(node))
        if not node.inputs or type(op) is Pack:
            return node
        self.note_numpy()
        if numbers.dtype == bool and isinstance(op, _PRODUCTS):
            self.abandon(Reason.NARROW)
        if not numbers.size:
            return graph.made(CONSTANT, (), numbers)
        new = self._written_out(node) if self._is_small(node) else node
        if new is node and not isinstance(op, nodes.SINGLE):
            new = self._as_a_block(node)
        if numbers.dtype.kind in "bi":
            for each in (new, *new.inputs) if type(graph.operation(new)) is Pack else [new]:
                graph.mark(each, varies=False, is_numpy=True)
        return new

    def whole_numbers(self, op: Primitive, inputs: list[Value], numbers: Any) -> Value:
        node, rule = made(op, inputs, numbers), getattr(op, "op", None)
        if _may_grow(op, inputs):
            sizes = made(Elementwise(table.absolute), [node], np.abs(numbers * 1.0))
            if not np.max(self.held(sizes, float)) < float(EXACT):  # A float would lose digits.
                self.abandon(Reason.HUGE)
        if isinstance(op, _PRODUCTS) or rule in _MAY_GIVE_MINUS_ZERO:
            return made(Elementwise(table.add), [node, lift(0.0)], numbers)
        return node

    def _is_small(self, node: Value) -> bool:
        op, size = graph.operation(node), math.prod(shape_of(node))
        work, most = max([size, *map(nodes.size, node.inputs)]), SMALL
        if isinstance(op, Move | Gather):
            work = size
        elif isinstance(op, _PRODUCTS):
            terms = (
                shape_of(node.inputs[0])[-1]
                if type(op) is Product
                else min(map(nodes.size, node.inputs))
            )
            work, most = size * terms, _SMALL_PRODUCT * (work <= SMALL)
        if self.active is not None:
            if work > _MOST_IN_A_BODY:
                self.abandon(Reason.too_large(_MOST_IN_A_BODY))
            return True
        if self.large_arrays:  # It may well share a nest with those.
            most = min(most, _SMALL_AMONG_BLOCKS)
        # What is made of single numbers already, as a model's weights are, may as well stay so.
        singles = sum(nodes.size(x) for x in node.inputs if type(graph.operation(x)) is Pack)
        return work <= max(most, singles)

    def _written_out(self, node: Value) -> Value:
        found = as_scalars(node, self._items.pick)
        if found is not node or type(op := graph.operation(node)) is not Gather:
            return found
        source, index = node.inputs
        rows = np.moveaxis(positions_in(shape_of(source)), op.axis, 0)
        step = math.prod(shape_of(source)[len(shape_of(source)) + op.axis + 1 :])
        indices = self._items.pick(index, positions_in(shape_of(index)))
        shape = shape_of(index) + rows.shape[1:]
        items = [
            self._entry(source, i, first, step, len(rows))
            for i in indices
            for first in rows[0].ravel().tolist()
        ]
        before = len(shape_of(source)) + op.axis
        axes = range(len(shape_of(index)))
        order = np.moveaxis(positions_in(shape), axes, [before + a for a in axes]).ravel().tolist()
        items = [items[k] for k in order]
        return graph.made(Pack(shape_of(node)), items, graph.number(node)) if shape else items[0]

    def _entry(self, source: Value, index: Value, first: int, step: int, count: int) -> Value:
        if type(graph.operation(source)) is Pack:
            return nodes.CHOOSE(index, *self._items.pick(source, first + step * np.arange(count)))  # type: ignore[no-any-return]
        return nodes.load(source, index if (first, step) == (0, 1) else lift(index * step + first))

    def _as_a_block(self, node: Value) -> Value:
        op = graph.operation(node)
        if self.active is not None:
            self.abandon(Reason.not_in_a_loop(op.name))
        self.large_arrays += 1
        take = op.takes[0] if type(op) is Move and op.puts == (None,) else None
        if take and take.is_a_run() and type(graph.operation(node.inputs[0])) is not Pack:
            return graph.made(nodes.Part(take.offset, take.shape), node.inputs, graph.number(node))
        return node

    def function(
        self, function: Callable[..., object], args: Sequence[Any], kwargs: dict[str, object]
    ) -> object:
        if isinstance(function, np.ufunc):
            return whole.of_ufunc(function, args)
        if not any(
            is_ours(x) or hasattr(x, "settle") or type(x) in (list, tuple)
            for x in (*args, *kwargs.values())
        ):
            return None
        if function in whole.RULES:
            return whole.RULES[function](
                *args,
                **{
                    k: x
                    for k, x in kwargs.items()
                    if x is not np._NoValue and (k, x) != ("out", None)
                },
            )
        is_in_a_body = self.active is not None
        if function in small.LINEAR_ALGEBRA:
            is_small = (
                args[0].ndim > 1 and args[0].shape[-1] == args[0].shape[-2] and args[0].size > 0
            )
            is_small = is_small and (
                is_in_a_body or args[0].size <= _SMALL_MATRIX**2 >= args[-1].size
            )
            with suppress(small.NearlySingularError):
                return small.LINEAR_ALGEBRA[function](*args) if is_small else None
        sorts = function in (np.sort, np.argsort) and is_ours(a := args[0]) and a.size and a.ndim
        if sorts and (is_in_a_body or a.size <= SMALL // 4):
            return small.in_order(*args)[0] if function is np.sort else self._order(*args, **kwargs)
        has_no_slope = function is np.sort and type(args[0]) is TracedArray
        if has_no_slope or function in (np.argsort, np.argpartition, partition_order):
            return whole.places(function, *args, **kwargs)
        return None

    def _order(
        self, a: Any, axis: Any = -1, kind: object = None, *, stable: object = None
    ) -> object:
        ordered, places = small.in_order(*((a.ravel(), 0) if axis is None else (a, axis)))
        if (
            stable
            or kind in ("stable", "mergesort")
            or np.all(np.diff(ordered * 1.0, axis=axis or 0) > 0)
        ):
            return places.astype(int)
        return whole.places(np.argsort, a, axis, kind)  # Only NumPy knows how it breaks ties.


def _may_grow(op: Primitive, inputs: list[Value]) -> bool:
    if isinstance(op, Fold | Running):
        return not isinstance(op, Extreme) and np.asarray(graph.number(inputs[0])).dtype != bool
    return isinstance(op, _PRODUCTS) or getattr(op, "op", None) in _GROWING
