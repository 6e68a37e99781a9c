"""`autograd-mini grade` on a class of 100, on two cores. A right engine takes longest to
examine."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import CORES
from benchmarks.measure import duration, seconds
from tests.check.student import SOURCE


def main(count=100):
    os.sched_setaffinity(0, sorted(CORES)[:2])
    with tempfile.TemporaryDirectory() as folder:
        for i in range(count):
            Path(folder, f"{i}.py").write_text(SOURCE)
        command = [sys.executable, "-m", "autograd_mini", "grade", folder]
        time = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    print(f"Grading {count} right engines on two cores: {duration(time)}\n")


if __name__ == "__main__":
    main()
