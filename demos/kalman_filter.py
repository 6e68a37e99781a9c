"""Maximum likelihood for a drifting signal under noise, by a Kalman filter over 100,000 rows."""

import numpy as np
from scipy.optimize import minimize
from scipy.signal import lfilter

import autograd_mini as ag

random = np.random.default_rng(0)
readings = lfilter([1], [1, -0.9], random.normal(0, 0.5, 100_000)) + random.normal(0, 1, 100_000)
readings[random.random(len(readings)) < 0.1] = np.nan  # A tenth are missing.


def surprise(p):
    """The mean negative log-likelihood, up to a constant."""
    memory, drift, noise = p

    def step(belief, y):
        mean, variance = memory * belief[0], memory**2 * belief[1] + drift**2
        if np.isnan(y):
            return (mean, variance), 0.0
        spread, miss = variance + noise**2, y - mean
        gain = variance / spread
        return (mean + gain * miss, (1 - gain) * variance), (ag.log(spread) + miss**2 / spread) / 2

    return ag.mean(ag.scan(step, (0.0, 1.0), readings)[1])


found = minimize(ag.compile(ag.value_and_grad(surprise)), [0.5, 1, 1], jac=True).x
errors = np.diag(np.linalg.inv(ag.compile(ag.hessian(surprise))(found) * len(readings))) ** 0.5
for name, value, error in zip(("memory", "drift", "noise"), abs(found), errors, strict=True):
    print(f"{name:6} = {value:.3f} ± {error:.3f}")
