"""The record that describes an operation."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

Interval = tuple[float, float]
Rule = Callable[..., Sequence[Any]]

REALS: Interval = (-inf, inf)
TWO, POSITIVE, UNIT = (REALS, REALS), ((0.0, inf),), ((-1.0, 1.0),)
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
    has_arrays: bool = False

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

    The node of an array is a Value whose number is a NumPy array. Users never hold one; they hold a
    `ValueArray`. The rules of these ops are in the `arrays` package.
    """

    has_arrays, domain = True, None

    def __init__(self) -> None:
        """Its fields say what is particular to one node, such as the axes of a sum."""

    def pass_back(self, node: "Value", adjoint: dict["Value", Any]) -> None:
        """The chain rule."""
        raise NotImplementedError

    def grad_of(self, node: "Value") -> Any:
        return node._grad

    def formula(self) -> Hashable:
        """Equal for two ops that do the same."""
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)


def define(name: str, value: Callable[..., Any], partials: Rule, **details: Any) -> Op:
    """Add an operation to the table."""
    OPS[name] = Op(name, value, partials, **details)
    return OPS[name]


def flat(name: str, value: Callable[..., Any], **details: Any) -> Op:
    """An operation that passes no gradient, not even an infinite one."""

    def for_each_input(answer: float) -> Rule:
        return lambda *seen: (answer,) * (len(seen) - 1)

    return Op(name, value, for_each_input(0.0), taken=for_each_input(False), **details)


def define_flat(name: str, value: Callable[..., Any], **details: Any) -> Op:
    """Add such an operation to the table."""
    OPS[name] = flat(name, value, **details)
    return OPS[name]


def _named(name: str) -> Op:
    return OPS[name]
