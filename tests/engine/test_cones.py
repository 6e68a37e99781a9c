"""Smooth functions of abs, hypot and norm, at the point where those are not smooth."""

import math

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.engine import careful


def norm(xs):
    return careful.norm(*xs)


# Each is F(r), with F″(0).
SMOOTH = {
    "a power": (lambda r: r**2, 2),
    "a product": (lambda r: 0.5 * r * r, 1),
    "a Gaussian kernel": (lambda r: ag.exp(-((r / 2) ** 2)), -0.5),
    "a Matérn kernel": (lambda r: (1 + 3 * r) * ag.exp(-3 * r), -9),
    "a cosine": (ag.cos, -1),
    "Huber's loss": (lambda r: ag.where(r < 1, r * r / 2, r - 0.5), 1),
    "a power of 2.5": (lambda r: r**2.5, 0),
    "a cube": (lambda r: r**3, 0),
}
CONES = {
    "abs": (lambda x: abs(x[0]), 1),
    "hypot": (lambda x: ag.hypot(*x), 2),
    "norm": (norm, 3),
    "one behind another": (lambda x: ag.hypot(2 * ag.hypot(x[0] / 2, abs(x[1]) / 2), x[2]), 3),
}


@pytest.mark.parametrize(("f", "curvature"), SMOOTH.values(), ids=SMOOTH)
@pytest.mark.parametrize(("cone", "size"), CONES.values(), ids=CONES)
def test_a_smooth_function_of_a_cone_has_its_hessian_at_the_tip(f, curvature, cone, size):
    assert ag.grad(lambda x: f(cone(x)))(np.zeros(size)).tolist() == [0] * size
    hessian = ag.hessian(lambda x: f(cone(x)))(np.zeros(size))
    np.testing.assert_allclose(hessian, curvature * np.eye(size), rtol=1e-15)


def test_two_nodes_for_one_length_are_one_tip():
    def f(x):
        return norm([x[0] - 1, x[1] - 2]) * norm([x[0] - 1, x[1] - 2])

    assert ag.hessian(f)([1, 2]).tolist() == [[2, 0], [0, 2]]


def test_unlike_tips_stay_apart():
    hessian = ag.hessian(lambda x: abs(x[0]) ** 2 + 3 * abs(x[0] - x[1]) ** 2)([0, 0])
    assert hessian.tolist() == [[8, -6], [-6, 6]]


def test_the_stable_form_of_softplus_has_its_curvature_at_zero():
    def softplus(x):
        return ag.maximum(x, 0) + ag.log1p(ag.exp(-abs(x)))

    assert (ag.grad(softplus)(0), ag.hessian(softplus)(0)) == (0.5, 0.25)


@pytest.mark.parametrize("order", range(1, 6))
def test_every_order_is_right_at_the_tip(order):
    def f(x):  # (1 + x)·cos x
        return (1 + x) * ag.cos(abs(x))

    for _ in range(order):
        f = ag.grad(f)
    assert f(0) == pytest.approx([1, -1, -3, 1, 5][order - 1], rel=1e-14)


def test_a_mixed_fourth_derivative_is_right_at_the_tip():
    def f(x, y):
        return ag.hypot(x, y) ** 4

    assert ag.grad(ag.grad(ag.grad(ag.grad(f, 0), 0), 1), 1)(0, 0) == pytest.approx(8)


def test_a_forward_sweep_and_a_backward_pass_see_the_curvature_too():
    second = ag.jacobian(ag.jacobian(lambda x: [abs(x) ** 2, ag.cos(abs(x))]))(0)
    assert second.tolist() == [2, -1]
    w = ag.Value(0)
    ag.grad(lambda x: abs(x + w) ** 2)(0).backward()
    assert w.grad == 2


def test_a_true_kink_keeps_its_slope_of_zero_and_an_infinite_curvature_is_not_hidden():
    assert (ag.grad(abs)(0), ag.hessian(abs)(0)) == (0, 0)
    assert ag.grad(lambda x: abs(x) ** 1.5)(ag.Value(0)).data == 0
    assert math.isnan(ag.hessian(lambda x: abs(x) ** 1.5)(0))
