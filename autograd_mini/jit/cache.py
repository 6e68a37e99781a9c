"""`Cache`: the paths that one compiled function keeps, by the signature of its arguments."""

import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any

from autograd_mini.engine import Value, structure
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit.arguments import Call, signature
from autograd_mini.jit.paths import Paths
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.in_place import classes_in
from autograd_mini.jit.watch import Watch

MAX_SIGNATURES = 64
MAX_BYTES = 2**29
_MOST_STATES = 4  # Of what a function reads: a flag that flips back finds its paths again.
_MOST_REMEMBERED = 1024
_MOST_PINNED = 16
_FEW_VALUES = 8


class Cache:
    def __init__(self, f: Callable[..., object]) -> None:
        self._function = f
        self.by_key: dict[object, list[Paths]] = {}
        self.pinned: dict[int, object] = {}
        """Arguments that go by identity though they need not: those that the function could
        recognise, and the same many Values given again, which are quicker to watch than to read."""
        self._familiar: dict[object, list[Callable[[], object]]] = {}
        """The signatures seen so far, each with weak references to the objects that it names."""
        self._last_arguments: list[object] = []
        self._repeated: list[object] = []
        self._last_watch: Watch | None = None

    def _call(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Call:
        return Call(args, kwargs, *signature(args, kwargs, self.pinned))

    def novelty(self, call: Call) -> str | None:
        """Why no paths are kept for such a call, if something is to blame."""
        for paths in self.by_key.get(call.key, ()):
            if not paths.holds() and (change := paths.watch.change()):
                return Reason.changed(change)
        if self._has_seen(call):
            return None
        last = set(map(id, self._last_arguments))
        return Reason.new_arguments([x for x in call.fixed if id(x) not in last])

    def is_familiar(self, call: Call) -> bool:
        """Note a call that found no path. Has there been one with its signature?"""
        given = [*call.args, *call.kwargs.values()]
        last, self._repeated = set(map(id, self._last_arguments)), []
        if sum(isinstance(x, Value) for x in call.inputs) > _FEW_VALUES:
            self._repeated = [x for x in given if id(x) in last and _many_values(x)]
            self._last_arguments = [*call.fixed, *filter(_many_values, given)]
        else:
            self._last_arguments = call.fixed
        is_familiar = self._has_seen(call)
        self._remember(call)
        return is_familiar

    def _has_seen(self, call: Call) -> bool:
        references = self._familiar.get(call.key)
        return references is not None and all(each() is not None for each in references)

    def _remember(self, call: Call) -> None:
        """A new object may get the id of a dead one, and so its signature."""
        owners = [x.__self__ if isinstance(x, MethodType) else x for x in call.fixed]
        references = [weakref.ref(x) for x in owners if type(x).__weakrefoffset__]
        _put(self._familiar, call.key, references, _MOST_REMEMBERED)

    def start(self, call: Call) -> tuple[Call, Paths]:
        """New paths for a call, whose arguments may now be read another way."""
        call = self._pin(call, self._repeated)
        paths = Paths(self._watch(call))
        if not paths.admits(call.inputs):
            given = [*call.args, *call.kwargs.values()]
            known = [x for x in given if not paths.admits(self._call((x,), {}).inputs)]
            call = self._pin(call, known or [x for x in given if isinstance(x, float)] or given)
            paths = Paths(self._watch(call))
        return call, paths

    def _pin(self, call: Call, arguments: list[object]) -> Call:
        for x in arguments:
            _put(self.pinned, id(x), x, _MOST_PINNED)
        call = self._call(call.args, call.kwargs) if arguments else call
        self._remember(call)
        return call

    def _watch(self, call: Call) -> Watch:
        """One watch serves all shapes, for as long as it holds."""
        watch, classes = self._last_watch, classes_in((call.args, call.kwargs))
        is_alike = watch and [*map(id, watch.fixed)] == [*map(id, call.fixed)]
        if not (watch and is_alike and watch.classes == classes and watch.holds()):
            watch = Watch(self._function, call.fixed, classes)
        if watch.unrepeatable:
            raise TraceError(watch.unrepeatable)
        self._last_watch = watch
        return watch

    def keep(self, key: object, paths: Paths) -> None:
        """The oldest signatures make room. The newest stays, however large it is."""
        others = [each for each in self.by_key.get(key, ()) if each is not paths]
        _put(self.by_key, key, [paths, *others][:_MOST_STATES], MAX_SIGNATURES)
        for oldest in list(self.by_key):
            if self.size <= MAX_BYTES:
                break
            self.by_key.pop(oldest, None)
        self.by_key.setdefault(key, [paths])

    @property
    def size(self) -> int:
        """Roughly, the bytes that are kept."""
        kept = [paths for states in list(self.by_key.values()) for paths in states]
        watches = {id(paths.watch): paths.watch.size for paths in kept}
        return sum(watches.values()) + sum(path.size for paths in kept for path in paths.known)


def _many_values(x: object) -> bool:
    return structure.opened(x) is not None and structure.holds_value(x)


def _put(table: dict[Any, Any], key: object, item: object, most: int) -> None:
    """As the newest entry. Other threads may be doing the same."""
    table.pop(key, None)
    table[key] = item
    for oldest in list(table)[:-most] if len(table) > most else ():
        table.pop(oldest, None)
