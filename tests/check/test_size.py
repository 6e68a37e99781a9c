"""Many partials, along random directions."""

import math

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import autograd_mini as ag
from autograd_mini import check

X = np.random.default_rng(0).uniform(-2, 2, 1000)


def counted(f, calls):
    return lambda x: calls.append(0) or f(x)


def faulty_rows(report):
    return [row.name for row in report.rows if row.verdict == "wrong"]


@pytest.mark.parametrize("x", [X, np.ones(1000), np.zeros(1000)], ids=["random", "ones", "zeros"])
def test_a_right_gradient_takes_fewer_values_than_it_has_inputs(x):
    report = check.check_grad(counted(rosen, calls := []), [x], grad=rosen_der)
    assert (report.verdict, len(report.rows)) == ("ok", 1000)
    assert len(calls) < len(x) / 2
    assert len(str(report).splitlines()) <= 15
    assert all(abs(row.reference - row.backward) <= 2 * row.error for row in report.rows)


def test_a_graph_takes_fewer_values_than_it_has_inputs():
    assert check.check_grad(counted(lambda x: ag.sum(ag.sin(x) * x[::-1]), calls := []), [X[:300]])
    assert len(calls) < 150


@pytest.mark.parametrize("index", [0, 517, 999])
def test_a_slight_fault_in_a_small_partial_is_found_among_large_ones(index):
    sizes = 10 ** np.random.default_rng(1).uniform(0, 3, 1000)
    sizes[index], slip = 1e-2, np.where(np.arange(1000) == index, 1.0001, 1)
    report = check.check_grad(
        lambda x: sizes @ np.sin(x), [X / 2], grad=lambda x: slip * sizes * np.cos(x)
    )
    assert faulty_rows(report) == [f"∂/∂x[{index}]"]


def test_a_slight_fault_in_a_large_partial_is_found_among_hopeless_ones():
    sizes = np.where(np.arange(1000) == 400, 1, 1e-30)
    report = check.check_grad(
        lambda x: sizes @ np.sin(x), [X], grad=lambda x: 1.0001 * sizes * np.cos(x)
    )
    assert faulty_rows(report) == ["∂/∂x[400]"]


def test_faults_that_would_cancel_are_both_found():
    slopes = np.ones(1000)
    slopes[[3, 800]] = 1 / 1.01, 1 / 0.99  # They cancel once each is divided by its size.
    assert faulty_rows(check.check_grad(lambda x: x.sum(), [X / 2], grad=lambda x: slopes)) == [
        "∂/∂x[3]",
        "∂/∂x[800]",
    ]


def test_a_fault_is_narrowed_down_to_its_partial_and_its_op_despite_kinks():
    own = ag.primitive("own", math.sin, lambda x, out: -math.cos(x))
    x = np.where(np.arange(100) % 2, X[:100], 0)
    report = check.check_grad(lambda x: ag.sum(abs(x[:-1])) + 1e-6 * own(x[-1]), [x])
    assert (report.op, faulty_rows(report)) == ("own", ["∂/∂x[99]"])


def test_a_gradient_that_is_wrong_everywhere_is_not_narrowed_down_everywhere():
    report = check.check_grad(counted(rosen, calls := []), [X], grad=lambda x: 2 * rosen_der(x))
    assert "2 times the true slope" in report.explanation
    assert "checked only in groups" in report.explanation
    assert "ok" not in {row.verdict for row in report.rows}
    assert len(calls) < 10_000


def test_a_tall_jacobian_is_checked_by_columns():
    t = np.linspace(0, 5, 2000)

    def jacobian(p):
        return np.stack([np.exp(-p[1] * t), -t * p[0] * np.exp(-p[1] * t)], axis=1)

    residuals = counted(lambda p: p[0] * np.exp(-p[1] * t) - np.sin(t), calls := [])
    assert check.check_grad(residuals, [[2, 0.7]], grad=jacobian)
    assert len(calls) < 200
    slip = np.ones((2000, 2))
    slip[1234, 1] = 1.001
    report = check.check_grad(residuals, [[2, 0.7]], grad=lambda p: slip * jacobian(p))
    assert faulty_rows(report) == ["∂f[1234]/∂x[1]"]


def test_a_large_model_is_checked_the_same_way_each_time_and_left_as_it_was():
    model, xs = ag.nn.MLP(30, [32, 1], "relu", seed=0), X[:60].reshape(2, 30)
    before = [p.data for p in model.parameters()]
    first, second = (check.check_model(model, xs, [0, 1]) for _ in range(2))
    assert (first.verdict, len(first.rows)) == ("ok", 1025)
    assert str(first) == str(second)
    assert [p.data for p in model.parameters()] == before


def test_saturated_neurons_do_not_fail_a_right_model_nor_hide_a_wrong_one():
    def report(activation):
        model = ag.nn.MLP(1, [2, 1], activation, seed=0)
        model.layers[0].neurons[0].b.data = 14
        return check.check_model(model, [[0.5]], [3])

    right = report("tanh")
    assert right.verdict == "ok"
    assert "Rounding blurs 2 of the slopes" in right.explanation
    leaky = ag.primitive("leaky", math.tanh, lambda x, out: 1 - out * out + 1e-7 * (x > 10))
    assert (report(leaky).verdict, report(leaky).op) == ("wrong", "leaky")


def test_a_model_whose_every_slope_is_hidden_stays_inconclusive():
    model = ag.nn.MLP(1, [1], output="tanh", seed=0)
    model.layers[0].neurons[0].b.data = 16
    assert check.check_model(model, [[0.5]], [3]).verdict == "inconclusive"
