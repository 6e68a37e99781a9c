"""Native calls that use every core, and that Ctrl-C can stop."""

import ctypes
import math
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from autograd_mini.jit.emit.context import DONE, OUT_OF_STACK, OUT_OF_TIME, TOO_MANY_STEPS, Context
from autograd_mini.jit.llvm.machine import Entry

MAX_STATE_BYTES = 2**31
SHORT = 20_000_000  # The work that the calling thread may do itself, deaf to Ctrl-C.
ENDLESS = 2**62
_FIRST_STACK = 2**15
_MOST_THREADS = 256


def available() -> int:
    """The threads that a loop may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    usable = min(cores or 1, _quota())
    return min(int(wanted) if wanted.isdecimal() and int(wanted) else usable, _MOST_THREADS)


@cache
def _quota(folder: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores' worth of time that a Linux container is allowed, in either version of cgroups."""
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # With no quota, the first number is "max" or -1.
            time, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            if time > 0:
                return math.ceil(time / period)
    return _MOST_THREADS


class _Jobs:
    """The calls that one `run` has given to other threads. Futures would take three times as
    long."""

    def __init__(self) -> None:
        self.count = 0
        self.statuses: list[int] = []
        self.bell: SimpleQueue[None] = SimpleQueue()

    @property
    def are_running(self) -> bool:
        return len(self.statuses) < self.count

    def wait(self) -> None:
        while self.are_running:
            with suppress(Empty):
                self.bell.get(timeout=0.1)  # On Windows, only a timeout lets a signal in.


class _Pool:
    """ThreadPoolExecutor would refuse all work once the main thread has ended."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[_Jobs, Entry, int]] = SimpleQueue()
        self._idle: SimpleQueue[None] = SimpleQueue()

    def submit(self, jobs: _Jobs, function: Entry, address: int) -> None:
        try:
            self._idle.get_nowait()
        except Empty:
            threading.Thread(target=self._serve, name="autograd-mini", daemon=True).start()
        jobs.count += 1  # First, since Python hears Ctrl-C just after a call.
        self._calls.put((jobs, function, address))

    def _serve(self) -> None:
        while True:
            jobs, function, address = self._calls.get()
            status = function(address)
            self._idle.put(None)
            jobs.statuses.append(status)
            jobs.bell.put(None)


_pool = cache(_Pool)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its threads.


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
    own, jobs = None if workers[0].is_long else workers[0], _Jobs()
    try:
        for worker in workers:
            if worker is not own:
                _pool().submit(jobs, function, worker.address)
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
