import mpmath as mp
import numpy as np

import autograd_mini as ag


def assert_derivatives(f, exact, point, tolerance):
    """f takes a vector, and its closed form takes each number by itself."""
    point, ways = np.array(point, float), np.eye(len(point), dtype=int)
    with mp.workdps(60):
        at = [mp.mpf(x) for x in point]
        value = float(exact(*at))
        slopes = [float(mp.diff(exact, at, a.tolist())) for a in ways]
        curves = [[float(mp.diff(exact, at, (a + b).tolist())) for a in ways] for b in ways]
    ours = *ag.value_and_grad(f)(point), ag.hessian(f)(point)
    for found, expected in zip(ours, (value, slopes, curves), strict=True):
        np.testing.assert_allclose(found, expected, tolerance, tolerance * np.max(np.abs(expected)))
