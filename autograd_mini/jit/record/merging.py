"""Merging the paths through a loop's body into one graph, which chooses among them with `where`."""

from bisect import bisect
from collections.abc import Container, Sequence
from functools import reduce
from itertools import compress, filterfalse, groupby
from typing import NamedTuple

from autograd_mini.arrays.moves import Item
from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.op import Op
from autograd_mini.engine.value import leaf, lift
from autograd_mini.jit import nodes
from autograd_mini.jit.llvm.symbols import POWERS
from autograd_mini.jit.record.bodies import StepPath, StepPaths, placeholder
from autograd_mini.jit.record.sorts import VALUE
from autograd_mini.jit.tape.listing import identity_of

_CUTS = frozenset({table.detach, *table.CONDITIONS})
# Code is quicker for knowing these. Other constants are a loop's inputs, so that its code serves
# again when they change.
_BUILT_IN = frozenset(x.hex() for x in (*POWERS, 8.0))


def enabling(active: Value, conditions: Sequence[Value]) -> Value:
    """Whether a loop is to run: if its row is a real one, and the conditions hold."""
    rest = reduce(lambda a, b: graph.made(table.both, (a, b), 1.0), conditions, lift(1.0))
    return graph.mark(graph.made(table.both, (active, rest), 1.0), varies=False, is_numpy=False)


def merged(
    known: StepPaths,
    enabled: Value | None,
    widths: tuple[int, ...],
    groups: tuple[int, ...],
    is_while: bool = False,
) -> nodes.Loop:
    """The loop whose body runs every path, and keeps the results of the one that holds.

    Given the loop's `enabling`, what is the same at every step is hoisted out of it.
    """
    paths = sorted(known.paths, key=lambda path: path.outcomes)
    varies = [False, *[sort.level == VALUE for sort in known.sorts]]
    numbers = map(graph.number, paths[0].bound)
    bound = [placeholder(x, varies=v) for x, v in zip(numbers, varies, strict=True)]
    merger = _Merger(bound, known.trace.since, enabled)
    outputs = merger.chosen([merger.copy(path) for path in paths], 0)
    return nodes.Loop(bound, merger.free(outputs), outputs, known.states, widths, groups, is_while)


class _Decision(NamedTuple):
    node: Value
    outcome: float


class _Copy(NamedTuple):
    decisions: list[_Decision]
    outputs: list[Value]


class _Merger:
    """Copies paths into one graph, in which what they have in common is computed once.

    What depends on no bound number is left outside, and so is hoisted out of the loop.
    """

    def __init__(self, bound: list[Value], since: int, enabled: Value | None) -> None:
        self.bound, self.since, self.enabled = bound, since, enabled
        self.inside = set(bound)
        self._constants: dict[str, Value] = {}
        self._known: dict[object, Value] = {}

    def free(self, outputs: Sequence[Value]) -> list[Value]:
        """Blocks first; then Values in their own order, which keeps a matrix's weights together;
        then plain numbers as they are read, which is alike for constants and for stand-ins."""
        order = graph.topological_order(outputs, self.inside.__contains__)
        constants = self._constants.items()
        own = self.inside | {x for text, x in constants if text in _BUILT_IN or not self.enabled}
        outside = list(filterfalse(own.__contains__, order))
        blocks = [x for x in outside if type(graph.number(x)) is not float and nodes.is_block(x)]
        varying = list(compress(outside, graph.each_varies(outside)))
        if self.enabled is not None:
            varying.sort(key=_place)
        if not blocks and len(varying) == len(outside):
            return varying
        read = [x for node in order if node in self.inside for x in node.inputs if x not in own]
        return list(dict.fromkeys([*blocks, *varying, *read, *outside]))

    def constant(self, number: float) -> Value:
        if number.hex() not in self._constants:  # Hex tells 0.0 from -0.0.
            self._constants[number.hex()] = leaf(table.constant, number)
        return self._constants[number.hex()]

    def node(self, op: Op, inputs: Sequence[Value], like: Value | None = None) -> Value:
        """`like` is the node of a path that this is a copy of."""
        key = identity_of(like) if like is not None and op.has_arrays else op, *map(id, inputs)
        if key not in self._known:
            if isinstance(op, nodes.LoopOp) and self.enabled is not None:
                inputs = self._hoisted(self.enabled, *inputs) or inputs
            number = 0.0 if like is None else graph.number(like)
            new = self._known[key] = graph.made(op, inputs, number)
            if op in _CUTS or (op.has_arrays and like is not None and not graph.varies(like)):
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

    def copy(self, path: StepPath) -> _Copy:
        new = dict(zip(path.bound, self.bound, strict=True))
        start = graph.serial(path.bound[0])

        def copies(xs: Sequence[Value]) -> list[Value]:
            return list(map(new.get, xs, xs))

        # What is older than the recording, such as a model's weights, stays as it is.
        for x in path.order[bisect(path.order, self.since, key=graph.serial) :]:
            op, is_own = graph.operation(x), graph.serial(x) > start
            if x in new or self._is_shared_item(x, new):
                continue
            if x in path.made_from:
                new[x] = self.node(table.detach, copies([path.made_from[x]]), x)
            elif is_own and not graph.is_leaf(x):
                new[x] = self.node(op, copies(x.inputs), x)
            elif op is table.constant or (is_own and not op.has_arrays):
                new[x] = self.constant(graph.number(x))
        guarded = copies([guard.inputs[0] for guard in path.guards])
        return _Copy(list(map(_Decision, guarded, path.outcomes)), copies(path.outputs))

    def _is_shared_item(self, x: Value, copied: Container[Value]) -> bool:
        """All paths hold one node for a number of an outer array, whichever asked for it first."""
        is_item = type(graph.operation(x)) is Item
        return is_item and self.enabled is not None and x.inputs[0] not in copied

    def where(self, condition: Value, a: Value, b: Value) -> Value:
        return a if a is b else self.node(table.where, [condition, a, b])

    def chosen(self, paths: list[_Copy], depth: int) -> list[Value]:
        """(is on one of these paths, *outputs), given that their first decisions all hold."""
        if len(paths[0].decisions) == depth:
            return [self.constant(1.0), *paths[0].outputs]
        branches = []
        for _, group in groupby(paths, lambda path: _key(path.decisions[depth])):
            alike = list(group)
            branches.append((alike[0].decisions[depth], self.chosen(alike, depth + 1)))
        (last, results), *others = reversed(branches)
        if len(others) == 1 and graph.operation(last.node) in table.CONDITIONS:
            [(other, otherwise)] = others
            if other.node is last.node:
                return [
                    self.where(last.node, *pair) for pair in zip(results, otherwise, strict=True)
                ]
        results = [self._holds(last, results[0]), *results[1:]]
        for decision, own in others:
            holds = self._holds(decision, own[0])
            results = [self.where(holds, a, b) for a, b in zip(own, results, strict=True)]
        return results

    def _holds(self, decision: _Decision, rest: Value) -> Value:
        holds = decision.node
        if decision.outcome != 1 or graph.operation(holds) not in table.CONDITIONS:
            holds = self.node(table.equal, [holds, self.constant(decision.outcome)])
        return holds if rest is self.constant(1.0) else self.node(table.both, [holds, rest])


def _place(x: Value) -> tuple[int, int]:
    """An array's numbers go in its own order, and not in that in which they were first read."""
    op = graph.operation(x)
    return (graph.serial(x.inputs[0]), op.offset) if type(op) is Item else (graph.serial(x), 0)


def _key(decision: _Decision) -> tuple[int, float]:
    return id(decision.node), decision.outcome
