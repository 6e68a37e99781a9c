"""An optimiser's step as a `Rule`, which the native loop applies without asking Python."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NoReturn

from autograd_mini.engine import Value, graph, table, tracing
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit.batches import MAX_SETTINGS, Rule
from autograd_mini.jit.llvm.symbols import is_a_formula
from autograd_mini.jit.watch import Watch
from autograd_mini.nn import SGD, Adam, Optimizer


def has_a_rule(optimizer: object) -> bool:
    """Whether its step is one formula, whose settings nothing but a callback can change."""
    if not isinstance(optimizer, Optimizer):
        return False
    methods = [
        getattr(getattr(optimizer, name), "__func__", None) for name in ("step", "zero_grad")
    ]
    if methods != [Optimizer.step, Optimizer.zero_grad]:
        return False
    if type(optimizer) in (SGD, Adam):
        return True
    watch = Watch(optimizer.settings, [optimizer.rates, optimizer.update])
    watch.begin()
    is_formula = not watch.unrepeatable and _is_a_formula(optimizer) and not watch.change()
    watch.restore()
    return is_formula


def rule_of(optimizer: Optimizer, *, is_detailed: bool) -> tuple[Rule, Callable[[], bool]]:
    """The rule, and a test of whether all that it reads is still as it was."""
    parts = optimizer.rates, optimizer.update, len(optimizer.settings()), len(optimizer.memory)
    if type(optimizer) in (SGD, Adam):
        return _our_rule(*parts, is_detailed), lambda: True
    return _rule(*parts, is_detailed), Watch(optimizer.update, [optimizer.rates]).holds


class _Reads:
    """It stands in for a recording, to learn which Values' `.data` some code reads."""

    def __init__(self) -> None:
        self.values: set[Value] = set()

    def read_data(self, value: Value) -> Any:
        self.values.add(value)
        return graph.number(value)

    def __getattr__(self, name: str) -> NoReturn:
        raise TraceError("it does more than arithmetic")


def _is_a_formula(optimizer: Optimizer) -> bool:
    """Its settings may not depend on a weight or on the count of steps, nor its rule on any
    Value."""
    numbers = 2 + len(optimizer.memory)
    reads: Any = _Reads()
    token = tracing.current.set(reads)
    try:
        settings = optimizer.settings()
        reads.values -= set(optimizer._setting_leaves())
        _step(optimizer, len(settings), 1.0, *settings, *[1.0] * numbers)
    except Exception:  # If it is the rule's own, the first real step raises it again.
        return False
    finally:
        tracing.current.reset(token)
    is_simple = not reads.values and len(settings) < MAX_SETTINGS
    step = partial(_step, optimizer, len(settings))
    return is_simple and is_a_formula(step, 1 + len(settings) + numbers, numbers - 1)


def _step(optimizer: Optimizer, settings: int, *numbers: Any) -> Sequence[Any]:
    return optimizer.update(optimizer.rates(*numbers[: 1 + settings]), *numbers[1 + settings :])


def _rule(
    rates: Callable[..., Sequence[Any]],
    update: Callable[..., Sequence[Any]],
    settings: int,
    remembers: int,
    is_detailed: bool,
) -> Rule:
    """The detailed rule keeps each Value's gradient. It also has its l2, whether it is trained, and
    what is added to it at each step if it is not: 1 for a dropout's clock."""

    def shared(step: Any, rows: Any, terms_per_row: Any, *settings: Any) -> Sequence[Any]:
        return 1.0 / table.maximum(rows * terms_per_row, 1.0), *rates(step, *settings)

    def simple(shared: Sequence[Any], total: Any, w: Any, *memory: Any) -> Sequence[Any]:
        return update(shared[1:], w, total * shared[0], *memory)

    def detailed(shared: Sequence[Any], total: Any, *numbers: Any) -> Any:
        l2, is_trained, tick, w, *memory, _ = numbers
        gradient = total * shared[0] + l2 * sum(table.dot.partials(w, w, None))
        pairs = zip(update(shared[1:], w, gradient, *memory), (w + tick, *memory), strict=True)
        return [*[table.where(is_trained, *pair) for pair in pairs], gradient]

    each: Any = detailed if is_detailed else simple
    return Rule(shared, each, 1 + settings, 3 * is_detailed, 1 + remembers + is_detailed)


_our_rule = cache(_rule)  # Equal rules share their machine code.
