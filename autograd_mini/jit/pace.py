"""`Pace`: when a compiled function is recorded, and when it is left to run in Python.

A recording costs several plain calls, so each one is a *debt* until its path is used. When the debt
reaches PATIENCE, recording takes a rest. Rests grow, so that a function which never repeats itself
spends ever less of its time on them.
"""

from typing import NamedTuple, Protocol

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


class _Loan(NamedTuple):
    path: Used
    debt: int
    hits: float
    """So many uses of the path repay it."""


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
        self._debt = 0.0
        self._rests = self._native_calls = 0
        self._calls_per_relief: float = _CALLS_PER_RELIEF
        self._loans: list[_Loan] = []

    def may_record(self, native_calls: int) -> bool:
        """For a call that has found no path. Native calls since the last one pay off debts."""
        if native_calls != self._native_calls:
            relief = (native_calls - self._native_calls) / self._calls_per_relief
            repaid = sum(loan.debt for loan in self._loans if loan.path.hits >= loan.hits)
            self._loans = [loan for loan in self._loans if loan.path.hits < loan.hits]
            self._debt, self._native_calls = max(0, self._debt - relief - repaid), native_calls
            if repaid:
                self.rest = 0
        self.rest -= self.rest > 0
        return not self.rest

    def charge(self, debt: int, path: Used | None, cost_in_calls: float, is_fleeting: bool) -> bool:
        """Note a recording. Returns True if a rest begins.

        A path `is_fleeting` if what the function reads has changed, and so may change again.
        One use says nothing of its future, so it must earn all that it cost.
        """
        self._debt, hits = min(self._debt + debt, PATIENCE), cost_in_calls if is_fleeting else 1
        self._calls_per_relief = max(_CALLS_PER_RELIEF, hits / debt)
        if path:
            self._loans = [*self._loans[-PATIENCE:], _Loan(path, debt, hits)]
        if self._debt < PATIENCE:
            return False
        length = max(SHORTEST_REST, int(_REST_PER_RECORDING * cost_in_calls))
        self.rest, self._rests = length << min(self._rests, 20), self._rests + 1
        return True
