"""Choosing how far to fold a diagram."""

from collections.abc import Iterator
from dataclasses import replace

from autograd_mini.viz import partitions
from autograd_mini.viz.diagram import Diagram
from autograd_mini.viz.merging import merge

MAX_CARDS, MAX_ARROWS = 500, 1000  # Graphviz takes seconds here, and minutes not far beyond.
_FOLDS = {
    "neurons": (partitions.by_neuron, "each neuron"),
    "layers": (partitions.by_layer, "each layer"),
    "groups": (partitions.by_group, "each group or module"),
    "rows": (partitions.by_row, "whatever repeats"),
    "runs": (partitions.by_run, "each run of steps"),
}
LEVELS = ("auto", "ops", *_FOLDS)


def folded(full: Diagram, level: str, comfortable: int) -> Diagram:
    """At this level; "auto" is the most detailed one with no more than `comfortable` cards."""
    if level not in LEVELS:
        raise ValueError(f"unknown level {level!r}; choose from {', '.join(LEVELS)}")
    levels = [level]
    if level == "auto":
        calls = {call for card in full.cards for call in card.calls}
        structure = ["neurons", "layers"]
        if any(call.role == "group" for call in calls):
            structure = ["groups"]
        elif len({call.kind for call in calls}) < len(calls):
            structure = []  # A batch reads best as one worked row.
        levels = ["ops", *structure, "rows", "runs"]
    for cards, arrows, tried in (
        (comfortable, 2 * comfortable, levels[:-1] or levels),
        # Runs of steps say little about a part that the reader has opened to see how it works.
        (3 * comfortable, 6 * comfortable, ["rows"] * (full.is_part and level == "auto")),
        (comfortable, 2 * comfortable, levels[1:][-1:]),
        (MAX_CARDS, MAX_ARROWS, levels[-1:]),
    ):
        for diagram in (d for each in tried for d in _candidates(full, each, cards)):
            if diagram.size[1] <= arrows:
                return diagram
    raise ValueError(
        f"at level={level!r} the picture would pass the limit of {MAX_CARDS} cards and "
        f'{MAX_ARROWS:,} arrows; use level="auto", or start=node for the part from one node on'
    )


def _candidates(full: Diagram, level: str, most: int) -> Iterator[Diagram]:
    """The diagrams at this level that have no more than `most` cards, the most detailed first."""
    if level == "ops":
        yield from [full] * (len(full.cards) <= most)
        return
    propose, what = _FOLDS[level]
    for partition in propose(full.cards):
        if partitions.size(full.cards, partition) <= most:
            diagram = merge(full, partition)
            if not any(len(card.members) > 1 or card.kind == "group" for card in diagram.cards):
                yield full
                continue
            what = what if any(card.kind == "group" for card in diagram.cards) else "each matrix"
            note = f"{len(full.cards):,} nodes, folded: one card for {what}."
            yield replace(diagram, notes=(*full.notes, note))
