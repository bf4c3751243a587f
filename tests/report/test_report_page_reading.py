"""Reading a review in a real browser: searching, the views across documents, the reader's place, and print."""

import re
from datetime import UTC, datetime
from functools import cache

import pytest
from playwright.sync_api import expect

from forkreduce import Block, Budget, Citation, CitationCheck, Corpus, Document, Policy, Price, Query
from forkreduce.report import Overview
from forkreduce.results.marks import Mark
from tests.report.browser import ran
from tests.report.test_report_page import lease
from tests.support import OUTPUTS, Claim, Rows, Script, questions

LONG = "Master services agreement between Northern Logistics and its customer, "
NAMES = [f"{LONG}{number} & co, signed copy.pdf" for number in range(3)]
QUESTIONS = {"consent": "Is consent needed?", "q2": "What is the notice period?", "cap": "What is the cap?"}
ANSWERS = {
    "consent": [(True, "needs consent"), (False, "is free"), (False, "is free")],
    "q2": [(6, "6 months"), (30, "30 days"), (9, "9 days")],
    "cap": [(125000000, "125,000,000"), (5, "An invented quote"), (None, None)],
}
HEBREW = "ACME הספק יספק את השירותים במועד"


class Typed(Citation):
    answer: bool | int | None
    detail: str | None = None


def contract(number):
    terms = f"Assignment {ANSWERS['consent'][number][1]}. Notice is {ANSWERS['q2'][number][1]}. Cap: 125,000,000."
    texts = {page: f"Filler {page}. " * 90 for page in range(1, 13) if page != 4}
    texts |= {6: terms, 9: HEBREW, 11: "The Lessee’s “Non‑Compete” binds the café." if number == 1 else "The end."}
    blocks = [Block(block_id=f"c{number}p{page}", text=text, meta={"page": str(page)}) for page, text in texts.items()]
    return Document(doc_id=NAMES[number], blocks=blocks, unread_pages=[4] if number == 2 else [])


@cache
def room(order=(0, 1, 2), summary_fails=False):
    def respond(call):
        if call.wants == "Rows":
            raise RuntimeError("no luck")
        number = int(re.search(r"c(\d)p6", repr(call.messages))[1])
        name = next(name for name, question in QUESTIONS.items() if question in call.question)
        answer, quote = ANSWERS[name][number]
        detail = "Unless to an affiliate." if answer is True else None
        return {"answer": answer, "detail": detail, "quote": quote, "block_id": quote and f"c{number}p6"}

    def recipe(session):
        plan = session.map([Query(text, Typed, name) for name, text in QUESTIONS.items()]).check(CitationCheck())
        return plan.reduce(output=Rows) if summary_fails else plan

    corpus = Corpus(Script(respond).model, list(map(contract, order)), outputs=[Typed, Rows], partial=True)
    return ran(corpus.run_sync, recipe)


def cell(page, row, column):
    return page.locator("tbody tr").nth(row).locator("td > a").nth(column)


def search(page, words):
    page.locator("[name=search]:visible").fill(words)


def painted(page, name):
    script = """(name) => [...CSS.highlights.get(name)].map((found) => {
        const range = new Range();
        range.setStart(found.startContainer, found.startOffset);
        range.setEnd(found.endContainer, found.endOffset);
        return range.toString();
    })"""
    return page.evaluate(script, name)


def test_a_word_that_is_only_in_the_source_is_counted_marked_and_reached(show):
    page = show(room())
    search(page, "non-compete")
    expect(page.locator("output")).to_contain_text("Showing 1 of 3 documents: “non-compete”. In 0 answers, and 1 time")
    page.get_by_role("link", name="1 in the text").click()
    expect(page.locator(".block", has_text="Lessee")).to_be_in_viewport()
    spellings = {
        "noncompete": "Non‑Compete",
        '"NON compete"': "Non‑Compete",
        "lessee's non": "Lessee’s “Non",
        "cafe": "café",
        "cap: 125000000": "Cap: 125,000,000",
    }
    for typed, found in spellings.items():
        search(page, typed)
        assert painted(page, "in-source") == [found]
    for absent in ("verified", "(.*"):
        search(page, absent)
        expect(page.locator("#opened output")).to_contain_text(f"Showing 0 of 3 items: “{absent}”. 0 matches")


def test_the_grid_finds_a_detail_or_a_question_and_brings_it_into_view(show):
    page = show(room(), width=500)
    search(page, "affiliate")
    expect(page.locator("td:visible")).to_have_count(1)
    expect(page.locator(".peek")).to_contain_text("Unless to an affiliate.")
    search(page, "what is the cap")
    expect(page.locator("thead th:visible").nth(1)).to_contain_text("What is the cap?")
    expect(cell(page, 0, 2)).to_be_in_viewport()


def test_a_print_has_the_answers_and_the_filter_but_no_bill(show):
    page = show(room())
    search(page, "consent needed")
    expect(page.locator("td:visible")).to_have_count(3)
    page.emulate_media(media="print")
    expect(page.locator("td:visible")).to_have_text(["Yes", "No", "No"], use_inner_text=True)
    expect(page.locator("output:visible")).to_contain_text("“consent needed”")
    expect(page.locator(".chart")).to_be_hidden()


def test_cells_have_units_headings_have_words_and_names_are_whole(show):
    page = show(room())
    expect(page.locator("td:nth-child(3)")).to_have_text(["6 months", "30 days", "9 days"])
    expect(cell(page, 0, 2)).to_have_text("125,000,000")
    expect(page.locator("thead th").nth(2)).to_have_text("What is the notice period?")
    expect(page.locator("tbody th > a")).to_have_text(NAMES)
    assert page.locator("tbody th").evaluate_all("cells => cells.every(th => th.scrollHeight <= th.clientHeight)")
    cell(page, 0, 0).focus()
    expect(page.locator(".peek")).to_contain_text("Assignment needs consent.")


def test_a_link_follows_the_selection_and_outlasts_an_added_file(show):
    page = show(room(order=(1, 2)))
    cell(page, 0, 0).click()
    page.locator(".item[data-id=q2]").click()
    expect(page).to_have_url(re.compile("answer=q2"))
    page = show(room(), at=page.url[page.url.index("#") :])
    expect(page.locator("[aria-current]")).to_have_attribute("data-document", NAMES[1])
    expect(page.locator("mark.current")).to_have_text("30 days")
    expect(show(room(), at="#document=gone.pdf").locator(".missing")).to_contain_text("gone.pdf")


def test_the_page_label_follows_the_source_and_stays_in_view(show):
    page = show(room())
    cell(page, 0, 0).click()
    expect(page.locator(".where")).to_have_text("Page 6")
    page.locator("[data-page='2']").evaluate("block => block.scrollIntoView()")
    expect(page.locator(".where")).to_have_text("Page 2")
    page.set_viewport_size({"width": 1280, "height": 300})
    for view, part in (("", ".where"), ("g", "thead")):
        page.keyboard.type(view)
        expect(page.locator(part)).to_be_visible()
        page.evaluate("scrollTo(0, 1e6); document.querySelector('.sheet').scrollTop = 1e6")
        assert page.locator(part).bounding_box()["y"] >= page.locator(".masthead").bounding_box()["height"]


@pytest.mark.parametrize("part", [".claimed", ".item.NOT_FOUND h3"])
def test_an_unmatched_quote_or_a_not_found_lights_nothing(show, part):
    page = show(lease())
    page.locator(".quote").click()
    expect(page.locator("mark.current")).to_have_count(1)
    page.locator(part).click()
    expect(page.locator("mark")).to_have_css("background-color", "rgba(0, 0, 0, 0)")


def test_a_failed_summary_can_be_filtered_and_flags_no_sound_answer(show):
    page = show(room(summary_fails=True))
    expect(page.locator("td.attention")).to_have_count(2)
    page.get_by_label("Filter by status").select_option("Summary needs attention")
    expect(page.locator("tbody tr:visible .note")).to_contain_text(["No summary."] * 3)


def test_back_and_reload_keep_the_place_and_the_filter(show):
    page = show(room())
    page.get_by_label("Filter by status").select_option("Unverified")
    cell(page, 1, 2).click()
    expect(page.locator("[aria-current]")).to_have_attribute("data-id", "cap")
    page.locator(".paper").evaluate("paper => paper.scrollTop = 700")
    page.wait_for_function("() => history.state?.pane[1] === 700")
    page.reload()
    expect(page.locator(".paper")).to_have_js_property("scrollTop", 700)
    for move in (page.go_back, page.reload):
        move()
        expect(page.locator("[name=status]:visible")).to_have_value("UNVERIFIED")
        expect(page.locator("td:visible")).to_have_count(1)
        expect(cell(page, 1, 2)).to_be_focused()


def test_a_phone_names_the_document_and_back_closes_the_source(show):
    page = show(room(), width=360)
    cell(page, 1, 1).click()
    expect(page.locator(".crumb")).to_contain_text(NAMES[1])
    expect(page.locator(".crumb")).to_be_in_viewport()
    page.locator("[aria-current] .quote").click()
    expect(page.locator("mark.current")).to_be_in_viewport()
    page.go_back()
    expect(page.locator(".source")).to_be_hidden()
    page.get_by_role("link", name="← Back").click()
    expect(page.locator(".sheet")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_one_key_reaches_the_source_and_returns(show):
    page = show(lease())
    page.keyboard.type("js")
    expect(page.locator(".paper")).to_be_focused()
    page.keyboard.press("s")
    expect(page.locator("[aria-current]")).to_be_focused()


def test_unread_pages_are_marked_in_place_and_mixed_text_runs_its_own_way(show):
    page = show(room())
    cell(page, 2, 0).click()
    expect(page.locator("[data-page='3'] + .gap")).to_contain_text("page 4")
    expect(page.locator("[data-page='9']")).to_have_css("direction", "rtl")


def test_a_finding_has_one_chip_for_each_page(show):
    def respond(call):
        if call.wants == "Rows":
            return {"items": [{"text": "Both.", "source_ids": call.ids}]}
        return {"text": "So.", "quote": call.question, "block_id": "c0p6"}

    session = Script(respond).session(documents=contract(0), outputs=OUTPUTS)
    page = show(
        ran(session.map([Query("needs consent", Claim), Query("6 months", Claim)]).reduce(output=Rows).run_sync)
    )
    page.locator(".chip").click()
    expect(page.locator("mark.current")).to_have_text(["needs consent", "6 months"])


def test_a_question_is_counted_filtered_and_sorted_across_documents(show):
    page = show(room())
    page.locator("thead").get_by_text("Is consent needed?").click()
    expect(page.locator(".values button")).to_have_text(["2 No", "1 Yes"])
    page.get_by_role("button", name="1 Yes").click()
    expect(page.locator(".item:visible .owner")).to_have_text([NAMES[0]])
    expect(page.locator("mark.current")).to_have_text("needs consent")
    page.get_by_label("Question", exact=True).select_option("q2")
    expect(page.locator("#opened h1")).to_have_text(QUESTIONS["q2"])
    page.get_by_label("Sort").select_option("falling")
    expect(page.locator(".item .value")).to_have_text(["30 days", "9 days", "6 months"])
    page.locator(".item .quote").first.click()
    expect(page.locator("mark.current")).to_have_text("30 days")


def test_the_queue_steps_through_what_needs_attention_with_each_reason(show):
    page = show(room())
    page.keyboard.press("q")
    expect(page.locator("[aria-current]")).to_contain_text("An invented quote")
    page.keyboard.press("j")
    expect(page.locator("[aria-current]")).to_contain_text("1 page not read")
    page.get_by_role("button", name="Next", exact=True).click()
    expect(page.locator("[aria-current]")).to_contain_text("part of the document was not read")
    expect(page.locator(".position")).to_have_text("3 of 3")
    expect(page.locator(".source .name")).to_have_text(NAMES[2])


def test_marks_change_the_queue_and_the_counts(show):
    def mark(row, column, decision, answer=None):
        item = overview.reviews[row].answers[column]
        fields = {"document": NAMES[row], "id": item.id, "question": item.title, "name": "Reviewer"}
        item.history.append(Mark(**fields, decision=decision, answer=answer, time=datetime(2027, 1, 1, tzinfo=UTC)))

    overview = Overview.of(room())
    mark(0, 1, "flagged")
    mark(1, 2, "accepted")
    mark(2, 0, "corrected", True)
    page = show(overview, at="#queue")
    expect(page.locator(".item[data-id]")).to_contain_text(["6 months", "Not in the pages read"])
    expect(page.locator(".position")).to_have_text("1 of 3")
    page.get_by_role("link", name="By question").click()
    expect(page.locator(".values button")).to_have_text(["2 Yes 1 by the reviewer", "1 No"])


def test_a_resumed_review_shows_its_whole_cost_and_why_a_question_was_not_asked(show, tmp_path):
    def run(budget):
        policy = Policy(price=Price(1000, 1000), budget=Budget(max_cost=budget), concurrency=1)
        return ran(Script().session(policy=policy, store=tmp_path / "calls.db").map(questions(4)).run_sync)

    expect(show(run(0.2)).locator(".item.NOT_REVIEWED .note").first).to_contain_text("spending limit")
    expect(show(run(1000), at="#about").locator(".chart .whole")).to_contain_text("$0.44")
