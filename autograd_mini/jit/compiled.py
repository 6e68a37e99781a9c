"""`compile`: the same function, natively wherever it repeats itself."""

import hashlib
import inspect
import sys
import time
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, cached_property, partial, update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from autograd_mini.engine import Value, naming, structure
from autograd_mini.engine.tracing import NotCompiledWarning, TraceError
from autograd_mini.engine.transforms import Derivative, is_differentiating, is_nested
from autograd_mini.jit import points
from autograd_mini.jit.arguments import FIXED, signature
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.pace import (
    DROPPED,
    NEW_FLOAT,
    NEW_PATH,
    PATIENCE,
    REPEATED,
    SHORTEST_REST,
    Pace,
)
from autograd_mini.jit.paths import MISSED, Path, Paths, Trace
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.trace import (
    MAX_OPERATIONS,
    Abandoned,
    collector_paused,
    freed_in_pieces,
)
from autograd_mini.jit.tracer import Call, Recorded, Tracer
from autograd_mini.jit.watch import Watch

MAX_SIGNATURES = 64
_MOST_STATES = 4  # Of what a function reads: a flag that flips back finds its paths again.
_STEADY = 2
_MANY_GRAPHS = 100


def compile(f: Callable[..., Any]) -> "Compiled":
    """`f`, which runs natively from the third time that it takes a path. The result is the same."""
    if not callable(f):
        raise TypeError(f"compile takes a function, not a {type(f).__name__}")
    if autoreload := sys.modules.get("IPython.extensions.autoreload"):
        _follow_reloads(autoreload)
    return f if isinstance(f, Compiled) else Compiled(f)


@dataclass(slots=True)
class Stats:
    native: int = 0
    eager: int = 0
    reason: str | None = None
    """Why the last eager call ran in Python."""


class Compiled:
    """Call it as you would the function, or call `map` on many points."""

    def __init__(self, f: Callable[..., Any]) -> None:
        update_wrapper(self, f, updated=())
        self._function, self._place, self.stats = f, _place_of(f), Stats()
        self._tracer, self._pace = Tracer(f), Pace()
        self._cache: dict[Hashable, list[Paths]] = {}
        self._fixed: dict[int, object] = {}  # The untraced arguments of the last trace, by id.
        self._confirmed = self._graphs = 0
        self._has_warned = False
        self._on_trust: list[Path] = []
        self._over_points: Compiled | None = None
        self._last: Paths | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_nested():
            return self._nested(args, kwargs)
        pace = self._pace
        if pace.rest > 0 and pace.misses > SHORTEST_REST:
            return self._resting(args, kwargs)
        numbers: list[Any] = []
        fixed: list[Any] = []
        key: tuple[Any, ...] = (signature(kwargs, numbers, fixed) if kwargs else None,)
        for x in args:
            if id(x) in self._fixed:
                fixed.append(x)
                key += ((FIXED, id(x)),)
            else:
                key += (signature(x, numbers, fixed),)
        misses: list[Any] = []
        for paths in self._cache.get(key, ()):
            if paths.watch.holds():
                result = last.run(numbers, misses) if (last := paths.last) else MISSED
                if result is MISSED:
                    result = paths.search(last, numbers, misses)
                if result is not MISSED:
                    self.stats.native += 1
                    pace.misses, self._last = 0, paths
                    return result
                break
        else:
            paths = None
        pace.misses += 1
        if pace.rest > 0:
            return self._resting(args, kwargs)
        return self._traced(Call(args, kwargs, key, numbers, fixed), paths, misses)

    def map(self, *columns: Any) -> Any:
        """f at many points, as `ag.map` compiles it. Each argument and result has a row for each
        point; a plain number is shared by all."""
        if self._over_points is None:
            self._over_points = Compiled(points.OverPoints(self._function))
            self._over_points.stats = self.stats
        return points.evaluate(self._over_points, columns)

    @property
    def tape(self) -> Any:
        """That of the path that was last compiled or run, or None. Print it to read it."""
        return self._last and self._last.last and self._last.last.tape

    # In Python

    def _nested(self, args: Any, kwargs: Any) -> Any:
        result = self._function(*args, **kwargs)
        self._note(Reason.NESTED)
        if is_differentiating() or structure.holds_value((args, kwargs)):
            return result
        return structure.mapped(_detached, result)

    def _resting(self, args: Any, kwargs: Any) -> Any:
        self.stats.eager += 1
        pace = self._pace
        pace.rest -= 1
        if not pace.seconds:
            return self._tracer.run(args, kwargs)
        start = time.perf_counter()
        result = self._tracer.run(args, kwargs)
        pace.lengthen(time.perf_counter() - start)
        return result

    def _note(self, reason: str, strain: int = 0, since: float = 0.0) -> None:
        """Count a call that ran in Python, and rest if too many traces have led nowhere."""
        stats = self.stats
        stats.eager += 1
        is_slow = self._pace.strained(strain, time.perf_counter() - since, stats.native)
        # A rest would not help calls that return a graph, and would hold up the others.
        self._graphs += reason == Reason.GRAPH
        if is_slow or (self._graphs >= _MANY_GRAPHS and not stats.native):
            reason = reason.replace(Reason.NEW_PATH, Reason.NEVER_REPEATS)
            is_slow = True
        stats.reason = Reason.located(reason, self._place)
        if is_slow and not self._has_warned:
            self._has_warned = True
            name = getattr(self, "__name__", "the function")
            warnings.warn(f"{name} keeps running in Python: {stats.reason}", NotCompiledWarning, 4)

    # Tracing

    def _traced(self, call: Call, paths: Paths | None, misses: list[Any]) -> Any:
        start = time.perf_counter()
        if self._tracer.returns_graph(call):
            self._note(Reason.GRAPH)
            return self._function(*call.args, **call.kwargs)
        try:
            result, reason, strain = self._attempt(call, paths, misses)
        except Exception as error:  # The function's own.
            self._note(Reason.raised(error), NEW_PATH, start)
            raise
        self._note(reason, strain, start)
        return result

    def _attempt(self, call: Call, paths: Paths | None, misses: list[Any]) -> tuple[Any, str, int]:
        """The call's result, why it was not native, and the strain that this adds."""
        try:
            machine.host()
            with collector_paused(), freed_in_pieces() as nodes:
                return self._record(call, paths, misses, nodes)
        except Abandoned as error:
            setback = error.with_traceback(None)
            setback.__context__ = None  # Both would keep the recording in memory.
        except TraceError as error:
            setback = Abandoned(str(error))
        result = self._tracer.run_after(setback, call)
        return result, setback.reason, NEW_PATH if setback.reason == Reason.NEW_PATH else DROPPED

    def _record(
        self, call: Call, paths: Paths | None, misses: list[Any], nodes: list[Value]
    ) -> tuple[Any, str, int]:
        novelty = None if paths else self._novelty(call)
        paths = paths or Paths(Watch(self._function, call.fixed), call.fixed)
        if paths.watch.unrepeatable:
            raise Abandoned(paths.watch.unrepeatable)
        recorded = self._tracer.record(call, paths.watch)
        if recorded.recording.reason:
            return recorded.result, recorded.recording.reason, DROPPED
        try:
            trace = Trace(recorded.recording, recorded.stand_ins, recorded.plan.roots)
            nodes += trace.listing.nodes
            return recorded.result, *self._learn(call, paths, misses, recorded, trace, novelty)
        except TraceError as error:
            return recorded.result, str(error), DROPPED

    def _novelty(self, call: Call) -> str | None:
        """Why no paths are kept for such a call, unless it is the first."""
        for paths in self._cache.get(call.key, ()):
            if change := paths.watch.change():
                return Reason.changed(change)
        unseen = [type(x) for x in call.fixed if id(x) not in self._fixed]
        return Reason.new_arguments(unseen) if self._cache else None

    def _learn(
        self,
        call: Call,
        paths: Paths,
        misses: list[Any],
        recorded: Recorded,
        trace: Trace,
        novelty: str | None,
    ) -> tuple[str, int]:
        recording, plan = recorded.recording, recorded.plan
        listing, states = trace.listing, self._cache.pop(call.key, [])
        others = [each for each in states if each is not paths]
        self._cache[call.key] = [paths, *others][:_MOST_STATES]
        facts = repr((plan.shape, trace.written)).encode()
        digest = hashlib.sha256(listing.digest() + facts).digest()
        self._fixed = {id(x): x for x in call.fixed if not hasattr(type(x), "__func__")}
        is_new = paths.is_new(digest, listing.nodes[listing.given : listing.held])
        first_time = novelty or Reason.located(Reason.NEW_PATH, recording.guarded_at)
        # A second run would show what no check can see, such as a clock behind a C function. But a
        # function that has been steady on other shapes need not prove it again on each new one.
        is_trusted = recorded.is_repeat or (self._confirmed >= _STEADY and not states)
        if is_new and (recording.settled_at or not is_trusted):
            self._make_room()
            if recording.settled_at:
                return Reason.located(Reason.NEEDS_FLOAT, recording.settled_at), NEW_FLOAT
            return first_time, NEW_PATH
        is_known = digest in paths.known  # Then only rounding can have failed its guard.
        shapes = list(map(np.shape, call.numbers))
        path = paths.known.get(digest) or Path(trace, recorded.make_reader, shapes)
        paths.add(digest, path, misses)
        self._last = paths
        self._make_room()
        self._confirmed += not is_new
        if not is_new:
            return Reason.SECOND_TIME, NEW_PATH if is_known else REPEATED
        unused = [each for each in self._on_trust if not each.calls]
        strain = NEW_PATH + REPEATED * (len(self._on_trust) - len(unused))
        self._on_trust = [*unused, path][-PATIENCE:]
        return first_time, strain

    def _make_room(self) -> None:
        def size() -> int:
            return sum(paths.size for states in list(self._cache.values()) for paths in states)

        while len(self._cache) > MAX_SIGNATURES or size() > 2 * MAX_OPERATIONS:
            for oldest in list(self._cache)[:1]:  # Another thread may be doing the same.
                self._cache.pop(oldest, None)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        # As a decorator, this has taken the function's name, so pickle must find it by that name.
        home = self.__module__, getattr(self, "__qualname__", "")
        if naming.found_at(*home) is not self:
            return Compiled, (self._function,)
        return (_in_main, home[1:], self._carrier) if home[0] == "__main__" else home[1]

    def __setstate__(self, carrier: Callable[[], Callable[..., Any]]) -> None:
        if not vars(self):
            Compiled.__init__(self, carrier())

    @cached_property
    def _carrier(self) -> Callable[[], Callable[..., Any]]:
        return naming.carrier_for("__main__", getattr(self, "__qualname__", ""), self._function)


def _in_main(name: str) -> Compiled:
    found = naming.found_at("__main__", name)
    return found if isinstance(found, Compiled) else object.__new__(Compiled)


@cache
def _follow_reloads(autoreload: Any) -> None:
    """IPython's %autoreload updates the functions that were imported from a module, by these
    rules. It knows nothing of what is inside a compiled one."""

    def update(old: Compiled, new: Compiled) -> None:
        autoreload.update_generic(old._function, new._function)

    autoreload.UPDATE_RULES.append((partial(autoreload.isinstance2, typ=Compiled), update))


def _detached(x: Any) -> Any:
    if isinstance(x, Value) or not structure.holds_value(x):
        return x.data if isinstance(x, Value) else x
    shape, items = structure.flatten(x)
    return structure.assemble(shape, list(map(_detached, items)))


def _place_of(f: Any) -> str | None:
    while isinstance(f := inspect.unwrap(f), Derivative | partial):
        f = f.f if isinstance(f, Derivative) else f.func
    code = getattr(f, "__code__", None) or getattr(type(f).__call__, "__code__", None)
    return code and f"{code.co_filename}:{code.co_firstlineno}"
