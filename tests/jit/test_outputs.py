"""A compiled call returns Values where the function does, with a native backward pass."""

import copy
import math
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.engine import graph
from autograd_mini.jit import paths
from autograd_mini.nn import MLP
from tests.jit.calls import native


def test_a_compiled_loss_keeps_its_gradient_beside_a_penalty():
    w = Value(1)
    loss = native(lambda: (w - 5) ** 2)()
    (loss + 0.1 * w * w).backward()
    assert (w.grad, loss.inputs) == (-7.8, (w,))


def test_values_are_inputs_so_new_ones_need_no_new_recording():
    fast = ag.compile(lambda a, rest: a * rest["b"][0] + ag.sin(a))
    for x in 1.0, 2.0, 3.0, 4.0:
        a, b = Value(x), Value(3)
        fast(a, {"b": [2 * b]}).backward()
        assert (a.grad, b.grad) == pytest.approx((6 + math.cos(x), 2 * x))
    assert fast.stats.native == 2


def test_a_value_given_twice_or_also_reached_is_one_value():
    def f(a, b):
        a.data += 1
        return b.data * 10 + w.data

    w, v, u, fast = Value(0), Value(0), Value(0), ag.compile(f)
    found = [fast(*pair) for pair in [(u, v), (v, v), (w, v)] for _ in range(3)]
    assert found == [0, 0, 0, 10, 20, 30, 31, 32, 33]
    assert fast.stats.native >= 3


def test_a_result_stays_as_it_was_recorded_whatever_comes_later(monkeypatch):
    monkeypatch.setattr(paths, "HOT", 3)
    w, xs = Value(2), np.array([1.0, 2.0])
    fast = native(lambda xs: w * w * xs[0] + ag.sum(ag.map(lambda x: w * x, xs)))
    results = [fast(xs)]
    for _ in range(5):
        w.data, xs[:] = w.data + 1, xs * 2
        results.append(fast(xs))
    for k, result in enumerate(results):
        w.grad = 0
        result.backward()
        assert w.grad == (2 * (2 + k) + 3) * 2**k


def test_several_results_share_one_node_and_an_unused_one_contributes_nothing():
    w = Value(0)
    results = native(lambda x: {"root": ag.sqrt(w), "parts": [w * x, w + x], "plain": x * 2})(3.0)
    ag.sum(results["parts"]).backward()
    assert (w.grad, results["plain"]) == (4, 6)
    assert len(graph.topological_order([results["root"], *results["parts"]])) == 5


@pytest.mark.parametrize("rows", [5, 900])
def test_a_model_trains_through_a_compiled_loss(rows):
    xs, found = np.random.default_rng(0).normal(size=(rows, 3)), []
    for wrap in ag.compile, lambda f: f:
        model = MLP(2, [17, 1], "tanh", seed=0)
        optimizer = ag.nn.SGD(model.parameters(), 0.05)
        loss = wrap(lambda xs, m=model: ag.mean(ag.map(lambda r: (m(r[:2]) - r[2]) ** 2, xs)))
        for _ in range(4):
            optimizer.zero_grad()
            (loss(xs) + model.parameters()[0] ** 2).backward()
            optimizer.step()
        found.append([p.data for p in model.parameters()])
        assert wrap is not ag.compile or loss.stats.native == 2
    np.testing.assert_allclose(*found, rtol=1e-10)


def test_a_derivative_that_depends_on_a_value_is_a_value():
    w = Value(3)
    (native(ag.grad(lambda x: w * x * x))(1.0) ** 2).backward()
    assert w.grad == 24


def test_a_step_that_has_called_backward_returns_plain_numbers():
    def step(x):
        (loss := w * x).backward()
        return loss

    w, fast = Value(2), ag.compile(step)
    assert all(isinstance(fast(1.0), float) for _ in range(4))
    outer = ag.compile(lambda x: fast(x) + w)
    assert all(isinstance(outer(1.0), float) for _ in range(4))
    assert (w.grad, outer.stats.native) == (8, 2)


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
def test_a_leaf_that_the_function_makes_and_returns_gets_its_gradient():
    fast = ag.compile(lambda x: (v := Value(x), v * v))
    for _ in range(4):
        leaf, square = fast(3.0)
        square.backward()
        assert leaf.grad == 6


@pytest.mark.parametrize("twin", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("calls", [1, 3])
def test_a_result_pickles_with_its_graph(twin, calls):
    w = Value(2)
    fast = ag.compile(lambda: ag.sum(ag.map(lambda x: w * w * x, range(6000))))
    w, result = twin((w, [fast() for _ in range(calls)][-1]))
    result.backward()
    assert w.grad == 4 * sum(range(6000))


def test_plain_gives_the_numbers_of_any_structure():
    w, kept = Value(2), [1.0, "text"]
    found = ag.plain({"a": w * 3, "b": (np.ones(2) * w, kept, None)})
    assert (type(found["a"]), found["a"], found["b"][0].dtype) == (float, 6, float)
    assert ag.plain(kept) is kept


@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
def test_plain_gives_scipy_a_function_that_closes_over_a_model(wrap):
    w = Value(3)
    both = wrap(ag.plain(ag.value_and_grad(lambda x: (w * x[0] - 6) ** 2)))
    assert minimize(both, [0.0], jac=True).x == pytest.approx([2])
    assert wrap(ag.plain(ag.hessian(lambda x: w * x @ x, sparse=True)))(np.ones(2))[1, 1] == 6


def test_a_result_that_another_was_computed_from_has_its_gradient():
    w = Value(1)
    inner, loss = native(lambda x: (h := w * x, (h - 1) ** 2))(3.0)
    loss.backward()
    assert (inner.grad, w.grad) == (4, 12)


def test_why_nan_names_the_compiled_function():
    def cost(x):
        return ag.log(x - 5)

    assert repr(ag.why_nan(native(cost)(Value(1)))).startswith("cost is nan; to see where")


def test_values_of_large_arrays_stay_in_python_and_the_advice_works():
    w, x = Value(0.5), np.linspace(0, 1, 1000)

    def both(x):
        return np.sum(errors := (w * x - 1) ** 2), errors

    slow = ag.compile(both)
    for _ in range(3):
        slow(x)
    assert slow.stats.native == 0
    assert "the rest through ag.plain" in slow.stats.reason
    loss, errors = native(lambda x: (both(x)[0], ag.plain(both(x)[1])))(x)
    loss.backward()
    assert w.grad == pytest.approx(np.sum(2 * (0.5 * x - 1) * x))
    np.testing.assert_allclose(errors, (0.5 * x - 1) ** 2)


def test_a_large_array_behind_many_single_numbers_has_a_native_sweep():
    w, x = Value(0.5), np.linspace(0, 1, 1000)
    curve = native(lambda x: np.sin(sum(w / 200 for _ in range(200)) * x))
    np.sum(curve(x) ** 2).backward()
    assert w.grad == pytest.approx(np.sum(np.sin(x) * x))
    assert "call[" in str(curve.compiled.tape)
