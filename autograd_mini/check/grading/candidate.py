"""The process in which `autograd-mini grade` runs a student's code. Its argument is a folder that
holds the `task`, and in which it keeps a `journal`."""

import __future__

import ast
import importlib
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

from autograd_mini.check.engines.exam import Exam
from autograd_mini.check.engines.mistakes import described
from autograd_mini.check.engines.report import EngineReport
from autograd_mini.check.engines.requirements import Requirements
from autograd_mini.check.engines.running import Runner
from autograd_mini.check.grading.sources import Cell, Source, adds_to
from autograd_mini.check.grading.submissions import NotGradableError, mentions_an_engine

MAX_MEMORY = 4 * 2**30
_PACKAGE = "submission"


def _examine(task: dict[str, Any], journal: TextIO) -> EngineReport:
    report, progress = EngineReport(), ("", 0, 0)

    def announce(doing: str) -> None:
        nonlocal progress
        entry: dict[str, Any] = {"doing": doing}
        if progress != (progress := (report.verdict, len(report.failures), len(report.remarks))):
            entry["report"] = report.to_dict()
        print(json.dumps(entry), file=journal, flush=True)

    path, root, asked = Path(task["file"]), Path(task["root"]), task["engine"]
    module = _module_for(path, root)
    source = Source([Cell(*cell) for cell in task["cells"]], task["is_notebook"])
    skipped = _run(source, module, asked, announce)
    engine = _chosen(module, path.name, root, asked)
    if root.is_dir():
        _import_additions(module, path, engine.__name__, announce)
    required = Requirements.of(task["require"])
    Exam(Runner(engine, announce), required, report).hold()
    # In the starter notebook, each stage extends the last, and the later ones are still blank.
    for earlier in engine.__mro__[1:] if required.names_a_stage else ():
        if report.verdict == "incomplete" and _is_own(earlier, root):
            vars(module)[engine.__name__] = earlier  # Its methods make nodes by this name.
            report = Exam(Runner(earlier, announce), required).hold() or report
    report.remarks += skipped
    return report


def _module_for(path: Path, root: Path) -> ModuleType:
    """It can import its siblings by their own names, by their folders' names, or with a dot."""
    top = root if root.is_dir() else root.parent
    inner = path.parent.relative_to(top).parts
    folders = [str(top.joinpath(*inner[:depth])) for depth in range(len(inner), -1, -1)]
    # A file's neighbours may be other students' work, so they must not hide a library.
    sys.path[:] = [*folders, *sys.path] if root.is_dir() else [*sys.path, *folders]
    sys.path.append(str(top.parent))
    for depth in range(len(inner) + 1):
        package = ModuleType(".".join([_PACKAGE, *inner[:depth]]))
        package.__path__, sys.modules[package.__name__] = [folders[-1 - depth]], package
    module = ModuleType(f"{package.__name__}.{path.stem}")
    module.__file__, module.__package__ = str(path), package.__name__
    sys.modules[module.__name__], sys.argv = module, [str(path)]
    os.chdir(path.parent)
    return module


def _import_additions(
    module: ModuleType, path: Path, engine: str, announce: Callable[[str], None]
) -> None:
    """The files beside the engine's that give it methods. They must find this very class."""
    for name in path.stem, f"{path.parent.name}.{path.stem}":
        sys.modules.setdefault(name, module)
    for sibling in sorted(path.parent.glob("*.py")):
        if sibling != path and not sibling.stem.startswith("test") and adds_to(sibling, engine):
            announce(f"{sibling.name}, at its top level")
            try:
                importlib.import_module(f"{module.__package__}.{sibling.stem}")
            except BaseException as error:
                raise _crash(sibling.name, error) from None


def _run(
    source: Source, module: ModuleType, asked: str, announce: Callable[[str], None]
) -> list[str]:
    """Returns a remark for each statement of a notebook that failed and was passed over."""
    engines, flags, remarks = source.engines(asked), 0, []
    holders = [
        i
        for i, x in enumerate(source.statements)
        for y in engines[-1:]
        if y.node in ast.walk(x.node)
    ]
    defined: set[str] = set()
    last = max(holders, default=-1)
    for before, cell, fault in source.broken:
        if not source.is_notebook or (before > last and mentions_an_engine(cell.text, asked)):
            raise _crash(cell.place, fault.with_traceback(None))
    for statement in source.needed(asked):
        announce(f"line {statement.node.lineno} of {statement.place}, at its top level")
        try:
            code = compile(ast.Module([statement.node], []), statement.place, "exec", flags)
            flags = code.co_flags & __future__.annotations.compiler_flag
            own = {name: vars(module)[name] for name in defined if name in vars(module)}
            exec(code, vars(module))
            if isinstance(statement.node, ast.ImportFrom):  # As of our Value, to compare with it.
                vars(module).update(own)
            defined.update(*[x.changes for x in engines if x.node in ast.walk(statement.node)])
        except BaseException as error:
            if not source.is_notebook or statement is source.statements[last]:
                raise _crash(statement.place, error) from None
            remarks.append(f"{statement.place} failed, and was passed over: {described(error)}.")
    return remarks


def _crash(place: str, error: BaseException) -> NotGradableError:
    return NotGradableError(EngineReport("crashed", f"{place} does not run: {described(error)}"))


def _chosen(module: ModuleType, file: str, root: Path, asked: str) -> type:
    classes = {key: x for key, x in vars(module).items() if isinstance(x, type)}
    engines = [key for key, x in classes.items() if key == "Value" or hasattr(x, "backward")]
    own = [key for key in engines if _is_own(classes[key], root)]
    chosen = [asked] * (asked in classes) if asked else ["Value"] if "Value" in own else own
    if len({classes[key] for key in chosen}) > 1:
        problem = f"has several engines ({', '.join(chosen)}); choose one, as in {file}:{chosen[0]}"
        raise NotGradableError(EngineReport("inconclusive", f"{file} {problem}"))
    if chosen and _is_own(classes[chosen[0]], root):
        return classes[chosen[0]]
    if chosen or (engines and not asked):
        problem = f"takes its {(chosen or engines)[0]} from elsewhere, and has no engine of its own"
    elif asked:
        problem = f"has no class {asked}; its classes are: {', '.join(classes) or 'none'}"
    else:
        problem = "has no class with a backward method"
    raise NotGradableError(EngineReport("incomplete", f"{file} {problem}"))


def _is_own(engine: type, root: Path) -> bool:
    """It may build on a class from outside the submission, but not on a whole engine."""

    def is_inside(kind: type) -> bool:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        return file is not None and Path(file).is_relative_to(root)

    others = [kind for kind in engine.__mro__ if not is_inside(kind)]
    is_whole = any(hasattr(kind, "backward") and hasattr(kind, "__mul__") for kind in others)
    return engine not in others and not is_whole


def _main(folder: Path) -> None:
    with suppress(ImportError, ValueError, OSError):  # Not every system has such a limit.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    with (folder / "journal").open("w", encoding="utf-8") as journal:
        try:
            report = _examine(json.loads((folder / "task").read_bytes()), journal)
        except NotGradableError as error:
            report = error.report
        except BaseException as error:
            report = EngineReport("crashed", f"the examination was stopped by {described(error)}")
        print(json.dumps({"report": report.to_dict(), "done": True}), file=journal)
    os._exit(0)  # Without waiting for threads that the file has started.


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
