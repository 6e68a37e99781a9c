"""The table of NumPy's and SciPy's functions that take Values. All others are refused by name."""

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from autograd_mini.arrays.array import (
    MaskedError,
    UnsupportedError,
    ValueArray,
    as_array,
    holds_value,
    kind_of,
    settled,
)
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.calls import RefusedError
from autograd_mini.engine.structure import values_in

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


@cache
def name_of(function: Any) -> str:
    name = function.__name__
    if not isinstance(function, np.ufunc):
        return f"{function.__module__}.{name}"
    for module in ("numpy", "scipy.special"):  # Whoever holds SciPy's ufunc has imported it.
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module}.{name}"
    return str(name)


def call_function(function: Any, types: Iterable[type], args: Any, kwargs: dict[str, Any]) -> Any:
    """The answer to NumPy's `__array_function__`."""
    if any(is_foreign(kind, "__array_function__") for kind in types):
        return NotImplemented
    name = name_of(function)
    return call(name, TABLE[name].rule if name in TABLE else None, function, args, kwargs)


def is_foreign(kind: type, protocol: str) -> bool:
    own = getattr(np.ndarray, protocol)
    return not issubclass(kind, MeetsNumPy) and getattr(kind, protocol, own) is not own


def call(name: str, rule: Any, original: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """By the rule, if there is one. Otherwise NumPy does it, unless a gradient would be lost."""
    options = {key: x for key, x in kwargs.items() if x is not np._NoValue}
    try:
        if rule is None:
            raise UnsupportedError
        most, keywords, takes_any = _signature(rule)
        if (out := options.get("out")) is None or "out" not in keywords:
            options.pop("out", None)
        if not takes_any and (unknown := options.keys() - keywords):
            raise UnsupportedError(f"with {min(unknown)}=")
        if len(args) > most:
            raise UnsupportedError(f"with {len(args)} positional arguments")
        result = rule(*args, **options)
        return result if out is None or "out" in options else store(name, result, out)
    except UnsupportedError as cause:
        if holds_value([*args, *kwargs.values()]):
            if isinstance(cause, MaskedError):
                raise MaskedError(name) from None
            raise refusal(f"{name} {cause}".strip(), [*args, *kwargs.values()]) from None
    return _on_plain_numbers(original, args, kwargs)


def refusal(what: str, given: Any) -> RefusedError:
    return RefusedError(
        f"{what} cannot be differentiated. Write it with the functions "
        "that docs/numpy.md lists, give it a rule with ag.primitive, or, if no gradient should "
        "flow through it, call it on the Values' .data",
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


def _on_plain_numbers(original: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    given = [*args, *kwargs.values()]
    plain = list(map(settled, given))
    arrays = [pair for pair in _pairs(given, plain) if type(pair[0]) is ValueArray]
    before = [copy.tobytes() for _, copy in arrays]
    result = original(*plain[: len(args)], **dict(zip(kwargs, plain[len(args) :], strict=True)))
    for (array, copy), was in zip(arrays, before, strict=True):
        if copy.tobytes() != was:  # The function works in place.
            array[...] = copy
    return next((array for array, copy in arrays if copy is result), result)


def _pairs(given: Sequence[Any], plain: Sequence[Any]) -> Iterable[tuple[Any, Any]]:
    for one, other in zip(given, plain, strict=True):
        yield from _pairs(one, other) if type(one) is tuple else [(one, other)]


def store(name: str, result: Any, out: Any, casting: str = "same_kind") -> Any:
    """Write a result into an array that the caller gave for it."""
    new = as_array(result)
    dtype = kind_of(out) if type(out) is ValueArray else out.dtype
    if not np.can_cast(kind_of(new), dtype, casting):  # type: ignore[arg-type]
        raise TypeError(f"{name} cannot put {np.dtype(kind_of(new))} in {np.dtype(dtype)}")
    if out.dtype != object and holds_value(new):
        raise TypeError(
            f"{name} cannot put Values in an array of {out.dtype}; write y = y + x in place of "
            "y += x, or make y with np.zeros_like(x), or with dtype=object"
        )
    out[...] = new if out.dtype == object else settled(new)
    return out


def checked_kind(dtype: Any, otherwise: type) -> type:
    """The kind that a `dtype=` option asks for."""
    if dtype is None or np.dtype(dtype) == object:
        return otherwise
    if np.dtype(dtype) not in (np.float64, otherwise):
        raise UnsupportedError(f"with dtype={np.dtype(dtype)}")
    return np.dtype(dtype).type  # type: ignore[no-any-return]
