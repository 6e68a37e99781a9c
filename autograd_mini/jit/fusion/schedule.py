"""Which statements share a nest, which nests share their tiles, and where on the tape those run."""

from collections import defaultdict
from dataclasses import dataclass, field

from autograd_mini.arrays.moves import Item
from autograd_mini.jit.fusion.stages import Stages
from autograd_mini.jit.fusion.statements import Layout, NestBody, Statement, statements_of
from autograd_mini.jit.tape.nests import Affine, Load, span

_MOST_STEPS, _MOST_NESTS = 250, 24
_Reads = list[tuple[Layout, Affine]]


@dataclass(eq=False)
class Team:
    """Nests over the same rows. Each reads, of the others' arrays, only its own rows' part."""

    rows: int
    when: tuple[int, int]
    """The row of the listing at which it runs, and its turn there."""
    deadline: int
    """It must run before this row. That is 0 once another team depends on it."""
    bodies: list[NestBody] = field(default_factory=list)
    products: set[NestBody] = field(default_factory=set)


@dataclass
class _Written:
    team: Team
    body: NestBody
    row_stride: int | None
    """If each row's part of the array is whole once that row is done: the stride of those parts."""


def teams_of(stages: Stages) -> list[Team]:
    """In the order in which they run."""
    schedule = _Schedule(stages)
    for row in stages.fused:
        for statement in statements_of(stages, row) if row in stages.stored else ():
            schedule.add(statement)
    return sorted(schedule.teams, key=lambda team: team.when)


class _Schedule:
    def __init__(self, stages: Stages) -> None:
        self.stages, self.turn = stages, 0
        self.teams: list[Team] = []
        self.written: dict[int, _Written] = {}
        self.readers: defaultdict[int, list[Team]] = defaultdict(list)

    def add(self, statement: Statement) -> None:
        stages, row = self.stages, statement.row
        alone = statement.add_to(NestBody(stages, statement.counts))
        arrays = list(alone.arrays)
        reads = [(arrays[step.array], step.at) for step in alone.steps if isinstance(step, Load)]
        earlier = {self.written[x.row].team for x in arrays if x.row in self.written}
        team = self._team_for(statement, alone, reads, earlier)
        if body := self._body_in(team, statement, reads):
            statement.add_to(body)
        else:
            team.bodies.append(body := alone)
            team.products.update([body] * stages.is_matrix_product(row))
        for other in earlier - {team}:
            other.deadline = 0
        for layout, _ in reads:
            self.readers[layout.row] += [team] * (self.readers[layout.row][-1:] != [team])
        team.deadline = min(team.deadline, stages.deadlines.get(row, team.deadline))
        at = alone.stores[0].at
        stride = at.factor(0) if statement.is_whole and not at.positions else 0
        self.written[row] = _Written(team, body, stride or None)

    def _team_for(
        self, statement: Statement, alone: NestBody, reads: _Reads, earlier: set[Team]
    ) -> Team:
        """The latest that it can join, of those that write or read its arrays; or a new one."""
        self.turn += 1
        row, large = statement.row, [x.row for x, _ in reads if self.stages.size(x.row) > 1]
        fellows = {team for x in large for team in self.readers[x][-2:]}
        ready = max([self._when(x.row) for x, _ in reads], default=(0, 0))
        for team in sorted(earlier | fellows, key=lambda team: team.when, reverse=True):
            fits = team.rows == statement.counts[0] and len(team.bodies) < _MOST_NESTS
            is_in_time = ready <= team.when or row < team.deadline
            if (
                fits
                and is_in_time
                and row not in self.written
                and self._keeps_to_its_rows(team, alone, reads)
            ):
                team.when = team.when if ready <= team.when else (row, self.turn)
                return team
        self.teams.append(
            Team(statement.counts[0], (row, self.turn), len(self.stages.listing.nodes))
        )
        return self.teams[-1]

    def _keeps_to_its_rows(self, team: Team, body: NestBody, reads: _Reads) -> bool:
        found = [(at, self.written.get(layout.row)) for layout, at in reads]
        return all(_is_own_row(body, at, x.row_stride) for at, x in found if x and x.team is team)

    def _when(self, row: int) -> tuple[int, int]:
        """From when on its numbers are there."""
        listing = self.stages.listing
        if row in self.written:
            return self.written[row].team.when
        if not listing.is_computed[row]:
            return 0, 0
        if isinstance(listing.op(row), Item) and listing.first[row] not in self.stages.fused:
            return self._when(int(listing.first[row]))
        return row + 1, 0

    def _body_in(self, team: Team, statement: Statement, reads: _Reads) -> NestBody | None:
        """The last nest of these same loops, if all that the statement reads is known there."""
        alike = [x for x in team.bodies if x.counts == statement.counts and x not in team.products]
        if not alike or self.stages.is_matrix_product(statement.row):
            return None
        body = alike[-1]
        later = team.bodies[team.bodies.index(body) :]
        for layout, at in reads:
            written = self.written.get(layout.row)
            if written and written.body in later and (body.arrays.get(layout), at) not in body.held:
                return None
        return body if len(body.steps) <= _MOST_STEPS else None


def _is_own_row(body: NestBody, at: Affine, stride: int | None) -> bool:
    """Whether a load reads only what the writer's row of the same number stored."""
    if stride is None or at.factor(0) != stride:
        return False
    block = stride * body.counts[0]  # Longer strides belong to axes outside the rows.
    inner = Affine(at.constant % block, tuple((x, k) for x, k in at.terms if x and k % block))
    low, high = span(inner, body.counts, body.steps)
    return low >= 0 and high < stride
