"""Linear algebra. As in SciPy, a matrix with a structure is read from one triangle only."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from autograd_mini.arrays.custom import array_primitive
from autograd_mini.arrays.flows import Array
from autograd_mini.arrays.linalg import mirrored, turned
from autograd_mini.arrays.operands import as_floats, numbers_of
from autograd_mini.scipy.parameters import is_plain

__all__ = ["cho_factor", "cho_solve", "expm", "solve", "solve_triangular"]

_SYMMETRIC = ("sym", "symmetric", "her", "hermitian", "pos", "positive definite")
_PARTS: dict[str | None, Callable[[Array], Array]] = {
    "diagonal": lambda a: np.tril(np.triu(a)),
    "tridiagonal": lambda a: np.tril(np.triu(a, -1), 1),
    "upper triangular": np.triu,
    "lower triangular": np.tril,
}


def expm(A: Any) -> Any:  # noqa: N803  SciPy's name.
    """The matrix exponential."""
    return scipy.linalg.expm(A) if is_plain(A) else _expm(np.atleast_2d(as_floats(A)))


def _through_expm(upstream: Array, a: Array, out: Array) -> tuple[Array]:
    """The corner of exp [[Aᵀ, G], [0, Aᵀ]]. A large G would cost it digits, so G is scaled."""
    size, scale = a.shape[-1], np.max(abs(numbers_of(upstream)))
    scale = np.where(scale > 0, scale, 1.0)
    top = np.concatenate([turned(a), upstream / scale], -1)
    bottom = np.concatenate([np.zeros(a.shape), turned(a)], -1)
    return (_expm(np.concatenate([top, bottom], -2))[..., :size, size:] * scale,)


_expm = array_primitive("expm", scipy.linalg.expm, _through_expm)


def solve(
    a: Any, b: Any, lower: bool = False, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, assume_a: str | None = None, transposed: bool = False,
) -> Any:  # fmt: skip
    """The x with a @ x = b."""
    options: dict[str, Any] = {"assume_a": assume_a} if assume_a else {}
    if is_plain(a, b):
        return scipy.linalg.solve(
            a, b, lower, overwrite_a, overwrite_b, check_finite, transposed=transposed, **options
        )
    a = np.atleast_2d(as_floats(a))
    a = _symmetric(a, lower) if assume_a in _SYMMETRIC else _PARTS.get(assume_a, np.copy)(a)

    def solver(a: Array, b: Array, flip: bool) -> Array:
        return scipy.linalg.solve(a, b, check_finite=False, transposed=flip, **options)

    return _solved("solve", solver, a, b, transposed)


def solve_triangular(
    a: Any, b: Any, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False,
    overwrite_b: bool = False, check_finite: bool = True,
) -> Any:  # fmt: skip
    """The x with a @ x = b, where a is triangular."""
    if is_plain(a, b):
        return scipy.linalg.solve_triangular(
            a, b, trans, lower, unit_diagonal, overwrite_b, check_finite
        )
    a, gap = as_floats(a), int(unit_diagonal)
    a = (np.tril(a, -gap) if lower else np.triu(a, gap)) + gap * np.eye(a.shape[-1])

    def solver(a: Array, b: Array, flip: bool) -> Array:
        return scipy.linalg.solve_triangular(a, b, int(flip), lower, check_finite=False)

    return _solved("solve_triangular", solver, a, b, trans not in (0, "N"))


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, bool]:
    """The Cholesky factor and `lower`, for `cho_solve`."""
    if is_plain(a):
        return scipy.linalg.cho_factor(a, lower, overwrite_a, check_finite)  # type: ignore[no-any-return]
    factor = np.linalg.cholesky(_symmetric(np.atleast_2d(as_floats(a)), lower))
    return factor if lower else turned(factor), lower


def cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    """The x with a @ x = b, given `cho_factor(a)`."""
    factor, lower = c_and_lower
    if is_plain(factor, b):
        return scipy.linalg.cho_solve(c_and_lower, b, overwrite_b, check_finite)
    lower = bool(np.all(lower))  # For a stack of matrices, SciPy repeats it.
    halfway = solve_triangular(factor, b, int(not lower), lower)
    return solve_triangular(factor, halfway, int(lower), lower)


def _symmetric(a: Array, lower: bool) -> Array:
    return mirrored(a if lower else turned(a))


def _solved(
    name: str, solver: Callable[[Array, Array, bool], Array], a: Array, b: Any, flip: bool
) -> Array:
    """`solver(a, b, flip)` solves with a, or with its transpose."""

    def backward(upstream: Array, a: Array, b: Array, x: Array) -> tuple[Array, Array]:
        by_b = _solved(name, solver, a, upstream, not flip)
        return -(x @ turned(by_b) if flip else by_b @ turned(x)), by_b

    b = np.atleast_1d(as_floats(b))
    columns = b[:, None] if b.ndim == 1 else b
    batch = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    operands = (np.broadcast_to(x, batch + x.shape[-2:]) if batch else x for x in (a, columns))
    x = array_primitive(name, lambda a, b: solver(a, b, flip), backward)(*operands)
    return x[..., 0] if b.ndim == 1 else x
