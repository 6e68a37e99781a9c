"""What happened during a run of `fit`."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(repr=False)
class History:
    """What `fit` returns: the loss at each epoch, and how the run ended."""

    loss: list[float] = field(default_factory=list)
    """For each epoch, the loss over its rows, each measured before its batch's update."""
    validation_loss: list[float] = field(default_factory=list)
    """For each epoch, the loss over the validation rows after it."""
    stopped: Literal["epochs", "tol", "patience", "callback"] | None = None
    """Why training ended; None while it runs, and after an error."""
    best_epoch: int | None = None
    """With `patience`, the epoch whose weights were kept, counted from 1."""
    compiled: bool = False
    has_diverged: bool = False
    loss_name: str | None = None
    """The name of the loss that `fit` was given; None for a function of the user's."""

    @property
    def epochs(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        parts = [f"epochs={self.epochs}"]
        for name, losses in ("loss", self.loss), ("validation_loss", self.validation_loss):
            parts += [f"{name}=[..., {last:.4g}]" for last in losses[-1:]]
        if self.best_epoch:
            parts.append(f"best_epoch={self.best_epoch}")
        return f"History({', '.join(parts)}, stopped={self.stopped!r}, compiled={self.compiled})"
