"""Derivatives through arrays: of every order, in both directions, and at a cost that is linear."""

import tracemalloc

import mpmath
import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse

import autograd_mini as ag
from autograd_mini import Value, check
from autograd_mini.engine.graph import topological_order
from tests.arrays import laws
from tests.arrays.everyday import EVERYDAY
from tests.jit.calls import native

RANDOM = np.random.default_rng(0)
X, V = RANDOM.normal(size=(2, 5))
CLOSE = {"rtol": 1e-11, "atol": 1e-12}


def weighted(call):
    def f(x):
        numbers = laws.flat(EVERYDAY[call](x))[1]
        return ag.dot(np.cos(np.arange(len(numbers))), numbers)

    return f


@pytest.mark.parametrize("call", EVERYDAY)
def test_everyday_calls_have_second_derivatives(call):
    f, steps = weighted(call), 1e-6 * np.eye(6)
    point, slopes = laws.SMOOTH + 0.013, ag.grad(f)
    differences = [(slopes(point + step) - slopes(point - step)) / 2e-6 for step in steps]
    hessian = ag.hessian(f)(point)
    np.testing.assert_allclose(hessian, differences, 1e-5, 1e-6 * (1 + abs(hessian).max()))
    np.testing.assert_allclose(ag.hvp(f, point, point), hessian @ point, 1e-9, 1e-9)
    np.testing.assert_allclose(ag.hessian(f, sparse=True)(point).toarray(), hessian, 1e-9, 1e-9)


def test_a_fourth_derivative_through_arrays_agrees_with_mpmath():
    a = RANDOM.normal(size=(3, 5))

    def f(t):
        return np.sum(np.tanh(a @ np.exp(t * X))[::-1] ** 2)

    def exact(t):
        return sum(mpmath.tanh(mpmath.fdot(row, [mpmath.exp(t * x) for x in X])) ** 2 for row in a)

    with mpmath.workdps(60):
        expected = float(mpmath.diff(exact, 0.3, 4))
    assert ag.grad(ag.grad(ag.grad(ag.grad(f))))(0.3) == pytest.approx(expected, rel=1e-11)


def curve(x, scale):
    return {"y": np.sin(x) * scale, "total": x @ x}


def test_jvp_moves_along_the_tangents():
    value, change = ag.jvp(curve, (X, 2.0), (V, 0.5))
    np.testing.assert_allclose(value["y"], 2 * np.sin(X), **CLOSE)
    np.testing.assert_allclose(change["y"], 2 * np.cos(X) * V + 0.5 * np.sin(X), **CLOSE)
    assert change["total"] == pytest.approx(2 * X @ V)


def test_vjp_can_be_asked_many_times():
    _, pull = ag.vjp(curve, X, 2.0)
    for k in 1, 3:
        by_x, by_scale = pull({"y": k * V, "total": 1.0})
        np.testing.assert_allclose(by_x, 2 * k * V * np.cos(X) + 2 * X, **CLOSE)
        assert by_scale == pytest.approx(k * V @ np.sin(X))


def test_the_products_nest_and_compile():
    def f(x):
        return ag.hvp(lambda x: np.sum(x**4), x, V) @ ag.jvp(np.exp, (x,), (V,))[1]

    compiled = ag.compile(ag.grad(f))
    for k in 1, 1, 2, 3:
        x = k * X
        np.testing.assert_allclose(compiled(x), 12 * V**2 * np.exp(x) * (2 * x + x**2), **CLOSE)
    assert compiled.stats.native == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.jvp(np.sin, X, V), r"ag\.jvp\(f, \(x,\), \(v,\)\)"),
        (lambda: ag.jvp(np.sin, (X,), (V[1:],)), "the tangent must be like"),
        (lambda: ag.hvp(np.sum, X, 1.0), "the vector must be like"),
    ],
)
def test_a_vector_of_the_wrong_shape_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def filled(x):
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = 0.5 * out[i - 1] + x[i]
    return out @ out


def peak_memory(f, x):
    tracemalloc.start()
    try:
        f(x)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_filling_an_array_one_element_at_a_time_is_linear():
    laws.assert_right(filled)
    small, large = (peak_memory(ag.grad(filled), np.ones(n)) for n in (1000, 4000))
    assert large < 5 * small


def test_a_gradient_takes_a_few_times_the_memory_of_its_arrays():
    x = RANDOM.normal(size=1000)
    kernel = ag.grad(lambda x: np.exp(-((x[:, None] - x) ** 2)).sum())
    gaps = x[:, None] - x
    np.testing.assert_allclose(kernel(x), (-4 * gaps * np.exp(-(gaps**2))).sum(1), 1e-9, 1e-9)
    assert peak_memory(kernel, x) < 8 * gaps.nbytes


def test_weights_are_read_afresh_and_get_their_own_gradients():
    weights = [Value(1), Value(2)]
    array = np.stack(weights)
    weights[0].data = 3
    (loss := array @ array).backward()
    assert (loss.data, [w.grad for w in weights]) == (13, [6, 4])


def test_a_branch_not_taken_passes_nothing_even_through_a_product():
    def f(x):
        with np.errstate(all="ignore"):
            rows = np.array([[1, 2.0], [np.nan, np.inf]]) @ x
            return np.sum(np.where([True, False], np.sqrt(rows), 0))

    assert ag.grad(f)(np.array([2.0, 1])).tolist() == [0.25, 0.5]
    assert np.isfinite(ag.hessian(f)(np.array([2.0, 1]))).all()


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_a_sparse_matrix_times_an_array_is_one_node(kind):
    dense = RANDOM.normal(size=(4, 5)) * (RANDOM.random((4, 5)) < 0.5)
    sparse = kind(dense)
    assert len(topological_order([(sparse @ (X * Value(1))).sum()])) <= 5
    np.testing.assert_allclose(ag.jacobian(lambda x: sparse @ x)(X), dense, **CLOSE)
    np.testing.assert_allclose(ag.jacobian(lambda x: x @ sparse)(X[:4]), dense.T, **CLOSE)
    curvature = ag.hessian(lambda x: np.sum((sparse @ x) ** 2))(X)
    np.testing.assert_allclose(curvature, 2 * dense.T @ dense, **CLOSE)


def blurred(x):
    return scipy.ndimage.gaussian_filter1d(x, 1.0, mode="wrap")


BLUR = ag.array_primitive("blur", blurred, lambda upstream, x, out: (BLUR(upstream),))
MATRIX = blurred(np.eye(5))


def test_an_array_primitive_has_every_order_and_both_directions():
    assert type(BLUR(X)) is np.ndarray
    np.testing.assert_allclose(ag.jacobian(BLUR)(X), MATRIX, **CLOSE)
    np.testing.assert_allclose(ag.jvp(BLUR, (X,), (V,))[1], MATRIX @ V, **CLOSE)
    curvature = ag.hessian(lambda x: np.sum(BLUR(x) ** 3))(X)
    np.testing.assert_allclose(curvature, MATRIX @ np.diag(6 * blurred(X)) @ MATRIX, **CLOSE)


def test_a_rule_on_plain_arrays_gives_first_derivatives_and_says_so():
    blur = ag.array_primitive("blur", blurred, lambda upstream, x, out: (blurred(upstream),))

    def f(x):
        return np.sum(blur(x) ** 2)

    compiled = ag.compile(ag.grad(f))
    for gradient in ag.grad(f), compiled, compiled, compiled:
        np.testing.assert_allclose(gradient(X), 2 * MATRIX @ blurred(X), **CLOSE)
    assert compiled.stats.native == 1
    np.testing.assert_allclose(ag.jvp(blur, (X,), (V,))[1], MATRIX @ V, **CLOSE)
    with pytest.raises(TypeError, match="'blur' works only on plain arrays"):
        ag.hessian(f)(X)


def test_an_array_primitive_may_take_and_give_several():
    both = ag.array_primitive(
        "both",
        lambda x, k: (k * x, x.sum()),
        lambda upstream, x, k, out: (k * upstream[0] + upstream[1], upstream[0] @ x),
    )
    laws.assert_right(lambda x: both(x[1:], x[0]))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda upstream, x, out: upstream, "'blur' must return a tuple"),
        (lambda upstream, x, out: (upstream[1:],), r"'blur' gave shape \(4,\) for input 1"),
    ],
)
def test_a_rule_of_the_wrong_shape_is_named(rule, message):
    with pytest.raises(ValueError, match=message):
        ag.grad(lambda x: ag.array_primitive("blur", blurred, rule)(x).sum())(X)


def test_the_checker_blames_an_array_primitive_by_name():
    wrong = ag.array_primitive("blur", blurred, lambda upstream, x, out: (upstream,))
    assert check.check_grad(lambda x: np.sum(BLUR(np.sin(x)) ** 2), [X], 2).verdict == "ok"
    report = check.check_grad(lambda x: np.sum(wrong(np.sin(x)) ** 2), [X])
    assert (report.verdict, report.op) == ("wrong", "blur")


@pytest.mark.parametrize("call", sorted(EVERYDAY.keys() - {"rounding"}))
def test_the_checker_passes_everyday_calls(call):
    assert check.check_grad(weighted(call), [laws.SMOOTH + 0.013]).verdict == "ok"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("f", "said"),
    [
        (lambda x: np.log(x).sum(), "log(-1) is nan at [2]"),
        (lambda x: np.sqrt(x + 1).sum(), "sqrt(0) passes back the gradient inf at [2]"),
        (lambda x: np.log(x)[:2].sum(), "None"),
        (lambda x: np.where(x > 0, np.log(x), 0).sum(), "None"),
        (lambda x: ag.log(x[2]), "log(-1) is nan"),
    ],
)
def test_why_nan_names_the_element(f, said):
    assert repr(ag.why_nan(f(np.array([1, 2, -1]) * Value(1)))) == said


def test_a_tangent_and_a_cotangent_go_by_their_keys_at_every_depth():
    point, way = {"p": {"a": 1.0, "b": 2.0}, "q": 3.0}, {"q": 0.0, "p": {"b": 0.0, "a": 1.0}}
    assert ag.jvp(lambda x: x["p"]["a"] + 10 * x["p"]["b"] + 100 * x["q"], (point,), (way,))[1] == 1
    assert ag.vjp(lambda t: {"p": {"a": t, "b": 10 * t}, "q": 100 * t}, 1.0)[1](way) == (1,)
    with pytest.raises(ValueError, match=r"must be like dict\(a: number, b: number\)"):
        ag.jvp(lambda x: x["q"], (point,), ({"p": {"a": 1.0, "c": 0.0}, "q": 0.0},))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("sizes", [(9, 4), (3, 8), (5, 5), (1, 3), (40, 35), (300, 40)])
@pytest.mark.parametrize("slide", [np.convolve, np.correlate])
def test_a_convolution_is_linear_in_each_side(slide, sizes, mode):
    a, v = np.cos(np.arange(sizes[0])), np.sin(1 + np.arange(sizes[1]))
    by_a = np.array([slide(unit, v, mode) for unit in np.eye(len(a))]).T
    by_v = np.array([slide(a, unit, mode) for unit in np.eye(len(v))]).T

    def slopes(a, v):
        return ag.grad(lambda a, v: np.sum(slide(a, v, mode) ** 2) / 2, (0, 1))(a, v)

    found = [
        *ag.jacobian(lambda a, v: slide(a, v, mode), (0, 1))(a, v),
        *native(slopes)(a, v),
        ag.jacobian(lambda v: slopes(a, v)[1])(v),
    ]
    out = slide(a, v, mode)
    for ours, true in zip(found, [by_a, by_v, out @ by_a, out @ by_v, by_v.T @ by_v], strict=True):
        np.testing.assert_allclose(ours, true, rtol=1e-10, atol=1e-10)


def test_a_convolution_is_one_node_and_leaves_out_what_is_not_used():
    x, kernel = np.arange(4000.0), np.ones(300)
    x[-1] = np.nan

    def f(x, kernel):
        y = np.convolve(np.sqrt(x), kernel, "valid")[1]
        assert len(topological_order([y])) < 12
        return y

    by_x, by_kernel = ag.grad(f, (0, 1))(x, kernel)
    np.testing.assert_allclose(by_kernel, np.sqrt(x[300:0:-1]))
    np.testing.assert_allclose(by_x, np.pad(0.5 / np.sqrt(x[1:301]), (1, 3699)))
