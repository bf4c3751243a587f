"""Measuring a review against labels, marks and another run."""

import asyncio
import datetime
import json
import shutil
from functools import cache

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forkreduce import Block, Document, ForkReduceError, Policy, Price
from forkreduce.checklist import Checklist, Question
from forkreduce.cli import main
from forkreduce.report import OutputFolder, Overview, SavedReview
from forkreduce.scoring import compare, score
from tests.support import ROOT, Script

TEXT = "The rent is 900 euro. Notice is 6 months. It starts on 1 March 2027. Delaware law governs."
QUESTIONS = [
    Question("Rent?", id="rent", type="number"),
    Question("Start?", id="start", type="date"),
    Question("Law?", id="law"),
    Question("Pets?", id="pets", type="yes/no"),
]
ANSWERS = {"Rent?": 900, "Start?": "2027-03-01", "Law?": "Delaware law", "Pets?": None}


def review(questions=QUESTIONS, answers=ANSWERS, names=("lease.txt",), text=TEXT):
    """Each reply costs a dollar, and quotes the whole text."""

    def respond(call):
        if call.wants == "ListAnswer":
            return {"items": [{"text": item, "quote": item, "block_id": "b"} for item in answers["List?"]]}
        answer = answers[next(question for question in answers if question in call.tail)]
        if isinstance(answer, Exception):
            raise answer
        citations = [] if answer is None else [{"quote": text, "block_id": "b"}]
        return {"found": answer is not None, "citations": citations, "answer": answer}

    documents = [Document(doc_id=name, blocks=[Block(block_id="b", text=text)]) for name in names]
    checklist = Checklist(questions, summary="off", second_look="off")
    return asyncio.run(checklist.run(Script(respond).model, documents, policy=Policy(price=Price(10_000, 0))))


@cache
def answered(kind, answer):
    question = Question("Q?", id="q", type=kind, choices=["One-sided", "Mutual", "None"] * (kind == "choice"))
    return Overview.of(review([question], {"Q?": answer}))


def judged(kind, answer, label):
    return score(answered(kind, answer), labels=[{"document": "lease", "id": "q", "answer": label}]).total


RIGHT = [
    *[("yes/no", True, label) for label in ("Y", "TRUE", 1, True, "yes.", "Yes - with consent", "✓")],
    *[("yes/no", False, label) for label in ("n", "FALSE", 0, False)],
    *[("yes/no", None, label) for label in ("", None, "Not found", "N/A", "-", float("nan"))],
    *[("number", 900, label) for label in (900.0, "900,00 €", "EUR 900", "nine hundred", "9E+02", "0.9k")],
    *[("number", 125e6, label) for label in ("$125 million", "125,000,000", "125.000.000", "125 000 000")],
    *[("number", -500, label) for label in ("-500", "'-500", "(500)", "-$500", "−500")],
    ("number", 6, "six (6) months"),
    ("number", 1.125, "1.125%"),
    ("number", 1.125, 1.125),
    ("number", 0, "0"),
    *[("date", "2027-03-01", label) for label in ("1 March 2027", "March 1st, 2027", "01.03.2027", "1-Mar-27")],
    ("date", "2027-03-01", datetime.datetime(2027, 3, 1)),
    ("choice", "one-sided", "ONE SIDED"),
    ("choice", "None", "none"),
    ("text", "The laws of the State of Delaware.", "delaware"),
    ("text", "Delaware", "State of Delaware"),
    ("text", "Thirty (30) days' written notice", "30 days notice"),
    ("text", "Twelve months", "1 year"),
    ("text", "It may not be assigned", "may not be assigned"),
    ("text", "None", "none"),
]
WRONG = [
    ("yes/no", None, "No"),
    ("yes/no", False, ""),
    ("number", 0, ""),
    ("number", 1, "0"),
    ("number", 500, "-$500"),
    ("number", 6, "6 days"),
    ("number", 900, "$900"),
    ("date", "2027-03-01", "3 January 2027"),
    ("choice", "Mutual", "one-sided"),
    ("choice", None, "None"),
    ("text", "Not Delaware", "Delaware"),
    ("text", "Any state other than Delaware", "Delaware"),
    ("text", "Non-exclusive", "Exclusive"),
    ("text", "It can't be assigned", "be assigned"),
    ("text", "60 days", "30 days"),
    ("text", "30 months", "30 days"),
    ("text", "30 days, or 60 days", "30 days"),
    ("text", "Clause 6", "Clause 5"),
    ("text", "Clause 5.2", "Clause 5"),
    ("text", "-5%", "5%"),
    ("text", "Beta pays Acme", "Acme pays Beta"),
    ("text", "York", "New York"),
    ("text", "Delaware", "?"),
]


@pytest.mark.parametrize(("kind", "answer", "label"), RIGHT)
def test_the_same_answer_is_right_however_it_is_written(kind, answer, label):
    assert judged(kind, answer, label).accuracy == 1


@pytest.mark.parametrize(("kind", "answer", "label"), WRONG)
def test_another_answer_is_wrong(kind, answer, label):
    assert judged(kind, answer, label).accuracy == 0


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "{:,.2f}", "EUR {:,}"]))
def test_only_the_same_number_is_right(number, form):
    assert judged("number", 900, form.format(number)).right == (number == 900)


@pytest.mark.parametrize(
    ("kind", "answer", "label"),
    [
        ("yes/no", True, "maybe"),
        ("number", 900, "900 or 950"),
        ("number", 900, "not 900"),
        ("number", 900, "1.250"),
        ("number", 900, "unlimited"),
        ("date", "2027-03-01", "01/03/2027"),
        ("date", "2027-03-01", "March 2027"),
        ("choice", "Mutual", "both"),
    ],
)
def test_an_unclear_label_is_an_error_that_names_its_row(kind, answer, label):
    with pytest.raises(ForkReduceError, match=f"Item 1 of the labels: '{label}'") as raised:
        judged(kind, answer, label)
    assert raised.value.code == "bad_labels"


def test_all_that_is_not_scored_is_named(tmp_path):
    result = review(answers=ANSWERS | {"Start?": RuntimeError("no luck")}, names=["2026/a.txt", "2027/a.txt"])
    rows = ["2026/a,rent,950", "2026/a,Law?,Delaware", "2026/a,pets,no", "2026/a,start,", "b,law,", "2027/a,fee,1"]
    (path := tmp_path / "labels.csv").write_text("\n".join(["document,id,answer", *rows]))
    measured = score(result, labels=path)
    total = measured.total
    assert (total.count, total.right, total.false_not_found, total.wrong_verified) == (3, 1, 1, 1)
    assert [(each.id, each.answer, each.expected) for each in measured.wrong] == [
        ("rent", "900 euro", "950"),
        ("pets", "Not found", "no"),
    ]
    assert measured.apart == [
        ("Label for no such document", "b", "law", "Row 6"),
        ("Label for no such question", "2027/a", "fee", "Row 7"),
        ("Failed", "2026/a.txt", "start", ""),
        ("Failed", "2027/a.txt", "start", ""),
    ]
    assert (measured.unlabelled, measured.questions["law"].accuracy) == (3, 1)
    for row, error in [("a.txt,rent,1", "Row 8 .* could mean"), ("2026/a,rent,900", "Row 8 .* than Row 2")]:
        path.write_text("\n".join(["document,id,answer", *rows, row]))
        with pytest.raises(ForkReduceError, match=error):
            score(result, labels=path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "\ufeffOur labels\r\n\r\nFile;Question ID;Answer;By\r\nLease.TXT;Rent;900,00;me\r\nlease;pets\r\n"),
        ("a.tsv", "id\tdocument\tanswer\nrent\tC:\\room\\lease.txt\t900\npets\tlease.txt\t\n"),
        ("a.json", '{"lease.txt": {"rent": 900, "pets": null}}'),
        ("a.jsonl", '{"document": "lease", "id": "rent", "answer": 900}\n{"doc": "lease", "id": "pets", "label": []}'),
    ],
)
def test_labels_are_read_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    measured = score(review(), labels=tmp_path / name)
    assert (measured.total.right, measured.total.count, measured.apart) == (2, 2, [])


def test_a_workbook_with_real_dates_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Document", "ID", "Answer"), ("lease", "rent", 1.125), (None, "start", datetime.date(2027, 3, 1))]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "labels.xlsx")
    assert score(review(answers=ANSWERS | {"Rent?": 1.125}), labels=tmp_path / "labels.xlsx").total.right == 2


def test_other_dates_settle_which_part_is_the_day():
    labels = [{"document": name, "id": "start", "answer": day} for name, day in [("a", "1/3/27"), ("b", "25/3/27")]]
    assert [each.document for each in score(review(names="ab"), labels=labels).wrong] == ["b"]


@pytest.mark.parametrize(
    ("answers", "right", "found"),
    [(["notice is six months; rent"], 1, 2), (["rent", "Notice is 6 months"], 1, 2), (["rent"], 0, 1), ([""], 0, 0)],
)
def test_a_list_is_scored_by_its_items(answers, right, found):
    result = review([Question("List?", id="q", type="list")], {"List?": ["The rent is 900 euro", "Notice is 6 months"]})
    total = score(result, labels=[{"document": "lease", "id": "q", "answer": answer} for answer in answers]).total
    assert (total.count, total.right, total.items_found) == (1, right, found)
    assert score(result, labels=result.records()).apart[0].reason.startswith("Label with a list's length")


def test_labelled_passages_are_compared_with_the_quotes():
    passages = {
        "law": ["Delaware law governs.", "Courts of Dover"],
        "rent": [],
        "pets": ["No cats."],
        "start": ["Soon"],
    }
    labels = [{"document": "lease", "id": name, "passage": texts} for name, texts in passages.items()]
    total = score(review(), labels=labels).total
    assert (total.right, total.false_not_found, total.wrong_verified, total.items_found, total.items) == (1, 1, 2, 1, 4)


def test_two_runs_are_paired_by_question_when_default_ids_shift():
    first = review(["Law?", "Pets?"])
    second = review(
        ["Start?", "Law?", "Pets?"], ANSWERS | {"Law?": "delaware law.", "Pets?": "None kept", "Start?": "x"}
    )
    comparison = compare(first, second)
    assert comparison.differences == [
        ("lease.txt", "q2", "Not found", "None kept", ""),
        ("lease.txt", "q1", "Not in this run", "x", ""),
    ]
    assert (comparison.first.cost, comparison.second.cost, comparison.count) == (2, 3, 3)


def test_the_command_scores_and_compares_folders(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    OutputFolder("a").write(Overview.of(review()))
    OutputFolder("b").write(Overview.of(review(answers=ANSWERS | {"Law?": None})))
    assert main(["score", "a"]) == 2
    assert "no marks" in capsys.readouterr().err
    for table in ("a/answers.csv", "a/answers.xlsx"):
        assert main(["score", "a", "b", "--labels", table]) == 0
        lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
        assert [line for line in lines if line.startswith("All")] == [
            "All questions 100.0% 4 of 4 0 0",
            "All questions 75.0% 3 of 4 1 0",
        ]
        assert lines[0].endswith("$4.0000")
        assert lines[-4:] == ["lease.txt, law", "a: Delaware law", "b: Not found", "expected: Delaware law"]
    (tmp_path / "other.json").write_text(json.dumps({"other.txt": {"law": "Ohio"}}))
    assert main(["score", "a", "--labels", "other.json"]) == 1


def test_marks_score_both_runs_and_those_that_decide_nothing_are_named(tmp_path):
    OutputFolder(tmp_path / "a").write(Overview.of(review(names="xy")))
    mark = SavedReview(tmp_path / "a", outputs=Checklist(QUESTIONS).outputs, name="A").mark
    OutputFolder(tmp_path / "b").write(Overview.of(review(answers=ANSWERS | {"Pets?": False}, names="xy")))
    mark("x", "rent", "accepted")
    mark("x", "law", "corrected", answer="Delaware")
    mark("x", "pets", "corrected", answer=False)
    mark("x", "start", "flagged")
    mark("y", "rent", "corrected", answer=900.0)
    comparison = compare(tmp_path / "a", tmp_path / "b")
    assert comparison.first == score(tmp_path / "a")
    assert [each.id for each in comparison.first.wrong] == ["law", "pets"]
    assert (comparison.first.total.right, comparison.second.total.right, comparison.second.total.count) == (2, 3, 4)
    assert comparison.first.apart == [("Flagged, with no decision", "x", "start", "")]

    OutputFolder(tmp_path / "a").write(Overview.of(review(QUESTIONS[:3], ANSWERS | {"Law?": "Ohio"}, names="xy")))
    assert [(each.reason, each.id) for each in score(tmp_path / "a").apart] == [
        ("Flagged, with no decision", "start"),
        ("Stale mark", "law"),
        ("Mark on an answer that this run lacks", "pets"),
    ]


def test_a_folder_of_the_first_release_is_scored(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/release-1/output", tmp_path / "old")
    measured = score(folder, labels=folder / "answers.csv")
    assert (measured.total.accuracy, measured.unlabelled, measured.cost) == (1, 0, 0)


def test_a_renamed_document_is_compared_by_its_text():
    first = review(names=["lease.txt", "copy.txt"])
    moved = review(answers={**ANSWERS, "Rent?": 6}, names=["copy.txt", "Oslo/lease.txt"])
    comparison = compare(first, moved)
    assert comparison.count == 8
    assert [(each.document, each.id) for each in comparison.differences] == [
        ("lease.txt", "rent"),
        ("copy.txt", "rent"),
    ]

    another = review(names=["other.txt"], text=f"{TEXT} No more.")
    assert len(compare(review(), another).differences) == 8
