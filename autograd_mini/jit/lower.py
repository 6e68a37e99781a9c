"""From a graph to LLVM IR, for one point or for a vector of them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autograd_mini.jit import vector_math
from autograd_mini.jit.graph import Graph, Step, operands
from autograd_mini.jit.ir import BOOL, FLOAT, POINTER, Function, Reg

# LLVM's time grows faster than a block's length, so a long graph is cut into functions.
CHUNK = 400
_MOST_INLINED_CALLS = 12

_ON_NUMBERS: dict[str, Callable[..., Reg]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "sqrt": lambda x: x.function.intrinsic("sqrt", x),
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": Reg.equals,
    "not_equal": Reg.differs,
}


@dataclass(frozen=True)
class Place:
    """Lane i of a number lives at pointers[pointer] + offset + i·stride."""

    pointer: int
    offset: int
    stride: int = 1
    adds: bool = False
    """Writing adds to what is there. With stride 0, it adds every lane."""

    def read(self, pointers: Sequence[Reg], lanes: int) -> Reg:
        base = pointers[self.pointer]
        if self.stride <= 1:
            return base.at(self.offset).load(lanes if self.stride else 1)
        return base.function.vector(
            [base.at(self.offset + i * self.stride).load() for i in range(lanes)]
        )

    def write(self, pointers: Sequence[Reg], lanes: int, value: Reg) -> None:
        base = pointers[self.pointer]
        value = base.function.as_reg(value, FLOAT, lanes)
        if self.stride > 1:
            for i in range(lanes):
                base.at(self.offset + i * self.stride).store(value.lane(i))
        elif self.adds:
            base.at(self.offset).accumulate(value if self.stride else value.folded())
        else:
            base.at(self.offset).store(value)


def inline(function: Function, graph: Graph, inputs: Sequence[Reg]) -> list[Reg]:
    """The graph's outputs, computed in registers from these inputs."""
    regs: list[Reg] = []
    inline_math = _has_few_calls(graph)
    for step in graph.steps:
        if step[0] == "input":
            regs.append(inputs[step[1]])
        else:
            arguments = [regs[i] for i in operands(step)]
            regs.append(_step(function, step, arguments, inline_math))
    return [_number(regs[output]) for output in graph.outputs]


class Routine:
    """A graph of any size as functions that read and write memory."""

    def __init__(
        self,
        graph: Graph,
        sources: Sequence[Place],
        targets: Sequence[Place],
        lanes: int,
    ) -> None:
        self.graph, self.sources, self.lanes = graph, sources, lanes
        self.targets: dict[int, list[Place]] = {}
        for output, place in zip(graph.outputs, targets, strict=True):
            self.targets.setdefault(output, []).append(place)
        self.inline_math = _has_few_calls(graph)
        self.slots = _spill_slots(graph)
        self.scratch_size = (max(self.slots.values(), default=-1) + 1) * lanes

    def emit(self, caller: Function, pointers: Sequence[Reg], scratch: Reg) -> None:
        """`scratch` must have room for `scratch_size` floats."""
        module, arguments = caller.module, [*pointers, scratch]
        for start in range(0, len(self.graph.steps), CHUNK):
            chunk = Function(module, f"chunk{len(module.functions)}", [POINTER] * len(arguments))
            self._chunk(chunk, start)
            caller.call(chunk.name, arguments)

    def _chunk(self, function: Function, start: int) -> None:
        *pointers, scratch = function.arguments
        steps, lanes = self.graph.steps, self.lanes
        regs: dict[int, Reg] = {}

        def fetch(index: int) -> Reg:
            if index not in regs:
                step = steps[index]
                if step[0] == "input":
                    regs[index] = self.sources[step[1]].read(pointers, lanes)
                elif step[0] == "constant":
                    regs[index] = _step(function, step, [], False)
                else:
                    regs[index] = scratch.at(self.slots[index] * lanes).load(lanes)
            return regs[index]

        for index in range(start, min(start + CHUNK, len(steps))):
            if needs := operands(steps[index]):
                regs[index] = _step(
                    function, steps[index], list(map(fetch, needs)), self.inline_math
                )
            if index in self.slots:
                value = function.as_reg(_number(regs[index]), FLOAT, lanes)
                scratch.at(self.slots[index] * lanes).store(value)
            for place in self.targets.get(index, ()):
                place.write(pointers, lanes, _number(fetch(index)))


def _has_few_calls(graph: Graph) -> bool:
    return sum(step[0] in vector_math.FUNCTIONS for step in graph.steps) <= _MOST_INLINED_CALLS


def _spill_slots(graph: Graph) -> dict[int, int]:
    """A slot of scratch memory for each step whose result a later chunk reads."""
    crossing = {
        operand: None
        for index, step in enumerate(graph.steps)
        for operand in operands(step)
        if operand // CHUNK != index // CHUNK and operands(graph.steps[operand])
    }
    return {index: slot for slot, index in enumerate(sorted(crossing))}


def _number(x: Reg) -> Reg:
    return x.select(1.0, 0.0) if x.kind == BOOL else x


def _condition(x: Reg) -> Reg:
    return x if x.kind == BOOL else x.differs(0.0)


def _step(function: Function, step: Step, xs: list[Reg], inline_math: bool) -> Reg:
    name: Any = step[0]
    if name == "constant":
        return function.constant(float.fromhex(step[1]))
    if name == "where":
        return _condition(xs[0]).select(_number(xs[1]), _number(xs[2]))
    if name in ("and", "or"):
        a, b = map(_condition, xs)
        return a & b if name == "and" else a | b
    xs = function.unify(*map(_number, xs))
    if name in _ON_NUMBERS:
        return _ON_NUMBERS[name](*xs)
    lanes = xs[0].lanes
    if lanes == 1 or name not in vector_math.FUNCTIONS:
        return function.vector(
            [function.call(name, [x.lane(i) for x in xs], FLOAT) for i in range(lanes)]
        )
    if inline_math:
        return vector_math.FUNCTIONS[name](*xs)
    symbol = f"vector_{name}_{lanes}"
    if symbol not in function.module.functions:
        shared = Function(function.module, symbol, [FLOAT], lanes)
        shared.result = vector_math.FUNCTIONS[name](*shared.arguments)
    return function.call(symbol, xs, FLOAT, lanes)
