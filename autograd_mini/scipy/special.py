"""The special functions that are not ufuncs. SciPy's own ufuncs take Values as they are."""

from typing import Any

import numpy as np
import scipy.special

from autograd_mini.arrays.arithmetic import Fold
from autograd_mini.arrays.operands import as_floats, numbers_of
from autograd_mini.engine.op import OPS
from autograd_mini.scipy.parameters import is_plain

__all__ = ["logsumexp", "softmax"]


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """log Σ b·exp(a), without overflow."""
    if is_plain(a, b):
        return scipy.special.logsumexp(a, axis, b, keepdims, return_sign)
    a = np.atleast_1d(as_floats(a))
    if b is None and not return_sign:
        axes = np.arange(a.ndim)[slice(None) if axis is None else np.atleast_1d(axis)]
        return Fold(OPS["logsumexp"], tuple(sorted(axes.tolist())), keepdims)(a)
    a, b = np.broadcast_arrays(a, as_floats(1.0 if b is None else b))
    top = np.max(numbers_of(np.where(b == 0, -np.inf, a)), axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)  # It cancels, so it needs no gradient.
    with np.errstate(all="ignore"):
        scaled = np.exp(a - top)  # A term whose weight is 0 may overflow.
        total = np.sum(
            np.where((b == 0) & np.isinf(scaled), 0.0, b * scaled), axis, keepdims=keepdims
        )
        result = np.log(abs(total) if return_sign else total) + top.reshape(np.shape(total))
    return (result, np.sign(numbers_of(total))) if return_sign else result


def softmax(x: Any, axis: Any = None) -> Any:
    """exp(x) / Σ exp(x), without overflow."""
    if is_plain(x):
        return scipy.special.softmax(x, axis)
    x = as_floats(x)
    scaled = np.exp(x - np.max(numbers_of(x), axis, keepdims=True))
    return scaled / np.sum(scaled, axis, keepdims=True)
