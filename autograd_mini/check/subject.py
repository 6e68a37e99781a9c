"""A computation under test: what backward says about it, and how much rounding blurs it."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, nan

from autograd_mini.engine import Value, table
from autograd_mini.engine.graph import (
    UNREACHED,
    adjoints,
    local_derivatives,
    moved,
    operation,
    recorded,
)
from autograd_mini.engine.op import OPS
from autograd_mini.engine.sweeps import derivatives
from autograd_mini.engine.value import lift

EPSILON = sys.float_info.epsilon


@dataclass(frozen=True)
class Subject:
    leaves: list[Value]
    build: Callable[[], Value]
    """Computes the result afresh from the leaves' present data."""

    def derivative(self, index: int) -> "Subject":
        def build() -> Value:
            [row] = derivatives([self.build()], [self.leaves[index]], symbolic=True)
            return lift(row.get(0, 0.0))

        return Subject(self.leaves, build)

    @cached_property
    def root(self) -> Value:
        return self.build()

    @cached_property
    def adjoint(self) -> dict[Value, float]:
        return adjoints(self.root)

    @cached_property
    def noise(self) -> float:
        return _rounding_error(self.root, self.adjoint)

    @cached_property
    def is_opaque(self) -> bool:
        """Whether a user's primitive may round in ways that the graph does not show."""
        return not all(map(is_from_table, self.adjoint))

    @cached_property
    def path_sums(self) -> dict[Value, float]:
        """Σ |product of slopes| over each node's paths to the root: what a faulty rule would move.

        A node is absent if every path is cut by design, as by an inactive relu or a factor of 0.
        """
        sums = {self.root: 1.0}
        for node in filter(sums.__contains__, reversed(self.adjoint)):
            op = operation(node)
            is_exact = op.kink is not None or op in (table.mul, table.dot)
            for source, partial, taken in local_derivatives(node):
                if taken and (partial or not is_exact):
                    sums[source] = sums.get(source, 0.0) + sums[node] * abs(partial)
        return sums

    def probe(self, leaf: Value, x: float) -> tuple[float, float]:
        if x == leaf.data:
            return self.root.data, self.noise
        with moved(leaf, x):
            try:
                root = self.build()
                return root.data, _rounding_error(root, adjoints(root))
            except (ArithmeticError, ValueError):  # The step left the function's domain.
                return nan, nan


def is_from_table(node: Value) -> bool:
    return OPS.get(operation(node).name) is operation(node)


def _rounding_error(root: Value, adjoint: dict[Value, float]) -> float:
    """Each operation's own rounding, carried to the root. It sets a tolerance, never a slope."""
    total = EPSILON * abs(root.data) + math.ulp(0.0)
    for node, sensitivity in adjoint.items():
        if not node.inputs or sensitivity is UNREACHED:
            continue
        size = abs(recorded(node)[-1])
        if operation(node).domain is None or operation(node) is table.gelu:
            # These round on the way, which is like rounding their inputs.
            terms = zip(recorded(node), operation(node).partials(*recorded(node)), strict=False)
            size += sum(term for x, partial in terms if isfinite(term := abs(x * partial)))
        ulps = 2 if is_from_table(node) else 16
        if isfinite(error := ulps * abs(sensitivity) * (EPSILON * size + math.ulp(0.0))):
            total += error
    return total
