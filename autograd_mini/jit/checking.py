"""A call in Python, and then the recording that must reproduce it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from autograd_mini.engine import Value, calls, graph, state, structure, tracing
from autograd_mini.engine.plain import numbers_in
from autograd_mini.jit import arguments
from autograd_mini.jit.arguments import Call, StandIns
from autograd_mini.jit.emit.library import Shelf
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.record import in_place
from autograd_mini.jit.record.comparing import Comparison, number_in
from autograd_mini.jit.record.journal import CallJournal
from autograd_mini.jit.record.recording import Recording
from autograd_mini.jit.record.trace import has_no_nan, under
from autograd_mini.jit.record.trials import Abandoned, Condition, abandon, on_trial
from autograd_mini.jit.results import Plan
from autograd_mini.jit.spent import spent
from autograd_mini.jit.tape.assembly import multiplies_by_zero
from autograd_mini.jit.watch import Watch, errstate


def in_python(
    f: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    journal: CallJournal,
) -> object:
    """The real call. A function that has called backward() returns plain numbers."""
    outer = tracing.journal.get()
    try:
        tracing.journal.set(journal)
        result = f(*args, **kwargs)
    finally:
        tracing.journal.set(outer)
        if outer is not None:
            outer.sweeps += journal.sweeps
    return spent(result) if journal.sweeps else result


@dataclass
class Recorded:
    recording: Recording
    inputs: list[Value]
    """The node of each of the call's inputs."""
    plan: Plan
    conditions: dict[object, Condition]
    has_swept: bool


class CheckedCall:
    """Made just before the real call, whose starting point it keeps."""

    def __init__(self, f: Callable[..., object], call: Call, watch: Watch, shelf: Shelf) -> None:
        self.f, self.call, self.watch = f, call, watch
        self._inputs = arguments.copied(call.inputs)
        self._arguments = _Snapshot(call.args, call.kwargs, call.fixed)
        self._journal = CallJournal(shelf, is_compared=True)
        watch.begin()

    def run(self) -> object:
        self._result = in_python(self.f, self.call.args, self.call.kwargs, self._journal)
        self._grads = {x: graph.gradient(x) for x in self._journal.grads}
        return self._result

    def record(self) -> Recorded:
        """Run once more, from the same numbers, on stand-ins. Raises `Abandoned` unless that gives
        what the real call gave."""
        call, journal, watch = self.call, self._journal, self.watch
        if change := watch.change():
            raise Abandoned(Reason.changes(change))
        if self._arguments.has_changed():
            raise Abandoned(Reason.CHANGES_ARGUMENT)
        if calls.needing(structure.values_in(self._result)):
            raise Abandoned(Reason.NESTED)  # In a worker thread of a transformation.
        recording = Recording(needs_real_bools=watch.needs_real_bools)
        recording.grads_before, recording.memory_before = journal.grads, journal.memory
        comparison, own = Comparison(), journal.for_trial()
        try:
            with (
                self._from_the_start(recording) as data,
                on_trial(watch) as trial,
                under(recording, own),
            ):
                stand_ins = StandIns(recording, self._inputs, call.fixed)
                args, kwargs = stand_ins.of_call(call)
                given = _Snapshot(args, kwargs, call.fixed)
                result = self.f(*args, **kwargs)
                if given.has_changed():
                    abandon(Reason.CHANGES_ARGUMENT)
                plan = Plan(call, stand_ins.held, watch, recording.since, comparison)
                plan.add_result(self._result, numbers_in(result) if own.sweeps else result)
                self._compare_effects(recording, data, comparison)
                _finish(recording, plan, own.has_loops)
        finally:
            recording.is_on = False
        inputs = [x if isinstance(x, np.ndarray) else number_in(x) for x in self._inputs]
        is_rounded = recording.is_rounded or journal.has_loops
        if bool(own.sweeps) != bool(journal.sweeps) or not comparison.holds(is_rounded, inputs):
            raise Abandoned(Reason.DIFFERS)
        if recording.uses_numpy:
            trial.conditions[np.errstate] = errstate.is_quiet
        return Recorded(recording, stand_ins.nodes, plan, trial.conditions, bool(own.sweeps))

    @contextmanager
    def _from_the_start(self, recording: Recording) -> Iterator[dict[Value, float]]:
        """Each `.data` is as the real call found it, and then again as it left it, which this
        yields."""
        before = self._journal.data
        after = {x: graph.number(x) for x in before}
        try:
            with under(None, None):
                state.assign(before, before.values())
            yield after
        finally:
            with under(None, None):
                state.assign(numbers := recording.originals | after, numbers.values())

    def _compare_effects(
        self, recording: Recording, data: dict[Value, float], comparison: Comparison
    ) -> None:
        journal, since = self._journal, recording.since
        data = {
            x: number for x, number in recording.originals.items() if graph.serial(x) < since
        } | data
        comparison.add(list(data.values()), list(map(graph.number, data)))
        recorded = journal.grads | {
            x: graph.number(node) for x, node in recording.grads.items() if graph.serial(x) < since
        }
        real = [self._grads.get(x, graph.gradient(x)) for x in recorded]
        comparison.add(real, list(recorded.values()))
        for each in recording.remembered.values():
            if each.lasts:
                comparison.add(each.memory, graph.number(each.block))


def _finish(recording: Recording, plan: Plan, has_loops: bool) -> None:
    if plan.is_widened and not (has_loops or recording.has_tables):
        abandon(Reason.DIFFERS)
    if plan.values and any(graph.serial(x) < recording.since for x in recording.versions):
        abandon(Reason.WRITE_AND_GRAPH)
    plan.slopes = recording.slopes_ahead([plan.roots[i] for i in plan.values])
    plan.roots += (plan.slopes or {}).values()
    swept = (node for each in recording.passes for node in each.adjoints) if has_loops else ()
    if any(map(multiplies_by_zero, swept)) and not has_no_nan(recording.slopes):
        abandon(Reason.NAN)
    recording.guard_the_finite()
    recording.check_size()


class _Snapshot:
    """Of all that a function could change in place in its arguments, but for what is watched."""

    def __init__(
        self, args: Sequence[object], kwargs: Mapping[str, object], fixed: list[object]
    ) -> None:
        watched = set(map(id, fixed))
        given = [x for x in (*args, *kwargs.values()) if id(x) not in watched]
        parts = [part for x in given for part in in_place.parts_of(x)]
        self._contents = [(part, in_place.contents_of(part)) for part in parts]

    def has_changed(self) -> bool:
        return any(in_place.differs(*pair) for pair in self._contents)
