"""The primitives that compute: on each element, along axes, and as matrix products."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, chain
from typing import Any

import numpy as np

from autograd_mini.arrays.flows import (
    Array,
    Flow,
    Pick,
    Primitive,
    Visit,
    aligned,
    each_of,
    gathered,
    has_nan,
    masked,
    reshaped,
    scaled,
    shape_of,
    spread,
    stretched,
)
from autograd_mini.arrays.formulas import Formula, kernel_of
from autograd_mini.arrays.moves import Linear
from autograd_mini.arrays.windows import positions_in
from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.cones import CONES
from autograd_mini.engine.op import OPS, Op, Rule
from autograd_mini.engine.structure import Shape
from autograd_mini.engine.value import lift


@lru_cache(maxsize=1024)
def _slope_formula(
    partials: Rule, taken: Rule | None, constants: tuple[float | None, ...],
    wanted: tuple[bool, ...], is_plain: bool, folds: bool,
) -> Formula:  # fmt: skip
    def slopes(*seen: Any) -> list[Any]:
        pairs = zip(partials(*seen), taken(*seen) if taken else [True] * len(wanted), wanted)  # noqa: B905
        return [x for *pair, is_wanted in pairs for x in (pair if is_wanted else (0.0, False))]

    return Formula(slopes, constants, is_plain=is_plain, folds=folds)


@lru_cache(maxsize=256)
def value_formula(rule: Callable[..., Any], arity: int, is_plain: bool, folds: bool) -> Formula:
    def value(*xs: Any) -> list[Any]:
        return result if type(result := rule(*xs)) is list else [result]

    return Formula(value, [None] * arity, is_plain=is_plain, folds=folds)


def slope_rule(op: Op, is_plain: bool) -> Rule:
    """A length's careful rule is for the sake of its higher derivatives."""
    return op.textbook if is_plain and op in CONES and op.textbook else op.partials


def _slopes(op: Op, at: Visit, out: Array, axes: tuple[int, ...] | None = None) -> list[Array]:
    """For each input in turn, the partial and whether it is taken."""
    seen, is_plain = [*at.inputs, out], not isinstance(out, MeetsNumPy)
    constants: list[float | None] = [None] * len(seen)
    if op is table.power and type(seen[1]) is float and not at.wanted[1]:
        constants[1] = seen[1]
    partials = slope_rule(op, is_plain)
    # A user's rule may read what changes.
    write = _slope_formula if OPS.get(op.name) is op else _slope_formula.__wrapped__
    formula = write(partials, op.taken, (*constants,), (*at.wanted,), is_plain, axes is not None)
    return formula.run(*seen, axes or ())


class Elementwise(Primitive):
    """An operation of the table, on each element of its broadcast inputs."""

    def __init__(self, op: Op) -> None:
        self.op, self.name = op, op.name

    def value(self, *xs: Any) -> Any:
        with np.errstate(all="ignore"):
            if kernel := kernel_of(self.op):
                return kernel(*xs)
            write = value_formula if OPS.get(self.name) is self.op else value_formula.__wrapped__
            [result] = write(self.op.value, len(xs), True, False).run(*xs)
        shape = np.broadcast(*xs).shape
        is_ready = (
            shape_of(result) == shape and result.dtype == float and all(result is not x for x in xs)
        )
        return result if is_ready else np.full(shape, result, float)

    def slopes(self, at: Visit) -> Iterator[tuple[Array, Array]]:
        at.memo = at.memo or _slopes(self.op, at, at.out)
        return zip(at.memo[::2], at.memo[1::2], strict=True)

    def pull(self, at: Visit, flow: Flow) -> Iterator[Flow | None]:
        for shape, (partial, taken) in zip(at.shapes, self.slopes(at), strict=True):
            share = scaled(flow, partial, taken, at)
            yield share and gathered(share, at.shape, shape, at.batch)

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> Iterator[Flow | None]:
        for flow, shape, slope in zip(flows, at.shapes, self.slopes(at), strict=True):
            yield flow and scaled(stretched(flow, shape, at.shape, at.batch), *slope, at)

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        places = (spread(positions_in(shape_of(x)), shape_of(node)) for x in node.inputs)
        return _nodes(self.op, zip(*map(pick, node.inputs, places), strict=True), node)


def _nodes(op: Op, rows: Any, node: Value) -> list[Value]:
    """With the numbers that NumPy gave."""
    numbers = np.ravel(graph.recorded(node)[-1]).astype(float).tolist()
    return [
        graph.made(op, row, y) if row else lift(y) for row, y in zip(rows, numbers, strict=True)
    ]


def _rows(items: list[Value], count: int) -> list[list[Value]]:
    width = len(items) // max(count, 1)
    return [items[i * width : (i + 1) * width] for i in range(count)]


class Fold(Primitive):
    """An operation of any number of inputs, such as `sum`, on the numbers along some axes."""

    def __init__(self, op: Op, axes: tuple[int, ...], keepdims: bool = False) -> None:
        self.op, self.name, self.axes, self.keepdims = op, op.name, axes, keepdims

    def value(self, x: Any) -> Any:
        if self.op is table.total:
            return self._reduced(np.add, x)
        if self.op in CONES:
            return np.sqrt((x * x).sum(self.axes, keepdims=self.keepdims))
        with np.errstate(all="ignore"):
            [result] = value_formula(self.op.value, 1, True, True).run(x, self.axes)
        return result if self.keepdims else result.squeeze(self.axes)

    def _reduced(self, ufunc: Any, x: Any) -> Any:
        """NumPy is slow along short rows, and goes through them in this same order."""
        is_short = x.size > 2000 and 1 < x.shape[-1] < 8 and self.axes == (x.ndim - 1,)
        if not is_short or x.dtype != float or not x.flags.c_contiguous:
            return ufunc.reduce(x, self.axes, keepdims=self.keepdims)
        found = ufunc(x[..., 0], x[..., 1])
        for i in range(2, x.shape[-1]):
            ufunc(found, x[..., i], out=found)
        return found[..., None] if self.keepdims else found

    def kept(self, shape: Shape) -> Shape:
        return tuple(1 if axis in self.axes else n for axis, n in enumerate(shape))

    def slope(self, at: Visit, out: Array) -> list[Array]:
        return _slopes(self.op, at, out, self.axes)

    def slope_at(self, at: Visit) -> list[Array]:
        if self.op is table.total:
            return [1.0, True]
        out = reshaped(at.out, self.kept(at.shapes[0])) if at.shape else at.out
        at.memo = at.memo or self.slope(at, out)
        return at.memo  # type: ignore[no-any-return]

    def pull(self, at: Visit, flow: Flow) -> list[Flow | None]:
        if self.op is table.total and not at.shape and not at.batch:
            return [flow]

        def with_axes(x: Array) -> Array:
            if self.keepdims or not shape_of(x):
                return x
            own = [*aligned(shape_of(x), at.batch + at.shape)]
            for axis in sorted(self.axes):
                own.insert(len(at.batch) + axis, 1)
            return x.reshape(own)

        if self.op is table.total:
            return [each_of(flow, with_axes)]
        partial, taken = self.slope_at(at)
        return [scaled(each_of(flow, with_axes), partial, taken, at)]

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> list[Flow | None]:
        (partial, taken), kept = self.slope_at(at), self.kept(at.shapes[0])
        share = flows[0] and scaled(flows[0], partial, taken, at)
        total = share and gathered(share, at.shapes[0], kept, at.batch)
        return [
            total
            and each_of(total, lambda x: reshaped(spread(x, at.batch + kept), at.batch + at.shape))
        ]

    def lanes(self, node: Value, pick: Pick) -> list[list[Value]]:
        [source], ends = node.inputs, range(-len(self.axes), 0)
        places = np.moveaxis(positions_in(shape_of(source)), sorted(self.axes), ends)
        return _rows(pick(source, places), math.prod(shape_of(node)))

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        return _nodes(self.op, self.lanes(node, pick), node)


class Extreme(Fold):
    """`maximum` or `minimum`, from left to right along some axes."""

    def value(self, x: Any) -> Any:
        return self._reduced(kernel_of(self.op), x)

    def slope(self, at: Visit, out: Array) -> list[Array]:
        x, is_maximum = at.inputs[0], self.op is table.maximum
        is_best = ~(x < out if is_maximum else x > out)
        if np.count_nonzero(is_best) == math.prod(at.shape):
            return [1.0, is_best]
        # Each later number that ties takes half of what is left. From a NaN on, all take the whole.
        ends = range(-len(self.axes), 0)
        moved = np.moveaxis(x, sorted(self.axes), ends)
        rows = moved.reshape(*moved.shape[: ends[0]], -1)
        is_late = np.cumsum(np.isnan(rows), -1) > 0
        early = np.where(is_late, -math.inf, rows if is_maximum else -rows)
        is_best = (early == early.max(-1, keepdims=True)) & ~is_late
        ranks = np.cumsum(is_best, -1)
        shares = np.where(is_late, 1.0, 0.5 ** (ranks[..., -1:] - ranks + (ranks > 1)))
        found = shares, is_best | is_late
        return [np.moveaxis(part.reshape(moved.shape), ends, sorted(self.axes)) for part in found]

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        return [reduce(self.op, row) for row in self.lanes(node, pick)]


class Running(Linear):
    """A cumulative sum along an axis, which counts from the end."""

    name = "cumsum"

    def __init__(self, axis: int, is_reversed: bool = False) -> None:
        self.axis, self.is_reversed = axis, is_reversed

    def _turned(self, x: Any) -> Any:
        return np.flip(x, self.axis) if self.is_reversed else x

    def value(self, x: Any) -> Any:
        return self._turned(self._turned(x).cumsum(self.axis))

    def transposed(self) -> Linear:
        return Running(self.axis, not self.is_reversed)

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        places = np.moveaxis(self._turned(positions_in(shape_of(node))), self.axis, -1)
        rows = _rows(pick(node.inputs[0], places), math.prod(places.shape[:-1]))
        sums = list(chain.from_iterable(map(accumulate, rows)))
        return [sums[i] for i in np.argsort(places, None).tolist()]


class Product(Primitive):
    """a @ b: of a vector or a matrix and a vector, or of two stacks of matrices."""

    name = "matmul"
    value = staticmethod(np.matmul)

    def pull(self, at: Visit, flow: Flow) -> Iterator[Flow | None]:
        (a, b), full = at.inputs, at.batch + at.shape
        if len(at.shapes[1]) == 1:
            if at.wanted[0] or not at.shape:
                column = each_of(flow, lambda x: x[..., None] if shape_of(x) else x)
            yield scaled(column, b, True, at) if at.wanted[0] else None
            if at.wanted[1]:
                yield (
                    _times(flow, full, a, np.matmul, -1)
                    if at.shape
                    else scaled(column, a, True, at)
                )
            return
        sides = (b, np.matmul, -1), (a, lambda up, other: other @ up, -2)
        for (other, times, axis), shape, is_wanted in zip(sides, at.shapes, at.wanted, strict=True):
            share = _times(flow, full, other.swapaxes(-1, -2), times, axis) if is_wanted else None
            yield share and gathered(share, at.shape[:-2] + shape[-2:], shape, at.batch)

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> Iterator[Flow | None]:
        (a, b), (left, right) = at.inputs, (at.batch + shape for shape in at.shapes)
        if len(at.shapes[1]) == 1:
            term = flows[0] and _times(flows[0], left, b, np.matmul, -1)
            yield term and Flow(
                term.amount, term.live is True or reshaped(term.live, shape_of(term.live)[:-1])
            )
            term = flows[1] and _times(flows[1], right, a.T, np.matmul, -1)
            yield term and (
                term
                if at.shape
                else Flow(
                    term.amount, term.live is True or reshaped(term.live, shape_of(term.live)[:-1])
                )
            )
            return
        sides = (b, np.matmul, -1), (a, lambda tangent, other: other @ tangent, -2)
        for (other, times, axis), shape, flow in zip(sides, at.shapes, flows, strict=True):
            wide, full = (
                flow and stretched(flow, shape, at.shape, at.batch),
                at.batch + aligned(shape, at.shape),
            )
            yield wide and _times(wide, full, other, times, axis)

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        (a, b), shape = node.inputs, shape_of(node)
        rows, columns = positions_in(shape_of(a)), positions_in(shape_of(b))
        if columns.ndim > 1:
            rows, columns = rows[..., None, :], columns.swapaxes(-1, -2)[..., None, :, :]
        wide, count = (*shape, rows.shape[-1]), math.prod(shape)
        sides = (
            _rows(pick(a, spread(rows, wide)), count),
            _rows(pick(b, spread(columns, wide)), count),
        )
        return _nodes(table.dot, map(list.__add__, *sides), node)


def _times(flow: Flow, shape: Shape, other: Array, times: Any, axis: int) -> Flow:
    """times(the amount, other), which adds along this axis of the amount."""
    dense = spread(flow.amount, shape)
    dense = (
        np.ascontiguousarray(dense) if type(dense) is np.ndarray and 0 in dense.strides else dense
    )
    if flow.live is True:
        return Flow(times(dense, other))
    lives = spread(flow.live, shape)
    amount = repaired(times, dense, lives, other)
    live = np.any(lives, axis, keepdims=True)
    if type(live) is np.ndarray and live.all():
        return Flow(amount)
    is_graph = isinstance(amount, MeetsNumPy) and len(shape_of(amount)) == len(shape)
    return Flow(masked(amount, live) if is_graph else amount, live)


def repaired(times: Callable[..., Array], dense: Array, lives: Array, other: Array) -> Array:
    """times(dense, other), without any 0 × NaN from a branch that was not taken."""
    if not has_nan(amount := times(dense, other)):
        return amount
    is_finite = np.isfinite(other)
    is_spoilt = times(lives * 1.0, ~is_finite * 1.0) > 0
    return np.where(is_spoilt, amount, times(dense, masked(other, is_finite)))


class SparseProduct(Linear):
    """A constant matrix of scipy.sparse, times the vectors along an axis that counts from the
    end."""

    name = "sparse product"

    def __init__(self, matrix: Any, axis: int) -> None:
        self.matrix, self.axis = matrix, axis

    def value(self, x: Any) -> Any:
        if x.ndim == 1:
            return self.matrix @ x
        rows = np.moveaxis(x, self.axis, 0)
        result = self.matrix @ rows.reshape(len(rows), -1)
        return np.moveaxis(result.reshape(-1, *rows.shape[1:]), 0, self.axis)

    def transposed(self) -> Linear:
        return SparseProduct(self.matrix.T, self.axis)

    def pattern(self) -> Linear:
        return SparseProduct(abs(self.matrix), self.axis)

    def formula(self) -> Op:
        return self

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        matrix, [source] = self.matrix.tocsr(), node.inputs
        places = np.moveaxis(positions_in(shape_of(source)), self.axis, -1)
        vectors = _rows(pick(source, places), math.prod(places.shape[:-1]))
        weights, columns = list(map(lift, matrix.data.tolist())), matrix.indices.tolist()
        spans = list(map(slice, matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist()))
        rows = [[*weights[span], *[x[j] for j in columns[span]]] for x in vectors for span in spans]
        order = np.argsort(np.moveaxis(positions_in(shape_of(node)), self.axis, -1), None)
        return _nodes(table.dot, [rows[i] for i in order.tolist()], node)
