"""Faults to plant in the op table, for the tests and for the checker's benchmark."""

from contextlib import contextmanager

from autograd_mini.check.strategies import OP_NAMES
from autograd_mini.engine.functions import Function
from autograd_mini.engine.op import OPS

FAULTS = {
    "sign flipped": lambda rule: lambda *seen: [-p for p in rule(*seen)],
    "0.01% off": lambda rule: lambda *seen: [1.0001 * p for p in rule(*seen)],
    "a term dropped": lambda rule: lambda *seen: [*rule(*seen)[:-1], 0.0],
    # For one input, this takes the input for the output and the other way round.
    "arguments swapped": lambda rule: lambda a, b, *rest: rule(b, a, *rest),
    "wrong below zero": lambda rule: (
        lambda *seen: [p if seen[0] >= 0 else 2 * p for p in rule(*seen)]
    ),
    "wrong above zero": lambda rule: (
        lambda *seen: [p if seen[0] <= 0 else 2 * p for p in rule(*seen)]
    ),
}
RULES = [OPS[name] for name in OP_NAMES]


def domain_of(op):
    return op.domain or ((-float("inf"), float("inf")),) * 3


def ordinary_points(op, random, count):
    ranges = [(max(low, -3), min(high, 3)) for low, high in domain_of(op)]
    points = [[random.uniform(*each) for each in ranges] for _ in range(count)]
    if (
        op.name == "where"
    ):  # Its condition is a number here, so only an exact 0 takes the other branch.
        for point in points[::2]:
            point[0] = 0.0
    return points


def wide_point(op, random):
    """Magnitudes from 1e-12 to 1e12, inside the op's domain."""
    point = []
    for low, high in domain_of(op):
        while not low < (x := random.choice([-1, 1]) * 10 ** random.uniform(-12, 12)) < high:
            pass
        point.append(x)
    if op.name == "floordiv" and op.kink(*point) == 0:  # Its steps are finer than floats here.
        return wide_point(op, random)
    return point


def as_function(op):
    return Function(op, op.name)


def slopes(op, rule, point):
    seen = *point, op.value(*point)
    taken = op.taken(*seen) if op.taken else [True] * len(point)
    return [p if is_taken else 0.0 for p, is_taken in zip(rule(*seen), taken, strict=True)]


def changes_anything(op, fault, points):
    """False where a fault is none, as is a flipped sign on the slope of step."""
    broken = FAULTS[fault](op.partials)
    return any(slopes(op, broken, point) != slopes(op, op.partials, point) for point in points)


@contextmanager
def planted(op, fault):
    rule = op.partials
    object.__setattr__(op, "partials", FAULTS[fault](rule))
    try:
        yield
    finally:
        object.__setattr__(op, "partials", rule)
