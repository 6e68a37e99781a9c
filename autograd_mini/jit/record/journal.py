"""`CallJournal`: what one run of a compiled function changes, and how it runs its loops."""

from collections.abc import Callable, Iterable, Sequence

from autograd_mini.engine import Value, graph
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.state import Memory
from autograd_mini.jit.emit.library import Shelf
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record import loops, tangents, trials


class CallJournal:
    """If the run `is_compared`, this keeps the numbers that each change replaced."""

    def __init__(self, shelf: Shelf, *, is_compared: bool, is_trial: bool = False) -> None:
        """The code of its loops goes on the `shelf`."""
        self._shelf = shelf
        self.is_compared, self._is_trial = is_compared, is_trial
        self.since = next_serial()
        self.sweeps = self.changes = self.steps = 0
        """Counts of backward passes, of changes of any kind, and of loops' steps."""
        self.has_loops = False
        self.data: dict[Value, float] = {}
        self.grads: dict[Value, float] = {}
        self.memory: dict[int, Memory] = {}

    def note_data(self, values: Iterable[Value]) -> None:
        for value in self._older(values):
            self.data.setdefault(value, graph.number(value))

    def note_grads(self, values: Iterable[Value]) -> None:
        for value in self._older(values):
            self.grads.setdefault(value, graph.gradient(value))

    def note_memory(self, memories: Iterable[Memory]) -> None:
        for memory in memories if self.is_compared else ():
            self.memory.setdefault(id(memory), Memory.of(memory))

    def _older(self, values: Iterable[Value]) -> Iterable[Value]:
        self.changes += 1
        if self._is_trial:
            trials.abandon(Reason.EFFECT_IN_LOOP)
        return [x for x in values if graph.serial(x) < self.since] if self.is_compared else ()

    def for_trial(self) -> "CallJournal":
        """One under which any change ends the trial."""
        return CallJournal(self._shelf, is_compared=True, is_trial=True)

    def loop(self, plain_loop: Callable[..., object], *arguments: object) -> object:
        with self._shelf.in_use():
            return loops.run(self, plain_loop, *arguments)

    def derivatives(
        self, outputs: Sequence[Value], inputs: Sequence[Value], *, symbolic: bool, forward: bool
    ) -> list[dict[int, object]]:
        with self._shelf.in_use():
            return tangents.derivatives(
                outputs, inputs, symbolic=symbolic, forward=forward, has_loops=self.has_loops
            )
