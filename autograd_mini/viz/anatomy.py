"""The neurons of any model, whether the library's or written by hand, found in one row's graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from autograd_mini.arrays.scalars import without_arrays
from autograd_mini.engine import Value, graph, table
from autograd_mini.nn.activations import NAMED


@dataclass(eq=False)
class Unit:
    """A neuron, as it fired on one row."""

    total: Value
    """Its weighted sum."""
    output: Value
    slope: float = 1.0
    """∂output/∂total."""
    layer: int = 1

    @property
    def activation(self) -> str:
        if self.output is self.total:
            return "linear"
        is_named = self.output.op in NAMED and self.output.inputs[0] is self.total
        return str(self.output.op) if is_named else "custom"


def units_behind(outputs: Sequence[Value]) -> list[Unit]:
    """A neuron starts at a `Layer`'s weighted sum, at an activation's input, or at an output.

    It goes on for as long as the nodes depend on nothing else. They come in the order of firing,
    and a neuron's layer is one more than that of the deepest neuron that it reads.
    """
    order = graph.topological_order(outputs := without_arrays(outputs))
    starts = {node.inputs[0] for node in order if node.op in NAMED}
    ends = set(outputs)
    units: list[Unit] = []
    owners: dict[Value, tuple[Unit, float]] = {}
    depth: dict[Value, int] = {}
    for node in order:
        depth[node] = max((depth[source] for source in node.inputs), default=0)
        sources = [x for x in node.inputs if graph.operation(x) is not table.constant]
        owner, *others = {owners[x][0] if x in owners else None for x in sources} or {None}
        is_sum = graph.operation(node) is table.dot and graph.dot_parts(node)[2] is not None
        if owner and not others and not is_sum and not graph.operation(node).has_arrays:
            slopes = graph.local_derivatives(node)
            slope = sum(owners[x][1] * d for x, d, taken in slopes if taken and x in owners)
            owner.output, owner.slope, owners[node] = node, slope, (owner, slope)
        elif is_sum or node in ends or (node in starts and node.inputs):
            depth[node] += 1
            units.append(Unit(node, node, layer=depth[node]))
            owners[node] = units[-1], 1.0
    return units


def reads(unit: Unit, stops: set[Value]) -> dict[Value, float]:
    """The slope of its weighted sum by each leaf or stop behind it: for a stop, its weight."""
    order = graph.topological_order([unit.total], lambda x: x is unit.total or x not in stops)
    slopes = dict.fromkeys(order, 0.0) | {unit.total: 1.0}
    found = {}
    for node in reversed(order):
        if not node.inputs or (node in stops and node is not unit.total):
            found[node] = slopes[node]
            continue
        is_opaque = graph.operation(node).has_arrays
        for source, slope, taken in () if is_opaque else graph.local_derivatives(node):
            slopes[source] += slopes[node] * slope if taken else 0.0
    return found
