import numpy as np
import pytest
from matplotlib.figure import Figure

import autograd_mini as ag
from autograd_mini import viz
from autograd_mini.nn import MLP


@pytest.fixture
def ax():
    return Figure().subplots()


def test_plot_loss_shows_both_curves_and_the_stopping_point(ax):
    assert viz.plot_loss(ag.History([3, 2, 1], [4, 3, 5], "patience", 2), ax=ax) is ax
    assert [list(line.get_ydata()) for line in ax.lines[:2]] == [[3, 2, 1], [4, 3, 5]]
    assert [line.get_xdata()[0] for line in ax.lines[2:]] == [2, 3]


@pytest.mark.parametrize(
    ("weight", "bias", "ys"),
    [(0.5, 0, [0, 0, 1, 1]), (8, -8, [0, 0, 1, 1]), (1, -1, [-1, -1, 1, 1])],
    ids=["outputs", "logits", "signs"],
)
def test_plot_boundary_draws_the_line_where_the_class_changes(ax, weight, bias, ys):
    model = MLP(2, [1])
    model.load_state_dict({"0.weight": [[weight, 0]], "0.bias": [bias]})
    viz.plot_boundary(model, [[0, 0], [0, 1], [2, 0], [2, 1]], ys, ax=ax)
    np.testing.assert_allclose(ax.collections[1].get_paths()[0].vertices[:, 0], 1)


def test_plot_boundary_takes_several_classes(ax):
    viz.plot_boundary(MLP(2, [3], seed=0), [[0, 0], [0, 1], [2, 0]], [0, 1, 2], ax=ax)
    assert ax.get_legend_handles_labels()[1] == ["t = 0", "t = 1", "t = 2"]


def test_plot_function_draws_the_derivative_on_new_axes():
    x, slope = viz.plot_function(ag.sin, -3, 3).lines[-1].get_data()
    np.testing.assert_allclose(slope, np.cos(x), atol=1e-15)


def test_plot_descent_follows_the_gradient(ax):
    viz.plot_descent(lambda x, y: x * x + 2 * y * y, (1, 1), lr=0.1, steps=2, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[1, 1], [0.8, 0.6], [0.64, 0.36]])
    ax.clear()
    viz.plot_descent(lambda x: x**4, 3, lr=1, ax=ax)
    assert ax.get_legend_handles_labels()[1] == ["from 3, diverged"]


def test_logits_are_recognised_even_if_none_is_negative(ax):
    model = MLP(2, [1])
    model.load_state_dict({"0.weight": [[0.4, 0]], "0.bias": [0.01]})
    viz.plot_boundary(model, [[0, 0], [0, 1], [0, 2], [1, 0]], [1, 0, 1, 1], ax=ax)
    assert ax.get_legend_handles_labels()[1][0] == "y = 0"


def test_a_pole_does_not_flatten_the_plot_but_growth_is_kept(ax):
    assert max(map(abs, viz.plot_function(ag.tan, -3, 3, ax=ax).get_ylim())) < 100
    assert viz.plot_function(ag.exp, -20, 10, ax=ax).get_ylim()[1] > 22_000


def test_descent_from_outside_the_domain_is_refused(ax):
    with pytest.raises(ValueError, match="inside its domain"):
        viz.plot_descent(ag.log, -1, ax=ax)
