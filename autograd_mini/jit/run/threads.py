"""Native calls that use every core, and that Ctrl-C can stop."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from autograd_mini.jit.emit.context import DONE, OUT_OF_STACK, OUT_OF_TIME, TOO_MANY_STEPS, Context
from autograd_mini.jit.llvm.machine import Entry
from autograd_mini.jit.pool import Jobs

MAX_STATE_BYTES = 2**31
SHORT = 20_000_000  # The work that the calling thread may do itself, deaf to Ctrl-C.
ENDLESS = 2**62
_FIRST_STACK = 2**15


def steps_allowed(states: int, varies: bool) -> int:
    """For a while loop, which keeps each state if a gradient may flow through it."""
    return MAX_STATE_BYTES // 8 // (1 + states) if varies else ENDLESS


def too_many_states() -> MemoryError:
    return MemoryError(
        f"the states that a loop keeps for its gradient pass the limit of {MAX_STATE_BYTES:,} "
        "bytes; see that a while_loop's condition comes to fail, or take fewer steps in a call"
    )


class Worker:
    """What one thread needs to run native code."""

    def __init__(self) -> None:
        self.context = Context()
        self.address = ctypes.addressof(self.context)
        self.is_long = False
        self.memory: object = None
        self.error: Exception | None = None
        self._use_stack(0)

    def _use_stack(self, size: int) -> None:
        self._stack = np.empty(size)
        self.context.stack = self._bottom = self._stack.ctypes.data
        self.context.stack_end = self._bottom + self._stack.nbytes

    def reset(self) -> None:
        context = self.context
        context.status = context.spent = 0
        context.stack, context.limit = self._bottom, ENDLESS if self.is_long else SHORT

    def adapt(self) -> None:
        """Mend what stopped the last call, so that it can be made again."""
        status = self.context.status
        if status == OUT_OF_TIME:
            self.is_long = True
        elif status == OUT_OF_STACK and self._stack.nbytes < MAX_STATE_BYTES:
            self._use_stack(min(max(_FIRST_STACK, 16 * self._stack.size), MAX_STATE_BYTES // 8))
        elif status in (OUT_OF_STACK, TOO_MANY_STEPS):
            raise too_many_states()


def run(function: Any, workers: Sequence[Worker]) -> int:
    """Call the function on each worker's context at once. Returns the worst status."""
    for worker in workers:
        worker.reset()
    is_alone = len(workers) == 1 and not workers[0].is_long
    status: int = function(workers[0].address) if is_alone else _on_threads(function, workers)
    for worker in workers:
        worker.adapt()
    return status


def _on_threads(function: Entry, workers: Sequence[Worker]) -> int:
    own, jobs = None if workers[0].is_long else workers[0], Jobs()
    try:
        for worker in workers:
            if worker is not own:
                jobs.submit(function, worker.address)
        status = function(own.address) if own else DONE
        jobs.wait()
    except BaseException:
        for worker in workers:
            worker.context.limit = -1
        while jobs.are_running:  # Their memory is freed once this raises.
            with suppress(KeyboardInterrupt):
                jobs.wait()
        raise
    return max(status, *jobs.statuses)
