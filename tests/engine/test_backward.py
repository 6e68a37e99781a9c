import copy
import gc
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import Value

nan = math.nan
CASES = {
    "power": (lambda x, y: x**y, [3, 2], [6, 9.887510598012987]),
    "power of a negative": (lambda x, y: x**y, [-3, 2], [-6, nan]),
    "power of zero": (lambda x, y: x**y, [0, 2], [0, 0]),
    "polynomial at zero": (lambda x: sum(c * x**k for k, c in enumerate([1, 2, 3])), [0], [2]),
    "tanh's tail": (ag.tanh, [20], [1.6993417021166355e-17]),
    "sigmoid's tail": (ag.sigmoid, [40], [4.248354255291589e-18]),
    "large logsumexp": (lambda x, y: ag.logsumexp([x, y]), [1e300, 1e300], [0.5, 0.5]),
    "masked logsumexp": (lambda x, y: ag.logsumexp([x, y]), [-math.inf, 1], [0, 1]),
    "x log x at zero": (lambda x: ag.where(x > 0, x * x.log(), 0), [0], [0]),
    "x log x below zero": (lambda x: ag.where(x > 0, x * x.log(), 0), [-1], [0]),
    "floored log": (lambda x: ag.maximum(x.log(), -100), [0], [0]),
    "capped reciprocal": (lambda x: ag.minimum(1 / x, 100), [0], [0]),
    "clipped log": (lambda x: ag.clip(x.log(), -5, 5), [0], [0]),
    "inactive relu": (lambda x: x.relu().sqrt(), [-1], [0]),
    "squared hypot": (lambda x, y: ag.hypot(x, y) ** 2, [0, 0], [0, 0]),
    "a zero is not a stop": (lambda x: x.sqrt().cos(), [0], [nan]),
    "kinks": (lambda x, y, z: x.relu() + abs(y) + z.step(), [0, 0, 0], [0, 0, 0]),
    "ties": (lambda x, y: ag.maximum(x, y) + 3 * ag.minimum(x, y), [1, 1], [2, 2]),
    "leaky relu": (lambda x: x.leaky_relu(), [-2], [0.01]),
    "detach": (lambda x: x * x.detach().sqrt(), [0], [0]),
}
each_case = pytest.mark.parametrize(("f", "point", "expected"), CASES.values(), ids=CASES)


@each_case
def test_gradient(f, point, expected):
    leaves = list(map(Value, point))
    f(*leaves).backward()
    np.testing.assert_allclose([x.grad for x in leaves], expected, rtol=1e-14)


@each_case
def test_every_other_sweep_agrees(f, point, expected):
    def of_vector(x):
        return f(*x)

    forward = ag.jacobian(lambda x: [of_vector(x)] * 9)
    results = [
        forward(point)[0],
        ag.jacobian(of_vector)(point),
        [slope.data for slope in ag.grad(of_vector)(list(map(Value, point)))],
        ag.compile(ag.grad(of_vector))(point),
        ag.compile(forward)(point)[0],
        ag.compile(ag.grad(of_vector)).map([point])[0],
    ]
    for result in results:
        np.testing.assert_allclose(result, expected, rtol=1e-14)


def test_second_backward_adds_to_leaves_only():
    x = Value(2)
    h = x * x
    y = 5 * h
    y.backward()
    y.backward()
    assert (x.grad, h.grad) == (40, 5)


def test_an_inner_gradient_never_feeds_the_next_pass():
    x = Value(2)
    h = x * x
    (3 * h).backward()
    x.grad = 0
    (5 * h).backward()
    assert x.grad == 20
    ag.where(False, h, 1).backward()
    assert h.grad == 0


def test_backward_differentiates_what_was_recorded():
    x, w = Value(5), Value(1)
    h = (w * x).exp()
    x.data, h.data = 7, 0
    h.backward()
    assert w.grad == 5 * math.exp(5)


def test_a_rule_that_raises_leaves_every_gradient_as_it_was():
    broken = ag.primitive("broken", lambda x: x, lambda x, out: {}[x])
    x, y = Value(1), Value(2)
    with pytest.raises(KeyError):
        (broken(x) + y).backward()
    assert (x.grad, y.grad) == (0, 0)


def test_a_chain_of_a_million_is_differentiated_printed_pickled_and_freed():
    x = y = Value(1)
    for _ in range(1_000_000):
        y = y + x
    x2, y2 = pickle.loads(pickle.dumps((x, y)))
    y2.backward()
    assert (x2.grad, x.grad, repr(y)) == (1_000_001, 0, "Value(data=1000001.0, grad=0.0)")
    del y, y2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("direction", [1, -1])
def test_nodes_copied_together_stay_shared(duplicate, direction):
    chain = [Value(1, "x")]
    for _ in range(5000):
        chain.append(chain[-1] + chain[0])
    twin = duplicate(chain[::direction])[::direction]
    assert twin[-1].inputs[0] is twin[-2]
    twin[-1].backward()
    assert (twin[0].grad, twin[0].label, chain[0].grad) == (5001, "x", 0)


def test_a_pickler_that_is_still_alive_does_not_disturb_the_next(tmp_path):
    y = sum([Value(1)] * 5000)
    with (tmp_path / "first").open("wb") as file:
        first = pickle.Pickler(file)
        first.dump(y)
        assert pickle.loads(pickle.dumps(y)).data == 5000


def test_a_graph_is_freed_without_the_cycle_collector():
    class Watched(Value):
        pass

    gc.disable()
    try:
        x = Watched(1)
        y = (x * x).tanh()
        y.backward()
        watcher = weakref.ref(x)
        del x, y
        assert watcher() is None
    finally:
        gc.enable()


def test_threads_differentiate_over_shared_leaves_at_once():
    w = Value(3)
    slope = ag.grad(lambda x: sum(w * x * x for _ in range(500)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(slope, range(20))) == [3000 * x for x in range(20)]


@pytest.mark.parametrize(
    ("f", "x", "op", "inputs", "words"),
    [
        (lambda x: (x - 3).log().exp() + 1, 2, "log", (-1,), "is nan"),
        (lambda x: x.sqrt().cos(), 0, "sqrt", (0,), "derivative inf"),
        (lambda x: x + 1, nan, "add", (nan, 1), "input x is nan"),
        (lambda x: x * 1e200 * 1e200, 1e-300, "mul", (1e-300, 1e200), "overflow"),
    ],
)
def test_why_nan_names_the_first_cause_as_recorded(f, x, op, inputs, words):
    leaf = Value(x, "x")
    y = f(leaf)
    leaf.data = 100
    origin = ag.why_nan(y)
    np.testing.assert_equal((origin.op, origin.inputs), (op, inputs))
    assert words in str(origin)


def test_why_nan_is_none_when_nothing_matters():
    assert ag.why_nan(ag.maximum(Value(0).log(), -100)) is None
    assert ag.why_nan(Value(-3) ** 2) is None
