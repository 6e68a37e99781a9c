"""`Batches`: a map over batches of rows and a rule on what it reads, repeated in one native loop.

For each batch, the loop adds up a function of each row, with its gradient by the Values that the
function reads. Then it applies a rule to each of those Values' numbers.
"""

import ctypes
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from itertools import filterfalse
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit import pool
from autograd_mini.jit.emit import batches, library, rows
from autograd_mini.jit.emit.batches import GIVEN, MAX_SETTINGS, SKIPPED, Progress, Rule
from autograd_mini.jit.emit.context import NOT_FINITE, OFF_PATH, OUT_OF_STACK, OUT_OF_TIME
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.nodes import Floats, Run, aligned
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.bodies import StepPaths, spread_over
from autograd_mini.jit.record.journal import CallJournal
from autograd_mini.jit.record.merging import merged
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.record.sorts import FLOAT, Sort
from autograd_mini.jit.record.trace import collector_paused
from autograd_mini.jit.record.trials import Abandoned
from autograd_mini.jit.run import threads
from autograd_mini.jit.run.parallel import SEED, Chunks, worker_for
from autograd_mini.jit.tape.assembly import body_of
from autograd_mini.jit.tape.instructions import Repeat
from autograd_mini.jit.tape.listing import Ints, digest_of
from autograd_mini.jit.tape.panels import in_panels
from autograd_mini.jit.watch import Watch

__all__ = [
    "MAX_SETTINGS",
    "MOST_PASSES",
    "NOT_FINITE",
    "OFF_PATH",
    "Batches",
    "RowFunction",
    "Rule",
    "Totals",
]

MOST_PASSES = 65_536


_shelf = library.Shelf(16)  # Cross-validation fits one shape of network many times.


class RowFunction:
    """f(the numbers of a row) -> one Value, with each path through it that has been met.

    Each path is compared with Python's own run of its row. It raises TraceError if f cannot be
    repeated natively.
    """

    def __init__(
        self, f: Callable[[list[object]], Value], tables: Sequence[Floats], also: Sequence[Value]
    ) -> None:
        """A row is one from each of the `tables`. `also` count as read, even if f ignores them."""
        machine.host()
        self._watch = watch = Watch(f)
        if watch.unrepeatable:
            raise TraceError(watch.unrepeatable)
        self._widths, self._also = tuple(table.shape[1] for table in tables), also
        sorts = [Sort(FLOAT, True)] * sum(self._widths)
        self._paths = StepPaths(
            Recording(needs_real_bools=watch.needs_real_bools),
            CallJournal(_shelf, is_compared=True),
            watch,
            lambda row: [True, f(row)],
            sorts,
            states=0,
        )
        with self._learning():
            first, *others = spread_over(len(tables[0]))
            self._paths.sample(
                self._paths.learn(_row(tables, first)), partial(_row, tables), others
            )

    def discover(self, tables: Sequence[Floats], row: int) -> None:
        with self._learning():
            self._paths.discover(_row(tables, row))

    def copy(self) -> "RowFunction":
        """One that learns further paths by itself."""
        twin = copy(self)
        twin._paths = self._paths.as_they_are()
        return twin

    def holds(self) -> bool:
        """Whether all else that f reads is as it was."""
        return self._watch.holds()

    @contextmanager
    def _learning(self) -> Iterator[None]:
        self._watch.begin()
        self._paths.trace.is_on = True
        try:
            with collector_paused(), np.errstate(all="ignore"):
                yield
                self._merge()
        except Abandoned as error:
            raise TraceError(error.reason) from None
        finally:
            self._paths.trace.is_on = False

    def _merge(self) -> None:
        loop = merged(self._paths, None, self._widths, groups=(1,))
        blocks = loop.free_blocks
        reads = dict.fromkeys([*loop.free[len(blocks) :], *self._also])
        self.reads = sorted(reads, key=graph.serial)  # Quick, as they are nearly in order.
        if any(map(graph.varies, filterfalse(graph.is_leaf, self.reads))):
            raise Abandoned(Reason.OLD_GRAPH)
        loop.free = [*blocks, *self.reads]
        self.constants = np.concatenate([[], *map(graph.number, blocks)])
        body = body_of(loop, is_parallel=True, has_lanes=True)
        strides = tuple(Run(0, width, 1).strides for width in self._widths)
        self.kind = Repeat(digest_of(loop), True, body, strides=strides)


def _entry_point(
    key: Hashable, write: library.Writer, lanes: int, is_reverse: bool
) -> machine.Entry:
    with _shelf.in_use():
        return library.entry_point(key, write, lanes, is_reverse)


def _row(tables: Sequence[Floats], i: int) -> list[float]:
    return [x for table in tables for x in table[i].tolist()]


def _words(tables: Sequence[Floats], count: int) -> tuple[Ints, int]:
    """Those of a `Repeat` over these tables, and the address that its slots count from."""
    base = tables[0].ctypes.data
    assert all(table.flags.c_contiguous for table in tables)
    runs = [n for x in tables for n in Run((x.ctypes.data - base) // 8, x.shape[1], 1)]
    head = Repeat.Words(out=0, steps=count, is_stacked=0, scratch=0, enabled=0)
    return np.array([*head, *runs], np.int64), base


class Batches:
    """The loop, which can stop after any batch and go on from there.

    `fixed` and `state` have a column for each Value that the function reads. The first row of
    `state` is their numbers; the rule says what the other rows mean.
    """

    def __init__(
        self,
        function: RowFunction,
        tables: Sequence[Floats],
        size: int,
        rule: Rule,
        *,
        is_steady: bool,
    ) -> None:
        """If it `is_steady`, each batch is all the rows in turn, and nothing will write to them."""
        self.function, self.size, kind = function, size, function.kind
        self._lanes, (table, *others) = rows.lanes_of(kind.body, machine.host()), tables
        if is_steady:
            kind, table = in_panels(kind, table, self._lanes)
        self._kind, self._tables = kind, [table, *others]
        first, count = len(function.constants), len(function.reads)
        pitch = batches.pitch_of(first + count)
        memory = aligned((rule.fixed + 2 * rule.state) * pitch).reshape(-1, pitch)
        self._banks = np.split(memory[rule.fixed :], 2)
        for bank in self._banks:
            bank[0, :first] = function.constants
        self._span = slice(first, first + count)
        self.fixed = memory[: rule.fixed, self._span]
        self._totals, self._settings = np.empty(MOST_PASSES), np.zeros(MAX_SETTINGS)
        self._words, base = _words(self._tables, len(tables[0]))

        self._chunks = Chunks(
            kind, None, size, words=self._words.ctypes.data, values=base, seeds=SEED.ctypes.data
        )
        self._worker = worker_for(kind)
        self.progress = Progress(
            memory=memory.ctypes.data, totals=self._totals.ctypes.data,
            settings=self._settings.ctypes.data, rows=len(tables[0]), size=size,
        )  # fmt: skip
        fields = {"chunk_rows": self._chunks.size, "progress": ctypes.addressof(self.progress)}
        for name, value in (self._chunks.fields | fields).items():
            setattr(self._worker.context, name, value)
        write = partial(batches.loop, kind, rule, first, count)
        self._native = _entry_point((kind, rule, first, count), write, self._lanes, True)
        self._order: Ints | None = None

    @property
    def state(self) -> Any:
        return self._banks[self.progress.bank][:, self._span]

    def set(self, settings: Sequence[float], steps: int) -> None:
        self._settings[: len(settings)], self.progress.steps = settings, steps

    def visit(self, order: Ints | None) -> None:
        """The rows of each coming pass, or None for all in turn."""
        self._order, self.progress.order_stride = order, 0 if order is None else order.shape[1]
        self._worker.context.order = 0 if order is None else order.ctypes.data
        self.progress.done = 0

    def batch(self) -> Ints:
        """The rows that come next."""
        progress = self.progress
        span = slice(progress.start, progress.start + self.size)
        return (
            np.arange(progress.rows)[span]
            if self._order is None
            else self._order[progress.done, span]
        )

    def run(
        self, passes: int, floor: float, ceiling: float, total: float | None = None
    ) -> tuple[Floats, int]:
        """Go on for a moment, to at most `passes` since `visit`, or to one whose sum is `floor` or
        less, or above `ceiling`. With a `total`, first count the next batch as done, with that sum.

        Returns the sums of the passes that ended, and DONE, or why the next batch was not taken:
        NOT_FINITE, or OFF_PATH for the row `progress.unknown`.
        """
        progress, context, before = self.progress, self._worker.context, self.progress.done
        progress.passes, progress.floor, progress.ceiling = passes, floor, ceiling
        if total is not None:
            progress.mode, progress.given = SKIPPED, total
        elif len(self._chunks.partials) > 1 and pool.available() > 1:
            self._sweep_on_threads()
        status = threads.run(self._native, [self._worker])
        if status == OFF_PATH and self._order is not None:
            progress.unknown = self._order.flat[progress.unknown]
        status = 0 if context.status in (OUT_OF_TIME, OUT_OF_STACK) else status
        return self._totals[before : progress.done], status

    def _sweep_on_threads(self) -> None:
        progress, chunks, kind = self.progress, self._chunks, self._kind
        if chunks.function is None:
            write = partial(rows.chunks, kind, may_shuffle=True)
            chunks.function = _entry_point((kind, "shuffled"), write, self._lanes, True)
        start = progress.done * progress.order_stride + progress.start
        fields = {"order": self._worker.context.order or 0, "shared": self._shared()}
        count = min(self.size, progress.rows - progress.start)
        while chunks.sweep(count, start=start, alone=False, **fields) is None:
            pass
        progress.mode = GIVEN

    def _shared(self) -> int:
        return self._banks[self.progress.bank].ctypes.data  # type: ignore[no-any-return]


class Totals:
    """A function's sum over all the rows of some tables, at the numbers that `batches` has
    reached."""

    def __init__(
        self,
        function: RowFunction,
        tables: Sequence[Floats],
        batches: Batches,
        publish: Callable[[], None],
    ) -> None:
        """`publish` writes those numbers to the Values, so that a new path can be recorded."""
        self._function, self._tables, self._batches, self._publish = (
            function,
            tables,
            batches,
            publish,
        )
        self._words, self._base = _words(tables, len(tables[0]))
        self.holds = function.holds
        self._prepare()

    def _prepare(self) -> None:
        function, kind = self._function, self._function.kind
        lanes = rows.lanes_of(kind.body, machine.host())
        code = _entry_point(kind, partial(rows.chunks, kind), lanes, False)
        count, words = len(self._tables[0]), self._words.ctypes.data
        self._chunks = Chunks(kind, code, count, words=words, values=self._base)
        position = {x: i for i, x in enumerate(self._batches.function.reads)}
        found = np.array([position.get(x, -1) for x in function.reads])
        self._shared = aligned(len(function.constants) + len(found))
        self._shared[: len(function.constants)] = function.constants
        self._numbers = self._shared[len(function.constants) :]
        self._positions, self._others = found, np.flatnonzero(found < 0).tolist()
        self.reload()

    def reload(self) -> None:
        """Read again the Values that `batches` does not hold."""
        self._fixed = [graph.number(self._function.reads[i]) for i in self._others]

    def __call__(self) -> float:
        while True:
            self._batches.state[0].take(self._positions, out=self._numbers, mode="clip")
            self._numbers[self._others] = self._fixed
            partials = self._chunks.sweep(len(self._tables[0]), shared=self._shared.ctypes.data)
            if partials is None:
                continue
            if not (unknown := [int(row) for row in partials[:, 0] if row >= 0]):
                return float(sum(partials[:, 1].tolist()))
            self._publish()
            self._function.discover(self._tables, min(unknown))
            self._prepare()
