"""`primitive`: an operation of the user's own."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import MethodType
from typing import Any, cast

from autograd_mini.engine import naming, tracing
from autograd_mini.engine.coercion import real
from autograd_mini.engine.functions import Function
from autograd_mini.engine.op import Op
from autograd_mini.engine.structure import RECORDED


def primitive(name: str, value: Callable[..., Any], partials: Callable[..., Any]) -> Function:
    """A new operation, from `value(*inputs)` and `partials(*inputs, out)`, one for each input.

    Written with operators and `ag` functions, it has derivatives of every order and compiles.
    If it calls code that takes only floats, it has first derivatives.
    """
    if not (isinstance(name, str) and callable(value) and callable(partials)):
        raise TypeError(
            "primitive takes a name and two functions, as in "
            'primitive("cube", value=lambda x: x**3, partials=lambda x, out: (3 * x**2,))'
        )
    code = _UserCode(name, value, partials)
    return _Primitive(_UserOp(name, code.value, code.partials, None), f"{name}, a primitive.")


class _Primitive(Function):
    @cached_property
    def _carrier(self) -> Callable[[], "_UserCode"]:
        return naming.carrier_for(*_home_of(self.op) or ("", ""), _code_of(self.op))

    def __getstate__(self) -> dict[str, object]:
        return {name: held for name, held in vars(self).items() if name != "_carrier"}


class _UserOp(Op):
    def __reduce__(self) -> tuple[Any, ...]:
        """By its name if a module holds it, since its lambdas would not pickle."""
        if (home := _home_of(self)) is None:
            return _UserOp, (self.name, self.value, self.partials, None)
        if home[0] != "__main__":
            return _imported, home
        return _in_main, home[1:], cast(_Primitive, naming.found_at(*home))._carrier

    def __setstate__(self, carrier: Callable[[], "_UserCode"]) -> None:
        if not hasattr(self, "name"):
            code = carrier()
            Op.__init__(self, code.name, code.value, code.partials, None)


def _code_of(op: Op) -> "_UserCode":
    return cast(_UserCode, cast(MethodType, op.value).__self__)


def _home_of(op: Op) -> tuple[str, str] | None:
    """The module of the user's that holds this primitive, and its name there."""
    for function in (_code_of(op).user_value, _code_of(op).user_partials):
        module = sys.modules.get(getattr(function, "__module__", None) or "")
        for name, held in vars(module).items() if module else ():
            if isinstance(held, _Primitive) and held.op is op:
                return function.__module__, name
    return None


def _imported(module: str, name: str) -> Op:
    """Pickles name this function."""
    op: Op = getattr(import_module(module), name).op
    return op


def _in_main(name: str) -> Op:
    found = naming.found_at("__main__", name)
    return found.op if isinstance(found, Function) else object.__new__(_UserOp)


@dataclass(frozen=True)
class _UserCode:
    """The user's two functions, held to the engine's semantics."""

    name: str
    user_value: Callable[..., Any]
    user_partials: Callable[..., Any]

    def value(self, *inputs: Any) -> Any:
        try:
            return self._run("value", lambda *xs: [self.user_value(*xs)], inputs)[0]
        except Exception:
            tracing.note_error(self.name)
            raise

    def partials(self, *seen: Any) -> list[Any]:
        partials = self._run("rule", self.user_partials, seen)
        if len(partials) != len(seen) - 1:
            raise ValueError(
                f"the rule of {self.name!r} returned {len(partials)} partial(s) for "
                f"{len(seen) - 1} input(s); return a tuple with one for each input"
            )
        return partials

    def _run(self, part: str, code: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
        symbolic = any(isinstance(x, RECORDED) for x in arguments)
        try:
            results = _with_ieee_semantics(code, arguments)
        except (ArithmeticError, ValueError) as error:
            raise ValueError(
                f"the {part} of {self.name!r} failed at {tuple(arguments)} ({error}); ag.log, "
                "ag.exp and NumPy's functions give NaN or inf where those of math raise an error"
            ) from error
        except (TypeError, AttributeError) as error:
            if not symbolic:
                error.add_note(f"Raised by the {part} of {self.name!r}, which is given floats.")
                raise
            raise TypeError(
                f"the {part} of {self.name!r} works only on floats, so the operation has no "
                "higher derivatives and cannot be compiled; write it with ag functions or with "
                "other primitives"
            ) from error
        return [self._number(part, result, symbolic) for result in results]

    def _number(self, part: str, result: Any, symbolic: bool) -> Any:
        if not isinstance(result, RECORDED) and getattr(result, "ndim", None) == 0:
            result = result.item()
        if isinstance(result, RECORDED) and symbolic:
            return result
        if (number := real(result)) is None:
            raise TypeError(
                f"the {part} of {self.name!r} returned {result!r} where a real number belongs; "
                "if it uses a Value, pass that Value as an input"
            )
        return number


def _with_ieee_semantics(code: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    def run(arguments: Iterable[Any]) -> list[Any]:
        results = code(*arguments)
        is_many = isinstance(results, Iterable) and getattr(results, "ndim", 1) > 0
        return list(results) if is_many else [results]

    try:
        results = run(arguments)
        if not any(isinstance(result, complex) for result in results):
            return results
    except (ArithmeticError, TypeError):  # A TypeError may come of a complex intermediate.
        pass
    import numpy as np

    with np.errstate(all="ignore"):
        return run(np.float64(x) if type(x) is float else x for x in arguments)
