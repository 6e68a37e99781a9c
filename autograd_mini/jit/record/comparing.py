"""Whether a recording gave the numbers that Python gave."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autograd_mini.engine import Value, graph
from autograd_mini.engine.tracing import StandIn
from autograd_mini.jit.nodes import Floats

# Where the order of a sum differs: of the largest number in one array, and of the largest of all.
_OF_ITS_OWN, _OF_ALL = 1e-9, 1e-12


def number_in(x: Any) -> float:
    """Of a plain number, a Value or a stand-in. It leaves no guard."""
    node = x.node if isinstance(x, StandIn) else x
    return float(graph.number(node) if isinstance(node, Value) else node)


class Comparison:
    def __init__(self) -> None:
        self._pairs: list[tuple[Floats, Floats]] = []

    def add(self, real: ArrayLike, recorded: ArrayLike) -> None:
        self._pairs.append((np.asarray(real, float), np.asarray(recorded, float)))

    def holds(self, is_rounded: bool, inputs: Iterable[ArrayLike]) -> bool:
        """A recording computes its numbers as Python does, so they must be equal.

        The exception is one that `is_rounded`: a loop or a derivative in it adds up in another
        order. A result that cancels to nothing is then measured against the `inputs` too.
        """
        if any(a.shape != b.shape for a, b in self._pairs):
            return False
        unequal = [(a, b) for a, b in self._pairs if not np.array_equal(a, b, equal_nan=True)]
        if not unequal or not is_rounded:
            return not unequal
        floor = _OF_ALL * max(map(_largest, [*inputs, *[a for a, _ in self._pairs]]))
        return all(
            np.allclose(a, b, rtol=0, atol=_OF_ITS_OWN * _largest(a) + floor, equal_nan=True)
            for a, b in unequal
        )


def _largest(numbers: ArrayLike) -> float:
    sizes = np.abs(np.asarray(numbers, float))
    return float(sizes.max(initial=0, where=sizes < np.inf))
