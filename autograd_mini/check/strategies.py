"""Hypothesis strategies for numbers, Values, expression graphs and small networks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from hypothesis import strategies as st

from autograd_mini.engine import Value, functions, table
from autograd_mini.engine.coercion import as_float
from autograd_mini.engine.op import OPS
from autograd_mini.nn import MLP
from autograd_mini.nn.activations import NAMED

_UNDIFFERENTIATED = (*table.CONDITIONS, table.identity, table.detach)
OP_NAMES = tuple(
    name for name, op in OPS.items() if op.domain != () and op not in _UNDIFFERENTIATED
)
_GOLDEN = (5**0.5 - 1) / 2


def numbers(low: float = -5, high: float = 5) -> st.SearchStrategy[float]:
    """Floats in a range: Hypothesis's awkward ones, and ones spread evenly."""
    low, high = as_float(low), as_float(high)
    if not low <= high:
        raise ValueError(f"a range is (low, high), but ({low}, {high}) is not in order")
    awkward = st.floats(low, high, allow_infinity=False)
    if high - low == inf:
        return awkward
    # Multiples of the golden ratio cover the range evenly, however the integers are drawn.
    spread = st.integers(0, 2**20).map(lambda n: min(high, low + (high - low) * (n * _GOLDEN % 1)))
    return awkward | spread


def values(low: float = -5, high: float = 5) -> st.SearchStrategy[Value]:
    """Fresh leaves."""
    return numbers(low, high).map(Value)


@dataclass(frozen=True, repr=False)
class Expression:
    """A function of `arity` numbers or Values.

    Each step is (an op's name, *operands). An operand is a float, or the index of an argument or,
    counting on from those, of an earlier step. The last step is the result.
    """

    arity: int
    steps: tuple[tuple[Any, ...], ...]

    def __call__(self, *xs: Any) -> Any:
        return self.evaluate(_ENGINE, xs)

    def evaluate(self, ops: Mapping[str, Callable[..., Any]], xs: Sequence[Any]) -> Any:
        """With your own function for each op's name, such as mpmath's."""
        if len(xs) != self.arity:
            raise TypeError(
                f"the expression takes {self.arity} argument(s) but was given {len(xs)}"
            )
        results = list(xs)
        for name, *operands in self.steps:
            results.append(ops[name](*[results[x] if isinstance(x, int) else x for x in operands]))
        return results[-1]

    def __repr__(self) -> str:
        names, lines = [f"x{i + 1}" for i in range(self.arity)], []
        for number, (name, *operands) in enumerate(self.steps, 1):
            texts = [names[x] if isinstance(x, int) else repr(x) for x in operands]
            names.append(f"v{number}")
            lines.append(f"v{number} = {name}({', '.join(texts)})")
        return f"<{'; '.join(lines)}>"


_ENGINE = {name: functions.Function(op, name) for name, op in OPS.items()}


@st.composite
def expressions(
    draw: st.DrawFn, arity: int = 2, max_ops: int = 8, ops: Sequence[str] = OP_NAMES
) -> Expression:
    """Random graphs. Each step reads the one before, and may share any earlier one."""
    if unknown := set(ops) - set(OPS):
        raise ValueError(f"unknown ops {sorted(unknown)}; choose from {', '.join(OP_NAMES)}")
    steps = []
    for known in range(arity, arity + draw(st.integers(1, max_ops))):
        op = OPS[draw(st.sampled_from(ops))]
        count = draw(st.integers(2, 4)) if op.domain is None else len(op.domain)
        earlier = st.integers(0, known - 1)
        others = st.one_of(earlier, earlier, st.sampled_from([1.0, 2.0, 0.5, -1.0, 3.0, 0.0]))
        operands = [known - 1, *[draw(others) for _ in range(count - 1)]]
        steps.append((op.name, *draw(st.permutations(operands))))
    return Expression(arity, tuple(steps))


@st.composite
def networks(
    draw: st.DrawFn,
    nin: int = 2,
    nout: int = 1,
    max_width: int = 4,
    max_hidden_layers: int = 2,
    activations: Sequence[str] = tuple(NAMED),
) -> MLP:
    """Small MLPs with a linear output, and random weights and biases."""
    hidden = draw(st.lists(st.integers(1, max_width), max_size=max_hidden_layers))
    model = MLP(
        nin, [*hidden, nout], draw(st.sampled_from(activations)), seed=draw(st.integers(0, 2**32))
    )
    for layer in model.layers:
        for neuron in layer.neurons:
            neuron.b.data = draw(numbers(-1, 1))
    return model
