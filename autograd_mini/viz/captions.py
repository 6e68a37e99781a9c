"""What a folded card is called, and what it says of its members."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from math import isnan

from autograd_mini.engine import table
from autograd_mini.viz.diagram import Call, Card
from autograd_mini.viz.formulas import counted, listed

Rows = dict[Card, int]
Describe = Callable[[Sequence[Card], Rows], tuple[str, str]]
"""(members, their rows) -> (name, caption)"""


def titles(shown: list[list[Call]]) -> list[str]:
    """For the calls on each card, their name with the steps or the number that sets it apart."""
    steps: defaultdict[Hashable, set[int]] = defaultdict(set)
    for calls in shown:
        steps[calls[0].kind].update(call.step for call in calls)
    found = []
    for calls in shown:
        first, last = min(calls, key=lambda c: c.step), max(reversed(calls), key=lambda c: c.step)
        span = f"{first.step}" if first.step == last.step else f"{first.step}–{last.step}"
        if first.name != calls[-1].name:
            found.append(f"{first.name} … {calls[-1].name}")
        elif len(steps[first.kind]) == 1 or any(map(str.isdigit, first.name)):
            found.append(first.name)
        elif first.name.lower() in ("step", "t"):
            found.append(f"{first.name} {span}")
        else:
            found.append(f"{first.name}, step{'s' * (first.step != last.step)} {span}")
    repeats, seen = Counter(found), Counter[str]()
    for i, title in enumerate(found):
        if repeats[title] > 1 and shown[i][0].role == "group":
            seen[title] += 1
            found[i] = f"{title} {'#' * title[-1:].isdigit()}{seen[title]}"
    return found


def of_calls(calls: list[Call], title: str) -> Describe:
    def describe(members: Sequence[Card], rows: Rows) -> tuple[str, str]:
        steps = len({call.step for call in calls})
        noun = "row" if members[0] in rows else "call"
        times = f"\n× {counted(len(calls) // steps, noun)}" if len(calls) >= 2 * steps else ""
        if calls[0].role == "group":
            return title, f"{title}{times}\n{counted(len(members), 'op')}{' in all' * bool(times)}"
        first = [card for card in members if calls[0] in card.calls]
        activation, name = _activation_of(first), first[-1].name
        if calls[0].role == "neuron":
            inputs = counted(len(first[0].operands) // 2, "input")
            return name, f"{name}\n{activation} neuron, {inputs}"
        neurons = sum(card.is_weighted_sum for card in first)
        name = (name if neurons == 1 else name.partition("[")[0]) + title
        return name, f"{name}: {counted(neurons, f'{activation} neuron')}{times}"

    return describe


def of_block(members: Sequence[Card], rows: Rows) -> tuple[str, str]:
    assert members[0].cell is not None
    return members[0].cell[0].name, members[0].cell[0].caption


def of_leaves(members: Sequence[Card], rows: Rows) -> tuple[str, str]:
    names = list(dict.fromkeys(card.name.partition("#")[0] for card in members))
    outside = members[0].pool
    name = outside.name if isinstance(outside, Card) else listed(names, 3)
    count = _count_rows(members, rows)
    each = counted(len(members) // count, members[0].kind)
    return name, f"{name}\n{each}" + (f" × {count:,} rows" if count > 1 else "")


def of_repeats(members: Sequence[Card], rows: Rows) -> tuple[str, str]:
    if all(card.op is table.add for card in members) and any(
        arrow.source is members[-2] for arrow in members[-1].arrows
    ):
        held = set(members)
        sums = sum(held.isdisjoint(a.source for a in card.arrows) for card in members)
        name = members[-1].name
        return name, f"{name}\n{len(members):,} additions, in {counted(sums, 'sum')}"
    is_one_a_row = _count_rows(members, rows) == len(members)
    more = (
        f"in each of {len(members):,} rows"
        if is_one_a_row
        else f"and {len(members) - 1:,} more like it"
    )
    return members[0].name, f"{members[0].title()}\n{more}"


def of_run(members: Sequence[Card], rows: Rows) -> tuple[str, str]:
    ops = Counter(card.op.name for card in members if card.op)
    common = ", ".join(name for name, _ in ops.most_common(3)) + ", …" * (len(ops) > 3)
    name = f"{members[0].name} … {members[-1].name}"
    return name, f"{name}\n{len(members):,} ops: {common}"


def problem(members: Sequence[Card], rows: Rows) -> str:
    origins = [card for card in members if card.problem]
    if not origins:
        return ""
    more = f", and in {counted(len(origins) - 1, 'more place')}" if origins[1:] else ""
    return (
        f"{f'in row {rows[origins[0]]}, ' if origins[0] in rows else ''}{origins[0].problem}{more}"
    )


def remarks(members: Sequence[Card], results: Sequence[Card], rows: Rows) -> tuple[str, ...]:
    """Of NaNs, of dead and saturated neurons, and of gradients left from another pass."""
    found = []
    nans = {
        "value": [card for card in results if isnan(card.values[0])],
        "gradient": [card for card in results if isnan(card.gradients[0])],
    }
    for noun, bad in nans.items():
        if bad and len(results) > 1:
            in_rows = [rows[card] for card in bad if card in rows]
            first = f"in row {min(in_rows)}" if in_rows else f"at {bad[0].name}"
            verb = "is" if len(bad) == 1 else "are"
            found.append(f"{len(bad):,} of {len(results):,} {noun}s {verb} NaN, first {first}")
    neurons = {n.kind: n for card in members if (n := card.call("neuron"))}
    for health in "dead", "saturated":
        count = sum(neuron.health == health for neuron in neurons.values())
        if count:
            found.append(f"{count} of {len(neurons)} {health}" if len(neurons) > 1 else health)
    stale = [card for card in members if card.is_leaf and card.remarks]
    if stale:
        found.append(stale[0].remarks[0] + f" ({len(stale) - 1:,} more here)" * (len(stale) > 1))
    return tuple(found)


def _count_rows(members: Sequence[Card], rows: Rows) -> int:
    return len({rows.get(card) for card in members})


def _activation_of(members: Sequence[Card]) -> str:
    ops = {card.op.name for card in members if card.op and not card.is_weighted_sum}
    return "custom" if len(ops) > 1 else next(iter(ops), "linear")
