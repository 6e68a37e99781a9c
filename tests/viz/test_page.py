"""The step-through page, in a real browser."""

import math
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import autograd_mini as ag
from autograd_mini import Value, viz
from autograd_mini.engine.graph import topological_order
from autograd_mini.nn import MLP
from autograd_mini.viz import scenes, trail
from autograd_mini.viz.recording import record
from tests.viz.graphs import (
    PHONE,
    attention,
    batch_loss,
    contents,
    number,
    points,
    recurrence,
    xor_model,
)
from tests.viz.labels import LABELS


def square():
    x = Value(3, "x")
    return x * x


def test_stepping_to_the_end_shows_the_gradients_of_backward(visit):
    root = (1 - MLP(2, [2, 1], "tanh", "sigmoid", seed=0)([0.5, -1])) ** 2
    page, lines = visit(viz.explain(root).html), []
    while page.is_enabled("#next"):
        page.keyboard.press("ArrowRight")
        lines.append(page.inner_text("#line"))
    written = viz.steps(root).split("\nGradients")[0].splitlines()
    assert lines[0].startswith("Given: w1[1,1] = 0.6888")
    assert lines[1:] == [line[2:] for line in written if line[0] == " "][11:]  # Past the leaves.
    root.backward()
    expected = sorted(node.grad for node in topological_order([root]) if node.inputs or node.label)
    texts = page.locator(".node .gradient").all_text_contents()
    assert sorted(float(text.replace("−", "-")) for text in texts) == pytest.approx(
        expected, rel=1e-3
    )
    assert (
        sorted(
            map(float, page.eval_on_selector_all(".node", "ns => ns.map(n => n.dataset.gradient)"))
        )
        == expected
    )


def test_gradients_add_up_and_a_click_lists_the_parts(visit):
    page = visit(viz.explain(square()).html)
    page.locator("#slider").fill("4")
    assert (page.text_content("#card-0 .gradient"), page.locator(".edge.lit").count()) == ("3", 1)
    page.click("#next")
    assert page.text_content("#card-0 .gradient") == "6"
    page.click("#card-0")
    assert page.locator("#steps li").count() == 2
    page.click("#back")
    page.click("#play")
    page.wait_for_selector("#next:disabled")


def test_labels_stay_text(visit):
    page = visit(viz.explain(ag.sum([Value(1, label) for label in LABELS])).html)
    page.keyboard.press("ArrowRight")
    assert page.text_content("#line").startswith(f"Given: {LABELS[0]} = 1, {LABELS[1]} = 1")
    for i, label in enumerate(LABELS):
        page.dispatch_event(f"#card-{i}", "click")
        assert page.text_content("#why h2") == f"The gradient of {label} comes to 1"
        assert label.startswith(page.locator(f"#card-{i} text").first.text_content())
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


def test_pan_and_zoom_move_the_view(visit):
    page = visit(viz.explain(square()).html)

    def view():
        return list(map(float, page.get_attribute("#stage > svg", "viewBox").split()))

    first = view()
    page.click("#zoom-in")
    zoomed = view()
    page.mouse.move(50, 50)
    page.mouse.down()
    page.mouse.move(150, 50)
    assert zoomed[2] < first[2]
    assert view()[0] < zoomed[0]


def test_it_fits_a_dark_phone_even_for_a_folded_graph(visit):
    model = MLP(2, [16, 16, 1], seed=0)
    html = viz.explain(ag.sum([model([t, 1]) for t in range(50)])).html
    page = visit(html, viewport={"width": 360, "height": 700}, color_scheme="dark")
    page.keyboard.press("End")
    assert "folded" in page.inner_text("#status")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 17, 23)"


def test_several_pages_in_a_notebook_are_independent(visit):
    page = visit(f'<meta charset="utf-8">{viz.explain(square())._repr_html_() * 2}')
    first, second = page.frames[1:]
    first.click("#next")
    assert (first.input_value("#slider"), second.input_value("#slider")) == ("1", "0")


def card(page, name):
    return page.locator(f'.node[aria-label="{name}"]')


def test_a_click_lights_every_path_and_writes_out_its_product(visit):
    x = Value(0.5, "x")
    a, b, unrelated = x.sin(), x.exp(), Value(2, "u").cos()
    a.label, b.label = "a", "b"
    page = visit(viz.explain(a * b + unrelated).html)
    card(page, "x").click()
    lit = page.eval_on_selector_all(".node.traced", "ns => ns.map(n => n.ariaLabel)")
    assert (sorted(lit), page.locator(".edge.traced").count()) == (["a", "b", "out", "v2", "x"], 5)
    routes = page.locator("#paths .route").all_text_contents()
    assert routes == ["out → v2 → a → x", "out → v2 → b → x"]
    assert page.text_content("#paths li div") == "1 × 1.649 × 0.8776 = 1.447"  # eˣ·cos x
    page.locator("#paths .route").last.click()
    assert page.text_content("#line").startswith("∂out/∂x += ∂out/∂b × exp(x)")
    assert page.locator(".edge.traced").count() == 3
    page.locator("#paths .factor").nth(1).click()
    assert page.text_content("#line").startswith("∂out/∂a += ∂out/∂v2 × b")


def test_with_a_learning_rate_the_page_ends_with_each_update(visit):
    model = MLP(1, [1])
    model.load_state_dict({"0.weight": [[2]], "0.bias": [1]})
    page = visit(viz.explain(model([Value(3, "x")]) ** 2, lr=0.01).html)
    page.keyboard.press("End")
    last = page.text_content("#line")
    page.keyboard.press("ArrowLeft")
    assert [page.text_content("#line"), last] == [
        "w1[1,1] ← w1[1,1] − η·∂out/∂w1[1,1] = 2 − 0.01 × 42 = 1.58",
        "b1[1] ← b1[1] − η·∂out/∂b1[1] = 1 − 0.01 × 14 = 0.86",
    ]
    assert "1.58" in card(page, "w1[1,1]").text_content()
    page.keyboard.press("ArrowLeft")
    assert page.text_content("#phase").startswith("Backward")
    assert [p.data for p in model.parameters()] == [2, 1]
    with pytest.raises(ValueError, match="lr"):
        viz.explain(square(), lr=-1)


@pytest.mark.parametrize("most_edges", [40_000, 400], ids=["all uses", "the largest uses"])
def test_any_weight_of_a_batch_can_be_asked_for_its_gradient(visit, monkeypatch, most_edges):
    monkeypatch.setattr(trail, "_MOST_EDGES", most_edges)
    model = MLP(2, [6, 6, 1], "tanh", seed=0)
    page = visit(viz.explain(batch_loss(model, 12)).html)
    weight, parts = model.layers[0].neurons[3].w[1], {}
    for row, x in enumerate(points(12), 1):
        model.zero_grad()
        ((model(x) - 1) ** 2 / 12).backward()
        parts[row] = weight.grad
    card(page, "w1").locator('.cell[data-cell="10"]').last.click()
    name, total = re.match(r"The gradient of (.*) comes to (.*)", page.text_content("h2")).groups()
    assert (name, number(total)) == ("w1[4,2]", pytest.approx(sum(parts.values()), rel=1e-3))
    lines = page.locator("#uses li").all_text_contents()
    listed = {
        int(line.split()[1][:-1]): number(line.split(" = ")[2].split(",")[0]) for line in lines
    }
    largest = sorted(parts, key=lambda row: -abs(parts[row]))[: 12 if most_edges > 400 else 2]
    assert listed == pytest.approx({row: parts[row] for row in largest}, rel=1e-3)
    assert page.locator("#cut").count() == (most_edges == 400)
    assert page.locator("#paths button, #uses button").count() == 0  # It has no steps of its own.
    assert ("72 paths" in page.text_content("#why")) == (most_edges > 400)
    page.select_option("#picker", label="b1[2]")
    assert "b1[2]" in page.text_content("h2")


def test_a_folded_card_opens_and_the_way_back_is_kept(visit, either_graphviz):
    page = visit(viz.explain(attention(5)[0]).html)
    page.locator("#slider").fill("3")
    card(page, "attention, steps 1–5").dblclick()
    card(page, "attention, step 2").click()
    page.click("#open")
    assert page.inner_text("#path").split("›")[-1].strip() == "attention, step 2"
    page.keyboard.press("End")
    assert "…" not in page.locator(".gradient").all_text_contents()
    page.keyboard.press("Escape")
    page.click("#path button >> nth=0")
    assert (page.inner_text("#path"), page.input_value("#slider")) == ("", "3")


VIEWS = """() => Array.from({ length: player.last - 1 }, (_, i) => {
  player.jump(i + 2);
  const keys = document.querySelectorAll("#beyond:not([hidden]) .key");
  const listed = [...keys].map(key => key.dataset.card);
  const cards = [...document.querySelectorAll(".node.used")].map(card => {
    const { left, right, top, bottom } = card.getBoundingClientRect();
    const corners = [[left + 6, top + 6], [right - 6, bottom - 6]];
    const isSeen = corners.every(([x, y]) => document.elementFromPoint(x, y)?.closest("#stage"));
    return { isSeen, isLit: card.matches(".lit"), isListed: listed.includes(card.id) };
  });
  return { cards, textSize: 12 * document.querySelector("#stage > svg").getScreenCTM().a };
})"""


@pytest.mark.parametrize("screen", [PHONE, {}], ids=["phone", "desk"])
def test_each_step_shows_its_cards_legibly_even_after_fit_and_beside_the_panel(visit, screen):
    page = visit(viz.explain((xor_model()([1, 1])) ** 2).html, **screen)
    page.dispatch_event("#card-0", "click")
    page.click("#fit")
    page.locator("#slider").fill("2")
    views = page.evaluate(VIEWS)
    cards = [each for view in views for each in view["cards"]]
    assert min(view["textSize"] for view in views) > 7.4
    assert all(each["isSeen"] or (each["isListed"] and not each["isLit"]) for each in cards)
    assert sum(each["isSeen"] for each in cards) > (0.8 if screen else 0.97) * len(cards)


def colour(locator):
    fill = locator.evaluate("each => getComputedStyle(each).fill")
    return tuple(map(int, re.findall(r"\d+", fill)))


def test_a_running_gradient_has_the_colour_of_its_own_sign(visit):
    x = Value(1, "x")
    page = visit(viz.explain(x * -3 + x).html)
    page.locator("#slider").fill("6")
    gradient = page.locator("#card-0 .gradient")
    red, _, blue = colour(gradient)
    assert (gradient.text_content(), blue > red) == ("1", True)
    page.click("#next")
    red, _, blue = colour(gradient)
    assert (gradient.text_content(), blue > red) == ("−2", False)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_lit_card_on_a_branch_not_taken_has_enough_contrast(visit, scheme):
    def luminance(rgb):  # As WCAG 2 defines it.
        linear = [c / 3294.6 if c <= 10 else ((c / 255 + 0.055) / 1.055) ** 2.4 for c in rgb]
        return 0.05 + math.fsum(
            k * c for k, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True)
        )

    x = Value(1, "x")
    page = visit(viz.explain(ag.maximum(x.sin(), 5)).html, color_scheme=scheme)
    page.locator("#slider").fill("2")
    face = luminance(colour(page.locator(".node.lit .face")))
    texts = [luminance(colour(text)) for text in page.locator(".node.lit text").all()]
    assert min(max(text / face, face / text) for text in texts) >= 4.5


def test_the_controls_come_first_for_the_keyboard_and_there_is_a_legend(visit):
    page = visit(viz.explain(xor_model()([1, 1])).html)
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "next"
    page.click("#show-legend")
    assert "how fast a2[1] changes" in page.inner_text("#legend")


SHOWN = """() => data.scenes.flatMap((_, number) => {
  enter(number);
  player.jump(player.last);
  return scene.cards.flatMap((card, i) => (card.map ? [undefined, 0] : [undefined]).map((cell) => {
    choose({ card: i, cell });
    const links = [...document.querySelectorAll("#paths .route")].slice(-1).map((route) => {
      if (!route.matches("button")) return null;
      route.click();
      const line = byId("line").textContent;
      player.jump(player.last);
      return [route.textContent, line];
    });
    const texts = (selector) => [...document.querySelectorAll(selector)].map((x) => x.textContent);
    return {
      name: card.name, isPart: number > 0, heading: texts("#why h2")[0], share: texts("#share")[0],
      words: [...card.element.querySelectorAll("text")].map((x) => x.textContent.trim()),
      gradient: card.element.dataset.gradient, isSingle: card.gradient !== null,
      products: texts("#paths b"), total: texts("#paths + p")[0], links: links.filter(Boolean),
    };
  }));
})"""


@settings(max_examples=3, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
@given(
    st.sampled_from(["tanh", "relu"]),
    st.lists(st.integers(2, 3), min_size=1, max_size=2),
    st.integers(6, 12),
)
def test_every_gradient_in_every_opened_card_is_backward_s_or_says_what_it_covers(
    visit, activation, hidden, rows
):
    root = batch_loss(MLP(2, [*hidden, 1], activation, seed=0), rows)
    found, names = visit(viz.explain(root, level="rows").html).evaluate(SHOWN), record(root).cards
    root.backward()
    truth = {c.name: c.node.grad for c in names if not c.is_data}
    assert any(each["isPart"] and each["share"] for each in found)
    for each in found:
        claim = re.fullmatch("The gradient of (.*) comes to (.*)", each["heading"])
        if claim and claim[1] in truth:
            assert number(claim[2]) == pytest.approx(truth[claim[1]], rel=1e-3, abs=1e-12)
        if each["isSingle"] and "grad" in each["words"] and each["name"] in truth:
            assert float(each["gradient"]) == pytest.approx(truth[each["name"]], abs=1e-12)
        is_a_weight_s = each["share"] and each["name"].startswith("w")
        assert not is_a_weight_s or re.search(rf"row \d+ of {rows}", each["share"])
        for route, line in each["links"]:
            assert f"/∂{route.split(' → ')[-1]} " in line
        if each["products"] and "The other" not in each["total"]:
            total = number(each["total"].rpartition(" = ")[2])
            assert sum(map(number, each["products"])) == pytest.approx(total, rel=5e-3, abs=1e-12)


def test_paths_that_cancel_add_up_as_printed(visit):
    x = Value(100.3, "x")
    page = visit(viz.explain((x + 0.01) ** 2 - x**2).html)
    card(page, "x").click()
    assert page.locator("#paths b").all_text_contents() == ["200.62", "−200.6"]


@pytest.mark.parametrize("screen", [PHONE, {}], ids=["phone", "desk"])
def test_a_large_page_starts_legibly_and_opens_by_double_click_and_closes_by_back(visit, screen):
    page = visit(viz.explain(attention(5)[0], level="groups").html, **screen)
    assert page.evaluate("12 * document.querySelector('#stage > svg').getScreenCTM().a") > 7.4
    assert page.locator(".badge").count() == page.evaluate(
        "scene.cards.filter(x => x.opens).length"
    )
    opening = page.locator(".node:has(.badge)").first
    box, stage = opening.bounding_box(), page.locator("#stage").bounding_box()
    # To where the panel will lie.
    x, y = stage["width"] - 60, stage["y"] + stage["height"] - 40
    page.evaluate(f"camera.pan({x - box['x'] - 20}, {y - box['y'] - 20})")
    page.mouse.dblclick(x, y)
    assert page.inner_text("#path")
    page.go_back()
    expect(page.locator("#path")).to_have_text("")


def test_a_typical_repeat_opens_before_the_first(monkeypatch):
    monkeypatch.setattr(scenes, "_MOST_CARDS", 1)
    titles = [
        scene["title"] for scene in contents(viz.explain(recurrence(9), level="groups"))["scenes"]
    ]
    assert titles == ["The whole graph", "step 5"]


def test_space_plays_after_a_click_and_an_update_is_marked_as_new(visit):
    page = visit(viz.explain(square(), lr=0.1).html)
    page.click("#next")
    page.keyboard.press(" ")
    assert page.text_content("#play") == "Pause"
    page.keyboard.press("End")
    assert "2.4 (new)" in card(page, "x").text_content()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_nan_cell_differs_from_0_and_can_be_read(visit, scheme):
    array = np.stack([Value(0.0), Value(math.nan)])
    page = visit(viz.explain(np.sum(array * 2)).html, color_scheme=scheme)
    zero, nan = page.locator(".cells").first.locator(".cell").all()
    red, green, _ = colour(nan)
    assert (zero.evaluate("x => x.style.fillOpacity"), red > green + 60) == ("0", True)
    assert abs(sum(colour(page.locator(".cells text").nth(1))) - sum(colour(nan))) > 350


def test_a_long_worked_sum_shows_its_largest_terms():
    total = ag.dot([Value(w) for w in (5, 1, 2, 3, 4, 7, 8)], [0, 0, 1, 10, 1, 0, 0])
    assert "= 3·10 + 4·1 + (5 smaller terms: 2) = 36" in viz.steps(total)


def test_a_click_on_a_large_heat_map_finds_its_weight(visit):
    model = MLP(19, [20, 1], "tanh", seed=0)
    root = ag.sum([model([t / 9] * 19) for t in range(9)])
    page = visit(viz.explain(root).html)
    image = card(page, "w1").locator("image").first
    box = image.bounding_box()
    where = {
        "clientX": box["x"] + box["width"] * 6.5 / 20,
        "clientY": box["y"] + box["height"] * 2.5 / 20,
    }
    image.dispatch_event("click", where)
    root.backward()
    name, total = re.match(r"The gradient of (.*) comes to (.*)", page.text_content("h2")).groups()
    assert (name, number(total)) == (
        "w1[3,7]",
        pytest.approx(model.layers[0].neurons[2].w[6].grad, rel=1e-3),
    )
