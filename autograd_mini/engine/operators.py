"""Value's operators. Each is `value.record` written out, as most of a program's time is spent
here."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, SupportsFloat, cast

from autograd_mini.engine import groups
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.op import Op

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

    Unary = Callable[[Value], Value]
    Binary = Callable[[Value, SupportsFloat], Value]

_blank, _group = object.__new__, groups.innermost.get


class _OnceTheClassExists:
    """In a class's body, it is replaced by make(the class)."""

    def __init__(self, make: Callable[[type[Value]], object]) -> None:
        self.make = make

    def __set_name__(self, owner: type[Value], name: str) -> None:
        setattr(owner, name, self.make(owner))


def unary(op: Op) -> Unary:
    def make(kind: type[Value], value: Callable[[float], float] = op.value) -> Unary:
        def method(self: Value) -> Value:
            new = _blank(kind)
            new._left, new._right = self, None
            new._left_was = x = self._number
            new._number = new._was = value(x)
            new._operation, new._grad, new.label = op, 0.0, None
            new._flags, new._group, new._serial = self._flags, _group(), next_serial()
            return new

        method.__name__, method.__doc__ = op.name, f"{op.name} of this Value, as a new node."
        return method

    return cast("Unary", _OnceTheClassExists(make))


def binary(op: Op) -> tuple[Binary, Binary]:
    """The operator, and the one that Python calls when the Value stands on the right."""
    return _binary(op, swap=False), _binary(op, swap=True)


def _binary(op: Op, *, swap: bool) -> Binary:
    def make(kind: type[Value], value: Callable[[float, float], float] = op.value) -> Binary:
        operand = kind._operand

        def method(self: Value, given: Any) -> Value:
            other = given if type(given) is kind else operand(given)
            if other is None:
                return NotImplemented  # type: ignore[no-any-return]
            if swap:
                self, other = other, self
            new = _blank(kind)
            new._left, new._right = self, other
            new._left_was = a = self._number
            new._right_was = b = other._number
            new._number = new._was = value(a, b)
            new._operation, new._grad, new.label = op, 0.0, None
            new._flags = self._flags | other._flags
            new._group, new._serial = _group(), next_serial()
            return new

        return method

    return cast("Binary", _OnceTheClassExists(make))
