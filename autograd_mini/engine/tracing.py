"""Where the engine meets the compiler.

While a compiled function runs in Python, a `Journal` notes what it changes. While it is recorded,
the graph of Values holds most of what it does; the engine tells the `Trace` the rest, which is
whatever turns a Value into a plain number or changes one.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from autograd_mini.engine.border import MeetsNumPy

if TYPE_CHECKING:
    from autograd_mini.engine.op import Op
    from autograd_mini.engine.state import Memory
    from autograd_mini.engine.value import Value


class TraceError(TypeError):
    """Some code cannot be turned into machine code."""


class NotCompiledWarning(UserWarning):
    """A compiled function keeps running in Python. Its results are right, but come no faster."""


class StandIn(MeetsNumPy):
    """A plain number or bool in a trace. It acts as that number, and `node` records its origin."""

    __slots__ = ("node",)
    node: Value

    def settle(self) -> Any:
        """The number itself. The trace then holds only for calls in which it is the same."""
        raise NotImplementedError

    def as_type(self, kind: type) -> Any:
        """The stand-in for kind(self), such as np.float64(self), int(self) or np.bool_(self)."""
        raise NotImplementedError

    def _record(self, op: Op, inputs: Sequence[Any]) -> Any:
        raise NotImplementedError


class Trace(Protocol):
    def abandon(self, reason: str) -> NoReturn:
        """The call cannot be repeated natively."""

    def compare(self, op: Op, a: Value, b: Value) -> Any: ...
    def read_data(self, value: Value) -> Any: ...
    def write_data(self, value: Value, number: Any) -> None: ...
    def read_grad(self, value: Value) -> Any: ...
    def write_grad(self, value: Value, number: Any) -> None: ...
    def backward(self, root: Value) -> None: ...

    def derivatives(
        self, outputs: Sequence[Value], inputs: Sequence[Value], *, symbolic: bool, forward: bool
    ) -> list[dict[int, Any]]:
        """As `sweeps.derivatives`: Values if `symbolic`, else stand-ins."""

    def update(self, *arguments: Any) -> int | None:
        """As `state.update`."""

    def take(self, table: Any, index: Any) -> Any: ...

    # For `arrays`.

    def array_node(self, node: Value) -> Value:
        """What is to stand in the graph for a new node with arrays: itself, or single numbers."""

    def whole_numbers(self, op: Any, inputs: list[Value], numbers: Any) -> Value:
        """A new node for ints, which must act as ints do though floats hold them."""

    def constant(self, array: Any) -> Value: ...
    def item(self, node: Value, position: int) -> Value: ...

    def held(self, node: Value, dtype: Any) -> Any:
        """The stand-in for a NumPy number or array that is no Value."""

    def array(self, node: Value, dtype: Any) -> Any:
        """The same, as an array even if it has no axis."""

    def writable(self, array: Any) -> Any:
        """A plain array, as one into which stand-ins may be written."""

    def note_write(self, serial: int) -> None:
        """An array that was made at this serial is about to be written to."""

    def function(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """What one of NumPy's functions gives, if the compiler has its own way for it; or None."""


class Journal(Protocol):
    """The engine calls each `note_` method just before it makes that change."""

    is_compared: bool
    """Whether a recording will be compared with this call, which must then be Python throughout."""
    sweeps: int
    """How often it has called backward()."""
    has_loops: bool

    def note_data(self, values: Iterable[Value]) -> None: ...
    def note_grads(self, values: Iterable[Value]) -> None: ...
    def note_memory(self, memories: Iterable[Memory]) -> None: ...

    def loop(self, plain_loop: Callable[..., Any], *arguments: Any) -> Any:
        """What plain_loop(*arguments) returns, where that is one of the three in `loops`."""

    def derivatives(
        self, outputs: Sequence[Value], inputs: Sequence[Value], *, symbolic: bool, forward: bool
    ) -> list[dict[int, Any]]:
        """As `sweeps.derivatives`, also through the loops that ran natively."""


current: ContextVar[Trace | None] = ContextVar("trace", default=None)
journal: ContextVar[Journal | None] = ContextVar("journal", default=None)

# Held while gradients are added to, so that no thread's share is lost.
gradients_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=gradients_lock.acquire,
        after_in_parent=gradients_lock.release,
        after_in_child=gradients_lock.release,
    )


def note_error(name: str) -> None:
    """This operation has raised an error. No guard says when it would, so a recording must end even
    if the function catches it."""
    if trace := current.get():
        trace.abandon(f"it catches an error of {name}; test for the cause with an if")
