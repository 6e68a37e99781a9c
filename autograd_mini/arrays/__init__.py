"""Arrays of Values, and the border with NumPy, SciPy and pandas. The engine calls what this
names."""

from autograd_mini.arrays import linalg, products, shapes, spectra  # noqa: F401 (for their rules)
from autograd_mini.arrays.advice import advise
from autograd_mini.arrays.askers import note_asked_by_pandas
from autograd_mini.arrays.bare import compare_with_floats, condition
from autograd_mini.arrays.custom import array_primitive
from autograd_mini.arrays.dispatch import call_function
from autograd_mini.arrays.flows import shape_of
from autograd_mini.arrays.indexing import assign, fancy, moved, taken
from autograd_mini.arrays.inspection import origin_in
from autograd_mini.arrays.masks import MaskedValues, under_a_mask
from autograd_mini.arrays.operands import (
    as_array,
    as_floats,
    as_values,
    assemble,
    each,
    flatten,
    folded,
    held,
    nodes_of,
    numbers_of,
    record,
    scalar_attribute,
    settled,
    softmax,
    values_in,
)
from autograd_mini.arrays.ordering import interpolated
from autograd_mini.arrays.quick import gradient
from autograd_mini.arrays.scalars import prepared
from autograd_mini.arrays.sweeps import block, derivatives, floats_of, new_argument, pass_back
from autograd_mini.arrays.ufuncs import call_ufunc, on_each
from autograd_mini.arrays.value_array import ValueArray

__all__ = [
    "MaskedValues",
    "ValueArray",
    "advise",
    "array_primitive",
    "as_array",
    "as_floats",
    "as_values",
    "assemble",
    "assign",
    "block",
    "call_function",
    "call_ufunc",
    "compare_with_floats",
    "condition",
    "derivatives",
    "each",
    "fancy",
    "flatten",
    "floats_of",
    "folded",
    "gradient",
    "held",
    "interpolated",
    "moved",
    "new_argument",
    "nodes_of",
    "note_asked_by_pandas",
    "numbers_of",
    "on_each",
    "origin_in",
    "pass_back",
    "prepared",
    "record",
    "scalar_attribute",
    "settled",
    "shape_of",
    "softmax",
    "taken",
    "under_a_mask",
    "values_in",
]  # fmt: skip
