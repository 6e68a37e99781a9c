"""Training and prediction in machine code."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.jit import loops
from autograd_mini.jit.loops import NOT_FINITE, RUNNING, Kernel, State
from autograd_mini.nn import Module
from autograd_mini.training.data import Dataset, Table
from autograd_mini.training.eager import EagerRunner
from autograd_mini.training.job import Job, is_penalised
from autograd_mini.training.planning import Planner, are_same, update_for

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
        planner = Planner(objective.parameters, learning=True)
        inputs, outputs = planner.network(objective.model, job.data.xs.shape[1])
        if outputs.width != objective.outputs:
            raise ValueError("the model must give the same number of outputs at every call")
        score = planner.score(objective.loss, outputs, job.data.ys.shape[1])
        self.values = planner.weights
        self.trained = _positions(optimizer.parameters, self.values)
        flagged = bool(job.l2) or len(optimizer.parameters) < len(self.values)
        kind: Any = type(optimizer)
        update = update_for(kind, len(optimizer.settings()), len(optimizer.memory), flagged)
        kernel = loops.trainer(planner.finished(inputs, outputs), score, update, job.batch_size)

        self.pacer, self.memory = _Pacer(kernel), kernel.allocate()
        first_bank = 1 + update.flags
        columns = self.memory[: (first_bank + 2 * (1 + update.remembers)) * kernel.stride]
        columns[:] = 0
        columns = columns.reshape(-1, kernel.stride)[:, : len(self.values)]
        self.gradient, self.banks = columns[0], np.split(columns[first_bank:], 2)
        if flagged:
            columns[1] = job.l2 * np.fromiter(map(is_penalised, self.values), bool)
            columns[2, self.trained] = 1
        keeps = not job.shuffles and job.data.xs.size <= _MOST_KEPT_NUMBERS
        rooms = [len(job.data) * keeps, 0]
        self.panels, self.spare_panels = (
            [kernel.allocate_panels(block, rows) for block in (inputs, score.targets)]
            for rows in rooms
        )
        self.losses = np.empty(_EPOCHS_AT_ONCE)
        self.orders = np.empty((0, 0), np.int64)
        self.state = self._state(job.data, job.batch_size, self.losses, self.panels)
        self.state.learning, self.state.tol, self.state.keeps_panels = 1, job.tol, keeps
        self.state.order_stride = len(job.data) * job.shuffles
        self.drawn = self.published = 0
        self.reload()

    def _state(self, data: Dataset, batch_size: int, results: Any, panels: list[Any]) -> State:
        objective = self.job.objective
        return State(
            memory=self.memory.ctypes.data, xs=data.xs.ctypes.data, ys=data.ys.ctypes.data,
            results=results.ctypes.data, rows=len(data), batch_size=batch_size,
            terms_per_row=objective.loss.terms_per_row(objective.outputs),
            x_panels=panels[0].ctypes.data, y_panels=panels[1].ctypes.data,
        )  # fmt: skip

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
            if state.epoch == first:
                self._finish_epoch_eagerly(done + 1)
            else:  # Report the whole epochs first; the next call meets this batch again.
                self._forget_batch()
        return self.losses[first : state.epoch].tolist()  # type: ignore[no-any-return]

    def _forget_batch(self) -> None:
        self.state.position, self.state.batch_total = self.state.batch_start, 0.0

    def _finish_epoch_eagerly(self, epoch: int) -> None:
        """The engine either names the cause, or finds that the NaN was on a branch not taken."""
        state = self.state
        self.publish()
        rows = self.orders[state.epoch * self.job.shuffles, state.batch_start :]
        self.losses[state.epoch] = EagerRunner(self.job).finish_epoch(
            epoch, rows, state.epoch_total
        )
        state.epoch, state.batch_start, state.epoch_total = state.epoch + 1, 0, 0.0
        self._forget_batch()
        self.reload()

    def evaluate(self, data: Dataset) -> float:
        loss, order = np.empty(1), np.arange(len(data), dtype=np.int64)
        state = self._state(data, len(data), loss, self.spare_panels)
        state.order, state.epochs, state.bank = order.ctypes.data, 1, self.state.bank
        self.pacer.finish(state)
        self.gradient[:] = 0  # A loss that reads weights has added to it.
        return float(loss[0])

    def weights(self) -> Any:
        return self.banks[self.state.bank][0, : len(self.job.objective.parameters)].copy()

    def publish(self) -> None:
        # After an eager step or a callback it is the model that is ahead.
        if self.state.steps > self.published:
            weights, *memory = self.banks[self.state.bank][:, self.trained].tolist()
            self.job.optimizer.commit(weights, memory, self.state.steps)
            self.published = self.state.steps

    def reload(self) -> None:
        optimizer, state = self.job.optimizer, self.state
        bank, settings = self.banks[state.bank], optimizer.settings()
        bank[0] = [value._data for value in self.values]
        bank[1:, self.trained] = optimizer.memory
        state.settings[: len(settings)] = settings
        state.steps = self.published = optimizer.steps
        state.has_panels = 0  # A callback may have changed the data in place.


def _positions(some: Sequence[Value], values: Sequence[Value]) -> Any:
    if are_same(some, values):
        return slice(None)
    position = {value: i for i, value in enumerate(values)}
    return np.array([position[value] for value in some])


def predict(model: Module, xs: Table) -> Table:
    planner = Planner(dict.fromkeys(model.parameters()), learning=False)
    inputs, outputs = planner.network(model, xs.shape[1])
    kernel = loops.predictor(planner.finished(inputs, outputs))
    memory, order = kernel.allocate(), np.arange(len(xs), dtype=np.int64)
    memory[: len(planner.weights)] = [value._data for value in planner.weights]
    results = np.empty((len(xs) + kernel.workspace.panel_rows, outputs.width))
    arrays = {"memory": memory, "xs": xs, "order": order, "results": results}
    arrays["x_panels"] = kernel.allocate_panels(inputs)
    _Pacer(kernel).finish(State(rows=len(xs), **{k: v.ctypes.data for k, v in arrays.items()}))
    return results[: len(xs)]
