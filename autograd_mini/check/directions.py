"""Many partials at once: along random directions, and one by one only where a direction fails.

Partials of like size share a direction, and each is weighted by the inverse of its size. Every one
then has about the same part in the slope along it, so that a small one cannot hide.
"""

import heapq
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from autograd_mini.check.differences import Estimate
from autograd_mini.check.judging import Line, Outcome, judge

Floats = NDArray[np.float64]
Members = NDArray[np.intp]

FEW = 12  # Up to this many partials are checked one by one.
_BAND = 16
_URGENCY = ("wrong", "undefined", "kink", "inconclusive")


@dataclass(frozen=True)
class Partials:
    """A row or a column of a Jacobian."""

    claims: Floats
    scales: Floats
    """As for a Line."""
    reaches: Floats
    """The largest weight that each may have in a direction."""
    noise: float
    """Of the function, along such a direction."""
    on_kink: NDArray[np.bool_]
    """Those that are likely to spoil a direction for the others."""
    alone: Callable[[int], Line]
    along: Callable[[Members, Floats], Line]


@dataclass
class Survey:
    """Judges partials, and keeps count of what narrowing down has cost."""

    budget: float
    """How many values of the function it may take, once every partial has been in a direction."""
    enough_faults: int
    spent: int = 0
    faults: int = 0
    left_in_groups: int = 0
    """Partials whose direction was not ok, and which were not looked at one by one."""

    def of(
        self, partials: Partials, decide: Callable[[int, Line], Outcome] = lambda _, x: judge(x)
    ) -> list[Outcome]:
        """`decide` judges one partial alone."""
        outcomes: dict[int, Outcome] = {}
        failed: list[tuple[int, float, int, Members, Outcome]] = []
        generator, serial = random.Random(0), itertools.count()

        def examine(members: Members, *, is_paid: bool) -> None:
            if len(members) == 1:
                line = partials.alone(index := int(members[0]))
                outcomes[index] = decide(index, self._counted(line) if is_paid else line)
                self.faults += outcomes[index].verdict == "wrong"
                return
            found, blur = Outcome("undefined", Estimate()), math.inf
            if np.isfinite(partials.claims[members]).all():
                weights = _weights(partials, members, generator)
                line = partials.along(members, weights)
                found = judge(self._counted(line) if is_paid else line, thorough=False)
                blur = found.reference.error / line.scale if line.scale else math.inf
                outcomes.update(_shares(partials, members, weights, line, found))
            else:
                outcomes.update(dict.fromkeys(members.tolist(), found))
            if found.verdict != "ok":
                urgency = _URGENCY.index(found.verdict)
                # Go straight down to a culprit; else start with what is nearly sharp enough.
                effort = blur if found.verdict == "inconclusive" else len(members)
                heapq.heappush(failed, (urgency, effort, next(serial), members, found))

        for members in _bands(partials):
            examine(members, is_paid=False)
        while failed and self.faults < self.enough_faults:
            *_, members, found = failed[0]
            # A fault is worth more than the budget, but false alarms must come to an end too.
            if self.spent > self.budget * (8 if found.verdict == "wrong" else 1):
                break
            heapq.heappop(failed)
            for half in np.array_split(members, 2):
                examine(half, is_paid=True)
        self.left_in_groups += sum(len(members) for *_, members, _ in failed)
        return [outcomes[index] for index in range(len(partials.claims))]

    def _counted(self, line: Line) -> Line:
        seen: set[float] = set()

        def probe(x: float) -> tuple[float, float]:
            self.spent += x not in seen
            seen.add(x)
            return line.probe(x)

        return replace(line, probe=probe)


def _leverages(partials: Partials, members: Members) -> Floats:
    """How far each can move the function; at least as far as noise does."""
    sizes = np.nan_to_num(partials.scales[members] * partials.reaches[members], nan=0.0)
    return np.maximum(sizes, max(partials.noise, math.ulp(0.0)))


def _bands(partials: Partials) -> list[Members]:
    everyone = np.arange(len(partials.claims))
    if len(everyone) <= FEW:
        return list(everyone[:, None])
    leverages = _leverages(partials, everyone)
    levels = np.floor((np.log(leverages.max()) - np.log(leverages)) / math.log(_BAND))
    kinds = zip(
        levels, partials.scales == 0, partials.on_kink, np.isfinite(partials.claims), strict=True
    )
    bands = defaultdict(list)
    keys = list(kinds)
    for index in np.argsort(-leverages, kind="stable"):
        bands[keys[index]].append(index)
    return list(map(np.array, bands.values()))


def _weights(partials: Partials, members: Members, generator: random.Random) -> Floats:
    """Of random sign and size, so that two faults do not cancel."""
    draws = np.array([generator.choice((-1, 1)) * generator.uniform(0.5, 1) for _ in members])
    leverages = _leverages(partials, members)
    weights: Floats = draws * partials.reaches[members] * (leverages.min() / leverages)
    return weights


def _shares(
    partials: Partials, members: Members, weights: Floats, line: Line, found: Outcome
) -> dict[int, Outcome]:
    """What a direction says of each member: the slope that it has if the others are right."""
    if found.verdict not in ("ok", "inconclusive"):
        is_undefined = not math.isfinite(line.probe(line.x)[0])
        unknown = Outcome("undefined" if is_undefined else "inconclusive", Estimate())
        return dict.fromkeys(members.tolist(), unknown)
    slopes = partials.claims[members] + (found.reference.slope - line.claimed) / weights
    errors = found.reference.error / np.abs(weights)
    return {
        index: Outcome(found.verdict, Estimate(slope, error))
        for index, slope, error in zip(
            members.tolist(), slopes.tolist(), errors.tolist(), strict=True
        )
    }
