"""`Spent`: what a compiled function returns in place of a Value, once it has called backward()."""

from typing import Any, NoReturn

from autograd_mini.engine import Value
from autograd_mini.engine.plain import numbers_in


class Spent(float):
    """A plain number. It answers the two things that one is likely to ask of a Value."""

    __slots__ = ()

    @property
    def data(self) -> float:
        return float(self)

    def backward(self) -> NoReturn:
        raise TypeError(
            "this compiled function has called backward() itself, so its result is a plain number, "
            "and the gradients are in .grad already. Call backward() inside it or outside, not both"
        )

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (float(self),)


def spent(result: Any) -> Any:
    return Spent(result.data) if isinstance(result, Value) else numbers_in(result)
