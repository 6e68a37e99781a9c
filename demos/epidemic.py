"""Fits an SIR epidemic to daily counts of the sick, with standard errors from the Hessian."""

import numpy as np
from scipy.optimize import minimize

import autograd_mini as ag
from autograd_mini.scipy.integrate import solve_ivp
from autograd_mini.scipy.stats import poisson

PEOPLE, DAYS = 1000, np.arange(1, 31)
TRUTH = {"infection rate": 0.6, "recovery rate": 0.2, "first cases": 3.0}


@ag.compile
def spread(t, state, infection, recovery):
    healthy, sick = state
    caught = infection * healthy * sick / PEOPLE
    return [-caught, caught - recovery * sick]


def sick(p):
    start = [PEOPLE - p[2], p[2]]
    return solve_ivp(spread, (0, 30), start, t_eval=DAYS, args=(p[0], p[1]), rtol=1e-8).y[1]


counts = np.random.default_rng(0).poisson(sick([*TRUTH.values()]))


def cost(p):
    return -poisson.logpmf(counts, sick(p)).sum()


bounds = [(0.01, 5), (0.01, 5), (0.1, 100)]
fit = minimize(ag.value_and_grad(cost), [0.5, 0.3, 1.0], jac=True, bounds=bounds)
errors = np.sqrt(np.diag(np.linalg.inv(ag.hessian(cost)(fit.x))))
for (name, true), found, error in zip(TRUTH.items(), fit.x, errors, strict=True):
    print(f"{name:14} = {found:.3f} ± {error:.3f}  (truly {true})")
