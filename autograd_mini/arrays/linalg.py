"""Linear algebra for small matrices, written out in scalar operations, so every order follows.

A pivot is found by swapping with `choose`, so one trace serves matrices that pivot differently.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from autograd_mini.arrays.array import (
    UnsupportedError,
    as_array,
    built,
    numbers_of,
    operands,
    settled,
)
from autograd_mini.arrays.dispatch import implements
from autograd_mini.arrays.elementwise import choose
from autograd_mini.arrays.reductions import Row, along, axes_of
from autograd_mini.engine import Value, table
from autograd_mini.engine.structure import Shape

linalg = partial(implements, "Linear algebra", module="numpy.linalg")
Matrix = list[Row]


def _square(a: Any) -> Any:
    a = as_array(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"expected a square matrix, or a stack of them, but got shape {a.shape}")
    return a


def _matrices(stack: Any) -> Iterable[Matrix]:
    for place in np.ndindex(stack.shape[:-2]):
        yield [operands(row, np.float64) for row in stack[place]]


def _stacked(shape: Shape, change: Callable[..., Matrix], *stacks: Any) -> Any:
    changed = map(change, *map(_matrices, stacks))
    return built(shape, np.float64, (x for matrix in changed for x in chain(*matrix)))


def _size(x: Any) -> Any:
    return abs(x.data if isinstance(x, Value) else x)


def _bring_up(rows: Matrix, sizes: Row, start: int = 0) -> Any:
    """Swap the row of the largest size into place `start`. Returns the determinant's factor, ±1."""
    sign, best = 1.0, sizes[0]
    for i, size in enumerate(sizes[1:], start + 1):
        if (swap := size > best) is not False:
            pairs = list(zip(rows[start], rows[i], strict=True))
            rows[start] = [choose(swap, b, a) for a, b in pairs]
            rows[i] = [choose(swap, a, b) for a, b in pairs]
            sign, best = choose(swap, -sign, sign), choose(swap, size, best)
    return sign


def _less_product(x: Any, row: Row, column: Row) -> Any:
    return x - table.dot(*row, *column) if row else x


def _solved(a: Matrix, b: Matrix) -> Matrix:
    """LU with row pivoting, a column at a time, on the matrix with b beside it."""
    n, rows, is_singular = len(a), [left + right for left, right in zip(a, b, strict=True)], False
    for k in range(n):
        above = [row[k] for row in rows[:k]]
        for row in rows[k:]:
            row[k] = _less_product(row[k], row[:k], above)
        _bring_up(rows, [_size(row[k]) for row in rows[k:]], k)
        own = rows[k]
        is_singular = (own[k] == 0) | is_singular
        for j in range(k + 1, len(own)):
            own[j] = _less_product(own[j], own[:k], [row[j] for row in rows[:k]])
        for row in rows[k + 1 :]:
            row[k] = table.div(row[k], own[k])
    if is_singular:
        raise LinAlgError("Singular matrix")
    for k, own in reversed(list(enumerate(rows))):
        for j in range(n, len(own)):
            below = [row[j] for row in rows[k + 1 :]]
            own[j] = table.div(_less_product(own[j], own[k + 1 : n], below), own[k])
    return [row[n:] for row in rows]


@linalg("solve")
def solve(a: Any, b: Any) -> Any:
    a, b = _square(a), as_array(b)
    if b.ndim == 1 or (b.ndim == a.ndim - 1 and np.__version__.startswith("1.")):
        return solve(a, b.reshape((1,) * (a.ndim - b.ndim - 1) + b.shape + (1,)))[..., 0]
    if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve needs a row of b for each of a but got {a.shape} and {b.shape}")
    if type(numbers := numbers_of(a)) is np.ndarray:
        np.linalg.inv(numbers)  # Rounding decides what is singular, so let it be NumPy's.
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return _stacked(b.shape, _solved, a, b)


@linalg("inv")
def inv(a: Any) -> Any:
    a = _square(a)
    return solve(a, np.broadcast_to(np.eye(a.shape[-1]), a.shape))


def _factors(rows: Matrix, spared: int) -> tuple[Row, Matrix]:
    """Numbers and a smaller matrix whose product and determinant multiply to the determinant.

    Each pivot is the largest element that is left, so a zero pivot comes as late as it can.
    """
    factors: Row = []
    while len(rows) > spared:
        sign = _bring_up(rows, [reduce(table.maximum, map(_size, row)) for row in rows])
        columns = list(map(list, zip(*rows, strict=True)))
        sign = sign * _bring_up(columns, [_size(column[0]) for column in columns])
        (pivot, *first), *others = columns
        if pivot == 0:
            return [*factors, sign], columns
        factors.append(sign * pivot)
        shares = [table.div(x, pivot) for x in first]
        rows = [[x - s * head for x, s in zip(rest, shares, strict=True)] for head, *rest in others]
    return factors, rows


def _det_without_division(a: Matrix) -> Any:
    """Bird's algorithm. As a polynomial, it has the right derivatives at a singular matrix."""
    n, x = len(a), a
    if n < 3:
        return a[0][0] * a[1][1] - a[0][1] * a[1][0] if n == 2 else a[0][0] if n else 1.0
    for _ in range(n - 1):
        upper = [
            [-table.total(*(x[k][k] for k in range(i + 1, n))), *x[i][i + 1 :]] for i in range(n)
        ]
        x = [
            [table.dot(*row, *(below[j] for below in a[i:])) if j >= i else 0.0 for j in range(n)]
            for i, row in enumerate(upper)
        ]
    return x[0][0] if n % 2 else -x[0][0]


def _det(rows: Matrix) -> Any:
    factors, rest = _factors(rows, spared=2)
    return reduce(operator.mul, factors, _det_without_division(rest))


@linalg("det")
def det(a: Any) -> Any:
    a = _square(a)
    return built(a.shape[:-2], np.float64, map(_det, _matrices(a)))


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


@linalg("slogdet")
def slogdet(a: Any) -> SlogdetResult:
    a, signs, logs = _square(a), [], []
    for rows in _matrices(a):
        factors, rest = _factors(rows, spared=0)
        factors += [row[0] for row in rest[:1]]  # The zero pivot.
        signs.append(math.prod(map(table.sign, factors)))
        logs.append([table.log(abs(factor)) for factor in factors])
    totals = built(a.shape[:-2], np.float64, (table.total(*terms) for terms in logs))
    return SlogdetResult(built(a.shape[:-2], np.float64, signs), totals)


def _lower_root(a: Matrix) -> Matrix:
    """As in NumPy, only the lower triangle is read."""
    lower: Matrix = []
    for i, row in enumerate(a):
        own: Row = []
        for j, earlier in enumerate(lower):
            own.append(table.div(_less_product(row[j], own, earlier[:j]), earlier[j]))
        if (square := _less_product(row[i], own, own)) <= 0:
            raise LinAlgError("Matrix is not positive definite")
        lower.append([*own, table.sqrt(square)] + [0.0] * (len(a) - i - 1))
    return lower


@linalg("cholesky")
def cholesky(a: Any, *, upper: bool = False) -> Any:
    a = _square(a)
    if upper:
        return np.swapaxes(cholesky(np.swapaxes(a, -1, -2)), -1, -2)
    return _stacked(a.shape, _lower_root, a)


@linalg("norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_array(x).astype(np.float64, copy=False)
    axes, ord = axes_of(x, axis), settled(ord)
    if (ord is None and axis is None) or (len(axes) == 2 and ord in (None, "fro", "f")):
        return vector_norm(x, axis=tuple(axes), keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axes[0], keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf):
        raise UnsupportedError(f"with ord={ord!r} over {len(axes)} axes")
    sums = np.sum(np.abs(x), axes[abs(ord) != 1], keepdims=True)
    return (np.max if ord > 0 else np.min)(sums, tuple(axes), keepdims=keepdims)


@linalg("vector_norm")
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if ord == 2:
        return along(x, axis, keepdims, lambda row: table.norm(*row), np.float64)
    sizes = np.abs(as_array(x) * 1.0)
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(sizes, axis, keepdims=keepdims)
    if ord in (0, 1):
        return np.sum(sizes if ord else sizes != 0, axis, np.float64, keepdims=keepdims)
    return np.sum(sizes**ord, axis, keepdims=keepdims) ** (1 / ord)


@linalg("matrix_power")
def matrix_power(a: Any, n: int) -> Any:
    a, n = _square(a), operator.index(n)
    if n <= 0:
        return matrix_power(inv(a), -n) if n else np.zeros_like(a) + np.eye(a.shape[-1], dtype=int)
    if n == 1:
        return a
    half = matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


@linalg("multi_dot")
def multi_dot(arrays: Any) -> Any:
    return reduce(np.dot, map(as_array, arrays))
