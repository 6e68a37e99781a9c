"""Regenerates the table of operations and the manual's pictures: `make docs`."""

import contextlib
import random
import runpy
import shutil
from pathlib import Path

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


def draw_graphs():
    w, x = ag.Value(0.5, "w"), ag.Value(2, "x")
    viz.draw((ag.sigmoid(w * x - 0.7) - 1) ** 2, "example.png")
    zero = ag.Value(0, "x")
    viz.draw(ag.maximum(zero.log(), -100) + zero.sqrt(), "branches.png")

    y = ag.nn.MLP(2, [2, 1], "sigmoid", "sigmoid", seed=0)([1, 0.5])
    error = (1 - y) ** 2
    y.label, error.label = "y", "E"
    viz.draw(error, "backward.png")
    viz.draw(y, "neurons.png", level="neurons")

    model, draw = ag.nn.MLP(2, [16, 16, 1], seed=0), random.Random(0).random
    viz.draw(ag.mean([(model([draw(), draw()]) - 1) ** 2 for _ in range(100)]), "rows.png")
    balance, rate = ag.Value(100, "start"), ag.Value(1.00001, "rate")
    for _ in range(100_000):
        balance = balance * rate
    viz.draw(balance, "runs.png")


def photograph_page():
    from playwright.sync_api import sync_playwright

    w, x = ag.Value(0.5, "w"), ag.Value(2, "x")
    z = w * x + w
    y = z.sigmoid()
    error = y * y
    z.label, y.label, error.label = "z", "y", "E"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 960, "height": 560})
        page.set_content(viz.explain(error).html)
        page.locator("#slider").fill("13")
        page.click("#card-0")
        page.screenshot(path="page.png")


def draw_xor():
    xs, ts = [(1, 1), (1, 0), (0, 1), (0, 0)], [0, 1, 1, 0]
    model = ag.nn.MLP(2, [4, 1], "sigmoid", "sigmoid", seed=0)
    history = ag.fit(model, xs, ts, "sse", ag.nn.SGD(model.parameters(), 0.5), 10_000)
    viz.network(model, "network.png")
    viz.plot_loss(history).figure.savefig("loss.png")
    viz.plot_boundary(model, xs, ts).figure.savefig("boundary.png")


if __name__ == "__main__":
    (DOCS / "operations.md").write_text(operations(), "utf-8")
    with contextlib.chdir(DOCS / "images"):
        draw_graphs()
        draw_xor()
        photograph_page()
        for demo in "descent", "generalisation":
            runpy.run_path(str(DOCS.parent / "demos" / f"{demo}.py"))
