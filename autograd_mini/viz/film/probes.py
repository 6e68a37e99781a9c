"""A model's outputs, and its neurons' responses, all over the line or the plane of its inputs."""

import warnings
from typing import Any

import numpy as np

from autograd_mini.engine.plain import plain
from autograd_mini.engine.tracing import NotCompiledWarning
from autograd_mini.nn import Module
from autograd_mini.nn.network import layers_of
from autograd_mini.training.data import Table
from autograd_mini.training.objective import outputs_of
from autograd_mini.viz.film.wiring import Place, Wiring

# Points along each axis, by the number of inputs: natively, and in Python.
_OUTPUT_SIDES = {1: (120, 60), 2: (40, 20)}
_NEURON_SIDES = {1: (24, 12), 2: (14, 7)}


class Probes:
    """Compiled once, these follow the model's weights from frame to frame."""

    def __init__(self, wiring: Wiring, ranges: list[tuple[float, float]]) -> None:
        from autograd_mini.jit.compiled import compile  # Other pictures need not wait for it.

        self.wiring, self.ranges = wiring, ranges
        model, places, inputs = wiring.model, wiring.places, len(ranges)
        self._outputs = compile(lambda row: plain(outputs_of(model, [*row])))
        self._neurons = None
        if [len(neurons) for neurons in layers_of(model) or ()] == wiring.sizes[1:]:
            self._neurons = compile(lambda row: plain(_layer_by_layer(model, places, [*row])))
        for _ in range(3):
            _over(self._outputs, self._grid(_NEURON_SIDES[inputs][1]))
        is_slow = not self._outputs.stats.native
        self._output_grid = self._grid(_OUTPUT_SIDES[inputs][is_slow])
        is_found_slowly = is_slow or self._neurons is None
        self._neuron_grid = self._grid(_NEURON_SIDES[inputs][is_found_slowly])
        self.eager_rows = is_slow * len(self._output_grid)
        """What a frame costs in Python. To find a row's neurons takes about three calls' time."""
        self.eager_rows += 3 * is_found_slowly * len(self._neuron_grid)

    def outputs(self) -> Table:
        """A row for each output, and a column for each point."""
        return _over(self._outputs, self._output_grid)

    def neurons(self) -> Table:
        """A row for each of the wiring's places, and a column for each point."""
        if self._neurons is None:
            return np.array([self.wiring.responses(point) for point in self._neuron_grid]).T
        return _over(self._neurons, self._neuron_grid)

    def _grid(self, side: int) -> Table:
        axes = np.meshgrid(*(np.linspace(low, high, side) for low, high in self.ranges))
        return np.column_stack([axis.ravel() for axis in axes])


def _over(compiled: Any, points: Table) -> Table:
    with warnings.catch_warnings(action="ignore", category=NotCompiledWarning):
        return np.reshape(compiled.map(points), (len(points), -1)).T


def _layer_by_layer(model: Module, places: list[Place], row: list[Any]) -> list[Any]:
    columns = [row]
    for layer in getattr(model, "layers", [model]):
        columns.append(outputs_of(layer, columns[-1]))
    return [columns[i][j] for i, j in places]
