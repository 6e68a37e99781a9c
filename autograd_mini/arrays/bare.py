"""What NumPy and pandas do with a bare array of objects, such as np.array([v, w]), unasked.

Their loops then use Python's operators. That is right but for NaN, for logic, and for the dtype
that pandas sees. We cannot follow those loops. So where one may have gone wrong under a
transformation, the function runs again on plain floats, and is refused unless it gives the same
value.
"""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from autograd_mini.arrays.operands import numbers_of
from autograd_mini.engine import calls, structure, tracing
from autograd_mini.engine.border import NO_BARE_ARRAYS
from autograd_mini.engine.calls import RefusedError
from autograd_mini.engine.fields import ARGUMENT, NUMPY


def compare_with_floats(call: calls.Call, result: Any, on_floats: Callable[[], Any]) -> None:
    if tracing.current.get():  # The real call has been checked.
        return
    ours = _numbers(result)
    if not call.doubt and np.isfinite(ours).all():
        return
    try:
        with np.errstate(all="ignore"):
            theirs = _numbers(on_floats())
            is_repeatable = _agree(ours, theirs) or _agree(theirs, _numbers(on_floats()))
    except (ArithmeticError, AttributeError, TypeError, ValueError):  # It needs Values.
        theirs, is_repeatable = np.zeros(0), False
    if not _agree(ours, theirs) and (
        is_repeatable or (call.is_likely and not np.isfinite(ours).all())
    ):
        cause = call.doubt or f"a NaN or an infinity was in an array of objects; {NO_BARE_ARRAYS}"
        raise RefusedError(f"the function gives another value on Values than on floats: {cause}")


def _numbers(result: Any) -> Any:
    parts: list[Any] = []
    structure.split(structure.mapped(numbers_of, result), parts, whole=True)
    return np.concatenate([[], *[np.ravel(np.asarray(part, float)) for part in parts]])


def _agree(a: Any, b: Any) -> bool:
    floor = 1e-9 * np.abs(b).max(initial=1e-3, where=np.isfinite(b))
    return bool(a.shape == b.shape and np.allclose(a, b, 1e-9, floor, equal_nan=True))


def condition(holds: bool, flags: int) -> Any:
    """What a comparison of Values gives, if they stand for NumPy's floats or have met NumPy."""
    return np.bool_(holds) if flags & NUMPY else _Either(holds) if flags & ARGUMENT else holds


def _refuse(*_: object) -> NoReturn:
    raise RefusedError(
        "this Value has been in a bare array, so we cannot tell whether its conditions are "
        "NumPy's, for which ~ is 'not' and + is 'or'; write bool(v > 0), or " + NO_BARE_ARRAYS,
        calls.arguments(),
    )


class _Either:
    """A bool, Python's or NumPy's. It does all on which the two agree."""

    def __init__(self, holds: bool) -> None:
        self.holds = holds

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.holds, dtype)

    ndim, dtype, __invert__, __neg__ = 0, np.dtype(bool), _refuse, _refuse

    def item(self) -> bool:
        return self.holds


def _as_a_bool(name: str, swap: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__", None) or __builtins__[name]  # type: ignore[index]

    def method(self: _Either, *others: Any) -> Any:
        if name in ("add", "sub") and isinstance(others[0], _Either | bool):
            _refuse()
        xs = [x.holds if type(x) is _Either else x for x in (self, *others)]
        result = function(*xs[:: -1 if swap else 1])
        return _Either(result) if type(result) is bool and name in ("and", "or", "xor") else result

    return method


for _name in "bool", "int", "float", "index", "repr", "hash", "eq", "ne", "lt", "le", "gt", "ge":
    setattr(_Either, f"__{_name}__", _as_a_bool(_name))
for _name in "add", "sub", "mul", "truediv", "pow", "and", "or", "xor":
    setattr(_Either, f"__{_name}__", _as_a_bool(_name))
    setattr(_Either, f"__r{_name}__", _as_a_bool(_name, swap=True))
