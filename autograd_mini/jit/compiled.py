"""`compile`: the same function, natively wherever it repeats itself."""

import inspect
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial, update_wrapper
from types import MethodType
from typing import Any

from autograd_mini.engine import naming, tracing
from autograd_mini.engine.plain import numbers_in
from autograd_mini.engine.tracing import TraceError
from autograd_mini.engine.transforms import Derivative, is_differentiating
from autograd_mini.jit import pace, points
from autograd_mini.jit.arguments import Call, by_identity, signature
from autograd_mini.jit.cache import Cache
from autograd_mini.jit.checking import CheckedCall, in_python
from autograd_mini.jit.emit.library import Shelf
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.paths import MISSED, Path, Paths
from autograd_mini.jit.reasons import Reason, warn
from autograd_mini.jit.record.journal import CallJournal
from autograd_mini.jit.record.trace import collector_paused
from autograd_mini.jit.record.trials import Abandoned
from autograd_mini.jit.tape.instructions import Tape

_LOOPS_KEPT = 64  # The code of loops that ran natively in calls that did not.
_NEVER_NATIVE = 100  # So many calls in a row, each with arguments of a new kind, earn the warning.
_journal = tracing.journal.get


def compile(f: Callable[..., Any]) -> "Compiled":
    """`f`, which runs as machine code once it has taken a path twice. The result is the same.

    A call that is not native is simply a call of `f`. It may be followed by a second run on
    stand-ins, which records it. The recording is used only if it reproduces the real call.
    """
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
        self._cache, self._pace, self._shelf = Cache(f), pace.Pace(), Shelf(_LOOPS_KEPT)
        self._has_warned = False
        self._over_points: Compiled | None = None
        self._last: Paths | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outer = _journal()
        if is_differentiating() or (outer is not None and outer.is_compared):
            return self._nested(args, kwargs)
        own_pace, cache = self._pace, self._cache
        if own_pace.misses > pace.SHORTEST_REST and own_pace.rest > 1:  # Not even worth a look.
            own_pace.rest -= 1
            return self._plainly(args, kwargs)
        inputs: list[Any] = []
        fixed: list[Any] = []
        seen: dict[int, int] = {}
        pinned = cache.pinned
        key: tuple[object, ...] = (
            cache.of_keywords(kwargs, inputs, fixed, seen) if kwargs else None,
        )
        for x in args:
            key += (
                by_identity(x, fixed) if id(x) in pinned else signature(x, inputs, fixed, seen),
            )
        misses: list[Any] = []
        for paths in cache.by_key.get(key, ()):
            if paths.holds() and (not paths.is_choosy or paths.admits(inputs)):
                for condition in paths.conditions:
                    if not condition():
                        return self._missed(Call(args, kwargs, key, inputs, fixed), None, [], False)
                path = paths.last
                result = path.run(inputs, misses) if path else MISSED
                if result is MISSED and (result := paths.search(path, inputs, misses)) is MISSED:
                    return self._missed(Call(args, kwargs, key, inputs, fixed), paths, misses)
                self.stats.native += 1
                own_pace.misses, self._last = 0, paths
                if outer is not None and paths.last:
                    outer.sweeps += paths.last.has_swept
                return result
        return self._missed(Call(args, kwargs, key, inputs, fixed), None, misses)

    def map(self, *columns: Any) -> Any:
        """f at many points, as `ag.map` compiles it. Each argument and result has a row for each
        point; a plain number is shared by all."""
        if self._over_points is None:
            self._over_points = Compiled(points.OverPoints(self._function))
            self._over_points.stats = self.stats
        return points.evaluate(self._over_points, columns)

    @property
    def tape(self) -> Tape | None:
        """That of the path that was last compiled or run. Print it to read it."""
        return self._last.last.tape if self._last and self._last.last else None

    # In Python

    def _nested(self, args: Any, kwargs: Any) -> Any:
        journal, trace = _journal(), tracing.current.get()
        before = journal.sweeps if journal else 0
        if trace is None:
            self._note(Reason.NESTED)
        result = self._function(*args, **kwargs)
        has_swept = journal is not None and journal.sweeps > before
        return numbers_in(result) if has_swept and not is_differentiating() else result

    def _plainly(self, args: Any, kwargs: Any) -> Any:
        self.stats.eager += 1
        return in_python(self._function, args, kwargs, CallJournal(self._shelf, is_compared=False))

    def _missed(
        self, call: Call, paths: Paths | None, misses: list[Any], may_hold: bool = True
    ) -> Any:
        """No path serves this call. It runs in Python, and is then recorded if that may pay."""
        self._pace.misses += 1
        cache, stats = self._cache, self.stats
        if not may_hold:
            self._note(Reason.SETTINGS, warns=self._pace.misses == _NEVER_NATIVE, counts=False)
            return self._plainly(call.args, call.kwargs)
        if not self._pace.may_record(stats.native):
            return self._plainly(call.args, call.kwargs)
        novelty = None if paths else cache.novelty(call)
        is_familiar = cache.is_familiar(call)
        if not is_familiar and not stats.native:
            reason = novelty if stats.eager and novelty else Reason.FIRST_CALL
            self._note(reason, warns=self._pace.misses >= _NEVER_NATIVE, counts=False)
            return self._plainly(call.args, call.kwargs)
        with collector_paused():
            return self._recorded(call, paths, misses, novelty, is_familiar)

    def _recorded(
        self,
        call: Call,
        paths: Paths | None,
        misses: list[Any],
        novelty: str | None,
        is_familiar: bool,
    ) -> Any:
        cache, start = self._cache, time.perf_counter()
        try:
            machine.host()
            if paths is None:
                call, paths = cache.start(call)
        except TraceError as error:
            self._charge(str(error), pace.DROPPED, None, 1.0, counts=False)
            return self._plainly(call.args, call.kwargs)
        checked = CheckedCall(self._function, call, paths.watch, self._shelf)
        before = time.perf_counter()
        try:
            result = checked.run()
        except Exception as error:  # The function's own.
            self._note(Reason.raised(error))
            raise
        seconds, path = time.perf_counter() - before, None
        try:
            recorded = checked.record()
            path = Path(recorded, getattr(self, "__name__", "compiled"))
        except Abandoned as error:
            reason, debt = error.reason, pace.DROPPED
        except TraceError as error:
            reason, debt = str(error), pace.DROPPED
        else:
            recording = recorded.recording
            reason = novelty or Reason.located(Reason.NEW_PATH, recording.guarded_at)
            debt = (
                pace.debt_of_path(path.guards)
                if paths.known
                else 1
                if is_familiar
                else pace.NEW_SHAPE
            )
            if recording.settled_at is not None:
                reason, debt = (
                    Reason.located(Reason.NEEDS_FLOAT, recording.settled_at),
                    pace.UNLIKELY,
                )
            elif is_familiar and novelty and call.key in cache.by_key:
                debt = pace.UNLIKELY
            paths.add(path, recorded.conditions, misses)
            cache.keep(call.key, paths)
            self._last = paths
            del recorded, recording, checked
            path.free_nodes()
        self._charge(reason, debt, path, (time.perf_counter() - start) / max(seconds, 1e-7))
        return result

    def _charge(
        self, reason: str, debt: int, path: Path | None, cost: float, counts: bool = True
    ) -> None:
        if rests := self._pace.charge(debt, path, cost):
            reason = reason.replace(Reason.NEW_PATH, Reason.NEVER_REPEATS)
        self._note(reason, warns=rests, counts=counts)

    def _note(self, reason: str, *, warns: bool = False, counts: bool = True) -> None:
        self.stats.eager += counts
        self.stats.reason = Reason.located(reason, self._place)
        if warns and not self._has_warned:
            self._has_warned = True
            name = getattr(self, "__name__", "the function")
            warn(f"{name} keeps running in Python: {self.stats.reason}")

    # As a method, and in pickles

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


def _place_of(f: Any) -> str | None:
    while isinstance(f := inspect.unwrap(f), Derivative | partial):
        f = f.f if isinstance(f, Derivative) else f.func
    code = getattr(f, "__code__", None) or getattr(type(f).__call__, "__code__", None)
    return code and f"{code.co_filename}:{code.co_firstlineno}"
