"""A loop's node in a graph that is still being built. It runs natively, in both directions."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from autograd_mini.arrays.flows import Flow, Visit, shape_of
from autograd_mini.arrays.moves import Move, total_of
from autograd_mini.arrays.operands import as_array
from autograd_mini.arrays.scalars import Items, written_out
from autograd_mini.arrays.windows import Window
from autograd_mini.engine import Value, graph, table, tracing
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit import nodes
from autograd_mini.jit.emit import library
from autograd_mini.jit.nodes import Floats
from autograd_mini.jit.record.trace import under
from autograd_mini.jit.run.program import Program, Workspace
from autograd_mini.jit.tape.assembly import assemble, multiplies_by_zero
from autograd_mini.jit.tape.listing import Listing
from autograd_mini.jit.tape.slots import Setting, read_by_maps_alone


class NativeLoop(nodes.LoopOp):
    def __init__(self, loop: nodes.Loop, count: int, runs: Sequence[nodes.Run]) -> None:
        super().__init__(loop, count, runs)
        self._shelf = library.current_shelf.get()

    def node(self, inputs: Sequence[Value], numbers: Floats | None = None) -> Value:
        """Unless its `numbers` are given, the loop runs now."""
        node = graph.made(self, inputs, nodes.unknown_numbers(self.size))
        if numbers is None:
            alone = _Alone(node, self.size)
            alone.workspace.run()
            numbers = alone.workspace.values[alone.results]
        graph.set_number(node, numbers)
        return node

    def pass_back(self, node: Value, adjoint: dict[Value, Any]) -> None:
        """If only its state and its totals were used, its rows need no adjoints."""
        total = total_of(node, adjoint)
        if not (total.whole or total.parts) and all(x.place < self.columns for x in total.items):
            total.shape = (self.columns,)
        super().pass_back(node, adjoint)

    def pull(self, at: Visit, flow: Flow) -> list[Flow | None]:
        if not at.batch and shape_of(flow.amount) == (self.columns,):  # As `pass_back` cut it.
            at.shape = (self.columns,)
        with self._shelf.in_use() if self._shelf else nullcontext(), under(None, None):
            return nodes.each_row(at, flow, partial(_pulled, at.node))


class Stacked(Move):
    """(block): a loop's results, with a row for each step. The loop has added them up already."""

    def __init__(self, window: Window, totals: Sequence[Value]) -> None:
        super().__init__(window.shape, (window,), (None,))
        self.totals = totals

    def summed(self, axes: tuple[int, ...]) -> object:
        if 0 not in axes:
            return None
        trace, totals = tracing.current.get(), self.totals
        if not graph.varies(totals[0]) and trace:
            totals = [trace.held(x, float) for x in totals]
        return np.sum(as_array(list(totals)).reshape(1, *self.shape[1:]), axes)

    def __reduce__(self) -> tuple[object, ...]:
        return Move, (self.shape, self.takes, self.puts)


class _Alone:
    """A program of one loop, with the numbers that its node was given."""

    def __init__(self, node: Value, size: int) -> None:
        """It keeps the node's first `size` numbers: all, or those before the rows."""
        given = dict(zip(node.inputs, graph.recorded(node), strict=False))
        is_computed = np.arange(len(given) + 1) == len(given)
        roots = [node] if size == nodes.size(node) else []
        listing = Listing(roots, [*given, node], is_computed, given=len(given))
        self.blocks = {listing.nodes[row]: row for row in listing.sizes if row < len(given)}
        self.numbers = {x: row for row, x in enumerate(given) if x not in self.blocks}
        tables = frozenset(read_by_maps_alone(listing))
        assembled = assemble(listing, Setting(referenced=tables))
        self.slots = slots = assembled.placement.slots
        self.results = slice(slots[-1], slots[-1] + size)
        self.program = Program(assembled.tape)
        self.workspace = Workspace(self.program)
        values = self.workspace.values
        values[slots[list(self.numbers.values())]] = [given[x] for x in self.numbers]
        self._lent = {
            row: np.require(given[listing.nodes[row]], float, ["C", "A"]) for row in tables
        }
        for block, row in self.blocks.items():
            if row in tables:
                self.workspace.addresses[slots[row]] = self._lent[row].ctypes.data
            else:
                values[slots[row] : slots[row] + nodes.size(block)] = np.ravel(given[block])


def _pulled(node: Value, upstream: Floats) -> list[Floats | None]:
    """Each input's adjoints. One that the loop reads twice gets them all at its first place."""
    found = _natively(node, upstream) or _step_by_step(node, upstream)
    return [found.pop(x, None) for x in node.inputs]


def _natively(node: Value, upstream: Floats) -> dict[Value, Floats] | None:
    with suppress(TraceError):  # A primitive's rule may not compile, though its value did.
        alone = _Alone(node, len(upstream))
        alone.workspace.run_back(alone.results, upstream)
        adjoints, slots = alone.workspace.adjoints, alone.slots.tolist()
        found = {
            x: adjoints[slots[row] : slots[row] + nodes.size(x)].reshape(shape_of(x))
            for x, row in (alone.numbers | alone.blocks).items()
            if graph.varies(x)
        }
        if not (multiplies_by_zero(node) and any(np.isnan(x).any() for x in found.values())):
            return found
    return None


def _step_by_step(node: Value, upstream: Floats) -> dict[Value, Floats]:
    since = next_serial()
    [results] = written_out([node], lambda _: True, Items()).values()
    reached = np.flatnonzero((upstream != 0) | ~np.signbit(upstream)).tolist()
    root = table.dot(*[results.inputs[i] for i in reached], *upstream[reached].tolist())
    adjoints = graph.adjoints(root, since) if isinstance(root, Value) else {}
    return {
        x: np.broadcast_to(
            nodes.as_adjoints(amount.flow() if graph.is_array(x) else Flow(amount)), shape_of(x)
        )
        for x in node.inputs
        if (amount := adjoints.get(x, graph.UNREACHED)) is not graph.UNREACHED
    }
