"""Training as one would write it by hand: zero_grad, backward, step."""

from math import inf, isfinite
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph
from autograd_mini.engine.diagnosis import why_nan
from autograd_mini.engine.state import assign
from autograd_mini.nn import DivergenceError, Optimizer
from autograd_mini.training.data import Dataset
from autograd_mini.training.job import Job, is_penalised, penalty


class EagerRunner:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.ceiling = inf
        """`advance` returns after an epoch whose loss is above this."""

    def advance(self, done: int, most: int) -> list[float]:
        """Train for a moment, through at most `most` epochs; return the finished ones' losses."""
        job, [rows] = self.job, self.job.orders(1)
        total = 0.0
        for start in range(0, len(rows), job.batch_size):
            total += self.step(done + 1, rows[start : start + job.batch_size])
        return [total / job.objective.divisor(len(rows))]

    def step(self, epoch: int, rows: Any) -> float:
        """Train on one batch, and return the sum of its rows' losses."""
        try:
            return self._step(rows)
        except DivergenceError as error:
            raise DivergenceError(f"training diverged in epoch {epoch}: {error}") from None

    def _step(self, rows: Any) -> float:
        job = self.job
        job.optimizer.zero_grad()
        total = self._gradient(rows)
        self._update()
        for dropout in job.objective.dropouts:
            dropout.clock.data += 1
        return total

    def _gradient(self, rows: Any) -> float:
        job, total = self.job, 0.0
        job.objective.zero_grad()
        for part in job.objective.totals(job.data, rows):
            total += part.data
            self._backward(part / job.objective.divisor(len(rows)), total)
        if job.l2 and (weights := list(filter(is_penalised, job.trained))):
            self._backward(penalty(job.l2, weights), total)
        return total

    def _update(self) -> None:
        optimizer, trained = self.job.optimizer, self.job.trained
        if (
            getattr(type(optimizer), "step", None) is Optimizer.step
        ):  # That takes no step that is not finite.
            optimizer.step()
            return
        before = list(map(graph.number, trained))
        try:
            optimizer.step()
            if not all(map(isfinite, map(graph.number, trained))):
                raise DivergenceError(
                    f"the step of {type(optimizer).__name__} made a weight that is not finite, so "
                    "it was undone; lower the learning rate, or check the rule"
                )
        except BaseException:
            assign(trained, before)
            raise

    def _backward(self, loss: Value, total: float) -> None:
        loss.backward()
        if not isfinite(total) or not all(isfinite(p.grad) for p in self.job.trained):
            raise DivergenceError(
                f"{why_nan(loss) or 'the sum over the batch overflows'}. The model's weights are "
                "still finite; lower the learning rate, or scale the data"
            )

    def evaluate(self, data: Dataset) -> float:
        objective = self.job.objective
        total = sum(part.data for part in objective.totals(data, np.arange(len(data))))
        return total / objective.divisor(len(data))

    def weights(self) -> Any:
        """A copy of the present weights, in the order of the model's parameters."""
        return [p.data for p in self.job.objective.parameters]

    def publish(self) -> None:
        """Bring the model and the optimiser up to date. Here they always are."""

    def reload(self) -> None:
        """Take up whatever the user has changed in the model and the optimiser."""
