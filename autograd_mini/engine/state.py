"""Numbers that last from call to call: writing them as one act, and where they live."""

import operator
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from math import isfinite
from typing import Any

from autograd_mini.engine import tracing
from autograd_mini.engine.value import Value

Rule = Callable[..., Sequence[Any]]

_write = vars(Value)["_number"].__set__


class Memory(array):  # type: ignore[type-arg]
    """Floats that change in place, and that native code can reach."""

    @classmethod
    def of(cls, numbers: Iterable[float]) -> "Memory":
        return cls("d", numbers)

    def __deepcopy__(self, memo: object) -> "Memory":
        return Memory.of(self)


class Resident(Value):
    """A leaf whose `.data` and `.grad` live in a Memory, where compiled code can reach them."""

    __slots__ = ()
    _pickles_as = Value
    # It must have a Value's very slots. A leaf leaves these three empty, so they get other names.
    _home: Any = vars(Value)["_left_was"]
    _data_at: Any = vars(Value)["_right_was"]
    _grad_at: Any = vars(Value)["_was"]

    @property
    def _number(self) -> Any:
        return self._home[self._data_at]

    @_number.setter
    def _number(self, number: float) -> None:
        self._home[self._data_at] = number

    @property
    def _grad(self) -> Any:
        return self._home[self._grad_at]

    @_grad.setter
    def _grad(self, number: float) -> None:
        self._home[self._grad_at] = number


Resident.__name__ = "Value"


def addresses(leaves: Sequence[Value]) -> list[tuple[int, int] | None]:
    """Where each one's data and grad live from now on. None for one that cannot move."""
    with tracing.gradients_lock:
        movers: list[Any] = [x for x in dict.fromkeys(leaves) if _can_move(x)]
        home = Memory.of([x._number for x in movers] + [x._grad for x in movers])
        for i, x in enumerate(movers):
            Resident._home.__set__(x, home)
            Resident._data_at.__set__(x, i)
            Resident._grad_at.__set__(x, len(movers) + i)
            x.__class__ = Resident
    return [_address(x) if type(x) is Resident else None for x in leaves]


def _can_move(x: Value) -> bool:
    return type(x) is Value and not x.inputs


def _address(leaf: Resident) -> tuple[int, int]:
    start = leaf._home.buffer_info()[0]
    return start + 8 * leaf._data_at, start + 8 * leaf._grad_at


def assign(leaves: Iterable[Value], numbers: Iterable[Any], *also: Iterable[None]) -> None:
    """Write all the numbers, and run `also`, as one act that Ctrl-C cannot cut in two.

    Python handles signals between bytecodes, and the last line runs none.
    """
    leaves, numbers = list(leaves), list(numbers)
    writes: Iterable[None] = map(_write, leaves, numbers)
    if trace := tracing.current.get():
        writes = map(trace.write_data, leaves, numbers)
    elif journal := tracing.journal.get():
        journal.note_data(leaves)
    if not trace and Resident in set(map(type, leaves)):
        writes = map(operator.call, list(map(_writer, leaves)), numbers)
    deque(chain(writes, *also), maxlen=0)


def clear_gradients(leaves: Sequence[Value]) -> None:
    """As `.grad = 0.0` for each."""
    if trace := tracing.current.get():
        for leaf in leaves:
            trace.write_grad(leaf, 0.0)
        return
    if journal := tracing.journal.get():
        journal.note_grads(leaves)
    for leaf in leaves:
        leaf._grad = 0.0


def _writer(leaf: Value) -> Callable[[float], None]:
    if type(leaf) is Resident:
        return partial(operator.setitem, leaf._home, leaf._data_at)
    return partial(_write, leaf)


def update(
    rule: Rule,
    shared: Sequence[Any],
    leaves: Sequence[Value],
    memory: Sequence[Memory],
    counter: Value,
) -> int | None:
    """Set each leaf's (data, *memory) to rule(shared, data, grad, *memory), and count the step.

    If a result is not finite, nothing changes, and this returns the position of its leaf.
    """
    if trace := tracing.current.get():
        return trace.update(rule, shared, leaves, memory, counter)
    columns, failed = updated(rule, shared, leaves, [x._grad for x in leaves], memory)
    if failed is None:
        if journal := tracing.journal.get():
            journal.note_memory(memory)
        assign(
            [*leaves, counter], [*columns[0], counter._number + 1], refilled(memory, columns[1:])
        )
    return failed


def updated(
    rule: Rule,
    shared: Sequence[float],
    leaves: Sequence[Value],
    gradients: Sequence[float],
    memory: Sequence[Sequence[float]],
) -> tuple[list[Sequence[float]], int | None]:
    """The new columns of `update`, and what it returns."""
    rows = [
        rule(shared, x._number, *rest) for x, *rest in zip(leaves, gradients, *memory, strict=True)
    ]
    if not isinstance(rows[0], Sequence) or len(rows[0]) != 1 + len(memory):
        raise TypeError(
            f"update must return a tuple of the new weight and {len(memory)} remembered number(s), "
            f"but returned {rows[0]!r}"
        )
    columns: list[Sequence[float]] = list(zip(*rows, strict=True))
    if all(all(map(isfinite, column)) for column in columns):
        return columns, None
    return columns, next(i for i, row in enumerate(rows) if not all(map(isfinite, row)))


def refilled(memory: Sequence[Memory], columns: Iterable[Sequence[float]]) -> Iterable[None]:
    """Writes that are yet to run, for `assign`."""
    contents = [array("d", column) for column in columns]
    return map(operator.setitem, memory, [slice(None)] * len(memory), contents)
