"""Folders of files: their names, their duplicates, the processes that read them and the text that is kept."""

import hashlib
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from forkreduce import Corpus, CorpusResult, ForkReduceError, load
from forkreduce.checklist import Checklist
from forkreduce.files import limits, pool, worker
from forkreduce.report import write_report
from forkreduce.testing import KeywordModel
from tests.files.making import SAMPLES, SENTENCE, lines, pdf, text_of
from tests.support import OUTPUTS, Script, questions
from tests.test_corpus import write


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def run(script, paths="room", **options):
    return await Corpus(script.model, paths, outputs=OUTPUTS, **options).run(lambda session: session.map(questions(3)))


def document(result, name):
    return result.documents[name].result.documents.documents[0]


def test_bytes_load_as_their_file_does():
    path = SAMPLES / "qty_price.pdf"
    assert load(path.read_bytes(), name="qty_price.pdf") == load(path)
    with pytest.raises(ForkReduceError, match=r"upload\.pdf"):
        load(b"not a PDF", name="upload.pdf")


def test_a_name_is_the_path_inside_the_folder_whatever_is_added():
    write(Path("room"), {"Acme/Signed/MSA.txt": "A"})
    checklist = Checklist(["What?"])
    assert checklist.find_documents("room").names == ["Acme/Signed/MSA.txt"]
    write(Path("room"), {"Bolt/Signed/MSA.txt": "B", "MSA.txt": "C"})
    assert checklist.find_documents("room").names == ["Acme/Signed/MSA.txt", "Bolt/Signed/MSA.txt", "MSA.txt"]
    named = ["room/Acme/Signed/MSA.txt", "room/Bolt/Signed/MSA.txt"]
    assert checklist.find_documents(named).names == ["Acme/Signed/MSA.txt", "Bolt/Signed/MSA.txt"]


@pytest.mark.parametrize("store", [None, "calls.db"])
async def test_the_same_file_twice_is_paid_once_and_marked(store):
    write(Path("room"), {"a.txt": "The fee is 5.", "b.txt": "The fee is 6.", "copy/c.txt": "The fee is 5."})
    script = Script()
    result = await run(script, store=store)
    assert result.complete and len(script.calls) == result.usage.requests == 6
    notes = {record["document"]: record["note"] for record in result.records()}
    assert notes == {"a.txt": "", "b.txt": "", "copy/c.txt": "This file is a duplicate of a.txt."}
    assert document(result, "copy/c.txt").doc_id == "copy/c.txt"


async def test_a_renamed_file_is_neither_parsed_nor_paid_for_again(monkeypatch):
    write(Path("room"), {"draft.pdf": pdf(lines(SENTENCE))})
    await run(Script(), store="calls.db")
    Path("room/draft.pdf").rename("room/signed.pdf")
    monkeypatch.setattr(pool, "Worker", None)
    result = await run(Script(), store="calls.db")
    assert result.complete and result.usage.requests == 0
    assert text_of(document(result, "signed.pdf")) == SENTENCE
    monkeypatch.setattr(pool, "READER_VERSION", -1)
    assert not (await run(Script(), store="calls.db")).complete


async def test_each_member_of_an_archive_is_a_document_and_nothing_is_passed_over_in_silence():
    write(Path("room"), {"labels.json": "{}", ".old/x.txt": "Old", ".DS_Store": "?", "broken.zip": "?"})
    with zipfile.ZipFile("room/deal.zip", "w") as archive:
        for name in ("../msa.txt", "plans/site.dwg", "plans/copy.txt"):
            archive.writestr(name, "The fee is 5.")
    result = await Checklist(["What is the fee?"]).run(KeywordModel(), "room")
    assert {name: failure.code for name, failure in result.failures.items()} == {
        "broken.zip": "damaged_file",
        "deal.zip/plans/site.dwg": "unknown_file_type",
    }
    assert result.documents["deal.zip/msa.txt"].complete
    assert "duplicate" in document(result, "deal.zip/plans/copy.txt").notes[0]
    result.save("run.json")
    assert CorpusResult.load("run.json", outputs=Checklist.outputs).passed_over == [".old", "labels.json"]
    page = write_report(result, "review").read_text()
    assert "labels.json" in page and "site.dwg" in page


FAULTY_READER = """
import json, os, sys, time
sys.path[:] = json.loads(sys.argv[1])
from forkreduce.files import worker
parse = worker.parse
def faulty(data, name):
    print("noise", flush=True)
    if name == "b.md":
        {fault}
    return parse(data, name)
worker.parse = faulty
worker.serve()
"""


@pytest.mark.parametrize(
    ("fault", "limit", "cause"),
    [
        ("os.abort()", None, "crashed"),
        ("1 / 0", None, "ZeroDivisionError"),
        ("taken = b'x' * 400_000_000; time.sleep(200)", ("MAX_MEMORY_BYTES", 300_000_000), "300 MB of memory"),
    ],
)
async def test_a_file_that_ends_its_reader_fails_alone(monkeypatch, fault, limit, cause):
    write(Path("room"), {f"{name}.md": f"Text {name}." for name in "abcd"})
    monkeypatch.setattr(worker, "_START", FAULTY_READER.format(fault=fault))
    if limit:
        monkeypatch.setattr(limits, *limit)
    before = psutil.Process().children()
    result = await run(Script())
    assert list(result.failures) == ["b.md"] and cause in result.failures["b.md"].message
    assert result.usage.requests == 9
    assert set(psutil.Process().children()) <= set(before)


async def test_a_reader_that_hangs_is_ended(monkeypatch):
    write(Path("room"), {"a.txt": "Text.", "b.md": "Text."})
    monkeypatch.setattr(worker, "_START", FAULTY_READER.format(fault="time.sleep(200)"))
    monkeypatch.setattr(limits, "MAX_SILENT_SECONDS", 0.5)
    result = await run(Script())
    assert list(result.failures) == ["b.md"] and "0.5 seconds" in result.failures["b.md"].message


@pytest.mark.slow
def test_a_script_needs_no_main_guard():
    write(Path(), {"room/a.pdf": pdf(lines(SENTENCE)), "json.py": "raise SystemExit", "code/review.py": SCRIPT})
    done = subprocess.run([sys.executable, "code/review.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("started\nTrue\n", "")


SCRIPT = """
import asyncio
from forkreduce.checklist import Checklist
from forkreduce.testing import KeywordModel

print("started")
print(asyncio.run(Checklist(["When shall the Supplier deliver?"]).run(KeywordModel(), "room")).complete)
"""


def test_other_text_for_the_same_file_needs_a_new_reader_version():
    names = ("by_column.pdf", "fields_bid.pdf", "whiteout.pdf", "edgar_loss.htm", "nested_table.docx")
    blocks = [(block.text, block.meta) for name in names for block in load(SAMPLES / name).blocks]
    assert (pool.READER_VERSION, hashlib.sha256(repr(blocks).encode()).hexdigest()[:12]) == (1, "3e2a977a5d81")
