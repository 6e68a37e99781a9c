"""The answer to NumPy's `__array_ufunc__`: a ufunc's options and methods, around its rule."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from autograd_mini.arrays import masks
from autograd_mini.arrays.array import (
    MaskedError,
    UnsupportedError,
    ValueArray,
    as_array,
    boxed,
    cast,
    frames,
    holds_value,
    is_float,
    kind_of,
    objects,
    operand,
    settled,
)
from autograd_mini.arrays.dispatch import TABLE, call, checked_kind, is_foreign, name_of, store
from autograd_mini.arrays.elementwise import BARE_FLOATS, Elementwise, each, where
from autograd_mini.arrays.reductions import along, running
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import next_serial

_PANDAS_OPERATORS = frozenset(
    {"pandas.core.computation.expressions", "pandas.core.ops.array_ops", "pandas.core.roperator"}
)
_FOLDS: dict[Any, Any] = {
    np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min,
    np.logical_and: np.all, np.logical_or: np.any,
}  # fmt: skip
_FOLDED_IN_TURN = frozenset({
    "subtract", "divide", "maximum", "minimum", "fmax", "fmin", "hypot", "logaddexp", "logaddexp2",
    "logical_and", "logical_or", "logical_xor",
})  # fmt: skip


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if method == "__call__" and not kwargs:  # The common case has no dtype to work out.
        rule, gives = _on_floats(ufunc)
        if rule and (BARE_FLOATS.issuperset(map(type, inputs)) or all(map(_is_bare, inputs))):
            since = next_serial()
            return cast(rule(*map(operand, inputs)), gives, since)
        if rule and all(map(_holds_floats, inputs)):
            return _for_the_caller(each(rule, inputs, [np.float64] * len(inputs), gives))
    if any(hasattr(x, "iloc") for x in inputs):
        return frames().call_ufunc(ufunc, method, inputs, kwargs)
    if any(is_foreign(type(x), "__array_ufunc__") for x in (*inputs, *kwargs.get("out", ()))):
        return NotImplemented
    if len(kwargs.get("out", ())) == 1:
        kwargs = kwargs | {"out": kwargs["out"][0]}
    name = name_of(ufunc) + ("" if method == "__call__" else f".{method}")
    handler = _METHODS.get(method) if name_of(ufunc) in TABLE or _is_python(ufunc) else None
    return _for_the_caller(
        call(name, handler, partial(_original, method), (ufunc, *inputs), kwargs)
    )


def _for_the_caller(result: Any) -> Any:
    """pandas takes `series * v` to its bare arrays, and makes a column of whatever comes back."""
    is_for_pandas = sys._getframe(3).f_globals.get("__name__") in _PANDAS_OPERATORS
    return frames().for_pandas(result) if is_for_pandas else result


def _is_bare(x: Any) -> bool:
    if type(x) is np.ndarray:  # NumPy's floats compare as 0-d arrays.
        return not x.ndim and x.dtype == np.float64
    return type(x) in BARE_FLOATS or (isinstance(x, StandIn) and isinstance(x, float))


def _holds_floats(x: Any) -> bool:
    """One input is ours, so if all pass this test, a Python int among them counts as a float."""
    if type(x) is ValueArray:
        return is_float(x)
    return x.dtype == np.float64 if type(x) is np.ndarray else type(x) is int or _is_bare(x)


@cache
def _on_floats(ufunc: np.ufunc) -> tuple[Any, type]:
    entry = TABLE.get(name_of(ufunc))
    if entry is None or not isinstance(entry.rule, Elementwise):
        return None, np.float64
    return entry.rule.on_floats, np.bool_ if "d" * ufunc.nin + "->?" in ufunc.types else np.float64


def _is_python(ufunc: np.ufunc) -> bool:
    """np.vectorize and np.frompyfunc make ufuncs that only call the user's function."""
    return ufunc.types == ["O" * ufunc.nin + "->O"]


def _original(method: str, ufunc: np.ufunc, *inputs: Any, **kwargs: Any) -> Any:
    return getattr(ufunc, method)(*inputs, **kwargs)


def _call(ufunc: np.ufunc, *inputs: Any, out: Any = None, dtype: Any = None, **options: Any) -> Any:
    mask, casting = options.pop("where", True), options.pop("casting", "same_kind")
    for key in options.keys() - {"order", "subok"}:
        raise UnsupportedError(f"with {key}=")
    if any(isinstance(x, np.matrix) for x in inputs):
        raise UnsupportedError("of an np.matrix, whose operators are not an array's,")
    if any(hasattr(x, "mask") for x in inputs):
        if out is not None or not holds_value(inputs):
            raise MaskedError(name_of(ufunc))
        return masks.call_ufunc(ufunc, "__call__", inputs, {})
    if dtype is not None and checked_kind(dtype, kind_of(*map(as_array, inputs))) is np.float64:
        inputs = tuple(as_array(x).astype(np.float64) for x in inputs)
    if not any(type(as_array(x)) is ValueArray for x in inputs):
        result = ufunc(*inputs)  # Only `out` or `where` is ours.
    elif _is_python(ufunc):
        result = ufunc(*(as_array(x).view(np.ndarray) for x in inputs))
        result = as_array(result) if isinstance(result, np.ndarray) else result
    else:
        rule = TABLE[name_of(ufunc)].rule
        result = rule(ufunc, *inputs) if isinstance(rule, Elementwise) else rule(*inputs)
    if out is None:
        return result
    if not isinstance(out, np.ndarray):
        raise UnsupportedError("with out=")
    return store(name_of(ufunc), result if mask is True else where(mask, result, out), out, casting)


def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    return ufunc(as_array(a).reshape(np.shape(a) + (1,) * np.ndim(b)), b, **options)


def _reduce(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
    if ufunc in _FOLDS:
        options |= {} if dtype is None or np.dtype(dtype) == bool else {"dtype": dtype}
        return _FOLDS[ufunc](a, axis=axis, **options)
    if dtype is not None or options.keys() - {"keepdims"}:
        raise UnsupportedError("with these options")
    name, kind = ufunc.__name__, _own_kind(ufunc, a)
    return along(a, axis, options.get("keepdims", False), partial(reduce, ufunc), kind, name=name)


def _accumulate(ufunc: np.ufunc, a: Any, axis: int = 0, dtype: Any = None) -> Any:
    if ufunc in (np.add, np.multiply):
        return (np.cumsum if ufunc is np.add else np.cumprod)(a, axis, dtype)
    return running(a, axis, ufunc, checked_kind(dtype, _own_kind(ufunc, a)))


def _own_kind(ufunc: np.ufunc, a: Any) -> type:
    kind = kind_of(as_array(a))
    if ufunc.__name__ not in _FOLDED_IN_TURN:
        raise UnsupportedError
    if ufunc(kind(1), kind(1)).dtype != kind:
        raise UnsupportedError(f"of {np.dtype(kind)}")
    return kind


def _at(ufunc: np.ufunc, a: Any, index: Any, *others: Any) -> None:
    places = np.arange(a.size).reshape(a.shape)[settled(index)]
    columns = [np.broadcast_to(objects(other), np.shape(places)).flat for other in others]
    for place, *rest in zip(np.ravel(places), *columns, strict=True):
        cell = a[(*np.unravel_index(place, a.shape), ...)]
        store(f"{name_of(ufunc)}.at", boxed((), [ufunc(cell[()], *rest)]), cell, "unsafe")


_METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _call, "outer": _outer, "reduce": _reduce, "accumulate": _accumulate, "at": _at,
}  # fmt: skip
