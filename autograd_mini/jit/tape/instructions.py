"""A tape, and the kinds of instruction on it.

An instruction is a kind and a few *words*, most of which are *slots*: positions in the array of
floats that the tape works on. A kind holds what its code is specialised for, so equal kinds share
their code, in every tape of the process.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from autograd_mini.arrays.flows import Primitive
from autograd_mini.engine.op import Op
from autograd_mini.engine.structure import Shape
from autograd_mini.jit.nodes import Floats, Run
from autograd_mini.jit.tape.listing import Ints, Mask

Word = TypeVar("Word")
"""An int on a tape; a register in the code that reads it."""


@dataclass(frozen=True)
class Kind:
    has_reverse: ClassVar[bool] = False
    has_out: ClassVar[bool] = True
    """Whether its first word is the slot of its result."""
    Words: ClassVar[Any]
    """The named tuple of its words."""

    @property
    def width(self) -> int:
        """The count of its words."""
        return len(self.Words._fields)

    @property
    def is_apart(self) -> bool:
        """Whether Python starts it, and not the interpreter."""
        return False

    def __str__(self) -> str:
        return type(self).__name__.lower()


class Instruction(NamedTuple):
    kind: Kind
    words: tuple[int, ...]
    varies: bool
    """Whether a gradient can flow through it."""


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
    def width(self) -> int:
        return 1 + self.arity

    def __str__(self) -> str:
        return self.op.name + ("" if self.exponent is None else f"[{self.exponent:g}]")


@dataclass(frozen=True)
class Unrolled(Kind):
    """(): a stretch of `Apply`s, compiled as one function that keeps its numbers in registers."""

    steps: tuple[Instruction, ...]
    constants: tuple[tuple[int, str], ...]
    exposed: frozenset[int]
    """The slots that other instructions read."""
    inert: frozenset[int]
    """Those that it reads, and that no gradient flows to."""
    stores_all: bool
    overwrites: frozenset[int] = frozenset()
    has_reverse = True

    @property
    def width(self) -> int:
        return 0


@dataclass(frozen=True)
class Product(Kind):
    """Dots that share a vector.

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
    rectifies: bool = False
    """Whether it stores the relu of each result. The product that reads those reverses that."""
    has_rectified_vector: bool = False
    overwrites: bool = False
    table_pitch: int = 0
    """If not 0, `vector` is a column of the context's table of panels, which is so wide."""
    has_reverse = True

    class Words(NamedTuple, Generic[Word]):
        out: Word
        vector: Word
        matrix: Word
        bias: Word

    def __str__(self) -> str:
        return f"product[{self.height}×{self.length}{', relu' * self.rectifies}]"


@dataclass(frozen=True)
class Take(Kind):
    """An entry of a table. The position is clamped to it."""

    is_shared: bool
    is_referenced: bool = False
    """Whether `table` is the slot of a reference to it."""
    has_reverse = True

    class Words(NamedTuple, Generic[Word]):
        out: Word
        position: Word
        table: Word
        step: Word
        length: Word


@dataclass(frozen=True)
class Refer(Kind):
    """A *reference*, which a loop is given so that it need not copy the table.

    Its slots hold the address of the table's numbers, that of their adjoints, and their lanes.
    """

    is_shared: bool
    size: ClassVar[int] = 3

    class Words(NamedTuple, Generic[Word]):
        out: Word
        table: Word


@dataclass(frozen=True)
class Guard(Kind):
    """The tape stops here unless the two are equal."""

    is_exact: bool

    class Words(NamedTuple, Generic[Word]):
        found: Word
        expected: Word


@dataclass(frozen=True)
class Sweep(Kind):
    """The instructions from the `first` to here now run in reverse.

    Three ranges of adjoints are cleared for that: of what those instructions compute, of their
    inputs, and of the slots that they added for themselves.
    """

    class Words(NamedTuple, Generic[Word]):
        first: Word
        root: Word
        computed: Word
        computed_end: Word
        inputs: Word
        inputs_end: Word
        added: Word
        added_end: Word


@dataclass(frozen=True)
class Adjoint(Kind):
    """out = base + the slot's adjoint, for `length` slots in a row."""

    has_bases: bool = True
    """If not, the base is 0."""

    class Words(NamedTuple, Generic[Word]):
        out: Word
        base: Word
        slot: Word
        length: Word


@dataclass(frozen=True)
class Transfer(Kind):
    """A copy from or to memory outside the tape."""

    is_inward: bool

    class Words(NamedTuple, Generic[Word]):
        slot: Word
        address: Word
        length: Word


@dataclass(frozen=True)
class Update(Kind):
    """(out, shared, *columns): a rule, applied to each of `count` rows."""

    rule: Callable[..., Sequence[object]]
    shared: int
    columns: int
    count: int
    referenced: frozenset[int]
    """The words that are slots of a column's address, as it lies outside the tape."""

    @property
    def width(self) -> int:
        return 2 + self.columns


@dataclass(frozen=True)
class CallOut(Kind):
    """(out, *inputs): an operation on arrays that Python runs. The shapes are in that order too."""

    op: Primitive
    shapes: tuple[Shape, ...]
    wanted: tuple[bool, ...]
    has_reverse = True

    @property
    def width(self) -> int:
        return len(self.shapes)

    @property
    def is_apart(self) -> bool:
        return True

    def __str__(self) -> str:
        return f"call[{self.op.name}]"


@dataclass(frozen=True)
class Repeat(Kind):
    """A loop. After its `Words` come those of its state, runs, free numbers and references.

    A run is a `nodes.Run`; one that is `referenced` counts its offset from the next of the
    references. Steps are taken one after another, unless `is_parallel`: then rows lie side by side
    in SIMD lanes, and there is no state.
    """

    digest: bytes
    is_parallel: bool
    body: Body = field(compare=False)
    referenced: tuple[bool, ...] = ()
    strides: tuple[tuple[int, int | None], ...] = ()
    """If it is parallel, those of each run, which its code has built in."""
    has_reverse = True

    class Words(NamedTuple, Generic[Word]):
        out: Word
        steps: Word
        is_stacked: Word
        """Whether each y is kept, and not only their total."""
        scratch: Word
        """The slots of its body."""
        enabled: Word

    @property
    def width(self) -> int:
        return self.body.reference_words + sum(self.referenced)

    @property
    def is_apart(self) -> bool:
        return self.is_parallel

    def __str__(self) -> str:
        return "while" if self.body.is_while else "map" if self.is_parallel else "scan"


class Constants(NamedTuple):
    slots: Ints
    numbers: Floats

    def by_slot(self) -> dict[int, float]:
        return dict(zip(self.slots.tolist(), self.numbers.tolist(), strict=True))


@dataclass(eq=False)
class Tape:
    size: int
    """The count of its slots."""
    kinds: list[Kind]
    codes: Ints
    """For each instruction, the position of its kind."""
    starts: Ints
    """For each instruction, the position of its first word."""
    words: Ints
    varies: Mask
    """For each instruction, whether a gradient can flow through it."""
    constants: Constants
    blocks: dict[int, Floats]
    """The constant arrays, by their first slots."""
    exposed: set[int]
    """The slots that something other than an `Apply` reads."""
    inert: Ints
    """Slots that no gradient flows to."""
    references: dict[int, Floats] = field(default_factory=dict)
    """The constant arrays whose addresses these slots hold."""

    @classmethod
    def of(cls, steps: Sequence[Instruction]) -> Tape:
        """One that works on another tape's slots."""
        none = np.zeros(0, np.int64)
        empty = cls(
            0, [], none, none, none, none > 0, Constants(none, np.zeros(0)), {}, set(), none
        )
        return empty.with_instructions(steps)

    def with_instructions(self, steps: Sequence[Instruction]) -> Tape:
        known: dict[Kind, int] = {}
        codes = np.array([known.setdefault(step.kind, len(known)) for step in steps], np.int64)
        widths = np.array([len(step.words) for step in steps], np.int64)
        return replace(
            self,
            kinds=list(known),
            codes=codes,
            starts=np.cumsum(widths) - widths,
            words=np.array([word for step in steps for word in step.words], np.int64),
            varies=np.array([step.varies for step in steps], bool),
        )

    def __iter__(self) -> Iterator[Instruction]:
        words, widths = self.words.tolist(), [kind.width for kind in self.kinds]
        columns = self.codes.tolist(), self.starts.tolist(), self.varies.tolist()
        for code, start, varies in zip(*columns, strict=True):
            yield Instruction(self.kinds[code], tuple(words[start : start + widths[code]]), varies)

    def __len__(self) -> int:
        return len(self.codes)

    def __str__(self) -> str:
        numbers = self.constants.by_slot()

        def named(slots: Sequence[int]) -> str:
            return " ".join(f"{numbers[x]:g}" if x in numbers else f"%{x}" for x in slots)

        lines = []
        for kind, words, _ in self:
            if isinstance(kind, Guard):
                lines.append(f"{kind} {named(words)}")
            elif isinstance(kind, Sweep):
                lines.append(f"{kind} {named([Sweep.Words(*words).root])}")
            elif isinstance(kind, Unrolled):
                lines.append(f"{kind}[{len(kind.steps)}]")
            elif not kind.has_out:
                lines.append(str(kind))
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
    spread: Ints
    cleared: Ints | None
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
    table_pitch: int = 0
    """If not 0, the first run of its rows lies in panels so wide, where its products read it."""

    @property
    def totals(self) -> int:
        return self.tape.size

    @property
    def size(self) -> int:
        return self.totals + self.ys + self.states

    # Where each part of a `Repeat`'s words begins.
    state_words = len(Repeat.Words._fields)

    @property
    def run_words(self) -> int:
        return self.state_words + self.states

    @property
    def free_words(self) -> int:
        return self.run_words + len(Run._fields) * len(self.widths)

    @property
    def reference_words(self) -> int:
        return self.free_words + len(self.free_sizes)
