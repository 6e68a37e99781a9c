"""Finding the matrices among a graph's leaves."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import count

from autograd_mini.engine import graph, table
from autograd_mini.viz.diagram import Block, Call, Card
from autograd_mini.viz.formulas import counted

MOST_SEPARATE_LEAVES = 8
_WRAP = 16
Use = tuple[Card, int]
"""The first card that reads a leaf, and the leaf's position among its operands."""


def mark(cards: list[Card]) -> None:
    """Set the `cell` of each leaf that has a place in a block."""
    _mark_layers(cards)
    loose = [c for c in cards if c.is_leaf and not c.is_data and c.cell is None]
    if len(loose) <= MOST_SEPARATE_LEAVES:
        return
    uses: dict[Card, Use] = {}
    for card in reversed(cards):
        uses.update((a.source, (card, a.position or 0)) for a in card.arrows if a.source.is_leaf)
    unplaced: defaultdict[Hashable, list[Card]] = defaultdict(list)
    labelled: defaultdict[str, dict[tuple[int, ...], Card]] = defaultdict(dict)
    for leaf in sorted(loose, key=lambda leaf: 0 if leaf.node is None else graph.serial(leaf.node)):
        place = re.fullmatch(r"(.+?)\[(\d{1,9})(?:(?:, ?|\]\[)(\d{1,9}))?\]", leaf.name)
        index = tuple(int(i) for i in place.groups()[1:] if i) if place else ()
        if place and index not in labelled[place[1]]:
            labelled[place[1]][index] = leaf
        else:
            site = [call.kind for call in uses[leaf][0].calls[-1:]]
            unplaced[leaf.kind, _partner(*uses[leaf]) is None, *site].append(leaf)
    for stem, leaves in labelled.items():
        block = Block(stem, stem)
        for index, leaf in leaves.items():
            leaf.cell = block, *(index if len(index) == 2 else divmod(index[0], _WRAP))
    stems = {card.name.partition("[")[0] for card in cards}
    names = (name for n in count(1) if (name := f"W{n}") not in stems)
    for alike in unplaced.values():
        for run, width in _matrices(alike, [_partner(*uses[leaf]) for leaf in alike]):
            if len(run) > 1:
                _mark_run(run, width, next(names), uses[run[0]][0].calls)


def _mark_layers(cards: list[Card]) -> None:
    """A line for each neuron: its weights, then its bias."""
    blocks: dict[Hashable, Block] = {}
    repeats: Counter[str] = Counter()
    for card in cards:
        if not card.is_weighted_sum:
            continue
        *_, layer, neuron = card.calls
        own = [*card.operands[: len(card.operands) // 2], card.operands[-1]]
        if isinstance(own[-1], Card) and own[-1].is_leaf and own[-1].cell is None:
            if layer.kind not in blocks:
                stem = own[0].name.partition("[")[0] if isinstance(own[0], Card) else "w"
                repeats[stem] += 1
                name = stem if repeats[stem] == 1 else f"{stem}#{repeats[stem]}"
                blocks[layer.kind] = Block(name, "")
            block = blocks[layer.kind]
            for column, leaf in enumerate(own):
                if isinstance(leaf, Card) and leaf.is_leaf and leaf.cell is None:
                    leaf.cell = block, len(block.neurons), column
            block.neurons.append(neuron)
            weights = f"{len(block.neurons):,} × {len(own) - 1:,} weights"
            block.caption = f"{block.name}: {weights} and bias{'es' * (len(block.neurons) > 1)}"


def _partner(user: Card, position: int) -> Hashable:
    """What the leaf is multiplied by, if anything."""
    n = len(user.operands) // 2
    is_factor = user.op in (table.mul, table.dot) and position < 2 * n
    return user.operands[(position + n) % (2 * n)] if is_factor else None


def _matrices(leaves: list[Card], partners: list[Hashable]) -> Iterator[tuple[list[Card], int]]:
    """Runs of leaves, each with its width, or 0 if it is no matrix.

    In the order in which they were made, the lines of a matrix meet the same inputs in turn.
    """
    start, rest = 0, []
    following = {}
    last: dict[Hashable, int] = {}
    for i, partner in enumerate(partners):
        if partner is not None and partner in last:
            following[last[partner]] = i
        last[partner] = i
    while start < len(leaves):
        width, end = following.get(start, start) - start, start
        while width and partners[end : end + width] == partners[start : start + width]:
            end += width
        if end - start > width and width > 1:
            yield leaves[start:end], width
            start = end
        else:
            rest.append(leaves[start])
            start += 1
    yield rest, 0


def _mark_run(leaves: list[Card], width: int, name: str, site: tuple[Call, ...]) -> None:
    where = f" in {site[-1].name}" if site and site[-1].name else ""
    what = f"{len(leaves) // width} × {width} weights" if width else counted(len(leaves), "number")
    block = Block(name, f"{name}: {what}{where}")
    for i, leaf in enumerate(leaves):
        line, column = divmod(i, width or _WRAP)
        leaf.cell = block, line, column
        if width:
            leaf.kind = "parameter"
        if leaf.node is not None and not leaf.node.label:
            leaf.name = f"{name}[{line + 1},{column + 1}]" if width else f"{name}[{i + 1}]"
