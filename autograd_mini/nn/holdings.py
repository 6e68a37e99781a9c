"""What an object holds, and under which names."""

from collections import UserDict, UserList, deque
from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import is_dataclass
from inspect import isclass, ismodule, isroutine
from types import MappingProxyType, SimpleNamespace
from typing import Any

from autograd_mini.engine import Value, graph, table

Parts = Iterable[tuple[Any, Any]]


def attributes(owner: object) -> Parts:
    state: Any = object.__getstate__(owner)  # A pair, if there are slots.
    return ({**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}).items()


def held(
    parts: Parts, kinds: tuple[type, ...], within: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """(path, object) for all that is of these kinds, among the parts or in their containers."""
    for name, part in parts:
        if isinstance(part, kinds):
            yield str(name), part
        elif id(part) not in within and (contents := _contents(part)):
            for path, inner in held(contents, kinds, (*within, id(part))):
                yield f"{name}.{path}", inner


def paths_to(values: Collection[Value], owner: object, kind: type) -> Iterator[tuple[str, Value]]:
    """Where these Values are held, in an object of any class and at any depth.

    What a function closes over is not held, nor is what this library's objects refer to, unless
    they are of `kind`.
    """
    seen = {id(owner): owner}
    queue = deque((str(name), part) for name, part in attributes(owner))
    while queue:
        path, part = queue.popleft()
        if isinstance(part, Value):
            if part in values:
                yield path, part
        elif id(part) not in seen and not (isclass(part) or ismodule(part) or isroutine(part)):
            seen[id(part)] = part
            is_closed = _is_the_librarys(part) and not isinstance(part, kind)
            inner = _contents(part) or (() if is_closed else _other_contents(part))
            queue += ((f"{path}.{name}", each) for name, each in inner)


def is_trainable(value: Value) -> bool:
    return not value.inputs and graph.operation(value) is not table.constant


def sources(value: Value) -> Iterator[Value]:
    """The trainable leaves to which a Value would pass a gradient, nearest first."""
    seen, queue = {value}, deque([value])
    while queue:
        node = queue.popleft()
        if is_trainable(node):
            yield node
        elif graph.operation(node) is not table.detach:
            fresh = [x for x in node.inputs if x not in seen]
            seen.update(fresh)
            queue += fresh


def computed_too_early(path: str) -> ValueError:
    return ValueError(
        f"the attribute {path!r} holds a Value computed from others, which training cannot move. "
        "For a parameter, do the arithmetic on numbers, as in Value(0.5 * 0.01); if it follows "
        "from parameters, compute it in __call__; if it is fixed, keep its .data"
    )


def _contents(part: Any) -> Parts | None:
    """What is in a container that has an order."""
    if isinstance(part, (float, int, str, Value)):
        return None
    if isinstance(part, (list, tuple, deque, UserList)):
        return enumerate(part)
    if isinstance(part, (dict, UserDict)):
        return part.items()
    if isinstance(part, SimpleNamespace) or is_dataclass(type(part)):
        return None if _is_the_librarys(part) else attributes(part)
    if getattr(part, "dtype", None) == "O" or getattr(type(part), "_holds_values", False):
        return enumerate(part if part.ndim else [part.item()])
    return None


def _is_the_librarys(part: object) -> bool:
    return type(part).__module__.startswith("autograd_mini.")


def _other_contents(part: Any) -> Parts:
    if isinstance(part, Set):
        return enumerate(part)
    if hasattr(part, "iloc"):
        return enumerate(part.select_dtypes(object).to_numpy()) if part.ndim == 2 else ()
    return part.items() if isinstance(part, MappingProxyType) else attributes(part)
