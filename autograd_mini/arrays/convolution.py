"""`Convolution`: `np.convolve` as one node. Its slopes are two more convolutions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from autograd_mini.arrays.arithmetic import repaired
from autograd_mini.arrays.flows import Array, Flow, Pick, Primitive, Visit, masked, shape_of, spread
from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.structure import Shape

Times = Callable[[Array, Array], Array]


class Convolution(Primitive):
    """Of two vectors. In the mode "valid", the first is the longer."""

    name = "convolve"

    def __init__(self, mode: str) -> None:
        self.mode = mode

    def value(self, a: Array, v: Array) -> Array:
        return np.convolve(a, v, self.mode)  # type: ignore[call-overload]

    def pull(self, at: Visit, flow: Flow) -> Iterator[Flow | None]:
        ways: list[Times] = (
            [VALID, VALID] if self.mode == "full" else [FULL, partial(_swapped, VALID)]
        )
        for times, other, is_wanted in zip(ways, at.inputs[::-1], at.wanted, strict=True):
            yield _through(times, flow, at.batch + at.shape, other[::-1]) if is_wanted else None

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> Iterator[Flow | None]:
        ways: list[Times] = [self, partial(_swapped, self)]
        for times, flow, shape, other in zip(ways, flows, at.shapes, at.inputs[::-1], strict=True):
            yield flow and _through(times, flow, at.batch + shape, other)

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        a, v = (pick(x, np.arange(shape_of(x)[0])) for x in node.inputs)
        found, first = [], len(v) - 1 if self.mode == "valid" else 0
        for i, y in enumerate(graph.recorded(node)[-1].tolist(), first):
            terms = range(max(0, i + 1 - len(a)), min(i + 1, len(v)))
            pairs = [a[i - k] for k in terms] + [v[k] for k in terms]
            found.append(graph.made(table.dot, pairs, float(y)))
        return found


FULL, VALID = Convolution("full"), Convolution("valid")


def _swapped(times: Times, a: Array, b: Array) -> Array:
    return times(b, a)


def _through(times: Times, flow: Flow, shape: Shape, other: Array) -> Flow:
    """times(each row of the flow, other). It is live wherever a live element has a part."""

    def of_rows(x: Array, other: Array) -> Array:
        return np.stack([times(row, other) for row in x]) if shape[1:] else times(x, other)

    dense = spread(flow.amount, shape)
    if flow.live is True:
        return Flow(of_rows(dense, other))
    lives = spread(flow.live, shape)
    live = of_rows(lives * 1.0, np.ones(len(other))) > 0
    return Flow(masked(repaired(of_rows, dense, lives, other), live), live)
