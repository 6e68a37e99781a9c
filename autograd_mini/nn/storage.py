"""`save` and `load`: a model as one JSON file. docs/saving.md describes the format."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from autograd_mini import files
from autograd_mini.engine.coercion import as_float
from autograd_mini.engine.state import assign
from autograd_mini.nn import activations
from autograd_mini.nn.columns import as_names
from autograd_mini.nn.module import Module
from autograd_mini.nn.network import MLP, Layer, Neuron, is_regular, layers_of

FORMAT = "autograd-mini"
VERSION = 1
MAX_FILE_BYTES = 1_000_000_000  # Room for the largest model that can be built.
_KINDS = ("MLP", "Layer", "Neuron")
_NAMES = ("input_names", "output_names")
_WAY_OUT = "keep its numbers with model.state_dict(), and restore them with load_state_dict()"


def save(model: Module, path: files.AnyPath) -> None:
    """Write an MLP, a Layer or a Neuron. The old file stays whole until the new one is."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "model": type(model).__name__,
        "layers": _describe(model),
        **{key: list(as_names(getattr(model, key) or ())) or None for key in _NAMES},
    }
    try:
        _check(document)
    except ValueError as error:
        raise ValueError(f"cannot save this model: {error}") from None
    files.replace(path, f"{json.dumps(document, indent=1)}\n".encode())


def load(path: files.AnyPath) -> MLP | Layer | Neuron:
    """Read a model that `save` wrote. Nothing in the file is run."""
    file = Path(path).expanduser()
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than any saved model ({MAX_FILE_BYTES:,} bytes)")
        document = json.loads(file.read_bytes())
        _check(document)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(
            f"cannot load {file}: it is truncated or is not JSON ({error}); "
            "ag.load reads the files that ag.save writes"
        ) from None
    except ValueError as error:
        raise ValueError(f"cannot load {file}: {error}") from None
    model = _build(document["model"], document["layers"])
    for key in _NAMES:
        setattr(model, key, tuple(document.get(key) or ()) or None)
    return model


def _describe(model: Module) -> list[dict[str, Any]]:
    if isinstance(model, str | os.PathLike):
        raise TypeError("the model comes first: ag.save(model, path)")
    layers = layers_of(model)
    if layers is None:
        raise ValueError(f"the format cannot describe a module of your own; {_WAY_OUT}")
    if not all(isinstance(neuron.activation, str) for neurons in layers for neuron in neurons):
        raise ValueError(f"the format cannot describe an activation of your own; {_WAY_OUT}")
    if not is_regular(layers, model.parameters()):
        raise ValueError(
            "the format cannot describe shared or added parameters, or a layer of mixed "
            f"activations; {_WAY_OUT}"
        )
    return [
        {
            "inputs": len(neurons[0].w),
            "outputs": len(neurons),
            "activation": neurons[0].activation,
            "weights": [[w.data for w in neuron.w] for neuron in neurons],
            "biases": [neuron.b.data for neuron in neurons],
        }
        for neurons in layers
    ]


def _check(document: Any) -> None:
    """Compare every stated size with the numbers present, before any Value is made."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it is not a saved model: it does not say "format": "{FORMAT}"')
    version: Any = document.get("version")
    kind, layers = document.get("model"), document.get("layers")
    if type(version) not in (int, float) or not version >= 1:
        raise ValueError(f'its "version" is {version!r}, which no release has written')
    if version > VERSION:
        raise ValueError(
            f"it has format version {version}, newer than the {VERSION} that this release reads; "
            "upgrade autograd-mini"
        )
    if kind not in _KINDS:
        raise ValueError(f'its "model" is {kind!r}, not one of {", ".join(_KINDS)}')
    if not (isinstance(layers, list) and layers and all(isinstance(x, dict) for x in layers)):
        raise ValueError('its "layers" is not a list of layers')
    for number, layer in enumerate(layers, 1):
        _check_layer(f"layer {number}", layer)
        if number > 1 and layer["inputs"] != (given := layers[number - 2]["outputs"]):
            raise ValueError(f"layer {number} has {layer['inputs']} inputs but is given {given}")
    if (kind != "MLP" and len(layers) > 1) or (kind == "Neuron" and layers[0]["outputs"] > 1):
        raise ValueError(f"it holds more than one {kind}")
    for key in _NAMES:
        names = document.get(key)
        if names is not None and not (isinstance(names, list) and {*map(type, names)} == {str}):
            raise ValueError(f'its "{key}" is not a list of names')


def _check_layer(name: str, layer: dict[str, Any]) -> None:
    def is_list(items: Any, length: Any) -> bool:
        return isinstance(items, list) and len(items) == length > 0

    inputs, outputs = layer.get("inputs"), layer.get("outputs")
    weights: Any = layer.get("weights")
    biases: Any = layer.get("biases")
    if layer.get("activation") not in list(activations.NAMED):
        raise ValueError(f"{name} has the unknown activation {layer.get('activation')!r}")
    if not (
        is_list(weights, outputs)
        and is_list(biases, outputs)
        and all(is_list(row, inputs) for row in weights)
    ):
        raise ValueError(
            f"{name} states {inputs} inputs and {outputs} outputs, "
            "but the sizes of its weights and biases disagree"
        )
    for row in (*weights, biases):
        for x in row:
            if type(x) not in (int, float) or not abs(x) <= sys.float_info.max:
                raise ValueError(f"{name} has a weight that is not a finite number: {x!r:.40}")


def _build(kind: str, layers: list[dict[str, Any]]) -> MLP | Layer | Neuron:
    inputs, sizes = int(layers[0]["inputs"]), [int(layer["outputs"]) for layer in layers]
    model: MLP | Layer | Neuron  # Seeded, so that the global generator is left alone.
    if kind == "MLP":
        model = MLP(inputs, sizes, seed=0)
    else:
        model = Layer(inputs, sizes[0], seed=0) if kind == "Layer" else Neuron(inputs, seed=0)
    for neurons, layer in zip(layers_of(model) or [], layers, strict=True):
        for neuron, weights, bias in zip(neurons, layer["weights"], layer["biases"], strict=True):
            neuron.activation = layer["activation"]
            assign(neuron.parameters(), map(as_float, (*weights, bias)))
    return model
