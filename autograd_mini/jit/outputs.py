"""The Values that a native call returns: one node of the graph, with a native backward pass."""

from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph
from autograd_mini.engine.op import ArrayOp
from autograd_mini.engine.value import node
from autograd_mini.jit import nodes
from autograd_mini.jit.checking import Recorded
from autograd_mini.jit.nodes import Adjoints, Floats
from autograd_mini.jit.run.program import Program, Workspace
from autograd_mini.jit.tape.assembly import Assembled


class Outputs:
    """What is the same for all the calls of one path."""

    def __init__(self, name: str, recorded: Recorded, found: Assembled, also: list[int]) -> None:
        """`also` are the slots that a call fills, besides those of its inputs and of Values."""
        self.name, held, since = name, found.listing.held, recorded.recording.since
        self.program = Program(found.tape)
        """The path's tape alone, which neither reads nor writes anything outside it."""
        self.program.reverse  # noqa: B018 (compiled now, since a primitive may refuse)
        end = int(found.placement.sizes[:held].sum())
        self.given = np.r_[:end, also].astype(int) if also else slice(end)
        """The slots that a call fills before the tape runs."""

        positions = {x: i for i, x in enumerate(recorded.inputs)}
        sources = [
            x for x in found.listing.nodes[:held] if graph.serial(x) < since and graph.varies(x)
        ]
        self._closed_over = tuple(x for x in sources if x not in positions)
        passed = [x for x in sources if x in positions]
        self._passed = [positions[x] for x in passed]
        self.sources = np.array(found.slots_of([*self._closed_over, *passed]), np.int64)
        """The slots of the Values from outside."""
        results = [recorded.plan.roots[i] for i in recorded.plan.values]
        self.results = np.array(found.slots_of(results))
        self.flags, self.labels = list(map(graph.flags, results)), [x.label for x in results]

    def of_call(self, inputs: list[Any], values: Floats) -> list[Value]:
        """Just after a run, whose slots are `values`."""
        sources = self._closed_over + tuple([inputs[i] for i in self._passed])
        op, found = CallOp(self, values[self.given].copy()), values[self.results]
        were = tuple(values[self.sources].tolist())
        if len(found) == 1:
            results = [node(op, sources, were, found.item(), self.flags[0])]
        else:
            whole = node(op, sources, were, found, max(self.flags))
            results = [
                node(nodes.PartOp(i), whole, found, number, flags)
                for i, (number, flags) in enumerate(zip(found.tolist(), self.flags, strict=True))
            ]
        for result, label in zip(results, self.labels, strict=True):
            result.label = label
        return results


class CallOp(ArrayOp):
    """It keeps the numbers that the call was given, and runs the tape again from those. So no later
    call or write changes its gradient."""

    def __init__(self, outputs: Outputs, given: Floats) -> None:
        self.name, self.outputs, self.given = outputs.name, outputs, given

    def pull(self, node: Value, upstream: Any, adjoint: Adjoints) -> None:
        outputs, program = self.outputs, self.outputs.program
        try:
            workspace = program.spare.pop()
        except IndexError:
            workspace = Workspace(program)
        workspace.values[outputs.given] = self.given
        workspace.run()
        seeds = upstream if nodes.is_block(node) else np.array([upstream + 0.0])
        workspace.run_back(outputs.results, seeds)
        amounts = workspace.adjoints[outputs.sources]
        program.spare.append(workspace)
        nodes.pass_on(node.inputs, amounts, adjoint)
