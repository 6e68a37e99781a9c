"""`Pace`: when a compiled function is traced, and when it is left to run in Python."""

# Each trace that leads nowhere adds to the strain, and at this much, tracing takes a rest.
PATIENCE = 24
NEW_PATH, NEW_FLOAT, DROPPED, REPEATED = 1, 6, 8, -4
SHORTEST_REST = 32
_RESTS_PER_TRACE = 20
_CALLS_PER_RELIEF = 8  # So many native calls save about what one trace costs.


class Pace:
    """Rests grow, so that fruitless tracing takes ever less of the time."""

    __slots__ = ("_credited", "_strain", "misses", "rest", "rests", "seconds")

    def __init__(self) -> None:
        self._strain = self._credited = self.rests = 0
        self.rest = 0
        """How many more calls that find no path are not to be traced."""
        self.misses = 0
        """How many calls in a row have found no path."""
        self.seconds = 0.0
        """What the last trace took, until a plain call has been timed."""

    def strained(self, strain: int, seconds: float, native_calls: int) -> bool:
        """Note a trace, and how many native calls there have been. True if a rest begins."""
        earned = native_calls // _CALLS_PER_RELIEF
        self._strain = max(0, max(0, self._strain - (earned - self._credited)) + strain)
        self._credited = earned
        if strain <= 0 or self._strain < PATIENCE:
            return False
        self.rests += 1
        self.rest, self.seconds = SHORTEST_REST << min(self.rests - 1, 20), seconds
        self._strain = PATIENCE - 2 * NEW_PATH  # Enough for one path to be seen twice.
        return True

    def lengthen(self, eager_seconds: float) -> None:
        """Once the cost of a plain call is known, rest in proportion to that of a traced one."""
        ratio = self.seconds / max(eager_seconds, 1e-7)
        self.rest = int(self.rest * max(1, ratio * _RESTS_PER_TRACE / SHORTEST_REST))
        self.seconds = 0.0
