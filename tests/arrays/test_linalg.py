import itertools

import numpy as np
import pytest

import autograd_mini as ag

RANDOM = np.random.default_rng(0)


def minor(a, rows, columns):
    return np.linalg.det(np.delete(np.delete(a, rows, 0), columns, 1))


def of_rank(n, rank):
    return RANDOM.integers(-3, 4, (n, rank)) @ RANDOM.integers(-3, 4, (rank, n)) * 1.0


def test_the_gradient_of_det_at_a_singular_matrix_is_its_cofactors():
    assert ag.grad(np.linalg.det)([[2, 6], [1, 3]]).tolist() == [[3, -1], [-6, 2]]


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
