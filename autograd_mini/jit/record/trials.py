"""A *trial*: a run of the user's code that is not the real call, and must leave no mark.

A recording is one. If a trial would print, or has changed anything that is watched, it is
abandoned and the change is put back.
"""

import builtins
import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np

from autograd_mini.engine import calls, tracing
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record import sums
from autograd_mini.jit.watch import Watch, errstate

Condition = Callable[[], bool]


class Abandoned(BaseException):  # So that no `except Exception` in the function hides it.
    def __init__(self, reason: str) -> None:
        self.reason = reason


@dataclass
class Trial:
    conditions: dict[object, Condition] = field(default_factory=dict)
    """What it relied on besides the watch, each under a key that keeps it from being noted
    twice."""
    reason: str | None = None


_trial: ContextVar[Trial | None] = ContextVar("trial", default=None)


def abandon(reason: str) -> NoReturn:
    """Even if the function catches this, its trial has failed."""
    reason = Reason.at(reason)
    if trial := _trial.get():
        trial.reason = trial.reason or reason
    raise Abandoned(reason)


def rely_on_numpy_being_quiet() -> None:
    if not errstate.is_quiet():
        abandon(Reason.ERRSTATE)


@contextmanager
def on_trial(watch: Watch) -> Iterator[Trial]:
    """Any failure in here becomes `Abandoned`. Call `watch.begin()` first."""
    rely_on_numpy_being_quiet()
    outer = _trial.get()
    token = _trial.set(trial := Trial(outer.conditions if outer else {}))
    try:
        # The real call has given NumPy's warnings.
        with _intercepting(), np.errstate(all="ignore"), calls.expecting_refusals() as refusals:
            yield trial
            for refusal in filter(None, refusals()):
                raise refusal
        if trial.reason:
            raise Abandoned(trial.reason)
        if change := watch.change():
            raise Abandoned(Reason.changes(change))
    except BaseException as error:
        watch.restore()
        if isinstance(error, Exception):
            raise Abandoned(trial.reason or Reason.failed(error)) from None
        raise
    finally:
        _trial.reset(token)


# While any trial is under way, these stand in for the real functions. Other threads see no change.


def _print(*args: object, **kwargs: object) -> None:
    if _trial.get():
        abandon(Reason.OUTPUT)
    _replaced[builtins, "print"](*args, **kwargs)


def _warn(
    message: str | Warning,
    category: type[Warning] | None = None,
    stacklevel: int = 1,
    *args: object,
    **kwargs: object,
) -> None:
    if _trial.get():
        abandon(Reason.OUTPUT)
    _replaced[warnings, "warn"](message, category, stacklevel + 1, *args, **kwargs)


def _is_enabled_for(logger: logging.Logger, level: int) -> bool:
    is_enabled: bool = _replaced[logging.Logger, "isEnabledFor"](logger, level)
    if trial := _trial.get():
        if is_enabled:
            abandon(Reason.OUTPUT)
        trial.conditions[logger, level] = partial(_is_silent, logger, level)
    return is_enabled


def _is_silent(logger: logging.Logger, level: int) -> bool:
    return not logger.isEnabledFor(level)


def _sum(terms: Iterable[object], /, start: object = 0) -> object:
    real_sum, trace = _replaced[builtins, "sum"], cast(sums.Summing | None, tracing.current.get())
    if trace:
        terms, start = sums.joining_products(trace, terms, start)
        if sys.version_info >= (3, 12):
            return sums.compensated(real_sum, terms, start)
    return real_sum(terms, start)


_STAND_INS: dict[tuple[object, str], Callable[..., object]] = {
    (builtins, "print"): _print,
    (builtins, "sum"): _sum,
    (warnings, "warn"): _warn,
    (logging.Logger, "isEnabledFor"): _is_enabled_for,
}
_replaced: dict[tuple[object, str], Callable[..., Any]] = {}
_trials: list[None] = []
_switching = machine.lock  # That one is safe across a fork.


@contextmanager
def _intercepting() -> Iterator[None]:
    with _switching:
        for place, stand_in in () if _trials else _STAND_INS.items():
            if getattr(*place) is not stand_in:
                _replaced[place] = getattr(*place)
                setattr(*place, stand_in)
        _trials.append(None)
    try:
        yield
    finally:
        with _switching:
            _trials.pop()
            for place, stand_in in () if _trials else _STAND_INS.items():
                if getattr(*place) is stand_in:
                    setattr(*place, _replaced[place])
