"""The elementary functions that are used most, on whole vectors, to within 4 ulp.

LLVM would call libm once for each lane.
"""

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import inf, nan

from autograd_mini.jit.llvm.ir import FLOAT, INT, Operand, Reg, Variable

_ROUNDER = 1.5 * 2**52  # Adding this rounds to an integer, which then sits in the low bits.
_LN2_HIGH = round(math.log(2) * 2**32) / 2**32  # Short, so that n times it is exact.
_LN2_LOW = -4.2009150726810846e-11  # The rest of log 2.
_SQRT_HALF_BITS = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))[0]
_EXP_SERIES = [1 / math.factorial(k) for k in range(2, 14)]
_LOG_SERIES = [2 / k for k in range(3, 23, 2)]
_SINE_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)]
_COSINE_SERIES = [(-1) ** k / math.factorial(2 * k) for k in range(2, 9)]
# These add up to π/2. The first three are short, so that n times each is exact.
_HALF_PI = [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32]
# erf(x)/x − 1 in powers of x².
_ERF_SERIES = [0.1283791670955126] + [
    2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(1, 13)
]
# (1 + 2a)·exp(a²)·erfc(a) − 1 in powers of q = (a − 4)/(a + 4): mpmath.chebyfit on [-1, 0.75].
_ERFC_SERIES = [
    0.2329951186255525, -0.1396211168405629, 0.01537965210262074,
    0.06809705425473732, -0.10103906603635213, 0.09373283499679412,
    -0.06633036581152939, 0.03716751556249286, -0.016197734059115006,
    0.005031969755895426, -0.00075777334141333, -0.00019925550755614952,
    0.000150622243948303, -2.4403169244974074e-05, -1.1224789135154701e-05,
    5.7178872846321855e-06, 3.0135049944875397e-07, -8.351619688696847e-07,
    6.270727157198311e-08, 1.1534943745754157e-07, -7.71541861441783e-09,
    -1.3670989863347383e-08, -1.8206098680308682e-09,
]  # fmt: skip


def fma(a: Reg, b: Operand, c: Operand) -> Reg:
    """a·b + c, fused where the CPU can."""
    return a.function.intrinsic("fmuladd", a, b, c)


def _polynomial(x: Reg, coefficients: Sequence[Operand]) -> Reg:
    """Estrin's scheme, whose chain of dependent steps is shorter than Horner's."""
    terms = list(coefficients)
    while True:
        pairs = [fma(x, terms[i + 1], terms[i]) for i in range(0, len(terms) - 1, 2)]
        terms = pairs + terms[2 * len(pairs) :]
        if len(terms) == 1:
            return pairs[0]
        x = x * x


def _power(exponent: Reg) -> Reg:
    """The float with this exponent in its low bits, and no fraction."""
    return (exponent << 52).convert("bitcast", FLOAT)


def _two_to(n: Reg) -> Reg:
    return _power((n + (_ROUNDER + 1023)).convert("bitcast", INT))


def _reduce(x: Reg, tail: Reg | None = None) -> tuple[Reg, Reg]:
    """n and p with exp(x + tail) = 2ⁿ(1 + p)."""
    n = fma(x, 1 / math.log(2), _ROUNDER) - _ROUNDER
    high = fma(n, -_LN2_HIGH, x)
    r = fma(n, -_LN2_LOW, high) if tail is None else high + fma(n, -_LN2_LOW, tail)
    return n, fma(r * r, _polynomial(r, _EXP_SERIES), r)


def _factors(n: Reg) -> tuple[Reg, Reg]:
    """Two of 2ⁿ, which itself may be out of range."""
    both = (n + (_ROUNDER + 2046)).convert("bitcast", INT)  # Their exponents, added up.
    first = both >> 1
    return _power(first), _power(both - first)


def exp(x: Reg) -> Reg:
    n, p = _reduce(x.at_least(-750.0).at_most(710.0))
    first, second = _factors(n)
    return fma(p, first, first) * second


def expm1(x: Reg) -> Reg:
    n, p = _reduce(x.at_least(-50.0).at_most(710.0))
    half = _two_to(n - 1.0)
    return (abs(x) < 1e-300).select(x, 2.0 * fma(half, p, half - 0.5))


def tanh(x: Reg) -> Reg:
    n, p = _reduce(2.0 * abs(x).at_most(20.0))
    scale = _two_to(n)
    grown = fma(scale, p, scale - 1.0)
    return x.function.intrinsic("copysign", grown / (grown + 2.0), x)


def log(x: Reg) -> Reg:
    is_tiny = x < 2.0**-1000
    bits = is_tiny.select(x * 2.0**100, x).convert("bitcast", INT)
    # x = 2ⁿ(1 + f) with 1 + f in [√½, √2); then log(1 + f) = 2·atanh(s) for s = f / (2 + f).
    shifted = bits + ((1023 << 52) - _SQRT_HALF_BITS)
    f = ((shifted & (2**52 - 1)) + _SQRT_HALF_BITS).convert("bitcast", FLOAT) - 1.0
    biased = ((shifted >> 52) | (1075 << 52)).convert("bitcast", FLOAT) - 2.0**52
    n = biased - is_tiny.select(1123.0, 1023.0)
    s = f / (2.0 + f)
    square = s * s
    small = fma(s, fma(square, _polynomial(square, _LOG_SERIES), -f), n * _LN2_LOW)
    result = (x < inf).select(fma(n, _LN2_HIGH, f + small), x)
    return (x > 0.0).select(result, x.equals(0.0).select(-inf, nan))


def log1p(x: Reg) -> Reg:
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded
    return x.equals(0.0).select(x, log(rounded) + (abs(lost) < 1.0).select(lost, 0.0))


def erfc(x: Reg) -> Reg:
    a = abs(x).at_most(28.0)
    high = (a.convert("bitcast", INT) & -(2**27)).convert("bitcast", FLOAT)  # Its square is exact.
    n, p = _reduce(-(high * high), tail=(high - a) * (high + a))
    q = (a - 4.0) / (a + 4.0)
    series = fma(q, _ERFC_SERIES[-1], _ERFC_SERIES[-2])
    for coefficient in reversed(_ERFC_SERIES[:-2]):
        series = fma(q, series, coefficient)
    first, second = _factors(n)
    upper = (1.0 + fma(p, series, p + series)) / fma(a, 2.0, 1.0) * first * second
    # Near 0, q has too few digits of a, and erf's own series is short.
    near_zero = fma(-x, _polynomial(x * x, _ERF_SERIES), 1.0 - x)
    return (a < 0.5).select(near_zero, (x < 0.0).select(2.0 - upper, upper))


def _sine(name: str, quarters: int, x: Reg) -> Reg:
    """Of x plus some quarter turns. Far from 0, π needs more digits, and libm has them."""
    function, turned = x.function, fma(x, 2 / math.pi, _ROUNDER)
    n, quadrant = turned - _ROUNDER, turned.convert("bitcast", INT) + quarters
    r = reduce(lambda rest, part: fma(n, -part, rest), _HALF_PI, x)
    square = r * r
    sine = fma(r * square, _polynomial(square, _SINE_SERIES), r)
    cosine = fma(square, fma(square, _polynomial(square, _COSINE_SERIES), -0.5), 1.0)
    size = (quadrant & 1).equals(0).select(x.equals(0.0).select(x, sine), cosine)
    signed = size.convert("bitcast", INT) ^ (quadrant >> 1 << 63)
    found, is_far = Variable(signed.convert("bitcast", FLOAT)), abs(x) >= 2.0**20
    with function.when(is_far.any()), function.loop(x.lanes) as i:
        exact = function.call(f"c_{name}", [x.lane(i)], FLOAT, is_pure=True)
        found.set((function.counting(x.lanes, 1).equals(i) & is_far).select(exact, found.get()))
    return found.get()


FUNCTIONS: dict[str, Callable[[Reg], Reg]] = {
    function.__name__: function for function in (exp, expm1, tanh, log, log1p, erfc)
} | {"sin": partial(_sine, "sin", 0), "cos": partial(_sine, "cos", 1)}
