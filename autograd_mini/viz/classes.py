"""What the film and `plot_boundary` agree on: the part of the plane, and where a class changes."""

from typing import Any

import numpy as np

from autograd_mini.engine import functions
from autograd_mini.nn.losses import LOSSES
from autograd_mini.nn.network import layers_of


def labels_in(ys: Any, outputs: int, most: int) -> Any:
    """Each row's class, counted from 0; or None if the targets are not classes."""
    if outputs == 1:
        kinds, labels = np.unique(ys[:, 0], return_inverse=True)
        return labels if len(kinds) == 2 and ys.shape[1] == 1 else None
    if ys.shape[1] == 1:
        return (
            ys[:, 0].astype(int) if outputs <= most and np.isin(ys, range(outputs)).all() else None
        )
    is_one_hot = np.isin(ys, (0, 1)).all() and (ys.sum(axis=1) == 1).all()
    return ys.argmax(axis=1) if is_one_hot and outputs <= most else None


def threshold(model: object, outputs: Any, labels: Any, loss: str | None = None) -> float:
    """Midway between the two labels, or 0 for logits. If the loss is not known, the outputs count
    as logits if they fit the labels better so."""
    low, high = labels.min(), labels.max()
    layers = layers_of(model)
    may_be_logit = {low, high} <= {0, 1} and (not layers or layers[-1][0].activation == "linear")
    with np.errstate(all="ignore"):
        misses = [np.mean((guess - labels) ** 2) for guess in (functions.sigmoid(outputs), outputs)]
    if loss == "bce" or (loss not in LOSSES and may_be_logit and misses[0] < misses[1]):
        return 0.0
    return 0.5 if low == high else float(low + high) / 2


def padded(numbers: Any, share: float) -> tuple[float, float]:
    low, high = float(numbers.min()), float(numbers.max())
    margin = share * (high - low) or 1.0
    return low - margin, high + margin
