"""pandas and masked arrays."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from scipy.optimize import minimize

import autograd_mini as ag
from tests.arrays import laws

FRAME = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 7], "y": [2, 1, np.nan, 5, 4, 8], "g": list("aabbcc")})
MASKED = np.ma.masked_equal([1, 1, -999, 2, 1, 1.0], -999)


def with_columns(x):
    frame = FRAME.copy()
    frame["r"] = x
    frame["s"] = frame.r * frame.x
    frame.loc[frame.x > 3, "s"] = x[0]
    return frame.sum(numeric_only=True)


def in_place(x):
    column = FRAME.y.copy()
    column += x[0]
    column *= x
    return column.mean()


ON_FRAMES = {
    "regression": lambda x: ((x[0] * FRAME.x + x[2] - FRAME.y) ** 2).mean(),
    "min": lambda x: (FRAME.y * x[0]).min(),
    "dropna": lambda x: (FRAME.y * x).dropna(),
    "labels": lambda x: (FRAME.x * x - FRAME.y[::-1]).std(),
    "numpy": lambda x: [np.mean(FRAME.y * x[0]), np.exp(x * FRAME.y), np.maximum(FRAME.y, x[0])],
    "scipy": lambda x: scipy.special.gammaln(FRAME.x * x[0]).sum(),
    "clip": lambda x: [np.clip(FRAME.y, x[0], x[3]), (FRAME.y * x).clip(0.5, 2)],
    "where": lambda x: np.where(FRAME.y * x[0] > 2, FRAME.y * x, 0),
    "filter": lambda x: FRAME[FRAME.x * x > 1].x * x[0],
    "groups": lambda x: FRAME.assign(r=FRAME.x * x).groupby("g").r.transform("mean"),
    "rows": lambda x: [(FRAME[["x", "y"]] * x[:2]).sum(axis=1), (x[:2] * FRAME[["x", "y"]]).mean()],
    "matrix": lambda x: pd.DataFrame(dict(enumerate(x.reshape(2, 3).T))).mean(numeric_only=True),
    "product": lambda x: [x @ FRAME.x, x @ FRAME[["x", "x"]], np.dot(FRAME[["x", "x"]], x[:2])],
    "values": lambda x: [(FRAME.x * x).values.mean(), (FRAME.x * x).to_numpy().std()],
    "columns": with_columns,
    "in place": in_place,
}


@pytest.mark.parametrize("point", ["smooth", "NaN"])
@pytest.mark.parametrize("call", ON_FRAMES)
def test_frames_work(call, point):
    laws.assert_right(ON_FRAMES[call], laws.POINTS[point])


def test_what_a_column_cannot_do_is_refused_by_name():
    with pytest.raises(TypeError, match="pandas' skew cannot be differentiated"):
        (FRAME.x * ag.Value(2)).skew()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: ((x[0] * MASKED - x) ** 2).mean(),
        lambda x: np.sum((MASKED - x) ** 2 / x[0]),
        lambda x: ag.mean(x * MASKED),
        lambda x: np.exp((x / MASKED).compressed()),
        lambda x: (MASKED - x * MASKED).filled(0.0),
    ],
)
def test_arithmetic_keeps_a_mask(f):
    laws.assert_right(f)


@pytest.mark.parametrize(
    "f",
    [
        lambda v: ag.dot(MASKED, [v] * 6),
        lambda v: ag.exp(MASKED),
        lambda v: ag.grad(ag.sum)(MASKED),
        lambda v: np.dot(np.ones(6) * v, MASKED),
        lambda v: np.min(MASKED * v),
        lambda v: (v * MASKED).argmin(),
    ],
)
def test_masked_entries_never_count_as_data(f):
    with pytest.raises((TypeError, AttributeError), match=r"masked array .*\.compressed\(\)"):
        f(ag.Value(2))


def test_the_student_t_demo_agrees_with_scipy():
    demo = runpy.run_path(str(Path(__file__).parents[2] / "demos" / "student_t.py"))
    known = demo["frame"].dropna()

    def cost(p):
        line = p[0] + p[1] * known.dose
        return -scipy.stats.t.logpdf(known.response, np.exp(p[3]), line, np.exp(p[2])).sum()

    best = minimize(cost, [0, 1, 0, 1], method="Nelder-Mead", tol=1e-10, options={"maxfev": 5000}).x
    np.testing.assert_allclose(demo["fit"].x, best, atol=1e-5)
    steps = 1e-3 * np.eye(4)
    curvature = [
        [sum(s * t * cost(best + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.array(curvature) / 4e-6)))
    np.testing.assert_allclose(demo["errors"], errors, rtol=1e-3)
