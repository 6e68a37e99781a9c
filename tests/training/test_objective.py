"""`loss` and `predict` keep the graph, and take rows of any shape."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.nn import MLP, SGD, Module

RANDOM = np.random.default_rng(0)
POINTS, LABELS = RANDOM.normal(size=(5, 2)), [0, 2, 1, 1, 0]
ONE_HOT = np.eye(3)[LABELS]
LINEAR = MLP(2, [3], seed=0)
W = LINEAR.state_dict()["0.weight"]


def numbers(values):
    """Derivatives are Values here, since they depend on the model's parameters."""
    return np.reshape([value.data for value in values.flat], values.shape)


@pytest.mark.parametrize(
    ("loss", "ys"),
    [
        *[(name, ONE_HOT) for name in ("sse", "sae", "mse", "bce", "cross_entropy")],
        ("hinge", 2 * ONE_HOT - 1),
        ("cross_entropy", LABELS),
        (lambda z, t: (z[0] - t) ** 4, LABELS),
    ],
)
def test_a_loop_over_loss_takes_the_steps_of_fit(loss, ys):
    fitted, by_hand = MLP(2, [3], seed=0), MLP(2, [3], seed=0)
    history = ag.fit(fitted, POINTS, ys, loss, SGD(fitted.parameters()), 3)
    optimizer, losses = SGD(by_hand.parameters()), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(ag.loss(by_hand, POINTS, ys, loss))
        losses[-1].backward()
        optimizer.step()
    assert [each.data for each in losses] == pytest.approx(history.loss, rel=1e-14)
    as_values = np.vectorize(Value)(ys)
    assert ag.loss(LINEAR, POINTS, as_values, loss).data == pytest.approx(history.loss[0])


def test_loss_has_a_gradient_by_its_inputs_and_targets():
    by_xs, by_ys = ag.grad(lambda xs, ys: ag.loss(LINEAR, xs, ys, "sse"), (0, 1))(POINTS, ONE_HOT)
    errors = POINTS @ W.T - ONE_HOT
    np.testing.assert_allclose(numbers(by_xs), 2 * errors @ W, rtol=1e-13)
    np.testing.assert_allclose(numbers(by_ys), -2 * errors, rtol=1e-13)
    x = Value(1)
    ag.loss(LINEAR, [[x, 2]], [1], "cross_entropy").backward()
    assert x.grad == pytest.approx((special.softmax(W @ [1, 2]) - [0, 1, 0]) @ W[:, 0])


@pytest.mark.parametrize(
    ("loss", "ys"),
    [("cross_entropy", [Value(3)]), ("bce", [[0, 1, Value(2)]]), ("mse", [[Value(0), 0, np.nan]])],
)
def test_targets_are_checked_when_they_hold_values(loss, ys):
    with pytest.raises(ValueError, match="row 0 of ys"):
        ag.loss(LINEAR, [[1, 2]], ys, loss)


@pytest.mark.parametrize("option", [None, True, False])
def test_predict_inside_a_transformation_keeps_the_graph(option):
    def f(x):
        return ag.predict(LINEAR, [x], compile=option)[0]

    np.testing.assert_allclose(numbers(ag.jacobian(f)(POINTS[0])), W, rtol=1e-15)
    np.testing.assert_allclose(ag.compile(f)(POINTS[0]), W @ POINTS[0], rtol=1e-14)
    assert f([Value(1), Value(2)]).dtype == float


def test_predict_keeps_the_graph_in_a_worker_thread_too():
    with ThreadPoolExecutor(1) as pool:
        slopes = ag.jacobian(lambda x: pool.submit(ag.predict, LINEAR, [x]).result()[0])(POINTS[0])
    np.testing.assert_allclose(numbers(slopes), W, rtol=1e-15)


def test_the_gradient_reaches_what_the_model_closes_over():
    def network(gain):
        return MLP(2, [3], output=lambda z: gain * z, seed=0)

    z = POINTS @ W.T
    assert ag.grad(lambda g: ag.sum(ag.predict(network(g), POINTS)))(2) == pytest.approx(z.sum())
    slope = ag.grad(lambda g: ag.loss(network(g), POINTS, 0 * z))(2)
    assert slope == pytest.approx(4 * np.mean(z**2))


def test_fit_refuses_data_that_is_being_differentiated():
    with pytest.raises(TypeError, match=r"differentiate ag\.loss"):
        ag.grad(lambda x: ag.fit(MLP(1, [1]), [x], [1]).loss[-1])(1.0)


MASKED = np.ma.masked_equal([[1.0, 2], [3, -999]], -999)


@pytest.mark.parametrize(
    "xs",
    [MASKED, list(MASKED), [list(row) for row in MASKED], MASKED.astype(object)],
    ids=["array", "rows", "cells", "objects"],
)
def test_masked_data_is_refused(xs):
    for use in ag.predict, lambda *given: ag.loss(*given, ONE_HOT[:2]):
        with pytest.raises(ValueError, match="row 1 of xs is masked"):
            use(LINEAR, xs)
    with pytest.raises(ValueError, match="input 1 of the row is masked"):
        LINEAR(xs[1])
    assert LINEAR(xs[0])[0].data == ag.predict(LINEAR, xs[:1])[0, 0] == pytest.approx(W[0] @ [1, 2])


def test_a_network_does_not_read_a_dicts_keys():
    with pytest.raises(TypeError, match="in order"):
        LINEAR({0: 5.0, 1: 6.0})


class Corner(Module):
    def __init__(self):
        self.w = Value(0)

    def __call__(self, image):
        is_as_promised = isinstance(image[1], list) and isinstance(image[0][2], np.float64 | Value)
        return self.w * image[1][2] if is_as_promised and isinstance(image, list) else None


IMAGES = np.arange(24).reshape(4, 2, 3)


@pytest.mark.parametrize("xs", [IMAGES, IMAGES.tolist(), np.asfortranarray(IMAGES, object)])
def test_a_module_of_ones_own_takes_rows_of_any_shape(xs, compile):
    model, corners = Corner(), IMAGES[:, 1, 2]
    optimizer = SGD(model.parameters(), 0.5 / (corners @ corners))
    ag.fit(model, xs, 3 * corners, "sse", optimizer, 1, validation=(xs, corners), compile=compile)
    assert ag.predict(model, xs, compile=compile) == pytest.approx(3 * corners)
    slopes = ag.grad(lambda image: ag.predict(model, [image])[0])(IMAGES[0])
    assert numbers(slopes) == pytest.approx(np.array([[0, 0, 0], [0, 0, 3]]))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"model": MLP(6, [1])}, r"MLP takes flat rows.*\(2, 3\).*reshape"),
        ({"xs": np.where(IMAGES == 10, np.nan, IMAGES)}, r"row 1 of xs has nan at \[1, 1\]"),
        ({"xs": [*IMAGES[:3], IMAGES[3].T]}, "row 3 of xs has 3 × 2 .* row 0 has 2 × 3"),
        ({"xs": [*IMAGES[:3], [[1, 2, 3], [4]]]}, "parts of row 3"),
        ({"xs": np.ones((4, 2, 0))}, "at least one number"),
        ({"validation": (np.ones((1, 2, 4)), [0])}, "same shape"),
        ({"ys": IMAGES}, "flat list"),
    ],
)
def test_a_fault_in_shaped_rows_is_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        ag.fit(**{"model": Corner(), "xs": IMAGES, "ys": range(4)} | arguments)
