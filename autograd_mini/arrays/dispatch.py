"""The table of NumPy's and SciPy's functions that take Values. All others are refused by name."""

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from autograd_mini.arrays.array import BareArray
from autograd_mini.arrays.operands import (
    UnsupportedError,
    as_array,
    is_ours,
    masked_refusal,
    numbers_of,
    settled,
)
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import branches, tracing
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.calls import RefusedError
from autograd_mini.engine.structure import holds_value, mapped, values_in

Rule = TypeVar("Rule", bound=Callable[..., Any])


class Entry(NamedTuple):
    rule: Callable[..., Any]
    topic: str
    """The heading under which the manual lists it."""


TABLE: dict[str, Entry] = {}


def implements(topic: str, names: str, module: str = "numpy") -> Callable[[Rule], Rule]:
    """Enter a rule under each of the names. It takes the arguments that NumPy's function does."""

    def enter(rule: Rule) -> Rule:
        TABLE.update({f"{module}.{name}": Entry(rule, topic) for name in names.split()})
        return rule

    return enter


def without_gradient(topic: str, names: str, module: str = "numpy") -> None:
    """Enter functions whose results are whole numbers or conditions. NumPy answers for those."""
    implements(topic, names, module)(_by_numpy)


def _by_numpy(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    given = tuple(args), kwargs
    args, kwargs = mapped(numbers_of, given)
    trace = tracing.current.get()
    found = trace.function(function, args, kwargs) if trace else None
    if found is not None:
        return found
    return branches.decided(on_plain_numbers(function, args, kwargs), given)


@cache
def name_of(function: Any) -> str:
    name = function.__name__
    if not isinstance(function, np.ufunc):
        return f"{function.__module__}.{name}"
    for module in ("numpy", "scipy.special"):  # Whoever holds SciPy's ufunc has imported it.
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module}.{name}"
    return str(name)


def call_function(
    asked: Any, function: Any, types: Iterable[type], args: Any, kwargs: dict[str, Any]
) -> Any:
    """The answer to NumPy's `__array_function__`."""
    for kind in types:
        if kind is not ValueArray and is_foreign(kind, "__array_function__"):
            return NotImplemented
    name = name_of(function)
    rule = TABLE[name].rule if name in TABLE else None
    if rule is _by_numpy:
        return rule(function, args, kwargs)
    if rule is not None and hasattr(rule, "is_made_like"):
        return rule(function, asked, args, kwargs)
    return call(name, rule, function, args, kwargs)


@cache
def is_foreign(kind: type, protocol: str) -> bool:
    own = getattr(np.ndarray, protocol)
    return not issubclass(kind, MeetsNumPy | BareArray) and getattr(kind, protocol, own) is not own


def call(name: str, rule: Any, original: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """By the rule, if there is one. Otherwise NumPy does it, unless a gradient would be lost."""
    options = kwargs and {key: x for key, x in kwargs.items() if x is not np._NoValue}
    try:
        if rule is None:
            raise UnsupportedError
        most, keywords, takes_any = _signature(rule)
        if not options and len(args) <= most:
            return rule(*args)
        if (out := options.get("out")) is None or "out" not in keywords:
            options.pop("out", None)
        if options and not takes_any and (unknown := options.keys() - keywords):
            raise UnsupportedError(f"with {min(unknown)}=")
        if len(args) > most:
            raise UnsupportedError(f"with {len(args)} positional arguments")
        result = rule(*args, **options)
        return result if out is None or "out" in options else store(name, result, out)
    except UnsupportedError as cause:
        if holds_value(given := [*args, *kwargs.values()]):
            raise refusal(f"{name} {cause}".strip(), given) from None
    return on_plain_numbers(original, args, kwargs)


def refusal(what: str, given: Any) -> RefusedError:
    return RefusedError(
        f"{what} cannot be differentiated. Write it with the functions that docs/numpy.md lists, "
        "give it a rule with ag.primitive or ag.array_primitive, or, if no gradient should flow "
        "through it, call it on ag.plain(x)",
        values_in(given),
    )


@cache
def _signature(rule: Callable[..., Any]) -> tuple[float, frozenset[str], bool]:
    """How many positional arguments a rule takes, which keywords, and whether any others."""
    parameters = inspect.signature(rule).parameters
    kinds = [parameter.kind for parameter in parameters.values()]
    count = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds)
    most = np.inf if inspect.Parameter.VAR_POSITIONAL in kinds else count
    return most, frozenset(parameters), inspect.Parameter.VAR_KEYWORD in kinds


def on_plain_numbers(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A stand-in's numbers are read-only here, so a function that works in place fails."""
    return function(*map(settled, args), **{key: settled(x) for key, x in kwargs.items()})


def store(name: str, result: Any, out: Any, casting: Any = "same_kind") -> Any:
    """Write a result into an array that the caller gave for it."""
    new = as_array(result)
    if hasattr(out, "mask"):
        raise masked_refusal(name, values_in(new))
    if not isinstance(out, np.ndarray) and not is_ours(out):
        raise UnsupportedError(f"into a {type(out).__name__}")
    if not np.can_cast(new.dtype, out.dtype, casting):
        raise TypeError(f"{name} cannot put {new.dtype} in {out.dtype}")
    if out.dtype != object and not holds_value(out) and holds_value(new):
        raise RefusedError(
            f"{name} cannot put Values in an array of {out.dtype}; write y = y + x in place of "
            "y += x, or make y with np.zeros_like(x), or np.zeros(n, like=x)",
            values_in(new),
        )
    out[...] = new if is_ours(out) or out.dtype == object else settled(new)
    return out


def as_dtype(x: Any, dtype: Any) -> Any:
    """The array that a `dtype=` option asks for."""
    array = as_array(x)
    if dtype is None or np.dtype(dtype) in (object, array.dtype):
        return array
    if np.dtype(dtype) != float:
        raise UnsupportedError(f"with dtype={np.dtype(dtype)}")
    return array.astype(float)
