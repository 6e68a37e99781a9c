"""Floats that follow IEEE 754, where Python's own raise an error or turn complex."""

import math
import operator
from collections.abc import Callable, Sequence
from math import inf, nan


def _total(
    function: Callable[[float], float], otherwise: Callable[[float], float] = lambda x: nan
) -> Callable[[float], float]:
    def everywhere(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return otherwise(x)

    return everywhere


def _pole_at(pole: float) -> Callable[[float], float]:
    return lambda x: -inf if x == pole else nan


exp = _total(math.exp, lambda x: inf)
expm1 = _total(math.expm1, lambda x: inf)
cosh = _total(math.cosh, lambda x: inf)
sinh = _total(math.sinh, lambda x: math.copysign(inf, x))
log, log2, log10 = (_total(f, _pole_at(0)) for f in (math.log, math.log2, math.log10))
log1p = _total(math.log1p, _pole_at(-1))
sqrt, sin, cos, tan, asin, acos = map(
    _total, (math.sqrt, math.sin, math.cos, math.tan, math.asin, math.acos)
)
acosh = _total(math.acosh)
atanh = _total(math.atanh, lambda x: x * inf if abs(x) == 1 else nan)
lgamma = _total(math.lgamma, lambda x: inf)


def _whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return _total(lambda x: math.copysign(rounding(x), x), lambda x: x)


floor, ceil, trunc, rint = _whole(math.floor), _whole(math.ceil), _whole(math.trunc), _whole(round)


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(inf, b)


def fmod(a: float, b: float) -> float:
    return math.fmod(a, b) if b and math.isfinite(a) else nan


def power(x: float, y: float) -> float:
    try:
        return math.pow(x, y)
    except (ValueError, OverflowError):
        if x < 0 and y % 1:
            return nan
        return math.copysign(inf, x) if y % 2 == 1 else inf


def total(terms: Sequence[float]) -> float:
    """The sum, rounded once. It is never -0.0."""
    try:
        return math.fsum(terms) + 0.0
    except (ValueError, OverflowError):
        return sum(terms)


def weighted_sum(ws: Sequence[float], xs: Sequence[float], bias: float = 0.0) -> float:
    products = map(operator.mul, ws, xs)
    # A short plain sum is as good to 14 digits, and every neuron pays for this line.
    return sum(products, bias + 0.0) if len(ws) < 64 else total([bias, *products])


def dot(*terms: float) -> float:
    """Σ wᵢxᵢ of (w₁ … wₙ, x₁ … xₙ), plus a bias if one follows."""
    n = len(terms) // 2
    return weighted_sum(terms[:n], terms[n : 2 * n], *terms[2 * n :])
