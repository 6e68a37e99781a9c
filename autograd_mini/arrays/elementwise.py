"""Ufuncs, and the other functions that work on each element alone."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from autograd_mini.arrays.array import (
    KINDS,
    UnsupportedError,
    ValueArray,
    as_array,
    assemble,
    boxed,
    built,
    holds_value,
    is_float,
    kind_of,
    numbers_of,
    operand,
    operands,
    refuse_masked,
    settled,
)
from autograd_mini.arrays.dispatch import implements
from autograd_mini.engine import Value, functions, gamma, special, table
from autograd_mini.engine.op import Op
from autograd_mini.engine.structure import RECORDED, Shape
from autograd_mini.engine.tracing import StandIn

Scalar = Callable[..., Any]
BARE_FLOATS = frozenset({Value, float, np.float64})


def each(function: Scalar, arguments: Sequence[Any], takes: Sequence[type], gives: type) -> Any:
    """A function of numbers, on each element of its broadcast arguments."""
    arrays = [x if type(x) in BARE_FLOATS else as_array(x) for x in arguments]
    shapes = {x.shape for x in arrays if type(x) not in BARE_FLOATS} - {()} or {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop()
    return built(shape, gives, map(function, *map(_spread, arrays, takes, repeat(shape))))


def _spread(x: Any, kind: type, shape: Shape) -> Iterable[Any]:
    """The operand for each place in the shape."""
    if type(x) in BARE_FLOATS and kind is np.float64:
        return repeat(operand(x), math.prod(shape))
    items = operands(x := as_array(x), kind)
    if x.shape == shape or not x.shape:
        return items if x.shape else items * math.prod(shape)
    places = np.broadcast_to(np.arange(x.size).reshape(x.shape), shape)
    return map(items.__getitem__, places.ravel().tolist())


def broadcast(function: Scalar, arguments: Sequence[Any]) -> Any:
    """As `each`, for the engine's own functions: plain numbers give a plain array."""
    for argument in arguments:
        refuse_masked(argument)
    boxes = [boxed((), [x]) if isinstance(x, RECORDED) else x for x in arguments]
    elements = np.broadcast(*(np.asarray(x, dtype=object) for x in boxes))
    results = built(elements.shape or (1,), np.float64, map(function, *elements.iters))
    return assemble(elements.shape, list(results.flat)) if elements.shape else results[0]


@dataclass(frozen=True)
class Elementwise:
    """A ufunc's rules: for floats, and for the ints and bools that a trace has stand-ins for."""

    on_floats: Scalar | None
    on_whole: Scalar | None = None

    def __call__(self, ufunc: np.ufunc, *inputs: Any) -> Any:
        arrays = list(map(as_array, inputs))
        dtype = _result_dtype(ufunc, *map(_sample, inputs, arrays))
        if dtype.type not in KINDS and not (dtype.kind == "f" and holds_value(arrays)):
            raise UnsupportedError(f"with a result of {dtype}")
        gives = np.float64 if dtype.kind == "f" else dtype.type
        takes = kind_of(*arrays) if gives is np.bool_ else gives
        if (rule := self.on_floats if takes is np.float64 else self.on_whole) is None:
            raise UnsupportedError(f"of {np.dtype(takes)}")
        if takes is not np.float64 and len(arrays) == 2:
            rule = partial(_past_numpy, rule)
        return each(rule, arrays, [takes] * len(arrays), gives)


def _past_numpy(rule: Scalar, a: Any, b: Any) -> Any:
    """The operator of a NumPy scalar would hand a stand-in on its right back to the ufunc."""
    return rule(a.item() if isinstance(b, StandIn) and not isinstance(a, StandIn) else a, b)


def _sample(given: Any, array: Any) -> Any:
    """What NumPy chooses a result's dtype by: an array's dtype, or the type of a Python number."""
    if isinstance(given, int | float) and not isinstance(given, np.generic):
        return given.__class__
    return np.dtype(kind_of(array)) if type(array) is ValueArray else array.dtype


@cache
def _result_dtype(ufunc: np.ufunc, *samples: Any) -> Any:
    with np.errstate(all="ignore"):
        return ufunc(*(x(1) if isinstance(x, type) else np.ones(1, x) for x in samples)).dtype


def choose(condition: Any, a: Any, b: Any) -> Any:
    """a if condition else b, which is recorded only if a trace does not yet know the condition."""
    return table.where(condition, a, b) if isinstance(condition, StandIn) else a if condition else b


def _arithmetic(python: Scalar, op: Op) -> Scalar:
    """Operators make the leanest nodes, but on two plain floats they could raise."""
    return lambda a, b: op.value(a, b) if type(a) is float is type(b) else python(a, b)


def _leanest(rule: Scalar) -> Scalar:
    """An operation of one input, by Value's own method if there is one."""
    method = vars(Value).get(rule.name) if isinstance(rule, Op) else None
    return rule if method is None else lambda x: method(x) if type(x) is Value else rule(x)


def _whole_power(a: Any, b: Any) -> Any:
    return a ** settled(b)  # A negative power is an error.


def _whole_division(python: Scalar) -> Scalar:
    return lambda a, b: choose(b == 0, 0, python(a, b + (b == 0)))


def _negative(x: Any) -> Any:
    """The sign bit, which 1 / x shows for a zero."""
    return (x < 0) | (table.div(1.0, x) < 0)


def fmax(a: Any, b: Any) -> Any:
    return choose(a != a, b, choose(b != b, a, table.maximum(a, b)))


def fmin(a: Any, b: Any) -> Any:
    return choose(a != a, b, choose(b != b, a, table.minimum(a, b)))


def _heaviside(x: Any, at_zero: Any) -> Any:
    return choose(x == 0, at_zero, choose(x != x, math.nan, table.step(x)))


def _entropy(x: Any) -> Any:
    return choose(x < 0, -math.inf, -special.xlogy(x, x))


def _commuted(python: Scalar) -> tuple[None, Scalar]:
    """With a stand-in first, as NumPy's bool would call the ufunc again."""
    return None, lambda a, b: python(b, a) if type(a) is np.bool_ else python(a, b)


def _same(rule: Scalar) -> tuple[Scalar, Scalar]:
    return rule, rule


_LOG_2 = math.log(2)

# fmt: off
_UFUNCS: dict[str, dict[str, Any]] = {
    "Arithmetic": {
        "add": _same(operator.add), "subtract": _same(operator.sub),
        "multiply": _same(operator.mul), "divide": _arithmetic(operator.truediv, table.div),
        "power": (_arithmetic(operator.pow, table.power), _whole_power),
        "float_power": table.power, "square": (lambda x: x * x,) * 2,
        "reciprocal": lambda x: table.div(1.0, x), "sqrt": table.sqrt, "cbrt": table.cbrt,
        "negative": _same(operator.neg), "positive conjugate": _same(lambda x: x),
        "absolute fabs": _same(abs), "hypot": table.hypot,
        "copysign": lambda a, b: choose(_negative(a) ^ _negative(b), -a, a),
        "maximum": _same(table.maximum), "minimum": _same(table.minimum),
        "fmax": _same(fmax), "fmin": _same(fmin),
    },
    "Exponentials and trigonometry": {
        "exp": table.exp, "expm1": table.expm1, "exp2": special.exp2, "log": table.log,
        "log2": table.log2, "log10": table.log10, "log1p": table.log1p,
        "logaddexp": table.logaddexp,
        "logaddexp2": lambda a, b: table.logaddexp(a * _LOG_2, b * _LOG_2) / _LOG_2,
        "sin": table.sin, "cos": table.cos, "tan": table.tan, "arcsin": table.asin,
        "arccos": table.acos, "arctan": table.atan, "arctan2": table.atan2, "sinh": table.sinh,
        "cosh": table.cosh, "tanh": table.tanh, "arcsinh": table.asinh, "arccosh": table.acosh,
        "arctanh": table.atanh, "deg2rad radians": lambda x: x * (math.pi / 180),
        "rad2deg degrees": lambda x: x * (180 / math.pi),
    },
    "Rounding and remainders": {
        "floor": _same(table.floor), "ceil": _same(table.ceil), "trunc": _same(table.trunc),
        "rint": table.rint, "sign": _same(table.sign), "heaviside": _heaviside, "fmod": table.fmod,
        "remainder": (table.mod, _whole_division(operator.mod)),
        "floor_divide": (table.floordiv, _whole_division(operator.floordiv)),
    },
    "Conditions": {
        "less": _same(operator.lt), "less_equal": _same(operator.le),
        "greater": _same(operator.gt), "greater_equal": _same(operator.ge),
        "equal": _same(operator.eq), "not_equal": _same(operator.ne),
        "isnan": _same(lambda x: x != x), "isinf": _same(lambda x: abs(x) == math.inf),
        "isfinite": _same(lambda x: abs(x) < math.inf), "signbit": _negative,
        "logical_not": _same(lambda x: x == 0),
        "logical_and": _same(lambda a, b: (a != 0) & (b != 0)),
        "logical_or": _same(lambda a, b: (a != 0) | (b != 0)),
        "logical_xor": _same(lambda a, b: (a != 0) ^ (b != 0)),
        "invert": (None, operator.invert), "bitwise_and": _commuted(operator.and_),
        "bitwise_or": _commuted(operator.or_), "bitwise_xor": _commuted(operator.xor),
    },
}
_SPECIAL: dict[str, Scalar] = {
    "gammaln": gamma.lgamma, "psi": gamma.digamma, "betaln": special.betaln,
    "expit": table.sigmoid, "log_expit": lambda x: -table.softplus(-x), "logit": special.logit,
    "erf": table.erf, "erfc": table.erfc, "ndtr": special.ndtr, "log_ndtr": special.log_ndtr,
    "xlogy": special.xlogy, "xlog1py": special.xlog1py, "entr": _entropy, "expm1": table.expm1,
    "log1p": table.log1p, "exp2": special.exp2, "cbrt": table.cbrt,
}
# fmt: on

for _topic, _rules in _UFUNCS.items():
    for _names, _rule in _rules.items():
        implements(_topic, _names)(
            Elementwise(*_rule if type(_rule) is tuple else [_leanest(_rule)])
        )
for _names, _rule in _SPECIAL.items():
    implements("Special functions", _names, "scipy.special")(Elementwise(_leanest(_rule)))


@implements("Conditions", "where")
def where(condition: Any, *branches: Any) -> Any:
    if not branches:
        return np.nonzero(condition)
    if len(branches) != 2:
        raise ValueError("where takes both of its branches, or neither")
    kind = kind_of(*map(as_array, branches))
    return each(choose, [truth(condition), *branches], [np.bool_, kind, kind], kind)


def truth(x: Any) -> Any:
    array = as_array(x)
    return array if kind_of(array) is np.bool_ else as_array(array != 0)


@implements("Conditions", "select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@implements("Arithmetic", "clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if hasattr(a, "iloc"):  # To pandas, a bound that is NaN is no bound.
        low = low if low is None else np.fmax(low, -math.inf)
        high = high if high is None else np.fmin(high, math.inf)
    if low is None or high is None or hasattr(a, "iloc"):
        above = np.positive(a) if low is None else np.maximum(a, low)
        return above if high is None else np.minimum(above, high)
    kind = kind_of(*map(as_array, (a, low, high)))
    return each(functions.clip, [a, low, high], [kind] * 3, kind)


@implements("Rounding and remainders", "round around round_")
def round_(a: Any, decimals: int = 0) -> Any:
    if not is_float(as_array(a)):
        raise UnsupportedError("of whole numbers")
    scale = 10.0 ** abs(decimals := operator.index(decimals))
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


@implements("Rounding and remainders", "divmod")
def divmod_(a: Any, b: Any) -> Any:
    return np.floor_divide(a, b), np.remainder(a, b)


@implements("Rounding and remainders", "fix")
def fix(x: Any) -> Any:
    return np.trunc(x)


@implements("Exponentials and trigonometry", "sinc")
def sinc(x: Any) -> Any:
    return each(special.sinc, [x], [np.float64], np.float64)


@implements("Conditions", "nan_to_num")
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not is_float(as_array(x)):
        return np.copy(x) if copy else x
    largest = np.finfo(float).max
    result = where(x == math.inf, largest if posinf is None else posinf, x)
    result = where(x == -math.inf, -largest if neginf is None else neginf, result)
    result = where(np.isnan(x), nan, result)
    if copy or isinstance(x, RECORDED):
        return result
    x[...] = result
    return x


@implements("Conditions", "isposinf")
def isposinf(x: Any) -> Any:
    return np.equal(x, math.inf)


@implements("Conditions", "isneginf")
def isneginf(x: Any) -> Any:
    return np.equal(x, -math.inf)


@implements("Conditions", "isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b, rtol, atol = (numbers_of(x) * 1.0 for x in (a, b, rtol, atol))
    with np.errstate(invalid="ignore"):
        close = (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements("Conditions", "allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan)).item()


@implements("Conditions", "array_equal")
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    return np.shape(a1) == np.shape(a2) and allclose(a1, a2, 0.0, 0.0, equal_nan)


@implements("Arithmetic", "real real_if_close")
def real(val: Any) -> Any:
    return val


@implements("Arithmetic", "imag")
def imag(val: Any) -> Any:
    return 0.0 if isinstance(val, Value) else val.imag
