"""`Neuron`, `Layer` and `MLP`, made of Values."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import pairwise
from typing import Any

from autograd_mini.engine import Value, ieee, table
from autograd_mini.engine.coercion import as_float
from autograd_mini.engine.fields import VARIES
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import leaf, lift, node
from autograd_mini.nn import activations
from autograd_mini.nn.activations import NAMED, Activation
from autograd_mini.nn.arguments import whole
from autograd_mini.nn.module import Module, are_same

MAX_PARAMETERS = 20_000_000
Seed = int | random.Random | None

# Each weight is drawn uniformly from ±bound(inputs, outputs).
INITS = {
    "uniform": lambda nin, nout: 1.0,
    "glorot": lambda nin, nout: math.sqrt(6 / (nin + nout)),
    "he": lambda nin, nout: math.sqrt(6 / nin),
}


class Neuron(Module):
    """activation(Σ wᵢxᵢ + b). `activation` overrides `nonlin`, which chooses ReLU or linear."""

    def __init__(
        self,
        nin: int,
        nonlin: bool = True,
        *,
        activation: Activation | None = None,
        init: str = "uniform",
        seed: Seed = None,
        _place: tuple[str, str, int] = ("", "", 1),
    ) -> None:
        nin = whole("nin", nin)
        check_size(nin + 1)
        if activation is None:
            # Neuron(3, "tanh") must not be read as nonlin=True.
            is_flag = not (isinstance(nonlin, str) or callable(nonlin))
            activation = ("relu" if nonlin else "linear") if is_flag else nonlin  # type: ignore[assignment]
        if init not in INITS:
            raise ValueError(f"unknown init {init!r}; choose from {', '.join(INITS)}")
        self.activation = activations.canonical(activation)
        layer, index, nout = _place
        bound, uniform = INITS[init](nin, nout), (generator(seed) or random).uniform
        row = f"w{layer}[{index}," if index else "w["
        self.w = [leaf(table.weight, bound * uniform(-1, 1), f"{row}{i + 1}]") for i in range(nin)]
        self.b = leaf(table.bias, 0.0, f"b{layer}[{index}]" if index else "b")

    def __call__(self, x: Any) -> Any:
        return _fire([self], x, "Neuron")[0]

    def parameters(self) -> list[Value]:
        is_plain = type(self) is Neuron and isinstance(self.activation, str)
        return [*self.w, self.b] if is_plain else super().parameters()

    def __repr__(self) -> str:
        return f"Neuron({len(self.w)}, activation={activations.name_of(self.activation)!r})"


class Layer(Module):
    """`nout` neurons that read the same `nin` inputs. One output is a bare Value."""

    def __init__(
        self,
        nin: int,
        nout: int,
        nonlin: bool = True,
        *,
        activation: Activation | None = None,
        init: str = "uniform",
        seed: Seed = None,
        _number: str = "",
    ) -> None:
        nin, nout, seed = whole("nin", nin), whole("nout", nout), generator(seed)
        check_size((nin + 1) * nout)
        self.neurons = [
            Neuron(nin, nonlin, activation=activation, init=init, seed=seed,
                   _place=(_number, str(index + 1), nout))
            for index in range(nout)
        ]  # fmt: skip

    def __call__(self, x: Any) -> Any:
        if {*map(type, self.neurons)} == {Neuron}:
            outputs = _fire(self.neurons, x, "Layer")
        else:
            outputs = [neuron(x) for neuron in self.neurons]
        return outputs[0] if len(outputs) == 1 else outputs

    def _names(self) -> dict[str, Any]:
        if layers_of(self) is None:
            return super()._names()
        return {"weight": [n.w for n in self.neurons], "bias": [n.b for n in self.neurons]}

    def __repr__(self) -> str:
        first = self.neurons[0]
        name = activations.name_of(first.activation)
        return f"Layer({len(first.w)}, {len(self.neurons)}, activation={name!r})"


class MLP(Module):
    """Layers in a row: `nin` inputs, then `nouts` neurons in each layer, the last the output."""

    def __init__(
        self,
        nin: int,
        nouts: Sequence[int],
        activation: Activation = "relu",
        output: Activation = "linear",
        seed: Seed = None,
        *,
        init: str = "uniform",
    ) -> None:
        if not isinstance(nouts, Iterable) or not (nouts := list(nouts)):
            raise ValueError(f"nouts must list the layers' sizes, as in [4, 1], but is {nouts!r}")
        sizes = [whole("nin", nin), *(whole("each size in nouts", size) for size in nouts)]
        check_size(sum((a + 1) * b for a, b in pairwise(sizes)))
        kinds = [activations.canonical(activation)] * (len(nouts) - 1)
        kinds.append(activations.canonical(output))
        seed = generator(seed)
        self.layers = [
            Layer(sizes[i], sizes[i + 1], activation=kind, init=init, seed=seed, _number=str(i + 1))
            for i, kind in enumerate(kinds)
        ]

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def _names(self) -> dict[str, Any]:
        """As in a torch.nn.Sequential, where an activation takes a position too."""
        if layers_of(self) is None:
            return super()._names()
        state: dict[str, Any] = {}
        position = 0
        for layer in self.layers:
            state |= {f"{position}.{name}": part for name, part in layer._names().items()}
            position += 1 if layer.neurons[0].activation == "linear" else 2
        return state

    def __repr__(self) -> str:
        return f"MLP of [{', '.join(map(repr, self.layers))}]"


def layers_of(model: object) -> list[list[Neuron]] | None:
    """The neurons, layer by layer, if the model is built from this module's classes alone."""
    if type(model) is Neuron:
        return [[model]]
    layers = model.layers if type(model) is MLP else [model]
    stack = [layer.neurons for layer in layers if type(layer) is Layer]
    plain = len(stack) == len(layers) and all(type(n) is Neuron for row in stack for n in row)
    return stack if plain else None


def is_regular(layers: list[list[Neuron]], parameters: Sequence[Value]) -> bool:
    """Whether these are matrices: one activation a layer, and each parameter in just one place."""
    widths = [len(layers[0][0].w), *map(len, layers)]
    held = [p for neurons in layers for neuron in neurons for p in (*neuron.w, neuron.b)]
    return are_same(held, list(dict.fromkeys(parameters))) and all(
        neuron.activation == neurons[0].activation and len(neuron.w) == width
        for neurons, width in zip(layers, widths, strict=False)
        for neuron in neurons
    )


def _fire(neurons: list[Neuron], x: Any, kind: str) -> list[Value]:
    """Each neuron's output. Its weighted sum is a single node, and the inputs are read once."""
    if type(x) is not list:
        if isinstance(x, Mapping | Set):
            raise TypeError(f"{kind} takes its inputs in order, so pass a list of the numbers")
        if not isinstance(x, Iterable) or getattr(x, "ndim", 1) != 1:
            x = [x]
    inputs = [v if isinstance(v, Value) else _observed(v, i) for i, v in enumerate(x)]
    numbers = [v._number for v in inputs]
    outputs = []
    for neuron in neurons:
        w, b, activation = neuron.w, neuron.b, neuron.activation
        if len(w) != len(inputs):
            raise ValueError(f"{kind} takes {len(w)} inputs but was given {len(inputs)}")
        weights, bias = [v._number for v in w], b._number
        total = ieee.weighted_sum(weights, numbers, bias)
        z = node(table.dot, (*w, *inputs, b), (*weights, *numbers, bias), total, VARIES)
        outputs.append(NAMED[activation](z) if isinstance(activation, str) else lift(activation(z)))
    return outputs


def _observed(number: Any, position: int) -> Value:
    if isinstance(number, StandIn):
        return number.node
    if not isinstance(number, float):
        if isinstance(number, list | tuple) or getattr(number, "ndim", 0) > 0:
            raise TypeError(
                "a network takes one flat row at a time; for many rows, use ag.predict(model, xs), "
                "and flatten an image first"
            )
        if getattr(number, "mask", False):
            raise ValueError(f"input {position} of the row is masked; fill it in")
    return leaf(table.constant, as_float(number), f"x{position + 1}")


def generator(seed: Seed) -> random.Random | None:
    if seed is None or isinstance(seed, random.Random):
        return seed
    return random.Random(whole("seed", seed, minimum=0))


def check_size(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise ValueError(
            f"{parameters:,} parameters are more than the limit of {MAX_PARAMETERS:,}; "
            "each is a Python object, so use smaller layers or a tensor library"
        )
