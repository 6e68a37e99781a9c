import copy
import math
import pickle
import random

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.nn import MLP, SGD, Adam, Layer, Module, Neuron


def numbers(model):
    return [p.data for p in model.parameters()]


def test_weights_are_drawn_as_in_micrograd():
    random.seed(7)
    expected = [x for n in (2, 2, 2, 3) for x in (*[random.uniform(-1, 1) for _ in range(n)], 0)]
    state = random.getstate()
    random.seed(7)
    assert numbers(MLP(2, [3, 1])) == expected
    model = MLP(2, [3, 1], seed=1)
    ag.fit(model, [[0, 1], [1, 0]], [0, 1], batch_size=1, epochs=2)
    assert random.getstate() == state


def test_a_network_computes_what_numpy_does():
    model, x = MLP(3, [4, 2], "tanh", "sigmoid", seed=0), np.array([1, -2, 0.5])
    model.layers[0].neurons[1].b.data = 0.3
    state = model.state_dict()
    z = state["2.weight"] @ np.tanh(state["0.weight"] @ x + state["0.bias"]) + state["2.bias"]
    assert [y.data for y in model(x)] == pytest.approx(1 / (1 + np.exp(-z)), rel=1e-14)


def test_one_output_is_a_bare_value_even_in_the_middle():
    assert isinstance(Layer(2, 1)([1, 2]), Value)
    assert len(MLP(3, [1, 2])([1, 2, 3])) == 2


def test_activations_by_flag_name_or_function():
    given = [
        {},
        {"nonlin": False},
        {"nonlin": "tanh"},
        {"activation": ag.step},
        {"activation": Value.gelu},
    ]
    assert [Neuron(1, **each).activation for each in given] == [
        "relu",
        "linear",
        "tanh",
        "step",
        "gelu",
    ]
    neuron = Neuron(1, activation=lambda z: z * z)
    assert neuron([3]).data == (3 * neuron.w[0].data) ** 2


@pytest.mark.parametrize(
    ("init", "bound"), [("glorot", math.sqrt(6 / 150)), ("he", math.sqrt(6 / 100))]
)
def test_wide_layers_have_smaller_weights(init, bound):
    assert 0.99 * bound < max(map(abs, numbers(Layer(100, 50, init=init, seed=0)))) <= bound


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Neuron(3)([1, 2]), "takes 3 inputs but was given 2"),
        (lambda: MLP(2, []), "nouts"),
        (lambda: MLP(2, 4), "nouts"),
        (lambda: MLP(2, [0]), "nouts"),
        (lambda: MLP(2, [1], "rleu"), "rleu"),
        (lambda: Layer(2, 2, init="x"), "glorot"),
        (lambda: MLP(10**6, [10**6]), "limit"),
        (lambda: MLP(2, [1])([[1, 2], [3, 4]]), r"ag\.predict"),
        (lambda: SGD(MLP(1, [1])), r"parameters\(\)"),
        (lambda: SGD([]), "parameters"),
        (lambda: SGD([Value(1)], momentum=1), "momentum"),
        (lambda: Adam([Value(1)], betas=0.9), "betas"),
    ]
    + [(lambda lr=lr: SGD([Value(1)], lr), "lr") for lr in (-1, math.nan, math.inf, "0.1", None)],
)
def test_misuse_is_named(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


class Gated(Module):
    def __init__(self, seed):
        self.body = MLP(2, [2, 1], seed=seed)
        self.gains = {"a": Value(seed), "b": [Value(2 * seed)]}
        self.same_again = self.body


def test_a_module_finds_each_of_its_parameters_once():
    model = Gated(1)
    assert len(model.parameters()) == 9 + 2
    assert list(model.state_dict())[3:6] == ["body.2.bias", "gains.a", "gains.b.0"]


class Hidden(Module):
    def __init__(self, seed):
        values = [Value(seed), Value(-seed)]
        self.parameters = lambda: values


@pytest.mark.parametrize("kind", [Gated, Hidden, lambda seed: Neuron(2, seed=seed)])
def test_every_module_has_a_state_dict(kind):
    source, target = kind(1), kind(2)
    target.load_state_dict(source.state_dict())
    assert numbers(target) == numbers(source)


def test_state_dict_matches_a_torch_sequential():
    shapes = {name: array.shape for name, array in MLP(3, [4, 2]).state_dict().items()}
    assert shapes == {"0.weight": (4, 3), "0.bias": (4,), "2.weight": (2, 4), "2.bias": (2,)}


@pytest.mark.parametrize(
    "change", [{"2.bias": [1, 2]}, {"2.bias": [math.nan]}, {"2.bias": ["a"]}, {"extra": 1}]
)
def test_a_state_that_does_not_fit_changes_nothing(change):
    model = MLP(2, [2, 1], seed=0)
    before = numbers(model)
    with pytest.raises(ValueError, match=next(iter(change))):
        model.load_state_dict(MLP(2, [2, 1], seed=1).state_dict() | change)
    assert numbers(model) == before


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_model_and_its_optimiser_stay_joined_in_a_copy(duplicate):
    model = MLP(2, [2, 1], seed=0)
    model, optimizer = duplicate((model, Adam(model.parameters())))
    assert all(a is b for a, b in zip(model.parameters(), optimizer.parameters, strict=True))


def after_steps(make, gradients):
    w = Value(1)
    optimizer = make([w])
    for w.grad in gradients:
        optimizer.step()
    return w.data


def test_optimisers_follow_their_formulas():
    assert after_steps(lambda w: SGD(w, 0.1), [2, 4]) == pytest.approx(1 - 0.2 - 0.4)
    assert after_steps(lambda w: SGD(w, 0.1, momentum=0.5), [2, 4]) == pytest.approx(1 - 0.2 - 0.5)
    mean, square = (0.09 * 2 + 0.1 * 4) / 0.19, (0.000999 * 4 + 0.001 * 16) / 0.001999
    expected = 1 - 0.1 * 2 / (2 + 1e-8) - 0.1 * mean / (math.sqrt(square) + 1e-8)
    assert after_steps(lambda w: Adam(w, 0.1), [2, 4]) == pytest.approx(expected, rel=1e-12)


def test_a_step_that_is_not_finite_changes_nothing():
    a, b = Value(1), Value(2)
    a.grad, b.grad = 1, math.nan
    with pytest.raises(ag.DivergenceError):
        SGD([a, b]).step()
    assert (a.data, b.data) == (1, 2)


def test_a_frozen_part_is_still_in_the_state():
    source, target = Gated(1), Gated(2)
    for model in source, target:
        model.parameters = lambda model=model: [model.gains["a"]]
    target.load_state_dict(source.state_dict())
    assert numbers(target.body) == numbers(source.body)


def test_tied_weights_must_agree_in_a_state():
    layer = Layer(1, 2)
    layer.neurons[1].w = layer.neurons[0].w
    with pytest.raises(ValueError, match="tied"):
        layer.load_state_dict(Layer(1, 2, seed=0).state_dict())


def test_parameters_are_found_in_slots_and_past_a_cycle():
    class Slotted(Module):
        __slots__ = ("w",)

    parent, child = Module(), Slotted()
    parent.child, child.parent, child.w = child, parent, Value(1)
    assert (len(parent.parameters()), parent.state_dict()) == (1, {"child.w": 1})


def test_no_activation_is_linear():
    assert MLP(1, [1], output=None).layers[0].neurons[0].activation == "linear"
