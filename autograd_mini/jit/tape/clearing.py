"""The pass that spares a loop's body from clearing its adjoints before every tile.

An adjoint is a sum, so it must start empty. But the first instruction to reach it in reverse may as
well overwrite it. Only those that no instruction can overwrite are cleared.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from autograd_mini.jit.tape.instructions import Apply, Kind, Product, Take, Tape, Unrolled
from autograd_mini.jit.tape.listing import Ints


def overwriting(tape: Tape, ready: Iterable[int], needed: Iterable[int]) -> tuple[Tape, Ints]:
    """The tape, and the slots that must still be cleared.

    The adjoints of `ready` are set before the reverse sweep, and those of `needed` read after it.
    """
    adjoints, steps = _Adjoints(ready), list(tape)
    for at, step in reversed(list(enumerate(steps))):
        if step.varies:
            steps[at] = step._replace(kind=_overwriting(step.kind, step.words, adjoints))
    adjoints.clear(needed)
    return tape.with_instructions(steps), np.array(sorted(adjoints.cleared), np.int64)


class _Adjoints:
    """Which adjoints hold something, at one moment of the reverse sweep."""

    def __init__(self, ready: Iterable[int]) -> None:
        self.written, self.cleared = set(ready), set[int]()

    def clear(self, slots: Iterable[int]) -> None:
        """They are about to be read or added to."""
        self.cleared |= self.overwrite(slots)

    def overwrite(self, slots: Iterable[int]) -> frozenset[int]:
        """Returns those of them that held nothing yet."""
        self.written |= (fresh := frozenset(slots) - self.written)
        return fresh


def _overwriting(kind: Kind, words: tuple[int, ...], adjoints: _Adjoints) -> Kind:
    if isinstance(kind, Apply):
        out, *operands = words
        # In x * x, the second share would overwrite the first.
        adjoints.clear([out, *[x for x in operands if operands.count(x) > 1]])
        fresh = adjoints.overwrite(operands)
        return replace(kind, overwrites=tuple(x in fresh for x in operands))
    if isinstance(kind, Unrolled):
        adjoints.clear(kind.exposed)
        outs = {step.words[0] for step in kind.steps}
        reads = {x for step in kind.steps if step.varies for x in step.words[1:]}
        return replace(kind, overwrites=adjoints.overwrite(reads - outs - kind.inert))
    if isinstance(kind, Product):
        product = Product.Words(*words)
        adjoints.clear(range(product.out, product.out + kind.height))
        vector = range(product.vector, product.vector + kind.length * kind.vector_varies)
        if adjoints.written.isdisjoint(vector):
            return replace(kind, overwrites=bool(adjoints.overwrite(vector)))
        adjoints.clear(vector)
    if isinstance(kind, Take):
        take = Take.Words(*words)
        own = 0 if kind.is_shared else take.step * take.length
        adjoints.clear([take.out, *range(take.table, take.table + own, take.step)])
    return kind
