"""Every reason for which a compiled function runs in Python, each with the way out."""

import re
from collections.abc import Sequence

from autograd_mini.jit import frames


class Reason:
    NEW_PATH = "it took a path for the first time"
    SECOND_TIME = "it took a path for the second time, which is now compiled"
    NESTED = "it was called inside a transformation or another compiled function"
    GRAPH = "it was given Values and returns their graph; return .data to have it compiled"
    NEVER_REPEATS = (
        "its paths do not repeat; choose with ag.where, index with ag.take, loop with ag.map, "
        "ag.scan or ag.while_loop"
    )
    NEEDS_FLOAT = (
        "it needs a traced number as a plain float, as math's functions and arrays of floats do, "
        "so each new number is a new path; use the functions of ag or NumPy, and lists"
    )
    CHANGES_ARGUMENT = "it changes an argument in place; work on a copy, and return it"
    TEXT = "it returns text that it made from a traced number; return the number"
    INNER_WRITE = "it writes to a Value that is not a leaf; make a new Value"
    OLD_GRAPH = "backward() reaches a graph from before the call; compute that inside the function"
    OLD_GRAD = "it reads an inner node's .grad after a later backward(); read it sooner"
    WRITE_IN_GRAD = "it writes .data inside a transformation; write it afterwards"
    EFFECT_IN_LOOP = "a loop's body changes a Value or some other state; return it from the body"
    LOOP_PATHS = "a loop's body has too many paths; choose with ag.where, and index with ag.take"
    UNLIKE_ROWS = "a loop's rows differ in shape, or hold more than numbers; pad them to an array"
    LOOP_INPUTS = "it takes higher derivatives of a loop by too many inputs"
    LOOP_TIP = "it takes higher derivatives of a loop in which abs, hypot or norm is exactly 0"
    WRITES_ROWS = "it writes into a large array; build the result with ag.map"
    NAN = "a derivative through a loop is NaN, which may be on a branch that was not taken"

    @staticmethod
    def changes(what: str) -> str:
        return f"it changes {what}; do that outside the function, and pass the numbers in"

    @staticmethod
    def changed(what: str) -> str:
        return f"{what} changed between calls; pass it as an argument, or keep it in a Value"

    @staticmethod
    def new_arguments(objects: Sequence[type]) -> str:
        if objects:
            return (
                f"it was given a new {objects[0].__name__}, and each such object is recorded "
                "anew; pass the same one again, or pass numbers and arrays"
            )
        return (
            "it was given a new shape, type or text, and each is recorded anew; pad arrays to a "
            "few shapes, and turn text into numbers outside the function"
        )

    @staticmethod
    def returns(kind: type) -> str:
        return f"it returns a {kind.__name__}; return numbers, arrays, or containers of them"

    @staticmethod
    def raised(error: BaseException) -> str:
        return Reason.located(f"it raised {type(error).__name__} ({error})", frames.origin(error))

    @staticmethod
    def failed(error: BaseException) -> str:
        reason = f"it raised {type(error).__name__} on traced numbers ({error})"
        return Reason.located(reason, frames.origin(error))

    @staticmethod
    def too_large(limit: int) -> str:
        return f"it records more than {limit:,} operations; loop with ag.map or ag.scan"

    @staticmethod
    def at(reason: str) -> str:
        """With the line of the user's code that is running."""
        return Reason.located(reason, frames.where())

    @staticmethod
    def located(reason: str, where: str | None) -> str:
        return f"{where}: {reason}" if where and not re.search(r":\d+[:)]", reason) else reason
