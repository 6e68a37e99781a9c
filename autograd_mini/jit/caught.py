"""The errors that a function catches. One that a stand-in provoked would send it the wrong way."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from autograd_mini.jit import frames
from autograd_mini.jit.record.trace import Abandoned

Site = tuple[CodeType, int, type]
"""Code, a line of it, and a type of error."""

_PROVOKED = (TypeError, AttributeError, ValueError, IndexError, Abandoned)


@contextmanager
def noting(errors: dict[Site, BaseException], *, is_needed: bool) -> Iterator[None]:
    """Note each suspect error that reaches the user's code. This slows every Python call."""
    if not is_needed:
        yield
        return

    def on_call(frame: FrameType, *_: Any) -> Any:
        if not (frame.f_code.co_exceptiontable and frames.is_users(frame)):
            return None
        frame.f_trace_lines = False
        return on_event

    def on_event(frame: FrameType, event: str, details: Any) -> Any:
        if event == "exception" and isinstance(error := details[1], _PROVOKED):
            is_meant = not isinstance(error, Abandoned) and frames.was_raised_on_purpose(
                error.with_traceback(details[2])
            )
            if not is_meant:
                errors[frame.f_code, frame.f_lineno, type(error)] = error
        return on_event

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(previous)
