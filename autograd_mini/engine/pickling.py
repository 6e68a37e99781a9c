"""Pickling and copying a graph without recursion, each node once.

Pickle follows references depth first. So a node first hands over its ancestors as a flat list,
inputs first; by the time pickle meets a node's own inputs, it already knows them.
"""

from __future__ import annotations

import copy
import threading
import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from autograd_mini.engine import calls, table, tracing
from autograd_mini.engine.backward import NO_INPUTS, topological_order
from autograd_mini.engine.fields import ARGUMENT, VARIES, next_serial
from autograd_mini.engine.op import Op

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

_thread = threading.local()


class Pickled:
    """How a Value is pickled and copied."""

    __slots__ = ()

    def __reduce__(self: Any) -> tuple[Any, ...]:
        if _stands_for_a_float(self):
            raise calls.RefusedError(
                "pickling would cut this Value off from the argument that is being differentiated, "
                "so it cannot go to another process; use threads, or call ag.grad in the worker",
                [self],
            )
        if trace := tracing.current.get():
            trace.abandon("it copies or pickles a Value")
        grad = self._grad if type(self._grad) is float else 0.0
        fields = self._operation, self.inputs, self._seen, self._number, grad, self.label
        kind, state = getattr(self, "_pickles_as", type(self)), getattr(self, "__dict__", None)
        return restore, (_preamble(self), kind, *fields), state

    def __copy__(self: Any, *memo: Any) -> Any:
        return self if _stands_for_a_float(self) else _copied(self, *memo)

    __deepcopy__ = __copy__


def _stands_for_a_float(node: Value) -> bool:
    return bool(node._flags & ARGUMENT and calls.needing([node]))


def restore(_: object, kind: type[Value], op: Op, inputs: Any, seen: Any, *fields: Any) -> Value:
    """Pickles name this function."""
    new = object.__new__(kind)
    new._operation, new._left, new._right = op, inputs or NO_INPUTS, None
    new._number, new._grad, new.label = fields
    new._left_was, new._was = seen[:-1], seen[-1] if seen else new._number
    new._flags = 0 if op.name == table.constant.name else VARIES
    new._group, new._serial = None, next_serial()
    return new


@dataclass
class _Progress:
    """What one pickler has met. Only that pickler's memo keeps this alive."""

    listed: set[Value] = field(default_factory=set)
    waiting: set[Value] = field(default_factory=set)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickler reduces an object once, so this one has met nothing yet.
        self.listed, self.waiting = set(), set()
        return tuple, ()


@dataclass
class _Ancestors:
    node: Value
    progress: _Progress

    def __reduce__(self) -> tuple[Any, ...]:
        listed = self.progress.listed
        order = topological_order([self.node], lambda node: node not in listed)
        fresh = [node for node in order[:-1] if node not in listed]
        listed.update(order)
        self.progress.waiting.update(fresh)
        return len, (fresh,)


def _preamble(node: Value) -> tuple[object, ...]:
    """What must be pickled before the node's own fields."""
    if not node.inputs:
        return ()
    progress = _thread.progress() if hasattr(_thread, "progress") else None
    if progress is None:
        progress = _Progress()
        _thread.progress = weakref.ref(progress)
    if node in progress.waiting:
        progress.waiting.remove(node)
        return ()
    return progress, _Ancestors(node, progress)


def _copied(node: Value, memo: dict[int, Any] | None = None) -> Any:
    """What `copy`, or with a memo `deepcopy`, makes of an object that has only `__reduce__`."""
    _, fields, state = node.__reduce__()
    if memo is not None:
        fields = [copy.deepcopy(field, memo) for field in fields]
    new = restore(*fields)
    if memo is not None:
        memo[id(node)] = new
        state = copy.deepcopy(state, memo)
    if state:
        vars(new).update(state)
    return new
