"""The served page, over HTTP on loopback and in a real browser."""

import asyncio
import html
import json
import logging
import re
import signal
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from forkreduce.checklist import Checklist
from forkreduce.report import OutputFolder, Overview
from forkreduce.testing import KeywordModel
from tests.cli.test_command import command
from tests.conftest import program
from tests.report.test_marks import OUT, add_originals, links, marked, review, run  # noqa: F401

# ruff: noqa: F811


def client():
    return httpx2.AsyncClient(trust_env=False)


async def acceptance(http, address):
    """The request that accepts the first answer on the page."""
    data = re.search(r"data-marking='(.*?)'", (await http.get(address)).text)[1]
    return {"document": "a.txt", "id": "q1", "seen": json.loads(html.unescape(data))["seen"], "decision": "accepted"}


async def test_only_the_page_with_the_token_is_answered(review, caplog):
    caplog.set_level(logging.DEBUG, "aiohttp")
    async with review.serve() as address, client() as http:
        place, mark = urlsplit(address), await acceptance(http, address)
        assert place.hostname == "127.0.0.1"
        assert (await http.get(address)).headers["Referrer-Policy"] == "no-referrer"
        for path in ("/", "/wrong/", "/é/marks", "/report.html", "run.json", "marks.jsonl", "originals/a.txt/a.txt"):
            assert (await http.get(urljoin(address, path))).status_code == 403
        for headers in ({"Host": "example.test"}, {"Origin": "http://example.test"}, {"Origin": "null"}):
            assert (await http.post(f"{address}marks", json=mark, headers=headers)).status_code == 403
        for status, request in [
            (415, {"content": json.dumps(mark)}),
            (413, {"json": {**mark, "note": "x" * 300_000}}),
            (400, {"json": {**mark, "name": "Someone else"}}),
            (400, {"json": {**mark, "decision": "corrected", "cite": [["b1", "law of France"]]}}),
        ]:
            assert (await http.post(f"{address}marks", **request)).status_code == status
        assert OutputFolder(OUT).marks() == []
        assert (await http.post(f"{address}marks", json=mark)).status_code == 200
    assert marked("reviewer") == {("a.txt", "q1"): "Reviewer A"}
    assert not [record for record in caplog.records if record.name.startswith("aiohttp")]


async def test_a_rerun_is_noticed_and_an_answer_that_nobody_saw_is_not_marked(review):
    async with review.serve() as address, client() as http:
        mark = await acceptance(http, address)
        Path("room/a.txt").write_text("It is governed by the law of Chile.")
        OutputFolder(OUT).write(Overview.of(await Checklist.load("list.txt").run(KeywordModel(), "room")))
        refusal = await http.post(f"{address}marks", json=mark)
        assert (refusal.status_code, "Reload" in refusal.text) == (409, True)
        assert "Chile" in (await http.get(address)).text
        assert (await http.post(f"{address}marks", json=await acceptance(http, address))).status_code == 200


def test_originals_are_served_as_reviewed_and_cannot_run_script(review):
    async def fetch():
        async with review.serve() as address, client() as http:
            await http.get(address)
            own = {name: urljoin(address, link) for name, link in links(review.overview()).items()}
            assert own["deal #1.pdf"].endswith("#page=2") and address not in own["deal #1.pdf"]
            original = await http.get(own["deal #1.pdf"])
            assert original.content == Path("room/deal #1.pdf").read_bytes()
            assert original.headers["Content-Type"] == "application/pdf"
            member = await http.get(own["more.zip/page.html"])
            assert "Peru" in member.text and member.headers["Content-Disposition"].startswith("attachment")
            assert member.headers["Content-Type"] == "application/octet-stream"
            assert (await http.get(own["a.txt"].partition("originals")[0])).status_code == 403
            Path("room/a.txt").write_text("Something that was never reviewed.")
            assert (await http.get(own["a.txt"])).status_code == 404

    add_originals()
    asyncio.run(fetch())


@contextmanager
def browsing(width=1280):
    """The command in a process of its own, and a function that opens a tab on its address."""
    errors, chromium = [], program("chromium")
    with ExitStack() as stack:
        process = stack.enter_context(command("open", "review", "--name", "Reviewer B"))
        address = process.stdout.readline().strip()
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=chromium)

        def tab(place=""):
            page = browser.new_page(viewport={"width": width, "height": 800})
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(address + place)
            return page

        yield tab, process
    assert errors == []


def card(page, name):
    return page.locator(f'.item[data-id="{name}"]:visible').first


SELECT = """block => {
    const text = [...block.childNodes].find((node) => node.data?.includes("welcome"));
    getSelection().setBaseAndExtent(text, text.data.indexOf("are"), text, text.data.indexOf(" on"));
}"""


@pytest.mark.slow
def test_marking_by_keyboard_in_two_tabs(review):
    Path("room/b.txt").write_text("Another text.")
    run()
    with browsing() as (tab, process):
        page, other = tab("#document=a.txt&answer=q2"), tab()
        expect(card(page, "q2")).to_have_attribute("aria-current", "true")
        page.keyboard.press("a")
        expect(card(page, "q2").locator(".mark")).to_contain_text("Accepted by Reviewer B")
        page.locator("[data-block-id]", has_text="welcome").evaluate(SELECT)
        expect(page.get_by_role("button", name="Cite this text")).to_be_visible()
        page.keyboard.press("c")
        page.keyboard.type("1300")
        page.get_by_label("Note").press_sequentially("a / f <b>j</b>\n")
        expect(card(page, "q2").locator(".mark")).to_contain_text("Reviewer's note: a / f <b>j</b>")
        expect(card(page, "q2").locator(".mark-passage").first).to_contain_text("are welcome")
        expect(other.locator("td .mark-badge")).to_contain_text("1300")
        other.locator("td:has(.mark-badge) a").click()
        expect(card(other, "q2").locator(".mark")).to_contain_text("Corrected")
        other.keyboard.press("n")
        other.get_by_label("Note").fill("Second tab")
        other.keyboard.press("Enter")
        expect(card(other, "q2").locator(".mark")).to_contain_text("Second tab")
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    saved = [(mark.decision, mark.answer, len(mark.passages)) for mark in OutputFolder(OUT).marks()]
    assert saved == [("accepted", None, 0), ("corrected", 1300, 1), ("corrected", 1300, 1)]
    assert marked("reviewer_note") == {("a.txt", "q2"): "Second tab"}


@pytest.mark.slow
def test_on_a_phone_a_failed_save_says_so_and_keeps_what_was_typed(review):
    with browsing(width=390) as (tab, _):
        page = tab()
        answer = card(page, "q5")
        answer.get_by_role("button", name="Correct").click()
        answer.get_by_label("The right answer").select_option("Customer")
        answer.get_by_label("Note").fill("Clause 9")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        (OUT / "marks.jsonl").mkdir()
        answer.get_by_role("button", name="Save").click()
        expect(answer.get_by_role("alert")).to_contain_text("Not saved.")
        expect(answer.get_by_label("Note")).to_have_value("Clause 9")
        (OUT / "marks.jsonl").rmdir()
        answer.get_by_role("button", name="Save").click()
        expect(answer.locator(".mark")).to_contain_text("Reviewer's answer: Customer")
        answer.get_by_role("button", name="Take back").click()
        expect(answer.locator(".mark")).to_have_count(0)
        expect(answer.locator(".mark-history")).to_contain_text("2 earlier marks")
