"""A traced computation, reduced to elementary operations and simplified."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd_mini.engine import Value, table, tracing
from autograd_mini.engine.backward import topological_order
from autograd_mini.engine.op import OPS, Op
from autograd_mini.engine.value import lift, next_serial
from autograd_mini.jit.record import Recording

MAX_STEPS = 250_000

CONDITIONS = frozenset(op.name for op in table.CONDITIONS)
LIBM = frozenset({
    "pow", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos",
    "atan", "atan2", "hypot", "sinh", "cosh", "tanh", "erf", "erfc", "asinh", "acosh", "atanh",
    "cbrt", "lgamma", "fmod", "floor", "ceil", "trunc", "rint",
})  # fmt: skip
_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "neg", "abs", "sqrt", "where"})
_ELEMENTARY = frozenset(OPS[name] for name in _ARITHMETIC | CONDITIONS | LIBM)
_COMMUTATIVE = frozenset({"add", "mul", "equal", "not_equal", "and", "or"})

# ("input", position), ("constant", the float in hex), or (an op's name, *earlier steps)
Step = tuple[Any, ...]


@dataclass(frozen=True)
class Graph:
    """Straight-line code. It holds no label and no Value, so equal graphs can share their code."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def is_short(self) -> bool:
        return len(self.steps) <= 12 and not any(step[0] in LIBM for step in self.steps)

    def inputs_used(self) -> list[int]:
        return [step[1] for step in self.steps if step[0] == "input"]


def operands(step: Step) -> Step:
    return () if step[0] in ("input", "constant") else step[1:]


@contextmanager
def recording(arguments: Sequence[Value] = ()) -> Iterator[None]:
    # The numbers that flow through a trace are stand-ins, so NumPy's warnings mean nothing.
    token = tracing.current.set(Recording())
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        tracing.current.reset(token)


def too_large() -> tracing.TraceError:
    return tracing.TraceError(
        f"the trace is too large to compile: more than {MAX_STEPS:,} operations. A trace unrolls "
        "every loop, so compile the loop's body and call it from the loop."
    )


def placeholders(count: int) -> list[Value]:
    if count > MAX_STEPS:
        raise too_large()
    return [Value(1.0) for _ in range(count)]


def trace(function: Callable[..., Sequence[Any]], arity: int) -> tuple[Graph, list[Value]]:
    """The graph of a function from Values to Values, and the Values that it closes over."""
    inputs = placeholders(arity)
    since = next_serial()
    with recording(inputs):
        outputs = function(*inputs)
    return simplify(inputs, outputs, since)


def simplify(
    inputs: Sequence[Value], outputs: Sequence[Any], since: int
) -> tuple[Graph, list[Value]]:
    """The graph from inputs to outputs, and the other Values that it reads, numbered after them.

    A Value no younger than serial `since` is read, not computed again.
    """
    position = {x: i for i, x in enumerate(inputs)}
    roots = list(map(lift, outputs))
    builder = _Builder()
    index: dict[Value, int] = {}

    def is_computed(node: Value) -> bool:
        return bool(node.inputs) and node._serial > since and node not in position

    for node in topological_order(roots, is_computed):
        if is_computed(node):
            index[node] = builder.apply(node._operation, *[index[x] for x in node.inputs])
        elif node._operation is table.constant and node._serial > since:
            index[node] = builder.constant(node._number)
        else:
            index[node] = builder.add(("input", position.setdefault(node, len(position))))
    return builder.finish([index[root] for root in roots]), list(position)[len(inputs) :]


class _Builder:
    """Shares equal steps and folds constants. No rewrite changes a NaN or an infinity."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.known: dict[Step, int] = {}
        self.numbers: dict[int, float] = {}
        self.definitions: dict[tuple[Op, int], Graph] = {}

    def add(self, step: Step) -> int:
        index = self.known.setdefault(step, len(self.steps))
        if index == len(self.steps):
            if index > 4 * MAX_STEPS:
                raise too_large()
            self.steps.append(step)
        return index

    def constant(self, number: float) -> int:
        index = self.add(("constant", float(number).hex()))  # Hex tells 0.0 from -0.0.
        self.numbers[index] = number
        return index

    def apply(self, op: Op, *xs: int) -> int:
        if all(x in self.numbers for x in xs):
            return self.constant(op.value(*[self.numbers[x] for x in xs]))
        if op is table.total:
            return self._sum([*xs, self.constant(0.0)])  # As in the engine, never -0.0.
        if op is table.dot:
            n = len(xs) // 2
            products = [self.apply(table.mul, xs[i], xs[n + i]) for i in range(n)]
            return self.apply(table.total, *products, *xs[2 * n :])
        if op not in _ELEMENTARY:
            return self._expand(op, xs)
        if op.name in _COMMUTATIVE:  # A fixed order, with a constant last.
            xs = tuple(sorted(xs, key=lambda x: (x in self.numbers, x)))
        shorter = self._rewrite(op.name, xs)
        return self.add((op.name, *xs)) if shorter is None else shorter

    def _sum(self, terms: Sequence[int]) -> int:
        """Pairwise, which is both more accurate and more parallel than left to right."""
        if len(terms) == 1:
            return terms[0]
        half = len(terms) // 2
        return self.apply(table.add, self._sum(terms[:half]), self._sum(terms[half:]))

    def _expand(self, op: Op, xs: Sequence[int]) -> int:
        """Replace an operation by the operations in which its value is written."""
        if (op, len(xs)) not in self.definitions:
            definition, closed_over = trace(lambda *inputs: [op.value(*inputs)], len(xs))
            if closed_over:
                raise tracing.TraceError(f"{op.name!r} closes over a Value; pass it as an input")
            self.definitions[op, len(xs)] = definition
        definition = self.definitions[op, len(xs)]
        index: list[int] = []
        for name, *rest in definition.steps:
            if name == "input":
                index.append(xs[rest[0]])
            elif name == "constant":
                index.append(self.constant(float.fromhex(rest[0])))
            else:
                index.append(self.apply(OPS[name], *[index[i] for i in rest]))
        return index[definition.outputs[0]]

    def _rewrite(self, name: str, xs: Sequence[int]) -> int | None:
        x, last = xs[0], self.numbers.get(xs[-1])
        inner, *inner_operands = self.steps[x]
        match name, last:
            case "where", _ if x in self.numbers:
                return xs[1] if self.numbers[x] else xs[2]
            case "where", _ if xs[1] == xs[2]:
                return xs[1]
            case ("mul" | "div" | "pow", 1.0):
                return x
            case "mul", -1.0:
                return self.apply(table.neg, x)
            case "pow", 0.0:
                return self.constant(1.0)
            case "pow", -1.0:
                return self.apply(table.div, self.constant(1.0), x)
            case "pow", 2.0:
                return self.apply(table.mul, x, x)
            case "pow", 3.0:
                return self.apply(table.mul, self.apply(table.mul, x, x), x)
            case "neg", _ if inner == "neg":
                return int(inner_operands[0])
            case "abs", _ if inner == "neg":
                return self.apply(table.absolute, inner_operands[0])
            case ("not_equal" | "or", 0.0) | ("and", 1.0) if inner in CONDITIONS:
                return x
            case ("and", 0.0) | ("or", 1.0):
                return xs[-1]
        return None

    def finish(self, outputs: list[int]) -> Graph:
        """Drop the steps that no output needs."""
        needed = set(outputs)
        for index in reversed(range(len(self.steps))):
            if index in needed:
                needed.update(operands(self.steps[index]))
        if len(needed) > MAX_STEPS:
            raise too_large()
        renumbered = {old: new for new, old in enumerate(sorted(needed))}
        steps = [
            (step[0], *[renumbered[x] for x in step[1:]]) if operands(step) else step
            for step in map(self.steps.__getitem__, renumbered)
        ]
        return Graph(tuple(steps), tuple(renumbered[output] for output in outputs))
