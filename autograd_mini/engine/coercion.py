"""Any real number becomes a float. A Value does not, as that would drop its gradient."""

import reprlib
from decimal import Decimal
from math import inf
from numbers import Real
from typing import Any, NoReturn

from autograd_mini.engine.calls import ConversionError


def real(number: Any) -> float | None:
    """The float64 nearest to any real number, or None if this is not one."""
    if isinstance(number, (float, int, Real, Decimal)) and not hasattr(number, "backward"):
        try:
            return float(number)
        except OverflowError:
            return -inf if number < 0 else inf
    if (
        isinstance(number, NeverAFloat)
        or getattr(number, "ndim", None) != 0
        or getattr(number, "mask", False)
    ):
        return None
    # NumPy's dates have an int as their item. PyTorch's types have no kind.
    return real(number.item()) if getattr(number.dtype, "kind", "O") in "biufO" else None


def as_float(x: object) -> float:
    number = real(x)
    if number is not None:
        return number
    if isinstance(x, NeverAFloat):
        advice = "it is a Value already: use it as it is, or take its .data or its .grad"
    elif isinstance(x, str | bytes):
        advice = "convert text with float() first"
    elif isinstance(x, complex):
        advice = "keep the real and imaginary parts in two Values"
    elif isinstance(x, dict):
        advice = "put the dict's numbers in a list, or pass them as separate arguments"
    elif hasattr(x, "__len__"):
        advice = "a Value holds one number, so make one for each: [Value(x) for x in numbers]"
    else:
        advice = "pass an int or a float, such as 0"
    raise TypeError(f"expected a real number but got {reprlib.repr(x)}; {advice}")


def _private_hook(*_: object) -> NoReturn:
    raise AttributeError(
        "micrograd's private hooks do not exist here: define an operation with ag.primitive, "
        "and read the graph through .op and .inputs"
    )


class NeverAFloat:
    """What a Value refuses, each with the way out."""

    __slots__ = ()

    def __float__(self: Any) -> float:
        raise ConversionError(
            "turning a Value into a number would drop its gradient: read its number with .data, "
            "or use ag.exp, ag.sin and so on in place of math's functions. An array that is to "
            "hold Values must come from np.zeros_like(v, shape=n). To give SciPy a function that "
            "closes over Values, wrap it in ag.plain, and for speed that in ag.compile",
            [self],
        )

    __int__ = __float__

    @property
    def zero_grad(self) -> NoReturn:
        raise AttributeError("models and optimisers have zero_grad(); for a Value, set .grad = 0")

    def __xor__(self, other: object) -> NoReturn:
        raise TypeError("write a power with **, as in x**2, not with ^")

    _backward = _children = _prev = _op = property(_private_hook, _private_hook)
