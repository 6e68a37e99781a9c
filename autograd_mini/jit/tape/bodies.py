"""From the tape of a loop's body to a `Body`: how it is to run, and what a step costs."""

from collections.abc import Sequence

from autograd_mini.engine import graph
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit import nodes
from autograd_mini.jit.llvm.symbols import QUICK
from autograd_mini.jit.tape.clearing import overwriting
from autograd_mini.jit.tape.instructions import Apply, Body, Kind, Product, Refer, Repeat, Tape
from autograd_mini.jit.tape.slots import Placement, Setting
from autograd_mini.jit.tape.unrolling import MOST_INLINED, unrolled

MAX_BODY_SLOTS = 4_000_000
_LONGEST_RUN = 32  # Arithmetic on longer arrays is a loop already, and would keep LLVM for seconds.


def body_from(
    loop: nodes.Loop,
    tape: Tape,
    placement: Placement,
    setting: Setting,
    outputs: int,
    is_parallel: bool,
) -> Body:
    """`outputs` is the first slot of its results."""
    if tape.size > MAX_BODY_SLOTS:
        raise TraceError(f"a loop's body holds more than {MAX_BODY_SLOTS:,} numbers")
    cost = sum(_cost(kind, words) for kind, words, _ in tape)
    blocks = [
        Refer.size if row in setting.referenced else nodes.size(block)
        for row, block in enumerate(loop.free_blocks)
    ]
    bound, cleared = int(placement.slots[len(loop.free)]), None
    is_simple = not blocks and all(isinstance(kind, Apply) for kind in tape.kinds)
    is_inline = is_simple and max(len(tape.words) // 3, bound + len(loop.bound)) <= MOST_INLINED
    if setting.has_lanes and any(isinstance(kind, Product) for kind in tape.kinds):
        tape = unrolled(tape, most=150, longest_run=20)  # Beside a product, little is worth LLVM.
    elif not is_inline:
        tape = unrolled(tape, longest_run=_LONGEST_RUN)
    if is_parallel and not is_inline and not any(isinstance(kind, Repeat) for kind in tape.kinds):
        ready = [*range(bound), *range(outputs, tape.size)]
        needed = [bound + i for i, x in enumerate(loop.bound) if graph.varies(x)]
        tape, cleared = overwriting(tape, ready, needed)
    return Body(
        tape=tape,
        free_sizes=(*blocks, *[1] * (len(loop.free) - len(blocks))),
        free_blocks=len(blocks),
        spread=placement.spread,
        cleared=cleared,
        bound=bound,
        outputs=outputs,
        states=loop.states,
        widths=loop.widths,
        runs_vary=loop.runs_vary,
        ys=sum(loop.groups),
        is_while=loop.is_while,
        is_inline=is_inline,
        cost=cost,
    )


def _cost(kind: Kind, words: Sequence[int]) -> int:
    if isinstance(kind, Product):
        return kind.height * kind.length // 2
    if isinstance(kind, Repeat):
        steps = 10 if kind.body.is_while else Repeat.Words(*words[: kind.body.state_words]).steps
        return kind.body.cost * steps + sum(kind.body.free_sizes)
    return max(1, len(words) - 2) * (8 if is_slow(kind) else 1)


def is_slow(kind: Kind) -> bool:
    """Whether it is a long chain of arithmetic, as `exp` is."""
    return isinstance(kind, Apply) and kind.exponent is None and kind.op.name not in QUICK
