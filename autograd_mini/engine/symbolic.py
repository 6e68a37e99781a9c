"""`Symbolic`: a number that is not known yet. Running a rule on it writes the rule down."""

from typing import Any, NoReturn

from autograd_mini.engine import careful, table
from autograd_mini.engine.op import Op
from autograd_mini.engine.tracing import StandIn, TraceError


def _operator(op: Op) -> tuple[Any, Any]:
    return (lambda a, b: a._record(op, (a, b))), (lambda b, a: b._record(op, (a, b)))


class Symbolic(StandIn):
    """Each operator hands its op of the table to `_record`."""

    __slots__ = ()

    def as_type(self, kind: type) -> Any:
        return self

    def settle(self, *_: object) -> NoReturn:
        raise TraceError("it branches on a number, or needs one as a float")

    __bool__ = __float__ = __int__ = settle
    __add__, __radd__ = _operator(table.add)
    __sub__, __rsub__ = _operator(table.sub)
    __mul__, __rmul__ = _operator(table.mul)
    __truediv__, __rtruediv__ = _operator(table.div)
    __floordiv__, __rfloordiv__ = _operator(careful.floordiv)
    __mod__, __rmod__ = _operator(careful.mod)
    __pow__, __rpow__ = _operator(table.power)
    __lt__, __gt__ = _operator(table.less)
    __le__, __ge__ = _operator(table.less_equal)
    __and__, __rand__ = _operator(table.both)
    __or__, __ror__ = _operator(table.either)
    __xor__, __rxor__ = _operator(table.not_equal)
    __eq__, __ne__ = _operator(table.equal)[0], _operator(table.not_equal)[0]

    def __neg__(self) -> Any:
        return table.neg(self)

    def __abs__(self) -> Any:
        return table.absolute(self)

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return self == 0
