"""The record that describes an operation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

Interval = tuple[float, float]
Rule = Callable[..., Sequence[Any]]

REALS: Interval = (-inf, inf)
OPS: dict[str, "Op"] = {}


@dataclass(frozen=True, slots=True, eq=False, repr=False)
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

    def __call__(self, *inputs: Any) -> Any:
        """A float from floats; a new node if any input is a Value."""
        for x in inputs:
            if type(x) is not float and hasattr(x, "_record"):
                return x._record(self, inputs)
        return self.value(*inputs)

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def __deepcopy__(self, memo: object) -> "Op":
        return self


def define(name: str, value: Callable[..., Any], partials: Rule, **details: Any) -> Op:
    """Add an operation to the table."""
    OPS[name] = Op(name, value, partials, **details)
    return OPS[name]


def _named(name: str) -> Op:
    return OPS[name]
