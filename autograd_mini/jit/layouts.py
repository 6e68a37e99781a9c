"""The structure of a function's arguments and results, apart from the numbers in them.

A layout is hashable, and is one of:
    float, or bool              a number, or a condition
    (np.ndarray, shape, dtype)  an array of either
    (object, type, thing)       something that is not traced, such as text or a function
    (bytes, shape, contents)    a mask, which is not traced either
    (dict, keys, *layouts)
    (list or a tuple type, None, *layouts)
"""

import math
import struct
from collections.abc import Callable, Iterator
from enum import Enum
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np

from autograd_mini.engine import Value, structure
from autograd_mini.engine.ieee import real

Layout = Any

_FLOAT64 = np.dtype(float)
_pack = struct.Struct("d").pack


class HoldsValueError(TypeError):
    """An argument is a Value, so the call belongs to a graph and not to compiled code."""


def of_argument(x: Any, numbers: list[bytes]) -> Layout:
    """The layout of x. Its numbers are appended as copies, so native code never sees a stride."""
    kind = type(x)
    if kind is np.ndarray and x.dtype is _FLOAT64:
        numbers.append(x.tobytes())
        return np.ndarray, x.shape, float
    if kind is float:
        numbers.append(_pack(x))
        return float
    if kind is dict or isinstance(x, list | tuple):
        return _of_container(x, lambda item: of_argument(item, numbers))
    if isinstance(x, Value):
        raise HoldsValueError
    if x is None or isinstance(x, bool | np.bool_ | str | Enum) or callable(x):
        return object, kind, x
    if (number := real(x)) is not None:
        return of_argument(number, numbers)
    if kind is np.ndarray and x.dtype == bool:
        return bytes, x.shape, x.tobytes()
    if kind in (np.ndarray, np.memmap):
        return of_argument(float_array(x), numbers)
    # A Series is not an array: it skips NaN, aligns by label, and has its own std.
    raise TypeError(
        f"a compiled function cannot take a {kind.__name__}; pass real numbers, NumPy arrays "
        "(as from np.asarray), or lists, tuples and dicts of them, and close over anything else"
    )


def float_array(x: Any) -> Any:
    if np.ma.is_masked(x):
        raise ValueError("the array has masked entries; fill them or leave them out")
    array = np.asarray(x)
    if array.dtype.kind in "biuf":
        return array.astype(_FLOAT64, copy=False).view(_FLOAT64)
    shape, elements = structure.flatten(x)
    if structure.holds_value(elements):
        raise HoldsValueError("expected plain numbers but got Values; pass their .data")
    return np.array(elements, dtype=float).reshape(shape)


def of_result(x: Any, outputs: list[Any]) -> Layout:
    """The layout of a traced result. Its Values are appended."""
    if isinstance(x, list | tuple | dict):
        return _of_container(x, lambda item: of_result(item, outputs))
    if x is None or isinstance(x, str):
        return object, type(x), x
    try:
        shape, elements = structure.flatten(x)
    except TypeError as error:
        raise TypeError(
            "a compiled function must return numbers, arrays, or lists, tuples and dicts of them, "
            f"not a {type(x).__name__}"
        ) from error
    outputs += elements
    are_conditions = (isinstance(y, bool | np.bool_) for y in elements)
    kind = bool if elements and all(are_conditions) else float
    return (np.ndarray, shape, kind) if shape else kind


def _of_container(x: Any, of_item: Callable[[Any], Layout]) -> Layout:
    if isinstance(x, dict):
        return dict, tuple(x), *map(of_item, x.values())
    return type(x), None, *map(of_item, x)


def _container(layout: Layout) -> Callable[[list[Any]], Any]:
    kind, keys = layout[:2]
    if kind is dict:
        return lambda items: dict(zip(keys, items, strict=True))
    return getattr(kind, "_make", kind)  # type: ignore[no-any-return]


def size(layout: Layout) -> int:
    if layout in (float, bool):
        return 1
    if layout[0] is np.ndarray:
        return int(math.prod(layout[1]))
    return 0 if layout[0] in (object, bytes) else sum(map(size, layout[2:]))


def fill(layout: Layout, values: Iterator[Value]) -> Any:
    """The argument, with a Value in place of each number."""
    if layout is float:
        return next(values)
    if layout[0] is np.ndarray:
        return structure.assemble(layout[1], list(islice(values, size(layout))))
    if layout[0] is object:
        return layout[2]
    if layout[0] is bytes:
        return np.frombuffer(layout[2], bool).reshape(layout[1])
    return _container(layout)([fill(part, values) for part in layout[2:]])


def contents(filled: Any) -> list[object]:
    """Everything in an argument that a function could change in place."""
    if isinstance(filled, np.ndarray) and filled.dtype == object:
        return list(filled.flat)
    if isinstance(filled, list | tuple | dict):
        items = filled.values() if isinstance(filled, dict) else filled
        return [thing for item in items for thing in contents(item)]
    return [filled]


def reader(layout: Layout, *, many: bool, start: int = 0) -> Callable[[Any], Any]:
    """A function that builds the result from a buffer of floats, or from a row for each point."""
    count = size(layout)
    if layout is float:
        return (lambda rows: rows[:, start]) if many else itemgetter(start)
    if layout is bool or (layout[0] is np.ndarray and layout[2] is bool):
        numbers = reader(float if layout is bool else (*layout[:2], float), many=many, start=start)
        return lambda source: numbers(source) != 0
    if layout[0] is np.ndarray:
        shape = layout[1]
        if many:
            return lambda rows: rows[:, start : start + count].reshape(len(rows), *shape)
        return lambda buffer: np.ndarray(shape, _FLOAT64, buffer, 8 * start)
    if layout[0] is object:
        return lambda _: layout[2]
    if many and layout[0] is list and all(part is float for part in layout[2:]):
        return reader((np.ndarray, (count,), float), many=True, start=start)
    parts, build = [], _container(layout)
    for part in layout[2:]:
        parts.append(reader(part, many=many, start=start))
        start += size(part)
    return lambda numbers: build([part(numbers) for part in parts])
