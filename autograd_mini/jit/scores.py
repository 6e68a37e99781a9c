"""The loss over a tile. `total` sets the outputs' adjoints, and returns the sum of the scores."""

from dataclasses import dataclass

from autograd_mini.jit.graph import Graph
from autograd_mini.jit.ir import Reg, Variable
from autograd_mini.jit.lower import inline
from autograd_mini.jit.tiles import Block, Source, Tile


@dataclass(frozen=True)
class Pooling:
    """The graphs of a loss's term that is shared by a row's outputs."""

    peak: Graph
    """From two outputs to the larger."""
    inner: Graph
    outer: Graph
    """Both from a number to (value, slope)."""


@dataclass(frozen=True)
class OutputScore:
    """Loops over the outputs, whose graph takes (output, target) to (score, slope)."""

    outputs: Block
    targets: Block
    graph: Graph
    pooling: Pooling | None

    def total(self, tile: Tile) -> Reg:
        function, rows = tile.function, tile.workspace.panel_rows
        total = Variable(function.constant(0.0, rows))
        spare = Block(self.outputs.number, self.outputs.width, "inner slopes")
        blocks = self.outputs, self.targets, self.outputs.kept, self.outputs.adjoints, spare
        places = [tile[block] for block in blocks]
        with function.loop(tile.panels) as panel:
            outputs, targets, kept, adjoints, inner_slopes = (place.at(panel) for place in places)
            is_real = tile.is_real(panel)
            if self.pooling:
                peak, pooled, outer_slope = self._pool(tile, self.pooling, outputs, inner_slopes)
                total.set(total.get() + is_real.select(pooled, 0.0))
            with function.loop(self.outputs.width * rows, rows) as at:
                output, target = outputs.at(at).load(rows), targets.at(at).load(rows)
                score, slope = inline(
                    function, self.graph, [output - peak if self.pooling else output, target]
                )
                if self.pooling:
                    slope += outer_slope * inner_slopes.at(at).load(rows)
                total.set(total.get() + is_real.select(score, 0.0))
                self.outputs.pass_back(is_real.select(slope, 0.0), kept.at(at), adjoints.at(at))
        return total.get().folded()

    def _pool(self, tile: Tile, pooling: Pooling, outputs: Reg, slopes: Reg) -> list[Reg]:
        """The largest output, the shared term, and its slope by the sum inside it."""
        function, rows = tile.function, tile.workspace.panel_rows
        peak, inside = Variable(outputs.load(rows)), Variable(function.constant(0.0, rows))
        with function.loop(self.outputs.width * rows, rows) as at:
            peak.set(*inline(function, pooling.peak, [peak.get(), outputs.at(at).load(rows)]))
        with function.loop(self.outputs.width * rows, rows) as at:
            value, slope = inline(function, pooling.inner, [outputs.at(at).load(rows) - peak.get()])
            inside.set(inside.get() + value)
            slopes.at(at).store(slope)
        return [peak.get(), *inline(function, pooling.outer, [inside.get()])]


@dataclass(frozen=True)
class RowScore:
    """Straight-line code from (*outputs, *targets, *extra) to the score and its slopes."""

    outputs: Block
    targets: Block
    graph: Graph
    extra: tuple[int, ...]
    """The positions of the weights that the loss reads."""

    def total(self, tile: Tile) -> Reg:
        function, rows, width = tile.function, tile.workspace.panel_rows, self.outputs.width
        results = Block(self.outputs.number, len(self.graph.outputs), "scores")
        weights: list[Source] = [(None, position) for position in self.extra]
        tile.run(
            self.graph, [*self.outputs.features, *self.targets.features, *weights], results.features
        )
        total = Variable(function.constant(0.0, rows))
        places = [tile[block] for block in (results, self.outputs.kept, self.outputs.adjoints)]
        with function.loop(tile.panels) as panel:
            score, kept, adjoints = (place.at(panel) for place in places)
            is_real = tile.is_real(panel)
            total.set(total.get() + is_real.select(score.load(rows), 0.0))
            with function.loop(width * rows, rows) as at:
                slope = is_real.select(score.at(at + rows).load(rows), 0.0)
                self.outputs.pass_back(slope, kept.at(at), adjoints.at(at))
            for i, position in enumerate(self.extra, 1 + width):
                slope = is_real.select(score.at(i * rows).load(rows), 0.0)
                tile.gradient.at(position).accumulate(slope.folded())
        return total.get().folded()


Score = OutputScore | RowScore
