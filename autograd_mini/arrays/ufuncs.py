"""The answer to NumPy's `__array_ufunc__`: each ufunc's rule, its options and its methods."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from autograd_mini.arrays import askers, masks
from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.dispatch import (
    TABLE,
    as_dtype,
    call,
    implements,
    is_foreign,
    name_of,
    store,
)
from autograd_mini.arrays.flows import Primitive
from autograd_mini.arrays.formulas import UFUNC_OF
from autograd_mini.arrays.moves import AddAt
from autograd_mini.arrays.operands import (
    UnsupportedError,
    as_array,
    as_values,
    each,
    is_ours,
    masked_refusal,
    numbers_of,
    settled,
)
from autograd_mini.arrays.products import PRODUCT, matmul
from autograd_mini.arrays.reductions import in_turn, running
from autograd_mini.arrays.storage import constant
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.arrays.windows import positions_in
from autograd_mini.engine import Value, branches, careful, gamma, special, table, tracing
from autograd_mini.engine.backward import NO_INPUTS
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.fields import NUMPY
from autograd_mini.engine.op import Op
from autograd_mini.engine.structure import holds_value
from autograd_mini.engine.table import pick
from autograd_mini.engine.value import node

_LOG_2, _FLOAT64, _trace = math.log(2), np.dtype(float), tracing.current.get
_SINGLE = frozenset({Value, float, int, np.float64})


def _is_negative(x: Any) -> Any:
    """The sign bit, which 1 / x shows for a zero."""
    return (x < 0) | (table.div(1.0, x) < 0)


def _skipping_nan(op: Op) -> Callable[[Any, Any], Any]:
    return lambda a, b: pick(a != a, b, pick(b != b, a, op(a, b)))


# fmt: off
_CONDITIONS: dict[str, Any] = {
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt,
    "greater_equal": operator.ge, "equal": operator.eq, "not_equal": operator.ne,
    "isnan": lambda x: x != x, "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf, "signbit": _is_negative,
    "logical_not": lambda x: x == 0, "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0), "logical_xor": lambda a, b: (a != 0) ^ (b != 0),
}
# A name with no rule here is that of an op in `UFUNC_OF`.
_RULES: dict[str, dict[str, Any]] = {
    "Arithmetic": {
        "add subtract multiply divide power sqrt cbrt negative positive absolute hypot maximum "
        "minimum": None,
        "float_power": table.power, "square": lambda x: x * x, "conjugate": table.identity,
        "reciprocal": lambda x: table.div(1.0, x), "fabs": table.absolute,
        "copysign": lambda a, b: pick(_is_negative(a) ^ _is_negative(b), -a, a),
        "fmax": _skipping_nan(table.maximum), "fmin": _skipping_nan(table.minimum),
    },
    "Exponentials and trigonometry": {
        "exp expm1 log log2 log10 log1p logaddexp sin cos tan arcsin arccos arctan arctan2 sinh "
        "cosh tanh arcsinh arccosh arctanh": None,
        "exp2": special.exp2,
        "logaddexp2": lambda a, b: careful.logaddexp(a * _LOG_2, b * _LOG_2) / _LOG_2,
        "deg2rad radians": lambda x: x * (math.pi / 180),
        "rad2deg degrees": lambda x: x * (180 / math.pi),
    },
    "Rounding and remainders": {
        "floor ceil trunc rint sign fmod remainder floor_divide": None,
        "heaviside": lambda x, at_0: pick(x == 0, at_0, pick(x != x, math.nan, table.step(x))),
    },
    "Conditions": _CONDITIONS,
}
_SPECIAL: dict[str, Any] = {
    "gammaln": gamma.lgamma, "psi": gamma.digamma, "betaln": special.betaln,
    "expit": table.sigmoid, "log_expit": lambda x: -table.softplus(-x), "logit": special.logit,
    "erf": table.erf, "erfc": table.erfc, "ndtr": special.ndtr, "log_ndtr": special.log_ndtr,
    "xlogy": special.xlogy, "xlog1py": special.xlog1py, "expm1": table.expm1, "log1p": table.log1p,
    "entr": lambda x: pick(x < 0, -math.inf, -special.xlogy(x, x)), "exp2": special.exp2,
    "cbrt": table.cbrt,
}
# fmt: on
_OP_NAMED = {ufunc.__name__: op for op, ufunc in UFUNC_OF.items()}
SCALAR_RULES = {
    f"numpy.{name}": (topic, rule or _OP_NAMED[name])
    for topic, rules in _RULES.items()
    for names, rule in rules.items()
    for name in names.split()
} | {f"scipy.special.{name}": ("Special functions", rule) for name, rule in _SPECIAL.items()}
for _name, (_topic, _rule) in SCALAR_RULES.items():
    implements(_topic, _name.rpartition(".")[2], _name.rpartition(".")[0])(_rule)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if method == "__call__" and not kwargs and (op := _primitive_of(ufunc)):
        if _SINGLE.issuperset(map(type, inputs)):
            return each(op.op, *inputs)
        result = _quickly(op, ufunc, inputs)
        if result is not None:
            return askers.for_the_caller(result) if result._layout.ndim == 2 else result
    if ufunc is np.matmul and not kwargs and method == "__call__":
        a, b = inputs
        if _is_real(a) and _is_real(b) and _trace() is None:
            return _product(a, b)
    if any(hasattr(x, "iloc") for x in inputs):
        return askers.frames().call_ufunc(ufunc, method, inputs, kwargs)
    if any(
        is_foreign(kind, "__array_ufunc__") for kind in map(type, (*inputs, *kwargs.get("out", ())))
    ):
        return NotImplemented
    if len(kwargs.get("out", ())) == 1:
        kwargs = kwargs | {"out": kwargs["out"][0]}
    name = name_of(ufunc) + ("" if method == "__call__" else f".{method}")
    is_known = name_of(ufunc) in TABLE or _is_python(ufunc) or not holds_value(inputs)
    handler = _METHODS.get(method) if is_known else None
    result = call(name, handler, partial(_original, method), (ufunc, *inputs), kwargs)
    return askers.for_the_caller(result) if is_ours(result) and result.ndim == 2 else result


def _product(a: Any, b: Any) -> Any:
    is_direct = (a.ndim == 2 and b.ndim > 0) or min(a.ndim, b.ndim) > 2
    is_simple = is_direct and (type(a) is ValueArray or type(b) is ValueArray)
    return _quickly(PRODUCT, np.matmul, (a, b)) if is_simple else matmul(a, b)


def _is_real(x: Any) -> bool:
    return type(x) is ValueArray or (type(x) is np.ndarray and x.dtype is _FLOAT64)


@cache
def _primitive_of(ufunc: np.ufunc) -> Elementwise | None:
    _, rule = SCALAR_RULES.get(name_of(ufunc), (None, None))
    return Elementwise(rule) if isinstance(rule, Op) else None


def _quickly(op: Primitive, compute: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """`operands.record`, written out for the commonest operands. None for any others."""
    if _trace() is not None:
        return None
    nodes, numbers, flags, has_array, has_value = [], [], NUMPY, False, False
    for x in inputs:
        kind = type(x)
        if kind is ValueArray and x._layout.ndim:
            x, has_array, has_value = x._node if x._storage is None else x.node, True, True
        elif kind is float or kind is np.float64 or (kind is int and abs(x) < 2**53):
            x = node(table.constant, NO_INPUTS, None, float(x), 0)
        elif kind is np.ndarray and x.dtype.char in "dl?" and x.ndim:
            x, has_array = constant(x), True
        elif kind is Value:
            has_value = True
        else:
            return None
        nodes.append(x)
        numbers.append(x._number)
        flags |= x._flags
    if not (has_array and has_value):
        return None
    number = compute(*numbers)
    return ValueArray.of(node(op, tuple(nodes), tuple(numbers), number, flags), number)


@cache
def on_each(op: Op) -> Callable[..., Any]:
    """`each` for one op of the table, by the quick way where that serves."""
    primitive, kernel = Elementwise(op), op not in table.CONDITIONS and UFUNC_OF.get(op)

    def apply(*inputs: Any) -> Any:
        result = _quickly(primitive, kernel, inputs) if kernel else None
        return each(op, *inputs) if result is None else result

    return apply


def _add_operators(name: str, op: Op) -> None:
    primitive, compute = Elementwise(op), getattr(operator, name)
    slowly, reflected = (getattr(ValueArray, f"__{side}{name}__") for side in ("", "r"))

    def forward(self: ValueArray, other: Any) -> Any:
        result = _quickly(primitive, compute, (self, other))
        return slowly(self, other) if result is None else result

    def backward(self: ValueArray, other: Any) -> Any:
        result = _quickly(primitive, compute, (other, self))
        return reflected(self, other) if result is None else result

    setattr(ValueArray, f"__{name}__", forward)
    setattr(ValueArray, f"__r{name}__", backward)


for _name, _op in {
    "add": table.add, "sub": table.sub, "mul": table.mul, "truediv": table.div, "pow": table.power,
}.items():  # fmt: skip
    _add_operators(_name, _op)


def _matmul(self: ValueArray, other: Any, slowly: Any = ValueArray.__matmul__) -> Any:
    is_quick = _is_real(other) and type(self) is ValueArray and _trace() is None
    return _product(self, other) if is_quick else slowly(self, other)


ValueArray.__matmul__ = _matmul  # type: ignore[method-assign, assignment]


def _is_python(ufunc: np.ufunc) -> bool:
    """np.vectorize and np.frompyfunc make ufuncs that only call the user's function."""
    return ufunc.types == ["O" * ufunc.nin + "->O"]


def _original(method: str, ufunc: np.ufunc, *inputs: Any, **kwargs: Any) -> Any:
    return getattr(ufunc, method)(*inputs, **kwargs)


def _call(ufunc: np.ufunc, *inputs: Any, out: Any = None, dtype: Any = None, **options: Any) -> Any:
    mask, casting = options.pop("where", True), options.pop("casting", "same_kind")
    for key in options.keys() - {"order", "subok"}:
        raise UnsupportedError(f"with {key}=")
    if any(isinstance(x, np.matrix) for x in inputs):
        raise UnsupportedError("of an np.matrix, whose operators are not an array's,")
    if any(hasattr(type(x), "compressed") for x in inputs):
        if out is not None or not holds_value(inputs):
            raise masked_refusal(name_of(ufunc))
        return masks.call_ufunc(ufunc, "__call__", inputs, {})
    if dtype is not None:
        inputs = tuple(as_dtype(x, dtype) for x in inputs)
    with np.errstate(all=None if mask is True else "ignore"):
        result = _result(ufunc, inputs)
    if out is None:
        return result
    return store(
        name_of(ufunc), result if mask is True else np.where(mask, result, out), out, casting
    )


def _result(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    name, trace = name_of(ufunc), _trace()
    if not any(
        isinstance(x, MeetsNumPy) or is_ours(as_array(x)) for x in inputs if not hasattr(x, "tocsr")
    ):
        return ufunc(*map(as_array, inputs))  # Only `out` or `where` is ours.
    if _is_python(ufunc):
        result = ufunc(*[np.array(as_array(x), object) for x in inputs])
        return as_array(result) if isinstance(result, np.ndarray) else result
    if any(hasattr(x, "tocsr") for x in inputs):  # For the older classes of scipy.sparse, * is @.
        if ufunc is np.matmul or (
            ufunc is np.multiply and any(hasattr(x, "getrow") for x in inputs)
        ):
            return TABLE["numpy.matmul"].rule(*inputs)
        raise UnsupportedError("of a sparse matrix")
    if any(np.iscomplexobj(x) for x in inputs if isinstance(x, complex | np.ndarray | np.generic)):
        raise UnsupportedError("of complex numbers")
    if (
        trace
        and not holds_value(inputs)
        and (found := trace.function(ufunc, inputs, {})) is not None
    ):
        return found
    if name not in TABLE:
        raise UnsupportedError
    if name not in SCALAR_RULES:
        return TABLE[name].rule(*inputs)
    rule = TABLE[name].rule
    if ufunc.__name__ in _CONDITIONS and trace is None and any(map(is_ours, inputs)):
        return branches.decided(ufunc(*map(numbers_of, inputs)), inputs)
    return each(rule, *inputs, compute=ufunc if isinstance(rule, Op) else None)


def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    return ufunc(as_array(a).reshape(np.shape(a) + (1,) * np.ndim(b)), b, **options)


_FOLDS: dict[Any, Any] = {
    np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min,
    np.logical_and: np.all, np.logical_or: np.any,
}  # fmt: skip
_ASSOCIATIVE = {np.maximum, np.minimum, np.fmax, np.fmin, np.hypot, np.logaddexp, np.logaddexp2}


def _reduce(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
    if ufunc in _FOLDS:
        options |= {} if dtype is None or np.dtype(dtype) == bool else {"dtype": dtype}
        return _FOLDS[ufunc](a, axis=axis, **options)
    if options.keys() - {"keepdims"}:
        raise UnsupportedError("with these options")
    _require_floats(ufunc, a := as_dtype(a, dtype))
    return in_turn(ufunc, a, axis, options.get("keepdims", False), in_pairs=ufunc in _ASSOCIATIVE)


def _accumulate(ufunc: np.ufunc, a: Any, axis: int = 0, dtype: Any = None) -> Any:
    if ufunc in (np.add, np.multiply):
        return (np.cumsum if ufunc is np.add else np.cumprod)(a, axis, dtype)
    _require_floats(ufunc, a := as_dtype(a, dtype))
    return running(ufunc, a, axis, in_pairs=ufunc in _ASSOCIATIVE)


def _require_floats(ufunc: np.ufunc, a: Any) -> None:
    if a.dtype != float or ufunc not in {*_ASSOCIATIVE, np.subtract, np.divide}:
        raise UnsupportedError


def _at(ufunc: np.ufunc, a: Any, index: Any, *others: Any) -> None:
    name, places = f"{name_of(ufunc)}.at", positions_in(a.shape)[settled(index)]
    columns = [np.broadcast_to(as_array(other), np.shape(places)).ravel() for other in others]
    if ufunc in (np.add, np.subtract) and is_ours(a) and a.dtype == float:
        cells, owners = np.unique(np.ravel(places), return_inverse=True)
        key = np.unravel_index(cells, a.shape)
        a[key] = ufunc(
            a[key],
            AddAt(-1, len(cells))(
                as_values(columns[0]) if holds_value(a) else columns[0] * 1.0, owners
            ),
        )
        return
    for place, *rest in zip(np.ravel(places), *columns, strict=True):
        cell = a[(*np.unravel_index(place, a.shape), ...)]
        store(name, ufunc(cell[()], *rest), cell, "unsafe")


_METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _call, "outer": _outer, "reduce": _reduce, "accumulate": _accumulate, "at": _at,
}  # fmt: skip
