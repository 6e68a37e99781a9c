"""Why backward and the reference disagree."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.custom import Custom
from autograd_mini.arrays.flows import made
from autograd_mini.arrays.operands import held, node_of
from autograd_mini.check.arrays import is_from_table, scalar_op
from autograd_mini.check.judging import judge
from autograd_mini.check.report import Verdict
from autograd_mini.check.subject import Subject, is_on_kink
from autograd_mini.engine import Value, table
from autograd_mini.engine.graph import (
    UNREACHED,
    moved,
    number,
    operation,
    recorded,
    topological_order,
)
from autograd_mini.engine.value import lift, record

_MOST_ELEMENTS = 64
_BYPASS = (
    "Every rule is right, but part of the function bypassed the graph: it reads .data, or draws "
    "random numbers. Use ag functions on the Values themselves."
)
_LONE_BRANCH = (
    "Every rule is right, but the function takes a branch at this point that it takes nowhere "
    "nearby. Give that branch the right slope too, not only the right value."
)


@dataclass(frozen=True)
class Cause:
    verdict: Verdict
    op: str | None = None
    explanation: str = ""


def blame(subject: Subject, original: Subject, leaf: Value, step: float) -> Cause:
    """The cause of a mismatch seen at this step. `subject` is `original` or a derivative of it."""
    suspects = sorted(_downstream(subject, leaf), key=lambda suspect: is_from_table(suspect[0]))
    for node, position in suspects:
        if scalar_op(node) is not table.detach and (cause := _fault_in(node, position, None)):
            return cause
    inner = [] if subject is original else list(_downstream(original, leaf))
    for node, position in inner:
        for first in () if is_from_table(node) else range(len(node.inputs)):
            if cause := _fault_in(node, position, first):
                return cause
    if not isfinite(subject.adjoint.get(leaf, 0.0)):
        return Cause("undefined")
    for node, _ in (*suspects, *inner):  # Kinks may cancel, as in relu(x) − relu(−x).
        if is_on_kink(node):
            return Cause(
                "kink", None, f"{node.op!r} sits on its kink, even if the whole is smooth."
            )
    left, here, right, beyond = (
        _skeleton(subject, leaf, leaf.data + steps * step) for steps in (-1, 0, 1, 2)
    )
    if left != here != right:
        return Cause("wrong", None, _LONE_BRANCH if left == right == beyond else _BYPASS)
    if any(scalar_op(node) is table.detach for node, _ in suspects):
        return Cause("wrong", "detach", "Part of the function bypassed the graph, through detach.")
    return Cause("inconclusive")


def _downstream(subject: Subject, leaf: Value) -> Iterator[tuple[Value, int]]:
    """Each (node, input position) between the leaf and the root."""
    moves = {leaf}
    for node, adjoint in subject.adjoint.items():
        for position, source in enumerate(node.inputs):
            if source in moves:
                moves.add(node)
                if adjoint is not UNREACHED:
                    yield node, position


def _fault_in(node: Value, position: int, first: int | None) -> Cause | None:
    """In its slope by this input; or, if `first` is given, in that of its slope by that one."""
    op, inputs, what = operation(node), recorded(node)[:-1], "slope"
    if isinstance(op, Custom):
        trials = [(node, _along_directions(node))] * op.is_users
    elif isinstance(op, Elementwise) and not is_from_table(node):
        rows = np.column_stack(list(map(np.ravel, np.broadcast_arrays(*inputs))))
        rows = rows[:: 1 + len(rows) // _MOST_ELEMENTS].tolist()
        trials = [(x, _alone(x)) for x in (record(op.op, (*map(lift, row),)) for row in rows)]
    else:
        trials = [] if op.has_arrays else [(node, _alone(node))]
    for single, alone in trials:
        if first is not None:
            alone, what = alone.derivative(first), "second derivative"
        if cause := _fault(single, position, alone, what):
            return cause
    return None


def _alone(node: Value) -> Subject:
    leaves = [Value(x) for x in recorded(node)[:-1]]
    return Subject(leaves, lambda: record(operation(node), tuple(leaves)))


def _along_directions(node: Value) -> Subject:
    """A weighted sum of its results, as each input moves along a random direction."""
    (*inputs, out), random, op = recorded(node), np.random.default_rng(0), operation(node)
    assert isinstance(op, Custom)
    ways = [random.uniform(0.5, 1, np.shape(x)) * np.where(x == 0, 1, x) for x in inputs]
    leaves, weights = [Value(1.0) for _ in inputs], random.normal(size=np.shape(out))

    def build() -> Value:
        moved = [node_of(x + (t - 1) * way) for x, t, way in zip(inputs, leaves, ways, strict=True)]
        return lift(np.sum(held(made(op, moved)) * weights))

    return Subject(leaves, build)


def _fault(node: Value, position: int, alone: Subject, what: str) -> Cause | None:
    leaf = alone.leaves[position]
    verdict, reference = judge(alone.line(position))
    # No step fits between jumps a few floats apart. The kink of where concerns only its condition.
    if verdict != "wrong" or (operation(node) is not table.where and is_on_kink(node, ulps=1024)):
        return None
    name, inputs = operation(node).name, recorded(node)[:-1]
    where = "along a random direction"
    if not operation(node).has_arrays:
        at = ", ".join(f"{x:.6g}" for x in inputs)
        where = f"at {name}({at:.120})"
    claimed = alone.adjoint.get(leaf, 0.0)
    is_slight = abs(claimed - reference.slope) < 1e-6 * abs(claimed)
    hint = " If the value comes from a solver, tighten its tolerance." if is_slight else ""
    by = f" by input {position + 1}" if len(inputs) > 1 else ""
    return Cause(
        "wrong",
        name,
        f"The rule of {name!r} is at fault: {where} "
        f"it gives the {what} {claimed:.12g}{by}, "
        f"but its values show {reference.slope:.12g}.{hint}",
    )


def _skeleton(subject: Subject, leaf: Value, x: float) -> list[str | bytes]:
    """The operations and the other leaves, none of which should change with x."""
    with moved(leaf, x):
        order = topological_order([subject.build()])
    return [
        node.op or np.asarray(number(node), float).tobytes() for node in order if node is not leaf
    ]
