"""The table of operations: each value and each derivative rule, written once.

Rules divide and raise to powers through `div` and `power`, which never raise, and they choose
with `pick`, never with `if`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from math import inf
from typing import Any

from autograd_mini.engine import ieee
from autograd_mini.engine.op import REALS, Op, define

TWO = (REALS, REALS)
POSITIVE = ((0.0, inf),)
UNIT = ((-1.0, 1.0),)


def pick(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, which also works on a condition that is being traced."""
    if type(condition) is bool or not hasattr(condition, "_record"):
        return a if condition else b
    return where(condition, a, b)


def _one_minus_square(x: Any) -> Any:
    # The first form loses its digits near ±1, and the second one's derivative near 0.
    return pick(abs(x) < 0.5, 1.0 - x * x, (1.0 - x) * (1.0 + x))


def _power_partials(x: Any, y: Any, out: Any) -> tuple[Any, Any]:
    by_base = y * power(x, y - 1.0)
    # y - 1 rounds away the digits of a small y.
    by_base = pick((abs(y) < 0.5) & (x != 0) & (abs(x) < inf), div(y * out, x), by_base)
    return pick((y == 0) & (x == 0), 0.0, by_base), pick((x == 0) & (y > 0), 0.0, out * log(x))


def _atan2_partials(y: Any, x: Any, out: Any) -> tuple[Any, Any]:
    radius = hypot(x, y)  # x² + y² would overflow long before the slopes vanish.
    return div(div(x, radius), radius), -div(div(y, radius), radius)


def _sigmoid(x: Any) -> Any:
    small = exp(-abs(x))
    return pick(x < 0, small, 1.0) / (1.0 + small)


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


def _tie_partials(a: Any, b: Any, out: Any) -> tuple[Any, Any]:
    share = pick(a == b, 0.5, 1.0)
    return share, share


def _not(condition: Any) -> Any:
    return condition == 0  # Unlike the opposite comparison, this is true for a NaN.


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


def _dot(*terms: float) -> float:
    """Σ wᵢxᵢ of (w₁ … wₙ, x₁ … xₙ), plus a bias if one follows."""
    n = len(terms) // 2
    return ieee.dot(terms[:n], terms[n : 2 * n], *terms[2 * n :])


def _dot_partials(*terms: Any) -> tuple[Any, ...]:
    n, has_bias = divmod(len(terms) - 1, 2)
    return terms[n : 2 * n] + terms[:n] + (1.0,) * has_bias


def _below_peak(xs: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The largest x, and exp(x - largest) for each x. The shift cancels, so it has no slope."""
    peak = detach(reduce(maximum, xs))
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


def _error_function(name: str, value: Callable[[float], float], sign: float) -> Op:
    height = sign * 2 / math.sqrt(math.pi)
    return define(name, value, lambda x, out: (height * gaussian(x, 1.0),),
                  textbook=lambda x, out: (height * exp(-(x * x)),))  # fmt: skip


def _stairs(name: str, value: Callable[..., Any], jump: Callable[..., Any], **details: Any) -> Op:
    """Constant between its jumps, so not even an infinite slope gets through it."""
    return define(name, value, lambda *seen: (0.0,) * (len(seen) - 1), kink=jump,
                  taken=lambda *seen: (False,) * (len(seen) - 1), **details)  # fmt: skip


def _condition(name: str, test: Callable[[float, float], Any], notation: str) -> Op:
    return define(name, lambda a, b: float(test(a, b)), lambda a, b, out: (0.0, 0.0),
                  domain=TWO, notation=notation, taken=lambda a, b, out: (False, False),
                  kink=operator.sub)  # fmt: skip


# fmt: off
# Leaves have no inputs; their op says what they stand for.
variable, constant, weight, bias = (
    define(role, float, lambda *out: (), domain=())
    for role in ("variable", "constant", "weight", "bias"))

# Arithmetic
add: Op = define("add", operator.add, lambda a, b, out: (1.0, 1.0), domain=TWO, notation="{} + {}")
sub: Op = define("sub", operator.sub, lambda a, b, out: (1.0, -1.0), domain=TWO, notation="{} − {}")
mul: Op = define("mul", operator.mul, lambda a, b, out: (b, a), domain=TWO, notation="{}·{}")
div: Op = define("div", ieee.divide, lambda a, b, out: (div(1.0, b), -div(out, b)),
                 domain=TWO, notation="{} / {}")
neg: Op = define("neg", operator.neg, lambda x, out: (-1.0,), notation="−{}")
power: Op = define("pow", ieee.power, _power_partials, domain=(*POSITIVE, REALS), notation="{}^{}")
sqrt: Op = define("sqrt", ieee.sqrt, lambda x, out: (div(0.5, out + 0.0),),  # -0.0 + 0.0 is 0.0.
                  domain=POSITIVE, textbook=lambda x, out: (div(1.0, 2.0 * out),))
cbrt: Op = define("cbrt", math.cbrt, lambda x, out: (div(1.0, 3.0 * (out * out)),))
total: Op = define("sum", lambda *xs: ieee.total(xs), lambda *xs: (1.0,) * (len(xs) - 1),
                   domain=None)
dot: Op = define("dot", _dot, _dot_partials, domain=None)
identity: Op = define("identity", lambda x: x, lambda x, out: (1.0,), notation="{}")
detach: Op = define("detach", lambda x: x, lambda x, out: (0.0,), taken=lambda x, out: (False,))

# Exponentials and logarithms
exp: Op = define("exp", ieee.exp, lambda x, out: (out,))
expm1: Op = define("expm1", ieee.expm1, lambda x, out: (exp(x),))
log: Op = define("log", ieee.log, lambda x, out: (div(1.0, x),), domain=POSITIVE)
log2: Op = define("log2", ieee.log2, lambda x, out: (div(1 / math.log(2), x),), domain=POSITIVE)
log10: Op = define("log10", ieee.log10, lambda x, out: (div(1 / math.log(10), x),), domain=POSITIVE)
log1p: Op = define("log1p", ieee.log1p, lambda x, out: (div(1.0, 1.0 + x),), domain=((-1.0, inf),))
logsumexp: Op = define("logsumexp", _logsumexp, _logsumexp_partials, domain=None,
                       textbook=lambda *xs: [exp(x - xs[-1]) for x in xs[:-1]])
logaddexp: Op = define("logaddexp", lambda a, b: maximum(a, b) + log1p(exp(-abs(_gap(a, b)))),
                       lambda a, b, out: (sigmoid(_gap(a, b)), sigmoid(_gap(b, a))), domain=TWO)

# Trigonometry
sin: Op = define("sin", ieee.sin, lambda x, out: (cos(x),))
cos: Op = define("cos", ieee.cos, lambda x, out: (-sin(x),))
tan: Op = define("tan", ieee.tan, lambda x, out: (1.0 + out * out,))
asin: Op = define("asin", ieee.asin, lambda x, out: (div(1.0, sqrt(_one_minus_square(x))),),
                  domain=UNIT)
acos: Op = define("acos", ieee.acos, lambda x, out: (div(-1.0, sqrt(_one_minus_square(x))),),
                  domain=UNIT)
atan: Op = define("atan", math.atan, lambda x, out: (
    pick(abs(x) < 1e100, div(1.0, 1.0 + x * x), div(div(1.0, x), x)),))  # x² overflows.
atan2: Op = define("atan2", math.atan2, _atan2_partials, domain=TWO)
hypot: Op = define("hypot", math.hypot, _direction, domain=TWO, kink=math.hypot, textbook=_parts)
norm: Op = define("norm", _norm, _direction, domain=None, kink=math.hypot, textbook=_parts)
sinh: Op = define("sinh", ieee.sinh, lambda x, out: (cosh(x),))
cosh: Op = define("cosh", ieee.cosh, lambda x, out: (sinh(x),))
asinh: Op = define("asinh", math.asinh, lambda x, out: (div(1.0, hypot(1.0, x)),))
acosh: Op = define("acosh", ieee.acosh, lambda x, out: (div(1.0, sqrt(x - 1.0) * sqrt(x + 1.0)),),
                   domain=((1.0, inf),))
atanh: Op = define("atanh", ieee.atanh, lambda x, out: (div(1.0, _one_minus_square(x)),),
                   domain=UNIT)

# Smooth steps. σ(1 - σ) and 1 - tanh² lose every digit in the tails, and σ(1 - σ)'s slope near 0.
tanh: Op = define("tanh", math.tanh, lambda x, out: (4.0 * sigmoid_slope(2.0 * x),),
                  textbook=lambda x, out: (1.0 - out * out,))
sigmoid: Op = define("sigmoid", _sigmoid, lambda x, out: (sigmoid_slope(x),),
                     notation="σ({})", textbook=lambda x, out: (out * (1.0 - out),))
sigmoid_slope: Op = define("sigmoid_slope", _sigmoid_slope, lambda x, out: (-out * tanh(0.5 * x),))
softplus: Op = define("softplus", lambda x: relu(x) + log1p(exp(-abs(x))),
                      lambda x, out: (sigmoid(x),))
gelu: Op = define("gelu", lambda x: pick(x == -inf, -0.0, x * normal_cdf(x)), _gelu_partials)
erf, erfc = _error_function("erf", math.erf, 1.0), _error_function("erfc", math.erfc, -1.0)

# Kinks and branches. A NaN takes every branch, so that it is never hidden.
absolute: Op = define("abs", abs, lambda x, out: (pick(x > 0, 1.0, pick(x < 0, -1.0, 0.0)),),
                      notation="|{}|", kink=lambda x: x)
step: Op = define("step", lambda x: pick(x > 0, 1.0, pick(x <= 0, 0.0, x)), lambda x, out: (0.0,),
                  kink=lambda x: x)
relu: Op = define("relu", lambda x: pick(x <= 0, 0.0, x), lambda x, out: (1.0,),
                  taken=lambda x, out: (out != 0,), kink=lambda x: x)
leaky_relu: Op = define("leaky_relu", lambda x, slope: pick(x > 0, x, slope * x),
                        lambda x, slope, out: (pick(x > 0, 1.0, slope), pick(x > 0, 0.0, x)),
                        domain=TWO, kink=lambda x, slope: x)
maximum: Op = define("maximum", lambda a, b: pick((a > b) | (a != a), a, b), _tie_partials,
                     domain=TWO, taken=lambda a, b, out: (_not(a < b), _not(b < a)),
                     kink=operator.sub)
minimum: Op = define("minimum", lambda a, b: pick((a < b) | (a != a), a, b), _tie_partials,
                     domain=TWO, taken=lambda a, b, out: (_not(a > b), _not(b > a)),
                     kink=operator.sub)
where: Op = define("where", lambda c, a, b: a if c else b, lambda c, a, b, out: (0.0, 1.0, 1.0),
                   domain=(REALS,) * 3, taken=lambda c, a, b, out: (False, c != 0, c == 0),
                   kink=lambda c, a, b: c)

# Whole numbers and remainders. rint rounds a half to the even side, as Python's round does.
sign: Op = _stairs("sign", lambda x: pick(x > 0, 1.0, pick(x < 0, -1.0, abs(x))), lambda x: x)
floor: Op = _stairs("floor", ieee.floor, lambda x: x - rint(x))
ceil: Op = _stairs("ceil", ieee.ceil, lambda x: x - rint(x))
trunc: Op = _stairs("trunc", ieee.trunc, lambda x: abs(x) - maximum(rint(abs(x)), 1.0))
rint: Op = _stairs("rint", ieee.rint, lambda x: abs(x - rint(x)) - 0.5)
floordiv: Op = _stairs("floordiv", _floordiv, domain=TWO,  # Past 2⁵⁰, each float is a jump.
                       jump=lambda a, b: pick(abs(a) < 2.0**50 * abs(b), fmod(a, b), 0.0))
mod: Op = define("mod", _mod, lambda a, b, out: (1.0, -floordiv(a, b)), domain=TWO, kink=ieee.fmod)
fmod: Op = define("fmod", ieee.fmod, lambda a, b, out: (1.0, -rint(div(a - out, b))), domain=TWO,
                  kink=ieee.fmod)

# Conditions are 1 or 0. Only a trace records them; elsewhere a comparison is a Python bool.
less = _condition("less", operator.lt, "{} < {}")
less_equal = _condition("less_equal", operator.le, "{} ≤ {}")
equal = _condition("equal", operator.eq, "{} = {}")
not_equal = _condition("not_equal", operator.ne, "{} ≠ {}")
both = _condition("and", lambda a, b: bool(a and b), "{} and {}")
either = _condition("or", lambda a, b: bool(a or b), "{} or {}")
CONDITIONS = (less, less_equal, equal, not_equal, both, either)
# fmt: on
