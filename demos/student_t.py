"""A straight line through heavy-tailed data with gaps, with standard errors from the Hessian."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import gammaln

import autograd_mini as ag

random = np.random.default_rng(0)
frame = pd.DataFrame({"dose": random.uniform(0, 4, 200)})
frame["response"] = 1.0 + 2.0 * frame.dose + 0.5 * random.standard_t(3, 200)
frame.loc[::25, "response"] = np.nan


def cost(p):
    """Minus the log-likelihood. It is ordinary pandas, whose sum leaves out the gaps."""
    scale, freedom = np.exp(p[2:])
    z = (frame.response - p[0] - p[1] * frame.dose) / scale
    peak = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(np.pi * freedom) / 2
    return ((freedom + 1) / 2 * np.log1p(z**2 / freedom) + np.log(scale) - peak).sum()


fit = minimize(ag.value_and_grad(cost), [0.0, 1.0, 0.0, 1.0], jac=True)
errors = np.sqrt(np.diag(np.linalg.inv(ag.hessian(cost)(fit.x))))
truth = {"intercept": 1.0, "slope": 2.0, "log scale": np.log(0.5), "log freedom": np.log(3)}
for (name, true), found, error in zip(truth.items(), fit.x, errors, strict=True):
    print(f"{name:11} = {found:6.3f} ± {error:.3f}  (truly {true:.3f})")
