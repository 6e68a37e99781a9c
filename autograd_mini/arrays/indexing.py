"""Fancy indices and writes. NumPy does the indexing, on an array of positions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_mini.arrays.flows import shape_of, spread
from autograd_mini.arrays.moves import Gather
from autograd_mini.arrays.operands import as_array, is_ours, node_of, record, settled
from autograd_mini.arrays.storage import joined, picked
from autograd_mini.arrays.value_array import ValueArray, _is_basic, _laid_like
from autograd_mini.arrays.windows import Ints, Window, positions_in
from autograd_mini.engine import Value, tracing
from autograd_mini.engine.structure import RECORDED
from autograd_mini.engine.value import lift


def fancy(array: ValueArray, key: Any) -> Any:
    storage = array._stored()
    if storage.owners is None and (found := _leading(array, key)):
        return record(Gather(-found[0].ndim), found)
    positions = array._seen().of(storage.positions)[settled(key)]
    if storage.is_live and positions.ndim:
        cells = list(map(storage.element, positions.ravel().tolist()))
        return array.of_cells(cells, np.empty_like(positions, array.dtype))
    return _result(array, storage.read(positions), positions, array.dtype)


def taken(table: Any, indices: Any) -> Any:
    """`ag.take`, at an array of indices."""
    rows, indices, trace = as_array(table), as_array(indices), tracing.current.get()
    if indices.size and indices.dtype.kind not in "iu":
        raise IndexError(f"take needs whole numbers as its indices but got {indices.dtype}")
    if is_ours(rows):
        rows = rows.of(rows.node)  # Of leaves, the numbers that they hold now.
    elif trace and is_ours(indices):
        rows = trace.writable(np.array(rows))
    return rows[indices if indices.size else np.zeros(indices.shape, int)]


def _leading(array: ValueArray, key: Any) -> tuple[Any, Any] | None:
    """If the key is arrays of whole numbers for the first axes: those axes as one, and its
    index."""
    keys = [*key] if type(key) is tuple else [key]
    while (
        len(keys) > 1
        and type(keys[-1]) is slice
        and keys[-1] == slice(None)
        and len(keys) <= array.ndim
    ):
        keys.pop()
    if len(keys) > array.ndim or not all(
        isinstance(k, np.ndarray) and k.dtype.kind == "i" and k.ndim and k.size for k in keys
    ):
        return None
    if len(keys) == 1 and not tracing.current.get():  # np.take checks it.
        return array, keys[0]
    index: Any = None
    for own, length in zip(keys, array.shape, strict=False):
        low, own = own.min(), own.astype(np.intp, copy=False)
        if not (low >= -length) & (own.max() < length):
            return None  # NumPy's own error follows.
        own = own % length if low < 0 else own
        index = own if index is None else index * length + own
    return array.reshape(-1, *array.shape[len(keys) :]) if keys[1:] else array, index


def _result(like: ValueArray, node: Value, positions: Ints, dtype: Any) -> Any:
    if not positions.ndim:
        return like._element(node)
    layout = np.empty_like(positions, dtype)
    return like.of(_laid_like(node, layout), layout)


def moved(move: Callable[..., Any], *operands: Any) -> Any:
    """What move(*operands) gives, where that only copies their numbers about. It may add zeros."""
    arrays = list(map(as_array, operands))
    ours = [x for x in arrays if is_ours(x)]
    like = next((x for x in ours if type(x) is ValueArray), ours[0] if ours else None)
    if like is None:
        return move(*arrays)
    places, start = [], 1  # Position 0 is for the zeros.
    for x in arrays:
        places.append(np.empty_like(x._layout if is_ours(x) else x, np.intp))
        places[-1][...] = positions_in(x.shape) + start
        start += x.size
    dtype = like.dtype if like._holds_values else np.result_type(*[x.dtype for x in arrays])
    found = np.asarray(move(*places))
    has_zeros = not found.all()
    if any(x.is_live for x in ours) or not any(x.ndim for x in ours):
        pool = [
            lift(0.0),
            *[c for x in arrays for c in (x.cells() if is_ours(x) else map(lift, x.flat))],
        ]
        cells = [pool[i] for i in found.ravel().tolist()]
        return (
            like.of_cells(cells, np.empty_like(found, dtype))
            if found.ndim
            else like._element(cells[0])
        )
    source = joined([lift(0.0)] * has_zeros + list(map(node_of, arrays)))
    return _result(like, picked(source, found if has_zeros else found - 1), found, dtype)


def assign(array: ValueArray, key: Any, numbers: Any) -> None:
    storage = array._stored()
    place: Any = array._position(key)
    source: Any = (
        numbers if isinstance(numbers, RECORDED) or type(numbers) is float else as_array(numbers)
    )
    if shape_of(source) or not isinstance(source, (*RECORDED, float)) or not array._holds_values:
        source = as_array(source).astype(array.dtype, copy=False)
    if place is None:
        if _is_basic(key):
            keys = key if type(key) is tuple else (key,)
            view = array._layout[keys if any(k is ... for k in keys) else (*keys, ...)]
            place = Window.seen_by(view, storage.address)
        else:
            place = np.asarray(array._seen().of(storage.positions)[settled(key)])
    shape = () if isinstance(place, int) else place.shape
    if extra := max(0, len(shape_of(source)) - len(shape)):  # NumPy lets leading axes of 1 pass.
        source = source.reshape(source.shape[extra:])
    if shape_of(source) not in ((), shape) and np.broadcast_shapes(source.shape, shape) != shape:
        raise ValueError(
            f"could not broadcast input array from shape {source.shape} into shape {shape}"
        )
    if is_ours(source) and source.is_live:
        positions = place.positions() if isinstance(place, Window) else np.asarray(place)
        for at, cell in zip(positions.ravel().tolist(), spread(source, shape).cells(), strict=True):
            storage.write(at, cell)
    elif math.prod(shape):
        storage.write(place, node_of(source))
