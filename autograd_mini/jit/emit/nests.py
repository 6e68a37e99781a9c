"""The code of a `Nest`: its loops, and in them the table's operations on vectors."""

import math
import operator
from collections.abc import Iterator
from functools import reduce
from itertools import product
from typing import NamedTuple

from autograd_mini.engine import table
from autograd_mini.engine.op import Op
from autograd_mini.jit.emit.context import drive
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm.ir import FLOAT, INT, POINTER, Reg, Variable
from autograd_mini.jit.llvm.symbols import Symbol, number, symbolic
from autograd_mini.jit.llvm.vector_math import fma
from autograd_mini.jit.tape import nests
from autograd_mini.jit.tape.nests import Affine, Compute, Load, Nest, Position, Store, Tiled, Within

_NEUTRAL: dict[Op | None, float] = {
    table.add: 0.0,
    table.maximum: -math.inf,
    table.minimum: math.inf,
}


class _Point(NamedTuple):
    """One turn of the loops, or a vector of them, within the block that is being written."""

    offsets: tuple[int, ...]
    width: int


class _Open(NamedTuple):
    """A loop that is being written."""

    counter: Reg | int
    block: int
    reach: range
    """All that the counter can be here."""
    is_at_edge: bool = False


class NestCode:
    """A fold is kept in registers for as long as the loops leave its place the same.

    A loop whose turns choose between pieces, as for a slice or a roll, is written twice: for its
    *interior*, where each choice is known, and for its edges.
    """

    def __init__(self, kind: Nest, site: Site, words: Reg) -> None:
        self.kind, self.site, self.function = kind, site, site.function
        values, slots = self.function.arguments[1], words.words(kind.width)
        starts = [
            values.word(slot, POINTER) if is_referenced else values.at(slot)
            for slot, is_referenced in zip(slots[::2], kind.referenced, strict=True)
        ]
        self.arrays = list(map(Reg.at, starts, slots[1::2]))
        for store in filter(lambda store: store.apart, kind.stores):
            self.arrays[store.array] = starts[store.array].at(site.context["chunk"] * store.apart)
        self.of_steps = nests.loops_of(kind.steps)
        self.open: list[_Open] = []
        self.known: dict[tuple[int, _Point], Reg] = {}
        self.totals: dict[tuple[Store, _Point], Variable] = {}
        self.fixed = {
            i: self.arrays[step.array].at(step.at.constant).load()
            for i, step in enumerate(kind.steps)
            if isinstance(step, Load) and not step.at.terms and not step.bounds
        }
        self.rows: tuple[Reg | int, Reg | int] = 0, 0
        self.is_first_tile = self.function.constant(True)
        if kind.tiled is not None:
            context = site.context
            self.rows = context["start"] * kind.scale, context["count"] * kind.scale
            self.is_first_tile = context["start"].equals(context["chunk"] * context["chunk_rows"])

    def write(self) -> None:
        for store in self.kind.stores:
            if store.at.positions:
                with self.function.when(self.is_first_tile):
                    self.site.fill(
                        self.arrays[store.array], self.function.constant(store.size), 0.0
                    )
        self._level(0)

    # The loops

    def _level(self, depth: int) -> None:
        is_innermost = depth == len(self.kind.loops)
        folds = [x for x in self.kind.stores if x.fold and self._depth(x) == depth]
        for store in folds:
            # LLVM drops an addition of -0.0.
            start = -0.0 if is_innermost and store.fold is table.add else _NEUTRAL[store.fold]
            for point in self._places(store):
                self.totals[store, point] = Variable(self.function.constant(start, point.width))
        if is_innermost:
            self._innermost()
        for first, size in () if is_innermost else self._turns(depth):
            for loop in self._cases(depth, first, size):
                self.open[depth:] = [loop]
                self._level(depth + 1)
        del self.open[depth:]
        for store in folds:
            for point in self._places(store):
                self._put(store, point, self.totals[store, point].get())

    def _turns(self, loop: int) -> Iterator[tuple[Reg | int, int]]:
        """Emit a loop over whole blocks, and then the rest. Yield (first, size)."""
        function, (total, block) = self.function, self.kind.loops[loop]
        if loop != self.kind.tiled:
            with function.loop(total - total % block, block) as i:
                yield i if total >= 2 * block else 0, block
            yield from [(total - total % block, total % block)] * bool(total % block)
            return
        first, count = (function.as_reg(x, INT, 1) for x in self.rows)
        whole = count // block * block
        with function.when(whole > 0), function.loop(whole, block) as i:
            yield i + first, block
        if total % block:
            with function.when(whole < count):
                yield total - total % block, total % block

    def _cases(self, loop: int, first: Reg | int, size: int) -> Iterator[_Open]:
        """Emit the choice between a loop's interior and its edges. Yield each."""
        if not isinstance(first, Reg):
            yield _Open(first, size, range(first, first + 1))
            return
        total = self.kind.loops[loop].total
        reach, interior = range(total - size + 1), nests.interior(self.kind.steps, loop, total)
        inside = range(interior.start, interior.stop - size + 1)
        is_at_edge = any(outer.is_at_edge for outer in self.open[:loop])
        if inside == reach or 2 * len(inside) < total or is_at_edge:
            yield _Open(first, size, reach)
            return
        for is_inside in self.function.either((first - inside.start).is_below(len(inside))):
            yield _Open(first, size, inside if is_inside else reach, not is_inside)

    def _span(self, at: Affine, point: _Point) -> tuple[int, int]:
        """The least and the most that it can be at this point, in any lane."""
        counts = [len(loop.reach) for loop in self.open]
        counts[self.kind.vector] += point.width - 1
        starts = [x.reach.start + i for x, i in zip(self.open, point.offsets, strict=True)]
        shift = sum(factor * starts[variable] for variable, factor in at.terms if variable >= 0)
        return nests.span(at.plus(Affine(shift)), counts, self.kind.steps)

    def _stays_in(self, bounds: tuple[int, int], at: Affine, point: _Point) -> bool:
        least, most = self._span(at, point)
        return bounds[0] <= least and most <= bounds[1]

    def _depth(self, store: Store) -> int:
        """How many loops are open while its total is being added up."""
        last = max((variable for variable, _ in store.at.terms), default=-1)
        return len(self.kind.loops) if store.at.positions else last + 1

    def _points(self, loops: frozenset[int]) -> list[_Point]:
        """Those of the open blocks that differ in these loops."""
        kind, every = self.kind, range(len(self.kind.loops))
        sizes = [self.open[x].block if x in loops else 1 for x in every]
        ranges = [range(0, sizes[x], kind.lanes if x == kind.vector else 1) for x in every]
        return [
            _Point(offsets, min(kind.lanes, sizes[kind.vector] - offsets[kind.vector]))
            for offsets in product(*ranges)
        ]

    def _places(self, store: Store) -> list[_Point]:
        """One for each of its totals."""
        return [
            self._place(store, x) for x in self._points(nests.loops_in(store.at, self.of_steps))
        ]

    def _place(self, store: Store, point: _Point) -> _Point:
        """If the lanes are to be folded together, that is done last."""
        loops, kind = nests.loops_in(store.at, self.of_steps), self.kind
        whole = min(kind.lanes, 1 << (kind.loops[kind.vector].total - 1).bit_length())
        offsets = tuple(x * (loop in loops) for loop, x in enumerate(point.offsets))
        return _Point(offsets, point.width if kind.vector in loops else whole)

    # The stores

    def _innermost(self) -> None:
        self.known, results = {}, []
        points = self._points(frozenset(range(len(self.kind.loops))))
        for point, store in product(points, self.kind.stores):
            if store.fold:
                self._fold(store, point)
            else:
                results.append((store, point, self._wide(store.step, point)))
        for result in results:
            self._put(*result)

    def _fold(self, store: Store, point: _Point) -> None:
        total, step = self.totals[store, self._place(store, point)], self.kind.steps[store.step]
        if isinstance(step, Compute) and (step.kind.op, store.fold) == (table.mul, table.add):
            a, b = (self._wide(i, point).padded(total.lanes, 0.0) for i in step.operands)
            return total.set(fma(a, b, total.get()))
        x = self._wide(store.step, point).padded(total.lanes, _NEUTRAL[store.fold])
        return total.set(self._combined(store, total.get(), x))

    def _combined(self, store: Store, a: Reg, b: Reg) -> Reg:
        assert store.fold
        return number(self.function, symbolic(store.fold, a, b))

    def _put(self, store: Store, point: _Point, x: Reg) -> None:
        if self.kind.vector not in nests.loops_in(store.at, self.of_steps):
            while x.lanes > 1 and store.fold:
                x = self._combined(store, *x.halves())
            x, point = x.lane(0), point._replace(width=1)
        places, is_first = self._addresses(store.array, store.at, point), self._is_first(store)
        for place, part in zip(
            places, map(x.lane, range(x.lanes)) if places[1:] else [x], strict=True
        ):
            if is_first is not True:
                both = self._combined(store, place.load(part.lanes), part)
                part = both if is_first is False else is_first.select(part, both)
            place.store(part)

    def _is_first(self, store: Store) -> Reg | bool:
        """Whether nothing has been stored at its place yet."""
        if not store.size or store.at.positions:
            return not store.fold
        tests = []
        for loop, (counter, *_) in enumerate(self.open):
            if not store.at.factor(loop):
                gap = counter - self.rows[0] if loop == self.kind.tiled else counter
                tests.append(gap.equals(0) if isinstance(gap, Reg) else gap == 0)
        if self.kind.tiled is not None and not store.at.factor(self.kind.tiled):
            tests.append(self.is_first_tile)
        unknown = [test for test in tests if isinstance(test, Reg)]
        return all(tests) and (not unknown or reduce(operator.and_, unknown))

    # The steps

    def _wide(self, step: int, point: _Point) -> Reg:
        function = self.function
        return function.as_reg(number(function, self._value(step, point)), FLOAT, point.width)

    def _value(self, i: int, point: _Point) -> Reg:
        loops = self.of_steps[i]
        offsets = tuple(x * (loop in loops) for loop, x in enumerate(point.offsets))
        point = _Point(offsets, point.width if self.kind.vector in loops else 1)
        if (i, point) not in self.known:
            self.known[i, point] = self.fixed.get(i) or self._computed(self.kind.steps[i], point)
        return self.known[i, point]

    def _computed(self, step: nests.Step, point: _Point) -> Reg:
        function = self.function
        if isinstance(step, nests.Literal):
            return function.constant(float.fromhex(step.text))
        if isinstance(step, Load):
            return self._loaded(step, point)
        if isinstance(step, Within):
            is_inside = nests.is_within(self._span(step.at, point), step.length)
            if is_inside is not None:
                return self._value(step.operands[0 if is_inside else 1], point)
        xs = [self._value(i, point) for i in step.operands]
        if isinstance(step, Position):  # A NaN fails the first test too.
            x = number(function, xs[0])
            return (x > 0.0).select(x, 0.0).at_most(step.length - 1.0).convert("fptosi", INT)
        if isinstance(step, Within):
            inside = self._whole(step.at, point).is_below(step.length)
            return inside.select(*[number(function, x) for x in xs])
        exponent: list[float] = [] if step.kind.exponent is None else [step.kind.exponent]
        found = symbolic(step.kind.op, *xs, *exponent)
        return found.reg if isinstance(found, Symbol) else number(function, found)

    def _whole(self, at: Affine, point: _Point) -> Reg:
        """In each lane, if the lanes differ."""
        first, spread = self._first(at, point)
        return first if spread is None else first + spread

    def _first(self, at: Affine, point: _Point) -> tuple[Reg, Reg | None]:
        """What is the same in all the lanes, and what each adds to that."""
        constant, terms = at.constant, []
        for variable, factor in at.terms:
            term = self.open[variable].counter if variable >= 0 else self._value(~variable, point)
            constant += point.offsets[variable] * factor if variable >= 0 else 0
            if isinstance(term, Reg):
                terms.append(term * factor)
            else:
                constant += term * factor
        if (factor := at.factor(self.kind.vector)) and point.width > 1:
            terms.append(self.function.counting(point.width, factor))
        first = reduce(
            operator.add, [*[x for x in terms if x.lanes == 1], self.function.constant(constant)]
        )
        spread = [x for x in terms if x.lanes > 1]
        return first, reduce(operator.add, spread) if spread else None

    def _addresses(self, array: int, at: Affine, point: _Point) -> list[Reg]:
        """One for the whole vector, or else one for each lane."""
        (first, spread), stride = self._first(at, point), at.factor(self.kind.vector)
        start = self.arrays[array].at(first)
        if spread and any(self.kind.vector in self.of_steps[i] for i in at.positions):
            return [start.at(spread.lane(i)) for i in range(point.width)]
        return [start] if stride in (0, 1) else [start.at(i * stride) for i in range(point.width)]

    def _loaded(self, step: Load, point: _Point) -> Reg:
        places = self._addresses(step.array, step.at, point)
        if step.bounds is None or self._stays_in(step.bounds, step.at, point):
            return self.function.vector([x.load(point.width // len(places)) for x in places])
        (low, high), at = step.bounds, self._whole(step.at, point)
        if len(places) < point.width:
            # Even with no lane to read, a load is slow if it points to a page that is not there.
            near = self._first(step.at, point)[0].at_least(low - point.width).at_most(high)
            return self.arrays[step.array].at(near).load_where((at - low).is_below(high - low + 1))
        return self.arrays[step.array].gather(at.at_least(low).at_most(high))


def tiles(site: Site) -> None:
    """A function of a context, which runs a table of nests on each tile of some chunks."""
    context, function = site.context, site.function
    first, size, tile = context["first_chunk"], context["chunk_rows"], context["stride"]
    with function.loop(context["last_chunk"] - first) as i:
        context["chunk"], start = first + i, (first + i) * size
        count = (context["rows"] - start).at_most(size)
        _chunk(site, context["table"], context["entries"], start, count, tile)


def only_chunk(kind: Tiled, site: Site) -> None:
    """With no work for a second thread, the tape need not stop for Python."""
    table, constant = site.table_of(kind.nests, 1, False), site.function.constant
    site.kept.append(table)
    site.context["chunk"] = 0
    rows = map(constant, (len(table.entries), 0, kind.rows, kind.tile))
    _chunk(site, site.address_of(table.entries), *rows)


def _chunk(site: Site, table: Reg, entries: Reg, start: Reg, count: Reg, tile: Reg) -> None:
    context, function = site.context, site.function
    memory, one = [context.address, context["values"], context["values"]], function.constant(1)
    with function.loop(count, tile) as done:
        context["start"], context["count"] = start + done, (count - done).at_most(tile)
        drive(table, entries, memory, one, lambda _: None)
