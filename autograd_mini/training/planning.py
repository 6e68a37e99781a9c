"""From a model, a loss and an optimiser to the stages and graphs that `jit` compiles.

Every slope in them is the engine's, taken by tracing.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

from autograd_mini.engine import Value, table
from autograd_mini.engine.backward import topological_order
from autograd_mini.engine.sweeps import derivatives
from autograd_mini.engine.tracing import TraceError
from autograd_mini.engine.transforms import grad, value_and_grad
from autograd_mini.engine.value import lift, next_serial
from autograd_mini.jit import graph
from autograd_mini.jit.graph import Graph
from autograd_mini.jit.loops import Network, Update
from autograd_mini.jit.scores import OutputScore, Pooling, RowScore, Score
from autograd_mini.jit.stages import Dense, Stage, Traced
from autograd_mini.jit.tiles import Block, Source
from autograd_mini.nn import Module
from autograd_mini.nn.activations import NAMED, Activation
from autograd_mini.nn.losses import Loss
from autograd_mini.nn.module import are_same
from autograd_mini.nn.network import is_regular, layers_of
from autograd_mini.nn.optimizers import Optimizer
from autograd_mini.training.job import penalty
from autograd_mini.training.objective import outputs_of

MAX_TRACED_LAYERS = 200


class Planner:
    """Lays out one model. `weights` is its parameters, then any other Value that a trace reads."""

    def __init__(self, model: Module, width: int, *, learning: bool) -> None:
        self.weights = list(dict.fromkeys(model.parameters()))
        self.learning = learning
        self.stages: list[Stage] = []
        self._numbers = count()
        self.inputs = self._block(width)
        self.outputs = self._stack(model) or self._traced(model)

    def network(self) -> Network:
        return Network(self.inputs, tuple(self.stages), self.outputs, len(self.weights))

    def score(self, loss: Loss, width: int) -> Score:
        targets = self._block(width)
        if loss.per_output:
            return OutputScore(self.outputs, targets, *_output_score(loss))
        scores, closed_over = _row_score(loss, self.outputs.width, width)
        return RowScore(self.outputs, targets, scores, tuple(self._positions(closed_over)))

    def _block(self, width: int) -> Block:
        return Block(next(self._numbers), width)

    @cached_property
    def _position(self) -> dict[Value, int]:
        return {weight: i for i, weight in enumerate(self.weights)}

    def _positions(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if value.inputs and self.learning:
                raise TraceError(
                    f"cannot compile a read of {value!r}, which was computed before training and "
                    "so would pass no gradient on; compute it in __call__"
                )
            if self._position.setdefault(value, len(self.weights)) == len(self.weights):
                self.weights.append(value)
        return [self._position[value] for value in values]

    def _stack(self, model: Module) -> Block | None:
        """The library's own layers need no trace, so their code is the same at every width."""
        layers = layers_of(model)
        if not layers or not is_regular(layers, self.weights):
            return None
        stages, block, offset = [], self.inputs, 0
        for neurons in layers:
            activation = neurons[0].activation
            values = pullback = None
            if activation != "linear":
                traced = _named_activation if isinstance(activation, str) else _activation
                if (graphs := traced(activation, self.learning)) is None:
                    return None
                values, pullback = graphs
            keeps_slopes = values is not None and len(values.outputs) == 2
            target = Block(next(self._numbers), len(neurons), "values", pullback, keeps_slopes)
            stages.append(Dense(block, target, offset, offset > 0, values))
            offset += len(neurons) * (block.width + 1)
            block = target
        self.stages += stages
        return block

    def _traced(self, model: Module) -> Block:
        """Trace one row. Each layer found in it becomes a loop; the rest is straight-line code."""
        xs, since = graph.placeholders(self.inputs.width), next_serial()
        with graph.recording(xs):
            outputs = outputs_of(model, list(xs))
        layers = self._layers_in(outputs, since)
        if len(layers) > MAX_TRACED_LAYERS:
            raise TraceError(
                f"the model applies {len(layers)} layers to a row, and the limit for compiling is "
                f"{MAX_TRACED_LAYERS}; pass compile=False"
            )
        known: dict[Value, Source] = {x: (self.inputs, i) for i, x in enumerate(xs)}
        for offset, sums in layers:
            reads = sums[0].inputs[len(sums[0].inputs) // 2 : -1]
            is_first = are_same(reads, xs)
            source = self.inputs if is_first else self._straight(reads, known, since)
            target = self._block(len(sums))
            self.stages.append(Dense(source, target, offset, not is_first, is_shared=True))
            known |= {node: (target, i) for i, node in enumerate(sums)}
        return self._straight(outputs, known, since)

    def _layers_in(self, outputs: list[Value], since: int) -> list[tuple[int, list[Value]]]:
        """Runs of neurons that share their inputs, and whose parameters lie one after another."""
        layers: list[tuple[int, list[Value]]] = []
        expected = None
        for node in topological_order(outputs, lambda node: node._serial > since):
            width, has_bias = divmod(len(node.inputs), 2)
            if node._operation is not table.dot or not has_bias or node._serial <= since:
                continue
            own = [self._position.get(p) for p in (*node.inputs[:width], node.inputs[-1])]
            if own[0] is None or own != list(range(own[0], own[0] + width + 1)):
                continue
            reads = list(map(id, node.inputs[width:-1]))
            if expected != (own[0], reads):
                layers.append((own[0], []))
            layers[-1][1].append(node)
            expected = own[0] + width + 1, reads
        return layers

    def _straight(self, results: Sequence[Value], known: dict[Value, Source], since: int) -> Block:
        """A stage that computes these results from the data, earlier layers and weights."""
        ancestors = topological_order(results, lambda x: x._serial > since and x not in known)
        reads = [x for x in ancestors if x in known]
        values, others = graph.simplify(reads, results, since)
        sources = (*[known[x] for x in reads], *[(None, i) for i in self._positions(others)])
        reads += others
        learned = [
            i for i in values.inputs_used() if self.learning and sources[i][0] != self.inputs
        ]
        pullback = None
        if learned:
            adjoints = graph.placeholders(len(results))
            with graph.recording():
                [row] = derivatives([table.dot(*adjoints, *results)], reads, symbolic=True)
            slopes = [row.get(i, 0.0) for i in learned]
            pullback, _ = graph.simplify([*reads, *adjoints], slopes, since)
        target, learns = self._block(len(results)), tuple(sources[i] for i in learned)
        self.stages.append(Traced(sources, target, values, pullback, learns))
        return target


def _activation(activation: Activation, learning: bool) -> tuple[Graph, Graph | None] | None:
    """Its forward graph and its pullback, or None if it reads other Values."""
    function: Callable[..., Any] = NAMED[activation] if isinstance(activation, str) else activation
    [x, adjoint], since = graph.placeholders(2), next_serial()
    with graph.recording([x]):
        value = lift(function(x))
    forward, closed_over = graph.simplify([x], [value], since)
    if closed_over:
        return None
    if not learning:
        return forward, None
    with graph.recording([x]):
        [pulled] = derivatives([adjoint * value], [x], symbolic=True)
        [sloped] = derivatives([value], [x], symbolic=True)
    # If the value alone tells the slope, as it does for relu, nothing more need be stored.
    pullback, also_reads = graph.simplify([value, adjoint], [pulled.get(0, 0.0)], since)
    if 0 in pulled and not also_reads and pullback.is_short():
        return forward, pullback
    with_slope, _ = graph.simplify([x], [value, sloped.get(0, 0.0)], since)
    return with_slope, graph.trace(lambda slope, adjoint: [slope * adjoint], 2)[0]


# The library's own functions never change, so one trace serves every fit.
_named_activation = lru_cache(_activation)


@lru_cache
def _output_score(loss: Loss) -> tuple[Graph, Pooling | None]:
    score, _ = graph.trace(value_and_grad(loss.score), 2)
    if loss.pooled is None:
        return score, None
    peak, _ = graph.trace(lambda a, b: [table.maximum(a, b)], 2)
    return score, Pooling(peak, *[graph.trace(value_and_grad(f), 1)[0] for f in loss.pooled])


def _row_score(loss: Loss, outputs: int, targets: int) -> tuple[Graph, list[Value]]:
    inputs = graph.placeholders(outputs + targets)
    since = next_serial()
    with graph.recording(inputs):
        score = loss.of_row(inputs[:outputs], inputs[outputs:])
        _, closed_over = graph.simplify(inputs, [score], since)
        learned = [*inputs[:outputs], *closed_over]
        [row] = derivatives([score], learned, symbolic=True)
    slopes = [lift(row.get(i, 0.0)) for i in range(len(learned))]
    return graph.simplify([*inputs, *closed_over], [score, *slopes], since)[0], closed_over


@lru_cache
def update_for(kind: type[Optimizer], settings: int, remembers: int, is_detailed: bool) -> Update:
    rates, _ = graph.trace(kind.rates, 1 + settings)
    shared = len(rates.outputs)

    def rule(*inputs: Value) -> Sequence[Any]:
        scale, total, l2, is_trained, w, *memory = inputs[shared:]
        gradient = total * scale
        if not is_detailed:
            return kind.update(inputs[:shared], w, gradient, *memory)
        gradient += grad(lambda w: penalty(l2, [w]))(w)
        new = kind.update(inputs[:shared], w, gradient, *memory)
        pairs = zip(new, (w, *memory), strict=True)
        return [*[table.where(is_trained, *pair) for pair in pairs], gradient]

    return Update(rates, graph.trace(rule, shared + 5 + remembers)[0], remembers, is_detailed)
