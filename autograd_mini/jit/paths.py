"""`Path`: one recorded way through a function, as native code. `Paths`: those of one signature."""

from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from autograd_mini.engine import Value, graph, state, tracing
from autograd_mini.engine.state import Memory
from autograd_mini.jit import nodes
from autograd_mini.jit.checking import Recorded
from autograd_mini.jit.outputs import Outputs
from autograd_mini.jit.record.effects import BackwardPass
from autograd_mini.jit.record.trials import Condition
from autograd_mini.jit.run.program import Copies, Exit, Program, Workspace
from autograd_mini.jit.tape.assembly import assemble
from autograd_mini.jit.tape.instructions import Product, Repeat
from autograd_mini.jit.tape.listing import Listing
from autograd_mini.jit.tape.unrolling import MOST_UNROLLED, unrolled
from autograd_mini.jit.watch import Watch

HOT = 1000  # After this many calls, a small tape is unrolled, unless products take its time.
MAX_PATHS = 64
_FEW_LEAVES = 8  # Python copies so few faster than it is worth moving them.
_DATA, _GRAD = range(2)
MISSED = object()


class _Link(NamedTuple):
    """A slot that is read from, or written to, the .data or the .grad of a Value."""

    value: Value
    field: int
    slot: int


class _Errand(NamedTuple):
    """A link that Python serves. Its Value is one of the call's inputs, or else is `value`."""

    access: Callable[..., Any]
    position: int | None
    value: Value | None
    slot: int


class Path:
    def __init__(self, recorded: Recorded, name: str) -> None:
        recording, plan, since = recorded.recording, recorded.plan, recorded.recording.since
        data = {x: held[-1] for x, held in recording.versions.items() if graph.serial(x) < since}
        grads = {x: node for x, node in recording.grads.items() if graph.serial(x) < since}
        remembered = [each for each in recording.remembered.values() if each.lasts]
        effects = [*data.values(), *grads.values(), *[each.block for each in remembered]]
        listing = _listing(recorded, [*plan.roots, *effects, *recording.assumed.guards.values()])
        assembled = assemble(listing)
        self.tape, self._nodes = assembled.tape, listing.nodes

        def slots(values: Iterable[Value]) -> list[int]:
            return assembled.placement.slots[listing.rows(values)].tolist()  # type: ignore[no-any-return]

        def links(field: int, values: Iterable[Value], held_in: Iterable[Value]) -> list[_Link]:
            return [_Link(x, field, at) for x, at in zip(values, slots(held_in), strict=True)]

        given = listing.nodes[: listing.held]
        outside = [x for x in given if graph.serial(x) < since]
        ops = {x: graph.operation(x) for x in _others(listing)}
        gradients = {x: op.of for x, op in ops.items() if isinstance(op, nodes.GradientOp)}
        memories = {x: op.memory for x, op in ops.items() if isinstance(op, nodes.MemoryOp)}
        reads = links(_DATA, outside, outside) + links(_GRAD, gradients.values(), gradients)
        writes = links(_DATA, data, data.values()) + links(_GRAD, grads, grads.values())

        positions = {x: i for i, x in enumerate(recorded.inputs)}
        leaves = sorted({x for x, _, _ in reads + writes} - positions.keys(), key=graph.serial)
        moves = len(leaves) > _FEW_LEAVES or writes
        homes = dict(zip(leaves, state.addresses(leaves), strict=True)) if moves else {}
        self._kept = leaves, [each.memory for each in remembered]
        inward = zip(memories.values(), slots(memories), strict=True)
        outward = zip(self._kept[1], slots(each.block for each in remembered), strict=True)
        self._copies = _copies(reads, homes, inward), _copies(writes, homes, outward)
        self._reads = _errands(reads, homes, positions, (graph.number, graph.gradient))
        self._writes = _errands(writes, homes, positions, (graph.write_number, graph.set_gradient))
        self._program = Program(self.tape, *self._copies)
        self._program.forward  # noqa: B018 (compiled now, since a primitive may refuse)
        self._read = plan.make_reader(root_slots := slots(plan.roots))
        self._arguments = [
            (positions[x], slot, nodes.is_block(x))
            for x, slot in zip(recorded.inputs, slots(recorded.inputs), strict=True)
            if graph.serial(x) > since
        ]

        self._outputs: Outputs | None = None
        if plan.values:
            sources = [x for x in outside if graph.varies(x)]
            self._sources = tuple(x for x in sources if x not in positions)
            self._given_sources = [positions[x] for x in sources if x in positions]
            sources.sort(key=lambda x: x in positions)
            results = [plan.roots[i] for i in plan.values]
            end = int(assembled.placement.sizes[: listing.held].sum())
            self._outputs = Outputs(
                name,
                Program(self.tape),
                np.r_[:end, slots([*gradients, *memories])].astype(int)
                if gradients
                else slice(end),
                np.array(slots(sources), np.int64),
                np.array([root_slots[i] for i in plan.values]),
                list(map(graph.flags, results)),
                [x.label for x in results],
            )
            self._outputs.program.reverse  # noqa: B018
        self.has_swept = recorded.has_swept
        self.guards = len(recording.assumed.guards)
        self.calls = self.hits = 0
        self.exits: dict[Exit, Path] = {}
        """For each way in which a guard has failed, the path to try next."""
        self.adds_to_gradients = bool(gradients and grads)

    def free_nodes(self) -> None:
        """The recording's graph, youngest first. To free it all at once would hold up Ctrl-C."""
        while self._nodes:
            del self._nodes[-10_000:]

    @property
    def size(self) -> int:
        """Roughly, the bytes that it keeps."""
        tape, workspaces = self.tape, max(1, len(self._program.spare)) + bool(self._outputs)
        blocks = sum(block.nbytes for block in tape.blocks.values())
        return 16 * tape.size * workspaces + blocks + 16 * len(tape.words) + 64 * len(tape)

    def run(self, inputs: list[Any], exits: list[Exit]) -> Any:
        """The result; or MISSED, with nothing changed, and the guard's exit appended."""
        self.calls += 1
        if self.calls == HOT:
            self._unroll()
        program = self._program
        spare = program.spare
        try:
            workspace = spare.pop()
        except IndexError:
            workspace = self._new_workspace(program, inputs)
        for target, key, position in workspace.arguments:
            target[key] = inputs[position]
        if self.adds_to_gradients:
            with tracing.gradients_lock:
                is_done = self._ran(workspace, inputs)
        else:
            is_done = (
                self._ran(workspace, inputs) if self._reads or self._writes else not workspace.run()
            )
        if not is_done:
            exits.append(workspace.exit())
            spare.append(workspace)
            return MISSED
        if self._outputs:
            sources = self._sources + tuple([inputs[i] for i in self._given_sources])
            inputs = inputs + self._outputs.of_call(sources, workspace.values)
        result = self._read(workspace.values, workspace.cells, inputs)
        spare.append(workspace)
        self.hits += 1
        return result

    def _ran(self, workspace: Workspace, inputs: list[Any]) -> bool:
        cells = workspace.cells
        for read, position, value, slot in self._reads:
            cells[slot] = read(value if position is None else inputs[position])
        if workspace.run():
            return False
        for write, position, value, slot in self._writes:
            write(value if position is None else inputs[position], cells[slot])
        return True

    def _new_workspace(self, program: Program, inputs: list[Any]) -> Workspace:
        workspace = Workspace(program)
        workspace.arguments = [
            (np.ndarray(inputs[position].shape, float, workspace.values, 8 * slot), ..., position)
            if is_array
            else (workspace.cells, slot, position)
            for position, slot, is_array in self._arguments
        ]
        return workspace

    def _unroll(self) -> None:
        is_scalar = not any(isinstance(kind, Product | Repeat) for kind in self.tape.kinds)
        if is_scalar and len(self.tape.words) <= 3 * MOST_UNROLLED:
            self.tape = unrolled(self.tape)
            self._program = Program(self.tape, *self._copies)


def _listing(recorded: Recorded, roots: list[Value]) -> Listing:
    """The inputs come first, then the Values from outside, then all that was computed."""
    recording, inputs, since = recorded.recording, recorded.inputs, recorded.recording.since
    largest = max(recording.passes, key=lambda each: len(each.adjoints), default=None)
    order = _ancestors([*roots, *chain(*recording.versions.values())], since, largest)
    last = bisect(order, max([since, *map(graph.serial, inputs)]), key=graph.serial)
    given = set(inputs)
    early = [x for x in order[:last] if x not in given]
    order[:last] = [*inputs, *early]
    held = len(inputs) + bisect(early, since, key=graph.serial)
    is_computed = np.arange(len(order)) >= held
    return Listing(roots, order, is_computed, given=len(inputs), held=held, writes=recording)


def _ancestors(roots: list[Value], since: int, backward: BackwardPass | None) -> list[Value]:
    """In order, back to serial `since`. What a backward pass has walked is not walked again."""
    walked, stop = (backward.adjoints, backward.after) if backward else ({}, 0)
    known = list(walked)
    cut = bisect(known, max(since, stop), key=graph.serial)
    if any(not graph.is_leaf(x) for x in known[: bisect(known, since, key=graph.serial)]):
        return graph.topological_order(roots, since=since)
    rest = graph.topological_order(
        [*roots, *known[:cut]], lambda x: x not in walked or graph.serial(x) <= stop, since=since
    )
    order: list[Value] = []
    start = 0
    for x in rest:  # A merge, since one sort of millions would hold up Ctrl-C.
        if x not in walked:
            end = bisect(known, graph.serial(x), start, key=graph.serial)
            order += [*known[start:end], x]
            start = end
    return order + known[start:]


def _others(listing: Listing) -> list[Value]:
    """The nodes that are read at each call, but are neither inputs nor Values from outside."""
    rows = np.flatnonzero(~listing.is_computed & ~listing.is_constant)[listing.held :]
    return [listing.nodes[row] for row in rows.tolist()]


Homes = dict[Value, tuple[int, int] | None]


def _copies(links: list[_Link], homes: Homes, blocks: Iterable[tuple[Memory, int]]) -> Copies:
    """Those that native code makes."""
    pairs = [(slot, home[field]) for x, field, slot in links if (home := homes.get(x))]
    parts = [np.array(pairs, np.int64).reshape(-1, 2).T]
    for memory, slot in blocks:
        steps = np.arange(len(memory))
        parts.append(np.stack([slot + steps, memory.buffer_info()[0] + 8 * steps]))
    return Copies(*np.concatenate(parts, axis=1))


def _errands(
    links: list[_Link],
    homes: Homes,
    positions: dict[Value, int],
    access: Sequence[Callable[..., Any]],
) -> list[_Errand]:
    return [
        _Errand(access[field], positions.get(x), None if x in positions else x, slot)
        for x, field, slot in links
        if not homes.get(x)
    ]


class Paths:
    """The paths that hold while nothing that the function reads changes.

    They form a tree. A call starts at its root, and each guard that fails leads to the path that
    was recorded after that same failure.
    """

    def __init__(self, watch: Watch) -> None:
        self.watch, self.holds = watch, watch.holds
        self.known: list[Path] = []
        self.last: Path | None = None
        self._conditions: dict[object, Condition] = {}
        self.conditions: list[Condition] = []
        self.is_choosy = bool(watch.identities) or watch.tests_identity
        """Whether there are inputs that it does not `admit`."""

    def admits(self, inputs: list[Any]) -> bool:
        """Not if the function could recognise one of them, which a stand-in would hide."""
        if self.watch.tests_identity:
            floats = [id(x) for x in inputs if isinstance(x, float)]
            if len(set(floats)) < len(floats):
                return False
        return self.watch.identities.isdisjoint(map(id, inputs))

    def search(self, last: Path | None, inputs: list[Any], misses: list[Any]) -> Any:
        """Go on after `last` has missed. Returns the result; or MISSED, with (path, exit) put in
        `misses` for where the tree ended."""
        tried = {last: misses.pop()} if last else {}
        path = next(iter(self.known), None)
        while path:
            if path not in tried:
                if (result := path.run(inputs, misses)) is not MISSED:
                    self.last = path
                    return result
                tried[path] = misses.pop()
            misses[:] = [(path, tried[path])]
            path = path.exits.get(tried[path])
        return MISSED

    def add(self, path: Path, conditions: dict[object, Condition], misses: list[Any]) -> None:
        self._conditions |= conditions
        self.conditions = list(self._conditions.values())
        if len(self.known) >= MAX_PATHS:
            self.known, misses = [], []
        self.known, self.last = [*self.known, path], path
        for before, way_out in misses:
            before.exits[way_out] = path
