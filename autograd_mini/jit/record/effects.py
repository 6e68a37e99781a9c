"""The part of a recording that follows `.data`, `.grad`, `backward()` and an optimiser's step.

The real call has made these changes already. The recording only notes them, so that a native call
can repeat them. But arithmetic reads a Value's number directly, so `.data` is really written, and
must be put back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np

from autograd_mini.arrays.moves import CONSTANT
from autograd_mini.engine import Value, graph, state, table, tracing
from autograd_mini.engine.coercion import as_float
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.state import Memory
from autograd_mini.engine.sweeps import nodes_between
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import leaf, lift
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.blocks import Blocks
from autograd_mini.jit.record.trace import under

_SCALARS_PER_ARRAY, _ELEMENTS_PER_SCALAR = 200, 20


@dataclass
class BackwardPass:
    node: Value
    after: int
    """It runs through the nodes that were made after this serial."""
    adjoints: Mapping[Value, float]


@dataclass
class Remembered:
    """An optimiser's memory, and the block that holds its numbers now."""

    memory: Memory
    block: Value
    lasts: bool
    """False for that of an optimiser which the call itself has made."""


class _Updated(NamedTuple):
    probe: Value
    """0, or NaN if a result is not finite."""
    weights: list[Value]
    memory: list[Value]


class Effects(Blocks):
    def __init__(self, *, needs_real_bools: bool = False) -> None:
        super().__init__(needs_real_bools=needs_real_bools)
        self.grads_before: Mapping[Value, float] = {}
        self.memory_before: Mapping[int, Memory] = {}
        """Where the real call has changed them: the numbers that it started from."""
        self.versions: dict[Value, list[Value]] = {}
        """For each leaf whose .data was written, the nodes that it held in turn."""
        self.originals: dict[Value, float] = {}
        self.grads: dict[Value, Value] = {}
        """For each Value whose .grad was written, the node that it holds now."""
        self.remembered: dict[int, Remembered] = {}
        self.last_effect = 0
        self.bypassed: set[int] = set()
        """The serials of the products that a sum has taken apart. No sweep goes through them."""
        self.slopes: list[Value] = []
        """All that it has read from its backward passes."""
        self.passes: list[BackwardPass] = []
        self._backwards: list[BackwardPass] = []
        """Those of the passes that `backward()` made, and not a transformation."""
        self._fused: list[Mapping[Value, float]] = []
        """The nodes of each `backward()` that became more arrays, and so left no inner grads."""

    def _effect(self) -> None:
        self.last_effect = next_serial()
        if self.active is not None:
            self.abandon(Reason.EFFECT_IN_LOOP)

    def _current(self, value: Value) -> Value:
        return self.versions[value][-1] if value in self.versions else value

    def read_data(self, value: Value) -> object:
        node = graph.made(table.detach, [self._current(value)], 0.0)
        return self.stand_in(node, graph.number(value))

    def write_data(self, value: Value, number: float | StandIn) -> None:
        is_being_made = next_serial() == graph.serial(value) + 1  # As in Value(x).
        source = _number_node(number)
        if not is_being_made:
            self._effect()
        if value.inputs:
            self.abandon(Reason.INNER_WRITE)
        self._write(value, graph.made(table.detach, [source], graph.number(source)))

    def _write(self, value: Value, version: Value) -> None:
        self.originals.setdefault(value, graph.number(value))
        self.versions.setdefault(value, []).append(graph.mark(version, varies=True, is_numpy=False))
        graph.write_number(value, graph.number(version))

    def _require_own_adjoints(self, values: Sequence[Value]) -> None:
        if not self.bypassed.isdisjoint(map(graph.serial, values)):
            self.abandon(Reason.TERMS_GRAD)

    def read_grad(self, value: Value) -> object:
        self._require_own_adjoints([value])
        last = (
            self._backwards[-1]
            if self._backwards and self._backwards[-1] is self.passes[-1]
            else None
        )
        is_element = graph.operation(value).has_arrays and self._backwards
        is_fused = any(value in each for each in self._fused)
        if (is_element or is_fused) and not graph.is_leaf(value):
            self.abandon(Reason.ELEMENTS_GRAD)
        if value.inputs and last and value in last.adjoints:
            node = self._adjoint(last, lift(0.0), [value])
        elif value.inputs and any(value in each.adjoints for each in self._backwards):
            self.abandon(Reason.OLD_GRAD)
        else:
            node = graph.made(table.detach, [grad := self._grad(value)], graph.number(grad))
        return self.stand_in(node, graph.number(node))

    def _grad(self, value: Value) -> Value:
        if value in self.grads:
            return self.grads[value]
        number = self.grads_before.get(value, graph.gradient(value))
        if graph.serial(value) > self.since:
            return leaf(table.constant, number)
        return graph.made(nodes.GradientOp(value), (), number)

    def write_grad(self, value: Value, number: float | StandIn) -> None:
        self._effect()
        if value.inputs:
            self.abandon(Reason.INNER_WRITE)
        self.grads[value] = _number_node(number)

    def backward(self, root: Value) -> None:
        self._effect()
        adjoints = graph.adjoints(root)
        for node in takewhile(lambda x: graph.serial(x) < self.since, adjoints):
            is_inner = graph.varies(node) and not graph.is_leaf(node)
            if is_inner and adjoints[node] is not graph.UNREACHED:
                self.abandon(Reason.OLD_GRAPH)
        if self._as_more_arrays(root, leaves := graph.leaves(adjoints)):
            self._fused.append(adjoints)
            return
        # A product may run sooner than its dots were recorded, but never before a sweep. So this
        # one starts at the last sweep that precedes all of its nodes.
        oldest = next((graph.serial(x) for x in adjoints if not graph.is_leaf(x)), next_serial())
        earlier = (graph.serial(each.node) for each in reversed(self.passes))
        found = self._pass(root, next((at for at in earlier if at < oldest), self.since), adjoints)
        self._backwards.append(found)
        bases = list(map(self._grad, leaves))  # First, so that the adjoints lie side by side.
        for value, base in zip(leaves, bases, strict=True):
            self.grads[value] = self._adjoint(found, base, [value, *self.versions.get(value, ())])

    def _as_more_arrays(self, root: Value, leaves: list[Value]) -> bool:
        """Record a backward pass through large arrays as `grad` does, if that serves better."""
        journal = tracing.journal.get()
        is_plain = self.versions.keys().isdisjoint(leaves) and not any(map(graph.is_array, leaves))
        if not (journal and leaves and is_plain and self.fuses([root], leaves)):
            return False
        [slopes] = journal.derivatives([root], leaves, symbolic=False, forward=False)
        for j, slope in slopes.items():
            total = lift(table.add(self._grad(leaves[j]), slope))
            self.grads[leaves[j]] = graph.made(table.detach, [total], graph.number(total))
        self.is_rounded = True
        return True

    def fuses(self, outputs: Sequence[Value], inputs: Sequence[Value], margin: int = 1) -> bool:
        """Whether the gradient is better recorded as more arrays, which fuse with the value's. It
        is if the arrays on the way outweigh the single numbers, by this factor."""
        path = nodes_between(outputs, inputs) if self.large_arrays else []
        if any(isinstance(graph.operation(x), nodes.LoopOp) for x in path):
            return False
        blocks = [x for x in path if graph.operation(x).has_arrays]
        blocks = [x for x in blocks if not isinstance(graph.operation(x), nodes.SINGLE)]
        elements = sum(max(map(nodes.size, (x, *x.inputs))) for x in blocks)
        weight = _SCALARS_PER_ARRAY * len(blocks) + elements // _ELEMENTS_PER_SCALAR
        return margin * len(path) < weight

    def gradient(self, output: Value, inputs: Sequence[Value]) -> dict[int, object]:
        """Of a transformation, as stand-ins. It leaves every .grad alone."""
        after = max(map(graph.serial, inputs))
        found, zero = self._pass(output, after, graph.adjoints(output, after)), lift(0.0)
        slopes = {
            j: self._adjoint(found, zero, [x]) for j, x in enumerate(inputs) if x in found.adjoints
        }
        return {
            j: self.array(x, float) if graph.is_array(x) else self.stand_in(x, graph.number(x))
            for j, x in slopes.items()
        }

    def _pass(self, root: Value, after: int, adjoints: Mapping[Value, float]) -> BackwardPass:
        found = BackwardPass(graph.made(nodes.SweepOp(after), [root], 0.0), after, adjoints)
        self.passes.append(found)
        return found

    def _adjoint(self, backward: BackwardPass, base: Value, versions: Sequence[Value]) -> Value:
        """The base plus the adjoints of a node and of what was later written to it."""
        total, number = base, graph.number(base) + backward.adjoints[versions[0]]
        if graph.is_array(versions[0]):
            number = np.broadcast_to(number, graph.number(versions[0]).shape)
        for target in versions:
            total = graph.made(nodes.ADJOINT, (total, target, backward.node), number)
            graph.mark(total, varies=False, is_numpy=False)
        self.slopes.append(total)
        return total

    def update(
        self,
        rule: state.Rule,
        shared: Sequence[object],
        leaves: Sequence[Value],
        memory: Sequence[Memory],
        counter: Value,
    ) -> int | None:
        self._effect()
        rates = list(map(lift, shared))
        held = [self._remembered(each, graph.serial(counter) < self.since) for each in memory]
        # Only what is computed can be laid out side by side at no cost.
        grads = [self._grad(x) for x in leaves]
        grads = [
            graph.made(table.detach, [x], graph.number(x)) if graph.is_leaf(x) else x for x in grads
        ]
        inputs = [rates, list(map(self._current, leaves)), grads]
        is_ours = getattr(rule, "__module__", "").startswith("autograd_mini.")
        update = self._updated if is_ours else self._traced
        probe, weights, blocks = update(rule, inputs, [each.block for each in held])
        if not self.compare(table.equal, probe, lift(0.0)):
            self.abandon(Reason.DIFFERS)  # The real call's step was finite, or it had raised.
        for value, weight in zip(leaves, weights, strict=True):
            self._write(value, weight)
        for each, block in zip(held, blocks, strict=True):
            each.block = block
        counter.data += 1
        return None

    def _updated(
        self, rule: state.Rule, inputs: list[list[Value]], memory: list[Value]
    ) -> _Updated:
        """By one node for all the leaves."""
        rates, weights, grads = ([*map(graph.number, each)] for each in inputs)
        rows = zip(weights, grads, *[graph.number(block).tolist() for block in memory], strict=True)
        with under(None, None):
            numbers = np.array([rule(rates, *row) for row in rows]).T.ravel()
        numbers = np.append(0.0 if np.isfinite(numbers).all() else np.nan, numbers)
        result = graph.made(nodes.UpdateOp(rule), [*map(nodes.pack, inputs), *memory], numbers)
        graph.mark(result, varies=False, is_numpy=False)
        n = len(weights)
        probe, *items = (nodes.item(result, i) for i in range(1 + n))
        return _Updated(
            probe, items, [nodes.part(result, 1 + n * (i + 1), n) for i in range(len(memory))]
        )

    def _traced(self, rule: state.Rule, inputs: list[list[Value]], memory: list[Value]) -> _Updated:
        """Leaf by leaf, for a user's rule, which may branch, or read more than it is given."""
        items = [[self.item(block, i) for i in range(nodes.size(block))] for block in memory]
        rates, *columns = (
            [self.stand_in(graph.made(table.detach, [x], 0.0), graph.number(x)) for x in each]
            for each in (*inputs, *items)
        )
        rows = [rule(rates, *row) for row in zip(*columns, strict=True)]
        weights, *kept = ([*map(_number_node, column)] for column in zip(*rows, strict=True))
        probe = table.total(*weights, *chain.from_iterable(kept)) * 0.0
        return _Updated(probe, weights, list(map(nodes.pack, kept)))

    def _remembered(self, memory: Memory, lasts: bool) -> Remembered:
        if id(memory) not in self.remembered:
            numbers = self.memory_before.get(id(memory), memory)
            block = nodes.data(numbers, nodes.MemoryOp(memory) if lasts else CONSTANT)
            self.remembered[id(memory)] = Remembered(memory, block, lasts)
        return self.remembered[id(memory)]


def _number_node(number: float | StandIn) -> Value:
    return number.node if isinstance(number, StandIn) else leaf(table.constant, as_float(number))
