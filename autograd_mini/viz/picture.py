"""`draw`: the still picture of a backward pass."""

import math
from collections import Counter

from autograd_mini import files
from autograd_mini.engine import Value
from autograd_mini.viz import palette, rendering
from autograd_mini.viz.diagram import Arrow, Card, Diagram, is_neuron
from autograd_mini.viz.folding import diagram_of
from autograd_mini.viz.formulas import Formula, digits, summary
from autograd_mini.viz.markup import FONT, SIGNS, font, text
from autograd_mini.viz.palette import FILLS, GREY, INK, SLATE, VERMILION
from autograd_mini.viz.rendering import Picture

_COMFORTABLE_CARDS = 60
_MOST_ARROWS_WITH_FORMULAS = 16
_LEGEND = {"input": "input", "parameter": "parameter", "op": "operation"}


def draw(
    root: Value,
    path: files.AnyPath | None = None,
    *,
    level: str = "auto",
    start: Value | None = None,
) -> Picture:
    """A graphviz.Digraph of `root`'s backward pass, written to `path` (SVG, PNG, PDF or DOT).

    Args:
        level: "ops" shows every node; "neurons", "layers", "rows" and "runs" fold more and more.
            "auto" takes the first of them that is readable.
        start: Show only the paths from this Value to the root.
    """
    if path is not None:
        rendering.format_of(path)
    diagram = diagram_of(root, level, start, _COMFORTABLE_CARDS)
    picture = build(diagram)
    picture.attr(label=_legend(diagram), labelloc="b", bgcolor="white")
    if path is not None:
        rendering.write(picture, path)
    return picture


def build(diagram: Diagram, *, spare_width: int = 0) -> Picture:
    """Card i has the id `card-i`, and its j-th arrow `arrow-i-j`."""
    picture = Picture(
        graph_attr={
            "rankdir": _direction(diagram),
            "fontname": FONT,
            "fontsize": "11",
            "pad": "0.2",
            "nodesep": "0.16",
            "ranksep": "0.3",
        },
        node_attr={"shape": "box", "fontname": FONT, "fontsize": "12", "margin": "0.09,0.04"},
        edge_attr={"dir": "back", "fontname": FONT, "fontsize": "11", "arrowsize": "0.7"},
    )
    number = {card: i for i, card in enumerate(diagram.cards)}
    with_formulas = diagram.size[1] <= _MOST_ARROWS_WITH_FORMULAS
    for card, i in number.items():
        picture.node(f"n{i}", _card_label(card, spare_width), id=f"card-{i}", **_card_style(card))
        slopes = card.slope_formulas() if with_formulas else [None] * len(card.arrows)
        has_weights = is_neuron(card.node) and any(
            a.source.kind == "parameter" for a in card.arrows
        )
        for j, (arrow, slope) in enumerate(zip(card.arrows, slopes, strict=True)):
            style = _arrow_style(arrow, slope, card.reached)
            if has_weights and arrow.source.kind != "parameter":
                style["minlen"] = "2"  # Past the weights, not squeezed in among them.
            picture.edge(f"n{number[arrow.source]}", f"n{i}", id=f"arrow-{i}-{j}", **style)
    return picture


def _direction(diagram: Diagram) -> str:
    """Left to right, unless the graph is so long that it reads better down the page."""
    depth: dict[Card, int] = {}
    for card in diagram.cards:
        depth[card] = 1 + max((depth.get(arrow.source, 0) for arrow in card.arrows), default=0)
    columns = Counter(depth.values())
    return "TB" if len(columns) > max(7, max(columns.values())) else "LR"


def _card_style(card: Card) -> dict[str, str]:
    corners = "" if card.kind == "parameter" else ",rounded"
    return {
        "style": f"filled{corners}{'' if card.reached else ',dashed'}",
        "fillcolor": FILLS[card.kind] if card.reached else "white",
        "color": VERMILION if card.problem else SLATE if card.reached else GREY,
        "fontcolor": INK if card.reached else GREY,
        "penwidth": "3" if card.problem else "1",
        "peripheries": "2" if card.kind == "group" else "1",
        "class": card.kind,
    }


def _card_label(card: Card, spare_width: int) -> str:
    gradient = card.gradients[0] if len(card.gradients) == 1 else None
    colours = SLATE, INK, palette.of_sign(gradient, text=True)
    quiet, plain, signed = colours if card.reached else (GREY,) * 3
    rows = [f'<TD COLSPAN="2"><B>{text(card.title())}</B></TD>']
    if card.problem:
        problem = font(text(f"began here: {card.problem}"), VERMILION, 10)
        rows.append(f'<TD COLSPAN="2">{problem}</TD>')
    lines = ("value ", card.value_text(), plain), ("grad ", summary(card.gradients), signed)
    for name, number, colour in lines:
        rows.append(
            f'<TD ALIGN="RIGHT">{font(name, quiet, 10)}</TD>'
            f'<TD ALIGN="LEFT" WIDTH="{spare_width}">{font(number, colour)}</TD>'
        )
    return f"<{_table(rows)}>"


def _table(rows: list[str], spacing: int = 0) -> str:
    body = "".join(f"<TR>{cells}</TR>" for cells in rows)
    return f'<TABLE BORDER="0" CELLSPACING="{spacing}" CELLPADDING="1">{body}</TABLE>'


def _arrow_style(arrow: Arrow, formula: Formula | None, reached: bool) -> dict[str, str]:
    if not (arrow.taken and reached):
        label = "" if arrow.taken else " not taken "
        return {"color": GREY, "fontcolor": GREY, "style": "dashed", "label": label}
    if arrow.slope is None:
        return {"color": SLATE, "penwidth": "2"}
    label = digits(arrow.slope)
    if formula and formula.text != label:
        label = f"{formula.text}{' ' if len(formula.text) < 8 else chr(10)}= {label}"
    size = 1.0 if math.isnan(arrow.slope) else abs(arrow.slope)
    return {
        "color": palette.of_sign(arrow.slope),
        "fontcolor": palette.of_sign(arrow.slope, text=True),
        "penwidth": f"{min(5, 0.6 + 1.2 * math.log2(1 + size)):.2f}",
        "label": f"<{_table([f'<TD>{text(label)}</TD>'], spacing=2)}>",
    }


def _legend(diagram: Diagram) -> str:
    kinds = {card.kind for card in diagram.cards}
    keys = "".join(
        f'<TD BORDER="1" COLOR="{SLATE}" BGCOLOR="{FILLS[kind]}"> {name} </TD>'
        for kind, name in _LEGEND.items()
        if kind in kinds
    )
    meaning = text(f"grad is ∂{diagram.cards[-1].name}/∂card")
    lines = [
        " ",
        _table([f"{keys}<TD> {meaning}</TD>"], spacing=4),
        f"An arrow's number is its local derivative: {SIGNS}; thicker is larger.",
        *(f"<B>{text(note, 80)}</B>" for note in diagram.notes),
    ]
    return f"<{font(_table([f'<TD>{line}</TD>' for line in lines]), SLATE)}>"
