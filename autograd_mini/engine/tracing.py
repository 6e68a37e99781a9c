"""Where the engine meets the compiler.

A trace is an ordinary call, watched. The graph of Values records most of it by itself; the engine
tells the `Trace` the rest, which is whatever turns a Value into a plain number or changes one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from autograd_mini.engine.border import MeetsNumPy

if TYPE_CHECKING:
    from autograd_mini.engine.op import Op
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


class LargeArray:
    """An array in a trace that has no Python object for each number, and can answer without."""

    size: int

    def total(self) -> Any:
        raise NotImplementedError

    def holds_value(self) -> bool:
        raise NotImplementedError


class Trace(Protocol):
    function: object
    """What is being compiled. Its results become plain numbers, whatever they depend on."""

    def drop(self, reason: str) -> None:
        """The call goes on, but cannot be repeated natively."""

    def compare(self, op: Op, a: Value, b: Value) -> Any: ...
    def read_data(self, value: Value) -> Any: ...
    def write_data(self, value: Value, number: Any) -> None: ...
    def read_grad(self, value: Value) -> Any: ...
    def write_grad(self, value: Value, number: Any) -> None: ...
    def backward(self, root: Value) -> None: ...

    def derivatives(
        self, outputs: Sequence[Value], inputs: Sequence[Value], *, plain: bool, forward: bool
    ) -> list[dict[int, Any]]:
        """As `sweeps.derivatives`: stand-ins if `plain`, else Values."""

    def update(self, *arguments: Any) -> int | None:
        """As `state.update`."""

    def take(self, table: Any, index: Any) -> Any: ...

    def loop(self, plain_loop: Callable[..., Any], *arguments: Any) -> Any:
        """What plain_loop(*arguments) returns, where that is one of the three in `loops`."""


current: ContextVar[Trace | None] = ContextVar("trace", default=None)
