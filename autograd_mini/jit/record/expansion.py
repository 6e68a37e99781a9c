"""A graph with its loops written out step by step, for what their native rules cannot do."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.sweeps import as_recorded
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes

Expanded = dict[Value, Any]
"""For each node its copy: a Value, or for a block a list of them."""


def without_loops(outputs: Sequence[Value], since: int) -> list[Value]:
    copies: Expanded = {}
    for node in graph.topological_order(outputs, since=since):
        op = graph.operation(node)
        if graph.serial(node) <= since or not graph.varies(node):
            continue
        if isinstance(op, nodes.LoopOp):
            copies[node] = results_of(node, copies)
        elif op.has_arrays and not graph.is_leaf(node):
            copies[node] = _applied(node, _inputs(node, copies))
        elif any(x in copies for x in node.inputs):
            copies[node] = graph.remade(node, [copies.get(x, x) for x in node.inputs])
    return [copies.get(x, x) for x in outputs]


def results_of(node: Value, copies: Expanded) -> list[Value]:
    """Of a loop's node."""
    return _applied(node, _inputs(node, copies))  # type: ignore[no-any-return]


def _inputs(node: Value, copies: Expanded) -> list[Any]:
    return [
        copies[x] if x in copies else x if nodes.is_block(x) else lift(as_recorded(x, seen))
        for x, seen in zip(node.inputs, graph.recorded(node), strict=False)
    ]


def _element(block: Any, at: int) -> Value:
    return block[at] if isinstance(block, list) else nodes.item(block, at)


def _applied(node: Value, inputs: list[Any]) -> Any:
    op = graph.operation(node)
    if isinstance(op, nodes.LoopOp):
        return _stepped(op, inputs)
    if op is nodes.PACK:
        return inputs
    if isinstance(op, nodes.PartOp):
        own = [_element(inputs[0], op.offset + k) for k in range(nodes.size(node))]
        return own if nodes.is_block(node) else own[0]
    if op is nodes.LOAD:  # On a branch that was not taken, the position may be anything.
        block, at = inputs
        length = len(block) if isinstance(block, list) else nodes.size(block)
        return _element(block, int(at.data) if (at >= 0) & (at < length) else 0)
    return graph.made(op, inputs, op.value(*map(graph.number, inputs))) if inputs else node


def _stepped(op: nodes.LoopOp, inputs: list[Any]) -> list[Value]:
    loop, zero, one = op.loop, lift(0.0), lift(1.0)
    goes_on, state, blocks, free = op.parts(inputs)
    order, ys = loop.order(), []
    for i in count() if loop.is_while else range(op.count):
        if goes_on == 0 if loop.is_while else not graph.number(goes_on):
            break
        row = [
            _element(block, run.offset + i * run.down + k * run.across)
            for block, run, width in zip(blocks, op.runs, loop.widths, strict=True)
            for k in range(width)
        ]
        own = dict(zip([*loop.bound, *loop.free], [one, *state, *row, *free], strict=True))
        for node in order:
            own[node] = _applied(node, [own[x] for x in node.inputs])
        is_known, goes_on, *results = (own[x] for x in loop.outputs)
        if not graph.number(is_known):
            break
        state = results[: loop.states]
        ys.append(results[loop.states :])
    columns = list(zip(*ys, strict=True)) or [()] * sum(loop.groups)
    padding = [zero] * (nodes.pitch(op.count) - len(ys)) if columns else []
    totals = [table.total(zero, *column) for column in columns]
    stacked = [y for column in columns for y in (*column, *padding)]
    return [one, lift(len(ys)), *state, *totals, *stacked]
