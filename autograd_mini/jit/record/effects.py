"""The part of a trace that follows `.data`, `.grad`, `backward()` and an optimiser's step.

Each effect happens at once, as in any call. It is also noted, so that a native call can repeat it
and an abandoned one can undo it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, state, table
from autograd_mini.engine.state import Memory
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import as_float, leaf, lift, next_serial
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.trace import Abandoned, Guarded, under
from autograd_mini.jit.run.evaluating import evaluate


@dataclass
class Sweep:
    node: Value
    reached: Any
    """The nodes behind its root; without loops, a dict of their adjoints."""


@dataclass
class Remembered:
    memory: Memory
    original: Memory
    block: Value
    lasts: bool
    """False for that of an optimiser which the call itself has made."""


class Effects(Guarded):
    def __init__(self) -> None:
        super().__init__()
        self.versions: dict[Value, list[Value]] = {}
        """For each leaf whose .data was written, the nodes that it held in turn."""
        self.originals: dict[Value, float] = {}
        self.grads: dict[Value, Value] = {}
        """For each Value whose .grad was written, the node that it holds now."""
        self.original_grads: dict[Value, float] = {}
        self.remembered: dict[int, Remembered] = {}
        self.last_effect = 0
        self.is_inexact = False
        """Whether a NaN in its results might be one that the engine would not give."""
        self.walked: tuple[int, dict[Value, float]] = 0, {}
        """The largest sweep so far: the serial at which it stopped, and its nodes in order."""
        self._sweeps: list[Sweep] = []

    def undo(self) -> None:
        for value, number in self.original_grads.items():
            graph.set_gradient(value, number)
        held = self.remembered.values()
        refills = state.refilled([each.memory for each in held], [each.original for each in held])
        with under(None):
            state.assign(self.originals, self.originals.values(), refills)

    def _effect(self) -> None:
        self.last_effect = next_serial()
        if self.active is not None:
            self.drop(Reason.EFFECT_IN_LOOP)

    def _current(self, value: Value) -> Value:
        return self.versions[value][-1] if value in self.versions else value

    def read_data(self, value: Value) -> Any:
        node = graph.made(table.detach, [self._current(value)], 0.0)
        return self.stand_in(node, graph.number(value))

    def write_data(self, value: Value, number: Any) -> None:
        is_being_made = next_serial() == graph.serial(value) + 1  # As in Value(x).
        source = _number_node(number)
        if not is_being_made:
            self._effect()
        if value.inputs:
            self._give_up(Reason.INNER_WRITE)
        self._write(value, graph.made(table.detach, [source], graph.number(source)))

    def _write(self, value: Value, version: Value) -> None:
        self.originals.setdefault(value, graph.number(value))
        self.versions.setdefault(value, []).append(graph.mark(version, varies=True, is_numpy=False))
        graph.write_number(value, graph.number(version))

    def read_grad(self, value: Value) -> Any:
        if value.inputs and self._sweeps and value in self._sweeps[-1].reached:
            [node] = self._adjoints(self._sweeps[-1], [(lift(0.0), [value])])
            return self.stand_in(node, graph.number(node))
        if value.inputs and any(value in sweep.reached for sweep in self._sweeps):
            self._give_up(Reason.OLD_GRAD)
        node = graph.made(table.detach, [self._grad(value)], 0.0)
        return self.stand_in(node, graph.gradient(value))

    def _grad(self, value: Value) -> Value:
        if value in self.grads:
            return self.grads[value]
        if graph.serial(value) > self.since:
            return leaf(table.constant, graph.gradient(value))
        return graph.made(nodes.GRADIENT, (), graph.gradient(value), value)

    def write_grad(self, value: Value, number: Any) -> None:
        self._effect()
        if value.inputs:
            self._give_up(Reason.INNER_WRITE)
        self._set_grad(value, _number_node(number))

    def _set_grad(self, value: Value, node: Value) -> None:
        self.original_grads.setdefault(value, graph.gradient(value))
        self.grads[value] = node
        graph.set_gradient(value, graph.number(node))

    def _give_up(self, reason: str) -> None:
        if self.has_loops:  # Then the call's own numbers come from the trace.
            raise Abandoned(Reason.at(reason), may_unroll=True)
        self.drop(reason)

    def backward(self, root: Value) -> None:
        self._effect()
        sweep = self.sweep(root, after=None)
        leaves, is_known = graph.leaves(sweep.reached), isinstance(sweep.reached, dict)
        if is_known:
            graph.set_inner_gradients(sweep.reached)
        for node in takewhile(lambda x: graph.serial(x) < self.since, sweep.reached):
            is_cut_off = is_known and sweep.reached[node] is graph.UNREACHED
            if graph.varies(node) and not graph.is_leaf(node) and not is_cut_off:
                self._give_up(Reason.OLD_GRAPH)
        wanted = [(self._grad(x), [x, *self.versions.get(x, ())]) for x in leaves]
        for value, node in zip(leaves, self._adjoints(sweep, wanted), strict=True):
            self._set_grad(value, node)

    def sweep(self, root: Value, after: int | None) -> Sweep:
        """A backward pass from the root, through what was made after a serial, if one is given."""
        reached: Any
        if self.has_loops:
            order = graph.topological_order([root], lambda x: self._is_swept(x, after or 0))
            reached = dict.fromkeys(order).keys()
        else:
            reached = graph.adjoints(root, after or 0)
            if len(reached) > len(self.walked[1]):
                self.walked = after or 0, reached
        if after is None:
            # A product may run sooner than its dots were recorded, but never before a sweep.
            oldest = next((graph.serial(x) for x in reached if not graph.is_leaf(x)), next_serial())
            earlier = (graph.serial(sweep.node) for sweep in reversed(self._sweeps))
            after = next((serial for serial in earlier if serial < oldest), self.since)
            self._sweeps.append(
                sweep := Sweep(graph.made(nodes.SWEEP, [root], 0.0, after), reached)
            )
            return sweep
        self._sweeps.append(Sweep(graph.made(nodes.SWEEP, [root], 0.0, after), ()))
        return Sweep(self._sweeps[-1].node, reached)

    @staticmethod
    def _is_swept(node: Value, after: int) -> bool:
        return graph.serial(node) > after and graph.varies(node)

    def gradient(self, output: Value, inputs: Sequence[Value]) -> dict[int, Any]:
        sweep = self.sweep(output, after=graph.serial(inputs[-1]))
        found = {j: x for j, x in enumerate(inputs) if x in sweep.reached}
        zero = lift(0.0)
        adjoints = self._adjoints(sweep, [(zero, [x]) for x in found.values()])
        return {j: self.stand_in(x, graph.number(x)) for j, x in zip(found, adjoints, strict=True)}

    def _adjoints(self, sweep: Sweep, wanted: Sequence[tuple[Value, list[Value]]]) -> list[Value]:
        """For each (base, a node and its later versions): the base plus their adjoints."""
        is_known, made, results = isinstance(sweep.reached, dict), {sweep.node}, []
        for total, targets in wanted:
            number = graph.number(total) + (sweep.reached[targets[0]] if is_known else 0.0)
            for target in targets:
                total = graph.made(nodes.ADJOINT, (total, target, sweep.node), number)
                made.add(graph.mark(total, varies=False, is_numpy=False))
            results.append(total)
        if results and not is_known:
            after = graph.detail(sweep.node)
            numbers, program = evaluate(
                results, lambda x: x in made or self._is_swept(x, after), self
            )
            self.is_inexact |= program.multiplies_by_zero
            for node, number in zip(results, numbers, strict=True):
                graph.set_number(node, float(number[0]))
        return results

    def update(
        self,
        rule: state.Rule,
        shared: Sequence[Any],
        leaves: Sequence[Value],
        memory: Sequence[Memory],
        counter: Value,
    ) -> int | None:
        self._effect()
        rates = list(map(lift, shared))
        with under(None):
            columns, failed = state.updated(rule, [*map(graph.number, rates)], leaves, memory)
        held = [self._remembered(each, graph.serial(counter) < self.since) for each in memory]
        # Only what is computed can be laid out side by side at no cost.
        grads = [self._grad(x) for x in leaves]
        grads = [
            graph.made(table.detach, [x], graph.number(x)) if graph.is_leaf(x) else x for x in grads
        ]
        vectors = rates, list(map(self._current, leaves)), grads
        numbers = np.concatenate([[0.0 if failed is None else np.nan], *columns])
        inputs = [*map(nodes.pack, vectors), *[each.block for each in held]]
        result = graph.made(nodes.UPDATE, inputs, 0.0, nodes.Update(len(numbers), numbers, rule))
        graph.mark(result, varies=False, is_numpy=False)
        if not self.compare(table.equal, nodes.item(result, 0), lift(0.0)):
            return failed
        for i, value in enumerate(leaves, 1):
            self._write(value, nodes.item(result, i))
        for i, each in enumerate(held, 1):
            each.block = nodes.part(result, 1 + i * len(leaves), len(leaves))
            each.memory[:] = Memory.of(columns[i])
        counter.data += 1
        return None

    def _remembered(self, memory: Memory, lasts: bool) -> Remembered:
        if id(memory) not in self.remembered:
            held = nodes.Held(len(memory), np.array(memory), memory)
            block = graph.made(nodes.MEMORY, (), 0.0, held) if lasts else nodes.data(memory)
            self.remembered[id(memory)] = Remembered(memory, Memory.of(memory), block, lasts)
        return self.remembered[id(memory)]


def _number_node(number: Any) -> Value:
    return number.node if isinstance(number, StandIn) else leaf(table.constant, as_float(number))
