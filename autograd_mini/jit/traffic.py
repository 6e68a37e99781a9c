"""`Traffic`: the numbers outside a tape that a path reads and writes.

They are the `.data` and `.grad` of Values, and what an optimiser remembers. Native code copies
those that have a fixed address, and Python copies the rest.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from autograd_mini.engine import Value, graph, state
from autograd_mini.engine.state import Memory
from autograd_mini.jit import nodes
from autograd_mini.jit.checking import Recorded
from autograd_mini.jit.run.program import Copies
from autograd_mini.jit.tape.listing import Listing

_FEW_LEAVES = 8  # Python copies so few faster than it is worth moving them.
_DATA, _GRAD = range(2)

SlotsOf = Callable[[Iterable[Value]], list[int]]
_Homes = dict[Value, tuple[int, int] | None]


class Errand(NamedTuple):
    """A copy that Python makes. Its Value is the call's input at `position`, or else `value`."""

    access: Callable[..., object]
    position: int | None
    value: Value | None
    slot: int


class _Links(NamedTuple):
    """Slots that are read from, or written to, the .data or the .grad of some Values."""

    values: Collection[Value]
    field: int
    slots: list[int]


class Writes:
    """For each thing that a recording changed for good, the node that it holds at the end."""

    def __init__(self, recorded: Recorded) -> None:
        recording, since = recorded.recording, recorded.recording.since
        versions = recording.versions.items()
        self.data = {x: held[-1] for x, held in versions if graph.serial(x) < since}
        self.grads = {x: node for x, node in recording.grads.items() if graph.serial(x) < since}
        self.memories = [each for each in recording.remembered.values() if each.lasts]
        self.blocks = [each.block for each in self.memories]
        self.nodes = [*self.data.values(), *self.grads.values(), *self.blocks]


class Traffic:
    def __init__(self, recorded: Recorded, listing: Listing, out: Writes, slots: SlotsOf) -> None:
        since, early = recorded.recording.since, enumerate(listing.nodes[: listing.held])
        outside = [x for row, x in early if row not in listing.sizes and graph.serial(x) < since]
        ops = {x: graph.operation(x) for x in _read_at_each_call(listing)}
        gradients = {x: op.of for x, op in ops.items() if isinstance(op, nodes.GradientOp)}
        memories = {x: op.memory for x, op in ops.items() if isinstance(op, nodes.MemoryOp)}
        for row in listing.computed(nodes.UpdateOp):  # That needs no copy.
            for operand in listing.operands(row):
                memories.pop(listing.nodes[operand], None)
        reads = [
            _Links(outside, _DATA, slots(outside)),
            _Links(gradients.values(), _GRAD, slots(gradients)),
        ]
        writes = [
            _Links(out.data, _DATA, slots(out.data.values())),
            _Links(out.grads, _GRAD, slots(out.grads.values())),
        ]

        positions = {x: i for i, x in enumerate(recorded.inputs)}
        touched = {*outside, *gradients.values(), *out.data, *out.grads}
        leaves = sorted(touched.difference(positions), key=graph.serial)
        moves = len(leaves) > _FEW_LEAVES or out.data or out.grads
        homes = dict(zip(leaves, state.addresses(leaves), strict=True)) if moves else {}
        written = [each.memory for each in out.memories]
        self._kept = leaves, written  # Native code knows only their addresses.
        self.inward = _copies(reads, homes, zip(memories.values(), slots(memories), strict=True))
        self.outward = _copies(writes, homes, zip(written, slots(out.blocks), strict=True))
        self.reads = _errands(reads, homes, positions, (graph.number, graph.gradient))
        self.writes = _errands(writes, homes, positions, (graph.write_number, graph.set_gradient))
        self.gradient_slots = slots(gradients)
        self.adds_to_gradients = bool(gradients and out.grads)


def _read_at_each_call(listing: Listing) -> list[Value]:
    """Apart from the inputs and the Values from outside."""
    rows = np.flatnonzero(~listing.is_computed & ~listing.is_constant)[listing.held :]
    return [listing.nodes[row] for row in rows.tolist()]


def _copies(links: list[_Links], homes: _Homes, blocks: Iterable[tuple[Memory, int]]) -> Copies:
    parts = []
    for values, field, slots in links:
        addresses = [home[field] if home else 0 for home in map(homes.get, values)]
        pairs = np.array([slots, addresses], np.int64)
        parts.append(pairs[:, pairs[1] != 0])
    for memory, slot in blocks:
        steps = np.arange(len(memory))
        parts.append(np.stack([slot + steps, memory.buffer_info()[0] + 8 * steps]))
    return Copies(*np.concatenate(parts, axis=1))


def _errands(
    links: list[_Links],
    homes: _Homes,
    positions: dict[Value, int],
    access: Sequence[Callable[..., object]],
) -> list[Errand]:
    return [
        Errand(access[field], positions.get(x), None if x in positions else x, slot)
        for values, field, slots in links
        for x, slot in zip(values, slots, strict=True)
        if not homes.get(x)
    ]
