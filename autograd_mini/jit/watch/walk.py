"""A walk follows a function's names from object to object, and leaves probes on the way.

Which object meets which attribute name is not known before a call. So a name that any reached
code mentions is followed on every reached object. Only a module's names are looked up exactly.
"""

import random
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.engine.state import Resident
from autograd_mini.jit.watch import anatomy, libraries, probes, purity
from autograd_mini.jit.watch.probes import ABSENT, Label, Probe, Reading

MAX_FUNCTIONS = 2_000
MAX_PLACES = 200_000
MAX_ITEMS = 20_000_000
MAX_BYTES = 2**28

_SCALARS = {float, int, bool, str, type(None), Value, Resident}

# In place of a probe: to mention the name is to reach outside, or to read a generator's state.
OUTSIDE, SEEDED = Reading(probes.ENTRY.read), Reading(probes.ENTRY.read)


class TooMuchError(Exception):
    pass


class Walk:
    """What has been reached and mentioned so far, and the probes that were left."""

    def __init__(self) -> None:
        self.probes: list[Probe] = []
        self.traces_of_use: list[Probe] = []
        """What f must not change, though others may: the states of generators, for one."""
        self.unrepeatable: str | None = None
        self.reached: dict[int, object] = {}
        self.named: list[object] = []
        self.items: list[Sequence[object]] = []
        """The numbers, texts and Values that were met under a name, and in containers."""
        self.pending: deque[tuple[object, Label]] = deque()
        self._names: dict[str, str] = {}  # The attributes mentioned so far, each with its place.
        self._unnamed: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self.namespaces: dict[int, tuple[Mapping[str, object], Label]] = {}
        self.classes: set[type] = set()
        self._probed: set[tuple[Reading, int, int | str]] = set()
        self.seeds: list[tuple[str, Label]] = []
        self.replaced: list[tuple[object, Label]] = []
        """Where code names one of `libraries.REPLACED`, other than to call it."""
        self._spent: dict[str, int] = defaultdict(int)
        self._watches_draws = False

    def watch_draws(self) -> None:
        """Only if f may draw, since a failed trial rewinds other threads' draws too."""
        if not self._watches_draws:
            self._watches_draws = True
            for name, generator in libraries.global_generators().items():
                self.generator(generator, Label(name), self.traces_of_use)

    def note_library(self, module: str | None) -> None:
        if libraries.may_draw(module):
            self.watch_draws()

    def refuse(self, cause: str | None, label: Label) -> None:
        if cause and not self.unrepeatable:
            self.unrepeatable = f"it can reach {cause} through {label}"

    def spend(self, amount: int, limit: int, what: str, label: Label) -> None:
        self._spent[what] += amount
        if self._spent[what] > limit:
            raise TooMuchError(f"more than {limit:,} {what}, the last in {label}")

    def probe(self, kind: Reading, holder: object, key: object, noun: str, label: Label) -> Any:
        seen = kind.read(holder, key)
        if (place := (kind, id(holder), key if type(key) is str else id(key))) not in self._probed:
            self._probed.add(place)
            self.spend(1, MAX_PLACES, "containers and attributes", label)
            kind = probes.NO_ENTRY if kind is probes.ENTRY and seen is ABSENT else kind
            self.probes.append(Probe(kind, holder, key, seen, noun, label))
        return seen

    def field(self, holder: object, owner: type, name: str, noun: str, label: Label) -> Any:
        return self.probe(probes.field(name), holder, vars(owner)[name], noun, label)

    def reach(self, x: object, label: Label) -> None:
        if type(x) in _SCALARS or x is ABSENT:
            self.named.append(x)
            return
        if libraries.makes_generator(x):
            self.refuse("a new generator that may have no seed", label)
        if id(x) not in self.reached:
            self.spend(1, MAX_PLACES, "objects", label)
            self.reached[id(x)] = x
            self.pending.append((x, label))

    def reach_all(self, items: Sequence[object], label: Label) -> None:
        self.items.append(items)
        if not _SCALARS.issuperset(map(type, items)):
            for item in items:
                if type(item) not in _SCALARS:
                    self.reach(item, label)

    def mention(self, names: Iterable[str], place: str) -> None:
        for name in names:
            if name in self._names:
                continue
            self._names[name] = place
            self.mention(libraries.ATTRIBUTE_USES.get(name, ()), place)
            wanted = [*filter(_may_be_computed, self._unnamed)] if name == "__dict__" else [name]
            for each in sorted(wanted):
                for kind, holder, key in self._unnamed.pop(each, ()):
                    self._attribute(kind, holder, key, Label(each, place))

    def scalars(self) -> Iterator[object]:
        return chain(self.named, *self.items)

    def spent(self, what: str) -> int:
        return self._spent[what]

    def has_met(self, name: str) -> bool:
        return name in self._names

    def _attribute(self, kind: Reading, holder: object, key: Any, label: Label) -> None:
        if kind is OUTSIDE:
            self.refuse(key, label)
        elif kind is SEEDED:
            self.generator(holder, key, self.probes)
        else:
            self.reach(self.probe(kind, holder, key, "attribute", label), label)

    def offer(
        self,
        name: str,
        kind: Reading,
        holder: object,
        key: object,
        now: bool = False,
        by: Label | None = None,
    ) -> None:
        """Follow an attribute as soon as some code mentions it. `by` leads to its holder."""
        any_name = "__dict__" in self._names and _may_be_computed(name)
        if now and by:
            self._attribute(kind, holder, key, by)
        elif now or any_name or name in self._names:
            self._attribute(kind, holder, key, Label(name, self._names.get(name, "")))
        else:
            self._unnamed[name].append((kind, holder, key))

    def finish(self) -> None:
        """Watch for the attributes that are mentioned but absent, and judge the seeds."""
        if self.has_met("__init__"):  # A new network draws its weights.
            self.watch_draws()
        names = frozenset(self._names) | anatomy.SPECIAL_METHODS
        absent: dict[tuple[str, ...], frozenset[str]] = {}
        for namespace, label in self.namespaces.values():
            if (keys := tuple(namespace)) not in absent:
                absent[keys] = names.difference(keys)
            self.probe(probes.LACKS, namespace, absent[keys], "new attribute", label)
            if "__dict__" in names:
                self.probe(probes.ITEMS, namespace, type(namespace), "attributes of", label)
        for value in self.scalars() if "label" in self._names else ():
            if isinstance(value, Value):
                self.field(value, Value, "label", "attribute", Label("label", self._names["label"]))
        for builtin, label in self.replaced:
            if id(builtin) in self.reached:
                self.refuse("a builtin that it also holds, and so could compare,", label)
        for name, label in self.seeds:
            seeds = [
                probe.seen for probe in self.probes if probe.label.name.rpartition(".")[2] == name
            ]
            if not seeds or not all(isinstance(seed, int | np.integer) for seed in seeds):
                self.refuse("a new generator that may have no seed", label)

    def generator(self, x: object, label: Label, among: list[Probe]) -> None:
        if isinstance(x, random.SystemRandom):
            return self.refuse("the system's randomness", label)
        read, noun = libraries.state_of, "state of the generator"
        return among.append(Probe(probes.READING, x, read, read(x), noun, label))

    def namespace(self, namespace: Mapping[str, object], label: Label) -> None:
        self.namespaces[id(namespace)] = namespace, label
        for name in list(namespace):
            self.offer(name, probes.ENTRY, namespace, name)


def _may_be_computed(name: str) -> bool:
    """Whether `getattr` with a computed name counts as mentioning it."""
    return name not in libraries.ON_DEMAND and purity.is_pure_method(name)
