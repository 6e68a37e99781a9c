"""The compiled handlers of this process, and the tables by which the interpreter calls them.

A handler for an op of the table serves every function, so the latest few hundred are kept. Code
that was written for one function, such as its loops, lives only as long as something uses it.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from autograd_mini.jit.emit import context, handlers
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.llvm.ir import POINTER, Function, Module
from autograd_mini.jit.tape.instructions import Apply, Kind, Repeat, Tape, Unrolled
from autograd_mini.jit.tape.listing import Ints, Mask
from autograd_mini.jit.tape.nests import Nest, Tiled

_LINES_AT_ONCE = 2500  # Python hears Ctrl-C only between two modules.
Writer = Callable[[Site], None]


@dataclass(frozen=True)
class Routine:
    code: machine.Code
    name: str
    kept: list[object]
    address: int


class Order(NamedTuple):
    """A routine to be compiled, unless one with the same key, lanes and direction is alive."""

    key: Hashable
    lanes: int
    is_reverse: bool
    write: Writer
    is_general: bool


@dataclass(frozen=True)
class Table:
    entries: Ints
    """For each run of like instructions: its handler, the address of its words, and its count."""
    kept: list[object]


class Shelf:
    """Keeps the routines that were used last, so that they need not be compiled again."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.routines: OrderedDict[int, Routine] = OrderedDict()

    def put(self, routine: Routine) -> None:
        self.routines[id(routine)] = routine
        self.routines.move_to_end(id(routine))
        while len(self.routines) > self.room:
            self.routines.popitem(last=False)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = current_shelf.set(self)
        try:
            yield
        finally:
            current_shelf.reset(token)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Shelf, (self.room,)


general_shelf = Shelf(256)
current_shelf: ContextVar[Shelf | None] = ContextVar("shelf", default=None)
_alive: WeakValueDictionary[Hashable, Routine] = WeakValueDictionary()


def forget() -> None:
    """All that is needed from now on is compiled anew."""
    with machine.lock:
        general_shelf.routines.clear()
        _alive.clear()


def routines(orders: Sequence[Order], *, are_handlers: bool) -> list[Routine]:
    target = machine.host()
    keyed = [((order.key, order.lanes, order.is_reverse, target), order) for order in orders]
    with machine.lock:
        found = {key: routine for key, _ in keyed if (routine := _alive.get(key))}
        for is_general in True, False:  # Apart, since a module is freed as a whole.
            missing = {k: o for k, o in keyed if k not in found and o.is_general == is_general}
            made = zip(
                missing, _compiled(list(missing.values()), target, are_handlers), strict=True
            )
            found.update(made)
        for key, order in keyed:
            _alive[key] = found[key]
            if shelf := general_shelf if order.is_general else current_shelf.get():
                shelf.put(found[key])
    return [found[key] for key, _ in keyed]


def _compiled(orders: list[Order], target: machine.Target, are_handlers: bool) -> Iterator[Routine]:
    module, written = Module(), []
    for order in orders:
        function = context.handler(module) if are_handlers else Function(module, "main", [POINTER])
        function.result, function.aligns_stack = function.constant(context.DONE), not are_handlers
        order.write(site := Site(function, target, order.lanes, order.is_reverse, whole_table, []))
        written.append(site)
        lines = sum(len(each.lines) for each in module.functions.values())
        if lines > _LINES_AT_ONCE or order is orders[-1]:
            code = machine.Code(module, target)
            for site in written:
                yield Routine(code, site.function.name, site.kept, code.address(site.function.name))
            module, written = Module(), []


def entry_point(
    key: Hashable, write: Writer, lanes: int = 1, is_reverse: bool = False, is_general: bool = False
) -> machine.Entry:
    """A function of a Context, for Python to call."""
    order = Order(("entry", key), lanes, is_reverse, write, is_general)
    [routine] = routines([order], are_handlers=False)
    return routine.code.function(routine.name, kept=routine)


def interpreter() -> machine.Entry:
    def write(site: Site) -> None:
        own, function = site.context, site.function
        memory = [own.address, own["values"], own["adjoints"]]
        context.drive(
            own["table"], own["entries"], memory, function.constant(1),
            lambda status: function.leave(status.differs(context.DONE), status),
        )  # fmt: skip

    return entry_point("interpreter", write, is_general=True)


def reversible(tape: Tape, first: int, last: int) -> Ints:
    """The instructions of a range that have something to do in reverse, last first."""
    has_reverse = np.array([kind.has_reverse for kind in tape.kinds] or [False])
    return (
        first
        + np.flatnonzero((has_reverse[tape.codes[first:last]]) & tape.varies[first:last])[::-1]
    )


def whole_table(tape: Tape, lanes: int, is_reverse: bool) -> Table:
    order = reversible(tape, 0, len(tape)) if is_reverse else np.arange(len(tape))
    return table(tape, order, np.full(len(order), is_reverse), lanes)[0]


def table(tape: Tape, order: Ints, is_reverse: Mask, lanes: int) -> tuple[Table, Ints]:
    """The table that runs these instructions, and for each entry its place in `order`.

    What Python starts, such as a parallel loop, has an entry of its own with no handler.
    """
    keys, starts = 2 * tape.codes[order] + is_reverse, tape.starts[order]
    is_apart = np.array([kind.is_apart for kind in tape.kinds] or [False])
    widths = np.array([kind.width for kind in tape.kinds] or [0])[keys // 2]
    is_first = np.ones(len(order), bool)
    follows = np.diff(starts) == np.where(is_reverse, -widths, widths)[1:]
    is_first[1:] = (np.diff(keys) != 0) | ~follows | is_apart[keys[1:] // 2]
    firsts = np.flatnonzero(is_first)

    used = [key for key in np.flatnonzero(np.bincount(keys)).tolist() if not is_apart[key // 2]]
    found = routines(
        [_handler(tape.kinds[key // 2], lanes, bool(key % 2)) for key in used], are_handlers=True
    )
    addresses = np.zeros(2 * len(tape.kinds), np.int64)
    addresses[used] = [routine.address for routine in found]
    columns = (
        addresses[keys[firsts]],
        tape.words.ctypes.data + 8 * starts[firsts],
        np.diff(firsts, append=len(order)),
    )
    return Table(np.stack(columns, axis=1), [tape.words, *found]), firsts


def _handler(kind: Kind, lanes: int, is_reverse: bool) -> Order:
    if not is_reverse and hasattr(kind, "overwrites"):  # Going forward, it is the same code.
        kind = replace(kind, overwrites=type(kind.overwrites)())  # type: ignore[call-arg]
    is_users = isinstance(kind, Apply) and bool(kind.text)
    is_general = not (is_users or isinstance(kind, Repeat | Unrolled | Nest | Tiled))
    return Order(kind, lanes, is_reverse, partial(handlers.emit, kind), is_general)
