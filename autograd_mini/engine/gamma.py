"""log |Γ| and all its derivatives: the table's entries whose values need a series.

Each moves x up with Γ(x + 1) = x·Γ(x) until Stirling's series holds, and mirrors a negative x with
Γ(x)·Γ(1 − x) = π / sin πx.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import factorial, inf, nan, pi
from typing import Any

from autograd_mini.engine import ieee
from autograd_mini.engine.op import Op, define
from autograd_mini.engine.table import div, log1p, pick, power, rint, tan, total

# B₂, B₄, … B₁₆, which make Stirling's series exact to rounding from STIRLING_FROM on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
STIRLING_FROM = 10
_EULER = 0.5772156649015329
_DIGAMMA_ZERO, _ITS_NEXT_DIGITS = 1.4616321449683622, 9.549995429965697e-17


def polynomial(coefficients: Sequence[float], x: Any) -> Any:
    """c₀ + c₁x + c₂x² + …"""
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


@cache
def _stirling_terms(order: int) -> list[float]:
    """The coefficients of Stirling's series for ψ⁽ⁿ⁾, where order −1 is lgamma."""
    return [
        b * (factorial(2 * k + order - 1) / factorial(2 * k)) for k, b in enumerate(BERNOULLI, 1)
    ]


def _inverse_powers(order: int, x: Any) -> Any:
    """order! · Σ 1 / (x + k)^(order + 1) over k = 0, 1, …, for x ≥ 0."""
    steps = STIRLING_FROM + order
    near = total(*[power(x + k, -order - 1.0) for k in range(steps)])
    far = x + steps
    small = 1.0 / (far * far)
    tail = small * polynomial(_stirling_terms(order), small)
    series = factorial(order - 1) * (1.0 + 0.5 * order / far) + tail
    return float(factorial(order)) * near + series * power(far, float(-order))


def _cot_pi(x: Any) -> Any:
    """cot πx, with π's rounding kept away from its poles and its zeros."""
    r = x - rint(x)
    return pick(abs(r) < 0.25, div(1.0, tan(pi * r)), tan(pi * (pick(r < 0, -0.5, 0.5) - r)))


@cache
def _cot_derivative(order: int) -> list[float]:
    """A derivative of cot as a polynomial in cot, from cot′ = −1 − cot²."""
    if not order:
        return [0.0, 1.0]
    slope = [k * c for k, c in enumerate(_cot_derivative(order - 1))][1:]
    return [-a - b for a, b in zip([*slope, 0.0, 0.0], [0.0, 0.0, *slope], strict=True)]


def _mirrored(order: int, x: Any, at_mirror: Any) -> Any:
    """ψ⁽ⁿ⁾(x) from ψ⁽ⁿ⁾(1 − x)."""
    poles = pi ** (order + 1) * polynomial(_cot_derivative(order), _cot_pi(x))
    if order % 2:
        return pick(x == -inf, nan, -at_mirror - poles)
    return pick(x == rint(x), nan, at_mirror - poles)  # The two sides of a pole disagree.


def digamma_rise(start: Any, step: Any, end: Any) -> Any:
    """ψ(end) − ψ(start), both positive and `step` apart, term by term so that nothing cancels."""
    # After a long step, the second form's own slope would cancel.
    near = [pick(step > start, div(1.0, start) - div(1.0, end), div(div(step, end), start))]
    near += [div(div(step, end + k), start + k) for k in range(1, STIRLING_FROM)]
    start, end = start + STIRLING_FROM, end + STIRLING_FROM
    u, v = div(1.0, start), div(1.0, end)
    # The series p(u²) − p(v²) is (u² − v²)·slope, and Horner's scheme gives that slope.
    slope = height = 0.0
    for term in reversed(_stirling_terms(0)):
        height = height * (v * v) + term
        slope = slope * (u * u) + height
    return total(*near, log1p(step * u), step * v * u * (0.5 + (u + v) * slope))


def stirling_error(x: Any) -> Any:
    """lgamma(x) − ((x − ½)·log x − x + ½·log 2π), from STIRLING_FROM on."""
    return div(polynomial(_stirling_terms(-1), div(1.0, x * x)), x)


def _digamma(x: Any) -> Any:
    y = pick(x < 0, 1.0 - x, x)
    from_zero = digamma_rise(_DIGAMMA_ZERO, y - _DIGAMMA_ZERO - _ITS_NEXT_DIGITS, y)
    psi = pick(y == inf, inf, from_zero)
    return pick(x < 0, _mirrored(0, x, psi), psi)


def _polygamma(order: int, x: Any) -> Any:
    psi = (-1.0) ** (order + 1) * _inverse_powers(order, pick(x < 0, 1.0 - x, x))
    return pick(x < 0, _mirrored(order, x, psi), psi)


@cache
def _series_about_two() -> list[float]:
    terms = [_polygamma(k - 1, 2.0) / factorial(k) for k in range(2, 28)]
    return [0.0, 1.0 - _EULER, *terms]


def _lgamma(x: float) -> float:
    # Compiled code calls C's lgamma. Python's own has few digits where the result is small.
    if not -8 < x < 5:
        return ieee.lgamma(x)
    whole = round(x)
    near_two: float = polynomial(_series_about_two(), x - whole)
    if whole > 2:
        return near_two + math.log(math.prod(x - k for k in range(1, whole - 1)))
    return near_two - ieee.log(abs(math.prod(x + k for k in range(2 - whole))))


@dataclass(eq=False, repr=False)
class _Polygamma(Op):
    order: int = 1

    def __reduce__(self) -> tuple[Any, ...]:
        return polygamma, (self.order,)


@cache
def polygamma(order: int) -> Op:
    """The order-th derivative of digamma. There is no last one, so each is made when needed."""
    if not order:
        return digamma
    value = partial(_polygamma, order)
    return _Polygamma(
        f"polygamma{order}", value, lambda x, out: (polygamma(order + 1)(x),), order=order
    )


lgamma: Op = define("lgamma", _lgamma, lambda x, out: (digamma(x),))
digamma: Op = define("digamma", _digamma, lambda x, out: (polygamma(1)(x),))
