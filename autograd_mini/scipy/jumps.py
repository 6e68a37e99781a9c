"""Jumps that move with the parameters, such as that of `1 if t < p else 0`.

A solver's derivative comes from the slopes of its function, and those say nothing of how a jump
moves. In the same way a kink, where the slope jumps, spoils the second derivative. So we follow the
branches that the function takes on Values. Where it changes branch, we look at both sides.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from autograd_mini.arrays.flows import Array, Floats
from autograd_mini.arrays.operands import held
from autograd_mini.arrays.sweeps import new_argument
from autograd_mini.engine import graph
from autograd_mini.scipy.choices import Choice, choices_of
from autograd_mini.scipy.parameters import Parameters, plain
from autograd_mini.scipy.results import Jump, with_slopes

_HALVINGS, _WIDER = 40, 1000


class _Point(NamedTuple):
    at: Floats
    choices: list[Choice]
    outcomes: list[bytes]


@dataclass
class Lookout:
    """Show it a solver's points in turn. Each is a vector that starts with the time, or x."""

    parameters: Parameters
    call: Callable[[Floats, Array], object]
    """The user's function, at a point and a vector of parameters."""
    jets: Callable[[Floats], Floats]
    """Its numbers and their derivatives, as `with_slopes` gives them, `order` times over."""
    order: int
    tolerance: float
    with_kinks: bool
    ends: tuple[float, ...] = ()
    """A change of branch at one of these does not count."""
    changes: list[float] = field(default_factory=list)
    """Where the function has changed branch so far."""
    jump: Jump | None = None
    _last: _Point | None = None

    @cached_property
    def _theta(self) -> Floats:
        return np.asarray(plain(self.parameters.vector()))

    def visit(self, at: Floats) -> None:
        if self.jump and not self.jump.order:
            return
        start, end = self._last, self._point(at)
        self._last = end
        while start is not None and start.outcomes != end.outcomes:
            before, after = self._around_change(start, end)
            place = float(after.at[0])
            reach = 1e-9 * abs(at[0] - start.at[0]) + 8 * math.ulp(place)
            if all(abs(place - x) > reach for x in self.ends):
                is_new = all(abs(place - x) > reach for x in self.changes[-1:])
                self.changes += [place] * is_new
                order = self._order_of_jump(before.at, after.at)
                if order < (self.jump or self).order and self._moves(start, before, after):
                    self.jump = Jump(order, place if abs(place) > reach else 0.0)
            start = after

    def _choices(self, at: Floats, theta: Array) -> list[Choice]:
        return choices_of(partial(self.call, at, theta), with_kinks=self.with_kinks)

    def _point(self, at: Floats) -> _Point:
        choices = self._choices(at, new_argument(self._theta))
        return _Point(at, choices, [choice.outcome.tobytes() for choice in choices])

    def _around_change(self, before: _Point, after: _Point) -> tuple[_Point, _Point]:
        for _ in range(_HALVINGS):
            middle = self._point(0.5 * before.at + 0.5 * after.at)
            is_before = middle.outcomes == before.outcomes
            before, after = (middle, after) if is_before else (before, middle)
        return before, after

    def _order_of_jump(self, before: Floats, after: Floats) -> int:
        """A jump is larger than the change over a far longer way on its two sides."""
        a, b, far_a, far_b = (
            self.jets(before + widths * (after - before)) for widths in (-1, 2, -_WIDER, _WIDER)
        )
        sides = abs(far_a - a) + abs(far_b - b)
        jumps = abs(b - a) > sides + 1e-9 * abs(a) + 1e-6 * self.tolerance
        grid = jumps.reshape(*[1 + len(self._theta)] * self.order, -1).any(-1)
        return int(min(map(np.count_nonzero, np.argwhere(grid)), default=self.order))

    def _moves(self, start: _Point, before: _Point, after: _Point) -> bool:
        """Whether the first choice that differs is made on numbers which the parameters move.

        If those numbers jump too, the two sides had already parted, at a test such as `t < 1`.
        """
        pairs = enumerate(zip(before.outcomes, after.outcomes, strict=False))
        if (i := next((i for i, (a, b) in pairs if a != b), None)) is None:
            return False
        near = self._point(before.at - _WIDER * (after.at - before.at))
        near = near if near.outcomes == before.outcomes else start
        first, close, a, b = (_numbers(point.choices[i]) for point in (start, near, before, after))
        if not first.shape == close.shape == a.shape == b.shape:
            return False
        if np.any(abs(b - a) > 0.1 * abs(a - close) + 1e-12 * abs(a)):
            return False

        def operands(theta: Array) -> Array:
            nodes = self._choices(before.at, theta)[i].operands
            return self.parameters.rebound(np.hstack([np.ravel(held(x)) for x in nodes]), theta)

        slopes = plain(with_slopes(operands, self._theta)).reshape(-1, len(a))[1:]
        shifts = abs(slopes) * np.where(self._theta, abs(self._theta), 1.0)[:, None]
        return not np.all(shifts <= 1e-8 * abs(first - a))


def _numbers(choice: Choice) -> Floats:
    return np.hstack([np.ravel(graph.number(x)) for x in choice.operands], dtype=float)
