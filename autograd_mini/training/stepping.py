"""Training with an optimiser that is no formula: a compiled gradient, then its step in Python."""

from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from autograd_mini.engine import Value, functions, loops, state
from autograd_mini.jit.compiled import compile
from autograd_mini.training.data import Dataset, Table
from autograd_mini.training.eager import EagerRunner
from autograd_mini.training.job import Job, is_penalised, penalty
from autograd_mini.training.objective import row_loss, tables_of


class SteppingRunner(EagerRunner):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        objective = job.objective
        shape, self._table = job.data.xs.shape[1:], np.hstack(tables_of(objective, job.data))
        of_row = partial(row_loss, objective.model, objective.loss, shape, objective.dropouts)
        penalised = list(filter(is_penalised, job.trained)) if job.l2 else []
        self._backward_of = compile(partial(_backward, of_row, objective.parameters, penalised))
        self._total_of = compile(partial(_total, of_row))
        self._held_out: Table | None = None

    def _gradient(self, rows: Any) -> float:
        divisor = float(self.job.objective.divisor(len(rows)))
        with np.errstate(all="ignore"):
            total, probe = self._backward_of(self._table[rows], divisor, self.job.l2)
        return float(total) if isfinite(total + probe) else super()._gradient(rows)

    def evaluate(self, data: Dataset) -> float:
        if self._held_out is None:
            self._held_out = np.hstack(tables_of(self.job.objective, data))
        with np.errstate(all="ignore"):
            return float(self._total_of(self._held_out)) / self.job.objective.divisor(len(data))


def _total(of_row: Any, table: Table) -> Any:
    return functions.sum(loops.map(of_row, table)).data


def _backward(
    of_row: Any,
    parameters: list[Value],
    penalised: list[Value],
    table: Table,
    divisor: float,
    l2: float,
) -> tuple[float, float]:
    """Returns the sum of the rows' losses, and a number that is finite if the gradient is."""
    state.clear_gradients(parameters)
    total = functions.sum(loops.map(of_row, table))
    (total / divisor + (penalty(l2, penalised) if penalised else 0.0)).backward()
    return total.data, functions.sum([parameter.grad for parameter in parameters])
