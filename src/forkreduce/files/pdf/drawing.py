"""What a PDF page draws, in order, and the straight lines among it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from . import calls
from .geometry import Box

THICKEST_RULE = 3
# A path with more segments is a drawing, or letters in outline.
_MOST_SEGMENTS = 2000
PICTURES = (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_SHADING)
_COLOUR = calls.Four(ctypes.c_uint)  # one serves, since pdfium is only called under a lock


class Drawn(NamedTuple):
    """A text, path, picture or form object."""

    item: Any
    """pdfium's handle."""
    kind: int
    box: Box
    """On the page, also where the object is inside a form, as a flattened annotation's is."""
    to_page: pdfium.PdfMatrix | None
    """From the coordinates of the form that it is in."""
    form: int | None
    """That form's place among all that the page draws."""


def drawn_on_page(page: pdfium.PdfPage) -> list[Drawn]:
    drawn: list[Drawn] = []
    bounds = calls.Four(ctypes.c_float)

    def add(items: list[Any], to_page: pdfium.PdfMatrix | None, form: int | None) -> None:
        for item in items:
            if not calls.object_bounds(item, *bounds.places):
                raise pdfium.PdfiumError("An object has no place on its page.")
            each = Drawn(item, calls.object_type(item), on_page(bounds.values[:], to_page), to_page, form)
            drawn.append(each)
            if each.kind == raw.FPDF_PAGEOBJ_FORM:
                inner = [raw.FPDFFormObj_GetObject(item, index) for index in range(raw.FPDFFormObj_CountObjects(item))]
                add(inner, matrix_of(each), len(drawn) - 1)

    add([calls.page_object(page.raw, index) for index in range(raw.FPDFPage_CountObjects(page))], None, None)
    return drawn


def matrix_of(each: Drawn) -> pdfium.PdfMatrix:
    """From the object's own coordinates to the page's."""
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(each.item, matrix)
    return pdfium.PdfMatrix.from_raw(matrix).multiply(each.to_page or pdfium.PdfMatrix())


def on_page(bounds: Sequence[float], to_page: pdfium.PdfMatrix | None) -> Box:
    if to_page is None:
        return Box(*bounds)
    if to_page.b or to_page.c or to_page.a < 0:
        return Box(*to_page.on_rect(*bounds))
    # Nearly every form is only moved and scaled, and this runs for each thing in it.
    left, bottom, right, top = bounds
    bottom, top = sorted((bottom * to_page.d + to_page.f, top * to_page.d + to_page.f))
    return Box(left * to_page.a + to_page.e, bottom, right * to_page.a + to_page.e, top)


def point_of(segment: Any) -> tuple[float, float]:
    x, y = ctypes.c_float(), ctypes.c_float()
    raw.FPDFPathSegment_GetPoint(segment, x, y)
    return x.value, y.value


def paint_of(path: Any) -> tuple[bool, bool]:
    """Whether the path is filled, and whether it is stroked."""
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(path, fill, stroke)
    return bool(fill.value), bool(stroke.value)


def colour_of(each: Drawn) -> list[int]:
    """The fill's red, green, blue and opacity."""
    if calls.fill_colour(each.item, *_COLOUR.places):
        return list(_COLOUR.values[:])
    return [0, 0, 0, 255]


def shade_of(each: Drawn) -> float:
    """How light it is on white paper. A picture counts as black, since it may be."""
    if each.kind in PICTURES:
        return 0
    red, green, blue, opacity = colour_of(each)
    return 255 - (255 - (red + green + blue) / 3) * opacity / 255


def rules_of(drawn: list[Drawn]) -> list[Box]:
    """The horizontal and vertical lines, whether drawn one by one, as frames or as one grid."""
    rules = []
    for path in drawn:
        if path.kind != raw.FPDF_PAGEOBJ_PATH:
            continue
        if min(path.box.width, path.box.height) <= THICKEST_RULE:
            rules.append(path.box)
            continue
        count = raw.FPDFPath_CountSegments(path.item)
        _, is_stroked = paint_of(path.item)
        # One filled rectangle is shading, which is often drawn behind each line of a cell.
        if count <= _MOST_SEGMENTS and (is_stroked or count > 5):
            rules += _straight_edges(path)
    return rules


class Outline:
    """A path's shape, with a curve taken as straight lines through its control points."""

    def __init__(self, path: Drawn) -> None:
        self._edges: list[tuple[float, float, float, float]] = []
        self._is_known = raw.FPDFPath_CountSegments(path.item) <= _MOST_SEGMENTS
        fill, stroke, pen = ctypes.c_int(), ctypes.c_int(), ctypes.c_float()
        raw.FPDFPath_GetDrawMode(path.item, fill, stroke)
        raw.FPDFPageObj_GetStrokeWidth(path.item, pen)
        matrix = matrix_of(path)
        self._fill = fill.value
        self._reach = stroke.value * pen.value * max(map(abs, matrix.get()[:4])) / 2
        if self._is_known:
            for points in subpaths_of(path):
                self._edges += [(*one, *two) for one, two in pairwise([*points, points[0]])]

    def may_touch(self, box: Box) -> bool:
        """A frame's bounds hold all that it surrounds, though it paints none of that."""
        near = box.grown(self._reach)
        winding = 0
        for x1, y1, x2, y2 in self._edges:
            if near.overlaps(Box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))):
                return True
            if (y1 > box.y) != (y2 > box.y) and box.x < x1 + (box.y - y1) * (x2 - x1) / (y2 - y1):
                winding += 1 if y2 > y1 else -1
        if self._fill == raw.FPDF_FILLMODE_ALTERNATE:
            winding %= 2
        return bool(self._fill and winding) or not self._is_known


def subpaths_of(path: Drawn) -> list[list[tuple[float, float]]]:
    matrix = matrix_of(path)
    subpaths: list[list[tuple[float, float]]] = []
    for index in range(raw.FPDFPath_CountSegments(path.item)):
        segment = raw.FPDFPath_GetPathSegment(path.item, index)
        if not subpaths or raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_MOVETO:
            subpaths.append([])
        subpaths[-1].append(matrix.on_point(*point_of(segment)))
    return subpaths


def _straight_edges(path: Drawn) -> Iterator[Box]:
    for points in subpaths_of(path):
        for (x1, y1), (x2, y2) in pairwise(points):
            if min(abs(x2 - x1), abs(y2 - y1)) < 1:
                yield Box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
