"""`Value`: a float that remembers how it was computed."""

from __future__ import annotations

import itertools
import numbers
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, SupportsFloat

from autograd_mini.engine import border, calls, gamma, groups, pickling, table, tracing
from autograd_mini.engine.backward import NO_INPUTS, adjoints
from autograd_mini.engine.ieee import real
from autograd_mini.engine.op import Op
from autograd_mini.engine.tracing import StandIn

# What a node inherits from its inputs.
VARIES = 1  # It depends on a leaf that is not a constant, so a gradient may flow through it.
NUMPY = 2  # Without Values it would be one of NumPy's floats, whose conditions are NumPy's bools.
ARGUMENT = 4  # It depends on the argument of a transformation.

next_serial = itertools.count(1).__next__
_blank, _trace, _group = object.__new__, tracing.current.get, groups.innermost.get
_journal = tracing.journal.get


def _method(op: Op) -> Callable[[Value], Value]:
    value = op.value

    def method(self: Value) -> Value:
        x = self._number
        return node(op, self, x, value(x), self._flags)

    method.__name__, method.__doc__ = op.name, f"{op.name} of this Value, as a new node."
    return method


def _operator(op: Op, *, swap: bool = False) -> Callable[[Value, SupportsFloat], Value]:
    value = op.value

    def method(self: Value, other: Any) -> Value:
        if type(other) is not Value and (other := operand(other)) is None:
            return NotImplemented  # type: ignore[no-any-return]
        if swap:
            self, other = other, self
        new = _blank(Value)  # As in `node`. Most of a program's time is spent here.
        new._left, new._right = self, other
        new._left_was = a = self._number
        new._right_was = b = other._number
        new._number = new._was = value(a, b)
        new._operation, new._grad, new.label = op, 0.0, None
        new._flags, new._group, new._serial = self._flags | other._flags, _group(), next_serial()
        return new

    return method


def _comparison(op: Op, *, swap: bool = False) -> Callable[[Value, object], Any]:
    def method(self: Value, other: Any) -> Any:
        if type(other) is not Value and (other := operand(other)) is None:
            return NotImplemented
        if swap:
            self, other = other, self
        a, b, trace = self._number, other._number, _trace()
        if (trace or a != a or b != b) and op in (table.less, table.less_equal):
            border.refuse_lost_nan(self, other, is_strict=op is table.less)
        elif op is table.equal and a == b:
            border.refuse_in_a_loop("tie")
        if trace:
            return trace.compare(op, self, other)
        holds = bool(op.value(a, b))
        return border.arrays().bool_(holds) if (self._flags | other._flags) & NUMPY else holds

    return method


def _private_hook(self: Value, *_: object) -> NoReturn:
    raise AttributeError(
        "micrograd's private hooks do not exist here: define an operation with ag.primitive, "
        "and read the graph through .op and .inputs"
    )


@numbers.Real.register
class Value(border.LikeNumPyFloat):
    """A real number, with the operation and the inputs that produced it."""

    # A node of one or two inputs is a single object, as the cycle collector charges by the object:
    # `_left` is its first input and `_right` its second or None. Any other node has a tuple of all
    # its inputs in `_left`. The `_was` fields keep the numbers as they were when the node was made.
    # No field is called `_data`: NumPy's masked arrays would read that, and drop the graph.
    __slots__ = (
        "_flags", "_grad", "_group", "_left", "_left_was", "_number", "_operation", "_right",
        "_right_was", "_serial", "_was", "label",
    )  # fmt: skip
    _left: Any
    _right: Any
    _left_was: Any
    _right_was: Any
    _was: float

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

    @property
    def data(self) -> float:
        """The number itself."""
        return trace.read_data(self) if (trace := _trace()) else self._number

    @data.setter
    def data(self, number: SupportsFloat) -> None:
        if trace := _trace():
            trace.write_data(self, number)
            return
        if journal := _journal():
            journal.note_data([self])
        self._number = number if type(number) is float else as_float(number)

    @property
    def grad(self) -> float:
        """What `backward` has left here."""
        return trace.read_grad(self) if (trace := _trace()) else self._grad

    @grad.setter
    def grad(self, number: SupportsFloat) -> None:
        if trace := _trace():
            trace.write_grad(self, number)
            return
        if journal := _journal():
            journal.note_grads([self])
        self._grad = number if type(number) is float else as_float(number)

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
    def _seen(self) -> tuple[float, ...]:
        """(*inputs, out) as they were when the node was made: the arguments of its rule."""
        if type(self._left) is tuple:
            return (*self._left_was, self._was) if self._left else ()
        if self._right is None:
            return self._left_was, self._was
        return self._left_was, self._right_was, self._was

    def backward(self) -> None:
        """Add ∂self/∂leaf to each leaf's `.grad`, and set each inner node's to ∂self/∂node."""
        if journal := _journal():
            journal.sweeps += 1
        if trace := _trace():
            trace.backward(self)
        else:
            deposit(adjoints(self))

    __add__, __radd__ = _operator(table.add), _operator(table.add, swap=True)
    __sub__, __rsub__ = _operator(table.sub), _operator(table.sub, swap=True)
    __mul__, __rmul__ = _operator(table.mul), _operator(table.mul, swap=True)
    __truediv__, __rtruediv__ = _operator(table.div), _operator(table.div, swap=True)
    __pow__, __rpow__ = _operator(table.power), _operator(table.power, swap=True)
    __mod__, __rmod__ = _operator(table.mod), _operator(table.mod, swap=True)
    __floordiv__, __rfloordiv__ = _operator(table.floordiv), _operator(table.floordiv, swap=True)
    __neg__, __abs__ = _method(table.neg), _method(table.absolute)

    exp, expm1, sqrt = _method(table.exp), _method(table.expm1), _method(table.sqrt)
    log, log1p = _method(table.log), _method(table.log1p)
    log2, log10 = _method(table.log2), _method(table.log10)
    sin, cos, tan = _method(table.sin), _method(table.cos), _method(table.tan)
    asin, acos, atan = _method(table.asin), _method(table.acos), _method(table.atan)
    sinh, cosh, tanh = _method(table.sinh), _method(table.cosh), _method(table.tanh)
    erf, sigmoid, softplus = _method(table.erf), _method(table.sigmoid), _method(table.softplus)
    relu, gelu, step = _method(table.relu), _method(table.gelu), _method(table.step)
    asinh, acosh, atanh = _method(table.asinh), _method(table.acosh), _method(table.atanh)
    erfc, lgamma, digamma = _method(table.erfc), _method(gamma.lgamma), _method(gamma.digamma)
    cbrt, sign, detach = _method(table.cbrt), _method(table.sign), _method(table.detach)
    floor, ceil, __trunc__ = _method(table.floor), _method(table.ceil), _method(table.trunc)
    __floor__, __ceil__ = floor, ceil

    def leaky_relu(self, slope: SupportsFloat = 0.01) -> Value:
        return record(table.leaky_relu, (self, lift(slope)))

    def __pos__(self) -> Value:
        return self

    def __divmod__(self, other: SupportsFloat) -> tuple[Value, Value]:
        return self // other, self % other

    def __round__(self, digits: int | None = None) -> Value:
        if digits is None:
            return record(table.rint, (self,))
        return lift(round(self.data, digits))

    __lt__, __gt__ = _comparison(table.less), _comparison(table.less, swap=True)
    __le__, __ge__ = _comparison(table.less_equal), _comparison(table.less_equal, swap=True)
    __eq__, __ne__ = _comparison(table.equal), _comparison(table.not_equal)
    # No two live objects share this hash, so sets and dicts of Values never fall back on ==.
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        border.refuse_in_a_loop("truth")
        return bool(self.data)

    def __float__(self) -> float:
        raise calls.RefusedError(
            "turning a Value into a number would drop its gradient: use ag.exp, ag.sin and so on "
            "in place of math's functions, give arrays dtype=object, or read the number with "
            ".data. To give SciPy a function that closes over Values, wrap it in ag.plain, "
            "and for speed that in ag.compile",
            [self],
        )

    __int__ = __float__

    def __xor__(self, other: object) -> NoReturn:
        raise TypeError("write a power with **, as in x**2, not with ^")

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        label = "" if self.label is None else f", label={self.label!r}"
        return f"Value(data={self.data}, grad={self.grad}{label})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._flags & ARGUMENT and calls.needing([self]):
            raise calls.RefusedError(
                "pickling would cut this Value off from the argument that is being differentiated, "
                "so it cannot go to another process; use threads, or call ag.grad in the worker",
                [self],
            )
        if trace := _trace():
            trace.abandon("it copies or pickles a Value")
        fields = self._operation, self.inputs, self._seen, self._number, self._grad, self.label
        kind, state = getattr(self, "_pickles_as", type(self)), getattr(self, "__dict__", None)
        return _restore, (pickling.preamble(self), kind, *fields), state

    def __copy__(self, *memo: Any) -> Any:
        if self._flags & ARGUMENT and calls.needing([self]):
            return self  # It stands for a float, whose copy is itself.
        return pickling.copied(self, *memo)

    __deepcopy__ = __copy__

    def _record(self, op: Op, inputs: Sequence[Any]) -> Value:
        return record(op, tuple(map(lift, inputs)))

    _backward = _children = _prev = _op = property(_private_hook, _private_hook)


def node(op: Op, inputs: Any, were: Any, number: Any, flags: int) -> Value:
    """A new node, from one input and its number, or from a tuple of each."""
    new = _blank(Value)
    new._left, new._left_was, new._right = inputs, were, None
    new._number = new._was = number
    new._operation, new._grad, new.label = op, 0.0, None
    new._flags, new._group, new._serial = flags, _group(), next_serial()
    return new


def record(op: Op, inputs: tuple[Value, ...]) -> Value:
    """Apply an operation to Values."""
    flags, were = 0, []
    for x in inputs:
        flags |= x._flags
        were.append(x._number)
    return node(op, inputs, tuple(were), op.value(*were), flags & ~NUMPY)


def deposit(adjoint: dict[Value, float]) -> None:
    with tracing.gradients_lock:
        if journal := _journal():
            journal.note_grads(x for x in adjoint if x._left is NO_INPUTS and x._flags & VARIES)
        for value, amount in adjoint.items():
            value._grad = value._grad + amount if value._left is NO_INPUTS else amount


def leaf(role: Op, number: float, label: str | None = None) -> Value:
    new = node(role, NO_INPUTS, None, number, 0 if role is table.constant else VARIES)
    new.label = label
    return new


def operand(x: Any) -> Value | None:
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


def lift(x: Any) -> Value:
    """As `operand`, but what is no number is an error."""
    found = x if type(x) is Value else operand(x)
    return leaf(table.constant, as_float(x)) if found is None else found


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


def _restore(
    _preamble: object, kind: type[Value], op: Op, inputs: Any, seen: Any, *fields: Any
) -> Value:
    """Pickles name this function."""
    new = _blank(kind)
    new._operation, new._left, new._right = op, inputs or NO_INPUTS, None
    new._left_was, new._was = seen[:-1], seen[-1] if seen else 0.0
    new._number, new._grad, new.label = fields
    new._flags = 0 if op is table.constant else VARIES
    new._group, new._serial = None, next_serial()
    return new
