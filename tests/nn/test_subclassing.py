import pytest

import autograd_mini as ag
from autograd_mini import nn


class Unprepared(nn.SGD):
    def __init__(self, parameters):
        self.parameters = parameters


class OneSetting(nn.SGD):
    def settings(self):
        return self.lr


class Forgetful(nn.Optimizer):
    @staticmethod
    def update(settings, w, gradient, square):
        return w - gradient, square


@pytest.mark.parametrize(
    ("kind", "words"), [(Unprepared, "super"), (OneSetting, "a tuple"), (Forgetful, "remembers=1")]
)
def test_a_slip_in_an_optimiser_is_named(kind, words):
    model = nn.MLP(1, [1], seed=0)
    with pytest.raises(TypeError, match=words):
        kind(model.parameters()).step()
    with pytest.raises(TypeError, match=words):
        ag.fit(model, [[1]], [1], "mse", kind(model.parameters()), 1)
