"""The calls of transformations that are under way, and the refusals that they must not lose."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autograd_mini.engine.backward import topological_order

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value


@dataclass(eq=False)
class Call:
    """A `with` block around the function that is being differentiated.

    If that catches a refusal, it goes on along a branch that plain numbers would never take. So the
    refusal is raised again when the function returns.
    """

    arguments: Sequence[Value]
    refusal: RefusedError | None = None
    doubt: str | None = None
    """How the function may have computed another value than it does on floats."""
    is_likely: bool = False
    has_bare_arrays: bool = False
    has_returned: bool = False

    def __enter__(self) -> Call:
        self._token = _in_this_thread.set((*_in_this_thread.get(), self))
        _in_any_thread.add(self)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        _in_any_thread.remove(self)
        _in_this_thread.reset(self._token)
        self.has_returned = kind is None
        if self.has_returned and self.refusal:
            self.refusal.add_note(
                "The function caught this error, so its result cannot be trusted."
            )
            raise self.refusal


_in_this_thread: ContextVar[tuple[Call, ...]] = ContextVar("transformations", default=())
_in_any_thread: set[Call] = set()


class RefusedError(TypeError):
    """We cannot follow a call, so the gradient of the Values that it was `given` would be lost."""

    def __init__(self, message: str, given: Sequence[Value] = ()) -> None:
        super().__init__(message)
        for call in needing(given):
            call.refusal = call.refusal or self


class ConversionError(RefusedError):
    """Some code has asked for a Value as a plain number."""


def withdraw(refusal: RefusedError) -> None:
    """We have caught it ourselves, and go another way."""
    for call in list(_in_any_thread):
        if call.refusal is refusal:
            call.refusal = None


def doubt(how: str, is_likely: int = True) -> None:
    """NumPy or pandas may be doing something with Values that we cannot see."""
    for call in _in_this_thread.get() or list(_in_any_thread):
        call.doubt, call.is_likely = call.doubt or how, call.is_likely or bool(is_likely)


def note_bare_array() -> None:
    for call in _in_this_thread.get():
        call.has_bare_arrays = True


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


def arguments() -> list[Value]:
    """Of the calls that are under way in this thread."""
    return [x for call in _in_this_thread.get() for x in call.arguments]


@contextmanager
def expecting_refusals() -> Iterator[Callable[[], list[RefusedError | None]]]:
    """Around our own trial of some code, which has another way to go if it is refused.

    What it yields gives the refusals so far, even those that the code has caught.
    """
    before = {call: call.refusal for call in _in_this_thread.get()}
    try:
        yield lambda: [call.refusal for call, old in before.items() if call.refusal is not old]
    finally:
        for call, refusal in before.items():
            call.refusal = refusal
