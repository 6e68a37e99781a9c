"""Functions whose code in NumPy is right for Values: it only moves, adds or multiplies them."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from autograd_mini.arrays.array import (
    UnsupportedError,
    ValueArray,
    as_array,
    cast,
    holds_value,
    kind_of,
    objects,
    settled,
    wrap,
)
from autograd_mini.arrays.dispatch import checked_kind, implements, store
from autograd_mini.arrays.elementwise import truth, where
from autograd_mini.engine.structure import RECORDED, mapped

MOVING, MAKING = "Shapes and indexing", "New arrays"


def _by_numpy(name: str, data: list[str], *args: Any, **kwargs: Any) -> Any:
    """NumPy's own code, on bare arrays of objects.

    `data` says which arguments hold the numbers: "1:a" is argument 1, or keyword a.
    """
    dtype = kwargs.pop("dtype", None)
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    depths = {key: _depth(name, entry) for entry in data for key in _keys(entry)}
    arrays: list[Any] = []
    for key in depths.keys() & given.keys():
        _at_depth(lambda x: arrays.append(as_array(x)), given[key], depths[key])
    kind = checked_kind(dtype, kind_of(*arrays))
    if name == "insert" and kind is not kind_of(as_array(given.get(0, given.get("arr")))):
        raise UnsupportedError("into an array of whole numbers")
    for key, x in given.items():
        if key in depths:
            given[key] = _at_depth(partial(objects, kind=kind), x, depths[key])
        elif holds_value(x):
            raise UnsupportedError(f"with Values in argument {key}")
        else:
            given[key] = settled(x)
    return _rewrapped(getattr(np, name)(*[given.pop(i) for i in range(len(args))], **given), kind)


def _keys(entry: str) -> list[Any]:
    position, _, keyword = entry.partition(":")
    return [int(position), keyword]


def _depth(name: str, entry: str) -> float:
    """How deep in lists the argument holds its arrays."""
    return math.inf if name == "block" else entry.endswith(("arrays", "tup", "choices"))


def _at_depth(function: Callable[[Any], Any], x: Any, depth: float) -> Any:
    if depth and isinstance(x, list | tuple if depth > 1 else Iterable):
        return [_at_depth(function, part, depth - 1) for part in x]
    return function(x)


def _rewrapped(result: Any, kind: type) -> Any:
    if isinstance(result, list | tuple):
        return type(result)(_rewrapped(part, kind) for part in result)
    if not isinstance(result, np.ndarray):
        return cast(result, kind)
    return wrap(result, kind)


def _computed(name: str, data: list[str], *args: Any, **kwargs: Any) -> Any:
    """As `_by_numpy`, where the result is a new array, with zeros or arithmetic of NumPy's."""
    result = _by_numpy(name, data, *args, **kwargs)
    if kind_of(as_array(result)) is np.bool_:
        raise UnsupportedError("of conditions")
    if not isinstance(result, ValueArray):
        return result
    return wrap(objects(result.view(np.ndarray), kind_of(result)), kind_of(result))


for _names, _data in {
    "reshape ravel transpose swapaxes moveaxis rollaxis squeeze expand_dims roll repeat take "
    "diagonal copy resize": "0:a",
    "flip fliplr flipud rot90": "0:m", "tile": "0:A", "broadcast_to": "0:array",
    "matrix_transpose unstack": "0:x", "delete take_along_axis": "0:arr",
    "split array_split hsplit vsplit dsplit": "0:ary", "compress": "1:a", "extract": "1:arr",
    "concatenate stack block": "0:arrays", "hstack vstack dstack column_stack": "0:tup",
    "append": "0:arr 1:values", "insert": "0:arr 2:values", "choose": "1:choices",
}.items():  # fmt: skip
    for _name in _names.split():
        implements(MOVING, _name)(partial(_by_numpy, _name, _data.split()))
for _names, _data in {"diag diagflat": "0:v", "tril triu": "0:m"}.items():
    for _name in _names.split():
        implements(MOVING, _name)(partial(_computed, _name, _data.split()))
for _name, _data in {
    "outer": "0:a 1:b", "kron": "0:a 1:b", "cross": "0:a 1:b", "polyval": "0:p 1:x",
    "convolve": "0:a 1:v", "correlate": "0:a 1:v", "vander": "0:x",
}.items():  # fmt: skip
    implements("Products and differences", _name)(partial(_computed, _name, _data.split()))


def _each_by_numpy(name: str, *arrays: Any, **options: Any) -> Any:
    """As `_by_numpy`, where each array gives a result of its own kind."""
    bare = [objects(x) if type(x) is ValueArray else x for x in map(as_array, arrays)]
    return mapped(as_array, getattr(np, name)(*bare, **options))


for _name in ("atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "meshgrid"):
    implements(MOVING, _name)(partial(_each_by_numpy, _name))


@implements(MOVING, "pad")
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    array, ends = as_array(array), as_array(constant_values)
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise UnsupportedError(f"with mode={mode!r}")
    # Pad the places, and then fetch what belongs in each.
    places = np.arange(array.size + ends.size)
    options: Any = {"constant_values": places[array.size :].reshape(ends.shape)}
    own = places[: array.size].reshape(array.shape)
    padded = np.pad(own, settled(pad_width), mode, **options if mode == "constant" else {})  # type: ignore[call-overload]
    kind = kind_of(array)
    return wrap(np.append(objects(array), objects(ends, kind))[padded], kind)


@implements(MOVING, "sliding_window_view", "numpy.lib.stride_tricks")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(objects(x), settled(window_shape), axis)
    return wrap(windows, kind_of(as_array(x)))


def _about_the_shape(name: str, *args: Any, **kwargs: Any) -> Any:
    def bare(x: Any) -> Any:
        return objects(x) if isinstance(x, (*RECORDED, ValueArray)) else x

    return getattr(np, name)(bare(args[0]), *map(settled, args[1:]), **kwargs)


def _about_the_kind(name: str, *args: Any) -> Any:
    def plain(x: Any) -> Any:
        is_ours = isinstance(x, (*RECORDED, ValueArray))
        return np.zeros(np.shape(x), kind_of(as_array(x)))[()] if is_ours else x

    return getattr(np, name)(*map(plain, args))


def _about_memory(name: str, a: Any, b: Any) -> Any:
    return getattr(np, name)(np.asarray(a), np.asarray(b))


def _places(name: str, a: Any) -> Any:
    return getattr(np, name)(settled(truth(a)))


_QUESTIONS: dict[str, Callable[..., Any]] = {
    "shape ndim size diag_indices_from tril_indices_from triu_indices_from": _about_the_shape,
    "iscomplexobj isrealobj iscomplex isreal": _about_the_kind,
    "shares_memory may_share_memory": _about_memory,
    "nonzero flatnonzero argwhere": _places,
}
for _names, _rule in _QUESTIONS.items():
    for _name in _names.split():
        implements(MOVING, _name)(partial(_rule, _name))


@implements(MOVING, "result_type")
def result_type(*arrays: Any) -> Any:
    """An array that is to hold results of these needs the dtype that they have."""
    return np.dtype(object)


@implements(MOVING, "copyto")
def copyto(dst: Any, src: Any, casting: str = "same_kind", **options: Any) -> None:
    mask = options.get("where", True)
    store("numpy.copyto", src if mask is True else where(mask, src, dst), dst, casting)


@implements(MOVING, "put")
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    changed = ValueArray(a)
    changed.put(ind, v, mode)
    store("numpy.put", changed, a)


@implements(MOVING, "putmask")
def putmask(a: Any, mask: Any, values: Any) -> None:
    repeated = np.resize(as_array(values), a.shape)
    store("numpy.putmask", where(truth(mask).reshape(a.shape), repeated, a), a)


@implements(MOVING, "fill_diagonal")
def fill_diagonal(a: Any, val: Any) -> None:
    places = np.zeros(a.shape, bool)
    np.fill_diagonal(places, True)
    put(a, np.flatnonzero(places), val)


@implements(MOVING, "apply_along_axis")
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(as_array(arr), axis, -1)
    results = np.stack([func1d(row, *args, **kwargs) for row in rows.reshape(-1, rows.shape[-1])])
    new = range(results.ndim - 1)
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    return np.moveaxis(
        results, [rows.ndim - 1 + k for k in new], [axis % rows.ndim + k for k in new]
    )


@implements(MAKING, "full_like")
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True,
    shape: Any = None,
) -> Any:  # fmt: skip
    kind, shape = kind_of(as_array(a)), np.shape(a) if shape is None else settled(shape)
    if dtype is not None and np.dtype(dtype) != object:
        kind = np.dtype(dtype).type
    if dtype is not None and kind is not np.float64:
        return np.full(shape, settled(as_array(fill_value)), dtype)
    return wrap(np.broadcast_to(objects(fill_value, kind), shape).copy(), kind)


def _filled_like(number: int, a: Any, *args: Any, **kwargs: Any) -> Any:
    return full_like(a, number, *args, **kwargs)


implements(MAKING, "zeros_like empty_like")(partial(_filled_like, 0))
implements(MAKING, "ones_like")(partial(_filled_like, 1))


@implements(MAKING, "array asarray")
def array_like(numbers: Any, dtype: Any = None) -> Any:
    """NumPy asks for these two only when it is given like=."""
    return ValueArray(numbers).astype(checked_kind(dtype, kind_of(as_array(numbers))), copy=False)


@implements(MAKING, "linspace")
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False
) -> Any:
    start, stop, num = as_array(start) * 1.0, as_array(stop) * 1.0, settled(num)
    steps = num - bool(endpoint)
    step = (stop - start) / (steps if steps > 0 else np.nan)
    points = ValueArray(
        np.multiply.outer(np.arange(num), step if steps > 0 else 0.0 * stop) + start
    )
    if endpoint and num > 1:
        points[-1] = stop
    return (points, step) if retstep else points


@implements(MAKING, "logspace")
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if np.ndim(base):
        raise UnsupportedError("with several bases")
    return np.power(base, linspace(start, stop, num, endpoint))


@implements(MOVING, "astype")
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    result = as_array(x).astype(dtype, copy=copy)
    return result if isinstance(x, np.ndarray) else result[()]
