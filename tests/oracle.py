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


def _ndtr(x):
    return _erfc(-x / mp.sqrt(2)) / 2


def _log_ndtr(x):
    if x < -1e4:  # The asymptotic series, whose next term is below 1e-100.
        series = mp.fsum(mp.fac2(2 * k - 1) / (-x * x) ** k for k in range(20))
        return -x * x / 2 + mp.log(series / -x / mp.sqrt(2 * mp.pi))
    return mp.log1p(-_ndtr(-x)) if x > 0 else mp.log(_ndtr(x))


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
    "sigmoid_slope": lambda x: 1 / (2 + 2 * mp.cosh(x)),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "gelu": lambda x: x * _ndtr(x),
    "erf": lambda x: mp.erf(max(min(x, 1e4), -1e4)),
    "erfc": _erfc,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "logaddexp": _logsumexp,
    "lgamma": lambda x: mp.loggamma(x).real,
    "norm": lambda *xs: mp.sqrt(mp.fdot(xs, xs)),
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "betaln": lambda a, b: (mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)).real,
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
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
