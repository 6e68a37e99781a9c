"""An HTML file that needs no network, and that also shows in a notebook."""

import html
import json
from collections.abc import Sequence
from importlib.resources import files as resources
from pathlib import Path
from string import Template

from autograd_mini import files


def assemble(name: str, title: str, scripts: Sequence[str], data: object, **parts: str) -> str:
    """The page of this name in `assets`, with the player's controls, its scripts and its data."""

    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return Template(read("player.html")).substitute(
        title=title,
        style=read("player.css", f"{name}.css"),
        body=Template(read(f"{name}.html")).substitute(parts),
        script=read("player.js", *(f"{script}.js" for script in scripts)),
        data=text.replace("<", "\\u003c"),
    )


def of_text(text: str) -> str:
    return Template(read("report.html")).substitute(report=html.escape(text))


def read(*names: str) -> str:
    return "".join((resources(__package__) / "assets" / name).read_text("utf-8") for name in names)


def number(x: float, digits: int = 6) -> float | str:
    """For JSON, which has no NaN or infinity; JavaScript's Number() reads these words."""
    rounded = float(f"{x:.{digits}g}")
    return rounded if rounded - rounded == 0 else json.dumps(rounded)


def framed(page: str, title: str) -> str:
    """A frame of its own keeps several pages in one notebook, and their keys, apart."""
    return (
        f'<div><iframe sandbox="allow-scripts" title="{title}" '
        f'style="width:100%;height:640px;border:0" srcdoc="{html.escape(page)}"></iframe></div>'
    )


def require_html(path: files.AnyPath, advice: str = "") -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"the page is HTML, so end {path} in .html{advice}")
