"""Derivatives through a graph that holds arrays: as numbers, or as a graph of their own.

A Jacobian carries many directions at once, along a first axis of each amount.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.flows import (
    Array,
    Flow,
    Primitive,
    ReverseOnlyError,
    Visit,
    has_nan,
    made,
    reshaped,
    scaled,
    shape_of,
    spread,
)
from autograd_mini.arrays.moves import CONSTANT, VARIABLE, Pack, Total, total_of
from autograd_mini.arrays.operands import as_floats, is_ours, node_of, numbers_of
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import Value, graph, table, tracing
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.evaluation import Part, varying
from autograd_mini.engine.fields import ARGUMENT, NUMPY, VARIES
from autograd_mini.engine.structure import Shape, holds_value
from autograd_mini.engine.sweeps import Row, as_recorded, local_derivatives, nodes_between
from autograd_mini.engine.value import lift

_BATCH = 2**17  # Numbers in the largest amount: few enough for the cache.
_TRACED_BATCH = 2**23


def pass_back(node: Value, adjoint: dict[Value, Any]) -> None:
    """One step of `engine.backward.adjoints`, in which an array's adjoint is a `Total`."""
    inputs, upstream = node.inputs, adjoint[node]
    at = Visit(node, [x._flags & VARIES != 0 for x in inputs], adjoint)
    flow = upstream.flow() if at.shape else Flow(float(upstream))
    with np.errstate(all="ignore"):
        for source, shape, share in zip(inputs, at.shapes, node._operation.pull(at, flow)):  # noqa: B905
            if share is None:
                continue
            if shape:
                total_of(source, adjoint).add(share)
            elif share.live is True or share.live:
                adjoint[source] += float(share.amount)


class Sweep:
    """The nodes between some inputs and some outputs, ready to be swept in either direction."""

    def __init__(
        self, path: Sequence[Value], inputs: Iterable[Value], *, is_graph: bool,
        is_exact: bool = True, is_last: bool = False,
    ) -> None:  # fmt: skip
        self.path, self.active = path, {*path, *inputs}
        self.is_graph, self.is_exact, self.is_last = is_graph, is_exact, is_last
        self._visits: dict[Value, Visit] = {}
        self.seeds: dict[Value, Flow] = {}

    @classmethod
    def between(cls, seeds: Sequence[tuple[Array, Flow]], start: Value, like: Visit) -> Flow | None:
        """What reaches `start` from these, in a sweep like the one that is under way."""
        starts = list(start.inputs) if type(graph.operation(start)) is Pack else [start]
        roots = [(node_of(x), flow) for x, flow in seeds]
        path = nodes_between([root for root, _ in roots], starts)
        is_graph = isinstance(like.out, MeetsNumPy)
        found = cls(path, starts, is_graph=is_graph, is_exact=like.is_exact).back(roots, like.batch)
        total = Total(like.shape, like.batch)
        for i, x in enumerate(starts):
            if x in found:
                total.add(found[x].flow()._replace(place=None if x is start else i))
        return total.flow() if found.keys() & set(starts) else None

    def _visit(self, node: Value, batch: Shape) -> Visit:
        if (at := self._visits.get(node)) is None:
            at = Visit(node, [x in self.active for x in node.inputs], self.seeds)
            if not graph.operation(node).has_arrays:
                at.memo = list(local_derivatives(node, symbolic=self.is_graph))
            elif self.is_graph:
                *at.inputs, at.out = map(_operand, (*node.inputs, node), graph.recorded(node))
            at.is_exact, at.is_last = self.is_exact, self.is_last
            if batch:
                self._visits[node] = at
        at.batch, at.seeds = batch, self.seeds
        return at

    def back(self, seeds: Iterable[tuple[Value, Flow]], batch: Shape = ()) -> dict[Value, Total]:
        """The adjoints of the inputs."""
        totals: dict[Value, Total] = {}
        self.seeds = dict(seeds := list(seeds))
        for node, flow in seeds:
            _add(totals, node, flow, batch)
        with np.errstate(all="ignore"):
            for node in reversed(self.path):
                if node in totals:
                    at, flow, op = (
                        self._visit(node, batch),
                        totals.pop(node).flow(is_exact=self.is_exact),
                        graph.operation(node),
                    )
                    shares = op.pull(at, flow) if isinstance(op, Primitive) else (
                        scaled(flow, partial, taken, at) if x in self.active else None
                        for x, partial, taken in at.memo
                    )  # fmt: skip
                    for source, share in zip(node.inputs, shares, strict=False):
                        _add(totals, source, share, batch)
        return totals

    def forward(self, seeds: Iterable[tuple[Value, Flow]], batch: Shape = ()) -> dict[Value, Total]:
        """The tangents of all the nodes."""
        totals: dict[Value, Total] = {}
        for node, flow in seeds:
            _add(totals, node, flow, batch)
        with np.errstate(all="ignore"):
            for node in self.path:
                flows = [
                    totals[x].flow(is_exact=self.is_exact) if x in totals else None
                    for x in node.inputs
                ]
                if any(flows):
                    at, op = self._visit(node, batch), graph.operation(node)
                    terms = op.push(at, flows) if isinstance(op, Primitive) else (
                        flow and scaled(flow, partial, taken, at)
                        for flow, (_, partial, taken) in zip(flows, at.memo, strict=False)
                    )  # fmt: skip
                    for term in terms:
                        _add(totals, node, term, batch)
        return totals


def _add(totals: dict[Value, Total], node: Value, flow: Flow | None, batch: Shape) -> None:
    if flow is not None and flow.live is not False and flow.live is not np.False_:
        if node not in totals:
            totals[node] = Total(shape_of(node), batch)
        totals[node].add(flow)


def _operand(node: Value, seen: Any) -> Array:
    """What a rule gets for a node, if it is to build a graph."""
    if type(seen) is float:
        return as_recorded(node, seen)
    if graph.varies(node):
        return ValueArray.of(node)
    trace = tracing.current.get()
    is_known = trace is None or (graph.operation(node) is CONSTANT and seen.size < 1000)
    return seen if is_known else trace.held(node, seen.dtype)  # type: ignore[union-attr]


def derivatives(
    path: Sequence[Value], outputs: Sequence[Value], inputs: Sequence[Value], symbolic: bool,
    forward: bool,
) -> list[Row]:  # fmt: skip
    """As `engine.sweeps.derivatives`. Each derivative has the output's shape and then the input's.

    If no derivative of them will be taken, it first tries without tracking what is live. That can
    only go wrong by making a NaN.
    """
    is_graph = symbolic or tracing.current.get() is not None
    for is_exact in [True] if symbolic else [False, True]:
        sweep = Sweep(path, inputs, is_graph=is_graph, is_exact=is_exact, is_last=not symbolic)
        try:
            blocks = _blocks(sweep, outputs, inputs, forward)
        except ReverseOnlyError:
            blocks = _blocks(sweep, outputs, inputs, forward := False)
        if is_exact or _are_numbers([x for row in blocks for x in row.values()]):
            break
    return blocks


def _are_numbers(found: Sequence[Array]) -> bool:
    """In a recording, only the answer yes becomes a guard."""
    plain = (graph.number(node_of(x)) if isinstance(x, MeetsNumPy) else x for x in found)
    if any(map(has_nan, plain)):
        return False
    totals = (np.sum(x) if shape_of(x) else x for x in found)
    return not tracing.current.get() or not has_nan(table.total(*totals))


def _blocks(
    sweep: Sweep, outputs: Sequence[Value], inputs: Sequence[Value], forward: bool
) -> list[Row]:
    starts, ends = (inputs, outputs) if forward else (outputs, inputs)
    run = sweep.forward if forward else sweep.back
    edges = list(accumulate((math.prod(shape_of(x)) for x in starts), initial=0))
    rows: list[Row] = [{} for _ in outputs]
    if edges == [0, 1] and not shape_of(starts[0]):
        totals = run([(starts[0], Flow(1.0))])
        for j, end in enumerate(ends):
            if end in totals:
                rows[j if forward else 0][0 if forward else j] = totals[end].dense()
        return rows
    largest = max((math.prod(shape_of(x)) for x in sweep.active), default=1)
    size = max(4, (_TRACED_BATCH if tracing.current.get() else _BATCH) // max(largest, 1))
    pieces: list[list[Array]] = [[] for _ in ends]
    for first in range(0, edges[-1], size):
        count = min(size, edges[-1] - first)
        seeds = []
        for x, (start, stop) in zip(starts, pairwise(edges), strict=True):
            if start < first + count and stop > first:
                ones = np.eye(count, stop - start, first - start).reshape(count, *shape_of(x))
                seeds.append((x, Flow(ones, not sweep.is_exact or ones != 0)))
        totals = run(seeds, (count,))
        for own, end in zip(pieces, ends, strict=True):
            own.append(totals[end].dense() if end in totals else np.zeros((count, *shape_of(end))))
    for j, (own, end) in enumerate(zip(pieces, ends, strict=True)):
        whole = own[0] if len(own) == 1 else np.concatenate(own) if own else None
        for i, (x, (start, stop)) in enumerate(zip(starts, pairwise(edges), strict=True)):
            if whole is not None:
                block = (
                    whole[start:stop].reshape(*shape_of(x), *shape_of(end))
                    if shape_of(x)
                    else whole[start]
                )
                if forward and shape_of(x):
                    block = np.moveaxis(block, range(len(shape_of(x))), range(-len(shape_of(x)), 0))
                rows[j if forward else i][i if forward else j] = block
    return rows


def block(found: Sequence[Any], output: Part, given: Part, *, is_symbolic: bool) -> Array:
    """One array of the derivatives of each node of a result by each node of an argument."""
    own = (output.shape if output.is_whole else ()) + (given.shape if given.is_whole else ())
    if len(found) == 1 and not is_symbolic and not isinstance(found[0], MeetsNumPy):
        return np.array(spread(found[0], own), float, order="C")
    parts = [spread(x, own) for x in found]
    whole = (
        parts[0]
        if len(parts) == 1
        else np.stack(parts, -1 if output.is_whole else 0)
        if parts
        else np.zeros(0)
    )
    whole = reshaped(whole, output.shape + given.shape)
    if is_symbolic:
        array = ValueArray(whole)
        return array if graph.varies(array.node) else array * varying(lift(1.0))
    return (
        numbers_of(whole)
        if holds_value(whole)
        else whole
        if is_ours(whole)
        else np.array(whole, float, order="C")
    )


def new_argument(x: Any) -> ValueArray:
    """An array of Values for one call of a transformation."""
    array, trace = as_floats(x), tracing.current.get()
    if is_ours(array) or trace:
        source = node_of(array)
        node = made(Elementwise(table.identity), [source], np.asarray(graph.number(source), float))
    else:
        node = graph.made(VARIABLE, (), np.array(array, order="K"))
    for each in (node, *node.inputs) if type(graph.operation(node)) is Pack else [node]:
        each._flags = VARIES | ARGUMENT | NUMPY
    return ValueArray.of(node)


def floats_of(x: Any) -> Any:
    return (
        x.data
        if isinstance(x, Value)
        else float(x)
        if not shape_of(x)
        else np.array(numbers_of(as_floats(x)))
    )
