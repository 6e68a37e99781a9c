"""Jumps that move with the parameters, such as that of `1 if t < p else 0`.

A solver's derivative comes from the slopes of its function, and those say nothing of how a jump
moves. In the same way a kink, where the slope jumps, spoils the second derivative. So we follow the
branches that the function takes on Values. Where it changes branch, we look at both sides.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise, Extreme, Fold
from autograd_mini.arrays.flows import Array
from autograd_mini.engine import Value, branches, careful, graph, table, tracing
from autograd_mini.engine.cones import CONES
from autograd_mini.engine.evaluation import keeping_graph
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.structure import values_in

_CONTINUOUS = {table.relu, table.leaky_relu, table.maximum, table.minimum, *CONES}
_HALVINGS = 40


class Choice(NamedTuple):
    serial: int
    outcome: bytes
    operands: list[Value]


class Jump(NamedTuple):
    order: int
    """The lowest derivative that jumps: 0 for the function itself, and 1 at a kink."""
    place: float


class Decisions:
    """Inside a `with` block, it lists the comparisons, searches and so on that read a parameter."""

    def __enter__(self) -> list[Choice]:
        self._choices: list[Choice] = []
        self._outer = branches.listener.get()
        self._token = branches.listener.set(self._note)
        return self._choices

    def __exit__(self, *_: object) -> None:
        branches.listener.reset(self._token)

    def _note(self, outcome: object, operands: object) -> None:
        if not tracing.current.get() and any(map(graph.varies, values := values_in(operands))):
            self._choices.append(Choice(next_serial(), np.asarray(outcome).tobytes(), values))
            if self._outer:
                self._outer(outcome, operands)


def choices_of(call: Callable[[], object], order: int) -> list[Choice]:
    """The branches that a call takes, in turn, which could spoil a derivative of this order."""
    since = next_serial()
    with keeping_graph(), Decisions() as choices:
        results = values_in(call())
    ends = results + [x for choice in choices for x in choice.operands]
    for node in graph.topological_order(ends, since=since):
        is_own = graph.serial(node) > since and graph.varies(node)
        if is_own and (piece := _piece(node, order)) is not None:
            choices.append(Choice(graph.serial(node), np.asarray(piece).tobytes(), [*node.inputs]))
    return sorted(choices, key=lambda choice: choice.serial)


def _piece(node: Value, order: int) -> Array | None:
    """Which smooth piece of its operation a node is on."""
    primitive = graph.operation(node)
    op = primitive.op if isinstance(primitive, Elementwise | Fold) else primitive
    if not (op.kink or op is table.atan2) or op is table.where or (op in _CONTINUOUS and order < 2):
        return None
    *inputs, out = graph.recorded(node)
    if isinstance(primitive, Extreme):
        return inputs[0] == np.reshape(out, primitive.kept(inputs[0].shape))
    if op in (table.maximum, table.minimum):
        return np.sign(np.subtract(*inputs)) + 0.0
    if op in (careful.mod, careful.fmod):
        return np.rint(np.divide(inputs[0] - out, inputs[1])) + 0.0
    if op in _CONTINUOUS or op is table.atan2:
        return np.sign(np.hstack([np.ravel(x) for x in inputs])) + 0.0
    return out + 0.0  # The others are flat. Adding 0 makes −0 the same as 0.


class _Point(NamedTuple):
    at: Array
    choices: list[Choice]

    @property
    def outcomes(self) -> list[bytes]:
        return [choice.outcome for choice in self.choices]


@dataclass
class Lookout:
    """Show it a solver's points in turn. Each is a vector that starts with the time, or x."""

    call: Callable[[Array], object]
    """The user's function, on Values."""
    jets: Callable[[Array], Array]
    """The function's numbers and their derivatives, as `results.with_slopes` gives them."""
    count: int
    """Of the parameters."""
    order: int
    tolerance: float
    ends: tuple[float, ...] = ()
    jump: Jump | None = None
    _last: _Point | None = None

    def visit(self, at: Array) -> None:
        if self.jump and not self.jump.order:
            return
        start, end = self._last, self._point(at)
        self._last = end
        while start is not None and start.outcomes != end.outcomes:
            before, after = self._around_change(start, end)
            is_inside = all(
                abs(after.at[0] - x) > 1e-9 * abs(at[0] - start.at[0]) for x in self.ends
            )
            if is_inside and _is_moving(start, before, after):
                self._compare(start, before, after, end)
            start = after

    def _point(self, at: Array) -> _Point:
        return _Point(at, choices_of(lambda: self.call(at), self.order))

    def _around_change(self, before: _Point, after: _Point) -> tuple[_Point, _Point]:
        for _ in range(_HALVINGS):
            middle = self._point(0.5 * before.at + 0.5 * after.at)
            before, after = (
                (middle, after) if middle.outcomes == before.outcomes else (before, middle)
            )
        return before, after

    def _compare(self, *points: _Point) -> None:
        """Between the two middle points, what is continuous makes almost none of its change."""
        start, before, after, end = (self.jets(point.at) for point in points)
        allowed = 1e-4 * abs(end - start) + 1e-9 * abs(before) + 1e-6 * self.tolerance
        jumps = (abs(after - before) > allowed).reshape(*[1 + self.count] * self.order, -1).any(-1)
        order = min(map(np.count_nonzero, np.argwhere(jumps)), default=self.order)
        if order < (self.jump.order if self.jump else self.order):
            self.jump = Jump(int(order), points[1].at[0])


def _is_moving(start: _Point, before: _Point, after: _Point) -> bool:
    """Whether the first choice that differs is made on the same numbers on both sides.

    If not, the two sides had already parted, at a test of plain numbers such as `t < 1`.
    """
    for choices in zip(start.choices, before.choices, after.choices, strict=False):
        if choices[1].outcome != choices[2].outcome:
            far, a, b = (
                np.hstack([np.ravel(graph.number(x)) for x in c.operands]) for c in choices
            )
            return far.shape == a.shape == b.shape and not np.any(
                abs(a - b) > 1e-6 * (1 + abs(far) + abs(a))
            )
    return False
