"""`ValueArray`: an array of floats that remembers how it was computed."""

import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from autograd_mini.arrays import askers, moves
from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.array import BareArray
from autograd_mini.arrays.flows import made
from autograd_mini.arrays.storage import Storage, is_parameter
from autograd_mini.arrays.windows import Window
from autograd_mini.engine import Value, border, branches, calls, graph, table, tracing
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.calls import ConversionError, RefusedError
from autograd_mini.engine.fields import ARGUMENT, BARE, NUMPY, VARIES

_UNREAD = object()
_blank, _api = object.__new__, border.arrays


class ValueArray(MeetsNumPy, NDArrayOperatorsMixin):
    """It acts as a NumPy array of float64, whose elements are Values. All of it is one node.

    `ValueArray(numbers)` makes one of any nested lists.
    """

    __slots__ = ("__weakref__", "_layout", "_node", "_storage", "_version", "_window")
    _holds_values = True
    _layout: NDArray[Any]
    """A real array of its shape. NumPy makes views of that, and they tell which cells they see."""
    _node: Value
    _storage: Storage | None
    """Made once there is a view of it, or a write."""
    _version: object
    _window: Window | None

    def __new__(cls, numbers: Any) -> "ValueArray":
        return _api().as_values(numbers).copy()  # type: ignore[no-any-return]

    @classmethod
    def of(cls, node: Value, layout: NDArray[Any] | None = None) -> Self:
        new = _blank(cls)
        new._layout = np.asarray(node._number) if layout is None else layout
        new._node, new._storage, new._version, new._window = node, None, None, None
        return new

    @classmethod
    def of_cells(cls, cells: Sequence[Value], layout: NDArray[Any]) -> Self:
        """`cells` are in C order."""
        new = cls.of(_laid_like(moves.pack(cells, layout.shape), layout), layout)
        if any(map(is_parameter, cells)):
            if not layout.flags.c_contiguous:
                cells = [cells[i] for i in np.argsort(new._seen().positions(), None).tolist()]
            new._stored().hold(cells)
            new._version = _UNREAD
        return new

    @property
    def node(self) -> Value:
        """That of its numbers as they are now."""
        storage = self._storage
        if storage is None or self._version is storage.version:
            return self._node
        if storage.version is None and storage.is_own and self.ndim and not tracing.current.get():
            return self._read_quickly(storage)
        node = _laid_like(storage.read(self._seen()), self._layout)
        if not storage.is_live:
            self._node, self._version = node, storage.version
        return node

    def _read_quickly(self, storage: Storage) -> Value:
        """Nothing has been written, and the layout is a view of the numbers themselves."""
        self._node = made(moves.view(self._seen()), storage.sources, self._layout)
        self._version = None
        return self._node

    @property
    def is_live(self) -> bool:
        return self._storage is not None and self._storage.is_live

    def _nodes(self) -> list[Value]:
        return self.cells() if self.is_live else [self.node]

    def cells(self) -> list[Value]:
        """A node for each element, in C order."""
        return self._stored().cells(self._seen())

    def _stored(self) -> Storage:
        if self._storage is None:
            node, memory = self._node, self._layout
            if memory.flags.c_contiguous and not memory.flags.writeable:
                self._layout = memory = np.empty_like(memory)
            if not memory.flags.c_contiguous:  # Its cells count in the order of its memory.
                self._layout = np.empty_like(memory)
                axes = Window.seen_by(self._layout, 0).axes()
                memory, own = self._layout.transpose(axes), Window.whole(self.shape)
                window = Window(0, memory.shape, tuple(own.strides[axis] for axis in axes))
                numbers = np.ascontiguousarray(node._number.transpose(axes))
                node = made(moves.view(window), [node], numbers)
            elif self._window is None:
                self._window = Window.whole(memory.shape)
            self._storage = Storage(node, memory)
        return self._storage

    def _seen(self) -> Window:
        if self._window is None:
            address = self._stored().address
            self._window = Window.seen_by(self._layout, address)
        return self._window

    def viewed(self, look: Callable[[NDArray[Any]], Any]) -> Any:
        """What look(array) gives, where that is a view, or a list or tuple of them."""
        storage = self._stored()
        return self._viewing(look(self._layout), storage)

    def _viewing(self, layout: Any, storage: Storage) -> Any:
        if isinstance(layout, list | tuple):
            return type(layout)([self._viewing(part, storage) for part in layout])
        new = _blank(type(self))
        new._layout, new._storage, new._version, new._window = layout, storage, _UNREAD, None
        return new

    def _element(self, node: Value) -> Any:
        flags = node._flags
        if not flags & VARIES:
            trace = tracing.current.get()
            is_known = trace is None or node._operation is table.constant
            return self.dtype.type(node._number) if is_known else trace.held(node, self.dtype)  # type: ignore[union-attr]
        if flags & ARGUMENT and not flags & NUMPY:
            return graph.mark(table.identity(node), varies=True, is_numpy=True)
        return node

    def _position(self, key: Any) -> int | None:
        """Of one element, if that is what the key picks."""
        window = self._window or self._seen()
        keys, at = key if type(key) is tuple else (key,), window.offset
        if len(keys) != len(window.shape):
            return None
        for i, length, stride in zip(keys, window.shape, window.strides):  # noqa: B905
            if (type(i) is not int and type(i) is not np.int64) or not -length <= i < length:
                return None
            at += int(i) % length * stride
        return at

    def __getitem__(self, key: Any) -> Any:
        storage = self._storage or self._stored()
        if type(key) is not slice:
            if (at := self._position(key)) is not None:
                return self._element(storage.element(at))
            if not _is_basic(key):
                return _api().fancy(self, key)
        layout = self._layout[key]
        if type(layout) is np.ndarray:
            return self._viewing(layout, storage)
        return self[tuple(map(operator.index, key if type(key) is tuple else [key]))]

    def __setitem__(self, key: Any, numbers: Any) -> None:
        storage = self._storage or self._stored()
        if not self._layout.flags.writeable:
            raise ValueError("assignment destination is read-only")
        if type(numbers) is Value and (at := self._position(key)) is not None:
            storage.write(at, numbers)
        else:
            _api().assign(self, key, numbers)

    def __len__(self) -> int:
        return len(self._layout)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> Any:
        return np.zeros(self.shape, bool) if _is_no_number(other) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return np.ones(self.shape, bool) if _is_no_number(other) else super().__ne__(other)

    def __contains__(self, number: Any) -> bool:
        return bool(np.any(self == number))

    shape = property(operator.attrgetter("_layout.shape"))
    ndim, size = (
        property(operator.attrgetter("_layout.ndim")),
        property(operator.attrgetter("_layout.size")),
    )
    dtype = property(operator.attrgetter("_layout.dtype"))
    real = property(lambda self: self)
    imag = property(lambda self: np.zeros(self.shape, self.dtype))
    T = property(lambda self: self.viewed(np.ndarray.transpose))
    mT = property(lambda self: self.swapaxes(-1, -2))  # noqa: N815
    flat = property(lambda self: _Flat(self), lambda self, x: _Flat(self).__setitem__(..., x))

    @property
    def data(self) -> Any:
        """Its plain numbers."""
        return _api().numbers_of(self)

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return self._flattened(lambda x: x.reshape(*_api().settled(shape), order=order), order)

    def ravel(self, order: Any = "C") -> Any:
        return self._flattened(lambda x: x.ravel(order), order)

    def _flattened(self, look: Callable[[NDArray[Any]], Any], order: str) -> Any:
        storage, layout = self._stored(), look(self._layout)
        if (self._layout.flags.c_contiguous and order == "C") or np.may_share_memory(
            layout, storage.memory
        ):
            return self._viewing(layout, storage)
        return self.copy().viewed(look) if order == "C" else _api().moved(look, self)

    def flatten(self, order: Any = "C") -> Any:
        return self.ravel(order).copy()

    def transpose(self, *axes: Any) -> Any:
        return self.viewed(lambda x: x.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> Any:
        return self.viewed(lambda x: x.swapaxes(first, second))

    def copy(self, order: Any = "C") -> Self:
        layout = np.empty_like(self._layout, order=order)
        if self.is_live:
            return self.of_cells(self.cells(), layout)
        return self.of(_laid_like(self.node, layout), layout)

    def __copy__(self) -> Self:
        return self.copy("K")

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_live:
            return type(self).of_cells, (self.cells(), np.zeros_like(self._layout))
        return type(self).of, (self.node,)

    def astype(self, dtype: Any, *_: Any, copy: bool = True, **__: Any) -> Any:
        if np.dtype(dtype) == self.dtype:
            return self.copy("K") if copy else self
        if np.dtype(dtype).kind in "biu":
            return branches.decided(self.data.astype(dtype), self)
        return np.array(self, dtype)

    def item(self, *index: Any) -> Any:
        if not index and self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        key = index[0] if len(index) == 1 else index or 0
        return python_number(self[key] if type(key) is tuple else self.flat[key])

    def tolist(self) -> Any:
        if self.ndim > 1:
            return [row.tolist() for row in self]
        return list(map(python_number, self)) if self.ndim else self.item()

    def fill(self, number: Any) -> None:
        self[...] = number

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, **options)

    def compress(self, condition: Any, *args: Any, **options: Any) -> Any:
        return np.compress(condition, self, *args, **options)

    def sort(self, *args: Any, **options: Any) -> None:
        self[...] = np.sort(self, *args, **options)

    def partition(self, *args: Any, **options: Any) -> None:
        self[...] = np.partition(self, *args, **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """A bare array of its Values. That is slow, and NumPy's loops over it ask us nothing."""
        if (other := askers.in_place_of_bare(self)) is not None:
            return other
        if dtype is not None and np.dtype(dtype) != object:
            return self._without_gradient(f"converting Values to {np.dtype(dtype)}").astype(dtype)
        cells, memory = self._bare_cells(), np.empty_like(self._layout, object)
        memory[...] = np.fromiter(cells, object, len(cells)).reshape(self.shape)
        if copy:
            return memory.view(BareArray)
        memory.flags.writeable = False  # It must go on showing what this array holds.
        self._stored().bare.append((weakref.ref(memory), self._seen()))
        bare = memory.view(BareArray)
        bare.origin = self
        return bare

    def view(self, *args: Any, **options: Any) -> Any:
        if args and hasattr(args[0], "mask"):  # np.ma's arithmetic ends by viewing its result so.
            return _api().MaskedValues(self)
        return (
            self._without_gradient("an array's .view").view(*args, **options)
            if args or options
            else self[...]
        )

    @property
    def _baseclass(self) -> NoReturn:
        """np.ma asks for this as it makes a masked array of another."""
        raise RefusedError(
            "np.ma cannot mask an array of Values; select with x[~mask], or use np.where",
            self._nodes(),
        )

    def _bare_cells(self) -> list[Any]:
        cells = [self._element(x) if graph.varies(x) else x for x in self.cells()]
        for cell in cells:
            cell._flags |= BARE
        calls.note_bare_array()
        return cells

    def _without_gradient(self, what: str) -> Any:
        if graph.varies(node := self.node):
            raise ConversionError(
                f"{what} would drop their gradient: an array of floats cannot hold them: write "
                "y = y + x in place of y += x, make an array that is to be filled with "
                "np.zeros_like(x, shape=n) or np.eye(n, like=x), and leave np.asarray out. To drop "
                "the gradient, use ag.plain",
                [node],
            )
        return _api().settled(self.data)

    def __bool__(self) -> bool:
        return bool(self.item()) if self.size == 1 else bool(self._layout)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> NoReturn:
        raise RefusedError(NO_INDEX, self._nodes())

    def __repr__(self) -> str:
        text = np.array2string(
            np.asarray(graph.number(self.node)), separator=", ", prefix="ValueArray("
        )
        return f"ValueArray({text})" if tracing.current.get() is None else repr(self.data)

    def __str__(self) -> str:
        return str(self.data)

    def __format__(self, spec: str) -> str:
        return format(self.data, spec)

    _typ, to_numpy = askers.ForPandas("_typ"), askers.ForPandas("to_numpy")
    __hash__ = None  # type: ignore[assignment]


NO_INDEX = "an index or a count cannot be a Value; convert it with .astype(int)"


class _Flat:
    def __init__(self, array: ValueArray) -> None:
        self.array = array

    def _key(self, key: Any) -> Any:
        count, key = self.array.size, _api().settled(key)
        return np.unravel_index(
            range(count)[key] if type(key) is int else np.arange(count)[key],
            self.array.shape or (1,),
        )

    def __getitem__(self, key: Any) -> Any:
        return (
            np.atleast_1d(self.array)[self._key(key)]
            if not self.array.ndim
            else self.array[self._key(key)]
        )

    def __setitem__(self, key: Any, numbers: Any) -> None:
        places = self._key(key)
        np.atleast_1d(self.array)[places] = (
            np.resize(numbers, np.shape(places[0])) if np.ndim(numbers) else numbers
        )

    def __iter__(self) -> Iterator[Any]:
        yield from self.array.ravel()

    def __len__(self) -> int:
        return self.array.size  # type: ignore[no-any-return]


def _is_no_number(x: object) -> bool:
    return x is None or isinstance(x, str)


def _is_basic(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_basic, key)) and tuple not in map(type, key)
    is_whole = isinstance(key, int | np.integer) and not isinstance(key, bool)
    return is_whole or type(key) is slice or key is None or key is ...


def _laid_like(node: Value, layout: NDArray[Any]) -> Value:
    """NumPy lays a result out in memory as its operands lie, so the node's numbers must lie so."""
    numbers = node._number
    if layout.ndim < 2 or numbers.strides == layout.strides or 0 in layout.strides:
        return node
    if Window.seen_by(numbers, 0).axes() == Window.seen_by(layout, 0).axes():
        return node
    laid = np.empty_like(layout, numbers.dtype)
    laid[...] = numbers
    if type(node._operation) is moves.Pack:
        return made(node._operation, node.inputs, laid)
    return made(Elementwise(table.identity), [node], laid)


def python_number(x: Any) -> Any:
    """What `.item()` gives."""
    if not isinstance(x, Value):
        return x.item() if isinstance(x, np.generic) else x
    if x._flags & NUMPY and x._flags & ARGUMENT:
        return graph.mark(table.identity(x), varies=graph.varies(x), is_numpy=False)
    return x


def _as_function(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(np, name)(self, *args, **options)


def _refused(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(
        self._without_gradient(f"an array's .{name}"), name
    )(*args, **options)


for _name in (
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "conj", "conjugate",
    "cumprod", "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "put",
    "repeat", "round", "searchsorted", "squeeze", "std", "sum", "take", "trace", "var",
):  # fmt: skip
    setattr(ValueArray, _name, _as_function(_name))
for _name in "flags", "itemsize", "nbytes", "strides", "device":
    setattr(ValueArray, _name, property(operator.attrgetter(f"_layout.{_name}")))
for _name in "byteswap", "dumps", "tobytes", "tofile":
    setattr(ValueArray, _name, _refused(_name))
