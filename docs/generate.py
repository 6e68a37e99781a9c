"""Regenerates the table of operations and the manual's pictures: `make docs`."""

import contextlib
import io
import re
import runpy
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import autograd_mini as ag
from autograd_mini import viz
from autograd_mini.check.strategies import OP_NAMES
from autograd_mini.engine.op import OPS, REALS
from autograd_mini.viz.formulas import digits
from autograd_mini.viz.recording import record

DOCS = Path(__file__).resolve().parent


INTRODUCTION = """\
# Operations

`make docs` writes this table from the op table, with each rule as pictures label it. Where there is
a kink, both sides are shown; [Values](values.md#branches-and-kinks) says what holds at the kink
itself. `sum`, `dot`, `norm` and `logsumexp` take any number of inputs. `mean`, `clip` and `softmax`
are made of these operations, and `detach` passes no gradient at all.

`mod`, `floordiv` and `rint` are Python's `%`, `//` and `round`. `fmod` is C's remainder, which has
the sign of x. `polygamma1` is the derivative of `digamma`, `polygamma2` the next, and so on.
`sigmoid_slope` is σ′, in a form that keeps its digits in the tails. `norm`, `ndtr`, `log_ndtr`,
`betaln`, `xlogy` and `xlog1py` serve NumPy's and SciPy's functions of those names.

| operation | out | derivative by each input | on the other side of its kink | domain |
| --- | --- | --- | --- | --- |
"""


def described(op, x):
    """The op's formula and those of its derivatives, where its first input is x."""
    numbers = [x, 0.6, 0.5][: len(op.domain or "xyz")]
    card = record(op(*map(ag.Value, numbers, "xyz"))).cards[-1]
    slopes = zip(card.slope_formulas(), card.arrows, strict=True)
    is_flat = not any(op.partials(*numbers, op(*map(float, numbers))))
    texts = [slope.text if arrow.taken or is_flat else "not taken" for slope, arrow in slopes]
    return card.title().removeprefix("out = "), "; ".join(texts)


def operations():
    text = INTRODUCTION
    for op in map(OPS.get, OP_NAMES):
        formula, slopes = described(op, 0.7)
        _, other = described(op, 0 if op.name == "where" else -0.7)
        low, high = (op.domain or [REALS])[0]
        domain = "" if (low, high) == REALS else f"x from {digits(low)} to {digits(high)}"
        cells = (
            f"`{op.name}`",
            formula,
            slopes,
            other if op.kink and other != slopes else "",
            domain,
        )
        text += "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"
    return text


def run_examples(page):
    """So that each picture is drawn by the very code that stands above it."""
    text = (DOCS / page).read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})


def photograph_pages(browser):
    def visit(name, width, height):
        page = browser.new_page(viewport={"width": width, "height": height})
        page.goto(Path(name).resolve().as_uri())
        return page

    page = visit("steps.html", 1440, 640)
    page.click('[aria-label="x2"]')
    page.locator("#steps button").last.click()
    page.click("#fit")
    page.screenshot(path="page.png")

    page = visit("rows.html", 1280, 720)
    page.keyboard.press("End")
    page.locator('[aria-label="w2"] [data-cell="93"]').last.dispatch_event("click")
    page.screenshot(path="weight.png")

    visit("mistake.html", 1280, 640).screenshot(path="mistake.png")

    page, shots = visit("learning.html", 800, 560), []
    last = int(page.get_attribute("#slider", "max"))
    for position in np.linspace(0, last, 45).round():
        page.evaluate("position => player.jump(position)", position)
        shots.append(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
    palette = shots[-1].quantize(128)
    first, *others = (shot.quantize(palette=palette, dither=Image.Dither.NONE) for shot in shots)
    pauses = [700, *[140] * (len(shots) - 2), 2000]
    first.save("learning.gif", save_all=True, append_images=others, duration=pauses, loop=0)


def draw_pictures():
    from playwright.sync_api import sync_playwright

    w, x = ag.Value(0.5, "w"), ag.Value(2, "x")
    viz.draw((ag.sigmoid(w * x - 0.7) - 1) ** 2, "example.png")
    for page in "training.md", "build-your-own.md", "tutorial.md", "pictures.md":
        run_examples(page)
    for demo in "descent", "generalisation":
        runpy.run_path(str(DOCS.parent / "demos" / f"{demo}.py"))
    with sync_playwright() as playwright:
        photograph_pages(playwright.chromium.launch(executable_path=shutil.which("chromium")))


if __name__ == "__main__":
    (DOCS / "operations.md").write_text(operations(), "utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        draw_pictures()
        for picture in *Path().glob("*.png"), *Path().glob("*.gif"):
            shutil.copy(picture, DOCS / "images")
