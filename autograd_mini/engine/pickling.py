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

from autograd_mini.engine.backward import topological_order

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

_thread = threading.local()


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


def preamble(node: Value) -> tuple[object, ...]:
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


def copied(node: Value, memo: dict[int, Any] | None = None) -> Any:
    """What `copy`, or with a memo `deepcopy`, makes of an object that has only `__reduce__`."""
    restore, fields, state = node.__reduce__()
    if memo is not None:
        fields = [copy.deepcopy(field, memo) for field in fields]
    new = restore(*fields)
    if memo is not None:
        memo[id(node)] = new
        state = copy.deepcopy(state, memo)
    if state:
        vars(new).update(state)
    return new
