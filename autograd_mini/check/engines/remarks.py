"""What right but simple engines commonly lack. None of it is a failure."""

from collections.abc import Callable, Iterator
from typing import Any

from autograd_mini.check.engines.programs import Form, Node, Program, number_in

_CHAIN = 10_000
_TAILS = {"tanh": (20, 1000), "sigmoid": (40, 1000), "softplus": (40, 1000)}


def remarks(
    engine: Callable[[float], Any], join: Form, forms: list[Form], announce: Callable[[str], None]
) -> Iterator[str]:
    """`join` is an operation on two nodes."""
    trials: dict[str, Callable[[], str | None]] = {
        "a second backward()": lambda: _second_backward(engine, join),
        f"a chain of {_CHAIN:,} nodes": lambda: _chain(engine, join),
    }
    for form in forms:
        if form.op in _TAILS:
            trials[f"{form} far from 0"] = lambda form=form: _tails(engine, form)  # type: ignore[misc]
    for name, trial in trials.items():
        announce(name)
        try:
            remark = trial()
        except RecursionError:
            remark = "exceeds Python's recursion limit; a loop with a stack of its own would not"
        except Exception as error:
            remark = f"raises {type(error).__name__}"
        if remark:
            yield f"{name} {remark}."


def _second_backward(engine: Callable[[float], Any], join: Form) -> str | None:
    scope: dict[str, Any] = {"Value": engine}
    exec("\n".join(Program(join.of(join.of(2, 3), 2)).lines("Value")), scope)
    once = number_in(scope["a"].grad)
    scope["y"].backward()
    ratio = round(number_in(scope["a"].grad) / once, 3)
    if ratio in (1, 2):
        return None
    return (
        f"on one graph leaves {ratio:g} times the gradient, not 1 or 2 times, "
        "as inner nodes keep theirs from the first"
    )


def _chain(engine: Callable[[float], Any], join: Form) -> str | None:
    scope: dict[str, Any] = {"Value": engine}
    step = join.template.format("y", "Value(0.0)" if join.op in ("add", "sub") else "Value(1.0)")
    exec(f"y = a = Value(2.0)\nfor _ in range({_CHAIN}): y = {step}\ny.backward()", scope)
    slope = number_in(scope["a"].grad)
    return None if abs(slope - 1) < 1e-3 else f"gives the gradient {slope:g} where 1 is right"


def _tails(engine: Callable[[float], Any], form: Form) -> str | None:
    for x in (sign * size for size in _TAILS[form.op][::-1] for sign in (1, -1)):
        program = Program(form.of(x))
        if mismatch := program.run(engine):
            if mismatch.kind == "crash":
                return f"raises {type(mismatch.got).__name__} at {x}"
            return f"gives {mismatch.quantity} = {mismatch.got} at {x}"
    scope: dict[str, Any] = {"Value": engine}
    program = Program(form.of(leaf := Node(number=float(_TAILS[form.op][0]))))
    exec("\n".join(program.lines("Value")), scope)
    return None if scope["a"].grad else f"has a slope that rounds to exactly 0 at {leaf.number:g}"
