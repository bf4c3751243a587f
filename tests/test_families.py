"""A contract and its amendments as one row."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from forkreduce import (
    Block,
    CitationCheck,
    ClaimCheck,
    Corpus,
    CorpusResult,
    Document,
    ForkReduceError,
    Policy,
    Query,
)
from forkreduce.checklist import Checklist
from forkreduce.cli import main, running
from forkreduce.report import Overview, to_html
from forkreduce.testing import KeywordModel
from tests.cli.test_workers import place, worker
from tests.files.making import lines, pdf
from tests.report.test_report import csv_rows
from tests.support import OUTPUTS, Answer, Claim, Script

FEE = "What is the monthly fee?"
AMENDED = "The monthly fee is EUR 12,000."
IN_FORCE = "terms now in force"
CHECKLIST = Checklist([FEE])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("questions.txt").write_text(FEE)


def write(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"This is the text of {name}.")


def document(name, *texts):
    return Document(doc_id=name, blocks=[Block(block_id=f"b{n}", text=text) for n, text in enumerate(texts, 1)])


def asking(session):
    return session.map([Query(FEE, Answer, "fee")])


async def reviewed(paths, script=None, **options):
    return await Corpus((script or Script()).model, paths, outputs=OUTPUTS, **options).run(asking)


def files_of(result):
    rows = result.documents.items()
    return {name: [each.doc_id for each in row.result.documents.documents] for name, row in rows}


@pytest.fixture
def room():
    Path("room/Acme").mkdir(parents=True)
    for name, pages in {
        "Acme/master.pdf": ["Services Agreement", "Notices go by post.", "The monthly fee is EUR 10,000."],
        "Acme/amendment-1.pdf": ["Amendment No. 1", "The monthly fee is EUR 11,000."],
        "Acme/amendment-2.pdf": ["Amendment No. 2", AMENDED],
        "cleaning.pdf": ["Cleaning Contract", "Offices are cleaned at night."],
    }.items():
        Path("room", name).write_text(pdf(*map(lines, pages)))


def test_the_amended_fee_reaches_the_table_with_its_file_and_page(room, monkeypatch, capsys):
    def respond(call):
        if call.wants == "SupportVerdict":
            return {"supported": "file: amendment-2.pdf\nfile starts: Amendment No. 2" in call.tail}
        if call.wants == "Summary":
            return {"findings": [{"title": "Fee", "text": "12,000, by amendment-2.pdf", "source_ids": call.ids}]}
        if IN_FORCE not in str(call.messages):
            return {"found": False, "answer": None, "citations": []}
        answer = "12,000, as changed by Amendment No. 2 (amendment-2.pdf)"
        return {"found": True, "answer": answer, "citations": [{"quote": AMENDED, "block_id": "d2:b2"}]}

    monkeypatch.setattr(running, "model_for", lambda *_: Script(respond).model)
    assert main(["run", "room", "-q", "questions.txt", "-m", "scripted", "--group", "folders"]) == 0
    acme, cleaning = csv_rows(Path("review"))
    assert (acme["document"], cleaning["document"], cleaning["status"]) == ("Acme", "cleaning.pdf", "Not found")
    assert acme["answer"].startswith("12,000")
    assert (acme["pages"], acme["places"].lower()) == ("amendment-2.pdf: 2", "amendment-2.pdf, page 2")
    assert "--group" not in capsys.readouterr().err
    saved = CorpusResult.load("review/run.json", outputs=Checklist.outputs)
    assert f"<cite>{acme['places']}</cite>" in to_html(saved.documents["Acme"].result)


def test_the_offline_model_reviews_a_family(room, capsys):
    job = ["room", "-q", "questions.txt", "-m", "offline", "--group", "folders"]
    assert main(["estimate", *job]) == 0
    assert capsys.readouterr().out.split()[:2] == ["Documents", "2"]
    assert main(["run", *job]) == 0
    acme, _ = csv_rows(Path("review"))
    assert "12,000" in acme["answer"]
    assert acme["pages"].startswith("amendment-2.pdf: 2")


@pytest.mark.parametrize("command", ["run", "estimate"])
def test_the_command_points_out_amendments(room, command, capsys):
    assert main([command, "room", "-q", "questions.txt", "-m", "offline"]) == 0
    [line] = [line for line in capsys.readouterr().err.splitlines() if "--group folders" in line]
    assert "Acme/amendment-1.pdf, Acme/amendment-2.pdf." in line
    if command == "run":
        assert ["an amendment" in row["note"] for row in csv_rows(Path("review"))] == [True, True, False, False]
        assert "looks like an amendment" in Path("review/report.html").read_text()


async def test_what_looks_like_an_amendment():
    names = ["MSA_FirstAmendment2.pdf", "side-letter.docx", "Change_Order_7.pdf", "Acme/Amendments/1.pdf", "Amdt 3.pdf"]
    titles = [
        ["AMENDMENT NO. 2"],
        ["Exhibit 10.4", "First Amendment to the Amended and Restated Lease"],
        ["Master Services Agreement", "Addendum 3"],
        ["DEED OF VARIATION"],
        ["Acme Ltd", "1 March 2026", "Re: Side letter"],
        ["This Second Amendment is made between Acme and Birch, who agree as follows."],
    ]
    other_names = ["Amended and Restated MSA.pdf", "lease incl amendments.pdf", "Lease and amendments/lease.pdf"]
    other_titles = [
        ["Amended and Restated Services Agreement"],
        ["Services Agreement", "Amendment", "Changes need a signature."],
        ["Services Agreement", "12. Amendments"],
        ["Amendments", "No amendment binds unless it is signed."],
        ["Any amendment must be in writing"],
        ["Credit Support Annex for Variation Margin"],
    ]
    rows = [document(name, "Text.") for name in names + other_names]
    rows += [document(f"yes {n}", *texts) for n, texts in enumerate(titles)]
    rows += [document(f"no {n}", *texts) for n, texts in enumerate(other_titles)]
    result = await reviewed(rows)
    assert Overview.of(result).amendments == names + [f"yes {n}" for n in range(len(titles))]
    assert result.complete


async def test_a_mapping_takes_files_folders_archives_and_documents():
    write("a/master.txt", "a/changes/10.txt", "a/changes/2.txt", "b/x.txt", "terms.txt")
    shutil.make_archive("packed", "zip", "a")
    families = {"A": "a", "Z": Path("packed.zip"), "B": ["terms.txt", "b", document("memo", "Hi.")], "T": "terms.txt"}
    inside = ["changes/2.txt", "changes/10.txt", "master.txt"]
    expected = {"A": inside, "Z": inside, "B": ["terms.txt", "x.txt", "memo"], "T": ["terms.txt"]}
    assert files_of(await reviewed(families)) == expected
    assert files_of(await CHECKLIST.run(KeywordModel(), families)) == expected
    assert Corpus(KeywordModel(), families, outputs=OUTPUTS).estimate(asking).calls == 4


@pytest.mark.parametrize("families", [{}, {"A": []}, {"": "a.txt"}, {1: "a.txt"}, {"A": None}, {"A": {"B": "a.txt"}}])
def test_a_bad_mapping_is_refused(families):
    with pytest.raises(ForkReduceError) as caught:
        Corpus(KeywordModel(), families, outputs=OUTPUTS)
    assert caught.value.code in ("bad_documents", "no_documents")


async def test_how_folders_become_rows():
    write("outer/room/Acme/master.txt", "outer/room/Acme/Amendments/1.txt", "outer/room/nda.txt", "birch/lease.txt")
    write("outer/room/Cedar/a.txt", "single/Acme/master.txt", "single/Acme/Schedules/1.txt")
    shutil.make_archive("room", "zip", "outer/room")
    shutil.make_archive("wrapped", "zip", "outer")
    rows = {"Acme": ["Amendments/1.txt", "master.txt"], "Cedar": ["a.txt"], "nda.txt": ["nda.txt"]}

    async def grouped(paths):
        return files_of(await reviewed(CHECKLIST.find_documents(paths, group="folders")))

    for paths in ("outer/room", "outer", "room.zip", "wrapped.zip", sorted(Path("outer/room").iterdir())):
        assert await grouped(paths) == rows
    assert await grouped(["outer/room", "birch"]) == {**rows, "birch": ["lease.txt"]}
    assert await grouped("single") == {"Acme": ["master.txt", "Schedules/1.txt"]}
    assert list(await grouped(["single/Acme", "outer/room/Acme"])) == ["single/Acme", "room/Acme"]
    shutil.make_archive("outer/room/Birch", "zip", "birch")
    assert await grouped("outer") == {**rows, "Birch.zip": ["lease.txt"]}
    write("outer/room/Amendments/stray.txt")
    assert list(await grouped("outer")) == ["Acme", "Amendments", "Birch.zip", "Cedar", "nda.txt"]


async def test_zipping_a_room_of_loose_files_does_not_make_them_a_family():
    write("room/lease.txt", "room/nda.txt")
    shutil.make_archive("room", "zip", ".", "room")
    shutil.unpack_archive("room.zip", "unpacked/Room")
    for path in ("room", "room.zip", "unpacked/Room"):
        assert CHECKLIST.find_documents(path, group="folders").names == ["lease.txt", "nda.txt"]


async def test_a_folder_of_letters_does_not_part_a_contract_from_its_amendment():
    write("room/Acme/master.txt", "room/Acme/amendment 1.txt", "room/Acme/Letters/notice.txt", "birch/lease.txt")
    assert CHECKLIST.find_documents("room", group="folders").names == ["Acme"]
    assert CHECKLIST.find_documents(["room/Acme", "birch"], group="folders").names == ["Acme", "birch"]


async def test_a_file_that_is_alone_in_two_families_is_paid_for_once():
    write("a/lease.txt")
    shutil.copy("a/lease.txt", "copy.txt")
    script = Script()
    result = await reviewed({"A": "a", "B": "copy.txt"}, script)
    assert len(script.calls) == 1
    assert "duplicate of A" in result.records()[1]["note"]


@seed(1)
@settings(max_examples=15, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(["a", "b2", "Schedules"]), max_size=3), min_size=1, max_size=6))
def test_grouping_keeps_every_file_once(tmp_path_factory, folders):
    top = tmp_path_factory.mktemp("room")
    files = [top.joinpath(*folder, f"{number}.txt") for number, folder in enumerate(folders)]
    write(*files)
    rows = CHECKLIST.find_documents(top, group="folders")
    assert sorted(member.source.path for row in rows.entries for member in row.members) == sorted(files)


async def test_unreadable_and_duplicate_members():
    write("a/master.txt")
    shutil.copy("a/master.txt", "a/master (1).txt")
    Path("a/amendment.txt").write_text("")
    script = Script()
    result = await reviewed({"A": "a", "B": ["a/amendment.txt", "gone.txt"]}, script)
    [call] = script.calls
    assert str(call.messages).count("This is the text") == 1
    [issue] = result.documents["A"].issues
    assert (issue.code, issue.message) == ("unread_part", "amendment.txt could not be read. It is empty.")
    assert "master.txt: master (1).txt is a duplicate" in result.records()[0]["note"]
    assert list(result.failures) == ["B"]
    assert "gone.txt" in result.failures["B"].message


async def test_a_single_file_keeps_its_stored_answers_and_a_family_is_told():
    write("master.txt", "amendment.txt")
    script = Script()
    await reviewed("master.txt", script, store="calls.db")
    await reviewed({"One": "master.txt", "Two": ["master.txt", "amendment.txt"]}, script, store="calls.db")
    assert [IN_FORCE in str(call.messages) for call in script.calls] == [False, True]


async def test_every_call_of_a_split_family_is_told():
    files = [document(name, *[f"Clause {n} of {name}. " * 60 for n in range(12)]) for name in ("master", "amendment")]
    script = Script()
    options = {"oversize": "split", "policy": Policy(context_limit=6000), "model_settings": {"max_tokens": 200}}
    assert (await reviewed({"Acme": files}, script, **options)).complete
    assert len(script.calls) > 2
    assert all(IN_FORCE in str(call.messages) for call in script.calls)


@pytest.mark.parametrize(
    ("text", "is_sound"),
    [
        ("12,000, as changed by Amendment No. 2 (2026-03-01 change 7.pdf)", True),
        ('12,000 under "Amendment No. 2", in "2026-03-01 change 7.pdf"', True),
        ("12,000 (Addendum 3, Side Letter No. 4, Change Order #17, Amendments No. 1 and No. 2)", True),
        ("12,000, by the Second Amendment (2026-03-01 change 7)", True),
        ("12,000, by Amendment Number Two, not 500.pdf", True),
        ("13,000, as changed by Amendment No. 2", False),
        ("Amendment No. 2, 13,000", False),
        ("12,000, with a variation 5%", False),
        ("12,000 and 500", False),
    ],
)
async def test_naming_a_file_or_an_amendment_is_no_claim(text, is_sound):
    def recipe(session):
        return session.map([Query(FEE, Claim, "fee")]).check(CitationCheck()).check(ClaimCheck())

    script = Script(lambda _: {"text": text, "quote": AMENDED, "block_id": "d2:b1"})
    files = [document("500.pdf", "The fee is low."), document("changes/2026-03-01 change 7.pdf", AMENDED)]
    result = await Corpus(script.model, {"Acme": files}, outputs=OUTPUTS).run(recipe)
    assert [issue.code for issue in result.issues] == ([] if is_sound else ["unsupported_figure"])


async def test_families_on_temporal(cluster):
    write("a/master.txt", "a/amendment.txt")
    script = Script()
    async with cluster.worker(script.model, asking):
        result = await cluster.run(corpus={"Acme": ["a", "gone.txt"]})
    assert files_of(result) == {"Acme": ["amendment.txt", "master.txt"]}
    assert [issue.code for issue in result.issues] == ["unread_part"]
    assert IN_FORCE in str(script.calls[0].messages)


def test_the_command_groups_folders_on_temporal(room, temporal, tmp_path):
    there = place(temporal, tmp_path / "shared.db")
    with worker(*there, "--model", "offline"):
        assert main(["run", "room", "-q", "questions.txt", "--group", "folders", *there]) == 0
    assert [row["pages"] for row in csv_rows(Path("review"))] == ["amendment-2.pdf: 2", ""]
