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


def wrapped(rows, align):
    """Cell by cell and with no space between the rows. `align` is 0 for the top of a row, and 1 for its bottom."""
    drawing, top = "", 750
    for cells in rows:
        height = max(cell.count("/") for cell in cells)
        for column, cell in enumerate(cells):
            drawing += lines(*cell.split("/"), x=50 + 120 * column, y=top - 12 * align * (height - cell.count("/")))
        top -= 12 * (height + 1)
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


@pytest.mark.parametrize("align", [0, 0.5])
def test_wrapped_cells_stay_in_their_row(align):
    rows = [
        ["Item", "Description", "Set-up/Fee", "Monthly"],
        ["Services", "", "", ""],
        ["Premium Support/Service Desk/Plan", "Telephone help", "1,200", ""],
        ["Hosting", "Two Data/Centres With/Backup", "", "400"],
        ["Audit", "Yearly", "5", "75"],
    ]
    assert text_of(read(wrapped(rows, align))) == written(rows).replace("/", " ")


def test_a_table_in_fonts_that_state_no_height():
    text = text_of(load(SAMPLES / "libreoffice_unruled.pdf"))
    assert text.startswith("Item | Description | Set-up | Monthly\n")
    assert "\nPremium Support Service Desk Plan | Telephone help | 1,200 |\n" in text


@pytest.mark.parametrize(
    ("mark", "text"),
    [
        ("120 749 m 130 759 l 120 759 m 130 749 l S", "Insured? ☒ Yes ☐ No"),
        ("181 754 m 184 750 l 192 761 l S", "Insured? ☐ Yes ☒ No"),
        ("183 752 4 4 re f", "Insured? ☐ Yes ☒ No"),
        ("", "Insured? ☐ Yes ☐ No"),
        ("120 749 10 10 re f 180 749 10 10 re f", "Insured? Yes No"),
    ],
)
def test_ticks_that_are_only_drawn(mark, text):
    labels = lines("Insured?") + lines("Yes", x=135) + lines("No", x=195)
    assert text_of(read(f"{labels} 120 749 10 10 re S 180 749 10 10 re S {mark}")) == text


def test_the_ticks_of_a_printed_web_form():
    text = text_of(load(SAMPLES / "browser_form.pdf")).replace(" |", "")
    assert "Insured? ☒ Yes ☐ No\nBonded? ☐ Yes ☒ No" in text


def test_a_soft_hyphen_that_is_drawn_is_a_hyphen(shared_data):
    assert "sentences of 1-12 months" in text_of(load(shared_data / "hard/camelot-us-022.pdf"))
