"""NumPy's setting for floating-point errors. Machine code cannot raise them."""

import contextvars
from collections.abc import Callable

import numpy as np


def _reader() -> Callable[[], object]:
    """What gives the same object for as long as the setting stays. `np.geterr` is too slow."""
    before = contextvars.copy_context()
    with np.errstate(all="print"):
        inside = contextvars.copy_context()
    changed = [variable for variable in inside if inside[variable] is not before.get(variable)]
    return changed[0].get if changed else object  # NumPy 1 keeps it elsewhere.


_setting, _last_quiet = _reader(), object()


def is_quiet() -> bool:
    """Whether an overflow or a NaN is at most a warning."""
    global _last_quiet
    if (setting := _setting()) is not _last_quiet:
        if not {"ignore", "warn"}.issuperset(np.geterr().values()):
            return False
        _last_quiet = setting
    return True
