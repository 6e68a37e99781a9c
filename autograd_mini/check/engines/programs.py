"""Short programs, which run on a student's engine as the very text that a failure shows."""

import itertools
import math
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any, Literal, NamedTuple

from autograd_mini.check.subject import Subject
from autograd_mini.engine import Value, coercion
from autograd_mini.engine.graph import local_derivatives, operation, recorded
from autograd_mini.engine.op import OPS
from autograd_mini.engine.value import lift, record

TOLERANCE = 1e-5  # Textbook formulas and float32 pass; a slip of 0.01% does not.
_LARGEST = 1e4
_CLEARANCE = 1e-3


@dataclass(frozen=True)
class Form:
    """One way to write an operation, such as `2 - a`."""

    op: str
    method: str
    template: str
    kinds: tuple[type, ...]
    """Of each operand: Value, int or float."""

    def __str__(self) -> str:
        names = iter("ab")
        texts = [{int: "2", float: "0.5"}.get(kind) or next(names) for kind in self.kinds]
        return self.template.format(*texts)

    def of(self, *operands: "Node | float") -> "Node":
        """A step of a program. A number where a Value belongs becomes a new leaf."""
        parts = [
            x if isinstance(x, Node) else Node(number=float(x)) if kind is Value else kind(x)
            for kind, x in zip(self.kinds, operands, strict=True)
        ]
        return Node(self, tuple(parts))


@dataclass(frozen=True, eq=False)
class Node:
    """A step, or with no form a leaf. A node that appears twice is computed once."""

    form: Form | None = None
    operands: tuple["Node | float", ...] = ()
    number: float = 0.0

    @property
    def children(self) -> list["Node"]:
        return [x for x in self.operands if isinstance(x, Node)]


@dataclass(frozen=True)
class Mismatch:
    kind: Literal["crash", "type", "value", "changed", "slope", "node"]
    quantity: str = ""
    expected: float = math.nan
    got: Any = None
    """For a crash, the exception."""
    leaf: Node | None = None


class Observed(NamedTuple):
    """A node of a program, in a form that JSON can hold."""

    name: str
    op: str | None
    operands: list[Any]
    """Numbers, and each earlier node's position in a list. A leaf has its own number."""
    data: str | None
    grad: str | None
    """The engine's numbers, as text since they may be NaN; None where it gave none."""


@dataclass(frozen=True)
class Program:
    root: Node
    rehearsed: bool = False
    """Whether the same leaves serve an earlier graph first, as in a training loop."""
    is_forward: bool = False
    """Whether only its value is examined, so that it needs no sweep."""
    _uses: Counter[Node] = field(default_factory=Counter, init=False, compare=False)

    @cached_property
    def nodes(self) -> list[Node]:
        """Inputs first."""

        def visit(node: Node) -> Iterator[Node]:
            self._uses[node] += 1
            if self._uses[node] == 1:
                for child in node.children:
                    yield from visit(child)
                yield node

        return list(visit(self.root))

    @cached_property
    def leaves(self) -> dict[Node, str]:
        names = itertools.chain("abcdefg", (f"x{i}" for i in itertools.count(1)))
        return dict(zip((node for node in self.nodes if not node.form), names, strict=False))

    def lines(self, class_name: str) -> list[str]:
        """The leaves, the forward pass and the backward pass."""
        texts = dict(self.leaves)
        steps: list[str] = []
        for node in self.nodes:
            if node.form:
                text = node.form.template.format(*(_text(x, texts) for x in node.operands))
                if node is self.root or self._uses[node] > 1:
                    texts[node] = "y" if node is self.root else f"h{len(steps) + 1}"
                    steps.append(f"{texts[node]} = {text}")
                else:
                    texts[node] = text if node.form.template.endswith(")") else f"({text})"
        names = self.leaves.values()
        made = ", ".join(f"{class_name}({leaf.number!r})" for leaf in self.leaves)
        if self.rehearsed:
            steps = [
                *steps,
                "y.backward()",
                " = ".join([*(f"{x}.grad" for x in names), "0.0"]),
                *steps,
            ]
        return [f"{', '.join(names)} = {made}", "; ".join(steps), "y.backward()"]

    @cached_property
    def reference(self) -> dict[Node, Value]:
        """The same graph in our own engine."""
        values: dict[Node, Value] = {}
        for node in self.nodes:
            inputs = tuple(values[x] if isinstance(x, Node) else lift(x) for x in node.operands)
            values[node] = record(OPS[node.form.op], inputs) if node.form else Value(node.number)
        return values

    @cached_property
    def slopes(self) -> dict[Node, float]:
        return {leaf: self._subject.adjoint[self.reference[leaf]] for leaf in self.leaves}

    @cached_property
    def is_fair(self) -> bool:
        """Whether every right engine agrees on it: no kink, pole, overflow or convention."""
        return all(_is_tame(node, value) for node, value in self.reference.items() if node.form)

    def run(self, engine: Callable[[float], Any], kept: list[Any] | None = None) -> Mismatch | None:
        """The first thing that the engine gets wrong, if any. Its nodes live on in `kept`."""
        scope: dict[str, Any] = {"Value": engine}
        if kept is not None:
            kept.append(scope)
        *forward, backward = self.lines("Value")
        try:
            exec(_compiled("\n".join(forward)), scope)
            if (mismatch := self._compare_values(scope)) or self.is_forward:
                return mismatch
            exec(_compiled(backward), scope)
            return self._compare_slopes(scope)
        except (Exception, SystemExit) as error:
            return Mismatch("crash", got=error)

    def observed(self, engine: Callable[[float], Any]) -> list[Observed]:
        """Each node, with the engine's numbers for it, as far as the engine gets."""
        held: dict[Node, Any] = {}

        def forward() -> None:
            for node in self.nodes:
                if node.form:
                    operands = [held[x] if isinstance(x, Node) else x for x in node.operands]
                    source = node.form.template.format("x[0]", "x[-1]")
                    held[node] = eval(source, {"x": operands})

        is_swept = False
        with suppress(Exception, SystemExit):
            held.update({leaf: engine(leaf.number) for leaf in self.leaves})
            if self.rehearsed:
                forward()
                held[self.root].backward()
                for leaf in self.leaves:
                    held[leaf].grad = 0.0
            forward()
            if not self.is_forward:
                held[self.root].backward()
                is_swept = True
        inner = (f"h{i}" for i in itertools.count(1))
        shared = {node: next(inner) for node in self.nodes if node.form and self._uses[node] > 1}
        names = shared | self.leaves | {self.root: "y"}
        places = {node: i for i, node in enumerate(self.nodes)}
        return [
            Observed(
                names.get(node) or next(inner),
                node.form.op if node.form else None,
                [[places[x]] if isinstance(x, Node) else x for x in node.operands] or [node.number],
                _text_of(getattr(held.get(node), "data", None)),
                _text_of(getattr(held.get(node), "grad", None)) if is_swept else None,
            )
            for node in self.nodes
        ]

    def _compare_values(self, scope: dict[str, Any]) -> Mismatch | None:
        expected = self.reference[self.root].data
        if not hasattr(scope["y"], "grad"):
            return Mismatch("type", "y", expected, reprlib.repr(scope["y"]))
        for leaf, name in self.leaves.items():
            if not is_close(got := scope[name].data, leaf.number):
                return Mismatch("changed", f"{name}.data", leaf.number, got, leaf)
        sizes = (abs(x.data * slope) for x, slope in self._subject.path_sums.items())
        if type(got := scope["y"].data) is type(scope["y"]) or not is_close(
            got, expected, max(sizes)
        ):
            return Mismatch("value", "y.data", expected, got)
        return None

    def _compare_slopes(self, scope: dict[str, Any]) -> Mismatch | None:
        for leaf, name in self.leaves.items():
            ours, got = self.reference[leaf], scope[name].grad
            expected, scale = self.slopes[leaf], self._subject.path_sums.get(ours, 0.0)
            # An engine with higher derivatives keeps nodes in .grad, but then in the result's too.
            if hasattr(got, "backward") and not hasattr(scope["y"].grad, "backward"):
                return Mismatch("node", f"{name}.grad", expected, got, leaf)
            if not is_close(0.0 if got is None else got, expected, scale):
                return Mismatch("slope", f"{name}.grad", expected, got, leaf)
        return None

    @cached_property
    def _subject(self) -> Subject:
        return Subject([], lambda: self.reference[self.root])


def number_in(x: Any) -> float:
    """What an engine keeps in .data or .grad, as a float; NaN if it is no real number."""
    if hasattr(x, "backward"):  # An engine with higher derivatives keeps a node in .grad.
        x = x.data
    number = coercion.real(x.item() if getattr(x, "ndim", None) == 0 else x)
    return math.nan if number is None else number


def _text_of(number: Any) -> str | None:
    return None if number is None else repr(number_in(number))


def is_close(got: Any, expected: float, scale: float = 0.0) -> bool:
    return abs(number_in(got) - expected) <= TOLERANCE * max(abs(expected), scale, 0.1)


@lru_cache(64)
def _compiled(source: str) -> CodeType:
    return compile(source, "<program>", "exec")


def _text(operand: Node | float, texts: dict[Node, str]) -> str:
    if isinstance(operand, Node):
        return texts[operand]
    return f"({operand!r})" if repr(operand).startswith("-") else repr(operand)


def _is_tame(node: Node, value: Value) -> bool:
    op, (*inputs, out) = operation(value), recorded(value)
    moving = [isinstance(x, Node) for x in node.operands]
    slopes = [slope for _, slope, _ in itertools.compress(local_derivatives(value), moving)]
    if op.kink and abs(op.kink(*inputs)) < _CLEARANCE:
        return False
    if op.name == "pow" and inputs[0] < _CLEARANCE:  # Only whole powers are beyond dispute here.
        is_whole = not moving[1] and type(node.operands[1]) is int
        if not is_whole or (inputs[1] < 1 and inputs[0] > -_CLEARANCE):
            return False
    if op.name == "div" and abs(inputs[1]) < _CLEARANCE:
        return False
    bound = _LARGEST if len(inputs) > 1 else 10  # Beyond that lie the tails.
    return all(abs(x) <= bound for x in inputs) and all(abs(x) <= _LARGEST for x in (out, *slopes))
