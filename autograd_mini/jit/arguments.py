"""A call's arguments: their signature, the numbers in them, and their stand-ins."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, structure
from autograd_mini.engine.ieee import real
from autograd_mini.jit import nodes
from autograd_mini.jit.record.numbers import EXACT
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.record.rows import Rows, array_of
from autograd_mini.jit.record.sorts import FLOAT, Sort, sort_in

FIXED, ARRAY = "fixed", "array"
_FLOAT64, _ARRAY_TYPE = np.dtype(float), np.ndarray
_SCALARS, _LIST = frozenset({float, int}), structure.Container(list)
_KEYS = frozenset({str, int, np.str_, type(None)})
_BY_VALUE = (bool, np.bool_, str, bytes, range, Enum, type(None), type)


class _UntracedError(Exception):
    """The argument holds what a signature cannot describe, so all of it goes by identity."""


def signature(x: Any, numbers: list[Any], fixed: list[Any]) -> Any:
    """All that a trace assumes of an argument. Its numbers and arrays are appended to `numbers`.

    What is not traced goes by identity, and is appended to `fixed`, to be watched.
    """
    kind = type(x)
    if kind is _ARRAY_TYPE and x.dtype is _FLOAT64 and x.ndim:
        numbers.append(x)
        return ARRAY, x.shape, FLOAT
    if kind is float or (kind is int and -EXACT < x < EXACT):
        numbers.append(x)
        return kind
    is_flat = kind is list and x and _SCALARS.issuperset(kinds := tuple(map(type, x)))
    if is_flat and (int not in kinds or (max(x) < EXACT and min(x) > -EXACT)):
        numbers += x  # The same as below, in a third of the time.
        return _LIST, *kinds
    start, start_fixed = len(numbers), len(fixed)
    try:
        return _signature(x, numbers, fixed)
    except (_UntracedError, RecursionError):
        del numbers[start:], fixed[start_fixed:]
        return _fixed(x, fixed)


def _signature(x: Any, numbers: list[Any], fixed: list[Any]) -> Any:
    kind = type(x)
    if kind is float or (kind is int and -EXACT < x < EXACT):
        numbers.append(x)
        return kind
    if (found := structure.opened(x)) is not None:
        if found[0].keys and not _are_plain(found[0].keys):
            raise _UntracedError
        return found[0], *[_signature(item, numbers, fixed) for item in found[1]]
    if isinstance(x, Value):
        raise _UntracedError
    if isinstance(x, _BY_VALUE) or kind is int:
        return FIXED, kind, x
    if (kind in (np.ndarray, np.memmap) or isinstance(x, np.generic)) and (sort := sort_in(x)):
        numbers.append(x if x.ndim else x.item())
        return (ARRAY, x.shape, sort.level) if x.ndim else sort.type
    if not hasattr(x, "__array__") and not isinstance(x, int) and (number := real(x)) is not None:
        return _signature(number, numbers, fixed)
    return _fixed(x, fixed)


def _are_plain(keys: tuple[Any, ...]) -> bool:
    """Whether equal keys are alike. 1.0 equals 1, and an object may have changed inside."""
    return _KEYS.issuperset(map(type, keys)) or all(
        _are_plain(key) if type(key) is tuple else type(key) in _KEYS or isinstance(key, Enum)
        for key in keys
    )


def _fixed(x: Any, fixed: list[Any]) -> Any:
    fixed.append(x)
    return (
        (FIXED, id(x.__self__), id(x.__func__), None)
        if hasattr(type(x), "__func__")
        else (FIXED, id(x))
    )


class StandIns:
    """The arguments as a traced call gets them."""

    def __init__(self, trace: Recording, numbers: list[Any], fixed: list[Any]) -> None:
        self.trace, self._numbers, self._fixed = trace, iter(numbers), iter(fixed)
        self.nodes: list[Value] = []

    def of(self, key: Any) -> Any:
        trace = self.trace
        if isinstance(key, type):
            self.nodes.append(node := graph.made(nodes.ARGUMENT, (), 0.0))
            return trace.stand_in(node, key(next(self._numbers)))
        if key[0] is FIXED:
            return key[2] if len(key) == 3 else next(self._fixed)
        if key[0] is not ARRAY:
            return key[0].holding([self.of(part) for part in key[1:]])
        self.nodes.append(block := nodes.data(next(self._numbers), nodes.ARGUMENT))
        array = array_of(
            trace, block, graph.detail(block).numbers.reshape(key[1]), Sort(key[2], True)
        )
        return array.expanded() if trace.unrolls and type(array) is Rows else array


def contents(x: Any, key: Any) -> Iterator[Any]:
    """Everything in a stand-in argument that a function could change in place."""
    if isinstance(key, type) or key[0] is FIXED or type(x) is Rows:
        yield x
    elif key[0] is ARRAY:
        yield from np.asarray(x).flat if x.dtype == object else ()
    elif (found := structure.opened(x)) and found[0] == key[0] and len(found[1]) == len(key) - 1:
        for item, part in zip(found[1], key[1:], strict=True):
            yield item
            if isinstance(part, tuple) and (part[0] is not ARRAY or isinstance(item, np.ndarray)):
                yield from contents(item, part)
    else:
        yield object()
