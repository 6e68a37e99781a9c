import mpmath as mp
import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.special
import scipy.stats

import autograd_mini as ag
import autograd_mini.scipy
from autograd_mini.arrays.advice import OURS
from autograd_mini.scipy import linalg, special, stats
from tests.solvers.oracle import assert_derivatives

B, W = np.array([1.0, -2.0]), np.array([[1.0, 2.0], [-3.0, 0.5]])


def matrix(*rows):
    return mp.matrix([list(row) for row in rows])


def solved(*rows):
    x = mp.lu_solve(matrix(*rows), mp.matrix(B.tolist()))
    return x[0] - 2 * x[1]


def square(p):
    return p.reshape(2, 2)


def normal(x, mean, deviation):
    return -(((x - mean) / deviation) ** 2) / 2 - mp.log(deviation * mp.sqrt(2 * mp.pi))


A = [2.0, 0.3, -0.4, 1.5]
CASES = {
    "expm": (
        lambda p: np.sum(1e9 * W * linalg.expm(square(p))),
        lambda a, b, c, d: 1e9 * mp.fdot(W.flat, mp.expm(matrix((a, b), (c, d)))),
        A,
    ),
    "solve": (
        lambda p: B @ linalg.solve(square(p), B, transposed=True),
        lambda a, b, c, d: solved((a, c), (b, d)),
        A,
    ),
    "solve, positive": (
        lambda p: B @ linalg.solve(square(p), B * p[2], assume_a="pos"),
        lambda a, b, c, d: c * solved((a, b), (b, d)),
        A,
    ),
    "triangular": (
        lambda p: W[0] @ linalg.solve_triangular(square(p), B, "T", lower=True),
        lambda a, b, c, d: (1 + 2 * c / d) / a - 4 / d,
        A,
    ),
    "unit diagonal": (
        lambda p: linalg.solve_triangular(square(p), B, unit_diagonal=True)[0] ** 2,
        lambda a, b, c, d: (1 + 2 * b) ** 2,
        A,
    ),
    "cholesky": (
        lambda p: B @ linalg.cho_solve(linalg.cho_factor(square(p)), B),
        lambda a, b, c, d: solved((a, b), (b, d)),
        A,
    ),
    "logsumexp": (
        lambda p: special.logsumexp(square(p), axis=-1)[1],
        lambda a, b, c, d: mp.log(mp.exp(c) + mp.exp(d)),
        [0, 1, 1000, 999],
    ),
    "weighted": (
        lambda p: special.logsumexp(p[:2], b=p[2:]),
        lambda a, b, c, d: mp.log(c * mp.exp(a) + d * mp.exp(b)),
        [900, 901, 2, 0],
    ),
    "softmax": (
        lambda p: special.softmax(p)[0], lambda a, b: 1 / (1 + mp.exp(b - a)), [800, 801]),
    "norm": (lambda p: stats.norm.logpdf(*p), normal, [50, 1, 0.5]),
    "frozen pdf": (
        lambda p: stats.norm(p[1], scale=p[2]).pdf(p[0]), lambda *p: mp.exp(normal(*p)), [2, 1, 3]),
    "cdf": (lambda p: stats.norm.cdf(*p), mp.ncdf, [-9, 1, 0.5]),
    "logcdf": (lambda p: stats.norm.logcdf(*p), lambda *p: mp.log(mp.ncdf(*p)), [-40, 1, 0.5]),
    "t": (
        lambda p: stats.t.logpdf(p[0], df=p[1], scale=p[2]),
        lambda x, n, s: mp.log(
            mp.gamma((n + 1) / 2) / mp.gamma(n / 2) / mp.sqrt(n * mp.pi) / s
            * (1 + (x / s) ** 2 / n) ** (-(n + 1) / 2)),
        [1e6, 3.5, 2],
    ),
    "lognorm": (
        lambda p: stats.lognorm.logpdf(p[0], p[1], scale=p[2]),
        lambda x, s, m: normal(mp.log(x), mp.log(m), s) - mp.log(x),
        [1e-9, 0.5, 2],
    ),
    "expon": (lambda p: stats.expon.logpdf(*p), lambda x, a, s: (a - x) / s - mp.log(s), [9, 1, 2]),
    "gamma": (
        lambda p: stats.gamma.logpdf(*p),
        lambda x, a: mp.log(x ** (a - 1) * mp.exp(-x) / mp.gamma(a)),
        [2000, 2.5],
    ),
    "beta": (
        lambda p: stats.beta.logpdf(*p),
        lambda x, a, b: mp.log(x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)),
        [0.999, 2.5, 400],
    ),
    "poisson": (
        lambda p: stats.poisson.logpmf([0, 500], p[0]).sum(),
        lambda m: 500 * mp.log(m) - 2 * m - mp.loggamma(501),
        [2.5],
    ),
    "binom": (
        lambda p: stats.binom.logpmf(3, 900, p[0]),
        lambda p: mp.log(mp.binomial(900, 3) * p**3 * (1 - p) ** 897),
        [0.8],
    ),
    "bernoulli": (
        lambda p: stats.bernoulli.logpmf([0, 1], p[0]).sum(), lambda p: mp.log(p - p * p), [1e-9]),
    "multivariate": (
        lambda p: stats.multivariate_normal.logpdf(B + p[1], [p[1], p[1]], square(p)),
        lambda a, b, c, d: -solved((a, c), (c, d)) / 2 - mp.log(2 * mp.pi * mp.sqrt(a * d - c * c)),
        A,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_value_and_two_derivatives(name):
    assert_derivatives(*CASES[name], 1e-10)


@pytest.mark.parametrize("name", CASES)
def test_it_compiles(name):
    f, _, point = CASES[name]
    compiled = ag.compile(ag.value_and_grad(f))
    for step in range(5):
        x = np.multiply(point, 1 - step / 100)
        (value, gradient), (right, slopes) = compiled(x), ag.value_and_grad(f)(x)
        np.testing.assert_allclose([value, *gradient], [right, *slopes], 1e-9, 1e-13)
    assert compiled.stats.native > 0


EDGES = np.array([-np.inf, -1, 0, 0.5, 1, 2, 5, np.inf, np.nan])
SHAPES = {
    "norm": [], "t": [3], "lognorm": [1], "expon": [], "gamma": [2], "beta": [1, 2],
    "poisson": [2], "binom": [3, 0.4], "bernoulli": [0.4],
}  # fmt: skip


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SHAPES)
def test_at_and_beyond_the_edges_of_the_support(name):
    method = "logpmf" if hasattr(getattr(scipy.stats, name), "pmf") else "logpdf"
    ours, theirs = (getattr(getattr(home, name), method) for home in (stats, scipy.stats))
    expected = np.where(np.isinf(EDGES), -np.inf, theirs(EDGES, *SHAPES[name]))
    found = ours(EDGES, *SHAPES[name], loc=ag.Value(0))
    np.testing.assert_allclose(ag.plain(found), expected, 1e-13, 1e-15)
    assert ag.grad(lambda loc: ours(-np.inf, *SHAPES[name], loc=loc))(0.0) == 0
    if SHAPES[name]:
        value, slope = ag.value_and_grad(lambda a: ours(1, *SHAPES[name][:-1], a))(-1.0)
        assert np.isnan([value, slope]).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("edge", [np.inf, -np.inf, np.nan])
def test_softmax_beside_a_number_that_is_not_finite(edge):
    x = np.array([[edge, 1, 2], [edge, edge, edge], [0, 1, 2]])
    found = special.softmax(x * ag.Value(1), axis=1)
    np.testing.assert_allclose(ag.plain(found), scipy.special.softmax(x, axis=1), 1e-14)


def test_a_point_outside_the_support_spoils_no_other_gradient():
    gradient = ag.grad(lambda a: stats.gamma.pdf([-1, 1], a).sum())(1.0)
    assert gradient == pytest.approx(np.euler_gamma / np.e)


@pytest.mark.parametrize(
    ("call", "theirs", "ours"),
    [
        (lambda p: scipy.integrate.solve_ivp(lambda t, y: -p * y, (0, 1), B).y[0, -1],
         "solve_ivp", "integrate.solve_ivp"),
        (lambda p: scipy.integrate.odeint(lambda y, t: -p * y, B, [0, 1])[-1, 0],
         "odeint", "integrate.solve_ivp"),
        (lambda p: scipy.integrate.quad(lambda x: p[0] * x, 0, 1)[0], "quad", "integrate.quad"),
        (lambda p: scipy.optimize.fsolve(lambda x: x - p, B)[0], "fsolve", "optimize.root"),
        (lambda p: scipy.optimize.root(lambda x: x - p, B).x[0], "root", "optimize.root"),
        (lambda p: scipy.optimize.brentq(lambda x: x - p[0], 0, 9), "brentq", "optimize.brentq"),
        (lambda p: scipy.linalg.expm(W * p)[0, 0], "expm", "linalg.expm"),
        (lambda p: scipy.linalg.solve(W * p, B)[0], "solve", "linalg.solve"),
        (lambda p: scipy.linalg.cho_factor(np.diag(p))[0][0, 0], "cho_factor", "linalg.cho_factor"),
        (lambda p: scipy.special.logsumexp(p), "logsumexp", "special.logsumexp"),
        (lambda p: scipy.stats.norm.logpdf(1, p[0]), "norm.logpdf", "stats.norm.logpdf"),
        (lambda p: scipy.stats.gamma(p[0]).pdf(1), "gamma", "stats.gamma"),
        (lambda p: scipy.stats.poisson.logpmf(1, p[0]), "poisson.logpmf", "stats.poisson.logpmf"),
        (lambda p: scipy.stats.multivariate_normal.logpdf(B, p),
         "multivariate_normal.logpdf", "stats.multivariate_normal.logpdf"),
        (lambda p: scipy.linalg.sqrtm(W * p)[0, 0], "sqrtm", None),
    ],
)  # fmt: skip
def test_an_error_in_scipys_own_function_names_it_and_ours(call, theirs, ours):
    way_out = f"autograd_mini.scipy.{ours}" if ours else "array_primitive"
    with pytest.raises(TypeError, match=rf"scipy's {theirs}\b.*{way_out}"):
        ag.grad(call)(np.array([1.0, 2.0]))


def test_a_grid_may_start_at_the_edge_of_the_support():
    gradient = ag.grad(lambda scale: stats.gamma.pdf([0, 1], 2, scale=scale).sum())(1.0)
    assert gradient == pytest.approx(-1 / np.e)


def test_a_method_with_no_rule_is_refused_by_name():
    for call in lambda x: stats.norm.sf(x), lambda x: stats.norm(x).sf(1):
        with pytest.raises(TypeError, match=r"norm\.sf has no derivatives"):
            ag.grad(call)(1.0)
    assert stats.norm.sf(0) == stats.norm(1).sf(1) == 0.5


def test_the_advice_knows_each_of_our_functions():
    names = set()
    for home in autograd_mini.scipy.__all__:
        module = getattr(autograd_mini.scipy, home)
        for name in module.__all__:
            methods = getattr(getattr(module, name), "_methods", None)
            names |= {f"{home}.{name}.{m}" for m in methods} if methods else {f"{home}.{name}"}
    assert set(OURS.values()) == names
