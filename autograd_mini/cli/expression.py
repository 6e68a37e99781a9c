"""A typed expression as a graph of Values. It is parsed and walked, never evaluated as Python."""

import ast
import math
import operator
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from autograd_mini.engine import Value, functions, table
from autograd_mini.engine.op import Op
from autograd_mini.engine.value import lift

MAX_LENGTH, MAX_DEPTH = 2000, 200


def _swapped(op: Op, sign: str) -> Op:
    """The table has only < and ≤, but x > 0 should not come out as 0 < x."""
    return replace(op, value=lambda a, b: op.value(b, a), notation=f"{{}} {sign} {{}}")


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.Mod: operator.mod, ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow, ast.USub: operator.neg, ast.UAdd: operator.pos,
    # Value's own comparisons give plain bools, which would leave the condition out of the graph.
    ast.Lt: table.less, ast.LtE: table.less_equal, ast.Eq: table.equal, ast.NotEq: table.not_equal,
    ast.Gt: _swapped(table.less, ">"), ast.GtE: _swapped(table.less_equal, "≥"),
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: f for name, f in vars(functions).items() if isinstance(f, functions.Function)
} | {
    "abs": abs, "leaky_relu": functions.leaky_relu, "clip": functions.clip,
    "max": functions.maximum, "min": functions.minimum, "ln": functions.log, "σ": functions.sigmoid,
}  # fmt: skip
_REDUCTIONS = {"sum": functions.sum, "mean": functions.mean, "logsumexp": functions.logsumexp}
_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
# As pasted from a slide, or from this program's own output.
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "·": "*", "×": "*", "÷": "/", "²": "**2", "³": "**3"}
)


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY)).strip()


def evaluate(text: str, numbers: Mapping[str, float]) -> Value:
    """The expression's result. A leading `name =` labels it."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the expression is longer than the limit of {MAX_LENGTH:,} characters")
    if "^" in text:
        raise ValueError("write a power with **, as in x**2, not with ^")
    try:
        statements = ast.parse(" ".join(plain(text).split())).body
    except (SyntaxError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "it is nested too deeply"
        raise ValueError(
            f"cannot read the expression ({reason}); write it as in tanh(2*x + 1)"
        ) from None
    match statements:
        case [ast.Expr(value=tree)]:
            label = None
        case [ast.Assign(targets=[ast.Name(id=label)], value=tree)]:
            pass
        case _:
            raise ValueError("give one expression, such as tanh(w*x + b)")
    if label in numbers:
        raise ValueError(f"{label} names both the result and an input; rename one")
    leaves = _leaves(tree, numbers)
    result = _build(tree, leaves, 1)
    result.label = result.label or label
    return result


def _leaves(tree: ast.expr, numbers: Mapping[str, float]) -> dict[str, Value]:
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called}
    if unused := [name for name in numbers if name not in used]:
        missing = sorted(used - set(numbers) - set(_CONSTANTS))
        lacking = f", and {', '.join(missing)} has no value" if missing else ""
        raise ValueError(
            f"{', '.join(unused)} is given a value but is not in the expression{lacking}"
        )
    return {name: Value(number, name) for name, number in numbers.items()}


def _build(node: ast.expr, leaves: dict[str, Value], depth: int) -> Value:
    if depth > MAX_DEPTH:
        raise ValueError(
            f"the expression is nested deeper than the limit of {MAX_DEPTH} operations"
        )

    def built(*children: ast.expr) -> list[Value]:
        return [_build(child, leaves, depth + 1) for child in children]

    match node:
        case ast.Constant(value=int() | float() as number):
            return lift(number)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return lift(-number)
        case ast.Name(id=name) if name in leaves or name in _CONSTANTS:
            return leaves[name] if name in leaves else lift(_CONSTANTS[name])
        case ast.Name(id=name):
            raise ValueError(f"{name} has no value; add one, as in {name}=1.5")
        case ast.UnaryOp(op=op, operand=x) if type(op) in _OPERATORS:
            return lift(_OPERATORS[type(op)](*built(x)))
        case ast.BinOp(left=a, op=op, right=b) | ast.Compare(left=a, ops=[op], comparators=[b]) if (
            type(op) in _OPERATORS
        ):
            return lift(_OPERATORS[type(op)](*built(a, b)))
        case ast.Call(func=ast.Name(id=name), args=[ast.List(elts=xs)] | xs, keywords=[]) if (
            name in _REDUCTIONS
        ):
            return lift(_REDUCTIONS[name](built(*xs)))
        case ast.Call(func=ast.Name(id=name), args=xs, keywords=[]):
            return _call(name, built(*xs) if name in _FUNCTIONS else [])
    raise ValueError(
        f"{ast.unparse(node):.60} is not allowed; use numbers, names, + - * / // % **, "
        "comparisons, and functions such as tanh(x)"
    )


def _call(name: str, arguments: list[Value]) -> Value:
    if name not in _FUNCTIONS:
        raise ValueError(
            f"unknown function {name}; choose from {', '.join(sorted(_FUNCTIONS | _REDUCTIONS))}"
        )
    try:
        return lift(_FUNCTIONS[name](*arguments))
    except TypeError:
        advice = "; for another base, use log2, log10 or log(x) / log(base)" * (name == "log")
        raise ValueError(f"{name} cannot take {len(arguments)} argument(s){advice}") from None
