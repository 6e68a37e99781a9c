"""An array is one card, with its shape and a heat map."""

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import Value, nn, viz
from autograd_mini.viz.heat import heat_map
from autograd_mini.viz.recording import record

DATA = np.array([[1.0, 2], [3, -1], [0.5, 4]])


def loss_of(data=DATA):
    weights = np.stack([Value(0.5, "a"), Value(-0.25, "b")])
    return np.sum(np.tanh(data @ weights) ** 2)


def test_each_cell_has_its_value_and_its_gradient():
    cards = {card.formula(): card for card in record(loss_of()).cards}
    assert [*cards] == ["a", "b", "[a, b]", "data1", "data1 @ v1", "tanh(v2)", "v3²", "sum(v4)"]
    z, card = DATA @ [0.5, -0.25], cards["data1 @ v1"]
    assert (str(card.grid), heat_map(card).shown(card.values)) == ("array of 3", z.tolist())
    assert heat_map(card).shown(card.gradients) == pytest.approx(2 * np.tanh(z) / np.cosh(z) ** 2)


def test_the_steps_give_the_rule_and_end_at_the_gradients():
    text, z = viz.steps(loss_of()), DATA @ [0.5, -0.25]
    assert "∂out/∂v2 += ∂out/∂v3 × (1 − tanh(v2)²), element by element" in text
    assert f"∂out/∂a = {DATA[:, 0] @ (2 * np.tanh(z) / np.cosh(z) ** 2):.4g}" in text


def test_a_large_array_is_thinned_and_its_range_is_still_true():
    numbers = np.random.default_rng(0).normal(size=(700, 300))
    [card] = [c for c in record(np.sum((numbers * Value(1)) ** 2)).cards if c.name == "v2"]
    assert heat_map(card).is_thinned
    assert len(card.values) < 1200
    assert (min(card.values), max(card.gradients)) == (numbers.min(), 2 * numbers.max())


def test_a_picture_marks_where_a_nan_began():
    with np.errstate(all="ignore"):
        root = np.sum(np.log(DATA * Value(2)) + 1)
    assert [card.problem for card in record(root).cards if card.problem] == [
        "log(-2) is nan at [1, 1]"
    ]


def test_the_page_steps_through_arrays_and_a_cell_can_be_asked(visit):
    page = visit(viz.explain(loss_of(), lr=0.1).html)
    while page.is_enabled("#next"):
        page.click("#next")
    page.click("#card-3", force=True)
    assert "data1 is data" in page.inner_text("#why")
    page.keyboard.press("Escape")
    page.click("#card-4 .cell[data-cell='1']", force=True)
    slope = 2 * np.tanh(1.75) / np.cosh(1.75) ** 2
    assert page.inner_text("#element") == f"v2[1] is 1.75, and its gradient is {slope:.4g}."


def test_a_long_computation_on_arrays_folds_and_opens(visit):
    field = DATA * Value(0.1, "k")
    for _ in range(80):
        with ag.group("step"):
            field = field + 0.1 * np.sin(np.roll(field, 1, 0)) * field[0, 0]
    page = visit(viz.explain(field.sum()).html)
    page.evaluate("data.scenes.forEach((_, i) => { open(i); player.jump(scene.steps.length); })")
    assert page.evaluate("data.scenes.length") > 1


def test_a_compiled_call_is_one_card():
    f = ag.compile(lambda x, y: (x * y).tanh())
    for _ in range(3):
        root = f(Value(2, "x"), Value(0.5, "y"))
    assert f.stats.native == 1
    assert f"∂out/∂y = {2 / np.cosh(1) ** 2:.4g}" in viz.steps(root)


class ByNumPy(nn.Module):
    def __init__(self):
        self.layer = nn.Layer(2, 3, "tanh", seed=0)
        self.weights = [Value(x) for x in (0.3, -0.2, 0.5)]

    def __call__(self, x):
        return np.stack(self.weights) @ np.stack(self.layer(x))


def test_the_neurons_of_a_model_that_uses_arrays_are_found():
    ax = viz.plot_gradients(ByNumPy(), DATA, [1, 0, 1])
    assert ax.get_xticks().tolist() == [1, 2]
