"""`save` and `load`: a model as one JSON file. docs/saving.md describes the format."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from autograd_mini import files
from autograd_mini.engine import Value
from autograd_mini.engine.coercion import as_float
from autograd_mini.engine.plain import plain
from autograd_mini.engine.state import assign
from autograd_mini.nn import activations, holdings
from autograd_mini.nn.columns import as_names
from autograd_mini.nn.layers import Dropout, Embedding, LayerNorm, Sequential
from autograd_mini.nn.module import Module, modules_in
from autograd_mini.nn.network import MLP, Layer, Neuron, is_regular, layers_of

FORMAT = "autograd-mini"
VERSION = 2
MAX_FILE_BYTES = 1_000_000_000  # Room for the largest model that can be built.
_NETWORKS = ("MLP", "Layer", "Neuron")  # All that version 1 has.
_KINDS = (*_NETWORKS, "Sequential", "Dropout", "Embedding", "LayerNorm")
_DEEPEST = 32
_NAMES = ("input_names", "output_names")
_WAY_OUT = "keep its numbers with model.state_dict(), and restore them with load_state_dict()"


def save(model: Module, path: files.AnyPath) -> None:
    """Write a model that is made of this library's modules. If that fails, an older file at
    the path is left as it was."""
    if isinstance(model, str | os.PathLike):
        raise TypeError("the model comes first: ag.save(model, path)")
    document = {
        "format": FORMAT,
        "version": 1 if layers_of(model) else VERSION,
        **_description(model, set()),
        **{key: list(as_names(getattr(model, key) or ())) or None for key in _NAMES},
    }
    try:
        _check(document)
    except ValueError as error:
        raise ValueError(f"cannot save this model: {error}") from None
    files.replace(path, f"{json.dumps(document, indent=1)}\n".encode())


def load(path: files.AnyPath) -> Any:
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
    model = _built(document)
    for key in _NAMES:
        setattr(model, key, tuple(document.get(key) or ()) or None)
    return model


def _description(model: Module, seen: set[int]) -> dict[str, Any]:
    own = [] if type(model) is Sequential else [model, *model.parameters()]
    if not seen.isdisjoint(map(id, own)):
        raise ValueError(f"the format cannot describe a module or a weight used twice; {_WAY_OUT}")
    seen.update(map(id, own))
    fields: dict[str, Any]
    if type(model) is Sequential:
        fields = {"modules": [_description(module, seen) for module in model]}
    elif type(model) is Dropout:
        fields = {"rate": model.rate, "seed": model.seed, "clock": model.clock.data}
        fields["training"] = model.training
    elif type(model) is Embedding:
        fields = {"weights": plain(model.weight)}
    elif type(model) is LayerNorm:
        fields = {"weights": plain(model.weight), "biases": plain(model.bias)}
    else:
        return {"model": type(model).__name__, "layers": _layers(model)}
    held = (
        [model.modules]
        if type(model) is Sequential
        else [vars(model).get(k) for k in ("weight", "bias")]
    )
    inside = [x for _, x in holdings.held(enumerate(held), (Value, Module))]
    expected = [p for x in inside for p in (x.parameters() if isinstance(x, Module) else [x])]
    if len(expected) != len(model.parameters()):
        raise ValueError(f"the format cannot describe shared or added parameters; {_WAY_OUT}")
    return {"model": type(model).__name__, **fields}


def _layers(model: Module) -> list[dict[str, Any]]:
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
    if type(version) not in (int, float) or not version >= 1:
        raise ValueError(f'its "version" is {version!r}, which no release has written')
    if version > VERSION:
        raise ValueError(
            f"it has format version {version}, newer than the {VERSION} that this release reads; "
            "upgrade autograd-mini"
        )
    for key in _NAMES:
        names = document.get(key)
        if names is not None and not (isinstance(names, list) and {*map(type, names)} == {str}):
            raise ValueError(f'its "{key}" is not a list of names')
    _check_module(document, 0)


def _check_module(fields: Any, depth: int) -> None:
    kind = fields.get("model") if isinstance(fields, dict) else fields
    if kind not in _KINDS or not isinstance(fields, dict):
        raise ValueError(f'its "model" is {kind!r:.40}, not one of {", ".join(_KINDS)}')
    if kind in _NETWORKS:
        _check_network(kind, fields.get("layers"))
    elif kind == "Sequential":
        if (
            not (isinstance(modules := fields.get("modules"), list) and modules)
            or depth == _DEEPEST
        ):
            raise ValueError(f'its "modules" is no list of modules, or lies over {_DEEPEST} deep')
        for module in modules:
            _check_module(module, depth + 1)
    elif kind == "Dropout":
        _check_numbers(kind, [[fields.get(key) for key in ("rate", "seed", "clock")]])
        if (
            not 0 <= fields["rate"] < 1
            or fields["seed"] % 1
            or type(fields.get("training")) is not bool
        ):
            raise ValueError(
                'its Dropout needs a "rate" from 0 to below 1, a whole "seed", and "training"'
            )
    else:
        rows: Any = fields.get("weights")
        rows = rows if kind == "Embedding" else [rows, fields.get("biases")]
        is_table = isinstance(rows, list) and all(isinstance(row, list) and row for row in rows)
        if not is_table or len({*map(len, rows)}) != 1:
            raise ValueError(f"the numbers of its {kind} are missing, or their sizes disagree")
        _check_numbers(kind, rows)


def _check_network(kind: str, layers: Any) -> None:
    if not (isinstance(layers, list) and layers and all(isinstance(x, dict) for x in layers)):
        raise ValueError('its "layers" is not a list of layers')
    for number, layer in enumerate(layers, 1):
        _check_layer(f"layer {number}", layer)
        if number > 1 and layer["inputs"] != (given := layers[number - 2]["outputs"]):
            raise ValueError(f"layer {number} has {layer['inputs']} inputs but is given {given}")
    if (kind != "MLP" and len(layers) > 1) or (kind == "Neuron" and layers[0]["outputs"] > 1):
        raise ValueError(f"it holds more than one {kind}")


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
    _check_numbers(name, [*weights, biases])


def _check_numbers(name: str, rows: list[list[Any]]) -> None:
    for row in rows:
        for x in row:
            if type(x) not in (int, float) or not abs(x) <= sys.float_info.max:
                raise ValueError(f"{name} has a weight that is not a finite number: {x!r:.40}")


def _built(fields: dict[str, Any]) -> Module:
    kind = fields["model"]
    if kind in _NETWORKS:
        return _network(kind, fields["layers"])
    if kind == "Sequential":
        chain = Sequential(*map(_built, fields["modules"]))
        modes = {x.training for x in modules_in(chain) if isinstance(x, Dropout)}
        return chain.eval() if modes == {False} else chain
    if kind == "Dropout":
        dropout = Dropout(fields["rate"], seed=0).train(fields["training"])
        dropout.seed, dropout.clock.data = int(fields["seed"]), fields["clock"]
        return dropout
    weights = fields["weights"]
    rows = weights if kind == "Embedding" else [weights, fields["biases"]]
    model = (
        Embedding(len(rows), len(rows[0]), seed=0)
        if kind == "Embedding"
        else LayerNorm(len(weights))
    )
    assign(model.parameters(), [as_float(x) for row in rows for x in row])
    return model


def _network(kind: str, layers: list[dict[str, Any]]) -> MLP | Layer | Neuron:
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
