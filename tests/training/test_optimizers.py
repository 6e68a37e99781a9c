"""`fit` with optimisers of the user's own, and the slips that students make around it."""

from unittest import mock

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.nn import MLP, SGD, Dropout, Layer, Module, Neuron, Optimizer, Sequential
from autograd_mini.training import fitting
from autograd_mini.training.native import NativeRunner

XOR = [(0, 0), (0, 1), (1, 0), (1, 1)], [0, 1, 1, 0]
XS = np.random.default_rng(0).normal(size=(40, 2))


class RMSprop(Optimizer):
    def __init__(self, parameters, lr=0.01, decay=0.9):
        super().__init__(parameters, lr, remembers=1)
        self.decay = decay

    def settings(self):
        return self.lr, self.decay

    @staticmethod
    def update(settings, w, gradient, square):
        lr, decay = settings
        square = decay * square + (1 - decay) * gradient**2
        return w - lr * gradient / (ag.sqrt(square) + 1e-8), square


class ByHand:
    def __init__(self, parameters, lr=0.01, decay=0.9):
        self.parameters, self.lr, self.decay = parameters, lr, decay
        self.squares = [0.0] * len(parameters)

    def zero_grad(self):
        for p in self.parameters:
            p.grad = 0

    def step(self):
        for i, p in enumerate(self.parameters):
            self.squares[i] = self.decay * self.squares[i] + (1 - self.decay) * p.grad**2
            p.data -= self.lr * p.grad / (self.squares[i] ** 0.5 + 1e-8)


@pytest.mark.filterwarnings("error")
def test_an_optimiser_of_one_s_own_trains_alike_however_it_is_written():
    runs, runners, runner_for = [], [], fitting.runner_for
    for kind, compile in (ByHand, False), (ByHand, True), (RMSprop, False), (RMSprop, True):
        model = Sequential(
            Layer(2, 8, "tanh", seed=0), Dropout(0.2, seed=0), Layer(8, 1, False, seed=1)
        )
        optimizer = kind(model.parameters())

        def decay(history, optimizer=optimizer):
            optimizer.lr *= 0.8

        with mock.patch.object(
            fitting, "runner_for", lambda *a: runners.append(runner_for(*a)) or runners[-1]
        ):
            history = ag.fit(
                model, XS, XS.prod(axis=1), "mse", optimizer, 5, batch_size=20, seed=0, l2=0.01,
                validation=(XS[:9], XS[:9, 0]), callback=decay, compile=compile,
            )  # fmt: skip
        assert history.compiled == compile
        runs.append(
            [*history.loss, *history.validation_loss, *[p.data for p in model.parameters()]]
        )
    np.testing.assert_allclose(runs[1:], [runs[0]] * 3, rtol=1e-8)
    assert runners[1]._backward_of.stats.native >= 7
    assert type(runners[3]) is NativeRunner
    assert runners[3].failure is None


def test_a_compiled_step_follows_all_that_a_rule_reads():
    class Decaying(Optimizer):
        def update(self, _, w, gradient):
            return (w - self.lr * gradient / (1 + self.steps) if gradient > 0 else w,)

    w = ag.Value(1.0)
    optimizer = Decaying([w], lr=0.5)
    step = ag.compile(optimizer.step)
    for w.grad in 1.0, 1.0, 1.0, -1.0, 1.0:
        step()
    assert w.data == pytest.approx(1 - 0.5 * (1 + 1 / 2 + 1 / 3 + 1 / 5))
    assert step.stats.native == 2


class Fading(Optimizer):
    def settings(self):
        return (self.lr / (1 + self.steps),)

    @staticmethod
    def update(settings, w, gradient):
        return (w - settings[0] * gradient,)


class Clipped(Fading):
    def settings(self):
        return (self.lr / max(1, abs(self.parameters[0].grad)),)


class Signed(Optimizer):
    def update(self, _, w, gradient):
        return (w - self.lr if gradient > 0 else w + self.lr,)


class Scaled(Optimizer):
    scale = 0.01

    def update(self, _, w, gradient):
        return (w - self.scale * gradient,)


@pytest.mark.parametrize("kind", [Fading, Clipped, Signed, Scaled])
@pytest.mark.parametrize("is_scheduled", [False, True])
def test_fit_follows_all_that_a_rule_reads(kind, is_scheduled):
    runs = []
    for compile in False, True:
        model = MLP(2, [1], seed=0)
        optimizer = kind(model.parameters(), 0.1)

        def halve(_, optimizer=optimizer):
            optimizer.scale = getattr(optimizer, "scale", 0) / 2

        options = {"callback": [halve] * is_scheduled, "compile": compile}
        runs.append(ag.fit(model, XS, 9 * XS[:, 0], "mse", optimizer, 6, **options).loss)
    np.testing.assert_allclose(*runs, rtol=1e-10)


def test_a_rule_that_remembers_compiles_in_a_step():
    runs = []
    for decorate in lambda f: f, ag.compile:
        ws = [ag.Value(1.0), ag.Value(2.0)]
        step = decorate(RMSprop(ws).step)
        for ws[0].grad, ws[1].grad in XS[:6]:
            step()
        runs.append([w.data for w in ws])
    assert step.stats.native == 4
    assert runs[0] == pytest.approx(runs[1], rel=1e-14)


def test_a_step_that_makes_a_nan_is_undone(compile):
    model = MLP(2, [2, 1], "tanh", seed=0)
    before = [p.data for p in model.parameters()]
    with pytest.raises(ag.DivergenceError, match="ByHand made a weight that is not finite"):
        ag.fit(model, *XOR, "mse", ByHand(model.parameters(), float("nan")), compile=compile)
    assert [p.data for p in model.parameters()] == before


def test_a_loss_that_grows_a_billionfold_has_diverged(compile):
    model = MLP(2, [4, 1], "tanh", seed=0)
    with pytest.raises(ag.DivergenceError, match="has grown from") as caught:
        ag.fit(model, *XOR, "mse", SGD(model.parameters(), lr=2), compile=compile)
    first, *_, before, last = caught.value.history.loss
    assert before <= 1e9 * first < last < 1e15


def test_leaving_a_loss_of_nearly_0_is_no_divergence(compile):
    model = Neuron(1, False, seed=0)
    model.w[0].data = 2 + 1e-7
    history = ag.fit(model, [1, 2], [2, 4], lr=0.5, epochs=5, compile=compile)
    assert max(history.loss) > 1e9 * history.loss[0]


def test_the_learning_rate_may_start_and_end_at_0(compile):
    model = MLP(2, [4, 1], "tanh", seed=0)
    optimizer, seen = SGD(model.parameters(), lr=0), []

    def schedule(history):
        optimizer.lr = 0.1 * (history.epochs < 4)

    history = ag.fit(
        model, *XOR, "mse", optimizer, 4, callback=[schedule, seen.append], compile=compile
    )
    assert history.loss[0] == history.loss[1] > history.loss[2]
    assert len(seen) == 4


@pytest.mark.parametrize(
    ("activation", "cause"), [("step", "through a step"), ("relu", "ReLUs are off")]
)
def test_fit_says_why_no_weight_moved(compile, activation, cause):
    model = Neuron(2, activation=activation, seed=0)
    model.b.data = -5
    with pytest.warns(UserWarning, match=f"every gradient is 0.*{cause}"):
        ag.fit(model, *XOR, compile=compile)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("table", [list, np.array])
def test_a_module_may_index_by_its_row(compile, table):
    class Table(Module):
        def __init__(self):
            self.table = table([ag.Value(0) for _ in range(3)])

        def __call__(self, row):
            return self.table[row[0]] * row[1]

    model, xs = Table(), [[0, 1], [1, 1], [2, 1]] * 4
    history = ag.fit(model, xs, [3, 1, 2] * 4, lr=0.1, epochs=300, compile=compile)
    assert history.compiled == compile
    np.testing.assert_allclose(ag.predict(model, xs, compile=compile), [3, 1, 2] * 4, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ys": list("abba")}, "pandas.factorize"),
        ({"optimizer": SGD}, "SGD.model.parameters"),
        ({"optimizer": "adam"}, "has no parameters"),
        ({"optimizer": SGD([ag.Value(0)]), "lr": 0.1}, "lr is for the default"),
    ],
)
def test_a_slip_is_told_the_way_out(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ag.fit(MLP(2, [1]), **{"xs": XOR[0], "ys": XOR[1]} | options)


def test_a_compiled_step_s_result_says_why_it_has_no_backward():
    w = ag.Value(3.0)

    @ag.compile
    def step():
        (loss := w * w).backward()
        return loss

    for _ in range(3):
        result = step()
        assert result == result.data == 9
        assert isinstance(result, float)
        with pytest.raises(AttributeError, match="inside it or outside, not both"):
            result.backward()
    assert step.stats.native == 1
    halve = ag.compile(lambda x: x / 2)
    assert [halve(step()) for _ in range(4)] == [4.5] * 4
    assert halve.stats.native == 2
