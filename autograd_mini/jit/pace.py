"""`Pace`: when a compiled function is recorded, and when it is left to run in Python.

A recording costs several plain calls, so each one is a *debt* until its path is used. When the debt
reaches PATIENCE, recording takes a rest. Rests grow, so that a function which never repeats itself
spends ever less of its time on them.
"""

from typing import Protocol

PATIENCE = 24
DROPPED, UNLIKELY, NEW_SHAPE, FAMILIAR_SHAPE = 8, 6, 2, 1
"""The debt of a recording that failed, of one that is unlikely to be used, and of the first for a
further shape of arguments, which may have been seen before."""
SHORTEST_REST = 32
_GUARDS_PER_DEBT, _MANY_GUARDS = 4, 64
_REST_PER_RECORDING = 20  # A rest lasts at least so many times as long as a recording.
_CALLS_PER_RELIEF = 8  # So many native calls save about what one recording costs.


class Used(Protocol):
    hits: int


def debt_of_path(guards: int) -> int:
    """The more decisions a path holds, the less likely it is to come again."""
    if guards > _MANY_GUARDS:
        return PATIENCE // 2
    return min(UNLIKELY, 1 + guards // _GUARDS_PER_DEBT)


class Pace:
    def __init__(self) -> None:
        self.rest = 0
        """How many more calls that find no path are not to be recorded."""
        self.misses = 0
        """How many calls in a row have found no path."""
        self._debt = self._rests = self._native_calls = 0
        self._unused: list[tuple[Used, int]] = []

    def may_record(self, native_calls: int) -> bool:
        """For a call that has found no path. Native calls since the last one pay off debts."""
        if native_calls != self._native_calls:
            relief = native_calls // _CALLS_PER_RELIEF - self._native_calls // _CALLS_PER_RELIEF
            repaid = sum(debt for path, debt in self._unused if path.hits)
            self._unused = [(path, debt) for path, debt in self._unused if not path.hits]
            self._debt, self._native_calls = max(0, self._debt - relief - repaid), native_calls
            if repaid:
                self.rest = 0
        self.rest -= self.rest > 0
        return not self.rest

    def charge(self, debt: int, path: Used | None, cost_in_calls: float) -> bool:
        """Note a recording. Returns True if a rest begins."""
        self._debt = min(self._debt + debt, PATIENCE)
        if path:
            self._unused = [*self._unused[-PATIENCE:], (path, debt)]
        if self._debt < PATIENCE:
            return False
        length = max(SHORTEST_REST, int(_REST_PER_RECORDING * cost_in_calls))
        self.rest, self._rests = length << min(self._rests, 20), self._rests + 1
        return True
