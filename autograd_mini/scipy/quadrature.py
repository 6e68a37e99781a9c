"""`quad`, by Leibniz's rule: integrate the derivatives, and add what the moving ends sweep over."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from itertools import chain, pairwise
from math import inf, isclose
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
    solver,
)
from autograd_mini.scipy.results import spoilt, with_derivatives, with_slopes, with_slopes_of

_PLACES_PER_PART = 42  # Each time that SciPy halves an interval, it looks at so many more.
_NEGLIGIBLE = 1e-50


@solver
def quad(
    func: Callable[..., Any], a: Any, b: Any, args: Any = (), full_output: int = 0,
    epsabs: float = 1.49e-8, epsrel: float = 1.49e-8, limit: int = 50, **options: Any,
) -> tuple[Any, ...]:  # fmt: skip
    """SciPy's `quad`. The integral has derivatives by its ends, args, and what func closes over.

    They are held to `epsabs` and `epsrel`, and are NaN if SciPy cannot reach those.
    """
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
    inside = _inside(func, parameters, integral, value, heights) if parameters else 0.0
    swept = partial(_swept, lambda x: func(x, *args), order_needed(inputs), plain([a, b]))
    return with_slopes_of("quad", value, inside + swept(b) - swept(a)), *rest


def _failure(full_output: tuple[Any, ...]) -> str | None:
    return str(full_output[3]) if len(full_output) > 3 else None


def _inside(
    func: Callable[..., Any], parameters: Parameters, integral: "partial[Any]", value: float,
    seen: dict[float, Any],
) -> Array:  # fmt: skip
    """Each derivative is an integral of its own, so that it is divided as finely as it needs.
    `seen` has the function's height at each place where the value's integral has looked."""
    theta = parameters.vector()
    order, numbers = order_needed(theta), plain(theta)

    def height(x: float, theta: Array) -> Array:
        return func(x, *parameters.slots.filled(parameters.template, theta))

    def rebound(x: float, theta: Array) -> Array:
        return parameters.rebound(np.ravel(as_floats(height(x, theta))), theta)

    is_far_out = _tails(seen, integral.keywords["a"], integral.keywords["b"])

    @cache
    def heights(x: float) -> Array:
        jets: Callable[[Array], Array] = partial(rebound, x)
        for _ in range(order):
            jets = partial(with_slopes, jets)
        found = parameters.numbers_of(jets(numbers))
        return np.where(np.isfinite(found), found, 0.0) if is_far_out(x, found[0]) else found

    lookout = Lookout(
        parameters, lambda at, theta: height(at.item(), theta), lambda at: heights(at.item()),
        order, integral.keywords["epsabs"], with_kinks=True,
    )  # fmt: skip
    try:
        for x in sorted(seen):
            lookout.visit(np.array([x]))
        if lookout.jump and not lookout.jump.order:
            return with_derivatives("quad", value, theta, np.array([value]), 0, lookout.jump)
        parts = _parts(integral, lookout.changes, lambda x: plain(height(x, numbers)))
        found = [
            [part(lambda x, i=i: heights(x)[i], full_output=1) for part in parts]
            for i in range(1, (1 + len(theta)) ** order)
        ]
    except MoreParametersError:
        return _inside(func, parameters, integral, value, seen)
    for failure in {*map(_failure, chain(*found))} - {None}:
        message = f"quad could not find a derivative, so it is NaN: {failure}"
        warnings.warn(message, scipy.integrate.IntegrationWarning, stacklevel=4)
    slopes = [sum(np.nan if _failure(x) else x[0] for x in each) for each in found]
    return with_derivatives("quad", value, theta, np.array([value, *slopes]), order, lookout.jump)


def _tails(seen: dict[float, Any], a: float, b: float) -> Callable[[float, float], bool]:
    """A test of a place and its height: has the function died away there, on its way to an infinite
    end? Its slopes may then be 0 × ∞, as those of 1 / cosh(x) are."""
    least = _NEGLIGIBLE * max(map(abs, seen.values()), default=0.0)
    body = [x for x, height in seen.items() if abs(height) > least] or [a, b]
    low = min(body) if min(a, b) == -inf else -inf
    high = max(body) if max(a, b) == inf else inf
    return lambda x, height: abs(height) <= least and not low <= x <= high


def _parts(
    integral: "partial[Any]", changes: list[float], height: Callable[[float], float]
) -> list["partial[Any]"]:
    """Integrals that add up to this one. A derivative may be 0 but for a narrow band, which a fresh
    start would miss. So we cut where the function changes branch, and where it needs care."""
    options = integral.keywords
    if options.get("weight") not in (None, "cos", "sin"):  # The others depend on the ends.
        return [integral]
    a, b, given = options["a"], options["b"], options.get("points")
    cuts = {a, b}
    for x in chain([] if given is None else given, changes):  # SciPy fails on a mere sliver.
        if min(a, b) < x < max(a, b) and not any(isclose(x, cut, rel_tol=1e-12) for cut in cuts):
            cuts.add(x)
    for low, high in pairwise(sorted(cuts)):
        places: list[float] = []
        noted = partial(_noted, places, height)
        integral(noted, a=low, b=high, points=None, full_output=1)
        cuts.update(sorted(places)[_PLACES_PER_PART::_PLACES_PER_PART])
    share = options["epsabs"] / len(cuts)
    spans = pairwise(sorted(cuts, reverse=bool(b < a)))
    return [partial(integral, a=low, b=high, points=None, epsabs=share) for low, high in spans]


def _noted(places: list[float], height: Callable[[float], float], x: float) -> float:
    places.append(x)
    return height(x)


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
