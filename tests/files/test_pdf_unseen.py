import zlib

import pytest

from forkreduce.files import load
from tests.files.making import SCAN, lines, pdf, picture, refusal, stream, text_of

FEE = lines("EUR 900", y=700)
BOX = "45 695 60 16 re f "


def read(source):
    return load(source.encode(), name="a.pdf", partial=True)


@pytest.mark.parametrize(
    "drawing",
    [
        FEE + "1 g " + BOX,
        FEE + BOX,
        BOX + FEE,
        FEE + "14 w 45 703 m 105 703 l S",
        FEE + picture(b"\x80" * 4, 2, "60 0 0 16 45 695"),
        "1 g " + FEE,
        lines("EUR 900", y=700, mode=3),
        "/Clear gs " + FEE,
        lines("EUR 900", y=700, size=0.5),
        lines("EUR 900", x=700),
        "0 0 10 10 re W n " + FEE,
        f"/OC /Layer BDC {FEE} EMC",
    ],
)
def test_unseen_text_is_left_out_and_noted(drawing):
    source = pdf(lines("The fee") + drawing, extra=["<< /Type /OCG /Name (Draft) >>"])
    resources = "/ExtGState << /Clear << /ca 0 >> >> /Properties << /Layer 4 0 R >>"
    source = source.replace("<< /Font", f"<< {resources} /Font", 1)
    if "/OC" in drawing:
        source = source.replace("/Catalog", "/Catalog /OCProperties << /OCGs [4 0 R] /D << /OFF [4 0 R] >> >>")
    document = read(source)
    assert text_of(document) == "The fee"
    assert document.notes == ["Text that a reader cannot see was left out on page 1."]


@pytest.mark.parametrize("drawing", [BOX + "1 g " + FEE, "0.9 g " + BOX + "0 g " + FEE, FEE + "45 695 60 16 re S"])
def test_text_on_a_fill_or_in_a_frame_stays(drawing):
    document = read(pdf(drawing))
    assert (text_of(document), document.notes) == ("EUR 900", [])


def test_only_the_covered_words_of_a_line_go():
    assert text_of(read(pdf(lines("Pay 900 now", y=700) + "69 695 19 16 re f"))) == "Pay now"


@pytest.mark.parametrize("page", [SCAN + lines("recognised", mode=3), lines("recognised") + SCAN])
def test_an_ocr_layer_is_read_and_marked(page):
    document = read(pdf(page))
    assert [(block.text, block.meta["ocr"]) for block in document.blocks] == [("recognised", "yes")]


def test_attached_files_are_read_and_comments_noted():
    extra = [
        stream("Listed terms.", "/Type /EmbeddedFile"),
        stream("Pinned terms.", "/Type /EmbeddedFile"),
        "<< /Subtype /FileAttachment /Rect [9 9 20 20] /FS << /F (pinned.txt) /EF << /F 5 0 R >> >> >>",
        "<< /Subtype /Text /Rect [30 9 40 20] /Contents (Too high) >>",
    ]
    names = "/Names << /EmbeddedFiles << /Names [(a) << /F (listed.txt) /EF << /F 4 0 R >> >>] >> >>"
    document = read(
        pdf(FEE, extra=extra, page_entries="/Annots [6 0 R 7 0 R]").replace("/Catalog", f"/Catalog {names}")
    )
    assert text_of(document) == "EUR 900\nFile: listed.txt\nListed terms.\nFile: pinned.txt\nPinned terms."
    assert document.notes == ["Comments were not read on page 1."]


@pytest.mark.parametrize("mark", [b"(a) Tj T*\n", b"(a)'\n", b"0 0 m 9 9 l S\n"])
def test_millions_of_lines_are_refused_before_they_are_parsed(save, mark):
    packed = zlib.compress(mark * 2_100_000, 1).decode("latin-1")
    source = pdf(FEE, extra=[stream(packed, "/Filter /FlateDecode")]).replace("/Contents 6", "/Contents 4")
    assert refusal(save("a.pdf", source.encode("latin-1"))).code == "file_too_large"
