"""Numbers as users hold them: bare, in arrays, or in nested containers."""

import dataclasses
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from autograd_mini.engine import border
from autograd_mini.engine.coercion import as_float, real
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import Value

Shape = tuple[int, ...]
RECORDED = (Value, StandIn)
_SINGLE = (*RECORDED, float)


def is_array(x: object) -> bool:
    return isinstance(x, list | tuple | range) or hasattr(x, "__array__")


def is_number(x: Any) -> bool:
    return isinstance(x, RECORDED) or real(x) is not None


def element(x: Any) -> Any:
    """A Value or a stand-in as it is; any other number as a float."""
    return x if type(x) is float or isinstance(x, RECORDED) else as_float(x)


def flatten(x: Any) -> tuple[Shape, list[Any]]:
    """The shape of a number or of an array of them, and its elements."""
    if isinstance(x, RECORDED) or not is_array(x):
        return (), [element(x)]
    shape, items = border.arrays().flatten(x)
    return shape, list(map(element, items))


def assemble(shape: Shape, items: Sequence[Any]) -> Any:
    """The inverse of `flatten`: a bare element, or an array of floats or of Values."""
    return border.arrays().assemble(shape, items) if shape else items[0]


class Container(NamedTuple):
    """A list, tuple, dict or dataclass, apart from what it holds."""

    kind: Any
    keys: tuple[Any, ...] | None = None

    def holding(self, items: list[Any]) -> Any:
        kind, keys = self
        if keys is None:
            return getattr(kind, "_make", kind)(items)
        if issubclass(kind, dict):
            return kind(zip(keys, items, strict=True))
        new = object.__new__(kind)  # Not through __init__, whose checks a gradient need not pass.
        for key, item in zip(keys, items, strict=True):
            object.__setattr__(new, key, item)
        return new


def opened(x: Any) -> tuple[Container, Sequence[Any]] | None:
    """A container and what it holds; None for anything else."""
    kind = type(x)
    if kind is float or kind is int or kind is Value:  # The commonest, and slow to rule out below.
        return None
    if kind is list or kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return Container(kind), x
    if kind is dict or kind is OrderedDict:
        return Container(kind, tuple(x)), list(x.values())
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if hasattr(x, field.name)]
        keys = tuple(dict.fromkeys([*names, *getattr(x, "__dict__", ())]))
        return Container(kind, keys), [getattr(x, key) for key in keys]
    return None


def mapped(function: Callable[[Any], Any], x: Any) -> Any:
    """The same containers, with the function applied to all else."""
    if (found := opened(x)) is None:
        return function(x)
    return found[0].holding([mapped(function, item) for item in found[1]])


@dataclasses.dataclass(unsafe_hash=True, slots=True)  # A frozen one is slow to make.
class Layout:
    """Where the numbers go. It is an array of `shape`, a `container` of `parts`, or a `fixed`
    thing that is no number, such as None or text."""

    shape: Shape | None = None
    container: Container | None = None
    parts: tuple["Layout", ...] = ()
    fixed: Any = None

    @property
    def size(self) -> int:
        return sum(p.size for p in self.parts) if self.shape is None else math.prod(self.shape)

    def build(self, array: Callable[[Shape], Any]) -> Any:
        """The structure, with array(shape) for each of its arrays and bare numbers, in order."""
        if self.container:
            return self.container.holding([part.build(array) for part in self.parts])
        return self.fixed if self.shape is None else array(self.shape)

    def shapes(self) -> list[Shape]:
        """Of its arrays and bare numbers, in order."""
        own = [] if self.shape is None else [self.shape]
        return own + [shape for part in self.parts for shape in part.shapes()]

    def holding(self, parts: Iterable[Any]) -> Any:
        """The structure, with these arrays and bare numbers."""
        rest = iter(parts)
        return self.build(lambda _: next(rest)) if self.shape is None else next(rest)

    def fill(self, items: Iterator[Any]) -> Any:
        return self.build(lambda shape: assemble(shape, list(islice(items, math.prod(shape)))))

    def __str__(self) -> str:
        if self.container is None:
            return repr(self.fixed) if self.shape is None else _described(self.shape)
        kind, keys = self.container
        names = [f"{key}: " for key in keys] if keys else [""] * len(self.parts)
        parts = [f"{name}{part}" for name, part in zip(names, self.parts, strict=True)]
        return f"{kind.__name__}({', '.join(parts[:8])}{', …' * (len(parts) > 8)})"


def _described(shape: Shape) -> str:
    return f"array of shape {shape}" if shape else "number"


def split(
    x: Any, items: list[Any], as_arrays: tuple[type, ...] = (), *, whole: bool = False
) -> Layout:
    """The layout of x, whose numbers are appended to `items` as they are; or its arrays, if
    `whole`.

    A sequence of one of the types `as_arrays` counts as an array, if its rows are alike.
    """
    if isinstance(x, RECORDED) or type(x) is float:
        items.append(x)
        return _NUMBER
    if x is None:
        return _NOTHING
    if (found := opened(x)) is not None:
        start = len(items)
        parts = tuple([split(item, items, as_arrays, whole=whole) for item in found[1]])
        shapes = ({part.shape for part in parts} or {()}) if type(x) in as_arrays else set()
        if len(shapes) == 1 and (shape := shapes.pop()) is not None:
            if whole:
                items[start:] = [items[start:]]
            return Layout((len(parts), *shape))
        return Layout(None, found[0], parts)
    if is_number(x):
        items.append(x)
        return _NUMBER
    if not is_array(x):
        return Layout(fixed=x)
    if whole:
        shape = border.arrays().shape_of(x)
        items.append(x if shape else flatten(x)[1][0])
    else:
        shape, elements = border.arrays().flatten(x)
        items += elements
    return Layout(shape)


_NUMBER, _NOTHING = Layout(()), Layout()


def values_in(x: Any) -> list[Value]:
    """The nodes that a structure holds, also those of whole arrays."""
    if isinstance(x, _SINGLE):
        return [x] if isinstance(x, Value) else []
    if (found := opened(x)) is not None:
        return [value for item in found[1] for value in values_in(item)]
    if hasattr(type(x), "_nodes"):
        return x._nodes()  # type: ignore[no-any-return]
    return border.arrays().values_in(x) if hasattr(x, "__array__") else []


def holds_value(x: Any) -> bool:
    if isinstance(x, _SINGLE):
        return isinstance(x, Value)
    if hasattr(type(x), "_holds_values"):  # An array need not make its node to say so.
        return x._holds_values  # type: ignore[no-any-return]
    if type(x).__name__ == "ndarray" and not x.dtype.hasobject:
        return False
    if (found := opened(x)) is not None:
        return any(map(holds_value, found[1]))
    return bool(values_in(x))
