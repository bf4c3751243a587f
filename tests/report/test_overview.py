"""What a reader is told beside the answers: units, the cause of each gap, and the review's whole cost."""

import itertools
from datetime import datetime

import openpyxl
import pytest
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import Block, Budget, Corpus, Document, Policy, Price, Query, RunResult
from forkreduce.checklist import Checklist, Question
from forkreduce.report import Overview
from forkreduce.report.tables import write_xlsx
from forkreduce.results.marks import Mark
from tests.support import LEASE, OUTPUTS, Answer, Claim, Rows, Script, questions

PRICE = Price(input=10_000, output=0)
"""A scripted reply costs one dollar."""


def packed(call):
    if call.ids:
        return {"answers": [{"id": name, "output": {"text": name}} for name in call.ids]}
    return None


@pytest.mark.parametrize("pack", [1, 2])
async def test_a_resumed_review_costs_what_all_its_runs_paid(tmp_path, pack):
    script = Script(packed)

    async def run(**options):
        policy = Policy(price=PRICE, concurrency=1, **options)
        session = script.session(policy=policy, store=tmp_path / "calls.db", pack=pack)
        return Overview.of(await session.map(questions(6)).run())

    stopped = await run(budget=Budget(max_requests=2))
    gaps = [item for item in stopped.answers if item.needs_attention]
    assert len(gaps) == 6 - 2 * pack
    assert {(item.status, item.attention) for item in gaps} == {
        ("Not reviewed", "The spending limit was reached before this was done.")
    }
    resumed, replayed = await run(), await run()
    assert (stopped.whole_cost, resumed.usage.cost, replayed.usage.cost) == (2, 6 / pack - 2, 0)
    assert resumed.whole_cost == replayed.whole_cost == len(script.calls) == 6 / pack
    assert Overview.of(RunResult.from_json(replayed.result.to_json(), outputs=OUTPUTS)).whole_cost == 6 / pack
    assert f"the review cost ${6 / pack:.2f}" in replayed.bill


@pytest.mark.parametrize("pack", [1, 2])
@pytest.mark.parametrize("is_stored", [True, False])
async def test_a_duplicate_was_paid_for_once(tmp_path, pack, is_stored):
    script = Script(packed)
    (tmp_path / "room").mkdir()
    for name in ("a.txt", "copy.txt"):
        (tmp_path / "room" / name).write_text("The lease runs for five years.")
    store = tmp_path / "calls.db" if is_stored else None
    corpus = Corpus(
        script.model, tmp_path / "room", outputs=OUTPUTS, policy=Policy(price=PRICE), store=store, pack=pack
    )
    result = await corpus.run(lambda session: session.map(questions(4)))
    assert Overview.of(result).whole_cost == len(script.calls) == 4 / pack


async def test_replies_that_could_not_be_used_were_paid_for_too(tmp_path):
    replies = itertools.chain([{}] * 3, itertools.repeat({"text": "At last."}))
    script = Script(lambda _: next(replies))
    for _ in range(3):
        session = script.session(policy=Policy(price=PRICE, retries=1), store=tmp_path / "calls.db")
        assert Overview.of(await session.map(questions(1)).run()).whole_cost == len(script.calls)
    assert len(script.calls) == 4


async def test_an_unknown_price_stays_unknown_when_its_reply_is_replayed(tmp_path):
    for _ in range(2):
        overview = Overview.of(await Script().session(store=tmp_path / "calls.db").map(questions(1)).run())
        assert overview.whole_cost is None


async def test_only_the_question_that_was_refused_failed_when_it_stopped_the_run():
    def refuse(call):
        raise ModelHTTPError(401, "m")

    result = await Script(refuse).session(policy=Policy(concurrency=1)).map(questions(3, Answer)).run()
    first, *others = Overview.of(result).answers
    assert first.status == "Failed"
    assert {(item.status, item.attention) for item in others} == {
        ("Not reviewed", "The run stopped before this was asked, because of an error.")
    }


@pytest.mark.parametrize("fails", [True, False])
async def test_a_failed_summary_casts_no_doubt_on_the_answers(fails):
    def respond(call):
        if call.wants == "Rows" and fails:
            raise RuntimeError("no luck")
        return {"items": [{"source_ids": ["a"]}]} if call.wants == "Rows" else None

    result = await Script(respond).session().map([Query(name, Claim, name) for name in "ab"]).reduce(output=Rows).run()
    [review] = Overview.of(result).reviews
    assert [item.attention for item in review.answers] == ["", "" if fails else "Left out of the summary."]
    assert review.summary_attention == ("No summary." if fails else "1 answer left out of the summary.")


@pytest.mark.parametrize(
    ("question", "answer", "detail", "quote", "gist"),
    [
        ("How much notice?", 6, None, "six (6) months' notice", "6 months"),
        ("How much notice?", 30, "In writing.", "thirty business days", "30 business days"),
        ("How long?", 1, "The term is 1 year.", "twelve months", "1 year"),
        ("The cap?", 125e6, None, "at most $125 million", "$125,000,000"),
        ("The fee?", 1500, None, "EUR 1,500 per month", "1,500 EUR per month"),
        ("The rate?", 1.5, None, "interest of 1.5%", "1.5%"),
        ("How long?", 12, None, "one year, on 12 days' notice", "12"),
        ("How many months?", 30, None, "30 days after two and a half years", "30"),
        ("How long?", 6, "In months.", "6 days after half a year", "6 (In months)"),
        ("How many?", 30, None, "30 pallets within 30 days", "30"),
        ("How many?", 25000, "Units a year.", "25000 units", "25,000 (Units a year)"),
        ("Which year?", 2027, None, "in 2027", "2027"),
        ("What is the company number?", 12345678, None, "No. 12345678", "12345678"),
    ],
)
async def test_a_number_is_shown_with_its_unit_unless_that_is_in_doubt(question, answer, detail, quote, gist):
    reply = {"found": True, "answer": answer, "detail": detail, "citations": [{"quote": quote, "block_id": "b"}]}
    document = Document(doc_id="lease", blocks=[*LEASE, Block(block_id="b", text=f"It says: {quote}.")])
    checklist = Checklist([Question(question, type="number")], summary="off", second_look="off")
    result = await checklist.run(Script(lambda _: reply).model, document)
    assert Overview.of(result).answers[0].gist == gist
    assert result.records()[0]["answer"] == answer


async def test_the_workbook_opens_on_a_grid_that_tells_the_model_from_the_reviewer(tmp_path):
    answers = {"Rent?": 900, "Term?": 7, "Flats?": None, "=Pets?": 2}

    def respond(call):
        answer = next(answer for question, answer in answers.items() if question in call.tail)
        citations = [{"quote": "900 euro a month", "block_id": "rent"}] if answer else []
        return {"found": bool(answer), "answer": answer, "citations": citations}

    checklist = Checklist([Question(text, type="number") for text in answers], summary="off", second_look="off")
    overview = Overview.of(await checklist.run(Script(respond).model, Document(doc_id="lease.pdf", blocks=LEASE)))
    overview.reviews[0].originals["lease.pdf"] = "../lease.pdf"
    where = {"document": "lease.pdf", "id": "q4", "question": "=Pets?"}
    overview.answers[3].history.append(Mark(**where, decision="corrected", answer=0.0, name="A", time=datetime.now()))
    write_xlsx(overview, tmp_path / "answers.xlsx")
    book = openpyxl.load_workbook(tmp_path / "answers.xlsx")
    headings, cells = book.active.rows
    assert (book.sheetnames[:2], book.active.freeze_panes) == (["Grid", "Answers"], "B2")
    assert [(cell.value, cell.data_type) for cell in headings[1:]] == [(text, "s") for text in answers]
    texts = ["lease.pdf", "900 euro per month", "7\n(Unverified)", "Not found", "0\n(corrected by A)"]
    assert [cell.value for cell in cells] == texts
    assert [bool(cell.fill.patternType) for cell in cells] == [False, False, True, False, True]
    assert book["Answers"]["G2"].hyperlink.target == "../lease.pdf"
    assert book["Answers"]["E2"].value == 900
    assert all(cell.alignment.wrap_text for cell in (*cells, book["Answers"]["C2"]))
