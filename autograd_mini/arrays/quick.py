"""The plain gradient of one number, by a sweep that saves what time it can.

It does not track which branches were taken, so an adjoint can be a bare array. That can only go
wrong by making a NaN, and then the careful sweep runs instead.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise, Fold, slope_rule
from autograd_mini.arrays.custom import Custom
from autograd_mini.arrays.flows import Array, Flow, Primitive, Visit, added_to, has_nan, spread
from autograd_mini.arrays.formulas import Formula
from autograd_mini.arrays.moves import Item, Linear, Total, total_of
from autograd_mini.engine import Value, backward, table
from autograd_mini.engine.backward import UNREACHED
from autograd_mini.engine.fields import VARIES
from autograd_mini.engine.op import OPS, Op
from autograd_mini.engine.sweeps import Row

# glibc hands freed memory back to the system, and each page must then be faulted in anew. That can
# take most of a gradient's time. Once it has seen a block of this size freed, it keeps twice as
# much.
np.empty(31 * 2**20, np.uint8)


def gradient(order: list[Value], since: int, inputs: Sequence[Value]) -> Row:
    with np.errstate(all="ignore"):
        for step in _step, None:
            adjoint = backward.sweep(order, since, step)
            found = {j: _amount(adjoint[x]) for j, x in enumerate(inputs) if x in adjoint}
            if not any(x != x if type(x) is float else has_nan(x) for x in found.values()):
                break
    return found


def _amount(adjoint: Array) -> Array:
    return adjoint.flow(is_exact=False).amount if type(adjoint) is Total else adjoint


def _step(node: Value, adjoint: dict[Value, Any]) -> None:
    op = node._operation
    _step_for(op.__class__)(op, node, adjoint)
    if type(node._was) is not float:
        adjoint[node] = UNREACHED  # Its memory can serve again.


@cache
def _step_for(kind: type[Primitive]) -> Callable[[Any, Value, dict[Value, Any]], None]:
    if kind is Elementwise:
        return _elementwise
    if kind.pull is Linear.pull:
        return _linear
    if kind.pass_back is not Primitive.pass_back:
        return Item.pass_back if kind is Item else _by_itself
    return _fold if kind is Fold else _by_pulling


def _elementwise(op: Elementwise, node: Value, adjoint: dict[Value, Any]) -> None:
    inputs, seen, out, rule = node._left, node._left_was, node._was, op.op
    if type(inputs) is not tuple or OPS.get(op.name) is not rule:
        _by_pulling(op, node, adjoint)
        return
    wanted = tuple([x._flags & VARIES for x in inputs])
    is_fixed = rule is table.power and not wanted[1] and type(seen[1]) is float
    shares = _shares(rule, wanted, seen[1] if is_fixed else None)
    for i, share in enumerate(shares(_amount(adjoint[node]), *seen, out)):
        if share is False:
            continue
        if type(x := seen[i]) is not float:
            share = share if x.shape == out.shape else added_to(share, out.shape, x.shape, ())
        elif type(share) is np.ndarray and share.shape == out.shape:
            share = float(np.add.reduce(share, None))
        else:
            share = float(added_to(share, out.shape, (), ()))
        _add(adjoint, inputs[i], share)


def _linear(op: Linear, node: Value, adjoint: dict[Value, Any]) -> None:
    upstream = spread(_amount(adjoint[node]), node._was.shape)
    _add(adjoint, node.inputs[0], op.transposed().value(upstream, *node._seen[1:-1]))


def _fold(op: Fold, node: Value, adjoint: dict[Value, Any]) -> None:
    if op.op is table.total and type(node._was) is float:
        _add(adjoint, node.inputs[0], adjoint[node])
    else:
        _by_pulling(op, node, adjoint)


def _by_pulling(op: Primitive, node: Value, adjoint: dict[Value, Any]) -> None:
    inputs, upstream = node.inputs, adjoint[node]
    at = Visit(node, [x._flags & VARIES != 0 for x in inputs], adjoint)
    at.is_exact = isinstance(op, Custom)
    flow = upstream.flow(is_exact=at.is_exact) if type(upstream) is Total else Flow(upstream)
    for source, shape, share in zip(inputs, at.shapes, op.pull(at, flow)):  # noqa: B905
        if share is not None and share.place is not None:
            total_of(source, adjoint).add(share)
        elif share is not None:
            _add(adjoint, source, share.amount if shape else float(share.amount))


def _by_itself(op: Primitive, node: Value, adjoint: dict[Value, Any]) -> None:
    if type(node._was) is not float:
        total_of(node, adjoint)
    op.pass_back(node, adjoint)


def _add(adjoint: dict[Value, Any], source: Value, share: Array) -> None:
    if (before := adjoint[source]) is UNREACHED:
        adjoint[source] = share
    elif type(before) is Total:
        before.add(Flow(share))
    else:
        adjoint[source] = before + share


@lru_cache(maxsize=1024)
def _shares(op: Op, wanted: tuple[int, ...], exponent: float | None) -> Callable[..., list[Array]]:
    """(upstream, *inputs, out) -> each input's share, or False."""

    def shares(upstream: Any, *seen: Any) -> list[Any]:
        taken = op.taken(*seen) if op.taken else [True] * len(wanted)
        return [
            bool(is_wanted)
            and is_taken is not False
            and table.pick(is_taken, upstream * slope, 0.0)
            for slope, is_taken, is_wanted in zip(
                slope_rule(op, True)(*seen), taken, wanted, strict=False
            )
        ]

    known = [None] * (len(wanted) + 2) if exponent is None else [None, None, exponent, None]
    return Formula(shares, known, is_plain=True).run
