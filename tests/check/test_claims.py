"""`grad=`: any function, with the gradient that is claimed for it."""

import math
import random
import re
from collections import namedtuple

import numpy as np
import pytest
from scipy import integrate, optimize, sparse, special

from autograd_mini import check
from tests import faults

single = np.float32


def newton(a, tolerance):
    root = a
    for _ in range(100):
        if abs(root * root - a) <= tolerance:
            return root
        root = (root + a / root) / 2
    pytest.fail("a step crossed 0, from where this solver would never return")


def descent(a, tolerance):
    x = 0.0
    while abs(slope := x - math.sin(a)) > tolerance:
        x -= 0.2 * slope
    return x


def bisection(a):
    return optimize.bisect(lambda x: math.sinh(x) - a, -9, 9, xtol=1e-5)


def decay(k):
    return integrate.solve_ivp(lambda _, y: -k * y, (0, 2), [1.0]).y[0, -1]


NOISY = {
    "float32": (lambda x: np.sin(single(x)), lambda x: np.cos(single(x))),
    "float32 inside": (lambda x: float(np.exp(single(x))) / 3 + x, lambda x: math.exp(x) / 3 + 1),
    "float16": (lambda x: np.exp(np.float16(x)), math.exp),
    "a float32 gradient": (math.log, lambda x: 1 / single(x)),
    "six digits": (lambda x: round(math.atan(x), 6), lambda x: 1 / (1 + x * x)),
    "Newton": (lambda a: newton(a, 1e-3), lambda a: 0.5 / math.sqrt(a)),
    "descent": (lambda a: descent(a, 1e-4), math.cos),
    "bisection": (bisection, lambda a: 1 / math.hypot(1, a)),
}


@pytest.mark.parametrize(("f", "grad"), NOISY.values(), ids=NOISY)
def test_noise_is_never_called_a_fault_and_does_not_hide_a_gross_one(f, grad):
    generator = random.Random(0)
    for x in [1.0, *(generator.uniform(0.2, 1.2) for _ in range(5))]:
        assert check.check_grad(f, [x], grad=grad).verdict in ("ok", "inconclusive")
    assert check.check_grad(f, [x], grad=lambda x: -grad(x)).verdict == "wrong"


def test_an_adaptive_ode_solver_is_not_called_wrong():
    report = check.check_grad(decay, [2.2], grad=lambda k: -2 * math.exp(-2 * k))
    [row] = report.rows
    assert abs(row.backward / row.reference - 1) > 1e-4  # As computed, it has another slope.
    assert report.verdict == "inconclusive"


CASES = {
    "right": (math.sin, math.cos, 1, "ok"),
    "steps that raise": (math.log, lambda x: 1 / x, 1e-9, "ok"),
    "steps that turn complex": (lambda x: x**0.5, lambda x: 0.5 / x**0.5, 1e-7, "ok"),
    "steps that assert": (lambda x: x * x if x <= 1 else [][0], lambda x: 2 * x, 1 - 1e-7, "ok"),
    "flat by design": (lambda x: max(x, 0), lambda x: 0, -1, "ok"),
    "stairs by design": (math.floor, lambda x: 0, 1e6 + 0.5, "ok"),
    "a minimum": (math.cos, lambda x: -math.sin(x), 0, "ok"),
    "a kink": (abs, np.sign, 0, "kink"),
    "a jump": (math.floor, lambda x: 0, 2, "kink"),
    "outside the domain": (math.log, lambda x: 1 / x, -1, "undefined"),
    "an infinite slope": (math.sqrt, lambda x: 0.5 / math.sqrt(x), 0, "undefined"),
    "rounded flat": (lambda x: math.log(1 + math.exp(x)), special.expit, -600, "inconclusive"),
    "teeth finer than floats": (lambda x: x % 1e-12, lambda x: 1, 1e7, "inconclusive"),
    "waves finer than float32": (lambda x: np.sin(single(x)), math.cos, 1.7e9, "inconclusive"),
    "0.01% off": (math.sin, lambda x: 1.0001 * math.cos(x), 1, "wrong"),
    "wrong beside a jump": (lambda x: x % 3, lambda x: 1.0001, 2.9, "wrong"),
    "wrong in a far tail": (math.exp, lambda x: 2 * math.exp(x), -100, "wrong"),
    "a slope on a flat part": (lambda x: max(x, 0), lambda x: 1, -1, "wrong"),
    "float32 with no gradient": (lambda x: np.sin(single(x)), lambda x: 0, 1, "wrong"),
    "a float32 term left out": (lambda x: float(np.sin(single(x))) + x, lambda x: 1, 1, "wrong"),
}


@pytest.mark.parametrize(("f", "grad", "x", "verdict"), CASES.values(), ids=CASES)
def test_verdict(f, grad, x, verdict):
    report = check.check_grad(f, [x], grad=grad)
    assert (report.verdict, report.op) == (verdict, None)


@pytest.mark.parametrize("op", faults.RULES[::3], ids=lambda op: op.name)
def test_every_planted_fault_is_caught_and_no_right_rule_is_blamed(op):
    def verdict(point):
        return check.check_grad(
            lambda x: op.value(*x.tolist()),
            [point],
            grad=lambda x: faults.slopes(op, op.partials, x.tolist()),
        ).verdict

    generator = random.Random(0)
    points = faults.ordinary_points(op, generator, 8)
    assert "wrong" not in {verdict(faults.wide_point(op, generator)) for _ in range(4)}
    for fault in faults.FAULTS:
        if faults.changes_anything(op, fault, points):
            with faults.planted(op, fault):
                assert any(verdict(point) == "wrong" for point in points), fault


X = np.array([0.3, -1.2, 0.8, 2.0])
PATTERNS = {
    "∂/∂x[1]: the sign is flipped": lambda d: d * [1, -1, 1, 1],
    "∂/∂x[3]: it is off by a constant factor, 0.5 times": lambda d: d / 2,
    "∂/∂x[2]: it is off by a constant factor, 3 times": lambda d: d * [1, 1, 3, 1],
    "∂/∂x[0]: it is off by a constant term, +2": lambda d: d + np.array([2, 0, 0, 0]),
    "∂/∂x[0], ∂/∂x[2]: the two are swapped": lambda d: d[[2, 1, 0, 3]],
    "∂/∂x[3]: it gives 0": lambda d: d * [1, 1, 1, 0],
    "shifted by one place": lambda d: np.roll(d, 1),
    "∂/∂x[0]: it is not finite": lambda d: d * [np.nan, 1, 1, 1],
    "grad is at fault in ∂/∂x[1].": lambda d: d + np.array([0, np.sin(d[0]), 0, 0]),
}


@pytest.mark.parametrize("words", PATTERNS)
def test_the_partial_at_fault_and_its_pattern_are_named(words):
    report = check.check_grad(
        optimize.rosen, [X], grad=lambda x: PATTERNS[words](optimize.rosen_der(x))
    )
    assert words in report.explanation


def polar(r, angle):
    return r * math.cos(angle), r * math.sin(angle)


def polar_jacobian(r, angle):
    return np.array(
        [[math.cos(angle), -r * math.sin(angle)], [math.sin(angle), r * math.cos(angle)]]
    )


def test_several_outputs_are_checked_against_a_jacobian():
    report = check.check_grad(polar, [2, 0.5], grad=polar_jacobian)
    assert (report.verdict, report.rows[1].name) == ("ok", "∂f[0]/∂angle")
    assert check.check_grad(polar, [2, 0.5], grad=lambda *x: tuple(polar_jacobian(*x).T))
    assert "transposed" in str(
        check.check_grad(polar, [2, 0.5], grad=lambda *x: polar_jacobian(*x).T)
    )
    assert check.check_grad(
        optimize.rosen_der, [X], grad=lambda x: sparse.csr_array(optimize.rosen_hess(x))
    )


def test_an_elementwise_function_may_claim_only_its_diagonal():
    assert check.check_grad(np.sin, [X], grad=np.cos)
    report = check.check_grad(lambda x: np.cumsum(x), [X], grad=np.ones_like)
    assert "∂f[1]/∂x[0]" in report.explanation


def test_arguments_may_be_any_structure_and_f_may_write_to_them():
    Pair = namedtuple("Pair", "scale shift")

    def f(weights, pair):
        weights["w"] *= pair.scale
        return weights["w"].sum() + weights["b"] * pair.shift

    def grad(weights, pair):
        by_weights = {"b": pair.shift, "w": np.full((2, 2), pair.scale)}
        return by_weights, (weights["w"].sum(), weights["b"])

    report = check.check_grad(f, [{"w": X.reshape(2, 2), "b": 3}, Pair(2, 5)], grad=grad)
    assert report.verdict == "ok"
    assert [row.name for row in report.rows[3:6]] == [
        "∂/∂weights['w'][1, 1]",
        "∂/∂weights['b']",
        "∂/∂pair.scale",
    ]


@pytest.mark.parametrize(
    ("f", "options", "words"),
    [
        (
            np.sum,
            {"grad": lambda x: x[1:]},
            "must return array of shape (4,), but returned array of shape (3,)",
        ),
        (np.sum, {"grad": lambda x: None}, "but returned None"),
        (lambda x: x[:2], {"grad": lambda x: np.eye(4, 2)}, "shape (2, 4)"),
        (lambda x: None, {"grad": np.ones_like}, "f returned None"),
        (lambda x: "1", {"grad": np.ones_like}, "f must return a number"),
        (np.sum, {"grad": X}, "grad must be a function"),
        (np.sum, {"grad": np.ones_like, "order": 2}, "grad=hessian"),
    ],
)
def test_a_claim_of_the_wrong_form_is_explained(f, options, words):
    with pytest.raises((TypeError, ValueError), match=re.escape(words)):
        check.check_grad(lambda x: f(x), [X], **options)


def test_what_f_raises_at_the_point_is_shown():
    assert "f raised ValueError" in str(check.check_grad(math.log, [-1], grad=lambda x: 1 / x))


def test_assert_grad_shrinks_a_claim_and_gives_a_line_that_reproduces():
    def cube(x):
        return np.sum(abs(x) ** 3)

    def slopes(x):
        return 3 * x * x

    with pytest.raises(AssertionError, match=r"at fault in ∂/∂x\[0\]") as failure:
        check.assert_grad(cube, [(-5, 5)], grad=slopes)
    line = str(failure.value).partition("To reproduce: ")[2]
    assert eval(line, {"check": check, "cube": cube, "slopes": slopes}).verdict == "wrong"


def test_assert_grad_passes_single_precision_but_not_pure_noise():
    def f(x):
        return single(100) + np.sin(single(x))

    check.assert_grad(f, (-1, 1), grad=math.cos)
    with pytest.raises(AssertionError, match="too few points"):
        check.assert_grad(lambda x: single(1e9) + f(x), (-1, 1), grad=math.cos)
