"""The command's review, from Python."""

import asyncio
import csv
import datetime
import shutil
from pathlib import Path

import pytest

from forkreduce import ClaimCheck, Corpus, CorpusResult, Document, ForkReduceError, build
from forkreduce.checklist import Checklist, Question
from forkreduce.cli import main
from forkreduce.report import write_report
from forkreduce.testing import KeywordModel
from tests.support import LEASE, ROOT, Script

DEMO = ROOT / "examples/demo"
TERM = [{"quote": "five years", "block_id": "term"}]
THE_LEASE = Document(doc_id="lease", blocks=LEASE)


def test_it_gives_the_commands_table_and_shares_its_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DEMO, "room/2027")
    Path("room/labels.json").write_text("{}")
    checklist = Checklist.load("room/2027/checklist.csv")
    result = asyncio.run(checklist.run(KeywordModel(), "room/", store="calls.db", instructions="We buy."))
    assert result.passed_over == ["labels.json"]
    write_report(result, "library")

    job = ["room", "-q", "room/2027/checklist.csv", "-m", "offline", "--store", "calls.db", "--instructions", "We buy."]
    assert main(["run", *job]) == 0
    assert Path("review/answers.csv").read_bytes() == Path("library/answers.csv").read_bytes()
    assert CorpusResult.load("review/run.json", outputs=checklist.outputs).usage.requests == 0


async def test_records_are_the_rows_of_the_csv_file_with_real_numbers_and_dates(tmp_path):
    result = await Checklist.load(DEMO / "checklist.csv").run(KeywordModel(), DEMO / "contract.txt")
    write_report(result, tmp_path)
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    records = result.records()
    assert [record | {"answer": row["answer"]} for record, row in zip(records, rows, strict=True)] == rows
    answers = {record["id"]: record["answer"] for record in records}
    assert (answers["Monthly fee"], answers["Start date"], answers["Renewal"]) == (
        18500,
        datetime.date(2027, 3, 1),
        "Yes",
    )


async def test_the_same_review_runs_in_your_own_corpus_or_session():
    checklist = Checklist(
        ["How long does the lease run?", Question("What does the tenant pay?", id="rent", type="number")]
    )
    options = {"outputs": checklist.outputs, "instructions": checklist.instructions}
    whole = await checklist.run(KeywordModel(), THE_LEASE)
    own = await Corpus(KeywordModel(), THE_LEASE, **options).run(checklist.recipe)
    single = await checklist.recipe(build(KeywordModel(), documents=THE_LEASE, **options)).run()
    assert whole.records() == own.records() == single.records()
    assert [(record["id"], record["status"]) for record in whole.records()] == [
        ("q1", "Quote verified"),
        ("rent", "Quote verified"),
    ]


@pytest.mark.parametrize(("second_try", "status"), [("long", "ok"), ("red", "needs_review")])
async def test_another_questions_choice_fails_its_check_and_is_asked_again(second_try, status):
    def respond(call):
        if call.wants == "Summary":
            return {"findings": [{"title": "All", "text": "All.", "source_ids": call.ids}]}
        if call.wants == "SupportVerdict":
            return {"supported": True}
        return {"found": True, "answer": second_try if call.continues else "red", "citations": TERM}

    script = Script(respond)
    checklist = Checklist(
        [Question("Term?", "term", choices=["short", "long"]), Question("Colour?", choices=["red", "blue"])]
    )
    result = await checklist.run(script.model, THE_LEASE)
    run = result.documents["lease"].result
    assert [(answer.status, answer.attempts) for answer in run.answers.values()] == [(status, 2), ("ok", 1)]
    assert [(issue.code, issue.query_id) for issue in result.issues] == [("not_a_choice", "term")] * (status != "ok")
    assert ("Unverified" in script.asked("Summary")[0].tail) == (status != "ok")


def test_questions_without_an_id_get_a_free_one():
    checklist = Checklist(["One?", Question("Two?", id="q1"), "Three?"])
    assert [question.id for question in checklist.questions] == ["q1b", "q1", "q3"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Checklist([]), "1 to 10,000"),
        (lambda: Checklist("checklist.csv"), "Checklist.load"),
        (lambda: Checklist([Question("A?", "a"), Question("B?", "a")]), "used twice"),
        (lambda: Checklist([" "]), "not blank"),
        (lambda: Question("A?", type="colour"), "Use one of"),
        (lambda: Question("A?", choices="red | blue"), "list of strings"),
        (lambda: Question("A?", choices=["red"]), "two or more"),
        (lambda: Question("A?", type="date", choices=["a", "b"]), "its type is date"),
        (lambda: Checklist(["A?"]).corpus(KeywordModel(), "no such room"), "no file or folder"),
    ],
)
def test_mistakes_are_refused_before_any_call(mistake, message):
    with pytest.raises(ForkReduceError, match=message):
        mistake()


async def test_a_rerun_checks_again_only_what_could_have_changed(tmp_path, monkeypatch):
    async def review(checklist, recipe=lambda plan: plan, **options):
        corpus = checklist.corpus(KeywordModel(), DEMO / "contract.txt", store=tmp_path / "calls.db", **options)
        checked.clear()
        return await corpus.run(lambda session: recipe(checklist.recipe(session)))

    checked, check = [], ClaimCheck.__call__
    monkeypatch.setattr(ClaimCheck, "__call__", lambda *given, **named: checked.append(1) or check(*given, **named))
    checklist = Checklist.load(DEMO / "checklist.csv")
    first, second = await review(checklist), await review(checklist)
    assert not checked and second.records() == first.records() and second.complete
    assert (second.usage.requests, second.usage.replayed) == (0, first.usage.requests)
    for changed in (
        lambda: review(Checklist(checklist.questions[1:])),
        lambda: review(Checklist(checklist.questions, second_look="off")),
        lambda: review(checklist, instructions="We buy."),
        lambda: review(checklist, lambda plan: plan.filter(lambda _: True)),
    ):
        await changed()
        assert checked
