"""Take a trace's stand-ins out of the places where the traced function stored them."""

import gc
import operator
from collections import deque
from collections.abc import Callable, Container, Iterable
from functools import partial
from types import CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.jit.watch import anatomy, libraries, probes
from autograd_mini.jit.watch.probes import ABSENT, Probe


def replace(
    changed: Iterable[Probe],
    old: Container[int],
    convert: Callable[[Any], Any],
    also: Iterable[Any],
) -> None:
    """`old` has the ids of the watched objects. Those that changed have probes of their own."""
    scrubber = _Scrubber(old, convert)
    scrubber.pending += also
    for probe in changed:
        scrubber.scrub_probe(probe)
    while scrubber.pending:
        scrubber.scrub(scrubber.pending.pop())


class _Scrubber:
    def __init__(self, old: Container[int], convert: Callable[[Any], Any]) -> None:
        self._old, self._convert = old, convert
        self._done: dict[int, tuple[Any, Any]] = {}  # By id: an object, and what takes its place.
        self.pending: list[Any] = []

    def scrub_probe(self, probe: Probe) -> None:
        kind, holder, key = probe.kind, probe.holder, probe.key
        if kind in (probes.ENTRY, probes.NO_ENTRY):
            self._entry(holder, key)
        elif kind is probes.LACKS:
            for name in kind.read(holder, key):
                self._entry(holder, name)
        elif kind is probes.ITEMS and key in (dict, MappingProxyType):  # A namespace's names.
            for name in holder.keys() - set(probe.seen):
                self._entry(holder, name)
        elif hasattr(key, "__set__"):
            self._slot(holder, key)
        elif kind in (probes.LIST, probes.ITEMS, probes.PAIRS, probes.EMPTY, probes.ARRAY):
            self._contents(holder)
        else:
            self._clean(kind.read(holder, key))

    def scrub(self, x: Any) -> None:
        """Clean an object that was not there before the call."""
        if type(x) is CellType:
            self._slot(x, CellType.cell_contents)
        elif type(x) is FunctionType:
            self._clean(x.__closure__)
            self._slot(x, vars(FunctionType)["__defaults__"])
        elif type(x) is MethodType:
            self._clean(x.__self__)
        elif type(x) is partial:
            x.__setstate__(self._clean((x.func, x.args, x.keywords, vars(x))))  # type: ignore[attr-defined]
        else:
            if issubclass(type(x), BaseException):
                self._slot(x, vars(BaseException)["args"])
            self._contents(x)
            for _, kind, holder, key in anatomy.attributes(x):
                (self._entry if kind is probes.ENTRY else self._slot)(holder, key)

    def _entry(self, holder: Any, key: Any) -> None:
        held = holder.get(key, ABSENT)
        if (clean := self._clean(held)) is held:
            return
        if type(holder) is MappingProxyType:  # A class's attributes are set through the class.
            [entries] = gc.get_referents(holder)
            owners = [x for x in gc.get_referrers(entries) if isinstance(x, type)]
            type.__setattr__(owners[0], key, clean)
        else:
            holder[key] = clean

    def _slot(self, holder: Any, descriptor: Any) -> None:
        held = probes.SLOT.read(holder, descriptor)
        if (clean := self._clean(held)) is not held:
            descriptor.__set__(holder, clean)

    def _contents(self, x: Any) -> None:
        base: Any = next((base for base in probes.CONTAINERS if issubclass(type(x), base)), None)
        if issubclass(type(x), np.ndarray) and x.dtype == object:
            flat = np.asarray(x).flat
            for at, held in enumerate(list(flat)):
                if (clean := self._clean(held)) is not held:
                    flat[at] = clean
        elif base is not None:
            is_dict = issubclass(base, dict)
            items = tuple(base.items(x) if is_dict else base.__iter__(x))
            if (clean := self._clean(items)) is not items:
                base.clear(x)
                if is_dict:
                    deque((base.__setitem__(x, *pair) for pair in clean), maxlen=0)
                else:
                    (set.update if base is set else base.extend)(x, clean)

    def _clean(self, root: Any) -> Any:
        """What takes root's place. Tuples are built anew, inmost first; the rest is queued."""
        done, stack = self._done, [root]
        while stack:
            x = new = stack.pop()
            kind: Any = type(x)
            if id(x) in done:
                continue
            is_inert = issubclass(kind, (*libraries.INERT, Value, type, ModuleType))
            if id(x) in self._old or (new := self._convert(x)) is not x or is_inert:
                pass
            elif issubclass(kind, tuple | frozenset):
                if waiting := [item for item in x if id(item) not in done]:
                    stack += [x, *waiting]
                    continue
                items = [done[id(item)][1] for item in x]
                if any(map(operator.is_not, items, x)):
                    base: Any = tuple if issubclass(kind, tuple) else frozenset
                    new = base.__new__(kind, items)
            elif not getattr(kind, "_read_by_traces", False):
                self.pending.append(x)
            done[id(x)] = x, new
        return done[id(root)][1]
