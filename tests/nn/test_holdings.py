"""Whatever a module holds is trained, or refused by name."""

import logging
from collections import UserDict, deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.nn import MLP, SGD, Module


@dataclass(slots=True)
class Record:
    w: Value


class Plain:
    def __init__(self, w):
        self.w = w


class Holder(Module):
    def __init__(self, box, get=lambda box: box):
        self.box, self.get, self.b = box, get, Value(0)

    def __call__(self, x):
        return self.get(self.box) * x[0] + self.b


def step(model):
    ag.fit(model, [1, -1], [3, -3], "mse", SGD(model.parameters(), 0.5), 1)


@pytest.mark.parametrize(
    ("put", "get", "name"),
    [
        (lambda w: SimpleNamespace(w=w), lambda box: box.w, "box.w"),
        (lambda w: deque([w]), lambda box: box[0], "box.0"),
        (Record, lambda box: box.w, "box.w"),
        (lambda w: UserDict(a=deque([Record(w)])), lambda box: box["a"][0].w, "box.a.0.w"),
        (np.array, lambda box: box.item(), "box.0"),
    ],
)
def test_a_value_in_a_container_is_trained(put, get, name):
    model = Holder(put(Value(0)), get)
    step(model)
    assert model.state_dict() == {name: 3, "b": 0}


@pytest.mark.parametrize("use", [ag.fit, ag.check.check_model])
@pytest.mark.parametrize(
    ("box", "get", "name"),
    [
        (Value(0.5) * 0.01, lambda box: box, "box"),
        ([Value(0.5) * 0.01], lambda box: box[0], "box.0"),
        (Plain(Value(0.5) * 0.01), lambda box: box.w, "box.w"),
        ({Value(1)}, lambda box: next(iter(box)), "box.0"),
        (Plain(Plain([Value(1)])), lambda box: box.w.w[0], "box.w.w.0"),
        (Plain(MLP(1, [1], seed=0)), lambda box: box.w([1]), "box.w.layers.0.neurons.0.b"),
    ],
)
def test_what_training_could_not_move_is_refused_by_name(use, box, get, name):
    with pytest.raises(ValueError, match=f"attribute '{name}'"):
        use(Holder(box, get), [1], [3])


def test_a_loop_by_hand_hears_of_a_computed_parameter_too():
    with pytest.raises(ValueError, match=r"'box\.box'.*Value\(0\.5 \* 0\.01\)"):
        Holder(Holder(Value(0.5) * 0.01)).parameters()


def test_a_value_that_follows_from_a_parameter_must_be_computed_in_the_call():
    model, network = Holder(None), MLP(1, [1])
    model.box = model.b * 2
    network.layers[0].neurons[0].w[0] *= 0.1
    for each, name in (model, "box"), (network, "layers.0.neurons.0.w.0"):
        with pytest.raises(ValueError, match=f"'{name}'.*compute it in __call__"):
            ag.fit(each, [1], [3])


def test_a_module_may_remember_its_outputs_and_hold_other_things():
    class Diary(Holder):
        def __call__(self, x):
            self.last = super().__call__(x) * self.one
            self.all.append(self.last)
            return self.last

    model = Diary(Value(0))
    model.all, model.one, model.log = [], Value(1).detach(), logging.getLogger("diary")
    model.ring = SimpleNamespace(optimizer=SGD([Value(1)]))
    model.ring.ring = model.ring
    step(model)
    step(model)
    assert model.state_dict() == {"box": 3, "b": 0}


def test_what_is_frozen_on_purpose_is_not_refused():
    class Frozen(Holder):
        def parameters(self):
            return []

    model = Holder(Frozen(Value(2)), lambda box: box([1]))
    model.features = model.box([1])
    ag.fit(model, [0], [3], "mse", SGD(model.parameters(), 0.5), 1)
    assert (model.b.data, model.box.box.data) == (3, 2)


def test_a_state_may_list_parameters_in_place_of_naming_them():
    model = Holder(deque([Value(0), Value(0)]))
    model.load_state_dict({"b": 1, "parameters": [2, 3]})
    assert model.state_dict() == {"box.0": 2, "box.1": 3, "b": 1}
