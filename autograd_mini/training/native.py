"""Training in machine code: a map of one row's loss, then the optimiser's update."""

from functools import partial
from itertools import count
from typing import Any

import numpy as np

from autograd_mini.engine import graph
from autograd_mini.engine.state import assign
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit.batches import (
    MOST_PASSES,
    NOT_FINITE,
    OFF_PATH,
    Batches,
    RowFunction,
    Totals,
)
from autograd_mini.jit.reasons import warn
from autograd_mini.nn.optimizers import Optimizer
from autograd_mini.training.data import Dataset, Table
from autograd_mini.training.eager import EagerRunner
from autograd_mini.training.job import Job, is_penalised
from autograd_mini.training.objective import row_loss, tables_of
from autograd_mini.training.rules import rule_of

_SHUFFLED_ROWS_AT_ONCE = 65_536


def warn_of(error: TraceError) -> None:
    warn(f"fit runs in Python: {error}. To say that this is meant, pass compile=False")


class NativeRunner(EagerRunner):
    """A step that meets a NaN is taken again by the engine, which either names the cause or finds
    that it was on a branch not taken. So is every step, once the model has become uncompilable."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        assert isinstance(job.optimizer, Optimizer)
        self._optimizer = job.optimizer
        self.failure: str | None = None
        self._tables = tables_of(job.objective, job.data)
        self._clocks = [dropout.clock for dropout in job.objective.dropouts]
        self._held_out: Totals | None = None
        self._orders: Any = None
        self._drawn = self._published = 0
        self._status = 0
        self._batches: Any = None
        self._compile(self._row_function(self._tables))

    def _row_function(self, tables: list[Table]) -> RowFunction:
        objective, shape = self.job.objective, self.job.data.xs.shape[1:]
        f = partial(row_loss, objective.model, objective.loss, shape, objective.dropouts)
        return RowFunction(f, tables, [*objective.parameters, *self._clocks])

    def _compile(self, function: RowFunction) -> None:
        job, optimizer, old = self.job, self._optimizer, self._batches
        self._held_out = None
        position = dict(zip(function.reads, count()))
        self._trained = np.fromiter(map(position.get, optimizer.parameters), int)
        self._all = np.fromiter(map(position.get, job.objective.parameters), int)
        self._ticking = [position[clock] for clock in self._clocks]
        is_detailed = bool(job.l2) or job.is_watched or len(self._trained) < len(position)
        rule, self._rule_holds = rule_of(optimizer, is_detailed=is_detailed)
        is_steady = not (job.shuffles or job.is_watched)  # A callback may change the data.
        batches = Batches(function, self._tables, job.batch_size, rule, is_steady=is_steady)
        batches.progress.steps = self._published  # Ctrl-C before `_load` must publish nothing.
        self._batches = batches
        if is_detailed:
            decays = [job.l2 * is_penalised(p) for p in optimizer.parameters]
            batches.fixed[:2, self._trained] = decays, [1.0] * len(decays)
            batches.fixed[2, self._ticking] = 1.0
        batches.visit(self._orders)
        for name in ("done", "start", "total") if old else ():
            setattr(batches.progress, name, getattr(old.progress, name))
        self._load()

    def _recompile(self, change: Any) -> None:
        self.publish()
        try:
            self._compile(change() or self._batches.function)
        except TraceError as error:
            self.failure = str(error)
            warn_of(error)

    def advance(self, done: int, most: int) -> list[float]:
        job, batches = self.job, self._batches
        if batches.progress.done == self._drawn:
            shuffled = max(1, _SHUFFLED_ROWS_AT_ONCE // len(job.data))
            self._drawn = min(shuffled, 16 + 2 * done) if job.shuffles else MOST_PASSES
            self._orders = job.orders(self._drawn) if job.shuffles else None
            batches.visit(self._orders)
        total = None
        if self._status == NOT_FINITE or self.failure:
            self.publish()
            total = self.step(done + 1, batches.batch())
            self._load()
        divisor = job.objective.divisor(len(job.data))
        floor = job.tol * divisor * (1 + 1e-15)  # To stop too soon is harmless.
        passes = min(self._drawn, batches.progress.done + most)
        totals, self._status = batches.run(passes, floor, self.ceiling * divisor, total)
        if self._status == OFF_PATH:
            self._recompile(
                partial(batches.function.discover, self._tables, batches.progress.unknown)
            )
        losses: list[float] = (totals / divisor).tolist()
        return losses

    def evaluate(self, data: Dataset) -> float:
        """The model is in evaluation mode, where it may be another function."""
        objective, batches = self.job.objective, self._batches
        if not self.failure:
            try:
                if self._held_out is None or (objective.sensitive and not self._held_out.holds()):
                    self.publish()
                    tables = tables_of(objective, data)
                    own = (
                        self._row_function(tables)
                        if objective.sensitive
                        else batches.function.copy()
                    )
                    self._held_out = Totals(own, tables, batches, self.publish)
                return self._held_out() / objective.divisor(len(data))
            except TraceError as error:
                self.failure = str(error)
                warn_of(error)
        self.publish()
        return super().evaluate(data)

    def weights(self) -> Any:
        return self._batches.state[0, self._all]

    def publish(self) -> None:
        steps, state, optimizer = self._batches.progress.steps, self._batches.state, self._optimizer
        if steps == self._published:
            return  # After an eager step or a callback, it is the model that is ahead.
        weights, *memory = state[: 1 + len(optimizer.memory), self._trained].tolist()
        optimizer.commit(weights, memory, steps)
        assign(self._clocks, state[0, self._ticking].tolist())
        self._published = steps
        if self.job.is_watched:
            for p, slope in zip(
                self.job.objective.parameters, state[-1, self._all].tolist(), strict=True
            ):
                p.grad = slope

    def reload(self) -> None:
        if not self.failure and not self._batches.function.holds():
            self._recompile(partial(self._row_function, self._tables))
        elif not self.failure and not self._rule_holds():
            self._recompile(lambda: None)
        self._load()

    def _load(self) -> None:
        optimizer, batches = self._optimizer, self._batches
        if self._held_out:
            self._held_out.reload()
        batches.state[0] = list(map(graph.number, batches.function.reads))
        for row, memory in enumerate(optimizer.memory, 1):
            batches.state[row, self._trained] = memory
        terms = self.job.objective.loss.terms_per_row(self.job.objective.outputs)
        batches.set([terms, *optimizer.settings()], optimizer.steps)
        self._published = optimizer.steps
