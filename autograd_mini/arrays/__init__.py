"""The border with NumPy, SciPy and pandas. The engine calls what this module names."""

from numpy import bool_

from autograd_mini.arrays import linalg, ordering, products, shapes  # noqa: F401 (for their rules)
from autograd_mini.arrays.array import (
    ValueArray,
    array_struct,
    assemble,
    flatten,
    holds_value,
    scalar_attribute,
    under_a_mask,
)
from autograd_mini.arrays.bare import advise, refuse_in_a_loop, refuse_lost_nan
from autograd_mini.arrays.dispatch import call_function
from autograd_mini.arrays.elementwise import broadcast
from autograd_mini.arrays.ufuncs import call_ufunc

__all__ = [
    "ValueArray",
    "advise",
    "array_struct",
    "assemble",
    "bool_",
    "broadcast",
    "call_function",
    "call_ufunc",
    "flatten",
    "holds_value",
    "refuse_in_a_loop",
    "refuse_lost_nan",
    "scalar_attribute",
    "under_a_mask",
]  # fmt: skip
