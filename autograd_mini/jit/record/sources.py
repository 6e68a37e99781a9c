"""What a loop or `take` reads its rows from, as blocks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_mini.arrays.moves import Pack
from autograd_mini.arrays.operands import is_ours
from autograd_mini.arrays.storage import constant
from autograd_mini.arrays.windows import Window
from autograd_mini.engine import Value, graph, loops
from autograd_mini.engine.structure import RECORDED, Layout, split
from autograd_mini.engine.value import lift
from autograd_mini.jit import nodes
from autograd_mini.jit.record.blocks import Blocks
from autograd_mini.jit.record.numbers import EXACT, KINDS
from autograd_mini.jit.record.sorts import VALUE, Sort, sort_in, sort_of


class UnlikeRowsError(Exception):
    """The rows differ in structure, or hold more than numbers, so only Python can read them."""


@dataclass
class Source:
    """Number k of row i lies in the block at offsets[k] + i·down."""

    block: Value
    offsets: list[int]
    down: int
    sorts: list[Sort]
    narrowest: list[Sort]
    """Where the rows differ in sort, `sorts` are the widest."""

    def numbers(self, row: int) -> list[float]:
        numbers = graph.number(self.block)
        return [float(numbers.item(at + row * self.down)) for at in self.offsets]

    def runs(self) -> Iterator[tuple[int, nodes.Run]]:
        """(width, run) for each stretch of a row that lies evenly, all Values or none."""
        start, offsets, varies = 0, self.offsets, [sort.level == VALUE for sort in self.sorts]
        while start < len(offsets):
            stop = start + 1
            across = offsets[stop] - offsets[start] if stop < len(offsets) else 1
            while stop < len(offsets) and (offsets[stop] - offsets[stop - 1], varies[stop]) == (
                across,
                varies[start],
            ):
                stop += 1
            yield stop - start, nodes.Run(offsets[start], self.down, across)
            start = stop


def sources_of(trace: Blocks, xs: Any, sources: list[Source]) -> Layout:
    """The layout of a row of xs. The sources of its numbers are appended."""
    if found := loops.columns_of(xs):
        return Layout(None, found[0], tuple(sources_of(trace, part, sources) for part in found[1]))
    xs = xs.to_numpy() if hasattr(xs, "iloc") else xs
    if is_ours(xs) and is_block(xs):
        block, window = xs._stored().sources[0], xs._seen()
        sort = Sort(VALUE, True) if graph.varies(block) else sort_of(xs.dtype.type(0))
    elif (plain := _plain_array(xs)) is not None:
        array, sort = plain
        block, window = (
            constant(array) if trace.is_on else nodes.data(array),
            Window.whole(array.shape),
        )
    else:
        layout, items, sorts, narrowest = items_of(xs)
        if items:
            block = nodes.pack(list(map(lift, items)))
            sources.append(Source(block, [*range(len(sorts))], len(sorts), sorts, narrowest))
        return layout
    offsets = (
        Window(window.offset, window.shape[1:], window.strides[1:]).positions().ravel().tolist()
    )
    sorts = [sort] * len(offsets)
    sources.append(Source(block, offsets, window.strides[0], sorts, sorts))
    return Layout(window.shape[1:])


def _plain_array(xs: Any) -> tuple[NDArray[np.generic], Sort] | None:
    is_array = type(xs) in (np.ndarray, np.memmap)
    if not is_array and not (type(xs) in (list, tuple, range) and _of_one_kind(xs)):
        return None
    array = np.asarray(xs)
    sort = sort_in(array)
    return sort and (array, sort if is_array else sort_of(xs[0]))


def _of_one_kind(xs: Sequence[object]) -> bool:
    kinds = set(map(type, xs))
    return len(kinds) == 1 and kinds <= KINDS


def is_block(xs: Any) -> bool:
    """Whether it is an array that is not made of single numbers."""
    if not is_ours(xs):
        return _plain_array(xs) is not None
    storage = xs._stored()
    if not storage.is_live and storage.owners is not None:
        storage.read(Window.whole(storage.memory.shape))  # That merges the writes.
    return not storage.is_live and type(graph.operation(storage.sources[0])) is not Pack


def items_of(rows: Iterable[object]) -> tuple[Layout, list[object], list[Sort], list[Sort]]:
    """The layout of each row, all their numbers, and the widest and narrowest sorts in a row."""
    items: list[object] = []
    layouts = [split(row, items) for row in rows]
    if not are_exact(items) or not all(same(layout, layouts[0]) for layout in layouts):
        raise UnlikeRowsError
    width, sorts = layouts[0].size, list(map(sort_of, items))
    columns = [set(sorts[k::width]) for k in range(width)]
    widest, narrowest = ([reduce(f, own) for own in columns] for f in (Sort.joined, Sort.met))
    return layouts[0], items, widest, narrowest


def are_exact(items: list[object]) -> bool:
    """Whether floats can stand for them all."""
    return all(
        isinstance(x, (*RECORDED, float, np.bool_))
        or (isinstance(x, int | np.int64) and abs(int(x)) < EXACT)
        for x in items
    )


def same(a: Layout, b: Layout) -> bool:
    if a is b:
        return True
    fixed = a.fixed is b.fixed or (type(a.fixed) is type(b.fixed) is str and a.fixed == b.fixed)
    outer = (a.shape, a.container, len(a.parts)) == (b.shape, b.container, len(b.parts))
    return fixed and outer and all(map(same, a.parts, b.parts))
