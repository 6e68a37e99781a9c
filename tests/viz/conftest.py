import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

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
        own = path.as_uri(), "data:"
        page.on("request", lambda asked: asked.url.startswith(own) or events.append(asked.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert events == []


@pytest.fixture(params=["system", "bundled"])
def either_graphviz(request, monkeypatch):
    if request.param == "bundled":
        pytest.importorskip("pygraphviz")
        monkeypatch.setenv("PATH", "")
