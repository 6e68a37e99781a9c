"""The verdict on one derivative."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import inf, isfinite
from typing import NamedTuple

from autograd_mini.check import noise
from autograd_mini.check.differences import Estimate, Probe, Slopes, slopes, smallest_step
from autograd_mini.check.report import Verdict

SHARP = 1e-5  # "ok" needs a reference that is at least this good, so 0.01% is far outside it.
_FINEST = 1e-11
_COARSE = 1e-6
_NEARLY = 100
_SLOW = 8
_KINKS = 128  # How many times its kinks an adaptive solver's slope may be off.
_REACH = 16  # A solver's jump of J, at a distance W, can bend the slope here by this many J/W.


@dataclass(frozen=True)
class Line:
    """A function of one number, and the slope that is claimed for it at x."""

    probe: Probe
    x: float
    claimed: float
    scale: float
    """What a fault would move: the claim's size, before its terms cancel."""
    slack: float
    """How far a right claim may be off."""
    is_cut: bool
    """Whether the claim is 0 by design, as behind an inactive relu."""
    is_opaque: bool
    """Whether the function may be noisier than its probe says."""
    claims: Callable[[], Probe] | None = None
    """The claim as a function of x, where it may have noise of its own."""


class Outcome(NamedTuple):
    verdict: Verdict
    reference: Estimate


def judge(line: Line, *, thorough: bool = True) -> Outcome:
    """The claim against the reference. Only a `thorough` "wrong" has ruled out noise."""
    x, (value, rounding) = line.x, line.probe(line.x)
    if not (isfinite(value) and isfinite(x)):
        return Outcome("undefined", Estimate())
    bottom = smallest_step(x)
    # Most gradients are right, and a few steps of a promising size are enough to show it.
    promising = min(2.0**-14 * max(abs(x), 1), rounding / SHARP / line.scale if line.scale else inf)
    if line.is_opaque:  # Tiny steps would not see a part that is computed in single precision.
        promising = max(promising, min(2.0**-14 * max(abs(x), 1), abs(x) / 64 or inf))
    if promising > bottom:
        outcome = _climb(line, promising)
        # Flatness may be one stair of a coarse function.
        if outcome.verdict == "ok" and not (thorough and line.claims and line.is_cut):
            return outcome
    outcome = _climb(line, bottom)
    if line.is_opaque:
        outcome = _despite_noise(line, outcome, thorough)
    if outcome.verdict in ("wrong", "kink") and bottom > _COARSE:
        # Neighbouring floats lie so far apart that a wave between them can pass for anything.
        nearby = max(abs(line.probe(x + n * bottom)[0]) for n in (-16, -1, 0, 1, 16))
        if abs(line.claimed) * bottom > nearby / 100:
            return Outcome("inconclusive", outcome.reference)
    return outcome


def _despite_noise(line: Line, outcome: Outcome, thorough: bool) -> Outcome:
    """Judge again under each level of noise that the values show, while a fault still stands."""
    x, level, widths = line.x, 0.0, noise.windows(line.x)
    near = noise.values_near(line.probe, x, widths[-1] / 8)
    if line.is_cut and all(value.is_integer() for value in near):
        # Stairs by design, as of floor, however fine.
        return outcome._replace(verdict="inconclusive") if outcome.verdict == "wrong" else outcome
    if len(set(near)) == 1 and not line.is_cut:
        # This may be all that rounding has left of the function, or of terms near 1.
        level = noise.SINGLE * abs(near[0]) + 16 * noise.EPSILON
        outcome = _climb(line, smallest_step(x), level)
    for narrower, width in pairwise([0.0, *(widths if thorough else widths[:1])]):
        # Once the noise nearby is known, only larger jumps further off can explain more.
        least = max(level, _gap(line, outcome) * narrower / _REACH) if level else 0.0
        if height := noise.jump(line.probe, x, width, least):
            level = 2 * height
            outcome = _climb(line, smallest_step(x), level)
        if level and outcome.verdict in ("ok", "inconclusive"):
            return outcome
    if (
        thorough
        and (gap := _gap(line, outcome))
        and _is_excused(line, outcome.reference, gap, level)
    ):
        return outcome._replace(verdict="inconclusive")
    return outcome


def _is_excused(line: Line, reference: Estimate, gap: float, level: float) -> bool:
    """Whether something other than a fault can account for the gap."""
    x, widths = line.x, noise.windows(line.x)
    # A solver that converges slowly errs by many times the height of its jumps.
    if level and gap < _SLOW * reference.error:
        return True
    value, rounding = line.probe(x)
    if (
        level + rounding
        > max(map(abs, noise.values_near(line.probe, x, widths[0])), default=0) / 8
        > 0
    ):
        return True  # There is little here but noise.
    if reference.slope == 0 and all(
        line.probe(x * (1 + n * noise.SINGLE))[0] != value for n in (-2, 2)
    ):
        return True  # The input is rounded to single precision, which is too coarse for f.
    # A solver that is content with its first guess is flat nearby, and right further off.
    larger = slopes(_blurred(line, level), x, smallest_step(x), None, wary=True).central.estimates
    if any(
        e.error < min(gap, abs(line.claimed)) / 4 and not e.contradicts(line.claimed)
        for e in larger
    ):
        return True
    if line.claims is None:
        return False
    claims = line.claims()
    for step in (reference.step / 1.7**n for n in range(6)):  # The steps may span many waves.
        bend = abs(claims(x - step)[0] - 2 * line.claimed + claims(x + step)[0])
        if level and not bend < max(gap / 4, abs(line.claimed) / 32):
            return True
    for width in widths[-2:]:  # A solver that adapts its steps leaves kinks that the claim lacks.
        kink = noise.slight_kink(line.probe, x, width)
        is_enough = kink and gap < _KINKS * kink.change
        if kink and is_enough and abs(claims(kink.high)[0] - claims(kink.low)[0]) < kink.change / 2:
            return True
    own_noise = max(noise.jump(claims, x, width, share=SHARP) for width in widths[:3])
    return not reference.contradicts(line.claimed, line.slack + 4 * own_noise)


def _gap(line: Line, outcome: Outcome) -> float:
    gap = abs(line.claimed - outcome.reference.slope)
    return gap if outcome.verdict == "wrong" and isfinite(gap) else 0.0


def _climb(line: Line, first_step: float, level: float = 0.0) -> Outcome:
    outcome = _verdict(
        line, slopes(_blurred(line, level), line.x, first_step, _FINEST, wary=line.is_opaque)
    )
    verdict, reference = outcome
    if verdict == "inconclusive" and reference.error < _NEARLY * SHARP * line.scale:
        # Steps that lie closer together extrapolate further.
        start = max(reference.step / 4, smallest_step(line.x))
        closer = slopes(
            _blurred(line, level), line.x, start, _FINEST, wary=line.is_opaque, growth=2
        )
        if (sharper := _verdict(line, closer)).verdict == "ok":
            return sharper
    return outcome


def _blurred(line: Line, level: float) -> Probe:
    def probe(x: float) -> tuple[float, float]:
        value, rounding = line.probe(x)
        return value, rounding + level

    return probe


def _verdict(line: Line, found: Slopes) -> Outcome:
    left, central, right = found.left.best, found.central.best, found.right.best
    is_inside = isfinite(central.error)
    reference = central if is_inside else min(left, right, key=lambda side: side.error)
    has_kink = abs(left.slope - right.slope) > 4 * (left.error + right.error) or found.jumps
    if not isfinite(line.claimed):
        is_smooth = is_inside and not has_kink and reference.error < SHARP * abs(reference.slope)
        return Outcome("wrong" if is_smooth else "undefined", reference)
    if has_kink:
        return Outcome("kink", reference)
    if reference.contradicts(line.claimed, line.slack):
        return Outcome("wrong" if is_inside else "inconclusive", reference)
    if line.is_cut and reference.slope == 0:
        return Outcome("ok", reference)
    # Where the claim is exactly 0, the slopes nearby show what a fault would have looked like.
    is_sharp = reference.error <= SHARP * (line.scale or found.steepest)
    return Outcome("ok" if is_sharp else "inconclusive", reference)
