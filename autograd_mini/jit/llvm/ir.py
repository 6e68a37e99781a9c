"""LLVM IR, written with Python's operators.

It goes straight to text: llvmlite's own builder has no vector operators or splats, and a fit's
first step waits for every millisecond spent here.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

FLOAT, INT, BOOL, POINTER = "double", "i64", "i1", "ptr"


def type_of(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def _operator(on_floats: str, on_ints: str, *, swap: bool = False) -> Callable[[Reg, Operand], Reg]:
    def method(self: Reg, other: Operand) -> Reg:
        a, b = self.function.unify(*((other, self) if swap else (self, other)))
        instruction = on_floats if a.kind == FLOAT else on_ints
        kind = BOOL if "cmp" in instruction else a.kind
        return self.function.emit(kind, a.lanes, f"{instruction} {a}, {b.name}")

    return method


class Reg:
    """A register: a scalar, or a vector of lanes. A scalar beside a vector fills every lane."""

    __slots__ = ("function", "kind", "lanes", "name")

    def __init__(self, function: Function, kind: str, lanes: int, name: str) -> None:
        self.function, self.kind, self.lanes, self.name = function, kind, lanes, name

    def __str__(self) -> str:
        return f"{type_of(self.kind, self.lanes)} {self.name}"

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swap=True)
    __floordiv__ = _operator("", "udiv")
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __le__ = _operator("fcmp olt", "icmp slt"), _operator("fcmp ole", "icmp sle")
    __gt__, __ge__ = _operator("fcmp ogt", "icmp sgt"), _operator("fcmp oge", "icmp sge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")
    is_below = _operator("", "icmp ult")  # Read without its sign, a negative number is huge.

    def __neg__(self) -> Reg:
        return self.function.emit(FLOAT, self.lanes, f"fneg {self}")

    def __abs__(self) -> Reg:
        return self.function.intrinsic("fabs", self)

    def __invert__(self) -> Reg:
        return self ^ True

    def select(self, a: Operand, b: Operand) -> Reg:
        """a where this condition holds, else b."""
        a, b = self.function.unify(a, b, lanes=self.lanes)
        return self.function.emit(a.kind, a.lanes, f"select {self}, {a}, {b}")

    def any(self) -> Reg:
        """Whether this condition holds in any lane."""
        if self.lanes == 1:
            return self
        name = f"llvm.vector.reduce.or.v{self.lanes}i1"
        return self.function.call(name, [self], BOOL, is_pure=True)

    def bits(self) -> Reg:
        """An integer with a bit for each lane of this condition."""
        packed = self.function.emit(f"i{self.lanes}", 1, f"bitcast {self} to i{self.lanes}")
        return packed.convert("zext", INT)

    def lowest_bit(self) -> Reg:
        """The place of the lowest 1 in an integer that is not 0."""
        arguments = [self, self.function.constant(True)]
        return self.function.call("llvm.cttz.i64", arguments, INT, is_pure=True)

    def at_most(self, limit: Reg | float) -> Reg:
        return (self > limit).select(limit, self)  # A NaN stays one.

    def at_least(self, limit: Reg | float) -> Reg:
        return (self < limit).select(limit, self)

    def convert(self, instruction: str, kind: str) -> Reg:
        target = type_of(kind, self.lanes)
        return self.function.emit(kind, self.lanes, f"{instruction} {self} to {target}")

    def shuffle(self, other: Reg, picks: Sequence[int]) -> Reg:
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.function.emit(self.kind, len(picks), f"shufflevector {self}, {other}, {mask}")

    def lane(self, index: Reg | int) -> Reg:
        if self.lanes == 1:
            return self
        at = self.function.as_reg(index, INT, 1)
        return self.function.emit(self.kind, 1, f"extractelement {self}, {at}")

    def halves(self) -> tuple[Reg, Reg]:
        if self.lanes == 2:
            return self.lane(0), self.lane(1)
        half = self.lanes // 2
        return self.shuffle(self, range(half)), self.shuffle(self, range(half, 2 * half))

    def padded(self, lanes: int, filler: float) -> Reg:
        if self.lanes == lanes:
            return self
        if self.lanes == 1:
            return self.function.counting(lanes, 1).equals(0).select(self, filler)
        fillers = self.function.constant(filler, self.lanes)
        return self.shuffle(fillers, [min(i, self.lanes) for i in range(lanes)])

    def folded(self, lanes: int = 1) -> Reg:
        """The halves added together, in a fixed order, until this many lanes are left."""
        if self.lanes <= lanes:
            return self
        if self.lanes % 2:
            return self.shuffle(self, range(self.lanes - 1)).folded() + self.lane(self.lanes - 1)
        low, high = self.halves()
        return (low + high).folded(lanes)

    # Pointers count in 8-byte elements, whatever they point at.
    def at(self, offset: Reg | int) -> Reg:
        if isinstance(offset, int) and offset == 0:
            return self
        index = offset if isinstance(offset, Reg) else f"i64 {offset}"
        return self.function.emit(POINTER, 1, f"getelementptr double, {self}, {index}")

    def load(self, lanes: int = 1, kind: str = FLOAT, *, volatile: bool = False) -> Reg:
        instruction = f"load {'volatile ' * volatile}{type_of(kind, lanes)}, {self}, align 8"
        return self.function.emit(kind, lanes, instruction, is_pure=False)

    def load_where(self, mask: Reg) -> Reg:
        """The other lanes are 0, and their memory is not touched."""
        function, lanes = self.function, mask.lanes
        arguments = [self, Reg(function, "i32", 1, "8"), mask, function.constant(0.0, lanes)]
        return function.call(f"llvm.masked.load.v{lanes}f64.p0", arguments, FLOAT, lanes)

    def gather(self, offsets: Reg, kind: str = FLOAT) -> Reg:
        """The numbers at a vector of offsets."""
        return self.function.vector(
            [self.word(offsets.lane(i), kind) for i in range(offsets.lanes)]
        )

    def word(self, offset: Reg | int, kind: str = INT) -> Reg:
        return self.at(offset).load(kind=kind)

    def words(self, count: int) -> list[Reg]:
        return [self.word(i) for i in range(count)]

    def store(self, value: Reg) -> None:
        store = "store volatile" if self.function.keeps_stores else "store"
        self.function.lines.append(f"{store} {value}, {self}, align 8")

    def accumulate(self, value: Reg) -> None:
        self.store(self.load(value.lanes, value.kind) + value)


Operand = Reg | float
"""A plain number stands for a constant."""


class Variable:
    """A value that changes in a loop. LLVM's SROA pass turns it into registers."""

    def __init__(self, initial: Reg) -> None:
        self.kind, self.lanes = initial.kind, initial.lanes
        self.address = initial.function.stack(type_of(self.kind, self.lanes))
        self.set(initial)

    def get(self) -> Reg:
        return self.address.load(self.lanes, self.kind)

    def set(self, value: Operand) -> None:
        self.address.store(self.address.function.as_reg(value, self.kind, self.lanes))


class Function:
    def __init__(self, module: Module, name: str, kinds: Sequence[str], lanes: int = 1) -> None:
        self.module, self.name = module, name
        self.arguments = [Reg(self, kind, lanes, f"%a{i}") for i, kind in enumerate(kinds)]
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.result: Reg | None = None
        self.is_pure = False
        self.keeps_stores = False
        """Whether LLVM is to leave them as written. Sorting hundreds takes half of its time."""
        self.aligns_stack = False
        """If not, the speed of a tight loop depends on where the caller's stack happens to be."""
        self._labels = 0
        self._known: dict[str, Reg] = {}
        module.functions[name] = self

    def emit(self, kind: str, lanes: int, instruction: str, *, is_pure: bool = True) -> Reg:
        """A pure instruction is written once, so a slope shares its work with the value."""
        if is_pure and instruction in self._known:
            return self._known[instruction]
        reg = Reg(self, kind, lanes, f"%r{len(self.lines)}")
        self.lines.append(f"{reg.name} = {instruction}")
        if is_pure:
            self._known[instruction] = reg
        return reg

    def pointer(self, address: int) -> Reg:
        return Reg(self, POINTER, 1, f"inttoptr (i64 {address} to ptr)")

    def stack(self, contents: str) -> Reg:
        name = f"%s{len(self.allocations)}"
        self.allocations.append(f"{name} = alloca {contents}, align 64")
        return Reg(self, POINTER, 1, name)

    def constant(self, number: float, lanes: int = 1) -> Reg:
        kind = BOOL if isinstance(number, bool) else INT if isinstance(number, int) else FLOAT
        return self.as_reg(number, kind, lanes)

    def counting(self, lanes: int, step: int) -> Reg:
        return Reg(self, INT, lanes, f"<{', '.join(f'i64 {i * step}' for i in range(lanes))}>")

    def as_reg(self, x: Operand, kind: str, lanes: int) -> Reg:
        if not isinstance(x, Reg):
            text = f"0x{struct.pack('>d', x).hex()}" if kind == FLOAT else str(int(x))
            return Reg(self, kind, lanes, text if lanes == 1 else f"splat ({kind} {text})")
        if x.lanes == lanes:
            return x
        if not x.name.startswith("%"):
            return Reg(self, kind, lanes, f"splat ({x})")
        vector = type_of(kind, lanes)
        first = self.emit(kind, lanes, f"insertelement {vector} poison, {x}, i32 0")
        everywhere = f"{vector} poison, <{lanes} x i32> zeroinitializer"
        return self.emit(kind, lanes, f"shufflevector {first}, {everywhere}")

    def unify(self, *xs: Any, lanes: int = 1) -> list[Reg]:
        regs = [x for x in xs if isinstance(x, Reg)] or [self.constant(xs[0])]
        lanes = max(lanes, *[x.lanes for x in regs])
        return [self.as_reg(x, regs[0].kind, lanes) for x in xs]

    def vector(self, scalars: Sequence[Reg]) -> Reg:
        if len(scalars) == 1:
            return scalars[0]
        result = Reg(self, scalars[0].kind, len(scalars), "poison")
        for i, scalar in enumerate(scalars):
            result = self.emit(
                result.kind, result.lanes, f"insertelement {result}, {scalar}, i32 {i}"
            )
        return result

    def intrinsic(self, name: str, *xs: Operand) -> Reg:
        regs = self.unify(*xs)
        lanes = regs[0].lanes
        return self.call(
            f"llvm.{name}.{f'v{lanes}' * (lanes > 1)}f64", regs, FLOAT, lanes, is_pure=True
        )

    def call(
        self,
        callee: str | Reg,
        arguments: Sequence[Reg],
        kind: str = "void",
        lanes: int = 1,
        *,
        is_pure: bool = False,
    ) -> Reg:
        returns = type_of(kind, lanes)
        if isinstance(callee, str):
            types = ", ".join(type_of(x.kind, x.lanes) for x in arguments)
            self.module.called[callee] = f"declare {returns} @{callee}({types}) #{int(is_pure)}"
        name = f"@{callee}" if isinstance(callee, str) else callee.name
        instruction = f"call {returns} {name}({', '.join(map(str, arguments))})"
        if kind != "void":
            return self.emit(kind, lanes, instruction, is_pure=is_pure)
        self.lines.append(instruction)
        return Reg(self, kind, 1, "")

    def _label(self) -> str:
        self._labels += 1
        return f"b{self._labels}"

    @contextmanager
    def when(self, condition: Reg) -> Iterator[None]:
        body, after = self._label(), self._label()
        self.lines.append(f"br {condition}, label %{body}, label %{after}")
        with self._branch(body, after):
            yield
        self.lines.append(f"{after}:")

    def either(self, condition: Reg) -> Iterator[bool]:
        """if … else. Yield True to write the first branch, and False for the second."""
        first, second, after = self._label(), self._label(), self._label()
        self.lines.append(f"br {condition}, label %{first}, label %{second}")
        for label in first, second:
            with self._branch(label, after):
                yield label is first
        self.lines.append(f"{after}:")

    @contextmanager
    def _branch(self, label: str, after: str) -> Iterator[None]:
        self.lines.append(f"{label}:")
        known = len(self._known)
        yield
        while len(self._known) > known:  # What the block computed may not have run.
            self._known.popitem()
        self.lines.append(f"br label %{after}")

    def leave(self, condition: Reg, result: Reg) -> None:
        with self.when(condition):
            self.lines += [f"ret {result}", f"{self._label()}:"]

    @contextmanager
    def repeat(self, again: Callable[[], Reg]) -> Iterator[None]:
        """do { … } while (again)"""
        body, after = self._label(), self._label()
        self.lines += [f"br label %{body}", f"{body}:"]
        yield
        condition = again()
        self.lines += [f"br {condition}, label %{body}, label %{after}", f"{after}:"]

    @contextmanager
    def as_long_as(self, condition: Callable[[], Reg]) -> Iterator[None]:
        with self.when(condition()), self.repeat(condition):
            yield

    @contextmanager
    def loop(self, stop: Reg | int, step: Reg | int = 1) -> Iterator[Reg]:
        """for i in range(0, stop, step), where stop > 0."""
        if isinstance(stop, int) and isinstance(step, int) and stop <= step:
            yield self.constant(0)
            return
        index = Variable(self.constant(0))
        with self.repeat(lambda: index.get() < stop):
            yield index.get()
            index.set(index.get() + step)

    def __str__(self) -> str:
        result = self.result
        returns = type_of(result.kind, result.lanes) if result else "void"
        arguments = ", ".join(map(str, self.arguments))
        stack = "alignstack(64) " * self.aligns_stack
        head = f"define {returns} @{self.name}({arguments}) {stack}#{int(self.is_pure)} {{"
        return "\n".join([head, *self.allocations, *self.lines, f"ret {result or 'void'}", "}"])


class Module:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.called: dict[str, str] = {}

    def __str__(self) -> str:
        external = [text for name, text in self.called.items() if name not in self.functions]
        common = 'nounwind "min-legal-vector-width"="512"'
        pure = f"{common} willreturn memory(none)"
        attributes = f"attributes #0 = {{ {common} }}\nattributes #1 = {{ {pure} }}"
        return "\n".join([*external, *map(str, self.functions.values()), attributes])
