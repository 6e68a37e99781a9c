"""The paths through a loop's body. Each is recorded once, and kept only if it agrees with
Python."""

from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol, Self

from autograd_mini.engine import Value, careful, graph, table, tracing
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.comparing import Comparison, number_in
from autograd_mini.jit.record.numbers import EXACT
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.record.sorts import BOOL, FLOAT, INT, VALUE, Sort, sort_of
from autograd_mini.jit.record.sources import are_exact
from autograd_mini.jit.record.trace import Assumptions, under
from autograd_mini.jit.record.trials import Abandoned, on_trial
from autograd_mini.jit.watch import Watch

MAX_PATHS = 64
# Recording a few rows costs less than compiling again for their paths, up to so many nodes.
_SAMPLES, _SAMPLED_NODES = 12, 4000
_MAY_RAISE = (table.div, table.power, careful.mod, careful.floordiv)
_ADAPTERS = {0.0, "add", "identity", "detach"}
_GOLDEN = 0.6180339887

FlatStep = Callable[[list[Any]], list[object]]
"""From the numbers of (*state, *row) to those of (goes on, *state, *y)."""


class LoopJournal(tracing.Journal, Protocol):
    changes: int
    steps: int

    def for_trial(self) -> Self: ...


@dataclass
class StepPath:
    bound: list[Value]
    guards: list[Value]
    outputs: list[Value]
    order: list[Value]
    """All that it made and needs, in order."""
    made_from: dict[Value, Value]
    """For each Value(x) that it made, the node of x."""
    may_raise: bool
    """Whether it divides Python's own numbers."""

    @property
    def outcomes(self) -> list[float]:
        return [graph.number(guard.inputs[1]) for guard in self.guards]

    @property
    def numbers(self) -> list[float]:
        """Of its outputs, in the step that was recorded."""
        return [graph.number(self.made_from.get(x, x)) for x in self.outputs]

    @property
    def has_loops(self) -> bool:
        return self.weight > len(self.order)

    @property
    def weight(self) -> int:
        made = bisect(self.order, graph.serial(self.bound[0]), key=graph.serial)
        return len(self.order) + _size_of_loops(self.order[made:])


def _logic_in(path: StepPath) -> int:
    """For NumPy's bools, + is `or`."""
    order = graph.topological_order(path.outputs, since=graph.serial(path.bound[0]))
    return sum(graph.operation(x) in (table.either, table.both) for x in order)


def _ingredients(path: StepPath) -> frozenset[object]:
    """What its results are made of, apart from what only adapts a number's type."""
    places = {x: ("bound", i) for i, x in enumerate(path.bound)}
    since = graph.serial(path.bound[0])
    found = Counter[object]()
    for x in graph.topological_order(path.outputs, since=since):
        is_constant, is_outer = graph.operation(x) is table.constant, graph.serial(x) < since
        found[graph.number(x) if is_constant else x if is_outer else places.get(x, x.op)] += 1
    return frozenset(pair for pair in found.items() if pair[0] not in _ADAPTERS)


def _size_of_loops(order: list[Value]) -> int:
    ops = Counter(map(graph.operation, order))
    inner = [(op.loop.order(), n) for op, n in ops.items() if isinstance(op, nodes.LoopOp)]
    return sum(n * (len(body) + _size_of_loops(body)) for body, n in inner)


def spread_over(count: int) -> list[int]:
    """Rows from all over, however few of them are taken. The ends are often special, as 0 is."""
    others = [int(k * _GOLDEN % 1 * count) for k in range(1, 4 * MAX_PATHS)]
    return list(dict.fromkeys([others[0], count - 1, 0, *others]))


def placeholder(number: float | nodes.Floats, *, varies: bool) -> Value:
    return graph.mark(graph.made(nodes.ARGUMENT, (), number), varies=varies, is_numpy=False)


class StepPaths:
    """The known paths through a step, whose first `states` numbers are carried to the next.

    Inside a call that is being recorded, the step closes over stand-ins, so it cannot be run on
    plain numbers. There the whole call is compared with Python's instead.
    """

    def __init__(
        self,
        trace: Recording,
        journal: LoopJournal,
        watch: Watch,
        step: FlatStep,
        sorts: list[Sort],
        states: int,
        narrowest: list[Sort] | None = None,
    ) -> None:
        self.trace, self.journal, self.watch = trace, journal, watch
        self.step, self.sorts, self.states = step, sorts, states
        self.is_inside_a_recording = tracing.current.get() is trace
        self.narrowest = list(narrowest or sorts)
        """A number may be a float in one step and a Value in another. `sorts` are the widest."""
        self.keeps_sorts = self.narrowest[states:] == sorts[states:]
        """Whether a state of the widest sorts is followed by another, on every known path."""
        self.paths: list[StepPath] = []
        self.y_sorts: list[Sort] = []
        self._divides = False
        self._checked_narrow: set[object] = set()
        self._tried: dict[object, tuple[StepPath, list[Sort]]] = {}
        self.restarts = 0
        """How often another sort of state has made the known paths useless."""

    def learn(self, numbers: Sequence[float], expected: Sequence[float] | None = None) -> StepPath:
        """Record one step. `expected` is what Python gave for it, if that is known already."""
        met_with = list(self.sorts)  # If it widens them, Python's step may not be able to.
        path = self._record(numbers)
        case = tuple(path.outcomes), path.weight, *self.narrowest, *self.sorts
        if self.narrowest != self.sorts and case not in self._checked_narrow:
            self._check_narrow(path, numbers)
            self._checked_narrow.add(case)
        if not self.is_inside_a_recording:
            comparison = Comparison()
            comparison.add(expected or self._in_python(numbers, met_with), path.numbers)
            if not comparison.holds(self.trace.is_rounded or met_with != self.sorts, numbers):
                raise Abandoned(Reason.at(Reason.DIFFERS))
        alike = [known for known in self.paths if known.outcomes == path.outcomes]
        if all(known.weight < path.weight for known in alike):  # A loop inside has more paths.
            self.paths = [known for known in self.paths if known.outcomes != path.outcomes]
            self.add(path)
        return path

    def discover(self, numbers: Sequence[float]) -> None:
        """Learn a step that native code has found to be on no known path."""
        self._tried.clear()  # An earlier trial would pass for the new path.
        path = self.learn(numbers)
        if any(path is known for known in self.paths):
            return
        if not path.has_loops:  # Only rounding can have turned it aside.
            raise Abandoned(Reason.at(Reason.LOOP_PATHS))
        self.add(path)  # Its inner loop has other paths than those of the known one.

    def hands_on(self, k: int) -> bool:
        """Whether every path leaves this number of the state as it is."""
        return all(path.outputs[1 + k] is path.bound[1 + k] for path in self.paths)

    def share_no_values(self) -> bool:
        """Whether each other Value of the next state is a new one, that nothing else holds."""
        places = [
            k for k in range(self.states) if self.sorts[k].level == VALUE and not self.hands_on(k)
        ]
        for path in self.paths:
            values, since = [path.outputs[1 + k] for k in places], graph.serial(path.bound[-1])
            if len({x for x in values if graph.serial(x) > since}) < len(values):
                return False
        return True

    def as_they_are(self) -> "StepPaths":
        """A copy, which what is learnt later leaves alone."""
        twin = copy(self)
        twin.paths, twin.sorts = [*self.paths], [*self.sorts]
        return twin

    def add(self, path: StepPath) -> None:
        self.paths.append(path)
        if len(self.paths) > MAX_PATHS:
            raise Abandoned(Reason.at(Reason.LOOP_PATHS))

    def sample(
        self, first: StepPath, row: Callable[[int], list[float]], rows: Iterable[int]
    ) -> None:
        """Try a few more steps, and go on for as long as most of them take new paths.

        These come out of their turn. One that fails is passed over, and met in its turn later.
        """
        path, since = first, next_serial()
        for taken, i in enumerate(rows, 1):
            goes_on, *state = path.numbers[: 1 + self.states]
            is_costly = next_serial() - since + first.weight > _SAMPLED_NODES
            is_enough = is_costly or taken >= (_SAMPLES if path.guards else 2)
            if not goes_on or (is_enough and (not path.guards or 2 * len(self.paths) <= taken)):
                return
            try:
                path = self.learn([*state, *row(i)])
            except Abandoned as error:
                if not 0 < len(self.paths) <= MAX_PATHS or error.reason.endswith(Reason.DIFFERS):
                    raise
                return

    def _in_python(self, numbers: Sequence[float], sorts: list[Sort]) -> list[float]:
        held = [
            graph.mark(Value(x), varies=True, is_numpy=sort.is_numpy)
            if sort.level == VALUE
            else sort.type(x)
            for sort, x in zip(sorts, numbers, strict=True)
        ]
        with on_trial(self.watch), under(None, self.journal.for_trial()):
            return list(map(number_in, self.step(held)))

    def _record(self, numbers: Sequence[float]) -> StepPath:
        path, sorts = self._trial(numbers, self.sorts, guards_division=self._divides)
        states = sorts[: self.states]
        if (met := list(map(Sort.met, self.narrowest, states))) != self.narrowest[: self.states]:
            self.narrowest[: self.states], self.paths = met, []  # Each must be checked on these.
            self.restarts += 1
        joined = list(map(Sort.joined, self.sorts, states))
        if joined != self.sorts[: self.states]:
            # A state that starts as 0 and becomes a Value must be a Value from the start.
            self.sorts[: self.states], self.paths = joined, []
            self.restarts += 1
            return self._record(numbers)
        self.keeps_sorts &= states == joined
        ys = sorts[self.states :]
        self.y_sorts = list(map(Sort.joined, self.y_sorts or ys, ys))
        return path

    def _check_narrow(self, path: StepPath, numbers: Sequence[float]) -> None:
        """One path serves all the steps, so it must not depend on the sorts of their numbers."""
        if self.watch.tests_types:  # Then equal numbers may be chance, so compare the formulas.
            pairs = zip(self.narrowest, numbers, strict=True)
            whole = [x if sort.level >= FLOAT else sort.type(x) * 1.0 for sort, x in pairs]
            both = (
                self._trial(whole, s, guards_division=False) for s in (self.narrowest, self.sorts)
            )
            if len({_ingredients(path) for path, _ in both}) > 1:
                raise Abandoned(Reason.at(Reason.MIXED))
        sorts = [
            Sort(
                max(sort.level, FLOAT if x % 1 else INT if x not in (0, 1) else BOOL), sort.is_numpy
            )
            for sort, x in zip(self.narrowest, numbers, strict=True)
        ]
        narrow, _ = self._trial(numbers, sorts, guards_division=False)
        comparison = Comparison()
        comparison.add(narrow.numbers, path.numbers)
        if not comparison.holds(True, numbers) or _logic_in(narrow) != _logic_in(path):
            raise Abandoned(Reason.at(Reason.MIXED))
        if narrow.may_raise and not self._divides:  # Python's floats raise where Values do not.
            self._divides, self.paths = True, []
            self.restarts += 1
            vars(path).update(vars(self._record(numbers)))

    def _trial(
        self, numbers: Sequence[float], sorts: list[Sort], *, guards_division: bool
    ) -> tuple[StepPath, list[Sort]]:
        """Each is made once: what a wider state has made useless serves as the narrow check."""
        key = array("d", numbers).tobytes(), guards_division, *sorts
        if key not in self._tried:
            self._tried[key] = self._new_trial(numbers, sorts, guards_division)
        return self._tried[key]

    def _new_trial(
        self, numbers: Sequence[float], sorts: list[Sort], guards_division: bool
    ) -> tuple[StepPath, list[Sort]]:
        trace, since, journal = self.trace, next_serial(), self.journal.for_trial()
        bound = [placeholder(x, varies=False) for x in (1.0, *numbers)]
        outer = trace.assumed, trace.active
        trace.assumed, trace.active = Assumptions({}, []), bound[0]
        try:
            with on_trial(self.watch), under(trace, journal):
                results = self.step(list(map(trace.held_as, sorts, bound[1:])))
                if not are_exact(results):
                    is_huge = any(
                        isinstance(x, int) and abs(x) >= EXACT
                        for x in results
                        if not isinstance(x, StandIn)
                    )
                    raise Abandoned(Reason.at(Reason.HUGE if is_huge else Reason.NARROW))
                outputs, may_raise = list(map(lift, results)), bool(trace.assumed.finite)
                for x in graph.topological_order(outputs, since=since) if guards_division else ():
                    if graph.operation(x) in _MAY_RAISE and not trace.assume_finite(x):
                        raise Abandoned(Reason.at(Reason.MIXED))
                trace.guard_the_finite()
                guards = list(trace.assumed.guards.values())
        finally:
            trace.assumed, trace.active = outer
            made_from = self._values_made(since)
        roots = [*outputs, *[guard.inputs[0] for guard in guards], *made_from.values()]
        order = graph.topological_order(roots, since=since)
        path = StepPath(bound, guards, outputs, order, made_from, may_raise)
        return path, list(map(sort_of, results[1:]))

    def _values_made(self, since: int) -> dict[Value, Value]:
        trace, made_from = self.trace, {}
        while trace.versions and graph.serial(value := next(reversed(trace.versions))) > since:
            made_from[value] = trace.versions.pop(value)[0].inputs[0]
            del trace.originals[value]
        return made_from
