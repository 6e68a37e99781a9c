"""How well a frame's outputs do: their loss, and the classes that they choose."""

from functools import partial
from typing import Any

import numpy as np

from autograd_mini.engine.value import lift
from autograd_mini.nn.losses import LOSSES, Loss, loss_for
from autograd_mini.training.data import Table, as_targets
from autograd_mini.viz.film.run import Run
from autograd_mini.viz.film.wiring import over


def _of_row(loss: Loss, outputs: Any, targets: Any) -> Any:
    return loss.of_row([*map(lift, outputs)], [*targets]).data


class Scorer:
    def __init__(self, loss: Loss, ys: Table, outputs: int) -> None:
        from autograd_mini.jit.compiled import compile

        self.loss, self._targets = loss, as_targets(ys, "ys", loss, outputs)
        self._of_row = compile(partial(_of_row, loss))

    def __call__(self, outputs: Table) -> float:
        total = over(self._of_row, outputs, self._targets).sum()
        return float(total / self.loss.divisor(*outputs.shape))


def scorer_for(run: Run, ys: Table, early: list[Table]) -> Scorer | None:
    """None if the run reported losses of a kind that is not known. `early` are the outputs before
    and after the first step."""
    width = early[0].shape[1]
    given = run.loss or (run.history and run.history.loss_name)
    if given or not run.losses:
        usual = "cross_entropy" if ys.shape[1] == 1 < width else "mse"
        return Scorer(loss_for(given or usual), ys, width)
    for loss in LOSSES.values():
        try:
            scorer = Scorer(loss, ys, width)
        except ValueError:
            continue
        if np.isclose([*map(scorer, early)], run.losses[0], rtol=1e-9, atol=0).any():
            return scorer
    return None
