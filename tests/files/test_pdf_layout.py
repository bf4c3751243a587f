import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forkreduce.files import load
from tests.files.making import SAMPLES, SENTENCE, lines, pdf, text_of


def read(*pages, **options):
    return load(pdf(*pages, **options).encode(), name="a.pdf")


def table(rows, ruled=False, top=750):
    drawing = ""
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            x, y = 50 + 120 * column, top - 14 * row
            drawing += lines(cell, x=x, y=y)
            if ruled:
                drawing += f"{x - 4} {y - 4} 120 14 re S\n"
    return drawing


def written(rows):
    return "\n".join(" | ".join(row).strip() for row in rows)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("empty_cell_monthly", "Service | Set-up fee | Monthly fee\nSupport | 150 | 90\nHosting |  | 400"),
        ("empty_cell_setup", "Hosting | 400 |"),
        ("qty_price", "Cable drum | 12 | 450"),
        ("by_column", "Service | Fee\nHosting | EUR 400\nBackup | EUR 75"),
        ("footer_first_works", "the removal of waste.\nPaint | EUR 3,100 | All work on the stairwell, with"),
        ("columns_drawn_across", "report any defect in writing.\nThe seller shall not be liable\nfor any loss"),
        ("fields_bid", "Bid bond:\nTotal price: 48,000\nDiscount:\nAdvance payment: 5,000"),
        ("checkbox_yes", "subcontractors? ☒ Yes ☐ No"),
        ("checkbox_no", "subcontractors? ☐ Yes ☒ No"),
        ("line_numbers_pleading", "the sum of\nforty thousand dollars within\n30 days of delivery"),
        ("whiteout", "The monthly fee is EUR 750\nIt is due"),
        ("arabic", "المورد بالتسليم خلال 30"),
        ("arabic", "لا يجوز إلغاء الاتفاق إلا كتابة"),
        ("ruled_blank_browser", "\n2 |  |"),
    ],
)
def test_samples_read_as_they_look(name, text):
    assert text in text_of(load(SAMPLES / f"{name}.pdf", partial=True))


AMOUNTS = st.lists(st.sampled_from(["", "7", "450", "1,250.00"]), min_size=3, max_size=3).filter(any)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(AMOUNTS, min_size=1, max_size=6), st.booleans())
def test_every_value_keeps_its_row_and_column(amounts, ruled):
    rows = [["Item", "Once", "Monthly", "Yearly"], ["Base", "1", "2", "3"], *(["Extra", *row] for row in amounts)]
    assert text_of(read(table(rows, ruled))) == written(rows)


def test_a_table_on_a_turned_page():
    rows = [["Item", "Once", "Monthly"], ["Base", "1", "2"], ["Extra", "", "3"]]
    page = "0 1 -1 0 600 0 cm " + table(rows, ruled=True, top=500)
    assert text_of(read(page, page_entries="/Rotate 90")) == written(rows)


@pytest.mark.parametrize("ruled", [True, False])
def test_the_header_goes_with_each_block_and_over_the_page(ruled):
    rows = [[f"Service number {number}", "1,000,000.00", "2,000,000.00"] for number in range(50)]
    document = read(table([["Item", "Once", "Monthly"], *rows], ruled), table(rows[:3], ruled))
    assert [block.page for block in document.blocks] == [1, 1, 2]
    assert all(block.text.startswith("Item | Once | Monthly\nService") for block in document.blocks)


@pytest.mark.parametrize(
    "rows",
    [
        [[f"4.{number}", SENTENCE] for number in range(1, 12)],
        [[str(number), "harms the interests of the State;"] for number in range(1, 12)],
        [["Definitions", "1"], ["Fees", "4"], ["Term", "4"], ["Notices", "9"]],
        [[term, "means what the parties have agreed in the order form"] for term in ("Goods", "Price", "Site")],
    ],
    ids=["clauses", "list", "contents", "definitions"],
)
def test_prose_with_gaps_is_no_table(rows):
    assert text_of(read(table(rows))).split() == " ".join(map(" ".join, rows)).split()


def test_justified_typewriting_is_no_table():
    typed = ["This  Agreement  is  made  today", "with  Suppliers  in  Rome  alone", "and  it  binds  them  for  good."]
    document = load(pdf(lines(*typed)).replace("Helvetica", "Courier").encode(), name="a.pdf")
    assert text_of(document).split() == " ".join(typed).split()
