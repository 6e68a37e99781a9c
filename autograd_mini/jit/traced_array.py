"""The array in which a traced function receives its Values."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_mini.engine.tracing import TraceError

# On an ordinary array of objects, NumPy would turn each condition into a bool: a Python branch.
_CONDITIONS: dict[object, Callable[..., Any]] = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.logical_and: lambda a, b: (a != 0) & (b != 0),
    np.logical_or: lambda a, b: (a != 0) | (b != 0),
    np.logical_not: lambda x: x == 0,
    np.invert: lambda x: x == 0,
    np.isnan: lambda x: x != x,
    np.isfinite: lambda x: abs(x) < np.inf,
}


class TracedArray(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc in _CONDITIONS and method == "__call__":
            ufunc = np.frompyfunc(_CONDITIONS[ufunc], ufunc.nin, 1)
        if "out" in kwargs:
            kwargs["out"] = tuple(map(_plain, kwargs["out"]))
        return _traced(getattr(ufunc, method)(*map(_plain, inputs), **kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.nan_to_num:  # It would return an array of objects unchanged.
            raise TraceError("cannot compile np.nan_to_num; use ag.where(np.isnan(x), 0, x)")
        return _traced(super().__array_function__(function, types, args, kwargs))


def _plain(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, TracedArray) else x


def _traced(x: Any) -> Any:
    return x.view(TracedArray) if isinstance(x, np.ndarray) and x.dtype == object else x
