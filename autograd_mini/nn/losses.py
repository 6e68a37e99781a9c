"""The losses: how one row's outputs are scored, and how the scores of a batch are combined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

from autograd_mini.engine import Value, table
from autograd_mini.engine.value import lift


@dataclass(frozen=True)
class Loss:
    name: str
    score: Callable[[Any, Any], Any]
    """Of one output and its target; or, if not `per_output`, of a row's outputs and targets."""
    mean_over: Literal["nothing", "rows", "rows and outputs"]
    targets: Literal["real", "probability", "sign", "class", "any"] = "real"
    per_output: bool = True

    def of_row(self, outputs: Sequence[Value], targets: Sequence[Any]) -> Value:
        if not self.per_output:
            return lift(self.score(outputs, targets))
        scores = [self.score(*pair) for pair in zip(outputs, targets, strict=True)]
        return lift(scores[0] if len(scores) == 1 else table.total(*scores))

    def terms_per_row(self, outputs: int) -> int:
        """What each row adds to the count that the total is divided by."""
        return {"nothing": 0, "rows": 1, "rows and outputs": outputs}[self.mean_over]

    def divisor(self, rows: int, outputs: int) -> int:
        return max(1, rows * self.terms_per_row(outputs))


def _squared_error(output: Value, target: Any) -> Any:
    error = output - target
    return error * error


def _absolute_error(output: Value, target: Any) -> Any:
    return abs(output - target)


def _binary_cross_entropy(logit: Value, target: Any) -> Any:
    return (-logit).softplus() * target + logit.softplus() * (1 - target)


def _hinge(output: Value, target: Any) -> Any:
    return (1 - output * target).relu()


def _cross_entropy(logits: Sequence[Value], shares: Sequence[Any]) -> Any:
    peak = table.detach(reduce(table.maximum, logits))  # It cancels, and keeps exp in range.
    below = [logit - peak for logit in logits]
    return table.total(*map(Value.exp, below)).log() - table.dot(*below, *shares)


LOSSES = {
    loss.name: loss
    for loss in (
        Loss("sse", _squared_error, "nothing"),
        Loss("sae", _absolute_error, "nothing"),
        Loss("mse", _squared_error, "rows and outputs"),
        Loss("bce", _binary_cross_entropy, "rows and outputs", "probability"),
        Loss("hinge", _hinge, "rows and outputs", "sign"),
        Loss("cross_entropy", _cross_entropy, "rows", "class", per_output=False),
    )
}


def loss_for(loss: str | Callable[[Any, Any], Any]) -> Loss:
    """A loss by its name, or from a user's function of one row's (output, target)."""
    if isinstance(loss, str) and loss in LOSSES:
        return LOSSES[loss]
    if not callable(loss):
        raise ValueError(
            f"unknown loss {loss!r}; choose from {', '.join(LOSSES)}, "
            "or pass a function of one row's (output, target)"
        )

    def score(outputs: Sequence[Value], targets: Sequence[Any]) -> Value:
        result = loss(*(row[0] if len(row) == 1 else list(row) for row in (outputs, targets)))
        if not isinstance(result, Value | int | float):
            raise TypeError(
                f"the loss must return one Value for a row but returned a {type(result).__name__}; "
                "add up its parts with ag.sum"
            )
        return lift(result)

    name = getattr(loss, "__name__", "custom")
    return Loss(name, score, "rows", "any", per_output=False)
