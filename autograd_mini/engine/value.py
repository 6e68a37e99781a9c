"""`Value`: a float that remembers how it was computed."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any, SupportsFloat

from autograd_mini.engine import branches, careful, gamma, groups, pickling, table, tracing
from autograd_mini.engine.backward import NO_INPUTS, adjoints
from autograd_mini.engine.border import LikeNumPyFloat
from autograd_mini.engine.coercion import NeverAFloat, as_float, real
from autograd_mini.engine.comparisons import Compared
from autograd_mini.engine.fields import NUMPY, VARIES, next_serial
from autograd_mini.engine.op import Op
from autograd_mini.engine.operators import binary, unary
from autograd_mini.engine.tracing import StandIn

# Under `ag.compile`, a journal notes each change, or a trace records it. Otherwise both are None.
_trace, _journal = tracing.current.get, tracing.journal.get
_group = groups.innermost.get


@numbers.Real.register
class Value(Compared, NeverAFloat, pickling.Pickled, LikeNumPyFloat):
    """A real number, with the operation and the inputs that produced it."""

    # A node is packed into one object, since Python's cycle collector charges by the object.
    #
    #     _operation                 the `Op` that made it
    #     _left, _right              its inputs: (a, b), or (a, None), or (a tuple of all, None)
    #     _left_was, _right_was      their numbers at that time, since `.data` may change later
    #     _was                       its own number at that time
    #     _number, _grad             `.data` and `.grad`
    #     _serial, _flags, _group    see fields.py and groups.py
    __slots__ = (
        "_flags", "_grad", "_group", "_left", "_left_was", "_number", "_operation", "_right",
        "_right_was", "_serial", "_was", "label",
    )  # fmt: skip

    def __init__(self, data: SupportsFloat, label: str | None = None, *hooks: object) -> None:
        if hooks or not (label is None or isinstance(label, str)):
            raise TypeError(
                "Value takes a number and a text label; to define an operation, use ag.primitive"
            )
        self._operation, self._left, self._right = table.variable, NO_INPUTS, None
        self._flags, self._group, self._serial = VARIES, _group(), next_serial()
        self._number, self._grad, self.label = 0.0, 0.0, label
        if type(data) is float:
            self._number = data
        elif isinstance(data, StandIn):
            self.data = data
        else:
            self._number = as_float(data)

    def backward(self) -> None:
        """Add ∂self/∂leaf to each leaf's `.grad`, and set each inner node's to ∂self/∂node."""
        if journal := _journal():
            journal.sweeps += 1
        if trace := _trace():
            trace.backward(self)
            return
        adjoint = adjoints(self)
        with tracing.gradients_lock:
            if journal:
                journal.note_grads(x for x in adjoint if x._left is NO_INPUTS and x._flags & VARIES)
            for value, amount in adjoint.items():
                value._grad = value._grad + amount if value._left is NO_INPUTS else amount

    # Each of these makes a new node, as `record` below does.
    __add__, __radd__ = binary(table.add)
    __sub__, __rsub__ = binary(table.sub)
    __mul__, __rmul__ = binary(table.mul)
    __truediv__, __rtruediv__ = binary(table.div)
    __pow__, __rpow__ = binary(table.power)
    __mod__, __rmod__ = binary(careful.mod)
    __floordiv__, __rfloordiv__ = binary(careful.floordiv)
    __neg__, __abs__ = unary(table.neg), unary(table.absolute)
    exp, expm1, sqrt = unary(table.exp), unary(table.expm1), unary(table.sqrt)
    log, log1p = unary(table.log), unary(table.log1p)
    log2, log10 = unary(table.log2), unary(table.log10)
    sin, cos, tan = unary(table.sin), unary(table.cos), unary(table.tan)
    asin, acos, atan = unary(table.asin), unary(table.acos), unary(table.atan)
    sinh, cosh, tanh = unary(table.sinh), unary(table.cosh), unary(table.tanh)
    erf, sigmoid, softplus = unary(table.erf), unary(table.sigmoid), unary(table.softplus)
    relu, gelu, step = unary(table.relu), unary(careful.gelu), unary(table.step)
    asinh, acosh, atanh = unary(table.asinh), unary(table.acosh), unary(table.atanh)
    erfc, lgamma, digamma = unary(table.erfc), unary(gamma.lgamma), unary(gamma.digamma)
    cbrt, sign, detach = unary(table.cbrt), unary(table.sign), unary(table.detach)
    floor, ceil, __trunc__ = unary(table.floor), unary(table.ceil), unary(table.trunc)
    __floor__, __ceil__ = unary(table.floor), unary(table.ceil)

    def leaky_relu(self, slope: SupportsFloat = 0.01) -> Value:
        return record(table.leaky_relu, (self, lift(slope)))

    def __pos__(self) -> Value:
        return self

    def __divmod__(self, other: SupportsFloat) -> tuple[Value, Value]:
        return self // other, self % other

    def __round__(self, digits: int | None = None) -> Value:
        if digits is None:
            return record(table.rint, (self,))
        return lift(branches.decided(round(self.data, digits), self))

    @property
    def data(self) -> float:
        """The number itself."""
        return trace.read_data(self) if (trace := _trace()) else self._number  # type: ignore[no-any-return]

    @data.setter
    def data(self, number: SupportsFloat) -> None:
        if trace := _trace():
            return trace.write_data(self, number)
        if journal := _journal():
            journal.note_data([self])
        self._number = number if type(number) is float else as_float(number)
        return None

    @property
    def grad(self) -> float:
        """What `backward` has left here."""
        if trace := _trace():
            return trace.read_grad(self)  # type: ignore[no-any-return]
        return self._operation.grad_of(self) if self._operation.has_arrays else self._grad  # type: ignore[no-any-return]

    @grad.setter
    def grad(self, number: SupportsFloat) -> None:
        if trace := _trace():
            return trace.write_grad(self, number)
        if journal := _journal():
            journal.note_grads([self])
        self._grad = number if type(number) is float else as_float(number)
        return None

    @property
    def op(self) -> str | None:
        """The name of the operation that made this Value; None for a leaf."""
        return self._operation.name if self.inputs else None

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The Values that the operation was applied to."""
        left, right = self._left, self._right
        return left if type(left) is tuple else (left,) if right is None else (left, right)

    @property
    def _seen(self) -> tuple[Any, ...]:
        """(*inputs, out) as they were when the node was made: the arguments of its rule."""
        if type(self._left) is tuple:
            return (*self._left_was, self._was) if self._left else ()
        if self._right is None:
            return self._left_was, self._was
        return self._left_was, self._right_was, self._was

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        label = "" if self.label is None else f", label={self.label!r}"
        return f"Value(data={self.data}, grad={self.grad}{label})"

    def _record(self, op: Op, inputs: Sequence[Any]) -> Value:
        return record(op, tuple(map(lift, inputs)))

    @staticmethod
    def _operand(x: Any) -> Value | None:
        """A Value as it is; a number as a constant; None for anything else."""
        if type(x) is float:
            return node(table.constant, NO_INPUTS, None, x, 0)
        if isinstance(x, StandIn):
            return x.node
        if type(x) is not int and isinstance(x, Value):
            return x
        if (number := real(x)) is None:
            return None
        return node(table.constant, NO_INPUTS, None, number, NUMPY * hasattr(x, "dtype"))


def record(op: Op, inputs: tuple[Value, ...]) -> Value:
    """Apply an operation to Values: compute the number, and remember where it came from."""
    flags, were = 0, []
    for x in inputs:
        flags |= x._flags
        were.append(x._number)
    return node(op, inputs, tuple(were), op.value(*were), flags & ~NUMPY)


def node(op: Op, inputs: Any, were: Any, number: Any, flags: int) -> Value:
    """A new node, from one input and its number, or from a tuple of each."""
    new = _blank(Value)
    new._left, new._left_was, new._right = inputs, were, None
    new._number = new._was = number
    new._operation, new._grad, new.label = op, 0.0, None
    new._flags, new._group, new._serial = flags, _group(), next_serial()
    return new


def leaf(role: Op, number: float, label: str | None = None) -> Value:
    new = node(role, NO_INPUTS, None, number, 0 if role is table.constant else VARIES)
    new.label = label
    return new


def lift(x: Any) -> Value:
    """A Value as it is, and a number as a constant."""
    found = x if type(x) is Value else Value._operand(x)
    return leaf(table.constant, as_float(x)) if found is None else found


_blank, _restore = object.__new__, pickling.restore  # Pickles name `_restore`.
