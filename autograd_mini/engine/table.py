"""The table of operations: each value and each derivative rule, written once.

A rule gets the inputs and the result, and returns the slope by each input. It is plain arithmetic,
so the same line runs on floats, on Values, on arrays and in the compiler. For that it divides with
`div`, which never raises, and chooses with `pick`, never with `if`.

A few of these rules lose digits far from 0. `careful.py` gives those a second form.
"""

import math
import operator
from collections.abc import Callable
from math import inf
from typing import Any

from autograd_mini.engine import ieee
from autograd_mini.engine.op import POSITIVE, REALS, TWO, UNIT, Op, define, define_flat

# fmt: off
# Arithmetic
add: Op = define("add", operator.add, lambda a, b, out: (1.0, 1.0), domain=TWO, notation="{} + {}")
sub: Op = define("sub", operator.sub, lambda a, b, out: (1.0, -1.0), domain=TWO, notation="{} − {}")
mul: Op = define("mul", operator.mul, lambda a, b, out: (b, a), domain=TWO, notation="{}·{}")
div: Op = define("div", ieee.divide, lambda a, b, out: (div(1.0, b), -div(out, b)),
                 domain=TWO, notation="{} / {}")
neg: Op = define("neg", operator.neg, lambda x, out: (-1.0,), notation="−{}")
power: Op = define("pow", ieee.power, lambda x, y, out: (y * power(x, y - 1.0), out * log(x)),
                   domain=(*POSITIVE, REALS), notation="{}^{}")
sqrt: Op = define("sqrt", ieee.sqrt, lambda x, out: (div(1.0, 2.0 * out),), domain=POSITIVE)
cbrt: Op = define("cbrt", math.cbrt, lambda x, out: (div(1.0, 3.0 * (out * out)),))
identity: Op = define("identity", lambda x: x, lambda x, out: (1.0,), notation="{}")

# Exponentials and logarithms
exp: Op = define("exp", ieee.exp, lambda x, out: (out,))
expm1: Op = define("expm1", ieee.expm1, lambda x, out: (exp(x),))
log: Op = define("log", ieee.log, lambda x, out: (div(1.0, x),), domain=POSITIVE)
log2: Op = define("log2", ieee.log2, lambda x, out: (div(1 / math.log(2), x),), domain=POSITIVE)
log10: Op = define("log10", ieee.log10, lambda x, out: (div(1 / math.log(10), x),), domain=POSITIVE)
log1p: Op = define("log1p", ieee.log1p, lambda x, out: (div(1.0, 1.0 + x),), domain=((-1.0, inf),))

# Smooth steps
tanh: Op = define("tanh", math.tanh, lambda x, out: (1.0 - out * out,))
sigmoid: Op = define("sigmoid", lambda x: pick(x < 0, e := exp(-abs(x)), 1.0) / (1.0 + e),
                     lambda x, out: (out * (1.0 - out),), notation="σ({})")
softplus: Op = define("softplus", lambda x: relu(x) + log1p(exp(-abs(x))),
                      lambda x, out: (sigmoid(x),))
erf: Op = define("erf", math.erf, lambda x, out: (2 / math.sqrt(math.pi) * exp(-(x * x)),))
erfc: Op = define("erfc", math.erfc, lambda x, out: (-2 / math.sqrt(math.pi) * exp(-(x * x)),))

# Branches. Where relu is off, its slope is 0. But multiplying by 0 would not stop an infinity or a
# NaN that comes from behind. So `taken` says whether the gradient goes to each input at all.
# A NaN takes every branch, so that it is never hidden. `kink` is 0 where the slope jumps.
relu: Op = define("relu", lambda x: pick(x <= 0, 0.0, x), lambda x, out: (1.0,),
                  taken=lambda x, out: (out != 0,), kink=lambda x: x)
leaky_relu: Op = define("leaky_relu", lambda x, slope: pick(x > 0, x, slope * x),
                        lambda x, slope, out: (pick(x > 0, 1.0, slope), pick(x > 0, 0.0, x)),
                        domain=TWO, kink=lambda x, slope: x)
absolute: Op = define("abs", abs, lambda x, out: (pick(x > 0, 1.0, pick(x < 0, -1.0, 0.0)),),
                      notation="|{}|", kink=lambda x: x)
step: Op = define("step", lambda x: pick(x > 0, 1.0, pick(x <= 0, 0.0, x)), lambda x, out: (0.0,),
                  kink=lambda x: x)
maximum: Op = define("maximum", lambda a, b: pick((a > b) | (a != a), a, b),
                     lambda a, b, out: (pick(a == b, 0.5, 1.0),) * 2, domain=TWO,
                     taken=lambda a, b, out: ((a < b) == 0, (b < a) == 0), kink=operator.sub)
minimum: Op = define("minimum", lambda a, b: pick((a < b) | (a != a), a, b),
                     lambda a, b, out: (pick(a == b, 0.5, 1.0),) * 2, domain=TWO,
                     taken=lambda a, b, out: ((a > b) == 0, (b > a) == 0), kink=operator.sub)
where: Op = define("where", lambda c, a, b: a if c else b, lambda c, a, b, out: (0.0, 1.0, 1.0),
                   domain=(REALS,) * 3, taken=lambda c, a, b, out: (False, c != 0, c == 0),
                   kink=lambda c, a, b: c)
detach: Op = define_flat("detach", lambda x: x)

# Trigonometry
sin: Op = define("sin", ieee.sin, lambda x, out: (cos(x),))
cos: Op = define("cos", ieee.cos, lambda x, out: (-sin(x),))
tan: Op = define("tan", ieee.tan, lambda x, out: (1.0 + out * out,))
asin: Op = define("asin", ieee.asin, lambda x, out: (div(1.0, sqrt(1.0 - x * x)),), domain=UNIT)
acos: Op = define("acos", ieee.acos, lambda x, out: (div(-1.0, sqrt(1.0 - x * x)),), domain=UNIT)
atan: Op = define("atan", math.atan, lambda x, out: (div(1.0, 1.0 + x * x),))
atan2: Op = define("atan2", math.atan2,
                   lambda y, x, out: (div(x, x * x + y * y), -div(y, x * x + y * y)), domain=TWO)
hypot: Op = define("hypot", math.hypot,
                   lambda x, y, out: [pick(out == 0, 0.0, div(side, out)) for side in (x, y)],
                   domain=TWO, kink=math.hypot)
sinh: Op = define("sinh", ieee.sinh, lambda x, out: (cosh(x),))
cosh: Op = define("cosh", ieee.cosh, lambda x, out: (sinh(x),))
asinh: Op = define("asinh", math.asinh, lambda x, out: (div(1.0, hypot(1.0, x)),))
acosh: Op = define("acosh", ieee.acosh, lambda x, out: (div(1.0, sqrt(x - 1.0) * sqrt(x + 1.0)),),
                   domain=((1.0, inf),))
atanh: Op = define("atanh", ieee.atanh, lambda x, out: (div(1.0, 1.0 - x * x),), domain=UNIT)

# Any number of inputs. A neuron is one `dot`, of (w₁ … wₙ, x₁ … xₙ) and perhaps a bias.
total: Op = define("sum", lambda *xs: ieee.total(xs), lambda *xs: (1.0,) * (len(xs) - 1),
                   domain=None)


def _dot_partials(*terms: Any) -> tuple[Any, ...]:
    n, has_bias = divmod(len(terms) - 1, 2)
    return terms[n : 2 * n] + terms[:n] + (1.0,) * has_bias


dot: Op = define("dot", ieee.dot, _dot_partials, domain=None)

# Whole numbers. rint rounds a half to the even side, as Python's round does.
sign: Op = define_flat("sign", lambda x: pick(x > 0, 1.0, pick(x < 0, -1.0, abs(x))),
                       kink=lambda x: x)
floor: Op = define_flat("floor", ieee.floor, kink=lambda x: x - rint(x))
ceil: Op = define_flat("ceil", ieee.ceil, kink=lambda x: x - rint(x))
trunc: Op = define_flat("trunc", ieee.trunc, kink=lambda x: abs(x) - maximum(rint(abs(x)), 1.0))
rint: Op = define_flat("rint", ieee.rint, kink=lambda x: abs(x - rint(x)) - 0.5)

# Leaves have no inputs; their op says what they stand for.
variable, constant, weight, bias = (
    define(role, float, lambda *out: (), domain=())
    for role in ("variable", "constant", "weight", "bias"))


def _condition(name: str, test: Callable[[float, float], Any], notation: str) -> Op:
    return define_flat(name, lambda a, b: float(test(a, b)), domain=TWO, notation=notation,
                       kink=operator.sub)


# Conditions are 1 or 0. Only the compiler records them; elsewhere a comparison is a Python bool.
less = _condition("less", operator.lt, "{} < {}")
less_equal = _condition("less_equal", operator.le, "{} ≤ {}")
equal = _condition("equal", operator.eq, "{} = {}")
not_equal = _condition("not_equal", operator.ne, "{} ≠ {}")
both = _condition("and", lambda a, b: bool(a and b), "{} and {}")
either = _condition("or", lambda a, b: bool(a or b), "{} or {}")
CONDITIONS = (less, less_equal, equal, not_equal, both, either)
# fmt: on


def pick(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, which also works on a condition that is not known yet."""
    if type(condition) is bool or not hasattr(condition, "_record"):
        return a if condition else b
    return where(condition, a, b)
