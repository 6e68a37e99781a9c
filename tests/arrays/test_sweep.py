"""All of NumPy, called in many ways, under a transformation: right, or refused."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.arrays.dispatch import TABLE, name_of
from autograd_mini.engine.calls import RefusedError
from tests.arrays import laws, sweep

# Where the plain result is arbitrary, ours is NaN: the sign of a NaN, and betaln at a pole.
GIVES_NAN = {"numpy.linalg.slogdet", "scipy.special.betaln"}
# LAPACK gives some numbers beside a NaN, and QR flips a sign at a 0. No slope is defined there.
NO_SLOPE = re.compile(
    r"numpy.linalg.(cholesky|eigvalsh|eigh|slogdet|qr), .* on (NaN|ties): .slopes"
)
# A float passes by accident for a dtype, a date, an expression, an `out` or a mask.
NOT_A_NUMBER = re.compile(r"as a data type|is_busday|mintypecode|\.(eval|fill|conj|fix_invalid)")
# NumPy 2.6 takes several limits for `unwrap` of floats, and raises if they are anything else.
RAISED_BY_NUMPY = re.compile(r"numpy.unwrap, f\(\w+, vector\) .*could not be broadcast")
# On a bare array of Values, the slope of one number's spread is NaN, and not 0. And from 2.6 on,
# NumPy's own code for `linspace` takes a branch at equal ends, as docs/numpy.md says.
ON_BARE_ARRAYS = re.compile(
    r"numpy.nanstd, .*: .slopes \[.*nan|numpy.l..space, .* on ties: .slopes"
)


def outcomes(name, function, calls, convert=lambda x: x):
    """For each call that plain NumPy takes: None if it is right, else the error or the fault."""
    for label, call in calls.items():
        for kind, point in laws.POINTS.items():

            def f(x, call=call):
                return call(function, convert(x))

            if (plain := laws.on_plain(f, point)) is None:
                continue
            try:
                found = laws.differentiated(f, point)
            except Exception as error:
                yield f"{label} on {kind}", error
                continue
            if name in GIVES_NAN:
                found[1][np.isnan(found[1])] = plain[1][np.isnan(found[1])]
            yield f"{label} on {kind}", laws.fault(f, point, plain, found)


def assert_right_or_refused(functions, calls, least, convert=lambda x: x):
    faults, right = [], 0
    for name, function in functions.items():
        for label, outcome in outcomes(name, function, calls, convert):
            right += outcome is None
            if outcome is not None and not isinstance(outcome, RefusedError):
                faults.append(f"{name}, {label}: {outcome!r:.200}")
    excuses = [NO_SLOPE, NOT_A_NUMBER, RAISED_BY_NUMPY] + [ON_BARE_ARRAYS] * (convert is np.asarray)
    faults = [fault for fault in faults if not any(excuse.search(fault) for excuse in excuses)]
    assert not faults, "\n".join(faults)
    assert right > least


@pytest.mark.parametrize(
    ("functions", "calls", "least"),
    [
        (sweep.NUMPY, sweep.CALLS, 6000),
        (sweep.UFUNC_METHODS, sweep.CALLS, 1000),
        (sweep.METHODS, sweep.CALLS, 700),
        # The others are refused, below. Some crash on plain numbers outside their domain.
        ({name: f for name, f in sweep.SCIPY.items() if name_of(f) in TABLE}, sweep.CALLS, 400),
        (sweep.SERIES, sweep.SERIES_CALLS, 1200),
        (sweep.FRAMES, sweep.FRAMES_CALLS, 550),
        (sweep.GROUPS, sweep.GROUPS_CALLS, 100),
        (sweep.MASKED, sweep.MASKED_CALLS, 300),
        (sweep.NUMPY, {"f(vector, masked)": sweep.MASKED_CALLS["f(vector, masked)"]}, 10),
    ],
    ids=["numpy", "ufuncs", "methods", "scipy", "series", "frames", "groups", "np.ma", "masked"],
)
def test_every_function_is_right_or_refused(functions, calls, least):
    assert_right_or_refused(functions, calls, least)


def test_a_bare_array_of_values_is_right_or_refused():
    labels = ("f(vector)", "f(square)", "f(matrix, axis=0)", "f(vector, vector)", "f(vector, 0.3)")
    calls = {label: sweep.CALLS[label] for label in labels}
    assert_right_or_refused(sweep.NUMPY | sweep.METHODS, calls, 1000, np.asarray)


def test_every_ufunc_that_the_table_lacks_is_refused_by_name():
    ufuncs = {f for f in (sweep.NUMPY | sweep.SCIPY).values() if isinstance(f, np.ufunc)}
    lacking = [f for f in ufuncs if name_of(f) not in TABLE]
    assert len(lacking) > 200
    for f in lacking:
        for x in (ag.Value(0.5), ag.Value(0.5) * np.ones(2)):
            with pytest.raises(TypeError, match=rf"{f.__name__} cannot be .* ag\.primitive"):
                f(*[x] * f.nin)


def test_every_function_that_the_table_lacks_is_refused_by_name():
    dispatched = [f for f in sweep.NUMPY.values() if isinstance(f, type(np.sum))]
    lacking = [f for f in dispatched if name_of(f) not in TABLE]
    calls = {key: sweep.CALLS[key] for key in ("f(square)", "f(vector, vector)")}
    found = [(f, outcome) for f in lacking for _, outcome in outcomes("", f, calls)]
    assert len(found) > 100
    assert [f for f, outcome in found if f"{f.__name__} cannot be" not in str(outcome)] == []


def test_the_manual_s_table_is_current():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate_numpy.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "run make docs"
