"""Whether a graph is being recorded to hold for every input, not only for this one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autograd_mini.engine.backward import topological_order

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

MAX_TRACED_NODES = 1_000_000
COUNT_EVERY = 4096


class TraceError(TypeError):
    """The function does something that compiled code could not repeat."""


@dataclass
class Trace:
    array_type: type
    """The kind of array in which traced Values are handed to the function."""
    nodes: int = 0


class Arguments:
    """The arguments of calls under way. A call's worker threads know it by these alone."""

    def __init__(self) -> None:
        self._calls: dict[int, set[Value]] = {}

    @contextmanager
    def held(self, arguments: Iterable[Value]) -> Iterator[None]:
        own = set(arguments)
        self._calls[id(own)] = own
        try:
            yield
        finally:
            del self._calls[id(own)]

    def lead_to(self, *results: Value) -> bool:
        if not self._calls or not (calls := [*filter(None, list(self._calls.values()))]):
            return False
        oldest = min(x._serial for call in calls for x in call)
        ancestors = topological_order(results, lambda node: node._serial > oldest)
        return not all(call.isdisjoint(ancestors) for call in calls)


current: ContextVar[Trace | None] = ContextVar("trace", default=None)
_traced = Arguments()


@contextmanager
def tracing(array_type: type, arguments: Iterable[Value]) -> Iterator[None]:
    token = current.set(Trace(array_type))
    try:
        with _traced.held(arguments):
            yield
    finally:
        current.reset(token)


def is_traced(*values: Value) -> bool:
    return current.get() is not None or _traced.lead_to(*values)


def forbid(value: Value, action: str) -> None:
    """Refuse an action whose outcome a trace would freeze."""
    if is_traced(value):
        raise TraceError(
            f"cannot compile {action}: the compiled code would repeat what happened this once. "
            "Choose with ag.where(x > 0, a, b), ag.maximum, ag.minimum or ag.clip, differentiate "
            "with ag.grad, or call the function without compiling it."
        )


def count_nodes() -> None:
    """Called every COUNT_EVERY nodes, so that a trace that would never end is stopped."""
    if trace := current.get():
        trace.nodes += COUNT_EVERY
        if trace.nodes > MAX_TRACED_NODES:
            raise too_large(MAX_TRACED_NODES)


def too_large(limit: int) -> TraceError:
    return TraceError(
        f"the trace is too large to compile: more than {limit:,} operations. A trace unrolls every "
        "loop, so compile the loop's body and call it from the loop, use .map() for many points, "
        "or ag.fit for a network."
    )
