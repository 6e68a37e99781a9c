"""What the user's code is doing at this moment of a trace, read from Python's stack."""

import dis
import functools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from traceback import walk_tb
from types import CodeType, FrameType

import numpy as np

from autograd_mini.jit.watch.purity import is_library

_OURS = (str(Path(__file__).parent.parent), str(Path(np.__file__).parent), functools.__file__)
_PRINTING = frozenset({"print", "debug", "info", "warning", "warn", "error", "stdout", "stderr"})
# The code object of the function that calls the traced one, where a walk up the stack ends.
entries: set[CodeType] = set()


def _users() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code not in entries:
        if not frame.f_code.co_filename.startswith(_OURS):
            yield frame
        frame = frame.f_back


def where() -> str | None:
    """file:line of the innermost code that is the user's."""
    return _first_own((frame, frame.f_lineno) for frame in _users())


def is_users(frame: FrameType) -> bool:
    return not is_library(frame.f_globals.get("__name__", "__main__"))


def _first_own(places: Iterable[tuple[FrameType, int]]) -> str | None:
    for frame, line in places:
        if is_users(frame):
            return f"{frame.f_code.co_filename}:{line}"
    return None


def is_reading(name: str) -> bool:
    """Whether our caller's caller has spelled out `.name`, and is not just probing for it."""
    frame = sys._getframe(2)
    operation = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    return operation in ("LOAD_ATTR", "LOAD_METHOD") and name in frame.f_code.co_names


def may_catch() -> bool:
    """Whether an exception raised now would meet an `except`."""
    return any(_is_protected(frame.f_code, frame.f_lasti) for frame in _users())


@functools.lru_cache(4096)
def _is_protected(code: CodeType, offset: int) -> bool:
    bytecode = dis.Bytecode(code)
    handlers = bytecode.exception_entries  # type: ignore[attr-defined]
    return any(each.start <= offset < each.end for each in handlers) and any(
        instruction.opname == "PUSH_EXC_INFO" for instruction in bytecode
    )


def origin(error: BaseException) -> str | None:
    """file:line of the innermost code of the user's that the error passed through."""
    return _first_own(reversed(list(walk_tb(error.__traceback__))))


def was_raised_on_purpose(error: BaseException) -> bool:
    """Whether a `raise` of the user's or ours gave it. A stand-in may still provoke a TypeError."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or isinstance(error, TypeError) or error.__context__:
        return False
    code = last.tb_frame.f_code
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and (is_users(last.tb_frame) or code.co_filename.startswith(_OURS[0]))


def is_printing() -> bool:
    """Whether a number is being turned into text inside a call that prints or logs."""
    frame = next(_users(), None)
    if frame is None or frame.f_globals.get("__name__") == "logging":
        return True
    return frame.f_lasti in _printing_offsets(frame.f_code)


@functools.lru_cache(4096)
def _printing_offsets(code: CodeType) -> frozenset[int]:
    spans = [
        ((line or 0, column or 0), (last_line or 0, last_column or 0))
        for line, last_line, column, last_column in code.co_positions()
    ]
    printers, calls = set(), []
    for instruction in dis.get_instructions(code):
        start, end = spans[instruction.offset // 2]
        if instruction.opcode in dis.hasname and instruction.argval in _PRINTING:
            printers.add(start)
        elif instruction.opname.startswith("CALL") and start in printers:
            calls.append((start, end))
    return frozenset(
        2 * i
        for i, (start, end) in enumerate(spans)
        if any(a <= start and end <= b for a, b in calls)
    )
