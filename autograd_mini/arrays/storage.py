"""`Storage`: what an array and its views share.

A node never changes, so a write cannot go into one. It is only noted, cell by cell. The next read
of much of the array then makes one new node of the old one and all the writes. So a loop that fills
an array one element or one row at a time takes linear time.
"""

import weakref
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_mini.arrays import moves
from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.flows import made, shape_of
from autograd_mini.arrays.moves import CONSTANT, Gather, Move
from autograd_mini.arrays.windows import Ints, Window, positions_in
from autograd_mini.engine import Value, graph, table, tracing
from autograd_mini.engine.backward import NO_INPUTS
from autograd_mini.engine.fields import ARGUMENT, VARIES, next_serial
from autograd_mini.engine.value import lift, node

_FEW_WRITES, _SMALL = 16, 512
_WORTH_SHARING, _MOST_SHARED = 1024, 256
_SINGLE = -1  # The spot of a source that is one number.
_copies: dict[object, weakref.ref[NDArray[Any]]] = {}


def constant(array: NDArray[Any]) -> Value:
    """The node of a user's array. It holds a copy, since the user may go on to change the array."""
    owner = array if array.base is None else array.base
    if type(owner) is not np.ndarray or owner.flags.writeable or owner.base is not None:
        array = _copy_of(array, owner)
    trace = tracing.current.get()
    return trace.constant(array) if trace else node(CONSTANT, NO_INPUTS, (), array, 0)


def _copy_of(array: NDArray[Any], owner: object) -> NDArray[Any]:
    """A matrix that a loop uses at every step is copied once."""
    key = array.size >= _WORTH_SHARING and (id(owner), array.shape, array.strides, array.dtype)
    if key and (known := _copies.get(key)) and (copy := known()) is not None:
        bits = f"u{array.itemsize}"
        if (copy.view(bits) == array.view(bits)).all():
            return copy
    copy = array.copy("K")
    copy.setflags(write=False)
    if key:
        if len(_copies) > _MOST_SHARED:
            _copies.clear()
        _copies[key] = weakref.ref(copy)
    return copy


def is_parameter(x: Value) -> bool:
    """Whether it is a leaf whose `.data` may change."""
    return x._left is NO_INPUTS and x._flags & (VARIES | ARGUMENT) == VARIES


def viewed(source: Value, window: Window) -> Value:
    if window.shape == shape_of(source) and window.is_whole(window.size):
        return source
    return made(moves.view(window), [source])


def picked(source: Value, positions: Ints) -> Value:
    """The numbers at these positions of the flat array."""
    size, first = graph.number(source).size, int(positions.flat[0]) if positions.size else 0
    is_a_run = not positions.size or positions.flat[-1] == first + positions.size - 1
    if is_a_run and (np.diff(positions.ravel()) == 1).all():
        return viewed(source, Window.whole(positions.shape)._replace(offset=first))
    return made(Gather(-1), [viewed(source, Window.whole((size,))), constant(positions)])


def joined(parts: Sequence[Value]) -> Value:
    """Their numbers, end to end."""
    if len(parts) == 1 and graph.is_array(parts[0]):
        return parts[0]
    puts, size = [], 0
    for part in parts:
        window = Window.whole(shape_of(part))
        puts.append(window._replace(offset=size * bool(window.size)))
        size += window.size
    return made(Move((size,), (None,) * len(parts), (*puts,)), parts)


class Storage:
    """Cell i holds number `spots[i]` of `sources[owners[i]]`. Before any write, `owners` is
    None."""

    def __init__(self, node: Value, memory: NDArray[Any]) -> None:
        """`memory` lies in C order. Views of it say which cells they see; its numbers go unread."""
        self.memory, self.serial = memory, next_serial()
        self.version: object = None
        self.is_own = memory is node._number
        """Whether the memory holds the first node's numbers after all."""
        self.is_live = False
        """Whether it holds parameters, whose numbers must be read afresh at each use."""
        self.bare: list[tuple[weakref.ref[NDArray[Any]], Window]] = []
        self._start(node)

    def _start(self, node: Value) -> None:
        self.sources = [node]
        self.owners: Any = None
        self.spots: Any = None
        self._places: list[Window | None] = [Window.whole(shape_of(node))]
        self._items: dict[tuple[Value, int], Value] = {}

    @cached_property
    def address(self) -> int:
        return self.memory.ctypes.data

    @cached_property
    def positions(self) -> Ints:
        return np.arange(self.memory.size)

    def element(self, at: int) -> Value:
        source = self.sources[0]
        if self.owners is not None:
            source, at = self.sources[self.owners[at]], self.spots.item(at)
        if at == _SINGLE or type(source._number) is float:
            return source
        if trace := tracing.current.get():
            return trace.item(source, at)
        if (found := self._items.get((source, at))) is None:
            found = self._items[source, at] = moves.item(source, at)
        return found

    def read(self, place: Window | Ints) -> Value:
        if not place.shape:
            return self.element(place.offset if isinstance(place, Window) else place.item())
        if self.owners is not None:
            if self.is_live or 4 * place.size < self.memory.size:
                return self._collected(
                    place.of(self.positions) if isinstance(place, Window) else place
                )
            self._start(self._merged())
        source = self.sources[0]
        if not graph.is_array(source):
            source = moves.pack([source])
        return viewed(source, place) if isinstance(place, Window) else picked(source, place)

    def write(self, place: Window | Ints | int, source: Value) -> None:
        """`source` broadcasts to the place."""
        if trace := tracing.current.get():
            trace.note_write(self.serial)
        self.version, size, shape = object(), self.memory.size, shape_of(source)
        if shape and isinstance(place, Window) and shape == place.shape and place.is_whole(size):
            self.is_live = False
            self._start(source)
        else:
            if self.owners is None:
                self.owners, self.spots = np.zeros(size, np.intp), np.arange(size)
            spots = positions_in(shape) if shape else _SINGLE
            if isinstance(place, Window):
                place.of(self.spots)[...], place.of(self.owners)[...] = spots, len(self.sources)
            else:
                self.spots[place], self.owners[place] = spots, len(self.sources)
            self.sources.append(source)
            if len(self._places) <= _FEW_WRITES:
                window = Window(place, (), ()) if isinstance(place, int) else place
                self._places.append(window if isinstance(window, Window) else None)
            self.is_live = self.is_live or is_parameter(source)
        if self.bare:
            self._refresh_bare_arrays()

    def hold(self, cells: Sequence[Value]) -> None:
        """All its numbers are these, in order."""
        self.sources, self.owners = list(cells), np.arange(len(cells))
        self.spots, self.is_live, self._places = np.empty_like(self.owners), True, [None]
        self.spots.fill(_SINGLE)
        self.is_own = False

    def cells(self, window: Window) -> list[Value]:
        return list(map(self.element, window.positions().ravel().tolist()))

    def _refresh_bare_arrays(self) -> None:
        self.bare = [
            (reference, window) for reference, window in self.bare if reference() is not None
        ]
        for reference, window in self.bare:
            if (array := reference()) is not None:
                array.flags.writeable = True
                array[...] = np.fromiter(self.cells(window), object).reshape(window.shape)
                array.flags.writeable = False

    def _merged(self) -> Value:
        places = [place for place in self._places if place and not place.overlaps()]
        if len(places) < len(self.sources) or self.memory.size <= _SMALL:
            return self._collected(self.positions.reshape(self.memory.shape))
        parts, puts = [], []
        for k, (source, place) in enumerate(zip(self.sources, places, strict=True)):
            if (is_left := place.of(self.owners) == k).any():
                if not is_left.all():
                    source = made(Elementwise(table.where), [constant(is_left), source, lift(0.0)])
                parts.append(
                    source if shape_of(source) == place.shape else _broadcast(source, place.shape)
                )
                puts.append(place)
        return (
            made(Move(self.memory.shape, (None,) * len(parts), (*puts,)), parts)
            if parts
            else self.sources[0]
        )

    def _collected(self, positions: Ints) -> Value:
        owners, spots = self.owners[positions.ravel()], self.spots[positions.ravel()]
        keys = np.where(spots == _SINGLE, _SINGLE, owners)
        order = np.argsort(keys, kind="stable")
        edges = [0, *(np.flatnonzero(np.diff(keys[order])) + 1).tolist(), len(order)]
        shape = positions.shape if len(edges) == 2 else (-1,)
        parts = []
        for group in (order[start:stop] for start, stop in pairwise(edges)):
            if not group.size or keys[group[0]] == _SINGLE:
                items = [self.sources[k] for k in owners[group].tolist()]
                parts.append(moves.pack(items, group.reshape(shape).shape))
            else:
                parts.append(picked(self.sources[keys[group[0]]], spots[group].reshape(shape)))
        return (
            parts[0]
            if len(parts) == 1
            else picked(joined(parts), np.argsort(order).reshape(positions.shape))
        )


def _broadcast(source: Value, shape: tuple[int, ...]) -> Value:
    cells = np.empty(shape_of(source))
    return made(
        moves.view(Window.seen_by(np.broadcast_to(cells, shape), cells.ctypes.data)), [source]
    )
