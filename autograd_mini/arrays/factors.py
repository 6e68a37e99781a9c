"""LU factors, found once for all that a function and its gradient ask of one matrix.

NumPy factors a matrix anew for each solve, determinant and inverse. SciPy's LAPACK hands the
factors out, so where SciPy is installed we keep those of the last matrix. The results are the same
whichever matrix came before.
"""

import math
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from autograd_mini.arrays.flows import Floats

SIZES = range(48, 2049)  # Below these NumPy is as quick, and above them the copy is large.


class _Factors(NamedTuple):
    matrix: bytes
    lu: Floats
    pivots: Any


_last: list[_Factors] = []


@cache
def _lapack() -> Any:
    return find_spec("scipy") and import_module("scipy.linalg.lapack")


def _suits(a: Floats) -> bool:
    return a.ndim == 2 and len(a) in SIZES and len(a) == a.shape[1] and bool(_lapack())


def _factors(a: Floats) -> _Factors | None:
    """None if NumPy is to answer: for a stack, or a matrix that is singular or not finite."""
    if not _suits(a):
        return None
    a = np.ascontiguousarray(a, float)
    for known in _last[:]:
        if len(known.matrix) == a.nbytes and known.matrix.startswith(a.data):
            return known
    lu, pivots, failed = _lapack().dgetrf(a)
    if failed or not math.isfinite(np.vdot(lu.T, lu.T)):
        return None
    _last[:] = [found := _Factors(a.tobytes(), lu, pivots)]
    return found


def _or_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    def decorate(by_factors: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(a: Floats, *others: Floats) -> Any:
            fits = all(x.ndim == 2 and len(x) == len(a) and x.size for x in others)
            found = _factors(a) if fits else None
            return function(a, *others) if found is None else by_factors(found, *others)

        return call

    return decorate


def _solve_transposed(a: Floats, b: Floats) -> Any:
    return np.linalg.solve(a.swapaxes(-1, -2), b)


@_or_numpy(np.linalg.solve)
def solve(found: _Factors, b: Floats) -> Any:
    return np.ascontiguousarray(_lapack().dgetrs(found.lu, found.pivots, b)[0])


@_or_numpy(_solve_transposed)
def solve_transposed(found: _Factors, b: Floats) -> Any:
    return np.ascontiguousarray(_lapack().dgetrs(found.lu, found.pivots, b, trans=1)[0])


@_or_numpy(np.linalg.inv)
def inv(found: _Factors) -> Any:
    return np.ascontiguousarray(_lapack().dgetri(found.lu, found.pivots, 64 * len(found.lu))[0])


@wraps(np.linalg.inv)
def inv_of_lower(a: Floats) -> Any:
    """A lower triangle is a factor already."""
    if not _suits(a):
        return np.linalg.inv(a)
    inverse, failed = _lapack().dtrtri(a.T)
    return np.linalg.inv(a) if failed else inverse.T


@_or_numpy(np.linalg.slogdet)
def slogdet(found: _Factors) -> Any:
    diagonal, swaps = found.lu.diagonal(), found.pivots != np.arange(len(found.lu))
    flips = np.count_nonzero(swaps) + np.count_nonzero(diagonal < 0)
    return np.float64(-1.0 if flips % 2 else 1.0), np.log(abs(diagonal)).sum()
