"""The op table, run on registers.

A `Symbol` acts as a number, and arithmetic on it writes IR. So an op's own `value`, `partials` and
`taken` write its code, and nothing here knows any calculus.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import inf
from typing import Any

from autograd_mini.engine import Value, tracing
from autograd_mini.engine.coercion import as_float
from autograd_mini.engine.op import OPS, Op
from autograd_mini.engine.symbolic import Symbolic
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit.llvm import vector_math
from autograd_mini.jit.llvm.ir import BOOL, FLOAT, Function, Module, Reg

LIBM = frozenset({
    "pow", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos",
    "atan", "atan2", "hypot", "sinh", "cosh", "tanh", "erf", "erfc", "asinh", "acosh", "atanh",
    "cbrt", "lgamma", "fmod",
})  # fmt: skip
_INTRINSICS = frozenset({"sqrt", "floor", "ceil", "trunc", "rint"})
_INLINED_LINES = 1500  # In a longer function, vector math is called, so that LLVM stays quick.


def _root(x: Reg) -> Reg:
    return x.equals(-inf).select(inf, x.function.intrinsic("sqrt", x) + 0.0)  # As pow(x, 0.5).


def _whole_power(n: int, x: Reg) -> Reg:
    if n < 0:
        return _whole_power(-n, 1.0 / x)
    if n < 2:
        return x if n else x.function.constant(1.0)
    half = _whole_power(n // 2, x)
    return half * half * x if n % 2 else half * half


POWERS: dict[float, Callable[[Reg], Reg]] = {
    **{float(n): partial(_whole_power, n) for n in range(-13, 14)},
    0.5: _root,
    1.5: lambda x: _root(x) * abs(x),
    -0.5: lambda x: 1.0 / _root(x),
    -1.5: lambda x: 1.0 / _root(x) / abs(x),
    -2.5: lambda x: 1.0 / _root(x) / abs(x) / abs(x),
}


def _dot(*terms: Reg) -> Reg:
    n = len(terms) // 2
    products = map(operator.mul, terms[:n], terms[n : 2 * n])
    return reduce(operator.add, (*terms[2 * n :], *products)) + 0.0  # Never -0.0, as in the engine.


_ON_NUMBERS: dict[str, Callable[..., Reg]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "sum": lambda *xs: reduce(operator.add, xs) + 0.0,
    "dot": _dot,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": Reg.equals,
    "not_equal": Reg.differs,
}


QUICK = frozenset({*_ON_NUMBERS, "where", "and", "or", "identity", "detach", "relu", "maximum"})


class Symbol(Symbolic):
    __slots__ = ("reg",)

    def __init__(self, reg: Reg) -> None:
        self.reg = reg

    def _record(self, op: Op, inputs: Sequence[Term]) -> Any:
        return _lowered(self.reg.function, op, inputs)


Term = Symbol | Reg | float
"""What a rule is given, and what it gives."""


def number(function: Function, x: Term) -> Reg:
    if isinstance(x, Value):
        raise TraceError("it uses a Value; pass that Value as an input")
    reg = x.reg if isinstance(x, Symbol) else x
    if not isinstance(reg, Reg):
        return function.constant(as_float(reg))
    return reg.select(1.0, 0.0) if reg.kind == BOOL else reg


def condition(x: Term) -> Reg | bool:
    reg = x.reg if isinstance(x, Symbol) else x
    if not isinstance(reg, Reg):
        return bool(reg)
    return reg if reg.kind == BOOL else reg.differs(0.0)


def _lowered(function: Function, op: Op, xs: Sequence[Any]) -> Any:
    """No shortcut here changes a NaN or an infinity."""
    name = op.name if OPS.get(op.name) is op else None
    last = xs[-1] if type(xs[-1]) in (float, int) else None
    if name == "where":
        if isinstance(test := condition(xs[0]), bool):
            return xs[1] if test else xs[2]
        return Symbol(test.select(number(function, xs[1]), number(function, xs[2])))
    if name in ("and", "or"):
        tests: list[Any] = sorted(map(condition, xs), key=lambda x: isinstance(x, bool))
        a, b = tests
        if isinstance(b, bool):
            return Symbol(a) if b == (name == "and") else b
        return Symbol(a & b if name == "and" else a | b)
    if name in ("equal", "not_equal") and last == 0 and xs[0].reg.kind == BOOL:
        return Symbol(~xs[0].reg) if name == "equal" else xs[0]
    if name == "pow" and last in POWERS:
        return Symbol(POWERS[last](number(function, xs[0])))
    if name not in _ON_NUMBERS and name not in _INTRINSICS and name not in LIBM:
        return op.value(*[Symbol(number(function, x)) for x in xs])
    regs = function.unify(*[number(function, x) for x in xs])
    if name in _ON_NUMBERS:
        return Symbol(_ON_NUMBERS[name](*regs))
    return Symbol(function.intrinsic(name, *regs) if name in _INTRINSICS else _called(name, regs))


def _called(name: str, xs: Sequence[Reg]) -> Reg:
    function, lanes = xs[0].function, xs[0].lanes
    if lanes == 1 or name not in vector_math.FUNCTIONS:
        by_lane = [[x.lane(i) for x in xs] for i in range(lanes)]
        return function.vector(
            [function.call(f"c_{name}", x, FLOAT, is_pure=True) for x in by_lane]
        )
    if len(function.lines) < _INLINED_LINES:
        return vector_math.FUNCTIONS[name](*xs)
    symbol = f"vector_{name}_{lanes}"
    if symbol not in function.module.functions:
        shared = Function(function.module, symbol, [FLOAT], lanes)
        shared.result, shared.is_pure = vector_math.FUNCTIONS[name](*shared.arguments), True
    return function.call(symbol, xs, FLOAT, lanes, is_pure=True)


def symbolic(rule: Callable[..., Any], *arguments: Reg | float) -> Any:
    """Run a rule on registers. A float among them stays one, so the rule can simplify by it."""
    token = tracing.current.set(None)
    try:
        return rule(*[Symbol(x) if isinstance(x, Reg) else x for x in arguments])
    finally:
        tracing.current.reset(token)


def text_of(op: Op, arity: int) -> str:
    """A user's op as IR. It is another text once anything that the op's code reads has changed."""
    function = Function(Module(), "op", [FLOAT] * arity)
    try:
        function.result = out = number(function, symbolic(op.value, *function.arguments))
    except TypeError as error:
        raise TraceError(str(error)) from error
    try:
        partials = symbolic(op.partials, *function.arguments, out)
    except TypeError:  # That matters only if a derivative is taken, and is raised again then.
        return str(function)
    return " ".join([*[str(number(function, partial)) for partial in partials], str(function)])


def is_a_formula(rule: Callable[..., Any], arity: int, results: int) -> bool:
    """Whether it runs on registers, and gives so many numbers."""
    function = Function(Module(), "rule", [FLOAT] * arity)
    try:
        return len([number(function, x) for x in symbolic(rule, *function.arguments)]) == results
    except (TraceError, TypeError, AttributeError):
        return False
