"""All of NumPy, called in many ways, under a transformation: right, or refused."""

import numpy as np
import pytest

from autograd_mini.arrays.dispatch import TABLE, name_of
from tests.arrays import laws, sweep

# Where the plain result is arbitrary, ours is NaN: the sign of a NaN, and betaln at a pole.
GIVES_NAN = {"numpy.linalg.slogdet", "scipy.special.betaln"}


def is_past_the_border(fault):
    """docs/numpy.md lists these: on a list or a bare array, NumPy asks nothing of a Value."""
    names = ("numpy.nan_to_num", "numpy.logical_and", "numpy.logical_or")
    return fault.startswith(names) and ("[vector, floats]" in fault or "bare" in fault)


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


@pytest.mark.parametrize("group", ["NUMPY", "UFUNC_METHODS", "SCIPY", "METHODS"])
def test_every_function_is_right_or_refused(group):
    faults, right = [], 0
    for name, function in getattr(sweep, group).items():
        for label, outcome in outcomes(name, function, sweep.CALLS):
            right += outcome is None
            # A Value in place of a count or a dtype gets NumPy's own errors too.
            if isinstance(outcome, str | RecursionError | AssertionError):
                faults.append(f"{name}, {label}: {outcome}")
    assert [fault for fault in faults if not is_past_the_border(fault)] == []
    assert right > 300


def test_what_the_table_lacks_is_refused_by_name():
    refused = 0
    for name, function in (sweep.NUMPY | sweep.SCIPY).items():
        is_dispatched = isinstance(function, np.ufunc | type(np.sum))
        if is_dispatched and name_of(function) not in TABLE:
            calls = {key: sweep.CALLS[key] for key in ("f(square)", "f(number, number)")}
            for _, outcome in outcomes(name, function, calls):
                if "cannot be differentiated" in str(outcome):
                    assert function.__name__ in str(outcome)
                    refused += 1
                else:
                    assert outcome is None or "Value" in str(outcome), name
    assert refused > 300
