"""Turning rows into columns, a square of numbers at a time."""

from collections.abc import Iterator, Sequence

from autograd_mini.jit.llvm.ir import Reg


def sides(length: int, most: int) -> Iterator[tuple[int, int, int]]:
    """(start, count, side) of the squares that cover a length, the largest first."""
    done = 0
    while done < length:
        if count := (length - done) // most:
            yield done, count, most
        done, most = done + count * most, most // 2


def turned(rows: Sequence[Reg]) -> list[Reg]:
    """The columns of these rows, whose count is a multiple of their width."""
    side, size = rows[0].lanes, 1
    lines = [_joined(rows[i::side]) for i in range(side)]
    lanes = len(rows)
    while size < side:  # Swap ever larger blocks across the diagonal of each square.
        low = [i + (lanes - size) * bool(i & size) for i in range(lanes)]
        for i in (i for i in range(side) if not i & size):
            a, b = lines[i], lines[i + size]
            lines[i], lines[i + size] = a.shuffle(b, low), a.shuffle(b, [k + size for k in low])
        size *= 2
    return lines


def _joined(pieces: Sequence[Reg]) -> Reg:
    if pieces[0].lanes == 1:
        return pieces[0].function.vector(pieces)
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [a.shuffle(b, range(2 * a.lanes)) for a, b in pairs]
    return pieces[0]
