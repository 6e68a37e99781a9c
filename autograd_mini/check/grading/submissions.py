"""From the paths that a teacher names to submissions, and to the file that holds each one's
engine."""

import ast
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from autograd_mini.check.engines.report import EngineReport
from autograd_mini.check.grading import sources
from autograd_mini.check.grading.sources import Source

_SUFFIXES = (".py", ".ipynb")
_LITTER = ("__pycache__", "__MACOSX", "site-packages", "node_modules")
MAX_FILES, MAX_BYTES = 500, 200_000_000


@dataclass(frozen=True)
class Submission:
    name: str
    path: Path
    """A file, or a folder of them."""
    engine: str = ""
    """The name of its class, if the teacher gave one."""


class NotGradableError(Exception):
    def __init__(self, report: EngineReport) -> None:
        self.report = report


def gather(paths: Sequence[str]) -> tuple[list[Submission], list[str]]:
    """The submissions, and the names of the stray files beside them."""
    found, strays = [], []
    for word in paths:
        text, _, engine = word.rpartition(":")
        if not (text and engine.isidentifier()) or os.path.exists(word):
            text, engine = word, ""
        if (path := Path(text).expanduser()).is_file():
            found.append(Submission(path.name, path, engine))
            continue
        if not path.is_dir():
            raise ValueError(f"there is no file {text}; name a Python file, a notebook or a folder")
        entries = sorted(filter(_is_wanted, path.iterdir()), key=lambda x: x.name.casefold())
        own = [x for x in entries if x.is_dir() or (_is_code(x) and x.name != "__init__.py")]
        if not own:
            raise ValueError(f"{text} holds no Python file, notebook or subfolder to grade")
        found += [Submission(x.name, x, engine) for x in own]
        strays += [x.name for x in entries if x not in own]
    counts = Counter(each.name for each in found)
    return [replace(x, name=str(x.path)) if counts[x.name] > 1 else x for x in found], strays


def source_of(submission: Submission) -> tuple[Path, Source]:
    """In a folder: the one file that defines an engine, or else the one that calls it Value."""
    if not submission.path.is_dir():
        return submission.path, _read(submission.path)
    asked, found, unreadable = submission.engine, {}, []
    for count, path in enumerate(_files(submission.path), 1):
        if count > MAX_FILES:
            problem = f"it holds more than {MAX_FILES} Python files; name the one with the engine"
            raise NotGradableError(EngineReport("inconclusive", problem))
        try:
            source = _read(path)
        except NotGradableError as error:
            unreadable.append(error)
            continue
        if source.engines(asked) or any(
            mentions_an_engine(x.text, asked) for _, x, _ in source.broken
        ):
            found[path] = source
    named = {path: x for path, x in found.items() if _defines(x, asked or "Value")}
    # A notebook and its export hold the same engine.
    versions = {_text_of(x, asked): (path, x) for path, x in (named or found).items()}
    if len(versions) == 1:
        return versions.popitem()[1]
    if not versions:
        raise next(iter(unreadable), NotGradableError(EngineReport("incomplete", NO_ENGINE)))
    names = ", ".join(str(path.relative_to(submission.path)) for path in named or found)
    problem = f"it has several engines ({names}); grade the right file by its own path"
    raise NotGradableError(EngineReport("inconclusive", problem))


NO_ENGINE = "it has no class with a backward method"


def mentions_an_engine(text: str, asked: str) -> bool:
    return bool(re.search(rf"\bclass +{asked or 'Value'}\b|\bdef +backward\b", text))


def _read(path: Path) -> Source:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
        return sources.read(path)
    except sources.NoReaderError:
        raise
    except Exception as error:  # Whatever is wrong with one file must cost only its own row.
        problem = f"{path.name} cannot be read: {error!s:.200}"
        raise NotGradableError(EngineReport("crashed", problem)) from None


def _defines(source: Source, name: str) -> bool:
    return bool(source.broken) or any(name in x.changes for x in source.engines(name))


def _text_of(source: Source, asked: str) -> str:
    return "".join(ast.dump(x.node) for x in source.engines(asked))


def _is_code(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def _is_wanted(path: Path) -> bool:
    with suppress(OSError):
        if (path / "pyvenv.cfg").exists():
            return False
    return not path.name.startswith(".") and path.name not in _LITTER


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if _is_wanted(Path(parent, name)))
        paths = (Path(parent, name) for name in sorted(names))
        yield from (
            path for path in paths if _is_code(path) and _is_wanted(path) and path.is_file()
        )
