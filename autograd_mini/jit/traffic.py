"""`Traffic`: the numbers outside a tape that a path reads and writes.

They are the `.data` and `.grad` of Values, and what an optimiser remembers. Native code copies
those that have a fixed address, and Python copies the rest.
"""

from collections.abc import Callable, Iterable, Sequence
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


class _Link(NamedTuple):
    """A slot that is read from, or written to, the .data or the .grad of a Value."""

    value: Value
    field: int
    slot: int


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
        def links(field: int, values: Iterable[Value], held_in: Iterable[Value]) -> list[_Link]:
            return [_Link(x, field, at) for x, at in zip(values, slots(held_in), strict=True)]

        since = recorded.recording.since
        outside = [x for x in listing.nodes[: listing.held] if graph.serial(x) < since]
        outside = [x for x in outside if not nodes.is_block(x)]
        ops = {x: graph.operation(x) for x in _read_at_each_call(listing)}
        gradients = {x: op.of for x, op in ops.items() if isinstance(op, nodes.GradientOp)}
        memories = {x: op.memory for x, op in ops.items() if isinstance(op, nodes.MemoryOp)}
        for row in listing.computed(nodes.UpdateOp):  # That needs no copy.
            for operand in listing.operands(row):
                memories.pop(listing.nodes[operand], None)
        reads = links(_DATA, outside, outside) + links(_GRAD, gradients.values(), gradients)
        writes = links(_DATA, out.data, out.data.values())
        writes += links(_GRAD, out.grads, out.grads.values())

        positions = {x: i for i, x in enumerate(recorded.inputs)}
        leaves = sorted({link.value for link in reads + writes} - {*positions}, key=graph.serial)
        moves = len(leaves) > _FEW_LEAVES or writes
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


def _copies(links: list[_Link], homes: _Homes, blocks: Iterable[tuple[Memory, int]]) -> Copies:
    pairs = [(slot, home[field]) for x, field, slot in links if (home := homes.get(x))]
    parts = [np.array(pairs, np.int64).reshape(-1, 2).T]
    for memory, slot in blocks:
        steps = np.arange(len(memory))
        parts.append(np.stack([slot + steps, memory.buffer_info()[0] + 8 * steps]))
    return Copies(*np.concatenate(parts, axis=1))


def _errands(
    links: list[_Link],
    homes: _Homes,
    positions: dict[Value, int],
    access: Sequence[Callable[..., object]],
) -> list[Errand]:
    return [
        Errand(access[field], positions.get(x), None if x in positions else x, slot)
        for x, field, slot in links
        if not homes.get(x)
    ]
