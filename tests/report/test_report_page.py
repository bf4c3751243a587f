"""The review page in a real browser."""

import pytest
from playwright.sync_api import expect

from forkreduce import Block, Corpus, Document, Query
from tests.report.browser import ran
from tests.report.test_report import mixed, mixed_plan
from tests.support import LEASE, OUTPUTS, Claim, Rows, Script

FILLER = [Block(block_id=f"f{n}", text=f"Filler 😀 {n}. " * 30, meta={"page": "1"}) for n in range(40)]
LONG_LEASE = [*FILLER, *(block.model_copy(update={"meta": {"page": "7"}}) for block in LEASE)]
MARKUP = '</script></title><img src="x.png" onerror="document.title=1"><script>document.title=1</script> {{ 1 }} end'


def lease():
    return ran(mixed_plan(Script(mixed).session(documents=LONG_LEASE)).run_sync)


def test_clicking_a_finding_shows_its_passage_and_page(show):
    page = show(lease())
    expect(page.locator("mark")).not_to_be_in_viewport()
    page.get_by_text("On good").click()
    expect(page.locator("mark.current")).to_have_text("runs for five years")
    expect(page.locator("mark.current")).to_be_in_viewport()
    expect(page.locator(".where")).to_have_text("Page 7")


def test_what_needs_attention_comes_first_and_an_invented_quote_is_no_source(show):
    page = show(lease())
    expect(page.locator(".notices")).to_be_in_viewport(ratio=1)
    expect(page.locator(".notices li")).to_have_count(4)
    expect(page.locator(".item.FAILED")).not_to_contain_text("Not found")
    expect(page.locator(".claimed")).to_contain_text("Cats are welcome.")
    expect(page.locator("q, .source").filter(has_text="Cats")).to_have_count(0)


def test_search_and_filter_by_keyboard(show):
    page = show(lease())
    page.keyboard.press("/")
    page.keyboard.type("FIVE years")
    expect(page.locator(".item:visible")).to_have_count(1)
    for _ in range(5):  # The filter, the two steps, the question and its quote.
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("mark.current")).to_be_in_viewport()
    page.get_by_role("searchbox").fill("")
    page.get_by_label("Filter by status").select_option("Needs attention")
    expect(page.locator("output")).to_have_text("Showing 4 of 8 items: Needs attention.")
    page.get_by_label("Filter by status").select_option("Not found")
    page.locator(".notices").get_by_role("link", name="Broken").click()
    expect(page.locator(".item.FAILED")).to_be_in_viewport()


def test_on_a_narrow_screen_the_source_opens_over_the_page(show):
    page = show(lease(), width=340)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    page.locator(".quote").click()
    expect(page.locator("mark.current")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(page.locator(".source")).to_be_hidden()
    expect(page.locator(".quote")).to_be_focused()


def test_print_keeps_the_quotes_and_owns_up_to_a_filter(show):
    page = show(lease())
    page.get_by_label("Filter by status").select_option("Quote verified")
    page.emulate_media(media="print")
    expect(page.locator(".source")).to_be_hidden()
    for part in (".notices", "output", ".quote cite"):
        expect(page.locator(part)).to_be_visible()


def test_one_document_works_without_scripts(show):
    page = show(lease(), java_script_enabled=False)
    page.locator(".quote").click()
    expect(page.locator("mark")).to_be_in_viewport()


@pytest.mark.parametrize("count", [1, 2])
def test_markup_stays_text(show, count):
    def respond(call):
        if call.wants == "Rows":
            return {"items": [{"text": MARKUP, "source_ids": call.ids}]}
        return {"text": f"Says {MARKUP}", "quote": MARKUP, "block_id": MARKUP}

    block = Block(block_id=MARKUP, text=MARKUP, meta={"heading": MARKUP})
    documents = [Document(doc_id=f"{MARKUP}{number}", blocks=[block]) for number in range(count)]
    corpus = Corpus(Script(respond).model, documents, outputs=OUTPUTS)
    page = show(ran(corpus.run_sync, lambda session: session.map([Query(MARKUP, Claim, MARKUP)]).reduce(output=Rows)))
    if count > 1:
        page.locator("td a").first.click()
    page.locator(".quote").click()
    expect(page.locator("mark.current")).to_have_text(MARKUP)
    expect(page.locator(".review .line")).to_have_text([MARKUP, f"Says {MARKUP}"])
    expect(page.locator("img, main script")).to_have_count(0)
    assert page.title().startswith("Review: ")


def test_a_corpus_opens_on_a_grid_that_leads_to_the_passage(show, tmp_path):
    documents = [
        Document(doc_id="north", blocks=LEASE),
        Document(doc_id="south", blocks=LONG_LEASE),
        tmp_path / "lost.pdf",
    ]
    page = show(ran(Corpus(Script(mixed).model, documents, outputs=OUTPUTS).run_sync, mixed_plan, reduce=Rows))
    expect(page.locator(".notices")).to_contain_text("lost.pdf: not reviewed. The file could not be read.")
    expect(page.locator("td.NOT_REVIEWED")).to_have_count(5)
    page.get_by_label("Filter by status").focus()
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".review h1")).to_have_text("south")
    expect(page.locator("mark.current")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("td.VERIFIED a").last).to_be_focused()
    page.get_by_role("searchbox").fill("north five")
    expect(page.locator("tbody tr:visible")).to_have_count(1)
    page.get_by_role("link", name="Summary", exact=True).click()
    page.locator(".summary .trace").get_by_role("link", name="north: Good").click()
    expect(page.locator(".review h1")).to_have_text("north")
    expect(page.locator("mark.current")).to_have_text("runs for five years")


def test_a_closest_passage_leads_to_its_place_in_the_source(show):
    session = Script(lambda _: {"quote": None, "block_id": None}).session(documents=LONG_LEASE)
    page = show(ran(session.map([Query("May pets be kept?", Claim)]).run_sync))
    passage = page.locator(".block", has_text="No pets")
    expect(passage).not_to_be_in_viewport()
    page.locator(".closest a", has_text="No pets").click()
    expect(passage).to_be_in_viewport()
