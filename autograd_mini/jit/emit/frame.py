"""A tape's slots and their adjoints, and the code of one op in each direction.

In memory, an adjoint that no taken branch has reached is -0.0, and a computed one never is. Adding
-0.0 changes no number, so adjoints simply add up, and still 0 × ∞ is NaN only where it is eagerly.
"""

import operator
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, cast

from autograd_mini.engine.op import Op
from autograd_mini.jit.llvm.ir import FLOAT, INT, POINTER, Reg, Variable
from autograd_mini.jit.llvm.symbols import Term, condition, number, symbolic
from autograd_mini.jit.tape.instructions import Apply, Instruction, Refer

UNREACHED = -0.0
Slot = Reg | int


def is_reached(adjoint: Reg) -> Reg:
    return adjoint.convert("bitcast", INT).differs(-(2**63))


class Flow(NamedTuple):
    """An adjoint in registers. It counts if any of `reached` holds, or if there are none."""

    amount: Reg
    reached: frozenset[Reg] = frozenset()

    def is_reached(self) -> Reg:
        return reduce(operator.or_, sorted(self.reached, key=lambda reg: reg.name))

    def stored(self) -> Reg:
        amount = self.amount + 0.0
        return self.is_reached().select(amount, UNREACHED) if self.reached else amount

    def only_if(self, taken: Reg) -> "Flow":
        return Flow(self.amount, frozenset([self.is_reached() & taken if self.reached else taken]))

    def plus(self, other: "Flow") -> "Flow":
        both = self.reached | other.reached if self.reached and other.reached else frozenset()
        a, b = (
            flow.amount if flow.reached == both else flow.is_reached().select(flow.amount, 0.0)
            for flow in (self, other)
        )
        return Flow(a + b, both)


def shares(op: Op, seen: Sequence[Any], flow: Flow, arity: int = 1) -> Iterator[tuple[int, Flow]]:
    """The backward pass's own step: each input, by position, gets the adjoint times its partial."""
    amount, function = flow.amount, flow.amount.function
    taken = symbolic(op.taken, *seen) if op.taken else [True] * arity
    for i, partial, is_taken in zip(range(arity), symbolic(op.partials, *seen), taken):  # noqa: B905
        if (test := condition(is_taken)) is not False:
            is_one = type(partial) is float and partial == 1
            part = flow if is_one else Flow(amount * number(function, partial), flow.reached)
            yield i, part if test is True else part.only_if(test)


class Frame:
    """Slots in memory, each `lanes` floats wide."""

    def __init__(self, values: Reg, adjoints: Reg, lanes: int) -> None:
        self.values, self.adjoints, self.lanes = values, adjoints, lanes
        self.function = values.function
        self.fresh: set[Slot] = set()
        """The slots whose adjoints hold nothing yet, not even UNREACHED."""

    def value(self, slot: Slot) -> Reg:
        return self.values.at(slot * self.lanes)

    def adjoint(self, slot: Slot) -> Reg:
        return self.adjoints.at(slot * self.lanes)

    def wide(self, x: Term) -> Reg:
        return self.function.as_reg(number(self.function, x), FLOAT, self.lanes)

    def get(self, slot: Slot) -> Reg:
        return self.value(slot).load(self.lanes)

    def set(self, slot: Slot, x: Term) -> None:
        self.value(slot).store(self.wide(x))

    def get_adjoint(self, slot: Slot) -> Reg:
        return self.adjoint(slot).load(self.lanes)

    def set_adjoint(self, slot: Slot, x: Term) -> None:
        self.adjoint(slot).store(self.wide(x))

    def add_adjoint(self, slot: Slot, x: Reg) -> None:
        self.adjoint(slot).accumulate(self.wide(x))

    def push(self, slot: Slot, flow: Flow) -> None:
        (self.set_adjoint if slot in self.fresh else self.add_adjoint)(slot, flow.stored())
        self.fresh.discard(slot)

    def finish(self) -> None:
        while self.fresh:
            self.set_adjoint(self.fresh.pop(), UNREACHED)

    def pull(self, slot: Slot) -> Flow | None:
        adjoint = self.get_adjoint(slot)
        return Flow(adjoint, frozenset([is_reached(adjoint)]))

    def forward(self, kind: Apply, words: Sequence[Slot]) -> None:
        self.set(words[0], symbolic(kind.op, *self._operands(kind, words)))

    def reverse(self, kind: Apply, words: Sequence[Slot], flow: Flow) -> None:
        seen = [*self._operands(kind, words), self.get(words[0])]
        for i, part in shares(kind.op, seen, flow, kind.arity):
            self.push(words[1 + i], part)

    def _operands(self, kind: Apply, words: Sequence[Slot]) -> list[Any]:
        exponent = [] if kind.exponent is None else [kind.exponent]
        return [*map(self.get, words[1:]), *exponent]


class Reference:
    """A table outside the frame, as `Refer` describes it. It has the frame's lanes, or only one."""

    def __init__(self, frame: Frame, slot: Slot) -> None:
        *ends, self.lanes = (frame.value(slot + i).word(0) for i in range(Refer.size))
        self.values, self.adjoints = (end.convert("inttoptr", POINTER) for end in ends)
        self.frame = frame

    def get(self, slot: Reg) -> Reg:
        found = Variable(self.frame.wide(0.0))
        for home in self._homes():
            found.set(self.frame.wide(home.get(slot)))
        return found.get()

    def add_adjoint(self, slot: Reg, x: Reg) -> None:
        for home in self._homes():
            home.add_adjoint(slot, x.folded(home.lanes))

    def _homes(self) -> Iterator[Frame]:
        for lanes in sorted({1, self.frame.lanes}):
            with self.frame.function.when(self.lanes.equals(lanes)):
                yield Frame(self.values, self.adjoints, lanes)


class Registers(Frame):
    """A frame for straight-line code with known slots. Only the `exposed` ones need memory."""

    def __init__(
        self,
        frame: Frame,
        constants: Mapping[int, float],
        exposed: Collection[int],
        *,
        inert: Collection[int] = (),
        stores_all: bool = False,
    ) -> None:
        super().__init__(frame.values, frame.adjoints, frame.lanes)
        self.exposed, self.stores_all = exposed, stores_all
        self.inert = inert
        self.known: dict[Slot, Reg] = {slot: self.wide(x) for slot, x in constants.items()}
        self.flows: dict[Slot, Flow] = {}

    def get(self, slot: Slot) -> Reg:
        if slot not in self.known:
            self.known[slot] = super().get(slot)
        return self.known[slot]

    def set(self, slot: Slot, x: Any) -> None:
        is_condition = hasattr(x, "reg") and x.reg.kind != FLOAT
        self.known[slot] = x.reg if is_condition else self.wide(x)
        if self.stores_all or slot in self.exposed:
            super().set(slot, x)

    def push(self, slot: Slot, flow: Flow) -> None:
        self.flows[slot] = self.flows[slot].plus(flow) if slot in self.flows else flow

    def pull(self, slot: Slot) -> Flow | None:
        if slot not in self.exposed:
            return self.flows.pop(slot, None)
        if slot in self.flows:
            super().push(slot, self.flows.pop(slot))
        return super().pull(slot)

    def run(self, steps: Iterable[Instruction]) -> None:
        for step in steps:
            self.forward(cast(Apply, step.kind), step.words)

    def run_back(self, steps: Sequence[Instruction], kept: Collection[Slot] = ()) -> None:
        """The flows that reach the `kept` slots stay in `flows`, and are not stored."""
        for kind, words, varies in reversed(steps):
            if varies and (flow := self.pull(words[0])):
                self.reverse(cast(Apply, kind), words, flow)
        for slot, flow in self.flows.items():
            if slot not in self.inert and slot not in kept:
                super().push(slot, flow)
        self.finish()
