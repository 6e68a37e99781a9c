"""The film: what it holds, and its page in a real browser."""

import base64
import random
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import autograd_mini as ag
from autograd_mini import viz
from autograd_mini.nn import MLP, SGD, Adam, Module
from tests.viz.graphs import PHONE, TS, XS, HandWritten, contents, number, points, xor_model


def unpacked(packed):
    low, high, text = packed
    return low + (high - low) * np.frombuffer(base64.b64decode(text), np.uint8) / 254


def train(model, epochs, callback=None):
    return ag.fit(model, XS, TS, "sse", SGD(model.parameters(), 0.5), epochs, callback=callback)


@pytest.fixture(scope="module")
def xor_film():
    model = xor_model()
    film = viz.Film(model, XS, TS)
    return film, train(model, 3000, film)


def test_filming_changes_no_result(compile):
    def run(is_filmed):
        model = MLP(2, [3, 1], "tanh", seed=0)
        film = viz.Film(model, XS, TS) if is_filmed else None
        options = {"batch_size": 2, "seed": 0, "callback": film, "compile": compile}
        history = ag.fit(model, XS, TS, "mse", Adam(model.parameters()), 30, **options)
        assert history.compiled == compile
        assert not film or film.html
        return history.loss, [(p.data, p.grad) for p in model.parameters()]

    assert run(is_filmed=True) == run(is_filmed=False)


def test_making_the_page_leaves_a_models_state_and_its_random_draws_alone():
    class Noisy(Module):
        def __init__(self):
            self.w, self.calls = ag.Value(1), 0

        def __call__(self, x):
            self.calls += 1
            return self.w * x[0] + random.random() + np.random.random()

    def next_draws(is_filmed):
        random.seed(0)
        np.random.seed(0)
        model = Noisy()
        assert not is_filmed or viz.Film(model, [1, 2], [1, 3]).html
        return model.calls, random.random(), np.random.random()

    assert next_draws(is_filmed=True) == next_draws(is_filmed=False)


def test_a_frame_holds_the_model_as_it_was_at_its_step(xor_film):
    data = contents(xor_film[0])
    frame, model = data["frames"][len(data["frames"]) // 2], xor_model()
    train(model, frame["step"])
    outputs = [model(x).data for x in XS]
    assert np.ravel(frame["table"]) == pytest.approx(outputs, rel=1e-5)
    assert frame["loss"] == pytest.approx(np.sum((np.array(outputs) - TS) ** 2), rel=1e-5)
    weights = [w.data for layer in model.layers for neuron in layer.neurons for w in neuron.w]
    by_wire = sorted(zip(data["wires"], frame["weights"], strict=True), key=lambda w: w[0][::-1])
    assert [weight for _, weight in by_wire] == pytest.approx(weights, rel=6e-3)
    (left, right), (bottom, top) = data["ranges"]
    corners = [left, bottom], [right, bottom], [right, top]
    plane, third = unpacked(frame["outputs"][0]), unpacked(frame["neurons"][4])
    assert plane[[0, 89, -1]] == pytest.approx([model(x).data for x in corners], abs=3e-3)
    assert third[[0, 13, -1]] == pytest.approx(
        [model.layers[0](x)[2].data for x in corners], abs=3e-3
    )


def test_frames_show_the_plateau_the_fall_and_the_late_approach(xor_film):
    frames = contents(xor_film[0])["frames"]
    assert (frames[0]["step"], frames[-1]["step"]) == (0, 3000)
    counts, _ = np.histogram([frame["loss"] for frame in frames], [0, 0.01, 0.1, 0.9, 2])
    assert min(counts) >= 10


def test_a_long_run_of_a_large_network_keeps_few_weights_and_makes_a_small_file(tmp_path):
    model, history = MLP(2, [16] * 7 + [1], "tanh", seed=0), ag.History()
    film = viz.Film(model, points(5000), range(5000))
    for _ in range(2000):
        history.loss += np.random.default_rng(history.epochs).random(500).tolist()
        film(history)
    film.save(tmp_path / "long.html")
    assert len(film._run.weights) < 250
    assert 1e6 < (tmp_path / "long.html").stat().st_size < 3e6
    assert repr(film) == "<film of 1,000,000 epochs>"


@pytest.mark.parametrize("is_told", [False, True], ids=["film()", "film(error)"])
def test_a_loop_of_ones_own_with_a_model_of_ones_own(is_told):
    model, errors = HandWritten(), []
    film, optimizer = viz.Film(model, XS, TS), SGD(model.parameters(), 0.1)
    for _ in range(5):
        error = ag.mean([(model(x) - t) ** 2 for x, t in zip(XS, TS, strict=True)])
        optimizer.zero_grad()
        error.backward()
        optimizer.step()
        film(error) if is_told else film()
        errors.append(error.data)
    data = contents(film)
    assert data["curves"][0]["losses"][:5] == pytest.approx(errors, rel=1e-5)
    assert list(data["sizes"].values()) == [2, 3, 1]
    weights = [w.data for line in model.hidden for w in line[:2]] + [w.data for w in model.out[:3]]
    assert sorted(data["frames"][-1]["weights"]) == pytest.approx(sorted(weights), rel=6e-3)


@pytest.mark.parametrize("xs", [[0, 1, 2], [[[0, 9]], [[1, 9]], [[2, 9]]]], ids=["flat", "shaped"])
def test_a_model_that_looks_its_input_up_is_filmed_without_a_curve(xs):
    class Lookup(Module):
        def __init__(self):
            self.table, self.head = [ag.Value(i) for i in range(3)], MLP(1, [2, 1], "tanh", seed=0)

        def __call__(self, x):
            return self.head([self.table[int(np.ravel(x)[0])]])

    model = Lookup()
    film = viz.Film(model, xs, [1, 0, 1])
    ag.fit(model, xs, [1, 0, 1], epochs=3, callback=film)
    data = contents(film)
    assert (data["ranges"], len(data["wires"])) == ([], 2)
    assert np.ravel(data["frames"][-1]["table"]) == pytest.approx(ag.predict(model, xs), rel=1e-5)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: viz.Film(ag.sin, XS, TS), TypeError, "must be a Module"),
        (lambda: viz.Film(xor_model(), XS, [0]), ValueError, "4 rows but ys has 1"),
        (lambda: viz.Film(xor_model(), XS, TS, loss="l7"), ValueError, "unknown loss"),
        (lambda: viz.Film(xor_model(), XS, TS).save("a.gif"), ValueError, ".html"),
    ],
)
def test_bad_input_is_refused(make, error, words):
    with pytest.raises(error, match=words):
        make()


IS_BLUE = """(canvas, [x1, x2]) => {
  const [x, y] = [x1, 1 - x2].map((each) => (0.12 + 0.76 * each) * canvas.width);
  const copy = new OffscreenCanvas(1, 1).getContext("2d");
  copy.drawImage(canvas, -x, -y);
  const [red, , blue] = copy.getImageData(0, 0, 1, 1).data;
  return Number(blue > red);
}"""


def test_the_page_plays_from_the_plateau_to_the_solution(visit, xor_film):
    film, history = xor_film
    page = visit(film.html)

    def state():
        outputs = list(map(number, page.locator("td.output").all_text_contents()))
        wire = float(page.locator(".wire").first.get_attribute("stroke-width"))
        return outputs, wire, float(page.get_attribute("#cursor", "x1"))

    first = state()
    assert page.text_content("#line") == (
        f"Epoch 0 of 3,000: loss {history.loss[0]:.4g}, accuracy 50% (2 wrong)"
    )
    page.click("#play")
    expect(page.locator("#line")).to_have_text(re.compile(r"Epoch ([3-9]|\d\d+) of"))
    page.keyboard.press("End")
    last = state()
    assert first[0] == pytest.approx([0.6] * 4, abs=0.05)
    assert last[0] == pytest.approx(TS, abs=0.05)
    assert (last[1] > first[1], last[2] > first[2], page.text_content("#play")) == (
        True,
        True,
        "Play",
    )
    is_blue = [page.eval_on_selector("#output canvas", IS_BLUE, row) for row in XS]
    assert is_blue == TS
    assert page.locator("#network image").count() == 7


@pytest.mark.parametrize(
    ("inputs", "outputs", "loss", "panels"),
    [(1, 1, "mse", 3), (2, 3, "cross_entropy", 3), (20, 1, "mse", 2)],
)
def test_other_tasks_fit_a_phone_and_names_stay_text(visit, inputs, outputs, loss, panels):
    names = ["</script><img src=x>", *map(str, range(1, inputs))]
    xs = pd.DataFrame(np.random.default_rng(0).normal(size=(30, inputs)), columns=names)
    model, ys = MLP(inputs, [20, outputs], seed=0), np.arange(30) % 3
    film = viz.Film(model, xs, ys)
    ag.fit(model, xs, ys, loss, epochs=3, validation=(xs, ys), callback=film)
    page = visit(film.html, **PHONE, color_scheme="dark")
    page.keyboard.press("End")
    boxes = [each.bounding_box() for each in page.locator("section:visible").all()]
    assert len(boxes) == panels
    assert all(box["x"] + box["width"] <= 390 and box["height"] > 100 for box in boxes)
    assert "16 of 20" in page.text_content("#network")
    assert (page.locator("#loss .curve").count(), page.locator("img").count()) == (2, 0)


def test_a_run_that_blew_up_can_be_watched_in_a_notebook(visit):
    model = MLP(2, [3, 1], "linear", seed=0)
    film = viz.Film(model, XS, TS)
    for size in 1e10, 1e200:
        for parameter in model.parameters():
            parameter.data = size
        film()
    page = visit(f'<meta charset="utf-8">{film._repr_html_()}').frames[1]
    page.locator("#slider").fill("2")
    assert re.match("Step 2 of 2: loss (∞|NaN)", page.text_content("#line"))
