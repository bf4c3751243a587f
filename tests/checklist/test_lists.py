import csv
import re

import pytest
from openpyxl import load_workbook
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError

from benchmarks.tender import QUESTION, requirements_in, tender
from forkreduce import Query
from forkreduce.checklist import Checklist, Question
from forkreduce.report import write_report
from forkreduce.testing import KeywordModel
from tests.support import Script

TENDER = tender(pages=40)
LIST = Question(QUESTION, id="all", type="list", section="Scope")


def lister(change=lambda items: items):
    def respond(call):
        asked = " ".join(str(part.content) for part in call.messages[0].parts[1:])
        found = requirements_in(TENDER, asked)[:30]
        return {"items": change([{"text": "A duty.", "quote": e["quote"], "block_id": e["block_id"]} for e in found])}

    return Script(respond)


async def reviewed(script, questions=(LIST,)):
    checklist = Checklist(questions, second_look="off")
    return await checklist.recipe(script.session(documents=TENDER, outputs=checklist.outputs)).run()


def sheets(result, folder):
    write_report(result, folder)
    book = load_workbook(folder / "answers.xlsx")
    tables = {sheet.title: list(sheet.values) for sheet in book}
    return {name: [dict(zip(rows[0], row, strict=False)) for row in rows[1:]] for name, rows in tables.items()}


def page_in(folder):
    return next(folder.glob("*.html")).read_text("utf-8")


async def test_a_list_is_one_answer_and_a_sheet_of_items(tmp_path):
    result = await reviewed(lister())
    rows = sheets(result, tmp_path)["all"]
    assert result.complete and result.merged is None
    assert [row["number"] for row in rows] == [int(row["quote"].split()[0][2:]) for row in rows] == list(range(1, 161))
    assert (rows[-1]["page"], rows[-1]["status"], rows[-1]["item"]) == (40, "Quote verified", "A duty.")
    [row] = csv.DictReader((tmp_path / "answers.csv").read_text("utf-8-sig").splitlines())
    assert (row["answer"], row["detail"], row["quotes"], row["section"]) == ("160 items", "", "", "Scope")
    assert page_in(tmp_path).count('class="entry VERIFIED"') == 160 and ">Scope</h2>" in page_in(tmp_path)


async def test_a_doubted_item_and_a_failed_stretch_stand_at_their_places(tmp_path):
    def change(items):
        numbers = [int(item["quote"].split()[0][2:]) for item in items]
        if 80 in numbers:
            raise ModelHTTPError(400, "script")
        return [{**item, "quote": ""} if n == 2 else item for n, item in zip(numbers, items, strict=True)]

    result = await reviewed(lister(change))
    rows = sheets(result, tmp_path)["all"]
    [doubted] = [row for row in rows if row["status"] == "Unverified"]
    [gap] = [number for number, row in enumerate(rows) if row["status"] == "Failed"]
    assert doubted["page"] is None and "quotes no passage" in doubted["note"]
    first, last = map(int, re.search(r"pages (\d+)-(\d+)", rows[gap]["note"]).groups())
    assert rows[gap - 1]["page"] <= first <= last <= rows[gap + 1]["page"]
    assert not result.complete and "No item on" not in page_in(tmp_path)


async def test_the_page_names_the_pages_that_gave_nothing(tmp_path):
    write_report(
        await reviewed(lister(lambda items: [e for e in items if int(e["quote"].split()[0][2:]) < 9])), tmp_path
    )
    assert "No item on pages 3-40." in page_in(tmp_path)


async def test_empty_lists_are_not_found_on_sheets_with_safe_names(tmp_path):
    ids = ["answers", "a/b", "A?B", "x" * 40, "x" * 41, "'", "History"]
    result = await reviewed(lister(lambda _: []), [Question(QUESTION, id=name, type="list") for name in ids])
    book = sheets(result, tmp_path)
    del book["Grid"]
    assert list(book)[1:] == ["answers (2)", "a b", "A B (2)", "x" * 31, "x" * 27 + " (2)", "List", "History (2)"]
    assert result.complete and {row["status"] for rows in book.values() for row in rows} == {"Not found"}


async def test_any_sweep_gets_a_sheet(tmp_path):
    class Names(BaseModel):
        names: list[str]

    session = Script(lambda _: {"names": ["=1+1", "Acme"]}).session(outputs=[Names])
    result = await session.map([Query("List the names.", Names, "names", sweep="names")]).run()
    rows = sheets(result, tmp_path)["names"]
    assert [(row["item"], row["status"]) for row in rows] == [("=1+1", "No quote"), ("Acme", "No quote")]


@pytest.mark.parametrize("pack", [1, 4])
async def test_adding_a_list_pays_for_the_list_alone(tmp_path, pack):
    questions, options = ["List every requirement of R-001?"], {"store": tmp_path / "calls.db", "pack": pack}
    (tmp_path / "list.txt").write_text(f"{questions[0]}\n[all] List every requirement. [list]")
    before = await Checklist(questions).run(KeywordModel(), TENDER, **options)
    after = await Checklist.load(tmp_path / "list.txt").run(KeywordModel(), TENDER, **options)
    assert after.complete and after.usage.replayed == before.usage.requests
    quotes = [item.quote for item in after.runs[0].answers["all"].output.items]
    assert sum(quote.startswith("R-") for quote in quotes) == 160


def test_the_estimate_counts_a_second_look_at_each_item():
    def calls(second_look):
        checklist = Checklist([LIST], second_look=second_look)
        return checklist.recipe(Script().session(documents=TENDER, outputs=checklist.outputs)).estimate().calls

    assert 80 < calls("found") - calls("off") < 320
