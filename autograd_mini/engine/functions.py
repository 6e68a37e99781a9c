"""The math functions. Each gives a Value for Values, a float for numbers, and maps over arrays."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from autograd_mini.engine import border, careful, gamma, structure, table
from autograd_mini.engine.coercion import as_float, real
from autograd_mini.engine.op import Op
from autograd_mini.engine.structure import RECORDED
from autograd_mini.engine.value import Value


def apply(op: Op, *arguments: Any) -> Any:
    """An operation on anything that a user may hold: Values, real numbers, or arrays of either."""
    inputs = []
    for argument in arguments:
        x = argument if isinstance(argument, RECORDED) else real(argument)
        if x is None and structure.is_array(argument):
            return border.arrays().each(op, *arguments)
        inputs.append(as_float(argument) if x is None else x)
    return op(*inputs)


class Function:
    """An operation as users call it."""

    def __init__(self, op: Op, doc: str) -> None:
        self.op, self.__name__, self.__doc__ = op, op.name, doc

    def __call__(self, *arguments: Any) -> Any:
        domain = self.op.domain
        if domain is not None and len(arguments) != len(domain):
            raise TypeError(
                f"{self.__name__} takes {len(domain)} argument(s) but was given {len(arguments)}"
            )
        return apply(self.op, *arguments)

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


exp = Function(table.exp, "eˣ.")
expm1 = Function(table.expm1, "eˣ − 1, accurate near 0.")
log = Function(table.log, "The natural logarithm.")
log2 = Function(table.log2, "The logarithm to base 2.")
log10 = Function(table.log10, "The logarithm to base 10.")
log1p = Function(table.log1p, "log(1 + x), accurate near 0.")
sqrt = Function(table.sqrt, "The square root.")
cbrt = Function(table.cbrt, "The cube root, also of a negative number.")
logaddexp = Function(careful.logaddexp, "logaddexp(a, b): log(eᵃ + eᵇ) without overflow.")
sin = Function(table.sin, "The sine of an angle in radians.")
cos = Function(table.cos, "The cosine of an angle in radians.")
tan = Function(table.tan, "The tangent of an angle in radians.")
asin = Function(table.asin, "The inverse sine.")
acos = Function(table.acos, "The inverse cosine.")
atan = Function(table.atan, "The inverse tangent.")
atan2 = Function(table.atan2, "atan2(y, x): the angle of the point (x, y).")
hypot = Function(table.hypot, "hypot(x, y): √(x² + y²), with slope 0 at the origin.")
sinh = Function(table.sinh, "The hyperbolic sine.")
cosh = Function(table.cosh, "The hyperbolic cosine.")
tanh = Function(table.tanh, "The hyperbolic tangent.")
asinh = Function(table.asinh, "The inverse hyperbolic sine.")
acosh = Function(table.acosh, "The inverse hyperbolic cosine.")
atanh = Function(table.atanh, "The inverse hyperbolic tangent.")
erf = Function(table.erf, "The error function.")
erfc = Function(table.erfc, "1 − erf(x), accurate for large x.")
lgamma = Function(gamma.lgamma, "log |Γ(x)|.")
digamma = Function(gamma.digamma, "ψ(x), the derivative of lgamma.")
sigmoid = Function(table.sigmoid, "σ(x) = 1 / (1 + e⁻ˣ).")
softplus = Function(table.softplus, "log(1 + eˣ).")
relu = Function(table.relu, "max(x, 0), with slope 0 at 0.")
gelu = Function(careful.gelu, "x·Φ(x), where Φ is the standard normal distribution function.")
step = Function(table.step, "The hard limit: 1 for x > 0, else 0. Its slope is 0 everywhere.")
sign = Function(table.sign, "−1, 0 or 1. Its slope is 0 everywhere.")
floor = Function(table.floor, "x rounded down. Its slope is 0 everywhere.")
ceil = Function(table.ceil, "x rounded up. Its slope is 0 everywhere.")
detach = Function(table.detach, "x itself, but no gradient flows back through it.")
maximum = Function(table.maximum, "maximum(a, b): the larger; a tie splits the gradient evenly.")
minimum = Function(table.minimum, "minimum(a, b): the smaller; a tie splits the gradient evenly.")
where = Function(table.where, "where(condition, a, b): a or b; the other gets no gradient at all.")


def leaky_relu(x: Any, slope: Any = 0.01) -> Any:
    """x for x > 0, else slope·x."""
    return apply(table.leaky_relu, x, slope)


def clip(x: Any, lo: Any, hi: Any) -> Any:
    """minimum(maximum(x, lo), hi). A bound of None is no bound."""
    if lo is None or hi is None:
        above = x if lo is None else maximum(x, lo)
        return above if hi is None else minimum(above, hi)
    return apply(cast(Op, clipped), x, lo, hi)


def clipped(x: Any, lo: Any, hi: Any) -> Any:
    if (is_shut := lo == hi) is not False:  # Then x cannot move the result, even from a tie.
        x = table.where(is_shut & (x == lo), lo, x)
    return table.minimum(table.maximum(x, lo), hi)


def sum(xs: Iterable[Any]) -> Any:
    """The sum of all the elements, as one node."""
    return _folded(table.total, _elements(xs, "sum", may_be_empty=True))


def mean(xs: Iterable[Any]) -> Any:
    """The mean of all the elements."""
    elements = _elements(xs, "mean")
    return _folded(table.total, elements) / getattr(elements, "size", len(elements))


def dot(ws: Iterable[Any], xs: Iterable[Any]) -> Any:
    """Σ wᵢxᵢ, as one node."""
    left, right = (_vector(vector, "dot", may_be_empty=True) for vector in (ws, xs))
    if len(left) != len(right):
        raise ValueError(f"dot takes vectors of one length but got {len(left)} and {len(right)}")
    if type(left) is list or type(right) is list:
        return table.dot(*map(structure.element, (*left, *right)))
    return (left @ right).item()


def logsumexp(xs: Iterable[Any]) -> Any:
    """log Σ exp(xᵢ) without overflow, as one node."""
    return _folded(careful.logsumexp, _elements(xs, "logsumexp"))


def softmax(xs: Iterable[Any]) -> Any:
    """exp(xᵢ) / Σ exp(xⱼ) for each i: an array for an array, else a list."""
    vector = _vector(xs, "softmax")
    return careful.shares(vector) if type(vector) is list else border.arrays().softmax(vector)


def _folded(op: Op, elements: Any) -> Any:
    return op(*elements) if type(elements) is list else border.arrays().folded(op, elements)


def _elements(xs: Any, name: str, *, may_be_empty: bool = False, flat: bool = True) -> Any:
    """A list of numbers, or an array of floats."""
    if not isinstance(xs, Iterable):
        raise TypeError(f"{name} takes a list or an array, as in ag.{name}([a, b]), not {xs!r}")
    if isinstance(xs, Mapping):
        raise TypeError(f"{name} takes a list or an array, not a dict; pass its .values()")
    if flat and hasattr(type(xs), "compressed"):
        xs = xs.compressed()  # type: ignore[attr-defined] # What is masked does not count.
    items: Any = xs if hasattr(xs, "__array__") else list(xs)
    if type(items) is list and not any(map(_is_many, items)):
        items, count = list(map(structure.element, items)), len(items)
    else:
        items = border.arrays().as_floats(items)
        if not flat and items.ndim > 1:
            raise ValueError(
                f"{name} takes a vector, not shape {items.shape}; pass one row at a time"
            )
        items, count = items if items.ndim else items.ravel(), items.size
    if not count and not may_be_empty:
        raise ValueError(f"{name} needs at least one number but was given none")
    return items


def _is_many(x: object) -> bool:
    return (
        not isinstance(x, Value | float | int)
        and not structure.is_number(x)
        and structure.is_array(x)
    )


def _vector(xs: Any, name: str, *, may_be_empty: bool = False) -> Any:
    return _elements(xs, name, may_be_empty=may_be_empty, flat=False)
