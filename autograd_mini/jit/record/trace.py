"""`Guarded`: the part of a trace that hands out stand-ins, and notes what was decided on them."""

import gc
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, table, tracing
from autograd_mini.engine.op import Op
from autograd_mini.engine.value import leaf, lift, next_serial
from autograd_mini.jit import frames, nodes
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.numbers import Number
from autograd_mini.jit.record.sorts import VALUE, Sort

MAX_OPERATIONS = 10_000_000
_LOCATED_GUARDS = 8


class Abandoned(BaseException):  # So that no `except Exception` in the traced function hides it.
    """The traced call cannot go on. What it did is undone, and the function runs in Python."""

    def __init__(self, reason: str, *, may_unroll: bool = False, may_settle: bool = False) -> None:
        """The flags say which options of a `Recording` might help the next trace."""
        self.reason, self.may_unroll, self.may_settle = reason, may_unroll, may_settle
        self.caught: frozenset[Any] = frozenset()
        """Where the function caught errors that may be the trace's."""


@contextmanager
def under(trace: Any) -> Iterator[None]:
    token = tracing.current.set(trace)
    try:
        yield
    finally:
        tracing.current.reset(token)


@contextmanager
def collector_paused() -> Iterator[None]:
    """A graph has no cycles, yet looking for them takes most of the time of recording it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def freed_in_pieces() -> Iterator[list[Value]]:
    """A list for a graph's nodes, oldest first. To free them all at once would hold up Ctrl-C."""
    nodes: list[Value] = []
    yield nodes
    while nodes:
        del nodes[-10_000:]


class Guarded:
    def __init__(self) -> None:
        self.since = next_serial()
        self.guards: dict[Value, Value] = {}
        """For each node whose number steered the call, the guard on it."""
        self.reason: str | None = None
        """Why the trace cannot be reused."""
        self.is_on = True
        self.uses_methods = self.has_made_text = self.has_loops = self.has_rows = False
        self.guarded_at: str | None = None
        self.settled_at: str | None = None
        """The lines of an early guard, and of the first on a float that is not whole."""
        self.active: Value | None = None
        """While a loop's body is recorded apart from the call: whether its row is a real one."""
        self._data: dict[bytes, Value] = {}

    def drop(self, reason: str) -> None:
        reason = Reason.at(reason)
        if self.active is not None:
            raise Abandoned(reason, may_unroll=True)
        self.reason = self.reason or reason

    def check_size(self, more: int = 0) -> None:
        """Past the limit, the rest of the call runs on plain numbers."""
        if next_serial() + more - self.since > MAX_OPERATIONS:
            reason = Reason.too_large(MAX_OPERATIONS)
            if self.has_loops or more:
                raise Abandoned(Reason.at(reason))
            self.drop(reason)
            self.is_on = False
            tracing.current.set(None)

    def guard(self, node: Value, *, is_exact: bool) -> None:
        if self.is_on and node not in self.guards:
            if is_exact and not self.settled_at and graph.number(node) % 1:
                self.settled_at = frames.where()
            if len(self.guards) < _LOCATED_GUARDS:
                self.guarded_at = frames.where() or self.guarded_at
            expected = leaf(table.constant, graph.number(node))
            self.guards[node] = graph.made(nodes.GUARD, (node, expected), 0.0, is_exact)

    def stand_in(self, node: Value, plain: Any) -> Any:
        """The stand-in for a plain number, whose origin is this new node."""
        if graph.serial(node) - self.since > MAX_OPERATIONS and self.is_on:
            self.check_size()
        if not self.is_on:
            return plain
        graph.set_number(node, float(plain))
        graph.mark(node, varies=False, is_numpy=isinstance(plain, np.generic))
        return Number(self, node, plain)

    def held_as(self, sort: Sort, node: Value) -> Any:
        """A new node as the user's code is to hold it."""
        if sort.level == VALUE:
            return graph.mark(node, varies=True, is_numpy=sort.is_numpy)
        return self.stand_in(node, sort.type(graph.number(node)))

    def plain(self, result: Any, others: Sequence[Any]) -> Any:
        """What a method of Value gave on a stand-in, with these other arguments."""
        if not isinstance(result, Value) or any(isinstance(x, Value) for x in others):
            return result
        return self.stand_in(graph.made(table.identity, [result], 0.0), graph.number(result))

    def compare(self, op: Op, a: Value, b: Value) -> Any:
        kind = np.bool_ if graph.is_numpy(a) or graph.is_numpy(b) else bool
        holds = op.value(graph.number(a), graph.number(b))
        return self.stand_in(graph.made(op, (a, b), holds), kind(holds))

    def data(self, array: Any) -> Value:
        """A block of constants. A table that is read many times is stored once."""
        block = nodes.data(array)
        return self._data.setdefault(hashlib.sha256(graph.detail(block).numbers).digest(), block)

    def has_no_nan(self, numbers: Sequence[Value]) -> bool:
        total = table.total(lift(0.0), *numbers)
        return bool(self.compare(table.equal, total, total))
