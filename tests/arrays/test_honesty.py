"""Code that asks what an array is, or goes where no hook reaches: right, or refused."""

import math

import numpy as np
import pandas as pd
import pytest

import autograd_mini as ag
from autograd_mini import check
from autograd_mini.engine.calls import RefusedError
from tests.arrays import laws

X, NAN = np.array([1.0, 2.0]), math.nan
GAPPY = pd.DataFrame({"a": [1.0, NAN, 2.0], "b": [3.0, 1.0, 1.0]})


def to_series(x):
    return x * (x.dtype == np.float64)


def written_through_a_frame(x):
    frame = pd.DataFrame({"a": x})
    frame.loc[0, "a"] = 0
    return x.sum()


def written_after_ravel(x):
    doubled = x.reshape(2, 3).T * 2
    doubled.ravel()[0] = 100
    return doubled


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x if np.issubdtype(x.dtype, np.floating) else x / 255,
        to_series,
        written_through_a_frame,
        written_after_ravel,
        lambda x: x.reshape(2, 3).T.ravel("K"),
        lambda x: (x.reshape(2, 3).T * 2).flatten("A"),
        lambda x: np.asanyarray(x).sum(),
    ],
)
def test_an_array_acts_as_one_of_floats(f):
    laws.assert_right(f)


def complex_solve(b):
    return abs(np.linalg.solve([[1 + 1j]], b))[0]


def test_complex_numbers_are_refused_under_grad_and_computed_under_compile():
    with pytest.raises(RefusedError, match="solve of complex numbers"):
        ag.grad(complex_solve)(np.ones(1))
    compiled = ag.compile(complex_solve)
    assert [compiled(np.ones(1)) for _ in range(4)] == [pytest.approx(0.5**0.5)] * 4


@pytest.mark.parametrize(
    "f",
    [
        lambda x: pd.notna(x[0] * np.array([1, NAN, 3])).sum() * x[1],
        lambda x: (GAPPY @ x - GAPPY.b).sum(),
        lambda x: GAPPY.a.apply(lambda a: a * x[0]).count() * x[1],
        lambda x: pd.DataFrame([{"a": x[0], "b": 1.0}]).sum(numeric_only=True).sum(),
        lambda x: np.nan_to_num(np.array([x[0], x[1] * NAN])).sum(),
        lambda x: np.nan_to_num([x[0], x[1] * NAN]).sum(),
        lambda x: x[0] * ~(np.array([x.tolist()[0], 1.0])[0] > 0),
        lambda x: np.logical_and(np.asarray(x), np.asarray(x)).sum() * x[0],
    ],
)
def test_where_no_hook_reaches_the_value_is_right_or_refused(f):
    try:
        value, _ = ag.value_and_grad(f)(X)
    except RefusedError as error:
        value = str(error)
    assert "np.stack" in value if isinstance(value, str) else value == f(X)


def test_a_function_that_stays_with_our_arrays_runs_once():
    calls = []

    def f(x):
        calls.append(type(x))
        return np.nansum(x * [1, NAN]) + (GAPPY.a * x[0]).sum() + np.array([x[0], x[1]]).sum()

    assert ag.grad(f)(X).tolist() == [5, 1]
    assert len(calls) == 1


def test_the_checker_finds_a_branch_on_a_type():
    report = check.check_grad(lambda x: x * x if isinstance(x, float) else x, [3.0])
    assert (report.verdict, report.rows[0].backward, report.rows[0].reference) == ("wrong", 3, 9)
    assert "another value on Values than on floats" in report.explanation


def added_into(x, p):
    p += x.reshape(1, 2) @ x
    return p


def placed_in(x, a):
    a[:1, :2] = x
    return a


def test_an_array_of_floats_refuses_values_and_the_way_out_works():
    with pytest.raises(RefusedError, match=r"np\.zeros\(n, like=x\)"):
        ag.jacobian(lambda x: added_into(x, np.zeros(2)))(X)
    with pytest.raises(RefusedError, match=r"np\.eye\(n, like=x\)"):
        ag.jacobian(lambda x: placed_in(x, np.eye(3)))(X)
    laws.assert_right(lambda x: added_into(x, np.zeros(2, like=x)), X)
    laws.assert_right(lambda x: placed_in(x, np.eye(3, like=x)), X)


def test_a_write_to_np_asarray_is_refused():
    def f(x):
        np.asarray(x)[0] = 0
        return x.sum()

    with pytest.raises(RefusedError, match=r"leave np\.asarray out"):
        ag.grad(f)(X)


def test_a_frame_of_a_matrix_is_refused_and_the_way_out_works():
    with pytest.raises(RefusedError, match=r"dict\(enumerate\(x\.T\)\)"):
        ag.grad(lambda x: pd.DataFrame(x).sum().sum())(np.eye(2))
    laws.assert_right(lambda x: pd.DataFrame(dict(enumerate(x.reshape(3, 2).T))).mean())


def test_pandas_still_asks_for_our_column():
    assert pd.Series(X * ag.Value(2)).dtype.name == "value"
