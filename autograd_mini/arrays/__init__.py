"""The border with NumPy, SciPy and pandas. The engine calls what this module names."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import bool_

from autograd_mini.engine import Value
from autograd_mini.engine.structure import RECORDED, Shape

__all__ = ["assemble", "bool_", "broadcast", "flatten", "holds_value"]


def flatten(x: Any) -> tuple[Shape, list[Any]]:
    """The shape of an array or of nested lists, and its elements as they are."""
    array = np.asarray(x) if isinstance(x, np.ndarray) else np.asarray(x, dtype=object)
    items = list(array.flat)
    if array.dtype == object and any(isinstance(item, list | tuple) for item in items):
        raise ValueError("the rows have different lengths; pass rows of one length, or a flat list")
    return array.shape, items


def assemble(shape: Shape, items: Sequence[Any]) -> Any:
    """An array of plain numbers, or of ours if there is one among the items."""
    if any(isinstance(item, RECORDED) for item in items):
        return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
    return np.array(items).reshape(shape)


def broadcast(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Apply a function of numbers to each element of its broadcast arguments."""
    elements = np.broadcast(*(np.asarray(argument, dtype=object) for argument in arguments))
    results = list(map(function, *elements.iters))
    return assemble(elements.shape, results) if elements.shape else results[0]


def holds_value(x: Any) -> bool:
    array = x.__array__()
    return array.dtype == object and any(isinstance(item, Value) for item in array.flat)
