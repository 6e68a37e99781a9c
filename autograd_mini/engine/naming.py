"""Pickling what a module holds under a name, such as a primitive or a decorated function.

pickle sends a function by its name. cloudpickle, which joblib uses, sends one from `__main__`
whole, since its workers never run that script. So the contents of our objects in `__main__` travel
inside a function, their *carrier*, and each pickler does with them what it does with functions.
"""

import pkgutil
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Contents = TypeVar("Contents")


def carrier_for(module: str, name: str, contents: Contents) -> Callable[[], Contents]:
    """The object called `name` must keep this as its `_carrier`."""

    def carrier() -> Contents:
        return contents

    carrier.__module__, carrier.__qualname__ = module, f"{name}._carrier"
    return carrier


def found_at(module: str, name: str) -> object:
    """What has that name, or None."""
    with suppress(ImportError, AttributeError, ValueError):
        return pkgutil.resolve_name(f"{module}:{name}")
    return None
