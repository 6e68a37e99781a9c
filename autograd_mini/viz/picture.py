"""`draw`: the still picture of a backward pass."""

import math
from collections import Counter, defaultdict

import graphviz

from autograd_mini import files
from autograd_mini.engine import Value
from autograd_mini.viz import captions, labels, palette, rendering
from autograd_mini.viz.diagram import Arrow, Call, Card, Diagram, carried
from autograd_mini.viz.folding import folded
from autograd_mini.viz.formulas import Formula, digits
from autograd_mini.viz.markup import FONT, table, text
from autograd_mini.viz.palette import FILLS, GREY, INK, SLATE, VERMILION
from autograd_mini.viz.recording import record
from autograd_mini.viz.rendering import Picture
from autograd_mini.viz.walkthrough import why_nothing

_COMFORTABLE_CARDS = 60
_MOST_ARROWS_WITH_FORMULAS = 16
_THINNEST, _THICKEST = 0.6, 4.0


def draw(
    root: Value,
    path: files.AnyPath | None = None,
    *,
    level: str = "auto",
    start: Value | None = None,
    note: str | None = None,
) -> Picture:
    """A graphviz.Digraph of `root`'s backward pass, written to `path` (SVG, PNG, PDF or DOT).

    Args:
        level: "ops" shows every node; "neurons", "layers", "groups", "rows" and "runs" fold it.
            "auto" takes the most detailed that is readable.
        start: Show only the paths from this Value to the root.
        note: A sentence of your own for the legend, such as which row this is.
    """
    if path is not None and isinstance(root, Value):
        rendering.format_of(path)
    diagram = folded(record(root, start, note), level, _COMFORTABLE_CARDS)
    picture = build(diagram, is_live=False)
    picture.attr(label=labels.legend(diagram), labelloc="b", bgcolor="white")
    if path is not None:
        rendering.write(picture, path)
    return picture


def build(diagram: Diagram, *, is_live: bool) -> Picture:
    """Card i has the id `card-i`, and its j-th arrow `arrow-i-j`.

    A live picture leaves room for the numbers that a script will write into it.
    """
    picture = Picture(
        graph_attr={
            "rankdir": _direction(diagram),
            "fontname": FONT,
            "fontsize": "11",
            "pad": "0.2",
            "nodesep": "0.16",
            "ranksep": "0.3",
            "newrank": "true",  # The older ranking fails on some clusters.
        },
        node_attr={"shape": "box", "fontname": FONT, "fontsize": "12", "margin": "0.09,0.04"},
        edge_attr={"dir": "back", "fontname": FONT, "fontsize": "11", "arrowsize": "0.7"},
    )
    number = {card: i for i, card in enumerate(diagram.cards)}
    for card, i in number.items():
        picture.node(f"n{i}", labels.of_card(card, is_live), id=f"card-{i}", **_card_style(card))
    _frame_groups(picture, number)
    with_formulas = diagram.size[1] <= _MOST_ARROWS_WITH_FORMULAS
    widths = _widths(diagram)
    for card, i in number.items():
        slopes = card.slope_formulas() if with_formulas else [None] * len(card.arrows)
        has_weights = card.is_weighted_sum and any(
            a.source.kind == "parameter" for a in card.arrows
        )
        for j, (arrow, slope) in enumerate(zip(card.arrows, slopes, strict=True)):
            style = _arrow_style(card, arrow, slope, widths[arrow])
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


def _frame_groups(picture: Picture, number: dict[Card, int]) -> None:
    """A named frame around the cards of each group that is not folded."""
    held: defaultdict[Call | None, dict[Call | int, None]] = defaultdict(dict)
    for card, i in number.items():
        groups = [call for call in card.calls if call.role == "group"]
        for outer, inner in zip([None, *groups], [*groups, i], strict=True):
            held[outer][inner] = None  # type: ignore[index]
    calls = [call for call in held if call]
    titles = dict(zip(calls, captions.titles([[call] for call in calls]), strict=True))

    def frame(call: Call) -> graphviz.Digraph:
        cluster = graphviz.Digraph(f"cluster{calls.index(call)}")
        cluster.attr(label=f"<{text(titles[call])}>", labelloc="t", labeljust="l")
        cluster.attr(style="rounded", color=GREY, fontcolor=SLATE)
        for inner in held[call]:
            cluster.node(f"n{inner}") if isinstance(inner, int) else cluster.subgraph(frame(inner))
        return cluster

    for call in held[None]:
        if isinstance(call, Call):
            picture.subgraph(frame(call))


def _card_style(card: Card) -> dict[str, str]:
    corners = "" if card.kind == "parameter" else ",rounded"
    return {
        "style": f"filled{corners}{'' if card.reached else ',dashed'}",
        "fillcolor": FILLS[card.kind] if card.reached else "white",
        "color": VERMILION if card.problem or card.mark else SLATE if card.reached else GREY,
        "fontcolor": INK if card.reached else SLATE,
        "penwidth": "3" if card.problem or card.mark else "1",
        "peripheries": "2" if card.kind == "group" else "1",
        "class": card.kind,
    } | ({"ordering": "in"} if card.kind == "rest" else {})


def _widths(diagram: Diagram) -> dict[Arrow, float]:
    """By the gradient that each arrow carries; if that is a vector, by its length."""
    sizes = {}
    for card in diagram.cards:
        for arrow in card.arrows:
            parts: defaultdict[Card, float] = defaultdict(float)
            for edge in card.edges(arrow):
                parts[edge[1].source] += carried(edge)
            sizes[arrow] = math.hypot(*parts.values())
    peak = max(filter(math.isfinite, sizes.values()), default=0.0) or 1.0
    return {
        arrow: _THINNEST + (_THICKEST - _THINNEST) * math.sqrt(min(1.0, size / peak))
        for arrow, size in sizes.items()
    }


def _arrow_style(card: Card, arrow: Arrow, formula: Formula | None, width: float) -> dict[str, str]:
    if not (arrow.taken and card.reached):
        label = why_nothing(card, arrow)[0]
        return {
            "color": GREY,
            "fontcolor": SLATE,
            "style": "dashed",
            "label": label and f" {label} ",
        }
    style = {"color": palette.of_sign(arrow.slope), "penwidth": f"{width:.2f}"}
    if arrow.slope is None:
        return style
    label = digits(arrow.slope)
    if formula and formula.text != label:
        label = f"{formula.text}{' ' if len(formula.text) < 8 else chr(10)}= {label}"
    return style | {
        "fontcolor": palette.of_sign(arrow.slope, text=True),
        "label": f"<{table([f'<TD>{text(label)}</TD>'], spacing=2)}>",
    }
