"""The door to the `arrays` package, which loads only once NumPy is in play."""

import sys
from functools import cache
from importlib import import_module
from typing import Any


@cache
def arrays() -> Any:
    return import_module("autograd_mini.arrays")


def refuse_lost_nan(a: Any, b: Any, *, is_strict: bool) -> None:
    """For a comparison to call: NumPy's loops over bare objects would pass over a NaN."""
    if "numpy" in sys.modules:
        arrays().refuse_lost_nan(sys._getframe(1).f_back, a, b, is_strict)


def refuse_in_a_loop(operation: str) -> None:
    """For the other operators to call that NumPy's loops over bare objects misuse."""
    if "numpy" in sys.modules:
        arrays().refuse_in_a_loop(sys._getframe(1).f_back, operation)


class MeetsNumPy:
    """A number or an array of ours, which NumPy's and SciPy's functions hand back to us."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        return arrays().call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return arrays().call_function(function, types, args, kwargs)

    @property
    def __array_struct__(self) -> Any:
        """NumPy looks for this in each element of a list that it makes an array of."""
        return arrays().array_struct(self)

    @property
    def _data(self) -> Any:
        """np.ma reads this from an operand, and would otherwise make a bare array of it."""
        if sys._getframe(1).f_globals.get("__name__") != "numpy.ma.core":
            raise AttributeError("_data")
        return arrays().under_a_mask(self)


class LikeNumPyFloat(MeetsNumPy):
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
    "shape", "size", "T", "all", "any", "argmax", "argmin", "astype", "clip", "conj", "copy",
    "cumprod", "cumsum", "flat", "flatten", "item", "max", "mean", "min", "prod", "ravel", "repeat",
    "reshape", "round", "squeeze", "std", "sum", "tolist", "transpose", "var",
):  # fmt: skip
    setattr(LikeNumPyFloat, _name, _scalar_attribute(_name))
