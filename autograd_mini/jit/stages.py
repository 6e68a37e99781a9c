"""The stages of a network, each able to emit its forward and backward pass over a tile of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from autograd_mini.engine import table
from autograd_mini.jit import lower, matmul
from autograd_mini.jit.graph import Graph
from autograd_mini.jit.ir import FLOAT, Reg
from autograd_mini.jit.matmul import Matrix
from autograd_mini.jit.tiles import Block, Source, Tile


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
        results = [self.target, self.target.adjoints] if self.target.keeps_slopes else [self.target]
        places = [tile[block] for block in results]
        # A short activation runs on the sums while they are still in registers.
        is_short = activation is not None and activation.is_short()

        def activate(graph: Graph, x: Reg, addresses: Sequence[Reg]) -> None:
            for address, value in zip(addresses, lower.inline(function, graph, [x]), strict=True):
                address.store(function.as_reg(value, FLOAT, x.lanes))

        def finish(panel: Reg, first: Reg, sums: list[Reg]) -> None:
            starts = [place.at(panel, first) for place in places]
            for i, total in enumerate(sums):
                if activation and is_short:
                    activate(activation, total, [start.at(i * total.lanes) for start in starts])
                else:
                    starts[0].at(i * total.lanes).store(total)

        matmul.multiply(self._matrix(tile.weights), tile[self.source], lanes, finish)
        if activation and not is_short:
            for addresses in tile.elements(*results):
                activate(activation, addresses[0].load(tile.workspace.panel_rows), addresses)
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
        tile.run(self.values, self.sources, self.target.features)

    def backward(self, tile: Tile) -> None:
        if self.pullback:
            sources = [*self.sources, *self.target.adjoints.features]
            tile.run(self.pullback, sources, [(b and b.adjoints, i) for b, i in self.learns])


Stage = Dense | Traced
