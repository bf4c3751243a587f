import io
import subprocess
import sys
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from forkreduce.files import load, ocr
from forkreduce.files.pdf.geometry import Box
from forkreduce.files.pdf.layout import to_paragraphs
from forkreduce.files.scans import engine
from forkreduce.files.scans.images import has_writing
from forkreduce.files.scans.lines import Phrase, Reading, to_page
from tests.files.making import (
    FULL_PAGE,
    SAMPLES,
    SCAN,
    SENTENCE,
    WRITING,
    lines,
    pdf,
    picture,
    refusal,
    stream,
    text_of,
)

CLAUSE = "The fee is 400 euros a month,\npayable within thirty days."
FEES = [("Service", "Setup", "Monthly"), ("Hosting", "", "400"), ("Support", "250", ""), ("Backup", "90", "15")]


@pytest.fixture
def no_engine(monkeypatch):
    monkeypatch.setattr(engine, "_engine", lambda: pytest.fail("The OCR engine was started."))


def written(text=CLAUSE, size=(360, 90)):
    image = Image.new("L", size, 255)
    ImageDraw.Draw(image).text((12, 12), text, font_size=22, spacing=8)
    return image


def fee_table():
    image = Image.new("L", (480, 190), 255)
    for row, cells in enumerate(FEES):
        for column, cell in enumerate(cells):
            ImageDraw.Draw(image).text((20 + 160 * column, 20 + 38 * row), cell, font_size=22)
    return image


def logo():
    image = written("        ACME Ltd", (200, 50))
    ImageDraw.Draw(image).ellipse((5, 5, 45, 45), fill=60)
    return image


@cache
def photograph():
    return Image.effect_mandelbrot((300, 200), (-0.8, 0, -0.5, 0.2), 90).filter(ImageFilter.GaussianBlur(1))


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def placed(image, x=50, y=400, scale=0.5):
    return picture(image.tobytes(), image.width, f"{image.width * scale} 0 0 {image.height * scale} {x} {y}")


def with_exif_rotation():
    exif = Image.Exif()
    exif[0x0112] = 2  # mirrored, which no turning would undo
    return saved(ImageOps.mirror(written()), "JPEG", exif=exif)


def on_glass(ink):
    image = Image.new("RGBA", written().size, ink)
    image.putalpha(ImageOps.invert(written()))
    return saved(image)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.bmp", lambda: saved(written(), "BMP")),
        ("a.gif", lambda: saved(written(), "GIF")),
        ("sideways.webp", lambda: saved(written().rotate(90, expand=True), "WEBP")),
        ("other way.png", lambda: saved(written().rotate(270, expand=True))),
        ("upside down.jpeg", lambda: saved(written().rotate(180).convert("CMYK"), "JPEG")),
        ("exif.JPG", with_exif_rotation),
        ("black on glass.png", lambda: on_glass("black")),
        ("white on glass.png", lambda: on_glass("white")),
        ("16 bits.png", lambda: saved(written().convert("I").point(lambda shade: 9000 + shade * 200).convert("I;16"))),
    ],
)
def test_an_image_file_is_read_as_it_shows(name, make):
    (block,) = load(make(), name=name).blocks
    assert (block.text, block.page, block.is_ocr) == (CLAUSE, 1, True)


def test_each_frame_of_a_tiff_is_a_page():
    data = saved(written("First page"), "TIFF", save_all=True, append_images=[written(""), written("Third page")])
    document = load(data, name="a.tif")
    assert [(block.page, block.text) for block in document.blocks] == [(1, "First page"), (3, "Third page")]


def test_a_skewed_table_keeps_its_cells():
    data = saved(fee_table().rotate(3, Image.Resampling.BICUBIC, fillcolor=255))
    rows = text_of(load(data, name="a.png")).split("\n")
    assert [tuple(cell.strip() for cell in row.split("|")) for row in rows] == FEES


def test_images_that_give_no_text_are_refused_with_the_cause(save):
    assert refusal(save("a.png", saved(photograph()))).code == "no_text"
    assert refusal(save("a.png", saved(Image.new("L", (1, 1))))).code == "no_text"
    assert refusal(save("a.png", saved(written())[:300])).code == "damaged_file"
    assert refusal(save("a.jpg", b"not a picture")).code == "damaged_file"
    assert refusal(save("a.png", saved(Image.new("1", (10_000, 9_000))))).code == "file_too_large"


def test_writing_is_told_from_pictures_without_the_engine(no_engine):
    for image in (written(), fee_table(), ImageOps.invert(written()), written().rotate(90, expand=True)):
        assert has_writing(saved(image))
    for image in (logo(), photograph(), written("")):
        assert not has_writing(saved(image))


def test_a_picture_of_text_is_read_in_its_place_and_real_text_only_once(save):
    page = FULL_PAGE + placed(written()) + lines("Signed below.", y=200)
    document = load(save("a.pdf", pdf(page)))
    assert [(block.text, block.is_ocr) for block in document.blocks] == [
        ("\n".join([SENTENCE] * 10), False),
        (CLAUSE, True),
        ("Signed below.", False),
    ]


@pytest.mark.parametrize("rotation", [0, 90, 180])
def test_a_scanned_page_is_read_however_it_is_turned(save, rotation):
    document = load(save("a.pdf", pdf(placed(written()), page_entries=f"/Rotate {rotation}")))
    assert text_of(document) == CLAUSE


def test_a_rule_parts_two_figures_that_stand_close():
    image = written("Units  Price\n10012  45000\n20034  27500", (170, 110))
    for x in (6, 80, 160):
        ImageDraw.Draw(image).line((x, 8, x, 100))
    for y in (8, 40, 70, 100):
        ImageDraw.Draw(image).line((6, y, 160, y))
    assert text_of(load(saved(image), name="a.png")).endswith("10012 | 45000\n20034 | 27500")


def test_columns_whose_lines_are_not_level_are_read_one_after_the_other():
    left = "The buyer shall look at\nthe goods in five days\nand shall tell us of\nany defect that it finds."
    right = "The seller is not liable\nfor any loss of profit\nthat may follow from a\nlate delivery of them."
    image = written(left, (560, 160))
    image.paste(written(right, (280, 140)), (270, 11))
    assert text_of(load(saved(image), name="a.png")) == f"{left}\n{right}"


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sets(st.tuples(st.integers(0, 2), st.integers(0, 15), st.booleans()), min_size=1))
def test_each_recognised_phrase_is_laid_out_once(places):
    phrases = []
    for number, (column, row, is_prose) in enumerate(sorted(places)):
        left, top = 300 * column, -60 * row - 28 * is_prose
        phrases.append(Phrase("and so on to " * is_prose + f"<{number}>", Box(left, top - 24, left + 260, top)))
    text = " ".join(paragraph.text for paragraph in to_paragraphs([to_page(Reading(phrases, [], True))]))
    assert [text.count(phrase.text) for phrase in phrases] == [1] * len(phrases)


def test_a_pasted_table_keeps_its_cells(save):
    text = text_of(load(save("a.pdf", pdf(FULL_PAGE + placed(fee_table())))))
    assert "Hosting |  | 400" in text


def test_a_page_whose_font_names_no_letters_is_read_as_it_looks(save):
    to_private_use = "1 begincodespacerange <00> <ff> endcodespacerange 1 beginbfrange <21> <7e> <e021> endbfrange"
    font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /ToUnicode 4 0 R >>"
    page = lines("A sound heading", y=780) + lines(SENTENCE).replace("/F", "/G")
    data = pdf(page, extra=[stream(to_private_use)]).replace("/Font << /F", f"/Font << /G {font} /F")
    document = load(save("a.pdf", data))
    assert [(block.text, block.is_ocr) for block in document.blocks] == [("A sound heading", False), (SENTENCE, True)]


@pytest.mark.parametrize(
    "image",
    [ImageOps.mirror(written()), written().resize((68, 17)).resize((360, 90))],
    ids=["strange script", "coarse"],
)
def test_a_page_that_is_read_badly_is_unread(save, image):
    path = save("a.pdf", pdf(lines("first"), placed(image)))
    assert refusal(path).code == "scanned_pages"
    assert load(path, partial=True).unread_pages == [2]


@pytest.mark.parametrize(
    "page",
    [
        SCAN,
        SCAN + lines("Case 1:20-cv-1 Document 7 Page 2 of 4", y=790),
        FULL_PAGE + picture(WRITING, 100, "500 0 0 400 50 50"),
        FULL_PAGE + placed(fee_table(), scale=0.4),
        " ".join(f"{50 + 9 * step} 700 5 9 re f" for step in range(40)),
    ],
    ids=["bare", "stamped", "pasted under text", "small table", "outlines"],
)
def test_without_the_extra_scanned_pages_are_named_or_listed(save, no_ocr, page):
    path = save("a.pdf", pdf(lines("first"), page, page, lines("last")))
    assert "pages 2-3." in refusal(path).message
    document = load(path, partial=True)
    assert document.unread_pages == [2, 3]
    assert (document.blocks[0].text, document.blocks[-1].text, document.blocks[-1].page) == ("first", "last", 4)


def test_without_the_extra_an_image_is_a_scan(save, no_ocr):
    assert not ocr.is_installed()
    assert refusal(save("a.png", saved(written()))).code == "scanned_file"


@pytest.mark.parametrize(
    "page",
    [
        "",
        picture(b"\xff" * 4, 2),
        "50 400 m 550 400 l S",
        " ".join(f"{50 + 20 * (cell % 25)} {100 + 14 * (cell // 25)} 20 14 re S" for cell in range(600)),
        lines("Signed") + placed(logo()),
        lines("Form") + placed(logo()) + " ".join(f"50 {100 + 12 * row} 25 0.7 re f" for row in range(40)),
        FULL_PAGE + placed(photograph(), y=100, scale=1.6),
        FULL_PAGE + placed(written(), y=20),
        SCAN + lines("recognised", mode=3),
    ],
    ids=["blank", "white picture", "rule", "empty grid", "logo", "blanks", "photograph", "letterhead", "after OCR"],
)
def test_pages_that_hide_no_text_are_no_fault_and_start_no_engine(save, no_engine, page):
    assert load(save("a.pdf", pdf(lines("first"), page, page))).unread_pages == []


def test_ruled_blanks_are_no_scan(no_engine):
    assert load(SAMPLES / "ruled_blank_browser.pdf").unread_pages == []


@pytest.mark.parametrize("name", ["cuad-rule-only-page.pdf", "cuad-logo-page.pdf", "camelot-vertical_header.pdf"])
def test_real_rules_grids_and_logos_are_no_scans(shared_data, no_engine, name):
    assert load(shared_data / "hard" / name).unread_pages == []


def test_without_the_extra_real_scans_are_unread(shared_data, no_ocr):
    assert refusal(shared_data / "files" / "scanned-image-only.pdf").code == "scanned_file"
    assert "pages 10-13." in refusal(shared_data / "hard" / "cuad-part-scan.pdf").message


@pytest.mark.slow
def test_the_engine_prints_nothing_fetches_nothing_and_has_its_telemetry_off(save):
    script = """
import os, sys
def watch(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo")
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.addaudithook(watch)
from forkreduce.files import load
print(load(sys.argv[1]).blocks[0].text)
"""
    result = subprocess.run([sys.executable, "-c", script, save("a.png", saved(written()))], capture_output=True)
    assert (result.stdout.decode(), result.stderr) == (CLAUSE + "\n", b"")
