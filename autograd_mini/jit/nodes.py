"""The nodes that a trace adds to the graph, beside those of the op table.

A *block* is a node that stands for many numbers in a row, so that an array costs no Python object
for each of them. Its detail has their `size`, and `numbers` as they were in the recorded call.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress, takewhile
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autograd_mini.engine import Value, graph
from autograd_mini.engine.op import Op
from autograd_mini.engine.tracing import TraceError


def _no_rule(*_: Any) -> NoReturn:
    raise TraceError("this Value comes from a compiled loop; differentiate it inside that call")


def _ones(*seen: Any) -> list[float]:
    return [1.0] * (len(seen) - 1)


def _none(*seen: Any) -> list[bool]:
    return [False] * (len(seen) - 1)


def _kind(name: str, partials: Any = _ones, taken: Any = None) -> Op:
    """The engine's own pass may run through these, but never through a loop."""
    return Op(name, _no_rule, partials, domain=None, taken=taken)


ARGUMENT = _kind("argument")  # A number or a block that the caller passes.
DATA = _kind("data")  # A block of constants.
MEMORY = _kind("memory")  # A block that lives outside, such as an optimiser's. Detail: `Held`.
GRADIENT = _kind("gradient")  # A Value's .grad as the call found it. Detail: the Value.
GUARD = _kind("guard")  # (x, expected). Detail: whether the sign of a zero and NaN matter.
SWEEP = _kind("sweep")  # (root): a backward pass. Detail: the serial after which it starts.
ADJOINT = _kind("adjoint", taken=_none)  # (base, node, sweep): base + ∂root/∂node.
PACK = _kind("pack")  # (*numbers): a block of them.
PART = _kind("part")  # (block): one number or a run of them. Detail: `Part`.
LOAD = _kind("load")  # (block, index): the number at a traced position.
UPDATE = _kind("update", taken=_none)  # (shared, *columns): a rule for each row. Detail: `Update`.
LOOP = _kind("loop", _no_rule)  # (enabled, *state, *row blocks, *free). Detail: `LoopCall`.


def _choose_taken(index: Any, *column_and_out: Any) -> list[Any]:
    return [False, *[index == k for k in range(len(column_and_out) - 1)]]


# (index, *column): the entry at a traced position. Unlike LOAD, it is an op like any other.
CHOOSE = Op(
    "choose",
    lambda index, *column: column[int(index)],
    lambda *seen: (0.0, *[1.0] * (len(seen) - 2)),
    domain=None,
    taken=_choose_taken,
)


@dataclass(eq=False)
class Block:
    size: int
    numbers: Any = None


@dataclass(eq=False)
class Held(Block):
    memory: Any = None


class Part(NamedTuple):
    offset: int
    block: Block | None = None


@dataclass(eq=False)
class Update(Block):
    """Its numbers are 0, or NaN if a result is not finite, and then each column of results."""

    rule: Callable[..., Sequence[Any]] | None = None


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
    cache: dict[Any, Any] = field(default_factory=dict)

    @property
    def free_blocks(self) -> list[Value]:
        return list(takewhile(block_of, self.free))

    def order(self) -> list[Value]:
        """The nodes that a step makes, in order."""
        given = {*self.bound, *self.free}
        order = graph.topological_order(self.outputs, lambda x: x not in given)
        return [x for x in order if x not in given]


def tables_of(loop: Loop) -> set[Value]:
    """The free blocks that the body only takes entries from or loops over, and so need not copy."""
    if "tables" not in loop.cache:
        tables = set(loop.free_blocks)
        for node in loop.order() if tables else ():
            taken = taken_from(node)
            tables.difference_update(x for i, x in enumerate(node.inputs) if i not in taken)
        loop.cache["tables"] = tables
    return loop.cache["tables"]  # type: ignore[no-any-return]


def taken_from(node: Value) -> list[int]:
    """The positions of the inputs that are such tables to this node."""
    if graph.operation(node) is not LOOP:
        return [0] if graph.operation(node) is LOAD else []
    loop = graph.detail(node).loop
    tables, first = tables_of(loop), len(node.inputs) - len(loop.free)
    rows = range(1 + loop.states, first)
    return [*rows, *[i for i, x in enumerate(loop.free, first) if x in tables]]


class Run(NamedTuple):
    """Number k of row i lies in its block at offset + i·down + k·across."""

    offset: int
    down: int
    across: int


HEADER = 2
PITCH = 16


def pitch(count: int) -> int:
    """The room for one stacked column: whole vectors, so that the last needs no mask."""
    return count + -count % PITCH


class LoopCall(Block):
    """Its numbers are: whether all steps were on known paths, how many were, the last state, the
    total of each number of y, and then the column of each."""

    def __init__(self, loop: Loop, count: int, runs: Sequence[Run]) -> None:
        self.loop, self.count, self.runs = loop, count, tuple(runs)
        self.totals = HEADER + loop.states
        self.columns = self.totals + sum(loop.groups)
        super().__init__(self.columns + sum(loop.groups) * pitch(count))


def block_of(node: Value) -> Block | None:
    if graph.operation(node) not in _MAY_BE_BLOCKS:
        return None
    detail = graph.detail(node)
    return detail.block if isinstance(detail, Part) else detail


_MAY_BE_BLOCKS = frozenset({ARGUMENT, DATA, MEMORY, PACK, PART, UPDATE, LOOP})


def blocks_among(xs: Sequence[Value]) -> list[Value]:
    may_be = map(_MAY_BE_BLOCKS.__contains__, map(graph.operation, xs))
    return [x for x in compress(xs, may_be) if block_of(x)]


def data(numbers: Any, op: Op = DATA) -> Value:
    flat = np.array(numbers, dtype=float, order="C").ravel()
    return graph.made(op, (), 0.0, Block(flat.size, flat))


def pack(items: Sequence[Value]) -> Value:
    return graph.made(PACK, items, 0.0, Block(len(items), np.array([*map(graph.number, items)])))


def item(block: Value, offset: int) -> Value:
    if graph.operation(block) is PACK:
        return block.inputs[offset]
    numbers = block_of(block).numbers  # type: ignore[union-attr]
    number = 0.0 if numbers is None else float(numbers[offset])
    return graph.made(PART, [block], number, Part(offset))


def load(block: Value, index: Value) -> Value:
    numbers = block_of(block).numbers  # type: ignore[union-attr]
    number = 0.0 if numbers is None else float(numbers[int(graph.number(index))])
    return graph.made(LOAD, [block, index], number)


def part(block: Value, offset: int, size: int) -> Value:
    numbers = block_of(block).numbers  # type: ignore[union-attr]
    own = Block(size, None if numbers is None else numbers[offset : offset + size])
    return graph.made(PART, [block], 0.0, Part(offset, own))
