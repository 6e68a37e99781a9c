"""Starting a parallel loop: its rows in chunks, and its chunks on threads."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from autograd_mini.jit import nodes
from autograd_mini.jit.emit import library, rows
from autograd_mini.jit.emit.context import DONE
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.nodes import Floats, aligned
from autograd_mini.jit.run import threads
from autograd_mini.jit.run.threads import Worker
from autograd_mini.jit.tape.instructions import Body, Repeat
from autograd_mini.jit.tape.listing import Ints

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
    worker.context.stride = stride = rows.stride_of(body, lanes)
    size = 0 if body.is_inline else stride * rows.panels_of(body, lanes)
    worker.memory = own = aligned(size), aligned(size)
    worker.context.own, worker.context.own_adjoints = (part.ctypes.data for part in own)
    return worker


class Chunks:
    """Sweeps rows. `fields` are what every worker's context is to hold."""

    def __init__(self, kind: Repeat, function: Any, most_rows: int, **fields: int) -> None:
        self.kind, self.function, self.fields = kind, function, fields
        self.size = chunk_rows(kind, most_rows)
        count, width = -(-most_rows // self.size), rows.partial_size(kind.body)
        self.partials = aligned(count * width).reshape(count, width)
        self.fields |= {"partials": self.partials.ctypes.data, "partial_size": width}
        self.workers: list[Worker] = []

    def sweep(self, count: int, *, alone: bool = False, **fields: int) -> Any:
        """Returns each chunk's partial results, or None if the call must be made again."""
        chunks = -(-count // self.size)
        used = 1 if alone or chunks == 1 else min(chunks, threads.available())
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
    """One parallel `Repeat` of a tape, in one direction, on one copy of the tape's memory."""

    def __init__(
        self, kind: Repeat, words: Ints, is_reverse: bool, values: Floats, adjoints: Floats
    ) -> None:
        body = kind.body
        self.is_reverse, self.values, self.adjoints, self.ys = is_reverse, values, adjoints, body.ys
        head = Repeat.Words(*words[: body.state_words].tolist())
        self.out, self.count, self.enabled = head.out, head.steps, head.enabled
        starts, sizes = (
            words[body.free_words : body.reference_words],
            np.array(body.free_sizes, int),
        )
        self.free = np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        self.shared = aligned(len(self.free))
        self.is_alone = is_reverse and _rows_overlap(body, words, self.count)
        lanes = rows.lanes_of(body, machine.host())
        function = library.entry_point(kind, partial(rows.chunks, body), lanes, is_reverse)
        arrays = {"values": values, "adjoints": adjoints, "words": words, "shared": self.shared}
        addresses = {name: array.ctypes.data for name, array in arrays.items()}
        self.chunks = Chunks(kind, function, self.count, **addresses)

    def __call__(self) -> bool:
        """Whether it got to the end."""
        if not self.values[self.enabled]:  # It was hoisted from a branch that no row takes.
            return True
        self.values.take(self.free, out=self.shared, mode="clip")
        partials = self.chunks.sweep(self.count, alone=self.is_alone)
        if partials is None:
            return False
        if self.is_reverse:
            gradient = partials[:, 1 + self.ys : 1 + self.ys + len(self.free)]
            np.add.at(self.adjoints, self.free, gradient.sum(axis=0, initial=-0.0))
            return True
        unknown = [row for row in partials[:, 0].tolist() if row >= 0]
        header, totals = self.out + nodes.HEADER, partials[:, 1 : 1 + self.ys]
        self.values[self.out : header] = not unknown, min(unknown, default=self.count)
        self.values[header : header + self.ys] = totals.sum(axis=0)
        return True
