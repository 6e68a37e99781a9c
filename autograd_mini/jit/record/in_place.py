"""A loop's step that changes its state in place, as `v += dt * a` does to an array."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd_mini.arrays.operands import is_ours
from autograd_mini.engine import structure
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.trials import abandon


def _is_array(x: object) -> bool:
    return isinstance(x, np.ndarray) or is_ours(x)


def parts_of(x: object) -> Iterator[object]:
    """The containers and arrays in a structure, each before what it holds."""
    if found := structure.opened(x):
        yield x
        for item in found[1]:
            yield from parts_of(item)
    elif _is_array(x):
        yield x


def classes_in(x: object) -> list[type]:
    """Of the dataclasses and named tuples in a structure, whose methods a function may call."""
    kinds = dict.fromkeys(type(part) for part in parts_of(x) if not _is_array(part))
    return [kind for kind in kinds if kind.__module__ not in ("builtins", "collections")]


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


class InPlace:
    """Native code cannot change the user's objects. But if a part of the state that any step
    changes is handed on by every step, it is enough to write the last numbers into it."""

    def __init__(self, state: object) -> None:
        self._state = state
        self._changed: set[int] = set()
        self._replaced: set[int] = set()
        ids = [id(part) for part in parts_of(state)]
        self._replaced.update(i for i, own in enumerate(ids) if ids.count(own) > 1)

    @contextmanager
    def noting(self, state: object, row: object) -> Iterator[Callable[[object], None]]:
        """Around a step. Call what this yields with the state that the step returns."""
        parts, row_parts = list(parts_of(state)), list(parts_of(row))
        before = [contents_of(part) for part in (*parts, *row_parts)]

        def returned(new: object) -> None:
            pairs = enumerate(zip(parts, parts_of(new), strict=False))
            self._replaced.update(i for i, (a, b) in pairs if a is not b)

        yield returned
        self._changed.update(i for i, part in enumerate(parts) if differs(part, before[i]))
        if self._changed & self._replaced or any(map(differs, row_parts, before[len(parts) :])):
            abandon(Reason.EFFECT_IN_LOOP)

    def written_back(self, final: object) -> object:
        """The last state, in the user's own objects where those are changed in place."""
        if not self._changed:
            return final
        own = dict(enumerate(parts_of(self._state)))
        places = iter(own)

        def merged(new: Any) -> object:
            found = structure.opened(new)
            if not found and not _is_array(new):
                return new
            old = own[place] if (place := next(places)) in self._changed else None
            items = list(map(merged, found[1])) if found else new
            if old is None:
                return found[0].holding(items) if found else new
            _refill(old, found and found[0].keys, items)
            return old

        return merged(final)


def _refill(part: Any, keys: tuple[Any, ...] | None, items: Any) -> None:
    if keys is None:
        part[slice(None) if isinstance(part, list) else ...] = items
        return
    for key, item in zip(keys, items, strict=True):
        (operator.setitem if isinstance(part, dict) else setattr)(part, key, item)
