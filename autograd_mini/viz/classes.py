"""What the film and `plot_boundary` agree on: the part of the plane, and where a class changes."""

from typing import Any

import numpy as np

from autograd_mini.engine import functions
from autograd_mini.nn.network import layers_of


def threshold(model: object, outputs: Any, labels: Any) -> float:
    """Midway between the two labels, or 0 if the outputs fit them better as logits."""
    low, high = labels.min(), labels.max()
    layers = layers_of(model)
    may_be_logit = {low, high} <= {0, 1} and (not layers or layers[-1][0].activation == "linear")
    with np.errstate(all="ignore"):
        misses = [np.mean((guess - labels) ** 2) for guess in (functions.sigmoid(outputs), outputs)]
    if may_be_logit and misses[0] < misses[1]:
        return 0.0
    return 0.5 if low == high else float(low + high) / 2


def padded(numbers: Any, share: float) -> tuple[float, float]:
    low, high = float(numbers.min()), float(numbers.max())
    margin = share * (high - low) or 1.0
    return low - margin, high + margin
