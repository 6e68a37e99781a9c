"""`ag.map`, `ag.scan` and `ag.while_loop` under `compile`.

A loop's first step always runs as it would anyway. A short loop in Python's own call simply goes
on. A long one is a unit of its own: its body is recorded and compared with that step, and then runs
natively, as one node of the graph. A step on an unknown path stops it, and is recorded and
compared too. Once a step has an effect or cannot be recorded, the rest of the loop runs in Python.

In a recording, a short loop becomes one node as well, so that its paths stay those of one step.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from itertools import islice, repeat, starmap
from typing import Any, NamedTuple, cast

import numpy as np

from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import Value, graph, loops, structure, table, tracing
from autograd_mini.engine.evaluation import shielded
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.structure import Container, Layout, Shape, split
from autograd_mini.engine.tracing import TraceError
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.blocks import SMALL
from autograd_mini.jit.record.bodies import LoopJournal, StepPath, StepPaths, spread_over
from autograd_mini.jit.record.comparing import number_in
from autograd_mini.jit.record.in_place import (
    Boxes,
    InPlace,
    classes_in,
    holds_plain_arrays,
    keeps_a_scalar_array,
    objects_in,
    parts_of,
)
from autograd_mini.jit.record.merging import enabling, merged
from autograd_mini.jit.record.native_loops import NativeLoop, Stacked
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.record.sorts import FLOAT, VALUE, Sort, sort_of
from autograd_mini.jit.record.sources import Source, UnlikeRowsError, are_exact, same, sources_of
from autograd_mini.jit.record.trace import collector_paused
from autograd_mini.jit.record.trials import Abandoned, abandon
from autograd_mini.jit.run import threads
from autograd_mini.jit.watch import Watch

# A loop is long if it has more steps than this, or if they make more than LONG_WORK nodes. In a
# call that is about to be recorded, its code is needed anyway, so fewer steps will do.
LONG, LONG_IF_COMPARED, LONG_WORK = 5000, 250, 20_000
UNROLLED_INSIDE = 32  # A branch-free loop of so few steps is written out in the body around it.
_WORK_OF_A_STEP, _LARGEST_STATE = 4, 20_000


@dataclass
class Request:
    """Any of the three loops, as a scan. A while loop has a `condition`, and no count."""

    name: str
    functions: tuple[Callable[..., object], ...]
    step: loops.Step
    state: object
    columns: Sequence[object] = ()
    count: int | None = None
    condition: Callable[[Any], object] | None = None

    def rows(self, start: int = 0) -> Iterator[tuple[object, ...]]:
        rows = zip(*map(loops.rows_of, self.columns), strict=True) if self.columns else repeat(())
        return islice(rows, start if self.columns else 0, None)


def run(journal: LoopJournal, plain_loop: Callable[..., object], *arguments: Any) -> object:
    """What plain_loop(*arguments) returns."""
    if plain_loop is loops.plain_while:
        condition, body, state = arguments
        request = Request(
            "while_loop",
            (condition, body),
            lambda s, _: (body(s), None),
            state,
            condition=condition,
        )
        return _Stepper(request, journal).result()[0]
    if arguments[-1] < 2:
        return plain_loop(*arguments)
    if plain_loop is loops.plain_scan:
        step, state, xs, count = arguments
        columns = () if xs is None else (xs,)
        request = Request(
            "scan", (step,), lambda s, x: step(s, *x or [None]), state, columns, count
        )
        return _Stepper(request, journal).result()
    f, xs, count = arguments
    return _Stepper(
        Request("map", (f,), lambda _, row: (None, f(*row)), None, xs, count), journal
    ).result()[1]


class _Taken(NamedTuple):
    """A step that Python has taken."""

    position: int
    state: list[object]
    """The numbers of the state before it."""
    results: list[float]


class _Stepper:
    """One run of a loop, and how far it has come."""

    def __init__(self, request: Request, journal: LoopJournal) -> None:
        self.request, self.journal = request, journal
        self.recording = cast(Recording | None, tracing.current.get())
        self.state, self.position, self.rows = request.state, 0, request.rows()
        self.layout = split(self.state, [], whole=True)
        self.goes_on = True if request.condition is None else request.condition(self.state)
        self.ys = loops.Stack()
        self.native_ys: object = None
        """The results of the steps that ran natively, which come before `ys`."""

    def result(self) -> tuple[object, object]:
        taken: list[_Taken] = []
        size, count = self.layout.size, self.request.count
        # Steps on a large array are better kept as whole arrays, if there are not too many.
        is_scalar = size <= (SMALL if count and count <= LONG else _LARGEST_STATE)
        is_plain = is_scalar and holds_plain_arrays(self.state) and are_exact(_flat(self.state))
        if is_plain and (count or size) and _holds(self.goes_on):
            try:
                if self.recording or self._proves_long(taken):
                    return self._as_one_node(taken)
            except _UnsuitableError as error:
                if self.recording and (self.request.count or 0) > LONG:
                    abandon(str(error))  # Python takes the steps sooner than it records them.
        while self.goes_on:
            self._step()
        ys = self.ys.result()
        return self.state, ys if self.native_ys is None else _joined(self.native_ys, ys, self.ys)

    def _step(self) -> None:
        request = self.request
        self.state, y = loops.state_and_y(request.step(self.state, next(self.rows)))
        loops.checked_state(request.name, self.layout, self.state)
        if request.condition is None:
            self.ys.add(y)
        self.position += 1
        self.journal.steps += 1
        self.goes_on = (
            request.condition(self.state) if request.condition else self.position != request.count
        )

    def _noted_step(self) -> _Taken:
        before, start, held = _flat(self.state), len(self.ys.parts), [*parts_of(self.state)]
        self._step()
        if not holds_plain_arrays(self.state) or keeps_a_scalar_array(held, self.state):
            raise _UnsuitableError(Reason.ODD_STATE)
        goes_on = _truth(self.goes_on) if self.request.condition else True
        results = map(number_in, [goes_on, *_flat(self.state), *_flat(self.ys.parts[start:])])
        return _Taken(self.position - 1, before, list(results))

    def _work_since(self, start: tuple[int, int]) -> int:
        return next_serial() - start[0] + _WORK_OF_A_STEP * (self.journal.steps - start[1])

    def _proves_long(self, taken: list[_Taken]) -> bool:
        """In Python's own call. It takes steps until that is plain."""
        count, start = self.request.count, (next_serial(), self.journal.steps)
        most = LONG_IF_COMPARED if self.journal.is_compared else LONG
        if count is None:
            while self.goes_on and self.position < most and self._work_since(start) <= LONG_WORK:
                self._step()
            return bool(self.goes_on)
        if count <= most:
            taken.append(self._noted_step())
        return count > most or (count > 2 and count * self._work_since(start) > LONG_WORK)

    def _watched_step(self, watch: Watch) -> _Taken:
        """A real step, after which the loop can go on natively only if it had no effect."""
        journal, recording = self.journal, self.recording
        before = journal.changes, recording and recording.last_effect
        was_compared, journal.is_compared = journal.is_compared, True
        try:
            taken = self._noted_step()
        finally:
            journal.is_compared = was_compared
        if before != (journal.changes, recording and recording.last_effect) or watch.change():
            raise _UnsuitableError(Reason.EFFECT_IN_LOOP)
        return taken

    def _as_one_node(self, taken: list[_Taken]) -> tuple[object, object]:
        request, recording = self.request, self.recording
        try:
            machine.host()
        except TraceError as error:
            raise _UnsuitableError(str(error)) from None
        given = [self.state, next(request.rows())]
        fixed = [*request.functions[1:], *objects_in(given)]
        watch = Watch(request.functions[0], fixed, classes_in(given))
        if watch.unrepeatable:
            raise _UnsuitableError(watch.unrepeatable)
        watch.begin()
        if recording:
            recording.guard_the_finite()
        guards = recording.assumed.guards if recording else {}
        count, start, may_start = len(guards), (next_serial(), self.journal.steps), self.goes_on
        taken.append(self._watched_step(watch))
        is_short = (request.count or 1) * self._work_since(start) <= LONG_WORK
        is_inside = recording is not None and recording.active is not None
        if is_inside and len(guards) == count and (request.count or math.inf) <= UNROLLED_INSIDE:
            raise _UnsuitableError("")

        # The first step's guards are of no concern to the call if the loop becomes a node.
        own = [guards.popitem() for _ in range(len(guards) - count)][::-1]
        finite = recording.assumed.finite[:] if recording else []
        if recording:
            recording.assumed.finite.clear()
        unit = _Unit(self, watch, taken[0], may_start)
        try:
            with collector_paused():
                return shielded(unit.result, taken, bool(recording) and is_short)
        except _UnsuitableError:
            guards.update(own)
            if recording:
                recording.assumed.finite[:] = finite
            raise
        finally:
            unit.trace.is_on = unit.trace is recording


class _UnsuitableError(Exception):
    """The rest of the loop must run in Python, for this reason."""


class _Unit:
    """A loop as one node."""

    def __init__(self, run: _Stepper, watch: Watch, first: _Taken, may_start: object) -> None:
        self.run, self.request, self.watch, self.first = run, run.request, watch, first
        self.trace = run.recording or Recording()
        self.trace.needs_real_bools |= watch.needs_real_bools
        self.may_start = may_start if run.recording else True
        self.sources: list[Source] = []
        self.in_place = InPlace(run.state, self.request.columns, watch)
        self.boxes = Boxes(run.state)

    def result(self, taken: list[_Taken], may_step_through: bool) -> tuple[object, object]:
        run = self.run
        with _or_unsuitable():
            parts = tuple(sources_of(self.trace, x, self.sources) for x in self.request.columns)
            self.row_layout = Layout(None, Container(tuple), parts)
            # Only a real step shows that `np.array([a, b])` makes NumPy's numbers of Python's.
            ends = [list(map(sort_of, x)) for x in (self.first.state, _flat(run.state))]
            sorts = [*map(Sort.joined, *ends), *[s for x in self.sources for s in x.sorts]]
            narrowest = [*map(Sort.met, *ends), *[s for x in self.sources for s in x.narrowest]]
            states = len(self.first.state)
            self.paths = StepPaths(
                self.trace, run.journal, self.watch, self._step, sorts, states, narrowest
            )
            first, *_ = [self.paths.learn(self._numbers(step), step.results) for step in taken]
            node = self._stepped_through(first) if may_step_through else None
            if node is None:
                count = self.request.count or threads.ENDLESS
                self.paths.sample(
                    first, self._row, range(1, count) if states else spread_over(count)
                )
                node = self._node()
        while not graph.number(node)[nodes.IS_KNOWN]:
            self._learn_from(node)
            with _or_unsuitable():
                node = self._node()
        if run.recording:
            self.trace.guard(nodes.item(node, nodes.IS_KNOWN), is_exact=False)
            self.trace.is_rounded = True
        run.journal.has_loops = True
        run.journal.steps += int(graph.number(node)[nodes.STEPS])
        self.trace.is_on = self.trace is run.recording
        return self.in_place.written_back(self._state(node)), self._stacked(node)

    def _step(self, held: list[object]) -> list[object]:
        """A step, from and to flat lists of numbers."""
        request, run, items = self.request, self.run, self.boxes.around(held)
        before, row = run.layout.fill(items), self.row_layout.fill(items)
        with self.in_place.noting(before, row) as returned:
            state, y = loops.state_and_y(request.step(before, row))
            goes_on = True if request.condition is None else _truth(request.condition(state))
            returned(state)
        results = [goes_on, *_flat(loops.checked_state(request.name, run.layout, state))]
        self.boxes.check(state)
        if not same(split(y, results, (list,)), run.ys.layout or Layout()):
            abandon(Reason.UNLIKE_ROWS)
        return results

    def _row(self, i: int) -> list[float]:
        return [x for source in self.sources for x in source.numbers(i)]

    def _numbers(self, step: _Taken) -> list[float]:
        return [*map(number_in, step.state), *self._row(step.position)]

    def _stepped_through(self, first: StepPath) -> Value | None:
        """A short loop's numbers come from recording each step, so that they are Python's own.

        Not if it has a loop inside: only a native run can tell whether that one knows enough paths.
        """
        count, paths, start = self.request.count, self.paths, next_serial()
        if (count or 0) > LONG_IF_COMPARED or first.has_loops:
            return None
        steps, restarts = [first.numbers], paths.restarts
        while len(steps) != count and steps[-1][0]:
            if len(steps) == LONG_IF_COMPARED or next_serial() - start > 4 * LONG_WORK:
                return None
            steps.append(
                paths.learn([*steps[-1][1 : 1 + paths.states], *self._row(len(steps))]).numbers
            )
        if any(path.has_loops for path in paths.paths):
            return None
        if paths.restarts != restarts:
            return self._stepped_through(paths.learn(self._numbers(self.first)))
        ys = np.array(steps)[:, 1 + paths.states :].T
        columns = np.pad(ys, [(0, 0), (0, nodes.pitch(len(steps)) - len(steps))])
        state = steps[-1][1 : 1 + paths.states]
        return self._node(np.concatenate([[1, len(steps)], state, ys.sum(axis=1), columns.ravel()]))

    def _node(self, numbers: nodes.Floats | None = None, count: int | None = None) -> Value:
        shapes = (self.run.ys.layout or Layout()).shapes()
        runs = [(source.block, *run) for source in self.sources for run in source.runs()]
        widths, groups = tuple(width for _, width, _ in runs), tuple(map(math.prod, shapes))
        count, enabled = count or self.request.count, self._enabled()
        loop = merged(self.paths, enabled, widths, groups, is_while=count is None)
        inputs = [
            enabled,
            *map(lift, self.first.state),
            *[block for block, _, _ in runs],
            *loop.free,
        ]
        count = count or threads.steps_allowed(loop.states, any(map(graph.varies, inputs)))
        return NativeLoop(loop, count, [run for _, _, run in runs]).node(inputs, numbers)

    def _enabled(self) -> Value:
        """In a body, all paths run; but a loop on one that a row did not take might never end."""
        conditions = [] if type(self.may_start) is bool else [lift(_truth(self.may_start))]
        if (active := self.trace.active) is None:
            return enabling(lift(1.0), conditions)
        guards = self.trace.assumed.guards.values()
        return enabling(
            active, conditions + [graph.made(table.equal, g.inputs, 1.0) for g in guards]
        )

    def _learn_from(self, stopped: Value) -> None:
        """Native code has stopped at a step on no known path."""
        numbers, known = graph.number(stopped), copy(self)
        known.paths, state = self.paths.as_they_are(), numbers[nodes.HEADER :][: self.paths.states]
        try:
            with _or_unsuitable():
                self.paths.discover([*state.tolist(), *self._row(int(numbers[nodes.STEPS]))])
        except _UnsuitableError:
            known._hand_over(stopped)
            raise

    def _hand_over(self, stopped: Value) -> None:
        """Python goes on from where native code stopped, if the state there is sure to be of the
        very types and objects that Python would hold. Otherwise it takes those steps again."""
        run, paths, done = self.run, self.paths, int(graph.number(stopped)[nodes.STEPS])
        if run.recording or self.first.position + done <= run.position:
            return
        is_widest = list(map(sort_of, _flat(run.state))) == paths.sorts[: paths.states]
        is_unshared = paths.share_no_values() and self.in_place.keeps_its_objects()
        if not (is_widest and paths.keeps_sorts and is_unshared):
            return
        run.journal.has_loops, self.trace.is_on = True, False
        if self.request.count:  # Now, since a later step may change what they read.
            run.native_ys = self._stacked(self._node(count=done))
        run.state, run.goes_on = self.in_place.written_back(self._state(stopped)), True
        run.position = self.first.position + done
        run.rows, run.ys = self.request.rows(done), loops.Stack(run.ys.layout, done)

    def _state(self, node: Value) -> object:
        state, loop = self.first.state, cast(NativeLoop, graph.operation(node)).loop
        cells = [k for k, x in enumerate(state) if isinstance(x, Value) and not graph.varies(x)]
        steady = loop.steady_states(cells) if cells else ()

        def last(k: int, first: object) -> object:
            sort, item = self.paths.sorts[k], nodes.item(node, nodes.HEADER + k)
            if self.paths.hands_on(k) and (isinstance(first, Value) or sort_of(first) == sort):
                return first
            if k in steady:
                return graph.mark(item, varies=False, is_numpy=True)
            return self.trace.held_as(sort, item)

        return self.run.layout.fill(self.boxes.around(starmap(last, enumerate(state))))

    def _stacked(self, node: Value) -> object:
        op, sorts, start = cast(NativeLoop, graph.operation(node)), self.paths.y_sorts, 0
        pitch = nodes.pitch(op.count)

        def column(shape: Shape) -> object:
            nonlocal start
            own = range(start, start := start + math.prod(shape))
            if not own:
                return np.empty((op.count, *shape))
            sort = Sort(max(sorts[k].level for k in own), True)
            block = nodes.part(node, op.columns + own[0] * pitch, len(own) * pitch)
            graph.mark(block, varies=sort.level == VALUE, is_numpy=False)
            totals = [nodes.item(node, op.totals + k) for k in own]
            return _stacked_array(self.trace, block, (op.count, *shape), sort, totals)

        return (self.run.ys.layout or Layout()).build(column)


def _stacked_array(
    trace: Recording, block: Value, shape: Shape, sort: Sort, totals: list[Value]
) -> object:
    """What the user's code holds for a block that has a column for each number of a row."""

    def rows(flat: Any) -> Any:
        return np.moveaxis(flat.reshape(*shape[1:], -1)[..., : shape[0]], -1, 0)

    if sort.level != VALUE and not trace.is_on:
        return rows(graph.number(block)).astype(sort.type, order="C")
    whole = ValueArray.of(block) if sort.level == VALUE else trace.array(block, sort.type)
    array = whole.viewed(rows)
    if array.size > SMALL and sort.level >= FLOAT:
        op = Stacked(array._seen(), totals)
        array._node, array._version = graph.made(op, [block], rows(graph.number(block))), None
    return array


def _flat(x: object) -> list[object]:
    """Each cell of a `ValueArray` counts as a Value, since one could be written there."""
    parts: list[Any] = []
    split(x, parts, whole=True)
    items: list[object] = []
    for part in parts:
        if type(part) is ValueArray:
            items += part.cells()
        else:
            split(part, items)
    return items


@contextmanager
def _or_unsuitable() -> Iterator[None]:
    """Around what only tries a loop, and runs none of its real steps."""
    try:
        yield
    except Abandoned as error:
        raise _UnsuitableError(error.reason) from None
    except UnlikeRowsError:
        raise _UnsuitableError(Reason.UNLIKE_ROWS) from None
    except TraceError as error:
        raise _UnsuitableError(str(error)) from None


def _joined(first: object, rest: object, stack: loops.Stack) -> object:
    """Two stacked results, one after the other."""
    if not stack.count:
        return first
    if (found := structure.opened(first)) and (others := structure.opened(rest)):
        return found[0].holding(
            [_joined(*pair, stack) for pair in zip(found[1], others[1], strict=True)]
        )
    return np.concatenate([first, rest]) if structure.is_array(first) else first


def _truth(x: object) -> object:
    if isinstance(x, bool | np.bool_):
        return x
    return x != 0 if structure.is_number(x) else bool(x)


def _holds(condition: object) -> bool:
    """It leaves no guard."""
    return bool(number_in(condition) if structure.is_number(condition) else condition)
