"""`Program`: a tape, ready to run. `Workspace`: the memory that one run of it needs."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from autograd_mini.jit.emit import library
from autograd_mini.jit.emit.context import DONE, OFF_PATH
from autograd_mini.jit.emit.frame import UNREACHED
from autograd_mini.jit.nodes import Floats, aligned
from autograd_mini.jit.run import threads
from autograd_mini.jit.run.calls import Caller
from autograd_mini.jit.run.parallel import ParallelLoop
from autograd_mini.jit.run.threads import Worker
from autograd_mini.jit.run.tiles import Tiles
from autograd_mini.jit.tape.instructions import (
    CallOut,
    Guard,
    Kind,
    Refer,
    Repeat,
    Sweep,
    Tape,
    Transfer,
)
from autograd_mini.jit.tape.listing import Ints, Mask, runs_of
from autograd_mini.jit.tape.nests import Tiled


class Copies(NamedTuple):
    """Slots, and the addresses outside the tape that they are copied from or to."""

    slots: Ints
    addresses: Ints


class Exit(NamedTuple):
    """How a guard failed."""

    guard: int
    found: bytes


NO_COPIES = Copies(np.zeros(0, np.int64), np.zeros(0, np.int64))


class Schedule:
    """Instructions in the order in which they run, as the interpreter's table."""

    def __init__(self, tape: Tape, order: Ints, is_reverse: Mask) -> None:
        self.words = tape.words
        self.table, firsts = library.table(tape, order, is_reverse, 1)
        self.apart: dict[int, tuple[Kind, Ints, bool]] = {}
        """The entries that Python starts, with their kinds, words and directions."""
        for entry in np.flatnonzero(self.table.entries[:, 0] == 0).tolist():
            at = order[firsts[entry]]
            kind, start = tape.kinds[tape.codes[at]], tape.starts[at]
            words = tape.words[start : start + kind.width]
            self.apart[entry] = kind, words, bool(is_reverse[firsts[entry]])
        tiled = [kind for kind, _, _ in self.apart.values() if isinstance(kind, Tiled)]
        self.tiles = {kind: library.whole_table(kind.nests, 1, False) for kind in tiled}


class Program:
    def __init__(self, tape: Tape, reads: Copies = NO_COPIES, writes: Copies = NO_COPIES) -> None:
        """The reads come first. The writes wait for every guard."""
        self.tape, self._copies = tape, (reads, writes)
        self.has_loops = any(isinstance(kind, Repeat) or kind.is_apart for kind in tape.kinds)
        self.interpret = library.interpreter()
        self.spare: list[Workspace] = []

    @cached_property
    def forward(self) -> Schedule:
        tape, reads = _with_transfers(self.tape, *self._copies)
        return Schedule(tape, *_order(tape, reads))

    @cached_property
    def reverse(self) -> Schedule:
        """The whole tape, backward. A loop alone needs no forward run, but for its references."""
        tape = self.tape
        refers = np.flatnonzero(
            np.array([isinstance(k, Refer) for k in tape.kinds] or [False])[tape.codes]
        )
        order = np.concatenate([refers, library.reversible(tape, 0, len(tape))])
        return Schedule(tape, order, np.arange(len(order)) >= len(refers))

    def __reduce__(self) -> tuple[type, tuple[Tape]]:
        return Program, (self.tape,)


class Workspace:
    """A program's slots. One thread uses it at a time."""

    def __init__(self, program: Program) -> None:
        tape = program.tape
        self.values, self.adjoints = aligned(tape.size + 1), aligned(tape.size + 1)
        self.values[tape.constants.slots] = tape.constants.numbers
        for slot, numbers in tape.blocks.items():
            self.values[slot : slot + numbers.size].reshape(numbers.shape)[...] = numbers
        self.cells: Any = self.values.data
        self.addresses = self.values.view(np.int64).data
        for slot, array in tape.references.items():
            self.addresses[slot] = array.ctypes.data
        self.arguments: list[tuple[Any, object, int]] = []
        """For its owner: (where, under which key, and which) of a call's numbers is to be put."""
        self._program, self._worker = weakref.proxy(program), Worker()  # It keeps its spares.
        self._worker.context.values = self.values.ctypes.data
        self._worker.context.adjoints = self.adjoints.ctypes.data

    @cached_property
    def run(self) -> Callable[[], int]:
        """Call it to run the program here. It returns DONE or OFF_PATH."""
        program, context = self._program, self._worker.context
        entries = program.forward.table.entries
        if program.has_loops or not len(entries):
            return partial(_run, self._steps(program.forward))
        context.table, context.entries = entries.ctypes.data, len(entries)
        return partial(program.interpret, self._worker.address)

    @cached_property
    def _backward(self) -> list[Callable[[], int]]:
        return self._steps(self._program.reverse)

    def run_back(self, slots: Ints | slice, seeds: Floats) -> None:
        """After a run, fill the adjoints, given those of the results."""

        def seed() -> int:
            self.adjoints[:] = UNREACHED
            if isinstance(slots, slice):
                self.adjoints[slots] = seeds
            else:  # Two results may share a slot.
                np.add.at(self.adjoints, slots, seeds)
            return DONE

        context = self._worker.context
        forward = context.table, context.entries
        try:
            if _run([seed, *self._backward]) != DONE and self._worker.error:
                raise self._worker.error
        finally:
            context.table, context.entries = forward

    def exit(self) -> Exit:
        """After a run that returned OFF_PATH."""
        if self._worker.context.stopped_at is None:
            self._worker.error = None
            return Exit(-1, b"")
        words = self._program.forward.words
        at = (self._worker.context.stopped_at - words.ctypes.data) // 8
        guard = Guard.Words(*words[at : at + len(Guard.Words._fields)].tolist())
        return Exit(guard.expected, self.values[guard.found].tobytes())

    def _steps(self, schedule: Schedule) -> list[Callable[[], int]]:
        """Stretches for the interpreter, and between them the maps, which may use threads."""
        steps: list[Callable[[], int]] = []
        entries, loops = schedule.table.entries, self._loops(schedule)
        for before, after in pairwise([-1, *schedule.apart, len(entries)]):
            if stretch := after - before - 1:
                first = entries[before + 1 :].ctypes.data
                steps.append(
                    partial(_interpreted, self._program.interpret, self._worker, first, stretch)
                )
            if after in loops:
                steps.append(loops[after])
            elif after in schedule.apart:
                steps.append(self._step(*schedule.apart[after]))
        return steps

    def _loops(self, schedule: Schedule) -> dict[int, Callable[[], int]]:
        """The steps of the maps. Each is known by the slot of its result."""
        entries = {i: x for i, x in schedule.apart.items() if isinstance(x[0], Repeat)}
        ways = {(words[0], is_reverse) for _, words, is_reverse in entries.values()}
        loops: dict[int, ParallelLoop] = {}
        for kind, words, _ in entries.values():
            assert isinstance(kind, Repeat)
            is_swept = {(words[0], False), (words[0], True)} <= ways
            loops[words[0]] = ParallelLoop(
                kind, words, self.values, self.adjoints, is_swept=is_swept
            )
        return {
            i: loops[words[0]].reverse if is_reverse else loops[words[0]].forward
            for i, (_, words, is_reverse) in entries.items()
        }

    def _step(self, kind: Kind, words: Ints, is_reverse: bool) -> Callable[[], int]:
        if isinstance(kind, Tiled):
            return Tiles(kind, self._program.forward.tiles[kind], self.values)
        assert isinstance(kind, CallOut)
        caller = Caller(kind, words, self.values, self.adjoints)
        return partial(_called, caller.reverse if is_reverse else caller.forward, self._worker)


def _run(steps: Sequence[Callable[[], int]]) -> int:
    """After a lack of time or room, which `threads.run` mends, it starts again."""
    with np.errstate(all="ignore"):
        while True:
            status = next(filter(None, (step() for step in steps)), DONE)
            if status in (DONE, OFF_PATH):
                return status


def _interpreted(interpret: Callable[[int], int], worker: Worker, table: int, entries: int) -> int:
    worker.context.table, worker.context.entries = table, entries
    return threads.run(interpret, [worker])


def _called(call: Callable[[], None], worker: Worker) -> int:
    try:
        call()
    except Exception as error:  # Python's own call will raise it, at the right moment.
        worker.context.stopped_at, worker.error = None, error
        return OFF_PATH
    return DONE


def _with_transfers(tape: Tape, reads: Copies, writes: Copies) -> tuple[Tape, int]:
    """The tape with its copies in and out, and the count of instructions that were put in front."""
    inward, outward = _runs(reads), _runs(writes)
    before, after = len(inward), len(outward)
    starts = len(tape.words) + Transfer(True).width * np.arange(before + after)
    code = len(tape.kinds)
    return replace(
        tape,
        kinds=[*tape.kinds, Transfer(True), Transfer(False)],
        codes=np.concatenate([np.full(before, code), tape.codes, np.full(after, code + 1)]),
        starts=np.concatenate([starts[:before], tape.starts, starts[before:]]),
        words=np.concatenate([tape.words, inward.ravel(), outward.ravel()]),
        varies=np.concatenate([np.zeros(before, bool), tape.varies, np.zeros(after, bool)]),
    ), before


def _runs(copies: Copies) -> Ints:
    """The words of a `Transfer` for each run of consecutive numbers."""
    slots, addresses = copies
    firsts, lengths = runs_of(slots, addresses // 8)
    words = Transfer.Words(slots[firsts], addresses[firsts], lengths)
    return np.stack(words, axis=1)


def _order(tape: Tape, shift: int) -> tuple[Ints, Mask]:
    """The instructions as they run: after each sweep come the ones that it covers, in reverse."""
    is_sweep = np.array([isinstance(kind, Sweep) for kind in tape.kinds])
    parts, done = [], 0
    for at in np.flatnonzero(is_sweep[tape.codes]).tolist():
        first = Sweep.Words(*tape.words[tape.starts[at] :][: Sweep().width].tolist()).first
        parts += [np.arange(done, at + 1), library.reversible(tape, shift + first, at)]
        done = at + 1
    parts.append(np.arange(done, len(tape)))
    return np.concatenate(parts), np.repeat(np.arange(len(parts)) % 2 == 1, [*map(len, parts)])
