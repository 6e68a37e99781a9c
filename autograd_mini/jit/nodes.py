"""The nodes that a recording adds to the graph, beside those of the op table.

A *block* is the node of an array. On a tape, its numbers lie side by side in C order.
"""

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, count, takewhile
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from autograd_mini.arrays import moves
from autograd_mini.arrays.flows import Flow, Pick, Primitive, Visit, reshaped, spread
from autograd_mini.arrays.moves import Gather, Item, Move, Pack, Spots
from autograd_mini.arrays.scalars import Items
from autograd_mini.arrays.windows import Window
from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.op import Op
from autograd_mini.engine.state import Memory
from autograd_mini.engine.structure import Shape
from autograd_mini.engine.value import lift

Floats = NDArray[np.float64]


def _no_value(*_: object) -> NoReturn:
    raise NotImplementedError


class OwnOp(Op):
    """One of this module's constants."""

    def __reduce__(self) -> str:
        return self.name.upper().replace(" ", "_")


def _marker(name: str) -> Op:
    """The op of a node that only a tape computes, and that no gradient flows through."""
    return OwnOp(
        name, _no_value, lambda *seen: seen[1:], None, taken=lambda *seen: [False] * len(seen)
    )


ARGUMENT = _marker("argument")  # A number or a block that the caller passes.
GUARD = _marker("guard")  # (x, expected): the path holds only while they are equal.
EXACT_GUARD = _marker("exact guard")  # The same, where the sign of a zero and NaN matter too.
ADJOINT = _marker("adjoint")  # (base, node, sweep): base + ∂root/∂node.


def _choose(index: float, *column: float) -> float:
    return column[int(index)] if 0 <= index < len(column) else column[0]


# (index, *column): the entry at a traced position. Unlike a load, it is an op like any other.
CHOOSE = OwnOp(
    "choose",
    _choose,
    lambda *seen: (0.0, *[1.0] * (len(seen) - 2)),
    domain=None,
    taken=lambda index, *rest: (False, *[index == k for k in range(len(rest) - 1)]),
)


class _Constant(Primitive):
    def pull(self, at: Visit, flow: Flow) -> Iterable[Flow | None]:
        return ()


class MemoryOp(_Constant):
    """(): a block that lives outside the call, such as what an optimiser remembers."""

    name = "memory"

    def __init__(self, memory: Memory) -> None:
        self.memory = memory


class GradientOp(_Constant):
    """(): a Value's .grad as the call found it."""

    name = "gradient"

    def __init__(self, of: Value) -> None:
        self.of = of


class SweepOp(_Constant):
    """(root): a backward pass, through the nodes that were made after the serial `after`."""

    name = "sweep"

    def __init__(self, after: int) -> None:
        self.after = after


class UpdateOp(_Constant):
    """(shared, *columns): a rule for each row.

    Its numbers are 0, or NaN if a result is not finite, and then each column of results.
    """

    name = "update"

    def __init__(self, rule: Callable[..., Sequence[object]]) -> None:
        self.rule = rule


class Part(Move):
    """(block): as many of its numbers, from `offset` on, as fill a shape. It needs no slots."""

    name = "part"

    def __init__(self, offset: int, shape: Shape) -> None:
        super().__init__(shape, (Window.whole(shape)._replace(offset=offset),), (None,))
        self.offset = offset


class Load(Primitive):
    """(block, index): the number at a traced position."""

    name = "load"

    def value(self, block: Floats, index: float) -> float:
        return block.item(int(index))

    def pull(self, at: Visit, flow: Flow) -> list[Flow]:
        return [Flow(flow.amount, flow.live, Spots(at.inputs[1], None))]

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> list[Flow | None]:
        shape, flat = at.batch + at.shapes[0], (*at.batch, math.prod(at.shapes[0]))
        flow = flows[0] and Flow(
            *[x if x is True else reshaped(spread(x, shape), flat) for x in flows[0][:2]]
        )
        return [flow and Gather(-1).carried(flow, flat, at.inputs[1])]

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        """For this position alone. On a branch that was not taken, it may be anything."""
        block, at = node.inputs
        is_inside = (at >= 0) & (at < size(block))
        return pick(block, np.array(int(at.data) if is_inside else 0))

    def __reduce__(self) -> str:
        return "LOAD"


LOAD = Load()
INSIDE = Item | Part
"""The ops whose numbers lie inside their input's."""
SINGLE = Item | Pack | Load
"""Those that go between single numbers and blocks."""


def flow_in(adjoints: Floats) -> Flow | None:
    """In machine code, -0.0 is the adjoint of a number that no taken branch has reached."""
    live = adjoints.view(np.int64) != -(2**63)
    if not live.any():
        return None
    return Flow(adjoints + 0.0 if adjoints.ndim else float(adjoints), True if live.all() else live)


def as_adjoints(flow: Flow) -> Floats:
    """The reverse of `flow_in`."""
    return flow.amount + 0.0 if flow.live is True else np.where(flow.live, flow.amount + 0.0, -0.0)


def each_row(
    at: Visit, flow: Flow, pull: Callable[[Floats], Sequence[Floats | None]]
) -> list[Flow | None]:
    """A rule from the node's adjoints to each input's, or None, all as machine code has them."""
    seeds = spread(as_adjoints(flow), at.batch + at.shape)
    found = [pull(np.asarray(row)) for row in (seeds if at.batch else [seeds])]
    columns = (
        None if column[0] is None else np.array(column if at.batch else column[0])
        for column in zip(*found, strict=True)
    )
    return [None if column is None else flow_in(column) for column in columns]


@dataclass(eq=False)
class Loop:
    """A loop's body as a graph, with all its paths merged.

    `bound` is (is active, *state, *row), and `outputs` (is on a known path, goes on, *state, *y).
    A row is read in runs of `widths` numbers, and y is stacked in groups of `groups` numbers.
    `free` is what all the steps share, blocks first.
    """

    bound: Sequence[Value]
    free: Sequence[Value]
    outputs: Sequence[Value]
    states: int
    widths: tuple[int, ...]
    groups: tuple[int, ...] = ()
    is_while: bool = False
    cache: dict[object, Any] = field(default_factory=dict)

    @property
    def free_blocks(self) -> list[Value]:
        return list(takewhile(is_block, self.free))

    @property
    def runs_vary(self) -> tuple[bool, ...]:
        """For each run of a row, whether the loop's code adds to its adjoints."""
        starts = list(accumulate(self.widths, initial=1 + self.states))
        return tuple(graph.varies(self.bound[i]) for i in starts[:-1])

    def order(self) -> list[Value]:
        """The nodes that a step makes, in order."""
        return graph.topological_order(self.outputs, without=[*self.bound, *self.free])

    def steady_states(self, constant: Iterable[int]) -> set[int]:
        """Of these numbers of the state, which start as constants, those that no Value reaches."""
        states = self.bound[1 : 1 + self.states]
        steady = {states[k]: k for k in constant}
        readers = defaultdict[Value, list[Value]](list)
        for node in filter(graph.varies, self.order()):
            for source in node.inputs:
                readers[source].append(node)
        for output, state in zip(self.outputs[2:], states, strict=False):
            readers[output].append(state)
        reached = [x for x in (*self.bound, *self.free) if graph.varies(x) and x not in steady]
        while reached:
            steady.pop(x := reached.pop(), None)
            reached += readers.pop(x, ())
        return set(steady.values())

    def tables(self) -> set[Value]:
        """The free blocks that the body only takes entries from or loops over, so need not copy."""
        if "tables" not in self.cache:
            tables = set(self.free_blocks)
            for node in self.order() if tables else ():
                taken = taken_from(node)
                tables.difference_update(x for i, x in enumerate(node.inputs) if i not in taken)
            self.cache["tables"] = tables
        return self.cache["tables"]  # type: ignore[no-any-return]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"cache": {}}


def taken_from(node: Value) -> list[int]:
    """The positions of the inputs that are such tables to this node."""
    op = graph.operation(node)
    if not isinstance(op, LoopOp):
        return [0] if op is LOAD else []
    tables, first = op.loop.tables(), len(node.inputs) - len(op.loop.free)
    rows = range(1 + op.loop.states, first)
    return [*rows, *[i for i, x in enumerate(op.loop.free, first) if x in tables]]


class Run(NamedTuple):
    """Number k of row i lies in its block at offset + i·down + k·across."""

    offset: int
    down: int
    across: int

    @property
    def strides(self) -> tuple[int, int | None]:
        """`down` and `across`, but not the length of a column, so that code serves any length."""
        return self.down, None if self.down == 1 else self.across


IS_KNOWN, STEPS, HEADER = range(3)  # The first numbers of a loop's node.
PITCH = 16


def pitch(count: int) -> int:
    """The room for one stacked column: whole vectors, so that the last needs no mask."""
    return count + -count % PITCH


class LoopOp(Primitive):
    """(enabled, *state, *row blocks, *free): `count` steps of a loop.

    Its numbers are: whether all steps were on known paths, how many were, the last state, the total
    of each number of y, and then the column of each.
    """

    name, is_light = "loop", False

    def __init__(self, loop: Loop, count: int, runs: Sequence[Run]) -> None:
        self.loop, self.count, self.runs = loop, count, tuple(runs)
        self.totals = HEADER + loop.states
        self.columns = self.totals + sum(loop.groups)
        self.size = self.columns + sum(loop.groups) * pitch(count)

    def parts(
        self, inputs: Sequence[object]
    ) -> tuple[Any, Sequence[Any], Sequence[Any], Sequence[Any]]:
        """(enabled, state, row blocks, free), of its inputs or of what stands for them."""
        rows = 1 + self.loop.states
        free = rows + len(self.runs)
        return inputs[0], inputs[1:rows], inputs[rows:free], inputs[free:]

    def formula(self) -> Op:
        return self

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        """Step by step, for what its native rules cannot do."""
        loop, zero, one, items = self.loop, lift(0.0), lift(1.0), Items()
        goes_on, state, blocks, free = self.parts(node.inputs)
        order, ys = loop.order(), []
        for i in count() if loop.is_while else range(self.count):
            if goes_on == 0 if loop.is_while else not graph.number(goes_on):
                break
            row = [
                x
                for block, run, width in zip(blocks, self.runs, loop.widths, strict=True)
                for x in pick(block, run.offset + i * run.down + np.arange(width) * run.across)
            ]
            own = dict(zip([*loop.bound, *loop.free], [one, *state, *row, *free], strict=True))
            for x in order:
                own[x] = _applied(x, [own[source] for source in x.inputs], items)
            is_known, goes_on, *results = (own[x] for x in loop.outputs)
            if not graph.number(is_known):
                break
            state = results[: loop.states]
            ys.append(results[loop.states :])
        columns = list(zip(*ys, strict=True)) or [()] * sum(loop.groups)
        padding = [zero] * (pitch(self.count) - len(ys)) if columns else []
        totals = [table.total(zero, *column) for column in columns]
        stacked = [y for column in columns for y in (*column, *padding)]
        return [one, lift(len(ys)), *state, *totals, *stacked]


def _applied(node: Value, inputs: list[Value], items: Items) -> Value:
    """A node of a loop's body, for one step."""
    op = graph.operation(node)
    if not inputs:
        return node
    if not isinstance(op, Primitive):
        return graph.made(op, inputs, op.value(*map(graph.number, inputs)))
    found = op.scalars(graph.made(op, inputs, graph.number(node)), items.pick) or inputs
    return moves.pack(found) if is_block(node) else found[0]


is_block = graph.is_array


def size(node: Value) -> int:
    return getattr(graph.number(node), "size", 1)


def unknown_numbers(count: int) -> Floats:
    """For a block in a loop's body, whose numbers differ from step to step."""
    return np.broadcast_to(0.0, count)


def data(numbers: ArrayLike, op: Op = moves.CONSTANT) -> Value:
    return graph.made(op, (), np.array(numbers, dtype=float, order="K"))


def pack(items: Sequence[Value]) -> Value:
    return graph.made(Pack((len(items),)), items, np.array([*map(graph.number, items)], float))


item = moves.item


def load(block: Value, index: Value) -> Value:
    return graph.made(
        LOAD, [block, index], float(graph.number(block).item(int(graph.number(index))))
    )


def part(block: Value, offset: int, count: int) -> Value:
    op = Part(offset, (count,))
    op.is_light = False  # A loop's rules know its results by these parts.
    return graph.made(op, [block], graph.number(block)[offset : offset + count])


def floats_at(address: int, count: int) -> Floats:
    """A view of memory that something else keeps alive."""
    return np.asarray((ctypes.c_double * count).from_address(address))


def aligned(size: int) -> Floats:
    """Zeros that start a cache line."""
    spare = np.zeros(size + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + size]
