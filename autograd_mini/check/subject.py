"""A computation under test: what backward says about it, and how much rounding blurs it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from math import isfinite, nan
from typing import Any

import numpy as np

from autograd_mini.arrays.flows import Flow, shape_of
from autograd_mini.arrays.inspection import flow_of
from autograd_mini.arrays.moves import Total
from autograd_mini.check import arrays
from autograd_mini.check.arrays import is_from_table
from autograd_mini.check.directions import Floats, Members, Partials
from autograd_mini.check.judging import Line
from autograd_mini.check.noise import EPSILON
from autograd_mini.engine import Value, careful, table
from autograd_mini.engine.graph import (
    UNREACHED,
    adjoints,
    is_array,
    local_derivatives,
    moved,
    operation,
    recorded,
    topological_order,
)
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
        return float(_rounding_errors(self.root, self.adjoint).sum())

    @cached_property
    def is_opaque(self) -> bool:
        """Whether a user's primitive may round in ways that the graph does not show."""
        return not all(map(is_from_table, self.adjoint))

    @cached_property
    def path_sums(self) -> dict[Value, float]:
        """Σ |product of slopes| over each node's paths to the root: what a faulty rule would move.

        A node is absent if every path is cut by design, as by an inactive relu or a factor of 0.
        """
        return self._sizes_behind({self.root: 1.0})

    def _sizes_behind(self, sums: dict[Value, Any]) -> dict[Value, Any]:
        for node in filter(sums.__contains__, reversed(self.adjoint)):
            if (op := operation(node)).has_arrays:
                self._pass_through_arrays(node, sums)
                continue
            is_exact = op.kink is not None or op in (table.mul, table.dot)
            for source, partial, taken in local_derivatives(node):
                if taken and (partial or not is_exact):
                    sums[source] = sums.get(source, 0.0) + sums[node] * abs(partial)
        return sums

    def _pass_through_arrays(self, node: Value, sums: dict[Value, Any]) -> None:
        shares = arrays.sizes_passed_back(node, flow_of(sums[node]), self.adjoint)
        for source, share in shares if node.inputs else ():
            if is_array(source):
                sums.setdefault(source, Total(shape_of(source))).add(share)
            elif share.live:
                sums[source] = sums.get(source, 0.0) + float(share.amount)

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
                    return root.data, float(_rounding_errors(root, adjoints(root)).sum())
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
        typical = float(np.hypot.reduce(_rounding_errors(self.root, self.adjoint)))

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
        behind = {*topological_order(x for x in kinks if not is_array(x))}
        seeds = {x: Total(shape_of(x)) for x in kinks if is_array(x)}
        for node, total in seeds.items():
            total.add(Flow((is_on := arrays.on_kink(node)) * 1.0, is_on))
        behind.update(self._sizes_behind(seeds))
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
    if operation(node).has_arrays:
        return bool(node.inputs and np.any(arrays.on_kink(node)))
    kink, inputs = operation(node).kink, recorded(node)[:-1]
    return kink is not None and abs(kink(*inputs)) <= (
        ulps and ulps * math.ulp(max(map(abs, inputs)))
    )


def _slack(scale: float) -> float:
    return 16 * EPSILON * scale + _UNDERFLOW if isfinite(scale) else 0.0


def _rounding_errors(root: Value, adjoint: dict[Value, Any]) -> Floats:
    """Each operation's own rounding, carried to the root. It sets a tolerance, never a slope."""
    errors = list(_each_rounding(root, adjoint))
    singles = [error for error in errors if isinstance(error, float)]
    return np.concatenate([singles, *[error for error in errors if not isinstance(error, float)]])


def _each_rounding(root: Value, adjoint: dict[Value, Any]) -> Iterator[float | Floats]:
    yield EPSILON * abs(root.data) + math.ulp(0.0)
    for node, sensitivity in adjoint.items():
        if not node.inputs or sensitivity is UNREACHED:
            continue
        ulps = 2 if is_from_table(node) else 16
        if operation(node).has_arrays:
            yield ulps * EPSILON * arrays.rounding_errors(node, adjoint)
            continue
        size = abs(recorded(node)[-1])
        if operation(node).domain is None or operation(node) is careful.gelu:
            # These round on the way, which is like rounding their inputs.
            terms = zip(recorded(node), operation(node).partials(*recorded(node)), strict=False)
            size += sum(term for x, partial in terms if isfinite(term := abs(x * partial)))
        if isfinite(error := ulps * abs(sensitivity) * (EPSILON * size + math.ulp(0.0))):
            yield error
