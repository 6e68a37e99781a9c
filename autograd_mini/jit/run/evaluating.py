"""Running part of a graph natively while it is still being recorded."""

from collections.abc import Callable, Sequence
from typing import Any

from autograd_mini.engine import Value
from autograd_mini.jit.run.program import Program
from autograd_mini.jit.tape.assembly import Assembly
from autograd_mini.jit.tape.listing import History, listing_where


def evaluate(
    roots: Sequence[Value], is_computed: Callable[[Value], bool], history: History | None = None
) -> tuple[list[Any], Program]:
    """Each root's numbers, in an array. What is not computed keeps its recorded numbers."""
    assembly = Assembly(listing_where(roots, is_computed, history=history))
    program = Program(assembly.tape(), assembly.constant_blocks())
    memory = program.memory()
    memory.run()
    rows = assembly.listing.roots
    places = zip(assembly.slots[rows].tolist(), assembly.sizes[rows].tolist(), strict=True)
    return [memory.values[slot : slot + max(size, 1)] for slot, size in places], program
