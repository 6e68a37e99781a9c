"""Training in machine code: a map of one row's loss, then the optimiser's update."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np

from autograd_mini.engine import graph, table
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit.batches import MOST_PASSES, NOT_FINITE, OFF_PATH, Batches, RowFunction, Rule
from autograd_mini.nn.optimizers import Optimizer
from autograd_mini.training.data import Dataset
from autograd_mini.training.eager import EagerRunner
from autograd_mini.training.job import Job, is_penalised, warn_of
from autograd_mini.training.objective import row_loss

_SHUFFLED_ROWS_AT_ONCE = 65_536


class NativeRunner(EagerRunner):
    """A step that meets a NaN is taken again by the engine, which either names the cause or finds
    that it was on a branch not taken. So is every step, once the model has become uncompilable."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.failure: str | None = None
        self._tables = _tables(job.data)
        self._held_out: Any = None
        self._orders: Any = None
        self._drawn = self._published = 0
        self._status = 0
        self._batches: Any = None
        self._compile(self._row_function())

    def _row_function(self) -> RowFunction:
        objective = self.job.objective
        f = partial(row_loss, objective.model, objective.loss, self.job.data.xs.shape[1:])
        return RowFunction(f, self._tables, objective.parameters)

    def _compile(self, function: RowFunction) -> None:
        job, optimizer, old = self.job, self.job.optimizer, self._batches
        position = dict(zip(function.reads, count()))
        self._trained = np.fromiter(map(position.get, optimizer.parameters), int)
        self._all = np.fromiter(map(position.get, job.objective.parameters), int)
        is_detailed = bool(job.l2) or job.is_watched or len(self._trained) < len(position)
        kind: Any = type(optimizer)
        rule = _rule(kind, len(optimizer.settings()), len(optimizer.memory), is_detailed)
        batches = Batches(function, self._tables, job.batch_size, rule)
        batches.progress.steps = self._published  # Ctrl-C before `_load` must publish nothing.
        self._batches = batches
        if is_detailed:
            decays = [job.l2 * is_penalised(p) for p in optimizer.parameters]
            batches.fixed[:, self._trained] = decays, [1.0] * len(decays)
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
            warn_of(error, depth=5)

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
        totals, self._status = batches.run(
            min(self._drawn, batches.progress.done + most), floor, total
        )
        if self._status == OFF_PATH:
            self._recompile(
                partial(batches.function.discover, self._tables, batches.progress.unknown)
            )
        return [total / divisor for total in totals]

    def evaluate(self, data: Dataset) -> float:
        self._held_out = self._held_out or _tables(data)
        while not self.failure:
            total, unknown = self._batches.total(self._held_out)
            if unknown is None:
                return total / self.job.objective.divisor(len(data))  # type: ignore[no-any-return]
            self._recompile(partial(self._batches.function.discover, self._held_out, unknown))
        return super().evaluate(data)

    def weights(self) -> Any:
        return self._batches.state[0, self._all]

    def publish(self) -> None:
        steps, state, optimizer = (
            self._batches.progress.steps,
            self._batches.state,
            self.job.optimizer,
        )
        if steps == self._published:
            return  # After an eager step or a callback, it is the model that is ahead.
        weights, *memory = state[: 1 + len(optimizer.memory), self._trained].tolist()
        optimizer.commit(weights, memory, steps)
        self._published = steps
        if self.job.is_watched:
            for p, slope in zip(
                self.job.objective.parameters, state[-1, self._all].tolist(), strict=True
            ):
                p.grad = slope

    def reload(self) -> None:
        if not self.failure and not self._batches.function.holds():
            self._recompile(self._row_function)
        self._load()

    def _load(self) -> None:
        optimizer, batches = self.job.optimizer, self._batches
        batches.state[0] = list(map(graph.number, batches.function.reads))
        batches.state[1 : 1 + len(optimizer.memory), self._trained] = optimizer.memory
        terms = self.job.objective.loss.terms_per_row(self.job.objective.outputs)
        batches.set([terms, *optimizer.settings()], optimizer.steps)
        self._published = optimizer.steps


def _tables(data: Dataset) -> list[Any]:
    return [data.xs.reshape(len(data), -1), data.ys]


@cache
def _rule(kind: type[Optimizer], settings: int, remembers: int, is_detailed: bool) -> Rule:
    """The detailed rule also has l2 and whether each Value is trained, and keeps its gradient."""

    def shared(step: Any, rows: Any, terms_per_row: Any, *settings: Any) -> Sequence[Any]:
        return 1.0 / table.maximum(rows * terms_per_row, 1.0), *kind.rates(step, *settings)

    def simple(shared: Sequence[Any], total: Any, w: Any, *memory: Any) -> Sequence[Any]:
        return kind.update(shared[1:], w, total * shared[0], *memory)

    def detailed(shared: Sequence[Any], total: Any, l2: Any, is_trained: Any, *state: Any) -> Any:
        w, *memory, _ = state
        gradient = total * shared[0] + l2 * sum(table.dot.partials(w, w, None))
        pairs = zip(kind.update(shared[1:], w, gradient, *memory), (w, *memory), strict=True)
        return [*[table.where(is_trained, *pair) for pair in pairs], gradient]

    each: Any = detailed if is_detailed else simple
    return Rule(shared, each, 1 + settings, 2 * is_detailed, 1 + remembers + is_detailed)
