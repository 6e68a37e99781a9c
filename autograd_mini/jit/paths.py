"""`Path`: one recorded way through a function, as native code. `Paths`: those of one signature."""

from bisect import bisect
from collections import Counter
from contextlib import nullcontext
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from autograd_mini.arrays.flows import shape_of
from autograd_mini.engine import Value, graph, tracing
from autograd_mini.jit import nodes
from autograd_mini.jit.checking import Recorded
from autograd_mini.jit.fusion.fusing import Fusion
from autograd_mini.jit.outputs import Outputs
from autograd_mini.jit.record.effects import BackwardPass
from autograd_mini.jit.record.trials import Condition
from autograd_mini.jit.run.program import Exit, Program, Workspace
from autograd_mini.jit.tape.assembly import assemble
from autograd_mini.jit.tape.grouping import grouped
from autograd_mini.jit.tape.instructions import Product, Repeat
from autograd_mini.jit.tape.listing import Listing
from autograd_mini.jit.tape.nests import Tiled
from autograd_mini.jit.tape.slots import Setting, read_by_maps_alone
from autograd_mini.jit.tape.unrolling import MOST_UNROLLED, unrolled
from autograd_mini.jit.traffic import Traffic, Writes
from autograd_mini.jit.watch import Watch

HOT = 1000  # After this many calls, a tape is worth the time that it takes to tune.
MAX_PATHS = 64


class Miss(NamedTuple):
    """A guard of this path has failed, and nothing has been changed."""

    path: "Path"
    exit: Exit


class Path:
    def __init__(self, recorded: Recorded, name: str) -> None:
        recording, plan, writes = recorded.recording, recorded.plan, Writes(recorded)
        guards = recording.assumed.guards.values()
        listing = _listing(recorded, [*plan.roots, *writes.nodes, *guards])
        fusion = _fusion(recorded, listing, writes)
        tables = frozenset([] if plan.needs_reverse else read_by_maps_alone(listing))
        assembled = assemble(listing, Setting(referenced=tables), fusion)
        self.tape, self._nodes, slots = assembled.tape, listing.nodes, assembled.slots_of
        self._traffic = traffic = Traffic(recorded, listing, writes, slots)
        self._lock = tracing.gradients_lock if traffic.adds_to_gradients else nullcontext()
        self._needs_python = bool(traffic.reads or traffic.writes or traffic.adds_to_gradients)
        self._program = Program(self.tape, traffic.inward, traffic.outward)
        self._program.forward  # noqa: B018 (compiled now, since a primitive may refuse)
        outside = {listing.nodes[row] for row in tables.union(fusion.referenced if fusion else ())}
        given = list(enumerate(zip(recorded.inputs, slots(recorded.inputs), strict=True)))
        self._arguments = [
            (position, slot, nodes.is_block(x))
            for position, (x, slot) in given
            if graph.serial(x) > recording.since and x not in outside
        ]
        self._lent = [(position, slot) for position, (x, slot) in given if x in outside]
        """The arguments that native code reads where they are."""
        made = [x for x in plan.roots if x in outside]
        self._made = list(zip(map(shape_of, made), slots(made), strict=True))
        """The results that it writes straight into new arrays."""
        self._is_lending, self._count = bool(outside), len(recorded.inputs)
        places = dict(zip(plan.roots, slots(plan.roots), strict=True))
        places.update(zip(made, range(-len(made), 0), strict=True))
        self._read = plan.make_reader([places[x] for x in plan.roots])
        self._outputs = (
            Outputs(name, recorded, assembled, traffic.gradient_slots) if plan.values else None
        )
        self.has_swept, self.guards, self.hits = recorded.has_swept, len(guards), 0
        self.exits: dict[Exit, Path] = {}
        """For each way in which a guard has failed, the path to try next."""

    def free_nodes(self) -> None:
        """The recording's graph, youngest first. To free it all at once would hold up Ctrl-C."""
        while self._nodes:
            del self._nodes[-10_000:]

    @property
    def size(self) -> int:
        """Roughly, the bytes that it keeps."""
        tape, workspaces = self.tape, max(1, len(self._program.spare)) + bool(self._outputs)
        blocks = sum(block.nbytes for block in (*tape.blocks.values(), *tape.references.values()))
        return 16 * tape.size * workspaces + blocks + 16 * len(tape.words) + 64 * len(tape)

    def run(self, inputs: list[Any]) -> Any:
        """The call's result, or a `Miss`."""
        program = self._program
        spare = program.spare
        try:
            workspace = spare.pop()
        except IndexError:
            workspace = self._new_workspace(program, inputs)
        for target, key, position in workspace.arguments:
            target[key] = inputs[position]
        if self._is_lending:
            inputs = self._lend(workspace, inputs)
        if self._run(workspace, inputs) if self._needs_python else workspace.run():
            miss = Miss(self, workspace.exit())
            spare.append(workspace)
            return miss
        if self._outputs:
            new = self._outputs.of_call(inputs, workspace.values)
            inputs = [*inputs[: self._count], *new, *inputs[self._count :]]
        result = self._read(workspace.values, workspace.cells, inputs)
        spare.append(workspace)
        self.hits += 1
        if self.hits == HOT:
            self._tune()
        return result

    def _lend(self, workspace: Workspace, inputs: list[object]) -> list[object]:
        """The inputs, and after them the arrays whose addresses the workspace now holds."""
        arrays = [(np.ascontiguousarray(inputs[i], float), slot) for i, slot in self._lent]
        arrays = [(x if x.flags.aligned else x.copy(), slot) for x, slot in arrays]
        arrays += [(np.empty(shape), slot) for shape, slot in self._made]
        for array, slot in arrays:
            workspace.addresses[slot] = array.ctypes.data
        return inputs + [array for array, _ in arrays]

    def _run(self, workspace: Workspace, inputs: list[object]) -> int:
        """As `workspace.run`, with the reads and writes that native code cannot make."""
        cells = workspace.cells
        with self._lock:
            for read, position, value, slot in self._traffic.reads:
                cells[slot] = read(value if position is None else inputs[position])
            if status := workspace.run():
                return status
            for write, position, value, slot in self._traffic.writes:
                write(value if position is None else inputs[position], cells[slot])
        return status

    def _new_workspace(self, program: Program, inputs: list[Any]) -> Workspace:
        workspace = Workspace(program)
        workspace.arguments = [
            (np.ndarray(inputs[position].shape, float, workspace.values, 8 * slot), ..., position)
            if is_array
            else (workspace.cells, slot, position)
            for position, slot, is_array in self._arguments
        ]
        return workspace

    def _tune(self) -> None:
        """A small tape is unrolled, unless products or loops take its time. Others are grouped."""
        is_scalar = not any(isinstance(kind, Product | Repeat | Tiled) for kind in self.tape.kinds)
        is_small = is_scalar and len(self.tape.words) <= 3 * MOST_UNROLLED
        if (tape := (unrolled if is_small else grouped)(self.tape)) is not self.tape:
            self.tape = tape
            self._program = Program(tape, self._traffic.inward, self._traffic.outward)


def _fusion(recorded: Recorded, listing: Listing, writes: Writes) -> Fusion | None:
    """A nest has no reverse, so it cannot take the rows that a sweep must go back through."""
    if not recorded.recording.large_arrays:
        return None
    plan, is_swept = recorded.plan, np.full(len(listing.nodes), recorded.plan.needs_reverse)
    for row in listing.computed(nodes.SweepOp):
        is_swept[listing.row_after(listing.op(row).after) : row] = True  # type: ignore[attr-defined]
    counts = Counter([*plan.roots, *writes.nodes])
    outside = [*recorded.inputs, *[x for x in plan.plain if counts[x] == 1]]
    outside *= not plan.needs_reverse
    return Fusion(listing, ~(is_swept & listing.varies), listing.rows(outside).tolist())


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
    start, late = 0, bisect(rest, graph.serial(known[-1]) if known else 0, key=graph.serial)
    for x in rest[:late]:  # A merge, since one sort of millions would hold up Ctrl-C.
        if x not in walked:
            end = bisect(known, graph.serial(x), start, key=graph.serial)
            order += [*known[start:end], x]
            start = end
    return order + known[start:] + rest[late:]


class Paths:
    """The paths that hold while nothing that the function reads changes.

    They form a tree. A call starts at its root, and each guard that fails leads to the path that
    was recorded after that same failure.
    """

    def __init__(self, watch: Watch) -> None:
        self.watch, self.holds = watch, watch.holds
        self.known: list[Path] = []
        self.last: Path
        """The one that a call tries first. There is one before any call does."""
        self._conditions: dict[object, Condition] = {}
        self.conditions: list[Condition] = []
        self.is_choosy = bool(watch.identities) or watch.tests_identity
        """Whether there are inputs that it does not `admit`."""

    def admits(self, inputs: list[object]) -> bool:
        """Not if the function could recognise one of them, which a stand-in would hide."""
        if self.watch.tests_identity:
            floats = [id(x) for x in inputs if isinstance(x, float)]
            if len(set(floats)) < len(floats):
                return False
        return self.watch.identities.isdisjoint(map(id, inputs))

    def search(self, first: Miss, inputs: list[object]) -> Any:
        """Go on after a miss. Returns the result, or the `Miss` at which the tree ends."""
        path, miss = self.known[0], first
        while True:
            miss = first if path is first.path else path.run(inputs)
            if type(miss) is not Miss:
                self.last = path
                return miss
            if miss.exit not in path.exits:
                return miss
            path = path.exits[miss.exit]

    def add(self, path: Path, conditions: dict[object, Condition], miss: Miss | None) -> None:
        self._conditions |= conditions
        self.conditions = list(self._conditions.values())
        if len(self.known) >= MAX_PATHS:
            self.known, self.last = [path], path
            return
        self.known, self.last = [*self.known, path], path
        if miss:
            miss.path.exits[miss.exit] = path
