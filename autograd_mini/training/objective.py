"""A model under a loss, as a graph of Values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from autograd_mini.engine import Value, arrays, table
from autograd_mini.engine.value import lift
from autograd_mini.nn import Module
from autograd_mini.nn.losses import Loss, loss_for
from autograd_mini.nn.network import layers_of
from autograd_mini.training.data import Dataset, Table, as_table, as_targets

_PRODUCTS_PER_GRAPH = 200_000


@dataclass(frozen=True)
class Objective:
    model: Module
    loss: Loss
    parameters: list[Value]
    outputs: int

    def dataset(self, xs: Any, ys: Any, names: tuple[str, str] = ("xs", "ys")) -> Dataset:
        inputs, targets = inputs_for(self.model, xs, names[0]), as_table(ys, names[1])
        if len(inputs) != len(targets):
            raise ValueError(
                f"{names[0]} has {len(inputs)} rows but {names[1]} has {len(targets)}; "
                "they need one row each for every example"
            )
        return Dataset(inputs, as_targets(targets, names[1], self.loss, self.outputs))

    def divisor(self, rows: int) -> int:
        return self.loss.divisor(rows, self.outputs)

    def totals(self, data: Dataset, rows: Any) -> Iterator[Value]:
        """The sum of these rows' losses, in parts small enough that memory stays flat."""
        size = max(1, _PRODUCTS_PER_GRAPH // len(self.parameters))
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            pairs = zip(data.xs[part].tolist(), data.ys[part].tolist(), strict=True)
            yield table.total(*[self.loss.of_row(outputs_of(self.model, x), y) for x, y in pairs])


def objective_for(
    model: Module, xs: Any, ys: Any, loss: str | Callable[[Any, Any], Any]
) -> tuple[Objective, Dataset]:
    inputs, kind = inputs_for(model, xs, "xs"), loss_for(loss)
    parameters = list(dict.fromkeys(model.parameters()))
    if not parameters:
        raise ValueError("the model has no parameters; give it Values as attributes")
    if layers := layers_of(model):
        endings: list[Any] = [neuron.activation for neuron in layers[-1]]
    else:
        endings = [output.op for output in outputs_of(model, inputs[0].tolist())]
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
    inputs = as_table(xs, name)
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
    return list(map(lift, result if isinstance(result, list) else arrays.flatten(result)[1]))
