"""Training and prediction in machine code."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.jit import loops
from autograd_mini.jit.loops import NOT_FINITE, RUNNING, Kernel, State
from autograd_mini.nn import Module
from autograd_mini.nn.module import are_same
from autograd_mini.training.data import Dataset, Table
from autograd_mini.training.eager import EagerRunner
from autograd_mini.training.job import Job, is_penalised
from autograd_mini.training.planning import Planner, update_for

_SLICE_SECONDS = 0.02  # Python hears Ctrl-C only between calls.
_MOST_KEPT_NUMBERS = 8_000_000  # Beyond this, a second copy of the data costs more than it saves.
_EPOCHS_AT_ONCE = 65_536
_SHUFFLED_ROWS_AT_ONCE = 65_536


class _Pacer:
    """Runs a kernel for a short slice of time, by learning how many tiles fit in one."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.tiles = kernel, 1

    def run(self, state: State) -> None:
        state.budget = self.tiles
        start = time.perf_counter()
        self.kernel.run(state)
        seconds = max(time.perf_counter() - start, 1e-6)
        done = self.tiles - state.budget
        self.tiles = max(1, min(16 * self.tiles, int(done * _SLICE_SECONDS / seconds)))

    def finish(self, state: State) -> None:
        while state.status == RUNNING:
            self.run(state)


class NativeRunner:
    def __init__(self, job: Job) -> None:
        self.job, objective, optimizer = job, job.objective, job.optimizer
        planner = Planner(objective.model, job.data.xs.shape[1], learning=True)
        if planner.outputs.width != objective.outputs:
            raise ValueError("the model must give the same number of outputs at every call")
        score = planner.score(objective.loss, job.data.ys.shape[1])
        self.values = planner.weights
        self.trained = _positions(optimizer.parameters, self.values)
        is_detailed = bool(job.l2) or job.is_watched or len(optimizer.parameters) < len(self.values)
        kind: Any = type(optimizer)
        update = update_for(kind, len(optimizer.settings()), len(optimizer.memory), is_detailed)
        kernel = loops.trainer(planner.network(), score, update, job.batch_size)

        self.pacer, self.columns = _Pacer(kernel), kernel.allocate()[:, : len(self.values)]
        self.banks = np.split(self.columns[loops.BANKS :], 2)
        self.columns[loops.IS_TRAINED, self.trained] = 1
        if job.l2:
            decays = [job.l2 if is_penalised(p) else 0 for p in optimizer.parameters]
            self.columns[loops.L2, self.trained] = decays
        keeps_panels = not job.shuffles and job.data.xs.size <= _MOST_KEPT_NUMBERS
        self.panels, self.validation_panels = (
            [kernel.allocate_panels(block, rows) for block in (planner.inputs, score.targets)]
            for rows in (len(job.data) if keeps_panels else 0, 0)
        )
        self.losses = np.empty(_EPOCHS_AT_ONCE)
        self.orders = np.empty((0, 0), np.int64)
        self.state = self._state(job.data, job.batch_size, self.losses, self.panels)
        self.state.learning, self.state.tol, self.state.keeps_panels = 1, job.tol, keeps_panels
        self.state.order_stride = len(job.data) if job.shuffles else 0
        self.drawn = self.published = 0
        self.reload()

    def _state(self, data: Dataset, batch_size: int, results: Any, panels: list[Any]) -> State:
        objective = self.job.objective
        return State(
            **_addresses(memory=self.columns, xs=data.xs, ys=data.ys, results=results),
            **_addresses(x_panels=panels[0], y_panels=panels[1]),
            rows=len(data),
            batch_size=batch_size,
            terms_per_row=objective.loss.terms_per_row(objective.outputs),
        )

    def advance(self, done: int, most: int) -> list[float]:
        job, state = self.job, self.state
        if state.epoch == self.drawn:
            shuffled = max(1, _SHUFFLED_ROWS_AT_ONCE // len(job.data))
            self.drawn = min(shuffled, 16 + 2 * done) if job.shuffles else _EPOCHS_AT_ONCE
            self.orders = job.orders(self.drawn)
            state.order, state.epoch = self.orders.ctypes.data, 0
        first = state.epoch
        state.epochs, state.status = min(self.drawn, first + most), RUNNING
        self.pacer.run(state)
        if state.status == NOT_FINITE:
            self._step_eagerly(done + state.epoch - first + 1)
        return self.losses[first : state.epoch].tolist()  # type: ignore[no-any-return]

    def _step_eagerly(self, epoch: int) -> None:
        """The engine either names the cause, or finds that the NaN was on a branch not taken."""
        job, state = self.job, self.state
        self.publish()
        order = self.orders[state.epoch if job.shuffles else 0]
        state.epoch_total += EagerRunner(job).step(epoch, order[state.batch_start : state.position])
        state.batch_start, state.batch_total = state.position, 0.0
        if state.position == len(order):
            self.losses[state.epoch] = state.epoch_total / job.objective.divisor(len(order))
            state.epoch += 1
            state.batch_start = state.position = state.epoch_total = 0
        self.reload()

    def evaluate(self, data: Dataset) -> float:
        loss, order = np.empty(1), np.arange(len(data), dtype=np.int64)
        state = self._state(data, len(data), loss, self.validation_panels)
        state.order, state.epochs, state.bank = order.ctypes.data, 1, self.state.bank
        self.pacer.finish(state)
        self.columns[loops.SUMMED_GRADIENT] = 0  # A loss that reads weights has added to it.
        return float(loss[0])

    def weights(self) -> Any:
        return self.banks[self.state.bank][0, : len(self.job.objective.parameters)].copy()

    def publish(self) -> None:
        if self.state.steps == self.published:
            return  # After an eager step or a callback, it is the model that is ahead.
        weights, *memory = self.banks[self.state.bank][:, self.trained].tolist()
        self.job.optimizer.commit(weights, memory, self.state.steps)
        self.published = self.state.steps
        if self.job.is_watched:
            gradient = self.columns[loops.LAST_GRADIENT].tolist()
            for parameter, slope in zip(self.job.objective.parameters, gradient, strict=False):
                parameter.grad = slope

    def reload(self) -> None:
        optimizer, state = self.job.optimizer, self.state
        bank, settings = self.banks[state.bank], optimizer.settings()
        bank[0] = [value._number for value in self.values]
        bank[1:, self.trained] = optimizer.memory
        state.settings[: len(settings)] = settings
        state.steps = self.published = optimizer.steps
        state.has_panels = 0  # A callback may have changed the data in place.


def _addresses(**arrays: Any) -> dict[str, int]:
    return {name: array.ctypes.data for name, array in arrays.items()}


def _positions(some: Sequence[Value], values: Sequence[Value]) -> Any:
    if are_same(some, values):
        return slice(None)
    position = {value: i for i, value in enumerate(values)}
    return np.array([position[value] for value in some])


def predict(model: Module, xs: Table) -> Table:
    planner = Planner(model, xs.shape[1], learning=False)
    kernel = loops.predictor(planner.network())
    memory, panels = kernel.allocate(), kernel.allocate_panels(planner.inputs)
    memory[0, : len(planner.weights)] = [value._number for value in planner.weights]
    order = np.arange(len(xs), dtype=np.int64)
    results = np.empty((len(xs) + kernel.workspace.panel_rows, planner.outputs.width))
    addresses = _addresses(memory=memory, xs=xs, x_panels=panels, order=order, results=results)
    _Pacer(kernel).finish(State(rows=len(xs), **addresses))
    return results[: len(xs)]
