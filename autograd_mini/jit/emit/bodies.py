"""A loop's body inside the loop's code: in registers if it is small, else interpreted."""

from collections.abc import Iterator
from typing import Any

from autograd_mini.jit import nodes
from autograd_mini.jit.emit.context import drive
from autograd_mini.jit.emit.frame import UNREACHED, Frame, Registers
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm.ir import Reg
from autograd_mini.jit.tape.instructions import Body

IS_KNOWN, GOES_ON, FIRST_STATE = range(3)  # Among a body's outputs.


class BodyCode:
    """Loops always write and read the body's slots in memory. For an inline body that memory is on
    the stack, where LLVM turns it into registers."""

    def __init__(self, body: Body, site: Site, memory: Frame, words: Reg) -> None:
        self.body, self.site, self.function, self.lanes = body, site, site.function, site.lanes
        self.out, self.count = words.word(0), words.word(1)
        self.is_stacked = words.word(2).differs(0)
        self.own = memory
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

    def stacked(self, step: Reg, k: Any) -> Reg:
        """The slot, outside the loop, of a step's result `k`."""
        pitch = (self.count + (nodes.PITCH - 1)) & -nodes.PITCH
        columns = self.out + (nodes.HEADER + self.body.states + self.body.ys)
        return columns + pitch * k + step  # type: ignore[no-any-return]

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
            constants = dict(zip(*(part.tolist() for part in tape.constants), strict=True))
            self._registers = Registers(self.own, constants, tape.exposed)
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

    def runs(self, words: Reg) -> Iterator[tuple[int, int, bool, list[Reg]]]:
        """For each run of a row: its first slot, its width, whether it varies, and its words."""
        body, slot = self.body, self.row
        for i, (width, varies) in enumerate(zip(body.widths, body.runs_vary, strict=True)):
            yield slot, width, varies, [words.word(3 * i + k) for k in range(3)]
            slot += width
