import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from forkreduce.files import load
from tests.files.making import FULL_PAGE, SENTENCE, lines, pdf, refusal, stream, text_of


def test_pdf_pages_hyphens_headings_and_exponents(save):
    first = lines("Duration", y=780, size=16) + lines("It ends on the termi-", "nation date and")
    second = "BT /F 10 Tf 50 700 Td (covers 10) Tj /F 6 Tf 4 Ts (2) Tj ET"
    document = load(save("a.pdf", pdf(first, "", second)))
    assert [(block.page, block.meta["heading"], block.text) for block in document.blocks] == [
        (1, "Duration", "Duration\nIt ends on the termi-\nnation date and"),
        (3, "Duration", "covers 10²"),
    ]


@pytest.mark.parametrize(("base", "mark", "text"), [("10", "-3", "10⁻³"), ("5 m", "2", "5 m²"), ("fee", "1", "fee¹")])
def test_raised_pdf_text_stays_raised(save, base, mark, text):
    page = f"BT /F 10 Tf 50 700 Td (10-3 A4 {base}) Tj /F 6 Tf 4 Ts ({mark}) Tj ET"
    assert text_of(load(save("a.pdf", pdf(page)))) == f"10-3 A4 {text}"


def test_pdf_text_that_runs_upwards_is_not_raised(save):
    assert text_of(load(save("a.pdf", pdf("0 1 -1 0 800 0 cm " + lines("W7 2020", y=700))))) == "W7 2020"


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("50 753 m 81 753 l S", "~~30 000~~ 60 000"),
        ("50 752.5 31 0.6 re f", "~~30 000~~ 60 000"),
        ("50 748.5 m 81 748.5 l S", "30 000 60 000"),
        ("50 759 m 81 759 l S", "30 000 60 000"),
        ("10 753 m 590 753 l S", "30 000 60 000"),
    ],
    ids=["line", "bar", "underline", "border", "grid"],
)
def test_a_pdf_redline_keeps_its_strikes(save, rule, text):
    assert text_of(load(save("a.pdf", pdf(lines("30 000 60 000") + rule)))) == text


def test_a_strike_added_in_a_pdf_viewer_is_kept(save):
    drawing = stream("0 5 m 31 5 l S", "/Subtype /Form /BBox [0 0 31 10]")
    mark = "<< /Subtype /StrikeOut /F 4 /Rect [50 748 81 758] /AP << /N 4 0 R >> >>"
    marked = pdf(lines("30 000 60 000"), extra=[drawing, mark], page_entries="/Annots [5 0 R]")
    assert text_of(load(save("a.pdf", marked))) == "~~30 000~~ 60 000"


def test_pdf_reading_order_does_not_follow_the_order_of_drawing(save):
    footer, note, header = lines("footer", x=300, y=30), lines("note", y=100, size=7), lines("header", y=790)
    columns = lines("l1", "l2", "l3", y=700) + lines("r1", "r2", "r3", x=300, y=700)
    words = text_of(load(save("a.pdf", pdf(footer + note + columns + header)))).split()
    assert words == ["header", "l1", "l2", "l3", "r1", "r2", "r3", "footer", "note"]


@pytest.mark.parametrize(
    "look",
    [
        "/AP << /N 4 0 R >>",
        "",  # some form fillers leave the drawing to the viewer
    ],
)
def test_a_filled_in_field_is_read(save, look):
    drawing = stream(lines("900 euro", x=2, y=5), "/Subtype /Form /BBox [0 0 100 20] /Resources 3 0 R")
    field = f"<< /Subtype /Widget /FT /Tx /T (rent) /V (900 euro) /DA (/F 10 Tf) /F 4 /Rect [90 745 190 765] {look} >>"
    form = pdf(lines("Rent:"), extra=[drawing, field], page_entries="/Annots [5 0 R]")
    form = form.replace("/Type /Catalog", "/Type /Catalog /AcroForm << /Fields [5 0 R] /DR 3 0 R >>")
    assert text_of(load(save("a.pdf", form))).split() == ["Rent:", "900", "euro"]


def with_deflated(packed):
    return pdf(FULL_PAGE, extra=[stream(packed.decode("latin-1"), "/Filter /FlateDecode")]).encode("latin-1")


def test_corrupt_pdf_content_is_refused(save):
    packed = zlib.compress(FULL_PAGE.encode())
    assert SENTENCE in text_of(load(save("a.pdf", with_deflated(packed))))
    assert SENTENCE in text_of(load(save("a.pdf", with_deflated(packed[:-4]))))  # some writers omit the checksum
    assert refusal(save("a.pdf", with_deflated(packed[:60] + b"x" + packed[61:]))).code == "damaged_file"


@pytest.mark.slow
def test_a_small_pdf_that_unpacks_past_the_limit(save):
    packer = zlib.compressobj()
    first, following = (packer.compress(bytes(10_000_000)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    assert "1,000 MB" in refusal(save("a.pdf", with_deflated(first + following * 100))).message


def test_pdfs_load_from_many_threads(save):
    paths = [save(f"{number}.pdf", pdf(*[FULL_PAGE + lines(f"n{number}", y=50)] * 5)) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(load, paths * 5)) == [load(path) for path in paths] * 5
