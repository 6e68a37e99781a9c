"""`network`: a model as a textbook draws it."""

from autograd_mini import files
from autograd_mini.nn import Module, Neuron, activations
from autograd_mini.nn.network import layers_of
from autograd_mini.viz import palette, rendering
from autograd_mini.viz.rendering import FONT, Picture, text

_MOST_SHOWN = 16
_MOST_LABELLED = 12
_COLUMN, _ROW = 2.6, 0.95  # Inches.


def network(model: Module, path: files.AnyPath | None = None) -> Picture:
    """A graphviz.Digraph of the neurons and their weights, written to `path` if one is given."""
    layers = layers_of(model)
    if not layers:
        raise TypeError(
            "network draws an MLP, a Layer or a Neuron; for anything else, use viz.draw(model(x))"
        )
    widths = [len(layers[0][0].w), *map(len, layers)]
    slots = [_slots(width) for width in widths]
    tallest = max(map(len, slots))
    row = _ROW if tallest <= 8 else 0.62
    largest = max(abs(w.data) for neurons in layers for n in neurons for w in n.w) or 1.0
    picture = Picture(
        graph_attr={"layout": "neato", "outputorder": "edgesfirst", "pad": "0.2", "bgcolor": "white",
                    "fontname": FONT, "fontsize": "11", "fontcolor": palette.SLATE, "label": _legend(largest)},
        node_attr={"shape": "plain", "fontname": FONT, "fontsize": "11", "fontcolor": palette.INK},
        edge_attr={"dir": "none"},
    )  # fmt: skip

    def height(column: int, slot: float) -> float:
        return ((len(slots[column]) - 1) / 2 - slot) * row

    def put(name: str, label: str, x: float, y: float, **style: str) -> None:
        picture.node(name, f"<{text(label)}>", pos=f"{x * _COLUMN:.3f},{y:.3f}!", **style)

    for column, indices in enumerate(slots):
        heading = _heading(layers[column - 1]) if column else f"{widths[0]} input{'s' * (widths[0] > 1)}"
        put(f"heading{column}", heading, column, (tallest - 1) / 2 * row + 0.6, fontsize="12")
        for slot, index in enumerate(indices):
            name, y = f"n{column}_{slot}", height(column, slot)
            if index is None:
                put(name, "⋮", column, y, fontsize="16")
                continue
            label = _short(layers[column - 1][index].b.data) if column else f"x{index + 1}"
            put(name, label, column, y, shape="circle", fixedsize="true", width="0.55", style="filled",
                fontsize="10", color=palette.SLATE, fillcolor="#f6f8fa" if column else "#e3f4ee")  # fmt: skip
            for source_slot, source in enumerate(slots[column - 1] if column else ()):
                if source is None:
                    continue
                w = layers[column - 1][index].w[source].data
                size = min(1.0, abs(w) / largest) if w == w else 1.0
                colour = f"{palette.of_sign(w)}{round(90 + 165 * size):02x}"
                thickness = 0.4 + (4.0 if tallest <= 8 else 1.8) * size
                picture.edge(f"n{column - 1}_{source_slot}", name, color=colour, penwidth=f"{thickness:.2f}")
                if widths[column] * widths[column - 1] <= _MOST_LABELLED:
                    # Near the end with more neurons, where the lines lie furthest apart.
                    along = 0.72 if widths[column] >= widths[column - 1] else 0.25
                    at = height(column - 1, source_slot) * (1 - along) + y * along
                    put(f"{name}_{source}", _short(w), column - 1 + along, at, style="filled",
                        fillcolor="white", fontsize="9", fontcolor=palette.of_sign(w, text=True))  # fmt: skip
    if path is not None:
        rendering.write(picture, path)
    return picture


def _slots(width: int) -> list[int | None]:
    """The neurons that are drawn; None marks where a wide layer's middle is left out."""
    return [*range(width)] if width <= _MOST_SHOWN else [*range(7), None, *range(width - 7, width)]


def _short(x: float) -> str:
    return f"{x + 0.0:{'.2f' if abs(x) < 10 else '.3g'}}".replace("-", "−")


def _heading(neurons: list[Neuron]) -> str:
    return f"{len(neurons)} × {activations.name_of(neurons[0].activation)}"


def _legend(largest: float) -> str:
    blue, orange = (f'<FONT COLOR="{palette.of_sign(sign, text=True)}">' for sign in (1, -1))
    return (
        f"< <BR/>Weights are {blue}positive</FONT> or {orange}negative</FONT>; the thickest is "
        f"±{_short(largest)}.<BR/>Each neuron shows its bias.>"
    )
