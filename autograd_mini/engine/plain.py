"""`plain`: where the user says that a gradient is to leave the graph."""

from collections.abc import Callable
from dataclasses import replace
from functools import update_wrapper
from types import MethodType
from typing import Any

from autograd_mini.engine import border, structure
from autograd_mini.engine.sparse import Sparse
from autograd_mini.engine.transforms import Derivative
from autograd_mini.engine.value import Value


def plain(x: Any) -> Any:
    """The plain numbers of a Value, of an array of Values, or of any structure that holds them.

    Given a function, this is the function that returns those. So for SciPy, which takes no Values,
    write `ag.compile(ag.plain(ag.grad(f)))`.
    """
    return PlainFunction(x) if callable(x) else numbers_in(x)


def numbers_in(x: Any) -> Any:
    """What holds no Value is returned as it is."""
    return structure.mapped(_numbers_of, x) if structure.holds_value(x) else x


def _numbers_of(x: Any) -> Any:
    if isinstance(x, Value):
        return x.data
    if not structure.holds_value(x):
        return x
    if isinstance(x, Sparse):
        return x.plain()
    return border.arrays().numbers_of(x)


class PlainFunction:
    __wrapped__: Callable[..., Any]

    def __init__(self, f: Callable[..., Any]) -> None:
        # A derivative that knows of this builds no graph of its own, which is far quicker.
        update_wrapper(self, replace(f, is_plain=True) if type(f) is Derivative else f, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return numbers_in(self.__wrapped__(*args, **kwargs))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)
