"""The Values that a native call returns: one node of the graph, with a native backward pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.engine.op import ArrayOp
from autograd_mini.engine.value import node
from autograd_mini.jit import nodes
from autograd_mini.jit.nodes import Adjoints, Floats
from autograd_mini.jit.run.program import Program, Workspace
from autograd_mini.jit.tape.listing import Ints


@dataclass(eq=False)
class Outputs:
    """What is the same for all the calls of one path."""

    name: str
    program: Program
    """The path's tape alone, which neither reads nor writes anything outside it."""
    given: Ints | slice
    """The slots that a call fills before the tape runs."""
    sources: Ints
    """The slots of the Values from outside."""
    results: Ints
    flags: list[int]
    labels: list[str | None]

    def of_call(self, sources: tuple[Value, ...], values: Floats) -> list[Value]:
        """Just after a run, whose slots are `values`."""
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
