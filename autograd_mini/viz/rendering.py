"""Running Graphviz: the system's `dot`, or else the copy that pygraphviz bundles."""

import re
import shutil
import subprocess
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import graphviz

from autograd_mini import files

FORMATS = ("svg", "png", "pdf", "dot", "gv")
_TIMEOUT_SECONDS = 60
_BUNDLED = """
import re, sys, pygraphviz
for source in re.split("(?m)^(?=digraph)", sys.stdin.buffer.read().decode())[1:]:
    graph = pygraphviz.AGraph(string=source)
    layout = graph.graph_attr.get("layout") or "dot"
    sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog=layout))
"""


class NoGraphvizError(RuntimeError):
    """Nothing on this machine can lay out a graph."""


class NoGraphvizWarning(UserWarning):
    """A picture was written as DOT, because nothing could render it."""


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A Digraph that shows in a notebook even where the system has no Graphviz."""

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        try:
            return {"image/svg+xml": render(self.source, "svg").decode()}
        except NoGraphvizError as error:
            return {"text/plain": f"{error}\n{self.source}"}


def format_of(path: files.AnyPath) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise ValueError(
            f"cannot tell the format of {path}; end it in .svg, .png, .pdf or .dot "
            "(viz.explain writes .html)"
        )
    return suffix


def render(source: str, kind: str) -> bytes:
    """The image of each graph in `source`, one after the other."""
    commands = [["dot", f"-T{kind}"]] if shutil.which("dot") else []
    if find_spec("pygraphviz"):
        commands.append([sys.executable, "-P", "-c", _BUNDLED, kind])
    reason = "it is not installed"
    for command in commands:
        try:
            run = subprocess.run(
                command, input=source.encode(), capture_output=True, timeout=_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError(
                f'Graphviz took over {_TIMEOUT_SECONDS} s; use level="auto" or a coarser level'
            ) from None
        if run.returncode == 0:
            return run.stdout
        reason = run.stderr.decode(errors="replace").strip()[-300:]
    raise NoGraphvizError(
        f"Graphviz cannot render ({reason}). Install it with `apt install graphviz`, "
        "`brew install graphviz` or `winget install graphviz`."
    )


def write(picture: Picture, path: files.AnyPath) -> None:
    """In the format that the suffix names; or, if nothing can render, as DOT beside it."""
    kind, source = format_of(path), picture.source
    if kind in ("dot", "gv"):
        files.replace(path, source.encode())
        return
    try:
        image = render(source.replace("{", "{ dpi=144", 1) if kind == "png" else source, kind)
    except NoGraphvizError as error:
        fallback = Path(path).with_suffix(".dot")
        files.replace(fallback, source.encode())
        warnings.warn(
            f"{error} Wrote {fallback} in place of {path}.", NoGraphvizWarning, stacklevel=3
        )
        return
    if kind == "pdf":  # Blank the date, and keep every offset.
        image = re.sub(rb"/CreationDate \([^)]*\)", lambda date: b" " * len(date[0]), image)
    files.replace(path, image)
