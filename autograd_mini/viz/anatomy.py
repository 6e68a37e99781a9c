"""The neurons in a graph, whether the library's or written by hand, and their health."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from autograd_mini.engine import Value, graph, table, tracing
from autograd_mini.engine.groups import Group
from autograd_mini.nn import MLP, Embedding, Layer, LayerNorm, Neuron, Sequential
from autograd_mini.nn.activations import NAMED

NETWORKS = MLP, Layer, Neuron, Sequential
"""Pictures show these as their layers and neurons, and any other module as a group."""
_FLAT = 0.1  # Of the activation's steepest slope: beyond ±0.95 for tanh.
_NEARLY_ALL = 0.9


@dataclass(eq=False)
class Unit:
    """A neuron, as it fired once."""

    members: list[Value]
    """Its weighted sum, and then the nodes of its activation."""
    layer: int

    @property
    def activation(self) -> str:
        total, *others = self.members
        if not others:
            return kind.__name__ if (kind := _maker(total)) else "linear"
        return str(others[0].op) if len(others) == 1 and others[0].op in NAMED else "custom"

    def slope(self) -> Any:
        """∂output/∂(weighted sum). In a recording it is a Value, so that it can be compiled."""
        slopes: dict[Value, Any] = {self.members[0]: 1.0}
        for node in self.members[1:]:
            links = graph.local_derivatives(node, symbolic=bool(tracing.current.get()))
            terms = [table.where(taken, slopes[x] * d, 0.0) for x, d, taken in links if x in slopes]
            slopes[node] = sum(terms)
        return slopes[self.members[-1]]


def units_in(order: Sequence[Value], outputs: Sequence[Value] = ()) -> list[Unit]:
    """The neurons among these nodes, which come inputs first.

    A neuron starts at a `Layer`'s weighted sum. If a model's `outputs` are given, one also starts
    at any activation's input, at an output, and at each result of an `Embedding` or a `LayerNorm`.
    It goes on through the nodes that depend on nothing else, on the way to another neuron. Its
    layer is one more than that of the deepest neuron that it reads.
    """
    sums = {x for x in order if graph.operation(x) is table.dot and len(x.inputs) % 2}
    sums.update(filter(_maker, order) if outputs else ())
    by_hand = {*outputs, *[x.inputs[0] for x in order if outputs and x.op in NAMED]}
    leads_on = sums | by_hand
    for node in reversed(order) if leads_on else ():
        leads_on.update(node.inputs if node in leads_on else ())
    owners: dict[Value, Unit] = {}
    depth: dict[Value, int] = {}
    for node in order if leads_on else ():
        depth[node] = max((depth.get(x, 0) for x in node.inputs), default=0)
        owner, *others = {owners.get(x) for x in node.inputs if graph.varies(x)} or {None}
        if owner and not others and node not in sums and not graph.operation(node).has_arrays:
            total = owner.members[0]
            is_activation = node.op in NAMED and node.inputs[0] is total
            if is_activation or (node in leads_on and _group(node) is _group(total)):
                owner.members.append(node)
                owners[node] = owner
        if node not in owners and (node in sums or (node in by_hand and node.inputs)):
            depth[node] += 1
            owners[node] = Unit([node], depth[node])
    return list(dict.fromkeys(owners.values()))


def _group(node: Value) -> Group | None:
    group = graph.group_of(node)
    while group and type(group.module) in NETWORKS:
        group = group.parent
    return group


def _maker(node: Value) -> type | None:
    """Embedding or LayerNorm, if the node is a result of one."""
    kind = type(group.module) if node.inputs and (group := graph.group_of(node)) else None
    if kind is LayerNorm and graph.operation(node.inputs[-1]) is table.bias:
        return kind
    return kind if kind is Embedding and graph.varies(node) and node.op == "identity" else None


def reads(unit: Unit, stops: set[Value]) -> dict[Value, float]:
    """The slope of its weighted sum by each leaf or stop behind it: for a stop, its weight."""
    total, found = unit.members[0], {}
    if _maker(total) is LayerNorm:  # Its one weight, and not its slope through the row's variance.
        (scaled, gain), bias = total.inputs[0].inputs, total.inputs[1]
        return {scaled.inputs[0].inputs[0]: gain.data, gain: scaled.data, bias: 1.0}
    order = graph.topological_order([total], lambda x: x is total or x not in stops)
    slopes = dict.fromkeys(order, 0.0) | {total: 1.0}
    for node in reversed(order):
        if not node.inputs or (node in stops and node is not total):
            found[node] = slopes[node]
        elif not graph.operation(node).has_arrays:
            for source, slope, taken in graph.local_derivatives(node):
                slopes[source] += slopes[node] * slope if taken else 0.0
    return found


def health(slopes: Sequence[float], activation: str) -> str:
    """From the activation's slope on each row: "dead", "saturated" or nothing."""
    if not any(slopes) and activation not in ("sigmoid", "tanh"):
        return "dead"
    steepest = 0.25 if activation == "sigmoid" else 1.0
    flat = sum(abs(slope) < _FLAT * steepest for slope in slopes)
    return "saturated" if activation != "relu" and flat >= _NEARLY_ALL * len(slopes) else ""
