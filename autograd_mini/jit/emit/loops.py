"""A loop whose steps follow one another, and its rule in reverse.

With lanes, each lane is a row of the map around it, and runs its own loop.
"""

from collections.abc import Iterator
from itertools import count

from autograd_mini.jit import nodes
from autograd_mini.jit.emit.bodies import FIRST_STATE, GOES_ON, IS_KNOWN, BodyCode
from autograd_mini.jit.emit.context import DONE, OUT_OF_STACK, TOO_MANY_STEPS, spend
from autograd_mini.jit.emit.frame import UNREACHED, Flow, Frame, Reference, is_reached
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm.ir import FLOAT, INT, Operand, Reg, Variable
from autograd_mini.jit.tape.instructions import Repeat


class Steps(BodyCode):
    def __init__(self, kind: Repeat, site: Site, outer: Frame, at: Reg) -> None:
        body, self.outer = kind.body, outer
        super().__init__(
            body, site, at, lambda x: Frame(outer.value(x), outer.adjoint(x), site.lanes)
        )
        self.initial, self.free_words = at.at(body.state_words), at.at(body.free_words)
        references = map(at.word, count(body.reference_words))
        self.homes = [Reference(outer, next(references)) if r else outer for r in kind.referenced]
        """Where each run of a row lies."""
        self.state, self.next_state = body.bound + 1, body.outputs + FIRST_STATE
        self.final = self.out + nodes.HEADER
        self.one = self.function.constant(1)
        self._flows: list[tuple[Variable, Variable]] = []

    def forward(self) -> None:
        body, own, outer = self.body, self.own, self.outer
        for k in self.each(body.ys):
            own.set(body.totals + k, 0.0)
        steps, is_known = self._run(stack=None)
        outer.set(self.out + nodes.IS_KNOWN, is_known)
        outer.set(self.out + nodes.STEPS, steps.convert("sitofp", FLOAT))
        for k in self.each(body.states):
            outer.set(self.final + k, own.get(self.state + k))
        for k in self.each(body.ys):
            outer.set(self.final + body.states + k, own.get(body.totals + k))

    def reverse(self) -> None:
        """Run forward again, keeping each state; then take the steps back, last first."""
        body, own, outer, function = self.body, self.own, self.outer, self.function
        context, carried = self.site.context, body.totals + body.ys
        bottom = context["stack"]
        if body.states:
            steps, _ = self._run(stack=bottom)
        else:
            self._start()
            steps = own.get(body.bound).differs(0.0).any().select(self.count, 0)
        context["stack"] = self._kept(bottom, steps).values
        for own_slot, _ in self._free():
            own.set_adjoint(own_slot, UNREACHED)
        for k in self.each(body.states):
            own.set(carried + k, outer.get_adjoint(self.final + k))

        # Reading "reached" back from the sign of a zero would hold up each step of a short body.
        is_short = body.is_inline and self.lanes == 1
        last = [own.get(carried + k) for k in range(body.states * is_short)]
        self._flows = [(Variable(x), Variable(is_reached(x))) for x in last]
        left = Variable(steps)
        with function.as_long_as(lambda: (left.get() > 0) & context["status"].equals(DONE)):
            left.set(left.get() - 1)
            self._undo_step(left.get(), self._kept(bottom, left.get()), carried)
        context["stack"] = bottom
        for k, (amount, reached) in enumerate(self._flows):
            own.set(carried + k, Flow(amount.get(), frozenset([reached.get()])).stored())
        for k in self.each(body.states):
            outer.add_adjoint(self.initial.word(k), own.get(carried + k))
        for own_slot, outer_slot in self._free():
            outer.add_adjoint(outer_slot, own.get_adjoint(own_slot))

    def _undo_step(self, i: Reg, kept: Frame, carried: int) -> None:
        body, own, outer = self.body, self.own, self.outer
        for k in self.each(1 + body.states) if body.states else ():
            own.set(body.bound + k, kept.get(k))
        active = own.get(body.bound).differs(0.0)

        def if_active(a: Reg, b: Operand) -> Reg:
            return active.select(a, b) if self.lanes > 1 else a

        self._load_row(i)
        self.clear_adjoints(own)
        for k in () if self._flows else self.each(body.states):
            own.set_adjoint(self.next_state + k, if_active(own.get(carried + k), UNREACHED))
        for k in self.each(body.ys):
            own.set_adjoint(self.y + k, outer.get_adjoint(self.final + body.states + k))
        with self.function.when(self.is_stacked):
            for k in self.each(body.ys):
                own.add_adjoint(self.y + k, outer.get_adjoint(self.stacked(i, k)))
        self.step(self.one)
        if self._flows:
            self._step_back_in_registers()
        else:
            self.step_back(self.one)
            for k in self.each(body.states):
                adjoint = own.get_adjoint(self.state + k)
                own.set(carried + k, if_active(adjoint, own.get(carried + k)))
        for home, run in zip(self.homes, self.runs(), strict=True):
            for k in self.each(run.width * run.varies):
                home.add_adjoint(run.place(i, k), own.get_adjoint(run.slot + k))
        spend(self.site.context, body.cost * self.lanes)

    def _step_back_in_registers(self) -> None:
        """The state's adjoints go from step to step as an amount and a flag."""
        registers, count = self._registers, self.body.states
        assert registers
        following = range(self.next_state, self.next_state + count)
        registers.exposed = {*registers.exposed}.difference(following)
        for slot, (amount, reached) in zip(following, self._flows, strict=True):
            registers.push(slot, Flow(amount.get(), frozenset([reached.get()])))
        registers.run_back(list(self.body.tape), range(self.state, self.state + count))
        for slot, (amount, reached) in enumerate(self._flows, self.state):
            flow = None if slot in registers.inert else registers.flows.get(slot)
            amount.set(flow.amount if flow else 0.0)
            reached.set(flow.is_reached() if flow and flow.reached else flow is not None)

    def _start(self) -> None:
        own, outer = self.own, self.outer
        self.load_constants(own)
        for own_slot, outer_slot in self._free():
            own.set(own_slot, outer.get(outer_slot))
        own.set(self.body.bound, outer.get(self.words.enabled))
        for k in self.each(self.body.states):
            own.set(self.state + k, outer.get(self.initial.word(k)))

    def _run(self, stack: Reg | None) -> tuple[Reg, Reg]:
        """Returns the count of steps, and whether all were on known paths."""
        body, own, function, context = self.body, self.own, self.function, self.site.context
        self._start()
        steps, all_known = Variable(function.constant(0)), Variable(own.wide(1.0))

        def is_active() -> Reg:
            return own.get(body.bound).differs(0.0)

        def may_go_on() -> Reg:
            return is_active().any() & (steps.get() < self.count) & context["status"].equals(DONE)

        with function.as_long_as(may_go_on):
            i, active = steps.get(), is_active()
            if stack:
                self._keep(stack, i)
            self._load_row(i)
            self.step(self.one)
            is_known = own.get(body.outputs + IS_KNOWN).differs(0.0)
            all_known.set((active & ~is_known).select(0.0, all_known.get()))
            advances = active & is_known if self.lanes > 1 else is_known
            own.set(body.bound, advances & own.get(body.outputs + GOES_ON).differs(0.0))
            with function.when(advances.any()):  # A step off the known paths leaves its state.
                self._advance(i, advances, keeps_y=not stack)
                steps.set(i + 1)
            spend(context, body.cost * self.lanes)
        if body.is_while:
            with function.when(is_active().any() & context["status"].equals(DONE)):
                context["status"] = TOO_MANY_STEPS
        return steps.get(), all_known.get()

    def _advance(self, i: Reg, advances: Reg, *, keeps_y: bool) -> None:
        body, own = self.body, self.own
        for k in self.each(body.states):
            new = own.get(self.next_state + k)
            lanes_differ = body.is_while and self.lanes > 1
            own.set(
                self.state + k,
                advances.select(new, own.get(self.state + k)) if lanes_differ else new,
            )
        if keeps_y and body.ys:
            for k in self.each(body.ys):
                own.set(body.totals + k, own.get(body.totals + k) + own.get(self.y + k))
            with self.function.when(self.is_stacked):
                for k in self.each(body.ys):
                    self.outer.set(self.stacked(i, k), own.get(self.y + k))

    def _keep(self, stack: Reg, i: Reg) -> None:
        context, function = self.site.context, self.function
        end = self._kept(stack, i + 1).values.convert("ptrtoint", INT)
        fits = end <= context["stack_end"].convert("ptrtoint", INT)
        with function.when(fits):
            for k in self.each(1 + self.body.states):
                self._kept(stack, i).set(k, self.own.get(self.body.bound + k))
        with function.when(~fits):
            context["status"] = OUT_OF_STACK

    def _kept(self, stack: Reg, i: Reg) -> Frame:
        size = self.body.states and 1 + self.body.states
        start = stack.at(i * (size * self.lanes))
        return Frame(start, start, self.lanes)

    def _load_row(self, i: Reg) -> None:
        for home, run in zip(self.homes, self.runs(), strict=True):
            for k in self.each(run.width):
                self.own.set(run.slot + k, home.get(run.place(i, k)))

    def _free(self) -> Iterator[tuple[Reg | int, Reg]]:
        """Emit something for each free number: yield its slot here and its slot outside."""
        body, slot = self.body, 0
        for n, size in enumerate(body.free_sizes[: body.free_blocks]):
            for k in self.each(size):
                yield slot + k, self.free_words.word(n) + k
            slot += size
        for k in self.each(len(body.free_sizes) - body.free_blocks):
            yield slot + k, self.free_words.word(body.free_blocks + k)
