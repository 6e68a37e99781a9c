"""Each operation by its definition, in mpmath. Nothing here comes from the op table."""

import operator

from mpmath import mp


def _erfc(x):
    return mp.erfc(max(min(x, 1e4), -1e4))  # Far beyond float64's range, and mpmath's patience.


def _dot(*terms):
    n = len(terms) // 2
    return mp.fdot(terms[:n], terms[n : 2 * n]) + sum(terms[2 * n :])


def _logsumexp(*xs):
    return max(xs) + mp.log(mp.fsum(mp.exp(x - max(xs)) for x in xs))


def _trunc(x):
    return mp.sign(x) * mp.floor(abs(x))


_SAME_NAME = """sqrt exp expm1 log log10 log1p sin cos tan asin acos atan atan2 hypot sinh cosh
asinh acosh atanh digamma sign floor ceil"""
EXACT = {name: getattr(mp, name) for name in _SAME_NAME.split()} | {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "pow": mp.power,
    "sum": lambda *xs: mp.fsum(xs),
    "dot": _dot,
    "log2": lambda x: mp.log(x, 2),
    "logsumexp": _logsumexp,
    "tanh": lambda x: mp.expm1(2 * x) / (mp.exp(2 * x) + 1),
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "gelu": lambda x: x * _erfc(-x / mp.sqrt(2)) / 2,
    "erf": lambda x: mp.erf(max(min(x, 1e4), -1e4)),
    "erfc": _erfc,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "logaddexp": _logsumexp,
    "lgamma": lambda x: mp.loggamma(x).real,
    "norm": lambda *xs: mp.sqrt(mp.fdot(xs, xs)),
    "trunc": _trunc,
    "rint": mp.nint,
    "floordiv": lambda a, b: mp.floor(a / b),
    "mod": lambda a, b: a - b * mp.floor(a / b),
    "fmod": lambda a, b: a - b * _trunc(a / b),
    "abs": abs,
    "step": lambda x: mp.mpf(x > 0),
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x, slope: x if x > 0 else slope * x,
    "maximum": max,
    "minimum": min,
    "where": lambda c, a, b: a if c else b,
}
