"""A loop's node in a graph that is still being built. It runs natively, in both directions."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress

import numpy as np

from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.tracing import TraceError
from autograd_mini.engine.value import next_serial
from autograd_mini.jit import nodes
from autograd_mini.jit.emit import library
from autograd_mini.jit.nodes import Adjoints, Floats
from autograd_mini.jit.record import expansion
from autograd_mini.jit.record.trace import under
from autograd_mini.jit.run.program import Program, Workspace
from autograd_mini.jit.tape.assembly import assemble, multiplies_by_zero
from autograd_mini.jit.tape.listing import Listing


class NativeLoop(nodes.LoopOp):
    def __init__(self, loop: nodes.Loop, count: int, runs: Sequence[nodes.Run]) -> None:
        super().__init__(loop, count, runs)
        self._shelf = library.current_shelf.get()

    def node(self, inputs: Sequence[Value], numbers: Floats | None = None) -> Value:
        """Unless its `numbers` are given, the loop runs now."""
        node = graph.made(self, inputs, nodes.unknown_numbers(self.size))
        if numbers is None:
            alone = _Alone(node)
            alone.workspace.run()
            numbers = alone.workspace.values[alone.results]
        graph.set_number(node, numbers)
        return node

    def pull(self, node: Value, upstream: Floats, adjoint: Adjoints) -> None:
        if graph.varies(node):
            with self._shelf.in_use() if self._shelf else nullcontext():
                if not _pulled_natively(node, upstream, adjoint):
                    _pull_step_by_step(node, upstream, adjoint)


class _Alone:
    """A program of one loop, with the numbers that its node was given."""

    def __init__(self, node: Value) -> None:
        given = dict(zip(node.inputs, graph.recorded(node), strict=False))
        is_computed = np.arange(len(given) + 1) == len(given)
        listing = Listing([node], [*given, node], is_computed, given=len(given))
        self.blocks = {listing.nodes[row]: row for row in listing.sizes if row < len(given)}
        self.numbers = {x: row for row, x in enumerate(given) if x not in self.blocks}
        assembled = assemble(listing)
        self.slots = slots = assembled.placement.slots
        self.results = slice(slots[-1], slots[-1] + nodes.size(node))
        self.program = Program(assembled.tape)
        self.workspace = Workspace(self.program)
        values = self.workspace.values
        values[slots[list(self.numbers.values())]] = [given[x] for x in self.numbers]
        for block, row in self.blocks.items():
            values[slots[row] : slots[row] + nodes.size(block)] = given[block]


def _pulled_natively(node: Value, upstream: Floats, adjoint: Adjoints) -> bool:
    with suppress(TraceError):  # A primitive's rule may not compile, though its value did.
        alone = _Alone(node)
        alone.workspace.run_back(alone.results, upstream)
        found, slots = alone.workspace.adjoints, alone.slots
        varying = {x: row for x, row in alone.numbers.items() if graph.varies(x)}
        amounts = found[slots[list(varying.values())]]
        blocks = {
            block: found[slots[row] : slots[row] + nodes.size(block)]
            for block, row in alone.blocks.items()
            if graph.varies(block)
        }
        if (
            multiplies_by_zero(node)
            and np.isnan([*map(np.sum, blocks.values()), amounts.sum()]).any()
        ):
            return False
        nodes.pass_on(list(varying), amounts, adjoint)
        for block, own in blocks.items():
            nodes.adjoints_of(block, adjoint)[:] += own
        return True
    return False


def _pull_step_by_step(node: Value, upstream: Floats, adjoint: Adjoints) -> None:
    since = next_serial()
    with under(None, None):
        results = expansion.results_of(node, {})
        reached = np.flatnonzero((upstream != 0) | ~np.signbit(upstream)).tolist()
        root = table.dot(*[results[i] for i in reached], *upstream[reached].tolist())
    found = graph.adjoints(root, since) if isinstance(root, Value) else {}
    for source in set(node.inputs):
        if (amount := found.get(source, graph.UNREACHED)) is graph.UNREACHED:
            continue
        if nodes.is_block(source):
            nodes.adjoints_of(source, adjoint)[:] += amount
        else:
            adjoint[source] += amount
