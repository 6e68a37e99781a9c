"""A loop's step that changes its state in place, as `v += dt * a` does to an array."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd_mini.arrays.operands import is_ours
from autograd_mini.engine import Value, structure, tracing
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.trials import abandon
from autograd_mini.jit.watch import Watch


def _is_array(x: object) -> bool:
    return isinstance(x, np.ndarray) or is_ours(x)


def parts_of(x: object) -> Iterator[object]:
    """The containers and arrays in a structure, each before what it holds."""
    if found := structure.opened(x):
        yield x
        for item in found[1]:
            if not isinstance(item, (float, Value)):  # A model's lists hold thousands.
                yield from parts_of(item)
    elif _is_array(x):
        yield x


def _places(x: object) -> list[object]:
    """The parts of a state. An array with no axes counts as a number."""
    return [part for part in parts_of(x) if not _is_scalar_array(part)]


def _is_scalar_array(x: Any) -> bool:
    return _is_array(x) and not x.ndim


def keeps_a_scalar_array(before: list[object], state: object) -> bool:
    """Whether one of these parts is such an array, and is handed on, so may have been written."""
    scalars = {id(part) for part in before if _is_scalar_array(part)}
    return bool(scalars) and not scalars.isdisjoint(map(id, parts_of(state)))


def holds_plain_arrays(x: object) -> bool:
    """Not if it holds a Series or a masked array, which would come back as NumPy's own."""
    if found := structure.opened(x):
        return all(map(holds_plain_arrays, found[1]))
    is_plain = type(x) in (np.ndarray, np.memmap) or is_ours(x) or structure.is_number(x)
    return is_plain or not structure.is_array(x)


def classes_in(x: object) -> list[type]:
    """Of the dataclasses and named tuples in a structure, whose methods a function may call."""
    kinds = dict.fromkeys(type(part) for part in parts_of(x) if not _is_array(part))
    return [kind for kind in kinds if kind.__module__ not in ("builtins", "collections")]


def objects_in(x: object) -> list[object]:
    """What a structure holds besides numbers and arrays, such as a random generator."""
    others = [leaf for leaf in _leaves(x) if leaf is not None]
    return [leaf for leaf in others if not (structure.is_number(leaf) or structure.is_array(leaf))]


def contents_of(part: Any) -> list[object]:
    """One of these is another object once the part has been changed."""
    if found := structure.opened(part):
        return [*(found[0].keys or ()), *found[1]]
    if is_ours(part):
        return [part._stored().version]
    return list(np.asarray(part).flat) if part.dtype == object else [part.tobytes()]


def differs(part: Any, before: list[object]) -> bool:
    now = contents_of(part)
    if issubclass(type(part), np.ndarray) and part.dtype != object:
        return now != before
    return len(now) != len(before) or not all(map(operator.is_, now, before))


def _overlap(a: Any, b: Any) -> bool:
    if not (_is_array(a) and _is_array(b)):
        return a is b
    return np.shares_memory(*[x._layout if is_ours(x) else x for x in (a, b)])


def _owner(part: Any) -> int:
    """The same for an array and its views."""
    if is_ours(part):
        return id(part._stored())
    return id(part.base if _is_array(part) and part.base is not None else part)


class InPlace:
    """Native code cannot change the user's objects. But if a part of the state that any step
    changes is handed on by every step, and is seen in no other way, it is enough to write the last
    numbers into it."""

    def __init__(self, state: object, rows: object, watch: Watch) -> None:
        self._state, self._rows, self._watch = state, rows, watch
        self._changed: set[int] = set()
        self._replaced: set[int] = set()
        self._repeated: set[int] = set()
        """The places whose parts a step has put in another place too."""

    def _is_shared(self, place: int) -> bool:
        part = (others := _places(self._state)).pop(place)
        others += [*parts_of(self._rows), *self._watch.arrays()]
        return self._watch.has_reached(part) or any(_overlap(part, x) for x in others)

    @contextmanager
    def noting(self, state: object, row: object) -> Iterator[Callable[[object], None]]:
        """Around a step. Call what this yields with the state that the step returns."""
        parts, row_parts = _places(state), list(parts_of(row))
        before = [contents_of(part) for part in (*parts, *row_parts)]
        replaced, repeated = set(self._replaced), set(self._repeated)

        def returned(new: object) -> None:
            pairs = enumerate(zip(parts, news := _places(new), strict=False))
            others = {i: _owner(b) for i, (a, b) in pairs if a is not b}
            replaced.update(others)
            owners = set(others.values())
            repeated.update(i for i, part in enumerate(parts) if _owner(part) in owners)
            if len(set(ids := [id(x) for x in news if not isinstance(x, tuple)])) < len(ids):
                repeated.update(range(len(parts)))  # Written back, one would become two.

        yield returned
        changed = {i for i, part in enumerate(parts) if differs(part, before[i])} - self._changed
        is_seen = any(map(self._is_shared, changed)) or (changed | self._changed) & (
            replaced | repeated
        )
        if is_seen or any(map(differs, row_parts, before[len(parts) :])):
            abandon(Reason.EFFECT_IN_LOOP)
        # Only now, since the loop may go on without a step that was refused.
        self._changed, self._replaced, self._repeated = self._changed | changed, replaced, repeated

    def keeps_its_objects(self) -> bool:
        """If not, who else holds a part of the state is known only to Python."""
        parts = _places(self._state)
        return all(isinstance(parts[place], tuple) for place in self._replaced)

    def written_back(self, final: object) -> object:
        """The last state, in the user's own objects where the steps hand those on."""
        own = enumerate(_places(self._state))

        def merged(new: Any) -> object:
            found = structure.opened(new)
            if not found and (not _is_array(new) or _is_scalar_array(new)):
                return new
            place, old = next(own)
            items = list(map(merged, found[1])) if found else new
            if place in self._changed:
                _refill(old, found and found[0].keys, items)
            elif place in self._replaced:
                return found[0].holding(items) if found else new
            return old

        return merged(final)


class Boxes:
    """The numbers of a state that come in arrays with no axes, as from `np.where`.

    `+=` changes such an array in place, but not a stand-in. So Python's own steps get the arrays,
    and a step that can tell the two apart differs from its recording.
    """

    def __init__(self, state: object) -> None:
        self._places = {k for k, x in _starts(state) if _is_box(x)}

    def check(self, state: object) -> None:
        """One that a step has returned. Native code could not say which kind the last one is."""
        for k, x in _starts(state) if tracing.current.get() is None else ():
            if _is_box(x) != (k in self._places) and not isinstance(x, Value):
                abandon(Reason.ODD_STATE)

    def around(self, numbers: Iterable[object]) -> Iterator[object]:
        for k, x in enumerate(numbers):
            is_plain = issubclass(type(x), np.generic | float | int)
            yield np.array(x) if k in self._places and is_plain else x


def _is_box(x: object) -> bool:
    return type(x) is np.ndarray and not x.ndim


def _starts(state: object) -> Iterator[tuple[int, object]]:
    """Its numbers and arrays, each with its place among all of its numbers."""
    start = 0
    for x in _leaves(state):
        if size := structure.split(x, [], whole=True).size:
            yield start, x
        start += size


def _leaves(x: object) -> list[object]:
    found = structure.opened(x)
    return [leaf for item in found[1] for leaf in _leaves(item)] if found else [x]


def _refill(part: Any, keys: tuple[Any, ...] | None, items: Any) -> None:
    if keys is None:
        part[slice(None) if isinstance(part, list) else ...] = items
        return
    for key, item in zip(keys, items, strict=True):
        (operator.setitem if isinstance(part, dict) else setattr)(part, key, item)
