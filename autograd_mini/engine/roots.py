"""`root`: a search on plain numbers, and then derivatives by the implicit function theorem."""

import sys
from collections.abc import Callable
from math import inf, ulp
from typing import Any

from autograd_mini.engine import structure
from autograd_mini.engine.calls import highest_order
from autograd_mini.engine.loops import while_loop
from autograd_mini.engine.op import REALS, Op
from autograd_mini.engine.table import div, maximum, minimum, pick
from autograd_mini.engine.transforms import grad
from autograd_mini.engine.value import Value

# (x, g(x)) at the newest end of the bracket, at its other end and at the end before; a count.
Search = tuple[Any, ...]

_PATIENCE = 16  # After this many tries every other one bisects, so that the search always ends.
_LEAST_ORDER = 3


def root(g: Callable[[Any], Any], lo: Any, hi: Any) -> Any:
    """The x between lo and hi at which g(x) = 0, as exactly as the rounding in g allows.

    g must be continuous, and its signs at the two ends must differ. The result has derivatives of
    any order by whatever g closes over.
    """
    if not callable(g):
        raise TypeError(f"root takes a function first, as in ag.root(g, 0, 1), not {g!r}")

    def height(x: Any) -> Any:
        return _plain(g(x), "root's function must return one number")

    lo, hi = (_plain(end, "each end of root's interval must be one number") for end in (lo, hi))
    if not (abs(lo) < inf) & (abs(hi) < inf):
        raise ValueError(f"root needs finite ends but got {lo} and {hi}")
    at_lo, at_hi = height(lo), height(hi)
    if not ((at_lo <= 0) & (at_hi >= 0)) | ((at_lo >= 0) & (at_hi <= 0)):
        raise ValueError(
            f"root needs g to change sign between the ends, but g({lo}) = {at_lo} and "
            f"g({hi}) = {at_hi}; choose ends on either side of a root"
        )

    start = lo, at_lo, hi, at_hi, lo, at_lo, 0.0
    a, at_a, b, at_b, *_ = while_loop(_is_open, lambda search: _narrowed(height, search), start)
    if at_a != at_a:
        raise ValueError(f"g({a}) is nan; give root ends between which g is defined")
    x = pick(abs(at_a) <= abs(at_b), a, b)
    miss, span = minimum(abs(at_a), abs(at_b)), maximum(abs(at_lo), abs(at_hi))
    if miss > 1e-8 * pick(span < inf, span, 1.0):
        _refuse_jump(height, x, abs(at_a - at_b), lo, hi)
    return with_derivatives(g, x)


def _plain(x: Any, demand: str) -> Any:
    if not structure.is_number(x):
        raise TypeError(f"{demand}, not {x!r:.60}; for many roots, use a loop or ag.map")
    return x.data if isinstance(x, Value) else 1.0 * structure.element(x)


def _is_open(search: Search) -> Any:
    a, at_a, b, at_b, *_ = search
    middle = 0.5 * a + 0.5 * b
    return (abs(at_a) > 0) & (at_b != 0) & (middle != a) & (middle != b)


def _narrowed(height: Callable[[Any], Any], search: Search) -> Search:
    a, at_a, b, at_b, _, _, count = search
    x = _next_try(*search)
    at_x = height(x)
    beside_a = (at_x > 0) & (at_a > 0) | (at_x < 0) & (at_a < 0)
    kept = pick(beside_a, b, a), pick(beside_a, at_b, at_a)
    dropped = pick(beside_a, a, b), pick(beside_a, at_a, at_b)
    return x, at_x, *kept, *dropped, count + 1.0


def _next_try(a: Any, at_a: Any, b: Any, at_b: Any, c: Any, at_c: Any, count: Any) -> Any:
    """Chandrupatla's rule: fit x as a parabola in g if that is monotonic here, else bisect."""
    across, up = div(a - b, c - b), div(at_a - at_b, at_c - at_b)
    is_monotonic = (up * up < across) & ((1.0 - up) * (1.0 - up) < 1.0 - across)
    # Measured from the better end, a root keeps its digits however far away the other is.
    a_is_better = abs(at_a) < abs(at_b)
    near, at_near = pick(a_is_better, a, b), pick(a_is_better, at_a, at_b)
    far, at_far = pick(a_is_better, b, a), pick(a_is_better, at_b, at_a)
    move = (far - near) * div(at_c, at_far - at_c) * div(at_near, at_far - at_near)
    move += (c - near) * div(at_far, at_c - at_far) * div(at_near, at_c - at_near)
    # Once it has arrived, a step to the next float closes the bracket from behind.
    least = 0.6 * sys.float_info.epsilon * abs(near) + ulp(0.0)
    x = near + pick(abs(move) < least, pick(far > near, least, -least), move)
    is_inside = (x > minimum(a, b)) & (x < maximum(a, b))
    is_its_turn = (count < _PATIENCE) | (count % 2.0 == 0)
    return pick(is_monotonic & is_inside & is_its_turn, x, 0.5 * a + 0.5 * b)


def _refuse_jump(height: Callable[[Any], Any], x: Any, gap: Any, lo: Any, hi: Any) -> None:
    """A continuous g changes far more around x than between the two floats that are left."""
    lo, hi = minimum(lo, hi), maximum(lo, hi)
    reach = 1e-4 * hi - 1e-4 * lo
    around = abs(height(minimum(x + reach, hi)) - height(maximum(x - reach, lo)))
    if (gap > 0.5 * around) & (reach > 16 * sys.float_info.epsilon * abs(x)):
        raise ValueError(
            f"g jumps across 0 at {x} and has no root there; "
            "give root ends between which g is continuous"
        )


class _Correction(Op):
    def __reduce__(self) -> Any:
        return "_correction"


# A step x − g(x) / slope of the chord method, taken at the root, where it leaves x as it is.
_correction = _Correction(
    "root",
    lambda x, residual, slope: x,
    lambda x, residual, slope, out: (1.0, div(-1.0, slope), 0.0),
    domain=(REALS,) * 3,
    taken=lambda x, residual, slope, out: (True, True, False),
)


def with_derivatives(g: Callable[[Any], Any], x: Any) -> Any:
    """The first step gives x the slope −(∂g/∂θ) / (∂g/∂x), and each further one another order."""
    residual = g(x)
    if not isinstance(residual, Value):
        return x
    slope = grad(g)(x)
    slope = slope.data if isinstance(slope, Value) else slope
    x = _correction(x, residual, slope)
    for _ in range(max(highest_order([residual]), _LEAST_ORDER) - 1):
        x = _correction(x, g(x), slope)
    return x
