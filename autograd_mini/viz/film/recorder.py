"""What is noted while the model trains: its weights now and then, and its loss."""

from array import array
from collections.abc import Callable
from typing import Any

from autograd_mini import files
from autograd_mini.engine import Value
from autograd_mini.engine.coercion import as_float
from autograd_mini.nn import Module
from autograd_mini.nn.losses import loss_for
from autograd_mini.training.history import History
from autograd_mini.training.objective import examples_for
from autograd_mini.viz import document
from autograd_mini.viz.film import reel, thinning

_LARGE_MODEL = 20_000  # Parameters. Beyond this, a quarter as many copies of them are kept.


class Film:
    """A page that plays the training of `model` on these rows.

    Make it before training. Pass it to `fit` as the callback, or call it after each step of your
    own loop. It only reads the weights then; the model is run when the page is made, on a copy.

    Args:
        loss: As in `fit`. It gives the curve only if the calls bring no loss of their own. By
            default it is "mse", or "cross_entropy" for class labels and several outputs.
    """

    def __init__(
        self,
        model: Module,
        xs: Any,
        ys: Any,
        *,
        loss: str | Callable[[Any, Any], Any] | None = None,
    ) -> None:
        inputs, targets = (table.copy() for table in examples_for(model, xs, ys))
        self._parameters = model.parameters()
        if not self._parameters:
            raise ValueError("the model has no parameters; give it Values as attributes")
        if loss is not None:
            loss_for(loss)
        numbered = [f"x{i + 1}" for i in range(inputs[0].size)]
        names = [*map(str, model.input_names or getattr(xs, "columns", numbered))]
        self._run = reel.Run(model, inputs, targets, names, loss)
        self._detail = 2 if len(self._parameters) > _LARGE_MODEL else 4
        self._history, self._epochs_seen = History(), 0
        self._kept: dict[int, int] = {}
        """The step at each call whose weights are kept."""
        self._calls = self._steps = 0
        self._note_weights()

    def __call__(self, progress: History | Value | float | None = None) -> None:
        """Note the weights after a step. `progress` is a History, or the loss before the step."""
        run, steps = self._run, 1
        if isinstance(progress, History):
            seen = self._epochs_seen if progress is self._history else 0
            self._history, self._epochs_seen = progress, progress.epochs
            run.unit, steps = "epoch", progress.epochs - seen
            run.losses.extend(progress.loss[seen:])
            run.validation_losses.extend(progress.validation_loss[seen:])
        elif progress is not None:
            run.losses.append(progress.data if isinstance(progress, Value) else as_float(progress))
        if not steps:
            return
        previous, self._calls, self._steps = self._calls, self._calls + 1, self._steps + steps
        has_doubled = not self._calls & previous
        for call in list(self._kept) if has_doubled else [previous]:
            if not thinning.is_kept(call, self._calls, self._detail):
                del run.weights[self._kept.pop(call)]
        self._note_weights()

    def _note_weights(self) -> None:
        self._kept[self._calls] = self._steps
        self._run.weights[self._steps] = array("d", [p.data for p in self._parameters])

    @property
    def html(self) -> str:
        """The page, of the run so far."""
        return reel.page(self._run)

    def save(self, path: files.AnyPath) -> None:
        """Write the page: one HTML file of less than 3 MB, which needs no network."""
        document.require_html(path)
        files.replace(path, self.html.encode())

    def __repr__(self) -> str:
        return f"<film of {self._steps:,} {self._run.unit}s>"

    def _repr_html_(self) -> str:
        return document.framed(self.html, reel.TITLE)
