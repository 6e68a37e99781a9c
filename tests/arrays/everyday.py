"""Calls that must work, and not only be right or refused. Each takes six numbers."""

import numpy as np
from scipy import special

T = np.array([0.0, 0.5, 1.5, 2.0, 4.0, 4.5])


def _matrix(x):
    return x[[0, 1, 2, 3, 4, 5, 2, 0, 3]].reshape(3, 3) + np.diag([0.0, 2, 1])


def _filled(x):
    out = np.zeros_like(x)
    out[0] = x[1]
    out[1:3] += x[4:]
    return np.exp(out)


# The name says what the call is. Those that begin with "mask" take a path for each outcome.
EVERYDAY = {
    "arithmetic": lambda x: (2**x - x / 3 + x**2) * np.float64(2) - np.arange(6) * x[0],
    "mixed": lambda x: np.exp(np.concatenate([[0.0], x])) + np.hypot(1.0, x[0]),
    "filled": _filled,
    "r_": lambda x: np.sin(np.r_[0.0, x, x[0]]),
    "functions": lambda x: [f(x) for f in (np.exp2, np.sinc, np.deg2rad, np.arcsinh, np.cbrt)],
    "rounding": lambda x: [np.round(x, 1) * x, np.trunc(x) * x, x % 0.4, *divmod(x, 0.4)],
    "interp": lambda x: np.interp(x[:3], [0, 0.5, 0.8], x[3:], left=x[0]),
    "extremes": lambda x: [x.max(), np.min(x.reshape(2, 3), 1), np.ptp(x), x.argmax(), x.argmin()],
    "sort": lambda x: [np.sort(x), np.argsort(x, kind="stable"), np.sort(x.reshape(3, 2), 0)],
    "median": lambda x: [np.median(x), np.median(x[:5]), np.percentile(x, [10, 75])],
    "where": lambda x: [np.where(x > 0.5, x**2, 0), np.select([x < 0, x < 1], [-x, x**3], 1)],
    "clip": lambda x: [np.clip(x, 0.4, x[5]), x.clip(min=0.1), np.maximum(x, 0.5), np.fmin(x, 0.7)],
    "conditions": lambda x: [x * ~(x > 0.5), np.any(x > 1.5), (x > 0).all(), np.sum(x > 0.5)],
    "isnan": lambda x: [np.isnan(x), np.isfinite(x), np.nan_to_num(x), np.isclose(x, 0.9)],
    "means": lambda x: [x.mean(), np.average(x, weights=T), np.average(T, weights=x**2)],
    "spread": lambda x: [x.var(), np.std(x, ddof=1), np.std(x.reshape(2, 3), 1, keepdims=True)],
    "nan sums": lambda x: [f(x) for f in (np.nansum, np.nanprod, np.nanmean, np.nancumsum)],
    "nan spread": lambda x: [f(x) for f in (np.nanvar, np.nanstd, np.nanmax, np.nanargmin)],
    "running": lambda x: [np.cumsum(x), x.cumprod(), np.maximum.accumulate(x), np.diff(x, 2)],
    "calculus": lambda x: [np.gradient(x, T), np.gradient(x), np.polyval(x, T), np.convolve(x, T)],
    "grid": lambda x: [np.linspace(x[0], x[1], 4), np.pad(x, (1, 2), constant_values=x[0])],
    "products": lambda x: [x @ T, x.reshape(2, 3) @ x[:3], np.outer(x, T), np.cross(x[:3], x[3:])],
    "einsum": lambda x: np.einsum("ij,kj,k->i", x.reshape(2, 3), x.reshape(2, 3), x[:2]),
    "stacks": lambda x: [np.ones((4, 2, 3)) @ x.reshape(1, 3, 2), np.einsum("ii", _matrix(x))],
    "cov": lambda x: [np.cov(x, T), np.corrcoef(x, T)],
    "norms": lambda x: [np.linalg.norm(x, p) for p in (None, 1, 3, np.inf)],
    "matrix norms": lambda x: [np.linalg.norm(_matrix(x), p) for p in ("fro", 1, -np.inf)],
    "solve": lambda x: [np.linalg.solve(_matrix(x), x[3:]), np.linalg.inv(_matrix(x))],
    "det": lambda x: [np.linalg.det(_matrix(x)), np.linalg.slogdet(_matrix(x))[1]],
    "block": lambda x: np.linalg.det(np.block([[x[0], x[2]], [1, x[4]]])),
    "like": lambda x: np.linalg.inv(np.array([[x[0], x[2]], [1, x[4]]], like=x)),
    "cholesky": lambda x: np.linalg.cholesky(np.outer(x[::2], x[::2]) + np.eye(3)),
    "gamma": lambda x: [f(x + 1) for f in (special.gammaln, special.digamma)],
    "betaln": lambda x: [special.betaln(x + 1, 2.5), special.xlogy(T, x + 1)],
    "logistic": lambda x: [special.expit(x), special.logit(x / 4 + 0.3)],
    "normal": lambda x: [f(x) for f in (special.erf, special.erfc, special.ndtr, special.log_ndtr)],
    "out": lambda x: np.divide(1, x, out=np.zeros_like(x), where=x > 0.5),
    "vectorize": lambda x: np.vectorize(lambda t: t * t)(x),
    "mask": lambda x: x[x > 0.5] ** 2,
    "mask of data": lambda x: T[x > 0.5] * x[0],
    "mask by place": lambda x: [x[np.argmax(x)], x[np.argsort(x, kind="stable")]],
    "mask of NaN": lambda x: [np.nanmedian(x), x[~np.isnan(x)]],
}  # fmt: skip
