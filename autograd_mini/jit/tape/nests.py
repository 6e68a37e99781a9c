"""The instructions that work on large arrays: `Nest`, and `Tiled` around several of those."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, starmap
from typing import NamedTuple

from autograd_mini.engine.op import Op
from autograd_mini.jit.tape.instructions import Apply, Kind, Tape


class Affine(NamedTuple):
    """A whole number: the constant, plus each variable times its factor.

    A variable d ≥ 0 is the counter of loop d. One below 0 is the `Position` at step ~d.
    """

    constant: int = 0
    terms: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, variable: int) -> "Affine":
        return cls(0, ((variable, 1),))

    def plus(self, other: "Affine", times: int = 1) -> "Affine":
        terms = dict(self.terms)
        for variable, factor in other.terms:
            terms[variable] = terms.get(variable, 0) + times * factor
        kept = sorted(pair for pair in terms.items() if pair[1])
        return Affine(self.constant + times * other.constant, tuple(kept))

    def factor(self, variable: int) -> int:
        return dict(self.terms).get(variable, 0)

    @property
    def positions(self) -> list[int]:
        """The steps that it depends on."""
        return [~variable for variable, _ in self.terms if variable < 0]


# The steps of a nest's body. Each has a number for a result, and refers to earlier ones by place.
class Load(NamedTuple):
    array: int
    at: Affine
    bounds: tuple[int, int] | None = None
    """The first and last positions that exist, if it may be asked for others."""


class Position(NamedTuple):
    """A step's number as an index. It is kept below `length`, whatever that number is."""

    operands: tuple[int]
    length: int


class Within(NamedTuple):
    """The first operand where 0 ≤ at < length, and elsewhere the second."""

    operands: tuple[int, int]
    at: Affine
    length: int


class Compute(NamedTuple):
    operands: tuple[int, ...]
    kind: Apply


class Literal(NamedTuple):
    text: str
    """As float.hex gives it, since -0.0 equals 0.0."""


Step = Load | Position | Within | Compute | Literal


class Store(NamedTuple):
    array: int
    at: Affine
    step: int
    fold: Op | None = None
    """How it is combined with the others that go to the same place."""
    size: int = 0
    """That of the array, if the fold starts afresh, and not from what the array holds."""
    apart: int = 0
    """If each chunk has its own copy of the array: how far apart those lie."""


class Turns(NamedTuple):
    """One loop."""

    total: int
    block: int
    """How many of them are written out side by side."""


@dataclass(frozen=True)
class Nest(Kind):
    """(slot, offset) for each array: loops around steps and stores. The outermost comes first."""

    loops: tuple[Turns, ...]
    vector: int
    """The loop whose turns lie in lanes."""
    lanes: int
    steps: tuple[Step, ...]
    stores: tuple[Store, ...]
    referenced: tuple[bool, ...]
    """For each array, whether its slot holds its address."""
    tiled: int | None = None
    """The loop that takes only the turns of the present tile's rows, `scale` for each."""
    scale: int = 1
    has_out = False

    @property
    def width(self) -> int:
        return 2 * len(self.referenced)

    def __str__(self) -> str:
        names = [step.kind.op.name for step in self.steps if isinstance(step, Compute)]
        names += [f"fold {store.fold.name}" for store in self.stores if store.fold]
        sizes = "×".join(str(loop.total) for loop in self.loops)
        return f"nest[{sizes}: {', '.join(dict.fromkeys(names)) or 'copy'}]"


class Partial(NamedTuple):
    """An array that each chunk has its own copy of, and the slots that they are folded into."""

    fold: Op
    copies: int
    apart: int
    out: int
    is_referenced: bool
    size: int


@dataclass(frozen=True, eq=False)
class Tiled(Kind):
    """(): nests over the same rows. They take turns on a few rows, which so stay in the cache.

    The rows are cut into chunks for threads. The cuts do not depend on the count of threads.
    """

    nests: Tape = field(repr=False)
    rows: int
    tile: int
    chunk: int
    partials: Sequence[Partial]
    has_out = False
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def width(self) -> int:
        return 0

    @property
    def is_apart(self) -> bool:
        return self.chunk < self.rows

    def __str__(self) -> str:
        inner = "".join(f"\n    {line}" for line in str(self.nests).splitlines())
        return f"tiles[{self.tile} of {self.rows}]{inner}"


def span(at: Affine, counts: Sequence[int], steps: Sequence[Step]) -> tuple[int, int]:
    """The least and the most that it can be."""
    low = high = at.constant
    for variable, factor in at.terms:
        length = counts[variable] if variable >= 0 else steps[~variable].length  # type: ignore[union-attr]
        low, high = low + min(0, factor * (length - 1)), high + max(0, factor * (length - 1))
    return low, high


def is_within(ends: tuple[int, int], length: int) -> bool | None:
    """For a position with this `span`: whether 0 ≤ it < length, or None if that varies."""
    low, high = ends
    if high < 0 or low >= length:
        return False
    return True if low >= 0 and high < length else None


def interior(steps: Sequence[Step], loop: int, total: int) -> range:
    """The longest stretch of a loop in which no `Within` on its counter alone changes sides."""
    cuts = {0, total}
    for step in steps:
        if isinstance(step, Within) and [variable for variable, _ in step.at.terms] == [loop]:
            factor, ends = step.at.factor(loop), (-step.at.constant, step.length - step.at.constant)
            cuts.update(-(-end // factor) if factor > 0 else end // factor + 1 for end in ends)
    inside = sorted(cut for cut in cuts if 0 <= cut <= total)
    return max(starmap(range, pairwise(inside)), key=len)


def loops_of(steps: Sequence[Step]) -> list[frozenset[int]]:
    """For each step, the loops that its result depends on."""
    found: list[frozenset[int]] = []
    for step in steps:
        own = loops_in(step.at, found) if isinstance(step, Load | Within) else frozenset()
        found.append(own.union(*[found[i] for i in getattr(step, "operands", ())]))
    return found


def loops_in(at: Affine, of_steps: Sequence[frozenset[int]]) -> frozenset[int]:
    return frozenset[int]().union(*[{x} if x >= 0 else of_steps[~x] for x, _ in at.terms])
