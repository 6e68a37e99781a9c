"""The branches that a function takes on Values: its comparisons, and its piecewise operations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from autograd_mini.arrays.arithmetic import Elementwise, Extreme, Fold
from autograd_mini.arrays.flows import Array
from autograd_mini.engine import Value, branches, careful, graph, table, tracing
from autograd_mini.engine.cones import CONES
from autograd_mini.engine.evaluation import keeping_graph
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.structure import values_in

# abs is continuous too, but v / abs(v) is a usual way to write a jump.
_CONTINUOUS = (table.relu, table.leaky_relu, table.maximum, table.minimum)


class Choice(NamedTuple):
    serial: int
    outcome: NDArray[np.generic]
    operands: list[Value]


class Decisions:
    """Inside a `with` block, it lists the comparisons, searches and so on that read a parameter."""

    def __enter__(self) -> list[Choice]:
        self._choices: list[Choice] = []
        self._token = branches.listener.set(self._note)
        return self._choices

    def __exit__(self, *_: object) -> None:
        branches.listener.reset(self._token)

    def _note(self, outcome: object, operands: object) -> None:
        if not tracing.current.get() and any(map(graph.varies, values := values_in(operands))):
            self._choices.append(Choice(next_serial(), np.array(outcome), values))


def choices_of(call: Callable[[], object], *, with_kinks: bool) -> list[Choice]:
    """Those of one call, in turn."""
    since = next_serial()
    with keeping_graph(), Decisions() as choices:
        results = values_in(call())
    ends = results + [x for choice in choices for x in choice.operands]
    for node in graph.topological_order(ends, since=since):
        is_own = graph.serial(node) > since and graph.varies(node)
        if is_own and (piece := _piece(node, with_kinks)) is not None:
            choices.append(Choice(graph.serial(node), np.asarray(piece), [*node.inputs]))
    return sorted(choices, key=lambda choice: choice.serial)


def _piece(node: Value, with_kinks: bool) -> Array | None:
    """Which smooth piece of its operation a node is on."""
    primitive = graph.operation(node)
    op = primitive.op if isinstance(primitive, Elementwise | Fold) else primitive
    if (
        not (op.kink or op is table.atan2)
        or op is table.where
        or (op in _CONTINUOUS and not with_kinks)
    ):
        return None
    *inputs, out = graph.recorded(node)
    if isinstance(primitive, Extreme):
        return inputs[0] == np.reshape(out, primitive.kept(inputs[0].shape))
    if op in (table.maximum, table.minimum):
        return np.sign(np.subtract(*inputs)) + 0.0
    if op in (careful.mod, careful.fmod):
        return np.rint(np.divide(inputs[0] - out, inputs[1])) + 0.0
    if op in (*_CONTINUOUS, *CONES, table.atan2):
        return np.sign(np.hstack([np.ravel(x) for x in inputs])) + 0.0
    return out + 0.0  # The others are flat. Adding 0 makes −0 the same as 0.
