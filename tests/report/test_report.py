"""The tables, and the statuses that they share with the page."""

import csv
import datetime
import enum
import html
import os
import re
import zipfile
from dataclasses import dataclass

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from forkreduce import (
    Block,
    Citation,
    CitationCheck,
    Corpus,
    Document,
    ForkReduceError,
    Policy,
    Price,
    Query,
    RunResult,
    build,
    map_reduce,
)
from forkreduce.report import OutputFolder, Overview, to_html, write_report
from forkreduce.testing import KeywordModel
from simulator import Simulator
from tests.support import LEASE, OUTPUTS, Answer, Claim, Claims, Rows, Script, Summary, questions

REPLIES = {
    "good": {"text": "Five years.", "quote": "runs for five years", "block_id": "term"},
    "invented": {"text": "Cats are fine.", "quote": "Cats are welcome.", "block_id": "pets"},
    "silent": {"quote": None, "block_id": None},
    "bare": {"text": "Probably.", "quote": None, "block_id": None},
}


def mixed(call):
    if call.question == "broken":
        raise RuntimeError("no luck")
    if call.wants == "Rows":
        return {"items": [{"text": f"On {name}", "source_ids": [name]} for name in call.ids if name != "bare"]}
    return REPLIES[call.question]


def mixed_plan(session, checked=True):
    plan = session.map([Query(name, Claim, name) for name in (*REPLIES, "broken")])
    return (plan.check(CitationCheck()) if checked else plan).reduce(output=Rows)


def csv_rows(folder):
    with (folder / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def rows_of(result, folder):
    return csv_rows(write_report(result, folder).parent)


def sheet(folder, name="Answers"):
    header, *rows = openpyxl.load_workbook(folder / "answers.xlsx")[name].rows
    return [{heading.value: cell for heading, cell in zip(header, row, strict=True)} for row in rows]


def answering(*texts):
    replies = iter(texts)
    session = Script(lambda _: Answer.model_construct(text=next(replies)).__dict__).session()
    return session.map(questions(len(texts))).run_sync()


@pytest.mark.parametrize("checked", [True, False])
def test_each_outcome_has_its_own_status(tmp_path, checked):
    rows = {row["id"]: row for row in rows_of(mixed_plan(Script(mixed).session(), checked).run_sync(), tmp_path)}
    assert [(name, row["status"]) for name, row in rows.items()] == [
        ("good", "Quote verified"),
        ("invented", "Unverified"),
        ("silent", "Not found"),
        ("bare", "No quote"),
        ("broken", "Failed"),
    ]
    assert (rows["good"]["answer"], rows["good"]["quotes"]) == ("Five years.", "runs for five years")
    assert (rows["invented"]["quotes"], rows["invented"]["unverified_quotes"]) == ("", "Cats are welcome.")
    assert rows["bare"]["note"] == "Left out of the summary."
    assert "no luck" in rows["broken"]["note"]
    assert [row["status"].value for row in sheet(tmp_path, "Summary")] == ["Sources verified", "Unverified", "No quote"]
    assert [row["issue"].value for row in sheet(tmp_path, "Needs attention")] == [
        "1 question not answered",
        "1 answer unverified",
        "1 finding unverified",
        "1 answer left out of the summary",
    ]


def test_not_found_is_qualified_when_pages_were_not_read(tmp_path):
    document = Document(doc_id="lease.pdf", blocks=LEASE, unread_pages=[2, 5])
    [row] = rows_of(Script(mixed).session(documents=document).map([Query("silent", Claim)]).run_sync(), tmp_path)
    assert (row["status"], row["note"]) == ("Not in the pages read", "Pages 2, 5 of lease.pdf could not be read.")


def test_a_failed_merge_is_told(tmp_path):
    script = Script(lambda call: 1 / 0 if call.wants == "Rows" else None)
    write_report(script.session().map(questions(2)).reduce(output=Rows).run_sync(), tmp_path)
    assert [row["issue"].value for row in sheet(tmp_path, "Needs attention")] == [
        "A step of the run failed",
        "No summary",
    ]


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("across_documents", [True, False])
def test_a_finding_is_judged_by_the_entries_that_it_cites(tmp_path, checked, across_documents):
    def recipe(session):
        plan = session.map(questions(1, Claims))
        return (plan.check(CitationCheck()) if checked else plan).reduce(output=Rows, each="items")

    script = Script(lambda call: {"items": [REPLIES["good"], REPLIES["invented"]]} if call.wants == "Claims" else None)
    if across_documents:
        result = Corpus(script.model, Document(doc_id="a", blocks=LEASE), outputs=OUTPUTS).run_sync(recipe, reduce=Rows)
    else:
        result = recipe(script.session()).run_sync()
    write_report(result, tmp_path)
    assert [result.verified(row) for row in result.merged.items] == [True, False]
    assert [(row["status"].value, row["quotes"].value) for row in sheet(tmp_path, "Summary")[:2]] == [
        ("Sources verified", "runs for five years"),
        ("Unverified", None),
    ]


class Brief(Citation):
    items: list[Summary]


@pytest.mark.parametrize(("question", "status"), [("good", "Quote verified"), ("invented", "Unverified")])
def test_an_overview_is_judged_by_the_whole_merge(tmp_path, question, status):
    brief = {"quote": "runs for five years", "block_id": "term", "items": [{"text": "So.", "source_ids": ["q1"]}]}
    script = Script(lambda call: brief if call.wants == "Brief" else REPLIES[question])
    plan = script.session(outputs=[Claim, Brief]).map([Query(question, Claim)]).check(CitationCheck())
    write_report(result := plan.reduce(output=Brief).run_sync(), tmp_path)
    overview = sheet(tmp_path, "Summary")[0]
    assert (overview["finding"].value, overview["status"].value) == ("Overview", status)
    assert result.verified(result.merged) == (status == "Quote verified")


def test_documents_with_failures_are_listed_before_those_with_doubts():
    def recipe(session):
        return session.map([Query(session.documents.documents[0].doc_id, Claim), Query("good", Claim)])

    documents = [Document(doc_id=name, blocks=LEASE) for name in ("invented", "broken")]
    page = to_html(Corpus(Script(mixed).model, documents, outputs=OUTPUTS).run_sync(recipe))
    assert page.index("1 question not answered") < page.index("1 answer unverified")


class Risk(enum.Enum):
    HIGH = "high"


@dataclass
class Party:
    name: str
    is_liable: bool


class Nested(BaseModel):
    risk: Risk
    count: int
    tags: list[str]
    parties: list[Party]
    by_topic: dict[str, Citation]


def test_any_output_type_is_shown_whole(tmp_path):
    parties = [{"name": "Tenant", "is_liable": False}]
    reply = {"risk": "high", "count": 0, "tags": ["a", "b"], "parties": parties, "by_topic": {"term": REPLIES["good"]}}
    [row] = rows_of(Script(lambda _: reply).session(outputs=[Nested]).map(questions(1, Nested)).run_sync(), tmp_path)
    assert row["answer"].splitlines() == [
        "Risk: high",
        "Count: 0",
        "Tags: a; b",
        "Parties 1: Name: Tenant",
        "Parties 1: Is liable: No",
    ]
    assert (row["status"], row["quotes"]) == ("Quote verified", "runs for five years")


def test_formulas_stay_text(tmp_path):
    texts = ["=1+1", "+1", "-1+2", "@SUM(A1)"]
    assert [row["answer"] for row in rows_of(answering(*texts, "#N/A"), tmp_path)] == [
        *(f"'{t}" for t in texts),
        "#N/A",
    ]
    assert [(row["answer"].value, row["answer"].data_type) for row in sheet(tmp_path)] == [
        (text, "s") for text in (*texts, "#N/A")
    ]
    assert (tmp_path / "answers.csv").read_bytes().startswith(b"\xef\xbb\xbfdocument,id,")


class Typed(BaseModel):
    answer: float | datetime.date


def test_numbers_and_dates_are_real_ones(tmp_path):
    replies = iter([-5, "2027-03-01"])
    session = Script(lambda _: {"answer": next(replies)}).session(outputs=[Typed])
    assert [row["answer"] for row in rows_of(session.map(questions(2, Typed)).run_sync(), tmp_path)] == [
        "-5",
        "2027-03-01",
    ]
    assert [row["answer"].value for row in sheet(tmp_path)] == [-5, datetime.datetime(2027, 3, 1)]


def test_characters_that_xml_forbids_do_not_spoil_the_files(tmp_path):
    result = answering("", "a_x0041_b")
    result.answers["q1"].output.text = "10\x0c20\x00\uffff\ud83d"
    write_report(result, tmp_path)
    assert sheet(tmp_path)[0]["answer"].value == "10 20\ufffd\ufffd"
    with zipfile.ZipFile(tmp_path / "answers.xlsx") as book:
        assert any(b"a_x005F_x0041_b" in book.read(name) for name in book.namelist())


def test_text_past_the_cell_limit_continues_below(tmp_path):
    text = "😀" * 20_000 + "x" * 20_000
    in_csv = rows_of(answering(text, "next"), tmp_path)
    assert [row["id"] for row in in_csv] == ["q1", "q1 (continued)", "q1 (continued)", "q2"]
    for cells in ([row["answer"] for row in in_csv], [row["answer"].value for row in sheet(tmp_path)]):
        assert "".join(cells[:3]) == text
        assert max(len(cell.encode("utf-16-le")) // 2 for cell in cells) <= 32_767


def test_a_saved_result_gives_the_same_page(tmp_path):
    result = mixed_plan(Script(mixed).session()).run_sync()
    result.save(tmp_path / "run.json")
    assert to_html(RunResult.load(tmp_path / "run.json", outputs=OUTPUTS)) == to_html(result)


def test_a_corpus_has_a_row_for_each_document_and_question(tmp_path):
    (tmp_path / "old.doc").write_text("A format that cannot be read.")
    documents = [Document(doc_id="b", blocks=LEASE), tmp_path / "old.doc", Document(doc_id="a", blocks=LEASE)]
    corpus = Corpus(Script().model, documents, outputs=OUTPUTS)
    rows = rows_of(corpus.run_sync(lambda session: session.map(questions(2, Claim)), reduce=Summary), tmp_path)
    assert [(row["document"], row["id"], row["status"]) for row in rows] == [
        (name, question, "Not reviewed" if name == "old.doc" else "Quote verified")
        for name in ("b", "old.doc", "a")
        for question in ("q1", "q2")
    ]
    [theme] = sheet(tmp_path, "Summary")
    assert (theme["status"].value, theme["answers"].value) == ("Sources verified", "b::q1, b::q2, a::q1, a::q2")
    assert str(tmp_path) not in (tmp_path / "report.html").read_text() + (tmp_path / "answers.csv").read_text()


@pytest.mark.parametrize("price", [None, Price(2, 2)])
def test_a_saving_is_shown_only_at_the_prices_that_were_paid(price):
    with Simulator() as sim:
        text = "The tenant pays rent each month. " * 2000
        session = build(sim.model(), documents=text, outputs=[Answer], policy=Policy(price=price))
        saved = re.search(r"Caching saved \$([\d.]+)", to_html(session.map(questions(5)).run_sync()))
        plain = (sim.bill.input_tokens * 3 + sim.bill.output_tokens * 15) / 1e6
    assert (saved and float(saved[1])) == (None if price else pytest.approx(plain - sim.bill.cost, abs=2e-4))


@given(
    st.lists(st.sampled_from(["😀a", "𝒳𝒴", "é", "<b>", "&amp;", "中文"]), min_size=2, max_size=8),
    st.lists(st.tuples(st.integers(0, 7), st.integers(1, 8)), min_size=1, max_size=5),
)
def test_the_marks_of_a_quote_spell_it_however_quotes_overlap(stems, ranges):
    words = [f"w{number}{stem}z" for number, stem in enumerate(stems)]
    quotes = list(dict.fromkeys(" ".join(words[start % len(words) :][:size]) for start, size in ranges))
    script = Script(lambda _: {"items": [{"quote": quote, "block_id": "b"} for quote in quotes]})
    session = script.session(documents=Block(block_id="b", text=" ".join(words)))
    page = to_html(session.map(questions(1, Claims)).run_sync())
    marks = re.findall(r'<mark data-quotes="([\d ]+)">(.*?)</mark>', page)
    for number, quote in enumerate(quotes, 1):
        assert html.unescape("".join(text for inside, text in marks if str(number) in inside.split())) == quote


def test_lines_wrapped_by_a_page_are_joined_and_other_lines_are_kept():
    wrapped = "The tenant shall keep the premises in good repair and shall pay the\nrent on time."
    kept = "\n(a) a short line\nand another\n" + "a long cell of a table " * 3 + "| one\ntwo | three"
    page = to_html(Script().session(documents=wrapped + kept).map(questions(1)).run_sync())
    assert wrapped.replace("\n", " ") + kept in page


async def test_the_run_behind_a_map_reduce(tmp_path):
    result = await map_reduce(KeywordModel(), ["Rent is 900 euro.", "Rent is due monthly."], task="What is the rent?")
    with pytest.raises(ForkReduceError, match="needs a RunResult"):
        to_html(result)
    assert [row["id"] for row in rows_of(result.run, tmp_path)] == ["chunk1", "chunk2"]
    [summary] = sheet(tmp_path, "Summary")
    assert ("900 euro" in summary["text"].value, summary["status"].value) == (True, "No quote")


@pytest.mark.skipif(os.name != "posix", reason="Other systems have no modes.")
def test_only_the_owner_can_read_the_files(tmp_path):
    (tmp_path / "report.html").touch(mode=0o644)
    write_report(answering("a"), tmp_path)
    OutputFolder(tmp_path / "review").write(Overview.of(answering("a")))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert (len(files), {path.stat().st_mode & 0o777 for path in files}) == (8, {0o600})


def test_a_folder_is_held_by_one_review_at_a_time(tmp_path):
    with OutputFolder(tmp_path).claim(), pytest.raises(ForkReduceError, match=f"process {os.getpid()}") as raised:
        OutputFolder(tmp_path).claim()
    assert raised.value.code == "folder_in_use"
    with OutputFolder(tmp_path).claim():
        pass


def test_earlier_outputs_are_moved_aside_only_if_something_would_be_lost(tmp_path):
    folder = OutputFolder(tmp_path)

    def kept_after(result):
        folder.write(Overview.of(result))
        return folder.earlier and [row["answer"] for row in csv_rows(folder.earlier)]

    assert kept_after(answering("a")) is None
    assert kept_after(answering("a", "b")) is None
    assert kept_after(answering("a")) == ["a", "b"]
    assert kept_after(answering("other")) == ["a"]
    plan = Script().session().map(questions(1))
    assert kept_after(plan.reduce(output=Rows).run_sync()) == ["other"]
    assert kept_after(plan.run_sync()) == ["question 1"]
    assert len(list(tmp_path.glob("earlier-*/run.json"))) == 4
