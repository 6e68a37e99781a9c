"""The border with NumPy, which is imported only once an array is in play."""

from collections.abc import Callable, Sequence
from typing import Any

from autograd_mini.engine import tracing
from autograd_mini.engine.value import Value, as_float

Shape = tuple[int, ...]


def is_array(x: object) -> bool:
    return isinstance(x, list | tuple | range) or hasattr(x, "__array__")


def flatten(x: Any) -> tuple[Shape, list[Any]]:
    """The shape of a number or of nested numbers, and its elements as Values or floats."""
    if not is_array(x):
        return (), [x if isinstance(x, Value) else as_float(x)]
    import numpy as np

    array = np.asarray(x, dtype=object)
    if any(isinstance(item, list | tuple) for item in array.flat):
        raise ValueError("the rows have different lengths; pass rows of one length, or a flat list")
    return array.shape, [i if isinstance(i, Value) else as_float(i) for i in array.flat]


def assemble(shape: Shape, items: Sequence[Any]) -> Any:
    """The inverse of `flatten`: a bare element, or an array of floats or of Values."""
    if not shape:
        return items[0]
    import numpy as np

    if any(isinstance(item, Value) for item in items):
        array = np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
        trace = tracing.current.get()
        return array.view(trace.array_type) if trace else array
    return np.array(items, dtype=float).reshape(shape)


def broadcast(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Apply a function of numbers to each element of its broadcast arguments."""
    import numpy as np

    elements = np.broadcast(*(np.asarray(argument, dtype=object) for argument in arguments))
    return assemble(elements.shape, list(map(function, *elements.iters)))


def holds_value(x: object) -> bool:
    if isinstance(x, list | tuple):
        return any(map(holds_value, x))
    if isinstance(x, dict):
        return any(map(holds_value, x.values()))
    if hasattr(x, "__array__"):
        array = x.__array__()
        return array.dtype == object and any(map(holds_value, array.flat))
    return isinstance(x, Value)
