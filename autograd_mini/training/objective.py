"""A model under a loss, as a graph of Values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd_mini.engine import Value, structure, table
from autograd_mini.engine.transforms import keeping_graph
from autograd_mini.engine.value import lift, next_serial
from autograd_mini.nn import Module
from autograd_mini.nn.losses import Loss, loss_for
from autograd_mini.nn.network import layers_of
from autograd_mini.training.data import Dataset, Table, as_table, as_targets, in_order

_EDGES_PER_GRAPH = 400_000  # A node takes about as much memory as 8 edges.


@dataclass(frozen=True)
class Objective:
    model: Module
    loss: Loss
    parameters: list[Value]
    outputs: int

    def dataset(self, inputs: Table, ys: Any, names: tuple[str, str] = ("xs", "ys")) -> Dataset:
        """Pair inputs from `inputs_for` with their targets."""
        targets = as_table(ys, names[1])
        if len(inputs) != len(targets):
            raise ValueError(
                f"{names[0]} has {len(inputs)} rows but {names[1]} has {len(targets)}; "
                "they need one row each for every example"
            )
        return Dataset(inputs, as_targets(targets, names[1], self.loss, self.outputs))

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = 0.0

    def divisor(self, rows: int) -> int:
        return self.loss.divisor(rows, self.outputs)

    def totals(self, data: Dataset, rows: Any) -> Iterator[Value]:
        """The sum of these rows' losses, in parts small enough that memory stays flat."""
        losses: list[Value] = []
        since = next_serial()
        for row in rows:
            # Rows are NumPy's floats, so that a user's arithmetic on them follows IEEE too.
            with keeping_graph(), np.errstate(all="ignore"):
                outputs = outputs_of(self.model, [*data.xs[row]])
                losses.append(self.loss.of_row(outputs, [*data.ys[row]]))
            if 8 * (next_serial() - since) + len(losses) * len(self.parameters) > _EDGES_PER_GRAPH:
                yield table.total(*losses)
                losses, since = [], next_serial()
        if losses:
            yield table.total(*losses)


def objective_for(
    model: Module, xs: Any, ys: Any, loss: str | Callable[[Any, Any], Any]
) -> tuple[Objective, Dataset]:
    inputs, kind = inputs_for(model, xs, "xs"), loss_for(loss)
    parameters = list(dict.fromkeys(model.parameters()))
    if not parameters:
        raise ValueError("the model has no parameters; give it Values as attributes")
    endings: list[Any] = [neuron.activation for neuron in (layers_of(model) or [[]])[-1]]
    if not endings or not all(isinstance(ending, str) for ending in endings):
        with keeping_graph(), np.errstate(all="ignore"):
            endings = [output.op for output in outputs_of(model, [*inputs[0]])]
    if kind.targets in ("probability", "class") and "sigmoid" in endings:
        raise ValueError(
            f'loss="{kind.name}" takes logits, but the model\'s output is already a sigmoid; '
            'use output="linear", or loss="mse"'
        )
    objective = Objective(model, kind, parameters, len(endings))
    return objective, objective.dataset(inputs, ys)


def inputs_for(model: Module, xs: Any, name: str) -> Table:
    if not isinstance(model, Module):
        raise TypeError(f"the model must be a Module, such as an MLP, not a {type(model).__name__}")
    inputs = as_table(in_order(xs, model.input_names), name)
    if (layers := layers_of(model)) and (width := len(layers[0][0].w)) != inputs.shape[1]:
        hint = "; for a single row, pass [row]" if inputs.shape == (width, 1) else ""
        raise ValueError(
            f"the model takes {width} inputs but each row of {name} has {inputs.shape[1]}{hint}"
        )
    return inputs


def outputs_of(model: Module, x: Sequence[Any]) -> list[Value]:
    result = model(x)
    if isinstance(result, Value):
        return [result]
    outputs = result if isinstance(result, list) else structure.flatten(result)[1]
    if not outputs:
        raise ValueError("the model returned no output; return a Value, or a list of them")
    return list(map(lift, outputs))
