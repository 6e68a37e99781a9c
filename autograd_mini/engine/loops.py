"""`map`, `scan`, `while_loop` and `take`. The plain Python here defines them; compiled, they mean
the same."""

import builtins
import operator
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import repeat
from typing import Any

from autograd_mini.engine import border, branches, structure, tracing
from autograd_mini.engine.structure import Layout, split
from autograd_mini.engine.value import Value

Step = Callable[[Any, Any], tuple[Any, Any]]


def map(f: Callable[..., Any], *xs: Any) -> Any:
    """Call f on each row and stack the results. With several arrays, f takes a row of each."""
    if not xs:
        raise TypeError("map takes a function and its rows, as in ag.map(f, xs)")
    return _run(plain_map, f, xs, _count("map", xs))


def scan(step: Step, state: Any, xs: Any = None, length: int | None = None) -> tuple[Any, Any]:
    """Carry a state along: step(state, x) -> (state, y). Returns the last state and the ys."""
    if xs is None and length is None:
        raise TypeError("scan needs rows xs, or a length if the steps take none")
    count = operator.index(length) if length is not None else _count("scan", [xs])
    if count < 0:
        raise ValueError(f"scan's length must be 0 or more but is {count}")
    if xs is not None and (rows := _count("scan", [xs])) != count:
        raise ValueError(f"scan's length is {count} but xs has {rows} rows; leave length out")
    state, ys = _run(plain_scan, step, state, xs, count)
    return _copied(state), ys


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """state = body(state), for as long as condition(state) holds."""
    return _copied(_run(plain_while, condition, body, state))


def take(table: Any, i: Any) -> Any:
    """table[i]: a number or a row, or an array of them if i is an array. Unlike indexing, it
    compiles once for every i."""
    if not structure.is_number(i) and structure.is_array(i):
        return border.arrays().taken(table, i)
    if (trace := tracing.current.get()) and isinstance(i, structure.RECORDED):
        return trace.take(table, i)
    return table[branches.decided(whole_index(i), i)]


def whole_index(i: Any) -> int:
    number = i.data if isinstance(i, Value) else i
    if not structure.is_number(number) or not float(number).is_integer():
        raise IndexError(f"take needs a whole number as its index but got {number!r}")
    return int(number)


def plain_map(f: Callable[..., Any], xs: Sequence[Any], count: int) -> Any:
    ys = Stack()
    for row in zip(*builtins.map(rows_of, xs), strict=True):
        ys.add(f(*row))
    return ys.result()


def plain_scan(step: Step, state: Any, xs: Any, count: int) -> tuple[Any, Any]:
    layout, ys = split(state, [], whole=True), Stack()
    for x in repeat(None, count) if xs is None else rows_of(xs):
        state, y = state_and_y(step(state, x))
        checked_state("scan", layout, state)
        ys.add(y)
    return state, ys.result()


def plain_while(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    layout = split(state, [], whole=True)
    while condition(state):
        state = body(state)
        checked_state("while_loop", layout, state)
    return state


def _run(plain_loop: Callable[..., Any], *arguments: Any) -> Any:
    if not callable(arguments[0]):
        raise TypeError(f"a loop takes its function first, not a {type(arguments[0]).__name__}")
    journal = tracing.journal.get()
    return journal.loop(plain_loop, *arguments) if journal else plain_loop(*arguments)


def _copied(state: Any) -> Any:
    """Native code cannot tell if the last state is the first one, or a row, so it never is."""
    return structure.mapped(lambda x: copy(x) if hasattr(x, "__array__") else x, state)


def state_and_y(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("scan's step must return a pair (state, y); with no y, return state, None")
    return result[0], result[1]


def checked_state(name: str, layout: Layout, state: Any) -> list[Any]:
    """The numbers and arrays of a state, which must have the layout that it started with."""
    items: list[Any] = []
    if (found := split(state, items, whole=True)) is not layout and found != layout:
        raise TypeError(
            f"the structure of {name}'s state changes from {layout} to {found}; "
            "start with a state of the structure that a step returns"
        )
    return items


def columns_of(xs: Any) -> tuple[structure.Container, Sequence[Any]] | None:
    """A tuple, dict or dataclass of arrays holds columns, side by side. Else xs holds rows."""
    found = None if type(xs) is list else structure.opened(xs)
    return None if found is None or all(builtins.map(structure.is_number, found[1])) else found


def rows_of(xs: Any) -> Iterator[Any]:
    if (found := columns_of(xs)) is None:
        yield from xs.to_numpy() if hasattr(xs, "iloc") else xs
        return
    for row in zip(*builtins.map(rows_of, found[1]), strict=True):
        yield found[0].holding(list(row))


def _count(name: str, columns: Sequence[Any]) -> int:
    counts = []
    for xs in columns:
        if found := columns_of(xs):
            counts.append(_count(name, found[1]))
        elif structure.is_array(xs) and getattr(xs, "ndim", 1) > 0:
            counts.append(len(xs))
        else:
            raise TypeError(
                f"{name} takes lists or arrays of rows, not a {type(xs).__name__}; "
                "let the function close over what all the rows share"
            )
    if len(set(counts)) > 1:
        raise ValueError(f"{name} needs the same count of rows in each array but got {counts}")
    return counts[0]


class Stack:
    """The results of a loop's steps. Each is read at once, since the next step may change it."""

    def __init__(self, layout: Layout | None = None, first_row: int = 0) -> None:
        self.layout, self.first_row, self.count = layout, first_row, 0
        self.parts: list[Any] = []
        """The numbers and arrays of each y in turn."""

    def add(self, y: Any) -> None:
        start = len(self.parts)
        found = split(y, self.parts, (list,), whole=True)
        if found.shape != ():
            self.parts[start:] = builtins.map(_as_it_is, self.parts[start:])
        self.layout = self.layout or found
        if found is not self.layout and found != self.layout:
            raise TypeError(
                f"the rows' results must be alike, but row 0 gives {self.layout} "
                f"and row {self.first_row + self.count} {found}"
            )
        self.count += 1

    def result(self) -> Any:
        """The structure of one y, with a first axis for the rows in each of its arrays."""
        if self.layout is None:
            return structure.assemble((0,), [])
        if self.layout.shape is not None:
            return border.arrays().as_array(self.parts)
        shapes = self.layout.shapes()
        columns = (self.parts[k :: len(shapes)] for k in range(len(shapes)))
        return self.layout.holding(builtins.map(border.arrays().as_array, columns))


def _as_it_is(part: Any) -> Any:
    if type(part) is list:
        return list(builtins.map(_as_it_is, part))
    return part if structure.is_number(part) else border.arrays().as_array(part).copy()
