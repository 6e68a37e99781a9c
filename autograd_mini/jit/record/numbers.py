"""`Number`: what a traced function holds in place of a plain float, int or bool.

Each operator runs on the plain numbers too, so its result has the type, and raises the errors, that
it would have without the trace. Whatever the table cannot express settles the numbers instead.
"""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.fields import BARE
from autograd_mini.engine.op import OPS, Op
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import lift
from autograd_mini.jit.reasons import Reason

if TYPE_CHECKING:
    from autograd_mini.jit.record.trace import Guarded

Operator = Callable[[Any, Any], Any]
FLOATS, INTS, BOOLS = (float, np.float64), (int, np.int64), (bool, np.bool_)
KINDS = frozenset(FLOATS + INTS + BOOLS)
EXACT = 2**53  # A float holds every whole number below this.

_DIVISIONS = frozenset({"div", "mod", "floordiv"})
_REFLECTED = {np.add: "__radd__", np.subtract: "__rsub__", np.multiply: "__rmul__"}
_FACTS = frozenset({"dtype", "ndim", "shape", "size", "imag"})


def _operator(name: str, python: Operator, *, swap: bool = False) -> Any:
    def method(self: Number, other: object) -> object:
        if type(other) is not Number and type(other) not in KINDS:
            if isinstance(other, Value) or not isinstance(other, Sequence | numbers.Number):
                return NotImplemented
            return python(*(other, self.settle())[:: 1 if swap else -1])  # A list, or a Fraction.
        return self._apply(OPS[name], python, *((other, self) if swap else (self, other)))

    return method


def _both_ways(name: str, python: Operator) -> tuple[Any, Any]:
    return _operator(name, python), _operator(name, python, swap=True)


def _arithmetic(name: str, python: Operator, *, swap: bool) -> object:
    """With a shortcut for floats, on which it cannot raise. Most of a recording is these."""
    op, general = OPS[name], _operator(name, python, swap=swap)

    def method(self: Number, other: object) -> object:
        recording, plain = self.recording, other.plain if type(other) is Number else other
        is_exact = type(plain) in FLOATS or (type(plain) is int and abs(plain) < EXACT)
        if not (is_exact and type(self.plain) in FLOATS and recording.is_on):
            return general(self, other)
        result = python(plain, self.plain) if swap else python(self.plain, plain)
        if type(result) is not float:
            recording.note_numpy()
        inputs = (lift(other), self.node) if swap else (self.node, lift(other))
        return recording.stand_in(graph.made(op, inputs, 0.0), result)

    return method


def _connective(name: str, python: Operator, neutral: bool) -> object:
    general = _operator(name, python)

    def method(self: Number, other: object) -> object:
        if type(other) is bool and type(self.plain) in BOOLS:
            return self if other is neutral else type(self.plain)(other)
        return self if other is self else general(self, other)

    return method


def _settled(python: Callable[..., object], *, swap: bool = False) -> Any:
    def method(*xs: object) -> object:
        return python(*map(settled, xs[::-1] if swap else xs))

    return method


def _rounding(name: str, python: Callable[[Any], object]) -> Any:
    def method(self: Number, *digits: object) -> object:
        if digits or not math.isfinite(self.plain):
            return python(self.settle(), *map(settled, digits))
        return self._apply(OPS[name], python, self)

    return method


class Number(StandIn):
    __slots__ = ("plain", "recording")
    _read_by_traces = True

    def __init__(self, recording: Guarded, node: Value, plain: Any) -> None:
        self.recording, self.node, self.plain = recording, node, plain

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # So that isinstance(x, float) is as it would be.
        return type(self.plain)

    @property
    def __array_struct__(self) -> object:
        """NumPy is putting it in a bare array. As objects, conditions would go wrong under `~` and
        `+`, so they become real bools; and the loops over objects would pass over a NaN."""
        if type(self.plain) in BOOLS:
            return np.array(self.settle()).__array_struct__
        if self.recording.is_on:
            self.recording.note_numpy()
            self.node._flags |= BARE
        raise AttributeError("__array_struct__")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: object, **kwargs: object) -> object:
        self.recording.note_numpy()
        is_operator = ufunc in _REFLECTED and method == "__call__" and not kwargs
        if is_operator and type(inputs[0]) is np.float64:  # As in p[0] * x, where p is an array.
            return getattr(self, _REFLECTED[ufunc])(inputs[0])
        return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)

    def settle(self) -> Any:
        self.recording.guard(self.node, is_exact=type(self.plain) in FLOATS)
        return self.plain

    def as_type(self, kind: type) -> object:
        own = type(self.plain)
        if kind is own or kind not in KINDS:
            return self if kind is own else kind(self.settle())
        if kind in BOOLS and own not in BOOLS:
            return (self != 0).as_type(kind) if self.recording.is_on else kind(self.plain)
        if kind in INTS and own in FLOATS:
            whole = math.trunc(self)
            return whole.as_type(kind) if type(whole) is Number else kind(whole)
        return self.recording.stand_in(
            graph.made(table.identity, [self.node], 0.0), kind(self.plain)
        )

    def _record(self, op: Op, inputs: Sequence[object]) -> object:
        if any(isinstance(x, Value) for x in inputs):
            return lift(self)._record(op, inputs)
        if isinstance(self.plain, np.generic):
            self.recording.note_numpy()
        nodes = list(map(lift, inputs))
        result = op.value(*map(graph.number, nodes))
        return self.recording.stand_in(graph.made(op, nodes, result), result)

    def _apply(self, op: Op, python: Callable[..., Any], *xs: Any) -> object:
        recording = self.recording
        plains = [x.plain if type(x) is Number else x for x in xs]
        if not recording.is_on:
            return python(*plains)
        is_numpy = any(isinstance(x, np.generic) for x in plains)
        if is_numpy:
            recording.note_numpy()
        try:
            result = python(*plains)
        except ArithmeticError:
            _guard_the_cause(op, xs)
            raise
        kind = type(result)
        if kind in BOOLS and op is table.add:
            op = table.either
        is_bitwise = python in (operator.and_, operator.or_, operator.xor) and kind not in BOOLS
        is_huge = any(type(x) in INTS and abs(x) >= EXACT for x in (result, *plains))
        if kind not in KINDS or is_bitwise or is_huge:
            return python(*map(settled, xs))
        node = graph.made(op, list(map(lift, xs)), 0.0)
        if op is table.less or op is table.less_equal:
            recording.watch_bare(*node.inputs)
        elif kind in INTS and op is not table.add and op is not table.sub:  # An int has no -0.
            graph.set_number(node, float(result))
            node = graph.made(table.add, (node, lift(0.0)), 0.0)
        new = recording.stand_in(node, result)
        if kind in INTS:
            bool(abs(new.as_type(float)) < float(EXACT))  # Beyond that, a float loses its digits.
        elif not is_numpy and _may_raise(op, xs[-1]) and not recording.assume_finite(new.node):
            _guard_the_cause(op, xs)
        if op is table.power and type(xs[1]) is Number and all(map(_is_whole, xs)):
            bool(xs[1] < 0)  # 2 ** -1 is a float.
        return new

    __add__, __radd__ = (_arithmetic("add", operator.add, swap=x) for x in (False, True))
    __sub__, __rsub__ = (_arithmetic("sub", operator.sub, swap=x) for x in (False, True))
    __mul__, __rmul__ = (_arithmetic("mul", operator.mul, swap=x) for x in (False, True))
    __truediv__, __rtruediv__ = _both_ways("div", operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways("floordiv", operator.floordiv)
    __mod__, __rmod__ = _both_ways("mod", operator.mod)
    _power, __rpow__ = _both_ways("pow", operator.pow)
    __lt__, __gt__ = _both_ways("less", operator.lt)
    __le__, __ge__ = _both_ways("less_equal", operator.le)
    __eq__, __ne__ = _operator("equal", operator.eq), _operator("not_equal", operator.ne)
    __and__ = __rand__ = _connective("and", operator.and_, neutral=True)
    __or__ = __ror__ = _connective("or", operator.or_, neutral=False)
    __xor__, __rxor__ = _both_ways("not_equal", operator.xor)
    __lshift__, __rlshift__ = _settled(operator.lshift), _settled(operator.lshift, swap=True)
    __rshift__, __rrshift__ = _settled(operator.rshift), _settled(operator.rshift, swap=True)
    __floor__, __ceil__ = _rounding("floor", math.floor), _rounding("ceil", math.ceil)
    __trunc__, __round__ = _rounding("trunc", lambda x: int(x)), _rounding("rint", round)
    __float__, __complex__ = _settled(float), _settled(complex)
    __hash__ = _settled(hash)

    def __index__(self) -> int:
        """In `fit`'s rows, a whole float is an index. Elsewhere, Python's own call has raised."""
        is_whole = type(self.plain) is np.float64 and self == table.floor(self)
        return int(self) if is_whole else operator.index(self.settle())

    def __pow__(self, other: object, *modulus: object) -> object:
        return pow(*map(settled, (self, other, *modulus))) if modulus else self._power(other)

    def __divmod__(self, other: object) -> object:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> object:
        return other // self, other % self

    def __neg__(self) -> object:
        return self._apply(table.neg, operator.neg, self)

    def __pos__(self) -> object:
        return self._apply(table.identity, operator.pos, self)

    def __abs__(self) -> object:
        return self._apply(table.absolute, abs, self)

    def __invert__(self) -> object:
        return self == 0 if type(self.plain) is np.bool_ else ~self.settle()

    def __bool__(self) -> bool:
        return bool(settled(self if type(self.plain) in BOOLS else self != 0))

    def __int__(self) -> int:
        return int(settled(self.as_type(int)))

    def __format__(self, spec: str) -> str:
        return format(self._to_show(), spec)

    def __repr__(self) -> str:
        return repr(self._to_show())

    def __str__(self) -> str:
        return str(self._to_show())

    def _to_show(self) -> Any:
        if self.recording.is_on:
            self.recording.abandon(Reason.TEXT)
        return self.plain

    def __reduce__(self) -> tuple[object, ...]:
        return type(self.plain), (self.settle(),)

    def __copy__(self, *memo: object) -> Number:
        return self

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("real", "conjugate", "copy"):
            getattr(self.plain, name)
            return self if name == "real" else lambda: self
        if name == "item" and isinstance(self.plain, np.generic):
            return lambda: self.as_type(type(self.plain.item()))
        if name != "data" and hasattr(self.plain, name):
            return getattr(self.plain if name in _FACTS else self.settle(), name)
        return getattr(self.plain, name)


def _may_raise(op: Op, last: object) -> bool:
    """Where Python raises or turns complex, machine code gives an infinity or a NaN."""
    return op is table.power or (op.name in _DIVISIONS and type(last) is Number)


def _guard_the_cause(op: Op, xs: Sequence[object]) -> None:
    """Whether Python raises here depends on nothing but what this guards."""
    if op.name in _DIVISIONS:
        bool(xs[1] == 0)
    elif bool(xs[0] == xs[0]):  # A NaN stays one.
        for x in xs:
            settled(x)


def _is_whole(x: object) -> bool:
    return isinstance(x, int | np.integer)


def settled(x: object) -> Any:
    return x.settle() if type(x) is Number else x
