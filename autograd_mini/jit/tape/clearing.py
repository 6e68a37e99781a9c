"""The pass that spares a loop's body from clearing its adjoints before every tile.

The first instruction to reach an adjoint in reverse may as well overwrite it.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from autograd_mini.jit.tape.instructions import Apply, Kind, Product, Take, Tape, Unrolled


def overwriting(tape: Tape, ready: Iterable[int], needed: Iterable[int]) -> tuple[Tape, Any]:
    """The tape, and the slots that must still be cleared.

    The adjoints of `ready` are set before the reverse sweep, and those of `needed` read after it.
    """
    written, cleared = set(ready), set()

    def clear(slots: Iterable[int]) -> None:
        cleared.update(missing := set(slots) - written)
        written.update(missing)

    def first_to_reach(slots: Iterable[int]) -> frozenset[int]:
        written.update(fresh := frozenset(slots) - written)
        return fresh

    steps: list[Any] = list(tape)
    for at in reversed(range(len(steps))):
        kind, words, varies = steps[at]
        if varies:
            steps[at] = _overwriting(kind, words, written, clear, first_to_reach), words, varies
    clear(needed)
    return tape.with_steps(steps), np.array(sorted(cleared), np.int64)


def _overwriting(kind: Kind, words: Any, written: set[int], clear: Any, reach: Any) -> Kind:
    if isinstance(kind, Apply):
        clear([words[0], *[x for x in words[1:] if words.count(x) > 1]])
        fresh = reach(words[1:])
        return replace(kind, overwrites=tuple(x in fresh for x in words[1:]))
    if isinstance(kind, Unrolled):
        outs = {step[1][0] for step in kind.steps}
        clear(kind.exposed)
        reads = {x for _, own, varies in kind.steps if varies for x in own[1:]}
        return replace(kind, overwrites=reach(reads - outs - kind.inert))
    if isinstance(kind, Product):
        clear(range(words[0], words[0] + kind.height))
        vector = range(words[1], words[1] + kind.length * kind.vector_varies)
        if written.isdisjoint(vector):
            return replace(kind, overwrites=bool(reach(vector)))
        clear(vector)
    if isinstance(kind, Take):
        _, _, table, step, count = words
        clear([words[0], *range(table, table + step * count * (not kind.is_shared), step)])
    return kind
