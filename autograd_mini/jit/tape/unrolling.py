"""The pass that hands stretches of a tape to LLVM whole. It pays only for what is small and hot."""

from collections import Counter
from itertools import compress, groupby
from typing import Any

from autograd_mini.jit.tape.instructions import Apply, Kind, Sweep, Tape, Unrolled

MOST_INLINED = 600
MOST_UNROLLED = 8000
_STRETCH = 300  # LLVM's time grows faster than a function's length.


def unrolled(tape: Tape, *, most: int = MOST_UNROLLED, longest_run: int = MOST_UNROLLED) -> Tape:
    """The same tape if it has more than `most` operations to unroll. A run of like instructions
    longer than `longest_run` is left to their handler's own loop."""
    steps, stores_all = list(tape), bool(tape.varies.any())
    runs = [(kind, len(list(run))) for kind, run in groupby(kind for kind, _, _ in steps)]
    is_unrolled = [
        isinstance(kind, Apply) and n <= longest_run for kind, n in runs for _ in range(n)
    ]
    if sum(len(step[1]) for step in compress(steps, is_unrolled)) > 3 * most:
        return tape
    inert = set(tape.inert.tolist())
    reads = Counter(x for kind, words, _ in steps if isinstance(kind, Apply) for x in words[1:])
    constants = dict(zip(*(part.tolist() for part in tape.constants), strict=True))
    new: list[tuple[Kind, tuple[int, ...], bool]] = []
    stretch: list[Any] = []
    moved_to = []

    def close() -> None:
        if not stretch:
            return
        own = Counter(x for _, words, _ in stretch for x in words[1:])
        outs = [words[0] for _, words, _ in stretch]
        exposed = frozenset(x for x in outs if x in tape.exposed or own[x] < reads[x])
        known = tuple((x, constants[x].hex()) for x in own if x in constants)
        kind = Unrolled(tuple(stretch), known, exposed, frozenset(inert & own.keys()), stores_all)
        new.append((kind, (), any(varies for _, _, varies in stretch)))
        stretch.clear()

    for (kind, words, varies), joins in zip(steps, is_unrolled, strict=True):
        if len(stretch) == _STRETCH or not joins:
            close()
        moved_to.append(len(new))
        if isinstance(kind, Sweep):
            words = (words[0], moved_to[words[1]], *words[2:])
        (stretch if joins else new).append((kind, words, varies))
    close()
    return tape.with_steps(new)
