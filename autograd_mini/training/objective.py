"""A model under a loss, as a graph of Values."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, structure, table
from autograd_mini.engine.evaluation import keeping_graph
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.state import clear_gradients
from autograd_mini.engine.value import lift
from autograd_mini.nn import Dropout, Module, holdings, modes
from autograd_mini.nn.columns import Names
from autograd_mini.nn.losses import Loss, loss_for
from autograd_mini.nn.network import layers_of
from autograd_mini.training.data import (
    Dataset,
    Table,
    as_lists,
    as_rows,
    as_table,
    as_targets,
    column_names,
    in_order,
    require_paired,
    shaped,
)

_EDGES_PER_GRAPH = 400_000  # A node takes about as much memory as 8 edges.


@dataclass(frozen=True)
class Objective:
    model: Module
    loss: Loss
    parameters: list[Value]
    outputs: int
    work: int
    """The multiply-adds that a row costs the eager engine, roughly."""
    sensitive: list[Module]
    """Its modules that may act on their mode."""

    @property
    def dropouts(self) -> list[Dropout]:
        return [module for module in self.sensitive if isinstance(module, Dropout)]

    def zero_grad(self) -> None:
        clear_gradients(self.parameters)

    def divisor(self, rows: int) -> int:
        return self.loss.divisor(rows, self.outputs)

    def totals(self, data: Dataset, rows: Any) -> Iterator[Value]:
        """The sum of these rows' losses, in parts small enough that memory stays flat."""
        losses: list[Value] = []
        since, dropouts = next_serial(), self.dropouts
        for row in rows:
            with keeping_graph(), np.errstate(all="ignore"), _at_row(dropouts, float(row)):
                outputs = outputs_of(self.model, as_lists(data.xs[row]))
                losses.append(self.loss.of_row(outputs, [*data.ys[row]]))
            if 8 * (next_serial() - since) + len(losses) * len(self.parameters) > _EDGES_PER_GRAPH:
                yield table.total(*losses)
                losses, since = [], next_serial()
        if losses:
            yield table.total(*losses)


def row_loss(
    model: Module, kind: Loss, shape: tuple[int, ...], dropouts: list[Dropout], numbers: Any
) -> Value:
    """Of one example. Its numbers are its inputs, in the order of `shape`; its targets; and, if
    there are dropouts, the number of its row."""
    numbers, size = list(numbers), math.prod(shape)
    position = numbers.pop() if dropouts else None
    with keeping_graph(), _at_row(dropouts, position):
        return kind.of_row(outputs_of(model, shaped(numbers[:size], shape)), numbers[size:])


def tables_of(objective: Objective, data: Dataset) -> list[Table]:
    """Side by side, their rows are the numbers that `row_loss` takes."""
    positions = [np.arange(len(data), dtype=float)[:, None]] if objective.dropouts else []
    return [data.xs.reshape(len(data), -1), data.ys, *positions]


@contextmanager
def _at_row(dropouts: list[Dropout], row: Any) -> Iterator[None]:
    """A row's draws then depend on no other row, so the rows can run side by side."""
    try:
        for dropout in dropouts:
            dropout.place = row, 0.0
        yield
    finally:
        for dropout in dropouts:
            dropout.place = None


def work_of(outputs: Sequence[Value], since: int) -> int:
    made = graph.topological_order(outputs, since=since)
    return sum(len(node.inputs) // 2 + 12 for node in made if node.inputs)


def loss(model: Module, xs: Any, ys: Any, loss: str | Callable[[Any, Any], Any] = "mse") -> Value:
    """The loss that `fit` minimises over these rows, as a Value, for a loop written by hand.

    Its gradient reaches the model's parameters, and any Values among `xs` and `ys`.
    """
    kind = loss_for(loss)
    inputs, given = examples_for(model, xs, ys, keep_values=True)
    with keeping_graph(), np.errstate(all="ignore"):
        outputs = [outputs_of(model, as_lists(x)) for x in inputs]
        _require_logits(kind, [output.op for output in outputs[0]])
        targets = as_targets(given, "ys", kind, len(outputs[0]))
        losses = [kind.of_row(y, [*t]) for y, t in zip(outputs, targets, strict=True)]
    total: Value = table.total(*losses)
    divisor = kind.divisor(len(inputs), len(outputs[0]))
    return total if divisor == 1 else total / divisor


def objective_for(
    model: Module, xs: Any, ys: Any, loss: str | Callable[[Any, Any], Any]
) -> tuple[Objective, Dataset]:
    kind = loss_for(loss)
    inputs, targets = examples_for(model, xs, ys)
    parameters = list(dict.fromkeys(model.parameters()))
    strays = {parameter for parameter in parameters if parameter.inputs}
    layers, sensitive = layers_of(model) or [[]], modes.sensitive(model)
    endings: list[Any] = [neuron.activation for neuron in layers[-1]]
    work = sum(len(neuron.w) + 25 for row in layers for neuron in row)
    if not endings or not all(isinstance(n.activation, str) for row in layers for n in row):
        since, dropouts = next_serial(), [x for x in sensitive if isinstance(x, Dropout)]
        with keeping_graph(), np.errstate(all="ignore"), _at_row(dropouts, 0.0):
            outputs = outputs_of(model, as_lists(inputs[0]))
        endings, work = [output.op for output in outputs], work_of(outputs, since)
        read = graph.topological_order(outputs, since=since)
        strays |= {node for node in read if graph.serial(node) < since}.difference(parameters)
    _refuse_untrainable(model, strays)
    if not parameters:
        raise ValueError("the model has no parameters; give it Values as attributes")
    _require_logits(kind, endings)
    objective = Objective(model, kind, parameters, len(endings), work, sensitive)
    return objective, Dataset(inputs, as_targets(targets, "ys", kind, len(endings)))


def names_for(model: Module, xs: Any, ys: Any) -> tuple[Names | None, Names | None]:
    """The order of the inputs and of the targets: the one that the model knows, or else theirs."""
    targets = column_names(ys) or ()
    return (
        model.input_names or column_names(xs),
        model.output_names or (targets if len(targets) > 1 else None),
    )


def examples_for(
    model: Module,
    xs: Any,
    ys: Any,
    *,
    names: tuple[Names | None, Names | None] | None = None,
    called: tuple[str, str] = ("xs", "ys"),
    keep_values: bool = False,
) -> tuple[Table, Table]:
    """Inputs and their targets, row for row, with their columns in the order of `names`."""
    _require_module(model)
    require_paired(xs, ys, called)
    input_names, output_names = names or names_for(model, xs, ys)
    inputs = inputs_for(model, xs, called[0], names=input_names, keep_values=keep_values)
    if len(column_names(ys) or ()) > 1:
        ys = in_order(ys, output_names, called[1], "output_names")
    targets = as_table(ys, called[1], keep_values=keep_values)
    if len(inputs) != len(targets):
        raise ValueError(
            f"{called[0]} has {len(inputs)} rows but {called[1]} has {len(targets)}; "
            "they need one row each for every example"
        )
    return inputs, targets


def inputs_for(
    model: Module, xs: Any, name: str, *, names: Names | None = None, keep_values: bool = False
) -> Table:
    _require_module(model)
    xs = in_order(xs, names or model.input_names or column_names(xs), name)
    inputs = as_rows(xs, name, keep_values=keep_values)
    if not (layers := layers_of(model)):
        return inputs
    if inputs.ndim > 2:
        raise ValueError(
            f"{type(model).__name__} takes flat rows, but each row of {name} has shape "
            f"{inputs.shape[1:]}; pass np.reshape(xs, (len(xs), -1)), or write a Module of your own"
        )
    if (width := len(layers[0][0].w)) != inputs.shape[1]:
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


def _require_module(model: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"the model must be a Module, such as an MLP, not a {type(model).__name__}")


def _require_logits(kind: Loss, endings: Sequence[str | None]) -> None:
    if kind.targets in ("probability", "class") and "sigmoid" in endings:
        raise ValueError(
            f'loss="{kind.name}" takes logits, but the model\'s output is already a sigmoid; '
            'use output="linear", or loss="mse"'
        )


def _refuse_untrainable(model: Module, strays: set[Value]) -> None:
    """Of the Values that a call reads but training would not move, none may look like a weight."""
    strays = {value for value in strays if next(holdings.sources(value), None) is not None}
    if strays:  # What is in the state but not in parameters() was frozen on purpose.
        state = (value for part in model._state().values() for value in structure.flatten(part)[1])
        strays -= {value for value in state if not value.inputs}
    for path, value in holdings.paths_to(strays, model, Module) if strays else ():
        if value.inputs:
            raise holdings.computed_too_early(path)
        raise ValueError(
            f"the attribute {path!r} holds a Value where parameters() does not look, so it would "
            "never be trained; keep it in a list, a dict or a Module, or if it is fixed, as a float"
        )
