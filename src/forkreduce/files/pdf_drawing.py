"""What a PDF page draws, in order, and the straight lines among it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from .pdf_geometry import Box

THICKEST_RULE = 3
# A path with more segments is a drawing, or letters in outline.
_MOST_SEGMENTS = 2000


class Drawn(NamedTuple):
    """A text, path, picture or form object."""

    item: pdfium.PdfObject
    box: Box
    """On the page, also where the object is inside a form, as a flattened annotation's is."""
    to_page: pdfium.PdfMatrix | None
    """From the coordinates of the form that it is in."""


def drawn_on_page(objects: list[pdfium.PdfObject]) -> list[Drawn]:
    forms: dict[int, pdfium.PdfMatrix] = {}
    drawn = []
    for item in objects:
        to_page = forms.get(id(item.container))
        if item.type == raw.FPDF_PAGEOBJ_FORM:
            forms[id(item)] = item.get_matrix().multiply(to_page or pdfium.PdfMatrix())
        drawn.append(Drawn(item, on_page(item.get_bounds(), to_page), to_page))
    return drawn


def on_page(bounds: tuple[float, ...], to_page: pdfium.PdfMatrix | None) -> Box:
    if to_page:
        return Box(*to_page.on_rect(*bounds))
    return Box(*bounds)


def point_of(segment: Any) -> tuple[float, float]:
    x, y = ctypes.c_float(), ctypes.c_float()
    raw.FPDFPathSegment_GetPoint(segment, x, y)
    return x.value, y.value


def paint_of(path: pdfium.PdfObject) -> tuple[bool, bool]:
    """Whether the path is filled, and whether it is stroked."""
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(path, fill, stroke)
    return bool(fill.value), bool(stroke.value)


def rules_of(drawn: list[Drawn]) -> list[Box]:
    """The horizontal and vertical lines, whether drawn one by one, as frames or as one grid."""
    rules = []
    for path in drawn:
        if path.item.type != raw.FPDF_PAGEOBJ_PATH:
            continue
        if min(path.box.width, path.box.height) <= THICKEST_RULE:
            rules.append(path.box)
            continue
        count = raw.FPDFPath_CountSegments(path.item)
        _, is_stroked = paint_of(path.item)
        # One filled rectangle is shading, which is often drawn behind each line of a cell.
        if count <= _MOST_SEGMENTS and (is_stroked or count > 5):
            rules += _straight_edges(path, count)
    return rules


def _straight_edges(path: Drawn, count: int) -> Iterator[Box]:
    matrix = path.item.get_matrix().multiply(path.to_page or pdfium.PdfMatrix())
    last_x = last_y = 0.0
    for index in range(count):
        segment = raw.FPDFPath_GetPathSegment(path.item, index)
        x, y = matrix.on_point(*point_of(segment))
        edge = Box(min(x, last_x), min(y, last_y), max(x, last_x), max(y, last_y))
        if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO and min(edge.width, edge.height) < 1:
            yield edge
        last_x, last_y = x, y
