"""A model as columns of neurons, with the weights between them and their responses."""

import warnings
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from autograd_mini.arrays.scalars import without_arrays
from autograd_mini.engine import Value, graph
from autograd_mini.engine.plain import plain
from autograd_mini.engine.tracing import NotCompiledWarning
from autograd_mini.nn import Module
from autograd_mini.training.data import Table, as_given, shaped
from autograd_mini.training.objective import outputs_of
from autograd_mini.viz.anatomy import Unit, reads, units_in

_TALLEST, _WIDEST = 16, 8
Place = tuple[int, int]
"""A neuron's layer, where the inputs are layer 0, and its position in it."""


class Wiring:
    """Its functions are compiled once, and follow the model's weights from frame to frame."""

    def __init__(self, model: Module, row: Table) -> None:
        from autograd_mini.jit.compiled import compile  # Other pictures need not wait for it.

        self.model, self.row = model, row
        try:
            _fired(model, row.shape, [Value(x + 0.37) for x in row.flat])
            self.is_continuous = True
            """Whether the model takes any number as an input, and not only tokens or indices."""
        except (TypeError, LookupError):
            self.is_continuous = False
        layers = _fired(model, row.shape, self._inputs())
        self.sizes = [row.size, *map(len, layers)]
        self.activations = ["input", *(units[0].activation for units in layers)]
        depth = len(self.sizes)
        shown = range(depth) if depth <= _WIDEST else [*range(_WIDEST - 2), depth - 2, depth - 1]
        self.places = [(i, j) for i in shown for j in range(min(_TALLEST, self.sizes[i]))]
        self.wires = list(self.weights())
        nodes = graph.topological_order(unit.members[-1] for units in layers for unit in units)
        self.work = sum(8 + len(node.inputs) for node in nodes if node.inputs)
        """What a row costs the eager engine, in multiply-adds."""
        self.outputs = partial(over, compile(partial(_outputs, model, row.shape)))
        self.neurons = partial(over, compile(partial(_neurons, model, row.shape, self.sizes)))
        """For each row: every neuron's output, and then every neuron's slope."""
        for _ in range(3):
            self.neurons(np.tile(row.ravel(), (4, 1)))
        self.is_slow = not self.neurons.args[0].stats.native

    def _inputs(self) -> list[Any]:
        return list(map(Value, self.row.flat)) if self.is_continuous else as_given(self.row.flat)

    def weights(self) -> dict[tuple[Place, Place], float]:
        """For each wire, how its neuron's weighted sum changes with what comes down it."""
        layers = _fired(self.model, self.row.shape, inputs := self._inputs())
        if [*map(len, layers)] != self.sizes[1:]:  # It has taken a branch with other neurons.
            return {}
        ends = [inputs, *[[unit.members[-1] for unit in units] for units in layers]]
        starts = {ends[i][j]: (i, j) for i, j in self.places if i or self.is_continuous}
        stops = {x for column in ends[1:] for x in column}
        return {
            (starts[source], (i, j)): slope
            for i, j in self.places
            for source, slope in (reads(layers[i - 1][j], stops).items() if i else ())
            if source in starts
        }


def over(compiled: Any, *tables: Table) -> Table:
    with warnings.catch_warnings(action="ignore", category=NotCompiledWarning):
        return np.reshape(compiled.map(*tables), (len(tables[0]), -1))


def _outputs(model: Module, shape: tuple[int, ...], numbers: Any) -> Any:
    return plain(outputs_of(model, shaped(numbers, shape)))


def _fired(model: Module, shape: tuple[int, ...], numbers: Any) -> list[list[Unit]]:
    outputs = without_arrays(outputs_of(model, shaped(numbers, shape)))
    layers: defaultdict[int, list[Unit]] = defaultdict(list)
    for unit in units_in(graph.topological_order(outputs), outputs):
        layers[unit.layer].append(unit)
    return [layers[number] for number in sorted(layers)]


def _neurons(model: Module, shape: tuple[int, ...], sizes: list[int], numbers: Any) -> Any:
    layers = _fired(model, shape, numbers)
    if [*map(len, layers)] != sizes[1:]:
        return [np.nan] * 2 * sum(sizes[1:])
    units = [unit for column in layers for unit in column]
    return plain([unit.members[-1] for unit in units] + [unit.slope() for unit in units])
