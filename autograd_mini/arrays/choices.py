"""The functions that work on each element alone, but are no ufuncs."""

import math
import operator
from typing import Any

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.dispatch import implements, without_gradient
from autograd_mini.arrays.flows import shape_of
from autograd_mini.arrays.operands import UnsupportedError, as_array, each, is_ours, record
from autograd_mini.engine import Value, functions, special, table
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.structure import holds_value

without_gradient("Conditions", "isclose allclose array_equal isposinf isneginf")


@implements("Conditions", "where")
def where(condition: Any, *branches: Any) -> Any:
    if not branches:
        return np.nonzero(condition)
    if len(branches) != 2:
        raise ValueError("where takes both of its branches, or neither")
    xs: Any = [
        x if isinstance(x, int | float | Value) else as_array(x) for x in (condition, *branches)
    ]
    if holds_value(xs[0]) or as_array(xs[0]).dtype != bool:
        xs[0] = xs[0] != 0
    if not any(map(shape_of, xs)) and all(holds_value(x) or isinstance(x, float) for x in xs[1:]):
        return each(table.pick, *xs)
    is_recorded = any(isinstance(x, MeetsNumPy) for x in xs)
    return record(Elementwise(table.where), xs) if is_recorded else np.where(*xs)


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
    are_apart = type(low) in (int, float) and type(high) in (int, float) and low < high
    if low is None or high is None or hasattr(a, "iloc") or are_apart or _are_whole(a, low, high):
        above = np.positive(a) if low is None else np.maximum(a, low)
        return above if high is None else np.minimum(above, high)
    return each(functions.clipped, a, low, high)


def _are_whole(*operands: Any) -> bool:
    return not holds_value(operands) and all(as_array(x).dtype.kind in "bi" for x in operands)


@implements("Rounding and remainders", "round around round_")
def round_(a: Any, decimals: int = 0) -> Any:
    if as_array(a).dtype != float:
        raise UnsupportedError("of whole numbers")
    scale = 10.0 ** abs(decimals := operator.index(decimals))
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


@implements("Conditions", "nan_to_num")
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if as_array(x).dtype != float:
        return np.copy(x) if copy else x
    largest = np.finfo(float).max
    result = where(x == math.inf, largest if posinf is None else posinf, x)
    result = where(x == -math.inf, -largest if neginf is None else neginf, result)
    result = where(np.isnan(x), nan, result)
    if copy or not is_ours(x):
        return result
    x[...] = result
    return x


implements("Rounding and remainders", "divmod")(lambda a, b: (np.floor_divide(a, b), np.mod(a, b)))
implements("Rounding and remainders", "fix")(lambda x: np.trunc(x))
implements("Exponentials and trigonometry", "sinc")(lambda x: each(special.sinc, x))
implements("Arithmetic", "real real_if_close")(lambda val: val)
implements("Arithmetic", "imag")(lambda val: val.imag)
