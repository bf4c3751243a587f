"""The review page in Firefox, which is driven over WebDriver, as Playwright needs a build of its own."""

import re
import subprocess

import httpx2
import pytest

from forkreduce.report import to_html
from tests.conftest import program
from tests.report.test_report_page_reading import room

pytestmark = [pytest.mark.server, pytest.mark.slow]

PATIENCE_MS = 120_000


@pytest.fixture
def firefox():
    """Sends a command to a new session, and returns its value."""
    options = {"binary": program("firefox-esr"), "args": ["-headless", "-width=1280", "-height=800"]}
    capabilities = {"moz:firefoxOptions": options, "timeouts": {"implicit": PATIENCE_MS}}
    command = [program("geckodriver"), "--port=0", "--websocket-port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        try:
            address = re.search(r"Listening on (\S+)", driver.stdout.readline())[1]
            with httpx2.Client(base_url=f"http://{address}", timeout=None, trust_env=False) as client:

                def send(path, **body):
                    response = client.post(f"/session{path}", json=body)
                    assert response.is_success, response.text
                    return response.json()["value"]

                session = send("", capabilities={"alwaysMatch": capabilities})["sessionId"]
                try:
                    yield lambda path, **body: send(f"/{session}/{path}", **body)
                finally:
                    client.delete(f"/session/{session}")
        finally:
            driver.terminate()


def test_a_search_leads_to_the_source_and_a_question_to_its_quote(firefox, tmp_path):
    def find(selector):
        [element] = firefox("element", using="css selector", value=selector).values()
        return element

    def text(selector):
        find(selector)
        return firefox(
            "execute/sync", script="return document.querySelector(arguments[0]).textContent", args=[selector]
        )

    path = tmp_path / "report.html"
    path.write_text(to_html(room()), encoding="utf-8")
    firefox("url", url=path.as_uri())
    firefox(f"element/{find('[data-view=grid] [name=search]')}/value", text="noncompete")
    firefox(f"element/{find('a.in-text')}/click")
    assert text(".matches:not([hidden]) span") == "1 of 1"
    firefox(f"element/{find('a[data-view=question]')}/click")
    assert text(".list mark.current") == "needs consent"
    assert text(".values button").strip() == "2 No"
