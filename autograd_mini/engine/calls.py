"""The calls of transformations that are under way, in any thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from autograd_mini.engine.backward import topological_order

if TYPE_CHECKING:
    from autograd_mini.engine.value import Value

_arguments: dict[object, Sequence[Value]] = {}


@contextmanager
def differentiating(arguments: Sequence[Value]) -> Iterator[None]:
    _arguments[call := object()] = arguments
    try:
        yield
    finally:
        del _arguments[call]


def under_way() -> bool:
    return bool(_arguments)


def highest_order() -> int:
    """How often what is recorded now can be differentiated: by each call, then by backward()."""
    return len(_arguments) + 1


def lead_to(results: Sequence[Value]) -> bool:
    """Whether a call needs these results' graph. Its worker threads know it by this alone."""
    arguments = {x for call in list(_arguments.values()) for x in call}
    if not arguments:
        return False
    oldest = min(x._serial for x in arguments)
    return not arguments.isdisjoint(topological_order(results, since=oldest))
