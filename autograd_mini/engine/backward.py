"""The backward pass: the chain rule, applied from a result to everything that it came from.

The *adjoint* of a node is ∂root/∂node, where the root is the result that we differentiate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

    Step = Callable[[Value, dict[Value, Any]], None]

# The adjoint of a node that no taken branch has reached. Adding to a float makes a new object, so
# `is` tells this zero from one that was computed, which must still turn 0 × ∞ into NaN.
UNREACHED = float("0")
NO_INPUTS = ()


def chain_rule(node: Value, adjoint: dict[Value, Any]) -> None:
    """Each input gets the node's adjoint times the node's slope by that input.

    It is added, because an input that is used twice gets a share from each use.
    """
    op, seen, upstream = node._operation, node._seen, adjoint[node]
    taken = op.taken(*seen) if op.taken else repeat(True)
    for source, partial, is_taken in zip(node.inputs, op.partials(*seen), taken):  # noqa: B905
        if is_taken:
            adjoint[source] += upstream * partial


def adjoints(root: Value, since: int = 0) -> dict[Value, Any]:
    """∂root/∂node for every node, passing only through those recorded after serial `since`."""
    return sweep(topological_order([root], since=since), since)


def sweep(order: list[Value], since: int, on_arrays: Step | None = None) -> dict[Value, Any]:
    """From the root, which is last, backward: so each node has all its shares before it passes
    them on."""
    adjoint: dict[Value, Any] = dict.fromkeys(order, UNREACHED)
    adjoint[order[-1]] = 1.0
    for node in reversed(order):
        if node._left is NO_INPUTS or node._serial <= since:
            continue
        if (upstream := adjoint[node]) is UNREACHED:
            continue
        op = node._operation
        if op.has_arrays:
            (on_arrays or op.pass_back)(node, adjoint)
        elif op.taken is not None:
            chain_rule(node, adjoint)
        # The rest is `chain_rule` again, written out for speed: for two inputs, one, and many.
        elif node._right is not None:
            by_left, by_right = op.partials(node._left_was, node._right_was, node._was)
            adjoint[node._left] += upstream * by_left
            adjoint[node._right] += upstream * by_right
        elif type(node._left) is not tuple:
            adjoint[node._left] += upstream * op.partials(node._left_was, node._was)[0]
        else:
            for source, partial in zip(node._left, op.partials(*node._left_was, node._was)):  # noqa: B905
                adjoint[source] += upstream * partial
    return adjoint


def topological_order(
    roots: Iterable[Value],
    expand: Callable[[Value], bool] | None = None,
    *,
    since: int = 0,
    without: Iterable[Value] = (),
) -> list[Value]:
    """The roots and their ancestors, inputs first.

    The walk stops at what was made by serial `since`, and where `expand` says no. It never enters
    the nodes that it is to do `without`.
    """
    found = set(without)
    order, pending = [], list(set(roots) - found)
    found.update(pending)
    while pending:  # A loop, since recursion would overflow on a deep graph.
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
