"""Which cards go together: by neuron, layer, group, repeated row, or run of steps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator

from autograd_mini.engine import table
from autograd_mini.viz import captions
from autograd_mini.viz.blocks import MOST_SEPARATE_LEAVES
from autograd_mini.viz.diagram import Call, Card
from autograd_mini.viz.merging import Fold, Partition

_RUNS = 5
_RUNNING = table.add, table.maximum, table.minimum
_MOST_SEPARATE_ROWS = 4
_MOST_SEPARATE_CALLS, _MOST_TANGLED_CALLS = 24, 8
Calls = dict[Card, Call]


def by_neuron(cards: list[Card]) -> Iterator[Partition]:
    yield _leaves(cards, pool_data=cards[-1].kind == "rest") | _separate(_calls(cards, "neuron"))


def by_layer(cards: list[Card]) -> Iterator[Partition]:
    yield _leaves(cards) | _separate(_calls(cards, "layer"))


def by_row(cards: list[Card]) -> Iterator[Partition]:
    yield from _together(cards, _calls(cards, "layer"))


def by_group(cards: list[Card]) -> Iterator[Partition]:
    """From the most detailed to the least."""
    opened: set[Hashable] = set()
    is_in_a_step = False
    while True:
        calls = _outermost(cards, opened)
        kinds = {call.kind for call in calls.values()}
        # One part that holds all the others would make a picture of one card, so look inside it.
        inner = {c.kind: c.role for c in _outermost(cards, opened | kinds).values()}
        has_steps = len({call.step for call in calls.values()}) > 1
        is_wrapper = len(kinds) == 1 and all(call.role == "group" for call in calls.values())
        is_wrapper &= sum(r == "group" for r in inner.values()) > 2 if has_steps else bool(inner)
        if not is_wrapper:
            break
        opened |= kinds
        is_in_a_step |= has_steps
    runs = Counter(call.kind for call in set(calls.values())).values()
    is_opened = cards[-1].kind == "rest"  # Then the calls are what the reader came to see.
    is_batch = not (has_steps or is_opened) and max(runs, default=0) > _MOST_SEPARATE_ROWS
    is_tangled = len(runs) > 1 and any(len(call.follows) > 2 for call in calls.values())
    if _are_few(runs) and not is_tangled and not is_batch:
        yield _leaves(cards) | _separate(calls)
        yield _alike(cards, calls, lambda call: call)
    if is_in_a_step or is_tangled:  # Show what a step is made of, once for all the steps.
        yield _alike(cards, calls, lambda call: call.kind)
    yield from _together(cards, calls)


def by_run(cards: list[Card]) -> Iterator[Partition]:
    steps = [card for card in cards[:-1] if card.kind == "op"]
    runs = [Fold(captions.of_run) for _ in range(_RUNS)]
    partition = {card: runs[i * _RUNS // len(steps)] for i, card in enumerate(steps)}
    yield _leaves(cards, together=True) | partition
    pools = {kind: Fold(captions.of_leaves) for kind in ("input", "parameter")}
    yield {card: pools[card.kind] for card in cards if card.is_leaf} | partition


def _are_few(runs: Collection[int]) -> bool:
    """Whether each part's runs can have a card each. With several parts, the arrows tangle."""
    repeated = [count for count in runs if count > 1]
    return sum(repeated) <= (_MOST_SEPARATE_CALLS if len(repeated) <= 2 else _MOST_TANGLED_CALLS)


def _calls(cards: list[Card], role: str) -> Calls:
    return {card: call for card in cards if (call := card.call(role))}


def _outermost(cards: list[Card], opened: set[Hashable]) -> Calls:
    closed = (
        (card, next((c for c in card.calls if c.kind not in opened and c.role != "neuron"), None))
        for card in cards
    )
    return {card: call for card, call in closed if call}


def _leaves(cards: list[Card], *, pool_data: bool = True, together: bool = False) -> Partition:
    """A card for each block, and for each pool of inputs; or, if `together`, for all the data."""
    leaves = [card for card in cards if card.is_leaf]
    loose = sum(not (leaf.cell or leaf.grid) and leaf.pool is None for leaf in leaves)
    folds: dict[Hashable, Fold] = {}
    partition: Partition = {}
    for leaf in leaves:
        if leaf.grid:
            continue
        if leaf.cell:
            partition[leaf] = folds.setdefault(leaf.cell[0], Fold(captions.of_block))
        elif leaf.pool is not None and pool_data:
            key = "data" if together and leaf.is_data and isinstance(leaf.pool, Call) else leaf.pool
            partition[leaf] = folds.setdefault(key, Fold(captions.of_leaves))
        elif leaf.pool is None and loose > MOST_SEPARATE_LEAVES:
            partition[leaf] = folds.setdefault(leaf.kind, Fold(captions.of_leaves))
    return partition


def _separate(calls: Calls) -> Partition:
    return _by_key(calls, lambda call: call)


def _by_key(calls: Calls, key: Callable[[Call], Hashable]) -> Partition:
    """A card for the calls that have one key."""
    held: defaultdict[Hashable, list[Call]] = defaultdict(list)
    for call in dict.fromkeys(calls.values()):
        held[key(call)].append(call)
    titles = captions.titles(list(held.values()))
    folds = {
        call: fold
        for same, title in zip(held.values(), titles, strict=True)
        for fold in [Fold(captions.of_calls(same, title), same[0].kind)]
        for call in same
    }
    return {card: folds[call] for card, call in calls.items()}


def _together(cards: list[Card], calls: Calls) -> Iterator[Partition]:
    """The rows of a batch become one, and the steps of a recurrence fewer and fewer."""
    steps: defaultdict[Hashable, set[int]] = defaultdict(set)
    for call in calls.values():
        steps[call.kind].add(call.step)
    rank = {kind: {s: i for i, s in enumerate(sorted(each))} for kind, each in steps.items()}
    longest = max(map(len, steps.values()), default=1)
    recurrent = sum(len(each) > 1 for each in steps.values())

    def in_runs(runs: int) -> Callable[[Call], Hashable]:
        return lambda c: (c.kind, rank[c.kind][c.step] * runs // len(rank[c.kind]))

    fewest = min(longest, _RUNS if recurrent <= 2 else 1)
    if fewest < longest and _are_few([len(each) for each in steps.values()]):
        yield _alike(cards, calls, in_runs(longest))
    yield _alike(cards, calls, in_runs(fewest))
    if calls:
        yield _with_what_follows(cards, _by_key(calls, in_runs(fewest)))


def _alike(cards: list[Card], calls: Calls, key: Callable[[Call], Hashable]) -> Partition:
    """Outside the calls, cards are alike if they apply the same op to cards that are alike."""
    partition = _leaves(cards, together=True) | _by_key(calls, key)
    folds: dict[Hashable, Fold] = {}
    reads: dict[Hashable, tuple[object, frozenset[Hashable]]] = {}
    for card in cards:
        if card.kind != "op" or card in partition:
            continue
        sources = frozenset(partition.get(arrow.source, arrow.source) for arrow in card.arrows)
        likeness: tuple[object, frozenset[Hashable]] = card.op, sources
        for source in sources if card.op in _RUNNING else ():  # As in sum(rows) or max(scores).
            op, terms = reads.get(source, (None, frozenset()))
            if op is card.op and sources - {source} <= terms:
                likeness = op, terms
        if likeness not in folds:
            folds[likeness] = Fold(captions.of_repeats)
            reads[folds[likeness]] = likeness
        partition[card] = folds[likeness]
    return partition


def _with_what_follows(cards: list[Card], called: Partition) -> Partition:
    """One card for all that comes between a call and the next."""
    partition = _leaves(cards, together=True) | called
    after: defaultdict[Fold | None, Fold] = defaultdict(lambda: Fold(captions.of_run))
    last = None
    for card in cards[:-1]:
        if card in called:
            last = called[card]
        elif card.kind == "op":
            partition[card] = after[last]
    return partition


def size(cards: list[Card], partition: Partition) -> int:
    return len({partition.get(card, card) for card in cards})
