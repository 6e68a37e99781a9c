"""The stages of a network, each able to emit its forward and backward pass over a tile of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autograd_mini.engine import table
from autograd_mini.jit import lower, matmul
from autograd_mini.jit.graph import Graph
from autograd_mini.jit.ir import FLOAT, INT, Function, Reg, Variable
from autograd_mini.jit.lower import Place, Routine
from autograd_mini.jit.matmul import Matrix, Panels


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

    def is_real(self, first_row: Reg) -> Reg:
        """Which lanes hold rows of the batch, and not the copies that pad its last panel."""
        function = self.function
        lane = function.vector([function.constant(float(i)) for i in range(self.workspace.lanes)])
        return lane < (self.rows - first_row).convert("sitofp", FLOAT)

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


@dataclass(frozen=True)
class Dense:
    """A layer's `dot` nodes. Each neuron's weights, then its bias, lie together from `offset`."""

    source: Block
    target: Block
    offset: int
    passes_back: bool
    activation: Graph | None = None
    """From a sum to the neuron's output and, if the target keeps it, its slope."""
    is_shared: bool = False
    """Whether later stages add to the target's adjoints, which must then start from 0."""

    def _matrix(self, start: Reg) -> Matrix:
        width = self.source.width + 1  # The bias is the weight of the feature that is always 1.
        return Matrix(start.at(self.offset), self.target.width, width, width, ends_in_bias=True)

    def forward(self, tile: Tile, learning: bool) -> None:
        function, activation, lanes = tile.function, self.activation, tile.workspace.lanes
        results = [self.target, self.target.adjoints][
            : len(activation.outputs) if activation else 1
        ]
        places = [tile[block] for block in results]
        # A short activation runs on the sums while they are still in registers.
        is_short = activation is not None and activation.is_short()

        def activate(x: Reg, addresses: Sequence[Reg]) -> None:
            values = lower.inline(function, activation, [x]) if activation else [x]
            for address, value in zip(addresses, values, strict=True):
                address.store(function.as_reg(value, FLOAT, x.lanes))

        def finish(panel: Reg, first: Reg, sums: list[Reg]) -> None:
            starts = [place.at(panel, first) for place in places]
            for i, total in enumerate(sums):
                if is_short:
                    activate(total, [start.at(i * total.lanes) for start in starts])
                else:
                    starts[0].at(i * total.lanes).store(total)

        matmul.multiply(self._matrix(tile.weights), tile[self.source], lanes, finish)
        if activation and not is_short:
            for addresses in tile.elements(*results):
                activate(addresses[0].load(tile.workspace.panel_rows), addresses)
        if learning and self.is_shared:
            for [address] in tile.elements(self.target.adjoints):
                address.store(function.constant(0.0, tile.workspace.panel_rows))

    def backward(self, tile: Tile) -> None:
        # The table's rule, run on whole matrices, says what multiplies the adjoints.
        by_weights, by_inputs = table.dot.partials(
            self._matrix(tile.weights), tile[self.source], None
        )
        adjoints, lanes = tile[self.target.adjoints], tile.workspace.lanes
        matmul.add_outer_products(self._matrix(tile.gradient), adjoints, by_weights, lanes)
        if not self.passes_back:
            return
        places = tile[self.source.kept], tile[self.source.adjoints]

        def finish(panel: Reg, first: Reg, sums: list[Reg]) -> None:
            starts = [place.at(panel, first) for place in places]
            for i, total in enumerate(sums):
                self.source.pass_back(total, *[start.at(i * total.lanes) for start in starts])

        transposed = Matrix(by_inputs.start, self.source.width, by_inputs.height, 1, by_inputs.down)
        matmul.multiply(transposed, adjoints, lanes, finish)


@dataclass(frozen=True)
class Traced:
    """Any computation from earlier blocks and weights to a block, as straight-line code."""

    sources: tuple[Source, ...]
    target: Block
    values: Graph
    pullback: Graph | None
    """From the sources and the target's adjoints, to the adjoints of those sources in `learns`."""
    learns: tuple[Source, ...]

    def forward(self, tile: Tile, learning: bool) -> None:
        tile.run(self.values, self.sources, _features(self.target))

    def backward(self, tile: Tile) -> None:
        if self.pullback:
            sources = [*self.sources, *_features(self.target.adjoints)]
            tile.run(self.pullback, sources, [(b and b.adjoints, i) for b, i in self.learns])


@dataclass(frozen=True)
class Score:
    """The loss, whose graph gives a score and then its slope by each output and extra weight.

    It takes one output and its target if `per_output`, else a row's outputs, its targets, and
    the weights at the positions in `extra`.
    """

    outputs: Block
    targets: Block
    graph: Graph
    per_output: bool
    extra: tuple[int, ...] = ()

    def total(self, tile: Tile) -> Reg:
        """Set the outputs' adjoints, and return the sum of the rows' scores."""
        function, lanes, rows = tile.function, tile.workspace.lanes, tile.workspace.panel_rows
        total = Variable(function.constant(0.0, lanes))
        width = self.outputs.width
        results = Block(self.outputs.number, 1 + width + len(self.extra), "scores")
        if not self.per_output:
            weights: list[Source] = [(None, position) for position in self.extra]
            sources = [*_features(self.outputs), *_features(self.targets), *weights]
            tile.run(self.graph, sources, _features(results))
        reads = (self.outputs, self.targets) if self.per_output else (results,)
        backs = self.outputs.kept, self.outputs.adjoints
        for first, [kept, adjoints, *starts] in tile.vectors(*backs, *reads):
            is_real = tile.is_real(first)
            with function.loop(width * rows, rows) as offset:
                if self.per_output:
                    inputs = [start.at(offset).load(lanes) for start in starts]
                    score, slope = lower.inline(function, self.graph, inputs)
                    total.set(total.get() + is_real.select(score, 0.0))
                else:
                    slope = starts[0].at(offset + rows).load(lanes)
                self.outputs.pass_back(
                    is_real.select(slope, 0.0), kept.at(offset), adjoints.at(offset)
                )
            if not self.per_output:
                total.set(total.get() + is_real.select(starts[0].load(lanes), 0.0))
                for i, position in enumerate(self.extra, 1 + width):
                    slope = is_real.select(starts[0].at(i * rows).load(lanes), 0.0)
                    tile.gradient.at(position).accumulate(slope.folded())
        return total.get().folded()


Stage = Dense | Traced


def _features(block: Block) -> list[Source]:
    return [(block, i) for i in range(block.width)]
