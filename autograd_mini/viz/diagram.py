"""Cards and arrows: what every picture of a computation is made of."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.op import Op
from autograd_mini.viz import arrays, formulas
from autograd_mini.viz.formulas import DIGITS, Formula, summary

_CONDITIONS = {op.name for op in table.CONDITIONS}
Kind = Literal["input", "parameter", "op", "group", "rest"]


@dataclass(eq=False, slots=True)
class Call:
    """One run of a part of the program: an `ag.group` or a module, a layer, or a neuron."""

    role: Literal["group", "layer", "neuron"]
    kind: Hashable
    """Equal for the runs of one part, such as a layer's on each row."""
    name: str = ""
    step: int = 1
    """In a recurrence, one more than the step of the run that this one goes on from."""
    is_repeated: bool = False
    is_recurrent: bool = False
    follows: set[Call] = field(default_factory=set, repr=False)
    """The earlier steps that it reads. For attention, that is all of them."""
    health: str = ""
    """Of a neuron, over all its runs: "dead", "saturated" or nothing."""


@dataclass(eq=False)
class Block:
    """Leaves that belong together, such as a layer's weights."""

    name: str
    caption: str
    neurons: list[Call] = field(default_factory=list)
    """For a layer, the neuron that each line of the block belongs to."""


@dataclass(eq=False, slots=True)
class Arrow:
    """From a result back to one of its inputs."""

    source: Card
    slope: float | None
    """None between folded parts or arrays, where no one number says it."""
    taken: bool
    position: int | None = None
    edges: list[Edge] | None = None
    """Between folded parts, the arrows that this one stands for."""
    share: list[float] | None = None
    """From a node of arrays: what it adds to the source's gradients."""
    total: list[float] | None = None
    """The source's gradients once that is added, if the source is an array."""


class Claim(NamedTuple):
    """A number that a student's engine gave."""

    text: str
    is_right: bool | None


@dataclass(eq=False, slots=True)
class Card:
    name: str
    kind: Kind
    """A "group" is a folded part. The "rest" is all that lies beyond a part that was opened."""
    values: list[float]
    gradients: list[float]
    reached: bool
    node: Value | None = None
    op: Op | None = None
    operands: list[Card | float] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    caption: str = ""
    """What stands in place of the formula on a card that has none."""
    problem: str = ""
    """How a NaN or an infinity began here."""
    remarks: tuple[str, ...] = ()
    claims: tuple[Claim, Claim] | None = None
    """A student's value and gradient."""
    mark: str = ""
    """What singles it out, such as "your first wrong gradient"."""
    operand_digits: int = DIGITS
    value_digits: int = DIGITS
    calls: tuple[Call, ...] = ()
    """The parts of the program that made it, outermost first."""
    grid: arrays.Grid | None = None
    """If it is an array. Its values and gradients are then those that the grid digests."""
    cell: tuple[Block, int, int] | None = None
    pool: Hashable = None
    """Of a leaf: equal for those that come in together, such as a row's inputs."""
    is_data: bool = False
    """Whether it is a leaf that training leaves alone."""
    is_share: bool = False
    """Whether its gradients are only what an opened part gives it."""
    part: Hashable = None
    """If it is folded from calls, their kind."""
    members: tuple[Card, ...] = ()
    """In a folded diagram, the cards that this one stands for."""
    results: tuple[Card, ...] = ()
    """The members that other cards read. `values` and `gradients` are theirs."""

    def __repr__(self) -> str:
        return f"<card {self.name}>"  # The usual one would follow every path through the graph.

    @property
    def is_leaf(self) -> bool:
        return self.kind in ("input", "parameter")

    @property
    def is_plain_array(self) -> bool:
        """No gradient is computed for such data."""
        return self.is_data and self.grid is not None

    @property
    def is_weighted_sum(self) -> bool:
        """Whether it is the z of one of the library's neurons."""
        return self.op is table.dot and len(self.operands) % 2 == 1

    @property
    def is_condition(self) -> bool:
        return self.op is not None and self.op.name in _CONDITIONS

    def call(self, role: str) -> Call | None:
        return next((call for call in self.calls if call.role == role), None)

    def _operand_names(self) -> list[Formula]:
        names = [
            formulas.name(x.name)
            if isinstance(x, Card)
            else formulas.number(x, self.operand_digits)
            for x in self.operands
        ]
        if self.op is table.where and not isinstance(held := self.operands[0], Card):
            # Python has made a bool of the comparison, so only its outcome is known.
            names[0] = Formula("condition held" if held else "condition failed")
        return names

    def value_text(self) -> str:
        if self.is_condition and not self.grid:
            return "true" if self.values[0] else "false"
        return summary(self.values, self.value_digits)

    def formula(self) -> str:
        if self.op and self.node is not None and self.op.has_arrays:
            return arrays.written(self.node, self._operand_names()).text
        return formulas.written(self.op, self._operand_names()).text if self.op else self.name

    def title(self) -> str:
        return self.caption or " = ".join(dict.fromkeys([self.name, self.formula()]))

    def arithmetic(self) -> str:
        """Its formula with the numbers that it was given."""
        if self.op is None or self.node is None or self.op.has_arrays:
            return self.value_text()
        seen = graph.recorded(self.node)[:-1]
        return formulas.worked(self.op, seen, self.operand_digits).text

    def slope_formulas(self) -> list[Formula | None]:
        """For each arrow, its local derivative in the user's names."""
        if self.op is None or self.node is None:
            return [None] * len(self.arrows)
        op, seen = self.op, graph.recorded(self.node)
        if op.has_arrays:
            if not isinstance(op, Elementwise) or len({*self.node.inputs}) < len(self.node.inputs):
                return [None] * len(self.arrows)
            op, seen = op.op, (*[x if isinstance(x, float) else 1.0 for x in seen],)
        inputs = [
            Value(x) if isinstance(o, Card) else x
            for o, x in zip(self.operands, seen, strict=False)
        ]
        slopes = formulas.slopes(
            op, [*inputs, Value(seen[-1])], self._operand_names(), formulas.name(self.name)
        )
        return [None if a.position is None else slopes[a.position] for a in self.arrows]

    def edges(self, arrow: Arrow) -> list[Edge]:
        """The single edges behind one of its arrows."""
        return arrow.edges or [(self, arrow)]


Edge = tuple[Card, Arrow]
"""A result, and its arrow to an input."""


def is_live(edge: Edge) -> bool:
    return edge[0].reached and edge[1].taken


def carried(edge: Edge) -> float:
    """What a single edge adds to the gradient of its input."""
    user, arrow = edge
    if arrow.share is not None:  # For an array, this is the length of what it adds.
        return math.hypot(*arrow.share) if arrow.source.grid else arrow.share[0]
    return user.gradients[0] * (arrow.slope or 0.0) if is_live(edge) else 0.0


@dataclass(frozen=True)
class Diagram:
    cards: list[Card]
    """Inputs first; the root is last."""
    root_name: str
    notes: tuple[str, ...] = ()
    rows: dict[Card, int] = field(default_factory=dict)
    """Where the rows of a batch are folded together: each member's row, counted from 1."""
    worked_row: int | None = None
    """The row whose arithmetic is written out."""
    is_part: bool = False
    """Whether this is the inside of a folded card."""
    row: str = ""
    """Such as "row 1 of 100", if that is all that it shows."""

    @property
    def size(self) -> tuple[int, int]:
        return len(self.cards), sum(len(card.arrows) for card in self.cards)

    def derivative(self, by: Card, of: Card | None = None) -> str:
        names = self.root_name if of is None else of.name, by.name
        return "/".join(f"∂{formulas.name(name).within(formulas.ATOM)}" for name in names)
