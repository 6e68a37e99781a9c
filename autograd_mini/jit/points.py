"""`compile(f).map`: a function of one point as a function of many."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd_mini.arrays.operands import as_array, as_floats
from autograd_mini.engine import loops, structure


@dataclass(frozen=True, eq=False)
class OverPoints:
    __wrapped__: Callable[..., object]

    def __call__(self, is_shared: tuple[bool, ...], *points: object) -> object:
        pairs = list(zip(points, is_shared, strict=True))

        def at(*row: object) -> object:
            own = iter(row)
            return self.__wrapped__(*[x if shared else next(own) for x, shared in pairs])

        return loops.map(at, *[x for x, shared in pairs if not shared])


def evaluate(over_points: Callable[..., object], points: Sequence[Any]) -> object:
    """Check the arguments, and call an `OverPoints` on them."""
    is_shared = tuple(map(structure.is_number, points))
    pairs = [(x if s else _column(x), s) for x, s in zip(points, is_shared, strict=True)]
    counts = {len(x) for x, shared in pairs if not shared}
    if len(counts) != 1:
        raise ValueError(
            "map takes an array for each argument, all with one row for each point, "
            f"but got shapes {[np.shape(x) for x, _ in pairs]}"
        )
    if counts != {0}:
        return over_points(is_shared, *[x for x, _ in pairs])
    # Only a row can tell the shape of the results.
    one = [x if shared else np.ones((1, *x.shape[1:]), x.dtype) for x, shared in pairs]
    result = over_points(is_shared, *one)
    return structure.mapped(lambda x: x[:0] if isinstance(x, np.ndarray) else x, result)


def _column(x: object) -> Any:
    if np.ma.is_masked(x):
        raise ValueError("the array has masked entries; fill them or leave them out")
    array = as_array(x)
    return array if array.dtype.kind in "biuf" else as_floats(array)
