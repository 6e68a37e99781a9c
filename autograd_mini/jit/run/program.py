"""`Program`: a tape, ready to run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from autograd_mini.jit.emit import library
from autograd_mini.jit.emit.context import DONE, OFF_PATH
from autograd_mini.jit.run import threads
from autograd_mini.jit.run.parallel import ParallelLoop
from autograd_mini.jit.run.threads import Worker, aligned
from autograd_mini.jit.tape.instructions import Product, Repeat, Sweep, Tape, Transfer

Copies = Sequence[tuple[Any, Any]]
"""Pairs of arrays: slots, and the addresses outside that they are copied from or to."""
Exit = tuple[int, bytes]
"""Which guard failed, and the number that it found."""


class Program:
    def __init__(
        self,
        tape: Tape,
        blocks: Iterable[tuple[int, Any]] = (),
        reads: Copies = (),
        writes: Copies = (),
    ) -> None:
        """`blocks` are constant arrays with their slots. The writes wait for every guard."""
        self.tape, self.blocks = tape, list(blocks)
        self.has_loops = any(isinstance(kind, Repeat) for kind in tape.kinds)
        whole, reads_count = _with_transfers(tape, reads, writes)
        order, is_reverse = _order(whole, reads_count)
        self.table, firsts = library.table(whole, order, is_reverse, 1)
        self.words = whole.words
        self.multiplies_by_zero = any(
            isinstance(inner, Product)
            for kind in tape.kinds
            if isinstance(kind, Repeat) and kind.is_parallel
            for inner in kind.body.tape.kinds
        )
        """Whether its reverse does so where the engine would skip a branch."""
        self.interpret = library.interpreter()
        # The entries that Python starts, with their instructions.
        self.parallel = {}
        for entry in np.flatnonzero(self.table.entries[:, 0] == 0).tolist():
            at = order[firsts[entry]]
            kind, start = whole.kinds[whole.codes[at]], whole.starts[at]
            self.parallel[entry] = (
                kind,
                self.words[start : start + kind.width],
                is_reverse[firsts[entry]],
            )
        self.spare: list[Memory] = []

    def memory(self) -> "Memory":
        """Memory that no other thread is using. Append it to `spare` afterwards."""
        try:
            return self.spare.pop()
        except IndexError:
            return Memory(self)


class Memory:
    """A program's slots, with all that one run of it needs."""

    def __init__(self, program: Program) -> None:
        tape, entries = program.tape, program.table.entries
        self.values, self.adjoints = aligned(tape.size + 1), aligned(tape.size + 1)
        self.values[tape.constants[0]] = tape.constants[1]
        for slot, numbers in program.blocks:
            self.values[slot : slot + len(numbers)] = numbers
        self.cells = memoryview(self.values)
        self._words, self._table, self._interpret = program.words, program.table, program.interpret
        self._worker = worker = Worker()
        worker.context.values, worker.context.adjoints = (
            self.values.ctypes.data,
            self.adjoints.ctypes.data,
        )
        worker.context.table, worker.context.entries = entries.ctypes.data, len(entries)
        self.arguments: list[tuple[Any, Any, int]] = []
        self._steps: list[Callable[[], int]] = []
        for before, after in pairwise([-1, *program.parallel, len(entries)]):
            if after > before + 1:
                self._steps.append(
                    partial(self._stretch, entries[before + 1 :].ctypes.data, after - before - 1)
                )
            if after in program.parallel:
                kind, words, is_reverse = program.parallel[after]
                loop = ParallelLoop(kind, words, bool(is_reverse), self.values, self.adjoints)
                self._steps.append(partial(_status_of, loop))
        self.run: Callable[[], int] = self._in_steps
        """Returns DONE or OFF_PATH."""
        if self._steps and not program.has_loops:
            self.run = partial(program.interpret, worker.address)

    def _stretch(self, table: int, entries: int) -> int:
        context = self._worker.context
        context.table, context.entries = table, entries
        return threads.run(self._interpret, [self._worker])

    def _in_steps(self) -> int:
        """After a lack of time or room, which `threads.run` mends, it starts again."""
        with np.errstate(all="ignore"):
            while True:
                status = next(filter(None, (step() for step in self._steps)), DONE)
                if status in (DONE, OFF_PATH):
                    return status

    def exit(self) -> Exit:
        word = (self._worker.context.stopped_at - self._words.ctypes.data) // 8
        found, expected = self._words[word : word + 2].tolist()
        return expected, self.values[found].tobytes()


def _status_of(loop: ParallelLoop) -> int:
    return DONE if loop() else -1


def _with_transfers(tape: Tape, reads: Copies, writes: Copies) -> tuple[Tape, int]:
    """The tape with its copies in and out. Each run of consecutive numbers is one instruction."""
    runs = []
    for copies in reads, writes:
        slots, addresses = (
            np.concatenate([[], *[pair[i] for pair in copies]]).astype(np.int64) for i in (0, 1)
        )
        is_first = np.ones(len(slots), bool)
        is_first[1:] = (np.diff(slots) != 1) | (np.diff(addresses) != 8)
        firsts = np.flatnonzero(is_first)
        runs.append(
            np.stack([slots[firsts], addresses[firsts], np.diff(firsts, append=len(slots))], 1)
        )
    before, after = map(len, runs)
    starts = len(tape.words) + 3 * np.arange(before + after)
    code = len(tape.kinds)
    return replace(
        tape,
        kinds=[*tape.kinds, Transfer(True), Transfer(False)],
        codes=np.concatenate([np.full(before, code), tape.codes, np.full(after, code + 1)]),
        starts=np.concatenate([starts[:before], tape.starts, starts[before:]]),
        words=np.concatenate([tape.words, *[run.ravel() for run in runs]]),
        varies=np.concatenate([np.zeros(before, bool), tape.varies, np.zeros(after, bool)]),
    ), before


def _order(tape: Tape, shift: int) -> tuple[Any, Any]:
    """The instructions as they run: after each sweep come the ones that it covers, in reverse."""
    is_sweep = np.array([isinstance(kind, Sweep) for kind in tape.kinds])
    parts, done = [], 0
    for at in np.flatnonzero(is_sweep[tape.codes]).tolist():
        first = shift + int(tape.words[tape.starts[at] + 1])
        parts += [np.arange(done, at + 1), library.reversible(tape, first, at)]
        done = at + 1
    parts.append(np.arange(done, len(tape)))
    return np.concatenate(parts), np.repeat(np.arange(len(parts)) % 2 == 1, [*map(len, parts)])
