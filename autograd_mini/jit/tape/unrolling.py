"""The pass that hands stretches of a tape to LLVM whole. It pays only for what is small and hot."""

from collections import Counter
from itertools import compress, groupby

from autograd_mini.jit.tape.instructions import Apply, Instruction, Sweep, Tape, Unrolled

MOST_INLINED = 600
MOST_UNROLLED = 8000
_STRETCH = 300  # LLVM's time grows faster than a function's length.


def unrolled(tape: Tape, *, most: int = MOST_UNROLLED, longest_run: int = MOST_UNROLLED) -> Tape:
    """The same tape if it has more than `most` operations to unroll. A run of like instructions
    longer than `longest_run` is left to their handler's own loop."""
    steps, stores_all = list(tape), bool(tape.varies.any())
    runs = [(kind, len(list(run))) for kind, run in groupby(step.kind for step in steps)]
    is_unrolled = [
        isinstance(kind, Apply) and n <= longest_run for kind, n in runs for _ in range(n)
    ]
    if sum(len(step.words) for step in compress(steps, is_unrolled)) > 3 * most:
        return tape
    inert, constants = set(tape.inert.tolist()), tape.constants.by_slot()
    reads = Counter(x for step in steps if isinstance(step.kind, Apply) for x in step.words[1:])
    new: list[Instruction] = []
    stretch: list[Instruction] = []
    moved_to = []

    def close() -> None:
        if not stretch:
            return
        own = Counter(x for step in stretch for x in step.words[1:])
        outs = [step.words[0] for step in stretch]
        exposed = frozenset(x for x in outs if x in tape.exposed or own[x] < reads[x])
        known = tuple((x, constants[x].hex()) for x in own if x in constants)
        kind = Unrolled(tuple(stretch), known, exposed, frozenset(inert & own.keys()), stores_all)
        new.append(Instruction(kind, (), any(step.varies for step in stretch)))
        stretch.clear()

    for step, joins in zip(steps, is_unrolled, strict=True):
        if len(stretch) == _STRETCH or not joins:
            close()
        moved_to.append(len(new))
        if isinstance(step.kind, Sweep):
            words = Sweep.Words(*step.words)
            step = step._replace(words=words._replace(first=moved_to[words.first]))
        (stretch if joins else new).append(step)
    close()
    return tape.with_instructions(new)
