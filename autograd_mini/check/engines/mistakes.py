"""The likely mistake behind a wrong value or slope of one operation."""

import math
import re
from collections.abc import Callable
from typing import Any

from autograd_mini.check.engines.forms import samples
from autograd_mini.check.engines.programs import Mismatch, Node, Program, is_close, number_in
from autograd_mini.engine.op import OPS, Op

Run = Callable[[Program], Mismatch | None]
# (the op, its inputs, its result, which input) -> what an engine with this mistake would give
Guess = Callable[[Op, list[float], float, int], float]

NO_SEED = "backward() does not start by setting the result's own grad to 1"
NO_NUMBER = "a node does not hold its number"
NO_START = "a new node's grad does not start at 0"
NO_FLOW = (
    "no gradient arrives: each operation must give its result a push (or _backward), and "
    "backward() must call each node's"
)
NO_DESCENT = "the gradient stops after one step: backward() must go on to each node's children"
ON_OPERAND = "in {}, the push (or _backward) is stored on an operand; it belongs to the result"
IN_PLACE = "it changes the node in place, so the graph loses a step; leave this method out"
ORDER = (
    "the order of the sweep: a node may pass its gradient on only after everything that uses it "
    "has, so sort the nodes topologically and go through them in reverse"
)
REVISIT = (
    "a node is visited twice, so it passes its gradient on more than once: keep a set of visited "
    "nodes, and list each node once"
)
EQUALITY = (
    "nodes with equal numbers count as the same node, because of __eq__ and __hash__, or because "
    "the set of visited nodes holds their .data: tell nodes apart by identity"
)
OVERWRITE = "`=` where `+=` belongs: a node that is used twice must add up both gradients"
MERGED = "the same node on both sides counts once: a set or dict of children merges the two"
UNLINKED = "an operand is missing from the result's children, so the sweep stops there"
NO_CHAIN = "a missing chain factor: multiply the local derivative by out.grad"
BAD_CHAIN = "the chain factor is misapplied: the local derivative is multiplied by out.grad, once"
NODE_IN_GRAD = (
    "a gradient is a node, and not a number: in the push (or _backward), write x.data for x"
)
STALE = "backward() remembers something from the last call, such as its visited nodes"
UNKNOWN = "each operation is right alone, so look at how backward() walks the graph"


def _slopes(op: Op, inputs: list[float], out: float) -> list[float]:
    seen = *inputs, out
    taken = op.taken(*seen) if op.taken else [True] * len(inputs)
    return [p if is_taken else 0.0 for p, is_taken in zip(op.partials(*seen), taken, strict=True)]


_REVERSED = "the operands are the wrong way round"
_REFLECTED = "a reflected operator the wrong way round: in {}, self is the right-hand operand"
_VALUES: dict[str, Guess] = {
    _REVERSED: lambda op, xs, out, i: op.value(*xs[::-1]),
    "the value's sign is flipped": lambda op, xs, out, i: -out,
    "the value is cut to a whole number": lambda op, xs, out, i: math.floor(out),
}
_SLOPES: dict[str, Guess] = {
    "no gradient reaches this operand: give the result a push (or _backward), and in it add to "
    "each operand's grad": lambda op, xs, out, i: 0.0,
    "the derivative's sign is flipped": lambda op, xs, out, i: -_slopes(op, xs, out)[i],
    "the two operands' derivatives are swapped": (
        lambda op, xs, out, i: _slopes(op, xs, out)[::-1][i]
    ),
    "the gradient passes through unchanged: the local derivative is missing, or its condition": (
        lambda op, xs, out, i: 1.0
    ),
    "out.data stands where out.grad belongs": lambda op, xs, out, i: _slopes(op, xs, out)[i] * out,
    "the derivative's formula uses the input where the output belongs": (
        lambda op, xs, out, i: (op.textbook or op.partials)(*xs, xs[0])[i]
    ),
    "the derivative's formula uses the output where the input belongs": (
        lambda op, xs, out, i: _slopes(op, [out, *xs[1:]], op.value(out, *xs[1:]))[i]
    ),
}
_POWER_SLOPES: dict[str, Guess] = {
    "the exponent is not lowered: the derivative of x**n is n * x**(n - 1)": (
        lambda op, xs, out, i: xs[1] * out
    ),
    "the factor n is missing: the derivative of x**n is n * x**(n - 1)": (
        lambda op, xs, out, i: out / xs[0]
    ),
    "the logarithm is missing: the derivative of b**x is b**x * log(b)": lambda op, xs, out, i: out,
}


def of_operation(step: Node, mismatch: Mismatch, run: Run) -> str:
    """A guess is named only if it predicts what the engine gives at several other numbers too."""
    form = step.form
    assert form
    if mismatch.kind == "type":
        return f"{form.method} does not return a node: is `return out` missing?"
    if mismatch.kind == "changed":
        return f"{form.method} changes its operand; it must make a new node"
    if mismatch.kind == "crash":
        return of_crash(mismatch)
    if mismatch.kind == "node":
        return NODE_IN_GRAD
    if mismatch.kind == "value" and hasattr(mismatch.got, "backward"):
        return "the result's .data holds a node, and not a number: write x.data for x"
    is_value = mismatch.kind == "value"
    others = [(other, run(Program(other, is_forward=is_value))) for other in samples(form)]
    is_local = not any(found for _, found in others)
    position = step.operands.index(mismatch.leaf) if mismatch.leaf else 0
    cases = [
        case
        for other, found in [(step, mismatch), *others]
        if (case := _case(other, found, mismatch.kind, position))
    ]
    guesses = _VALUES if mismatch.kind == "value" else _SLOPES
    if mismatch.kind == "slope" and form.op == "pow":
        guesses = guesses | _POWER_SLOPES
    op = OPS[form.op]
    for mistake, guess in guesses.items():
        if all(is_close(got, guess(op, xs, op.value(*xs), position)) for xs, _, got in cases):
            is_reflected = mistake is _REVERSED and form.method.startswith("__r")
            return _REFLECTED.format(form.method) if is_reflected else mistake
    what = "value" if mismatch.kind == "value" else "derivative"
    ratios = [got / expected for _, expected, got in cases if expected]
    if len(ratios) > 1 and all(is_close(ratio, ratios[0]) for ratio in ratios):
        is_doubled = not is_value and len(step.children) == 2 and is_close(ratios[0], 2)
        advice = "; does backward() list a node once for each of its children?" * is_doubled
        return f"the {what} is off by a constant factor, {ratios[0]:.6g}{advice}"
    if wrong := [xs[position] for xs, expected, got in cases if not is_close(got, expected)]:
        right = [xs[position] for xs, expected, got in cases if is_close(got, expected)]
        if right and max(wrong) < 0 < max(right):
            return f"the {what} is wrong for negative numbers"
    return f"the {what}'s formula is wrong" + (" at some numbers" if is_local else "")


def of_crash(mismatch: Mismatch) -> str:
    is_bare = isinstance(mismatch.got, TypeError) and "not iterable" in str(mismatch.got)
    advice = "; a tuple of one child needs a comma: (self,), not (self)" * is_bare
    if isinstance(mismatch.got, TypeError) and "unhashable" in str(mismatch.got):
        advice = "; a class with __eq__ cannot go in a set: remove it, or use @dataclass(eq=False)"
    if isinstance(mismatch.got, TypeError) and re.search(r"for \+: 'int' and", str(mismatch.got)):
        advice = "; sum() starts from the number 0, so the class needs __radd__"
    return f"it crashes with {described(mismatch.got)}{advice}"


def described(error: BaseException) -> str:
    """The exception, and the line of the student's code that it last passed through."""
    text, place = f"{type(error).__name__}: {error}".removesuffix(": "), ""
    trace = error.__traceback__
    while trace:
        code, module = trace.tb_frame.f_code, trace.tb_frame.f_globals.get("__name__", "")
        # Under `python -m`, a module of ours is named __main__.
        module = getattr(trace.tb_frame.f_globals.get("__spec__"), "name", module)
        if module and not module.startswith(("autograd_mini.", "importlib", "_frozen")):
            place = f" (in {code.co_name}, line {trace.tb_lineno})"
        trace = trace.tb_next
    return f"{text:.300}{place}"


def _case(step: Node, found: Mismatch | None, kind: str, position: int) -> Any:
    """(inputs, expected, got) of the value or one slope; None if another fault came first."""
    assert step.form
    op = OPS[step.form.op]
    xs = [x.number if isinstance(x, Node) else float(x) for x in step.operands]
    expected = op.value(*xs) if kind == "value" else _slopes(op, xs, op.value(*xs))[position]
    if found is None:
        return xs, expected, expected
    if found.kind == kind and found.leaf in (None, step.operands[position]):
        return xs, expected, number_in(found.got or 0.0)
    return None
