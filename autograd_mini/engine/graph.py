"""How other packages read a graph. Nothing outside the engine needs a Value's private fields."""

from collections.abc import Iterator
from contextlib import contextmanager

from autograd_mini.engine.backward import UNREACHED, adjoints, topological_order
from autograd_mini.engine.op import Op
from autograd_mini.engine.sweeps import local_derivatives
from autograd_mini.engine.value import Value

__all__ = [
    "UNREACHED", "adjoints", "dot_parts", "local_derivatives", "moved", "operation", "recorded",
    "serial", "topological_order",
]  # fmt: skip


def operation(node: Value) -> Op:
    """The op that made a node; for a leaf, the one that says what it stands for."""
    return node._operation


def recorded(node: Value) -> tuple[float, ...]:
    """(*inputs, out) as they were when the node was made: the arguments of its rule."""
    return node._seen


def serial(node: Value) -> int:
    """A node's place in the order of computation."""
    return node._serial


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
