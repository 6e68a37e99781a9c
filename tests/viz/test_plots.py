import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import autograd_mini as ag
from autograd_mini import viz
from autograd_mini.nn import MLP, SGD
from tests.viz.graphs import TS, XS, HandWritten, points, xor_model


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


def test_plot_loss_takes_lists_and_gives_each_run_a_colour_and_a_label(ax):
    viz.plot_loss(ag.History([3, 2], [4, 3]), ax=ax)
    viz.plot_loss([ag.Value(5), np.float32(1)], label="$Adam$", ax=ax)
    viz.plot_loss([[1, 2], ag.History([2, 1])], ax=ax)
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["run 1", "run 1, validation", "$Adam$", "run 3", "run 4"]
    assert len({line.get_color() for line in ax.lines}) == 4
    assert list(ax.lines[2].get_ydata()) == [5, 1]


@pytest.mark.parametrize("bad", [[], ag.History(), "12", [1, "2"], 3.0, {1: 2}])
def test_plot_loss_refuses_what_is_no_run(ax, bad):
    with pytest.raises(ValueError, match="a list of losses"):
        viz.plot_loss(bad, ax=ax)


def test_the_plateau_of_xor_takes_up_half_of_the_plot(ax):
    model = xor_model()
    losses = ag.fit(model, XS, TS, "sse", SGD(model.parameters(), 0.5), 10_000).loss
    viz.plot_loss(losses, ax=ax).figure.savefig(io.BytesIO())
    end = sum(loss > 0.9 for loss in losses)
    assert (ax.transData + ax.transAxes.inverted()).transform((end, 1))[0] > 0.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("last", [1e295, 1.7e308, np.inf, np.nan])
def test_a_loss_that_blows_up_stays_in_view(ax, last):
    viz.plot_loss([1, 1e100, 1e200, last], ax=ax).figure.savefig(io.BytesIO())
    spots = (ax.transData + ax.transAxes.inverted()).transform(ax.lines[0].get_xydata()[:3])
    assert 0 < spots[0, 1] < 0.05 < 0.3 < spots[1, 1] < spots[2, 1] < 1


@pytest.mark.parametrize(
    "f",
    [lambda x: x[0] - 1, lambda x, y: ag.Value(x) - 1, lambda x: [ag.sigmoid(x[0] - 1)]],
    ids=["of a row", "of two numbers", "a list"],
)
def test_plot_boundary_takes_a_plain_function_and_has_a_colour_bar(ax, f):
    viz.plot_boundary(f, [[0, 0], [0, 1], [2, 0], [2, 1]], [0, 0, 1, 1], ax=ax)
    np.testing.assert_allclose(ax.collections[1].get_paths()[0].vertices[:, 0], 1, atol=1e-6)
    assert ax.figure.axes[1].get_ylabel() == "output y"


def test_plot_gradients_shows_each_layers_size_and_changes_no_grad(ax):
    library, own, xs = MLP(2, [4] * 5 + [1], "sigmoid", seed=0), HandWritten(), points(10)
    layers = {
        library: [layer.parameters() for layer in library.layers],
        own: [[w for line in own.hidden for w in line], own.out],
    }
    for (model, parts), name in zip(layers.items(), ["deep", "own"], strict=True):
        viz.plot_gradients(model, xs, [1] * 10, "sse", label=name, ax=ax)
        assert not any(p.grad for p in model.parameters())
        sum((model(x) - 1) ** 2 for x in xs).backward()
        sizes = [np.sqrt(np.mean([p.grad**2 for p in part])) for part in parts]
        np.testing.assert_allclose(ax.lines[-1].get_ydata(), sizes, rtol=1e-12)
    assert (ax.get_yscale(), ax.get_legend_handles_labels()[1]) == ("log", ["deep", "own"])
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


@pytest.mark.parametrize(
    ("activation", "biases", "notes"),
    [
        ("relu", [0, -9, 0, 0], ["25% dead", ""]),
        ("sigmoid", [9, -9, 0, 0], ["50% saturated", ""]),
        ("relu", [-9] * 4, ["100% dead\nno gradient", ""]),
    ],
)
def test_plot_gradients_gives_the_share_of_dead_and_saturated_neurons(
    ax, activation, biases, notes
):
    model = MLP(2, [4, 1], activation, seed=0)
    model.load_state_dict(model.state_dict() | {"0.weight": [[0.5, 0.5]] * 4, "0.bias": biases})
    viz.plot_gradients(model, points(10), [1] * 10, ax=ax)
    assert [text.get_text() for text in ax.texts] == notes
