"""Check boxes and radio buttons that are only drawn, as in a printed web form or a form saved from Word."""

from __future__ import annotations

from itertools import pairwise

from pypdfium2 import raw  # type: ignore[import-untyped]

from .drawing import Drawn, paint_of, shade_of, subpaths_of
from .geometry import Box, Line, pieces_of

# In points. A smaller shape is a bullet.
_SMALLEST, _LARGEST = 7, 20
# A page with more small shapes is a chart or a plan.
_MOST_SHAPES = 1000
_PALE = 200  # of 255 shades


def drawn_ticks(drawn: list[Drawn], lines: list[Line], turn: int) -> list[tuple[str, Box]]:
    """Each small square or circle that stands beside words, as ticked or empty."""
    small = [each for each in drawn if max(each.box.width, each.box.height) < 1.5 * _LARGEST]
    shapes = [each for each in small if each.kind == raw.FPDF_PAGEOBJ_PATH]
    if len(shapes) > _MOST_SHAPES:
        return []
    ticks: list[tuple[str, Box]] = []
    for frame in filter(_is_frame, shapes):
        if any(box.holds_centre_of(frame.box) for _, box in ticks) or not _has_label(frame.box.turned(turn), lines):
            continue
        core = frame.box.grown(-frame.box.width / 4)
        inside = [each for each in small if each.box.overlaps(core)]
        if any(each.kind == raw.FPDF_PAGEOBJ_IMAGE for each in inside):
            continue
        paths = [each for each in inside if each.kind == raw.FPDF_PAGEOBJ_PATH]
        if any(_is_mark(each, frame.box) for each in paths):
            ticks.append(("☒", frame.box))
        elif not any(map(_is_dark, paths)):  # a solid shape is a bullet, or the key to a chart
            ticks.append(("☐", frame.box))
    return ticks


def _is_frame(shape: Drawn) -> bool:
    """Whether it is a square or a circle."""
    box = shape.box
    if not (_SMALLEST <= box.width <= _LARGEST and abs(box.width - box.height) < 0.1 * box.width):
        return False
    if not any(paint_of(shape.item)):
        return False
    outlines = subpaths_of(shape)
    points = [point for outline in outlines for point in outline]
    is_at_edge = all(max(abs(x - box.x), abs(y - box.y)) > 0.25 * box.width for x, y in points)
    return is_at_edge and any(len(outline) > 4 for outline in outlines)


def _has_label(box: Box, lines: list[Line]) -> bool:
    """A box that holds a letter is no tick, or is one that the letter already shows."""
    level = [piece for piece in pieces_of(lines) if piece.box.bottom < box.y < piece.box.top]
    if any(box.holds_centre_of(piece.box) or piece.box.holds_centre_of(box) for piece in level):
        return False
    return any(character.isalpha() for piece in level for character in piece.text)


def _is_dark(shape: Drawn) -> bool:
    is_filled, _ = paint_of(shape.item)
    return is_filled and shade_of(shape) < _PALE


def _is_mark(shape: Drawn, frame: Box) -> bool:
    """A dot in the frame, or the slanting strokes of a tick or a cross."""
    if _is_dark(shape) and shape.box.width < 0.75 * frame.width and min(shape.box.width, shape.box.height) > 2:
        return True
    if _is_frame(shape):
        return False
    strokes = (stroke for outline in subpaths_of(shape) for stroke in pairwise(outline))
    return any(min(abs(x2 - x1), abs(y2 - y1)) > frame.width / 5 for (x1, y1), (x2, y2) in strokes)
