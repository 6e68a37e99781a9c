"""Folding a large diagram: by neuron, by layer, by repeated row, and at last by run of steps."""

from collections import Counter
from collections.abc import Hashable

from autograd_mini.engine import Value, table
from autograd_mini.nn.activations import NAMED
from autograd_mini.viz.diagram import Card, Diagram, is_neuron, record
from autograd_mini.viz.merging import Group, Partition, merge

LEVELS = ("auto", "ops", "neurons", "layers", "rows", "runs")
MAX_CARDS, MAX_ARROWS = 500, 1000  # Graphviz takes seconds here, and minutes not far beyond.
_RUNS = 5
_MOST_SEPARATE_INPUTS = 8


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
    folds = []
    if level != "runs" and any(is_neuron(card.node) for card in cards):
        # A weight keeps a card if the user starts from it, or if a penalty reads it too.
        kept = {a.source for card in cards if not is_neuron(card.node) for a in card.arrows}
        kept.update(cards[:1] if full.notes else ())
        cards = [card for card in cards if card.kind != "parameter" or card in kept]
        folds.append("each neuron" if level == "neurons" else "each layer")
    partition = _PARTITIONS[level](cards)
    if len(cards) - len(partition) + len(set(partition.values())) > most:
        return None
    if level in ("rows", "runs"):
        folds.append("whatever repeats" if level == "rows" else "each run of steps")
    merged = merge(cards, partition)
    if len(merged) == len(full.cards):
        return full
    note = f"{len(full.cards):,} nodes, folded: one card for {', and for '.join(folds)}."
    return Diagram(merged, (*full.notes, note))


def _by_neuron(cards: list[Card]) -> Partition:
    feeds_neuron: set[Card] = set()
    for card in reversed(cards):
        if card in feeds_neuron or is_neuron(card.node):
            feeds_neuron.update(arrow.source for arrow in card.arrows)
    partition: Partition = {}
    for card in cards:
        if is_neuron(card.node):
            partition[card] = Group(_describe_neuron)
        elif card.op and card.arrows:
            first, *others = {partition.get(arrow.source) for arrow in card.arrows}
            is_own = card.op.name in NAMED and is_neuron(card.arrows[0].source.node)
            if first and not others and (is_own or card in feeds_neuron):
                partition[card] = first
    return partition


def _by_layer(cards: list[Card]) -> Partition:
    neurons = _by_neuron(cards)
    layers: dict[Hashable, Group] = {}
    layer_of: dict[Group, Group] = {}
    partition: Partition = {}
    for card, neuron in neurons.items():
        if neuron not in layer_of:
            inputs = card.operands[len(card.operands) // 2 : -1]
            layer_of[neuron] = layers.setdefault(tuple(map(id, inputs)), Group(_describe_layer))
            row = Group(_describe_inputs)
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
    first_bias: dict[Group, Hashable] = {}
    groups: dict[Hashable, Group] = {}
    reads: dict[Group, tuple[object, frozenset[Group]]] = {}
    partition: Partition = {}
    for card in cards:
        sources = frozenset(partition[a.source] for a in card.arrows if a.source in partition)
        op = card.op
        key: Hashable
        if card.kind != "op":
            is_pooled = card in layers or many_inputs or card.kind == "parameter"
            key, describe = (card.kind, card in layers) if is_pooled else card, _describe_inputs
        elif card in layers:
            key = first_bias.setdefault(layers[card], card.operands[-1])
            key, describe = ("layer", key), _describe_layer
        else:
            key, describe = (op, sources), _describe_repeats
            for source in sources if op is table.add else ():  # The running total of sum(rows).
                if reads[source][0] is op and sources - {source} <= reads[source][1]:
                    key = reads[source]
        group = partition[card] = groups.setdefault(key, Group(describe))
        reads.setdefault(group, (op, sources))
    return partition


def _by_run(cards: list[Card]) -> Partition:
    steps = [card for card in cards[:-1] if card.kind == "op"]
    runs = [Group(_describe_run) for _ in range(_RUNS)]
    partition = {card: runs[i * _RUNS // len(steps)] for i, card in enumerate(steps)}
    for kind in "input", "parameter":
        leaves = [card for card in cards if card.kind == kind]
        if len(leaves) > _MOST_SEPARATE_INPUTS:
            partition |= dict.fromkeys(leaves, Group(_describe_inputs))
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
    return members[0].name, f"{len(members):,} alike, of which the first is\n{members[0].title()}"


def _describe_run(members: list[Card]) -> tuple[str, str]:
    ops = Counter(card.op.name for card in members if card.op)
    common = ", ".join(name for name, _ in ops.most_common(3)) + ", …" * (len(ops) > 3)
    first, last = members[0].name, members[-1].name
    return last, f"{first} … {last}\n{len(members):,} ops: {common}"


def _activation_of(members: list[Card]) -> str:
    ops = {card.op.name for card in members if card.op and not is_neuron(card.node)}
    return "custom" if len(ops) > 1 else next(iter(ops), "linear")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
