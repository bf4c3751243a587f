"""What release 0.1.0 wrote opens whole, and its programs pay for nothing twice."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from forkreduce import CorpusResult, RunResult
from forkreduce.cli import main
from forkreduce.cli.recipe import OUTPUTS
from forkreduce.report import write_report
from tests.formats import program
from tests.report.test_report import csv_rows
from tests.support import ROOT

RELEASED = ROOT / "tests/formats/release-1"
DEMO = ROOT / "examples/demo"
COMPLETE = {"checked": True, "unchecked": False, "packed": True, "split": True}


def restore(dump, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((RELEASED / dump).read_text(encoding="utf-8"))


def substance(result):
    answers = {name: (answer.output, result.evidence(name)) for name, answer in result.answers.items()}
    return answers, result.merged, result.complete, result.documents


async def test_an_unchanged_program_replays_every_reply_and_gets_the_saved_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    restore("calls.sql", tmp_path / "calls.db")
    results = await program.run(tmp_path)
    assert {name: result.usage.requests for name, result in results.items()} == dict.fromkeys(results, 0)
    for name in COMPLETE:
        assert substance(RunResult.load(RELEASED / f"{name}.json", outputs=program.OUTPUTS)) == substance(results[name])
    saved = CorpusResult.load(RELEASED / "corpus.json", outputs=program.OUTPUTS)
    assert saved.merged == results["corpus"].merged
    assert substance(saved.documents["oslo"].result) == substance(results["corpus"].documents["oslo"].result)


@pytest.mark.parametrize("name", COMPLETE)
def test_a_saved_result_opens_whole_and_survives_another_save(name):
    loaded = RunResult.load(RELEASED / f"{name}.json", outputs=program.OUTPUTS)
    assert loaded.complete == COMPLETE[name]
    assert loaded.usage.requests and all(answer.messages for answer in loaded.answers.values())
    assert RunResult.from_json(loaded.to_json(), outputs=program.OUTPUTS) == loaded


def test_a_saved_corpus_opens_whole():
    loaded = CorpusResult.load(RELEASED / "corpus.json", outputs=program.OUTPUTS)
    assert (loaded.usage.requests, loaded.failures["missing.pdf"].code) == (17, "missing_file")
    assert {span.document for span in loaded.evidence(loaded.merged)} == {"oslo", "turku"}


def test_an_output_folder_is_reused_and_nothing_is_asked_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED / "output", "review")
    restore("output-calls.sql", "review/calls.db")
    Path("old.doc").write_text("Old")
    write_report(CorpusResult.load("review/run.json", outputs=OUTPUTS), "again")
    job = [str(DEMO / "contract.txt"), "old.doc", "-q", str(DEMO / "checklist.csv"), "-m", "offline"]
    assert main(["run", *job, "--second-look", "off", "--max-tokens", "9999"]) == 1
    assert CorpusResult.load("review/run.json", outputs=OUTPUTS).usage.requests == 0
    released = csv_rows(RELEASED / "output")
    again, rerun = (
        [{name: row[name] for name in released[0]} for row in csv_rows(Path(out))] for out in ("again", "review")
    )
    assert again == released
    # The file that is no Word file is now refused in other words.
    assert rerun == [row | {"note": rerun[-1]["note"]} if row["document"] == "old.doc" else row for row in released]
