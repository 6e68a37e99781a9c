"""`Guarded`: the part of a recording that hands out stand-ins, and notes what was decided on
them."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf, isfinite
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autograd_mini.arrays.operands import held
from autograd_mini.engine import Value, graph, table, tracing
from autograd_mini.engine.fields import BARE, next_serial
from autograd_mini.engine.op import Op
from autograd_mini.engine.value import leaf, lift
from autograd_mini.jit import nodes
from autograd_mini.jit.reasons import Reason, running_line
from autograd_mini.jit.record import trials
from autograd_mini.jit.record.numbers import Number
from autograd_mini.jit.record.sorts import VALUE, Sort

MAX_OPERATIONS = 10_000_000
_LOCATED_GUARDS = 8


@contextmanager
def under(trace: tracing.Trace | None, journal: tracing.Journal | None) -> Iterator[None]:
    """The engine reports to these for a while."""
    tokens = tracing.current.set(trace), tracing.journal.set(journal)
    try:
        yield
    finally:
        tracing.current.reset(tokens[0])
        tracing.journal.reset(tokens[1])


@contextmanager
def collector_paused() -> Iterator[None]:
    """A graph has no cycles, yet looking for them takes most of the time of making it."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Assumptions(NamedTuple):
    """What must hold for a call, or for one step of a loop, to go the way that was recorded."""

    guards: dict[Value, Value]
    """For each node whose number steered it, the guard on that."""
    finite: list[Value]
    """Nodes that must be finite, and have no guard yet. One guard will serve them all."""


class Guarded:
    def __init__(self, *, needs_real_bools: bool = False) -> None:
        self.since = next_serial()
        self.assumed = Assumptions({}, [])
        self.is_on = True
        self.needs_real_bools = needs_real_bools
        self.is_rounded = False
        """Whether some of its numbers were computed in another order than Python's."""
        self.uses_numpy = False
        self.guarded_at: str | None = None
        self.settled_at: str | None = None
        """The lines of an early guard, and of the first on a float that is not whole."""
        self.active: Value | None = None
        """While a loop's body is recorded apart from the call: whether its row is a real one."""

    def abandon(self, reason: str) -> NoReturn:
        trials.abandon(reason)

    def check_size(self, more: int = 0) -> None:
        if next_serial() + more - self.since > MAX_OPERATIONS:
            self.abandon(Reason.too_large(MAX_OPERATIONS))

    def note_numpy(self) -> None:
        """NumPy is about to compute with traced numbers."""
        self.uses_numpy = self.is_rounded = True
        trials.rely_on_numpy_being_quiet()

    def guard(self, node: Value, *, is_exact: bool) -> None:
        guards = self.assumed.guards
        if not self.is_on or node in guards:
            return
        if is_exact and self.active is not None:
            self.abandon(Reason.NEEDS_FLOAT)
        if is_exact and self.settled_at is None and graph.number(node) % 1:
            self.settled_at = running_line() or ""
        if len(guards) < _LOCATED_GUARDS:
            self.guarded_at = running_line() or self.guarded_at
        expected = leaf(table.constant, graph.number(node))
        guards[node] = graph.made(
            nodes.EXACT_GUARD if is_exact else nodes.GUARD, (node, expected), 0.0
        )

    def assume_finite(self, node: Value) -> bool:
        """If it is finite now, the path holds only while it is. Returns whether it is."""
        if is_finite := isfinite(graph.number(node)):
            self.assumed.finite.append(node)
        return is_finite

    def watch_bare(self, *ordered: Value) -> None:
        """NumPy may be ordering these in a bare array, where it would pass over a NaN."""
        for x in ordered if any(graph.flags(x) & BARE for x in ordered) else ():
            if not self.assume_finite(x) and self.compare(table.not_equal, x, x):
                self.abandon(Reason.BARE_NAN)

    def guard_the_finite(self) -> None:
        """At the end, and before a loop, which might otherwise never end."""
        if finite := self.assumed.finite:
            size = graph.made(table.absolute, [graph.made(table.total, finite, 0.0)], 0.0)
            self.guard(graph.made(table.less, (size, lift(inf)), 1.0), is_exact=False)
            finite.clear()

    def stand_in(self, node: Value, plain: Any) -> Any:
        """The stand-in for a plain number, whose origin is this new node."""
        if not self.is_on:
            return plain
        if graph.serial(node) - self.since > MAX_OPERATIONS:
            self.check_size()
        graph.set_number(node, float(plain))
        graph.mark(node, varies=False, is_numpy=isinstance(plain, np.generic))
        if self.needs_real_bools and type(plain) is bool:
            self.guard(node, is_exact=False)
            return plain
        return Number(self, node, plain)

    def held_as(self, sort: Sort, node: Value) -> object:
        """A new node as the user's code is to hold it."""
        if sort.level == VALUE:
            return graph.mark(node, varies=True, is_numpy=sort.is_numpy)
        return self.stand_in(node, sort.type(graph.number(node)))

    def compare(self, op: Op, a: Value, b: Value) -> object:
        kind = np.bool_ if graph.is_numpy(a) or graph.is_numpy(b) else bool
        holds = op.value(graph.number(a), graph.number(b))
        if op in (table.less, table.less_equal):
            self.watch_bare(a, b)
        return self.stand_in(graph.made(op, (a, b), holds), kind(holds))


def has_no_nan(numbers: Sequence[Value]) -> bool:
    """In a recording, this becomes a guard."""
    total = table.total(lift(0.0), *[np.sum(held(x)) if graph.is_array(x) else x for x in numbers])
    return bool(total == total)
