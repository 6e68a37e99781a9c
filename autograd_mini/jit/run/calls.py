"""A `CallOut`: NumPy, LAPACK or the user's own code computes one node, between native stretches."""

import math

import numpy as np

from autograd_mini.arrays.flows import Visit
from autograd_mini.arrays.moves import CONSTANT, Total
from autograd_mini.engine import graph
from autograd_mini.engine.structure import Shape
from autograd_mini.jit import nodes
from autograd_mini.jit.nodes import Floats
from autograd_mini.jit.tape.instructions import CallOut
from autograd_mini.jit.tape.listing import Ints


class Caller:
    """One instruction, on one copy of the tape's memory."""

    def __init__(self, kind: CallOut, words: Ints, values: Floats, adjoints: Floats) -> None:
        def views(memory: Floats) -> list[Floats]:
            return list(map(_view, [memory] * len(words), words.tolist(), kind.shapes))

        self.kind, (self.out, *self.inputs) = kind, views(values)
        self.upstream, *self.adjoints = views(adjoints)
        self._has_numbers = not all(kind.shapes[1:])

    def _operands(self) -> list[Floats | float]:
        return [x if x.ndim else float(x) for x in self.inputs]

    def forward(self) -> None:
        op = self.kind.op
        if op.value is np.matmul:
            np.matmul(self.inputs[0], self.inputs[1], self.out)
            return
        result = op.value(*(self._operands() if self._has_numbers else self.inputs))
        if np.shape(result) != self.out.shape:
            raise ValueError(f"{op.name} gave another shape than when it was recorded")
        self.out[...] = result

    def reverse(self) -> None:
        if (flow := nodes.flow_in(self.upstream)) is None:
            return
        inputs = [graph.made(CONSTANT, (), x) for x in self._operands()]
        node = graph.made(self.kind.op, inputs, self.out if self.out.ndim else float(self.out))
        shares = self.kind.op.pull(Visit(node, self.kind.wanted, {}), flow)
        for adjoint, share in zip(self.adjoints, list(shares), strict=False):
            if share is not None:
                total = Total(adjoint.shape)
                total.add(share)
                adjoint += nodes.as_adjoints(total.flow())


def _view(memory: Floats, slot: int, shape: Shape) -> Floats:
    return memory[slot : slot + math.prod(shape)].reshape(shape)
