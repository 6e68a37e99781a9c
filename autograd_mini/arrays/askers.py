"""The hooks for two libraries that offer none: pandas and scipy.sparse.

Each turns what it is given into a bare array, in the same way that `np.asarray` does. So here, and
nowhere else in `arrays`, we look at who is asking. Only those libraries' own modules count, and
tests/arrays/test_honesty.py fails if a hook stops working.
"""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from autograd_mini.engine import calls

_OPERATORS = ("pandas.core.computation.expressions", "pandas.core.ops.", "pandas.core.roperator")
_OBJECTS = (
    "pandas put Values in a column of objects, where it sees neither numbers nor NaN; build the "
    "column from an array, as with np.stack, and write frame.to_numpy() @ x"
)


def frames() -> Any:
    return import_module("autograd_mini.arrays.frames")


def _asker(depth: int = 0) -> tuple[str, str]:
    """The module and the function that called the caller of a hook."""
    frame = sys._getframe(2 + depth)
    return str(frame.f_globals.get("__name__")), frame.f_code.co_name


class ForPandas:
    """An attribute of a vector that exists only while pandas makes a column of it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, array: Any, owner: object = None) -> Any:
        if (
            array is None
            or array.ndim != 1
            or _asker() != ("pandas.core.construction", "extract_array")
        ):
            raise AttributeError(self.name)
        return "npy_extension" if self.name == "_typ" else lambda: frames().Column(array.copy())


def in_place_of_bare(array: Any) -> Any:
    """For `__array__`: what serves the library that asks better than an array of objects, if
    any."""
    module, function = _asker(1)
    if module == "scipy.sparse._base" and function in ("_matmul_dispatch", "_mul_dispatch"):
        return np.array(None)  # A sparse matrix leaves its product to an operand that is no array.
    if (module, function) == ("pandas.core.dtypes.missing", "_isna"):
        return array.data
    if (module, function) == ("pandas.core.frame", "__init__"):
        raise calls.RefusedError(
            "pandas.DataFrame would make bare objects of a matrix of Values; give it the columns, "
            "as in pd.DataFrame(dict(enumerate(x.T)))",
            array._nodes(),
        )
    if module.startswith("pandas."):
        calls.doubt(_OBJECTS)
    return None


def for_the_caller(result: Any) -> Any:
    """For `__array_ufunc__`. pandas takes `frame * v` to a block of floats, and wants one back."""
    return frames().for_pandas(result) if _asker(2)[0].startswith(_OPERATORS) else result


def note_asked_by_pandas() -> None:
    """For a Value's `__class__`."""
    if _asker(1) == ("pandas.core.construction", "sanitize_array"):
        calls.doubt(_OBJECTS)
