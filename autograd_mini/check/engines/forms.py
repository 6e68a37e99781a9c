"""Which operations an engine has, and with which operands."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from types import FrameType
from typing import Any

from autograd_mini.check.engines.programs import Form, Node, Program
from autograd_mini.check.strategies import OP_NAMES
from autograd_mini.engine import Value
from autograd_mini.engine.op import OPS

OPERATORS = {"add": "+", "mul": "*", "pow": "**", "sub": "-", "div": "/"}
OTHER_NAMES = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "ReLU": "relu"}
_CONVENTIONS = ("gelu", "step")  # Right engines differ on what these names mean.
_USUAL = ("exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid", "relu")
_USUAL_KINDS = [(Value,), (Value, Value), (int, Value)]
# How an engine says that it does not take an operand.
_REFUSALS = (TypeError, AttributeError, AssertionError, ValueError, NotImplementedError)
# Numbers with no coincidence among their sums, products and powers. Every op takes one row.
GENERIC = ((2.0, 3.0), (0.5, 3.0), (0.7, 2.0), (-1.5, 4.0), (1.3, -2.0), (3.0, 1.7), (-0.4, 5.0))


@dataclass(frozen=True)
class Inventory:
    present: dict[Form, set[str]]
    """Each form, with the other methods that it calls."""
    missing: list[Form]
    unfinished: list[str]
    """The operations that only raise NotImplementedError."""


def take_inventory(
    engine: Callable[[float], Any], announce: Callable[[Program], None]
) -> Inventory:
    kind, forms = type(engine(1.0)), list(all_forms())
    methods = {form.method for form in forms}
    trials = {}
    for form in forms:
        # The class's own attributes: `type` has a __ror__ and the like.
        if any(vars(parent).get(form.method) for parent in kind.__mro__):
            announce(program := Program(samples(form)[0]))
            trials[form] = _try(program, engine)
    working = {form.method for form, (error, _) in trials.items() if error is None}
    present, unfinished = {}, []
    for form, (error, called) in trials.items():
        is_needed = form.op in ("add", "mul") and form.kinds == (Value, Value)
        if form.method in working and not is_needed:
            is_present = not isinstance(error, _REFUSALS)
        else:
            # A method that takes no operand at all is broken, not missing. It may still be right
            # to refuse an unusual one, such as a node for an exponent.
            is_usual = form.kinds in ([(Value, int)] if form.method == "__pow__" else _USUAL_KINDS)
            is_present = is_usual and not isinstance(error, NotImplementedError)
            unfinished += [form.op] * (is_usual and not is_present)
        if is_present:
            present[form] = called & methods - {form.method}
    known = {form.op for form in present if len(form.kinds) == 1}
    return Inventory(
        present,
        [
            form
            for form in forms
            if form not in present
            and form.op not in known
            and form.method in (*_USUAL, *(name for name in methods if name.startswith("__")))
        ],
        list(dict.fromkeys(unfinished)),
    )


@cache
def samples(form: Form) -> list[Node]:
    """The form at ordinary numbers where it is defined."""
    steps = (form.of(*row[: len(form.kinds)]) for row in GENERIC)
    return [step for step in steps if Program(step).is_fair]


def all_forms() -> Iterator[Form]:
    for op, symbol in OPERATORS.items():
        name, template = op.replace("div", "truediv"), f"{{}} {symbol} {{}}"
        yield from (
            Form(op, f"__{name}__", template, (Value, kind)) for kind in (Value, int, float)
        )
        yield from (Form(op, f"__r{name}__", template, (kind, Value)) for kind in (int, float))
    yield Form("neg", "__neg__", "-{}", (Value,))
    yield Form("abs", "__abs__", "abs({})", (Value,))
    unary = {name: name for name in OP_NAMES if len(OPS[name].domain or ()) == 1}
    for method, op in (unary | OTHER_NAMES).items():
        if op not in _CONVENTIONS:
            yield Form(op, method, f"{{}}.{method}()", (Value,))


def _try(program: Program, engine: Callable[[float], Any]) -> tuple[BaseException | None, set[str]]:
    """What the forward pass raises, if anything, and the names of the functions that it calls."""
    called: set[str] = set()
    scope: dict[str, Any] = {"Value": engine}

    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            called.add(frame.f_code.co_name)

    profiler = sys.getprofile()
    sys.setprofile(note)
    try:
        exec("\n".join(program.lines("Value")[:2]), scope)
        if hasattr(scope["y"].data, "grad") and type(scope["y"].data) is type(scope["y"]):
            raise TypeError("it took a node for a number")
    except (Exception, SystemExit) as error:
        return error, called
    finally:
        sys.setprofile(profiler)
    return None, called
