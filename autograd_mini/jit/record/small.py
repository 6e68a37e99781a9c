"""Sorting and linear algebra of small arrays, written out on single numbers.

That spares a call of NumPy, and serves in a loop's body too. Nothing here branches on an order: a
pivot is found by swapping with `choose`, so one path serves matrices that pivot differently.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from autograd_mini.arrays import factors as lu
from autograd_mini.arrays.operands import as_array, numpy_number
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import Value, structure, table
from autograd_mini.engine.structure import Shape
from autograd_mini.engine.tracing import StandIn

Row = list[Any]
Matrix = list[Row]
_NOISE = 1e-12  # Of a pivot, beside the numbers that it was computed from.


class NearlySingularError(Exception):
    """Whether a pivot comes out as exactly 0 depends on rounding, so LAPACK must decide."""


def choose(condition: bool | StandIn, a: object, b: object) -> Any:
    """a if condition else b, which is recorded only if the condition is not yet known."""
    return table.where(condition, a, b) if isinstance(condition, StandIn) else a if condition else b


def _rows(array: ValueArray) -> Iterator[Row]:
    for row in array.reshape(-1, array.shape[-1]):
        yield [float(x) if type(x) is np.float64 else x for x in row]


def _matrices(stack: ValueArray) -> Iterator[Matrix]:
    return (list(_rows(stack[place])) for place in np.ndindex(stack.shape[:-2]))


def _array(shape: Shape, numbers: Iterable[object]) -> Any:
    return structure.assemble(shape, [numpy_number(x, 0) for x in numbers])


def _changed(change: Callable[..., Matrix], *stacks: Any) -> Any:
    """Its result for each matrix is shaped as the last argument."""
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in stacks])
    stacks = tuple(np.broadcast_to(x, stack + x.shape[-2:]) for x in stacks)
    changed = map(change, *map(_matrices, stacks))
    return _array(stacks[-1].shape, [x for matrix in changed for x in chain(*matrix)])


LINEAR_ALGEBRA: dict[object, Callable[..., object]] = {
    np.linalg.solve: lambda a, b: _changed(_solved, a, b),
    lu.solve_transposed: lambda a, b: _changed(_solved, a.swapaxes(-1, -2), b),
    np.linalg.inv: lambda a: _changed(_solved, a, np.eye(a.shape[-1])),
    np.linalg.cholesky: lambda a: _changed(_lower_root, a),
    np.linalg.det: lambda a: _array(a.shape[:-2], map(_det, _matrices(a))),
    np.linalg.slogdet: lambda a: [
        _array(a.shape[:-2], column) for column in zip(*map(_slogdet, _matrices(a)), strict=True)
    ],
}


def in_order(a: Any, axis: int) -> tuple[ValueArray, ValueArray]:
    """As np.sort, and as np.argsort with kind="stable"."""
    lanes = np.moveaxis(a, axis, -1)
    columns = zip(*map(_sorted, _rows(lanes.astype(float, copy=False))), strict=True)
    found = (np.moveaxis(as_array(_array(lanes.shape, chain(*rows))), -1, axis) for rows in columns)
    return next(found).astype(a.dtype), next(found)


def _sorted(row: Row) -> tuple[Row, Row]:
    places = list(map(float, range(len(row))))
    for i, j in _comparators(len(row)):
        is_tie = (row[i] == row[j]) | ((row[i] != row[i]) & (row[j] != row[j]))
        swap = _precedes(row[j], row[i]) | (is_tie & (places[j] < places[i]))
        for xs in row, places:
            xs[i], xs[j] = choose(swap, xs[j], xs[i]), choose(swap, xs[i], xs[j])
    return row, places


def _comparators(n: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange: putting these pairs in order sorts any n numbers."""
    top = p = 1 << max((n - 1).bit_length() - 1, 0)
    while p:
        q, r, gap = top, 0, p
        while gap:
            yield from ((i, i + gap) for i in range(n - gap) if i & p == r)
            gap, q, r = q - p, q // 2, p
        p //= 2


def _precedes(a: float, b: float) -> bool:
    return (a < b) | ((a == a) & (b != b))


def _size(x: Any) -> float:
    return abs(x.data if isinstance(x, Value) else x)


def _largest(row: Iterable[object]) -> float:
    return reduce(table.maximum, map(_size, row))


def _bring_up(rows: Matrix, sizes: Row, start: int = 0) -> float:
    """Swap the row of the largest size into place `start`. Returns the determinant's factor, ±1."""
    sign, best = 1.0, sizes[0]
    for i, size in enumerate(sizes[1:], start + 1):
        if (swap := size > best) is not False:
            pairs = list(zip(rows[start], rows[i], strict=True))
            rows[start] = [choose(swap, b, a) for a, b in pairs]
            rows[i] = [choose(swap, a, b) for a, b in pairs]
            sign, best = choose(swap, -sign, sign), choose(swap, size, best)
    return sign


def _less_product(x: object, row: Row, column: Row) -> Any:
    return x - table.dot(*row, *column) if row else x


def _eliminate(rows: Matrix) -> float:
    """LU with row pivoting, in place, a column at a time. Returns the sign of its permutation."""
    noise = [_NOISE * _largest(column) for column in list(zip(*rows, strict=True))[: len(rows)]]
    sign, is_in_doubt = 1.0, False
    for k in range(len(rows)):
        above = [row[k] for row in rows[:k]]
        for row in rows[k:]:
            row[k] = _less_product(row[k], row[:k], above)
        sign = sign * _bring_up(rows, [_size(row[k]) for row in rows[k:]], k)
        own = rows[k]
        is_in_doubt = (_size(own[k]) <= noise[k]) | is_in_doubt
        for j in range(k + 1, len(own)):
            own[j] = _less_product(own[j], own[:k], [row[j] for row in rows[:k]])
        for row in rows[k + 1 :]:
            row[k] = table.div(row[k], own[k])
    if is_in_doubt:
        raise NearlySingularError
    return sign


def _solved(a: Matrix, b: Matrix) -> Matrix:
    n, rows = len(a), [left + right for left, right in zip(a, b, strict=True)]
    _eliminate(rows)
    for k, own in reversed(list(enumerate(rows))):
        for j in range(n, len(own)):
            below = [row[j] for row in rows[k + 1 :]]
            own[j] = table.div(_less_product(own[j], own[k + 1 : n], below), own[k])
    return [row[n:] for row in rows]


def _factors(rows: Matrix) -> tuple[Row, Matrix]:
    """Numbers and a smaller matrix whose product and determinant multiply to the determinant.

    Each pivot is the largest element that is left, so a zero pivot comes as late as it can.
    """
    factors: Row = []
    while len(rows) > 2:
        sign = _bring_up(rows, list(map(_largest, rows)))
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
    factors, rest = _factors(rows)
    return reduce(operator.mul, factors, _det_without_division(rest))


def _slogdet(rows: Matrix) -> Row:
    sign, pivots = _eliminate(rows), [row[k] for k, row in enumerate(rows)]
    logs = [table.log(abs(pivot)) for pivot in pivots]
    return [sign * math.prod(map(table.sign, pivots)), table.total(*logs)]


def _lower_root(a: Matrix) -> Matrix:
    """As in NumPy, only the lower triangle is read."""
    lower: Matrix = []
    for i, row in enumerate(a):
        own: Row = []
        for j, earlier in enumerate(lower):
            own.append(table.div(_less_product(row[j], own, earlier[:j]), earlier[j]))
        if (square := _less_product(row[i], own, own)) <= _NOISE * _size(row[i]):
            if square > -_NOISE * _size(row[i]):
                raise NearlySingularError
            raise LinAlgError("Matrix is not positive definite")
        lower.append([*own, table.sqrt(square)] + [0.0] * (len(a) - i - 1))
    return lower
