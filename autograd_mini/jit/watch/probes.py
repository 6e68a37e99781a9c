"""A probe is one place that could change, and what was seen there."""

import gc
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import compress
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from autograd_mini.jit.watch import contents, libraries, lists

ABSENT = object()
_UNROLLED = 64  # More probes of one kind than this are checked in a loop.


class Label(NamedTuple):
    """The last name on the way to an object, and where code mentions it."""

    name: str
    place: str = ""

    def __str__(self) -> str:
        return f"`{self.name}` ({self.place})" if self.place else f"`{self.name}`"


@dataclass(frozen=True, eq=False)
class Reading:
    read: Callable[[Any, Any], Any]
    """(holder, key) -> a snapshot."""
    quick: str = "False"
    """Code that is true only if {h}older and {k}ey still give the {s}napshot. It may raise."""


@dataclass(slots=True)
class Probe:
    kind: Reading
    holder: Any
    key: Any
    seen: Any
    noun: str
    label: Label

    def differs(self) -> bool:
        try:
            return not same(self.kind.read(self.holder, self.key), self.seen)
        except (AttributeError, BufferError, ValueError):  # What was there cannot be read now.
            return True

    def __str__(self) -> str:
        label = self.label
        if self.kind is LACKS:
            label = Label(", ".join(self.kind.read(self.holder, self.key)), label.place)
        return f"the {self.noun} {label}"


def same(first: Any, second: Any) -> bool:
    """Whether these are one object, or numbers, texts or tuples that no code could tell apart."""
    pairs = [(first, second)]
    for a, b in pairs:
        kind = type(a)
        if a is b:
            continue
        if kind is not type(b):
            return False
        if kind is tuple and len(a) == len(b):
            pairs += compress(zip(a, b, strict=True), map(operator.is_not, a, b))
        elif kind in (float, complex) or issubclass(kind, np.number):
            if np.asarray(a).tobytes() != np.asarray(b).tobytes():  # For -0.0 and NaN.
                return False
        elif kind not in (int, str, bytes, bytearray, range) or a != b:
            return False
    return True


def _slot(holder: object, descriptor: Any) -> object:
    try:
        return descriptor.__get__(holder)
    except (AttributeError, ValueError):  # An empty slot; an empty cell.
        return ABSENT


def _items(holder: object, base: Any) -> tuple[object, ...]:
    return tuple(base.__iter__(holder))


def _pairs(holder: Any, base: Any) -> tuple[object, ...]:
    return tuple(base.keys(holder)), tuple(dict.values(holder))


def _array(holder: object, _: None) -> tuple[object, ...]:
    array = np.asarray(holder)
    if array.dtype.hasobject:
        return array.shape, array.dtype, tuple(array.ravel().tolist())
    return array.shape, array.dtype, array.tobytes()


def _cached(function: Any, _: None) -> tuple[object, ...]:
    """The results in an `lru_cache` that could be changed in place."""
    pending, mutable = [], []
    for held in gc.get_referents(function):
        if type(held) is not dict:
            pending.append(held)
        elif held is not vars(function):
            pending += held.values()
    for held in pending:
        if type(held) is tuple:
            pending += held
        elif not isinstance(held, (*libraries.INERT, type)) and type(held) is not object:
            is_link = type(held).__name__ == "_lru_list_elem"
            if not is_link and held is not function.__wrapped__:
                mutable.append(held)
    return tuple(mutable)


@cache
def field(name: str) -> Reading:
    """An attribute that the interpreter itself keeps, such as `__code__`."""
    return Reading(_slot, f"{{h}}.{name} is {{s}}")


ENTRY = Reading(lambda holder, key: holder.get(key, ABSENT), "{h}[{k}] is {s}")
NO_ENTRY = Reading(ENTRY.read, "{k} not in {h}")
LACKS = Reading(lambda holder, names: (*sorted(names.intersection(holder)),), "{k}.isdisjoint({h})")
SLOT = Reading(_slot, "{k}.__get__({h}) is {s}")
TYPE = Reading(lambda holder, _: type(holder), "type({h}) is {s}")
LIST = Reading(_items)
ITEMS = Reading(_items, "{k}.__len__({h}) == len({s}) and all(map(is_, {k}.__iter__({h}), {s}))")
PAIRS = Reading(
    _pairs,
    "len({h}) == len({s}[0]) and all(map(is_, {k}.keys({h}), {s}[0])) "
    "and all(map(is_, dict.values({h}), {s}[1]))",
)
EMPTY = Reading(_pairs, "not {h}")
ARRAY = Reading(_array, "is_same_array({h}, {s}, {k})")
READING = Reading(lambda holder, read: read(holder), "{k}({h}) is {s}")
CACHED = Reading(_cached)
CONTAINERS: dict[type, Reading] = {
    list: LIST, OrderedDict: PAIRS, dict: PAIRS, set: ITEMS, deque: ITEMS, bytearray: ITEMS,
}  # fmt: skip


def quick_check(probes: Sequence[Probe]) -> Callable[[], bool]:
    """One generated function that tells whether no probe differs.

    It asks `differs` only where an object is no longer the very same one.
    """
    scope: dict[str, Any] = {"is_": operator.is_, "is_same_array": contents.is_same_array}
    scope["slowly"] = lambda: not any(probe.differs() for probe in probes)
    groups, lines = defaultdict(list), []
    for probe in probes:
        groups[probe.kind].append(probe)
    if group := groups.pop(LIST, None):
        scope["lists_hold"] = _list_check(group)
        lines.append("if not lists_hold(): return False")
    for g, (kind, group) in enumerate(groups.items()):
        rows = [(probe.holder, probe.key, probe.seen, probe) for probe in group]
        test = f"if not ({kind.quick}) and {{p}}.differs(): return False"
        if len(rows) > _UNROLLED:
            scope[f"rows{g}"] = rows
            lines += [f"for h, k, s, p in rows{g}:", " " + test.format(h="h", k="k", s="s", p="p")]
            continue
        for r, row in enumerate(rows):
            names = {letter: f"{letter}{g}_{r}" for letter in "hksp"}
            scope.update(zip(names.values(), row, strict=True))
            lines.append(test.format(**names))
    body = "".join(f"  {line}\n" for line in [*lines, "return True"])
    exec(_compiled(f"def check():\n try:\n{body} except Exception:\n  return slowly()"), scope)
    check: Callable[[], bool] = scope.pop("check")
    # The interpreter tunes code to one scope, so each check needs a copy of its own.
    check.__code__ = check.__code__.replace()
    return check


@lru_cache(maxsize=64)
def _compiled(source: str) -> CodeType:
    return compile(source, "<watch>", "exec")


def _list_check(probes: list[Probe]) -> Callable[[], bool]:
    first_unlike = lists.comparer()
    pairs = [side for probe in probes for side in (probe.holder, list(probe.seen))]

    def lists_hold() -> bool:
        at = first_unlike(pairs, 0)
        while at >= 0:
            now = list.copy(pairs[at])
            if not same(tuple(now), probes[at // 2].seen):
                return False
            pairs[at + 1] = now  # Equal numbers at new addresses: be quick the next time.
            at = first_unlike(pairs, at + 2)
        return True

    return lists_hold
