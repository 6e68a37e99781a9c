"""A computation under test: what backward says about it, and how much rounding blurs it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from math import isfinite, nan

import numpy as np

from autograd_mini.check.directions import Floats, Members, Partials
from autograd_mini.check.judging import Line
from autograd_mini.check.noise import EPSILON
from autograd_mini.engine import Value, table
from autograd_mini.engine.graph import (
    UNREACHED,
    adjoints,
    local_derivatives,
    moved,
    operation,
    recorded,
    topological_order,
)
from autograd_mini.engine.op import OPS
from autograd_mini.engine.sweeps import derivatives
from autograd_mini.engine.value import lift

_UNDERFLOW = 1024 * math.ulp(0.0)
_OUT_OF_DOMAIN = (ArithmeticError, ValueError)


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
        return sum(_rounding_errors(self.root, self.adjoint))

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

    def line(self, index: int) -> Line:
        """The result as a function of one leaf."""
        leaf = self.leaves[index]

        @cache
        def probe(x: float) -> tuple[float, float]:
            if x == leaf.data:
                return self.root.data, self.noise
            with moved(leaf, x):
                try:
                    root = self.build()
                    return root.data, sum(_rounding_errors(root, adjoints(root)))
                except _OUT_OF_DOMAIN:
                    return nan, nan

        claimed, scale = self.adjoint.get(leaf, 0.0), self.path_sums.get(leaf, 0.0)
        is_cut = leaf not in self.path_sums
        return Line(probe, leaf.data, claimed, scale, _slack(scale), is_cut, self.is_opaque)

    def partials(self) -> Partials:
        x = np.array([leaf.data for leaf in self.leaves])
        claims = np.array([self.adjoint.get(leaf, 0.0) for leaf in self.leaves])
        scales = np.array([self.path_sums.get(leaf, 0.0) for leaf in self.leaves])
        # Roundings mostly cancel. A direction may count on that, as it can never convict.
        typical = math.hypot(*_rounding_errors(self.root, self.adjoint))

        def along(members: Members, weights: Floats) -> Line:
            leaves, start = [self.leaves[i] for i in members], x[members]
            noise = typical + EPSILON * math.hypot(*claims[members] * start)

            @cache
            def probe(t: float) -> tuple[float, float]:
                value = self._value_at(leaves, start + (t - 1) * weights)
                return value, noise + 16 * EPSILON * abs(value - self.root.data)

            shares = np.abs(scales[members] * weights)
            claimed, slack = float(claims[members] @ weights), _slack(float(shares.sum()))
            is_cut = not any(leaf in self.path_sums for leaf in leaves)
            return Line(probe, 1.0, claimed, float(shares.min()), slack, is_cut, self.is_opaque)

        kinks = [node for node in self.path_sums if is_on_kink(node)]
        behind = set(topological_order(kinks))
        on_kink = np.array([leaf in behind for leaf in self.leaves])
        return Partials(
            claims, scales, np.maximum(np.abs(x), 1), typical, on_kink, self.line, along
        )

    def _value_at(self, leaves: list[Value], numbers: Floats) -> float:
        originals = [leaf.data for leaf in leaves]
        try:
            for leaf, number in zip(leaves, numbers.tolist(), strict=True):
                leaf.data = number
            return self.build().data
        except _OUT_OF_DOMAIN:
            return nan
        finally:
            for leaf, number in zip(leaves, originals, strict=True):
                leaf.data = number


def is_on_kink(node: Value, ulps: int = 0) -> bool:
    kink, inputs = operation(node).kink, recorded(node)[:-1]
    return kink is not None and abs(kink(*inputs)) <= (
        ulps and ulps * math.ulp(max(map(abs, inputs)))
    )


def _slack(scale: float) -> float:
    return 16 * EPSILON * scale + _UNDERFLOW if isfinite(scale) else 0.0


def is_from_table(node: Value) -> bool:
    return OPS.get(operation(node).name) is operation(node)


def _rounding_errors(root: Value, adjoint: dict[Value, float]) -> Iterator[float]:
    """Each operation's own rounding, carried to the root. It sets a tolerance, never a slope."""
    yield EPSILON * abs(root.data) + math.ulp(0.0)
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
            yield error
