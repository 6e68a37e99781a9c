"""The primitives that only move numbers. The slope of each is another of them, going the other
way."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from autograd_mini.arrays.flows import (
    Array,
    Flow,
    Pick,
    Primitive,
    Visit,
    each_of,
    gathered,
    made,
    reshaped,
    shape_of,
    spread,
)
from autograd_mini.arrays.windows import Ints, Window, positions_in
from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.fields import NUMPY
from autograd_mini.engine.graph import UNREACHED
from autograd_mini.engine.structure import Shape
from autograd_mini.engine.value import leaf, lift, node


class Leaf(Primitive):
    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> str:
        return self.name.upper()


CONSTANT, VARIABLE = Leaf(table.constant.name), Leaf(table.variable.name)
_PLAIN = (float, np.float64, np.ndarray)
Windows = tuple[Window | None, ...]


class Move(Primitive):
    """result[put] = input[take], for each input. None is all of an array.

    If it `adds`, the parts add up where they meet, and the rest is 0.
    """

    name = "move"

    def __init__(self, shape: Shape, takes: Windows, puts: Windows, adds: bool = False) -> None:
        self.shape, self.takes, self.puts, self.adds = shape, takes, puts, adds

    def value(self, *sources: Any) -> Any:
        pairs = zip(self.takes, sources, strict=True)
        parts = [x if take is None else take.of(np.asarray(x)) for take, x in pairs]
        if self.puts == (None,):
            return parts[0]
        dtype = float if self.adds else np.result_type(*{np.asarray(x).dtype for x in parts})
        out = (np.zeros if self.adds else np.empty)(self.shape, dtype)
        for i, (put, part) in enumerate(zip(self.puts, parts, strict=True)):
            target = out if put is None else put.of(out)
            if self.adds and i:
                target += part
            else:
                target[...] = part
        return out

    def pull(self, at: Visit, flow: Flow) -> Iterator[Flow | None]:
        for take, put, shape, is_wanted in zip(self.takes, self.puts, at.shapes, at.wanted):  # noqa: B905
            part = _viewed(flow, self.shape, put, at.batch) if is_wanted else None
            yield part and _placed(part, take, shape, at.batch)

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> Iterator[Flow | None]:
        for take, put, shape, flow in zip(self.takes, self.puts, at.shapes, flows, strict=True):
            part = flow and _viewed(flow, shape, take, at.batch)
            yield part and _placed(part, put, self.shape, at.batch)

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        terms: list[list[Value]] = [[] for _ in range(math.prod(self.shape))]
        for take, put, source in zip(self.takes, self.puts, node.inputs, strict=True):
            items = pick(source, take.positions() if take else positions_in(shape_of(source)))
            if self.puts == (None,):
                return items
            places = (put or Window.whole(self.shape)).positions().ravel().tolist()
            for place, item in zip(places, items, strict=True):
                terms[place].append(item)
        return [_total(own if self.adds else own[-1:]) for own in terms]


def _total(terms: list[Value]) -> Value:
    return terms[0] if len(terms) == 1 else lift(table.total(*terms))


def view(window: Window) -> Move:
    return Move(window.shape, (window,), (None,))


def _viewed(flow: Flow, shape: Shape, window: Window | None, batch: Shape) -> Flow:
    if window is None:
        return flow

    def seen(x: Array) -> Array:
        if not shape_of(x):
            return x
        return view(window.batched(batch, math.prod(shape)))(spread(x, batch + shape))

    return each_of(flow, seen)


def _placed(flow: Flow, window: Window | None, shape: Shape, batch: Shape) -> Flow:
    """The reverse of `_viewed`."""
    if window is None:
        return flow
    if 0 in window.strides:
        narrow = tuple(n if s else 1 for n, s in zip(window.shape, window.strides, strict=True))
        flow, window = gathered(flow, window.shape, narrow, batch), window._replace(shape=narrow)
    if not window.rearranges(math.prod(shape)):
        return Flow(
            flow.amount, flow.live, Spots(window.positions(), None) if window.overlaps() else window
        )
    if window.is_whole(math.prod(shape)) and flow.live is True and shape_of(flow.amount):
        return Flow(reshaped(spread(flow.amount, batch + window.shape), batch + shape))
    axes = [*range(len(batch)), *[len(batch) + axis for axis in window.axes()]]

    def rearranged(x: Array) -> Array:
        is_uniform = not shape_of(x)
        return (
            x
            if is_uniform
            else reshaped(spread(x, batch + window.shape).transpose(axes), batch + shape)
        )

    return each_of(flow, rearranged)


class Linear(Primitive):
    """An operation that is linear in its first input. Any others are positions."""

    def transposed(self) -> "Linear":
        raise NotImplementedError

    def pattern(self) -> "Linear":
        """One that joins the same elements, with no negative factor."""
        return self

    def carried(self, flow: Flow, shape: Shape, *others: Array) -> Flow:
        amount = self(spread(flow.amount, shape), *others)
        live = flow.live is True or self.pattern()(spread(flow.live * 1.0, shape), *others) != 0
        return Flow(amount, live)

    def pull(self, at: Visit, flow: Flow) -> Iterable[Flow | None]:
        return [self.transposed().carried(flow, at.batch + at.shape, *at.inputs[1:])]

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> Iterable[Flow | None]:
        return [flows[0] and self.carried(flows[0], at.batch + at.shapes[0], *at.inputs[1:])]


class Roll(Linear):
    """As np.roll, along an axis that counts from the end."""

    name = "roll"

    def __init__(self, shift: int, axis: int) -> None:
        self.shift, self.axis = shift, axis

    def value(self, x: Any) -> Any:
        tail, head = _cut(-self.shift % x.shape[self.axis], self.axis)
        return np.concatenate((x[tail], x[head]), self.axis)

    def transposed(self) -> Linear:
        return Roll(-self.shift, self.axis)

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        return pick(node.inputs[0], self.value(positions_in(shape_of(node))))


@lru_cache(maxsize=256)
def _cut(at: int, axis: int) -> list[tuple[object, ...]]:
    """The keys of what lies from a place on, and of what lies before it."""
    return [(..., part, *[slice(None)] * (-1 - axis)) for part in (slice(at, None), slice(at))]


class Spots(NamedTuple):
    """Some positions along an axis, which counts from the end; or, if None, in the flat array."""

    index: Array
    axis: int | None


class Gather(Linear):
    """(source, index): np.take along an axis, which counts from the end. In a recording, no index
    is negative."""

    name = "gather"

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def value(self, source: Any, index: Any) -> Any:
        index = np.asarray(index, np.intp)
        return source.take(index, self.axis)

    def pull(self, at: Visit, flow: Flow) -> list[Flow]:
        return [Flow(flow.amount, flow.live, Spots(at.inputs[1], self.axis))]

    def scalars(self, node: Value, pick: Pick) -> list[Value] | None:
        source, index = node.inputs
        if graph.operation(index).name != table.constant.name:
            return None
        shape, positions = shape_of(source), np.asarray(graph.number(index), np.intp)
        return pick(
            source, positions if len(shape) == 1 else self.value(positions_in(shape), positions)
        )


class AddAt(Linear):
    """(source, index): zeros, to which each slice along the axis is added at its index."""

    name = "add at"

    def __init__(self, axis: int, length: int) -> None:
        self.axis, self.length = axis, length

    def _positions(self, shape: Shape, index: Any) -> tuple[Shape, Ints]:
        wide, index = [*shape], np.asarray(index, np.intp)
        wide[self.axis] = self.length
        positions = index if len(wide) == 1 else np.take(positions_in((*wide,)), index, self.axis)
        return (*wide,), positions.ravel()

    def value(self, source: Any, index: Any) -> Any:
        shape, positions = self._positions(source.shape, index)
        np.add.at(found := np.zeros(math.prod(shape)), positions, source.ravel())
        return found.reshape(shape)

    def transposed(self) -> Linear:
        return Gather(self.axis)

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> list[Flow | None]:
        return [flows[0] and flows[0]._replace(place=Spots(at.inputs[1], self.axis))]

    def scalars(self, node: Value, pick: Pick) -> list[Value] | None:
        source, index = node.inputs
        if graph.operation(index) is not CONSTANT:
            return None
        shape, positions = self._positions(shape_of(source), graph.number(index))
        terms: list[list[Value]] = [[] for _ in range(math.prod(shape))]
        for place, item in zip(
            positions.tolist(), pick(source, positions_in(shape_of(source))), strict=True
        ):
            terms[place].append(item)
        return list(map(_total, terms))


class Pack(Primitive):
    """(*numbers): an array of them."""

    name = "pack"

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def value(self, *numbers: float) -> Any:
        return np.array(numbers, float).reshape(self.shape)

    def pull(self, at: Visit, flow: Flow) -> Iterator[Flow | None]:
        def each(x: Array) -> list[Array]:
            if not shape_of(x):
                return [x] * len(at.wanted)
            rows = spread(x, at.batch + self.shape).reshape(*at.batch, -1).T
            return rows.tolist() if type(rows) is np.ndarray and not at.batch else list(rows)

        for amount, live, is_wanted in zip(each(flow.amount), each(flow.live), at.wanted):  # noqa: B905
            yield Flow(amount, live) if is_wanted and live is not False else None

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> Iterator[Flow | None]:
        return (flow and flow._replace(place=i) for i, flow in enumerate(flows))

    def pass_back(self, node: Value, adjoint: dict[Value, Any]) -> None:
        flow = adjoint[node].flow()
        amounts, lives = (spread(x, self.shape).ravel().tolist() for x in flow[:2])
        for source, amount, is_live in zip(node.inputs, amounts, lives, strict=True):
            if is_live:
                adjoint[source] += amount


class Item(Primitive):
    """(array): its number at a position."""

    name = "item"

    def __init__(self, offset: int) -> None:
        self.offset = offset

    def value(self, source: Any) -> Any:
        return source.item(self.offset)

    def pull(self, at: Visit, flow: Flow) -> list[Flow]:
        return [Flow(flow.amount, flow.live, self.offset)]

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> list[Flow | None]:
        return [flows[0] and _viewed(flows[0], at.shapes[0], Window(self.offset, (), ()), at.batch)]

    def pass_back(self, node: Value, adjoint: dict[Value, Any]) -> None:
        total_of(node.inputs[0], adjoint).items.append(Flow(adjoint[node], True, self.offset))

    def scalars(self, node: Value, pick: Pick) -> list[Value]:
        return pick(node.inputs[0], np.array(self.offset))

    def grad_of(self, node: Value) -> Any:
        """An element has its share of whatever reached the array."""
        [source], whole = node.inputs, graph.gradient(node.inputs[0])
        if any(_hides_its_steps(x) for x in (source, *source.inputs[:1])):
            return math.nan
        whole = whole.dense() if type(whole) is Total else whole
        return graph.gradient(node) if type(whole) is float else whole.item(self.offset)


def _hides_its_steps(node: Value) -> bool:
    """Whether it is the results of a native loop, which a backward pass has reached."""
    is_part = isinstance(node._operation, Move) and not node._operation.is_light
    return is_part and type(graph.gradient(node.inputs[0])) is Total


def pack(items: Sequence[Value], shape: Shape | None = None) -> Value:
    shape = (len(items),) if shape is None else shape
    if not items:
        return made(CONSTANT, (), np.empty(shape))
    return made(Pack(shape), items) if shape else items[0]


def item(source: Value, position: int) -> Value:
    op, numbers = source._operation, source._number
    if type(op) is Pack:
        return source._left[position] if type(source._left) is tuple else source._left  # type: ignore[no-any-return]
    if op is CONSTANT:
        return leaf(table.constant, float(numbers.item(position)))
    return node(
        Item(position), source, numbers, float(numbers.item(position)), source._flags | NUMPY
    )


class Total:
    """The sum of the flows that reach a node.

    Those for a part of it wait, and are then placed all at once. So a loop that reads an array one
    element at a time does not make a whole array at each step.
    """

    __slots__ = ("batch", "is_own", "items", "parts", "shape", "whole")
    __array_ufunc__ = None

    def __init__(self, shape: Shape, batch: Shape = ()) -> None:
        self.shape, self.batch, self.is_own = shape, batch, False
        self.whole: Flow | None = None
        self.parts: list[Flow] = []
        self.items: list[Flow] = []

    def add(self, flow: Flow) -> None:
        if flow.place is not None:
            (self.items if type(flow.place) is int else self.parts).append(flow)
            return
        if self.whole is None:
            self.whole = flow
            return
        amount, live, _ = self.whole
        if self.is_own and not isinstance(flow.amount, MeetsNumPy):
            amount += flow.amount
        else:
            amount = amount + flow.amount
            self._note(amount)
        self.whole = Flow(amount, live is True or flow.live is True or live | flow.live)

    def _note(self, new: Array) -> None:
        self.is_own = (
            type(new) is np.ndarray and new.dtype == float and new.shape == self.batch + self.shape
        )

    def flow(self, *, is_exact: bool = True) -> Flow:
        if self.parts or self.items:
            self._place(is_exact and not (self.whole and self.whole.live is True))
        assert self.whole
        if type(live := self.whole.live) is np.ndarray and live.all():
            self.whole = Flow(self.whole.amount)
        return self.whole

    def dense(self) -> Array:
        return spread(self.flow().amount, self.batch + self.shape)

    def __radd__(self, other: Array) -> Array:
        return other + self.dense()

    def _place(self, tracks: bool) -> None:
        parts, items, before = self.parts, self.items, self.whole
        if not tracks and self._place_plainly():
            return
        self.parts, self.items, self.whole, self.is_own = [], [], None, False
        amounts = self._scattered([f[::2] for f in parts], [f[::2] for f in items])
        live: Array = True
        if tracks:
            found = self._scattered(
                [(f.live * 1.0, f.place) for f in parts], [(f.live * 1.0, f.place) for f in items]
            )
            live = sum(found[1:], found[0]) != 0
        self.whole = Flow(amounts[0], live)
        self._note(amounts[0])
        for flow in [Flow(amount, live) for amount in amounts[1:]] + [before] * bool(before):
            self.add(flow)  # type: ignore[arg-type]

    def _place_plainly(self) -> bool:
        """The commonest case, written out for speed: plain numbers, in windows or single cells."""
        flows = [*self.parts, *self.items, *filter(None, [self.whole])]
        for amount, _, place in flows:
            if self.batch or type(amount) not in _PLAIN or type(place) is Spots:
                return False
        found = np.zeros(self.shape)
        cells = found.reshape(-1)
        for amount, _, place in flows:
            if type(place) is int:
                cells[place] += amount
            else:
                target = place.of(found) if place else found
                target += amount
        self.parts, self.items, self.whole, self.is_own = [], [], Flow(found), True
        return True

    def _scattered(
        self, parts: list[tuple[Array, Any]], items: list[tuple[Array, int]]
    ) -> list[Array]:
        batch, size, found = self.batch, math.prod(self.shape), []
        if windows := [
            (x, place.batched(batch, size)) for x, place in parts if type(place) is Window
        ]:
            move = Move(
                batch + self.shape, (None,) * len(windows), tuple(w for _, w in windows), True
            )
            found.append(move(*[spread(x, window.shape) for x, window in windows]))
        by_axis: dict[int | None, list[tuple[Array, Array]]] = {}
        for x, place in parts:
            if type(place) is Spots:
                by_axis.setdefault(place.axis, []).append((x, place.index))
        if items:
            amounts, positions = zip(*items, strict=True)
            is_plain = {float}.issuperset(map(type, amounts))
            column = (
                np.array(amounts) if is_plain else np.stack([spread(x, batch) for x in amounts], -1)
            )
            by_axis.setdefault(None, []).append((column, np.array(positions)))
        for axis, pairs in by_axis.items():
            shape, axis = ((size,), -1) if axis is None else (self.shape, axis)
            before, after = batch + shape[:axis], shape[len(shape) + axis + 1 :]
            counts = [math.prod(shape_of(index)) for _, index in pairs]
            slices = [
                reshaped(spread(x, before + shape_of(index) + after), (*before, count, *after))
                for (x, index), count in zip(pairs, counts, strict=True)
            ]
            indices = [reshaped(index, (n,)) for (_, index), n in zip(pairs, counts, strict=True)]
            if len(pairs) > 1:
                slices, indices = [np.concatenate(slices, axis)], [np.concatenate(indices)]
            found.append(AddAt(axis, shape[axis])(*slices, *indices).reshape(batch + self.shape))
        return found


def total_of(node: Value, adjoint: dict[Value, Any]) -> Total:
    if type(before := adjoint[node]) is not Total:
        adjoint[node] = Total(node._number.shape)
        adjoint[node].whole = None if before is UNREACHED else Flow(before)
    return adjoint[node]  # type: ignore[no-any-return]
