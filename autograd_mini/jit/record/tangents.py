"""The forward rule of a loop: its derivative is the same loop, carrying tangents too.

That is a loop like any other, so this rule, and the reverse one in `emit`, apply to it in turn.

It lacks the term that `engine.cones` adds at a cone's tip, since that depends on all that follows,
in later steps too. So if its derivatives will be taken, a step at a tip is on no known path.
"""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from autograd_mini.arrays import moves
from autograd_mini.arrays.flows import Flow, ReverseOnlyError, shape_of
from autograd_mini.arrays.moves import Item, Pack
from autograd_mini.arrays.operands import held, node_of
from autograd_mini.arrays.scalars import Items, written_out
from autograd_mini.arrays.sweeps import Sweep
from autograd_mini.engine import Value, calls, cones, graph, sweeps, table, tracing
from autograd_mini.engine.cones import CONES
from autograd_mini.engine.op import Op
from autograd_mini.engine.sweeps import Arrivals, carry
from autograd_mini.engine.tracing import TraceError
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.record.bodies import placeholder
from autograd_mini.jit.record.native_loops import NativeLoop
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.record.trace import has_no_nan, under

MAX_DIRECTIONS = 64
Arrived = dict[Value, Arrivals]
Slopes = list[dict[int, object]]


def derivatives(
    outputs: Sequence[Value],
    inputs: Sequence[Value],
    *,
    symbolic: bool,
    forward: bool,
    has_loops: bool,
) -> Slopes:
    """As `sweeps.derivatives`, in a graph that may hold loops."""
    plain = partial(sweeps.derivatives, symbolic=symbolic, forward=forward)
    path = sweeps.nodes_between(outputs, inputs) if has_loops else []
    if any(map(_is_loop, path)):
        if not symbolic and not forward and not tracing.current.get():
            return plain(outputs, inputs)
        try:
            sweep = partial(_through_loops, is_last=not symbolic)
            return (
                cones.through_tips(sweep, outputs, inputs) if symbolic else sweep(outputs, inputs)
            )
        except TraceError:
            behind = {*filter(_is_loop, path)}
            copies = written_out(
                path,
                lambda x: x in behind or isinstance(graph.operation(x), nodes.Part | nodes.Load),
                Items(),
            )
            outputs = [copies.get(x, x) for x in outputs]
    return cones.through_tips(plain, outputs, inputs) if symbolic else plain(outputs, inputs)


def _is_loop(node: Value) -> bool:
    return isinstance(graph.operation(node), nodes.LoopOp) and graph.varies(node)


def _through_loops(outputs: Sequence[Value], inputs: Sequence[Value], *, is_last: bool) -> Slopes:
    spans = _spans([nodes.size(x) for x in inputs])
    if spans[-1][1] > MAX_DIRECTIONS:
        raise TraceError("too many inputs to carry a tangent for each")
    arrived: Arrived = {
        x: _live(zip(range(*span), _directions(x), strict=True))
        for x, span in zip(inputs, spans, strict=True)
    }
    order = graph.topological_order(outputs, since=min(map(graph.serial, inputs)))
    checks = _push(order, arrived, now=True, is_last=is_last)
    rows = [dict(_of(arrived, output)) for output in outputs]
    if not all(check == 1 for check in checks):
        raise TraceError("a step is at the tip of a cone")
    if not has_no_nan([lift(x) for row in rows for x in row.values()]):
        raise TraceError("a NaN may come from a branch that was not taken")
    return [
        {
            j: _block(row, output, x, span)
            for j, (x, span) in enumerate(zip(inputs, spans, strict=True))
            if row.keys() & range(*span)
        }
        for output, row in zip(outputs, rows, strict=True)
    ]


def _directions(x: Value) -> list[object]:
    if not nodes.is_block(x):
        return [1.0]
    return [nodes.data(row.reshape(shape_of(x))) for row in np.eye(nodes.size(x))]


def _block(tangents: dict[int, object], output: Value, x: Value, span: tuple[int, int]) -> object:
    """The derivative of one output by one input, each a number or an array."""
    zeros = np.zeros(shape_of(output))[()]
    columns = [held(lift(tangents[d])) if d in tangents else zeros for d in range(*span)]
    if not nodes.is_block(x):
        return columns[0]
    return np.stack(columns, -1).reshape(shape_of(output) + shape_of(x))


def _through_an_array(node: Value, arrived: Arrived) -> Arrivals:
    sources = [x for x in dict.fromkeys(node.inputs) if x in arrived]
    sweep, own = Sweep([node], sources, is_graph=True, is_exact=False), {}
    for d in sorted({d for x in sources for d in arrived[x]}):
        seeds = [(x, Flow(held(lift(arrived[x][d][0])))) for x in sources if d in arrived[x]]
        try:
            totals = sweep.forward(seeds)
        except ReverseOnlyError:
            raise TraceError("an operation has no forward rule") from None
        if node in totals:
            own[d] = node_of(totals[node].dense()), True
    return own


def _push(order: Sequence[Value], arrived: Arrived, *, now: bool, is_last: bool) -> list[Value]:
    """Carry the tangents on. Returns for each loop that might meet a tip whether it met none."""
    checks: list[Value] = []
    used: dict[Value, set[int]] = {}
    for node in order:
        if isinstance(op := graph.operation(node), nodes.INSIDE) and not graph.is_leaf(node):
            used.setdefault(node.inputs[0], set()).add(op.offset)
    results: dict[Value, dict[int, Arrivals]] = {}
    for node in order:
        op, sources = graph.operation(node), node.inputs
        if node in arrived or not graph.varies(node) or not any(x in arrived for x in sources):
            continue
        own: Arrivals = {}
        if isinstance(op, nodes.LoopOp):
            tangents = _Tangents(op, node, arrived, used.get(node, set()), now, is_last)
            results[node] = tangents.results()
            checks += tangents.checks
        elif isinstance(op, nodes.INSIDE) and sources[0] in results:
            own = results[sources[0]].get(op.offset, {})
        elif isinstance(op, Item):
            items = ((d, nodes.item(block, op.offset)) for d, block in _of(arrived, sources[0]))
            own = _live(
                (d, x)
                for d, x in items
                if graph.operation(x) is not table.constant or graph.number(x)
            )
        elif op is nodes.LOAD:
            own = _live((d, nodes.load(block, sources[1])) for d, block in _of(arrived, sources[0]))
        elif isinstance(op, Pack):
            directions = sorted({d for x in sources for d in arrived.get(x, ())})
            own = _live(
                (d, moves.pack([_tangent(arrived, x, d) for x in sources], op.shape))
                for d in directions
            )
        elif op.has_arrays:
            own = _through_an_array(node, arrived)
        else:
            for source, slope, taken in graph.local_derivatives(node, symbolic=True):
                if taken is not False and source in arrived:
                    carry(arrived[source], slope, taken, own)
        if own or isinstance(op, nodes.LoopOp):
            arrived[node] = own
    return checks


def _condition(op: Op, a: object, b: object) -> Value:
    return graph.mark(graph.made(op, (lift(a), lift(b)), 1.0), varies=False, is_numpy=False)


def _is_off_tip(cone: Value, arrived: Arrived) -> Value:
    is_off = _condition(table.not_equal, cone, 0.0)
    if calls.highest_order([cone]) > 2:
        return is_off
    # Second derivatives miss nothing where the inputs stand still, as in a start from rest.
    still = [_condition(table.equal, t, 0.0) for x in cone.inputs for _, t in _of(arrived, x)]
    return _condition(table.either, is_off, _all(still))


def _all(conditions: Sequence[Value]) -> Value:
    return reduce(lambda a, b: _condition(table.both, a, b), conditions)


def _of(arrived: Arrived, node: Value) -> list[tuple[int, Any]]:
    return [(d, amount) for d, (amount, _) in sorted(arrived.get(node, {}).items())]


def _live(pairs: Iterable[tuple[int, Any]]) -> Arrivals:
    return {d: (amount, True) for d, amount in pairs}


def _tangent(arrived: Arrived, node: Value, direction: int) -> Value:
    return lift(arrived.get(node, {}).get(direction, (0.0,))[0])


class _Tangents:
    """The loop of one node's tangents. A *direction* is an input that is differentiated by."""

    def __init__(
        self,
        op: nodes.LoopOp,
        node: Value,
        outside: Arrived,
        used: set[int],
        now: bool,
        is_last: bool,
    ) -> None:
        self.found = op
        self.loop = loop = self.found.loop
        self.outside, self.used, self.now, self.is_last = outside, used, now, is_last
        self.checks: list[Value] = []
        self.enabled, self.initial, self.blocks, self.shared = op.parts(node.inputs)
        self.state, self.row = loop.bound[1 : 1 + loop.states], loop.bound[1 + loop.states :]
        self.next_state, self.y = loop.outputs[2 : 2 + loop.states], loop.outputs[2 + loop.states :]
        self.order = loop.order()
        self.inside: Arrived = {}

    def _seed(self, inner: Value, direction: int) -> Value:
        number = nodes.unknown_numbers(nodes.size(inner)) if nodes.is_block(inner) else 0.0
        new = placeholder(number, varies=True)
        self.inside.setdefault(inner, {})[direction] = new, True
        return new

    def _carried(self) -> list[tuple[int, int]]:
        """Each (number of the state, direction) whose tangent can be other than 0."""
        reach = {x: set(arrivals) for x, arrivals in self.inside.items()}
        carried = [set(self.outside.get(x, ())) for x in self.initial]
        while True:
            reach.update(zip(self.state, carried, strict=True))
            for node in filter(graph.varies, self.order):
                reach[node] = set().union(*[reach.get(x, ()) for x in node.inputs])
            grown = [
                old | reach.get(x, set()) for old, x in zip(carried, self.next_state, strict=True)
            ]
            if grown == carried:
                return [(k, d) for k, directions in enumerate(carried) for d in sorted(directions)]
            carried = grown

    def results(self) -> dict[int, Arrivals]:
        """The tangents of the loop's results, by their offsets."""
        loop, found, outside, inside = self.loop, self.found, self.outside, self.inside
        free = list(zip(loop.free, self.shared, strict=True))
        free += [
            (self._seed(x, d), lift(t)) for x, outer in list(free) for d, t in _of(outside, outer)
        ]
        free.sort(key=lambda pair: not nodes.is_block(pair[0]))
        row, blocks, runs, widths = [*self.row], [*self.blocks], [*found.runs], [*loop.widths]
        for block, run, (a, b) in zip(self.blocks, found.runs, _spans(loop.widths), strict=True):
            for d, tangent in _of(outside, block) if graph.varies(self.row[a]) else ():
                row += [self._seed(x, d) for x in self.row[a:b]]
                blocks.append(tangent)
                runs.append(run)
                widths.append(b - a)
        carried = self._carried()
        state = [*self.state, *[self._seed(self.state[k], d) for k, d in carried]]
        with under(trace := Recording(), None):  # So that the rules choose with `where`.
            checks = _push(self.order, inside, now=False, is_last=self.is_last)
        if trace.assumed.guards:
            raise TraceError("a primitive's rule branches")
        if not self.is_last:
            lengths = [x for x in self.order if graph.operation(x) in CONES and x in inside]
            checks += [_is_off_tip(cone, inside) for cone in lengths]

        pitch = nodes.pitch(found.count)
        groups = [
            (a, b, d)
            for a, b in _spans(loop.groups)
            if self.used & {found.columns + a * pitch, *range(found.totals + a, found.totals + b)}
            for d in sorted({d for y in self.y[a:b] for d in inside.get(y, ())})
        ]
        outputs = [
            _all([loop.outputs[0], *checks]),
            *loop.outputs[1 : 2 + loop.states],
            *[_tangent(inside, self.next_state[k], d) for k, d in carried],
        ]
        outputs += [_tangent(inside, y, d) for a, b, d in groups for y in self.y[a:b]]
        new = nodes.Loop(
            [loop.bound[0], *state, *row], [x for x, _ in free], outputs, len(state), tuple(widths),
            tuple(b - a for a, b, _ in groups), loop.is_while,
        )  # fmt: skip
        initial = [*self.initial, *[_tangent(outside, self.initial[k], d) for k, d in carried]]
        inputs = [self.enabled, *initial, *blocks, *[outer for _, outer in free]]
        made = NativeLoop(new, found.count, runs)
        node = made.node(inputs, None if self.now else nodes.unknown_numbers(made.size))
        if checks:
            self.checks.append(nodes.item(node, 0))
        results: dict[int, Arrivals] = {}
        start = 0

        def note(offset: int, direction: int, tangent: Value) -> None:
            results.setdefault(offset, {})[direction] = tangent, True

        for i, (k, d) in enumerate(carried, nodes.HEADER + loop.states):
            note(nodes.HEADER + k, d, nodes.item(node, i))
        for a, b, d in groups:
            for k in range(b - a):
                note(found.totals + a + k, d, nodes.item(node, made.totals + start + k))
            note(
                found.columns + a * pitch,
                d,
                nodes.part(node, made.columns + start * pitch, (b - a) * pitch),
            )
            start += b - a
        return results


def _spans(sizes: Sequence[int]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate(sizes, initial=0)))
