"""Linear algebra. LAPACK computes; each rule is written in array operations, so every order
follows."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from autograd_mini.arrays import factors
from autograd_mini.arrays.custom import ArrayPrimitive, Custom
from autograd_mini.arrays.dispatch import implements
from autograd_mini.arrays.flows import Array, Visit, added_to, shape_of
from autograd_mini.arrays.operands import UnsupportedError, as_array, as_floats, numbers_of, settled
from autograd_mini.arrays.reductions import axes_of, fold
from autograd_mini.engine import careful, tracing
from autograd_mini.engine.transforms import grad

linalg = partial(implements, "Linear algebra", module="numpy.linalg")
_ILL = 1e6  # From this condition number on, det·inv has lost too many digits for its derivatives.


class Lapack(Custom):
    """Its rule also gets the visit, so that it computes only what is wanted."""

    is_users = False

    def computed(self, inputs: Sequence[Array]) -> Any:
        return self.primitive.value(*inputs)

    def rule(self, at: Visit, upstream: Any, inputs: Sequence[Array], out: Any) -> Sequence[Array]:
        return self.primitive.backward(at, upstream, *inputs, out)  # type: ignore[no-any-return]


def lapack(function: Any, backward: Callable[..., Sequence[Array]]) -> Callable[..., Any]:
    primitive = ArrayPrimitive(function.__name__, function, backward)
    own = getattr(np.linalg, function.__name__, function)

    def call(*arrays: Any) -> Any:
        if any(np.iscomplexobj(x) for x in map(as_array, arrays)):
            raise UnsupportedError("of complex numbers")
        trace = tracing.current.get()
        found = trace.function(own, list(map(as_floats, arrays)), {}) if trace else None
        return primitive.applied(Lapack(primitive), arrays) if found is None else found

    return call


def turned(a: Array) -> Array:
    return a.swapaxes(-1, -2)


def mirrored(a: Array) -> Array:
    """The symmetric matrix with a's lower triangle."""
    return np.tril(a) + turned(np.tril(a, -1))


def _to_shape(x: Array, like: Array) -> Array:
    return x if x.shape == like.shape else added_to(x, x.shape, like.shape, ())


def _of_solve(at: Visit, up: Array, a: Array, b: Array, x: Array) -> tuple[Array, Array]:
    by_b = _solve_transposed(a, up)
    return _to_shape(-by_b @ turned(x), a) if at.wanted[0] else None, _to_shape(by_b, b)


def _of_solve_transposed(at: Visit, up: Array, a: Array, b: Array, x: Array) -> tuple[Array, Array]:
    by_b = _solve(a, up)
    return _to_shape(-x @ turned(by_b), a) if at.wanted[0] else None, _to_shape(by_b, b)


def _of_inv(at: Visit, up: Array, a: Array, out: Array) -> tuple[Array]:
    return (-turned(out) @ up @ turned(out),)


_solve = lapack(factors.solve, _of_solve)
_solve_transposed = lapack(factors.solve_transposed, _of_solve_transposed)
inv = linalg("inv")(lapack(factors.inv, _of_inv))
_inv_of_lower = lapack(factors.inv_of_lower, _of_inv)


@linalg("solve")
def solve(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if b.ndim == 1 or (b.ndim == a.ndim - 1 and np.__version__.startswith("1.")):
        return _solve(a, b.reshape((1,) * (a.ndim - b.ndim - 1) + b.shape + (1,)))[..., 0]
    return _solve(a, b)


def _each(x: Array) -> Array:
    """A number for each matrix of a stack."""
    return x[..., None, None] if shape_of(x) else x


def _inverse_or_nan(a: Array) -> Array:
    is_singular = np.linalg.slogdet(numbers_of(a))[0] == 0
    if not np.any(is_singular):
        return np.linalg.inv(a)
    safe = np.where(_each(is_singular), np.eye(a.shape[-1]), a)
    return np.linalg.inv(safe) * _each(np.where(is_singular, math.nan, 1.0))


def _of_det(at: Visit, up: Array, a: Array, out: Array) -> tuple[Array]:
    inverse = _inverse_or_nan(a)
    sizes = [np.sum(numbers_of(x) ** 2, (-2, -1)) for x in (a, inverse)]
    if np.all((sizes[0] * sizes[1] < (_ILL * a.shape[-1]) ** 2) | ~np.isfinite(sizes[0])):
        return (_each(up * out) * turned(inverse),)
    cofactors = [grad(_det_near_singular)(each) for each in a.reshape(-1, *a.shape[-2:])]
    return (_each(up) * np.stack(cofactors).reshape(a.shape),)


def _det_near_singular(a: Array) -> Array:
    """Turned so that the singular part is a small corner, whose determinant is a polynomial."""
    u, sizes, vt = np.linalg.svd(settled(numbers_of(a)))
    n, sign = len(sizes), np.linalg.det(u @ vt).round()
    kept = max(0, min(n - 2, int(np.sum(sizes > 1e-10 * sizes[0]))))
    corner, factor = u.T @ a @ vt.T, sign
    for _ in range(kept):
        factor = factor * corner[0, 0]
        corner = corner[1:, 1:] - np.outer(corner[1:, 0], corner[0, 1:] / corner[0, 0])
    # The recurrence of Faddeev and LeVerrier divides by nothing but whole numbers.
    power, coefficient = np.zeros(corner.shape), 1.0
    for k in range(1, len(corner) + 1):
        power = corner @ (coefficient * np.eye(len(corner)) - power)
        coefficient = np.trace(power) / k
    return factor * coefficient


linalg("det")(lapack(np.linalg.det, _of_det))


def _of_slogdet(at: Visit, up: Any, a: Array, out: Any) -> tuple[Array]:
    inverse = inv(a) if np.all(abs(out[1]) < math.inf) else _inverse_or_nan(a)
    return (_each(up[1]) * turned(inverse),)


_slogdet = lapack(factors.slogdet, _of_slogdet)


SlogdetResult: Any = type(np.linalg.slogdet(np.eye(1)))
linalg("slogdet")(lambda a: SlogdetResult(*_slogdet(a)))


def from_lower(symmetric: Array) -> Array:
    """The gradient by a matrix of which only the lower triangle was read."""
    n = symmetric.shape[-1]
    return (symmetric + turned(symmetric)) * (np.tri(n) - 0.5 * np.eye(n))


def _of_cholesky(at: Visit, up: Array, a: Array, lower: Array) -> tuple[Array]:
    n, inverse = a.shape[-1], _inv_of_lower(lower)
    middle = (turned(lower) @ np.where(np.tri(n, dtype=bool), up, 0.0)) * (
        np.tri(n) - 0.5 * np.eye(n)
    )
    return (from_lower(turned(inverse) @ middle @ inverse),)


_cholesky = lapack(np.linalg.cholesky, _of_cholesky)


@linalg("cholesky")
def cholesky(a: Any, *, upper: bool = False) -> Any:
    return turned(_cholesky(turned(as_array(a)))) if upper else _cholesky(a)


def _of_qr(at: Visit, up: Any, a: Array, out: Any) -> tuple[Array]:
    (by_q, by_r), (q, r), k = up, out, min(a.shape[-2:])
    by_q = by_q + a[..., k:] @ turned(by_r[..., k:])  # In a wide matrix, the rest of R is Qᵀ·A.
    square, upper = r[..., :k], np.triu(by_r[..., :k])
    both = by_q + q @ mirrored(square @ turned(upper) - turned(by_q) @ q)
    return (np.concatenate([both @ turned(_inverse_or_nan(square)), q @ by_r[..., k:]], -1),)


_qr = lapack(np.linalg.qr, _of_qr)


QRResult: Any = type(np.linalg.qr(np.eye(1)))


@linalg("qr")
def qr(a: Any, mode: str = "reduced") -> Any:
    a = as_array(a)
    if mode not in ("reduced", "r") and (mode != "complete" or a.shape[-2] > a.shape[-1]):
        raise UnsupportedError(f"with {mode=}")
    return _qr(a)[1] if mode == "r" else QRResult(*_qr(a))


def _of_pinv(at: Visit, up: Array, a: Array, cutoff: Array, b: Array) -> tuple[Array, None]:
    """It holds as long as the rank stays the same."""
    left = turned(up) - a @ (b @ turned(up))
    right = turned(up) - (turned(up) @ b) @ a
    return (left @ b) @ turned(b) + turned(b) @ (b @ right) - turned(b) @ up @ turned(b), None


_pinv = lapack(np.linalg.pinv, _of_pinv)


@linalg("pinv")
def pinv(a: Any, rcond: Any = None, *, rtol: Any = None) -> Any:
    """What a cutoff drops must be rounding alone, or the rule would miss how it turns."""
    a, cutoff = as_floats(a), next((x for x in (rcond, rtol) if x is not None), 1e-15)
    if np.ndim(cutoff) or cutoff <= 1e-10:
        return _pinv(a, cutoff)
    u, sizes, vt = np.linalg.svd(a, full_matrices=False)
    is_kept = sizes > cutoff * sizes[..., :1]
    return (
        turned(vt)
        * np.where(is_kept, 1 / np.where(is_kept, sizes, 1.0), 0.0)[..., None, :]
        @ turned(u)
    )


@linalg("lstsq")
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = as_floats(a), as_floats(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"lstsq takes a matrix and as many rows, not {a.shape} and {b.shape}"
        )
    eps = np.finfo(float).eps
    cutoff = eps * max(a.shape) if rcond is None else eps / 2 if rcond < 0 else rcond
    x, sizes = pinv(a, cutoff) @ b, np.linalg.svd(a, compute_uv=False)
    rank = int(np.sum(sizes > cutoff * sizes[0]))
    misses = (b - a @ x).reshape(len(a), -1)
    return x, np.sum(misses**2, 0) if len(a) > rank == a.shape[1] else np.zeros(0), rank, sizes


@linalg("norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes, ord = axes_of(x := as_floats(x), axis), settled(ord)
    if (ord is None and axis is None) or (len(axes) == 2 and ord in (None, "fro", "f")):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axes[0], keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        sizes = np.linalg.svd(np.moveaxis(x, axes, (-2, -1)), compute_uv=False)
        result = np.sum(sizes, -1) if ord == "nuc" else sizes[..., 0 if ord == 2 else -1][()]
        return np.expand_dims(result, axes) if keepdims else result
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf):
        raise UnsupportedError(f"with ord={ord!r} over {len(axes)} axes")
    sums = np.sum(np.abs(x), axes[abs(ord) != 1], keepdims=True)
    return (np.max if ord > 0 else np.min)(sums, axes, keepdims=keepdims)


@linalg("vector_norm")
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if ord == 2:
        return fold(careful.norm, as_floats(x), axis, keepdims)
    sizes = np.abs(as_floats(x))
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(sizes, axis, keepdims=keepdims)
    if ord in (0, 1):
        return np.sum(sizes if ord else sizes != 0, axis, np.float64, keepdims=keepdims)
    return np.sum(sizes**ord, axis, keepdims=keepdims) ** (1 / ord)


@linalg("matrix_power")
def matrix_power(a: Any, n: int) -> Any:
    a, n = as_array(a), operator.index(n)
    np.linalg.matrix_power(np.zeros(a.shape), 1)  # NumPy's own error if it is not square.
    if n <= 0:
        return matrix_power(inv(a), -n) if n else np.zeros_like(a) + np.eye(a.shape[-1], dtype=int)
    if n == 1:
        return a
    half = matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


linalg("multi_dot")(lambda arrays: reduce(np.dot, map(as_array, arrays)))
