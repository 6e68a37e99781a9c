"""Test a student's engine, written in micrograd's style. This runs the file, with your rights."""

import argparse
import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autograd_mini.check import EngineReport

_SECONDS = 30
_IN_ALL = 10  # The whole examination may take this many times as long as one program.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE[:CLASS]", help="such as engine.py or engine.py:Value")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--timeout",
        type=float,
        default=_SECONDS,
        metavar="SECONDS",
        help=f"stop an engine that spends this long on one program, or {_IN_ALL} times as long "
        f"in all (default: {_SECONDS})",
    )
    parser.epilog = "The exit status is 0 if the engine passes, and 1 if it does not."


def run(options: argparse.Namespace) -> int:
    if not 0 < options.timeout < math.inf:
        raise ValueError(f"--timeout must be a positive number of seconds, not {options.timeout:g}")
    file, _, name = options.file.rpartition(":")
    if not (file and name.isidentifier()):
        file, name = options.file, ""
    path = Path(file).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no file {file}; name the Python file that holds the engine")
    if path.suffix == ".ipynb":
        raise ValueError(
            f"{file} is a notebook; export it as a .py file, or call check.check_engine in it"
        )
    report = _examine(path, name, options.timeout)
    print(json.dumps(report.to_dict(), indent=2) if options.json else report)
    return 0 if report else 1


def _examine(path: Path, name: str, seconds: float) -> "EngineReport":
    """In a process of its own, which keeps a journal, so that there is a report however it ends."""
    from autograd_mini.check import EngineReport

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        journal = Path(folder, "journal")
        journal.touch()
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "MPLBACKEND": "Agg",  # A plot at the end of the file must not wait for its window.
            "HYPOTHESIS_STORAGE_DIRECTORY": folder,
        }
        module = "autograd_mini.check.engines.candidate"
        command = [sys.executable, "-BP", "-X", "utf8", "-m", module, str(path), name, str(journal)]
        nowhere = subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=environment
        ) as process:
            try:
                delay = _wait(process, journal, seconds)
            finally:
                process.kill()
        state = {"doing": "starting Python", "report": EngineReport().to_dict(), "done": False}
        for line in journal.read_text("utf-8").split("\n")[:-1]:  # The last may be unfinished.
            state |= json.loads(line)
    report = EngineReport.from_dict(state["report"])  # type: ignore[arg-type]
    if state["done"]:
        return report
    ending = delay or f"ended Python with status {process.returncode}"
    if report:  # Only remarks were left.
        report.remarks.append(f"{state['doing']} {ending}.")
    else:
        report.verdict = "hung" if delay else "crashed"
        report.summary = (
            f"{path.name} {ending}. It was at:\n{textwrap.indent(str(state['doing']), '    ')}"
        )
    return report


def _wait(process: "subprocess.Popen[bytes]", journal: Path, seconds: float) -> str | None:
    """Until it ends, or else which limit it passed. A busy machine is slow, but does not stall."""
    start = moved = time.monotonic()
    size = 0
    while process.poll() is None:
        now = time.monotonic()
        if size != (size := journal.stat().st_size):
            moved = now
        if now - moved > seconds:
            return f"made no progress for {seconds:g} s"
        if now - start > _IN_ALL * seconds:
            return f"did not finish within {_IN_ALL * seconds:g} s"
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
    return None
