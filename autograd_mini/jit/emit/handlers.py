"""A handler for each kind of instruction, in each direction."""

from collections.abc import Callable, Sequence
from functools import singledispatch
from itertools import compress
from typing import Any

from autograd_mini.jit.emit import products
from autograd_mini.jit.emit.context import DONE, OFF_PATH
from autograd_mini.jit.emit.frame import UNREACHED, Flow, Frame, Reference, Registers, is_reached
from autograd_mini.jit.emit.loops import Steps
from autograd_mini.jit.emit.nests import NestCode, only_chunk
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm.ir import FLOAT, INT, POINTER, Reg, Variable
from autograd_mini.jit.llvm.symbols import number, symbolic
from autograd_mini.jit.tape import instructions as kinds
from autograd_mini.jit.tape.nests import Nest, Tiled


@singledispatch
def emit(kind: kinds.Kind, site: Site) -> None:
    """Write the handler. Its function returns DONE, unless this says otherwise."""
    raise NotImplementedError(kind)


@emit.register
def _apply(kind: kinds.Apply, site: Site) -> None:
    for frame, at in site.each(kind):
        words = at.words(kind.width)
        if not site.is_reverse:
            frame.forward(kind, words)
        elif site.lanes > 1:
            frame.fresh.update(compress(words[1:], kind.overwrites))
            frame.reverse(kind, words, frame.pull(words[0]))  # type: ignore[arg-type]
            frame.finish()
        else:
            adjoint = frame.get_adjoint(words[0])
            with site.function.when(is_reached(adjoint)):
                frame.reverse(kind, words, Flow(adjoint))


@emit.register
def _unrolled(kind: kinds.Unrolled, site: Site) -> None:
    constants = {slot: float.fromhex(text) for slot, text in kind.constants}
    site.function.keeps_stores = True
    for frame, _ in site.each(kind):
        registers = Registers(
            frame, constants, kind.exposed, inert=kind.inert, stores_all=kind.stores_all
        )
        registers.fresh.update(kind.overwrites)
        (registers.run_back if site.is_reverse else registers.run)(kind.steps)


@emit.register
def _product(kind: kinds.Product, site: Site) -> None:
    write = products.on_panels if site.lanes > 1 else products.on_one_row
    for at in site.instructions(kind):
        write(kind, site, kind.Words(*at.words(kind.width)))


@emit.register
def _nest(kind: Nest, site: Site) -> None:
    for words in site.instructions(kind):
        NestCode(kind, site, words).write()


emit.register(Tiled, only_chunk)


@emit.register
def _take(kind: kinds.Take, site: Site) -> None:
    for frame, at in site.each(kind):
        out, position, table, step, length = kind.Words(*at.words(kind.width))
        wanted, last = frame.get(position), (length - 1).convert("sitofp", FLOAT)
        # A NaN fails the first test too.
        safe = (wanted > 0.0).select(wanted, 0.0).at_most(last).convert("fptosi", INT)
        if kind.is_referenced:
            home = Reference(frame, table)
            values, adjoints, lanes = home.values, home.adjoints, home.lanes
        else:
            values, adjoints, lanes = _place(table, kind.is_shared, frame, site)
        places = [safe.lane(i) * step * lanes + ((lanes - 1) & i) for i in range(frame.lanes)]
        if site.is_reverse:
            adjoint = frame.get_adjoint(out)
            for i, place in enumerate(places):
                adjoints.at(place).accumulate(adjoint.lane(i))
        else:
            frame.set(out, site.function.vector([values.at(x).load() for x in places]))


@emit.register
def _refer(kind: kinds.Refer, site: Site) -> None:
    for frame, at in site.each(kind):
        words = kind.Words(*at.words(kind.width))
        *ends, lanes = _place(words.table, kind.is_shared, frame, site)
        for i, x in enumerate([*[end.convert("ptrtoint", INT) for end in ends], lanes]):
            frame.value(words.out + i).store(x)


def _place(table: Reg, is_shared: bool, frame: Frame, site: Site) -> tuple[Reg, Reg, Reg]:
    """Of a table: the address of its numbers, that of their adjoints, and their lanes."""
    if is_shared:
        frame = Frame(site.context["shared"], site.context["shared_adjoints"], 1)
    return frame.value(table), frame.adjoint(table), site.function.constant(frame.lanes)


@emit.register
def _guard(kind: kinds.Guard, site: Site) -> None:
    for frame, at in site.each(kind):
        x, expected = map(frame.get, kind.Words(*at.words(kind.width)))
        fails = x.differs(expected)
        if kind.is_exact:
            bits = x.convert("bitcast", INT).differs(expected.convert("bitcast", INT))
            fails = bits & (x.equals(x) | expected.equals(expected))
        site.context["stopped_at"] = at
        site.function.leave(fails, site.function.constant(OFF_PATH))


@emit.register
def _sweep(kind: kinds.Sweep, site: Site) -> None:
    for frame, at in site.each(kind):
        words = kind.Words(*at.words(kind.width))
        for start, end in (
            (words.computed, words.computed_end),
            (words.inputs, words.inputs_end),
            (words.added, words.added_end),
        ):
            site.fill(frame.adjoint(start), end - start, UNREACHED)
        frame.set_adjoint(words.root, 1.0)


@emit.register
def _adjoint(kind: kinds.Adjoint, site: Site) -> None:
    for frame, at in site.each(kind):
        out, base, slot, length = kind.Words(*at.words(kind.width))
        for i, width in site.in_vectors(length):
            before = frame.value(base + i).load(width) if kind.has_bases else 0.0
            total = frame.adjoint(slot + i).load(width) + before
            frame.value(out + i).store(total)


@emit.register
def _transfer(kind: kinds.Transfer, site: Site) -> None:
    for frame, at in site.each(kind):
        words = kind.Words(*at.words(kind.width))
        ends, size = (
            [frame.value(words.slot), words.address.convert("inttoptr", POINTER)],
            words.length * 8,
        )
        arguments = [*ends[:: 1 if kind.is_inward else -1], size, site.function.constant(False)]
        site.function.call("llvm.memcpy.p0.p0.i64", arguments)


@emit.register
def _update(kind: kinds.Update, site: Site) -> None:
    for frame, at in site.each(kind):
        out, shared, *columns = (
            place.word(0, POINTER) if i in kind.referenced else place
            for i, place in enumerate(map(frame.value, at.words(kind.width)))
        )
        results = [out.at(1 + i * kind.count) for i in range(kind.columns - 1)]
        rates = [shared.at(i).load() for i in range(kind.shared)]
        out.store(each_row(site, kind.rule, rates, columns, results, kind.count))


def each_row(
    site: Site,
    rule: Callable[..., Sequence[Any]],
    shared: Sequence[Reg],
    columns: Sequence[Reg],
    results: Sequence[Reg],
    count: int,
) -> Reg:
    """results = rule(shared, *columns), row by row. Returns 0 if all are finite, else NaN."""
    function, lanes, n = site.function, site.target.lanes, len(shared)
    whole, probe = count - count % lanes, Variable(function.constant(0.0))

    def rows(at: Reg | int, width: int, found: Variable) -> None:
        row = [column.at(at).load(width) for column in columns]
        computed = symbolic(lambda *xs: rule(xs[:n], *xs[n:]), *shared, *row)
        for address, x in zip(results, computed, strict=True):
            result = function.as_reg(number(function, x), FLOAT, width)
            address.at(at).store(result)
            found.set(found.get() | (result - result).convert("bitcast", INT))

    for start, size, width in (0, whole, lanes), (whole, count - whole, count - whole):
        if size:
            found = Variable(function.constant(0, width))
            with function.loop(size, width) as at:
                rows(at + start, width, found)
            probe.set(probe.get() + found.get().convert("bitcast", FLOAT).folded())
    return probe.get()


@emit.register
def _repeat(kind: kinds.Repeat, site: Site) -> None:
    for frame, words in site.each(kind):
        steps = Steps(kind, site, frame, words)
        steps.reverse() if site.is_reverse else steps.forward()
        status = site.context["status"]
        site.function.leave(status.differs(DONE), status)
