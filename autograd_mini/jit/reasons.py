"""Every reason for which a compiled function runs in Python, each with the way out.

Frames are read here, and only to put a file and a line in front of a reason.
"""

import inspect
import re
import warnings
from collections.abc import Iterable, Sequence
from traceback import walk_stack, walk_tb
from types import FrameType

import numpy as np

from autograd_mini.engine.structure import holds_value
from autograd_mini.engine.tracing import NotCompiledWarning
from autograd_mini.jit.watch.purity import is_library


class Reason:
    FIRST_CALL = "it was called for the first time"
    NEW_PATH = "it took a path for the first time, which is now compiled"
    NESTED = "it was called inside a transformation or another compiled function"
    NEVER_REPEATS = (
        "its paths do not repeat; choose with ag.where, index with ag.take, loop with ag.map, "
        "ag.scan or ag.while_loop"
    )
    NEEDS_FLOAT = (
        "it needs a traced number as a plain float, as math's functions and arrays of floats do, "
        "so each new number is a new path; use the functions of ag or NumPy, and lists"
    )
    DIFFERS = (
        "its recording did not give what Python gave, so it can tell a stand-in from a number, or "
        "depends on something unseen; look for a test of a type or of identity, or a caught error"
    )
    CHANGES_ARGUMENT = "it changes an argument in place; work on a copy, and return it"
    TEXT = "it turns a traced number into text; return the number, and print it outside"
    OUTPUT = "it prints, logs or warns; do that outside"
    SETTINGS = "np.errstate now asks for errors, or a logger that it uses has been turned on"
    ERRSTATE = "np.errstate asks for errors, which machine code cannot raise; test with np.isfinite"
    NARROW = "it computes in a narrow dtype; convert to float64 or int64 first"
    BARE_NAN = "it puts a NaN in a bare array; join the numbers with np.stack, not np.array"
    INNER_WRITE = "it writes to a Value that is not a leaf; make a new Value"
    OLD_GRAPH = "backward() reaches a graph from before the call; compute that inside the function"
    OLD_GRAD = "it reads an inner node's .grad after a later backward(); read it sooner"
    TERMS_GRAD = "it wants the gradient of a term that a generator gave to sum; sum a list"
    ELEMENTS_GRAD = "it reads an inner node's .grad after backward() through arrays; use ag.grad"
    WRITE_IN_GRAD = "it writes .data inside a transformation; write it afterwards"
    WRITE_AND_GRAPH = "it writes .data and returns a graph; return .data, or write outside"
    RETURNS_LEAF = "it returns a leaf that it has made; make the Value outside, or return .data"
    RETURNS_ARRAYS = (
        "it returns several Values that come from large arrays, which NumPy computes as fast; "
        "return the loss alone as a Value, and the rest through ag.plain"
    )
    RETURNS_VIEW = "it returns a view of an argument or of an array outside it; return a copy"
    RETURNS_TWICE = "it returns a list or an array twice, or one that it was given; return a copy"
    EFFECT_IN_LOOP = "a loop's body changes a Value or some other state; return it from the body"
    LOOP_PATHS = "a loop's body has too many paths; choose with ag.where, and index with ag.take"
    UNLIKE_ROWS = "a loop's rows differ in shape, or hold more than numbers; pad them to an array"
    ODD_STATE = "a loop's state holds a Series, or an array with a mask or no axes; use plain ones"
    HUGE = "it computes whole numbers beyond 2⁵³, which floats cannot hold; use floats"
    MIXED = "a loop's step depends on the type of a number that changes type; keep to floats"
    OLD_ARRAY = "it reads an array of Values that was computed before the call; compute it inside"
    NAN = "a derivative through a loop is NaN, which may be on a branch that was not taken"

    @staticmethod
    def changes(what: str) -> str:
        return f"it changes {what}; do that outside the function, and pass the numbers in"

    @staticmethod
    def changed(what: str) -> str:
        return f"{what} changed between calls; pass it as an argument, or keep it in a Value"

    @staticmethod
    def new_arguments(objects: Sequence[object]) -> str:
        if not objects:
            return (
                "it was given a new shape, type or text, and each is recorded anew; pad arrays to "
                "a few shapes, and turn text into numbers outside the function"
            )
        if holds_value(objects[0]) and hasattr(objects[0], "dtype"):
            return "it was given a new array of Values; pass the same one again, or a list of them"
        if (
            isinstance(dtype := getattr(objects[0], "dtype", None), np.dtype)
            and dtype.kind in "iuf"
        ):
            return f"it was given numbers of {dtype}; convert them to float64 or int64 first"
        return (
            f"it was given a new {type(objects[0]).__name__}, and each such object is recorded "
            "anew; pass the same one again, or pass numbers and arrays"
        )

    @staticmethod
    def not_in_a_loop(name: str) -> str:
        return f"a loop's body calls {name}, which machine code cannot; call it on all rows at once"

    @staticmethod
    def returns(kind: type) -> str:
        return (
            f"it returns a {kind.__name__}; return numbers and arrays, or lists, tuples, dicts and "
            "dataclasses of them"
        )

    @staticmethod
    def raised(error: BaseException) -> str:
        return Reason.located(f"it raised {type(error).__name__} ({error})", _origin(error))

    @staticmethod
    def failed(error: BaseException) -> str:
        reason = f"it raised {type(error).__name__} on traced numbers ({error})"
        return Reason.located(reason, _origin(error))

    @staticmethod
    def too_large(limit: int) -> str:
        return f"it records more than {limit:,} operations; loop with ag.map or ag.scan"

    @staticmethod
    def at(reason: str) -> str:
        """With the line of the user's code that is running."""
        return Reason.located(reason, running_line())

    @staticmethod
    def located(reason: str, where: str | None) -> str:
        return f"{where}: {reason}" if where and not re.search(r":\d+[:)]", reason) else reason


def running_line() -> str | None:
    """file:line of the innermost code that is the user's."""
    return _first_own(walk_stack(inspect.currentframe()))


def _origin(error: BaseException) -> str | None:
    return _first_own(reversed(list(walk_tb(error.__traceback__))))


def _first_own(places: Iterable[tuple[FrameType, int]]) -> str | None:
    for frame, line in places:
        if _is_users(frame):
            return f"{frame.f_code.co_filename}:{line}"
    return None


def warn(message: str) -> None:
    """At the line of the user's own call."""
    frames = (frame for frame, _ in walk_stack(inspect.currentframe()))
    depth = next((i for i, frame in enumerate(frames, 1) if _is_users(frame)), 1)
    warnings.warn(message, NotCompiledWarning, depth)


def _is_users(frame: FrameType) -> bool:
    return not is_library(frame.f_globals.get("__name__", "__main__"))
