"""`Tracer`: a compiled function's calls in Python, with a recording or without."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd_mini.engine import Value, calls, structure, table
from autograd_mini.engine.value import leaf
from autograd_mini.jit import arguments, caught, frames, results
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.record.trace import Abandoned, under
from autograd_mini.jit.watch import Watch


@dataclass
class Call:
    """The arguments, and what `arguments.signature` made of them."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    key: tuple[Any, ...]
    numbers: list[Any]
    fixed: list[Any]


@dataclass
class Recorded:
    result: Any
    recording: Recording
    stand_ins: list[Value]
    plan: results.Plan
    make_reader: Callable[..., results.Reader]
    is_repeat: bool = False
    """Whether an earlier trace was put aside, only for its errors to prove the function's own."""


class Tracer:
    """It remembers what each trace has shown of the function, for the calls to come."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._unrolls = ""
        """If not empty, why loops and large arrays are recorded number by number."""
        self._settles = self._uses_methods = self._returns_graph = False
        self._own_errors: set[caught.Site] = set()  # Those that it catches on plain numbers too.
        self._was_cleared = False

    def returns_graph(self, call: Call) -> bool:
        return self._returns_graph and structure.holds_value((call.args, call.kwargs))

    def run(self, args: Any, kwargs: Any) -> Any:
        if self._uses_methods:
            given, named = structure.mapped(_as_value, (args, kwargs))
            result = self.function(*given, **named)
        else:
            result = self.function(*args, **kwargs)
        plain = results.all_plain(result)
        return result if plain is result or _keeps_graph(args, kwargs, result) else plain

    def run_after(self, setback: Abandoned, call: Call) -> Any:
        """The plain call. Only if that succeeds was the trace at fault, and is to be adapted."""
        errors: dict[caught.Site, BaseException] = {}
        with caught.noting(errors, is_needed=bool(setback.caught)):
            result = self.run(call.args, call.kwargs)
        self._own_errors.update(errors)
        self._was_cleared = bool(setback.caught) and setback.caught <= self._own_errors
        if self._was_cleared:
            setback.reason = Reason.NEW_PATH
            return result
        self._settles |= setback.may_settle
        if setback.may_unroll:
            self._unrolls = setback.reason
        return result

    def record(self, call: Call, watch: Watch) -> Recorded:
        """One traced call. If it is Abandoned, all is as it was before."""
        recording = Recording(self.function, unrolls=self._unrolls, settles=self._settles)
        errors: dict[caught.Site, BaseException] = {}
        watch.begin()
        try:
            with caught.noting(errors, is_needed=watch.may_catch):
                recorded = self._call(recording, call)
            if doubts := errors.keys() - self._own_errors:
                setback = _setback(next(errors[x] for x in errors if x in doubts), recording)
                setback.caught = frozenset(doubts)
                raise setback
        except BaseException as error:
            recording.is_on = False
            # Only a second run, on plain numbers, can tell whether the error is the trace's.
            is_meant = frames.was_raised_on_purpose(error) and errors.keys() <= self._own_errors
            is_suspect = isinstance(error, Exception) and not is_meant
            if is_suspect or isinstance(error, Abandoned):
                recording.undo()
                watch.restore()
            watch.replace(results.untraced, error)
            if not is_suspect:
                raise
            raise _setback(error, recording) from None
        finally:
            self._uses_methods |= recording.uses_methods
        if change := watch.change():
            watch.replace(results.untraced)
            recording.reason = Reason.changes(change)
        recorded.is_repeat, self._was_cleared = self._was_cleared, False
        return recorded

    def _call(self, recording: Recording, call: Call) -> Recorded:
        stand_ins, plan = arguments.StandIns(recording, call.numbers, call.fixed), results.Plan()
        with under(recording):
            given: list[Any] = [{} if key is None else stand_ins.of(key) for key in call.key]
            pairs = [(x, key) for x, key in zip(given, call.key, strict=True) if key]
            before = [item for pair in pairs for item in arguments.contents(*pair)]
            result = _enter(self.function, given[1:], given[0])
            after = [item for pair in pairs for item in arguments.contents(*pair)]
            if len(after) != len(before) or not all(map(operator.is_, after, before)):
                raise Abandoned(Reason.CHANGES_ARGUMENT)
            if _keeps_graph(call.args, call.kwargs, result):
                self._returns_graph = True
                raise Abandoned(Reason.GRAPH)
            try:
                make_reader = plan.add(result)
            except results.UnreadableError as error:
                raise Abandoned(Reason.returns(error.kind)) from None
            if plan.has_text and recording.has_made_text:
                recording.drop(Reason.TEXT)
            outputs = [*plan.numbers, *recording.grads.values()]
            if recording.is_inexact and not recording.has_no_nan(outputs):
                raise Abandoned(Reason.NAN)
            recording.check_size()
        recording.is_on = False
        return Recorded(results.all_plain(result), recording, stand_ins.nodes, plan, make_reader)


def _setback(error: BaseException, recording: Recording) -> Abandoned:
    if isinstance(error, Abandoned):
        return error
    # A plain array refuses an index of stand-ins, and no hook tells of it sooner.
    may_settle = isinstance(error, IndexError)
    return Abandoned(Reason.failed(error), may_unroll=recording.has_rows, may_settle=may_settle)


def _enter(f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return f(*args, **kwargs)


frames.entries.add(_enter.__code__)


def _keeps_graph(args: Any, kwargs: Any, result: Any) -> bool:
    if not structure.holds_value(result):
        return False
    return structure.holds_value((args, kwargs)) or bool(calls.needing(structure.values_in(result)))


def _as_value(x: Any) -> Any:
    if isinstance(x, np.ndarray) and x.dtype.kind == "f":
        return structure.assemble(x.shape, list(map(_as_value, x.flat)))
    return leaf(table.constant, float(x)) if isinstance(x, float) else x
