"""The record that describes an operation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

Interval = tuple[float, float]
Rule = Callable[..., Sequence[Any]]

REALS: Interval = (-inf, inf)
OPS: dict[str, "Op"] = {}


@dataclass(eq=False, repr=False)
class Op:
    """Everything that is known about one operation.

    `partials` and `taken` hold no Python branch, so they run on floats and on Values alike.
    So does `value`, unless the operation is elementary (one that the compiler knows by name).
    """

    name: str
    value: Callable[..., Any]
    partials: Rule
    """(*inputs, out) -> ∂out/∂input for each input."""
    domain: tuple[Interval, ...] | None = (REALS,)
    """Where each input gives a real result; None for any number of inputs."""
    notation: str | None = None
    """How a formula writes it, if not as name(inputs)."""
    taken: Rule | None = None
    """(*inputs, out) -> whether each input is on a branch that was taken."""
    kink: Callable[..., Any] | None = None
    """(*inputs) -> a number that is 0 where the slope jumps."""
    textbook: Rule | None = None
    """The partials as pictures show them, where `partials` is written for accuracy instead."""
    has_arrays = False

    def __call__(self, *inputs: Any) -> Any:
        """A float from floats; a new node if any input is a Value."""
        for x in inputs:
            if type(x) is not float and hasattr(x, "_record"):
                return x._record(self, inputs)
        return self.value(*inputs)

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return _named, (self.name,)

    def __deepcopy__(self, memo: object) -> "Op":
        return self


class ArrayOp(Op):
    """An operation whose result, or one of whose inputs, is a whole array.

    Each node has one of its own, whose fields say what is particular to that node.
    """

    has_arrays, domain = True, None

    def __init__(self) -> None:
        """Its rule is `pull`, so it has none of the fields of a scalar operation."""

    def pull(self, node: "Value", upstream: Any, adjoint: dict["Value", Any]) -> None:
        """The chain rule: pass the node's adjoint on to those of its inputs."""
        raise NotImplementedError

    def __reduce__(self) -> str | tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)


def define(name: str, value: Callable[..., Any], partials: Rule, **details: Any) -> Op:
    """Add an operation to the table."""
    OPS[name] = Op(name, value, partials, **details)
    return OPS[name]


def _named(name: str) -> Op:
    return OPS[name]
