"""What native code is given beside its instructions, and how it reports back."""

import ctypes
from collections.abc import Callable
from typing import Any

from autograd_mini.jit.llvm.ir import FLOAT, INT, POINTER, Function, Module, Operand, Reg

# Why the code stopped.
DONE, OFF_PATH, OUT_OF_TIME, OUT_OF_STACK, TOO_MANY_STEPS, NOT_FINITE = range(6)
C_TYPES: dict[str, type] = {POINTER: ctypes.c_void_p, INT: ctypes.c_int64, FLOAT: ctypes.c_double}
_KINDS = {c_type: kind for kind, c_type in C_TYPES.items()}


def fields(**kinds: str) -> list[tuple[str, type]]:
    return [(name, C_TYPES[kind]) for name, kind in kinds.items()]


class Context(ctypes.Structure):
    """One thread's."""

    _fields_ = fields(
        status=INT,
        stopped_at=POINTER,  # The words of the guard that failed.
        spent=INT, limit=INT,  # Loops count their work, and stop at a limit that Ctrl-C lowers.
        stack=POINTER, stack_end=POINTER,  # Room for the states of loops that run in reverse.
        values=POINTER, adjoints=POINTER,  # The outermost tape's slots.
        table=POINTER, entries=INT,  # The part of it to run.
        # For a parallel loop:
        words=POINTER, shared=POINTER, shared_adjoints=POINTER,
        own=POINTER, own_adjoints=POINTER,  # Its body's slots, in panels...
        stride=INT,  # ...that start this many floats apart.
        room=POINTER,  # For `add_outer_products`.
        panels=POINTER,  # The tile's rows, if they are read in place.
        seeds=POINTER,  # The adjoints of its totals.
        order=POINTER,  # The rows to visit, or null for all in turn.
        first_chunk=INT, last_chunk=INT, chunk_rows=INT,
        start=INT, count=INT,  # Of the rows to sweep.
        rows=INT, chunk=INT,  # For `Tiled`, whose tile has `stride` rows.
        progress=POINTER,  # Of `Batches`.
        partials=POINTER, partial_size=INT,  # For each chunk: see `Tiles.sweep`.
    )  # fmt: skip


class Struct:
    """A ctypes structure, as native code sees it."""

    def __init__(self, address: Reg, layout: Any = Context) -> None:
        self.address, self.layout = address, layout
        self.kinds = {name: _KINDS[c_type] for name, c_type in layout._fields_}

    def at(self, name: str) -> Reg:
        return self.address.at(getattr(self.layout, name).offset // 8)

    def __getitem__(self, name: str) -> Reg:
        return self.at(name).load(kind=self.kinds[name], volatile=name == "limit")

    def __setitem__(self, name: str, value: Operand) -> None:
        self.at(name).store(self.address.function.as_reg(value, self.kinds[name], 1))


def spend(context: Struct, work: Reg | int) -> None:
    context["spent"] = spent = context["spent"] + work
    with spent.function.when(spent > context["limit"]):
        context["status"] = OUT_OF_TIME


def handler(module: Module) -> Function:
    """(context, values, adjoints, words, count, panels) -> status: `count` like instructions."""
    return Function(module, f"f{len(module.functions)}", [POINTER] * 4 + [INT] * 2)


def drive(
    table: Reg, entries: Reg | int, arguments: list[Reg], panels: Reg, check: Callable[[Reg], None]
) -> None:
    """The interpreter. Each entry of its table is a handler, its words, and a count."""
    function = table.function
    with function.loop(entries * 3, 3) as at:
        entry = table.at(at)
        run = [entry.word(1, POINTER), entry.word(2), panels]
        check(function.call(entry.word(0, POINTER), [*arguments, *run], INT))
