"""`group`: names for the parts of a computation, by which pictures fold it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Group:
    """One stay inside a `with group(...)` block, or one call of a module."""

    __slots__ = ("module", "name", "parent")

    def __init__(self, name: str, parent: "Group | None", module: Any = None) -> None:
        self.name, self.parent, self.module = name, parent, module

    def __repr__(self) -> str:
        return f"<group {self.name!r}>"


innermost: ContextVar[Group | None] = ContextVar("group", default=None)


@contextmanager
def group(name: str) -> Iterator[None]:
    """Name the nodes that this thread makes inside the block. Groups nest."""
    if not isinstance(name, str):
        raise TypeError(f'group takes a name, as in ag.group("attention"), not {name!r}')
    token = innermost.set(Group(name, innermost.get()))
    try:
        yield
    finally:
        innermost.reset(token)
