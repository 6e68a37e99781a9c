"""NIST's certified regressions, fitted with each kind of Jacobian: python -m benchmarks.nist FILE.

The file is JSON: {"problems": [{"name", "formula", "x", "y", "starts", "certified"}]}. A formula is
Python, and is run; in it, b holds the parameters and x one row of predictors.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import autograd_mini as ag
from benchmarks.measure import print_table

NAMES = {"exp": np.exp, "sin": np.sin, "cos": np.cos, "atan": np.arctan, "pi": np.pi}
JACOBIANS = {
    "`ag.jacobian`": ag.jacobian,
    "the same, compiled": lambda residuals: ag.compile(ag.jacobian(residuals)),
    "SciPy's finite differences": lambda residuals: "2-point",
}


def digits(problem, start, jacobian_of):
    """The fewest correct digits among the parameters."""
    model = eval(f"lambda b, x: {problem['formula']}", NAMES)
    columns, ys = np.array(problem["x"]).T, np.array(problem["y"])

    def residuals(b):
        return model(b, columns) - ys

    tolerances = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
    with np.errstate(all="ignore"):
        found = least_squares(
            residuals, start, jacobian_of(residuals), max_nfev=20000, **tolerances
        )
        return -np.log10(abs(found.x / problem["certified"] - 1).max())


def main(path):
    problems, rows = json.loads(Path(path).read_bytes())["problems"], []
    for name, jacobian_of in JACOBIANS.items():
        fits = [
            (digits(p, start, jacobian_of), p["name"]) for p in problems for start in p["starts"]
        ]
        good = sum(correct >= 6 for correct, _ in fits)
        rows.append([name, f"{good} of {len(fits)}", "{:.1f} ({})".format(*min(fits))])
    print_table(["Jacobian", "fits with 6 or more correct digits", "fewest correct digits"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:2] or sys.exit(__doc__))
