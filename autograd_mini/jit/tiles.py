"""Where a tile of rows lies in memory, and loops over it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autograd_mini.jit import lower, matmul
from autograd_mini.jit.graph import Graph
from autograd_mini.jit.ir import FLOAT, INT, Function, Reg
from autograd_mini.jit.lower import Place, Routine
from autograd_mini.jit.matmul import Panels


@dataclass(frozen=True)
class Block:
    """Room for `width` features of a tile's rows. One more feature follows, which is always 1."""

    number: int
    width: int
    role: str = "values"
    pullback: Graph | None = None
    """From (a kept number, an activation's adjoint) to the adjoint of the sum before it."""
    keeps_slopes: bool = False
    """If so, the kept number is the slope, waiting in the adjoints' place; else it is the value."""

    @property
    def room(self) -> int:
        """The floats for each row: an odd number, so that panels do not compete for cache sets."""
        return self.width + 1 | 1

    @property
    def adjoints(self) -> "Block":
        return Block(self.number, self.width, "adjoints")

    @property
    def features(self) -> list["Source"]:
        return [(self, i) for i in range(self.width)]

    @property
    def kept(self) -> "Block":
        return self.adjoints if self.keeps_slopes else self

    def pass_back(self, adjoint: Reg, kept: Reg, address: Reg) -> None:
        if self.pullback:
            inputs = [kept.load(adjoint.lanes), adjoint]
            [adjoint] = lower.inline(adjoint.function, self.pullback, inputs)
        address.store(adjoint)


# A feature of a block, or (None, a position among the weights)
Source = tuple[Block | None, int]


@dataclass
class Workspace:
    """Hands out parts of one array of floats."""

    lanes: int
    panel_rows: int
    panels: int
    size: int = 0
    offsets: dict[object, int] = field(default_factory=dict)

    def reserve(self, owner: object, size: int) -> int:
        if owner not in self.offsets:
            self.offsets[owner] = self.size
            self.size += size + -size % 8  # Whole cache lines.
        return self.offsets[owner]


@dataclass(frozen=True)
class Tile:
    """What a stage's code can refer to."""

    function: Function
    workspace: Workspace
    memory: Reg
    weights: Reg
    gradient: Reg
    rows: Reg
    panels: Reg
    elsewhere: dict[Block, Reg]
    """The blocks that are not in the workspace."""

    def __getitem__(self, block: Block) -> Panels:
        rows = self.workspace.panel_rows
        stride = block.room * rows
        start = self.elsewhere.get(block) or self.memory.at(
            self.workspace.reserve(block, stride * self.workspace.panels)
        )
        return Panels(start, stride, rows, self.panels)

    def apart(self) -> "Tile":
        """The same tile in a new function, called here: LLVM is slow on one that is very long."""
        given = [self.memory, self.weights, self.gradient, self.rows, self.panels]
        given += self.elsewhere.values()
        module = self.function.module
        function = Function(module, f"stage{len(module.functions)}", [x.kind for x in given])
        self.function.call(function.name, given)
        memory, weights, gradient, rows, panels, *starts = function.arguments
        elsewhere = dict(zip(self.elsewhere, starts, strict=True))
        return Tile(function, self.workspace, memory, weights, gradient, rows, panels, elsewhere)

    def vectors(self, *blocks: Block) -> Iterator[tuple[Reg, list[Reg]]]:
        """Emit a loop over the vectors of rows; yield the first row and where each block has it."""
        function, rows = self.function, self.workspace.panel_rows
        places = [self[block] for block in blocks]
        with function.loop(self.panels) as panel, function.loop(rows, self.workspace.lanes) as part:
            yield panel * rows + part, [place.at(panel).at(part) for place in places]

    def elements(self, *blocks: Block) -> Iterator[list[Reg]]:
        """Emit a loop over every panel and feature of these equally wide blocks."""
        function, places = self.function, [self[block] for block in blocks]
        length = blocks[0].width * self.workspace.panel_rows
        with function.loop(self.panels) as panel:
            starts = [place.at(panel) for place in places]
            with function.loop(length, self.workspace.panel_rows) as offset:
                yield [start.at(offset) for start in starts]

    def run(self, graph: Graph, sources: Sequence[Source], targets: Sequence[Source]) -> None:
        """Run a graph on each row. It adds to adjoints and to the gradient, and sets the rest."""
        blocks = list(dict.fromkeys(block for block, _ in (*sources, *targets) if block))
        pointer = {block: i for i, block in enumerate(blocks, 2)}
        rows = self.workspace.panel_rows

        def place(block: Block | None, index: int, weights_pointer: int) -> Place:
            if block is None:
                return Place(weights_pointer, index, stride=0, adds=True)
            return Place(pointer[block], index * rows, adds=block.role == "adjoints")

        routine = Routine(
            graph,
            [place(*source, 0) for source in sources],
            [place(*target, 1) for target in targets],
            rows,  # Two vectors at once, so that one runs while the other waits.
        )
        scratch = self.memory.at(self.workspace.reserve(routine, routine.scratch_size))
        places = [self[block] for block in blocks]
        with self.function.loop(self.panels) as panel:
            pointers = [place.at(panel) for place in places]
            routine.emit(self.function, [self.weights, self.gradient, *pointers], scratch)

    def is_real(self, panel: Reg) -> Reg:
        """Which lanes hold rows of the batch, and not the copies that pad its last panel."""
        function, rows = self.function, self.workspace.panel_rows
        lane = function.vector([function.constant(float(i)) for i in range(rows)])
        return lane < (self.rows - panel * rows).convert("sitofp", FLOAT)

    def gather(self, block: Block, data: Reg, order: Reg) -> None:
        """Copy the rows that `order` lists into panels."""
        function, target, lanes = self.function, self[block], self.workspace.lanes
        for first, [start] in self.vectors(block):
            numbers = [
                order.at((first + i).at_most(self.rows - 1)).load(kind=INT) for i in range(lanes)
            ]
            rows = [data.at(number * block.width) for number in numbers]
            for k, size in matmul.blocks(function, block.width, 2):
                here = start.at(k * target.rows)
                for i, column in enumerate(_transposed([row.at(k).load(size) for row in rows])):
                    here.at(i * target.rows).store(column)


def _transposed(rows: list[Reg]) -> list[Reg]:
    """Columns from rows of one or two numbers, in shuffles that stay within 128 bits."""
    if rows[0].lanes == 1:
        return [rows[0].function.vector(rows)]
    halves = []
    for parts in rows[0::2], rows[1::2]:
        while len(parts) > 1:
            pairs = zip(parts[0::2], parts[1::2], strict=True)
            parts = [a.shuffle(b, range(2 * a.lanes)) for a, b in pairs]
        halves.append(parts[0])
    even, odd = halves
    n = even.lanes
    return [even.shuffle(odd, [i - i % 2 + i % 2 * n + k for i in range(n)]) for k in (0, 1)]
