"""The last two stages of the course: a student's neuron, and a network that has learnt XOR."""

import math
from collections.abc import Callable
from typing import Any

from autograd_mini.check.engines.programs import is_close, number_in
from autograd_mini.check.engines.report import Failure

Engine = Callable[[float], Any]
_NEURONS = (([0.5, -0.3], [2.0, 1.5], 0.1), ([0.2, 0.7, -0.4], [1.0, -0.5, 2.0], 0.6))
_NEAR = 0.2


def of_neuron(engine: Engine, neuron: Callable[..., Any]) -> Failure | None:
    """neuron(ws, xs, b) must be tanh(Σ wᵢxᵢ + b), with its gradient by the weights and the bias."""
    for weights, xs, bias in _NEURONS:
        ws, b = list(map(engine, weights)), engine(bias)
        lines = f"ws, b = [Value(w) for w in {weights}], Value({bias})\ny = neuron(ws, {xs}, b)\n"
        out = math.tanh(math.fsum(w * x for w, x in zip(weights, xs, strict=True)) + bias)
        if not hasattr(y := neuron(ws, xs, b), "backward"):
            return _failure("neuron", "it must return a node", lines, "y", out, y)
        if not is_close(y.data, out):
            return _failure("neuron", "it is not tanh(Σ w·x + b)", lines, "y.data", out, y.data)
        y.backward()
        names = [*[f"ws[{i}].grad" for i in range(len(ws))], "b.grad"]
        for name, leaf, x in zip(names, [*ws, b], [*xs, 1.0], strict=True):
            if not is_close(leaf.grad, slope := x * (1 - out * out)):
                mistake = "a gradient is lost: compute with the nodes, and not with their .data"
                return _failure("neuron", mistake, f"{lines}y.backward(); ", name, slope, leaf.grad)
    return None


def of_xor(engine: Engine, network: Callable[..., Any]) -> Failure | None:
    """network([x1, x2]) must give a node that is near x1 XOR x2."""
    for x in [0, 0], [0, 1], [1, 0], [1, 1]:
        call, target = f"network({x})", float(x[0] != x[1])
        if not hasattr(y := network(x), "backward"):
            return _failure("xor", "the network must return a node", "", call, target, y)
        if not abs(number_in(y.data) - target) <= _NEAR:
            mistake = (
                f"an output is more than {_NEAR} from its target: zero the gradients before each "
                "backward(), step against them, and train for long enough"
            )
            return _failure("xor", mistake, "", f"{call}.data", target, y.data)
    return None


def _failure(op: str, mistake: str, lines: str, shown: str, expected: float, got: Any) -> Failure:
    text = f"{got:.8g}" if isinstance(got, float) else f"{got!r:.60}"
    program = f"{lines}print({shown})  # expected {expected:.8g}, got {text}"
    return Failure(op, mistake, program, expected, text)


EXAMINERS = {"neuron": of_neuron, "xor": of_xor}
