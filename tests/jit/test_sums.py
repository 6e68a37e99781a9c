"""Python's own `sum` of products of Values, which a recording notes as one `dot`."""

import builtins
import operator
from unittest import mock

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.engine import graph
from tests.jit.calls import assert_same, native

W, X = np.sin(np.arange(48.0)).reshape(8, 6), np.cos(np.arange(6.0))
SUMS = {
    "plain": lambda w, x: sum(a * b for a, b in zip(w, x, strict=True)),
    "by map": lambda w, x: sum(map(operator.mul, w, x)),
    "from a number": lambda w, x: sum((a * b for a, b in zip(w, x, strict=True)), 2.5),
    "from a Value": lambda w, x: sum((a * b for a, b in zip(w, x, strict=True)), start=w[0]),
    "squares": lambda w, x: sum(a * a for a in w),
    "one factor in all": lambda w, x: sum(w[0] * ag.tanh(a * w[0]) for a in w),
    "other terms later": lambda w, x: sum(a * a if i < 4 else a - x[i] for i, a in enumerate(w)),
    "nested": lambda w, x: sum(a * sum(a * b for b in w) for a in w),
}


@pytest.mark.parametrize("transform", [ag.value_and_grad, ag.hessian])
@pytest.mark.parametrize("name", SUMS)
def test_a_sum_of_products_is_recorded_as_one_node(name, transform):
    f, real_sum = transform(lambda w, x: ag.sin(SUMS[name](w, x))), sum
    fast = native(f)
    with mock.patch.object(graph, "dot_of", wraps=graph.dot_of) as spy:
        for w in W[:2].tolist():
            assert_same(fast(w, X.tolist()), f(w, X.tolist()))
    assert spy.called
    assert builtins.sum is real_sum


def test_the_gradient_of_a_term_is_not_lost():
    w = ag.Value(2.0)

    def f(x):
        terms = []
        total = sum(terms.append(w * (x + i)) or terms[-1] for i in range(4))
        (total * x + terms[0]).backward()
        return terms[0].grad

    fast = ag.compile(f)
    with pytest.warns(ag.NotCompiledWarning, match="sum a list"):
        assert [fast(x) for x in (0.0, 0.0, 0.0, 3.0)] == [1, 1, 1, 4]


def test_a_generator_may_write_to_what_it_sums():
    w = ag.Value(0.0)

    def terms(x):
        for _ in range(4):
            yield w * 2
            w.data += x

    def f(x):
        w.data = 1.0
        return sum(terms(x), w).data

    fast = native(f)
    assert [fast(x) for x in (0.0, 1.0)] == [9, 1 + 2 * (1 + 2 + 3 + 4)]


@pytest.mark.parametrize("dot", [SUMS["plain"], ag.dot])
def test_a_bias_that_is_added_to_a_sum_joins_the_product(dot):
    rows = [[*map(ag.Value, row)] for row in W]
    biases, xs = [*map(ag.Value, W[:, 0])], np.outer(np.arange(9.0), X)

    def layer(x):
        return [dot(row, x) + bias for row, bias in zip(rows, biases, strict=True)]

    fast = native(lambda xs: ag.plain(ag.map(layer, xs)))
    np.testing.assert_allclose(fast(xs), xs @ W.T + W[:, 0])
    assert "product[8×6" in str(fast.compiled.tape)
    assert "add" not in str(fast.compiled.tape)


@pytest.mark.parametrize("dot", [SUMS["plain"], ag.dot])
@pytest.mark.parametrize("order", [[0] * 8, range(7, -1, -1)], ids=["shared", "reversed"])
def test_a_product_stays_one_whatever_biases_are_added(dot, order):
    def f(w, x, b):
        return sum([ag.sin(dot(row, x) + b[i]) for row, i in zip(w, order, strict=True)])

    fast, point = native(ag.grad(f, (0, 2))), (W.tolist(), X.tolist(), W[:, 0].tolist())
    assert_same(fast(*point), ag.grad(f, (0, 2))(*point))
    assert "product[8×6" in str(fast.compiled.tape)


def test_a_function_may_hold_sum_and_also_call_it_by_name():
    def f(xs, reduce=sum):
        return reduce(xs) * sum(x * x for x in xs)

    assert native(f)([1.0, 2.0]) == 15
