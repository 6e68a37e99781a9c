"""A model as columns of neurons, with the weights between them."""

from collections import defaultdict

import numpy as np

from autograd_mini.engine import Value, graph
from autograd_mini.nn import Module
from autograd_mini.training.data import Table
from autograd_mini.training.objective import outputs_of
from autograd_mini.viz.anatomy import Unit, reads, units_behind

_TALLEST, _WIDEST = 16, 8
Place = tuple[int, int]
"""A neuron's layer, where the inputs are layer 0, and its position in it."""


class Wiring:
    def __init__(self, model: Module, row: Table) -> None:
        self.model, self.row = model, row
        self.is_continuous = True
        """Whether the model takes any number as an input, and not only tokens or indices."""
        try:
            inputs, layers = self._fire(row)
        except (TypeError, LookupError):  # It made an int or a key of a Value.
            self.is_continuous = False
            inputs, layers = self._fire(row)
        self.sizes = [len(inputs), *map(len, layers)]
        self.activations = ["input", *(units[0].activation for units in layers)]
        depth = len(self.sizes)
        shown = range(depth) if depth <= _WIDEST else [*range(_WIDEST - 2), depth - 2, depth - 1]
        self.places = [(i, j) for i in shown for j in range(min(_TALLEST, self.sizes[i]))]
        self.wires = list(self.weights())
        nodes = graph.topological_order(unit.output for units in layers for unit in units)
        self.work = sum(8 + len(node.inputs) for node in nodes if node.inputs)
        """What a row costs the eager engine, in multiply-adds."""

    def _fire(self, row: Table) -> tuple[list[Value], list[list[Unit]]]:
        inputs = [Value(x) for x in row.flat]
        given = inputs if self.is_continuous else row.flat
        shaped = np.fromiter(given, object).reshape(row.shape).tolist()
        layers: defaultdict[int, list[Unit]] = defaultdict(list)
        for unit in units_behind(outputs_of(self.model, shaped)):
            layers[unit.layer].append(unit)
        return inputs, [layers[number] for number in sorted(layers)]

    def _at(self, inputs: list[Value], layers: list[list[Unit]]) -> dict[Place, Unit] | None:
        """The neurons that are shown; None if the model took another branch, with others."""
        if [len(inputs), *map(len, layers)] != self.sizes:
            return None
        return {(i, j): layers[i - 1][j] for i, j in self.places if i}

    def weights(self) -> dict[tuple[Place, Place], float]:
        """For each wire, how its neuron's weighted sum changes with what comes down it."""
        inputs, layers = self._fire(self.row)
        units = self._at(inputs, layers) or {}
        starts = {units[p].output if p[0] else inputs[p[1]]: p for p in self.places if units}
        stops = {unit.output for column in layers for unit in column}
        return {
            (starts[source], place): slope
            for place, unit in units.items()
            for source, slope in reads(unit, stops).items()
            if source in starts
        }

    def responses(self, row: Table) -> list[float]:
        """The output at each place."""
        units = self._at(*self._fire(row))
        return [
            row[j] if i == 0 else units[i, j].output.data if units else np.nan
            for i, j in self.places
        ]
