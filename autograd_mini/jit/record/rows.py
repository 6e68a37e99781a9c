"""`Rows`: a large array in a trace, which costs no Python object for each of its numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autograd_mini.engine import Value, functions, graph, loops, structure, table
from autograd_mini.engine.tracing import LargeArray
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.sorts import FLOAT, INT, VALUE, Sort
from autograd_mini.jit.record.trace import Guarded

LARGE = 512
_WORTH_A_LOOP = 2000  # Fewer rows of arithmetic are recorded sooner than a loop is compiled.


def array_of(
    trace: Guarded, block: Value, view: Any, sort: Sort, totals: Sequence[Value] = ()
) -> Any:
    """What the user's code holds for a view of a block's numbers."""
    rows = Rows(trace, block, view, sort, totals)
    return rows if view.size > LARGE and (trace.is_on or sort.level == VALUE) else rows.expanded()


def offsets_of(view: Any, block: Value) -> Any:
    """For each element of a view, its position in the block."""
    start = view.ctypes.data - graph.number(block).ctypes.data
    offsets = np.array(start // 8)
    for length, stride in zip(view.shape, view.strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(length) * (stride // 8))
    return offsets


class Rows(LargeArray, NDArrayOperatorsMixin):
    """Loops, `take`, sums, slices and arithmetic use the block. All else gets the usual array."""

    _read_by_traces = True

    def __init__(
        self, trace: Guarded, block: Value, view: Any, sort: Sort, totals: Sequence[Value] = ()
    ) -> None:
        self.trace, self.block, self.view, self.sort = trace, block, view, sort
        self.shape, self.ndim, self.size = view.shape, view.ndim, view.size
        self.totals = totals
        """If a loop made all of it: the total of each number of a row."""
        self._dense: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def plain(self) -> Any:
        return self.view.astype(self.sort.type, order="C")

    def expanded(self) -> Any:
        """With a node for each element."""
        if self.trace.is_on:
            self.trace.check_size(self.size)
        elif self.sort.level != VALUE:
            return self.plain() if self.ndim else self.plain()[()]
        offsets = offsets_of(self.view, self.block).ravel().tolist()
        items = [self.trace.held_as(self.sort, nodes.item(self.block, at)) for at in offsets]
        return structure.assemble(self.shape, items)

    @property
    def dense(self) -> Any:
        if self._dense is None:
            self._dense = _read_only(self.expanded())
        return self._dense

    def total(self) -> Any:
        if not self.totals:
            copy = loops.map(lambda row: functions.sum([row]), self)
            return copy.total() if type(copy) is Rows and copy.totals else functions.sum(copy)
        return self._held(table.total(*self.totals))

    def _held(self, total: Value) -> Any:
        return total if self.sort.level == VALUE else self.trace.held_as(Sort(FLOAT, False), total)

    def sum(self, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        # A float could lose digits of a sum of ints.
        if args or kwargs or self.sort.level == INT or not self._can_add_along(axis):
            return self.dense.sum(axis, *args, **kwargs)
        if self.sort.level >= FLOAT:
            return self._added(axis)
        return self.dense.sum(axis) if axis is not None else self._added(None).as_type(np.int64)

    def mean(self, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs or not self._can_add_along(axis):
            return self.dense.mean(axis, *args, **kwargs)
        return self._added(axis) / (self.size if axis is None else self.shape[axis])

    def _can_add_along(self, axis: Any) -> bool:
        is_an_axis = type(axis) is int and -self.ndim <= axis < self.ndim
        return axis is None or (is_an_axis and len(self) > _WORTH_A_LOOP)

    def _added(self, axis: int | None) -> Any:
        if axis is None or self.ndim == 1:
            return np.float64(1) * self.total()
        if axis := axis % self.ndim:
            return loops.map(lambda row: row.sum(axis - 1), self)
        whole = self if self.totals else loops.map(lambda row: row, self)
        if type(whole) is not Rows:
            return whole.sum(0)
        totals = [np.float64(1) * self._held(table.total(x)) for x in whole.totals]
        return structure.assemble(self.shape[1:], totals)

    def _viewing(self, view: Any) -> Any:
        # A write to the copy would not reach the array that it is a view of.
        return _read_only(array_of(self.trace, self.block, view, self.sort))

    @property
    def T(self) -> Any:  # noqa: N802
        return self._viewing(self.view.T)

    def __getitem__(self, key: Any) -> Any:
        keys = key if type(key) is tuple else (key,)
        if all(_is_basic(part) for part in keys):
            return self._viewing(self.view[keys if any(k is ... for k in keys) else (*keys, ...)])
        return self.dense[key]

    def __setitem__(self, key: Any, numbers: Any) -> None:
        if self.trace.is_on:
            self.trace.abandon(Reason.WRITES_ROWS)
        dense = self.dense
        dense.flags.writeable = True
        dense[key] = numbers
        items = list(map(lift, dense.flat))
        self.block, self.totals = nodes.pack(items), ()
        self.view = graph.number(self.block).reshape(self.shape)

    def __len__(self) -> int:
        return len(self.view)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.dense) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.view)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.dense, dtype) if copy else np.asarray(self.dense, dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(type(x) is Rows for x in kwargs.get("out", ())):
            [out] = kwargs.pop("out")
            out[...] = getattr(ufunc, method)(*inputs, **kwargs)
            return out
        is_column = [not structure.is_number(x) for x in inputs]
        columns = [x for x, is_many in zip(inputs, is_column, strict=True) if is_many]
        are_alike = all(type(x) in (Rows, np.ndarray) and x.shape == self.shape for x in columns)
        is_simple = method == "__call__" and not kwargs and ufunc.signature is None
        if not (is_simple and are_alike and len(self) > _WORTH_A_LOOP):
            return getattr(ufunc, method)(*_dense(inputs), **_dense(kwargs))

        def of_row(*row: Any) -> Any:
            items = iter(row)
            return ufunc(
                *[next(items) if many else x for x, many in zip(inputs, is_column, strict=True)]
            )

        return loops.map(of_row, *columns)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.sum, np.mean) and args and args[0] is self and kwargs.keys() <= {"axis"}:
            return getattr(self, function.__name__)(*args[1:], **kwargs)
        if function in (np.shape, np.ndim, np.size):
            return function(self.view, *args[1:], **kwargs)
        return function(*_dense(args), **_dense(kwargs))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        return getattr(self.dense, name)

    def __reduce__(self) -> Any:
        return np.array, (self.dense, None)

    def __repr__(self) -> str:
        return repr(self.dense)

    def holds_value(self) -> bool:
        return bool(self.sort.level == VALUE and graph.varies(self.block))


def _is_basic(key: Any) -> bool:
    is_whole = isinstance(key, int | np.integer) and not isinstance(key, bool)
    return is_whole or key is None or key is ... or type(key) is slice


def _read_only(x: Any) -> Any:
    if type(x) is not Rows and isinstance(x, np.ndarray):
        x.flags.writeable = False
    return x


def _dense(x: Any) -> Any:
    return structure.mapped(lambda item: item.dense if type(item) is Rows else item, x)
