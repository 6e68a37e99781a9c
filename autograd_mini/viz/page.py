"""`explain`: the step-through, as one HTML file that needs no network."""

import html
import json
import re
from dataclasses import dataclass
from importlib.resources import files as resources
from pathlib import Path
from string import Template

from autograd_mini import files
from autograd_mini.engine import Value
from autograd_mini.viz import picture, rendering, walkthrough
from autograd_mini.viz.diagram import Diagram
from autograd_mini.viz.folding import diagram_of
from autograd_mini.viz.formulas import summary

_COMFORTABLE_CARDS = 150  # More than a still picture, because the page zooms.
_GRADIENT_WIDTH = 76  # Points, enough for any sum on the way to a gradient.


@dataclass(frozen=True, repr=False)
class Page:
    html: str

    def __repr__(self) -> str:
        return f"<step-through page, {len(self.html):,} characters in .html>"

    def _repr_html_(self) -> str:
        # A frame of its own keeps several pages in one notebook, and their keys, apart.
        return (
            f'<iframe sandbox="allow-scripts" title="Backpropagation, step by step" '
            f'style="width:100%;height:620px;border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def explain(
    root: Value,
    path: files.AnyPath | None = None,
    *,
    level: str = "auto",
    start: Value | None = None,
) -> Page:
    """A page that plays the forward and backward pass. `level` and `start` are as in `draw`."""
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"the page is HTML, so end {path} in .html; for a picture, use viz.draw")
    diagram = diagram_of(root, level, start, _COMFORTABLE_CARDS)
    source = picture.build(diagram, spare_width=_GRADIENT_WIDTH).source
    svg = rendering.render(source, "svg").decode()
    assets = resources(__package__) / "assets"
    template, style, script = (
        (assets / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    page = Page(
        Template(template).substitute(
            style=style,
            script=script,
            svg=re.sub(r"<title>.*?</title>|<!--.*?-->", "", svg[svg.index("<svg") :]),
            data=json.dumps(_script_data(diagram)).replace("<", "\\u003c"),
        )
    )
    if path is not None:
        files.replace(path, page.html.encode())
    return page


def _script_data(diagram: Diagram) -> dict[str, object]:
    number = {card: i for i, card in enumerate(diagram.cards)}
    ids = {a: f"arrow-{i}-{j}" for card, i in number.items() for j, a in enumerate(card.arrows)}
    steps = [
        {
            "line": step.line,
            "card": number[step.card],
            "arrows": [ids[arrow] for arrow in step.arrows],
            "gradient": None if step.gradients is None else summary(step.gradients),
            "exact": repr(step.gradients[0]) if step.gradients else "",
        }
        for step in (*walkthrough.forward(diagram), *walkthrough.backward(diagram))
    ]
    cards = [{"name": card.name, "value": card.value_text()} for card in diagram.cards]
    return {"cards": cards, "steps": steps, "notes": diagram.notes}
