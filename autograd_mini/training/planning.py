"""From a model, a loss and an optimiser to the stages and graphs that `jit` compiles.

Every slope in them is the engine's, taken by tracing.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

from autograd_mini.engine import Value, table
from autograd_mini.engine.backward import topological_order
from autograd_mini.engine.sweeps import derivatives
from autograd_mini.engine.transforms import grad, value_and_grad
from autograd_mini.engine.value import lift
from autograd_mini.jit import graph
from autograd_mini.jit.graph import Graph
from autograd_mini.jit.loops import Network, Update
from autograd_mini.jit.stages import Block, Dense, Score, Source, Stage, Traced
from autograd_mini.nn import Module
from autograd_mini.nn.activations import NAMED, Activation
from autograd_mini.nn.losses import LOSSES, Loss
from autograd_mini.nn.network import layers_of
from autograd_mini.nn.optimizers import Optimizer
from autograd_mini.training.job import penalty
from autograd_mini.training.objective import outputs_of


class Planner:
    """Lays out one model. `weights` is its parameters, then any other Value that a trace reads."""

    def __init__(self, parameters: Iterable[Value], *, learning: bool) -> None:
        self.weights = list(parameters)
        self.learning = learning
        self.stages: list[Stage] = []
        self._numbers = count()

    def network(self, model: Module, width: int) -> tuple[Block, Block]:
        """Plan the stages; return the blocks of the inputs and of the outputs."""
        inputs = self._block(width)
        outputs = self._stack(model, inputs)
        if outputs is None:
            self.stages.clear()
            outputs = self._traced(model, inputs)
        return inputs, outputs

    def finished(self, inputs: Block, outputs: Block) -> Network:
        return Network(inputs, tuple(self.stages), outputs, len(self.weights))

    def score(self, loss: Loss, outputs: Block, width: int) -> Score:
        sizes = (1, 1) if loss.per_output else (outputs.width, width)
        traced = _library_score if loss in LOSSES.values() else _score
        scores, closed_over = traced(loss, *sizes)
        extra = tuple(self._positions(closed_over))
        return Score(outputs, self._block(width), scores, loss.per_output, extra)

    def _block(self, width: int) -> Block:
        return Block(next(self._numbers), width)

    def _positions(self, values: Sequence[Value]) -> list[int]:
        if not values:
            return []
        position = {weight: i for i, weight in enumerate(self.weights)}
        positions = [position.setdefault(value, len(position)) for value in values]
        self.weights = list(position)
        return positions

    def _stack(self, model: Module, block: Block) -> Block | None:
        """The library's own layers need no trace, so their code is the same at every width."""
        layers, offset = layers_of(model) or [], 0
        held = [p for neurons in layers for neuron in neurons for p in (*neuron.w, neuron.b)]
        if not layers or not are_same(held, self.weights):  # Some weights are shared, or added.
            return None
        for neurons in layers:
            activation = neurons[0].activation
            if any(n.activation != activation or len(n.w) != block.width for n in neurons):
                return None
            values = None
            if activation != "linear":
                traced = _named_activation if isinstance(activation, str) else _activation
                values, closed_over = traced(activation, self.learning)
                if closed_over:
                    return None
            target = Block(next(self._numbers), len(neurons), is_activated=values is not None)
            self.stages.append(Dense(block, target, offset, offset > 0, values))
            offset += len(neurons) * (block.width + 1)
            block = target
        return block

    def _traced(self, model: Module, inputs: Block) -> Block:
        """Trace one row. Each layer found in it becomes a loop; the rest is straight-line code."""
        xs = graph.placeholders(inputs.width)
        since = Value(0.0)._serial
        with graph.recording():
            outputs = outputs_of(model, list(xs))
        known: dict[Value, Source] = {x: (inputs, i) for i, x in enumerate(xs)}
        for offset, sums in self._layers_in(outputs, since):
            width = len(sums[0]._inputs) // 2
            source = self._straight(sums[0]._inputs[width:-1], known, since)
            target = self._block(len(sums))
            self.stages.append(Dense(source, target, offset, source != inputs, is_shared=True))
            known |= {node: (target, i) for i, node in enumerate(sums)}
        return self._straight(outputs, known, since, may_reuse=False)

    def _layers_in(self, outputs: list[Value], since: int) -> list[tuple[int, list[Value]]]:
        """Runs of neurons that share their inputs, and whose parameters lie one after another."""
        position = {weight: i for i, weight in enumerate(self.weights)}
        layers: list[tuple[int, list[Value]]] = []
        expected = None
        for node in topological_order(outputs, lambda node: node._serial > since):
            width, has_bias = divmod(len(node._inputs), 2)
            if node._operation is not table.dot or not has_bias or node._serial <= since:
                continue
            own = [position.get(p) for p in (*node._inputs[:width], node._inputs[-1])]
            if own[0] is None or own != list(range(own[0], own[0] + width + 1)):
                continue
            reads = list(map(id, node._inputs[width:-1]))
            if expected != (own[0], reads):
                layers.append((own[0], []))
            layers[-1][1].append(node)
            expected = own[0] + width + 1, reads
        return layers

    def _straight(
        self,
        results: Sequence[Value],
        known: dict[Value, Source],
        since: int,
        may_reuse: bool = True,
    ) -> Block:
        """A stage that computes these results from the data, earlier layers and weights."""
        first = next(iter(known.values()))[0]
        data = [(first, i) for i in range(first.width)] if first else []
        if first and may_reuse and [known.get(result) for result in results] == data:
            return first
        values, others = graph.simplify(list(known), results, since)
        reads = [*known, *others]
        sources = (*known.values(), *[(None, i) for i in self._positions(others)])
        learned = [i for i in values.inputs_used() if sources[i][0] != first] * self.learning
        pullback = None
        if learned:
            adjoints = graph.placeholders(len(results))
            with graph.recording():
                weighted = table.dot(*adjoints, *results)
                [row] = derivatives([weighted], reads, symbolic=True)
            slopes = [row.get(i, 0.0) for i in learned]
            pullback, _ = graph.simplify([*reads, *adjoints], slopes, since)
        target = self._block(len(results))
        self.stages.append(
            Traced(sources, target, values, pullback, tuple(sources[i] for i in learned))
        )
        return target


def are_same(these: Sequence[Value], those: Sequence[Value]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _activation(activation: Activation, learning: bool) -> tuple[Graph, list[Value]]:
    function: Callable[..., Any] = NAMED[activation] if isinstance(activation, str) else activation
    return graph.trace(value_and_grad(function) if learning else lambda x: [function(x)], 1)


def _score(loss: Loss, outputs: int, targets: int) -> tuple[Graph, list[Value]]:
    inputs = graph.placeholders(outputs + targets)
    since = Value(0.0)._serial
    with graph.recording():
        score = loss.of_row(inputs[:outputs], inputs[outputs:])
        _, closed_over = graph.simplify(inputs, [score], since)
        learned = [*inputs[:outputs], *closed_over]
        [row] = derivatives([score], learned, symbolic=True)
    slopes = [lift(row.get(i, 0.0)) for i in range(len(learned))]
    return graph.simplify([*inputs, *closed_over], [score, *slopes], since)[0], closed_over


# The library's own functions never change, so one trace serves every fit.
_named_activation = lru_cache(_activation)
_library_score = lru_cache(_score)


@lru_cache
def update_for(kind: type[Optimizer], settings: int, remembers: int, flagged: bool) -> Update:
    """With `flagged`, each weight also has its own l2, and a flag for whether it is trained."""
    rates, _ = graph.trace(kind.rates, 1 + settings)

    def rule(*inputs: Value) -> Sequence[Any]:
        shared, (scale, gradient, *rest) = (
            inputs[: len(rates.outputs)],
            inputs[len(rates.outputs) :],
        )
        old, flags = rest[: 1 + remembers], rest[1 + remembers :]
        gradient = gradient * scale
        if not flagged:
            return kind.update(shared, old[0], gradient, *old[1:])
        l2, is_trained = flags
        gradient += grad(lambda w: penalty(l2, [w]))(old[0])
        new = kind.update(shared, old[0], gradient, *old[1:])
        return [table.where(is_trained, *pair) for pair in zip(new, old, strict=True)]

    arity = len(rates.outputs) + 3 + remembers + 2 * flagged
    return Update(rates, graph.trace(rule, arity)[0], remembers, 2 * flagged)
