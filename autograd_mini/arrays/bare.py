"""What NumPy does with a bare array of objects, such as np.array([v, w]), without asking us.

Its loops then use Python's operators, which is right but for one thing: they order numbers with
`<` and `<=`, and so pass over a NaN that on floats would reach the result. All that we see of such
a loop is the comparison, so the frame that called it must tell who is asking.
"""

from opcode import opmap, opname
from types import FrameType
from typing import Any

_WAY_OUT = "join the Values with np.stack or np.block in place of np.array"
_CALLS = ("CALL", "PRECALL")
_LIBRARIES = ("numpy", "pandas", "scipy")
# Those of NumPy's callables that reach the loop with no frame of NumPy's own.
_USING_LESS = frozenset(
    {"argmax", "argmin", "sort", "argsort", "partition", "argpartition", "searchsorted", "lexsort"}
)
_USING_LESS_EQUAL = frozenset(
    {"maximum", "minimum", "fmax", "fmin", "max", "min", "amax", "amin", "minmax"}
)


def refuse_lost_nan(frame: FrameType | None, a: Any, b: Any, is_strict: bool) -> None:
    """In a trace, the test for NaN becomes a guard."""
    name = frame and _loop_called_by(frame, _USING_LESS if is_strict else _USING_LESS_EQUAL)
    if name and (a != a) | (b != b):
        raise TypeError(
            f"{name} met a NaN in a list or a bare array of Values, and would pass over it; "
            "join the Values with np.stack or np.block in place of np.array, which keeps NumPy's "
            "treatment of NaN"
        )


def refuse_in_a_loop(frame: FrameType | None, operation: str) -> None:
    if operation == "tie":
        # From NumPy 2.6, linspace takes a constant 0 for the distance between equal ends.
        code = frame and _package(frame) == "numpy" and frame.f_code
        if code and code.co_name == "linspace" and "equal" in code.co_varnames:
            raise TypeError(f"np.linspace loses the slope between equal bare ends; {_WAY_OUT}")
        return
    if frame is None or not opname[frame.f_code.co_code[frame.f_lasti]].startswith(_CALLS):
        return
    # For objects, np.logical_and returns an operand. Two of NumPy's bools add up to True, where
    # np.sum counts them.
    logic = frozenset({"logical_and", "logical_or"})
    if _named(frame, logic) if operation == "truth" else _package(frame) in _LIBRARIES:
        raise TypeError(f"NumPy's logic goes wrong on a list or a bare array of Values; {_WAY_OUT}")


def advise(error: Exception) -> None:
    """Add the way out to NumPy's own error about a loop that it lacks for objects."""
    if hasattr(error, "ufunc") or isinstance(error.__cause__, AttributeError):
        error.add_note(f"If NumPy was given a list or a bare array of Values, {_WAY_OUT}.")


def _loop_called_by(frame: FrameType, suspects: frozenset[str]) -> str | None:
    code = frame.f_code
    if code.co_code[frame.f_lasti] == opmap["COMPARE_OP"] or _package(frame) == "autograd_mini":
        return None  # An operator that was written out gives what it gives on floats.
    if _package(frame) in _LIBRARIES:
        while frame.f_back and _package(frame.f_back) in _LIBRARIES:
            frame = frame.f_back
        return f"{_package(frame)}'s {frame.f_code.co_name.lstrip('_')}"
    return _named(frame, suspects)


def _named(frame: FrameType, suspects: frozenset[str]) -> str | None:
    if _package(frame) == "autograd_mini":
        return None
    held = [x for x in frame.f_locals.values() if type(x).__name__ in _CALLABLES]
    names = {getattr(x, "__name__", "") for f in held for x in (f, getattr(f, "__self__", None))}
    found = sorted(suspects & {*frame.f_code.co_names, *names})
    return " or ".join(found) if found else None


_CALLABLES = ("ufunc", "builtin_function_or_method", "_ArrayFunctionDispatcher")


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
