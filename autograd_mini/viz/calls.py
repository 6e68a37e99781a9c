"""The program's own structure, read back from its graph: groups, modules, layers and neurons."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable

from autograd_mini.engine import Value, graph
from autograd_mini.engine.groups import Group
from autograd_mini.nn import Neuron
from autograd_mini.viz.anatomy import NETWORKS, Unit, health, units_in
from autograd_mini.viz.diagram import Call, Card

MAX_DEPTH = 8  # Groups that are nested more deeply, as by recursion, count as the last of these.


def mark(cards: list[Card]) -> None:
    """Set each card's `calls`, and make a parameter of each leaf that a called module holds."""
    groups, neurons = _Groups(), _neurons(cards)
    layers: dict[Hashable, tuple[Call, ...]] = {}
    for card in cards:
        if card.op and card.node is not None:
            card.calls = groups.calls(graph.group_of(card.node))
    for neuron, members in neurons.items():
        z = members[0]
        inputs = z.operands[len(z.operands) // 2 : -1]
        key = _site(z), *map(id, inputs)
        if key not in layers:  # A layer is known by its first neuron.
            layers[key] = (*z.calls, Call("layer", ("layer", neuron.kind)))
            for x in inputs:
                if isinstance(x, Card) and x.kind == "input":
                    x.is_data, x.pool = True, x.pool or layers[key][-1]
        for card in members:
            card.calls = (*layers[key], neuron)
    for card in cards if groups.held else ():
        if card.node in groups.held:
            card.kind, card.is_data, card.pool = "parameter", False, None
    _number_steps(cards)


class _Groups:
    def __init__(self) -> None:
        self.known: dict[Group | None, tuple[Call, ...]] = {None: ()}
        self.modules: set[int] = set()
        self.held: set[Value] = set()

    def calls(self, innermost: Group | None) -> tuple[Call, ...]:
        unknown, group = [], innermost
        while group is not None and group not in self.known:
            unknown.append(group)
            group = group.parent
        for group in reversed(unknown):
            outer, module = self.known[group.parent], group.module
            # The library's own modules are shown as their layers and neurons.
            if type(module) in NETWORKS or len(outer) == MAX_DEPTH:
                self.known[group] = outer
                continue
            if module is not None and id(module) not in self.modules:
                self.modules.add(id(module))
                self.held.update(module.parameters())
            # "step 1" and "step 2" are runs of one part.
            part = re.sub(r"\d+", "", group.name) if module is None else id(module)
            kind = outer[-1].kind if outer else None, part
            self.known[group] = (*outer, Call("group", kind, group.name))
        return self.known[innermost]


def _site(z: Card) -> Group | None:
    """The call that fired this neuron and its fellows. It tells two layers on one input apart."""
    group = None if z.node is None else graph.group_of(z.node)
    return group.parent if group and isinstance(group.module, Neuron) else group


def _neurons(cards: list[Card]) -> dict[Call, list[Card]]:
    """A neuron is known by its bias, and its health is judged over all its runs."""
    card_of = {card.node: card for card in cards if card.node is not None}
    runs: defaultdict[Value, list[Unit]] = defaultdict(list)
    for unit in (units := units_in(list(card_of))):
        runs[unit.members[0].inputs[-1]].append(unit)
    verdicts = {b: health([x.slope() for x in own], own[0].activation) for b, own in runs.items()}
    return {
        Call("neuron", bias, health=verdicts[bias]): [card_of[x] for x in unit.members]
        for unit in units
        for bias in unit.members[0].inputs[-1:]
    }


def _number_steps(cards: list[Card]) -> None:
    """A run that reads an earlier run of the same part is the step after it."""
    calls = {call for card in cards for call in card.calls if call.role != "neuron"}
    runs = Counter(call.kind for call in calls)
    for call in calls:
        call.is_repeated = runs[call.kind] > 1
    if len(runs) == len(calls):
        return
    # For each card, the latest run of each part behind it. Most cards share their dict.
    latest: dict[Card, dict[Hashable, Call]] = {}
    merged: dict[Hashable, dict[Hashable, Call]] = {}
    for card in cards:
        behind = {id(d): d for arrow in card.arrows if (d := latest[arrow.source])}
        own = {call.kind: call for call in card.calls if call.is_repeated}
        key = frozenset(behind), *own.values()
        if key not in merged:
            found: dict[Hashable, Call] = {}
            for kind, call in (pair for each in behind.values() for pair in each.items()):
                if kind in own and call is not own[kind]:
                    own[kind].step = max(own[kind].step, call.step + 1)
                    own[kind].follows.add(call)
                elif kind not in found or call.step > found[kind].step:
                    found[kind] = call
            found |= own
            merged[key] = next((each for each in behind.values() if each == found), found)
        latest[card] = merged[key]
    recurrent = {call.kind for call in calls if call.step > 1}
    for call in calls:
        call.is_recurrent = call.kind in recurrent
