"""`Value`: a float that remembers how it was computed."""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, SupportsFloat

from autograd_mini.engine import pickling, table, tracing
from autograd_mini.engine.backward import adjoints
from autograd_mini.engine.ieee import real
from autograd_mini.engine.op import Op
from autograd_mini.engine.tracing import COUNT_EVERY

next_serial = itertools.count(1).__next__
_blank = object.__new__


def _method(op: Op) -> Callable[[Value], Value]:
    def method(self: Value) -> Value:
        x = self._number
        return node(op, (self,), (x, op.value(x)))

    method.__name__, method.__doc__ = op.name, f"{op.name} of this Value, as a new node."
    return method


def _operator(op: Op, *, swap: bool = False) -> Callable[[Value, SupportsFloat], Value]:
    value = op.value

    def method(self: Value, other: Any) -> Value:
        if type(other) is not Value and (other := _operand(other)) is None:
            return NotImplemented  # type: ignore[no-any-return]
        if swap:
            self, other = other, self
        a, b = self._number, other._number
        return node(op, (self, other), (a, b, value(a, b)))

    return method


def _comparison(op: Op, *, swap: bool = False) -> Callable[[Value, object], Any]:
    record = _operator(op, swap=swap)

    def method(self: Value, other: Any) -> Any:
        result = record(self, other)
        if result is NotImplemented or tracing.is_traced(result):
            return result
        return bool(result._number)

    return method


def _connective(op: Op, *, neutral: bool) -> Callable[[Value, object], Any]:
    def method(self: Value, other: Any) -> Any:
        if self._operation not in table.CONDITIONS:
            return NotImplemented
        if isinstance(other, Value):
            return self if other is self else op(self, other)
        return self if bool(other) is neutral else not neutral

    return method


def _private_hook(self: Value, *_: object) -> NoReturn:
    raise AttributeError(
        "micrograd's private hooks do not exist here: define an operation with ag.primitive, "
        "and read the graph through .op and .inputs"
    )


class Value:
    """A real number, with the operation and the inputs that produced it."""

    # Not `_data`: NumPy's masked arrays would read that, and drop the graph.
    __slots__ = ("_inputs", "_number", "_operation", "_seen", "_serial", "grad", "label")

    def __init__(self, data: SupportsFloat, label: str | None = None, *hooks: object) -> None:
        if hooks or not isinstance(label, str | None):
            raise TypeError(
                "Value takes a number and a text label; to define an operation, use ag.primitive"
            )
        self._number: float = data if type(data) is float else as_float(data)
        self.grad: float = 0.0
        self.label = label
        self._operation: Op = table.variable
        self._inputs: tuple[Value, ...] = ()
        # (*inputs, out) as they were when the node was made: the arguments of its rule.
        self._seen: tuple[float, ...] = ()
        self._serial = next_serial()

    @property
    def data(self) -> float:
        """The number itself."""
        tracing.forbid(self, "a read of .data")
        return self._number

    @data.setter
    def data(self, number: SupportsFloat) -> None:
        tracing.forbid(self, "a write to .data")
        self._number = as_float(number)

    @property
    def op(self) -> str | None:
        """The name of the operation that made this Value; None for a leaf."""
        return self._operation.name if self._inputs else None

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The Values that the operation was applied to."""
        return self._inputs

    def backward(self) -> None:
        """Add ∂self/∂leaf to each leaf's `.grad`, and set each inner node's to ∂self/∂node."""
        tracing.forbid(self, "backward()")
        for value, adjoint in adjoints(self).items():
            value.grad = adjoint if value._inputs else value.grad + adjoint

    __add__, __radd__ = _operator(table.add), _operator(table.add, swap=True)
    __sub__, __rsub__ = _operator(table.sub), _operator(table.sub, swap=True)
    __mul__, __rmul__ = _operator(table.mul), _operator(table.mul, swap=True)
    __truediv__, __rtruediv__ = _operator(table.div), _operator(table.div, swap=True)
    __pow__, __rpow__ = _operator(table.power), _operator(table.power, swap=True)
    __neg__, __abs__ = _method(table.neg), _method(table.absolute)

    exp, expm1, sqrt = _method(table.exp), _method(table.expm1), _method(table.sqrt)
    log, log1p = _method(table.log), _method(table.log1p)
    log2, log10 = _method(table.log2), _method(table.log10)
    sin, cos, tan = _method(table.sin), _method(table.cos), _method(table.tan)
    asin, acos, atan = _method(table.asin), _method(table.acos), _method(table.atan)
    sinh, cosh, tanh = _method(table.sinh), _method(table.cosh), _method(table.tanh)
    erf, sigmoid, softplus = _method(table.erf), _method(table.sigmoid), _method(table.softplus)
    relu, gelu, step = _method(table.relu), _method(table.gelu), _method(table.step)
    detach = _method(table.detach)

    def leaky_relu(self, slope: SupportsFloat = 0.01) -> Value:
        return record(table.leaky_relu, (self, lift(slope)))

    def __pos__(self) -> Value:
        return self

    # The names that NumPy looks for.
    arcsin, arccos, arctan, fabs, conjugate = asin, acos, atan, __abs__, __pos__
    arctan2, hypot = _operator(table.atan2), _operator(table.hypot)

    __lt__, __gt__ = _comparison(table.less), _comparison(table.less, swap=True)
    __le__, __ge__ = _comparison(table.less_equal), _comparison(table.less_equal, swap=True)
    __eq__, __ne__ = _comparison(table.equal), _comparison(table.not_equal)
    __and__ = __rand__ = _connective(table.both, neutral=True)
    __or__ = __ror__ = _connective(table.either, neutral=False)
    # No two live objects share this hash, so sets and dicts of Values never fall back on ==.
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        tracing.forbid(self, "a Python branch (if, while, max, np.where) on a traced value")
        return bool(self._number)

    def __float__(self, *digits: int) -> float:
        raise TypeError(
            "turning a Value into a number would drop its gradient: use ag.exp, ag.sin and so on "
            "in place of math's functions, give arrays dtype=object, or read the number with .data"
        )

    __int__ = __round__ = __float__

    def __xor__(self, other: object) -> NoReturn:
        raise TypeError("write a power with **, as in x**2, not with ^")

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        label = "" if self.label is None else f", label={self.label!r}"
        return f"Value(data={self._number}, grad={self.grad}{label})"

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self._operation, self._inputs, self._seen, self._number, self.grad, self.label
        state = getattr(self, "__dict__", None)
        return _restore, (pickling.preamble(self), type(self), *fields), state

    def _record(self, op: Op, inputs: Sequence[Any]) -> Value:
        return record(op, tuple(map(lift, inputs)))

    _backward = _children = _prev = _op = property(_private_hook, _private_hook)


def node(op: Op, inputs: tuple[Value, ...], seen: tuple[float, ...]) -> Value:
    """A new node, whose inputs and result were `seen`."""
    new = _blank(Value)
    new._number = seen[-1]
    new.grad = 0.0
    new.label = None
    new._operation = op
    new._inputs = inputs
    new._seen = seen
    new._serial = serial = next_serial()
    if not serial % COUNT_EVERY:
        tracing.count_nodes()
    return new


def record(op: Op, inputs: tuple[Value, ...]) -> Value:
    """Apply an operation to Values."""
    numbers = [x._number for x in inputs]
    return node(op, inputs, (*numbers, op.value(*numbers)))


def leaf(role: Op, number: float, label: str | None = None) -> Value:
    new = Value(number, label)
    new._operation = role
    return new


def lift(x: Any) -> Value:
    """A Value as it is; a number as a constant."""
    return x if isinstance(x, Value) else node(table.constant, (), (as_float(x),))


def as_float(x: object) -> float:
    number = real(x)
    if number is not None:
        return number
    if isinstance(x, Value):
        advice = "it is a Value already: use it as it is, or take its number with .data"
    elif isinstance(x, str | bytes):
        advice = "convert text with float() first"
    elif isinstance(x, complex):
        advice = "keep the real and imaginary parts in two Values"
    elif isinstance(x, dict):
        advice = "put the dict's numbers in a list, or pass them as separate arguments"
    elif hasattr(x, "__len__"):
        advice = "a Value holds one number, so make one for each: [Value(x) for x in numbers]"
    else:
        advice = "pass an int or a float"
    raise TypeError(f"expected a real number but got {reprlib.repr(x)}; {advice}")


def _operand(x: object) -> Value | None:
    if isinstance(x, Value):
        return x
    number = real(x)
    return None if number is None else node(table.constant, (), (number,))


def _restore(_preamble: object, kind: type[Value], *fields: Any) -> Value:
    new = _blank(kind)
    new._operation, new._inputs, new._seen, new._number, new.grad, new.label = fields
    new._serial = next_serial()
    return new
