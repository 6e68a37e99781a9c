"""A map whose rows lie side by side in SIMD lanes, and its rule in reverse."""

from collections.abc import Callable, Iterator
from typing import Any

from autograd_mini.jit import nodes
from autograd_mini.jit.emit import squares
from autograd_mini.jit.emit.bodies import IS_KNOWN, BodyCode, RowPart
from autograd_mini.jit.emit.context import DONE, spend
from autograd_mini.jit.emit.frame import UNREACHED, Frame
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm.ir import FLOAT, INT, Reg, Variable
from autograd_mini.jit.llvm.machine import Target
from autograd_mini.jit.tape.bodies import is_slow
from autograd_mini.jit.tape.instructions import Body, Product, Repeat

_SHORT_BODY = 80
_MOST_PANELS = 16
_CACHED_FLOATS = 16_000


def lanes_of(body: Body, target: Target, *, is_hot: bool = False) -> int:
    """Several vectors at once, so that one runs while another waits. Code that is written out grows
    with each, so it gets more only if it is hot and short, and has slow operations to wait for."""
    if not body.is_inline:
        return 2 * target.lanes
    is_worth_it = is_hot and body.cost <= _SHORT_BODY and any(map(is_slow, body.tape.kinds))
    return min(4 * target.lanes, nodes.PITCH) if is_worth_it else target.lanes


def panels_of(body: Body, lanes: int) -> int:
    """A matrix's gradient is read and written once for each tile, so it wants large ones."""
    if body.is_inline:
        return 1
    weights = sum(k.height * k.length for k in body.tape.kinds if isinstance(k, Product))
    fitting = max(_CACHED_FLOATS, 100 * weights) // (body.size * lanes)
    return max(1, min(_MOST_PANELS, fitting))


def stride_of(body: Body, lanes: int) -> int:
    return (body.size | 1) * lanes  # Odd, so that panels do not compete for cache sets.


def partial_size(body: Body) -> int:
    size = 1 + body.ys + sum(body.free_sizes)
    return size + -size % 8  # Whole cache lines, so that threads do not share one.


class Tiles(BodyCode):
    """The context has the words of the `Repeat`, and the values that hold its slots."""

    def __init__(self, kind: Repeat, site: Site, *, may_shuffle: bool) -> None:
        """If it `may_shuffle`, it visits the rows in the context's order."""
        context, body = site.context, kind.body
        memory = Frame(context["own"], context["own_adjoints"], site.lanes)
        super().__init__(body, site, context["words"], lambda _: memory)
        self.outer = Frame(context["values"], context["adjoints"], 1)
        self.order = context["order"]
        self.has_order = self.order.convert("ptrtoint", INT).differs(0) if may_shuffle else None
        self.run_list = [
            run._replace(down=down, across=run.across if across is None else across)
            for run, (down, across) in zip(self.runs(), kind.strides, strict=True)
        ]
        self.most, self.stride = panels_of(body, site.lanes), stride_of(body, site.lanes)
        self.in_place = self.run_list.pop(0) if body.table_pitch else None
        for frame, _ in self._panels(self.most):
            self.load_constants(frame)

    def sweep(self, start: Reg, stop: Reg, partial: Reg, seed: Callable[[Any], Reg] | None) -> None:
        """Run the rows from `start` to `stop`, and in reverse too if there is a seed(k) for y.

        Into `partial` go the first row that is on no known path (or -1), the totals of y, and the
        adjoints of the shared numbers.
        """
        body, function, context, lanes = self.body, self.function, self.site.context, self.lanes
        shared, gradient = context["shared"], partial.at(1 + body.ys)
        used = ((stop - start + (lanes - 1)) // lanes).at_most(self.most)
        for frame, _ in self._panels(used):
            for i, at in self._spread():
                frame.set(i, shared.at(at).load())
                if seed:
                    frame.set_adjoint(i, UNREACHED)
        for k in self.each(body.ys):
            self.own.set(body.totals + k, 0.0)
        if seed:
            context["shared_adjoints"] = gradient
            if not body.is_inline or len(body.spread) < sum(body.free_sizes):
                self.site.fill(gradient, function.constant(sum(body.free_sizes)), UNREACHED)

        first, unknown = Variable(start), Variable(function.constant(-1))

        def may_go_on() -> Reg:
            return (first.get() < stop) & (unknown.get() < 0) & context["status"].equals(DONE)

        with function.repeat(may_go_on):
            self._tile(first.get(), stop, unknown, seed)
            first.set(first.get() + self.most * lanes)
            spend(context, body.cost * self.most * max(2, lanes // self.site.target.lanes))

        partial.store(unknown.get().convert("sitofp", FLOAT))
        for k in self.each(body.ys):
            partial.at(1 + k).store(self.own.get(body.totals + k).folded())
        for i, at in self._spread() if seed else ():
            total = Variable(self.own.wide(UNREACHED))
            for frame, _ in self._panels(used):
                total.set(total.get() + frame.get_adjoint(i))
            earlier = UNREACHED if body.is_inline else gradient.at(at).load()
            gradient.at(at).store(total.get().folded() + earlier)

    def _tile(
        self, first: Reg, stop: Reg, unknown: Variable, seed: Callable[[Reg | int], Reg] | None
    ) -> None:
        body, function, lanes = self.body, self.function, self.lanes
        panels = ((stop - first + (lanes - 1)) // lanes).at_most(self.most)
        if run := self.in_place:
            self.site.context["panels"] = self.outer.value(run.start + first * body.table_pitch)
        for frame, panel in self._panels(panels):
            self._gather(frame, first + panel * lanes, stop)
        self.step(panels)
        for frame, panel in self._panels(panels):
            row, active = first + panel * lanes, frame.get(body.bound).differs(0.0)
            is_off = active & frame.get(body.outputs + IS_KNOWN).equals(0.0)
            with function.when(is_off.any() & (unknown.get() < 0)):
                for lane in reversed(range(lanes)):
                    unknown.set(is_off.lane(lane).select(row + lane, unknown.get()))
            for k in self.each(body.ys):
                y = active.select(frame.get(self.y + k), 0.0)
                self.own.set(body.totals + k, self.own.get(body.totals + k) + y)
            if seed:
                self._seed(frame, row, active, seed)
            else:
                with function.when(self.is_stacked):
                    for k in self.each(body.ys):
                        self.outer.value(self.stacked(row, k)).store(frame.get(self.y + k))
        if seed:
            self.step_back(panels)
            for frame, panel in self._panels(panels) if any(body.runs_vary) else ():
                self._scatter(frame, first + panel * lanes, stop)

    def _seed(self, frame: Frame, row: Reg, active: Reg, seed: Callable[[Reg | int], Reg]) -> None:
        self.clear_adjoints(frame)
        for k in self.each(self.body.ys):
            frame.set_adjoint(self.y + k, active.select(frame.wide(seed(k)), UNREACHED))
        with self.function.when(self.is_stacked):
            for k in self.each(self.body.ys):
                own = self.outer.adjoint(self.stacked(row, k)).load(self.lanes)
                frame.add_adjoint(self.y + k, active.select(own, UNREACHED))

    def _gather(self, frame: Frame, row: Reg, stop: Reg) -> None:
        """Lanes past the last row repeat it, and are not active."""
        function, lanes = self.function, self.lanes
        offsets = function.vector([function.constant(float(i)) for i in range(lanes)])
        fits = row + lanes <= stop
        is_plain = fits if self.has_order is None else fits & ~self.has_order
        for is_in_turn in function.either(is_plain):
            is_active = 1.0 if is_in_turn else offsets < (stop - row).convert("sitofp", FLOAT)
            frame.set(self.body.bound, is_active)
            rows = range(lanes) if is_in_turn else self._rows(row, stop)
            for run in self.run_list:
                first = self.outer.value(run.start + row * run.down if is_in_turn else run.start)
                if is_in_turn and run.down == 1:
                    for k in self.each(run.width):
                        frame.set(run.slot + k, first.at(run.across * k).load(lanes))
                else:
                    self._gather_run(frame, run, [first.at(i * run.down) for i in rows])

    def _gather_run(self, frame: Frame, run: RowPart, rows: list[Reg]) -> None:
        most = self.site.target.lanes if run.across == 1 else 1
        for start, count, side in squares.sides(run.width, most):
            for i in self.each(count):
                k = start + i * side
                pieces = [x.at(run.across * k).load(side) for x in rows]
                for j, column in enumerate(squares.turned(pieces)):
                    frame.set(run.slot + k + j, column)

    def _scatter(self, frame: Frame, row: Reg, stop: Reg) -> None:
        rows = self._rows(row, stop)
        for run in self.run_list:
            for k in self.each(run.width * run.varies):
                adjoint = frame.get_adjoint(run.slot + k)
                for lane, i in enumerate(rows):
                    self.outer.adjoint(run.place(i, k)).accumulate(adjoint.lane(lane))

    def _rows(self, first: Reg, stop: Reg) -> list[Reg]:
        rows = [Variable(first + i) for i in range(self.lanes)]
        with self.function.when(first + self.lanes > stop):
            for row in rows:
                row.set(row.get().at_most(stop - 1))
        if self.has_order is not None:
            with self.function.when(self.has_order):
                for row in rows:
                    row.set(self.order.word(row.get()))
        return [row.get() for row in rows]

    def _panels(self, count: Reg | int) -> Iterator[tuple[Frame, Reg | int]]:
        if self.most == 1:
            yield self.own, 0
            return
        with self.function.loop(count) as panel:
            at = panel * self.stride
            yield Frame(self.own.values.at(at), self.own.adjoints.at(at), self.lanes), panel

    def _spread(self) -> Iterator[tuple[Reg | int, Reg | int]]:
        spread = self.body.spread
        for i in self.each(len(spread)):
            yield i, int(spread[i]) if isinstance(i, int) else self.site.address_of(spread).word(i)


def chunks(kind: Repeat, site: Site, *, may_shuffle: bool = False) -> None:
    """A function of a context, which sweeps some chunks of the rows.

    The chunks do not depend on the count of threads, so neither do the bits of their sum.
    """
    context, function = site.context, site.function
    rows = Tiles(kind, site, may_shuffle=may_shuffle)
    first, size, seeds = context["first_chunk"], context["chunk_rows"], context["seeds"]
    seed = (lambda k: seeds.at(k).load()) if site.is_reverse else None
    with function.loop(context["last_chunk"] - first) as i:
        start = (first + i) * size
        partial = context["partials"].at((first + i) * context["partial_size"])
        stop = context["start"] + (start + size).at_most(context["count"])
        rows.sweep(context["start"] + start, stop, partial, seed)
    function.result = context["status"]
