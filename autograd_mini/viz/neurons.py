"""`network`: a model as a textbook draws it."""

from dataclasses import dataclass
from itertools import product
from math import isfinite

from autograd_mini import files
from autograd_mini.engine import Value
from autograd_mini.engine.plain import plain
from autograd_mini.nn import Dropout, Embedding, LayerNorm, Module, Sequential, activations
from autograd_mini.nn.network import layers_of
from autograd_mini.viz import palette, rendering
from autograd_mini.viz.markup import FONT, SIGNS, line, table, text
from autograd_mini.viz.palette import FILLS, INK, RED, SLATE
from autograd_mini.viz.rendering import Picture

_MOST_SHOWN = 16
_MOST_LABELLED = 12
_COLUMN_INCHES = 2.6
_CIRCLE = {"shape": "circle", "fixedsize": "true", "width": "0.55", "color": SLATE}


def network(model: Module, path: files.AnyPath | None = None) -> Picture:
    """A graphviz.Digraph of the neurons and their weights, written to `path` if one is given."""
    columns = _columns(model, [])
    sketch = _Sketch(columns)
    before: dict[int, float] = {}
    for number, column in enumerate(columns):
        heights = sketch.column(number, column.heading, column.labels)
        sketch.weights(number, column.weights, before, heights)
        before = heights
    if path is not None:
        rendering.write(sketch.picture, path)
    return sketch.picture


@dataclass
class _Column:
    heading: str
    labels: list[str]
    weights: list[dict[int, float]]
    """For each neuron, its weights by the positions of their inputs."""


def _columns(model: Module, found: list[_Column]) -> list[_Column]:
    def add(heading: str, biases: list[Value], weights: list[dict[int, Value]]) -> None:
        inputs = 1 + max(weights[-1])
        if not found or not found[-1].labels:
            first = found.pop().heading if found else f"{inputs} input{'s' * (inputs > 1)}"
            found.append(_Column(first, [f"x{i + 1}" for i in range(inputs)], []))
        found.append(_Column(heading, [_short(b.data) for b in biases], plain(weights)))

    if type(model) is Sequential:
        for module in model:
            _columns(module, found)
    elif type(model) is LayerNorm:
        add("LayerNorm", model.bias, [{i: w} for i, w in enumerate(model.weight)])
    elif type(model) in (Dropout, Embedding):
        found += [] if found else [_Column("inputs", [], [])]
        found[-1].heading += f"\nthen {model!r}"
    elif layers := layers_of(model):
        for neurons in layers:
            heading = f"{len(neurons)} × {activations.name_of(neurons[0].activation)}"
            add(heading, [n.b for n in neurons], [dict(enumerate(n.w)) for n in neurons])
    else:
        raise TypeError("network draws the library's modules; for your own, use viz.draw(model(x))")
    return found


class _Sketch:
    """Everything has its place, so Graphviz only draws."""

    def __init__(self, columns: list[_Column]) -> None:
        self.tallest = min(_MOST_SHOWN, max(len(column.labels) for column in columns))
        self.row_inches, self.thickest = (0.95, 4.0) if self.tallest <= 8 else (0.62, 1.8)
        sizes = [abs(w) for column in columns for own in column.weights for w in own.values()]
        self.largest = max(filter(isfinite, sizes), default=0.0) or 1.0
        weights = line(f"The thickest weight is ±{_short(self.largest)};", *SIGNS)
        rows = [" ", weights, "Each neuron shows its bias."]
        rows += ["A dashed red weight is not finite."] * (not all(map(isfinite, sizes)))
        legend = f"<{table([f'<TD>{row}</TD>' for row in rows])}>"
        self.picture = Picture()
        self.picture.attr(layout="neato", outputorder="edgesfirst", pad="0.2", bgcolor="white")
        self.picture.attr(label=legend, fontname=FONT, fontsize="11", fontcolor=SLATE)
        self.picture.attr("node", shape="plain", fontname=FONT, fontsize="10", fontcolor=INK)
        self.picture.attr("node", style="filled", fillcolor="white")
        self.picture.attr("edge", dir="none")

    def _put(self, name: str, label: str, column: float, height: float, **style: str) -> None:
        position = f"{column * _COLUMN_INCHES:.3f},{height * self.row_inches:.3f}!"
        self.picture.node(name, f"<{text(label)}>", pos=position, **style)

    def column(self, number: int, heading: str, labels: list[str]) -> dict[int, float]:
        """Draw the circles, without a wide layer's middle; return the height of each one drawn."""
        top = (self.tallest - 1) / 2 + 0.6 / self.row_inches
        self._put(f"heading{number}", heading, number, top, fontsize="12")
        slots: list[int | None] = [*range(len(labels))]
        if len(slots) > _MOST_SHOWN:
            slots[7:-7] = [None]
            self._put(f"gap{number}", "⋮", number, 0, fontsize="16")
        middle, fill = (len(slots) - 1) / 2, FILLS["op" if number else "input"]
        heights = {i: middle - slot for slot, i in enumerate(slots) if i is not None}
        for i, height in heights.items():
            self._put(f"n{number}_{i}", labels[i], number, height, fillcolor=fill, **_CIRCLE)
        return heights

    def weights(
        self,
        number: int,
        weights: list[dict[int, float]],
        before: dict[int, float],
        after: dict[int, float],
    ) -> None:
        # Numbers go near the end with more neurons, where the lines lie furthest apart.
        along = 0.72 if len(after) >= len(before) else 0.25
        for j, i in (
            pair for pair in product(after, before) if weights and pair[1] in weights[pair[0]]
        ):
            w = weights[j][i]
            size = min(1.0, abs(w) / self.largest)
            self.picture.edge(
                f"n{number - 1}_{i}",
                f"n{number}_{j}",
                color=f"{palette.of_sign(w)}{round(90 + 165 * size):02x}" if isfinite(w) else RED,
                style="solid" if isfinite(w) else "dashed",
                penwidth=f"{0.4 + self.thickest * size:.2f}",
            )
            if len(after) * len(before) <= _MOST_LABELLED:
                place = number - 1 + along, before[i] * (1 - along) + after[j] * along
                colour = palette.of_sign(w, text=True)
                self._put(f"w{number}_{j}_{i}", _short(w), *place, fontsize="9", fontcolor=colour)


def _short(x: float) -> str:
    return f"{x + 0.0:{'.2f' if abs(x) < 10 else '.3g'}}".replace("-", "−")
