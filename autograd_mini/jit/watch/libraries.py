"""What is known of library code without reading it: the attributes it uses, the state it keeps."""

import collections
import contextvars
import datetime
import functools
import logging
import marshal
import operator
import os
import random
import re
import threading
import types
import typing
from typing import Any

import numpy as np

from autograd_mini.jit.watch.mentions import IDENTITY

CONSTRUCTS = ("__init__", "__new__", "__post_init__")
_COPIES = (*CONSTRUCTS, "__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__setstate__")
ON_DEMAND = frozenset(
    {*_COPIES, "__eq__", "__repr__", "__setattr__", "__delattr__", "__init_subclass__"}
)
"""Special methods that tend to name every attribute, and so count only where they may run."""

# The attributes that a trusted function or class uses. "__dict__" stands for any at all.
FUNCTION_USES = {
    **dict.fromkeys(("type", "replace"), CONSTRUCTS),
    **dict.fromkeys(("copy", "deepcopy"), _COPIES),
    **dict.fromkeys(("id", "is_", "is_not"), (IDENTITY,)),
    **dict.fromkeys(("str", "repr", "format"), ("__repr__",)),
    **dict.fromkeys(
        ("getattr", "hasattr", "setattr", "delattr", "vars", "dir", "attrgetter", "methodcaller",
         "asdict", "astuple", "dumps"),
        ("__dict__",),
    ),
}  # fmt: skip
ATTRIBUTE_USES = {
    "__class__": CONSTRUCTS,
    "format": ("__repr__",),
    **dict.fromkeys(("index", "count", "remove"), ("__eq__",)),
    **dict.fromkeys(("__getattribute__", "__getstate__", "__globals__"), ("__dict__",)),
}

# What Python, NumPy and SciPy ask of an object that they are handed, besides special methods.
PROTOCOLS = ("keys", "items", "shape", "dtype", "matvec", "rmatvec", "matmat", "rmatmat")

# These never change, or never in a way that changes a number.
INERT = (
    type(None), int, float, complex, str, bytes, range, type(...), type(NotImplemented),
    np.number, np.bool_, np.datetime64, np.dtype, np.finfo, np.iinfo, re.Pattern,
    datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, logging.Logger,
    type(threading.Lock()), type(threading.RLock()), types.CodeType, types.GenericAlias,
    types.UnionType, types.MemberDescriptorType, types.GetSetDescriptorType,
    types.WrapperDescriptorType, types.MethodDescriptorType, types.ClassMethodDescriptorType,
    type(np.sum), contextvars.Token, type(vars(collections.namedtuple("Pair", "a"))["a"]),
    *[getattr(typing, name, range) for name in ("TypeVar", "ParamSpec", "TypeAliasType")],
)  # fmt: skip

# These only hold other objects, which the garbage collector can list.
CARRIERS: tuple[type, ...] = (
    functools.partial, property, staticmethod, classmethod, slice, super, operator.itemgetter,
    types.MappingProxyType, types.MethodWrapperType, type({}.keys()), type({}.values()),
    type({}.items()),
)  # fmt: skip
CACHE = type(functools.cache(len))

REPLACED = ("print", "sum")
"""The builtins whose names stand for other functions during a trial."""

GENERATORS = (
    random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator,
    np.random.SeedSequence,
)  # fmt: skip
SEEDING = frozenset({
    "seed", "getstate", "setstate", "get_state", "set_state", "bit_generator", "get_bit_generator",
    "__copy__",
})  # fmt: skip
"""With these a function depends on a generator's state, yet may leave it as it was."""


def makes_generator(x: object) -> bool:
    """Whether calling x with no seed gives a generator that the system seeds."""
    if type(x) is type(np.random.default_rng) or isinstance(x, type):
        is_class = isinstance(x, type) and issubclass(x, GENERATORS)
        return x is np.random.default_rng or (is_class and x is not np.random.Generator)
    return False


def hidden_state(x: object) -> list[object]:
    """What a trusted function reads without being handed it."""
    return [os.environ] if x is os.getenv else []


def global_generators() -> dict[str, object]:
    return {"random": vars(random)["_inst"], "numpy.random": vars(np.random.mtrand)["_rand"]}


def may_draw(module: str | None) -> bool:
    """Whether a library's module may use the global generators without being handed them."""
    return (module or "").startswith(("random", "statistics", "numpy.random", "scipy"))


def state_of(generator: Any) -> object:
    if isinstance(generator, random.Random):
        return marshal.dumps(random.Random.getstate(generator), 2)  # Bytes are quick to compare.
    if isinstance(generator, np.random.Generator):
        generator = generator.bit_generator
    if isinstance(generator, np.random.BitGenerator):
        return _frozen(generator.state), getattr(generator.seed_seq, "n_children_spawned", None)
    if isinstance(generator, np.random.RandomState):
        return _frozen(generator.get_state(legacy=False))
    return generator.n_children_spawned


def _frozen(state: object) -> object:
    if isinstance(state, dict):
        return tuple(map(_frozen, state.values()))
    return state.tobytes() if isinstance(state, np.ndarray) else state
