"""Watch the state that a function could read, so that a stale trace of it is never reused.

`mentions` reads the names in a function's code. A `walk` follows them through `functions` and
`objects`, as far as `libraries` allows, and leaves one of `probes` wherever a thing could change.
"""

from collections.abc import Callable, Sequence
from typing import Any

from autograd_mini.jit.watch import mentions, objects, probes, restoring, scrubbing


class Watch:
    """A snapshot of all that `f` could read, also through its untraced arguments, `fixed`."""

    def __init__(self, f: Callable[..., Any], fixed: Sequence[object] = ()) -> None:
        self._walk = objects.explore(f, fixed)
        self._check: Callable[[], bool] | None = None
        self._rewinders: list[Callable[[], None] | None] = []
        self.unrepeatable = self._walk.unrepeatable
        """Why no trace of f may be reused. The snapshot then stops short: do not trace f."""
        self.may_catch = self._walk.has_met(mentions.HANDLER)

    def holds(self) -> bool:
        """Whether all is as it was. Others may have drawn from the random generators."""
        if self._check is None:  # Made late, since many traces are dropped unused.
            if self.unrepeatable:
                return False
            self._check = probes.quick_check(self._walk.probes)
        return self._check()

    def begin(self) -> None:
        """A traced call is about to start. Others may have drawn from the generators till now."""
        used = self._walk.traces_of_use
        for probe in used:
            probe.seen = probe.kind.read(probe.holder, probe.key)
        self._rewinders = [restoring.rewinder(probe.holder) for probe in used]

    def restore(self) -> None:
        """Put all back as it was at `begin`."""
        for rewind in filter(None, self._rewinders):
            rewind()
        for probe in self._walk.probes:
            if probe.differs():
                restoring.restore(probe)

    def change(self) -> str | None:
        """What differs now, if anything does. A draw from a random generator counts."""
        watched = (*self._walk.probes, *self._walk.traces_of_use)
        return next((str(probe) for probe in watched if probe.differs()), None)

    def replace(self, convert: Callable[[Any], Any], *also: object) -> None:
        """Put `convert(x)` for each new x in what has changed, and inside the objects `also`."""
        changed = [probe for probe in self._walk.probes if probe.differs()]
        scrubbing.replace(changed, self._walk.reached, convert, also)
