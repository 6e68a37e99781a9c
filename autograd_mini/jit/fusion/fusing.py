"""`Fusion`: a listing's nests as instructions, and where their arrays lie."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from autograd_mini.engine import graph
from autograd_mini.jit import nodes
from autograd_mini.jit.fusion.loops import Draft
from autograd_mini.jit.fusion.schedule import Team, teams_of
from autograd_mini.jit.fusion.stages import Stages
from autograd_mini.jit.fusion.statements import Layout
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.nodes import Floats
from autograd_mini.jit.tape import nests
from autograd_mini.jit.tape.instructions import Instruction, Tape
from autograd_mini.jit.tape.listing import Listing, Mask
from autograd_mini.jit.tape.nests import Affine, Load, Nest, Partial, Store, Tiled
from autograd_mini.jit.tape.slots import WORTH_A_REFERENCE, Room

CACHED_FLOATS = 40_000
CHUNK_WORK = 1_200_000  # Less than this is done before another thread wakes.
_MOST_CHUNKS, _WORK_PER_PARTIAL = 16, 16
_TILE_STEPS = 48, 16  # The blocks of most loops divide these.
_MOST_DISTINCT = 150  # Each nest takes LLVM some milliseconds.


@dataclass
class _Launch:
    """A team, without what nothing needs."""

    rows: int
    drafts: list[Draft] = field(default_factory=list)
    tile: int | None = None
    chunks: int = 1
    partials: list[Partial] = field(default_factory=list)


class Fusion:
    """See `tape.slots.Fused` for its fields."""

    def __init__(self, listing: Listing, may_fuse: Mask, outside: Collection[int]) -> None:
        """`outside` are the arguments and results that may stay where the caller has them."""
        self._listing, self._lanes = listing, machine.host().lanes
        teams = teams_of(stages := Stages(listing, may_fuse))
        if len({(x.counts, len(x.steps)) for team in teams for x in team.bodies}) > _MOST_DISTINCT:
            stages, teams = Stages(listing, np.zeros_like(may_fuse)), []
        self._launches: defaultdict[int, list[_Launch]] = defaultdict(list)
        self._last_user: dict[Layout, _Launch] = {}
        self._prune(teams, set(stages.deadlines))
        parts = set(listing.computed(nodes.Part))
        constants = [row for row in listing.sizes if listing.is_constant[row]]
        self.absorbed = [row for row in stages.fused if row not in parts]
        self.unplaced = {row for row in (*self.absorbed, *constants) if row not in stages.deadlines}
        self.referenced = {row for row in outside if _only_nests_touch(stages, row, parts)}
        self.rows = list(self._launches)
        self._slots: dict[Layout, int] = {}
        self._spare: defaultdict[int, list[int]] = defaultdict(list)

    def instructions(self, row: int, room: Room) -> Iterator[Instruction]:
        for launch in self._launches[row]:
            tile, chunk = self._cuts(launch)
            launch.tile = tile if tile < launch.rows else None
            launch.chunks = math.ceil(launch.rows / chunk)
            found = [self._instruction(draft, launch, room) for draft in launch.drafts]
            if launch.tile:
                kind = Tiled(Tape.of(found), launch.rows, tile, chunk, launch.partials)
                found = [Instruction(kind, (), False)]
            yield from found
            for layout in dict.fromkeys(x for draft in launch.drafts for x in draft.arrays):
                is_own = layout.row in self.unplaced and self._listing.is_computed[layout.row]
                if is_own and self._last_user[layout] is launch:  # It is still in the cache.
                    self._spare[self._size(layout)].append(self._slots[layout])

    def _prune(self, teams: list[Team], needed: set[int]) -> None:
        for team in reversed(teams):
            launch = _Launch(team.rows)
            for body in reversed(team.bodies):
                if (draft := Draft.of(body, needed, body in team.products)).stores:
                    launch.drafts.insert(0, draft)
                    needed.update(layout.row for layout in draft.arrays)
                    for layout in draft.arrays:
                        self._last_user.setdefault(layout, launch)
            if launch.drafts:
                self._launches[team.when[0]].insert(0, launch)

    def _cuts(self, launch: _Launch) -> tuple[int, int]:
        """How many rows make a tile, and how many a chunk."""
        streamed, shared, rows = set(), 0, launch.rows
        for draft in launch.drafts:
            streamed |= {draft.arrays[x.array] for x in draft.accesses() if x.at.factor(0)}
            for store in filter(_is_shared, draft.stores):
                if not store.size:
                    return rows, rows
                shared += store.size
        floats = sum(map(self._size, streamed))
        work = sum(draft.work(self._lanes) for draft in launch.drafts) + floats / 2
        chunks = min(_MOST_CHUNKS, int(work / max(CHUNK_WORK, _WORK_PER_PARTIAL * shared)))
        chunk = rows / (1 << max(chunks, 1).bit_length() - 1)
        is_cached = len(launch.drafts) == 1 or floats < 2 * CACHED_FLOATS
        tiles = 1 if is_cached else math.ceil(chunk / rows * floats / max(CACHED_FLOATS, shared))
        step = next((step for step in _TILE_STEPS if rows >= 4 * step), 1)
        tile = math.ceil(chunk / tiles / step) * step
        return tile, math.ceil(chunk / tile) * tile

    def _instruction(self, draft: Draft, launch: _Launch, room: Room) -> Instruction:
        places = [self._place(layout, room) for layout in draft.arrays]
        for i, store in enumerate(draft.stores):
            if launch.chunks > 1 and store.fold and _is_shared(store):
                apart = nodes.pitch(store.size)
                copies = room.new(launch.chunks * apart)
                launch.partials.append(
                    Partial(store.fold, copies, apart, *places[store.array], store.size)
                )
                draft.stores[i], places[store.array] = store._replace(apart=apart), (copies, False)
        offsets = self._make_relative(draft)
        loops, vector, lanes, rows = draft.arranged(self._lanes, launch.tile)
        slots, referenced = zip(*places, strict=True)
        tiling = (rows, draft.scale) if launch.tile else ()
        kind = Nest(loops, vector, lanes, (*draft.steps,), (*draft.stores,), referenced, *tiling)
        words = [word for pair in zip(slots, offsets, strict=True) for word in pair]
        return Instruction(kind, tuple(words), False)

    def _make_relative(self, draft: Draft) -> list[int]:
        """Count each array's positions from one that is used, so that like nests are equal."""
        offsets = {access.array: access.at.constant for access in draft.accesses()}
        for i, step in enumerate(draft.steps):
            if isinstance(step, Load):
                low, high = nests.span(step.at, draft.counts, draft.steps)
                size, shift = self._size(draft.arrays[step.array]), -offsets[step.array]
                bounds = None if low >= 0 and high < size else (shift, shift + size - 1)
                draft.steps[i] = Load(step.array, step.at.plus(Affine(shift)), bounds)
        draft.stores = [x._replace(at=x.at.plus(Affine(-offsets[x.array]))) for x in draft.stores]
        return [offsets[i] for i in range(len(draft.arrays))]

    def _size(self, layout: Layout) -> int:
        return self._listing.sizes.get(layout.row, 1)

    def _place(self, layout: Layout, room: Room) -> tuple[int, bool]:
        """Its slot, and whether that holds its address."""
        row, size = layout.row, self._size(layout)
        if row not in self.unplaced:
            return room.read(row), row in self.referenced
        is_constant = bool(self._listing.is_constant[row])
        if layout not in self._slots and is_constant:
            self._slots[layout] = room.refer(
                _laid_out(graph.number(self._listing.nodes[row]), layout)
            )
        elif layout not in self._slots:
            self._slots[layout] = self._spare[size].pop() if self._spare[size] else room.new(size)
        return self._slots[layout], is_constant


def _only_nests_touch(stages: Stages, row: int, parts: set[int]) -> bool:
    listing = stages.listing
    if stages.size(row) < WORTH_A_REFERENCE:
        return False
    if not listing.is_computed[row]:
        return row not in stages.deadlines
    is_whole = all(listing.first[part] != row for part in parts if part in stages.deadlines)
    return row in stages.stored and stages.deadlines[row] == len(listing.nodes) and is_whole


def _is_shared(store: Store) -> bool:
    """Whether two rows can store to one place."""
    return not store.at.factor(0) or bool(store.at.positions)


def _laid_out(numbers: Floats, layout: Layout) -> Floats:
    flat = nodes.aligned(numbers.size)
    np.ndarray(numbers.shape, float, flat, 0, [8 * x for x in layout.strides])[...] = numbers
    return flat
