"""What an operation on arrays is, and how a derivative flows through one.

Each rule is written once, in NumPy's own calls. On plain arrays it gives the gradient, and on
`ValueArray`s the gradient's graph, for higher orders and for the compiler.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autograd_mini.arrays.windows import Ints
from autograd_mini.engine import Value, border, graph, tracing
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.fields import NUMPY
from autograd_mini.engine.op import ArrayOp
from autograd_mini.engine.structure import Shape
from autograd_mini.engine.value import node

Floats = NDArray[np.float64]
Array = Any
"""A float, a NumPy array, a Value, a `ValueArray`, or a stand-in for one of the first two."""
Pick = Callable[[Value, Ints], list[Value]]
"""(the node of an array, positions in it) -> a node for the number at each."""


class Flow(NamedTuple):
    """An adjoint, or going forward a tangent. Its arrays broadcast to the shape of its node."""

    amount: Array
    live: Array = True
    """False where no taken branch has reached. There the amount is 0, and no slope can change
    it."""
    place: Any = None
    """If it is for a part of its node only: which part."""


class Visit:
    """A node, as one sweep sees it."""

    batch: Shape = ()
    """If the sweep carries several derivatives at once, each amount has a first axis for them."""
    is_exact = True
    """If not, it does not track what is live, and is done again if it ends in a NaN."""
    is_last = False
    """Whether it builds a graph only for the compiler, which takes no derivative of it."""
    memo: Any = None
    row = 0
    live: Array = True
    """For a rule that takes one derivative of a batch at a time: which, and what of it is live."""

    def __init__(self, node: Value, wanted: Sequence[bool], seeds: dict[Value, Any]) -> None:
        self.node, self.wanted, self.seeds = node, wanted, seeds
        *self.inputs, self.out = node._seen
        self.shapes: list[Shape] = []
        for x in self.inputs:
            self.shapes.append(() if type(x) is float else x.shape)
        self.shape: Shape = () if type(self.out) is float else self.out.shape

    def is_used(self, start: int, stop: int) -> bool:
        """Whether a taken branch has reached any of these numbers of the node."""
        return self.live is True or not shape_of(self.live) or bool(np.any(self.live[start:stop]))

    def seeds_of_this_row(self) -> list[tuple[Value, Flow]]:
        if not all(isinstance(flow, Flow) for flow in self.seeds.values()):
            return [(next(reversed(self.seeds)), Flow(1.0))]  # These are the adjoints of a root.
        row = self.row if self.batch else None
        return [
            (x, flow if row is None else each_of(flow, lambda a: a[row]))
            for x, flow in self.seeds.items()
        ]


class ReverseOnlyError(Exception):
    """An operation has no rule for going forward here."""


class Primitive(ArrayOp):
    is_light = True
    """Whether it may be written out as single numbers for the sake of a Jacobian."""

    def __call__(self, *operands: Array) -> Array:
        for x in operands:
            if isinstance(x, MeetsNumPy):
                return border.arrays().record(self, operands)
        return self.value(*operands)

    def pull(self, at: Visit, flow: Flow) -> Iterable[Flow | None]:
        """From the node's adjoint, each input's share."""
        raise NotImplementedError

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> Iterable[Flow | None]:
        """From the inputs' tangents, the terms of the node's."""
        raise ReverseOnlyError

    def scalars(self, node: Value, pick: Pick) -> list[Value] | None:
        """The same numbers, each from operations of the table; or None if there is no such way."""
        return None

    def summed(self, axes: tuple[int, ...]) -> Array:
        """The sum of its result along these axes, if it knows that already."""

    def pass_back(self, node: Value, adjoint: dict[Value, Any]) -> None:
        border.arrays().pass_back(node, adjoint)

    def formula(self) -> Hashable:
        fields: tuple[object, ...] = type(self), *vars(self).values()
        return fields


def made(op: Primitive, inputs: Sequence[Value], number: Any = None) -> Value:
    were, flags = [], NUMPY
    for x in inputs:
        were.append(x._number)
        flags |= x._flags
    if number is None:
        number = op.value(*were)
    number = number if getattr(number, "ndim", 0) else float(number)
    new = node(op, tuple(inputs), tuple(were), number, flags)
    return trace.array_node(new) if (trace := tracing.current.get()) else new


def shape_of(x: Array) -> Shape:
    kind = type(x)
    if kind is float or kind is np.float64:
        return ()
    if kind is np.ndarray or hasattr(kind, "_holds_values"):
        return x.shape  # type: ignore[no-any-return]
    if isinstance(x, Value):
        return getattr(graph.number(x), "shape", ())
    if kind is list or kind is tuple:
        return (len(x), *shape_of(x[0])) if x else (0,)
    return () if isinstance(x, float | MeetsNumPy) else np.shape(x)


def spread(x: Array, shape: Shape) -> Array:
    """As np.broadcast_to."""
    if shape_of(x) == shape:
        return x
    if isinstance(x, MeetsNumPy) or math.prod(shape) > 2000:
        return np.broadcast_to(x, shape)
    return np.full(shape, x)


def reshaped(x: Array, shape: Shape) -> Array:
    if (own := shape_of(x)) == shape:
        return x
    return (x.reshape(shape) if shape else x.reshape(-1)[0]) if own else spread(x, shape)


def each_of(flow: Flow, change: Callable[[Array], Array]) -> Flow:
    return Flow(change(flow.amount), flow.live is True or change(flow.live))


def has_nan(x: Array) -> bool:
    """It may also say so of infinities."""
    total = np.vdot(x, x) if type(x) is np.ndarray and x.flags.c_contiguous else np.sum(x)
    return bool(total != total)


def masked(amount: Array, live: Array) -> Array:
    """As np.where(live, amount, 0), which is ten times slower for a mask with no pattern."""
    if type(amount) is np.ndarray is type(live) and amount.dtype == float and live.dtype == bool:
        return (amount.view(np.int64) * live).view(float)
    found = np.where(live, amount, 0.0)
    return found if shape_of(found) or isinstance(found, MeetsNumPy) else float(found)


def scaled(flow: Flow, partial: Array, taken: Array, at: Visit) -> Flow | None:
    """The chain rule, for each element."""
    if taken is False:
        return None
    amount, live, _ = flow
    is_changed = type(partial) is not float or partial != 1
    if is_changed:
        amount = partial if type(amount) is float and amount == 1 else amount * partial
    if taken is not True:
        live = taken if live is True else live & taken
        amount = masked(amount, live)
    elif live is not True and is_changed and (isinstance(amount, MeetsNumPy) or has_nan(amount)):
        amount = masked(amount, live)
    return Flow(amount, live if at.is_exact else True)


def aligned(shape: Shape, like: Shape) -> Shape:
    return (1,) * (len(like) - len(shape)) + shape


def stretched(flow: Flow, shape: Shape, wider: Shape, batch: Shape) -> Flow:
    """A tangent of this shape, ready to broadcast to a wider one."""
    if not batch or len(shape) == len(wider):
        return flow
    return each_of(flow, lambda x: x[(slice(None), *[None] * (len(wider) - len(shape)))])


def gathered(flow: Flow, wider: Shape, shape: Shape, batch: Shape) -> Flow:
    """The reverse of broadcasting: a flow of the wider shape, added up to this one."""
    if wider == shape:
        return flow
    if flow.live is True:
        return Flow(added_to(flow.amount, wider, shape, batch))
    axes, kept, _ = _reduction(shape_of(flow.live), wider, shape, batch)
    live = reshaped(np.any(flow.live, axes) if axes else flow.live, kept)
    return Flow(added_to(flow.amount, wider, shape, batch), live)


def added_to(x: Array, wider: Shape, shape: Shape, batch: Shape) -> Array:
    """`gathered`, for an amount alone."""
    axes, kept, count = _reduction(shape_of(x), wider, shape, batch)
    if not axes or type(x) is not np.ndarray:
        x = x.sum(axes) if axes else x
    elif x.size < 1000 or len(axes) == x.ndim or x.dtype != float:
        x = np.add.reduce(x, axes)
    else:  # Along short rows, sum takes four times as long.
        x = np.einsum(x, [*range(x.ndim)], [i for i in range(x.ndim) if i - x.ndim not in axes])
    x = reshaped(x, kept)
    return x if count == 1 else x * count


@lru_cache(maxsize=1024)
def _reduction(own: Shape, wider: Shape, shape: Shape, batch: Shape) -> tuple[Shape, Shape, float]:
    """For an array of shape `own`: the axes to add up, the shape to give the sum, and how many
    times each of its numbers counts."""
    lengths = enumerate(zip(aligned(shape, wider), wider, strict=True), -len(wider))
    axes, full = (
        [axis for axis, (short, long) in lengths if short != long],
        aligned(own, batch + wider),
    )
    kept = (*full[: len(batch)], *[1 if a in axes else full[a] for a in range(-len(shape), 0)])
    count = math.prod(wider[axis] for axis in axes if full[axis] == 1)
    return tuple(axis for axis in axes if full[axis] != 1), kept if own else (), float(count)
