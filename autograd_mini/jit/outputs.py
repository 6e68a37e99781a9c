"""The Values that a native call returns: one node of the graph, with a native backward pass."""

import math
from itertools import compress
from typing import Any

import numpy as np

from autograd_mini.arrays.flows import Flow, Primitive, Visit, shape_of, spread
from autograd_mini.arrays.moves import Item
from autograd_mini.arrays.operands import held
from autograd_mini.engine import Value, graph
from autograd_mini.engine.tracing import TraceError
from autograd_mini.engine.value import node
from autograd_mini.jit import nodes
from autograd_mini.jit.checking import Recorded
from autograd_mini.jit.nodes import Floats
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.run.program import Program, Workspace
from autograd_mini.jit.tape.assembly import Assembled


class Outputs:
    """What is the same for all the calls of one path."""

    def __init__(self, name: str, recorded: Recorded, found: Assembled, also: list[int]) -> None:
        """`also` are the slots that a call fills, besides those of its inputs and of Values."""
        self.name, count, since = name, found.listing.held, recorded.recording.since
        slopes, self.program = recorded.plan.slopes, None
        if slopes is None:
            self.program = Program(found.tape)  # It neither reads nor writes anything outside.
            self.program.reverse  # noqa: B018 (compiled now, since a primitive may refuse)
        positions = {x: i for i, x in enumerate(recorded.inputs)}
        sources = [
            x for x in found.listing.nodes[:count] if graph.serial(x) < since and graph.varies(x)
        ]
        sources = sources if slopes is None else list(slopes)
        if any(map(nodes.is_block, sources)):
            raise TraceError(Reason.OLD_ARRAY)
        self._closed_over = tuple(x for x in sources if x not in positions)
        passed = [x for x in sources if x in positions]
        self._passed = [positions[x] for x in passed]
        self.sources = np.array(found.slots_of([*self._closed_over, *passed]), np.int64)
        """The slots of the Values from outside."""
        end = int(found.placement.sizes[:count].sum())
        self.kept = np.r_[:end, also].astype(int) if also else slice(end)
        """The slots that a result keeps: those that the call has filled, or else its slopes."""
        if slopes is not None:
            self.kept = np.array(
                found.slots_of(map(slopes.__getitem__, [*self._closed_over, *passed])), int
            )
        results = [recorded.plan.roots[i] for i in recorded.plan.values]
        self.shapes = list(map(shape_of, results))
        pairs = zip(found.slots_of(results), map(nodes.size, results), strict=True)
        self.results = np.concatenate([np.arange(slot, slot + size) for slot, size in pairs])
        self.flags, self.labels = list(map(graph.flags, results)), [x.label for x in results]

    def of_call(self, inputs: list[object], values: Floats) -> list[object]:
        """Just after a run, whose slots are `values`."""
        sources = self._closed_over + tuple([inputs[i] for i in self._passed])
        op, found = CallOp(self, values[self.kept].copy()), values[self.results]
        were = tuple(values[self.sources].tolist())
        if self.shapes == [()]:
            result = node(op, sources, were, found.item(), self.flags[0])
            result.label = self.labels[0]
            return [result]
        whole, results, start = node(op, sources, were, found, max(self.flags)), [], 0
        for shape, flags, label in zip(self.shapes, self.flags, self.labels, strict=True):
            own = nodes.Part(start, shape) if shape else Item(start)
            results.append(result := node(own, whole, found, own.value(found), flags))
            result.label, start = label, start + math.prod(shape)
        return list(map(held, results))


class CallOp(Primitive):
    """It keeps its slopes, or else the numbers that the call was given, to run the tape again from
    those. So no later call or write changes its gradient."""

    is_light = False

    def __init__(self, outputs: Outputs, kept: Floats) -> None:
        self.name, self.outputs, self.kept = outputs.name, outputs, kept

    def pull(self, at: Visit, flow: Flow) -> list[Flow | None]:
        raise TypeError(
            f"a result of the compiled {self.name} has first derivatives only; call it inside the "
            "function that you differentiate"
        )

    def pass_back(self, node: Value, adjoint: dict[Value, Any]) -> None:
        program = self.outputs.program
        amounts = self._swept(program, node, adjoint) if program else self.kept
        is_reached = (amounts != 0) | ~np.signbit(amounts)
        factor = 1.0 if program else adjoint[node]
        pairs = zip(node.inputs, amounts.tolist(), strict=True)
        for source, amount in compress(pairs, is_reached.tolist()):
            adjoint[source] += factor * amount

    def _swept(self, program: Program, node: Value, adjoint: dict[Value, Any]) -> Floats:
        outputs = self.outputs
        try:
            workspace = program.spare.pop()
        except IndexError:
            workspace = Workspace(program)
        workspace.values[outputs.kept] = self.kept
        workspace.run()
        flow = adjoint[node].flow() if nodes.is_block(node) else Flow(adjoint[node])
        workspace.run_back(outputs.results, spread(nodes.as_adjoints(flow), outputs.results.shape))
        amounts = workspace.adjoints[outputs.sources]
        if nodes.is_block(node):  # One result may have been computed from another.
            adjoint[node].whole = Flow(workspace.adjoints[outputs.results] + 0.0)
        program.spare.append(workspace)
        return amounts

    def formula(self) -> Primitive:
        return self
