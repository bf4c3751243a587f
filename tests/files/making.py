"""Small files for the readers' tests."""

from pathlib import Path

import pytest

from forkreduce.files import load
from forkreduce.types.errors import ForkReduceError

SAMPLES = Path(__file__).parent / "samples"
SENTENCE = "The Supplier shall deliver the goods within thirty days of each order."


def text_of(document):
    return "\n".join(block.text for block in document.blocks)


def outline(document):
    return [(block.meta.get("heading"), block.text) for block in document.blocks]


def refusal(path, **options):
    with pytest.raises(ForkReduceError) as caught:
        load(path, **options)
    assert path.name in caught.value.message
    return caught.value


def stream(content, entries=""):
    return f"<< {entries} /Length {len(content)} >>\nstream\n{content}\nendstream"


def pdf(*pages, page_entries="", extra=(), trailer=""):
    """A PDF with these content streams. `extra` objects are numbered from 4."""
    first = 4 + len(extra)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>",
        *extra,
    ]
    for content in pages:
        entries = f"/Parent 2 0 R /MediaBox [0 0 600 800] /Resources 3 0 R /Contents {len(objects) + 2} 0 R"
        objects += [f"<< /Type /Page {entries} {page_entries} >>", stream(content)]
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<< /Root 1 0 R /Size {len(objects) + 1} {trailer} >>\nstartxref\n{len(body)}\n%%EOF"


def lines(*texts, x=50, y=750, size=10, mode=0):
    shown = " ".join(f"({text}) Tj T*" for text in texts)
    return f"BT /F {size} Tf {mode} Tr {size * 1.2} TL {x} {y} Td {shown} ET\n"


def picture(pixels, width, box="600 0 0 800 0 0"):
    return f"q {box} cm BI /W {width} /H {len(pixels) // width} /BPC 8 /CS /G /F /AHx ID {pixels.hex()}> EI Q\n"


# Two rows of marks that are no letters. More would only keep the OCR engine busy.
WRITING = (b"\x00\xff" * 50 + b"\xff" * 100) * 2 + b"\xff" * 4600
SCAN = picture(WRITING, 100)
FULL_PAGE = lines(*[SENTENCE] * 10)
