"""A call's arguments: their signature, the numbers in them, and their stand-ins."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import is_dataclass
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autograd_mini.engine import Value, graph, structure
from autograd_mini.engine.state import Resident
from autograd_mini.jit import nodes
from autograd_mini.jit.record.numbers import EXACT
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.record.sorts import FLOAT, sort_in
from autograd_mini.jit.spent import Spent

# A signature is a number's type, or the length of a vector of floats, or a tuple that begins with
# a `Container` or with one of these.
BY_IDENTITY, BY_VALUE, ARRAY, VALUE, AGAIN = "identity", "value", "array", "Value", "again"
_FLOAT64, _NDARRAY = np.dtype(float), np.ndarray
_SCALARS, _LIST = frozenset({float, int}), structure.Container(list)
_KEYS = frozenset({str, int, np.str_, type(None)})
_IMMUTABLE = (bool, np.bool_, str, bytes, range, Enum, type(None), type, Fraction)
_READABLE = (float, int, list, tuple, dict, Value, np.ndarray, np.generic)


class Call(NamedTuple):
    args: tuple[object, ...]
    kwargs: dict[str, object]
    key: tuple[object, ...]
    """The names of the keywords, or None, and then the signature of each argument."""
    inputs: list[object]
    """The numbers, arrays and Values among them, which a native call reads afresh."""
    fixed: list[object]
    """The other objects, which go by identity and are watched."""


class _UntracedError(Exception):
    """The argument holds what a signature cannot describe, so all of it goes by identity."""


def signature(
    args: Sequence[Any], kwargs: dict[str, object], pinned: Container[int]
) -> tuple[tuple[object, ...], list[object], list[object]]:
    """The `key`, `inputs` and `fixed` of a call. The arguments whose ids are `pinned` go by
    identity.

    Every native call starts here, so the commonest arguments are dealt with at once.
    """
    inputs: list[object] = []
    fixed: list[object] = []
    seen: dict[int, int] = {}  # The position of each array and Value, as one may be given twice.
    key: tuple[object, ...] = (None,)
    if kwargs:
        key, args = (structure.Container(dict, tuple(kwargs)),), (*args, *kwargs.values())
    for x in args:
        kind: type = type(x)
        if pinned and id(x) in pinned:
            key += (_by_identity(x, fixed),)
        elif kind is float:
            inputs.append(x)
            key += (float,)
        elif kind is _NDARRAY and x.dtype is _FLOAT64 and x.ndim and id(x) not in seen:
            seen[id(x)] = len(inputs)
            inputs.append(x)
            key += (len(x) if x.ndim == 1 else _of_array(x, FLOAT),)
        elif _is_opaque(kind):
            key += (_by_identity(x, fixed),)
        else:
            key += (_of_argument(x, inputs, fixed, seen),)
    return key, inputs, fixed


@lru_cache(maxsize=256)
def _is_opaque(kind: type) -> bool:
    """Whether its objects are sure to go by identity, as a model or an optimiser does."""
    return not (issubclass(kind, (*_READABLE, *_IMMUTABLE)) or is_dataclass(kind))


def _of_argument(x: Any, inputs: list[object], fixed: list[object], seen: dict[int, int]) -> object:
    """All that a recording assumes of an argument. It appends to `inputs` and `fixed`."""
    is_flat = type(x) is list and x and _SCALARS.issuperset(kinds := tuple(map(type, x)))
    if is_flat and (int not in kinds or (max(x) < EXACT and min(x) > -EXACT)):
        inputs += x  # The same as below, in a third of the time.
        return _LIST, *kinds
    counts = len(inputs), len(fixed), len(seen)
    try:
        return _signature(x, inputs, fixed, seen)
    except (_UntracedError, RecursionError):
        del inputs[counts[0] :], fixed[counts[1] :]
        while len(seen) > counts[2]:
            seen.popitem()
        return _by_identity(x, fixed)


def _signature(x: Any, inputs: list[object], fixed: list[object], seen: dict[int, int]) -> object:
    kind = type(x)
    if kind is float or (kind is int and -EXACT < x < EXACT):
        inputs.append(x)
        return kind
    if kind is Spent:  # The result of one step may be given to the next.
        inputs.append(float(x))
        return kind
    if (found := structure.opened(x)) is not None:
        if found[0].keys and not _are_plain(found[0].keys):
            raise _UntracedError
        return found[0], *[_signature(item, inputs, fixed, seen) for item in found[1]]
    if id(x) in seen:
        return AGAIN, seen[id(x)]
    if kind is Value or kind is Resident:
        own: object = VALUE, graph.flags(x), graph.is_leaf(x)
    elif isinstance(x, _IMMUTABLE) or kind is int:
        return BY_VALUE, kind, x
    elif (kind in (np.ndarray, np.memmap) or isinstance(x, np.generic)) and (sort := sort_in(x)):
        own = _of_array(x, sort.level) if x.ndim else sort.type
        own = len(x) if x.ndim == 1 and sort.level == FLOAT else own
    else:
        return _by_identity(x, fixed)
    if not isinstance(own, type):
        seen[id(x)] = len(inputs)
    inputs.append(x[()] if isinstance(own, type) else x)
    return own


def _of_array(x: NDArray[np.generic], level: int) -> tuple[object, ...]:
    """Whether `reshape` copies, and what `ravel("K")` gives, depends on the order of memory."""
    is_in_order = x.ndim < 2 or x.flags.c_contiguous
    return (ARRAY, x.shape, level) if is_in_order else (ARRAY, x.shape, level, x.strides)


def _are_plain(keys: tuple[object, ...]) -> bool:
    """Whether equal keys are alike. 1.0 equals 1, and an object may have changed inside."""
    return _KEYS.issuperset(map(type, keys)) or all(
        _are_plain(key) if type(key) is tuple else type(key) in _KEYS or isinstance(key, Enum)
        for key in keys
    )


def _by_identity(x: Any, fixed: list[object]) -> object:
    fixed.append(x)
    if type(x) is MethodType:  # Each `a.method` is a new object.
        return BY_IDENTITY, id(x.__self__), id(x.__func__)
    return BY_IDENTITY, id(x)


def copied(inputs: Sequence[object]) -> list[object]:
    """The inputs as they are now, whatever a call does to them."""
    return [np.array(x) if isinstance(x, np.ndarray) else x for x in inputs]


class StandIns:
    """The arguments as a recording gets them. A Value stands for itself."""

    def __init__(self, trace: Recording, inputs: Sequence[object], fixed: Sequence[object]) -> None:
        self.trace = trace
        self._inputs: Iterator[Any] = iter(inputs)
        self._fixed: Iterator[object] = iter(fixed)
        self.nodes: list[Value] = []
        self.held: list[object] = []
        """For each input: its node, and what the function holds for it."""

    def of_call(self, call: Call) -> tuple[list[object], dict[str, object]]:
        given, count = list(map(self._of, call.key[1:])), len(call.args)
        return given[:count], dict(zip(call.kwargs, given[count:], strict=True))

    def _of(self, key: Any) -> object:
        if type(key) is int:
            key = (ARRAY,)
        if isinstance(key, type):
            node = graph.made(nodes.ARGUMENT, (), 0.0)
            return self._note(node, self.trace.stand_in(node, next(self._inputs)))
        tag, *details = key
        if tag is BY_IDENTITY:
            return next(self._fixed)
        if tag is BY_VALUE:
            return details[1]
        if tag is AGAIN:
            return self.held[details[0]]
        if tag is VALUE:
            return self._note(value := next(self._inputs), value)
        if tag is not ARRAY:
            return tag.holding(list(map(self._of, details)))
        block = nodes.data(given := next(self._inputs), nodes.ARGUMENT)
        return self._note(block, self.trace.array(block, given.dtype.newbyteorder("=")))

    def _note(self, node: Value, held: object) -> object:
        self.nodes.append(node)
        self.held.append(held)
        return held
