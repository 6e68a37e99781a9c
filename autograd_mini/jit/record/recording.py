"""`Recording`: the one object that holds the state of a trace, and that the engine talks to."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, loops, sweeps, table
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record import loops as recorded_loops
from autograd_mini.jit.record import sources, tangents
from autograd_mini.jit.record.effects import Effects
from autograd_mini.jit.record.numbers import settled
from autograd_mini.jit.record.trace import Abandoned

MAX_DIRECTIONS = 64


class Recording(Effects):
    def __init__(self, function: object, *, unrolls: str = "", settles: bool = False) -> None:
        """Given a reason to `unroll`, loops are the plain ones, and each number has a node.

        If it `settles`, NumPy's arrays of conditions and whole numbers are plain, behind guards.
        """
        super().__init__()
        self.function, self.unrolls, self.settles = function, unrolls, settles
        self._depth = 0

    def loop(self, plain_loop: Callable[..., Any], *arguments: Any) -> Any:
        if self.unrolls:
            if plain_loop is not loops.plain_while and arguments[-1] > recorded_loops.LONG:
                raise Abandoned(self.unrolls)
            return plain_loop(*arguments)
        self._depth += 1
        try:
            return recorded_loops.run(self, plain_loop, self._depth - 1, *arguments)
        finally:
            self._depth -= 1

    def derivatives(
        self, outputs: Sequence[Value], inputs: Sequence[Value], *, plain: bool, forward: bool
    ) -> list[dict[int, Any]]:
        if not inputs:
            return [{} for _ in outputs]
        since = min(map(graph.serial, inputs))
        if self.last_effect > since:
            self._give_up(Reason.WRITE_IN_GRAD)
        order = []
        if self.has_loops:
            order = graph.topological_order(outputs, since=since)
        has_loops = any(
            graph.operation(x) is nodes.LOOP and self._is_swept(x, since) for x in order
        )
        is_narrow = len(outputs) == 1 or (has_loops and len(outputs) < len(inputs))
        if plain and is_narrow and not self._depth:
            return [self.gradient(output, inputs) for output in outputs]
        if not has_loops:
            return sweeps.derivatives(outputs, inputs, symbolic=True, forward=forward)
        if len(inputs) > MAX_DIRECTIONS:
            raise Abandoned(Reason.at(Reason.LOOP_INPUTS), may_unroll=True)
        self.is_inexact, guards = True, len(self.guards)
        rows, checks = tangents.derivatives(order, outputs, inputs, is_last=plain)
        if len(self.guards) > guards:  # A primitive's rule has branched on a body's numbers.
            raise Abandoned(Reason.at(Reason.LOOP_PATHS), may_unroll=True)
        if not all(self.compare(table.equal, check, lift(1.0)) for check in checks):
            raise Abandoned(Reason.at(Reason.LOOP_TIP))
        return rows

    def take(self, rows: Any, index: Any) -> Any:
        i: Any = index.data if isinstance(index, Value) else index
        if not isinstance(rows, list | tuple | range | np.ndarray) or not len(rows):
            return rows[loops.whole_index(settled(i))]
        i, count = i.as_type(np.float64), len(rows)
        if not (i == table.floor(i)) & (i >= -count) & (i < count):
            return rows[loops.whole_index(i.plain)]
        position = table.where(i < 0, i + count, i)
        if sources.is_block(rows):
            found: list[sources.Source] = []
            layout = sources.sources_of(self, rows, found)
            [source] = found
            start = position * source.down
            loads = (nodes.load(source.block, lift(start + at)) for at in source.offsets)
            return layout.fill(map(self.held_as, source.sorts, loads))
        try:
            layout, items, sorts = sources.items_of(rows)
        except sources.UnlikeRowsError:
            return rows[int(position)]
        entries, at = list(map(lift, items)), lift(position)
        columns = (nodes.CHOOSE(at, *entries[k :: len(sorts)]) for k in range(len(sorts)))
        return layout.fill(map(self.held_as, sorts, columns))
