"""`ag.map`, `ag.scan` and `ag.while_loop` in a trace: one node, however many steps it takes.

The first step runs as it would anyway. If it shows that the body cannot be repeated natively, the
plain loop simply goes on from there, and the trace unrolls it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, loops, table
from autograd_mini.engine.structure import Container, Layout, Shape, split
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.bodies import Paths, enabling
from autograd_mini.jit.record.effects import Effects
from autograd_mini.jit.record.rows import LARGE, Rows, array_of
from autograd_mini.jit.record.sorts import VALUE, Sort, sort_of
from autograd_mini.jit.record.sources import Source, UnlikeRowsError, are_exact, same, sources_of
from autograd_mini.jit.record.trace import Abandoned
from autograd_mini.jit.run import threads
from autograd_mini.jit.run.evaluating import evaluate
from autograd_mini.jit.watch import Watch

_UNROLLED_INSIDE = 32
LONG = 5000


@dataclass
class Request:
    """Any of the three loops, as a scan. A while loop has a `condition`, and no count."""

    name: str
    step: loops.Step
    state: Any
    xs: Any = None
    count: int | None = None
    condition: Callable[[Any], Any] | None = None


def run(trace: Effects, plain_loop: Callable[..., Any], depth: int, *arguments: Any) -> Any:
    if plain_loop is loops.plain_while:
        condition, body, state = arguments
        request = Request("while_loop", lambda s, _: (body(s), None), state, condition=condition)
        return _Recorder(trace, request, (condition, body), depth).result()[0]
    if plain_loop is loops.plain_scan:
        step, state, xs, count = arguments
        return _Recorder(trace, Request("scan", step, state, xs, count), (step,), depth).result()
    f, xs, count = arguments
    request = Request("map", lambda _, row: (None, f(*row)), None, _Columns(xs), count)
    return _Recorder(trace, request, (f,), depth).result()[1]


@dataclass
class _Columns:
    columns: Any


@dataclass
class _Recorder:
    trace: Effects
    request: Request
    functions: tuple[Any, ...]
    depth: int
    sources: list[Source] = field(default_factory=list)
    y_layout: Layout | None = None

    def result(self) -> tuple[Any, Any]:
        trace, request = self.trace, self.request
        self.initial: list[Any] = []
        self.state_layout = split(request.state, self.initial)
        self.goes_on = True if request.condition is None else request.condition(request.state)
        if request.count in (0, 1) or not are_exact(self.initial):
            return self._plainly([])
        if not getattr(self.goes_on, "plain", self.goes_on):
            return self._plainly([])
        watch = Watch(self.functions[0], self.functions[1:])
        guards, before = len(trace.guards), (trace.last_effect, trace.reason)
        first = loops.state_and_y(request.step(request.state, next(self._rows())))
        loops.check_state(request.name, self.state_layout, first[0])
        new = list(trace.guards.values())[guards:]
        is_short = self.depth and not new and (request.count or math.inf) <= _UNROLLED_INSIDE
        has_effects = before != (trace.last_effect, trace.reason) or not trace.is_on
        if is_short or not (request.count or self.initial):
            return self._plainly([first])
        if has_effects or watch.change():
            return self._plainly([first], Reason.EFFECT_IN_LOOP)
        if watch.unrepeatable:
            return self._plainly([first], watch.unrepeatable)
        if any(map(graph.detail, new)):
            return self._plainly([first], Reason.NEEDS_FLOAT)
        try:
            self.row_layout = self._sources()
        except UnlikeRowsError:
            return self._plainly([first], Reason.UNLIKE_ROWS)
        for _ in new:
            trace.guards.popitem()
        result = self._natively()
        if watch.change():
            raise Abandoned(Reason.at(Reason.EFFECT_IN_LOOP), may_unroll=True)
        return result

    def _rows(self) -> Iterator[Any]:
        xs = self.request.xs
        if isinstance(xs, _Columns):
            return zip(*map(_rows_of, xs.columns), strict=True)
        return iter(lambda: None, 0) if xs is None else _rows_of(xs)

    def _plainly(self, done: list[tuple[Any, Any]], why: str | None = None) -> tuple[Any, Any]:
        request = self.request
        if why and (request.count or 0) > LONG:
            raise Abandoned(Reason.at(why))  # Python takes the steps sooner than it records them.

        def step(state: Any, x: Any) -> Any:
            return done.pop() if done else request.step(state, x)

        if request.condition is None:
            rows = list(islice(self._rows(), request.count))
            return loops.plain_scan(step, request.state, rows, len(rows))
        if not self.goes_on:
            return request.state, None
        state = step(request.state, None)[0]
        loops.check_state(request.name, self.state_layout, state)
        return loops.plain_while(request.condition, lambda s: step(s, None)[0], state), None

    def _sources(self) -> Layout:
        xs, trace = self.request.xs, self.trace
        if isinstance(xs, _Columns):
            parts = tuple(sources_of(trace, column, self.sources) for column in xs.columns)
            return Layout(None, Container(tuple), parts)
        return Layout() if xs is None else sources_of(trace, xs, self.sources)

    def _step(self, held: list[Any]) -> list[Any]:
        request, items = self.request, iter(held)
        state, y = loops.state_and_y(
            request.step(self.state_layout.fill(items), self.row_layout.fill(items))
        )
        loops.check_state(request.name, self.state_layout, state)
        goes_on = True if request.condition is None else request.condition(state)
        results = [goes_on if type(goes_on) is bool else _truth(goes_on)]
        split(state, results)
        layout = split(y, results, (list,))
        self.y_layout = self.y_layout or layout
        if not same(layout, self.y_layout):
            raise Abandoned(Reason.at(Reason.LOOP_PATHS), may_unroll=True)
        return results

    def _row(self, i: int) -> list[float]:
        return [x for source in self.sources for x in source.numbers(i)]

    def _natively(self) -> tuple[Any, Any]:
        trace, request, states = self.trace, self.request, len(self.initial)
        initial = list(map(lift, self.initial))
        sorts = [*map(sort_of, self.initial), *[s for source in self.sources for s in source.sorts]]
        paths = Paths(trace, self._step, sorts, states)
        paths.sample(list(map(graph.number, initial)), self._row, request.count or threads.ENDLESS)

        shapes: list[Shape] = []
        self.y_layout.build(shapes.append)  # type: ignore[union-attr]
        runs = [(source.block, *run) for source in self.sources for run in source.runs()]
        enabled = self._enabled()
        trace.has_loops = True
        while True:
            loop = paths.merged(
                enabled,
                widths=tuple(width for _, width, _ in runs),
                groups=tuple(map(math.prod, shapes)),
                is_while=request.count is None,
            )
            inputs = [enabled, *initial, *[block for block, _, _ in runs], *loop.free]
            count = request.count or steps_allowed(states, any(map(graph.varies, inputs)))
            node = call(loop, count, [run for _, _, run in runs], inputs, now=True)
            numbers = graph.detail(node).numbers
            is_known = trace.compare(table.equal, nodes.item(node, 0), lift(1.0))
            if is_known.plain:
                break
            state = numbers[nodes.HEADER : nodes.HEADER + states].tolist()
            paths.discover([*state, *self._row(int(numbers[1]))])
        bool(is_known)  # Asking records the guard.
        final = (nodes.item(node, nodes.HEADER + k) for k in range(states))
        state = self.state_layout.fill(map(trace.held_as, paths.sorts[:states], final))
        return state, self._stacked(node, paths.y_sorts)

    def _enabled(self) -> Value:
        """In a body, all paths run; but a loop on one that a row did not take might never end."""
        conditions = [] if type(self.goes_on) is bool else [lift(_truth(self.goes_on))]
        if (active := self.trace.active) is None:
            return enabling(lift(1.0), conditions)
        guards = [graph.made(table.equal, g.inputs, 1.0) for g in self.trace.guards.values()]
        return enabling(active, conditions + guards)

    def _stacked(self, node: Value, sorts: list[Sort]) -> Any:
        trace, found, start = self.trace, graph.detail(node), 0
        pitch = nodes.pitch(found.count)

        def column(shape: Shape) -> Any:
            nonlocal start
            own = range(start, start := start + math.prod(shape))
            if not own:
                return np.empty((found.count, *shape))
            sort = Sort(max(sorts[k].level for k in own), True)
            block = nodes.part(node, found.columns + own[0] * pitch, len(own) * pitch)
            graph.mark(block, varies=sort.level == VALUE, is_numpy=False)
            numbers = graph.detail(block).block.numbers.reshape(*shape, pitch)
            view = np.moveaxis(numbers[..., : found.count], -1, 0)
            totals = [nodes.item(node, found.totals + k) for k in own] if view.size > LARGE else []
            return array_of(trace, block, view, sort, totals)

        return self.y_layout.build(column)  # type: ignore[union-attr]


def steps_allowed(states: int, varies: bool) -> int:
    return threads.MAX_STATE_BYTES // 8 // (1 + states) if varies else threads.ENDLESS


def call(
    loop: nodes.Loop, count: int, runs: list[nodes.Run], inputs: list[Value], *, now: bool
) -> Value:
    """A loop's node. With `now`, the loop runs, so that its results are the call's real numbers."""
    node = graph.made(nodes.LOOP, inputs, 0.0, nodes.LoopCall(loop, count, runs))
    if now:
        [graph.detail(node).numbers], _ = evaluate([node], lambda x: x is node)
    return node


def _truth(x: Any) -> Any:
    return x if isinstance(x, bool | np.bool_) else x != 0


def _rows_of(xs: Any) -> Iterator[Any]:
    """As the engine's, but without making a node for every element of a large array at once."""
    if found := loops.columns_of(xs):
        return (found[0].holding(list(row)) for row in zip(*map(_rows_of, found[1]), strict=True))
    return map(xs.__getitem__, range(len(xs))) if type(xs) is Rows else loops.rows_of(xs)
