"""What a PDF page draws, in order, and the straight lines among it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from .geometry import Box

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
        matrix = path.item.get_matrix().multiply(path.to_page or pdfium.PdfMatrix())
        self._fill = fill.value
        self._reach = stroke.value * pen.value * max(map(abs, matrix.get()[:4])) / 2
        if self._is_known:
            for points in _subpaths(path):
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


def _subpaths(path: Drawn) -> list[list[tuple[float, float]]]:
    matrix = path.item.get_matrix().multiply(path.to_page or pdfium.PdfMatrix())
    subpaths: list[list[tuple[float, float]]] = []
    for index in range(raw.FPDFPath_CountSegments(path.item)):
        segment = raw.FPDFPath_GetPathSegment(path.item, index)
        if not subpaths or raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_MOVETO:
            subpaths.append([])
        subpaths[-1].append(matrix.on_point(*point_of(segment)))
    return subpaths


def _straight_edges(path: Drawn) -> Iterator[Box]:
    for points in _subpaths(path):
        for (x1, y1), (x2, y2) in pairwise(points):
            if min(abs(x2 - x1), abs(y2 - y1)) < 1:
                yield Box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
