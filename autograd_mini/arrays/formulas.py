"""The table's scalar rules, run on whole arrays.

A rule is first written down as a `Formula`, without the steps that lead to no wanted result, and
without the branches that its constants rule out. That becomes a Python function of NumPy calls.
"""

import operator
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from autograd_mini.arrays.flows import Array, masked
from autograd_mini.engine import Value, border, careful, gamma, table, tracing
from autograd_mini.engine.coercion import as_float
from autograd_mini.engine.op import Op
from autograd_mini.engine.symbolic import Symbolic

# fmt: off
UFUNC_OF: dict[Op, Any] = {
    table.add: np.add, table.sub: np.subtract, table.mul: np.multiply, table.div: np.divide,
    table.neg: np.negative, table.power: np.power, table.sqrt: np.sqrt, table.cbrt: np.cbrt,
    table.identity: np.positive, table.absolute: np.absolute, table.hypot: np.hypot,
    table.maximum: np.maximum, table.minimum: np.minimum, table.exp: np.exp, table.expm1: np.expm1,
    table.log: np.log, table.log2: np.log2, table.log10: np.log10, table.log1p: np.log1p,
    careful.logaddexp: np.logaddexp, table.sin: np.sin, table.cos: np.cos, table.tan: np.tan,
    table.asin: np.arcsin, table.acos: np.arccos, table.atan: np.arctan, table.atan2: np.arctan2,
    table.sinh: np.sinh, table.cosh: np.cosh, table.tanh: np.tanh, table.asinh: np.arcsinh,
    table.acosh: np.arccosh, table.atanh: np.arctanh, table.floor: np.floor, table.ceil: np.ceil,
    table.trunc: np.trunc, table.rint: np.rint, table.sign: np.sign, careful.fmod: np.fmod,
    careful.mod: np.remainder, careful.floordiv: np.floor_divide, table.less: np.less,
    table.less_equal: np.less_equal, table.equal: np.equal, table.not_equal: np.not_equal,
    table.both: np.logical_and, table.either: np.logical_or,
}
# fmt: on
_SIGNS: dict[object, str] = {np.add: "+", np.subtract: "-", np.multiply: "*"}
_IN_SCIPY = {table.erf: "erf", table.erfc: "erfc", gamma.lgamma: "gammaln"}
_POWERS: dict[float, Callable[[Any], Any]] = {
    0: lambda x: 1.0, 1: lambda x: x, 2: lambda x: x * x, 3: lambda x: x * x * x,
    -1: lambda x: 1.0 / x, -2: lambda x: (1.0 / x) * (1.0 / x),
}  # fmt: skip


def _chosen(condition: Array, a: Array, b: Array) -> Array:
    """As np.where, by arithmetic on the bits, which no processor has to guess at."""
    if type(condition) is not np.ndarray or condition.size < 1000 or condition.dtype != bool:
        return np.where(condition, a, b)
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype != float or b.dtype != float or not condition.any() or condition.all():
        return np.where(condition, a, b)
    if not b.ndim and b.tobytes() == bytes(8):
        return masked(a, condition)
    bits = (a.view(np.int64) ^ b.view(np.int64)) * condition
    bits ^= b.view(np.int64)
    return bits.view(float)


def _compared(ufunc: np.ufunc, a: Array, b: Array) -> Array:
    if type(a) is np.ndarray and a.dtype == bool and type(b) is float and b == 0:
        return ~a if ufunc is np.equal else a
    return ufunc(a, b)


_KERNELS: dict[Op, Callable[..., Array]] = UFUNC_OF | {
    table.where: _chosen,
    table.identity: lambda x: x,
    table.detach: lambda x: x,
    table.equal: partial(_compared, np.equal),
    table.not_equal: partial(_compared, np.not_equal),
    table.relu: lambda x: np.maximum(x, 0.0),
}


@cache
def kernel_of(op: Op) -> Callable[..., Array] | None:
    """NumPy's or SciPy's function for an op of the table. The others are written with these."""
    if op not in _IN_SCIPY:
        return _KERNELS.get(op)
    if "scipy" in sys.modules or find_spec("scipy"):
        return getattr(import_module("scipy.special"), _IN_SCIPY[op])  # type: ignore[no-any-return]
    return np.vectorize(op.value, [float])


class Formula:
    """rule(*arguments), where an argument is a constant, or None for an array.

    If it `folds`, the first argument stands for all the numbers along some axes, which an op with
    any number of inputs then folds into one.
    """

    def __init__(
        self, rule: Callable[..., Sequence[Any]], arguments: Sequence[float | None],
        *, is_plain: bool, folds: bool = False,
    ) -> None:  # fmt: skip
        self._is_plain = is_plain
        self._known: dict[object, _Term] = {}
        given = [_Term(self, None, (), folds and not i) for i in range(len(arguments))]
        self._axes = _Term(self, None, (), False)
        token = tracing.current.set(None)
        try:
            results = rule(*[t if x is None else x for t, x in zip(given, arguments, strict=True)])
        finally:
            tracing.current.reset(token)
        self._names = {id(term): f"x{i}" for i, term in enumerate(given)} | {id(self._axes): "axes"}
        self._lines = [f"def run({', '.join(self._names.values())}=()):"]
        self._scope: dict[str, Any] = {}
        self._uses = Counter[int]()
        self._count(results)
        self._lines.append(f"return [{', '.join([self._text(x) for x in results])}]")
        exec("\n ".join(self._lines), self._scope)
        self.run: Callable[..., list[Array]] = self._scope["run"]
        """(*arguments, axes) -> the results."""

    def _count(self, terms: Sequence[Any]) -> None:
        for x in terms:
            self._uses[id(x)] += 1
            if isinstance(x, _Term) and self._uses[id(x)] == 1:
                self._count(x.operands)

    def _text(self, x: Any) -> str:
        """A step that is used once stays in its expression, so NumPy reuses its memory."""
        if isinstance(x, Value):
            raise tracing.TraceError("it uses a Value; pass that Value as an input")
        if not isinstance(x, _Term):
            return self._bound(x if type(x) is bool else as_float(x))
        if id(x) in self._names:
            return self._names[id(x)]
        texts = [self._text(operand) for operand in x.operands]
        sign = _SIGNS.get(x.function)
        text = f"({sign.join(texts)})" if sign else f"{self._bound(x.function)}({', '.join(texts)})"
        if self._uses[id(x)] == 1 and len(text) < 200:
            return text
        self._names[id(x)] = name = f"y{len(self._lines)}"
        self._lines.append(f"{name} = {text}")
        return name

    def _bound(self, thing: object) -> str:
        self._scope[name := f"c{len(self._scope)}"] = thing
        return name

    def term(self, op: Op, xs: Sequence[Any]) -> Any:
        last = xs[-1] if type(xs[-1]) in (float, int, bool) else None
        if op is table.where and not isinstance(xs[0], _Term):
            return xs[1] if xs[0] else xs[2]
        if op in (table.both, table.either) and not all(isinstance(x, _Term) for x in xs):
            unknown, known = xs if isinstance(xs[0], _Term) else xs[::-1]
            return unknown if bool(known) == (op is table.both) else bool(known)
        if op is table.power and last in _POWERS:
            return _POWERS[last](xs[0])
        if op is table.mul and any(type(x) is float and x == 1 for x in xs) and self._is_plain:
            return xs[isinstance(xs[1], _Term)]
        if op is table.dot:
            n = len(xs) // 2
            return table.total(*map(operator.mul, xs[:n], xs[n : 2 * n]), *xs[2 * n :])
        if op is table.total:
            return reduce(
                operator.add, [x._fold(op) if hasattr(x, "_fold") and x.spans else x for x in xs]
            )
        function = kernel_of(op) if self._is_plain else border.arrays().on_each(op)
        if function is None or op.domain is None:
            return op.value(*xs)
        return self.step(op, function, xs, any(getattr(x, "spans", False) for x in xs))

    def step(self, key: object, function: Any, xs: Sequence[Any], spans: bool) -> "_Term":
        key = key, *[id(x) if isinstance(x, _Term) else repr(x) for x in xs]
        return self._known.setdefault(key, _Term(self, function, xs, spans))


class _Term(Symbolic):
    __slots__ = ("formula", "function", "operands", "spans")

    def __init__(self, formula: Formula, function: Any, operands: Sequence[Any], spans: bool):
        self.formula, self.function, self.operands, self.spans = formula, function, operands, spans

    def _record(self, op: Op, inputs: Sequence[Any]) -> Any:
        return self.formula.term(op, inputs)

    def _fold(self, op: Op) -> "_Term":
        if not self.spans:
            raise tracing.TraceError("it folds single numbers")
        fold = partial(np.sum if op is table.total else np.max, keepdims=True)
        return self.formula.step((op, "fold"), fold, [self, self.formula._axes], False)
