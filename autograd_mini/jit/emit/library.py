"""The compiled handlers of this process, and the tables by which the interpreter calls them."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from autograd_mini.jit.emit import context, handlers
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.llvm.ir import POINTER, Function, Module
from autograd_mini.jit.tape.instructions import Kind, Repeat, Tape

MAX_FUNCTIONS = 1024
_LINES_AT_ONCE = 2500  # Python hears Ctrl-C only between two modules.
Writer = Callable[[Site], None]

_compiled: OrderedDict[Hashable, "Routine"] = OrderedDict()


@dataclass(frozen=True)
class Routine:
    code: machine.Code
    name: str
    kept: list[object]
    address: int


@dataclass(frozen=True)
class Table:
    entries: Any
    """For each run of like instructions: its handler, the address of its words, and its count."""
    kept: list[object]


def routines(
    wanted: Sequence[tuple[Hashable, int, bool, Writer]], *, are_handlers: bool
) -> list[Routine]:
    """Compile what is missing of these: (a key, lanes, whether in reverse, how to write it)."""
    target = machine.host()
    keys = [(key, lanes, is_reverse, target) for key, lanes, is_reverse, _ in wanted]
    with machine.lock:
        found = {key: _compiled[key] for key in keys if key in _compiled}
        module = Module()
        written: dict[Any, tuple[str, list[object]]] = {}

        def finish() -> None:
            code = machine.Code(module, target)
            for key, (name, kept) in written.items():
                found[key] = Routine(code, name, kept, code.address(name))
            written.clear()

        for key, (_, lanes, is_reverse, write) in zip(keys, wanted, strict=True):
            if key in found or key in written:
                continue
            function = (
                context.handler(module) if are_handlers else Function(module, "main", [POINTER])
            )
            function.result = function.constant(context.DONE)
            site = Site(function, target, lanes, is_reverse, whole_table, [])
            write(site)
            written[key] = function.name, site.kept
            if sum(len(f.lines) for f in module.functions.values()) > _LINES_AT_ONCE:
                finish()
                module = Module()
        if written:
            finish()
        for key in keys:
            _compiled[key] = found[key]
            _compiled.move_to_end(key)
        while len(_compiled) > MAX_FUNCTIONS:
            _compiled.popitem(last=False)
    return [found[key] for key in keys]


def entry_point(key: Hashable, write: Writer, lanes: int = 1, is_reverse: bool = False) -> Any:
    """A function of a Context, for Python to call."""
    [routine] = routines([(("entry", key), lanes, is_reverse, write)], are_handlers=False)
    function = routine.code.function(routine.name)
    function.kept = routine.kept
    return function


def interpreter() -> Any:
    def write(site: Site) -> None:
        own, function = site.context, site.function
        memory = [own.address, own["values"], own["adjoints"]]
        context.drive(
            own["table"], own["entries"], memory, function.constant(1),
            lambda status: function.leave(status.differs(context.DONE), status),
        )  # fmt: skip

    return entry_point("interpreter", write)


def reversible(tape: Tape, first: int, last: int) -> Any:
    """The instructions of a range that have something to do in reverse, last first."""
    has_reverse = np.array([kind.has_reverse for kind in tape.kinds] or [False])
    return (
        first
        + np.flatnonzero((has_reverse[tape.codes[first:last]]) & tape.varies[first:last])[::-1]
    )


def whole_table(tape: Tape, lanes: int, is_reverse: bool) -> Table:
    order = reversible(tape, 0, len(tape)) if is_reverse else np.arange(len(tape))
    return table(tape, order, np.full(len(order), is_reverse), lanes)[0]


def table(tape: Tape, order: Any, is_reverse: Any, lanes: int) -> tuple[Table, Any]:
    """The table that runs these instructions, and for each entry its place in `order`.

    A parallel loop has an entry of its own with no handler, since Python starts it.
    """
    keys, starts = 2 * tape.codes[order] + is_reverse, tape.starts[order]
    is_apart = np.array([isinstance(k, Repeat) and k.is_parallel for k in tape.kinds] or [False])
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


def _handler(kind: Kind, lanes: int, is_reverse: bool) -> tuple[Hashable, int, bool, Writer]:
    if not is_reverse and hasattr(kind, "overwrites"):  # Going forward, it is the same code.
        kind = replace(kind, overwrites=type(kind.overwrites)())  # type: ignore[call-arg]
    return kind, lanes, is_reverse, partial(handlers.emit, kind)
