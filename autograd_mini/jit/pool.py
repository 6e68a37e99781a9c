"""The threads that share native work."""

import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue

Call = Callable[[int], int]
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


class Jobs:
    """Calls that other threads make. Futures would take three times as long."""

    def __init__(self) -> None:
        self.count = 0
        self.statuses: list[int] = []
        self.bell: SimpleQueue[None] = SimpleQueue()

    def submit(self, function: Call, argument: int) -> None:
        _pool().submit(self, function, argument)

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
        self._calls: SimpleQueue[tuple[Jobs, Call, int]] = SimpleQueue()
        self._idle: SimpleQueue[None] = SimpleQueue()

    def submit(self, jobs: Jobs, function: Call, argument: int) -> None:
        try:
            self._idle.get_nowait()
        except Empty:
            threading.Thread(target=self._serve, name="autograd-mini", daemon=True).start()
        jobs.count += 1  # First, since Python hears Ctrl-C just after a call.
        self._calls.put((jobs, function, argument))

    def _serve(self) -> None:
        while True:
            jobs, function, argument = self._calls.get()
            status = function(argument)
            self._idle.put(None)
            jobs.statuses.append(status)
            jobs.bell.put(None)


_pool = cache(_Pool)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of its threads.
