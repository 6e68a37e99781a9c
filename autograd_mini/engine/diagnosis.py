"""`why_nan`: where a NaN or an infinity began."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from typing import Any

from autograd_mini.engine import border, table
from autograd_mini.engine.backward import UNREACHED, adjoints
from autograd_mini.engine.sweeps import local_derivatives
from autograd_mini.engine.value import Value


@dataclass(frozen=True, repr=False)
class Origin:
    """The operation at which a NaN or an infinity began."""

    node: Value
    op: str
    inputs: tuple[Any, ...]
    problem: str

    def __repr__(self) -> str:
        shown = [
            f"array of shape {x.shape}" if getattr(x, "ndim", 0) else f"{x:.6g}"
            for x in self.inputs
        ]
        if len(shown) > 6:
            shown = [*shown[:5], f"… {len(shown)} inputs"]
        name = f"{self.node.label} = " if self.node.label else ""
        arguments = f"({', '.join(shown)})" if shown else ""
        return f"{name}{self.op}{arguments} {self.problem}"


def why_nan(y: Value) -> Origin | None:
    """The first operation behind `y` whose value or derivative is not finite, or None.

    Branches that were not taken do not count.
    """
    if not isinstance(y, Value):
        raise TypeError(f"why_nan takes the Value that you computed, not a {type(y).__name__}")
    if not y.inputs:
        return None if isfinite(y._number) else Origin(y, "leaf", (), f"holds {y._number}")
    adjoint = adjoints(y)
    live = [node for node in adjoint if node.inputs and adjoint[node] is not UNREACHED]
    # A bad value upstream makes bad slopes downstream, so look in the order of computation.
    for node in live:
        if node._operation.has_arrays:
            origin: Origin | None = border.arrays().origin_in(node, adjoint)
            if origin:
                return origin
        elif not isfinite(node._seen[-1]):
            return _origin(node, f"is {node._seen[-1]}{_bad_leaf(node)}")
        for position, _, partial in _slopes(node):
            if not isfinite(partial):
                by = f" by input {position + 1}" if len(node.inputs) > 1 else ""
                return _origin(node, f"has derivative {partial}{by}")
    for node in reversed(live):
        if any(not isfinite(adjoint[source]) for _, source, _ in _slopes(node)):
            return _origin(node, "makes the gradient overflow on the way back")
    return None


def _origin(node: Value, problem: str) -> Origin:
    return Origin(node, node._operation.name, node._seen[:-1], problem)


def _slopes(node: Value) -> Iterator[tuple[int, Value, float]]:
    slopes = () if node._operation.has_arrays else local_derivatives(node)
    for position, (source, partial, taken) in enumerate(slopes):
        if taken and source._operation is not table.constant:
            yield position, source, partial


def _bad_leaf(node: Value) -> str:
    for source, number in zip(node.inputs, node._seen, strict=False):
        if not source.inputs and not isfinite(number):
            return f", as its input{f' {source.label}' if source.label else ''} is {number}"
    return ""
