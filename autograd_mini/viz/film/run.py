"""What is noted while a model trains: its weights now and then, and its losses."""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from autograd_mini.nn import Module
from autograd_mini.training.fitting import GROWTH
from autograd_mini.training.history import History


@dataclass
class Run:
    model: Module
    xs: Any
    ys: Any
    loss: str | Callable[[Any, Any], Any] | None
    history: History | None = None
    """The latest, if the run came from `fit`."""
    weights: dict[int, "array[float]"] = field(default_factory=dict)
    """By the number of steps taken."""
    losses: "array[float]" = field(default_factory=lambda: array("d"))
    """As they were reported, one for each step."""
    validation: dict[int, float] = field(default_factory=dict)
    kept: int | None = None
    """The step whose weights `patience` has restored."""


def is_lost(number: float, first: float) -> bool:
    """Whether a loss, or a sum of weights, has gone the way of a run that diverges."""
    return not math.isfinite(number) or abs(number) > max(1.0, GROWTH * abs(first))
