"""A tape, and the kinds of instruction on it.

An instruction is a kind and a few *words*, most of which are *slots*: positions in the array of
floats that the tape works on. A kind holds what its code is specialised for, so equal kinds share
their code, in every tape of the process.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from autograd_mini.engine.op import Op


@dataclass(frozen=True)
class Kind:
    has_reverse: ClassVar[bool] = False
    width: ClassVar[int]
    """The count of its words."""

    def __str__(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True)
class Apply(Kind):
    """(out, *operands): an op of the table. A power may have its exponent built in."""

    op: Op
    arity: int
    exponent: float | None = None
    text: str = ""
    overwrites: tuple[bool, ...] = ()
    """For each operand, whether its adjoint is set in reverse, and not added to."""
    has_reverse = True

    @property
    def width(self) -> int:  # type: ignore[override]
        return 1 + self.arity

    def __str__(self) -> str:
        return self.op.name + ("" if self.exponent is None else f"[{self.exponent:g}]")


@dataclass(frozen=True)
class Unrolled(Kind):
    """(): a stretch of `Apply`s, compiled as one function that keeps its numbers in registers."""

    steps: tuple[tuple[Apply, tuple[int, ...], bool], ...]
    """Each with its words, and whether a gradient can flow through it."""
    constants: tuple[tuple[int, str], ...]
    exposed: frozenset[int]
    """The slots that other instructions read."""
    inert: frozenset[int]
    """Those that it reads, and that no gradient flows to."""
    stores_all: bool
    overwrites: frozenset[int] = frozenset()
    has_reverse, width = True, 0


@dataclass(frozen=True)
class Product(Kind):
    """(out, vector, matrix, bias): dots that share a vector.

    Entry (i, k) is at matrix + i·down + k·across, and bias i at bias + i·bias_step.
    """

    height: int
    length: int
    down: int
    across: int
    bias_step: int | None
    vector_varies: bool
    matrix_varies: bool
    is_on_a_branch: bool = False
    """Whether some lanes may not use it. Then its vector is a copy of its own, to scribble on."""
    overwrites: bool = False
    has_reverse, width = True, 4

    def __str__(self) -> str:
        return f"product[{self.height}×{self.length}]"


@dataclass(frozen=True)
class Take(Kind):
    """(out, index, table, step, count): an entry of a table. The index is clamped to it."""

    is_shared: bool
    is_referenced: bool = False
    """Whether `table` is the slot of a reference to it."""
    has_reverse, width = True, 5


@dataclass(frozen=True)
class Refer(Kind):
    """(out, table): a *reference*, which a loop is given so that it need not copy the table.

    Its slots hold the address of the table's numbers, that of their adjoints, and their lanes.
    """

    is_shared: bool
    size: ClassVar[int] = 3
    width = 2


@dataclass(frozen=True)
class Guard(Kind):
    """(x, expected): the tape stops here unless they are equal."""

    is_exact: bool
    width = 2


@dataclass(frozen=True)
class Sweep(Kind):
    """(root, first instruction, three ranges of adjoints to clear): the instructions from the
    first to here now run in reverse."""

    width = 8


@dataclass(frozen=True)
class Adjoint(Kind):
    """(out, base, slot, count): base plus the slot's adjoint, for `count` slots in a row."""

    width = 4


@dataclass(frozen=True)
class Transfer(Kind):
    """(slot, address, count): a copy from or to memory outside the tape."""

    is_inward: bool
    width = 3


@dataclass(frozen=True)
class Update(Kind):
    """(out, shared, *columns): a rule, applied to each of `count` rows."""

    rule: Callable[..., Sequence[Any]]
    shared: int
    columns: int
    count: int

    @property
    def width(self) -> int:  # type: ignore[override]
        return 2 + self.columns


@dataclass(frozen=True)
class Repeat(Kind):
    """(out, count, whether to stack y, scratch, enabled, *state, *runs, *free, *references).

    A loop. A run is three words, as in `nodes.Run`; one that is `referenced` counts its offset from
    the next of the references. Steps are taken one after another, unless `is_parallel`: then rows
    lie side by side in SIMD lanes, and there is no state.
    """

    digest: bytes
    is_parallel: bool
    body: Body = field(compare=False)
    referenced: tuple[bool, ...] = ()
    has_reverse = True

    @property
    def width(self) -> int:  # type: ignore[override]
        body = self.body
        return 5 + body.states + 3 * len(body.widths) + len(body.free_sizes) + sum(self.referenced)

    def __str__(self) -> str:
        return "while" if self.body.is_while else "map" if self.is_parallel else "scan"


@dataclass(eq=False)
class Tape:
    size: int
    """The count of its slots."""
    kinds: list[Kind]
    codes: Any
    """For each instruction, the position of its kind."""
    starts: Any
    """For each instruction, the position of its first word."""
    words: Any
    varies: Any
    """For each instruction, whether a gradient can flow through it."""
    constants: tuple[Any, Any]
    """Slots, and the numbers that they start with."""
    exposed: set[int]
    """The slots that something other than an `Apply` reads."""
    inert: Any
    """Slots that no gradient flows to."""

    def with_steps(self, steps: Sequence[tuple[Kind, tuple[int, ...], bool]]) -> Tape:
        known: dict[Kind, int] = {}
        codes = np.array([known.setdefault(kind, len(known)) for kind, _, _ in steps], np.int64)
        widths = np.array([len(words) for _, words, _ in steps], np.int64)
        return replace(
            self,
            kinds=list(known),
            codes=codes,
            starts=np.cumsum(widths) - widths,
            words=np.array([x for _, words, _ in steps for x in words], np.int64),
            varies=np.array([varies for _, _, varies in steps], bool),
        )

    def __iter__(self) -> Iterator[tuple[Kind, tuple[int, ...], bool]]:
        words = self.words.tolist()
        columns = self.codes.tolist(), self.starts.tolist(), self.varies.tolist()
        for code, start, varies in zip(*columns, strict=True):
            kind = self.kinds[code]
            yield kind, tuple(words[start : start + kind.width]), varies

    def __len__(self) -> int:
        return len(self.codes)

    def __str__(self) -> str:
        numbers = dict(zip(*(part.tolist() for part in self.constants), strict=True))

        def named(slots: Sequence[int]) -> str:
            return " ".join(f"{numbers[x]:g}" if x in numbers else f"%{x}" for x in slots)

        lines = []
        for kind, words, _ in self:
            if isinstance(kind, Guard | Sweep):
                lines.append(f"{kind} {named(words[: 2 if isinstance(kind, Guard) else 1])}")
            elif isinstance(kind, Unrolled):
                lines.append(f"{kind}[{len(kind.steps)}]")
            else:
                shown = {Repeat: 1, Take: 3, Adjoint: 3}.get(type(kind), len(words))
                lines.append(f"%{words[0]} = {kind} {named(words[1:shown])}".rstrip())
            if isinstance(kind, Repeat):
                lines += [f"    {line}" for line in str(kind.body.tape).splitlines()]
        return "\n".join(lines)


@dataclass(eq=False)
class Body:
    """A loop's body as a tape. Its slots are: the free numbers, the bound ones from `bound`, its
    own, and from `outputs` its results. Then come a total for each number of y, and room for the
    state's adjoints.

    The free numbers of a parallel body are the same for all rows, so they live in a *shared* array
    apart. It has slots only for those in `spread`, which are copied to every lane.
    """

    tape: Tape
    free_sizes: tuple[int, ...]
    free_blocks: int
    spread: Any
    cleared: Any
    """The slots whose adjoints must be cleared before each reverse sweep; None for all."""
    bound: int
    outputs: int
    states: int
    widths: tuple[int, ...]
    runs_vary: tuple[bool, ...]
    ys: int
    is_while: bool
    is_inline: bool
    """Whether it is small and simple enough to live in registers."""
    cost: int
    """Roughly, the operations of a step."""

    @property
    def totals(self) -> int:
        return self.tape.size

    @property
    def size(self) -> int:
        return self.totals + self.ys + self.states
