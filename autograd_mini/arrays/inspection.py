"""What `why_nan`, the checker and the pictures ask about a node of arrays."""

from typing import Any

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.flows import Floats, Flow, shape_of
from autograd_mini.arrays.moves import Total
from autograd_mini.engine import Value, graph
from autograd_mini.engine.diagnosis import Origin


def flow_of(adjoint: float | Total) -> Flow:
    return (
        adjoint.flow()
        if isinstance(adjoint, Total)
        else Flow(adjoint, adjoint is not graph.UNREACHED)
    )


def gradient_of(node: Value, adjoint: float | Total) -> Floats:
    return np.broadcast_to(flow_of(adjoint).amount, shape_of(node))


def origin_in(node: Value, adjoint: dict[Value, Any]) -> Origin | None:
    """The first of its numbers, on a branch that was taken, that is not finite or has no slope."""
    (*inputs, out), op, flow = graph.recorded(node), node._operation, flow_of(adjoint[node])

    def at(is_bad: Any, problem: str) -> Origin:
        index, shown = np.unravel_index(np.argmax(is_bad), np.shape(is_bad)), inputs
        if isinstance(op, Elementwise) and np.shape(is_bad) == np.shape(out):
            shown = [float(np.broadcast_to(x, np.shape(out))[index]) for x in inputs]
        place = f" at {list(map(int, index))}" * bool(index)
        if not op.is_light:
            shown, place = [], "; to see where, run it without ag.compile"
        return Origin(node, op.name, tuple(shown), problem + place)

    if np.any(is_bad := ~np.isfinite(out) & flow.live):
        return at(is_bad, f"is {np.asarray(out)[is_bad].flat[0]}")
    if np.isfinite(flow.amount).all():
        for source, share in graph.shares(node, adjoint).items():
            if np.any(is_bad := ~np.isfinite(slopes := gradient_of(source, share))):
                by = f" by input {node.inputs.index(source) + 1}" * (len(inputs) > 1)
                return at(is_bad, f"passes back the gradient {slopes[is_bad].flat[0]}{by}")
    return None
