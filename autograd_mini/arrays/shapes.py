"""Functions that only move numbers about, or make new arrays. NumPy's own code says how."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from autograd_mini.arrays.choices import where
from autograd_mini.arrays.dispatch import as_dtype, implements, store, without_gradient
from autograd_mini.arrays.flows import shape_of
from autograd_mini.arrays.indexing import moved
from autograd_mini.arrays.moves import Gather, Move, Roll
from autograd_mini.arrays.operands import (
    UnsupportedError,
    as_array,
    as_values,
    is_ours,
    record,
    settled,
)
from autograd_mini.arrays.reductions import axes_of
from autograd_mini.arrays.windows import Window
from autograd_mini.engine import tracing
from autograd_mini.engine.structure import RECORDED, holds_value

MOVING, MAKING = "Shapes and indexing", "New arrays"
without_gradient(MOVING, "nonzero flatnonzero argwhere")


def _viewed(function: Any, keyword: str, *args: Any, **options: Any) -> Any:
    first, *others = (options.pop(keyword), *args) if keyword in options else args
    others, options = settled(others), {key: settled(x) for key, x in options.items()}
    if not is_ours(array := as_array(first)):
        return function(array, *others, **options)
    if function is np.unstack and array.ndim == 1 if hasattr(np, "unstack") else False:
        return tuple(array)
    return (
        array.viewed(lambda x: function(x, *others, **options))
        if array.ndim or function is not np.flip
        else array[()]
    )


def _moved(name: str, data: list[str], *args: Any, **options: Any) -> Any:
    """`data` says which arguments hold the numbers: "1:a" is argument 1, or keyword a."""
    dtype = options.pop("dtype", None)
    given: dict[Any, Any] = dict(enumerate(args)) | options
    depths = {key: _depth(name, entry) for entry in data for key in _keys(entry) if key in given}
    arrays: list[Any] = []
    for key, depth in depths.items():
        given[key] = _at_depth(lambda x: arrays.append(as_dtype(x, dtype)), given[key], depth)
    if name == "insert" and arrays[0].dtype != float:
        raise UnsupportedError("into an array of whole numbers")

    def move(*places: Any) -> Any:
        rest = iter(places)
        own = {key: _at_depth(lambda _: next(rest), given[key], n) for key, n in depths.items()}
        own = {key: settled(x) for key, x in given.items() if key not in own} | own
        return getattr(np, name)(*[own.pop(i) for i in range(len(args))], **own)

    return moved(move, *arrays)


def _keys(entry: str) -> list[Any]:
    position, _, keyword = entry.partition(":")
    return [int(position), keyword]


def _depth(name: str, entry: str) -> float:
    """How deep in lists the argument holds its arrays."""
    return math.inf if name == "block" else entry.endswith(("arrays", "choices"))


def _at_depth(function: Callable[[Any], Any], x: Any, depth: float) -> Any:
    if depth and isinstance(x, list | tuple if depth > 1 else Iterable):
        return [_at_depth(function, part, depth - 1) for part in x]
    return function(x)


for _names, _keyword in {
    "transpose swapaxes moveaxis rollaxis squeeze expand_dims diagonal": "a",
    "flip fliplr flipud rot90": "m", "broadcast_to": "array", "matrix_transpose unstack": "x",
    "split array_split hsplit vsplit dsplit": "ary",
}.items():  # fmt: skip
    for _name in _names.split():
        implements(MOVING, _name)(partial(_viewed, getattr(np, _name, None), _keyword))
implements(MOVING, "sliding_window_view", "numpy.lib.stride_tricks")(
    partial(_viewed, np.lib.stride_tricks.sliding_window_view, "x")
)
for _names, _data in {
    "repeat resize": "0:a", "tile": "0:A", "delete": "0:arr", "compress": "1:a",
    "extract": "1:arr", "block": "0:arrays", "insert": "0:arr 2:values", "choose": "1:choices",
    "diagflat": "0:v", "tril triu": "0:m",
}.items():  # fmt: skip
    for _name in _names.split():
        implements(MOVING, _name)(partial(_moved, _name, _data.split()))


def _each_viewed(function: Any, *arrays: Any) -> Any:
    found = [_viewed(function, "", x) for x in arrays]
    return found[0] if len(found) == 1 else tuple(found)


for _name in "atleast_1d", "atleast_2d", "atleast_3d":
    implements(MOVING, _name)(partial(_each_viewed, getattr(np, _name)))


@implements(MOVING, "broadcast_arrays")
def broadcast_arrays(*arrays: Any) -> Any:
    shape = np.broadcast_shapes(*map(shape_of, arrays))
    return tuple(np.broadcast_to(as_array(x), shape) for x in arrays)


@implements(MOVING, "meshgrid")
def meshgrid(*xs: Any, indexing: Any = "xy", sparse: bool = False, copy: bool = True) -> Any:
    places = np.meshgrid(*[np.arange(np.size(x)) for x in xs], indexing=indexing, sparse=sparse)
    return tuple(as_array(x).ravel()[own] for x, own in zip(xs, places, strict=True))


@implements(MOVING, "concatenate")
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    parts = [as_dtype(x, dtype) for x in arrays]
    if axis is None:
        parts, axis = [x.ravel() for x in parts], 0
    ours = [x for x in parts if is_ours(x)]
    is_in_c_order = all(x.ndim < 2 or x.flags.c_contiguous for x in parts)
    if not ours or any(x.is_live for x in ours) or not all(x.ndim for x in parts):
        return moved(lambda *places: np.concatenate(places, axis), *parts)
    [axis] = axes_of(parts[0], axis)
    if len({x.shape[:axis] + x.shape[axis + 1 :] for x in parts}) > 1 or (
        not is_in_c_order and all(x.flags.f_contiguous for x in parts)
    ):
        return moved(lambda *places: np.concatenate(places, axis), *parts)
    ends = list(accumulate((x.shape[axis] for x in parts), initial=0))
    whole = Window.whole((*parts[0].shape[:axis], ends[-1], *parts[0].shape[axis + 1 :]))
    puts = tuple(map(partial(whole.sliced, axis), ends, ends[1:]))
    return Move(whole.shape, (None,) * len(parts), puts)(*parts)


@implements(MOVING, "stack")
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    parts = list(arrays)
    if all(isinstance(x, (*RECORDED, float, int)) for x in parts) and axis in (0, -1):
        return as_dtype(parts, dtype)
    parts = [as_dtype(x, dtype) for x in parts]
    if (
        len({x.shape for x in parts}) > 1
        or any(is_ours(x) and x.is_live for x in parts)
        or not parts[0].ndim
    ):
        return moved(lambda *places: np.stack(places, axis), *parts)
    [axis], shape = axes_of(np.empty((0,) * (parts[0].ndim + 1)), axis), parts[0].shape
    whole = Window.whole((*shape[:axis], len(parts), *shape[axis:]))
    step, strides = (
        whole.strides[axis] * bool(whole.size),
        whole.strides[:axis] + whole.strides[axis + 1 :],
    )
    puts = tuple(Window(i * step, shape, strides) for i in range(len(parts)))
    return Move(whole.shape, (None,) * len(parts), puts)(*parts)


def _stacked(widen: Any, axis: int, tup: Any, *, dtype: Any = None) -> Any:
    parts = [widen(as_array(x)) for x in tup]
    return concatenate(parts, min(axis, parts[0].ndim - 1), dtype=dtype)


implements(MOVING, "vstack")(partial(_stacked, np.atleast_2d, 0))
implements(MOVING, "hstack")(partial(_stacked, np.atleast_1d, 1))
implements(MOVING, "dstack")(partial(_stacked, np.atleast_3d, 2))
implements(MOVING, "column_stack")(
    partial(_stacked, lambda x: x.reshape(-1, 1) if x.ndim < 2 else x, 1)
)
implements(MOVING, "append")(lambda arr, values, axis=None: concatenate([arr, values], axis))
implements(MOVING, "ravel")(lambda a, order="C": as_array(a).ravel(order))
implements(MOVING, "copy")(lambda a, order="K": as_array(a).copy(order))


@implements(MOVING, "reshape")
def reshape(a: Any, shape: Any = None, order: Any = "C", *, newshape: Any = None) -> Any:
    return as_array(a).reshape(newshape if shape is None else shape, order=order)


@implements(MOVING, "roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a, shift = as_array(a), shift if type(shift) is int else settled(shift)
    axis = 0 if axis is None and a.ndim == 1 else axis
    if (
        not (type(shift) is int is type(axis) and is_ours(a) and a.size and a.flags.c_contiguous)
        or a.is_live
    ):
        return moved(lambda places: np.roll(places, shift, axis), a)
    return record(Roll(shift, axes_of(a, axis)[0] - a.ndim), [a])


@implements(MOVING, "take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> Any:
    a, indices = as_array(a), as_array(indices)
    if mode == "raise" and indices.dtype.kind == "i" and indices.size and not axis and a.ndim:
        rows = a.ravel() if axis is None else a
        if is_ours(rows) or not indices.ndim or not ((indices >= 0) & (indices < len(rows))).all():
            return (
                rows[indices if indices.ndim else indices[()]].copy()
                if rows.ndim > 1 or indices.ndim
                else rows[indices[()]]
            )
        return Gather(-rows.ndim)(rows, indices)
    return moved(lambda places: np.take(places, settled(indices), axis, mode=mode), a)


@implements(MOVING, "take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr, indices = as_array(arr), as_array(indices)
    if axis is None or not is_ours(arr) or arr.ndim != indices.ndim or indices.dtype.kind != "i":
        return moved(lambda places: np.take_along_axis(places, settled(indices), axis), arr)
    key = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return arr[tuple(key)]


@implements(MOVING, "diag")
def diag(v: Any, k: Any = 0) -> Any:
    return (
        np.diagonal(as_array(v), k)
        if np.ndim(v) == 2
        else moved(lambda x: np.diag(x, settled(k)), v)
    )


@implements(MOVING, "pad")
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise UnsupportedError(f"with mode={mode!r}")
    array, widths = as_array(array), settled(pad_width)
    if mode != "constant":
        return moved(lambda places: np.pad(places, widths, mode), array)
    ends = as_array(constant_values).astype(array.dtype)
    return moved(lambda own, ends: np.pad(own, widths, constant_values=ends), array, ends)


def _about(name: str, *args: Any, **options: Any) -> Any:
    """A question about shapes, dtypes or memory, which any array of that layout answers."""

    def layout(x: Any) -> Any:
        array = as_array(x) if holds_value(x) or isinstance(x, RECORDED) else x
        if is_ours(array) and "memory" in name:
            array._stored()
        return array._layout if is_ours(array) else array

    return getattr(np, name)(*map(layout, args), **options)


for _name in (
    "shape", "ndim", "size", "diag_indices_from", "tril_indices_from", "triu_indices_from",
    "iscomplexobj", "isrealobj", "iscomplex", "isreal", "shares_memory", "may_share_memory",
    "result_type",
):  # fmt: skip
    implements(MOVING, _name)(partial(_about, _name))


@implements(MOVING, "copyto")
def copyto(dst: Any, src: Any, casting: str = "same_kind", **options: Any) -> None:
    mask = options.get("where", True)
    store("numpy.copyto", src if mask is True else where(mask, src, dst), dst, casting)


def _written(name: str, a: Any, *args: Any, **options: Any) -> None:
    """A function that writes its last positional argument into the array `a`."""
    *others, numbers = args

    def write(own: Any, new: Any) -> Any:
        getattr(np, name)(own, *settled(others), new, **options)
        return own

    if not args or not (is_ours(a) or isinstance(a, np.ndarray)):
        raise UnsupportedError("with these arguments")
    store(f"numpy.{name}", moved(write, a, numbers), a, "unsafe")


implements(MOVING, "put")(lambda a, ind, v, mode="raise": _written("put", a, ind, v, mode=mode))
implements(MOVING, "putmask")(
    lambda a, mask, values: _written("putmask", a, as_array(mask) != 0, values)
)
implements(MOVING, "fill_diagonal")(lambda a, val: _written("fill_diagonal", a, val))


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
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True,
    shape: Any = None,
) -> Any:  # fmt: skip
    a = as_array(a)
    dtype = None if dtype is not None and np.dtype(dtype) == object else dtype
    zeros = np.zeros_like(a._layout if is_ours(a) else a, dtype, order, shape=settled(shape))
    array = _writable(zeros, holds_value([a, fill_value]))
    if type(fill_value) is not int or fill_value:
        array[...] = fill_value
    return array


def _writable(numbers: Any, for_values: bool) -> Any:
    """The array, in a form that can come to hold what its model does."""
    if for_values:
        return as_values(numbers) if numbers.dtype == float else numbers
    trace = tracing.current.get()
    return trace.writable(numbers) if trace else numbers


implements(MAKING, "zeros_like empty_like")(
    lambda a, *args, **options: full_like(a, 0, *args, **options)
)
implements(MAKING, "ones_like")(lambda a, *args, **options: full_like(a, 1, *args, **options))


def made_like(function: Any, like: Any, args: Any, options: dict[str, Any]) -> Any:
    """NumPy asks for a function that makes an array only when it is given like=."""
    if function.__name__ in ("array", "asarray", "asanyarray"):
        array = as_dtype(args[0], (*args[1:], options.get("dtype"))[0])
        array = array.copy() if function.__name__ == "array" else array
    else:
        array = (np.zeros if function is np.empty else function)(*settled(args), **options)
    return array if is_ours(array) else _writable(array, holds_value(like))


made_like.is_made_like = True  # type: ignore[attr-defined]
implements(MAKING, "array asarray asanyarray zeros ones empty full eye identity arange")(made_like)


@implements(MAKING, "linspace")
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False
) -> Any:
    start, stop, num = as_array(start) * 1.0, as_array(stop) * 1.0, settled(num)
    steps = num - bool(endpoint)
    step = (stop - start) / (steps if steps > 0 else np.nan)
    points = np.multiply.outer(np.arange(num), step if steps > 0 else 0.0 * stop) + start
    if endpoint and num > 1:
        points = np.concatenate([points[:-1], np.broadcast_to(stop, (1, *points.shape[1:]))])
    return (points, step) if retstep else points


@implements(MAKING, "logspace")
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if np.ndim(base):
        raise UnsupportedError("with several bases")
    return np.power(base, linspace(start, stop, num, endpoint))


@implements(MOVING, "astype")
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    result = as_array(x).astype(dtype, copy=copy)
    return result[()] if isinstance(x, RECORDED) else result
