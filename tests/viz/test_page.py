"""The step-through page, in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import autograd_mini as ag
from autograd_mini import Value, viz
from autograd_mini.engine.backward import topological_order
from autograd_mini.nn import MLP
from tests.viz.labels import LABELS

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(
            "no chromium on the PATH"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML; afterwards, checks that the page logged nothing and asked for nothing."""
    events, path = [], tmp_path / "page.html"

    def visit(html, **options):
        path.write_text(html, "utf-8")
        page = browser.new_page(**options)
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda detail: events.append(str(detail)))
        page.on(
            "request", lambda request: request.url == path.as_uri() or events.append(request.url)
        )
        page.goto(path.as_uri())
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert events == []


def square():
    x = Value(3, "x")
    return x * x


def test_stepping_to_the_end_shows_the_gradients_of_backward(visit):
    root = (1 - MLP(2, [2, 1], "tanh", "sigmoid", seed=0)([0.5, -1])) ** 2
    page, lines = visit(viz.explain(root).html), []
    while page.is_enabled("#next"):
        page.keyboard.press("ArrowRight")
        lines.append(page.inner_text("#line"))
    assert lines == [
        line[2:] for line in viz.steps(root).split("\nGradients")[0].splitlines() if line[0] == " "
    ]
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
    assert page.locator("#contributions li").count() == 2
    page.click("#back")
    page.click("#play")
    page.wait_for_selector("#next:disabled")


def test_labels_stay_text(visit):
    page = visit(viz.explain(ag.sum([Value(1, label) for label in LABELS])).html)
    for label in LABELS:
        page.keyboard.press("ArrowRight")
        assert page.text_content("#line") == f"{label} = 1"
        assert page.locator(".node.lit text").first.text_content() == label.splitlines()[0]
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
