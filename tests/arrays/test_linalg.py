import itertools
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from scipy.linalg import lapack

import autograd_mini as ag
from tests.arrays import laws

RANDOM = np.random.default_rng(0)


def minor(a, rows, columns):
    return np.linalg.det(np.delete(np.delete(a, rows, 0), columns, 1))


def of_rank(n, rank):
    return RANDOM.integers(-3, 4, (n, rank)) @ RANDOM.integers(-3, 4, (rank, n)) * 1.0


def test_the_gradient_of_det_at_a_singular_matrix_is_its_cofactors():
    np.testing.assert_allclose(ag.grad(np.linalg.det)([[2, 6], [1, 3]]), [[3, -1], [-6, 2]], 1e-14)


@pytest.mark.parametrize(("n", "rank"), [(n, r) for n in (3, 4, 5) for r in range(n + 1)])
def test_det_has_two_right_derivatives_at_every_rank(n, rank):
    a, second = of_rank(n, rank), np.zeros((n,) * 4)
    first = [[(-1) ** (i + j) * minor(a, i, j) for j in range(n)] for i in range(n)]
    for i, j, k, m in itertools.product(range(n), repeat=4):
        second[i, j, k, m] = np.sign((k - i) * (m - j)) and (
            np.sign((k - i) * (m - j)) * (-1) ** (i + j + k + m) * minor(a, [i, k], [j, m])
        )
    np.testing.assert_allclose(ag.grad(np.linalg.det)(a), first, rtol=1e-11, atol=1e-9)
    np.testing.assert_allclose(ag.hessian(np.linalg.det)(a), second, rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("n", [3, 4, 5])
def test_det_has_its_highest_derivative_at_the_zero_matrix(n):
    a = RANDOM.normal(size=(n, n))

    def f(t):
        return np.linalg.det(t * a)

    for _ in range(n):
        f = ag.grad(f)
    assert f(0.0) == pytest.approx(np.prod(range(1, n + 1)) * np.linalg.det(a), rel=1e-11)


def test_thirty_by_thirty_against_closed_forms():
    a, b, c = RANDOM.normal(size=(30, 30)), RANDOM.normal(size=30), RANDOM.normal(size=30)
    a[0, 0] = 0  # So it must pivot.
    inverse, close = np.linalg.inv(a), {"rtol": 1e-9, "atol": 1e-11}
    slopes = ag.grad(lambda a: c @ np.linalg.solve(a, b))(a)
    np.testing.assert_allclose(slopes, -np.outer(inverse.T @ c, inverse @ b), **close)
    slopes = ag.grad(lambda a: np.trace(np.linalg.inv(a)))(a)
    np.testing.assert_allclose(slopes, -(inverse @ inverse).T, **close)
    np.testing.assert_allclose(ag.grad(lambda a: np.linalg.slogdet(a)[1])(a), inverse.T, **close)
    np.testing.assert_allclose(ag.grad(np.linalg.det)(a) / np.linalg.det(a), inverse.T, **close)
    slopes = ag.grad(lambda a: np.log(np.diag(np.linalg.cholesky(a @ a.T))).sum())(a)
    np.testing.assert_allclose(
        slopes, inverse.T, rtol=1e-7, atol=1e-9
    )  # a @ a.T squares the error.


def test_a_tiny_pivot_is_passed_over():
    a = np.array([[1e-20, 1], [1, 1]]) * ag.Value(1)
    assert [x.data for x in np.linalg.solve(a, [1, 2])] == [1, 1]


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (np.linalg.inv, [[2, 6], [1, 3]]),
        (np.linalg.cholesky, [[1, 2], [2, 1]]),
        (np.linalg.det, [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_errors_are_numpy_s(f, a):
    for call in (f, ag.jacobian(f)):
        with pytest.raises(np.linalg.LinAlgError):
            call(np.array(a, dtype=float))


def test_slogdet_of_a_singular_matrix():
    sign, log = np.linalg.slogdet(np.array([[2, 6], [1, 3]]) * ag.Value(1))
    assert (sign, log) == (0, -np.inf)


def symmetric(x):
    return (a := x.reshape(3, 3)) + a.T


def rebuilt(a, change):
    values, vectors = np.linalg.eigh(a)
    return vectors * change(values) @ vectors.T


DECOMPOSITIONS = {
    "eigvalsh": lambda x: np.linalg.eigvalsh(symmetric(x[:9])),
    "eigh": lambda x: np.linalg.eigh(x[:9].reshape(3, 3)),
    "eigh, upper": lambda x: np.linalg.eigh(x[:9].reshape(3, 3), "U"),
    "svd, tall": lambda x: np.linalg.svd(x.reshape(4, 3)),
    "svd, wide": lambda x: np.linalg.svd(x.reshape(2, 6), full_matrices=False),
    "svd, stack": lambda x: np.linalg.svd(x.reshape(3, 2, 2)),
    "qr, tall": lambda x: np.linalg.qr(x.reshape(4, 3)),
    "qr, wide": lambda x: np.linalg.qr(x.reshape(3, 4)),
    "lstsq": lambda x: np.linalg.lstsq(x[:8].reshape(4, 2), x[8:], rcond=None)[:2],
    "pinv": lambda x: np.linalg.pinv(x.reshape(3, 4)),
    "pinv, rank 1": lambda x: np.linalg.pinv(np.outer(x[:3], x[3:7]), 1e-12),
    "nuclear norm": lambda x: np.linalg.norm(x.reshape(3, 4), "nuc"),
}


@pytest.mark.parametrize("call", DECOMPOSITIONS)
def test_decompositions_have_two_right_derivatives(call):
    f, x = DECOMPOSITIONS[call], np.random.default_rng(1).normal(size=12)
    laws.assert_right(f, x)
    slopes = ag.grad(lambda x: ag.sum([ag.sin(y) for y in laws.flat(f(x))[1]]))
    laws.assert_right(slopes, x)


@pytest.mark.parametrize("gap", [0, 1e-15, 1e-9])
def test_a_smooth_function_of_repeated_eigenvalues_has_its_true_slope(gap):
    turn = np.linalg.qr(RANDOM.normal(size=(3, 3)))[0]
    a, weights = turn * [1, 1 + gap, 2] @ turn.T, RANDOM.normal(size=(3, 3))
    found = ag.grad(lambda a: np.sum(weights * rebuilt((a + a.T) / 2, np.exp)))(a)
    expected = scipy.linalg.expm_frechet(a, (weights + weights.T) / 2, compute_expm=False)
    np.testing.assert_allclose(found, expected, atol=1e-7)
    found = ag.grad(lambda a: np.sum(np.log(np.linalg.eigvalsh((a + a.T) / 2))))(a)
    np.testing.assert_allclose(found, np.linalg.inv(a), atol=1e-12)


def test_a_matrix_rebuilt_from_repeated_singular_values_is_itself():
    def rebuild(a):
        u, sizes, vt = np.linalg.svd(a)
        return u * sizes @ vt

    turn = np.linalg.qr(RANDOM.normal(size=(3, 3)))[0]
    np.testing.assert_allclose(ag.jacobian(rebuild)(turn).reshape(9, 9), np.eye(9), atol=1e-12)


def test_the_nearest_rotation_has_its_slope_at_the_identity():
    def nearest(a):
        u, _, vt = np.linalg.svd(a)
        return (u @ vt)[0, 1]

    expected = [[0, 0.5, 0], [-0.5, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(ag.grad(nearest)(np.eye(3)), expected, atol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.linalg.eigvalsh(a)[0],
        lambda a: np.linalg.eigh(a)[1][1, 0],
        lambda a: np.linalg.svd(a)[1][0],
        lambda a: np.linalg.eigvalsh(a)[0] + rebuilt(a, np.exp)[0, 0],
        lambda a: (found := np.linalg.eigh(a))[0][0] + (found[1] * found[0] @ found[1].T)[0, 0],
    ],
)
def test_where_repeated_values_leave_no_slope_it_is_nan(f):
    assert np.isnan(ag.grad(f)(np.eye(2))).any()


def test_a_repeated_eigenvalue_that_cannot_split_has_a_slope():
    assert ag.grad(lambda t: np.linalg.eigvalsh(t * t * np.eye(3))[0])(2.0) == pytest.approx(4)


def test_five_hundred_by_five_hundred():
    a = RANDOM.normal(size=(500, 500)) + 40 * np.eye(500)
    found = ag.grad(lambda a: np.linalg.slogdet(a)[1] + (a @ a).sum())(a)
    np.testing.assert_allclose(found, np.linalg.inv(a).T + a.sum(1) + a.sum(0)[:, None], 1e-9)


def test_a_large_matrix_is_factored_once_for_a_likelihood_and_its_gradient():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(60, 60)), random.normal(size=60)
    f = ag.value_and_grad(lambda a: b @ np.linalg.solve(a, b) + np.linalg.slogdet(a)[1])
    for matrix in a, a[::-1] + 1:
        with mock.patch.object(lapack, "dgetrf", wraps=lapack.dgetrf) as factor:
            value, slope = f(matrix)
        assert factor.call_count == 1
        inverse = np.linalg.inv(matrix)
        assert value == pytest.approx(b @ inverse @ b + np.linalg.slogdet(matrix)[1])
        np.testing.assert_allclose(slope, inverse.T - np.outer(b @ inverse, inverse @ b), 1e-8)
        sign = ag.value_and_grad(lambda a: np.linalg.slogdet(a)[0] * a[0, 0])(matrix)[1][0, 0]
        assert sign == np.linalg.slogdet(matrix)[0]


def test_the_slopes_of_a_large_cholesky_factor_invert_it_as_a_triangle():
    def half_logdet(a):
        return np.log(np.diag(np.linalg.cholesky((a + a.T) / 2))).sum()

    root = np.random.default_rng(0).normal(size=(60, 90))
    a, way = root @ root.T, np.add.outer(root[:, 0], root[:, 0])
    inverse = np.linalg.inv(a)
    with mock.patch.object(lapack, "dtrtri", wraps=lapack.dtrtri) as dtrtri:
        np.testing.assert_allclose(ag.grad(half_logdet)(a), inverse / 2, atol=1e-14)
    assert dtrtri.call_count == 1
    curvature = ag.hvp(half_logdet, a, way)
    np.testing.assert_allclose(curvature, -inverse @ way @ inverse / 2, atol=1e-14)
