"""The arguments at which a function is checked, as one row of numbers with a name for each."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autograd_mini.engine.coercion import as_float
from autograd_mini.engine.structure import Layout, Shape, split
from autograd_mini.engine.value import lift
from autograd_mini.signatures import signature_of


@dataclass(frozen=True)
class Point:
    layouts: list[Layout]
    numbers: list[float]
    names: list[str]

    def arguments(self, block: Callable[[slice, Shape], Any]) -> list[Any]:
        """With `block` making each array, or bare number, from its part of the row."""
        start = 0

        def next_block(shape: Shape) -> Any:
            nonlocal start
            return block(slice(start, start := start + math.prod(shape)), shape)

        return [layout.build(next_block) for layout in self.layouts]

    def floats(self, row: ArrayLike) -> list[Any]:
        """With copies of these numbers, since the function may write to its arguments."""
        x = np.array(row, float)
        return self.arguments(lambda at, shape: x[at].reshape(shape) if shape else x.item(at.start))


def point_for(f: Callable[..., Any], point: Any) -> Point:
    given = list(point) if np.iterable(point) and not isinstance(point, dict) else [point]
    items: list[Any] = []
    layouts: list[Layout] = []
    names: list[str] = []
    for name, argument in zip(_argument_names(f, len(given)), given, strict=True):
        layouts.append(layout := split(argument, items, (list, tuple)))
        if not layout.size and layout.shape is None:
            as_float(argument)  # Its error says what is wrong with it.
        names += _names(layout, name)
    if not items:
        raise ValueError("the point is empty; give a number for each of f's arguments")
    return Point(layouts, [lift(item).data for item in items], names)


def indexed(name: str, shape: Shape) -> list[str]:
    return [f"{name}{list(index) or ''}" for index in np.ndindex(shape)]


def _names(layout: Layout, name: str) -> Iterator[str]:
    if layout.shape is not None:
        yield from indexed(name, layout.shape)
    elif layout.container:
        kind, keys = layout.container
        fields = None if issubclass(kind, dict) else keys or getattr(kind, "_fields", None)
        for i, part in enumerate(layout.parts):
            yield from _names(
                part, name + (f".{fields[i]}" if fields else f"[{keys[i] if keys else i!r}]")
            )


def _argument_names(f: Callable[..., Any], count: int) -> list[str]:
    if not callable(f):
        raise TypeError(f"check_grad takes a function, not a {type(f).__name__}")
    numbered = [f"x{i + 1}" for i in range(count)] if count > 1 else ["x"] * count
    try:
        bound = signature_of(f).bind(*numbered)
    except ValueError:  # Some built-in functions have no signature.
        return numbered
    except TypeError as error:
        raise TypeError(
            f"f is called as f(*point), and the point has {count} argument(s): {error}. "
            "Give a number, or to assert_grad a range, for each; if f takes one array, pass [array]"
        ) from None
    names = {position: name for name, position in bound.arguments.items() if position in numbered}
    return [names.get(position, position) for position in numbered]
