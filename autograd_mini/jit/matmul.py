"""Register-blocked matrix products over panels of rows.

A panel holds a few rows of data side by side, feature by feature: panel[feature][row]. So one
vector holds one feature of several rows, and a weight is the same in every lane.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from autograd_mini.jit.ir import Function, Reg, Variable
from autograd_mini.jit.vector_math import fma

# Twelve accumulators keep two FMA units busy, and leave four of sixteen registers for operands.
_ACCUMULATORS = 12
_CACHED_WEIGHTS = 24_000  # About 200 kB, which stays in the second-level cache.


@dataclass(frozen=True)
class Panels:
    """`count` panels of `rows` rows, one every `stride` floats."""

    start: Reg
    stride: int
    rows: int
    count: Reg

    def at(self, panel: Reg, feature: Reg | int = 0) -> Reg:
        return self.start.at(panel * self.stride + feature * self.rows)


@dataclass(frozen=True)
class Matrix:
    start: Reg
    height: int
    width: int
    down: int
    across: int = 1

    def at(self, row: Reg | int, column: Reg | int) -> Reg:
        return self.start.at(row * self.down + column * self.across)


def blocks(function: Function, length: int, size: int) -> Iterator[tuple[Reg, int]]:
    """Emit a loop over whole blocks, then what is left: the body is written at most twice."""
    whole = length - length % size
    if whole:
        with function.loop(whole, size) as start:
            yield start, size
    if whole < length:
        yield function.constant(whole), length - whole


def multiply(
    matrix: Matrix, source: Panels, lanes: int, finish: Callable[[Reg, Reg, list[Reg]], None]
) -> None:
    """Compute matrix · panel for each panel; call finish(panel, first feature, its sums)."""
    function = matrix.start.function
    block = min(8, _ACCUMULATORS * lanes // source.rows)
    band = max(1, _CACHED_WEIGHTS // (matrix.width * block)) * block
    whole = matrix.height - matrix.height % block

    def product(panel: Reg, first: Reg, size: int) -> None:
        sums = [Variable(function.constant(0.0, source.rows)) for _ in range(size)]
        weights, features = matrix.at(first, 0), source.at(panel)
        with function.loop(matrix.width) as k:
            feature = features.at(k * source.rows).load(source.rows)
            column = weights.at(k * matrix.across)
            for i, total in enumerate(sums):
                total.set(fma(column.at(i * matrix.down).load(), feature, total.get()))
        finish(panel, first, [total.get() for total in sums])

    if whole:
        with function.loop(whole, band) as top, function.loop(source.count) as panel:
            height = whole if whole <= band else (whole - top).at_most(band)
            with function.loop(height, block) as offset:
                product(panel, top + offset, block)
    if whole < matrix.height:
        with function.loop(source.count) as panel:
            product(panel, function.constant(whole), matrix.height - whole)


def add_outer_products(matrix: Matrix, left: Panels, right: Panels, lanes: int) -> None:
    """matrix[i, k] += Σ left[i]·right[k] over all the rows of all the panels."""
    function = matrix.start.function
    for k, width in blocks(function, matrix.width, 4):
        for i, height in blocks(function, matrix.height, min(8, _ACCUMULATORS // width)):
            zero = function.constant(0.0, lanes)
            sums = [[Variable(zero) for _ in range(width)] for _ in range(height)]
            with function.loop(left.count) as panel:
                lefts, rights = left.at(panel, i), right.at(panel, k)
                for part in range(0, left.rows, lanes):
                    held = [lefts.at(a * left.rows + part).load(lanes) for a in range(height)]
                    for b in range(width):
                        other = rights.at(b * right.rows + part).load(lanes)
                        for a, row in enumerate(sums):
                            row[b].set(fma(held[a], other, row[b].get()))
            corner = matrix.at(i, k)
            for a, row in enumerate(sums):
                _add_lanes(corner.at(a * matrix.down), [total.get() for total in row])


def _add_lanes(address: Reg, vectors: list[Reg]) -> None:
    """address[i] += the sum of the lanes of vectors[i]."""
    if len(vectors) != 4 or vectors[0].lanes < 4:
        for i, vector in enumerate(vectors):
            address.at(i).accumulate(vector.folded())
        return
    a, b, c, d = (vector.folded(4) for vector in vectors)
    ab, cd = (x.shuffle(y, [0, 4, 2, 6]) + x.shuffle(y, [1, 5, 3, 7]) for x, y in ((a, b), (c, d)))
    address.accumulate(ab.shuffle(cd, [0, 1, 6, 7]) + ab.shuffle(cd, [2, 3, 4, 5]))
