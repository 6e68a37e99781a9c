"""The verdict on one derivative."""

from functools import cache, partial
from math import inf, isfinite

from autograd_mini.check.differences import Estimate, Ladder, Probe, Slopes, slopes, smallest_step
from autograd_mini.check.report import Verdict
from autograd_mini.check.subject import EPSILON, Subject
from autograd_mini.engine import Value

SHARP = 1e-5  # "ok" needs a reference that is at least this good, so 0.01% is far outside it.
FINEST = 1e-11
_COARSE = 1e-6


def compare(subject: Subject, leaf: Value, goal: float = FINEST) -> tuple[Verdict, Estimate]:
    """Backward's slope by this leaf against the reference. A "wrong" still needs a culprit."""
    x, scale = leaf.data, subject.path_sums.get(leaf, 0.0)
    if not (isfinite(subject.root.data) and isfinite(x)):
        return "undefined", Estimate()
    probe, bottom = cache(partial(subject.probe, leaf)), smallest_step(x)
    # Most gradients are right, and a few steps of a promising size are enough to show it.
    promising = min(2.0**-14 * max(abs(x), 1), subject.noise / SHARP / scale if scale else inf)
    if promising > bottom:
        verdict, reference = _judge(subject, leaf, slopes(probe, x, promising, goal))
        if verdict == "ok":
            return verdict, reference
    verdict, reference = _judge(subject, leaf, slopes(probe, x, bottom, FINEST))
    if verdict != "ok" and subject.is_opaque:
        found = slopes(_with_hidden_rounding(probe, x), x, bottom, FINEST, exhaustive=True)
        verdict, reference = _judge(subject, leaf, found, doubt_noise=True)
    if verdict in ("wrong", "kink") and bottom > _COARSE:
        # Neighbouring floats lie so far apart that a wave between them can pass for anything.
        nearby = max(abs(probe(x + n * bottom)[0]) for n in (-16, -1, 0, 1, 16))
        if abs(subject.adjoint.get(leaf, 0.0)) * bottom > nearby / 100:
            return "inconclusive", reference
    return verdict, reference


def _with_hidden_rounding(probe: Probe, x: float) -> Probe:
    """Allow for what a user's own code may lose inside, as 1 − cos(x) does near 0."""
    nearby = [abs(value) for h in (-1, -0.01, 0, 0.01, 1) if isfinite(value := probe(x + h)[0])]
    # If it is flat, that may be all that is left of terms near 1.
    is_flat = probe(x + 2**16 * smallest_step(x))[0] == probe(x)[0]
    floor = 16 * EPSILON * (1.0 if is_flat else min(1.0, max(nearby)))
    return lambda x: (probe(x)[0], probe(x)[1] + floor)


def _judge(
    subject: Subject, leaf: Value, found: Slopes, *, doubt_noise: bool = False
) -> tuple[Verdict, Estimate]:
    claimed, scale = subject.adjoint.get(leaf, 0.0), subject.path_sums.get(leaf, 0.0)
    slack = 16 * EPSILON * scale if isfinite(scale) else 0.0
    left, central, right = (
        _second_opinion(ladder, claimed) if doubt_noise else ladder.best
        for ladder in (found.left, found.central, found.right)
    )
    is_inside = isfinite(central.error)
    reference = central if is_inside else min(left, right, key=lambda side: side.error)
    has_kink = abs(left.slope - right.slope) > 4 * (left.error + right.error) or found.jumps
    if not isfinite(claimed):
        is_smooth = is_inside and not has_kink and reference.error < SHARP * abs(reference.slope)
        return ("wrong" if is_smooth else "undefined"), reference
    if has_kink:
        return "kink", reference
    if reference.contradicts(claimed, slack):
        return ("wrong" if is_inside else "inconclusive"), reference
    if leaf not in subject.path_sums and reference.slope == 0:
        return "ok", reference
    # Where backward says exactly 0, the slopes nearby show what a fault would have looked like.
    is_sharp = reference.error <= SHARP * (scale or found.steepest)
    return ("ok" if is_sharp else "inconclusive"), reference


def _second_opinion(ladder: Ladder, claimed: float) -> Estimate:
    """If larger steps side with backward against smaller ones, the smaller saw only rounding."""
    rivals = [
        estimate
        for estimate in ladder.estimates
        if estimate.error < abs(claimed) / 2
        and not estimate.contradicts(claimed)
        and (
            ladder.best.contradicts(estimate.slope, estimate.error)
            or estimate.error < 30 * ladder.best.error
        )
    ]
    return min(rivals, key=lambda estimate: estimate.error, default=ladder.best)
