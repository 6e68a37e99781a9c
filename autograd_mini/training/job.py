"""What a run of `fit` is to do."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from autograd_mini.engine import Value, graph, table
from autograd_mini.training.data import Dataset
from autograd_mini.training.objective import Objective


class Steps(Protocol):
    """What `fit` needs of an optimiser."""

    parameters: Any

    def zero_grad(self) -> object: ...

    def step(self) -> object: ...


@dataclass(frozen=True)
class Job:
    objective: Objective
    optimizer: Steps
    trained: list[Value]
    """The optimiser's parameters."""
    data: Dataset
    batch_size: int
    tol: float
    l2: float
    shuffler: np.random.Generator
    is_watched: bool
    """Whether a callback looks at the model between epochs."""

    @property
    def shuffles(self) -> bool:
        return self.batch_size < len(self.data)

    def orders(self, epochs: int) -> Any:
        """The order of the rows in each coming epoch, the same however many are drawn at once."""
        rows = np.arange(len(self.data), dtype=np.int64)
        return (
            self.shuffler.permuted(np.tile(rows, (epochs, 1)), axis=1)
            if self.shuffles
            else rows[None]
        )


def is_penalised(parameter: Value) -> bool:
    return graph.operation(parameter) is not table.bias


def penalty(l2: Any, weights: list[Value]) -> Any:
    return l2 * table.dot(*weights, *weights)
