"""The nodes that a recording adds to the graph, beside those of the op table.

A *block* is a node whose number is a flat array, so that many numbers cost one Python object.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from autograd_mini.engine import Value, graph
from autograd_mini.engine.op import ArrayOp, Op
from autograd_mini.engine.state import Memory

Floats = NDArray[np.float64]
Adjoints = dict[Value, Any]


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
DATA = _marker("data")  # A block of constants.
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


class _Constant(ArrayOp):
    def pull(self, node: Value, upstream: Any, adjoint: Adjoints) -> None:
        """No gradient flows through it."""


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

    def __init__(self, rule: Callable[..., Sequence[Any]]) -> None:
        self.rule = rule


class PackOp(OwnOp, ArrayOp):
    """(*numbers): a block of them."""

    name = "pack"

    def pull(self, node: Value, upstream: Floats, adjoint: Adjoints) -> None:
        pass_on(node.inputs, upstream, adjoint)


class PartOp(ArrayOp):
    """(block): its number at `offset`, or as many from there as the node holds."""

    name = "part"

    def __init__(self, offset: int) -> None:
        self.offset = offset

    def pull(self, node: Value, upstream: Any, adjoint: Adjoints) -> None:
        amount = upstream if is_block(node) else upstream + 0.0
        adjoints_of(node.inputs[0], adjoint)[self.offset : self.offset + size(node)] += amount


class LoadOp(OwnOp, ArrayOp):
    """(block, index): the number at a traced position."""

    name = "load"

    def pull(self, node: Value, upstream: float, adjoint: Adjoints) -> None:
        adjoints_of(node.inputs[0], adjoint)[int(graph.recorded(node)[1])] += upstream + 0.0


PACK, LOAD = PackOp(), LoadOp()


def adjoints_of(block: Value, adjoint: Adjoints) -> Floats:
    """As in machine code, -0.0 is the adjoint of a number that no taken branch has reached."""
    if adjoint[block] is graph.UNREACHED:
        adjoint[block] = np.full(size(block), -0.0)
    return adjoint[block]  # type: ignore[no-any-return]


def pass_on(sources: Sequence[Value], amounts: Floats, adjoint: Adjoints) -> None:
    """Add to the adjoints of single numbers."""
    is_reached = (amounts != 0) | ~np.signbit(amounts)
    for source, amount, reached in zip(sources, amounts.tolist(), is_reached.tolist(), strict=True):
        if reached:
            adjoint[source] += amount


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

    def order(self) -> list[Value]:
        """The nodes that a step makes, in order."""
        given = {*self.bound, *self.free}
        order = graph.topological_order(self.outputs, lambda x: x not in given)
        return [x for x in order if x not in given]

    def tables(self) -> set[Value]:
        """The free blocks that the body only takes entries from or loops over, so need not copy."""
        if "tables" not in self.cache:
            tables = set(self.free_blocks)
            for node in self.order() if tables else ():
                taken = taken_from(node)
                tables.difference_update(x for i, x in enumerate(node.inputs) if i not in taken)
            self.cache["tables"] = tables
        return self.cache["tables"]  # type: ignore[no-any-return]

    def __getstate__(self) -> dict[str, Any]:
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


IS_KNOWN, STEPS, HEADER = range(3)  # The first numbers of a loop's node.
PITCH = 16


def pitch(count: int) -> int:
    """The room for one stacked column: whole vectors, so that the last needs no mask."""
    return count + -count % PITCH


class LoopOp(ArrayOp):
    """(enabled, *state, *row blocks, *free): `count` steps of a loop.

    Its numbers are: whether all steps were on known paths, how many were, the last state, the total
    of each number of y, and then the column of each.
    """

    name = "loop"

    def __init__(self, loop: Loop, count: int, runs: Sequence[Run]) -> None:
        self.loop, self.count, self.runs = loop, count, tuple(runs)
        self.totals = HEADER + loop.states
        self.columns = self.totals + sum(loop.groups)
        self.size = self.columns + sum(loop.groups) * pitch(count)

    def parts(
        self, inputs: Sequence[Any]
    ) -> tuple[Any, Sequence[Any], Sequence[Any], Sequence[Any]]:
        """(enabled, state, row blocks, free), of its inputs or of what stands for them."""
        rows = 1 + self.loop.states
        free = rows + len(self.runs)
        return inputs[0], inputs[1:rows], inputs[rows:free], inputs[free:]


def is_block(node: Value) -> bool:
    return type(graph.number(node)) is np.ndarray


def size(node: Value) -> int:
    return len(graph.number(node)) if is_block(node) else 1


def unknown_numbers(count: int) -> Floats:
    """For a block in a loop's body, whose numbers differ from step to step."""
    return np.broadcast_to(0.0, count)


def data(numbers: Any, op: Op = DATA) -> Value:
    return graph.made(op, (), np.array(numbers, dtype=float, order="C").ravel())


def pack(items: Sequence[Value]) -> Value:
    return graph.made(PACK, items, np.array([*map(graph.number, items)], float))


def item(block: Value, offset: int) -> Value:
    if graph.operation(block) is PACK:
        return block.inputs[offset]
    return graph.made(PartOp(offset), [block], float(graph.number(block)[offset]))


def load(block: Value, index: Value) -> Value:
    return graph.made(LOAD, [block, index], float(graph.number(block)[int(graph.number(index))]))


def part(block: Value, offset: int, count: int) -> Value:
    return graph.made(PartOp(offset), [block], graph.number(block)[offset : offset + count])
