"""`fit`: the training loop and its stopping conditions."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph
from autograd_mini.engine.diagnosis import why_nan
from autograd_mini.engine.evaluation import shielded
from autograd_mini.engine.state import assign
from autograd_mini.nn import Adam, DivergenceError, Module, modes
from autograd_mini.nn.arguments import non_negative, whole
from autograd_mini.nn.columns import Names
from autograd_mini.nn.network import layers_of
from autograd_mini.nn.optimizers import Optimizer
from autograd_mini.training.data import Dataset, as_targets
from autograd_mini.training.eager import EagerRunner
from autograd_mini.training.history import History
from autograd_mini.training.job import Job, Steps
from autograd_mini.training.objective import Objective, examples_for, names_for, objective_for
from autograd_mini.training.paths import runner_for
from autograd_mini.training.progress import progress_bar

Callback = Callable[[History], object]
GROWTH = 1e9
_FLAT = {
    "step": "no gradient flows through a step, whose slope is 0 everywhere. Use a sigmoid or tanh",
    "relu": "the ReLUs are off in every row. Try another seed, a lower lr, or leaky_relu",
}


def fit(
    model: Module,
    xs: Any,
    ys: Any,
    loss: str | Callable[[Any, Any], Any] = "mse",
    optimizer: Steps | None = None,
    epochs: int = 100,
    *,
    lr: float | None = None,
    batch_size: int | None = None,
    tol: float | None = None,
    l2: float = 0.0,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    seed: int | None = None,
    callback: Callback | Sequence[Callback] | None = None,
    progress: bool | None = None,
    compile: bool | None = None,
) -> History:
    """Train a model in place: for each batch, zero the gradients, run backward, and step.

    Args:
        xs, ys: A row of inputs and a target (or a row of them) for each example.
        loss: "sse", "sae", "mse", "bce", "cross_entropy", "hinge", or f(output, target) of a row.
        optimizer: SGD, Adam, or any object with `parameters`, `zero_grad()` and `step()`.
        epochs: The most passes over the data.
        lr: The learning rate of the default optimiser, which is Adam; 0.01 unless given.
        batch_size: Rows for each step, shuffled every epoch by `seed`. By default, all of them.
        tol: Stop once an epoch's loss is this or less.
        l2: Also minimise l2·Σw² over the weights, not the biases.
        validation: (xs, ys), whose loss is measured after each epoch.
        patience: Stop after this many epochs without a better validation loss; keep the best.
        callback: A function, or a list of them, called with the History after each epoch.
            Returning True stops training.
        progress: Whether to show a bar. By default, only on a terminal.
        compile: Whether to run in machine code. By default, when that pays.

    Raises:
        DivergenceError: On a NaN, an infinity, or a loss that has grown a billionfold. Its
            `history` holds the epochs that finished.
    """
    epochs = whole("epochs", epochs, minimum=0)
    objective, data = shielded(objective_for, model, xs, ys, loss)
    optimizer, trained = _checked_optimizer(optimizer, lr, objective)
    callbacks = _checked_callbacks(callback)
    job = Job(
        objective,
        optimizer,
        trained,
        data,
        min(len(data), len(data) if batch_size is None else whole("batch_size", batch_size)),
        -math.inf if tol is None else non_negative("tol", tol),
        non_negative("l2", l2),
        np.random.default_rng(None if seed is None else whole("seed", seed, minimum=0)),
        is_watched=bool(callbacks),
    )
    names = names_for(model, xs, ys)
    held_out = _checked_validation(validation, objective, data, names)
    if patience is not None and held_out is None:
        raise ValueError("patience watches the validation loss, so pass validation=(xs, ys) too")
    best = _EarlyStopping(None if patience is None else whole("patience", patience))

    model.input_names, model.output_names = names
    sample = trained[:: 1 + len(trained) // 100]
    before = [p.data for p in sample]
    with modes.training(objective.sensitive), progress_bar(epochs, progress) as show:
        runner = shielded(runner_for, job, epochs, compile)
        history = History(compiled=type(runner) is not EagerRunner)
        history.loss_name = loss if isinstance(loss, str) else None
        try:
            while history.stopped is None and history.epochs < epochs:
                most = 1 if callbacks or held_out or not history.loss else epochs - history.epochs
                if losses := shielded(runner.advance, history.epochs, most):
                    history.loss += losses
                    if held_out:
                        with modes.evaluating(objective.sensitive):
                            history.validation_loss.append(shielded(runner.evaluate, held_out))
                        best.observe(history, runner)
                    if callbacks:
                        _call_back(callbacks, history, runner, job)
                    history.stopped = "tol" if losses[-1] <= job.tol else history.stopped
                    show(losses)
                    _refuse_explosion(history, runner)
            runner.publish()
            if held_out and history.loss and not any(map(math.isfinite, history.validation_loss)):
                with modes.evaluating(objective.sensitive):
                    raise _never_finite(objective, held_out)
            if (
                history.loss
                and history.loss[-1] > max(0, job.tol)
                and before == [p.data for p in sample]
            ):
                _say_if_no_gradient_flows(job)
        except DivergenceError as error:
            history.stopped, history.has_diverged = None, True
            error.history = history
            raise
        finally:
            runner.publish()
            best.restore(objective.parameters)
            objective.zero_grad()
    history.stopped = history.stopped or "epochs"
    return history


def _refuse_explosion(history: History, runner: EagerRunner) -> None:
    """A model that starts at a loss near 0 may well leave it. So the loss must also be above 1, and
    above the squared error of answering 0 to everything."""
    first, last = history.loss[0], history.loss[-1]
    if history.epochs == 1:
        targets = runner.job.data.ys
        runner.ceiling = max(GROWTH * abs(first), 1.0, float(np.vdot(targets, targets)))
    if last > runner.ceiling:
        raise DivergenceError(
            f"training diverged in epoch {history.epochs}: the loss has grown from {first:.3g} to "
            f"{last:.3g}. Make a new model, and lower the learning rate or scale the data"
        )


def _say_if_no_gradient_flows(job: Job) -> None:
    rows = np.arange(len(job.data))[:: 1 + len(job.data) // 32]
    flat, trained = set[str | None](), set(job.trained)
    for total in job.objective.totals(job.data, rows):
        adjoints = graph.adjoints(total)
        if any(adjoints[p] for p in trained & adjoints.keys()):
            return
        flat.update(node.op for node, adjoint in adjoints.items() if adjoint)
    cause = next((text for op, text in _FLAT.items() if op in flat), "the loss is flat here")
    warnings.warn(f"no weight moved, since every gradient is 0: {cause}", stacklevel=3)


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


def _call_back(callbacks: list[Callback], history: History, runner: EagerRunner, job: Job) -> None:
    def structure() -> list[object]:
        model = job.objective.model
        activations = [neuron.activation for layer in layers_of(model) or [] for neuron in layer]
        return [*map(id, model.parameters()), *map(id, _held_by(job.optimizer)), *activations]

    runner.publish()
    before = structure()
    with modes.training(job.objective.sensitive):  # A callback may leave it in evaluation mode.
        answers = [callback(history) for callback in callbacks]
    if structure() != before:
        raise ValueError(
            "a callback may write .data and the optimiser's settings, but may not replace "
            "parameters or activations; return True to stop, change them, and call fit again"
        )
    runner.reload()
    if any(x is True or x is np.True_ for x in answers):  # Not any truth: write() returns a count.
        history.stopped = history.stopped or "callback"


def _checked_callbacks(given: Callback | Sequence[Callback] | None) -> list[Callback]:
    found: list[Any] = (
        [] if given is None else [*given] if isinstance(given, list | tuple) else [given]
    )
    if not all(map(callable, found)):
        raise TypeError(f"callback must be a function of the History, or a list, but is {given!r}")
    return found


def _held_by(optimizer: Steps) -> list[Value]:
    held = optimizer.parameters
    return list(held() if callable(held) else held)


def _checked_optimizer(
    optimizer: Steps | None, lr: float | None, objective: Objective
) -> tuple[Steps, list[Value]]:
    """The optimiser, and its parameters."""
    if optimizer is None:
        return Adam(objective.parameters, 0.01 if lr is None else lr), objective.parameters
    if lr is not None:
        raise TypeError("lr is for the default optimiser; give your own its lr when you make it")
    lacking = [name for name in ("parameters", "zero_grad", "step") if not hasattr(optimizer, name)]
    if lacking or isinstance(optimizer, type):
        raise TypeError(
            "optimizer must be one such as SGD(model.parameters(), lr=0.1), or any object with "
            f"parameters, zero_grad() and step(), but is {optimizer!r}"
            + (f", which has no {lacking[0]}" if lacking else "")
        )
    if not set(objective.parameters).issuperset(held := _held_by(optimizer)) or not held:
        raise ValueError(
            "the optimizer holds parameters that are not this model's, or none; "
            "make it from this model's parameters()"
        )
    if isinstance(optimizer, Optimizer):
        optimizer._checked_settings()
    return optimizer, held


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
