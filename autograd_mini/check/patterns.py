"""What the wrong partials of a claimed gradient have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from autograd_mini.check.claims import Claim
from autograd_mini.check.differences import Estimate
from autograd_mini.check.judging import SHARP, judge

_MOST_NAMED = 4
_SLIGHT = 0.01


@dataclass(frozen=True)
class Fault:
    name: str
    output: int
    index: int
    claimed: float
    reference: Estimate

    def would_be(self, slope: float) -> bool:
        return math.isfinite(slope) and not self.reference.contradicts(slope, SHARP * abs(slope))


def explain(claim: Claim, faults: list[Fault]) -> str:
    names = [fault.name for fault in faults[:_MOST_NAMED]]
    more = len(faults) - len(names)
    listed = ", ".join(names) + f" and {more} more" * (more > 0)
    pattern = _pattern(claim, faults)
    text = (
        f"grad is at fault in {listed}: {pattern}." if pattern else f"grad is at fault in {listed}."
    )
    if all(abs(f.claimed - f.reference.slope) < _SLIGHT * abs(f.claimed) for f in faults):
        text += " If f comes from a solver, tighten its tolerance."
    return text


def _pattern(claim: Claim, faults: list[Fault]) -> str:
    jacobian, (outputs, inputs) = claim.jacobian, claim.jacobian.shape

    def each(right: Callable[[Fault], float]) -> bool:
        return all(fault.would_be(float(right(fault))) for fault in faults)

    if not any(math.isfinite(fault.claimed) for fault in faults):
        return "it is not finite, though f is smooth here"
    if outputs == inputs > 1 and each(lambda f: jacobian[f.index, f.output]):
        return "the Jacobian is transposed; its rows belong to f's outputs"
    if each(lambda f: -f.claimed):
        return "the sign is flipped"
    for a in faults[:_MOST_NAMED]:
        for b in faults:
            if a is not b and a.would_be(b.claimed) and b.would_be(a.claimed):
                pair = "the two" if len(faults) == 2 else f"{a.name} and {b.name}"
                return f"{pair} are swapped"
    if not any(fault.claimed for fault in faults):
        return "it gives 0, so the dependence is missing"
    if len(faults) > 2 and (
        each(lambda f: jacobian[f.output, f.index - 1])
        or each(lambda f: jacobian[f.output, (f.index + 1) % inputs])
    ):
        return "the partials are shifted by one place"
    # One partial at one point fits any factor and any offset, so ask a second point.
    witnesses = faults if len(faults) > 1 else [*faults, *_beside(claim, faults[0])]
    best = min(witnesses, key=lambda f: f.reference.error / (abs(f.reference.slope) or 1e-300))
    slope, error = best.reference.slope, best.reference.error
    if len(witnesses) == 1:
        return ""
    if abs(slope) > error and best.claimed:
        factor = best.claimed / slope
        if all(
            _agrees(f, f.claimed / factor, error * abs(f.reference.slope / slope))
            for f in witnesses
        ):
            digits = max(2, min(6, int(math.log10(abs(slope) / (error or math.ulp(slope))))))
            return f"it is off by a constant factor, {factor:.{digits}g} times the true slope"
    if all(_agrees(f, f.claimed - best.claimed + slope, error) for f in witnesses):
        return f"it is off by a constant term, {best.claimed - slope:+.4g}"
    return ""


def _agrees(fault: Fault, slope: float, error: float) -> bool:
    """Whether this slope accounts for the fault, down to a small part of it."""
    return not fault.reference.contradicts(
        slope, error + 1e-4 * abs(fault.claimed - fault.reference.slope)
    )


def _beside(claim: Claim, fault: Fault) -> list[Fault]:
    try:
        line = claim.beside().entry(fault.output, fault.index)
    except Exception:  # That point is outside the domain.
        return []
    verdict, reference = judge(line)
    return [Fault(fault.name, fault.output, fault.index, line.claimed, reference)] * (
        verdict == "wrong"
    )
