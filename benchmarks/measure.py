"""Timing and printing, shared by the benchmarks."""

import os
import time

from autograd_mini.jit.emit import library
from benchmarks import CORES


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def per_unit(runs, rounds=5, long_enough=0.2):
    """Seconds for one unit of each `run(n)`, whose fixed cost cancels out.

    The contenders take turns, so that a noisy moment does not fall on one alone.
    """
    counts = {}
    for name, run in runs.items():
        run(1)
        fixed, n = seconds(lambda run=run: run(1)), 2
        while seconds(lambda run=run, n=n: run(1 + n)) < fixed + max(long_enough, 4 * fixed):
            n *= 3
        counts[name] = n
    short, long = ({name: [] for name in runs} for _ in range(2))
    for _ in range(rounds):
        for name, run in runs.items():
            short[name].append(seconds(lambda run=run: run(1)))
            long[name].append(seconds(lambda run=run, name=name: run(1 + counts[name])))
    return {name: (min(long[name]) - min(short[name])) / counts[name] for name in runs}


def repeated(call, *arguments):
    def run(n):
        for _ in range(n):
            call(*arguments)

    return run


def duration(time):
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if time >= size:
            return f"{time / size:.3g} {unit}"
    return f"{time * 1e9:.3g} ns"


def print_table(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


def forget_compiled_code():
    library.forget()


def on_one_and_two_cores(run):
    """The times of a unit. The process stays on two cores, so this comes last."""
    os.sched_setaffinity(0, sorted(CORES)[:2])

    def with_threads(count):
        def threaded(n):
            os.environ["OMP_NUM_THREADS"] = str(count)
            run(n)

        return threaded

    return per_unit({count: with_threads(count) for count in (1, 2)}).values()
