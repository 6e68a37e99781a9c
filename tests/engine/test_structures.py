import copy
import math
import pickle
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import autograd_mini as ag
from autograd_mini import Value


class Line(NamedTuple):
    slope: float
    offset: float


@dataclass(frozen=True)
class Spring:
    stiffness: float
    rests: np.ndarray
    name: str = "spring"

    def __post_init__(self):
        assert self.stiffness > 0


def test_the_gradient_has_the_structure_of_the_argument():
    def f(p):
        first, second = p["layers"]
        spring = p["spring"]
        assert (type(p["line"]), spring.name, p["off"]) == (Line, "spring", None)
        terms = (
            p["line"].slope ** 2,
            first.sum() * second[0, 1],
            -spring.stiffness * spring.rests[1],
        )
        return sum(terms)

    layers = [np.array([1.0, 2]), np.array([[3.0, 4]])]
    found = ag.grad(f)(
        {"line": Line(3, 1), "layers": layers, "spring": Spring(2, np.array([5.0, 7])), "off": None}
    )
    assert (type(found["line"]), found["line"], found["off"]) == (Line, (6, 0), None)
    assert [layer.tolist() for layer in found["layers"]] == [[4, 4], [[0, 3]]]
    assert (found["spring"].stiffness, found["spring"].rests.tolist()) == (-7, [0, -2])


def test_a_hessian_holds_the_structure_twice():
    found = ag.hessian(lambda p: p["a"] ** 2 * p["v"][1])({"a": 3, "v": [1, 5]})
    assert (found["a"]["a"], found["a"]["v"].tolist()) == (10, [0, 6])
    assert found["v"]["v"].tolist() == [[0, 0], [0, 0]]


def test_has_aux_hands_back_plain_numbers():
    def f(x):
        return np.sum(x * x), {"double": 2 * x, "first": x[0], "note": "text"}

    (value, aux), gradient = ag.value_and_grad(f, has_aux=True)([1, 2])
    assert (value, gradient.tolist(), aux["note"]) == (5, [2, 4], "text")
    assert (aux["double"].dtype, type(aux["first"])) == (float, float)
    assert ag.grad(lambda a: ag.grad(lambda x: (x, a * x), has_aux=True)(3.0)[1])(1.0) == 3
    with pytest.raises(TypeError, match="must return"):
        ag.grad(abs, has_aux=True)(1)


def test_a_result_that_depends_on_a_value_from_outside_is_a_value():
    w = Value(3)
    (w + ag.grad(lambda x: w * x * x)(1.0) ** 2).backward()
    assert w.grad == 25
    assert type(ag.grad(lambda x: w.data * Value(2) * x)(1.0)) is float
    with pytest.raises(TypeError, match=r"ag\.plain"):
        float(ag.grad(lambda x: w * x)(1.0))


def test_a_function_that_ignores_the_parameters_it_is_given_is_refused():
    model = ag.nn.MLP(1, [2, 1], "tanh", seed=0)
    with pytest.raises(TypeError, match=r"backward\(\)"):
        ag.grad(lambda ps: model([1.0]) ** 2)(model.parameters())


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_of_an_argument_keeps_its_gradient(copier):
    value, slope = ag.value_and_grad(lambda x: np.sum(copier(x) ** 2) + copier(x[0]))([2, 3])
    assert (value, slope.tolist()) == (15, [5, 6])


def test_an_argument_cannot_leave_for_another_process():
    with pytest.raises(TypeError, match="another process"):
        ag.grad(lambda x: pickle.loads(pickle.dumps(2 * x)))(1.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda a, x: ag.where(~(x[0] > 1), 0, x[1]),
        lambda a, x: x[1] * ((x[0] > 1) + (x[0] > 0)),
        lambda a, x: x[1] * ((a > 1) + (a > 0)),
        lambda a, x: x[1] * ((a * x[0] > 1) + (a > 0)),
        lambda a, x: x[1] * (1 if np.isscalar(a) else 2),
    ],
)
def test_conditions_are_as_on_the_plain_argument(f):
    x = np.array([2.0, 3])
    assert ag.value_and_grad(f, (0, 1))(2.0, x)[0] == f(2.0, x)


@pytest.mark.parametrize(
    ("given", "words"), [(pd.Series([1.0]), "to_numpy"), ([1, None], "real number")]
)
def test_what_is_no_structure_of_numbers_is_refused(given, words):
    with pytest.raises(TypeError, match=words):
        ag.grad(lambda x: x[0])(given)


def chain(x):
    return [*(x[1:] - x[:-1] ** 2), sum(x) - len(x)]


def test_a_sparse_jacobian_holds_only_what_can_be_non_zero():
    x = np.linspace(0.5, 1.5, 20_000)
    found = ag.jacobian(chain, sparse=True)(x)
    expected = sparse.diags_array([-2 * x[:-1], x[1:] ** 0], offsets=[0, 1], shape=(19_999, 20_000))
    assert (type(found), found.nnz) == (sparse.csr_array, 3 * 20_000 - 2)
    assert abs(found - sparse.vstack([expected, np.ones((1, 20_000))])).max() == 0


def test_sparse_derivatives_drop_into_scipy():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    start, hessian = np.linspace(0.8, 1.1, 6), ag.hessian(rosenbrock, sparse=True)
    np.testing.assert_allclose(hessian(start).toarray(), optimize.rosen_hess(start))
    fits = (
        optimize.least_squares(chain, start, ag.jacobian(chain, sparse=True)),
        optimize.minimize(rosenbrock, start, (), "trust-constr", ag.grad(rosenbrock), hessian),
    )
    for found in fits:
        np.testing.assert_allclose(found.x, 1, atol=1e-5)


def test_a_sparse_matrix_cannot_hold_values():
    w = Value(math.pi)
    with pytest.raises(TypeError, match=r"ag\.plain"):
        ag.jacobian(lambda x: w * x, sparse=True)([1, 2]).toarray()
