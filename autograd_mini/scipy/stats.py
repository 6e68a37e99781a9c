"""Densities. Outside its support a log density is −∞, and its gradient is 0."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.stats
from scipy.special import betaln, gammaln, log_ndtr, ndtr, xlog1py, xlogy

from autograd_mini.arrays.flows import Array
from autograd_mini.arrays.operands import as_floats, numbers_of
from autograd_mini.engine.calls import RefusedError
from autograd_mini.engine.structure import values_in
from autograd_mini.scipy.linalg import cho_factor, solve_triangular
from autograd_mini.scipy.parameters import is_plain

__all__ = [
    "bernoulli", "beta", "binom", "expon", "gamma", "lognorm", "multivariate_normal", "norm",
    "poisson", "t",
]  # fmt: skip

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)
Formula = Callable[..., Array]


class Distribution:
    """One of SciPy's, some of whose methods take Values. Call it to fix its parameters."""

    def __init__(self, name: str, **methods: Formula) -> None:
        self._name, self._methods = name, methods
        for kind in {"logpdf", "logpmf"} & methods.keys():
            methods[kind.removeprefix("log")] = partial(_exp, methods[kind])

    def __call__(self, *parameters: Any, **named: Any) -> "Frozen":
        return Frozen(self, parameters, named)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        theirs = getattr(getattr(scipy.stats, self._name), name)
        return partial(self._evaluated, name) if callable(theirs) else theirs

    def _evaluated(self, method: str, *given: Any, **named: Any) -> Any:
        if method not in self._methods:
            self._refuse_values(method, (given, named))
        if is_plain(given, named) or method not in self._methods:
            return getattr(getattr(scipy.stats, self._name), method)(*given, **named)
        arrays = {key: _floats(x) for key, x in named.items()}
        with np.errstate(all="ignore"):
            result = self._methods[method](*map(_floats, given), **arrays)
        return result if np.ndim(result) else as_floats(result)[()]

    def _refuse_values(self, method: str, given: object) -> None:
        if values := values_in(given):
            raise RefusedError(
                f"{self._name}.{method} has no derivatives, unlike {', '.join(self._methods)}; "
                "write it with those or with scipy.special, or pass ag.plain numbers",
                values,
            )


class Frozen:
    def __init__(self, family: Distribution, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        self._family, self._given, self._named = family, given, named

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._family._methods:
            return lambda x: self._family._evaluated(name, x, *self._given, **self._named)
        self._family._refuse_values(name, (self._given, self._named))
        theirs = getattr(scipy.stats, self._family._name)
        return getattr(theirs(*self._given, **self._named), name)


def _floats(x: Any) -> Array:
    return x if x is None else as_floats(x)


def _density(z: Array, scale: Array, log: Array, is_outside: Array, is_valid: Array) -> Array:
    """From the log density of z = (x − loc) / scale."""
    is_valid = is_valid & (scale > 0)
    is_outside = (is_outside | np.isinf(z) | (log == -np.inf)) & is_valid
    return np.where(is_outside, -np.inf, log - np.log(scale)) * _or_nan(is_valid)


def _mass(k: Array, log: Array, most: Array, is_valid: Array) -> Array:
    is_outside = (k < 0) | (k > most) | (np.floor(k) < k) | np.isinf(k)
    return np.where(is_outside & is_valid, -np.inf, log) * _or_nan(is_valid)


def _or_nan(is_valid: Array) -> Array:
    """A factor, so that the gradient is NaN too."""
    return np.where(is_valid, 1.0, np.nan)


def _exp(log: Formula, *given: Any, **named: Any) -> Array:
    return np.exp(log(*given, **named))


def _bell(z: Array) -> Array:
    return -0.5 * z * z - _LOG_ROOT_TAU


def _norm(x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    z = (x - loc) / scale
    return _density(z, scale, _bell(z), False, True)


def _t(x: Array, df: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    z = (x - loc) / scale
    log = -betaln(df / 2, 0.5) - 0.5 * np.log(df) - (df + 1) / 2 * np.log1p(z * z / df)
    return _density(z, scale, np.where(np.isinf(df), _bell(z), log), False, df > 0)


def _lognorm(x: Array, s: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    z = (x - loc) / scale
    return _density(z, scale, _bell(np.log(z) / s) - np.log(s) - np.log(z), z <= 0, s > 0)


def _expon(x: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    z = (x - loc) / scale
    return _density(z, scale, -z, z < 0, True)


def _gamma(x: Array, a: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    z = (x - loc) / scale
    return _density(z, scale, xlogy(a - 1, z) - z - gammaln(a), z < 0, a > 0)


def _beta(x: Array, a: Array, b: Array, loc: Array = 0.0, scale: Array = 1.0) -> Array:
    z = (x - loc) / scale
    log = xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b)
    return _density(z, scale, log, (z < 0) | (z > 1), (a > 0) & (b > 0))


def _poisson(k: Array, mu: Array, loc: Array = 0.0) -> Array:
    k = k - loc
    return _mass(k, xlogy(k, mu) - mu - gammaln(k + 1), np.inf, mu >= 0)


def _binom(k: Array, n: Array, p: Array, loc: Array = 0.0) -> Array:
    k = k - loc
    log = xlogy(k, p) + xlog1py(n - k, -p) - np.log1p(n) - betaln(n - k + 1, k + 1)
    return _mass(k, log, n, (n >= 0) & (np.floor(n) == n) & (p >= 0) & (p <= 1))


def _bernoulli(k: Array, p: Array, loc: Array = 0.0) -> Array:
    k = k - loc
    return _mass(k, xlogy(k, p) + xlog1py(1 - k, -p), 1, (p >= 0) & (p <= 1))


def _below(share: Formula, x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Array:
    z = (x - loc) / scale
    # At an infinite x, the slope by the scale would be 0 × ∞.
    return np.where(np.isinf(x), share(numbers_of(z)), share(z)) * _or_nan(scale > 0)


def _multivariate(x: Any, mean: Any = None, cov: Any = 1.0, allow_singular: bool = False) -> Array:
    cov = as_floats(cov)
    size = mean.size if mean is not None else len(cov) if cov.ndim else 1
    cov = cov if cov.ndim == 2 else cov * np.eye(size)
    rows = x if x.ndim > 1 else x.reshape((-1, 1) if size == 1 else (1, -1))
    if cov.shape != (size, size) or rows.shape[-1] not in (1, size):
        raise ValueError(f"with {size} dimensions, x cannot be {x.shape} and cov {cov.shape}")
    rows = rows - (np.zeros(size) if mean is None else np.ravel(mean))
    factor, _ = cho_factor(cov, lower=True)
    z = solve_triangular(factor, rows.reshape(-1, size).T, lower=True)
    log = np.sum(_bell(z), 0) - np.sum(np.log(np.diagonal(factor)))
    return np.squeeze(log.reshape(rows.shape[:-1]))


norm = Distribution(
    "norm", logpdf=_norm, cdf=partial(_below, ndtr), logcdf=partial(_below, log_ndtr)
)
t = Distribution("t", logpdf=_t)
lognorm = Distribution("lognorm", logpdf=_lognorm)
expon = Distribution("expon", logpdf=_expon)
gamma = Distribution("gamma", logpdf=_gamma)
beta = Distribution("beta", logpdf=_beta)
multivariate_normal = Distribution("multivariate_normal", logpdf=_multivariate)
poisson = Distribution("poisson", logpmf=_poisson)
binom = Distribution("binom", logpmf=_binom)
bernoulli = Distribution("bernoulli", logpmf=_bernoulli)
