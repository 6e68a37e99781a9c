"""When a neuron counts as dead or saturated."""

from collections.abc import Sequence

_FLAT = 0.1  # Of the activation's steepest slope: beyond ±0.95 for tanh.
_NEARLY_ALL = 0.9


def health(slopes: Sequence[float], activation: str | None) -> str:
    """From the activation's slope on each row: "dead", "saturated" or nothing."""
    if not any(slopes) and activation not in ("sigmoid", "tanh"):
        return "dead"
    steepest = 0.25 if activation == "sigmoid" else 1.0
    flat = sum(0 < abs(slope) < _FLAT * steepest for slope in slopes)
    if activation != "relu":
        flat += sum(slope == 0 for slope in slopes)
    return "saturated" if flat >= _NEARLY_ALL * len(slopes) else ""
