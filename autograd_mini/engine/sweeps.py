"""Many derivatives at once, forward or backward, as floats or as a graph of their own."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

from autograd_mini.engine import border, table, tracing
from autograd_mini.engine.backward import UNREACHED, topological_order
from autograd_mini.engine.fields import VARIES
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import Value, node

# For one output: {position of an input: ∂output/∂input}. What is absent is 0.
Row = dict[int, Any]
# (from, to, local derivative, whether the branch is taken)
Link = tuple[Value, Value, Any, Any]
# For each seed that reaches a node: (the derivative, whether a taken branch carries it)
Arrivals = dict[int, tuple[Any, Any]]


def is_array(node: Value) -> bool:
    return getattr(node._number, "ndim", 0) > 0


def local_derivatives(result: Value, *, symbolic: bool = False) -> Iterator[tuple[Value, Any, Any]]:
    """(input, ∂result/∂input, taken) for each input, as the computation was recorded."""
    op, inputs = result._operation, result.inputs
    arguments: Sequence[Any] = result._seen
    if symbolic:
        arguments = list(map(as_recorded, (*inputs, result), arguments))
    taken = map(_truth, op.taken(*arguments)) if op.taken else repeat(True)
    return zip(inputs, op.partials(*arguments), taken, strict=False)


def derivatives(
    outputs: Sequence[Value], inputs: Sequence[Value], *, symbolic: bool, forward: bool = False
) -> list[Row]:
    """A row for each output."""
    path = nodes_between(outputs, inputs)
    if any(x._operation.has_arrays for x in path) or any(map(is_array, chain(inputs, outputs))):
        rows: list[Row] = border.arrays().derivatives(path, outputs, inputs, symbolic, forward)
        return rows
    links = _links(path, inputs, symbolic or tracing.current.get() is not None)
    if forward:
        arrived = _spread(inputs, links)
        return [{j: d for j, (d, _) in arrived.get(output, {}).items()} for output in outputs]
    arrived = _spread(outputs, ((to, source, *rest) for source, to, *rest in reversed(links)))
    rows = [{} for _ in outputs]
    for j, x in enumerate(inputs):
        for i, (derivative, _) in arrived.get(x, {}).items():
            rows[i][j] = derivative
    return rows


def nodes_between(outputs: Sequence[Value], inputs: Sequence[Value]) -> list[Value]:
    """Those that depend on an input and lead to an output, in the order of computation."""
    oldest, starts = min((x._serial for x in inputs), default=0), set(inputs)
    active, path = set(inputs), []
    for x in topological_order(outputs, lambda x: x._serial > oldest and x not in starts):
        if x._flags & VARIES and x not in starts and not active.isdisjoint(x.inputs):
            active.add(x)
            path.append(x)
    return path


def _links(path: Sequence[Value], inputs: Sequence[Value], symbolic: bool) -> list[Link]:
    """The edges along which a gradient can go."""
    active, links = set(inputs), []
    for result in path:
        if not active.isdisjoint(result.inputs):
            # Reversed, so that a backward sweep adds up in the same order as backward().
            for source, partial, taken in reversed([*local_derivatives(result, symbolic=symbolic)]):
                if taken is not False and source in active:
                    active.add(result)
                    links.append((source, result, partial, taken))
    return links


def _spread(seeds: Sequence[Value], links: Iterable[Any]) -> dict[Value, Arrivals]:
    arrived: dict[Value, Arrivals] = {}
    for position, seed in enumerate(seeds):
        arrived.setdefault(seed, {})[position] = 1.0, True
    for start, end, partial, taken in links:
        if start in arrived:
            carry(arrived[start], partial, taken, arrived.setdefault(end, {}))
    return arrived


def carry(arrivals: Arrivals, partial: Any, taken: Any, totals: Arrivals) -> None:
    """The chain rule: multiply along a link, and add where links meet."""
    is_one = type(partial) is float and partial == 1
    for position, (amount, live) in arrivals.items():
        if not is_one:
            amount = partial if type(amount) is float and amount == 1 else amount * partial
        live = live & taken
        if live is not True and not (is_one and taken is True):
            amount = table.where(live, amount, 0.0)  # In a trace, the branch is not yet known.
        if position in totals:
            earlier, was_live = totals[position]
            amount, live = earlier + amount, was_live | live
        totals[position] = amount, live


def _truth(condition: Any) -> Any:
    return condition if isinstance(condition, StandIn) else bool(condition)


def as_recorded(value: Value, seen: float) -> Value | float:
    """A node's input, with the number that the node saw in it."""
    if value._operation is table.constant:
        return seen
    if value._number == seen or (seen != seen and value._number != value._number):
        return value
    # .data has been written since, so stand in for it with the number that was used.
    return node(table.identity, value, seen, seen, value._flags)


def shares(result: Value, adjoint: dict[Value, Any]) -> dict[Value, Any]:
    """What a node of arrays adds to the adjoint of each input that it reaches."""
    before = {source: adjoint[source] for source in result.inputs}
    adjoint.update(dict.fromkeys(before, UNREACHED))
    try:
        if adjoint[result] is not UNREACHED:
            result._operation.pass_back(result, adjoint)
        return {x: adjoint[x] for x in before if adjoint[x] is not UNREACHED}
    finally:
        adjoint.update(before)
