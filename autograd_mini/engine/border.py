"""The door to the `arrays` package, which loads only once NumPy is in play."""

from functools import cache
from importlib import import_module
from typing import Any


@cache
def arrays() -> Any:
    return import_module("autograd_mini.arrays")


class MeetsNumPy:
    """A number of ours, which NumPy's and SciPy's functions hand back to us."""

    __slots__ = ()
