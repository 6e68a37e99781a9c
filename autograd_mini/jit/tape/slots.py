"""Where each row of a listing lies among a tape's slots.

Inputs come first, in their own order, so that a model's weights lie as they do outside. The rest
follow in the order of computation, except that the numbers of each vector lie side by side.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from autograd_mini.arrays.arithmetic import Elementwise
from autograd_mini.arrays.moves import Item, Pack
from autograd_mini.engine import table
from autograd_mini.engine.op import ArrayOp
from autograd_mini.jit import nodes
from autograd_mini.jit.nodes import Floats
from autograd_mini.jit.tape.instructions import Instruction, Refer
from autograd_mini.jit.tape.listing import NONE, Ints, Listing, Mask
from autograd_mini.jit.tape.matrices import (
    DotGroup,
    even_step,
    find_products,
    fuse_relus,
    has_branches,
)

WORTH_A_REFERENCE = 4096  # A smaller array is copied sooner than Python finds its address.


@dataclass(frozen=True)
class Setting:
    """Where a tape runs. By default, it is a call's own."""

    is_body: bool = False
    has_lanes: bool = False
    shared: int = 0
    """How many of the first rows are the same in all lanes, and so lie in an array apart."""
    referenced: frozenset[int] = frozenset()
    """The rows that are tables which lie elsewhere."""


@dataclass(frozen=True)
class Placement:
    slots: Ints
    """The first slot of each row."""
    sizes: Ints
    """How many slots each row takes."""
    is_early: Mask
    addresses: Ints
    """Where each input lies, among the slots or the shared numbers. NONE for other rows."""
    products: Mapping[int, DotGroup]
    """By the row at which each runs."""
    is_simple: Mask
    """The rows that are an op of the table with one or two operands."""
    special: list[int]
    """All other rows that need instructions."""
    spread: Ints
    """The addresses of the shared numbers that are copied to every lane."""


class Room(Protocol):
    """The slots of a tape that is being written."""

    def read(self, row: int) -> int:
        """The slot of a row that an instruction is to use."""

    def new(self, count: int) -> int:
        """The first of some new slots, which starts a cache line."""

    def refer(self, array: Floats) -> int:
        """A slot that holds the address of a constant array."""


class Fused(Protocol):
    """Instructions that compute many rows at once. See `jit/fusion`."""

    absorbed: list[int]
    """The rows that they compute."""
    unplaced: set[int]
    """The rows that only they read, and find room for."""
    referenced: set[int]
    """The rows that lie outside the tape. Each has one slot, for its address."""
    rows: list[int]
    """Where they run."""

    def instructions(self, row: int, room: Room) -> Iterator[Instruction]: ...


class TablePlace(NamedTuple):
    start: int
    step: int
    length: int


def place(listing: Listing, setting: Setting, fused: Fused | None) -> Placement:
    is_part = listing.where(Item, nodes.Part) & listing.is_computed  # It lies inside its block.
    has_instruction = listing.is_computed & ~listing.is_removed & ~is_part
    sizes = _sizes(listing, setting, has_instruction, is_part)
    if fused:
        has_instruction[fused.absorbed] = False
        sizes[list(fused.unplaced)], sizes[list(fused.referenced)] = 0, 1
    is_early = _early(listing, setting, is_part)
    addresses = _addresses(sizes, is_early, setting)
    if not setting.is_body:
        parts = np.flatnonzero(is_part)
        roots = listing.first[parts]
        while is_part[roots].any():
            roots = np.where(is_part[roots], listing.first[roots], roots)
        _place_parts(listing, addresses, parts[is_early[roots]])

    products = {}
    if setting.shared or not setting.has_lanes:
        for group in find_products(listing, addresses, has_lanes=setting.has_lanes):
            products[min(group.dots)] = group
            has_instruction[group.dots] = False
        has_instruction[listing.is_removed], sizes[listing.is_removed] = False, 0
    if setting.has_lanes and not has_branches(listing):
        fuse_relus(listing, list(products.values()))
    for group in products.values():
        if group.rectified:
            has_instruction[list(group.rectified)], sizes[group.dots] = False, 0
    is_special = listing.where(ArrayOp, nodes.GUARD, nodes.EXACT_GUARD, nodes.CHOOSE)
    is_special[list(listing.many)] = True
    is_simple = has_instruction & ~is_special
    special = sorted([*np.flatnonzero(has_instruction & is_special).tolist(), *products])

    is_spread = np.zeros(0, bool)
    if setting.shared:
        readers = {row: _read_by_lanes(listing, row, products, addresses) for row in special}
        is_spread = _read_rows(listing, is_simple | is_part, readers)[: setting.shared]
    spread = np.flatnonzero(np.repeat(is_spread, sizes[: setting.shared]))
    sizes[: setting.shared] *= is_spread

    whole = [row for row in listing.computed(Pack, nodes.CHOOSE) if has_instruction[row]]
    vectors = [x for row in sorted([*whole, *products]) for x in _vectors(listing, row, products)]
    slots = _in_order(sizes, is_early, vectors, is_movable=~is_early & ~is_part)
    _place_parts(listing, slots, np.flatnonzero(is_part))
    return Placement(slots, sizes, is_early, addresses, products, is_simple, special, spread)


def read_by_maps_alone(listing: Listing) -> list[int]:
    """The large given rows that are nothing but tables of maps, and have no gradient."""
    reads = Counter[int]()
    for row in listing.computed(nodes.LoopOp):
        op = listing.op(row)
        if isinstance(op, nodes.LoopOp) and not (op.loop.states or op.loop.is_while):
            runs = zip(op.parts(listing.operands(row))[2], op.loop.runs_vary, strict=True)
            reads.update(block for block, varies in runs if not varies)
    large = [x for x in reads if x < listing.given and listing.sizes[x] >= WORTH_A_REFERENCE]
    return [x for x in large if not listing.varies[x] and listing.uses()[x] == reads[x]]


def table_of(listing: Listing, row: int, addresses: Ints) -> TablePlace | None:
    """The table that a load or a choice takes from, if it is an input that lies evenly."""
    operands = listing.operands(row)
    if listing.op(row) is nodes.LOAD:
        start = int(addresses[operands[0]])
        return None if start == NONE else TablePlace(start, 1, listing.sizes[operands[0]])
    column = addresses[operands[1:]].tolist()
    step = even_step(column)
    return None if step is None else TablePlace(column[0], step, len(column))


def index_of(listing: Listing, row: int) -> int:
    """The row of the position that a load or a choice takes."""
    return listing.operands(row)[listing.op(row) is nodes.LOAD]


def _sizes(listing: Listing, setting: Setting, has_instruction: Mask, is_part: Mask) -> Ints:
    sizes = (~listing.is_computed | has_instruction).astype(np.int64)
    stacked = {*listing.roots.tolist(), *[listing.first[i] for i in listing.sizes if is_part[i]]}
    for row, size in listing.sizes.items():
        op = listing.op(row) if listing.is_computed[row] else None
        if isinstance(op, Pack | nodes.Part):  # Its numbers lie elsewhere already.
            sizes[row] = 0
        else:
            sizes[row] = op.columns if isinstance(op, nodes.LoopOp) and row not in stacked else size
    sizes[list(setting.referenced)] = Refer.size
    return sizes


def _early(listing: Listing, setting: Setting, is_part: Mask) -> Mask:
    """The rows whose slots come first: inputs, and what `grad` makes of them."""
    is_input = ~listing.is_computed
    if setting.is_body:
        return is_input
    is_copy = listing.where(table.identity)
    is_copy[listing.computed(Elementwise)] = [
        listing.op(row).name == table.identity.name for row in listing.computed(Elementwise)
    ]
    copies_input = is_copy & (is_input | is_part)[listing.first]
    return is_input | (copies_input & listing.varies)


def _addresses(sizes: Ints, is_early: Mask, setting: Setting) -> Ints:
    has_address = is_early.copy()
    if setting.shared:
        has_address[setting.shared :] = False
    room = sizes * has_address
    return np.where(has_address, np.cumsum(room) - room, NONE)


def _read_by_lanes(
    listing: Listing, row: int, products: Mapping[int, DotGroup], addresses: Ints
) -> list[int]:
    """The operands of a special row, without those that it reads from the shared array."""
    op, operands = listing.op(row), listing.operands(row)
    if row in products:
        return list(products[row].vector)
    if op in (nodes.LOAD, nodes.CHOOSE) and table_of(listing, row, addresses):
        return [index_of(listing, row)]
    tables = nodes.taken_from(listing.nodes[row]) if isinstance(op, nodes.LoopOp) else ()
    return [x for i, x in enumerate(operands) if i not in tables]


def _read_rows(listing: Listing, is_reader: Mask, others: Mapping[int, list[int]]) -> Mask:
    is_read = np.zeros(len(is_reader) + 1, bool)  # NONE falls on the last.
    for rows in listing.first[is_reader], listing.second[is_reader], listing.roots:
        is_read[rows] = True
    for operands in others.values():
        is_read[operands] = True
    return is_read


def _vectors(listing: Listing, row: int, products: Mapping[int, DotGroup]) -> list[list[int]]:
    """The runs of rows that a product, a pack or a choice reads or writes as a whole."""
    if row in products:
        return [list(products[row].vector), list(products[row].rectified or products[row].dots)]
    operands = listing.operands(row)
    return [operands[1:] if listing.op(row) is nodes.CHOOSE else operands]


def _in_order(sizes: Ints, is_early: Mask, vectors: list[list[int]], is_movable: Mask) -> Ints:
    """A vector moves to where its first row is, unless one of its rows is taken already."""
    count = len(sizes)
    anchors, ranks = np.arange(count), np.zeros(count, np.int64)
    for vector in vectors:
        if is_movable[vector].all() and len(set(vector)) == len(vector):
            is_movable[vector], anchors[vector] = False, min(vector)
            ranks[vector] = range(len(vector))
    order = np.argsort((anchors + count * ~is_early) * count + ranks, kind="stable")
    slots = np.empty(count, np.int64)
    slots[order] = np.cumsum(sizes[order]) - sizes[order]
    return slots


def _place_parts(listing: Listing, slots: Ints, parts: Ints) -> None:
    ops = map(listing.op, parts.tolist())
    offsets = np.array([op.offset for op in ops if isinstance(op, nodes.INSIDE)], np.int64)
    while (slots[parts] != (found := slots[listing.first[parts]] + offsets)).any():
        slots[parts] = found  # A part may have parts.
