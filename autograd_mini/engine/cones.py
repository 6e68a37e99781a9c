"""Higher derivatives through the tip of a cone: r = abs(x), hypot(x, y) or norm(xs) where r is 0.

The slope of r there is taken as 0, so the chain rule sees no curvature in r², cos(r) or any other
F(r) that is smooth. But away from the tip the gradient is F′(r)/r · ∇(½Σxᵢ²), and l'Hôpital's rule
takes that to the tip as F″(r) · ∇(½Σxᵢ²). This term is 0, and its derivatives are what was missing.
"""

from collections.abc import Callable, Iterator, Sequence
from math import factorial, inf
from typing import Any

from autograd_mini.engine import calls, careful, table
from autograd_mini.engine.backward import topological_order
from autograd_mini.engine.fields import VARIES
from autograd_mini.engine.op import TWO, Op
from autograd_mini.engine.sweeps import Row
from autograd_mini.engine.value import Value, lift, record

# (outputs, inputs) -> for each output, {position of an input: the derivative, as a graph}
Sweep = Callable[[Sequence[Value], Sequence[Value]], list[Row]]
# The nodes that compute one and the same r.
Tip = list[Value]

CONES = (table.absolute, table.hypot, careful.norm)


def through_tips(sweep: Sweep, outputs: Sequence[Value], inputs: Sequence[Value]) -> list[Row]:
    """What sweep(outputs, inputs) gives, with the term that each tip adds."""
    tips = _tips(outputs, inputs)
    if not tips:
        return sweep(outputs, inputs)
    # One tip may lie behind another, so the squares need the same term. The earlier come first.
    results = [*_squares(tips), *outputs]
    for i, k, curvature in list(_curvatures(sweep, results, tips)):
        results[i] = _with_term(results[i], results[k], curvature)
    return sweep(results[len(tips) :], inputs)


def _with_term(result: Value, square: Value, curvature: Any) -> Value:
    """A node whose gradient is ∇result + curvature · ∇square. Only one sweep ever sees it."""
    op = Op("tip", lambda result, square: result, lambda *seen: (1.0, curvature), TWO)
    return record(op, (result, square))


def _squares(tips: list[Tip]) -> list[Value]:
    return [0.5 * table.dot(*r.inputs, *r.inputs) for r, *_ in tips]


def _tips(outputs: Sequence[Value], inputs: Sequence[Value]) -> list[Tip]:
    if not inputs:
        return []
    since = min(x._serial for x in inputs)
    order = topological_order(outputs, since=since)
    cones = [x for x in order if x._operation in CONES and x._serial > since and x._flags & VARIES]
    found = [r for r in cones if r == 0]
    # norm(x - a) * norm(x - a) has two nodes for one r. Equal formulas get equal numbers.
    numbers: dict[Value, int] = {}
    known: dict[object, int] = {}
    for x in topological_order(found, since=since):
        formula: object = id(x)
        op = x._operation
        if op.name == table.constant.name:
            formula = (x._number.shape, x._number.tobytes()) if op.has_arrays else (x._number,)
        elif x.inputs and x._serial > since:
            formula = op.formula() if op.has_arrays else op, *map(numbers.get, x.inputs)
        numbers[x] = known.setdefault(formula, len(known))
    tips: dict[int, Tip] = {}
    for r in found:
        tips.setdefault(numbers[r], []).append(r)
    return list(tips.values())


def _curvatures(
    sweep: Sweep, results: Sequence[Value], tips: list[Tip]
) -> Iterator[tuple[int, int, Any]]:
    """(i, k, F′(r)/r), where F is result i as a function of tip k, in the order of the results."""
    owners = [k for k, tip in enumerate(tips) for _ in tip]
    nodes = [r for tip in tips for r in tip]

    def by_tip(functions: Sequence[Any]) -> Iterator[Row]:
        for row in sweep(list(map(lift, functions)), nodes):
            sums: Row = {}
            for j, slope in row.items():
                sums[owners[j]] = sums.get(owners[j], 0.0) + slope
            yield sums

    slopes = {(i, k): slope for i, row in enumerate(by_tip(results)) for k, slope in row.items()}
    ratios: dict[tuple[int, int], Any] = {}
    # F′(r)/r = F″ − r·F‴/2! + r²·F⁗/3! − …, of which up to third order only the first term shows.
    remaining = calls.highest_order(results) - 1
    for n in range(remaining if remaining > 2 else 1):
        rows = zip(slopes, by_tip(list(slopes.values())), strict=True)
        slopes = {(i, k): row[k] for (i, k), row in rows if k in row}
        for (i, k), slope in slopes.items():
            term = slope * (-tips[k][0]) ** n / factorial(n + 1) if n else slope
            ratios[i, k] = ratios.get((i, k), 0.0) + term
    for (i, k), ratio in ratios.items():
        # Neither may spoil the rest with 0 × ∞: r^1.5 has an infinite F″, and r^2.5 an infinite F‴.
        if (abs(ratio) < inf) & ((ratio != 0) | (remaining > 1)):
            yield i, k, ratio
