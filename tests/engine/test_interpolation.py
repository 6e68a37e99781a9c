from math import inf, nan

import numpy as np
import pandas as pd
import pytest

import autograd_mini as ag

TABLES = [
    ([0, 1, 3, 4], [5, -1, 2, 0.1]),
    ([2], [7]),
    ([0, 0, 1, 1, 3, 3], [1, 2, 3, 4, 5, 6]),
    ([0, 1, 2, 3, 4], [inf, inf, 1, nan, 2]),
    (np.sort(np.random.default_rng(0).uniform(0, 4, 37)), np.sin(np.arange(37))),
]


@pytest.mark.parametrize(("xs", "ys"), TABLES)
def test_values_are_numpys(xs, ys):
    x = np.array([*np.arange(-1, 5, 0.25), -inf, inf])
    np.testing.assert_allclose(ag.interp(x, xs, ys), np.interp(x, xs, ys), rtol=1e-14)
    np.testing.assert_array_equal(ag.interp(xs, xs, ys), np.interp(xs, xs, ys))
    assert np.isnan(ag.interp(nan, xs, ys))


def test_it_is_differentiable_in_all_three():
    by_x, by_xs, by_ys = ag.grad(ag.interp, (0, 1, 2))(1.5, [0, 1, 3], [0, 2, 8])
    assert (by_x, by_xs.tolist(), by_ys.tolist()) == (3, [0, -2.25, -0.75], [0, 0.75, 0.25])
    mixed = ag.jacobian(ag.grad(ag.interp), 2)(1.5, [0, 1, 3], [0, 2, 8])
    assert mixed.tolist() == [0, -0.5, 0.5]


def test_slopes_at_the_points_and_beyond_the_ends():
    slope = ag.grad(lambda x: ag.interp(x, [0, 1, 3], [0, 2, 8]))
    assert [slope(x) for x in (-1, 0, 1, 3, 4)] == [0, 2, 3, 3, 0]
    assert ag.grad(ag.interp, 2)(9, [0, 1], [0, 2]).tolist() == [0, 1]
    assert isinstance(ag.interp(ag.Value(9), [0, 1], [0, 2]), ag.Value)


def test_it_reads_only_a_few_points_of_a_long_table():
    assert ag.interp(1e11 + 0.5, range(10**12), range(0, 2 * 10**12, 2)) == 2e11 + 1


def test_columns_are_read_by_position():
    frame = pd.DataFrame({"x": [0, 2], "y": [0, 8]}, index=[1, 0])
    assert ag.interp(0.5, frame.x, frame.y) == 2


@pytest.mark.parametrize(
    ("xs", "ys", "error", "message"),
    [
        ([0, 1], [0], ValueError, "got 2 and 1"),
        ([], [], ValueError, "at least one"),
        ([1, 0], [0, 1], ValueError, "reverse xs and ys"),
        (3, [0], TypeError, "flat list or array as xs"),
        ([0, 1], np.eye(2), TypeError, "flat list or array as ys"),
        ([0, 1], np.ma.masked_equal([0, 9], 9), TypeError, "masked"),
    ],
)
def test_a_bad_table_is_refused(xs, ys, error, message):
    with pytest.raises(error, match=message):
        ag.interp(0.5, xs, ys)
