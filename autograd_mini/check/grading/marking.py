"""Examining one submission in a process of its own, so that there is a report however it ends."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from autograd_mini.check.engines.report import EngineReport
from autograd_mini.check.grading.submissions import NotGradableError, Submission, source_of

IN_ALL = 10  # The whole examination may take this many times as long as one program.
_reading = threading.Lock()  # Parsing sets the filter of warnings, which all threads share.


def mark(submission: Submission, require: Sequence[str], seconds: float) -> EngineReport:
    try:
        with _reading:
            path, source = source_of(submission)
    except NotGradableError as error:
        return error.report
    task = {
        "file": str(path.absolute()),
        "root": str(submission.path.absolute()),
        "engine": submission.engine,
        "cells": source.cells,
        "is_notebook": source.is_notebook,
        "require": require,
    }
    return _examine(task, path, seconds)


def _examine(task: object, path: Path, seconds: float) -> EngineReport:
    """The process keeps a journal of what it is about to do, and of its report so far."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        journal = Path(folder, "journal")
        journal.touch()
        Path(folder, "task").write_text(json.dumps(task))
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "OMP_NUM_THREADS": "1",
            "MPLBACKEND": "Agg",  # A plot at the end of the file must not wait for its window.
            "HYPOTHESIS_STORAGE_DIRECTORY": folder,
        }
        module = "autograd_mini.check.grading.candidate"
        command = [sys.executable, "-BP", "-X", "utf8", "-m", module, folder]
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
        if now - start > IN_ALL * seconds:
            return f"did not finish within {IN_ALL * seconds:g} s"
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
    return None
