"""Watch the state that a function could read, so that a stale recording of it is never reused.

`mentions` reads the names in a function's code. A `walk` follows them through `functions` and
`objects`, as far as `purity` allows, and leaves one of `probes` wherever a thing could change.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import Value
from autograd_mini.jit.watch import mentions, objects, probes, restoring


class Watch:
    """A snapshot of all that `f` could read, also through its untraced arguments, `fixed`."""

    def __init__(
        self, f: object, fixed: Sequence[object] = (), classes: Sequence[type] = ()
    ) -> None:
        """`classes` are those of the dataclasses and named tuples that it is given."""
        self._walk = walk = objects.explore(f, fixed, classes)
        self._rewinders: list[Callable[[], None] | None] = []
        self.fixed, self.classes = fixed, classes
        self.unrepeatable = walk.unrepeatable
        """Why no recording of f may be reused. The snapshot then stops short: do not record f."""
        self.tests_identity = walk.has_met(mentions.IDENTITY)
        self.tests_types = walk.has_met(mentions.TYPE)
        self.needs_real_bools = walk.has_met(mentions.TRUTH)
        """Whether f says `is True` or `is False`, for which no stand-in will do."""
        self.size = walk.spent("bytes of arrays") + 16 * walk.spent("items")
        """Roughly, the bytes of the snapshot."""

    @cached_property
    def holds(self) -> Callable[[], bool]:
        """Call it to learn whether all is as it was. Others may have drawn random numbers."""
        return (lambda: False) if self.unrepeatable else probes.quick_check(self._walk.probes)

    @cached_property
    def identities(self) -> frozenset[int]:
        """The ids of the arrays, Values and numbers that f could recognise among its arguments."""
        walk = self._walk
        held: list[object] = [
            x for x in walk.reached.values() if isinstance(x, np.ndarray | np.generic | Value)
        ]
        held += [x for x in walk.scalars() if isinstance(x, Value) or (type(x) is float and x != x)]
        if self.tests_identity:  # Python shares its small ints, so only named ones are telling.
            held += [x for x in walk.scalars() if type(x) is float]
            held += [x for x in walk.named if type(x) is int]
        return frozenset(map(id, held))

    def has_reached(self, x: object) -> bool:
        return id(x) in self._walk.reached

    def arrays(self) -> list[object]:
        return [x for x in self._walk.reached.values() if isinstance(x, np.ndarray | ValueArray)]

    def begin(self) -> None:
        """A call is about to start. Others may have drawn from the generators till now."""
        used = self._walk.traces_of_use
        for probe in used:
            probe.seen = probe.kind.read(probe.holder, probe.key)
        self._rewinders = [restoring.rewinder(probe.holder) for probe in used]

    def change(self) -> str | None:
        """What differs now, if anything does. A draw from a random generator counts."""
        walk = self._walk
        watched = walk.traces_of_use if self.holds() else (*walk.probes, *walk.traces_of_use)
        return next((str(probe) for probe in watched if probe.differs()), None)

    def restore(self) -> None:
        """Put all back as it was at `begin`."""
        for probe, rewind in zip(self._walk.traces_of_use, self._rewinders, strict=True):
            if rewind and probe.differs():
                rewind()
        for probe in self._walk.probes:
            if probe.differs():
                restoring.restore(probe)
