"""The backward pass: the chain rule, applied from a result to everything that it came from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING

from autograd_mini.engine.op import ArrayOp

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

# The adjoint of a node that no taken branch has reached. Adding to a float makes a new object, so
# `is` tells this zero from one that was computed, which must still turn 0 × ∞ into NaN.
UNREACHED = float("0")
NO_INPUTS = ()


def topological_order(
    roots: Iterable[Value], expand: Callable[[Value], bool] | None = None, *, since: int = 0
) -> list[Value]:
    """The roots and their ancestors, inputs first.

    The walk stops at what was made by serial `since`, and where `expand` says no.
    """
    found = set(roots)
    order, pending = [], list(found)
    while pending:  # Depth first, which meets nodes much as they lie in memory.
        order.append(node := pending.pop())
        if node._serial <= since or (expand and not expand(node)):
            continue
        left, right = node._left, node._right
        if type(left) is not tuple:
            if left not in found:
                found.add(left)
                pending.append(left)
            if right is not None and right not in found:
                found.add(right)
                pending.append(right)
        elif not found.issuperset(left):  # In a network, neurons share inputs and rows weights.
            for source in left:
                if source not in found:
                    found.add(source)
                    pending.append(source)
    order.sort(key=attrgetter("_serial"))  # A node is always younger than its inputs.
    return order


def adjoints(root: Value, since: int = 0) -> dict[Value, float]:
    """∂root/∂node for every node, passing only through those recorded after serial `since`."""
    order = topological_order([root], since=since)
    adjoint = dict.fromkeys(order, UNREACHED)
    adjoint[root] = 1.0
    for node in reversed(order):
        if node._left is NO_INPUTS or node._serial <= since:
            continue
        if (upstream := adjoint[node]) is UNREACHED:
            continue
        op = node._operation
        if op.taken is not None:
            seen = node._seen
            for source, partial, taken in zip(node.inputs, op.partials(*seen), op.taken(*seen)):  # noqa: B905
                if taken:
                    adjoint[source] += upstream * partial
        elif node._right is not None:  # The loop below, written out for two inputs.
            by_left, by_right = op.partials(node._left_was, node._right_was, node._was)
            adjoint[node._left] += upstream * by_left
            adjoint[node._right] += upstream * by_right
        elif type(node._left) is not tuple and not op.has_arrays:  # And for one.
            adjoint[node._left] += upstream * op.partials(node._left_was, node._was)[0]
        elif isinstance(op, ArrayOp):
            op.pull(node, upstream, adjoint)
        else:
            for source, partial in zip(node.inputs, op.partials(*node._seen)):  # noqa: B905 (strict= is slow)
                adjoint[source] += upstream * partial
    return adjoint
