"""`ValueArray`, and the ways into and out of it."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.structure import RECORDED, Shape, is_number
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.transforms import is_nested
from autograd_mini.engine.value import as_float, next_serial

# The kind of an array is the dtype that it would have if all its numbers were plain.
KINDS: tuple[type, ...] = (np.bool_, np.int64, np.float64)
_KIND_BY_LETTER = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}


class UnsupportedError(TypeError):
    """A call, or one of its options, has no rule. The text completes "np.name ..."."""


class MaskedError(UnsupportedError):
    def __str__(self) -> str:
        return (
            f"{self.args[0]} cannot take a masked array here; leave the masked entries out with "
            ".compressed(), or replace them with .filled(number)"
        )


def frames() -> Any:
    return import_module("autograd_mini.arrays.frames")


def _shown_to_pandas(get: Callable[[Any], Any]) -> property:
    """An attribute that exists only where pandas makes a column of a vector."""

    def getter(self: Any) -> Any:
        if self.ndim != 1 or sys._getframe(1).f_code.co_name != "extract_array":
            raise AttributeError("a ValueArray is a NumPy array, with no attribute of this name")
        return get(self)

    return property(getter)


def _as_function(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(np, name)(self, *args, **kwargs)


def _in_place(name: str) -> Callable[..., None]:
    def method(self: Any, *args: Any, **kwargs: Any) -> None:
        self[...] = getattr(np, name)(self, *args, **kwargs)

    return method


def _on_plain_numbers(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if holds_value(self):
            raise TypeError(
                f"an array's .{name} would drop the gradient; take each element's .data"
            )
        return getattr(settled(self), name)(*args, **kwargs)

    return method


class ValueArray(MeetsNumPy, np.ndarray[Any, Any]):
    """A NumPy array of Values, which may have plain numbers among them.

    It acts as the array of floats that it stands for. In a trace it also holds stand-ins, and may
    then stand for an array of ints or bools.
    """

    _kind: type | None = None

    def __new__(cls, numbers: Any) -> "ValueArray":
        array = as_array(numbers)
        return wrap(objects(array).copy(), kind_of(array))

    def __array_finalize__(self, source: Any) -> None:
        self._kind = getattr(source, "_kind", None)

    def __array_wrap__(self, array: Any, *context: Any) -> Any:
        return as_array(array)

    def __getitem__(self, index: Any) -> Any:
        return np.ndarray.__getitem__(self, index if type(index) is int else settled(index))

    def __setitem__(self, index: Any, numbers: Any) -> None:
        kind = kind_of(self)
        new = cast(numbers, kind) if isinstance(numbers, RECORDED) else objects(numbers, kind)
        is_boxed = isinstance(new, np.ndarray) and not new.ndim
        np.asarray(self)[settled(index)] = new[()] if is_boxed else new

    def __iter__(self) -> Iterator[Any]:
        return self.flat if self.ndim == 1 else np.ndarray.__iter__(self)

    def __repr__(self) -> str:
        return repr(np.asarray(self) if holds_value(self) else settled(self))

    def __str__(self) -> str:
        return str(np.asarray(self) if holds_value(self) else settled(self))

    def __index__(self) -> int:
        return settled(self).__index__()  # type: ignore[no-any-return]

    def astype(self, dtype: Any, *args: Any, copy: bool = True, **kwargs: Any) -> Any:  # type: ignore[override]
        kind = kind_of(self) if np.dtype(dtype) == object else np.dtype(dtype).type
        if kind is kind_of(self):
            return self.copy() if copy else self
        if kind in KINDS:
            whole = np.trunc(numbers_of(self)) if kind is np.int64 and is_float(self) else self
            return built(self.shape, kind, (whole != 0 if kind is np.bool_ else whole).flat)
        if np.dtype(dtype).kind in "iu" or not holds_value(self):
            return settled(numbers_of(self)).astype(dtype, *args, **kwargs)
        raise TypeError(f"astype cannot make {np.dtype(dtype)} of Values; keep them as float64")

    def view(self, *args: Any, **kwargs: Any) -> Any:
        if args and hasattr(args[0], "mask"):  # np.ma's arithmetic ends by viewing its result so.
            return import_module("autograd_mini.arrays.masks").MaskedValues(self)
        return np.ndarray.view(self, *args, **kwargs)

    @property
    def _baseclass(self) -> Any:
        """np.ma asks for this as it makes a masked array of another."""
        raise TypeError(
            "np.ma cannot mask an array of Values; select with x[~mask], or use np.where"
        )

    def fill(self, number: Any) -> None:
        self[...] = number

    def put(self, indices: Any, numbers: Any, mode: Any = "raise") -> None:
        np.asarray(self).put(settled(indices), objects(numbers, kind_of(self)), mode)

    def item(self, *index: Any) -> Any:
        return _python_number(np.ndarray.item(self, *index))

    def tolist(self) -> Any:
        return boxed(self.shape, map(_python_number, self.flat)).tolist()

    def clip(self, min: Any = None, max: Any = None, **kwargs: Any) -> Any:  # type: ignore[override]
        return np.clip(self, min, max, **kwargs)

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> Any:
        return np.compress(as_array(condition), self, *args, **kwargs)

    imag: Any = property(lambda self: np.zeros(self.shape, kind_of(self)))
    # pandas unwraps what has these two, so pd.Series(x) and frame["a"] = x hold no bare objects.
    _typ = _shown_to_pandas(lambda self: "npy_extension")
    to_numpy = _shown_to_pandas(lambda self: lambda: frames().for_pandas(self))

    @property
    def dtype(self) -> Any:
        """`object`, but for pandas where it splits a matrix into columns, or spreads a row."""
        if sys._getframe(1).f_code.co_name in ("ndarray_to_mgr", "to_series") and is_float(self):
            return frames().Column.dtype
        return super().dtype

    sort, partition = _in_place("sort"), _in_place("partition")
    tobytes, tofile, byteswap = map(_on_plain_numbers, ("tobytes", "tofile", "byteswap"))


# ndarray's own versions of these would not ask the table.
for _name in (
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "conj", "conjugate",
    "cumprod", "cumsum", "dot", "max", "mean", "min", "nonzero", "prod", "repeat", "round",
    "searchsorted", "std", "sum", "take", "trace", "var",
):  # fmt: skip
    setattr(ValueArray, _name, _as_function(_name))


def wrap(elements: Any, kind: type) -> ValueArray:
    """A view of an array of objects that are all of the kind already."""
    array: ValueArray = elements.view(ValueArray)
    array._kind = kind
    return array


def boxed(shape: Shape, items: Iterable[Any]) -> Any:
    return np.fromiter(items, dtype=object).reshape(shape)


def as_array(x: Any) -> Any:
    """A ValueArray or an array of plain numbers, which shares x's memory if it can."""
    if type(x) is ValueArray:
        return x
    if isinstance(x, RECORDED):
        return wrap(boxed((), [x]), _kind_of_number(x))
    array = _converted(x)
    return array.view(ValueArray) if array.dtype == object else array


def _converted(x: Any, dtype: Any = None) -> Any:
    refuse_masked(x)
    is_traced = isinstance(x, list | tuple) and any(isinstance(item, StandIn) for item in x)
    if is_traced and all(map(is_number, x)):  # NumPy's own conversion would settle conditions.
        return boxed((-1,), x)
    return np.asarray(x, dtype)


def refuse_masked(x: Any) -> None:
    for part in x if isinstance(x, list | tuple) else [x]:
        if isinstance(part, np.ndarray) and hasattr(part, "mask") and np.ma.is_masked(part):
            raise MaskedError("this call")


def kind_of(*arrays: Any) -> type:
    """The narrowest kind that holds the numbers of all the arrays."""
    if len(arrays) == 1:
        return _kind_of_array(arrays[0])
    return max(map(_kind_of_array, arrays), key=KINDS.index)


def is_float(array: Any) -> bool:
    return _kind_of_array(array) is np.float64


def _kind_of_array(array: Any) -> type:
    if type(array) is not ValueArray:
        if array.dtype.kind not in _KIND_BY_LETTER:
            raise UnsupportedError(f"with an array of {array.dtype}")
        return _KIND_BY_LETTER[array.dtype.kind]
    if array._kind is None:
        kinds = set(map(_kind_of_number, array.flat))
        array._kind = max(kinds, key=KINDS.index, default=np.float64)
    return array._kind


def _kind_of_number(x: Any) -> type:
    if type(x) is Value or isinstance(x, float):
        return np.float64
    if isinstance(x, bool | np.bool_):
        return np.bool_
    if isinstance(x, int | np.integer):
        return np.int64
    if not is_number(x):
        raise UnsupportedError(f"with {x!r:.40}, which is no real number,")
    return np.float64


def cast(x: Any, kind: type, since: float = np.inf) -> Any:
    """A number as an element of an array. A Value made after serial `since` is ours to mark."""
    if isinstance(x, Value):
        if kind is not np.float64:
            return cast(x.data, kind)
        if graph.is_numpy(x):
            return x
        if graph.serial(x) < since:
            if not is_nested():  # It stands for no float, and may be a parameter.
                return x
            x = table.identity(x)
        return graph.mark(x, varies=graph.varies(x), is_numpy=True)
    if isinstance(x, StandIn):
        return x.as_type(kind)
    return x if type(x) is kind else kind(x)


def _python_number(x: Any) -> Any:
    if isinstance(x, Value):
        if not (graph.is_numpy(x) and is_nested()):
            return x
        return graph.mark(table.identity(x), varies=graph.varies(x), is_numpy=False)
    return x.item() if isinstance(x, np.generic) else x


def objects(x: Any, kind: type | None = None) -> Any:
    """The elements, in a bare array of objects. It is a view if none had to be cast."""
    array = as_array(x)
    kind = kind or kind_of(array)
    if type(x) is ValueArray and kind_of(x) is kind:
        return np.asarray(x)
    kind_of(array)
    return boxed(array.shape, (cast(item, kind) for item in array.flat))


def operands(array: Any, kind: type) -> list[Any]:
    """The elements for a rule to work on. Plain floats are Python's, which Values take faster."""
    if type(array) is not ValueArray:
        flat = array.astype(kind, copy=False).ravel()
        return flat.tolist() if kind is np.float64 else list(flat)
    items = np.asarray(array).ravel().tolist()
    if kind is not np.float64:
        return [cast(x, kind) for x in items]
    return [x if type(x) is Value else operand(x) for x in items]


def operand(x: Any) -> Any:
    if type(x) is np.float64:
        return float(x)
    if isinstance(x, RECORDED):
        return x if isinstance(x, Value) else x.as_type(np.float64)
    return as_float(x)


def built(shape: Shape, kind: type, results: Iterable[Any]) -> Any:
    """What a NumPy call returns: an array, or a bare number. `results` is best computed lazily."""
    since = next_serial()
    is_ready = graph.is_numpy if kind is np.float64 else lambda _: False
    items = [x if type(x) is Value and is_ready(x) else cast(x, kind, since) for x in results]
    if not shape:
        return items[0]
    if kind is np.float64 or any(isinstance(x, StandIn) for x in items):
        return wrap(boxed(shape, items), kind)
    return np.array(items, dtype=kind).reshape(shape)


def assemble(shape: Shape, items: Sequence[Any]) -> Any:
    """An array of plain numbers, or of ours if there is one among the items."""
    if not any(isinstance(item, RECORDED) for item in items):
        return np.array(items).reshape(shape)
    kind = kind_of(boxed((-1,), items).view(ValueArray))
    return wrap(boxed(shape, (x if type(x) is Value else cast(x, kind) for x in items)), kind)


def flatten(x: Any) -> tuple[Shape, list[Any]]:
    """The shape of an array or of nested lists, and its elements as they are."""
    array = _converted(x, None if isinstance(x, np.ndarray) else object)
    items = list(array.flat)
    if array.dtype == object and any(isinstance(item, list | tuple) for item in items):
        raise ValueError("the rows have different lengths; pass rows of one length, or a flat list")
    return array.shape, items


def holds_value(x: Any) -> bool:
    if isinstance(x, RECORDED):
        return isinstance(x, Value)
    if isinstance(x, list | tuple):
        return any(map(holds_value, x))
    if not hasattr(x, "__array__"):
        return False
    array = x.__array__()
    return array.dtype == object and any(isinstance(item, Value) for item in array.flat)


def numbers_of(x: Any) -> Any:
    """The array without its gradient: plain numbers, or in a trace their stand-ins."""
    array = as_array(x)
    if type(array) is not ValueArray:
        return array
    items = [item.data if isinstance(item, Value) else item for item in array.flat]
    if any(isinstance(item, StandIn) for item in items):
        return assemble(array.shape, items)
    return np.array(items, dtype=kind_of(array)).reshape(array.shape)


def settled(x: Any) -> Any:
    """An argument with plain numbers for its stand-ins. The trace then holds only for these."""
    if isinstance(x, StandIn):
        return x.settle()
    if type(x) in (list, tuple):
        return type(x)(map(settled, x))
    if type(x) is np.ndarray and x.dtype == object and any(isinstance(i, StandIn) for i in x.flat):
        x = as_array(x)
    if type(x) is not ValueArray:
        return x
    if holds_value(x):
        raise TypeError("an index or a count cannot be a Value; convert it with .astype(int)")
    return np.array(list(map(settled, x.flat)), dtype=kind_of(x)).reshape(x.shape)


def scalar_attribute(x: Value, name: str) -> Any:
    """A Value has the attributes of a NumPy float if it stands for one, and not a Python float."""
    if not graph.is_numpy(x):
        raise AttributeError(f"a Value that stands for a Python float has no attribute {name!r}")

    def bare(result: Any) -> Any:
        return result[()] if isinstance(result, np.ndarray) and not result.ndim else result

    found = getattr(as_array(x), name)
    return (
        (lambda *args, **kwargs: bare(found(*args, **kwargs))) if callable(found) else bare(found)
    )


def under_a_mask(x: Any) -> Any:
    """What np.ma computes with in place of x."""
    return as_array(x) if holds_value(x) else settled(as_array(x))


def array_struct(x: Any) -> Any:
    """A list of traced conditions becomes real bools: as objects, `~` and `+` would go wrong."""
    if isinstance(x, np.ndarray):
        return np.asarray(x).__array_struct__
    if not (isinstance(x, StandIn) and isinstance(x, bool | np.bool_)):
        raise AttributeError("__array_struct__")
    return np.array(x.settle()).__array_struct__
