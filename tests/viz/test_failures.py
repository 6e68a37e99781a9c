"""The film of a run that fails, and of a classifier: every number is the model's, and it says
why."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_moons

import autograd_mini as ag
from autograd_mini import viz
from autograd_mini.nn import MLP, SGD, Adam, Dropout, Embedding, Layer, LayerNorm, Sequential
from autograd_mini.viz.anatomy import health
from tests.viz.graphs import PHONE, TS, XS, contents, number, shown

RANDOM = np.random.default_rng(0)
MOONS = make_moons(100, noise=0.3, random_state=0)
FRAMES = """() => frames.map((frame, i) => {
  player.jump(i);
  const texts = (selector) => [...document.querySelectorAll(selector)].map((x) => x.textContent);
  return { line: texts("#line")[0], outputs: texts("td.output"), weights: texts(".wire") };
})"""


@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["tanh", "relu", "sigmoid"]),
    st.lists(st.integers(1, 4), max_size=2),
    st.sampled_from(["mse", "sse", "sae", "bce"]),
    st.sampled_from(["fit", "batches", "after the step", "before the step"]),
)
def test_each_frame_shows_the_model_as_it_was(visit, activation, hidden, loss, how):
    model, xs = MLP(2, [*hidden, 1], activation, seed=0), np.array(XS) + 0.5
    film, optimizer, states = viz.Film(model, xs, TS), SGD(model.parameters(), 0.1), []

    def note(_=None):
        weights = [w.data for layer in model.layers for neuron in layer.neurons for w in neuron.w]
        states.append((ag.loss(model, xs, TS, loss).data, ag.predict(model, xs), weights))

    note()
    if how in ("fit", "batches"):
        size = 2 if how == "batches" else None
        ag.fit(model, xs, TS, loss, optimizer, 6, batch_size=size, seed=0, callback=[film, note])
    for _ in range(6 * ("step" in how)):
        optimizer.zero_grad()
        (error := ag.loss(model, xs, TS, loss)).backward()
        if how == "after the step":
            optimizer.step()
        film(error)
        note()
        if how == "before the step":
            optimizer.step()
    frames = visit(film.html).evaluate(FRAMES)
    assert len(frames) == 7
    for frame, (value, outputs, weights) in zip(frames, states, strict=True):
        assert number(re.search(r": loss ([^,]+)", frame["line"])[1]) == pytest.approx(
            value, rel=1e-3
        )
        outputs = ag.sigmoid(outputs) if loss == "bce" else outputs
        assert [*map(number, frame["outputs"])] == pytest.approx(outputs, abs=6e-4)
        assert sorted(map(number, frame["weights"])) == pytest.approx(sorted(weights), rel=6e-3)


def test_a_loss_of_an_unknown_kind_is_shown_only_where_it_is_known():
    model = MLP(2, [1], seed=0)
    film, losses = viz.Film(model, XS, TS), [7.0, 5.0, 3.0]
    for loss in losses:
        model.parameters()[0].data += 1
        film(loss)
    assert [frame["loss"] for frame in contents(film)["frames"]] == [*losses, None]


def diverging(steps_before=0):
    model = MLP(2, [4, 1], "tanh", seed=0)
    film, losses = viz.Film(model, XS, TS), []
    for step in range(steps_before + 400):
        error = sum((model(x) - t) ** 2 for x, t in zip(XS, TS, strict=True))
        model.zero_grad()
        error.backward()
        for p in model.parameters():
            p.data -= (10 if step >= steps_before else 1e-4) * p.grad
        film(error)
        losses.append(error.data)
    return film, next(i for i, x in enumerate(losses) if x > 1e9 * losses[0]), losses


@pytest.mark.parametrize("steps_before", [0, 1500])
def test_a_film_says_where_its_run_diverged_and_spends_its_frames_on_the_way(visit, steps_before):
    film, step, losses = diverging(steps_before)
    data, page = contents(film), visit(film.html)
    steps = [frame["step"] for frame in data["frames"]]
    assert {*range(step - 3, step + 1)} <= {*steps}
    assert sum(not math.isfinite(losses[min(x, len(losses) - 1)]) for x in steps) <= 2
    assert f"diverged at step {step:,}" in page.text_content("#status")
    assert page.locator("#diverged").count() == 1
    page.keyboard.press("End")
    assert page.locator(".wire[stroke-dasharray]").count() == page.locator(".wire").count()
    assert "not finite" in page.text_content("#network p")
    assert "not finite" in page.text_content("#output p")
    assert "accuracy 0%" in page.text_content("#line")
    assert not data["isLogit"]


@pytest.mark.parametrize("lr", [2, 1e200])
def test_a_fit_that_diverges_is_filmed_to_its_end(lr):
    model = MLP(2, [4, 1], "tanh", seed=0)
    film = viz.Film(model, XS, TS)
    with pytest.raises(ag.DivergenceError) as caught:
        ag.fit(model, XS, TS, "mse", SGD(model.parameters(), lr), callback=film)
    assert 0 <= caught.value.history.epochs - contents(film)["diverged"] <= 1


@pytest.mark.parametrize(
    ("activation", "z", "verdict"),
    [
        # σ′ is a tenth of its steepest at ±3.637, and tanh′ at ±1.818.
        ("sigmoid", 3.6, ""), ("sigmoid", -3.7, "saturated"), ("sigmoid", 800, "saturated"),
        ("tanh", 1.8, ""), ("tanh", -1.85, "saturated"),
        ("relu", -1, "dead"), ("relu", 1e-9, ""), ("step", 1, "dead"), ("linear", 50, ""),
    ],
)  # fmt: skip
def test_health_follows_the_known_slopes(activation, z, verdict):
    model = MLP(1, [1, 1], activation, seed=0)
    model.layers[0].neurons[0].w[0].data, model.layers[0].neurons[0].b.data = 0, z
    [frame] = contents(viz.Film(model, [0, 1, 2], [0, 1, 2]))["frames"]
    assert frame["health"]["1"] == (verdict[:1] or ".")


def test_saturation_needs_nine_rows_of_ten():
    assert [health([0.01] * n + [1.0] * (10 - n), "tanh") for n in (8, 9)] == ["", "saturated"]


def test_dead_neurons_are_marked_as_they_appear(visit):
    model = MLP(2, [5, 1], seed=0)
    for neuron in model.layers[0].neurons:
        neuron.b.data = 3
    film = viz.Film(model, XS, TS)
    model.layers[0].neurons[1].b.data = model.layers[0].neurons[4].b.data = -3
    film()
    page = visit(film.html)
    assert page.locator(".dead").count() == 0
    page.keyboard.press("End")
    assert page.locator(".dead").count() == 2
    assert "2 dead" in page.text_content("#network svg")


def test_the_film_ends_on_the_weights_that_patience_kept(visit):
    (xs, ys), model = MOONS, MLP(2, [16, 16, 1], "tanh", seed=0)
    film, held_out = viz.Film(model, xs[:30], ys[:30]), (xs[30:], ys[30:])
    ag.fit(model, xs[:30], ys[:30], "bce", lr=1e-4, epochs=700, callback=film)
    history = ag.fit(
        model, xs[:30], ys[:30], "bce", epochs=900, validation=held_out, patience=300, callback=film
    )
    page = visit(film.html)
    page.keyboard.press("End")
    losses = ag.loss(model, xs[:30], ys[:30], "bce").data, ag.loss(model, *held_out, "bce").data
    step, *found = re.match(
        r"Kept: epoch (\d+): loss (.*?), validation loss (.*?),", page.text_content("#line")
    ).groups()
    assert (int(step), *map(number, found)) == pytest.approx(
        (700 + history.best_epoch, *losses), rel=1e-3
    )
    assert "kept" in page.text_content("#best")
    assert contents(film)["curves"][1]["steps"][0] == 701
    assert "probability 0.5" in page.text_content("#output p")


SIDES = """(canvas) => data.xs.map((x) => {
  const [across, down] = ranges.map(([low, high], k) => Math.abs(k - (x[k] - low) / (high - low)));
  const copy = new OffscreenCanvas(1, 1).getContext("2d");
  copy.drawImage(canvas, -Math.floor(across * canvas.width), -Math.floor(down * canvas.width));
  const [red, , blue] = copy.getImageData(0, 0, 1, 1).data;
  return red < 40 ? null : Number(blue > red);
})"""


def test_as_many_dots_are_on_the_wrong_side_as_the_model_has(visit):
    model = MLP(2, [32, 32, 1], "tanh", init="glorot", seed=0)
    film = viz.Film(model, *MOONS)
    ag.fit(model, *MOONS, "bce", Adam(model.parameters(), 0.01), 400, callback=film)
    page, chosen = visit(film.html), ag.predict(model, MOONS[0]) > 0
    page.keyboard.press("End")
    sides = page.eval_on_selector("#output canvas", SIDES)
    assert sides.count(None) < 5  # Those lie under the line.
    assert all(side in (None, own) for side, own in zip(sides, chosen, strict=True))
    wrong = np.count_nonzero(chosen != MOONS[1])
    assert page.locator("circle.wrong").count() == wrong
    assert f"({wrong} wrong)" in page.text_content("#line")


def test_a_classifier_of_many_inputs_has_its_accuracy_and_a_key(visit):
    xs, model = RANDOM.normal(size=(50, 5)), MLP(5, [3], seed=0)
    film = viz.Film(model, xs, labels := xs[:, :3].argmax(axis=1))
    ag.fit(model, xs, labels, "cross_entropy", epochs=40, callback=film)
    page = visit(film.html)
    page.keyboard.press("End")
    right = np.count_nonzero(ag.predict(model, xs).argmax(axis=1) == labels)
    assert f"accuracy {2 * right}%" in page.text_content("#line")
    assert page.locator(".swatch").all_text_contents() == ["class 0", "class 1", "class 2"]


def test_columns_are_read_by_name():
    frame, model = pd.DataFrame({"a": [0.0, 1, 2], "b": [5.0, 3, 9]}), MLP(2, [1], seed=0)
    film = viz.Film(model, frame[["b", "a"]], [1, 2, 4])
    ag.fit(model, frame, [1, 2, 4], epochs=2, callback=film)
    data = contents(film)
    assert data["names"] == ["a", "b"]
    assert np.ravel(data["frames"][-1]["table"]) == pytest.approx(
        ag.predict(model, frame), rel=1e-5
    )


def test_a_swipe_on_the_loss_curve_does_not_jump(visit):
    page = visit(diverging()[0].html, **PHONE)
    page.dispatch_event("#loss svg", "pointerdown", {"clientX": 300})
    assert page.input_value("#slider") == "0"
    page.locator("#loss svg").click(position={"x": 200, "y": 50})
    assert page.input_value("#slider") != "0"


def test_the_new_modules_are_drawn_like_the_others():
    tokens = RANDOM.integers(0, 5, (8, 2))
    model = Sequential(
        Embedding(5, 2, seed=0), LayerNorm(4), Layer(4, 3, "tanh", seed=0), Dropout(0.5, seed=0),
        Layer(3, 1, False, seed=0),
    )  # fmt: skip
    film = viz.Film(model, tokens, tokens.sum(axis=1))
    ag.fit(model, tokens, tokens.sum(axis=1), epochs=3, callback=film)
    data = contents(film)
    assert [*data["activations"].values()] == ["input", "Embedding", "LayerNorm", "tanh", "linear"]
    assert np.ravel(data["frames"][-1]["table"]) == pytest.approx(
        ag.predict(model, tokens), rel=1e-5
    )
    weights = model[1].weight + [w for i in (2, 4) for neuron in model[i].neurons for w in neuron.w]
    assert sorted(data["frames"][-1]["weights"]) == pytest.approx(
        sorted(ag.plain(weights)), rel=6e-3
    )
    nodes, edges = shown(viz.network(model))
    assert ["3 × tanh", "then Dropout(0.5)"] in nodes
    assert len(edges) == len(weights)
    titles = [node[0] for node in shown(viz.draw(ag.loss(model, tokens, tokens[:, 0])))[0]]
    assert {"Embedding", "LayerNorm", "Dropout"} <= set(titles)
    assert viz.plot_gradients(model, tokens, tokens[:, 0]).lines[0].get_xdata().tolist() == [
        1,
        2,
        3,
        4,
    ]


def test_a_film_refuses_a_run_that_it_did_not_see():
    seen, other = (MLP(2, [4, 1], "tanh", seed=0) for _ in range(2))
    film, unused = viz.Film(seen, XS, TS), viz.Film(other, XS, TS)
    ag.fit(other, XS, TS, epochs=100, callback=film)
    with pytest.raises(ValueError, match="another model's"):
        film._repr_html_()
    with pytest.raises(ValueError, match="callback=film"):
        unused._repr_html_()
