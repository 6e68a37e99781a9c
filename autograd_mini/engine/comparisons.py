"""A Value compares as its number does. The result is a bool, so `if` and `sorted` just work."""

from collections.abc import Callable
from typing import Any

from autograd_mini.engine import border, branches, table, tracing
from autograd_mini.engine.fields import BARE, NUMPY, Fields
from autograd_mini.engine.op import Op

_trace, _listener = tracing.current.get, branches.listener.get


def _comparison(op: Op, *, swap: bool = False) -> Callable[[Any, object], Any]:
    is_an_order = op in (table.less, table.less_equal)

    def method(self: Any, given: Any) -> Any:
        other = given if type(given) is type(self) else self._operand(given)
        if other is None:
            return NotImplemented
        if swap:
            self, other = other, self
        a, b, flags = self._number, other._number, self._flags | other._flags
        if is_an_order and (a != a or b != b):
            border.note_ordered_nan(self, other)
        if trace := _trace():
            return trace.compare(op, self, other)
        holds = bool(op.value(a, b))
        if tell := _listener():
            tell(holds, (self, other))
        return border.arrays().condition(holds, flags) if flags & (NUMPY | BARE) else holds

    return method


class Compared(Fields):
    __slots__ = ()
    __lt__, __gt__ = _comparison(table.less), _comparison(table.less, swap=True)
    __le__, __ge__ = _comparison(table.less_equal), _comparison(table.less_equal, swap=True)
    __eq__, __ne__ = _comparison(table.equal), _comparison(table.not_equal)
    # No two live objects share this hash, so sets and dicts of Values never fall back on ==.
    __hash__ = object.__hash__

    def __bool__(self: Any) -> bool:
        if self._flags & BARE:
            border.note_truth(self)
        return branches.decided(bool(self.data), self)
