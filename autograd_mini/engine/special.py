"""Functions that NumPy and scipy.special know, on floats or Values, right in their tails.

Most are entries of the table, as a slope that came from their formulas would lose its digits.
"""

import math
from math import inf, pi
from typing import Any

from autograd_mini.engine.careful import fmod, gaussian, normal_cdf, split
from autograd_mini.engine.gamma import (
    STIRLING_FROM,
    digamma,
    digamma_rise,
    lgamma,
    polynomial,
    stirling_error,
)
from autograd_mini.engine.op import POSITIVE, REALS, Op, define
from autograd_mini.engine.table import atanh, div, exp, log, log1p, pick, power, rint, sin

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)
_ROOT_HALF, _ITS_NEXT_DIGITS = 47453133 / 2**26, -2.799544089368687e-09
_SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(14)]
_LOWER_TAIL = -4.0


def exp2(x: Any) -> Any:
    """2ˣ."""
    return power(2.0, x)


def sinc(x: Any) -> Any:
    """sin πx / πx, and 1 at 0."""
    whole, angle = rint(x), pi * x
    sine = sin(pi * (x - whole)) * pick(fmod(whole, 2.0) == 0, 1.0, -1.0)
    # The quotient's derivatives cancel near 0.
    return pick(abs(x) < 0.5, polynomial(_SINC_SERIES, angle * angle), div(sine / pi, x))


def logit(p: Any) -> Any:
    """log(p / (1 − p)), the inverse of sigmoid."""
    return pick(abs(p - 0.5) < 0.25, 2.0 * atanh(2.0 * p - 1.0), log(p) - log1p(-p))


def _density(x: Any) -> Any:
    return gaussian(x, 0.5) / math.sqrt(math.tau)


def _ndtr(x: Any) -> Any:
    # erfc magnifies the rounding of x·√½ by x², so put back what that lost.
    head, rest = split(x)
    lost = head * _ROOT_HALF - x * math.sqrt(0.5) + rest * _ROOT_HALF + x * _ITS_NEXT_DIGITS
    return normal_cdf(x) * pick((x < -1) & (x > -40), 1.0 - math.sqrt(2) * x * lost, 1.0)


def _tail_ratio(x: Any) -> Any:
    """φ(x) / Φ(x) in the lower tail, where both underflow: Laplace's continued fraction."""
    ratio = t = -pick(x < _LOWER_TAIL, x, _LOWER_TAIL)
    for k in range(44, 0, -1):
        ratio = t + k / ratio
    return ratio


def _log_ndtr(x: Any) -> Any:
    far = -0.5 * x * x - _LOG_ROOT_TAU - log(_tail_ratio(x))
    smaller = ndtr(-abs(x))
    return pick(x < _LOWER_TAIL, far, pick(x < 0, log(smaller), log1p(-smaller)))


def _log_ndtr_partials(x: Any, out: Any) -> tuple[Any]:
    return (pick(x < _LOWER_TAIL, _tail_ratio(x), div(_density(x), ndtr(x))),)


def _betaln(a: Any, b: Any) -> Any:
    # With Stirling's formula for each large argument, the huge terms cancel on paper.
    small, large = pick(a < b, a, b), pick(a < b, b, a)
    growth = log1p(div(small, large))
    shared = stirling_error(large) - stirling_error(a + b) - (large - 0.5) * growth
    one_large = lgamma(small) + small * (1.0 - log(a + b)) + shared
    own = stirling_error(small) + _LOG_ROOT_TAU - 0.5 * log(small)
    both_large = own - small * log1p(div(large, small)) + shared
    stirling = pick(small < STIRLING_FROM, one_large, both_large)
    is_far = (large >= STIRLING_FROM) & (a + b >= STIRLING_FROM)
    result = pick(is_far, stirling, lgamma(a) + lgamma(b) - lgamma(a + b))
    return pick((large == inf) & (small > 0), -inf, result)


def _betaln_slope(a: Any, b: Any) -> Any:
    return -pick((a > 0) & (a + b > 0), digamma_rise(a, b, a + b), digamma(a + b) - digamma(a))


def _times(name: str, logarithm: Op, pole: float) -> Op:
    """x·logarithm(y), which is 0 wherever x is."""

    def value(x: Any, y: Any) -> Any:
        return pick((x == 0) & (y == y), 0.0, x * logarithm(y))

    def partials(x: Any, y: Any, out: Any) -> tuple[Any, Any]:
        argument = y + -pole if pole else y
        return logarithm(y), pick((x == 0) & (argument == 0), 0.0, div(x, argument))

    return define(name, value, partials, domain=(REALS, (pole, inf)))


# fmt: off
ndtr: Op = define("ndtr", _ndtr, lambda x, out: (_density(x),),
                  textbook=lambda x, out: (exp(-(x * x) / 2.0) / math.sqrt(math.tau),))
log_ndtr: Op = define("log_ndtr", _log_ndtr, _log_ndtr_partials,
                      textbook=lambda x, out: (exp(-(x * x) / 2.0 - out) / math.sqrt(math.tau),))
betaln: Op = define("betaln", _betaln, lambda a, b, out: (_betaln_slope(a, b), _betaln_slope(b, a)),
                    domain=POSITIVE * 2,
                    textbook=lambda a, b, out: [digamma(x) - digamma(a + b) for x in (a, b)])
xlogy, xlog1py = _times("xlogy", log, 0.0), _times("xlog1py", log1p, -1.0)
# fmt: on
