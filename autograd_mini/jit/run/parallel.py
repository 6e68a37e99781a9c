"""Starting a parallel loop: its rows in chunks, and its chunks on threads."""

from functools import cached_property, partial
from itertools import compress, pairwise
from typing import Any

import numpy as np

from autograd_mini.jit import nodes, pool
from autograd_mini.jit.emit import library, matmul, rows
from autograd_mini.jit.emit.context import DONE
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.nodes import Floats, aligned
from autograd_mini.jit.run import threads
from autograd_mini.jit.run.threads import Worker
from autograd_mini.jit.tape.instructions import Body, Repeat
from autograd_mini.jit.tape.listing import Ints

AGAIN = -1
"""A status: the tape must start again, now that there is more time or room."""
SEED = np.ones(1)
"""The adjoint of a total whose own gradient is wanted."""
_MANY_ROWS = 10_000  # With fewer, a call's time goes to Python.
_MOST_CHUNKS = 64
_CHUNK_WORK = 400_000  # Less than this is done before another thread wakes.
_WORK_PER_SHARED_NUMBER = 200  # Each chunk has an adjoint of its own for each.


def chunk_rows(kind: Repeat, count: int) -> int:
    body = kind.body
    least = max(_CHUNK_WORK, _WORK_PER_SHARED_NUMBER * sum(body.free_sizes))
    chunks = max(1, min(_MOST_CHUNKS, count * body.cost // least))
    return nodes.pitch(-(-count // (1 << chunks.bit_length() - 1)))


def worker_for(kind: Repeat) -> Worker:
    worker, body = Worker(), kind.body
    lanes = rows.lanes_of(body, machine.host())
    context, panels = worker.context, 0 if body.is_inline else rows.panels_of(body, lanes)
    context.stride = stride = rows.stride_of(body, lanes)
    room = matmul.room_for(panels, lanes, body.size) if panels else 0
    worker.memory = own = [aligned(size) for size in (panels * stride, panels * stride, room)]
    context.own, context.own_adjoints, context.room = (part.ctypes.data for part in own)
    return worker


class Chunks:
    """Sweeps rows. `fields` are what every worker's context is to hold."""

    def __init__(
        self, kind: Repeat, function: machine.Entry | None, most_rows: int, **fields: int
    ) -> None:
        self.kind, self.function, self.fields = kind, function, fields
        self.size = chunk_rows(kind, most_rows)
        count, width = -(-most_rows // self.size), rows.partial_size(kind.body)
        self.partials = aligned(count * width).reshape(count, width)
        self.fields |= {"partials": self.partials.ctypes.data, "partial_size": width}
        self.workers: list[Worker] = []

    def sweep(self, count: int, *, alone: bool = False, **fields: int) -> Floats | None:
        """Returns each chunk's partial results, or None if the call must be made again."""
        chunks = -(-count // self.size)
        used = 1 if alone or chunks == 1 else min(chunks, pool.available())
        while len(self.workers) < used:
            self.workers.append(worker := worker_for(self.kind))
            for name, value in (self.fields | {"chunk_rows": self.size}).items():
                setattr(worker.context, name, value)
        for i, worker in enumerate(self.workers[:used]):
            context = worker.context
            context.first_chunk, context.last_chunk = i * chunks // used, (i + 1) * chunks // used
            context.count = count
            worker.is_long |= count * self.kind.body.cost > threads.SHORT * used
            for name, value in fields.items():
                setattr(context, name, value)
        return (
            self.partials[:chunks]
            if threads.run(self.function, self.workers[:used]) == DONE
            else None
        )


def _rows_overlap(body: Body, words: Ints, count: int) -> bool:
    """As in x[1:] beside x[:-1], where two threads would add to one adjoint."""
    runs = words[body.run_words : body.free_words].reshape(-1, len(nodes.Run._fields)).tolist()
    spans = []
    for (start, down, across), width, varies in zip(runs, body.widths, body.runs_vary, strict=True):
        if varies:
            corners = [
                start + i * down + k * across for i in (0, count - 1) for k in (0, width - 1)
            ]
            spans.append((min(corners), max(corners)))
    return any(end >= start for (_, end), (start, _) in pairwise(sorted(spans)))


class ParallelLoop:
    """One parallel `Repeat` of a tape, on one copy of the tape's memory.

    If it gives only a total, and a sweep is sure to come back through it, it finds that total's
    gradient while it goes forward. The sweep then only scales it.
    """

    def __init__(
        self, kind: Repeat, words: Ints, values: Floats, adjoints: Floats, *, is_swept: bool
    ) -> None:
        body, self.kind, self.words = kind.body, kind, words.copy()
        self.values, self.adjoints, self.ys = values, adjoints, body.ys
        head = Repeat.Words(*words[: body.state_words].tolist())
        self.looks_ahead = (
            is_swept and body.ys == 1 and not (head.is_stacked or any(body.runs_vary))
        )
        self.out, self.count, self.enabled = head.out, head.steps, head.enabled
        starts, sizes = (
            words[body.free_words : body.reference_words],
            np.array(body.free_sizes, int),
        )
        self.free = np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        self.shared = aligned(len(self.free))
        self._gradient = slice(1 + self.ys, 1 + self.ys + len(self.free))
        self._sums = np.zeros(0)
        self._cells: Any = values.data
        self._addresses = values.view(np.int64).data
        runs = range(body.run_words, body.free_words, len(nodes.Run._fields))
        pairs = zip(compress(runs, kind.referenced), words[body.reference_words :], strict=True)
        self._elsewhere = [
            (at, int(words[at]) - values.ctypes.data // 8, int(slot)) for at, slot in pairs
        ]
        """Runs outside the tape: the word of each, its start from address 0, its address's slot."""

    @cached_property
    def _forward(self) -> Chunks:
        return self._chunks(SEED if self.looks_ahead else None)

    @cached_property
    def _reverse(self) -> Chunks:
        return self._chunks(self.adjoints[self.out + nodes.HEADER :])

    @cached_property
    def _is_alone(self) -> bool:
        return _rows_overlap(self.kind.body, self.words, self.count)

    def _chunks(self, seeds: Floats | None) -> Chunks:
        """With seeds, they run in reverse too."""
        kind, is_reverse = self.kind, seeds is not None
        is_hot = is_reverse and self.count >= _MANY_ROWS
        lanes = rows.lanes_of(kind.body, machine.host(), is_hot=is_hot)
        function = library.entry_point(kind, partial(rows.chunks, kind), lanes, is_reverse)
        names = "values", "adjoints", "words", "shared"
        addresses = {name: getattr(self, name).ctypes.data for name in names}
        addresses["seeds"] = 0 if seeds is None else seeds.ctypes.data
        return Chunks(kind, function, self.count, **addresses)

    def forward(self) -> int:
        if not self._cells[self.enabled]:  # It was hoisted from a branch that no row takes.
            return DONE
        self._read_inputs()
        if (partials := self._forward.sweep(self.count)) is None:
            return AGAIN
        unknown = [row for row in partials[:, 0].tolist() if row >= 0]
        header, self._sums = self.out + nodes.HEADER, _added_up(partials)
        self._cells[self.out + nodes.IS_KNOWN] = not unknown
        self._cells[self.out + nodes.STEPS] = min(unknown, default=self.count)
        self.values[header : header + self.ys] = self._sums[1 : 1 + self.ys]
        return DONE

    def reverse(self) -> int:
        if not self._cells[self.enabled]:
            return DONE
        if self.looks_ahead:
            self._scale(self.adjoints[self.out + nodes.HEADER, ...])
            return DONE
        self._read_inputs()
        if (partials := self._reverse.sweep(self.count, alone=self._is_alone)) is None:
            return AGAIN
        np.add.at(self.adjoints, self.free, _added_up(partials)[self._gradient])
        return DONE

    def _scale(self, upstream: Floats) -> None:
        gradient = self._sums[self._gradient]
        if upstream.item() != 1:
            if not ((outer := nodes.flow_in(upstream)) and (own := nodes.flow_in(gradient))):
                return
            gradient = nodes.as_adjoints(own._replace(amount=own.amount * outer.amount))
        np.add.at(self.adjoints, self.free, gradient)

    def _read_inputs(self) -> None:
        for at, start, slot in self._elsewhere:
            self.words[at] = start + self._addresses[slot] // 8
        self.values.take(self.free, out=self.shared, mode="clip")


def _added_up(partials: Floats) -> Floats:
    """In the order of the chunks. An adjoint that none has reached stays -0.0."""
    sums: Floats = partials[0] if len(partials) == 1 else np.add.reduce(partials, initial=-0.0)
    return sums
