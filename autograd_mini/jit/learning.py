"""`Learner`: what a compiled function does with a call that none of its paths serves."""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from autograd_mini.engine.evaluation import shielded
from autograd_mini.engine.tracing import TraceError
from autograd_mini.engine.transforms import Derivative
from autograd_mini.jit import pace
from autograd_mini.jit.arguments import Call
from autograd_mini.jit.cache import Cache
from autograd_mini.jit.checking import CheckedCall, Recorded, in_python
from autograd_mini.jit.emit.library import Shelf
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.paths import Miss, Path, Paths
from autograd_mini.jit.reasons import Reason, warn
from autograd_mini.jit.record.journal import CallJournal
from autograd_mini.jit.record.trace import collector_paused
from autograd_mini.jit.record.trials import Abandoned

_LOOPS_KEPT = 64  # The code of loops that ran natively in calls that did not.
_NEVER_NATIVE = 100  # So many calls in a row, each with arguments of a new kind, earn the warning.


@dataclass(slots=True)
class Stats:
    native: int = 0
    eager: int = 0
    reason: str | None = None
    """Why the last eager call ran in Python."""


class Learner:
    """It runs the call in Python, records it if that may pay, and says why it was not native."""

    def __init__(self, f: Callable[..., object], stats: Stats) -> None:
        self.function, self.stats = f, stats
        self.cache, self.pace, self._shelf = Cache(f), pace.Pace(), Shelf(_LOOPS_KEPT)
        self.last: Paths | None = None
        """Those that were last added to or run."""
        self._place, self._has_warned = _place_of(f), False

    def plainly(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        self.stats.eager += 1
        return in_python(self.function, args, kwargs, CallJournal(self._shelf, is_compared=False))

    def under_other_settings(self, call: Call) -> object:
        self.pace.misses += 1
        self.explain(Reason.SETTINGS, warns=self.pace.misses == _NEVER_NATIVE)
        return self.plainly(call.args, call.kwargs)

    def missed(self, call: Call, paths: Paths | None, miss: Miss | None) -> object:
        """`paths` are those that hold for the call, and `miss` is where their tree ended."""
        self.pace.misses += 1
        cache, stats = self.cache, self.stats
        if not self.pace.may_record(stats.native):
            return self.plainly(call.args, call.kwargs)
        novelty = None if paths else cache.novelty(call)
        is_familiar = cache.is_familiar(call)
        if not is_familiar and self.last is None:
            reason = novelty if stats.eager and novelty else Reason.FIRST_CALL
            self.explain(reason, warns=self.pace.misses >= _NEVER_NATIVE)
            return self.plainly(call.args, call.kwargs)
        start = time.perf_counter()
        with collector_paused():
            try:
                machine.host()
                call, paths = (call, paths) if paths else cache.start(call)
            except TraceError as error:
                self._charge(_Attempt(str(error), pace.DROPPED), 1.0)
            else:
                return self._checked(_Occasion(call, paths, miss, novelty, is_familiar), start)
        return self.plainly(call.args, call.kwargs)

    def _checked(self, occasion: "_Occasion", start: float) -> object:
        checked = CheckedCall(self.function, occasion.call, occasion.paths.watch, self._shelf)
        self.stats.eager += 1
        before = time.perf_counter()
        try:
            result = checked.run()
        except Exception as error:  # The function's own.
            self.explain(Reason.raised(error))
            raise
        seconds = max(time.perf_counter() - before, 1e-7)
        try:
            attempt = shielded(self._keep, shielded(checked.record), occasion)
        except Abandoned as error:
            attempt = _Attempt(error.reason, pace.DROPPED)
        except TraceError as error:
            attempt = _Attempt(str(error), pace.DROPPED)
        del checked
        if attempt.path:
            attempt.path.free_nodes()
        self._charge(attempt, (time.perf_counter() - start) / seconds)
        return result

    def _keep(self, recorded: Recorded, occasion: "_Occasion") -> "_Attempt":
        path, recording = Path(recorded, self._name("compiled")), recorded.recording
        reason = occasion.novelty or Reason.located(Reason.NEW_PATH, recording.guarded_at)
        debt, is_fleeting = pace.debt_of_path(path.guards + recording.settled_numbers), False
        if recording.settled_at is not None:
            reason, debt = Reason.located(Reason.NEEDS_FLOAT, recording.settled_at), pace.UNLIKELY
        elif not occasion.is_familiar and not occasion.paths.known:
            debt = pace.NEW_SHAPE
        elif occasion.novelty and occasion.call.key in self.cache.by_key:
            debt, is_fleeting = pace.UNLIKELY, True
        elif self.cache.by_key and not occasion.paths.known:
            debt = pace.FAMILIAR_SHAPE
        occasion.paths.add(path, recorded.conditions, occasion.miss)
        self.cache.keep(occasion.call.key, occasion.paths)
        self.last = occasion.paths
        return _Attempt(reason, debt, path, is_fleeting)

    def _charge(self, attempt: "_Attempt", cost_in_calls: float) -> None:
        if self.pace.charge(attempt.debt, attempt.path, cost_in_calls, attempt.is_fleeting):
            self.explain(attempt.reason.replace(Reason.NEW_PATH, Reason.NEVER_REPEATS), warns=True)
        else:
            self.explain(attempt.reason)

    def explain(self, reason: str, *, warns: bool = False) -> None:
        self.stats.reason = Reason.located(reason, self._place)
        if warns and not self._has_warned:
            self._has_warned = True
            warn(f"{self._name('the function')} keeps running in Python: {self.stats.reason}")

    def _name(self, default: str) -> str:
        return getattr(self.function, "__name__", default)


@dataclass
class _Occasion:
    """A call that is about to be recorded."""

    call: Call
    paths: Paths
    miss: Miss | None
    novelty: str | None
    """Why no paths were kept for it, if something is to blame."""
    is_familiar: bool


@dataclass
class _Attempt:
    """How a recording ended."""

    reason: str
    debt: int
    path: Path | None = None
    is_fleeting: bool = False


def _place_of(f: Any) -> str | None:
    while isinstance(f := inspect.unwrap(f), Derivative | partial):
        f = f.f if isinstance(f, Derivative) else f.func
    code = getattr(f, "__code__", None) or getattr(type(f).__call__, "__code__", None)
    return code and f"{code.co_filename}:{code.co_firstlineno}"
