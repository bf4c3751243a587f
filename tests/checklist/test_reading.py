import csv
import datetime
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forkreduce import ForkReduceError
from forkreduce.checklist import Checklist
from forkreduce.checklist.questions import MAX_QUESTIONS
from tests.files.making import SAMPLES

ROWS = [
    ["id", "question", "type", "choices"],
    ["rent", "What is the rent, in € a month?", "number", ""],
    ["pets", "Are pets allowed at the “Café”?", "yes/no", ""],
    ["", "Who pays for repairs?", "choice", "landlord | tenant"],
    ["law", "Which law governs?", "", ""],
]
EXPECTED = [
    ("rent", "What is the rent, in € a month?", "number", ()),
    ("pets", "Are pets allowed at the “Café”?", "yes/no", ()),
    ("q3", "Who pays for repairs?", "choice", ("landlord", "tenant")),
    ("law", "Which law governs?", "text", ()),
]
LINES = """# Lease review

[rent] What is the rent, in € a month? [number]
- [pets] Are pets allowed at the “Café”? [Yes/No]
3. Who pays for repairs? [choice: landlord, tenant]
[law] Which law governs?
"""


def table(rows=ROWS, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def read(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [(q.id, q.question, q.type, q.choices) for q in Checklist.load(folder / name).questions]


ITEMS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
SAME = {
    "plain.csv": table(),
    "semicolons.csv": "sep=;\r\n" + table(separator=";"),
    "windows.CSV": table().encode("cp1252"),
    "bom.csv": table().encode("utf-8-sig"),
    "unicode-text.txt": table(separator="\t").encode("utf-16"),
    "title.csv": table([["Questions", "", "", ""], [], *ROWS[:3], ["", "", "", ""], ROWS[0], *ROWS[3:]]),
    "headings.csv": table([["No.", " ID", "Question", "Answer type", "Options"], *(["1", *row] for row in ROWS[1:])]),
    "fenced.csv": f"```csv\n{table()}```\n",
    "lines.txt": LINES,
    "lines.md": LINES.replace("\n", "\r\n"),
    "list.json": json.dumps([*ITEMS[:2], {"Question": ROWS[3][1], "choices": ["landlord", "tenant"]}, ITEMS[3]]),
    "object.json": json.dumps({"name": "Lease", "questions": ITEMS}),
    "book.xlsx": workbook(Notes=[["Read me"]], List=[["Lease"], [], *([None, *row] for row in ROWS)]),
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_questions(tmp_path, name):
    assert read(tmp_path, name, SAME[name]) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bare.csv", "What is the rent, per month?\nPets?\n"),
        ("quoted.csv", '"What is the rent, per month?"\nPets?\n'),
        ("headed.csv", "Question\nWhat is the rent, per month?\nPets?\n"),
        ("headed.txt", "Questions:\nWhat is the rent, per month?\nPets?\n"),
        ("strings.json", '["What is the rent, per month?", "Pets?"]'),
        ("column.xlsx", workbook(List=[[None, "What is the rent, per month?"], [None, "Pets?"]])),
    ],
)
def test_a_plain_list_keeps_its_commas(tmp_path, name, content):
    assert read(tmp_path, name, content) == [
        ("q1", "What is the rent, per month?", "text", ()),
        ("q2", "Pets?", "text", ()),
    ]


def test_an_id_that_is_a_number_is_read_as_excel_shows_it(tmp_path):
    shown = {
        "1.1": (1.1, "General"),
        "1.10": (1.1, "0.00"),
        "1.20": (1.2, "[$-409]#,##0.00_ "),
        "1.3": (1.1 + 0.1 + 0.1, "General"),
        "1.45": (1.45, "0.0"),
        "2.0": (2, "0.0#"),
        "007": (7, "000"),
        "10": (10.0, "@"),
    }
    book = openpyxl.Workbook()
    book.active.append(["id", "question"])
    for row, (value, number_format) in enumerate(shown.values(), 2):
        book.active.append([value, "Rent?"])
        book.active.cell(row, 1).number_format = number_format
    book.save(tmp_path / "list.xlsx")
    assert [question.id for question in Checklist.load(tmp_path / "list.xlsx").questions] == list(shown)


def test_brackets_and_colons_that_are_part_of_a_question_stay(tmp_path):
    lines = ["Termination: who may give notice?", "What is in the schedule [if any]", "#3 of the annex says what?"]
    assert [question for _, question, *_ in read(tmp_path, "list.txt", "\n".join(lines))] == lines


def test_a_default_id_avoids_those_that_are_given(tmp_path):
    assert [name for name, *_ in read(tmp_path, "list.txt", "First?\n[q1] Second?")] == ["q1b", "q1"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "", "holds no questions"),
        ("a.txt", "Why?\n" * (MAX_QUESTIONS + 1), "limit is 10,000"),
        ("a.txt", "[a] One?\n[a] Two?", "Line 2 uses the id 'a'"),
        ("a.txt", "Who? [choice: landlord]", "two or more choices"),
        ("a.csv", "rent,What is the rent?\npets,Are pets allowed?\n", 'none is headed "question"'),
        ("a.csv", "id,question\nrent,What is it, per month?\n", "Row 2 has more cells"),
        ("a.csv", 'id,question\nrent,"What is it?\npets,Pets?\n', "Row 2 has a misplaced quotation mark"),
        ("a.csv", "id,question\nrent,\n", "Row 2 has no question"),
        ("a.csv", "question,type\nRent?,money\n", "the type 'money'"),
        ("a.csv", "question,type,choices\nRent?,number,a|b\n", "its type is number"),
        ("a.csv", "question,Question\nRent?,Pets?\n", 'two "question" columns'),
        ("a.json", '["One?",]', "not valid JSON on line 1"),
        ("a.json", '[{"question": "One?", "question": "Two?"}]', "same key twice"),
        ("a.json", '[{"question": ["One?"]}]', "Item 1 has a question"),
        ("a.json", '{"rent": "What is it?"}', "must be a list"),
        ("a.xlsx", "question\nRent?", "not an .xlsx workbook"),
        ("a.xlsx", workbook(Old=ROWS, New=ROWS), "'Old' and 'New'"),
        ("a.xlsx", workbook(List=[["question"], ["Rent?"], ['="Pets"&"?"']]), "formula with no value"),
        ("a.xlsx", workbook(List=[["id", "question"], [datetime.date(2027, 10, 1), "Rent?"]]), "Row 2 has a cell that"),
        ("a.docx", "Rent?", "Save it as"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(ForkReduceError) as refusal:
        read(tmp_path, name, content)
    assert name in str(refusal.value)
    assert cause in str(refusal.value)


@given(
    st.lists(st.text("ab é,;|\"'=#", max_size=12).map(lambda text: " ".join(f"Why {text}?".split())), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_questions_survive_any_separator(tmp_path_factory, questions, separator):
    rows = [["id", "question"], *enumerate(questions)]
    found = read(tmp_path_factory.getbasetemp(), "any.csv", table(rows, separator).encode("utf-8-sig"))
    assert [question for _, question, *_ in found] == questions


def test_the_cuad_questions(shared_data):
    questions = Checklist.load(shared_data / "cuad/questions.json").questions
    assert (len(questions), questions[1].id) == (41, "parties")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("above.csv", table([["Question"], ["State the fee."], *ROWS]).encode(), "Row 2 may be a question"),
        ("loose.csv", table([["Is it signed?"], *ROWS]).encode(), "Row 1 may be a question"),
        ("second.csv", table([*ROWS, ["question", "id"], ["Why?", "why"]]).encode(), "second header"),
        ("sheets.xlsx", workbook(Main=ROWS, More=[["Is it signed?"]]), "'More' also has questions"),
        ("german.csv", b"Nr.;Frage;Typ\n1;Wie hoch ist die Miete?;Zahl\n", "none is headed"),
    ],
)
def test_questions_outside_the_one_table_are_never_dropped(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ForkReduceError, match=cause):
        Checklist.load(tmp_path / name)


def test_wrapped_lines_are_one_question_and_a_hash_can_start_one(tmp_path):
    (tmp_path / "list.txt").write_text(
        "# Title\n  # of units?\nDoes it cover\n  a) fire\n  b) flood?\n  Is it signed?\n"
    )
    asked = [entry.question for entry in Checklist.load(tmp_path / "list.txt").questions]
    assert asked == ["# of units?", "Does it cover a) fire b) flood?", "Is it signed?"]


def sections(path):
    return [(question.section, question.question) for question in Checklist.load(path).questions]


def test_heading_rows_and_merged_cells_in_a_workbook():
    assert sections(SAMPLES / "sections.xlsx") == [("A. Money", "What is the fee?"), ("B. Law", "Which law governs?")]
    assert [question.type for question in Checklist.load(SAMPLES / "merged_type.xlsx").questions] == ["yes/no"] * 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,question\nMoney,\n1,Fee?\n,B. Law\n2,Law?", [("Money", "Fee?"), ("B. Law", "Law?")]),
        ("section,question\nMoney,Fee?\n,Cap?\nLaw,\n,Law?", [("Money", "Fee?"), ("Money", "Cap?"), ("Law", "Law?")]),
        ("id,question,type\n,Governing law,\n1,Fee?,number", [("", "Governing law"), ("", "Fee?")]),
        ("id,question\n,A. List the parties\n1,Fee?", [("", "A. List the parties"), ("", "Fee?")]),
        ("id,question\n费用,\n1,Fee?", [("费用", "Fee?")]),
        ("question\nA. Term\nB. Fee?", [("", "A. Term"), ("", "B. Fee?")]),
    ],
)
def test_sections_in_csv_never_swallow_a_question(tmp_path, text, expected):
    (tmp_path / "a.csv").write_text(text)
    assert sections(tmp_path / "a.csv") == expected


def test_a_bold_title_is_a_heading_and_a_merged_question_is_not(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "question"], ["1", "Money"], ["1.1", "Fee"], ["Which law governs?"]):
        book.active.append(row)
    book.active["A2"].font = book.active["B2"].font = openpyxl.styles.Font(bold=True)
    book.active.merge_cells("A4:B4")
    book.save(tmp_path / "a.xlsx")
    assert sections(tmp_path / "a.xlsx") == [("1 Money", "Fee"), ("1 Money", "Which law governs?")]
