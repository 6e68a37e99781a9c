"""A graph with its arrays written out, as single numbers and operations of the table.

That is far slower to build. But it shows which derivatives are 0, and where a cone has its tip.
"""

import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from autograd_mini.arrays import moves
from autograd_mini.arrays.flows import Pick, Primitive, shape_of
from autograd_mini.arrays.moves import Item, Pack
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.arrays.windows import Ints, positions_in
from autograd_mini.engine import Value, graph, tracing
from autograd_mini.engine.cones import CONES
from autograd_mini.engine.evaluation import Part
from autograd_mini.engine.fields import NUMPY
from autograd_mini.engine.sweeps import as_recorded, nodes_between
from autograd_mini.engine.value import lift


class Items:
    """One node for each number of an array, however often it is asked for."""

    def __init__(self) -> None:
        self._known: dict[tuple[Value, int], Value] = {}

    def at(self, source: Value, position: int) -> Value:
        if not graph.is_array(source):
            return source
        if type(graph.operation(source)) is Pack:
            return moves.item(source, position)
        if (found := self._known.get((source, position))) is None:
            found = self._known[source, position] = moves.item(source, position)
        return found

    def pick(self, source: Value, positions: Ints) -> list[Value]:
        return [self.at(source, position) for position in np.ravel(positions).tolist()]

    def adopt(self, item: Value, position: int) -> Value:
        return self._known.setdefault((item.inputs[0], position), item)


def as_scalars(node: Value, pick: Pick) -> Value:
    """The same numbers as a pack of single ones, or as one; or the node, if there is no such
    way."""
    op, since = graph.operation(node), graph.serial(node)
    items = op.scalars(node, pick) if isinstance(op, Primitive) and _size(node) else None
    if items is None:
        return node
    for item in items:
        if graph.serial(item) > since:
            item._flags |= NUMPY
    if not graph.is_array(node):
        return items[0]
    return graph.made(Pack(shape_of(node)), items, graph.number(node))


def written_out(
    path: Sequence[Value], is_chosen: Callable[[Value], bool], items: Items,
    starts: Collection[Value] = (),
) -> dict[Value, Value]:  # fmt: skip
    """For each node that changes, its copy. The arrays `starts` are read only through `items`."""
    copies: dict[Value, Value] = {}

    def pick(source: Value, positions: Ints) -> list[Value]:
        return items.pick(copies.get(source, source), positions)

    def source_of(x: Value, seen: Any) -> Value:
        return copies[x] if x in copies else x if graph.is_array(x) else lift(as_recorded(x, seen))

    for node in path:
        op, new = graph.operation(node), node
        has_changed = not copies.keys().isdisjoint(node.inputs)
        if type(op) is Item and not has_changed:
            new = items.adopt(node, op.offset)
        elif has_changed or op.has_arrays:
            sources = list(map(source_of, node.inputs, graph.recorded(node)))
            if has_changed or any(map(operator.is_not, sources, node.inputs)):
                new = graph.remade(node, sources)
            if op.has_arrays and (is_chosen(node) or type(op) is Item):
                new = as_scalars(new, pick)
            if (
                graph.operation(new) is op
                and type(op) is not Item
                and any(x in starts for x in sources)
            ):
                packs = (
                    moves.pack(pick(x, positions_in(shape_of(x))), shape_of(x))
                    if x in starts
                    else x
                    for x in sources
                )
                new = graph.remade(node, list(packs))
        if new is not node:
            copies[node] = new
    return copies


def _is_light(node: Value) -> bool:
    return getattr(graph.operation(node), "is_light", True)


def _size(node: Value) -> int:
    return math.prod(shape_of(node))


def _is_at_a_tip(node: Value) -> bool:
    op = graph.operation(node)
    if getattr(op, "op", op) not in CONES:
        return False
    return bool(np.any((ValueArray.of(node) if graph.is_array(node) else node) == 0))


def prepared(
    inputs: list[Part], outputs: list[Part], *, is_symbolic: bool, is_sparse: bool
) -> tuple[list[Part], list[Part]]:
    """The inputs and outputs of a Jacobian, in the form in which it is best taken."""
    starts, ends = ([x for part in parts for x in part.nodes] for parts in (inputs, outputs))
    path = nodes_between(ends, starts)
    arrays = [x for x in path if graph.operation(x).has_arrays]
    if not arrays and not any(map(graph.is_array, (*starts, *ends))):
        return inputs, outputs
    journal, items = tracing.journal.get(), Items()
    work = sum(math.prod(shape_of(x)) for x in (*arrays, *starts, *ends) if graph.is_array(x))
    work += sum(
        math.prod(shape_of(x.inputs[0])) for x in arrays if type(graph.operation(x)) is not Item
    )
    has_loops = journal is not None and journal.has_loops
    is_all = is_sparse or (not has_loops and work <= len(path) - len(arrays) + 4)
    if is_all:
        copies = written_out(path, _is_light, items, {*filter(graph.is_array, starts)})
        inputs = [_as_items(part, {}, items) for part in inputs]
    elif is_symbolic and (tips := set(filter(_is_at_a_tip, path))):
        behind = set(nodes_between(ends, [*tips])) | tips
        copies = written_out(path, lambda node: node in behind and _is_light(node), items)
    elif has_loops and sum(map(_size, ends)) < sum(map(_size, starts)):
        copies = {}  # A loop runs backward for one number at a time.
    else:
        return inputs, outputs
    return inputs, [_as_items(part, copies, items) for part in outputs]


def _as_items(part: Part, copies: dict[Value, Value], items: Items) -> Part:
    nodes = [copies.get(x, x) for x in part.nodes]
    return Part(
        part.shape, items.pick(nodes[0], positions_in(part.shape)) if part.is_whole else nodes
    )


def without_arrays(roots: Sequence[Value]) -> list[Value]:
    """The same single numbers, by way of no array that can be written out."""
    copies = written_out(graph.topological_order(roots), _is_light, Items())
    return [copies.get(x, x) for x in roots]
