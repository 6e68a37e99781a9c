"""The checker's bookkeeping for a node of arrays, element by element."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise, Extreme, Fold, Product
from autograd_mini.arrays.convolution import Convolution
from autograd_mini.arrays.custom import Custom
from autograd_mini.arrays.flows import Flow, Primitive, Visit, shape_of
from autograd_mini.arrays.inspection import gradient_of
from autograd_mini.arrays.moves import Linear, Total
from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.op import OPS, Op


def scalar_op(node: Value) -> Op:
    """For an operation on each element, or along axes, the table's; or else the node's own."""
    op = graph.operation(node)
    return op.op if isinstance(op, Elementwise | Fold) else op


def is_from_table(node: Value) -> bool:
    """Whether the library wrote its rule, and the graph shows how it rounds."""
    op = scalar_op(node)
    if isinstance(op, Primitive):
        return op.is_light and not isinstance(op, Custom)
    return OPS.get(op.name) is op


def sizes_passed_back(
    node: Value, sizes: Flow, adjoint: dict[Value, Any]
) -> Iterator[tuple[Value, Flow]]:
    """The chain rule with the size of each slope, so that nothing cancels."""
    op, at = graph.operation(node), Visit(node, list(map(graph.varies, node.inputs)), adjoint)
    assert isinstance(op, Primitive)
    if not is_from_table(node) and not isinstance(op, Elementwise):  # Its slopes are not known.
        shares = graph.shares(node, adjoint).items()
        yield from ((x, Flow(np.abs(gradient_of(x, share)))) for x, share in shares)
        return
    if isinstance(op, Elementwise):
        is_exact = op.op.kink is not None or op.op is table.mul
        at.memo = [
            x
            for partial, taken in op.slopes(at)
            for x in (np.abs(partial), taken & (partial != 0) if is_exact else taken)
        ]
    elif isinstance(op, Fold):
        partial, taken = op.slope_at(at)
        at.memo = [np.abs(partial), taken]
    elif isinstance(op, Product | Convolution):
        at.inputs = list(map(np.abs, at.inputs))
    found = (op.pattern() if isinstance(op, Linear) else op).pull(at, sizes)
    yield from ((x, share) for x, share in zip(node.inputs, found, strict=False) if share)


def rounding_errors(node: Value, adjoint: dict[Value, Any]) -> Any:
    """For each of its numbers and of its inputs', the size that a rounding there has at the
    root."""
    op, seen = graph.operation(node), graph.recorded(node)
    gradient = np.abs(gradient_of(node, adjoint[node]))
    moves = not isinstance(op, Elementwise | Fold | Product | Convolution | Custom | Linear)
    if moves and is_from_table(node):
        return np.zeros(0)
    sizes = [gradient * np.abs(seen[-1])]
    if not isinstance(op, Elementwise):  # It rounds on the way, which is like rounding its inputs.
        numbers = dict(zip(node.inputs, seen, strict=False))
        for source, share in sizes_passed_back(node, Flow(gradient), adjoint):
            (total := Total(shape_of(source))).add(share)
            sizes.append(total.dense() * np.abs(numbers[source]))
    flat = np.concatenate(list(map(np.ravel, sizes)))
    return flat[np.isfinite(flat)]


def on_kink(node: Value) -> Any:
    """Which of its numbers sit where a slope jumps."""
    op, (*inputs, out) = graph.operation(node), graph.recorded(node)
    if isinstance(op, Extreme):
        ties = np.sum(inputs[0] == np.reshape(out, op.kept(inputs[0].shape)), op.axes)
        return np.reshape(ties > 1, np.shape(out))
    kink = scalar_op(node).kink
    if kink is None or scalar_op(node) is table.where:
        return False
    return out == 0 if isinstance(op, Fold) else np.vectorize(kink, [float])(*inputs) == 0
