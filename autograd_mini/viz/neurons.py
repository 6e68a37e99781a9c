"""`network`: a model as a textbook draws it."""

from itertools import product

from autograd_mini import files
from autograd_mini.nn import Module, Neuron, activations
from autograd_mini.nn.network import layers_of
from autograd_mini.viz import palette, rendering
from autograd_mini.viz.markup import FONT, SIGNS, line, table, text
from autograd_mini.viz.palette import FILLS, INK, SLATE
from autograd_mini.viz.rendering import Picture

_MOST_SHOWN = 16
_MOST_LABELLED = 12
_COLUMN_INCHES = 2.6
_CIRCLE = {"shape": "circle", "fixedsize": "true", "width": "0.55", "color": SLATE}


def network(model: Module, path: files.AnyPath | None = None) -> Picture:
    """A graphviz.Digraph of the neurons and their weights, written to `path` if one is given."""
    layers = layers_of(model)
    if not layers:
        raise TypeError(
            "network draws an MLP, a Layer or a Neuron; for anything else, use viz.draw(model(x))"
        )
    sketch = _Sketch(layers)
    inputs = [f"x{i + 1}" for i in range(len(layers[0][0].w))]
    before = sketch.column(0, f"{len(inputs)} input{'s' * (len(inputs) > 1)}", inputs)
    for number, neurons in enumerate(layers, 1):
        heading = f"{len(neurons)} × {activations.name_of(neurons[0].activation)}"
        heights = sketch.column(number, heading, [_short(neuron.b.data) for neuron in neurons])
        sketch.weights(number, neurons, before, heights)
        before = heights
    if path is not None:
        rendering.write(sketch.picture, path)
    return sketch.picture


class _Sketch:
    """Everything has its place, so Graphviz only draws."""

    def __init__(self, layers: list[list[Neuron]]) -> None:
        self.tallest = min(_MOST_SHOWN, max(len(layers[0][0].w), *map(len, layers)))
        self.row_inches, self.thickest = (0.95, 4.0) if self.tallest <= 8 else (0.62, 1.8)
        self.largest = max(abs(w.data) for neurons in layers for n in neurons for w in n.w) or 1.0
        weights = line(f"The thickest weight is ±{_short(self.largest)};", *SIGNS)
        rows = " ", weights, "Each neuron shows its bias."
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
        self, number: int, neurons: list[Neuron], before: dict[int, float], after: dict[int, float]
    ) -> None:
        # Numbers go near the end with more neurons, where the lines lie furthest apart.
        along = 0.72 if len(after) >= len(before) else 0.25
        for j, i in product(after, before):
            w = neurons[j].w[i].data
            size = min(1.0, abs(w) / self.largest)
            self.picture.edge(
                f"n{number - 1}_{i}",
                f"n{number}_{j}",
                color=f"{palette.of_sign(w)}{round(90 + 165 * size):02x}",
                penwidth=f"{0.4 + self.thickest * size:.2f}",
            )
            if len(after) * len(before) <= _MOST_LABELLED:
                place = number - 1 + along, before[i] * (1 - along) + after[j] * along
                colour = palette.of_sign(w, text=True)
                self._put(f"w{number}_{j}_{i}", _short(w), *place, fontsize="9", fontcolor=colour)


def _short(x: float) -> str:
    return f"{x + 0.0:{'.2f' if abs(x) < 10 else '.3g'}}".replace("-", "−")
