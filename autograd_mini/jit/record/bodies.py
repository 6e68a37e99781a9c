"""A loop's body: each path through it recorded once, and all merged into one graph."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import filterfalse, groupby
from typing import Any

from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.op import Op
from autograd_mini.engine.value import leaf, lift, next_serial
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.effects import Effects
from autograd_mini.jit.record.sorts import VALUE, Sort, sort_of
from autograd_mini.jit.record.sources import are_exact
from autograd_mini.jit.record.trace import Abandoned
from autograd_mini.jit.tape.listing import digest_of

MAX_PATHS = 64
_SAMPLES = 12  # Recording a row in Python costs far less than compiling again for its path.
_LARGE_PATH = 5000
_GOLDEN = 0.6180339887
# From the numbers of (*state, *row) to those of (goes on, *state, *y).
Step = Callable[[list[Any]], list[Any]]
_CUTS = frozenset({table.detach, *table.CONDITIONS})


@dataclass
class Path:
    bound: list[Value]
    guards: list[Value]
    outputs: list[Value]
    order: list[Value]
    """All that it made and needs, in order."""
    made_from: dict[Value, Value]
    """For each Value(x) that it made, the node of x."""

    @property
    def outcomes(self) -> list[float]:
        return [graph.number(guard.inputs[1]) for guard in self.guards]

    @property
    def weight(self) -> int:
        return len(self.order) + sum(map(_size_of_loop, self.order))


def _size_of_loop(node: Value) -> int:
    if graph.operation(node) is not nodes.LOOP:
        return 0
    order = graph.detail(node).loop.order()
    return len(order) + sum(map(_size_of_loop, order))


def _spread_over(count: int) -> list[int]:
    """Rows from all over, however few of them are taken."""
    others = [int(k * _GOLDEN % 1 * count) for k in range(4 * MAX_PATHS)]
    return list(dict.fromkeys([0, count - 1, *others]))


def enabling(active: Value, conditions: Sequence[Value]) -> Value:
    """Whether a loop is to run: if its row is a real one, and the conditions hold."""
    rest = reduce(lambda a, b: graph.made(table.both, (a, b), 1.0), conditions, lift(1.0))
    return graph.mark(graph.made(table.both, (active, rest), 1.0), varies=False, is_numpy=False)


def placeholder(number: float, *, varies: bool, block: nodes.Block | None = None) -> Value:
    return graph.mark(graph.made(nodes.ARGUMENT, (), number, block), varies=varies, is_numpy=False)


class Paths:
    """The known paths through a step, whose first `states` numbers are carried to the next."""

    def __init__(self, trace: Effects, step: Step, sorts: list[Sort], states: int) -> None:
        self.trace, self.step, self.sorts, self.states = trace, step, sorts, states
        self.since = next_serial()
        self.paths: list[Path] = []
        self.y_sorts: list[Sort] = []
        self._tries = 0

    def sample(self, state: list[float], row: Callable[[int], list[float]], count: int) -> None:
        """Record a few of `count` steps, and more for as long as most of them take new paths."""
        for taken, i in enumerate(range(count) if state else _spread_over(count), 1):
            path = self._record([*state, *row(i)])
            if all(known.outcomes != path.outcomes for known in self.paths):
                self.paths.append(path)
            if len(self.paths) > MAX_PATHS:
                raise Abandoned(Reason.at(Reason.LOOP_PATHS), may_unroll=True)
            goes_on, *state = map(graph.number, path.outputs[: 1 + len(state)])
            has_loop = any(graph.operation(x) is nodes.LOOP for x in path.order)
            is_enough = taken >= (2 if len(path.order) > _LARGE_PATH else _SAMPLES)
            is_quiet = is_enough and 2 * len(self.paths) <= taken
            if is_quiet or has_loop or not goes_on or not path.guards:
                return

    def discover(self, numbers: Sequence[float]) -> None:
        """Record a step that native code has found to be on no known path."""
        self._tries += 1
        if self._tries > MAX_PATHS:
            raise Abandoned(Reason.at(Reason.LOOP_PATHS), may_unroll=True)
        path = self._record(numbers)
        # With the same outcomes, it is a loop inside that has more paths than it had.
        self.paths = [
            known
            for known in self.paths
            if known.outcomes != path.outcomes or known.weight >= path.weight
        ]
        self.paths.append(path)

    def _record(self, numbers: Sequence[float]) -> Path:
        trace, since = self.trace, next_serial()
        bound = [placeholder(x, varies=False) for x in (1.0, *numbers)]
        held = list(map(trace.held_as, self.sorts, bound[1:]))
        outer = trace.guards, trace.active
        trace.guards, trace.active = {}, bound[0]
        try:
            results = self.step(held)
            guards = list(trace.guards.values())
        finally:
            trace.guards, trace.active = outer
        made_from = {}
        while trace.versions and graph.serial(value := next(reversed(trace.versions))) > since:
            made_from[value] = trace.versions.pop(value)[0].inputs[0]
            del trace.originals[value]
        if any(map(graph.detail, guards)) or not are_exact(results):
            raise Abandoned(Reason.at(Reason.NEEDS_FLOAT), may_unroll=True)

        sorts = list(map(sort_of, results[1:]))
        joined = list(map(Sort.joined, self.sorts, sorts[: self.states]))
        if joined != self.sorts[: self.states]:
            # A state that starts as 0 and becomes a Value must be a Value from the start.
            self.sorts[: self.states], self.paths = joined, []
            return self._record(numbers)
        ys = sorts[self.states :]
        self.y_sorts = list(map(Sort.joined, self.y_sorts or ys, ys))
        outputs = list(map(lift, results))
        roots = [*outputs, *[guard.inputs[0] for guard in guards], *made_from.values()]
        order = graph.topological_order(roots, since=since)
        return Path(bound, guards, outputs, order, made_from)

    def merged(self, enabled: Value | None = None, **shape: Any) -> nodes.Loop:
        """The loop whose body runs every path, and keeps the results of the one that holds.

        Given the loop's `enabling`, what is the same at every step is hoisted out of it.
        """
        paths = sorted(self.paths, key=lambda path: path.outcomes)
        varies = [False, *[sort.level == VALUE for sort in self.sorts]]
        numbers = map(graph.number, paths[0].bound)
        bound = [placeholder(x, varies=v) for x, v in zip(numbers, varies, strict=True)]
        merger = _Merger(bound, self.trace.since, enabled)
        outputs = merger.chosen([merger.copy(path) for path in paths], 0)
        order = graph.topological_order(outputs, merger.inside.__contains__)
        own = {*merger.inside, *merger.constants.values()}
        free = [x for x in order if x not in own]
        blocks = dict.fromkeys(nodes.blocks_among(free))
        free = [*blocks, *filterfalse(blocks.__contains__, free)] if blocks else free
        return nodes.Loop(bound, free, outputs, self.states, **shape)


Copy = tuple[list[tuple[Value, float]], list[Value]]
"""A path's guards as (node, expected), and its outputs."""


class _Merger:
    """Copies paths into one graph, in which what they have in common is computed once.

    What depends on no bound number is left outside, and so is hoisted out of the loop.
    """

    def __init__(self, bound: list[Value], since: int, enabled: Value | None) -> None:
        self.bound, self.since, self.enabled = bound, since, enabled
        self.inside = set(bound)
        self.constants: dict[str, Value] = {}
        self._known: dict[Any, Value] = {}

    def constant(self, number: float) -> Value:
        if number.hex() not in self.constants:  # Hex tells 0.0 from -0.0.
            self.constants[number.hex()] = leaf(table.constant, number)
        return self.constants[number.hex()]

    def node(self, op: Op, inputs: Sequence[Value], like: Value | None = None) -> Value:
        detail = graph.detail(like) if like is not None and op in _DETAILED else None
        key = op, _key(op, detail), *map(id, inputs)
        if key not in self._known:
            if op is nodes.LOOP and self.enabled is not None:
                inputs = self._hoisted(self.enabled, *inputs) or inputs
            number = 0.0 if like is None else graph.number(like)
            new = self._known[key] = graph.made(op, inputs, number, detail)
            is_plain = op is nodes.PART and not graph.varies(like)  # type: ignore[arg-type]
            if op in _CUTS or is_plain:
                graph.mark(new, varies=False, is_numpy=False)
            if like is None or self.enabled is None or not self.inside.isdisjoint(inputs):
                self.inside.add(new)
        return self._known[key]

    def _hoisted(self, outer: Value, inner: Value, *others: Value) -> list[Value] | None:
        """The inputs of an inner loop that can run once, before the outer one."""
        (active, before), (_, conditions) = outer.inputs, inner.inputs
        if self.inside.isdisjoint([conditions, *others]):
            return [enabling(active, [before, conditions]), *others]
        return None

    def copy(self, path: Path) -> Copy:
        new = dict(zip(path.bound, self.bound, strict=True))
        start = graph.serial(path.bound[0])

        def copies(xs: Sequence[Value]) -> list[Value]:
            return list(map(new.get, xs, xs))

        # What is older than the trace, such as a model's weights, stays as it is.
        for x in path.order[bisect(path.order, self.since, key=graph.serial) :]:
            op, is_own = graph.operation(x), graph.serial(x) > start
            if x in new:
                continue
            if x in path.made_from:
                new[x] = self.node(table.detach, copies([path.made_from[x]]), x)
            elif is_own and not graph.is_leaf(x):
                new[x] = self.node(op, copies(x.inputs), x)
            elif op is table.constant or (is_own and op not in (nodes.DATA, nodes.GRADIENT)):
                new[x] = self.constant(graph.number(x))
        guarded = copies([guard.inputs[0] for guard in path.guards])
        return list(zip(guarded, path.outcomes, strict=True)), copies(path.outputs)

    def where(self, condition: Value, a: Value, b: Value) -> Value:
        return a if a is b else self.node(table.where, [condition, a, b])

    def chosen(self, paths: list[Copy], depth: int) -> list[Value]:
        """(is on one of these paths, *outputs), given that their first guards all hold."""
        if len(paths[0][0]) == depth:
            return [self.constant(1.0), *paths[0][1]]
        branches = []
        for _, group in groupby(paths, lambda path: (id(path[0][depth][0]), path[0][depth][1])):
            alike = list(group)
            branches.append((*alike[0][0][depth], self.chosen(alike, depth + 1)))
        (node, outcome, results), *others = reversed(branches)
        is_two_way = graph.operation(node) in table.CONDITIONS and len(others) == 1
        if is_two_way and others[0][0] is node:
            return [self.where(node, a, b) for a, b in zip(results, others[0][2], strict=True)]
        results = [self._holds(node, outcome, results[0]), *results[1:]]
        for node, outcome, own in others:
            holds = self._holds(node, outcome, own[0])
            results = [self.where(holds, a, b) for a, b in zip(own, results, strict=True)]
        return results

    def _holds(self, node: Value, outcome: float, rest: Value) -> Value:
        holds = self.node(table.equal, [node, self.constant(outcome)])
        return holds if rest is self.constant(1.0) else self.node(table.both, [holds, rest])


_DETAILED = frozenset({nodes.PACK, nodes.PART, nodes.LOOP})


def _key(op: Op, detail: Any) -> Any:
    if op is nodes.LOOP:
        return digest_of(detail.loop), detail.count, detail.runs
    return (detail.offset, detail.block and detail.block.size) if op is nodes.PART else None
