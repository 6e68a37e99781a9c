"""SciPy fits a damped oscillation, with an exact Jacobian."""

import numpy as np
from scipy.optimize import least_squares

import autograd_mini as ag

t = np.linspace(0, 10, 200)


def curve(b):
    return b[0] * np.exp(-b[1] * t) * np.cos(b[2] * t)


truth = [2.0, 0.3, 1.7]
measured = curve(truth) + np.random.default_rng(0).normal(0, 0.05, t.size)


def residuals(b):
    return curve(b) - measured


fit = least_squares(residuals, [1.0, 0.1, 1.5], jac=ag.jacobian(residuals))
variance = 2 * fit.cost / (t.size - 3)
errors = np.sqrt(variance * np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
for name, found, error, true in zip(
    ["height", "decay", "speed"], fit.x, errors, truth, strict=True
):
    print(f"{name:6} = {found:.3f} ± {error:.3f}  (truly {true})")
