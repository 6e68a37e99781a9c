"""Where objects keep their state, and which of it is read without being named."""

import struct
import threading
from collections import defaultdict, deque
from functools import lru_cache
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.jit.watch import libraries, probes, purity
from autograd_mini.jit.watch.mentions import IDENTITY, TRUTH, mentions
from autograd_mini.jit.watch.purity import IMMUTABLE_TYPE, OWN, is_library, is_library_class

# Written in C, yet with nothing but attributes, or nothing that changes.
PLAIN = (SimpleNamespace, threading.local, BaseException)
BOOKKEEPING = frozenset({
    "__dict__", "__weakref__", "__module__", "__slots__", "__annotations__", "__orig_bases__",
    "__dataclass_fields__", "__dataclass_params__", "__abstractmethods__", "_abc_impl",
    "__annotate_func__",
})  # fmt: skip
_OPERATORS = "add sub mul matmul truediv floordiv mod pow and or xor".split()  # noqa: SIM905
SPECIAL_METHODS = frozenset(
    f"__{name}__"
    for name in (
        *(side + name for name in _OPERATORS for side in ("", "r", "i")),
        *"call getattr getattribute getitem missing iter len contains bool float index".split(),  # noqa: SIM905
        *"neg pos abs lt le gt ge eq ne hash get array enter".split(),  # noqa: SIM905
    )
)
"""A class that gains one of these behaves anew, though no code names it."""

_WITHOUT_STATE = {"builtins", "abc", "typing", "collections.abc", "types", "_thread"}


class Anatomy(NamedTuple):
    slots: dict[str, object]
    has_hidden_state: bool
    """Whether an instance is larger than its slots and `__dict__` explain."""
    is_python: bool
    is_read_whole: bool
    """Whether trusted code, which is not read, may use any attribute."""
    own_names: tuple[str, ...]
    """The attributes that this library's code uses, if the class derives from one of its own."""


@lru_cache(maxsize=1024)
def of(kind: type) -> Anatomy:
    slots = [
        (name, held)
        for base in reversed(kind.__mro__)
        for name, held in vars(base).items()
        if type(held) is MemberDescriptorType and ("__slots__" in vars(base) or base is defaultdict)
    ]
    words = len(slots) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    size = object.__basicsize__ + words * struct.calcsize("P")
    bases = [base for base in kind.__mro__ if is_library_class(base)]
    own = [base for base in bases if base.__module__.startswith(f"{OWN}.nn")]
    foreign = [base for base in bases if base not in own and base.__module__ not in _WITHOUT_STATE]
    names = []
    for base in own:
        for name, held in vars(base).items():
            if type(held) is FunctionType:
                code = held.__code__
                names += [name, *code.co_names, *mentions(code).attributes]
    return Anatomy(
        dict(slots),
        kind.__basicsize__ > size or kind.__itemsize__ > 0,
        all(base in bases or not base.__flags__ & IMMUTABLE_TYPE for base in kind.__mro__),
        bool(foreign) or kind in own,
        tuple(
            name for name in names if not name.startswith("__") and name not in (IDENTITY, TRUTH)
        ),
    )


def namespace(x: object) -> dict[str, object] | None:
    """`x.__dict__`, without running any code of x's."""
    owner: Any = threading.local if issubclass(type(x), threading.local) else object
    try:
        found: dict[str, object] = owner.__getattribute__(x, "__dict__")
    except AttributeError:
        return None
    return found


def attributes(x: object) -> list[tuple[str, probes.Reading, object, object]]:
    """The name of each attribute of an instance, and the kind, holder and key of its probe."""
    own = namespace(x) or {}
    kind: type = type(x)
    slots = [(name, probes.SLOT, x, slot) for name, slot in of(kind).slots.items()]
    return [*slots, *((str(name), probes.ENTRY, own, name) for name in list(own))]


def runs_unnamed(kind: type, name: str, held: object) -> bool:
    """Whether a class's attribute may be used by an operator, or by a trusted base class."""
    if name in libraries.ON_DEMAND:
        # A dict's lookup compares too. And only a dataclass's __eq__ is sure to ignore a constant.
        is_generated = type(held) is FunctionType and held.__code__.co_filename == "<string>"
        return name == "__eq__" and (kind.__hash__ is not None or not is_generated)
    is_special = name.startswith("__") and (callable(held) or hasattr(type(held), "__get__"))
    return is_special or (of(kind).is_read_whole and name != "__doc__")


@lru_cache(maxsize=1024)
def impure_methods(kind: type) -> list[str]:
    """Of a library's class. If the class is not pure, none of its methods is."""
    is_pure = purity.is_pure(kind)
    methods = [name for name, held in vars(kind).items() if hasattr(type(held), "__get__")]
    return [name for name in methods if not (is_pure and purity.is_pure_method(name))]


def added_methods(kind: type) -> list[str]:
    """The functions that a user has attached to a trusted class."""
    functions = [(name, f) for name, f in vars(kind).items() if type(f) is FunctionType]
    return [name for name, f in functions if not is_library(f.__globals__.get("__name__"))]


def may_hold_parameters(held: object) -> bool:
    """Whether `Module.parameters` finds something here, or may once a container is filled."""
    pending: deque[Any] = deque([held])
    seen = set()
    while pending:
        x = pending.popleft()
        kind: Any = type(x)
        if isinstance(x, Value):
            if not x.inputs:
                return True
        elif hasattr(kind, "_holds_values"):
            return True
        elif issubclass(kind, dict | list | tuple) or (kind is np.ndarray and x.dtype == object):
            items: Any = (
                x.values() if isinstance(x, dict) else np.ravel(x) if kind is np.ndarray else x
            )
            if x is held and len(items) == 0:
                return True
            if id(x) not in seen and not {float, int, str}.issuperset(map(type, items)):
                seen.add(id(x))
                pending.extend(items)
        elif of(kind).own_names:
            return True
    return False
