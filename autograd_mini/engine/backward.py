"""The backward pass: the chain rule, applied from a result to everything that it came from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

# The adjoint of a node that no taken branch has reached. Adding to a float makes a new object, so
# `is` tells this zero from one that was computed, which must still turn 0 × ∞ into NaN.
UNREACHED = float("0")


def topological_order(
    roots: Iterable[Value], expand: Callable[[Value], bool] | None = None
) -> list[Value]:
    """The roots and their ancestors, inputs first. The walk stops where `expand` says no."""
    order = list(dict.fromkeys(roots))
    found = set(order)
    for node in order if expand is None else filter(expand, order):
        sources = node._inputs
        if len(sources) > 2 and found.issuperset(sources):
            continue  # The common case in a network, where neurons share inputs and rows weights.
        for source in sources:
            if source not in found:
                found.add(source)
                order.append(source)
    order.sort(key=attrgetter("_serial"))  # A node is always younger than its inputs.
    return order


def adjoints(root: Value, since: int = 0) -> dict[Value, float]:
    """∂root/∂node for every node, passing only through those recorded after serial `since`."""
    order = topological_order([root], (lambda node: node._serial > since) if since else None)
    adjoint = dict.fromkeys(order, UNREACHED)
    adjoint[root] = 1.0
    for node in reversed(order):
        sources = node._inputs
        if not sources or (upstream := adjoint[node]) is UNREACHED or node._serial <= since:
            continue
        op, seen = node._operation, node._seen
        partials = op.partials(*seen)
        if op.taken is None:
            for source, partial in zip(sources, partials):  # noqa: B905 (strict= is slow)
                adjoint[source] += upstream * partial
        else:
            for source, partial, taken in zip(sources, partials, op.taken(*seen)):  # noqa: B905
                if taken:
                    adjoint[source] += upstream * partial
    return adjoint
