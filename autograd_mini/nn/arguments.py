"""Checks on the numbers that configure a network, an optimiser or a training run."""

from math import inf
from numbers import Integral
from typing import Any

from autograd_mini.engine.coercion import real
from autograd_mini.engine.tracing import StandIn


def whole(name: str, given: Any, minimum: int = 1) -> int:
    number = None if isinstance(given, bool) else real(given)
    if number is None or not number.is_integer() or number < minimum:
        raise ValueError(f"{name} must be a whole number, at least {minimum}, but is {given!r}")
    return int(given if isinstance(given, Integral) else number)


def positive(name: str, given: Any) -> Any:
    number = _number(given)
    if number is None or not 0 < number < inf:
        raise ValueError(f"{name} must be a finite number above 0 but is {given!r}")
    return number


def non_negative(name: str, given: Any, below: float = inf) -> Any:
    number = _number(given)
    if number is None or not 0 <= number < below:
        limit = "finite" if below == inf else f"below {below:g}"
        raise ValueError(f"{name} must be a number, at least 0 and {limit}, but is {given!r}")
    return number


def _number(given: Any) -> Any:
    return given if isinstance(given, StandIn) else real(given)
