"""Starting a `Tiled`: its chunks on threads, and then the fold of their partial results."""

import math

import numpy as np

from autograd_mini.arrays.formulas import UFUNC_OF
from autograd_mini.jit import pool
from autograd_mini.jit.emit import library, nests
from autograd_mini.jit.nodes import Floats, floats_at
from autograd_mini.jit.run import threads
from autograd_mini.jit.run.threads import Worker
from autograd_mini.jit.tape.nests import Tiled


class Tiles:
    """One instruction, on one copy of the tape's memory."""

    def __init__(self, kind: Tiled, table: library.Table, values: Floats) -> None:
        self.kind, self.table, self.values = kind, table, values
        self.function = library.entry_point("tiles", nests.tiles, is_general=True)
        self.chunks = math.ceil(kind.rows / kind.chunk)
        self.workers: list[Worker] = []

    def __call__(self) -> int:
        chunks, values = self.chunks, self.values
        used = min(chunks, pool.available())
        if used != len(self.workers):
            self.workers = [self._worker(i, used) for i in range(used)]
        status = threads.run(self.function, self.workers)
        for fold, copies, apart, out, is_referenced, size in self.kind.partials:
            address = values.view(np.int64).item(out)
            target = floats_at(address, size) if is_referenced else values[out : out + size]
            parts = values[copies : copies + chunks * apart].reshape(chunks, apart)
            UFUNC_OF[fold].reduce(parts[:, :size], 0, None, target)
        return status

    def _worker(self, i: int, count: int) -> Worker:
        worker, kind, entries = Worker(), self.kind, self.table.entries
        context = worker.context
        context.values = self.values.ctypes.data
        context.table, context.entries = entries.ctypes.data, len(entries)
        context.rows, context.chunk_rows, context.stride = kind.rows, kind.chunk, kind.tile
        context.first_chunk = i * self.chunks // count
        context.last_chunk = (i + 1) * self.chunks // count
        return worker
