"""`fit`: the training loop and its stopping conditions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.engine.diagnosis import why_nan
from autograd_mini.engine.state import assign
from autograd_mini.nn import Adam, DivergenceError, Module
from autograd_mini.nn.arguments import non_negative, whole
from autograd_mini.nn.columns import Names
from autograd_mini.nn.network import layers_of
from autograd_mini.nn.optimizers import Optimizer
from autograd_mini.training.data import Dataset, as_targets
from autograd_mini.training.eager import EagerRunner
from autograd_mini.training.history import History
from autograd_mini.training.job import Job
from autograd_mini.training.objective import Objective, examples_for, names_for, objective_for
from autograd_mini.training.paths import runner_for
from autograd_mini.training.progress import progress_bar


def fit(
    model: Module,
    xs: Any,
    ys: Any,
    loss: str | Callable[[Any, Any], Any] = "mse",
    optimizer: Optimizer | None = None,
    epochs: int = 100,
    *,
    batch_size: int | None = None,
    tol: float | None = None,
    l2: float = 0.0,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    seed: int | None = None,
    callback: Callable[[History], object] | None = None,
    progress: bool | None = None,
    compile: bool | None = None,
) -> History:
    """Train a model in place: for each batch, zero the gradients, run backward, and step.

    Args:
        xs, ys: A row of inputs and a target (or a row of them) for each example.
        loss: "sse", "sae", "mse", "bce", "cross_entropy", "hinge", or f(output, target) of a row.
        optimizer: SGD or Adam over the model's parameters. By default, Adam with lr=0.01.
        epochs: The most passes over the data.
        batch_size: Rows for each step, shuffled every epoch by `seed`. By default, all of them.
        tol: Stop once an epoch's loss is this or less.
        l2: Also minimise l2·Σw² over the weights, not the biases.
        validation: (xs, ys), whose loss is measured after each epoch.
        patience: Stop after this many epochs without a better validation loss; keep the best.
        callback: Called with the History after each epoch. Returning True stops training.
        progress: Whether to show a bar. By default, only on a terminal.
        compile: Whether to run in machine code. By default, when that pays.

    Raises:
        DivergenceError: On a NaN or an infinity. Its `history` holds the epochs that finished.
    """
    epochs = whole("epochs", epochs, minimum=0)
    objective, data = objective_for(model, xs, ys, loss)
    job = Job(
        objective,
        _checked_optimizer(optimizer, objective),
        data,
        min(len(data), len(data) if batch_size is None else whole("batch_size", batch_size)),
        -math.inf if tol is None else non_negative("tol", tol),
        non_negative("l2", l2),
        np.random.default_rng(None if seed is None else whole("seed", seed, minimum=0)),
        is_watched=callback is not None,
    )
    names = names_for(model, xs, ys)
    held_out = _checked_validation(validation, objective, data, names)
    if patience is not None and held_out is None:
        raise ValueError("patience watches the validation loss, so pass validation=(xs, ys) too")
    best = _EarlyStopping(None if patience is None else whole("patience", patience))
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the History but is {callback!r}")

    model.input_names, model.output_names = names
    runner = runner_for(job, epochs, compile)
    history = History(compiled=type(runner) is not EagerRunner)
    with progress_bar(epochs, progress) as show:
        try:
            while history.stopped is None and history.epochs < epochs:
                most = 1 if callback or held_out else epochs - history.epochs
                if losses := runner.advance(history.epochs, most):
                    history.loss += losses
                    if held_out:
                        history.validation_loss.append(runner.evaluate(held_out))
                        best.observe(history, runner)
                    if callback:
                        _call_back(callback, history, runner, job)
                    history.stopped = "tol" if losses[-1] <= job.tol else history.stopped
                    show(losses)
            if held_out and history.loss and not any(map(math.isfinite, history.validation_loss)):
                runner.publish()
                raise _never_finite(objective, held_out)
        except DivergenceError as error:
            history.stopped = None
            error.history = history
            raise
        finally:
            runner.publish()
            best.restore(objective.parameters)
            objective.zero_grad()
    history.stopped = history.stopped or "epochs"
    return history


class _EarlyStopping:
    """Keeps the weights with the lowest validation loss so far, if there is a patience."""

    def __init__(self, patience: int | None) -> None:
        self.patience, self.loss = patience, math.inf
        self.weights: Any = None

    def observe(self, history: History, runner: EagerRunner) -> None:
        if self.patience is None:
            return
        if history.validation_loss[-1] < self.loss:
            self.loss, self.weights = history.validation_loss[-1], runner.weights()
            history.best_epoch = history.epochs
        elif history.epochs - (history.best_epoch or 0) >= self.patience:
            history.stopped = "patience"

    def restore(self, parameters: list[Value]) -> None:
        if self.weights is not None:
            assign(parameters, list(map(float, self.weights)))


def _never_finite(objective: Objective, held_out: Dataset) -> DivergenceError:
    cause = "the sum over the rows overflows"
    for row in range(len(held_out)):
        [loss] = objective.totals(held_out, [row])
        if not math.isfinite(loss.data):
            cause = f"in row {row} of the validation data, {why_nan(loss)}"
            break
    return DivergenceError(
        f"the validation loss was not finite after any epoch: {cause}. The model has the weights "
        "of the last epoch; mend or drop that data, or scale it"
    )


def _call_back(
    callback: Callable[[History], object], history: History, runner: EagerRunner, job: Job
) -> None:
    def structure() -> list[object]:
        model = job.objective.model
        activations = [neuron.activation for layer in layers_of(model) or [] for neuron in layer]
        return [*map(id, model.parameters()), *map(id, job.optimizer.parameters), *activations]

    runner.publish()
    before, answer = structure(), callback(history)
    if structure() != before:
        raise ValueError(
            "a callback may write .data and the optimiser's settings, but may not replace "
            "parameters or activations; return True to stop, change them, and call fit again"
        )
    runner.reload()
    if answer is True or answer is np.True_:  # Not any truth: file.write returns a count.
        history.stopped = history.stopped or "callback"


def _checked_optimizer(optimizer: Optimizer | None, objective: Objective) -> Optimizer:
    if optimizer is None:
        return Adam(objective.parameters, lr=0.01)
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be one such as SGD(model.parameters(), lr=0.1) but is {optimizer!r}"
        )
    if not set(objective.parameters).issuperset(optimizer.parameters):
        raise ValueError(
            "the optimizer holds parameters that are not this model's; "
            "make it from this model's parameters()"
        )
    optimizer.settings()
    return optimizer


def _checked_validation(
    validation: Any, objective: Objective, data: Dataset, names: tuple[Names | None, Names | None]
) -> Dataset | None:
    if validation is None:
        return None
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise TypeError("validation must be a pair (xs, ys) of held-out rows")
    xs, ys = validation
    called = "the validation xs", "the validation ys"
    inputs, targets = examples_for(objective.model, xs, ys, names=names, called=called)
    held_out = Dataset(inputs, as_targets(targets, called[1], objective.loss, objective.outputs))
    if (held_out.xs.shape[1:], held_out.ys.shape[1]) != (data.xs.shape[1:], data.ys.shape[1]):
        raise ValueError("the validation rows must have the same shape as the training rows")
    return held_out
