"""Tell a PDF page whose words cannot be read from one that is blank or just short."""

from __future__ import annotations

import re
from contextlib import closing

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from .pdf_layout import Line

# Scans often carry some real text: a court's stamp, a Bates number, a signing service's id.
_LONGEST_STAMP = 400
_PICTURE_SHARE = 0.25
_SEGMENTS_OF_DRAWN_TEXT = 1000
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")


def is_unreadable(page: pdfium.PdfPage, lines: list[Line]) -> bool:
    text = "".join(line.text for line in lines)
    if len(_UNMAPPED.findall(text)) > max(20, len(text) / 10):  # a font that does not say which letters it draws
        return True
    if len(text) > _LONGEST_STAMP:
        return False
    objects = list(page.get_objects())
    texts = [each for each in objects if each.type == raw.FPDF_PAGEOBJ_TEXT]
    if text and any(map(_is_from_ocr, texts)):
        return False
    pictured = sum(_area(each) for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE)
    segments = sum(raw.FPDFPath_CountSegments(each) for each in objects if each.type == raw.FPDF_PAGEOBJ_PATH)
    if not text:
        return bool(pictured or texts or segments > 50) and _has_ink(page)
    if pictured < _PICTURE_SHARE * page.get_width() * page.get_height() and segments < _SEGMENTS_OF_DRAWN_TEXT:
        return False
    for each in texts:
        raw.FPDFPageObj_SetIsActive(each, False)
    return _has_ink(page)


def _is_from_ocr(text: pdfium.PdfObject) -> bool:
    return bool(raw.FPDFTextObj_GetTextRenderMode(text) == raw.FPDF_TEXTRENDERMODE_INVISIBLE)


def _area(image: pdfium.PdfObject) -> float:
    """An image is a unit square, scaled by its own matrix and by those of the forms around it."""
    matrix = image.get_matrix()
    scale = float(abs(matrix.a * matrix.d - matrix.b * matrix.c))
    return scale * _area(image.container) if image.container else scale


def _has_ink(page: pdfium.PdfPage) -> bool:
    with closing(page.render(scale=600 / max(*page.get_size(), 1), grayscale=True)) as bitmap:
        shades = set(bytes(bitmap.buffer))
    return max(shades) - min(shades) > 32
