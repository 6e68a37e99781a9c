"""What each kind of object leads to, and where it could change."""

import array
import datetime
import gc
import io
import operator
import sys
import weakref
from collections.abc import Sequence
from contextvars import ContextVar
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import Value
from autograd_mini.engine.state import Memory
from autograd_mini.jit.watch import anatomy, functions, libraries, probes, purity
from autograd_mini.jit.watch.probes import ABSENT, Label, Probe, Reading
from autograd_mini.jit.watch.purity import OWN, is_library, is_library_class
from autograd_mini.jit.watch.walk import MAX_BYTES, MAX_ITEMS, OUTSIDE, SEEDED, TooMuchError, Walk

_DICT = Reading(lambda x, _: anatomy.namespace(x), "{h}.__dict__ is {s}")
_GUARDED_DICT = Reading(_DICT.read)
_ENTRY_TYPE = Reading(lambda holder, key: type(holder.get(key)), "type({h}[{k}]) is {s}")
_PLACE = Reading(lambda memory, _: memory.buffer_info(), "{h}.buffer_info() == {s}")
_VERSION = operator.attrgetter("version")


def explore(f: object, fixed: Sequence[object], classes: Sequence[type]) -> Walk:
    """The finished walk from a function and its untraced arguments, and the classes of the
    others."""
    walk, label = Walk(), Label(getattr(f, "__name__", type(f).__name__))
    try:
        walk.mention(libraries.PROTOCOLS, "")
        for own in Value, np.ndarray:  # Any function may come to hold these.
            _library_class(walk, own, label)
        walk.reach(f, label)
        for argument in fixed:
            walk.reach(argument, Label(f"{type(argument).__name__} argument"))
        for kind in classes:
            _class(walk, kind, Label(kind.__name__), is_called=False)
        while walk.pending and not walk.unrepeatable:
            x, label = walk.pending.popleft()
            _open(walk, x, label)
        walk.finish()
    except TooMuchError as error:
        walk.unrepeatable = walk.unrepeatable or f"there is too much to watch: {error}"
    except Exception as error:  # Any object may be met, and f must still run in Python.
        walk.refuse(f"an object that cannot be inspected ({error!r})", label)
    return walk


def _open(walk: Walk, x: Any, label: Label) -> None:
    kind: type = type(x)
    if kind in probes.CONTAINERS:
        _container(walk, x, kind, label)
    elif kind is FunctionType:
        functions.function(walk, x, label)
    elif kind in (MethodType, BuiltinFunctionType) or issubclass(kind, BuiltinFunctionType):
        functions.bound_method(walk, x, label)
    elif issubclass(kind, type):
        _class(walk, x, label, is_called=True)
    elif issubclass(kind, ModuleType):
        _module(walk, x, label)
    elif kind is Memory:  # Native code reads and writes it by its address.
        walk.probe(_PLACE, x, None, "memory of", label)
    elif getattr(kind, "_read_by_traces", False):
        pass
    elif issubclass(kind, ValueArray):
        walk.probe(probes.READING, x._stored(), _VERSION, "array", label)
        walk.reach_all(x.cells() if x.is_live else (), label)
    elif issubclass(kind, Value):  # Only what a subclass adds.
        _class(walk, kind, label, is_called=False)
        if (namespace := anatomy.namespace(x)) is not None:
            walk.namespace(namespace, label)
    elif kind.__module__.startswith((f"{OWN}.jit", f"{OWN}.engine")) and hasattr(x, "__wrapped__"):
        walk.reach(x.__wrapped__, label)
        own = vars(x)  # The user may have put attributes on it.
        walk.namespaces[id(own)] = own, label
        for name in [name for name in own if not name.startswith("_") and name != "stats"]:
            walk.offer(name, probes.ENTRY, own, name)
    elif kind.__name__ in ("cython_function_or_method", "fused_cython_function"):
        if not is_library(x.__module__):
            walk.refuse("compiled code, whose state cannot be seen,", label)
        functions.library_function(walk, x, label)
    elif kind is np.ufunc:  # np.frompyfunc's hold a function.
        walk.reach_all([held for held in gc.get_referents(x) if callable(held)], label)
    elif kind is libraries.CACHE:
        _cache(walk, x, label)
    elif kind.__module__.startswith("pandas"):
        walk.refuse(f"a {kind.__name__} of pandas' (take its numbers with .to_numpy())", label)
    elif kind in (MethodDescriptorType, ClassMethodDescriptorType):
        walk.mention([x.__name__], label.place)
        _library_class(walk, x.__objclass__, label)
    elif not (issubclass(kind, libraries.INERT) and is_library_class(kind)):
        _instance(walk, x, label)
    elif issubclass(kind, datetime.date):
        _library_class(walk, kind, label)


def _instance(walk: Walk, x: Any, label: Label) -> None:
    kind: type = type(x)
    parts = anatomy.of(kind)
    if issubclass(kind, io.IOBase) or hasattr(kind, "__next__"):
        is_output = x is sys.stdout or x is sys.stderr
        if not issubclass(kind, io.IOBase):
            walk.refuse("an iterator", label)
        elif not is_output and (x.closed or x.readable()):
            walk.refuse("a file", label)
        functions.stream(walk)
        return
    if not _builtin_part(walk, x, label) and parts.has_hidden_state:
        walk.refuse(f"a {kind.__name__}, whose state cannot be seen,", label)
    if issubclass(kind, libraries.GENERATORS) and is_library_class(kind):
        return
    if kind in libraries.CARRIERS and not anatomy.namespace(x):
        return
    _class(walk, kind, label, is_called=False)
    attributes = anatomy.attributes(x)
    if kind.__module__.startswith(f"{OWN}.engine"):  # Operations and transformations.
        walk.reach_all([k.read(holder, key) for _, k, holder, key in attributes], label)
        return
    if not is_library_class(kind):
        walk.probe(probes.TYPE, x, None, "class of", label)
    if (namespace := anatomy.namespace(x)) is not None:
        plain = kind.__getattribute__ is object.__getattribute__
        walk.probe(_DICT if plain else _GUARDED_DICT, x, None, "attributes of", label)
        walk.namespaces[id(namespace)] = namespace, label
        if parts.is_read_whole or parts.own_names:
            walk.probe(probes.READING, namespace, len, "attributes of", label)
    walk.mention(parts.own_names, "")
    for name, probe, holder, key in attributes:
        now = parts.is_read_whole
        if parts.own_names and not now:  # A Module finds its parameters under any name.
            now = anatomy.may_hold_parameters(probe.read(holder, key))
            if not now and probe is probes.ENTRY:
                walk.probe(_ENTRY_TYPE, holder, key, "attribute", Label(name))
        walk.offer(name, probe, holder, key, now)


def _builtin_part(walk: Walk, x: Any, label: Label) -> bool:
    """Watch what x keeps outside its attributes. False if it is of no kind known here."""
    kind: type = type(x)
    if base := next((base for base in probes.CONTAINERS if issubclass(kind, base)), None):
        _container(walk, x, base, label)
    elif issubclass(kind, tuple | frozenset):
        items = probes.ITEMS.read(x, tuple if issubclass(kind, tuple) else frozenset)
        walk.spend(len(items), MAX_ITEMS, "items", label)
        walk.reach_all(items, label)
    elif issubclass(kind, np.ndarray | np.void | array.array | memoryview):
        _array(walk, x, label)
    elif issubclass(kind, libraries.GENERATORS):
        walk.generator(x, label, walk.traces_of_use)
        for name in libraries.SEEDING:
            walk.offer(name, SEEDED, x, label)
        walk.offer("spawn", OUTSIDE, x, "a generator's spawn, which cannot be undone,")
    elif issubclass(kind, libraries.CARRIERS):
        walk.mention(libraries.CONSTRUCTS if kind is classmethod else (), label.place)
        own = anatomy.namespace(x)
        held = [h for h in gc.get_referents(x) if h is not own and h is not kind]
        walk.reach_all(held, label)
    elif kind in (operator.attrgetter, operator.methodcaller):
        walk.mention(["__dict__"], label.place)
        walk.reach_all([h for h in gc.get_referents(x) if h is not kind], label)
    elif issubclass(kind, weakref.ref | ContextVar):
        read = _current if kind is ContextVar else weakref.ref.__call__
        walk.reach(walk.probe(probes.READING, x, read, "variable", label), label)
    else:
        return issubclass(kind, (*libraries.INERT, *anatomy.PLAIN))
    return True


def _container(walk: Walk, x: object, base: Any, label: Label) -> None:
    walk.spend(base.__len__(x), MAX_ITEMS, "items", label)
    kind = probes.CONTAINERS[base]
    if type(x) is dict and not x:  # As most partials' keywords are.
        kind = probes.EMPTY
    seen = walk.probe(kind, x, base, base.__name__, label)
    for items in seen if issubclass(base, dict) else [seen]:
        walk.reach_all(items, label)


def _array(walk: Walk, x: object, label: Label) -> None:
    view = np.asarray(x)
    walk.spend(view.nbytes, MAX_BYTES, "bytes of arrays", label)
    *_, contents = walk.probe(probes.ARRAY, x, None, "array", label)
    if view.dtype.hasobject:
        walk.probes[-1].key = view.tobytes() if view.dtype == object else None
        walk.reach_all(contents, label)
    else:
        walk.probes[-1].key = contents


def _cache(walk: Walk, f: Any, label: Label) -> None:
    """A memo of numbers is pure, but a list or a generator in it is state like any other."""
    walk.reach(f.__wrapped__, label)
    results = probes.CACHED.read(f, None)
    among = walk.probes if results else walk.traces_of_use
    among.append(Probe(probes.CACHED, f, None, results, "cache of", label))
    walk.reach_all(results, label)
    if calls := sum(f.cache_info()[:2]):  # Once cleared, it may give other answers.
        walk.probe(probes.READING, f, lambda f: sum(f.cache_info()[:2]) >= calls, "cache of", label)


def _class(walk: Walk, kind: type, label: Label, *, is_called: bool) -> None:
    for base in kind.__mro__:
        if is_library_class(base):
            _library_class(walk, base, label)
            if is_called and base.__module__.startswith(f"{OWN}.nn"):
                walk.watch_draws()
            continue
        namespace, is_new = vars(base), base not in walk.classes
        if is_new:
            walk.classes.add(base)
            walk.namespaces[id(base)] = namespace, label
            if not is_library_class(type(base)):
                _class(walk, type(base), label, is_called=False)
        for name, held in list(namespace.items()):
            is_needed = is_called and name in libraries.CONSTRUCTS
            if is_needed or (is_new and name not in anatomy.BOOKKEEPING):
                now = is_needed or anatomy.runs_unnamed(base, name, held)
                walk.offer(name, probes.ENTRY, namespace, name, now)
    if is_called and is_library_class(kind):
        walk.refuse(purity.complaint(kind), label)
        walk.mention(libraries.FUNCTION_USES.get(kind.__name__, ()), label.place)
    elif is_called and anatomy.of(kind).has_hidden_state and not anatomy.of(kind).is_python:
        walk.refuse("compiled code, whose state cannot be seen,", label)


def _library_class(walk: Walk, kind: type, label: Label) -> None:
    if kind not in walk.classes:
        walk.classes.add(kind)
        walk.note_library(kind.__module__)
        for name in anatomy.impure_methods(kind):
            cause = (
                purity.complaint(kind) or f"{kind.__name__}.{name}, which is not known to be pure,"
            )
            walk.offer(name, OUTSIDE, kind, cause, now=name in anatomy.SPECIAL_METHODS, by=label)
        for name in anatomy.added_methods(kind):
            walk.offer(name, probes.ENTRY, vars(kind), name, now=name.startswith("__"))


def _module(walk: Walk, module: ModuleType, label: Label) -> None:
    """A module that is passed around, so that any name may be looked up in it."""
    namespace, trusted = vars(module), is_library(module.__name__)
    walk.namespaces[id(namespace)] = namespace, label
    walk.note_library(module.__name__)
    for name in list(namespace):
        if name == "__getattr__" and not trusted:
            walk.offer(name, probes.ENTRY, namespace, name, now=True)
        elif trusted and name in ("stdout", "stderr"):
            functions.stream(walk)
        elif not name.startswith("__"):
            walk.offer(name, probes.ENTRY, namespace, name)


def _current(variable: ContextVar[object]) -> object:
    try:
        return variable.get()
    except LookupError:
        return ABSENT
