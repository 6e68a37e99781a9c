"""Register-blocked matrix products over panels of rows.

A panel (see `Site`) holds a few rows of data side by side, feature by feature. So one vector holds
one feature of several rows, and a weight is the same in every lane.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from autograd_mini.jit.emit import squares
from autograd_mini.jit.llvm.ir import FLOAT, Function, Reg, Variable
from autograd_mini.jit.llvm.vector_math import fma

# Twelve accumulators keep two FMA units busy, and leave four of sixteen registers for operands.
# With vectors of eight there are thirty-two registers.
_SHAPES = ((3, 4), (4, 3), (2, 6), (1, 12))
_WIDE_SHAPES = ((4, 4), (6, 4), (3, 8), (2, 8), (8, 2), (1, 16))
_COLUMNS_AT_ONCE, _ROWS_AT_ONCE = 2, 4  # More would be no faster, and would keep LLVM longer.
_WORTH_TURNING = 24  # For a lower matrix, it is quicker to add up the lanes of each sum.
_ROWS_IN_A_MASK, _WIDEST_BAND = 64, 64  # So many rows and columns fill the first-level cache.
_NARROWEST_BAND = 8  # Fewer vectors would wait for one another.
_CACHED_WEIGHTS = 24_000  # About 200 kB, which stays in the second-level cache.


@dataclass(frozen=True)
class Panels:
    """`count` panels of `rows` rows, one every `stride` floats."""

    start: Reg
    stride: Reg | int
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

    def transposed(self) -> "Matrix":
        return Matrix(self.start, self.width, self.height, self.across, self.down)


def _accumulators(lanes: int) -> int:
    return 16 if lanes == 8 else 12


def _split(length: int, most: int) -> list[tuple[int, int]]:
    """(count, size) of nearly equal blocks: a small leftover block would run at half speed."""
    count = -(-length // most)
    size, larger = divmod(length, count)
    return [(n, each) for n, each in ((larger, size + 1), (count - larger, size)) if n]


def blocks(function: Function, length: int, most: int) -> Iterator[tuple[Reg, int]]:
    """Emit loops over the blocks, whose body is written at most twice. Yield (start, size)."""
    done = 0
    for count, size in _split(length, most):
        with function.loop(count * size, size) as start:
            yield start + done, size
        done += count * size


def multiply(
    matrix: Matrix,
    source: Panels,
    lanes: int,
    begin: Callable[[Reg, Reg], Reg],
    target: Panels,
    end: Callable[[Reg, Reg, Reg], Reg],
) -> None:
    """target = end(panel, feature, begin(panel, feature) + matrix · source), for each panel."""
    function = matrix.start.function

    def product(panel: Reg, first: Reg, size: int) -> None:
        weights, features = matrix.at(first, 0), source.at(panel)
        rows = [weights.at(i * matrix.down) for i in range(size)]
        sums = [
            Variable(function.as_reg(begin(panel, first + i), FLOAT, source.rows))
            for i in range(size)
        ]
        for k, steps in blocks(function, matrix.width, _COLUMNS_AT_ONCE):
            here, column = features.at(k * source.rows), k * matrix.across
            for step in range(steps):
                feature = here.at(step * source.rows).load(source.rows)
                for row, total in zip(rows, sums, strict=True):
                    weight = row.at(column).at(step * matrix.across).load()
                    total.set(fma(weight, feature, total.get()))
        for i, total in enumerate(sums):
            target.at(panel, first).at(i * source.rows).store(end(panel, first + i, total.get()))

    done = 0
    for count, size in _split(matrix.height, _accumulators(lanes) * lanes // source.rows):
        height = count * size
        band = max(1, _CACHED_WEIGHTS // (matrix.width * size)) * size
        with function.loop(height, band) as top, function.loop(source.count) as panel:
            rest = height if height <= band else (height - top).at_most(band)
            with function.loop(rest, size) as offset:
                product(panel, top + offset + done, size)
        done += height


def room_for(panels: int, rows: int, slots: int) -> int:
    """What `add_outer_products` needs, for a body of so many slots. No matrix has more lines."""
    return max(panels * rows * rows, _ROWS_IN_A_MASK * _WIDEST_BAND + slots)


def add_outer_products(
    matrix: Matrix, left: Panels, right: Panels, lanes: int, room: Reg, gates: Panels | None
) -> None:
    """matrix[i, k] += Σ left[i]·right[k] over all the rows of all the panels.

    Where one of the `gates` is 0, `left` is known to be 0 too.
    """
    if matrix.across != 1:
        matrix, left, right, gates = matrix.transposed(), right, left, None
    done = matrix.width - matrix.width % lanes if matrix.height >= _WORTH_TURNING else 0
    if gates and done >= _NARROWEST_BAND * lanes:
        _through_open_gates(replace(matrix, width=done), left, right, lanes, room, gates)
    elif done:
        _with_columns_in_lanes(replace(matrix, width=done), left, right, lanes, room)
    if done < matrix.width:
        rest = replace(matrix, start=matrix.at(0, done), width=matrix.width - done)
        _with_rows_in_lanes(
            rest, left, replace(right, start=right.start.at(done * right.rows)), lanes
        )


def _turn(source: Panels, first: Reg, width: int, lanes: int, room: Reg) -> None:
    """Copy a band of features, so that those of each row lie side by side."""
    function, rows = room.function, source.rows
    with function.loop(source.count) as panel, function.loop(width, lanes) as at:
        columns, target = source.at(panel, first + at), room.at(panel * (rows * width) + at)
        for part in range(0, rows, lanes):
            square = [columns.at(j * rows + part).load(lanes) for j in range(lanes)]
            for row, line in enumerate(squares.turned(square), part):
                target.at(row * width).store(line)


def _through_open_gates(
    matrix: Matrix, left: Panels, right: Panels, lanes: int, room: Reg, gates: Panels
) -> None:
    """A relu is off for about half of the rows, and this visits only the others.

    `room` holds a turned band of `right`, and after it a mask of the open rows for each line.
    """
    function, rows = room.function, left.rows
    masks, most = room.at(_ROWS_IN_A_MASK * _WIDEST_BAND), _ROWS_IN_A_MASK // rows

    def add_line(i: Reg, k: Reg, factors: Panels, vectors: int) -> None:
        mask = Variable(masks.word(i))
        sums = [Variable(matrix.at(i, k).at(b * lanes).load(lanes)) for b in range(vectors)]
        with function.as_long_as(lambda: mask.get().differs(0)):
            row = (bits := mask.get()).lowest_bit()
            factor = factors.at(row // rows, i).at(row & (rows - 1)).load()
            for b, total in enumerate(sums):
                x = room.at(row * (vectors * lanes)).at(b * lanes).load(lanes)
                total.set(fma(factor, x, total.get()))
            mask.set(bits & (bits - 1))
        for b, total in enumerate(sums):
            matrix.at(i, k).at(b * lanes).store(total.get())

    with function.loop(left.count, most) as start:
        count = (left.count - start).at_most(most)
        factors, inputs, own = (
            replace(each, start=each.at(start), count=count) for each in (left, right, gates)
        )
        with function.loop(matrix.height) as i:
            mask = Variable(function.constant(0))
            with function.loop(count) as panel:
                is_open = own.at(panel, i).load(rows).differs(0.0)
                mask.set(mask.get() | is_open.bits() << panel * rows)
            masks.at(i).store(mask.get())
        widest = min(_accumulators(lanes), _WIDEST_BAND // lanes)
        for first, vectors in blocks(function, matrix.width // lanes, widest):
            _turn(inputs, first * lanes, vectors * lanes, lanes, room)
            with function.loop(matrix.height) as i:
                add_line(i, first * lanes, factors, vectors)


def _with_columns_in_lanes(
    matrix: Matrix, left: Panels, right: Panels, lanes: int, room: Reg
) -> None:
    """A band of `right` is turned once for the matrix's whole height. No sum then crosses lanes."""
    function, rows = matrix.start.function, left.rows

    def add_block(i: Reg, k: Reg, height: int, vectors: int) -> None:
        zero, width = function.constant(0.0, lanes), vectors * lanes
        sums = [[Variable(zero) for _ in range(vectors)] for _ in range(height)]
        with function.loop(left.count) as panel, function.loop(rows, _ROWS_AT_ONCE) as first:
            factors, lines = left.at(panel, i).at(first), room.at((panel * rows + first) * width)
            for row in range(_ROWS_AT_ONCE):
                held = [lines.at(row * width + b * lanes).load(lanes) for b in range(vectors)]
                for a, line in enumerate(sums):
                    factor = factors.at(a * rows + row).load()
                    for x, total in zip(held, line, strict=True):
                        total.set(fma(factor, x, total.get()))
        for a, line in enumerate(sums):
            for b, total in enumerate(line):
                matrix.at(i, k).at(a * matrix.down + b * lanes).accumulate(total.get())

    for first, vectors in blocks(function, matrix.width // lanes, 2):
        _turn(right, k := first * lanes, vectors * lanes, lanes, room)
        for i, height in blocks(function, matrix.height, _accumulators(lanes) // 2):
            add_block(i, k, height, vectors)


def _with_rows_in_lanes(matrix: Matrix, left: Panels, right: Panels, lanes: int) -> None:
    function = matrix.start.function
    tallest, widest = min(
        _WIDE_SHAPES if lanes == 8 else _SHAPES, key=lambda shape: _cycles(matrix, *shape)
    )
    for k, width in blocks(function, matrix.width, widest):
        for i, height in blocks(function, matrix.height, tallest):
            zero = function.constant(0.0, lanes)
            sums = [[Variable(zero) for _ in range(width)] for _ in range(height)]
            with function.loop(left.count) as panel:
                sides = [(left.at(panel, i), height), (right.at(panel, k), width)]
                # Only the shorter side fits in registers; the longer one streams past it.
                (short, count), (long, _) = sides if height <= width else sides[::-1]
                lines = list(zip(*sums, strict=True)) if height <= width else sums
                for part in range(0, left.rows, lanes):
                    held = [short.at(a * left.rows + part).load(lanes) for a in range(count)]
                    for b, line in enumerate(lines):
                        other = long.at(b * left.rows + part).load(lanes)
                        for factor, total in zip(held, line, strict=True):
                            total.set(fma(factor, other, total.get()))
            corner = matrix.at(i, k)
            for a, row in enumerate(sums):
                add_lanes(corner.at(a * matrix.down), [total.get() for total in row])


def _cycles(matrix: Matrix, tallest: int, widest: int) -> float:
    """Roughly, for one vector of rows: a block is bound by FMAs, by loads, or by latency."""
    return sum(
        downs * acrosses * max(height * width / 2, (height + width) * 0.7, 4.5)
        for downs, height in _split(matrix.height, tallest)
        for acrosses, width in _split(matrix.width, widest)
    )


def add_lanes(address: Reg, vectors: list[Reg]) -> None:
    """address[i] += the sum of the lanes of vectors[i]."""

    def pair(a: Reg, b: Reg) -> Reg:
        a, b = a.folded(4), b.folded(4)
        evens = [i // 2 * 2 + i % 2 * a.lanes for i in range(a.lanes)]
        return a.shuffle(b, evens) + a.shuffle(b, [i + 1 for i in evens])

    if len(vectors) >= 4 and vectors[0].lanes >= 4:
        ab, cd = pair(*vectors[:2]), pair(*vectors[2:4])
        sums = ab.shuffle(cd, [0, 1, 6, 7]) + ab.shuffle(cd, [2, 3, 4, 5])
    else:
        sums = pair(*vectors[:2]).folded(2) if len(vectors) >= 2 else vectors[0].folded()
    address.accumulate(sums)
    if rest := vectors[sums.lanes :]:
        add_lanes(address.at(sums.lanes), rest)
