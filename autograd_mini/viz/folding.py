"""Folding a large diagram: by neuron, by layer, by repeated row, and at last by run of steps."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from autograd_mini.engine import Value, table
from autograd_mini.nn.activations import NAMED
from autograd_mini.viz.diagram import Arrow, Card, Diagram, is_neuron, record

LEVELS = ("auto", "ops", "neurons", "layers", "rows", "runs")
MAX_CARDS, MAX_ARROWS = 500, 1000  # Graphviz takes seconds here, and minutes not far beyond.
_RUNS = 5
_MOST_SEPARATE_INPUTS = 8


@dataclass(eq=False)
class _Group:
    """Cards that are shown as one. `describe` gives its name and its caption."""

    describe: Callable[[list[Card]], tuple[str, str]]


Partition = dict[Card, _Group]


def diagram_of(root: Value, level: str, start: Value | None, comfortable: int) -> Diagram:
    """At this level; "auto" is the most detailed one with no more than `comfortable` cards."""
    if level not in LEVELS:
        raise ValueError(f"unknown level {level!r}; choose from {', '.join(LEVELS)}")
    full = record(root, start)
    if level == "auto":
        for each in LEVELS[1:]:
            diagram = _folded(full, each, comfortable)
            if diagram and (diagram.size[1] <= 2 * comfortable or each == "runs"):
                return diagram
    diagram = _folded(full, level, MAX_CARDS)
    if diagram is None or diagram.size[1] > MAX_ARROWS:
        raise ValueError(
            f"at level={level!r} the picture would pass the limit of {MAX_CARDS} cards and "
            f'{MAX_ARROWS:,} arrows; use level="auto", or start=node for the part from one node on'
        )
    return diagram


def _folded(full: Diagram, level: str, most: int) -> Diagram | None:
    """None if there would be more than `most` cards."""
    if level == "ops":
        return full if len(full.cards) <= most else None
    cards = full.cards
    notes = []
    if level != "runs" and any(is_neuron(card.node) for card in cards):
        kept = cards[0] if full.notes else None  # The user asked to start from it.
        cards = [card for card in cards if card.kind != "parameter" or card is kept]
        notes.append(
            "each neuron with its weights" if level == "neurons" else "each layer with its weights"
        )
    partition = _PARTITIONS[level](cards)
    if len(cards) - len(partition) + len(set(partition.values())) > most:
        return None
    notes += {"rows": ["whatever repeats from row to row"], "runs": ["each run of steps"]}.get(
        level, []
    )
    merged = _merge(cards, partition)
    if len(merged) == len(full.cards):
        return full
    note = f"{len(full.cards):,} nodes, folded: one card for {', and for '.join(notes)}."
    return Diagram(merged, (*full.notes, note))


def _by_neuron(cards: list[Card]) -> Partition:
    feeds_neuron: set[Card] = set()
    for card in reversed(cards):
        if card in feeds_neuron or is_neuron(card.node):
            feeds_neuron.update(arrow.source for arrow in card.arrows)
    partition: Partition = {}
    for card in cards:
        if is_neuron(card.node):
            partition[card] = _Group(_describe_neuron)
        elif card.op and card.arrows:
            first, *others = {partition.get(arrow.source) for arrow in card.arrows}
            is_own = card.op.name in NAMED and is_neuron(card.arrows[0].source.node)
            if first and not others and (is_own or card in feeds_neuron):
                partition[card] = first
    return partition


def _by_layer(cards: list[Card]) -> Partition:
    neurons = _by_neuron(cards)
    layers: dict[Hashable, _Group] = {}
    layer_of: dict[_Group, _Group] = {}
    partition: Partition = {}
    for card, neuron in neurons.items():
        if neuron not in layer_of:
            inputs = card.operands[len(card.operands) // 2 : -1]
            layer_of[neuron] = layers.setdefault(tuple(map(id, inputs)), _Group(_describe_layer))
            row = _Group(_describe_inputs)
            for x in inputs:
                if isinstance(x, Card) and x.kind == "input":
                    partition.setdefault(x, row)
        partition[card] = layer_of[neuron]
    shown = set(cards)
    return {card: group for card, group in partition.items() if card in shown}


def _by_row(cards: list[Card]) -> Partition:
    """Cards are alike if they apply the same op, or the same weights, to cards that are alike."""
    layers = _by_layer(cards)
    many_inputs = sum(c.kind == "input" and c not in layers for c in cards) > _MOST_SEPARATE_INPUTS
    first_bias: dict[_Group, Hashable] = {}
    groups: dict[Hashable, _Group] = {}
    reads: dict[_Group, tuple[object, frozenset[_Group]]] = {}
    partition: Partition = {}
    for card in cards:
        sources = frozenset(partition[a.source] for a in card.arrows if a.source in partition)
        op = card.op
        key: Hashable
        if card.kind != "op":
            is_pooled = card in layers or many_inputs
            key, describe = ("inputs", card in layers) if is_pooled else card, _describe_inputs
        elif card in layers:
            key = first_bias.setdefault(layers[card], card.operands[-1])
            key, describe = ("layer", key), _describe_layer
        else:
            key, describe = (op, sources), _describe_repeats
            for source in sources if op is table.add else ():  # The running total of sum(rows).
                if reads[source][0] is op and sources - {source} <= reads[source][1]:
                    key = reads[source]
        group = partition[card] = groups.setdefault(key, _Group(describe))
        reads.setdefault(group, (op, sources))
    return partition


def _by_run(cards: list[Card]) -> Partition:
    steps = [card for card in cards[:-1] if card.kind == "op"]
    runs = [_Group(_describe_run) for _ in range(_RUNS)]
    partition = {card: runs[i * _RUNS // len(steps)] for i, card in enumerate(steps)}
    for kind in "input", "parameter":
        leaves = [card for card in cards if card.kind == kind]
        if len(leaves) > _MOST_SEPARATE_INPUTS:
            partition |= dict.fromkeys(leaves, _Group(_describe_inputs))
    return partition


_PARTITIONS = {"neurons": _by_neuron, "layers": _by_layer, "rows": _by_row, "runs": _by_run}


def _describe_neuron(members: list[Card]) -> tuple[str, str]:
    inputs, name = len(members[0].operands) // 2, members[-1].name
    return name, f"{name}\n{_activation_of(members)} neuron, {_count(inputs, 'input')}"


def _describe_layer(members: list[Card]) -> tuple[str, str]:
    sums = [card for card in members if is_neuron(card.node)]
    neurons = len({card.operands[-1] for card in sums})
    first_row = members[: len(members) * neurons // len(sums)]
    name = first_row[-1].name if neurons == 1 else first_row[-1].name.partition("[")[0]
    rows = f"\n× {len(sums) // neurons:,} rows" if len(sums) > neurons else ""
    return name, f"{name}: {_count(neurons, f'{_activation_of(members)} neuron')}{rows}"


def _describe_inputs(members: list[Card]) -> tuple[str, str]:
    names = list(dict.fromkeys(card.name.partition("#")[0] for card in members))
    name = ", ".join(names if len(names) <= 3 else [names[0], "…", names[-1]])
    return name, f"{name}\n{_count(len(members), members[0].kind)}"


def _describe_repeats(members: list[Card]) -> tuple[str, str]:
    if all(card.op is table.add for card in members) and any(
        arrow.source is members[-2] for arrow in members[-1].arrows
    ):
        return members[-1].name, f"{members[-1].name}\na running sum, {len(members):,} additions"
    return members[0].name, f"{members[0].title()}\nand {len(members) - 1:,} more like it"


def _describe_run(members: list[Card]) -> tuple[str, str]:
    ops = Counter(card.op.name for card in members if card.op)
    common = ", ".join(name for name, _ in ops.most_common(3)) + ", …" * (len(ops) > 3)
    return members[
        -1
    ].name, f"{members[0].name} … {members[-1].name}\n{len(members):,} ops: {common}"


def _activation_of(members: list[Card]) -> str:
    ops = {card.op.name for card in members if card.op and not is_neuron(card.node)}
    return "custom" if len(ops) > 1 else next(iter(ops), "linear")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _merge(cards: list[Card], partition: Partition) -> list[Card]:
    group_of: dict[Card, object] = {card: partition.get(card, card) for card in cards}
    members: dict[object, list[Card]] = {}
    for card, group in group_of.items():
        members[group] = members.pop(group, [])  # A group stands where its last member did.
        members[group].append(card)
    read_outside = {cards[-1]} | {
        arrow.source
        for card in cards
        for arrow in card.arrows
        if group_of.get(arrow.source) is not group_of[card]
    }
    results = {group: [c for c in held if c in read_outside] for group, held in members.items()}
    merged = {}
    for group, held in members.items():
        if len(held) == 1 and not is_neuron(held[0].node):
            merged[group] = replace(held[0])
            continue
        name, caption = partition[held[0]].describe(held)
        merged[group] = Card(
            name,
            "group" if held[0].kind == "op" else held[0].kind,
            [card.values[0] for card in results[group]],
            [card.gradients[0] for card in results[group]],
            any(card.reached for card in held),
            caption=caption,
            problem=next((card.problem for card in held if card.problem), ""),
        )
    for group, held in members.items():
        if merged[group].kind == "op" and all(
            len(results.get(group_of.get(a.source), "")) == 1 for a in held[0].arrows
        ):
            merged[group].arrows = [
                replace(a, source=merged[group_of[a.source]]) for a in held[0].arrows
            ]
            continue
        merged[group].arrows = [
            Arrow(
                merged[source],
                slope if len(results[group]) == len(results[source]) == 1 else None,
                taken,
            )
            for source, (slope, taken) in _slopes_out(held, results[group], group_of).items()
        ]
    return list(merged.values())


def _slopes_out(
    held: list[Card], results: list[Card], group_of: dict[Card, object]
) -> dict[object, tuple[float, bool]]:
    """For each group that this one reads: the chain rule to it, and whether a path is taken."""
    inner = dict.fromkeys(results, 1.0)
    slopes: dict[object, tuple[float, bool]] = {}
    for card in reversed(held):
        for arrow in card.arrows:
            source = group_of.get(arrow.source)
            is_taken = arrow.taken and card in inner
            amount = inner[card] * (arrow.slope or 0.0) if is_taken else 0.0
            if source is group_of[card]:
                if is_taken:
                    inner[arrow.source] = inner.get(arrow.source, 0.0) + amount
            elif source is not None:
                total, was_taken = slopes.get(source, (0.0, False))
                slopes[source] = total + amount, was_taken or is_taken
    return slopes
