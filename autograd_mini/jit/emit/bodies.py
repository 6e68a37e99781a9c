"""A loop's body inside the loop's code: in registers if it is small, else interpreted."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from autograd_mini.jit import nodes
from autograd_mini.jit.emit.context import drive
from autograd_mini.jit.emit.frame import UNREACHED, Frame, Registers
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm.ir import Reg
from autograd_mini.jit.tape.instructions import Body, Repeat

IS_KNOWN, GOES_ON, FIRST_STATE = range(3)  # Among a body's outputs.


class BodyCode:
    """Loops always write and read the body's slots in memory. For an inline body that memory is on
    the stack, where LLVM turns it into registers."""

    def __init__(self, body: Body, site: Site, at: Reg, memory: Callable[[Reg], Frame]) -> None:
        """`at` is where the loop's words are. `memory` gives the body's frame, from its scratch."""
        self.body, self.site, self.function, self.lanes = body, site, site.function, site.lanes
        self.words = Repeat.Words(*at.words(body.state_words))
        self.out, self.count = self.words.out, self.words.steps
        self.is_stacked = self.words.is_stacked.differs(0)
        self.own, self._run_words = memory(self.words.scratch), at.at(body.run_words)
        if body.is_inline:
            room = f"[{body.size * site.lanes} x double]"
            self.own = Frame(self.function.stack(room), self.function.stack(room), site.lanes)
        self.row = body.bound + 1 + body.states
        self.y = body.outputs + FIRST_STATE + body.states
        self._registers: Registers | None = None

    def each(self, count: int) -> Iterator[Any]:
        """Emit something for each of range(count): written out if inline, else as a loop."""
        if self.body.is_inline or count <= 1:
            yield from range(count)
        else:
            with self.function.loop(count) as i:
                yield i

    def stacked(self, step: Reg, k: Reg | int) -> Reg:
        """The slot, outside the loop, of a step's result `k`."""
        pitch = (self.count + (nodes.PITCH - 1)) & -nodes.PITCH
        columns = self.out + (nodes.HEADER + self.body.states + self.body.ys)
        return columns + pitch * k + step

    def load_constants(self, frame: Frame) -> None:
        slots, numbers = self.body.tape.constants
        for i in () if self.body.is_inline else self.each(len(slots)):
            frame.set(
                self.site.address_of(slots).word(i), self.site.address_of(numbers).at(i).load()
            )

    def clear_adjoints(self, frame: Frame) -> None:
        """All but those of the free numbers, which add up over the steps."""
        body = self.body
        if body.cleared is not None:
            for i in self.each(len(body.cleared)):
                frame.set_adjoint(self.site.address_of(body.cleared).word(i), UNREACHED)
            return
        varies = body.states or any(body.runs_vary)
        first = body.bound if varies else self.row + sum(body.widths)
        for i in self.each(body.tape.size - first):
            frame.set_adjoint(first + i, UNREACHED)

    def step(self, panels: Reg) -> None:
        tape = self.body.tape
        if self.body.is_inline:
            constants, inert = tape.constants.by_slot(), set(tape.inert.tolist())
            self._registers = Registers(self.own, constants, tape.exposed, inert=inert)
            self._registers.run(tape)
        else:
            self._interpret(panels, is_reverse=False)

    def step_back(self, panels: Reg) -> None:
        """It must follow `step` at once."""
        if self._registers:
            self._registers.run_back(list(self.body.tape))
        else:
            self._interpret(panels, is_reverse=True)

    def _interpret(self, panels: Reg, *, is_reverse: bool) -> None:
        site = self.site
        table = site.table_of(self.body.tape, self.lanes, is_reverse)
        site.kept.append(table)
        if len(table.entries):
            memory = [site.context.address, self.own.values, self.own.adjoints]
            # A loop that stops says so in the context, where the loops around it look.
            drive(
                site.address_of(table.entries), len(table.entries), memory, panels, lambda _: None
            )

    def runs(self) -> Iterator["RowPart"]:
        body, slot, size = self.body, self.row, len(nodes.Run._fields)
        for i, (width, varies) in enumerate(zip(body.widths, body.runs_vary, strict=True)):
            yield RowPart(slot, width, varies, *self._run_words.at(size * i).words(size))
            slot += width


class RowPart(NamedTuple):
    """A `nodes.Run`, as the loop's code sees it."""

    slot: int
    """Of its first number in the body."""
    width: int
    varies: bool
    start: Reg
    down: Reg | int
    across: Reg | int

    def place(self, row: Reg, k: Reg | int) -> Reg:
        return self.start + row * self.down + self.across * k
