"""`Number`: what a traced function holds in place of a plain float, int or bool.

Each operator runs on the plain numbers too, so its result has the type, and raises the errors, that
it would have without the trace. Whatever the table cannot express settles the numbers instead.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd_mini.engine import Value, border, graph, table
from autograd_mini.engine.op import OPS, Op
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import lift
from autograd_mini.jit import frames

if TYPE_CHECKING:
    from autograd_mini.jit.record.trace import Guarded

FLOATS, INTS, BOOLS = (float, np.float64), (int, np.int64), (bool, np.bool_)
KINDS = frozenset(FLOATS + INTS + BOOLS)
EXACT = 2**53  # A float holds every whole number below this.

_MAY_RAISE = frozenset({"div", "pow", "mod", "floordiv"})
_AS_IEEE = frozenset({"div", "pow"})  # So that ag.where(x != 0, 1 / x, 0) has an answer.
_FACTS = frozenset({"dtype", "ndim", "shape", "size", "imag"})


def _operator(name: str, python: Callable[[Any, Any], Any], *, swap: bool = False) -> Any:
    def method(self: Number, other: Any) -> Any:
        if type(other) is not Number and type(other) not in KINDS:
            if isinstance(other, np.floating | np.integer):
                other = np.float64(other) if other.dtype.kind == "f" else np.int64(other)
            elif isinstance(other, Value) or hasattr(other, "__array__"):
                return NotImplemented
            else:  # Such as a list to repeat, or a Fraction.
                return python(*(other, self.settle())[:: 1 if swap else -1])
        if name in ("less", "less_equal") and self.recording.is_on:
            border.refuse_lost_nan(self, other, is_strict=name == "less")
        elif name == "add" and type(self.plain) is np.bool_:
            border.refuse_in_a_loop("count")
        return self._apply(OPS[name], python, *((other, self) if swap else (self, other)))

    return method


def _both_ways(name: str, python: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _operator(name, python), _operator(name, python, swap=True)


def _connective(name: str, python: Callable[[Any, Any], Any], neutral: bool) -> Any:
    general = _operator(name, python)

    def method(self: Number, other: Any) -> Any:
        if type(other) is bool and type(self.plain) in BOOLS:
            return self if other is neutral else type(self.plain)(other)
        return self if other is self else general(self, other)

    return method


def _settled(python: Callable[..., Any], *, swap: bool = False) -> Any:
    def method(*xs: Any) -> Any:
        return python(*map(settled, xs[::-1] if swap else xs))

    return method


def _rounding(name: str, python: Callable[[Any], Any]) -> Any:
    def method(self: Number, *digits: Any) -> Any:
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
        # But this function of pandas' would go on to call float(), and so settle the number.
        is_converting = sys._getframe(1).f_code.co_name == "maybe_prepare_scalar_for_op"
        return Number if is_converting else type(self.plain)

    def settle(self) -> Any:
        self.recording.guard(self.node, is_exact=type(self.plain) in FLOATS)
        return self.plain

    def as_type(self, kind: type) -> Any:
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

    def _record(self, op: Op, inputs: Sequence[Any]) -> Any:
        if any(isinstance(x, Value) for x in inputs):
            return lift(self)._record(op, inputs)
        nodes = list(map(lift, inputs))
        result = op.value(*map(graph.number, nodes))
        return self.recording.stand_in(graph.made(op, nodes, result), result)

    def _apply(self, op: Op, python: Callable[..., Any], *xs: Any) -> Any:
        recording = self.recording
        plains = [x.plain if type(x) is Number else x for x in xs]
        if not recording.is_on:
            return python(*plains)
        is_risky = op.name in _MAY_RAISE and not any(isinstance(x, np.generic) for x in plains)
        is_caught = is_risky and (op.name not in _AS_IEEE or frames.may_catch())
        try:
            result = python(*plains)
        except ArithmeticError:
            if is_caught or not is_risky:
                return python(*map(settled, xs))
            return self._record(op, xs)  # The function has no answer, so IEEE's stands.
        kind = type(result)
        if kind in BOOLS and op is table.add:
            op = table.either
        is_bitwise = python in (operator.and_, operator.or_, operator.xor) and kind not in BOOLS
        is_huge = any(type(x) in INTS and abs(x) >= EXACT for x in (result, *plains))
        if kind not in KINDS or is_bitwise or is_huge:
            return python(*map(settled, xs))
        new = recording.stand_in(graph.made(op, list(map(lift, xs)), 0.0), result)
        if type(new) is Number:
            self._guard_the_type(op, xs, new, is_risky, is_caught)
        return new

    def _guard_the_type(
        self, op: Op, xs: Sequence[Any], new: Number, is_risky: bool, is_caught: bool
    ) -> None:
        """Other numbers could make Python raise, turn complex, or keep more digits than a float."""
        if type(new.plain) in INTS or is_caught:
            bound = EXACT if type(new.plain) in INTS else math.inf
            bool(abs(new.as_type(float)) < float(bound))
        if op is table.power and type(xs[1]) is Number and all(map(_is_whole, xs)):
            bool(xs[1] < 0)  # 2 ** -1 is a float.
        is_real_power = op is table.power and is_risky and not isinstance(xs[1], int)
        if is_real_power and (type(xs[1]) is Number or not xs[1].is_integer()):
            bool(xs[0] < 0)

    __add__, __radd__ = _both_ways("add", operator.add)
    __sub__, __rsub__ = _both_ways("sub", operator.sub)
    __mul__, __rmul__ = _both_ways("mul", operator.mul)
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
    __index__, __hash__ = _settled(operator.index), _settled(hash)

    def __pow__(self, other: Any, *modulus: Any) -> Any:
        return pow(*map(settled, (self, other, *modulus))) if modulus else self._power(other)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self._apply(table.neg, operator.neg, self)

    def __pos__(self) -> Any:
        return self._apply(table.identity, operator.pos, self)

    def __abs__(self) -> Any:
        return self._apply(table.absolute, abs, self)

    def __invert__(self) -> Any:
        return self == 0 if type(self.plain) is np.bool_ else ~self.settle()

    def __bool__(self) -> bool:
        if type(self.plain) not in BOOLS:
            border.refuse_in_a_loop("truth")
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
        if not frames.is_printing():
            return self.settle()
        self.recording.has_made_text = True
        return self.plain

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.plain), (self.settle(),)

    def __copy__(self, *memo: Any) -> Number:
        return self

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("real", "conjugate", "copy"):
            getattr(self.plain, name)
            return self if name == "real" else lambda: self
        if name == "item" and isinstance(self.plain, np.generic):
            return lambda: self.as_type(type(self.plain.item()))
        if name != "data" and hasattr(self.plain, name):
            return getattr(self.plain if name in _FACTS else self.settle(), name)
        if name not in ("data", "backward") and callable(getattr(Value, name, None)):
            self.recording.uses_methods |= frames.is_reading(name)
            return lambda *others: self.recording.plain(getattr(self.node, name)(*others), others)
        return getattr(self.plain, name)


def _is_whole(x: Any) -> bool:
    return isinstance(x, int | np.integer)


def settled(x: Any) -> Any:
    return x.settle() if type(x) is Number else x
