"""The slope of a function from its values alone, with an estimate of the error.

Steps grow by fours from very small ones. Small steps are honest but noisy; larger ones are sharper,
and are believed only for as long as they agree with the smaller.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, isfinite, nan

# x -> (f(x), a bound on its rounding error)
Probe = Callable[[float], tuple[float, float]]

_HIGHEST_ORDER = 5
_PATIENCE = 4


@dataclass(frozen=True, slots=True)
class Estimate:
    slope: float = nan
    error: float = inf
    step: float = nan

    def contradicts(self, slope: float, error: float = 0.0) -> bool:
        return abs(self.slope - slope) > self.error + error


@dataclass
class Ladder:
    """Richardson extrapolation of one kind of difference quotient, whose error goes as h^power."""

    power: int
    best: Estimate = field(default_factory=Estimate)
    estimates: list[Estimate] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)
    row: list[tuple[float, float]] = field(default_factory=list)
    idle_steps: int = 0

    @property
    def is_finished(self) -> bool:
        return self.idle_steps >= _PATIENCE

    def add(self, step: float, quotient: float, noise: float) -> None:
        if not (isfinite(quotient) and isfinite(noise)):
            self.row, self.idle_steps = [], _PATIENCE
            return
        if self.row and self._has_collapsed(quotient, noise):
            self.idle_steps = _PATIENCE
        row, fresh = [(quotient, noise)], []
        for order, (finer, finer_noise) in enumerate(self.row, 1):
            coarser, coarser_noise = row[-1]
            # The same formula with larger steps errs more, so their gap bounds the finer's error.
            error = 2 * abs(finer - coarser) + finer_noise + 2 * coarser_noise
            fresh.append(Estimate(finer, error, self.steps[-order]))
            if order <= _HIGHEST_ORDER:
                weight = 1 / ((step / self.steps[-order]) ** self.power - 1)
                extrapolated = finer + weight * (finer - coarser)
                row.append((extrapolated, finer_noise + weight * (finer_noise + coarser_noise)))
        self.row = row
        self.steps.append(step)
        self.estimates += fresh
        if fresh and not self.is_finished:
            self._consider(min(fresh, key=lambda estimate: estimate.error))

    def _has_collapsed(self, quotient: float, noise: float) -> bool:
        """Past the function's own scale, quotients fall like 1/h and would seem to agree on 0."""
        last, last_noise = self.row[0]
        return math.copysign(1, last) * quotient + noise < (abs(last) - last_noise) / 2

    def _consider(self, estimate: Estimate) -> None:
        if self.best.contradicts(estimate.slope, estimate.error):
            self.idle_steps = _PATIENCE  # The steps have outgrown the function's features.
        elif estimate.error < self.best.error:
            self.best, self.idle_steps = estimate, 0
        else:
            self.idle_steps += 1


@dataclass(frozen=True)
class Slopes:
    left: Ladder
    central: Ladder
    right: Ladder
    jumps: bool
    steepest: float
    """The largest one-sided quotient that stood clear of rounding."""


def smallest_step(x: float) -> float:
    return 2 * math.ulp(x) if x else 2.0**-100


def slopes(
    probe: Probe,
    x: float,
    first_step: float,
    goal: float | None,
    *,
    wary: bool = False,
    growth: int = 4,
) -> Slopes:
    """Climb until the relative error is `goal` or stops falling; with no goal, to the top.

    If `wary`, do not step across 0 once the function curves: a solver may not return from there.
    """
    left, central, right = Ladder(1), Ladder(2), Ladder(1)
    middle, middle_noise = probe(x)
    changes: dict[int, list[float]] = {-1: [], 1: []}
    steepest, size, last_bend = 0.0, first_step, 0.0
    while size <= 256 * max(abs(x), 1) and isfinite(abs(x) + size):
        step = (abs(x) + size) - abs(x)  # One that floats can take exactly, either way.
        sides = {sign: probe(x + sign * step) for sign in (-1, 1)}
        (low, low_noise), (high, high_noise) = sides.values()
        rise, bend = abs(high - low), abs(high - 2 * middle + low)
        if wary and goal and bend < 2 * last_bend and inf > central.best.error * step > rise:
            break  # The steps have outgrown the function, though noise hid that from the quotients.
        for sign, ladder in (-1, left), (1, right):
            change, noise = sides[sign][0] - middle, sides[sign][1] + middle_noise
            ladder.add(step, sign * change / step, noise / step)
            changes[sign].append(change if abs(change) > 16 * noise else nan)
            if abs(change) > 16 * noise and not central.is_finished:
                steepest = max(steepest, abs(change) / step)
        central.add(step, (high - low) / (2 * step), (low_noise + high_noise) / (2 * step))
        leader = [central] if isfinite(central.best.error) else [left, right]
        if (
            goal
            and len(changes[1]) >= 3
            and all(
                ladder.is_finished or ladder.best.error <= goal * abs(ladder.best.slope)
                for ladder in leader
            )
        ):
            break
        size *= growth
        last_bend = bend if bend > 4 * (low_noise + high_noise) else 0.0
        if wary and step < abs(x) <= size and max(4 * middle_noise, bend / 64) < rise < 64 * bend:
            break
    return Slopes(left, central, right, any(map(_is_jump, changes.values())), steepest)


def _is_jump(changes: list[float]) -> bool:
    """Whether the change stays the same while the step shrinks."""
    return len(changes) >= 3 and all(abs(c - changes[0]) < 0.01 * abs(c) for c in changes[1:3])
