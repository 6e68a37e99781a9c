"""The pass that brings like instructions together.

One call of a handler then serves a long run, whose steps do not wait for one another.
"""

import numpy as np

from autograd_mini.jit.tape.instructions import (
    Apply,
    Guard,
    Instruction,
    Product,
    Sweep,
    Take,
    Tape,
)

_MOST_GROUPED = 500_000
_LONGEST_READ = 4096  # What reads a longer stretch waits for all before it, without a look.


def grouped(tape: Tape) -> Tape:
    """The same tape, unless this spares it a third of its runs."""
    if len(tape) > _MOST_GROUPED:
        return tape
    steps = list(tape)
    is_guard = np.array([isinstance(step.kind, Guard) for step in steps], bool)
    order = np.lexsort((np.where(is_guard, -1, tape.codes), np.array(_depths(steps), int)))
    before, after = (np.count_nonzero(np.diff(codes)) for codes in (tape.codes, tape.codes[order]))
    return tape.with_instructions([steps[i] for i in order]) if 3 * after < 2 * before else tape


def _depths(steps: list[Instruction]) -> list[int]:
    """Each is deeper than what it reads. Guards keep their order, which the tree of paths needs.

    Nothing crosses the start of a sweep, nor an instruction whose slots are not known here.
    """
    firsts = {Sweep.Words(*step.words).first for step in steps if isinstance(step.kind, Sweep)}
    written: dict[int, int] = {}
    depths, floor, deepest, guarded = [], 0, 0, 0
    for at, step in enumerate(steps):
        slots = _slots(step)
        reads, writes = slots or ([], range(0))
        floor = deepest if at in firsts else floor
        if slots is None or len(reads) > _LONGEST_READ:
            depth = deepest + 1
        else:
            depth = 1 + max(floor, *[written.get(slot, 0) for slot in reads])
        if isinstance(step.kind, Guard):
            depth = guarded = max(depth, guarded)
        written.update(dict.fromkeys(writes, depth))
        floor, deepest = floor if slots else depth, max(deepest, depth)
        depths.append(depth)
    return depths


def _slots(step: Instruction) -> tuple[list[int], range] | None:
    """Those that it reads, and those that it writes."""
    kind, words, _ = step
    if isinstance(kind, Apply):
        return [*words[1:]], range(words[0], words[0] + 1)
    if isinstance(kind, Guard):
        return [*words], range(0)
    if isinstance(kind, Take):
        out, position, table, gap, length = words
        return [position, *_stretch(table, gap * (length - 1))], range(out, out + 1)
    if not isinstance(kind, Product):
        return None
    out, vector, matrix, bias = words
    down, across = kind.height - 1, kind.length - 1
    reads = [*_stretch(vector, across), *_stretch(matrix, down * kind.down + across * kind.across)]
    reads += _stretch(bias, down * kind.bias_step) if kind.bias_step else []
    return reads, range(out, out + kind.height)


def _stretch(first: int, more: int) -> range:
    return range(first, first + 1 + min(more, _LONGEST_READ))
