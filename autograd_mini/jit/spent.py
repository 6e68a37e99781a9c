"""`Spent`: what a compiled function returns in place of a Value, once it has called backward()."""

from typing import NoReturn

from autograd_mini.engine import Value
from autograd_mini.engine.plain import numbers_in


class Spent(float):
    """A plain number. It has `.data`, and says why it has nothing else of a Value's."""

    __slots__ = ()

    @property
    def data(self) -> float:
        return float(self)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a plain number has no {name!r}. This compiled function has called backward() "
            "itself, so it returns no Value, and the gradients are in .grad already. Call "
            "backward() inside it or outside, not both"
        )

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return float, (float(self),)


def spent(result: object) -> object:
    return Spent(result.data) if isinstance(result, Value) else numbers_in(result)
