"""The pass that hands stretches of a tape to LLVM whole. It pays only for what is small and hot."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from autograd_mini.jit.tape.instructions import Apply, Kind, Sweep, Tape, Unrolled

MOST_INLINED = 600
MOST_UNROLLED = 8000
_STRETCH = 300  # LLVM's time grows faster than a function's length.


def unrolled(tape: Tape, *, stores_all: bool) -> Tape:
    """With `stores_all`, every result is kept for a reverse sweep."""
    steps = list(tape)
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
        kind = Unrolled(tuple(stretch), known, exposed, stores_all)
        new.append((kind, (), any(varies for _, _, varies in stretch)))
        stretch.clear()

    for kind, words, varies in steps:
        if len(stretch) == _STRETCH or not isinstance(kind, Apply):
            close()
        moved_to.append(len(new))
        if isinstance(kind, Sweep):
            words = (words[0], moved_to[words[1]], *words[2:])
        (stretch if isinstance(kind, Apply) else new).append((kind, words, varies))
    close()

    known: dict[Kind, int] = {}
    codes = np.array([known.setdefault(kind, len(known)) for kind, _, _ in new], np.int64)
    widths = np.array([len(words) for _, words, _ in new], np.int64)
    return replace(
        tape,
        kinds=list(known),
        codes=codes,
        starts=np.cumsum(widths) - widths,
        words=np.array([x for _, words, _ in new for x in words], np.int64),
        varies=np.array([varies for _, _, varies in new], bool),
    )
