"""The process in which `autograd-mini grade` runs a student's file: FILE CLASS JOURNAL."""

import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

from autograd_mini.check.engines.exam import Exam
from autograd_mini.check.engines.mistakes import described
from autograd_mini.check.engines.report import EngineReport
from autograd_mini.check.engines.running import Runner


def _examine(path: Path, name: str, journal: TextIO) -> EngineReport:
    report, progress = EngineReport(), ("", 0, 0)

    def announce(doing: str) -> None:
        nonlocal progress
        entry: dict[str, Any] = {"doing": doing}
        if progress != (progress := (report.verdict, len(report.failures), len(report.remarks))):
            entry["report"] = report.to_dict()
        print(json.dumps(entry), file=journal, flush=True)

    announce(
        'the file\'s top level; put what is not a definition under `if __name__ == "__main__":`'
    )
    module = sys.modules["student_engine"] = ModuleType("student_engine")
    module.__file__ = str(path)
    sys.argv, sys.path[:0] = [str(path)], [str(path.resolve().parent)]
    try:
        exec(compile(path.read_bytes(), path.name, "exec"), vars(module))
    except BaseException as error:
        return EngineReport("crashed", f"{path.name} does not run: {described(error)}")
    classes = {key: x for key, x in vars(module).items() if isinstance(x, type)}
    engines = [key for key, x in classes.items() if hasattr(x, "backward")]
    own = [key for key in engines if classes[key].__module__ == module.__name__] or engines
    if name:
        chosen = [name] if name in classes else []
    else:
        chosen = ["Value"] if "Value" in own or ("Value" in classes and not own) else own
    if len({classes[key] for key in chosen}) == 1:
        return Exam(Runner(classes[chosen[0]], announce), report).hold()
    if chosen:
        problem = (
            f"has several engines ({', '.join(chosen)}); choose one, as in {path.name}:{chosen[0]}"
        )
    elif name:
        problem = f"has no class {name}; its classes are: {', '.join(classes) or 'none'}"
    else:
        problem = "has no class with a backward method"
    return EngineReport("inconclusive", f"{path.name} {problem}")


if __name__ == "__main__":
    with open(sys.argv[3], "w", encoding="utf-8") as file:
        try:
            result = _examine(Path(sys.argv[1]), sys.argv[2], file)
        except BaseException as error:
            result = EngineReport("crashed", f"the examination was stopped by {described(error)}")
        print(json.dumps({"report": result.to_dict(), "done": True}), file=file)
    os._exit(0)  # Without waiting for threads that the file has started.
