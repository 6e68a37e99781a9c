"""`check_grad` and `check_model`."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autograd_mini.check.blame import Cause, blame
from autograd_mini.check.claims import Claim
from autograd_mini.check.differences import Estimate
from autograd_mini.check.directions import Survey
from autograd_mini.check.judging import SHARP, Line, Outcome, judge
from autograd_mini.check.patterns import Fault, explain
from autograd_mini.check.point import Point, indexed, point_for
from autograd_mini.check.report import Report, Row
from autograd_mini.check.subject import Subject
from autograd_mini.engine import Value, graph, structure, table
from autograd_mini.engine.evaluation import keeping_graph
from autograd_mini.engine.structure import Shape
from autograd_mini.engine.value import lift
from autograd_mini.nn import Module
from autograd_mini.nn.arguments import whole
from autograd_mini.training.objective import objective_for

_AGREEMENT = 1e-9
# What narrowing down may cost: so many values of a function, or edges of its graphs.
_CALLS, _EDGES, _LEAST_CALLS = 10_000, 3_000_000, 400


def check_grad(
    f: Callable[..., Any], point: Any, order: int = 1, *, grad: Callable[..., Any] | None = None
) -> Report:
    """Compare the derivatives of f(*point), up to this order, with ones from f's values alone.

    With `grad`, f is any code on floats or arrays, and grad(*point) its gradient or Jacobian.
    """
    order = whole("order", order)
    refuse_another_engine(f, *point if isinstance(point, list | tuple) else [point])
    with np.errstate(all="ignore"):  # Some steps leave the domain, as they may.
        if grad is None:
            at = point_for(f, point)
            try:
                found = _other_value(f, at, subject := _subject(f, at))
            except Exception:
                refuse_another_engine(_result_on_floats(f, at))
                raise
            return _check_graph(subject, at.names, order) if found is None else found
        if not callable(grad):
            raise TypeError(
                f"grad must be a function of f's arguments, not a {type(grad).__name__}"
            )
        if order > 1:
            raise ValueError(
                "grad= claims first derivatives only; check a Hessian as the Jacobian of the "
                "gradient, with check_grad(gradient, point, grad=hessian)"
            )
        return _check_claim(Claim(f, grad, point_for(f, point)))


def refuse_another_engine(*given: object) -> None:
    for x in given:
        kind = x if isinstance(x, type) else type(x)
        if hasattr(kind, "backward") and not issubclass(kind, Value) and not hasattr(x, "shape"):
            raise TypeError(
                f"this checks functions of ag.Value, but met a {kind.__name__} of your own; to "
                f"examine your engine, call check.check_engine({kind.__name__})"
            )


def _result_on_floats(f: Callable[..., Any], at: Point) -> object:
    with suppress(Exception):
        return f(*at.arguments(lambda part, shape: structure.assemble(shape, [*at.numbers[part]])))
    return None


def check_model(
    model: Module, xs: Any, ys: Any, loss: str | Callable[[Any, Any], Any] = "mse"
) -> Report:
    """Check the gradient of a loss by every parameter, and leave the model as it was."""
    objective, data = objective_for(model, xs, ys, loss)

    def build() -> Value:
        total = table.total(*objective.totals(data, np.arange(len(data))))
        return lift(total / objective.divisor(len(data)))

    names = [str(p.label or f"parameter {i}") for i, p in enumerate(objective.parameters)]
    with np.errstate(all="ignore"):
        return _as_a_whole(_check_graph(Subject(objective.parameters, build), names, 1))


def _as_a_whole(report: Report) -> Report:
    """Weights descend together, so a slope that rounding hides is measured against the others."""
    if report.verdict != "inconclusive":
        return report
    typical = math.hypot(*(row.backward for row in report.rows)) / math.sqrt(len(report.rows))
    faint = [row for row in report.rows if row.verdict != "ok"]
    for row in faint:
        is_sharp = row.error < SHARP * typical
        if not is_sharp or Estimate(row.reference, row.error).contradicts(row.backward):
            return report
    return Report(
        tuple(replace(row, verdict="ok") for row in report.rows),
        explanation=f"Rounding blurs {len(faint):,} of the slopes, as behind saturated neurons. "
        f"They agree to {SHARP:g} of a typical slope, not of their own size.",
    )


def _subject(f: Callable[..., Any], point: Point) -> Subject:
    leaves = list(map(Value, point.numbers))

    def block(part: slice, shape: Shape) -> Any:
        own = [graph.mark(leaf, varies=True, is_numpy=bool(shape)) for leaf in leaves[part]]
        array = structure.assemble(shape, own)
        return +array if shape else array  # One node, which f's steps need not pack anew.

    def build() -> Value:
        with keeping_graph():
            shape, results = structure.flatten(f(*point.arguments(block)))
        if shape:
            raise TypeError(
                f"the function must return one number, not shape {shape}; "
                "check one element at a time, or their ag.sum"
            )
        return lift(results[0])

    return Subject(leaves, build)


def _other_value(f: Callable[..., Any], point: Point, subject: Subject) -> Report | None:
    """A report if f computes something else on Values than on floats, as by testing their type."""

    def on_floats() -> float:
        return lift(structure.flatten(f(*point.floats(point.numbers)))[1][0]).data

    ours = subject.root.data
    try:
        theirs = on_floats()
        error = _AGREEMENT * abs(theirs) + 1024 * subject.noise
        if (
            ours == theirs
            or abs(ours - theirs) <= error
            or math.isnan(ours) > math.isfinite(theirs)
        ):
            return None
        if on_floats() != theirs:  # It is random, which the check of the slopes will say.
            return None
    except Exception:  # It needs Values, or floats raise where Values give a NaN.
        return None
    explanation = (
        "The function gives another value on Values than on floats, so this is not its gradient. "
        "Does it test a type, as with isinstance(x, float), or let pandas pick numeric columns?"
    )
    return Report((Row("value", ours, theirs, error, "wrong"),), None, explanation)


def _check_graph(original: Subject, names: list[str], order: int) -> Report:
    causes: list[Cause] = []

    def decide(subject: Subject, index: int, line: Line) -> Outcome:
        """A mismatch is "wrong" only once it has a cause."""
        # An operation that fails on its own settles it, and spares the search for noise.
        found = judge(line, thorough=False)
        if found.verdict == "kink" and line.is_opaque:
            found = judge(line)
        if found.verdict != "wrong":
            return found
        cause = causes[-1] if causes and causes[-1].verdict == "wrong" else None
        cause = cause or blame(subject, original, subject.leaves[index], found.reference.step)
        if line.is_opaque and not cause.op and (found := judge(line)).verdict != "wrong":
            return found
        causes.append(cause)
        return Outcome(cause.verdict, found.reference)

    rows = []
    edges = sum(len(node.inputs) for node in original.adjoint)
    survey = Survey(max(_LEAST_CALLS, min(_CALLS, _EDGES / (edges + 1))), enough_faults=1)
    for subject, earlier in _subjects(original, names, order):
        outcomes = survey.of(subject.partials(), partial(decide, subject))
        power = {0: "", 1: "²", 2: "³"}.get(len(earlier), f"^{len(earlier) + 1}")
        for leaf, name, outcome in zip(subject.leaves, names, outcomes, strict=True):
            title = f"∂{power}/∂{'∂'.join([*earlier, name])}"
            rows.append(_row(title, subject.adjoint.get(leaf, 0.0), outcome))
    explanations = [cause.explanation for cause in causes if cause.explanation][-1:]
    return Report(tuple(rows), causes[-1].op if causes else None, _joined(explanations, survey))


def _subjects(
    original: Subject, names: list[str], order: int
) -> Iterator[tuple[Subject, list[str]]]:
    """The function, then its derivatives: each order is checked against the one below."""
    level: list[tuple[Subject, list[str]]] = [(original, [])]
    yield from level
    for _ in range(order - 1):
        level = [(s.derivative(i), [*by, name]) for s, by in level for i, name in enumerate(names)]
        yield from level


def _check_claim(claim: Claim) -> Report:
    survey = Survey(_CALLS, enough_faults=4)  # So many show a pattern.
    outcomes = [survey.of(partials) for partials in claim.partials()]
    by_rows = zip(*outcomes, strict=True) if claim.is_by_columns else outcomes
    outputs = indexed("f", claim.shape) if claim.shape else [""]
    rows, faults = [], []
    for i, (output, claims, found) in enumerate(
        zip(outputs, claim.jacobian.tolist(), by_rows, strict=True)
    ):
        for j, (name, claimed, outcome) in enumerate(
            zip(claim.point.names, claims, found, strict=True)
        ):
            rows.append(row := _row(f"∂{output}/∂{name}", claimed, outcome))
            if row.verdict == "wrong":
                faults.append(Fault(row.name, i, j, claimed, outcome.reference))
    explanations = [f"{error}." for error in claim.errors] + (
        [explain(claim, faults)] if faults else []
    )
    return Report(tuple(rows), None, _joined(explanations, survey), "grad")


def _row(name: str, claimed: float, outcome: Outcome) -> Row:
    return Row(name, claimed, outcome.reference.slope, outcome.reference.error, outcome.verdict)


def _joined(explanations: list[str], survey: Survey) -> str:
    if count := survey.left_in_groups:
        explanations = [
            *explanations,
            f"{count:,} partials were checked only in groups, which did not pass.",
        ]
    return " ".join(explanations)
