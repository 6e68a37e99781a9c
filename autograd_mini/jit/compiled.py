"""`compile`: the same function, natively wherever it repeats itself."""

import hashlib
import inspect
import operator
import sys
import time
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from autograd_mini.engine import Value, calls, loops, structure, table
from autograd_mini.engine.tracing import NotCompiledWarning, TraceError
from autograd_mini.engine.transforms import Derivative, is_differentiating, is_nested
from autograd_mini.engine.value import leaf
from autograd_mini.jit import arguments, frames, results
from autograd_mini.jit.arguments import FIXED, signature
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.paths import MISSED, Path, Paths, Trace
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.numbers import Number
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.record.rows import Rows
from autograd_mini.jit.record.trace import MAX_OPERATIONS, Abandoned, collector_paused, under
from autograd_mini.jit.watch import Watch

MAX_SIGNATURES = 64
_MOST_STATES = 4  # Of what a function reads: a flag that flips back finds its paths again.
# Each trace that leads nowhere adds to the strain, and at this much, tracing takes a rest.
_PATIENCE = 24
_NEW_PATH, _NEW_FLOAT, _DROPPED, _REPEATED = 1, 6, 8, -4
_STEADY = 2
_SHORTEST_REST = 32
_RESTS_PER_TRACE = 20


def compile(f: Callable[..., Any]) -> "Compiled":
    """`f`, which runs natively from the third time that it takes a path. The result is the same."""
    if not callable(f):
        raise TypeError(f"compile takes a function, not a {type(f).__name__}")
    return f if isinstance(f, Compiled) else Compiled(f)


@dataclass(slots=True)
class Stats:
    native: int = 0
    eager: int = 0
    reason: str | None = None
    """Why the last eager call ran in Python."""


@dataclass
class _Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    key: tuple[Any, ...]
    numbers: list[Any]
    fixed: list[Any]
    paths: Paths | None
    misses: list[Any]


class Compiled:
    """Call it as you would the function, or call `map` on many points."""

    def __init__(self, f: Callable[..., Any]) -> None:
        update_wrapper(self, f, updated=())
        self._function, self.stats = f, Stats()
        self._cache: dict[Hashable, list[Paths]] = {}
        self._fixed: dict[int, object] = {}  # The untraced arguments of the last trace, by id.
        self._pace = _Pace()
        self._confirmed = 0
        self._on_trust: list[Path] = []
        self._unrolls = ""  # Or why loops and large arrays are recorded number by number.
        self._settles = self._uses_methods = self._returns_graph = False
        self._over_points: Compiled | None = None
        self._last: Paths | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_nested():
            return self._nested(args, kwargs)
        pace = self._pace
        if pace.rest > 0 and pace.misses > _SHORTEST_REST:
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
                if (result := paths.run(numbers, misses)) is not MISSED:
                    self.stats.native += 1
                    pace.misses, self._last = 0, paths
                    return result
                break
        else:
            paths = None
        pace.misses += 1
        if pace.rest > 0:
            return self._resting(args, kwargs)
        return self._traced(_Call(args, kwargs, key, numbers, fixed, paths, misses))

    def map(self, *points: Any) -> Any:
        """f at many points, as `ag.map` compiles it. Each argument and result has a row for each
        point; a plain number is shared by all."""
        is_shared = tuple(map(structure.is_number, points))
        columns = [x if shared else _column(x) for x, shared in zip(points, is_shared, strict=True)]
        counts = {len(x) for x, shared in zip(columns, is_shared, strict=True) if not shared}
        if len(counts) != 1:
            raise ValueError(
                "map takes an array for each argument, all with one row for each point, "
                f"but got shapes {list(map(np.shape, columns))}"
            )
        if counts == {0}:  # Only a row can tell the shape of the results.
            one = [
                x if s else np.ones((1, *x.shape[1:]), x.dtype)
                for x, s in zip(columns, is_shared, strict=True)
            ]
            return structure.mapped(
                lambda x: x[:0] if isinstance(x, np.ndarray) else x, self.map(*one)
            )
        if self._over_points is None:
            self._over_points = Compiled(partial(_over_points, self._function))
            self._over_points.stats = self.stats
        return self._over_points(is_shared, *columns)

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
            return self._in_python(args, kwargs)
        start = time.perf_counter()
        result = self._in_python(args, kwargs)
        pace.lengthen(time.perf_counter() - start)
        return result

    def _in_python(self, args: Any, kwargs: Any) -> Any:
        if self._uses_methods:
            result = self._function(
                *structure.mapped(_as_value, args), **structure.mapped(_as_value, kwargs)
            )
        else:
            result = self._function(*args, **kwargs)
        if type(result) is float or self._keeps_graph(args, kwargs, result):
            return result
        return structure.mapped(results.plain, result)

    def _keeps_graph(self, args: Any, kwargs: Any, result: Any) -> bool:
        if not structure.holds_value(result):
            return False
        items: list[Any] = []
        if calls.under_way():
            structure.split(result, items)
        values = [x for x in items if isinstance(x, Value)]
        return structure.holds_value((args, kwargs)) or calls.lead_to(values)

    def _note(self, reason: str, strain: int = 0, since: float = 0.0) -> None:
        """Count a call that ran in Python, and rest if too many traces have led nowhere."""
        self.stats.eager += 1
        self.stats.reason = reason = Reason.located(reason, _place_of(self._function))
        if self._pace.strained(strain, time.perf_counter() - since):
            if strain == _NEW_PATH:
                self.stats.reason = reason = reason.replace(Reason.NEW_PATH, Reason.NEVER_REPEATS)
            if self._pace.rests == 1:
                name = getattr(self, "__name__", "the function")
                warnings.warn(f"{name} keeps running in Python: {reason}", NotCompiledWarning, 4)

    # Tracing

    def _traced(self, call: _Call) -> Any:
        start, args, kwargs = time.perf_counter(), call.args, call.kwargs
        if self._returns_graph and structure.holds_value((args, kwargs)):
            self._note(Reason.GRAPH)
            return self._function(*args, **kwargs)
        try:
            machine.host()
            paths = call.paths or Paths(Watch(self._function, call.fixed), call.fixed)
            if paths.watch.unrepeatable:
                raise Abandoned(paths.watch.unrepeatable)
            paths.watch.begin()
            with collector_paused():
                result, reason, strain = self._attempt(call, paths)
        except (Abandoned, TraceError) as error:
            reason = str(getattr(error, "reason", error))
            self._unrolls = reason if getattr(error, "may_unroll", False) else self._unrolls
        else:
            self._note(reason, strain, start)
            return result
        self._note(reason, _DROPPED, start)
        return self._in_python(args, kwargs)

    def _attempt(self, call: _Call, paths: Paths) -> tuple[Any, str, int]:
        """The call's result, why it was not native, and the strain that this adds."""
        recording, watch = Recording(self._function, unrolls=self._unrolls), paths.watch
        recording.settles = self._settles
        try:
            result, plan, make_reader, stand_ins = self._record(recording, call)
        except BaseException as error:
            recording.is_on = False
            self._uses_methods |= recording.uses_methods
            # Only a second run, on plain numbers, can tell whether the error is the trace's.
            is_suspect = isinstance(error, Exception) and not frames.was_raised_on_purpose(error)
            if is_suspect or isinstance(error, Abandoned):
                recording.undo()
                watch.restore()
            _scrub(watch)
            if is_suspect:
                # A plain array refuses an index of stand-ins, and no hook tells of it sooner.
                self._settles |= isinstance(error, IndexError)
                raise Abandoned(
                    Reason.located(Reason.raised(error), frames.origin(error)),
                    may_unroll=recording.has_rows,
                ) from None
            if isinstance(error, Exception):
                self._note(Reason.raised(error))
            raise
        self._uses_methods |= recording.uses_methods
        if change := watch.change():
            _scrub(watch)
            return result, Reason.changes(change), _DROPPED
        if recording.reason:
            return result, recording.reason, 0 if self._returns_graph else _DROPPED
        try:
            return result, *self._learn(
                call, paths, Trace(recording, stand_ins, plan.roots), plan, make_reader, recording
            )
        except TraceError as error:
            return result, str(error), _DROPPED

    def _record(
        self, recording: Recording, call: _Call
    ) -> tuple[Any, results.Plan, Any, list[Value]]:
        stand_ins, plan, make_reader = (
            arguments.StandIns(recording, call.numbers, call.fixed),
            results.Plan(),
            None,
        )
        with under(recording):
            given: list[Any] = [{} if key is None else stand_ins.of(key) for key in call.key]
            pairs = [(x, key) for x, key in zip(given, call.key, strict=True) if key]
            before = [item for pair in pairs for item in arguments.contents(*pair)]
            result = _enter(self._function, given[1:], given[0])
            after = [item for pair in pairs for item in arguments.contents(*pair)]
            if len(after) != len(before) or not all(map(operator.is_, after, before)):
                raise Abandoned(Reason.CHANGES_ARGUMENT)
            if self._keeps_graph(call.args, call.kwargs, result):
                self._returns_graph = True
                raise Abandoned(Reason.GRAPH)
            try:
                make_reader = plan.add(result)
            except results.UnreadableError as error:
                raise Abandoned(Reason.returns(error.kind)) from None
            if plan.has_text and recording.has_made_text:
                recording.drop(Reason.TEXT)
            if recording.is_inexact and not recording.has_no_nan(
                [*plan.numbers, *recording.grads.values()]
            ):
                raise Abandoned(Reason.NAN)
            recording.check_size()
        result = structure.mapped(results.plain, result)
        recording.is_on = False
        return result, plan, make_reader, stand_ins.nodes

    def _learn(
        self,
        call: _Call,
        paths: Paths,
        trace: Trace,
        plan: results.Plan,
        make_reader: Any,
        recording: Recording,
    ) -> tuple[str, int]:
        states = self._cache.pop(call.key, [])
        self._cache[call.key] = [paths, *[each for each in states if each is not paths]][
            :_MOST_STATES
        ]
        facts = repr((plan.shape, trace.written)).encode()
        digest = hashlib.sha256(trace.listing.digest() + facts).digest()
        self._fixed = {id(x): x for x in call.fixed if not hasattr(type(x), "__func__")}
        is_new = paths.is_new(digest, trace.listing.nodes[trace.listing.given : trace.listing.held])
        # A second run would show what no check can see, such as a clock behind a C function. But a
        # function that has been steady on other shapes need not prove it again on each new one.
        is_trusted = self._confirmed >= _STEADY and not states and not recording.settled_at
        if is_new and not is_trusted:
            self._make_room()
            if recording.settled_at:
                return Reason.located(Reason.NEEDS_FLOAT, recording.settled_at), _NEW_FLOAT
            return Reason.located(Reason.NEW_PATH, recording.guarded_at), _NEW_PATH
        is_known = digest in paths.known  # Then only rounding can have failed its guard.
        path = paths.known.get(digest) or Path(
            trace, make_reader, list(map(np.shape, call.numbers))
        )
        paths.add(digest, path, call.misses)
        self._last = paths
        self._make_room()
        self._confirmed += not is_new
        if is_new:
            used = sum(each.calls > 0 for each in self._on_trust)
            self._on_trust = [*[each for each in self._on_trust if not each.calls], path][
                -_PATIENCE:
            ]
            return Reason.NEW_PATH, _NEW_PATH + _REPEATED * used
        return Reason.SECOND_TIME, _NEW_PATH if is_known else _REPEATED

    def _make_room(self) -> None:
        def size() -> int:
            return sum(paths.size for states in list(self._cache.values()) for paths in states)

        while len(self._cache) > MAX_SIGNATURES or size() > 2 * MAX_OPERATIONS:
            with suppress(KeyError):  # Another thread may be doing the same.
                del self._cache[next(iter(self._cache))]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        # As a decorator, this has taken the function's name, so pickle must find it by that name.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Compiled, (self._function,)


class _Method(partial[Any]):
    @property
    def stats(self) -> Stats:
        return self.func.stats  # type: ignore[attr-defined, no-any-return]


class _Pace:
    """When to trace. Rests grow, so that fruitless tracing takes ever less of the time."""

    __slots__ = ("misses", "rest", "rests", "seconds", "strain")

    def __init__(self) -> None:
        self.strain = self.rests = self.rest = self.misses = 0
        self.seconds = 0.0

    def strained(self, strain: int, seconds: float) -> bool:
        self.strain = max(0, self.strain + strain)
        if strain <= 0 or self.strain < _PATIENCE:
            return False
        self.rests += 1
        self.rest, self.seconds = _SHORTEST_REST << min(self.rests - 1, 20), seconds
        self.strain = _PATIENCE - 2 * _NEW_PATH  # Enough for one path to be seen twice.
        return True

    def lengthen(self, eager_seconds: float) -> None:
        """Once the cost of a plain call is known, rest in proportion to that of a traced one."""
        ratio = self.seconds / max(eager_seconds, 1e-7)
        self.rest, self.seconds = (
            int(self.rest * max(1, ratio * _RESTS_PER_TRACE / _SHORTEST_REST)),
            0.0,
        )


def _enter(f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return f(*args, **kwargs)


frames.entries.add(_enter.__code__)


def _scrub(watch: Watch) -> None:
    """Stand-ins must not stay behind in what the function has changed."""
    watch.replace(Number, lambda x: x.plain)
    watch.replace(Rows, Rows.plain)


def _detached(x: Any) -> Any:
    if isinstance(x, Value) or not structure.holds_value(x):
        return x.data if isinstance(x, Value) else x
    shape, items = structure.flatten(x)
    return structure.assemble(shape, list(map(_detached, items)))


def _as_value(x: Any) -> Any:
    if isinstance(x, np.ndarray) and x.dtype.kind == "f":
        return structure.assemble(x.shape, list(map(_as_value, x.flat)))
    return leaf(table.constant, float(x)) if isinstance(x, float) else x


def _column(x: Any) -> Any:
    if np.ma.is_masked(x):
        raise ValueError("the array has masked entries; fill them or leave them out")
    array = x if type(x) is Rows else np.asarray(x)
    return (
        array
        if type(x) is Rows or array.dtype.kind in "biuf"
        else structure.assemble(*structure.flatten(x))
    )


def _over_points(f: Callable[..., Any], is_shared: tuple[bool, ...], *points: Any) -> Any:
    def at(*row: Any) -> Any:
        own = iter(row)
        return f(*[x if shared else next(own) for x, shared in zip(points, is_shared, strict=True)])

    return loops.map(at, *[x for x, shared in zip(points, is_shared, strict=True) if not shared])


def _place_of(f: Any) -> str | None:
    while isinstance(f, Derivative | partial):
        f = f.f if isinstance(f, Derivative) else f.args[0] if f.func is _over_points else f.func
    code = getattr(inspect.unwrap(f), "__code__", None) or getattr(
        type(f).__call__, "__code__", None
    )
    return code and f"{code.co_filename}:{code.co_firstlineno}"
