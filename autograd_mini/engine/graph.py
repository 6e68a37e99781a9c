"""How other packages read a graph. Nothing outside the engine needs a Value's private fields."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import attrgetter, or_
from typing import Any

from autograd_mini.engine.backward import NO_INPUTS, UNREACHED, adjoints, topological_order
from autograd_mini.engine.fields import ARGUMENT, BARE, NUMPY, VARIES
from autograd_mini.engine.groups import Group
from autograd_mini.engine.op import Op
from autograd_mini.engine.sweeps import is_array, local_derivatives, shares
from autograd_mini.engine.table import dot, mul
from autograd_mini.engine.value import Value, node

__all__ = [
    "UNREACHED", "adjoints", "dot_parts", "group_of", "is_array", "local_derivatives", "moved",
    "operation", "recorded", "serial", "shares", "topological_order",
]  # fmt: skip


operation: Callable[[Value], Op] = attrgetter("_operation")
"""The op that made a node; for a leaf, the one that says what it stands for."""
serial: Callable[[Value], int] = attrgetter("_serial")
"""A node's place in the order of computation."""


def recorded(node: Value) -> tuple[Any, ...]:
    """(*inputs, out) as they were when the node was made: the arguments of its rule."""
    return node._seen


def group_of(node: Value) -> Group | None:
    """The innermost group in which the node was made."""
    return node._group


def dot_parts(node: Value) -> tuple[tuple[Value, ...], tuple[Value, ...], Value | None]:
    """The weights, the inputs and the bias, if any, of a `dot` node."""
    terms = node.inputs
    n, has_bias = divmod(len(terms), 2)
    return terms[:n], terms[n : 2 * n], terms[-1] if has_bias else None


@contextmanager
def moved(leaf: Value, number: float) -> Iterator[None]:
    """The leaf holds another number for a while."""
    original, leaf._number = leaf._number, number
    try:
        yield
    finally:
        leaf._number = original


# For a compiler, which reads and writes beneath any trace, and adds nodes of its own kinds.
number: Callable[[Value], Any] = attrgetter("_number")
gradient: Callable[[Value], Any] = attrgetter("_grad")


def varies(node: Value) -> bool:
    """Whether a gradient could flow through it to a leaf."""
    return bool(node._flags & VARIES)


def is_numpy(node: Value) -> bool:
    """Whether, without Values, it would be one of NumPy's floats and not Python's."""
    return bool(node._flags & NUMPY)


def mark(node: Value, *, varies: bool, is_numpy: bool) -> Value:
    node._flags = node._flags & (ARGUMENT | BARE) | VARIES * varies | NUMPY * is_numpy
    return node


def made(op: Op, inputs: Sequence[Value], result: Any) -> Value:
    """A node whose result, a number or an array, is known."""
    if len(inputs) == 1:
        return node(op, inputs[0], inputs[0]._number, result, inputs[0]._flags)
    flags = 0
    for x in inputs:
        flags |= x._flags
    return node(op, tuple(inputs), tuple([x._number for x in inputs]), result, flags)


def remade(old: Value, inputs: Sequence[Value]) -> Value:
    """The same node as it was recorded, on other inputs that stand for the same numbers."""
    *were, result = old._seen
    return node(old._operation, tuple(inputs), tuple(were), result, old._flags)


def flags(node: Value) -> int:
    return node._flags


def set_number(node: Value, number: Any) -> None:
    node._number = node._was = number


def write_number(node: Value, number: float) -> None:
    """As a write to `.data`: the number that the node was made with stays on record."""
    node._number = number


def leaves(nodes: Iterable[Value]) -> list[Value]:
    """Those of the nodes that a gradient can end in."""
    return [x for x in nodes if x._left is NO_INPUTS and x._flags & VARIES]


def serials(nodes: Iterable[Value]) -> list[int]:
    return [x._serial for x in nodes]


def columns(nodes: Sequence[Value]) -> tuple[list[int], list[int]]:
    """The serials of each node's first and second input. They are 0 where there is none, and for a
    node that keeps its inputs in a tuple. Unlike `.inputs`, this makes no object for each node."""
    firsts = [0 if type(x._left) is tuple else x._left._serial for x in nodes]
    return firsts, [0 if x._right is None else x._right._serial for x in nodes]


def dot_of(products: Sequence[Value], bias: Sequence[Value], result: float) -> Value:
    """One node for the sum of what `*` has made, and of a bias if there is one."""
    inputs = *[x._left for x in products], *[x._right for x in products], *bias
    were = *[x._left_was for x in products], *[x._right_was for x in products], *map(number, bias)
    return node(dot, inputs, were, result, reduce(or_, {x._flags for x in (*products, *bias)}))


def is_product(x: object, since: int) -> bool:
    """Whether it is a node that `*` made after this serial."""
    return type(x) is Value and x._operation is mul and x._serial > since and x._right is not None


def each_varies(nodes: Iterable[Value]) -> bytes:
    return bytes([x._flags & VARIES for x in nodes])


def is_leaf(node: Value) -> bool:
    return node._left is NO_INPUTS


def set_gradient(node: Value, number: float) -> None:
    node._grad = number
