"""The Jacobian of a stiff ODE's solution by four parameters, beside differences and CasADi."""

from functools import partial

import casadi
import numpy as np
import scipy.integrate

import autograd_mini as ag
from autograd_mini.scipy.integrate import solve_ivp
from benchmarks.measure import duration, per_unit, print_table, repeated

RATES, START = np.array([0.04, 3e7, 1e4, 1e-3]), [1.0, 0.0, 0.0]
TIMES, TOLERANCES = np.geomspace(0.01, 100, 9), {"rtol": 1e-6, "atol": 1e-10}


def reactions(t, y, k):
    """Robertson's three reactions, and a slow loss of the product."""
    slow, fast, back = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [back - slow, slow - fast - back, fast - k[3] * y[2]]


def solution(solver, rates, method, k, tolerances=TOLERANCES):
    return solver(rates, (0, TIMES[-1]), START, method, TIMES, args=(k,), **tolerances).y


def differences(f, k):
    """A step of ∛rtol balances the solver's error against that of the difference."""
    steps = np.diag(k) * TOLERANCES["rtol"] ** (1 / 3)
    return np.stack([(f(k + h) - f(k - h)) / (2 * h.sum()) for h in steps], -1)


def by_casadi(rtol, atol):
    y, k, p = casadi.SX.sym("y", 3), casadi.SX.sym("k", 4), casadi.MX.sym("p", 4)
    system = {"x": y, "p": k, "ode": casadi.vertcat(*reactions(0, y, k))}
    options = {"reltol": rtol, "abstol": atol, "max_num_steps": 10**6}
    states = casadi.integrator("solve", "cvodes", system, 0, TIMES, options)(x0=START, p=p)["xf"]
    jacobian = casadi.Function("jacobian", [p], [casadi.jacobian(states.T, p)])
    return lambda k: np.array(jacobian(k)).reshape(3, len(TIMES), 4)


def main():
    exact, compiled, rows = by_casadi(1e-13, 1e-20)(RATES), ag.compile(reactions), []

    def digits(found):
        """Of the worst species and parameter, against its largest derivative at any time."""
        return -np.log10(np.max(abs(found - exact).max(1) / abs(exact).max(1)))

    for method in "LSODA", "Radau", "BDF":
        ours = ag.jacobian(partial(solution, solve_ivp, compiled, method))
        theirs = partial(solution, scipy.integrate.solve_ivp, compiled, method)
        ways = [ours, partial(differences, theirs), by_casadi(**TOLERANCES)]
        found = [digits(way(RATES)) for way in ways]
        runs = dict(enumerate(repeated(way, RATES) for way in ways))
        times = list(per_unit(runs, rounds=3).values())
        cells = [f"{duration(time)}, {x:.1f} digits" for time, x in zip(times, found, strict=True)]
        rows.append([method, *cells, f"{times[1] / times[0]:.1f}×"])
    header = ["a stiff ODE's Jacobian", "autograd-mini", "central differences", "CasADi (CVODES)"]
    print_table([*header, "differences ÷ ours"], rows)


if __name__ == "__main__":
    main()
