"""A call's result: as plain numbers, and as a plan for reading the same from a tape's slots."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from autograd_mini.arrays.array import ValueArray, kind_of
from autograd_mini.engine import Value, graph, structure
from autograd_mini.engine.sparse import Sparse
from autograd_mini.engine.structure import RECORDED
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.record.numbers import Number
from autograd_mini.jit.record.rows import Rows
from autograd_mini.jit.record.sorts import FLOAT, Sort, sort_in, sort_of
from autograd_mini.jit.record.sources import are_exact

# From the memory's (values, the same as cells) to a part of the result.
Reader = Callable[[Any, Any], Any]
_PLAIN = frozenset({float, int, bool, str, type(None)})
_CONSTANTS = (type(None), str, bytes, Enum, type, range)


def all_plain(x: Any) -> Any:
    """A result with numbers for its Values and stand-ins. What holds none is the same object."""
    if type(x) in _PLAIN:
        return x
    if (found := structure.opened(x)) is None:
        return plain(x)
    (kind, keys), items = found
    old = [*items, *keys] if keys else items
    if _PLAIN.issuperset(map(type, old)):
        return x
    new = [*map(all_plain, items), *map(_plain_key, keys or ())]
    if all(map(operator.is_, new, old)):
        return x
    return structure.Container(kind, keys and tuple(new[len(items) :])).holding(new[: len(items)])


def _plain_key(key: Any) -> Any:
    """To hash a stand-in has settled it."""
    return key if structure.holds_value(key) or isinstance(key, np.generic) else all_plain(key)


def untraced(x: Any) -> Any:
    """What the plain call would have stored in place of x. Values stay."""
    if type(x) is Number:
        return x.plain
    is_array = issubclass(type(x), np.ndarray | Rows) or _is_table(x) or _is_column(x)
    return plain(x) if is_array and not structure.holds_value(x) else x


def _is_table(x: Any) -> bool:
    return type(x).__module__.startswith("pandas") and hasattr(x, "iloc")


def _is_column(x: Any) -> bool:
    """What `series.values` gives in place of an array, once the series holds our numbers."""
    return type(x).__module__ == "autograd_mini.arrays.frames"


def _plain_table(table: Any) -> Any:
    dtypes = [table.dtype] if table.ndim == 1 else table.dtypes
    result = table
    for j in [j for j, dtype in enumerate(dtypes) if dtype.name in ("value", "object")]:
        held = (table if table.ndim == 1 else table.iloc[:, j]).to_numpy()
        if (numbers := plain(held)) is held:
            continue
        if table.ndim == 1:
            return type(table)(numbers, table.index, name=table.name)
        result = result.copy(deep=False)
        result.isetitem(j, numbers)
    return result


def plain(x: Any) -> Any:
    """One part of a result, with numbers for its Values and stand-ins."""
    if type(x) is np.float64:
        return float(x)
    if _is_table(x):
        return _plain_table(x)
    if _is_column(x):
        return plain(x.to_numpy())
    if isinstance(x, RECORDED):
        number = x.plain if type(x) is Number else graph.number(lift(x))
        return float(number) if type(number) is np.float64 else number
    if type(x) is ValueArray:  # It may hold only plain numbers, or none.
        return np.array(list(map(plain, x.flat)), kind_of(x)).reshape(x.shape)
    if type(x) is Rows:
        return x.plain()
    if type(x) is Sparse:
        return x.to_scipy(list(map(plain, x.entries)))
    if isinstance(x, np.ndarray) and x.dtype == object:
        items = list(np.asarray(x).flat)
        kinds = set(map(type, items))  # np.ones(n, x.dtype) is of objects only because x is.
        if any(issubclass(k, RECORDED) for k in kinds) or {float} <= kinds <= {float, int}:
            return np.array(list(map(plain, items))).reshape(x.shape)
    return x


class UnreadableError(Exception):
    def __init__(self, kind: type) -> None:
        self.kind = kind


@dataclass
class Plan:
    """`roots` are the nodes that a result is read from, and `shape` all else about it."""

    roots: list[Value] = field(default_factory=list)
    numbers: list[Value] = field(default_factory=list)
    """Nodes of which one is NaN if any of its numbers is."""
    shape: list[Any] = field(default_factory=list)
    has_text: bool = False

    def add(self, x: Any) -> Callable[[Iterator[int]], Reader]:
        """Returns what makes x's reader, from the slots of the roots."""
        if (found := structure.opened(x)) is not None:
            (kind, keys), parts = found[0], list(map(self.add, found[1]))
            container = structure.Container(kind, keys and tuple(map(_plain_key, keys)))
            self.shape.append((container, len(parts)))
            return lambda slots: _container(container, [part(slots) for part in parts])
        if isinstance(x, RECORDED) or type(x) in (float, np.float64):
            sort = sort_of(x)
            self._root(lift(x), kind := float if sort.level >= FLOAT else sort.type)
            self.numbers.append(self.roots[-1])
            return lambda slots: _number(next(slots), kind)
        if type(x) is Rows:
            self.numbers += x.totals
            return self._array(x.block, x.view, x.sort)
        if type(x) is Sparse:
            entries = self.add(structure.assemble((len(x.entries),), [*map(lift, x.entries)]))
            pattern = Sparse(None, np.array(x.pattern[0]), np.array(x.pattern[1]), x.shape)
            self.shape.append(x.pattern)
            return lambda slots: _sparse(pattern, entries(slots))
        if _is_column(x):
            return self.add(x.to_numpy())
        if _is_table(x) and x.ndim == 1:
            return self._series(x)
        if isinstance(x, np.ndarray) and not np.ma.isMaskedArray(x):
            return self._elements(
                plain(x) if type(x) is ValueArray and not x.size else np.asarray(x)
            )
        if not isinstance(x, (*_CONSTANTS, int, np.integer, np.bool_)):
            raise UnreadableError(type(x))
        self.has_text |= isinstance(x, str)
        self.shape.append(x)
        return lambda _: lambda values, cells: x

    def _root(self, node: Value, *shape: Any) -> None:
        self.roots.append(node)
        self.shape.append(shape)

    def _series(self, x: Any) -> Callable[[Iterator[int]], Reader]:
        make, index, name = type(x), x.index.copy(), x.name
        labels = index.tolist(), name
        is_numbers = x.dtype.name in ("value", "float64", "int64", "bool")
        if not is_numbers or x.attrs or all_plain(labels) is not labels:
            raise UnreadableError(make)
        numbers = self.add(x.to_numpy())
        self.shape.append((labels, index.names))

        def reader(slots: Iterator[int]) -> Reader:
            read = numbers(slots)
            return lambda values, cells: make(read(values, cells), index.copy(), name=name)

        return reader

    def _elements(self, array: Any) -> Callable[[Iterator[int]], Reader]:
        if not array.size and array.dtype == object:
            array = array.astype(float)
        if array.dtype == object and are_exact(items := list(array.flat)):
            self.numbers += (entries := list(map(lift, items)))
            block, sort = nodes.pack(entries), Sort(max(sort_of(x).level for x in items), True)
        elif found := sort_in(array):
            block, sort = nodes.data(array), found
        else:
            raise UnreadableError(np.ndarray)
        return self._array(block, graph.detail(block).numbers.reshape(array.shape), sort)

    def _array(self, block: Value, view: Any, sort: Sort) -> Callable[[Iterator[int]], Reader]:
        offset = (view.ctypes.data - nodes.block_of(block).numbers.ctypes.data) * (view.size > 0)  # type: ignore[union-attr]
        shape, strides, kind = view.shape, view.strides, np.dtype(sort.type)
        self._root(block, offset, shape, strides, kind)

        def reader(slots: Iterator[int]) -> Reader:
            start = next(slots)
            if sort.level >= FLOAT and strides == (8,):
                span = slice(start + offset // 8, start + offset // 8 + shape[0])
                return lambda values, cells: values[span].copy()
            at = 8 * start + offset
            return lambda values, cells: np.ndarray(shape, float, values, at, strides).astype(
                kind, "C"
            )

        return reader


def _number(slot: int, kind: type) -> Reader:
    if kind is float:
        return lambda values, cells: cells[slot]
    return lambda values, cells: kind(cells[slot])


def _container(container: structure.Container, parts: list[Reader]) -> Reader:
    if container.kind is tuple and len(parts) == 2:  # As from value_and_grad: worth a microsecond.
        first, second = parts
        return lambda values, cells: (first(values, cells), second(values, cells))
    return lambda values, cells: container.holding([part(values, cells) for part in parts])


def _sparse(pattern: Sparse, entries: Reader) -> Reader:
    return lambda values, cells: pattern.to_scipy(entries(values, cells))
