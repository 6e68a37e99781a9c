"""`quad`, by Leibniz's rule: integrate the derivatives, and add what the moving ends sweep over."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.integrate

from autograd_mini.arrays.flows import Array
from autograd_mini.arrays.operands import as_floats
from autograd_mini.engine import Value
from autograd_mini.engine.calls import RefusedError
from autograd_mini.engine.structure import holds_value, values_in
from autograd_mini.scipy.jumps import Lookout
from autograd_mini.scipy.parameters import (
    MoreParametersError,
    Parameters,
    inwards,
    order_needed,
    plain,
    stay_in_python,
)
from autograd_mini.scipy.results import spoilt, with_derivatives, with_slopes, with_slopes_of


def quad(
    func: Callable[..., Any], a: Any, b: Any, args: Any = (), full_output: int = 0,
    epsabs: float = 1.49e-8, epsrel: float = 1.49e-8, limit: int = 50, **options: Any,
) -> tuple[Any, ...]:  # fmt: skip
    """SciPy's `quad`. The integral has derivatives by its ends, args, and what func closes over.

    They are held to `epsabs` and `epsrel`, and are NaN if SciPy cannot reach those.
    """
    stay_in_python("quad")
    args = args if isinstance(args, tuple) else (args,)
    parameters = Parameters(args)
    if holds_value(options):
        raise RefusedError(
            "quad has no derivatives by points or wvar; split the integral at the points, and "
            "multiply the weight into the function",
            values_in(options),
        )
    options |= {"epsabs": epsabs, "epsrel": epsrel, "limit": limit}
    integral = partial(scipy.integrate.quad, a=plain(a), b=plain(b), **options)
    heights: dict[float, Any] = {}

    def height(x: float) -> Any:
        if x not in heights:
            heights[x] = parameters.plain_call(func, x, *parameters.template)
        return heights[x]

    if callable(func):
        solve = partial(integral, height)
    else:  # A function in C.
        solve = partial(integral, func, args=parameters.template)
    value, *rest = solve(full_output=full_output)
    if not (parameters or holds_value([a, b])):
        return value, *rest
    inputs = np.concatenate([as_floats([a, b]), parameters.vector() if parameters else []])
    if options.get("complex_func") or (options.get("weight") and holds_value([a, b])):
        raise RefusedError(
            "quad has no derivatives with complex_func, or by the ends of a weighted integral; "
            "integrate real functions, with the weight multiplied in",
            values_in(inputs),
        )
    if _failure(solve(full_output=1)):
        return spoilt("quad", value, inputs), *rest
    inside = (
        _inside(func, args, parameters, integral, value, sorted(heights)) if parameters else 0.0
    )
    swept = partial(_swept, lambda x: func(x, *args), order_needed(inputs), plain([a, b]))
    return with_slopes_of("quad", value, inside + swept(b) - swept(a)), *rest


def _failure(full_output: tuple[Any, ...]) -> str | None:
    return str(full_output[3]) if len(full_output) > 3 else None


def _inside(
    func: Callable[..., Any], args: tuple[Any, ...], parameters: Parameters,
    integral: "partial[Any]", value: float, places: list[float],
) -> Array:  # fmt: skip
    """Each derivative is an integral of its own, so that it is divided as finely as it needs."""
    theta = parameters.vector()
    order, numbers = order_needed(theta), plain(theta)

    def height(x: float, theta: Array) -> Array:
        found = func(x, *parameters.slots.filled(parameters.template, theta))
        return parameters.rebound(np.ravel(as_floats(found)), theta)

    @cache
    def heights(x: float) -> Array:
        jets: Callable[[Array], Array] = partial(height, x)
        for _ in range(order):
            jets = partial(with_slopes, jets)
        return parameters.numbers_of(jets(numbers))

    try:
        found = [
            integral(lambda x, i=i: heights(x)[i], full_output=1)
            for i in range(1, (1 + len(theta)) ** order)
        ]
        lookout = Lookout(
            lambda at: func(at.item(), *args), lambda at: heights(at.item()),
            len(theta), order, integral.keywords["epsabs"],
        )  # fmt: skip
        for x in places:
            lookout.visit(np.array([x]))
    except MoreParametersError:
        return _inside(func, args, parameters, integral, value, places)
    for failure in {*map(_failure, found)} - {None}:
        message = f"quad could not find a derivative, so it is NaN: {failure}"
        warnings.warn(message, scipy.integrate.IntegrationWarning, stacklevel=3)
    jets = np.array([value, *(np.nan if _failure(x) else x[0] for x in found)])
    return with_derivatives("quad", value, theta, jets, order, lookout.jump)


def _swept(height: Callable[[Any], Any], order: int, ends: list[float], end: Any) -> Any:
    """The integral from where an end stands to the end itself: 0, but with its derivatives."""
    if not isinstance(end, Value) or np.isinf(end.data):
        return 0.0
    width, start = end - end.data, end.data + inwards(end.data, *ends)
    if order == 1:  # The function may have no slope at the end, as a circle has none.
        return width * plain(height(start))
    places, weights = np.polynomial.legendre.leggauss((order + 1) // 2)
    pairs = zip((places + 1) / 2, weights / 2, strict=True)
    return width * sum(weight * height(start + place * width) for place, weight in pairs)
