"""`check_grad` and `check_model`."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd_mini.check.blame import Cause, blame
from autograd_mini.check.judging import FINEST, compare
from autograd_mini.check.report import Report, Row
from autograd_mini.check.subject import Subject
from autograd_mini.engine import Value, structure, table
from autograd_mini.engine.transforms import keeping_graph
from autograd_mini.engine.value import lift
from autograd_mini.nn import Module
from autograd_mini.nn.arguments import whole
from autograd_mini.training.objective import objective_for

_MODEL_GOAL = 1e-7  # A model has many slopes, and each further digit costs evaluations of them all.


def check_grad(f: Callable[..., Any], point: Any, order: int = 1) -> Report:
    """Compare the derivatives of f(*point), up to this order, with ones from f's values alone."""
    order = whole("order", order)
    given = list(point) if np.iterable(point) else [point]
    leaves: list[Value] = []
    names, parts = [], []
    for name, argument in zip(_argument_names(f, len(given)), given, strict=True):
        shape, numbers = structure.flatten(argument)
        own = [Value(lift(number).data) for number in numbers]
        names += [f"{name}{list(index) or ''}" for index in np.ndindex(shape)]
        parts.append((shape, own))
        leaves += own
    if not leaves:
        raise ValueError("the point is empty; give a number for each of f's arguments")

    def build() -> Value:
        # Some steps leave the domain, as they may.
        with keeping_graph(), np.errstate(all="ignore"):
            shape, results = structure.flatten(f(*[structure.assemble(*part) for part in parts]))
        if shape:
            raise TypeError(
                f"the function must return one number, not shape {shape}; "
                "check one element at a time, or their ag.sum"
            )
        return lift(results[0])

    return _check(Subject(leaves, build), names, order, FINEST)


def check_model(
    model: Module, xs: Any, ys: Any, loss: str | Callable[[Any, Any], Any] = "mse"
) -> Report:
    """Check the gradient of a loss by every parameter, and leave the model as it was."""
    objective, data = objective_for(model, xs, ys, loss)

    def build() -> Value:
        total = table.total(*objective.totals(data, np.arange(len(data))))
        return lift(total / objective.divisor(len(data)))

    names = [str(p.label or f"parameter {i}") for i, p in enumerate(objective.parameters)]
    return _check(Subject(objective.parameters, build), names, 1, _MODEL_GOAL)


def _check(original: Subject, names: list[str], order: int, goal: float) -> Report:
    rows, explanation = [], ""
    fault: Cause | None = None
    for subject, earlier in _subjects(original, names, order):
        for leaf, name in zip(subject.leaves, names, strict=True):
            verdict, reference = compare(subject, leaf, goal)
            claimed = subject.adjoint.get(leaf, 0.0)
            if verdict == "wrong":
                cause = fault or blame(subject, original, leaf, reference.step)
                verdict, fault = cause.verdict, cause if cause.verdict == "wrong" else None
                explanation = cause.explanation or explanation
            power = {0: "", 1: "²", 2: "³"}.get(len(earlier), f"^{len(earlier) + 1}")
            title = f"∂{power}/∂{'∂'.join([*earlier, name])}"
            rows.append(Row(title, claimed, reference.slope, reference.error, verdict))
    return Report(tuple(rows), fault.op if fault else None, explanation)


def _subjects(
    original: Subject, names: list[str], order: int
) -> Iterator[tuple[Subject, list[str]]]:
    """The function, then its derivatives: each order is checked against the one below."""
    level: list[tuple[Subject, list[str]]] = [(original, [])]
    yield from level
    for _ in range(order - 1):
        level = [(s.derivative(i), [*by, name]) for s, by in level for i, name in enumerate(names)]
        yield from level


def _argument_names(f: Callable[..., Any], count: int) -> list[str]:
    if not callable(f):
        raise TypeError(f"check_grad takes a function, not a {type(f).__name__}")
    numbered = [f"x{i + 1}" for i in range(count)] if count > 1 else ["x"] * count
    try:
        bound = inspect.signature(f).bind(*numbered)
    except ValueError:  # Some built-in functions have no signature.
        return numbered
    except TypeError as error:
        raise TypeError(
            f"f is called as f(*point), and the point has {count} argument(s): {error}. "
            "If f takes one array, pass [array]"
        ) from None
    names = {position: name for name, position in bound.arguments.items() if position in numbered}
    return [names.get(position, position) for position in numbered]
