"""Tell a PDF page with words that cannot be read from one that is blank, short or illustrated."""

from __future__ import annotations

import re
from contextlib import closing

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from .pdf_layout import Line

# Scans often carry some real text: a court's stamp, a Bates number, a signing service's id.
_LONGEST_STAMP = 400
_LARGE_PICTURE = 0.2
# Letters can also be drawn as outlines. A frame or a few rules take fewer segments than one word does.
_SEGMENTS_OF_A_WORD = 50
_SEGMENTS_OF_A_PARAGRAPH = 2000
_MOST_LINES_OF_A_LETTERHEAD = 6
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")


def is_garbled(lines: list[Line]) -> bool:
    """Whether the page's font fails to say which letters it draws."""
    text = "".join(line.text for line in lines)
    return len(_UNMAPPED.findall(text)) > max(20, len(text) / 10)


def is_scanned(page: pdfium.PdfPage, objects: list[pdfium.PdfObject], lines: list[Line]) -> bool:
    texts = [each for each in objects if each.type == raw.FPDF_PAGEOBJ_TEXT]
    pictured = sum(_area(each) for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE)
    segments = sum(raw.FPDFPath_CountSegments(each) for each in objects if each.type == raw.FPDF_PAGEOBJ_PATH)
    if not lines:
        return bool(pictured or texts or segments > _SEGMENTS_OF_A_WORD) and _has_ink(_rows(page, []))
    if pictured < _LARGE_PICTURE * page.get_width() * page.get_height() and segments < _SEGMENTS_OF_A_PARAGRAPH:
        return False
    if any(map(_is_from_ocr, texts)):
        return False
    for each in texts:
        raw.FPDFPageObj_SetIsActive(each, False)
    rows = _rows(page, lines)
    if sum(len(line.text) for line in lines) <= _LONGEST_STAMP:
        return _has_ink(rows)
    return _lines_of_writing(rows) > _MOST_LINES_OF_A_LETTERHEAD


def _is_from_ocr(text: pdfium.PdfObject) -> bool:
    return bool(raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_INVISIBLE)


def _area(image: pdfium.PdfObject) -> float:
    """An image is a unit square, scaled by its own matrix and by those of the forms around it."""
    matrix = image.get_matrix()
    scale = float(abs(matrix.a * matrix.d - matrix.b * matrix.c))
    return scale * _area(image.container) if image.container else scale


def _rows(page: pdfium.PdfPage, known: list[Line]) -> list[bytes]:
    """The page's rows of grey pixels. Known lines are whitened, as some OCR programs put their text under the scan."""
    with closing(page.render(scale=1000 / max(*page.get_size(), 1), grayscale=True)) as bitmap:
        to_bitmap = bitmap.get_posconv(page).to_bitmap
        for line in known:
            (left, right), (top, bottom) = map(
                sorted, zip(to_bitmap(*line.box[:2]), to_bitmap(*line.box[2:]), strict=True)
            )
            if min(right - left, bottom - top) < 40:  # not a slanted watermark
                bitmap.fill_rect((255, 255, 255, 255), left, top, right - left, bottom - top)
        pixels = bytes(bitmap.buffer)
        return [pixels[start : start + bitmap.width] for start in range(0, len(pixels), bitmap.stride)]


def _has_ink(rows: list[bytes]) -> bool:
    shades = set(b"".join(rows))
    return max(shades) - min(shades) > 32


def _lines_of_writing(rows: list[bytes]) -> int:
    """Writing shows as bands of rows that cross many strokes, with nearly empty rows between them."""
    dark = bytes(shade < 160 for shade in range(256))
    strokes = (row.translate(dark).count(b"\0\1") for row in rows)
    profile = "".join("#" if count > 20 else " " if count < 8 else "" for count in strokes)
    return len(re.findall(r"(?<!#)#{3,30}(?!#)", profile))
