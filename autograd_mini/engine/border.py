"""What NumPy and pandas ask of a number, and the door to the `arrays` package, which answers.

That package loads only once NumPy is in play.
"""

import sys
from functools import cache
from importlib import import_module
from typing import Any, NoReturn

from autograd_mini.engine import calls
from autograd_mini.engine.fields import ARGUMENT, BARE, Fields

NO_BARE_ARRAYS = "join the Values with np.stack or np.block in place of np.array"


@cache
def arrays() -> Any:
    return import_module("autograd_mini.arrays")


def note_ordered_nan(a: Any, b: Any) -> None:
    """NumPy orders an array of objects with `<`, and so passes over a NaN that it would return."""
    flags = a._flags | b._flags
    if flags & ARGUMENT and "numpy" in sys.modules:
        calls.doubt(f"a NaN was ordered in an array of objects; {NO_BARE_ARRAYS}", flags & BARE)
    elif flags & BARE:
        raise calls.RefusedError(
            "a comparison met a NaN in Values that have been in a bare array, where NumPy would "
            f"pass over it; {NO_BARE_ARRAYS}, which keeps NumPy's treatment of NaN"
        )


def note_truth(value: Any) -> None:
    """On objects, np.logical_and returns an operand and not a bool."""
    if value._flags & ARGUMENT:
        calls.doubt(f"NumPy's logic was used on an array of objects; {NO_BARE_ARRAYS}")


class MeetsNumPy:
    """A number or an array of ours, which NumPy's and SciPy's functions hand back to us."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        return arrays().call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return arrays().call_function(self, function, types, args, kwargs)

    @property
    def _data(self) -> Any:
        """np.ma reads this from an operand, and would otherwise make a bare array of it."""
        return arrays().under_a_mask(self)


class LikeNumPyFloat(MeetsNumPy, Fields):
    """What NumPy, and code that was written for it, look for in a Value."""

    __slots__ = ()

    @property
    def real(self) -> Any:
        return self

    @property
    def imag(self) -> float:
        return 0.0

    def conjugate(self) -> Any:
        return self

    @property
    def __array_struct__(self) -> NoReturn:
        """NumPy asks each element for this as it makes a bare array."""
        self._flags |= BARE  # type: ignore[misc]
        calls.note_bare_array()
        raise AttributeError("__array_struct__")

    @property
    def __class__(self) -> type:
        """The true answer. But pandas asks for it as it makes a column of objects."""
        if self._flags & ARGUMENT and "pandas" in sys.modules:
            arrays().note_asked_by_pandas()
        return type(self)

    @__class__.setter
    def __class__(self, kind: type) -> None:
        vars(object)["__class__"].__set__(self, kind)


def _ufunc_method(name: str) -> Any:
    return lambda self, *others: getattr(import_module("numpy"), name)(self, *others)


def _scalar_attribute(name: str) -> property:
    def get(self: Any) -> Any:
        if "numpy" not in sys.modules:
            raise AttributeError(name)
        return arrays().scalar_attribute(self, name)

    return property(get)


# On a bare array of objects, np.arcsin(a) calls each element's .arcsin().
for _name in (
    "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "arctan2", "hypot", "fabs",
    "exp2", "rint", "fmod", "deg2rad", "radians", "rad2deg", "degrees",
):  # fmt: skip
    setattr(LikeNumPyFloat, _name, _ufunc_method(_name))

# There is no dtype: NumPy would convert a mean to it, and so drop the gradient.
for _name in (
    "shape", "size", "ndim", "itemsize", "nbytes", "strides", "argsort", "take", "T", "all", "any",
    "argmax", "argmin", "astype", "clip", "conj", "copy", "cumprod", "cumsum", "flat", "flatten",
    "item", "max", "mean", "min", "prod", "ravel", "repeat", "reshape", "round", "squeeze", "std",
    "sum", "tolist", "transpose", "var",
):  # fmt: skip
    setattr(LikeNumPyFloat, _name, _scalar_attribute(_name))
