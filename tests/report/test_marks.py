"""A reviewer's marks: how they are kept, what they survive, and what they reach."""

import datetime
import json
import shutil
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from forkreduce import CorpusResult, ForkReduceError
from forkreduce.checklist import Checklist
from forkreduce.cli import main
from forkreduce.report import OutputFolder, Overview, SavedReview
from tests.files.making import lines, pdf
from tests.report.test_report import csv_rows
from tests.support import ROOT

OUT = Path("review")
CONTRACT = (
    "The initial term is 36 months.\n\nThe monthly fee is 1,200 euro.\n\n"
    "This agreement is governed by the law of Ireland.\n\nPets   are welcome on Fridays."
)
QUESTIONS = [
    "Which law governs this agreement?",
    "What is the monthly fee? [number]",
    "Is smoking forbidden? [yes/no]",
    "When does it start? [date]",
    "Which party insures? [choice: Supplier | Customer]",
]


def run(questions=QUESTIONS, *options):
    Path("list.txt").write_text("\n".join(questions))
    assert main(["run", "room", "-q", "list.txt", "-m", "offline", *options]) in (0, 1)


def opened(name="Reviewer A", out=OUT):
    return SavedReview(out, outputs=Checklist.outputs, name=name)


def marked(column="mark"):
    return {(row["document"], row["id"]): row[column] for row in csv_rows(OUT) if row["mark"]}


@pytest.fixture
def review(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("room").mkdir()
    Path("room/a.txt").write_text(CONTRACT)
    run()
    return opened()


def test_a_mark_reaches_the_files_and_the_records_apart_from_the_models_answer(review):
    before = csv_rows(OUT)
    review.mark("a.txt", "q2", "corrected", answer="1300", note="=See the schedule", cite=["Pets are\nwelcome"])
    review.mark("a.txt", "q1", "flagged")
    review.mark("a.txt", "q1", "cleared")
    review.write()
    assert stat.S_IMODE((OUT / "marks.jsonl").stat().st_mode) == 0o600
    assert [mark.decision for mark in OutputFolder(OUT).marks()] == ["corrected", "flagged", "cleared"]
    row = csv_rows(OUT)[1]
    assert list(row.values())[-6:-1] == ["Corrected", "1300", "'=See the schedule", "Pets   are welcome", "Reviewer A"]
    assert list(row.values())[:-6] == list(before[1].values())[:-6]
    assert list(marked()) == [("a.txt", "q2")]
    assert "=See the schedule" in (OUT / "report.html").read_text()
    result = CorpusResult.load(OUT / "run.json", outputs=Checklist.outputs)
    assert result.records(marks=review.folder.marks()) == review.records()
    assert review.records()[1]["reviewer_answer"] == 1300
    run()
    assert not list(OUT.glob("earlier-*"))


def test_a_correction_fits_its_question(review):
    fitting = {"q1": "French", "q2": 12.5, "q3": False, "q4": datetime.date(2026, 3, 31), "q5": "Customer"}
    for name, typed in zip(fitting, [" French ", "12.5", "No", "2026-03-31", "customer"], strict=True):
        review.mark("a.txt", name, "corrected", answer=typed)
    assert {mark.id: mark.answer for mark in OutputFolder(OUT).marks()} == fitting
    for name, typed in [("q1", " "), ("q2", "nan"), ("q2", "1,5"), ("q3", "maybe"), ("q4", "3/4/26"), ("q5", "Both")]:
        with pytest.raises(ForkReduceError, match="The answer must be"):
            review.mark("a.txt", name, "corrected", answer=typed)
    with pytest.raises(ForkReduceError, match="not in the document"):
        review.mark("a.txt", "q1", "corrected", answer="French", cite=["the law of France"])
    with pytest.raises(ForkReduceError, match="no answer"):
        review.mark("b.txt", "q1", "accepted")
    assert len(OutputFolder(OUT).marks()) == 5


def test_marks_follow_their_question_and_their_document(review):
    review.mark("a.txt", "q2", "corrected", answer=1300)
    Path("room/b.txt").write_text("Another text.")
    run(["How long is the initial term?", *QUESTIONS])
    assert marked() == {("a.txt", "q3"): "Corrected"}
    Path("room/a.txt").rename("room/c.txt")
    run()
    assert marked() == {("c.txt", "q2"): "Corrected"}
    assert review.find("c.txt", "q2")[1].result.correction.answer == 1300


def test_questions_with_the_same_words_keep_their_own_marks(review):
    run([*QUESTIONS, QUESTIONS[0]])
    review.mark("a.txt", "q6", "flagged")
    run(["One?", "Two?", "Three?", "Four?", "Five?", *QUESTIONS, QUESTIONS[0]])
    assert marked() == {("a.txt", "q11"): "Flagged"}


@pytest.mark.parametrize("change", ["document", "answer"])
def test_a_stale_correction_is_shown_as_such_and_not_used(review, change):
    review.mark("a.txt", "q2", "corrected", answer=1300)
    if change == "document":
        Path("room/a.txt").write_text(f"{CONTRACT}\n\nA new clause.")
    run([question.replace("[number]", "") for question in QUESTIONS] if change == "answer" else QUESTIONS)
    assert marked() == {("a.txt", "q2"): "Corrected (stale)"}
    document, item = review.find("a.txt", "q2")
    assert item.needs_attention and item.result.correction is None
    assert "1300" not in "".join(finding.text() for finding in document.findings)


def test_the_next_summary_uses_corrections_and_says_so(review):
    def findings():
        overview = review.overview()
        both = (*overview.reviews[0].findings, *overview.merge.findings)
        return {source.id: finding for finding in both for source in finding.sources}

    review.mark("a.txt", "q1", "corrected", answer=None)
    review.mark("a.txt", "q2", "corrected", answer=1300, note="A private remark")
    review.mark("a.txt", "q5", "corrected", answer="Customer", cite=["Pets are welcome"])
    assert "Run the review again" in findings()["q2"].note
    run(QUESTIONS, "--summary", "all")
    assert set(findings()) == {"q2", "q5", "a.txt::q2", "a.txt::q5"}
    for name, finding in findings().items():
        assert ("1300" if name.endswith("q2") else "Customer") in finding.text()
        assert (finding.status, finding.quotes) == ("Uses a correction", [])
        assert finding.note == f"It rests on a reviewer's correction of {name}."
    result = review.overview().result
    assert result.documents["a.txt"].result.answers["q2"].output.answer == 1200
    assert not any(map(result.verified, result.merged.findings))
    assert "A private remark" not in (OUT / "run.json").read_text()
    review.mark("a.txt", "q2", "cleared")
    assert "Run the review again" in findings()["a.txt::q2"].note
    run()
    assert findings()["q2"].status == "Sources verified"


@seed(0)
@settings(max_examples=25, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(note=st.text(), kept=st.floats(0, 0.99))
def test_a_torn_line_loses_nothing_else(review, note, kept):
    file = OUT / "marks.jsonl"
    file.unlink(missing_ok=True)
    first = review.mark("a.txt", "q1", "flagged", note=note)
    line = file.read_bytes()
    file.write_bytes(line + line[: int(kept * len(line))])
    last = review.mark("a.txt", "q2", "accepted")
    assert OutputFolder(OUT).marks() == [first, last]


def test_a_newer_format_is_refused_before_a_run(review, capsys):
    (OUT / "marks.jsonl").write_text(json.dumps({"format": "forkreduce.mark", "version": 2}))
    assert main(["run", "room", "-q", "list.txt", "-m", "offline"]) == main(["open", "review"]) == 2
    assert capsys.readouterr().err.count("newer version") == 2


def test_reviewers_and_a_run_at_the_same_time_lose_no_mark(review):
    def mark_many(name):
        own = opened(name)
        for number in range(15):
            own.mark("a.txt", "q1", "flagged", note=str(number))

    with OutputFolder(OUT).claim(), ThreadPoolExecutor() as pool:
        list(pool.map(mark_many, "ABC"))
        with pytest.raises(ForkReduceError, match="Another review is running"):
            review.write()
    assert len({(mark.name, mark.note) for mark in OutputFolder(OUT).marks()}) == 45


def test_an_edited_table_is_kept_and_the_others_get_the_marks(review):
    (OUT / "answers.xlsx").write_bytes(b"mine")
    review.mark("a.txt", "q1", "accepted")
    with pytest.raises(ForkReduceError, match=r"answers\.xlsx was edited"):
        review.write()
    assert ((OUT / "answers.xlsx").read_bytes(), marked()) == (b"mine", {("a.txt", "q1"): "Accepted"})


def test_a_folder_of_the_first_release_can_be_marked(tmp_path):
    out = shutil.copytree(ROOT / "tests/formats/release-1/output", tmp_path / "output")
    review = opened(out=out)
    row = review.records()[0]
    review.mark(row["document"], row["id"], "corrected", answer="2027-04-01")
    review.write()
    assert csv_rows(out)[0]["reviewer_answer"] == "2027-04-01"


def add_originals():
    Path("room/deal #1.pdf").write_text(pdf(lines("A cover sheet."), lines("It is governed by the law of Spain.")))
    with zipfile.ZipFile("room/more.zip", "w") as archive:
        archive.writestr("page.html", "<script>alert(1)</script><p>It is governed by the law of Peru.</p>")
    run()


def links(overview):
    return {each.name: each.link_of(each.answers[0].verified_quotes[0]) for each in overview.reviews}


def test_a_quote_links_to_its_page_also_after_the_whole_project_has_moved(review, tmp_path):
    add_originals()
    for name in ("room", "review"):
        shutil.move(name, tmp_path / "moved" / name)
    folder = OutputFolder("moved/review")
    result = CorpusResult.load(folder.path / "run.json", outputs=Checklist.outputs)
    Path("moved/room/a.txt").unlink()
    expected = {"a.txt": "", "deal #1.pdf": "../room/deal%20%231.pdf#page=2", "more.zip/page.html": ""}
    assert links(folder.as_shown(Overview.of(result))) == expected
    assert tmp_path.name not in (folder.path / "run.json").read_text()
