"""`Path`: one recorded way through a function, as native code. `Paths`: those of one signature."""

from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, state
from autograd_mini.jit import nodes
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.run.program import Exit, Memory, Program
from autograd_mini.jit.tape.assembly import Assembly
from autograd_mini.jit.tape.instructions import Product, Repeat
from autograd_mini.jit.tape.listing import Listing
from autograd_mini.jit.tape.unrolling import MOST_UNROLLED, unrolled
from autograd_mini.jit.watch import Watch

HOT = 1000  # After this many calls, a small tape is unrolled, unless products take its time.
MAX_PATHS = 64
_MOST_SEEN = 1024
_FEW_LEAVES = 8  # Python copies so few faster than it is worth moving them.
MISSED = object()


class Trace:
    """A finished recording, flat."""

    def __init__(self, recording: Recording, arguments: Sequence[Value], results: Sequence[Value]):
        self.arguments, self.results, since = arguments, results, recording.since
        self.data = {
            x: held[-1] for x, held in recording.versions.items() if graph.serial(x) < since
        }
        self.grads = {x: node for x, node in recording.grads.items() if graph.serial(x) < since}
        self.remembered = [each for each in recording.remembered.values() if each.lasts]
        effects = [*self.data.values(), *self.grads.values(), *[r.block for r in self.remembered]]
        roots = [*results, *effects, *recording.guards.values()]
        order = _ancestors([*roots, *chain(*recording.versions.values())], since, *recording.walked)
        held, given = bisect(order, since, key=graph.serial), set(arguments)
        last = bisect(order, max(map(graph.serial, arguments), default=since), key=graph.serial)
        order[:last] = [*arguments, *[x for x in order[:last] if x not in given]]
        held += len(arguments)
        is_computed = np.arange(len(order)) >= held
        self.listing = Listing(
            roots, order, is_computed, given=len(arguments), held=held, history=recording
        )
        self.written = [*map(id, self.data)], [*map(id, self.grads)]


def _ancestors(roots: list[Value], since: int, stop: int, walked: dict[Value, Any]) -> list[Value]:
    """In order, back to serial `since`. What a sweep has walked after `stop` is reused."""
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


class Path:
    def __init__(
        self, trace: Trace, make_reader: Callable[..., Any], shapes: Sequence[Any]
    ) -> None:
        listing = trace.listing
        assembly = Assembly(listing)
        self.tape = assembly.tape()
        self.size = len(listing.nodes)

        def slots(values: Any) -> list[int]:
            return assembly.slots[listing.rows(values)].tolist()  # type: ignore[no-any-return]

        held = listing.nodes[listing.given : listing.held]
        fresh = [
            listing.nodes[i] for i in np.flatnonzero(~listing.is_computed)[listing.held :].tolist()
        ]
        gradients = [x for x in fresh if graph.operation(x) is nodes.GRADIENT]
        memories = [x for x in fresh if graph.operation(x) is nodes.MEMORY]
        reads = [(held, slots(held)), ([*map(graph.detail, gradients)], slots(gradients))]
        writes = [(list(each), slots(each.values())) for each in (trace.data, trace.grads)]
        leaves = sorted({x for values, _ in reads + writes for x in values}, key=graph.serial)
        moves = len(leaves) > _FEW_LEAVES or trace.data or trace.grads
        homes = dict(zip(leaves, state.addresses(leaves), strict=True)) if moves else {}
        self._kept = leaves, [each.memory for each in trace.remembered]

        def copies(pairs: list[Any], accessors: Sequence[Any], blocks: Any) -> tuple[Any, Any]:
            """Those that native code makes, and those left to Python."""
            native, python = [], []
            for field, (values, places) in enumerate(pairs):
                for x, slot in zip(values, places, strict=True):
                    if home := homes.get(x):
                        native.append((slot, home[field]))
                    else:
                        python.append((accessors[field], x, slot))
            runs: list[Any] = [np.array(native, np.int64).reshape(-1, 2).T]
            for memory, slot in blocks:
                steps = np.arange(len(memory))
                runs.append((slot + steps, memory.buffer_info()[0] + 8 * steps))
            return runs, python

        incoming = zip([graph.detail(x).memory for x in memories], slots(memories), strict=True)
        outgoing = zip(self._kept[1], slots(each.block for each in trace.remembered), strict=True)
        inward, self._reads = copies(reads, (graph.number, graph.gradient), incoming)
        outward, self._writes = copies(writes, (graph.write_number, graph.set_gradient), outgoing)
        self._parts = assembly.constant_blocks(), inward, outward
        self._program = Program(self.tape, *self._parts)
        self._read = make_reader(iter(slots(trace.results)))
        self._arguments = list(zip(slots(trace.arguments), shapes, strict=True))
        self.calls = 0
        self.exits: dict[Exit, Path] = {}
        """For each way in which a guard has failed, the path to try next."""

    def run(self, numbers: list[Any], exits: list[Exit]) -> Any:
        """The result; or MISSED, with nothing changed, and the guard's exit appended."""
        self.calls += 1
        if self.calls == HOT:
            self._unroll()
        spare = self._program.spare
        try:
            memory = spare.pop()
        except IndexError:
            memory = self._new_memory()
        for target, key, position in memory.arguments:
            target[key] = numbers[position]
        cells = memory.cells
        for read, value, slot in self._reads:
            cells[slot] = read(value)
        if memory.run():
            exits.append(memory.exit())
            result = MISSED
        else:
            for write, value, slot in self._writes:
                write(value, cells[slot])
            result = self._read(memory.values, cells)
        spare.append(memory)
        return result

    def _new_memory(self) -> Memory:
        memory = Memory(self._program)
        memory.arguments = [
            (np.ndarray(shape, float, memory.values, 8 * slot), ..., position)
            if shape
            else (memory.cells, slot, position)
            for position, (slot, shape) in enumerate(self._arguments)
        ]
        return memory

    def _unroll(self) -> None:
        is_scalar = not any(isinstance(kind, Product | Repeat) for kind in self.tape.kinds)
        if is_scalar and len(self.tape.words) <= 3 * MOST_UNROLLED:
            self.tape = unrolled(self.tape)
            self._program = Program(self.tape, *self._parts)


class Paths:
    """The paths that hold while nothing that the function reads changes.

    They form a tree. A call starts at its root, and each guard that fails leads to the path that
    was recorded after that same failure.
    """

    def __init__(self, watch: Watch, fixed: Sequence[Any]) -> None:
        self.watch, self._fixed = watch, fixed  # While these live, their ids are theirs.
        self.known: dict[bytes, Path] = {}
        self.seen: dict[bytes, Any] = {}
        self.root: Path | None = None
        self.last: Path | None = None

    def search(self, last: Path | None, numbers: list[Any], misses: list[Any]) -> Any:
        """Go on after `last` has missed. Returns the result; or MISSED, with (path, exit) put in
        `misses` for where the tree ended."""
        tried, path = {last: misses.pop()} if last else {}, self.root
        for _ in range(len(self.known)):
            if path is None:
                break
            if path not in tried:
                if (result := path.run(numbers, misses)) is not MISSED:
                    self.last = path
                    return result
                tried[path] = misses.pop()
            misses[:] = [(path, tried[path])]
            path = path.exits.get(tried[path])
        return MISSED

    def is_new(self, digest: bytes, kept: Any) -> bool:
        """Note a trace. `kept` holds the Values whose ids are part of its digest."""
        if digest in self.known or self.seen.pop(digest, None) is not None:
            return False
        self.seen[digest] = kept
        if len(self.seen) > _MOST_SEEN:
            self.seen.pop(list(self.seen)[0], None)  # noqa: RUF015  (other threads write here too)
        return True

    def add(self, digest: bytes, path: Path, misses: list[Any]) -> None:
        if len(self.known) >= MAX_PATHS and digest not in self.known:
            self.known, self.root, misses = {}, None, []
        self.known[digest] = self.last = path
        self.root = self.root or path
        for before, way_out in misses:
            before.exits[way_out] = path

    @property
    def size(self) -> int:
        return sum(path.size for path in list(self.known.values()))
