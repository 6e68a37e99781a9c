"""The parameters of a user's function, whatever its annotations say."""

import inspect
import sys
from collections.abc import Callable


def signature_of(f: Callable[..., object]) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # It would evaluate annotations, whose names need not exist.
        from annotationlib import Format

        return inspect.signature(f, annotation_format=Format.STRING)
    return inspect.signature(f)
