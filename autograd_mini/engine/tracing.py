"""Whether this thread is recording a graph that must hold for every input, not only this one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

MAX_TRACED_NODES = 1_000_000
COUNT_EVERY = 4096


class TraceError(TypeError):
    """The function does something that compiled code could not repeat."""


@dataclass
class Trace:
    array_type: type
    """The kind of array in which traced Values are handed to the function."""
    nodes: int = 0


current: ContextVar[Trace | None] = ContextVar("trace", default=None)


@contextmanager
def tracing(array_type: type) -> Iterator[None]:
    token = current.set(Trace(array_type))
    try:
        yield
    finally:
        current.reset(token)


def forbid(action: str) -> None:
    """Refuse an action whose outcome a trace would freeze."""
    if current.get():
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
