"""`Film`: it notes a model's weights as it trains, and makes a page of them."""

import copy
from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from math import isfinite
from typing import Any

from autograd_mini import files
from autograd_mini.engine import Value
from autograd_mini.engine.coercion import as_float
from autograd_mini.nn import Module
from autograd_mini.nn.losses import loss_for
from autograd_mini.training.data import column_names
from autograd_mini.training.history import History
from autograd_mini.training.objective import examples_for
from autograd_mini.viz import document
from autograd_mini.viz.film import reel, thinning
from autograd_mini.viz.film.run import Run, is_lost

_LARGE_MODEL = 20_000  # Parameters. Beyond this, a quarter as many copies of them are kept.


class Film:
    """A page that plays the training of `model` on these rows.

    Make it before training. Pass it to `fit` as the callback, or call it after each step of your
    own loop. It only reads the weights then; the model is run when the page is made, on a copy.

    Args:
        loss: As in `fit`, for the loss of each frame. By default it is the one that `fit` was
            given, or the one that fits the losses which your loop reports, or else "mse" or
            "cross_entropy".
    """

    def __init__(
        self,
        model: Module,
        xs: Any,
        ys: Any,
        *,
        loss: str | Callable[[Any, Any], Any] | None = None,
    ) -> None:
        tables = zip((xs, ys), examples_for(model, xs, ys), strict=True)
        # Named columns stay so, since `fit` may yet give the model another order.
        xs, ys = (copy.deepcopy(given if column_names(given) else table) for given, table in tables)
        self._parameters = model.parameters()
        if not self._parameters:
            raise ValueError("the model has no parameters; give it Values as attributes")
        if loss is not None:
            loss_for(loss)
        self._run = Run(model, xs, ys, loss)
        self._detail = 2 if len(self._parameters) > _LARGE_MODEL else 4
        self._epochs_seen = self._steps = 0
        self._calls = array("q", [0])
        """The step at each call."""
        self._spare: deque[int] = deque()
        """The latest calls. They are kept for a while, in case the run is about to diverge."""
        self._pinned: set[int] = set()
        self._best = self._troubles = 0
        self._note_weights()

    def __call__(self, progress: History | Value | float | None = None) -> None:
        """Note the weights after a step. `progress` is a History, or the loss before the step."""
        run, steps = self._run, 1
        if isinstance(progress, History):
            seen = self._epochs_seen if progress is run.history else 0
            run.history, self._epochs_seen = progress, progress.epochs
            steps, start = progress.epochs - seen, self._steps - seen
            run.losses.extend(progress.loss[seen:])
            run.validation.update(enumerate(progress.validation_loss[seen:], self._steps + 1))
            run.kept = progress.best_epoch and start + progress.best_epoch
        elif progress is not None:
            run.losses.append(progress.data if isinstance(progress, Value) else as_float(progress))
        if steps:
            self._steps += steps
            self._calls.append(self._steps)
            self._note_weights()
            self._thin_out()

    def _note_weights(self) -> None:
        self._run.weights[self._steps] = array("d", [p.data for p in self._parameters])

    def _thin_out(self) -> None:
        run, latest = self._run, len(self._calls) - 1
        watched = run.losses[-1:] or [sum(run.weights[self._steps])]
        troubles = is_lost(watched[0], run.losses[0] if run.losses else 1) + (
            not isfinite(watched[0])
        )
        self._spare.append(latest)
        if troubles > self._troubles:
            self._troubles = troubles
            self._pinned.update(self._calls[call] for call in self._spare)
        doubtful = [self._spare.popleft()] if len(self._spare) > 2 << self._detail else []
        if not latest & (latest - 1):  # The run has doubled in length.
            doubtful = [bisect_left(self._calls, step) for step in run.weights]
        if (run.kept or 0) != self._best:
            doubtful.append(bisect_left(self._calls, self._best))
            self._best = run.kept or 0
        for call in doubtful:
            is_wanted = (step := self._calls[call]) in self._pinned or step == self._best
            if not (
                is_wanted or call in self._spare or thinning.is_kept(call, latest, self._detail)
            ):
                run.weights.pop(step, None)

    @property
    def html(self) -> str:
        """The page, of the run so far."""
        self._refuse_another_run()
        return reel.page(self._run)

    def _refuse_another_run(self) -> None:
        run, last = self._run, self._run.weights[self._steps].tobytes()
        if not self._steps and last != array("d", [p.data for p in self._parameters]).tobytes():
            raise ValueError(
                "the model has changed, but the film was shown no step; pass callback=film to "
                "fit, or call film(loss) after each step of your own loop"
            )
        moving = [step for step, weights in run.weights.items() if weights.tobytes() != last]
        losses = run.losses[min(s for s in run.weights if s > max(moving, default=-1)) + 1 :]
        if (part := len(losses) // 3) >= 10 and max(losses[-part:]) < min(losses[:part]):
            raise ValueError(
                "the loss falls while the film's model stands still, so it is another model's; "
                "make a new Film for each new model"
            )

    def save(self, path: files.AnyPath) -> None:
        """Write the page: one HTML file of less than 3 MB, which needs no network."""
        document.require_html(path)
        files.replace(path, self.html.encode())

    def __repr__(self) -> str:
        return f"<film of {self._steps:,} {'epoch' if self._run.history else 'step'}s>"

    def _repr_html_(self) -> str:
        return document.framed(self.html, reel.TITLE)
