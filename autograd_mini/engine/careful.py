"""Rules and operations that take care over their digits, in the tails and at special points.

`refine` gives an op of the table a second form of its rule. The first stays as its `textbook` form,
which pictures show, and the tests check that the two agree.
"""

import math
from collections.abc import Sequence
from functools import reduce
from math import inf
from typing import Any

from autograd_mini.engine import ieee, table
from autograd_mini.engine.op import TWO, Op, Rule, define, define_flat
from autograd_mini.engine.table import (
    detach,
    div,
    dot,
    erfc,
    exp,
    floor,
    hypot,
    log,
    log1p,
    maximum,
    pick,
    power,
    rint,
    sigmoid,
    sqrt,
    tanh,
    total,
)


def refine(op: Op, partials: Rule) -> None:
    op.textbook, op.partials = op.partials, partials


# Powers and angles


def _power_partials(x: Any, y: Any, out: Any) -> tuple[Any, Any]:
    by_base = y * power(x, y - 1.0)
    # y - 1 rounds away the digits of a small y.
    by_base = pick((x != 0) & (abs(x) < inf) & (abs(y) < 0.5), div(y * out, x), by_base)
    return pick((y == 0) & (x == 0), 0.0, by_base), pick((x == 0) & (y > 0), 0.0, out * log(x))


def _one_minus_square(x: Any) -> Any:
    # The first form loses its digits near ±1, and the second one's derivative near 0.
    return pick(abs(x) < 0.5, 1.0 - x * x, (1.0 - x) * (1.0 + x))


def _atan_partials(x: Any, out: Any) -> tuple[Any]:
    return (pick(abs(x) < 1e100, div(1.0, 1.0 + x * x), div(div(1.0, x), x)),)  # x² overflows.


def _atan2_partials(y: Any, x: Any, out: Any) -> tuple[Any, Any]:
    radius = hypot(x, y)  # x² + y² would overflow long before the slopes vanish.
    return div(div(x, radius), radius), -div(div(y, radius), radius)


refine(power, _power_partials)
refine(sqrt, lambda x, out: (div(0.5, out + 0.0),))  # -0.0 + 0.0 is 0.0.
refine(table.asin, lambda x, out: (div(1.0, sqrt(_one_minus_square(x))),))
refine(table.acos, lambda x, out: (div(-1.0, sqrt(_one_minus_square(x))),))
refine(table.atanh, lambda x, out: (div(1.0, _one_minus_square(x)),))
refine(table.atan, _atan_partials)
refine(table.atan2, _atan2_partials)


# Smooth steps. σ(1 - σ) and 1 - tanh² lose every digit in the tails, and σ(1 - σ)'s slope near 0.


def _sigmoid_slope(x: Any) -> Any:
    small = exp(-abs(x))
    return small / ((1.0 + small) * (1.0 + small))


def split(x: Any) -> tuple[Any, Any]:
    """x as a head of 26 bits, whose products are exact, and the rest. It stops at 40."""
    x = pick(abs(x) > 40, 40.0, x)
    head = rint(x * 2.0**20) * 2.0**-20
    return head, x - head


def gaussian(x: Any, rate: float) -> Any:
    """exp(-rate·x²), where exp would magnify the rounding of a plain x² by x²."""
    head, rest = split(x)
    return exp(-rate * head * head) * exp(-rate * rest * (2.0 * head + rest))


def normal_cdf(x: Any) -> Any:
    return 0.5 * erfc(x * -math.sqrt(0.5))  # 1 + erf has no digits left in the lower tail.


def _gelu_partials(x: Any, out: Any) -> tuple[Any]:
    density = exp(-0.5 * x * x) * (1 / math.sqrt(math.tau))
    return (normal_cdf(x) + pick(abs(x) == inf, 0.0, x * density),)


sigmoid_slope: Op = define("sigmoid_slope", _sigmoid_slope, lambda x, out: (-out * tanh(0.5 * x),))
gelu: Op = define("gelu", lambda x: pick(x == -inf, -0.0, x * normal_cdf(x)), _gelu_partials)
refine(sigmoid, lambda x, out: (sigmoid_slope(x),))
refine(tanh, lambda x, out: (4.0 * sigmoid_slope(2.0 * x),))
refine(table.erf, lambda x, out: (2 / math.sqrt(math.pi) * gaussian(x, 1.0),))
refine(erfc, lambda x, out: (-2 / math.sqrt(math.pi) * gaussian(x, 1.0),))


# Lengths


def _norm(*xs: Any) -> Any:
    squares = dot(*xs, *xs)
    scale = pick(squares == inf, 2.0**-600, pick(squares < 1e-280, 2.0**600, 1.0))
    scaled = [x * scale for x in xs]
    return sqrt(dot(*scaled, *scaled)) / scale


def _parts(*xs_and_length: Any) -> list[Any]:
    *xs, length = xs_and_length
    return [pick(length == 0, 0.0, div(x, length)) for x in xs]


def _direction(*xs_and_length: Any) -> list[Any]:
    parts = _parts(*xs_and_length)
    # As in `shares`: the slope of a part near ±1 is in the others.
    others = [pick(abs(part) > 0.99, 0.0, part) for part in parts]
    most = sqrt(1.0 - dot(*others, *others))
    return [pick(part > 0.99, most, pick(part < -0.99, -most, part)) for part in parts]


norm: Op = define("norm", _norm, _direction, domain=None, kink=math.hypot, textbook=_parts)
refine(hypot, _direction)


# Sums of exponentials


def _below_peak(xs: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The largest x, and exp(x - largest) for each x. The shift cancels, so it has no slope."""
    peak = _peak(*xs)
    shift = pick(abs(peak) == inf, 0.0, peak)
    return peak, [exp(x - shift) for x in xs]


def _gap(a: Any, b: Any) -> Any:
    """a - b, where equal infinities are 0 apart."""
    return pick((a == b) & (abs(b) == inf), 0.0, a - b)


def _logsumexp(*xs: Any) -> Any:
    peak, terms = _below_peak(xs)
    # Keep the peak's own 1 apart, or it would swallow the small terms.
    ones = total(*[pick(term == 1, 1.0, 0.0) for term in terms])
    return peak + log1p(total(ones - 1.0, *[pick(term == 1, 0.0, term) for term in terms]))


def shares(xs: Sequence[Any]) -> list[Any]:
    """exp(xᵢ) / Σ exp(xⱼ) for each i."""
    _, terms = _below_peak(xs)
    scale = div(1.0, total(*terms))
    parts = [term * scale for term in terms]
    # The slope of a share near 1 cancels to nothing; that of "1 minus the rest" does not.
    most = 1.0 - total(*[pick(part > 0.75, 0.0, part) for part in parts])
    return [pick(part > 0.75, most, part) for part in parts]


def _logsumexp_partials(*xs_and_out: Any) -> list[Any]:
    *xs, out = xs_and_out
    # Infinities that tie share evenly. A NaN here would spoil a sum in which this term weighs 0.
    return shares([pick(abs(out) == inf, pick(x == out, 0.0, -inf), x) for x in xs])


def _peak(*xs: Any) -> Any:
    """On an array, one x stands for all the numbers along an axis, and `maximum` of it folds
    them."""
    return detach(xs[0]._fold(maximum) if hasattr(xs[0], "_fold") else reduce(maximum, xs))


# fmt: off
logsumexp: Op = define("logsumexp", _logsumexp, _logsumexp_partials, domain=None,
                       textbook=lambda *xs: [exp(x - xs[-1]) for x in xs[:-1]])
logaddexp: Op = define("logaddexp", lambda a, b: maximum(a, b) + log1p(exp(-abs(_gap(a, b)))),
                       lambda a, b, out: (sigmoid(_gap(a, b)), sigmoid(_gap(b, a))), domain=TWO)
# fmt: on


# Remainders


def _overshoots(remainder: Any, b: Any) -> Any:
    """C's remainder of a / b has the sign of a, and Python's that of b."""
    return ((remainder < 0) & (b > 0)) | ((remainder > 0) & (b < 0))


def _mod(a: Any, b: Any) -> Any:
    rest = fmod(a, b)
    return pick(rest == 0, pick(b < 0, -0.0, 0.0), pick(_overshoots(rest, b), rest + b, rest))


def _floordiv(a: Any, b: Any) -> Any:
    rest = fmod(a, b)  # floor(a / b) would make 1 // 0.1 ten, which does not go with 1 % 0.1.
    near = div(a - rest, b) - pick(_overshoots(rest, b), 1.0, 0.0)
    whole = floor(near) + pick(near - floor(near) > 0.5, 1.0, 0.0)
    return pick(b == 0, div(a, b), pick(near == 0, 0.0 * div(a, b), whole))


# fmt: off
floordiv: Op = define_flat("floordiv", _floordiv, domain=TWO,  # Past 2⁵⁰, each float is a jump.
                           kink=lambda a, b: pick(abs(a) < 2.0**50 * abs(b), fmod(a, b), 0.0))
mod: Op = define("mod", _mod, lambda a, b, out: (1.0, -floordiv(a, b)), domain=TWO, kink=ieee.fmod)
fmod: Op = define("fmod", ieee.fmod, lambda a, b, out: (1.0, -rint(div(a - out, b))), domain=TWO,
                  kink=ieee.fmod)
# fmt: on
