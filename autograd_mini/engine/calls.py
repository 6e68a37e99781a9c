"""The calls of transformations that are under way, and the refusals that they must not lose."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autograd_mini.engine.backward import topological_order

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value


@dataclass(eq=False)
class Call:
    arguments: Sequence[Value]
    refusal: RefusedError | None = None


_in_this_thread: ContextVar[tuple[Call, ...]] = ContextVar("transformations", default=())
_in_any_thread: set[Call] = set()


class RefusedError(TypeError):
    """We cannot follow a call, so the gradient of the Values that it was `given` would be lost."""

    def __init__(self, message: str, given: Sequence[Value] = ()) -> None:
        super().__init__(message)
        for call in needing(given):
            call.refusal = call.refusal or self


@contextmanager
def differentiating(arguments: Sequence[Value]) -> Iterator[None]:
    """Around the function that is being differentiated.

    If it catches a refusal, it goes on along a branch that plain numbers would never take. So the
    refusal is raised again when the function returns.
    """
    call = Call(arguments)
    token = _in_this_thread.set((*_in_this_thread.get(), call))
    _in_any_thread.add(call)
    try:
        yield
    finally:
        _in_any_thread.remove(call)
        _in_this_thread.reset(token)
    if call.refusal:
        call.refusal.add_note("The function caught this error, so its result cannot be trusted.")
        raise call.refusal


def needing(results: Sequence[Value]) -> list[Call]:
    """The calls whose arguments these results depend on. A worker thread knows its call by this."""
    calls = [call for call in list(_in_any_thread) if call.arguments]
    if not calls or not results:
        return []
    oldest = min(call.arguments[0]._serial for call in calls)
    behind = set(topological_order(results, since=oldest))
    return [call for call in calls if not behind.isdisjoint(call.arguments)]


def highest_order(results: Sequence[Value]) -> int:
    """How often these results can be differentiated: by each call, and then by backward()."""
    own = _in_this_thread.get()
    others = needing(results) if len(_in_any_thread) > len(own) else []
    return len({*own, *others}) + 1
