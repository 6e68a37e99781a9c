"""This tree beside a released commit, taking turns on one core.

python -m benchmarks.releases [COMMIT [part of a workload's name]]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import duration, print_table
from benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).parent.parent
LAST_RELEASE = "d1c456d"


def worker(tree):
    """Returns ask(name, count) -> seconds."""
    command = [sys.executable, ROOT / "benchmarks" / "workloads.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(tree)}, **pipes)

    def ask(name, count=1):
        print(name, count, sep="\t", file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return ask


def per_unit(name, workers):
    """What a long run takes beyond a run of one unit."""
    count, fixed = 2, min(workers[0](name) for _ in range(2))
    while workers[0](name, 1 + count) < 0.1 + 4 * fixed:
        count *= 3
    rounds = [[(ask(name), ask(name, 1 + count)) for ask in workers] for _ in range(7)]
    best = [map(min, zip(*times, strict=True)) for times in zip(*rounds, strict=True)]
    return [(long - short) / count for short, long in best]


def main(commit=LAST_RELEASE, part=""):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        workers, rows = [worker(ROOT), worker(folder)], []
        times = (
            {}
            if part
            else {
                "a million rows, the first three calls": [
                    ask("start_of_a_million_rows") for ask in workers
                ]
            }
        )
        times |= {name: per_unit(name, workers) for name in WORKLOADS if part in name}
        for name, (now, then) in times.items():
            rows.append([name, duration(now), duration(then), f"{then / now:.2f}×"])
        print_table(["work", "now", commit, "faster by"], rows)
        if not part:
            now, then = (ask("never_repeating") for ask in workers)
            print(f"Paths that never repeat: {now:.2f}× the eager time, against {then:.2f}×\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
