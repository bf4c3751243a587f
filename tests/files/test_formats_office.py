"""Sheets, slides and word processor files. LibreOffice saved each `terms` file from one source, and so with `fees`."""

import csv
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from forkreduce import ForkReduceError
from forkreduce.files import load
from tests.files.making import SAMPLES, text_of

TERMS = """Terms
7. Payment
7.1 Zoë pays €5 to Łódź 東京.[1]
(a) in cash
Shown and ~~struck~~ 10².
8. Term
Item | Set-up | Monthly
Hosting |  | 400"""


def workbook(*rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("suffix", ["doc", "rtf", "odt"])
def test_a_text_document_reads_as_it_looks(suffix):
    document = load(SAMPLES / f"terms.{suffix}")
    assert TERMS in text_of(document)
    assert {"[1] Net of tax.", "Boxed words", "Draft header", "Footer words"} <= set(text_of(document).splitlines())
    assert not any(word in text_of(document) for word in ("HIDDEN", "DELETED", "COMMENT"))
    assert all(word in " ".join(document.notes) for word in ("Hidden text", "tracked changes", "comments", "picture"))
    assert document.is_fully_read


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_cells_read_as_the_sheet_shows_them(suffix):
    document = load(SAMPLES / f"fees.{suffix}")
    lines = {line.removesuffix(" |") for line in text_of(document).splitlines()}
    assert {"pct | 5%", "eur | € 1,234.50", "usd | ($1,234.50)", "id | 00042", "noise | 0.3", "days | 30 days"} <= lines
    assert {"Hosting |  | 400", "Merged | 1", "Merged | 2"} <= lines
    assert not {"hid | 7", "margin"} & lines
    assert "The hidden sheet Secret was left out." in document.notes
    assert any(note.startswith("Hidden rows") for note in document.notes)
    assert [block.meta["heading"] for block in document.blocks if "second" in block.text] == ["Two"]
    assert document.is_fully_read == (suffix != "xlsx")


def test_comments_and_formulas_that_were_never_calculated():
    document = load(SAMPLES / "fees.xlsx")
    assert "Comment on A21: Excludes VAT" in text_of(document)
    assert "f | [formula with no saved value]" in text_of(document)
    assert "Fees has formulas with no saved value" in document.unread_parts[0]


def test_struck_words_in_a_cell():
    price = CellRichText(TextBlock(InlineFont(strike=True), "500"), " 400")
    assert text_of(load(workbook(["Fee", price]), name="a.xlsx")) == "Sheet\nFee | ~~500~~ 400"


def test_the_header_goes_with_every_block():
    data = workbook(["Prices"], ["Item", "Fee"], *([f"Item number {n}", n] for n in range(300)))
    first, *others = load(data, name="a.XLSX").blocks
    assert first.text.startswith("Sheet\nPrices\nItem | Fee\n")
    assert others and all(block.text.startswith("Item | Fee\n") for block in others)


def test_a_far_off_cell_is_read():
    book = openpyxl.load_workbook(
        io.BytesIO(workbook(["a", None, "hidden", 1], [None, None, None, 2], XFD1048576="far"))
    )
    book.active.merge_cells("A1:A2")
    book.active.column_dimensions["C"].hidden = True
    book.save(file := io.BytesIO())
    assert text_of(load(file.getvalue(), name="a.xlsx")) == "Sheet\na | 1 |\na | 2 |\n |  | far"


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_cells_that_are_struck_out_as_a_whole(suffix):
    text = text_of(load(SAMPLES / f"struck.{suffix}"))
    assert "~~Hosting~~ | ~~400~~ | ~~2024-03-01~~ | ~~5%~~\nHosting | 450 | ~~7~~ | 0.123" in text


@pytest.mark.parametrize("suffix", ["doc", "rtf"])
def test_an_older_file_under_the_suffix_of_word(suffix):
    assert TERMS in text_of(load((SAMPLES / f"terms.{suffix}").read_bytes(), name="a.docx"))


def test_a_slide_is_a_page():
    document = load(SAMPLES / "offer.pptx")
    pages = {block.meta["page"]: block.text for block in document.blocks}
    assert pages.keys() == {"1", "3", "4"}
    assert pages["1"] == "Offer\n• Price is €5\nSpeaker notes:\nSay it slowly"
    assert pages["3"] == "Grouped words\nItem | Set-up | Monthly\nHosting |  | 400"
    assert "Q2 | 2" in pages["4"]
    assert "The hidden slide 5 was left out." in document.notes
    assert any("slide 4, picture" in note for note in document.notes)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", b'Item,Fee\r\n"Caf\xc3\xa9\r\nbar","1,5"\r\n'),
        ("a.csv", "Item;Fee\nCafé bar;1,5\n;\n".encode("utf-8-sig")),
        ("a.csv", "sep=:\nItem:Fee\nCafé bar:1,5".encode()),
        ("a.tsv", "Item\tFee\nCafé bar\t1,5".encode("utf-16")),
        ("a.xls", "Item\tFee\nCafé bar\t1,5".encode()),
        ("a.xls", "<table><tr><td>Item<td>Fee<tr><td>Café bar<td>1,5</table>".encode()),
        ("a.xls", workbook(["Item", "Fee"], ["Café bar", "1,5"])),
        ("a.doc", "<html><table><tr><td>Item<td>Fee<tr><td>Café bar<td>1,5</table>".encode()),
        ("a.DOC", rb"{\rtf1\ansi Item | Fee\par Caf\'e9 {\v no }bar\v  no\v0  | 1,5}"),
    ],
    ids=range(9),
)
def test_files_as_people_save_them(name, data):
    assert text_of(load(data, name=name)).endswith("Item | Fee\nCafé bar | 1,5")


@pytest.mark.parametrize("column", ["Fee\n1,500\n900\n2,000", "Terms\nPay now, or later\nNo refunds"])
def test_a_single_column_keeps_its_commas(column):
    assert text_of(load(column.encode(), name="a.csv")) == column


@pytest.mark.parametrize("name", ["a.doc", "a.docm", "a.dotx"])
def test_word_under_other_suffixes(name):
    path = SAMPLES / "nested_table.docx"
    assert text_of(load(path, name=name)) == text_of(load(path))


CELL = st.text('ab1,;"', min_size=1, max_size=5)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(CELL, CELL, CELL), max_size=5), st.sampled_from(",;\t"))
def test_csv_keeps_every_cell(rows, separator):
    rows = [("Item", "Unit", "Fee"), *rows]
    csv.writer(file := io.StringIO(), delimiter=separator).writerows(rows)
    assert text_of(load(file.getvalue().encode(), name="a.csv")) == "\n".join(" | ".join(row) for row in rows)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(["terms.doc", "terms.rtf", "terms.odt", "fees.xls", "fees.xlsx", "offer.pptx"]), st.data())
def test_damage_is_only_ever_a_refusal(name, draws):
    data = bytearray((SAMPLES / name).read_bytes())
    at = draws.draw(st.integers(0, len(data)))
    data[at : at + 40] = draws.draw(st.binary(max_size=40))
    try:
        assert load(bytes(data), name=name, partial=True).blocks
    except ForkReduceError as error:
        assert error.code in ("damaged_file", "no_text", "file_too_large", "unknown_file_type", "encrypted_file")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fake-doc.rtf", "Row 1, Cell 1 | Row 1, Cell 2"),
        ("fake-email-attachment.eml", "Hey this is a fake attachment!"),
        ("fake-email-attachment.msg", "Date: Fri, 23 Dec 2022 12:08:48 -0600"),
        ("fake-power-point-table.pptx", "Red | Green | Blue"),
        ("mime-html-only.eml", "This is a text/html part."),
        ("simple.doc", "• Hockey"),
        ("simple.odt", "• Hockey"),
        ("simple.zip", "Team | Location | Stanley Cups"),
        ("tests-example.xls", "MC | Multiple Choice"),
        ("xlsx-subtable-cases.xlsx", "c | d |  | e"),
    ],
)
def test_real_files(shared_data, name, expected):
    assert expected in text_of(load(shared_data / "formats" / name))


@pytest.mark.parametrize("name", ["fake-encrypted.msg", "password_protected.xlsx"])
def test_real_encrypted_files(shared_data, name):
    with pytest.raises(ForkReduceError) as caught:
        load(shared_data / "formats" / name)
    assert caught.value.code == "encrypted_file"


def test_an_object_in_rtf_is_unread_though_its_icon_is_a_logo():
    icon = (SAMPLES / "logo.emf").read_bytes().hex()
    source = r"{\rtf1 See{\object\objemb{\*\objdata 0105}{\result{\pict\emfblip " + icon + "}}}}"
    assert load(source.encode(), name="a.rtf").unread_parts == [
        "An embedded object, such as a sheet or a chart, was not read."
    ]


def test_a_metafile_logo_in_an_old_workbook():
    document = load(SAMPLES / "logo.xls")
    assert document.is_fully_read and "picture 1.emf" in document.notes[0]


@pytest.mark.parametrize("suffix", ["doc", "ods"])
def test_a_pasted_metafile_with_writing_is_unread(suffix):
    (part,) = load(SAMPLES / f"pasted.{suffix}").unread_parts
    assert "mf was not read" in part


def test_a_far_off_cell_in_an_old_workbook():
    assert text_of(load(SAMPLES / "far.xls")).endswith("| far")
