"""`Recording`: the one object that holds the state of a recording, and that the engine talks to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_mini.arrays.flows import Flow
from autograd_mini.arrays.operands import is_ours
from autograd_mini.arrays.sweeps import Sweep
from autograd_mini.engine import Value, graph, loops, table, tracing
from autograd_mini.engine.sweeps import Row, nodes_between
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record import sources
from autograd_mini.jit.record.effects import Effects
from autograd_mini.jit.record.numbers import settled

_TINY = 1e-150
_NOTHING_TO_GAIN = 10  # Arrays that a sweep must call NumPy for run slower than eager ones.


class Recording(Effects):
    has_tables = False

    def derivatives(
        self, outputs: Sequence[Value], inputs: Sequence[Value], *, symbolic: bool, forward: bool
    ) -> list[Row]:
        if not inputs:
            return [{} for _ in outputs]
        if self.last_effect > min(map(graph.serial, inputs)):
            self.abandon(Reason.WRITE_IN_GRAD)
        self._require_own_adjoints(inputs)
        journal = tracing.journal.get()
        assert journal is not None
        is_wide = not forward and len(outputs) < sum(map(nodes.size, inputs))
        is_narrow = len(outputs) == 1 or (journal.has_loops and is_wide)
        is_narrow = is_narrow and not any(map(graph.is_array, outputs))
        if not symbolic and is_narrow and self.active is None and not self.fuses(outputs, inputs):
            return [self.gradient(output, inputs) for output in outputs]  # The tape runs backward.
        self.is_rounded |= not symbolic
        return journal.derivatives(outputs, inputs, symbolic=symbolic, forward=forward)

    def slopes_ahead(self, results: list[Value]) -> dict[Value, Value] | None:
        """If the call returns one Value, which comes from large arrays: a node of its adjoint for
        each Value from outside. They fuse with the result, and so cost less than a later sweep."""
        behind = graph.topological_order(results, since=self.since) if self.large_arrays else []
        sources = [x for x in behind if graph.serial(x) < self.since and graph.varies(x)]
        if not sources or any(map(graph.is_array, sources)) or not self.fuses(results, sources):
            return None
        if len(results) > 1 or graph.is_array(result := results[0]):
            if self.fuses(results, sources, _NOTHING_TO_GAIN):
                self.abandon(Reason.RETURNS_ARRAYS)
            return None
        sweep = Sweep(nodes_between([result], sources), sources, is_graph=True, is_last=True)
        totals = sweep.back([(result, Flow(1.0))])
        slopes = {x: lift(nodes.as_adjoints(totals[x].flow())) for x in sources if x in totals}
        # A later factor, such as a logarithm's, cannot undo an overflow or an underflow.
        is_in_range = abs(result) + 0.0 * table.total(lift(0.0), *slopes.values()) > _TINY
        return slopes if is_in_range else None

    def take(self, rows: Any, index: object) -> object:
        i: Any = index.data if isinstance(index, Value) else index
        if not (isinstance(rows, list | tuple | range | np.ndarray) or is_ours(rows)) or not len(
            rows
        ):
            return rows[loops.whole_index(settled(i))]
        i, count = i.as_type(float), len(rows)
        if not (i == table.floor(i)) & (i >= -count) & (i < count):
            return rows[loops.whole_index(settled(i))]
        position, self.has_tables = table.where(i < 0, i + count, i), True
        if sources.is_block(rows):
            found: list[sources.Source] = []
            layout = sources.sources_of(self, rows, found)
            [source] = found
            start = position * source.down
            loads = (nodes.load(source.block, lift(start + at)) for at in source.offsets)
            return layout.fill(map(self.held_as, source.sorts, loads))
        try:
            layout, items, sorts, _ = sources.items_of(rows)
        except sources.UnlikeRowsError:
            return rows[int(position)]
        entries, at = list(map(lift, items)), lift(position)
        columns = (nodes.CHOOSE(at, *entries[k :: len(sorts)]) for k in range(len(sorts)))
        return layout.fill(map(self.held_as, sorts, columns))
