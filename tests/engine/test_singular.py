"""Ties, infinities and tails, where the plain form of a rule goes wrong."""

import math
from math import inf, nan

import numpy as np
import pytest
from mpmath import mp

import autograd_mini as ag
from autograd_mini.engine import careful


def norm(xs):
    return careful.norm(*xs)


def test_clip_between_equal_bounds_does_not_follow_x():
    assert [ag.grad(lambda x: ag.clip(x, 2, 2))(x) for x in (1, 2, 3)] == [0, 0, 0]
    assert [ag.grad(lambda a, x=x: ag.clip(x, a, a))(2) for x in (1, 2, 3)] == [1, 1, 1]
    assert ag.grad(lambda x: ag.sum(ag.clip(x, 2, [2, 3])))([2, 2]).tolist() == [0, 0.5]
    assert math.isnan(ag.clip(ag.Value(nan), 2, 2).data)


@pytest.mark.parametrize("combine", [ag.logsumexp, lambda xs: ag.logaddexp(*xs)])
def test_an_impossible_path_adds_nothing_to_a_sum_of_logarithms(combine):
    def f(t):
        return combine([combine([t - inf, -inf]), 3 * t])

    assert (*ag.value_and_grad(f)(1), ag.hessian(f)(1)) == (3, 3, 0)
    assert ag.grad(combine)([inf, 0]).tolist() == [1, 0]
    # The truth is 1, so 0 would be a wrong number.
    assert math.isnan(ag.grad(lambda x: combine([ag.log(x), 0]))(0))


CURVATURES = {
    "logsumexp": (lambda t: ag.logsumexp([t, 0]), lambda t: mp.log1p(mp.exp(t)), [40, -40, 300]),
    "logaddexp": (lambda t: ag.logaddexp(t, 0), lambda t: mp.log1p(mp.exp(t)), [40, -40, 300]),
    "sigmoid": (ag.sigmoid, lambda t: 1 / (1 + mp.exp(-t)), [1e-9, -1e-30, 0.3, 40]),
    "tanh": (ag.tanh, mp.tanh, [1e-9, 0.6, -40]),
    "hypot": (lambda t: ag.hypot(1, t), lambda t: mp.hypot(1, t), [1e9, -1e5, 20]),
    "norm": (lambda t: norm([1, t, 2]), lambda t: mp.sqrt(5 + t * t), [1e9, -1e5]),
}


@pytest.mark.parametrize(("f", "exact", "points"), CURVATURES.values(), ids=CURVATURES)
def test_a_small_second_derivative_keeps_its_digits(f, exact, points):
    with mp.workdps(200):
        truths = [float(mp.diff(exact, t, 2)) for t in points]
    assert list(map(ag.hessian(f), points)) == pytest.approx(truths, rel=1e-14, abs=0)


@pytest.mark.parametrize("f", [ag.step, ag.sign, ag.floor, ag.ceil])
def test_a_step_does_not_hide_a_nan(f):
    assert math.isnan(f(nan))


def test_no_slope_gets_through_a_whole_number():
    assert ag.grad(lambda x: x ** ag.floor(x))(-1.5) == pytest.approx(-2 * (-1.5) ** -3)


def test_norm_neither_overflows_nor_underflows():
    for scale in 1e-200, 1, 1e200:
        length, gradient = ag.value_and_grad(norm)([3 * scale, 4 * scale])
        assert [length / scale, *gradient] == pytest.approx([5, 0.6, 0.8], rel=1e-15)
    assert norm([]) == 0


def test_a_reduction_refuses_a_dict():
    with pytest.raises(TypeError, match=r"pass its \.values\(\)"):
        ag.sum({1: ag.Value(10)})


def test_a_reduction_leaves_out_what_is_masked():
    data = np.ma.masked_equal([1, -999, 3.0], -999)
    assert (ag.sum(data), ag.mean(data)) == (4, 2)
    with pytest.raises(TypeError, match="masked"):
        ag.Value(data[1])


def test_a_tensor_of_one_number_is_a_number():
    class Tensor:  # As in PyTorch, whose types have no `kind`.
        ndim, dtype = 0, object()

        def item(self):
            return 1.5

    assert ag.Value(Tensor()).data == 1.5
