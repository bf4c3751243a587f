import pytest
from playwright.sync_api import expect, sync_playwright

from forkreduce.report import Overview
from forkreduce.report.page import render
from tests.conftest import program

expect.set_options(timeout=20_000)


# One for a whole session would leave its event loop in the way of the async tests.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result or an overview from a file. The page must load nothing else, and log no error."""
    path, seen, pages = tmp_path / "report.html", [], []

    def open_page(result, width=1280, at="", **options):
        overview = result if isinstance(result, Overview) else Overview.of(result)
        path.write_text(render(overview), encoding="utf-8")
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}, **options))
        page.on("request", lambda request: seen.append(request.url.partition("#")[0]))
        page.on("console", lambda message: seen.append(message.text))
        page.on("pageerror", seen.append)
        page.goto(path.as_uri() + at)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert set(seen) == {path.as_uri()}
