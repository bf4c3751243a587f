"""Find the text of a PDF page that a reader cannot see.

Cheap tests pick the text that might be unseen. The page is then drawn with and without it, and a letter that changes
no pixel is unseen, whatever the cause. Most pages have no such text, and are never drawn.
"""

from __future__ import annotations

import ctypes
import math
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from . import calls
from .drawing import (
    PICTURES,
    THICKEST_RULE,
    Drawn,
    Outline,
    colour_of,
    matrix_of,
    on_page,
    paint_of,
    point_of,
    shade_of,
)
from .geometry import Box

_SMALLEST_TYPE = 2
_FAINTEST = 12  # of 255 shades
_CLEAR_CONTRAST = 60
_PIXELS = 1400
_MOST_DRAWINGS = 4
# Past this many pairs of a text and a shape, it is quicker to draw the page than to compare them.
_MOST_PAIRS = 200_000
_NOWHERE = Box(0, 0, 0, 0)
_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)


@dataclass
class Unseen:
    """Positions in the page's text."""

    hidden: set[int] = field(default_factory=set)
    ocr: set[int] = field(default_factory=set)
    """Not drawn either, but they say what a scan shows at that place."""


def find_unseen(page: pdfium.PdfPage, text_page: pdfium.PdfTextPage, drawn: list[Drawn], has_layers: bool) -> Unseen:
    unseen = Unseen()
    suspects = _suspects(page, drawn, has_layers)
    if not suspects:
        return unseen
    letters = _letters_by_object(text_page)
    shown = _Picture(page)
    scans = _Scans(page, drawn, shown)
    for group in _apart(suspects):
        painted = [text for text in group if not _is_unpainted(text)]
        without = shown
        if painted:
            without = _drawn_without(page, painted)
        for text in group:
            boxes = {index: _letter_box(text_page, index) for index in letters.get(_address(text.item), [])}
            if _is_unpainted(text) or (_is_microscopic(text) and _are_specks(text_page, boxes)):
                lost = list(boxes)
            else:
                same = _unchanged(boxes, shown, without)
                lost = [index for index in same if _can_be_drawn(text, text_page, index)]
            if lost and scans.shows(text):
                blanked = {index for index in lost if scans.is_blanked(boxes[index])}
                unseen.ocr.update(set(lost) - blanked)
                unseen.hidden.update(blanked)
            else:
                unseen.hidden.update(lost)
    return unseen


def _unchanged(letters: dict[int, Box], shown: _Picture, without: _Picture) -> set[int]:
    same = {index for index, box in letters.items() if not shown.differs(without, box)}
    # The last of a run of unseen letters shares its outermost pixels with a letter that is seen.
    ends = {index for index in letters if index - 1 in same or index + 1 in same} - same
    return same | {
        index for index in ends if not shown.differs(without, letters[index].grown(-letters[index].width / 5))
    }


def _are_specks(text_page: pdfium.PdfTextPage, letters: dict[int, Box]) -> bool:
    """A font can have a scale of its own, so its size alone does not tell."""
    boxes = (Box(*text_page.get_charbox(index, loose=True)) for index in letters)
    return all(max(box.width, box.height) < 1.25 * _SMALLEST_TYPE for box in boxes)


def _suspects(page: pdfium.PdfPage, drawn: list[Drawn], has_layers: bool) -> list[Drawn]:
    texts = [(order, each) for order, each in enumerate(drawn) if each.kind == raw.FPDF_PAGEOBJ_TEXT]
    shapes = [(order, each.box, shade_of(each)) for order, each in enumerate(drawn) if _can_cover(each)]
    if has_layers or len(texts) * len(shapes) > _MOST_PAIRS:
        return [text for _, text in texts]
    paper = Box(*page.get_bbox())
    clips: dict[int, Box] = {}
    windows: dict[int | None, Box] = {None: paper}  # for each form, where what it holds is sure to show
    for place, form in enumerate(drawn):
        if form.kind == raw.FPDF_PAGEOBJ_FORM:
            window = _window(form, windows[form.form], clips)
            windows[place] = window if colour_of(form)[3] >= 128 else _NOWHERE

    @cache
    def outline(order: int) -> Outline:
        return Outline(drawn[order])

    def touches(order: int, text: Drawn) -> bool:
        return drawn[order].kind in PICTURES or outline(order).may_touch(text.box)

    def is_suspect(order: int, text: Drawn) -> bool:
        shade = shade_of(text)
        if shade > 255 - _CLEAR_CONTRAST or _is_unpainted(text) or _is_microscopic(text):
            return True
        if not _window(text, windows[text.form], clips).grown(1).holds(text.box):
            return True
        return any(
            (later > order or abs(shade - behind) < _CLEAR_CONTRAST) and box.overlaps(text.box) and touches(later, text)
            for later, box, behind in shapes
        )

    return [text for order, text in texts if text.box.width and is_suspect(order, text)]


def _can_cover(shape: Drawn) -> bool:
    if min(shape.box.width, shape.box.height) <= THICKEST_RULE:
        return False
    if shape.kind != raw.FPDF_PAGEOBJ_PATH:
        return shape.kind in PICTURES
    is_filled, _ = paint_of(shape.item)
    pen = ctypes.c_float()
    raw.FPDFPageObj_GetStrokeWidth(shape.item, pen)
    return is_filled or pen.value > THICKEST_RULE


def _is_unpainted(text: Drawn) -> bool:
    return calls.render_mode(text.item) in _UNPAINTED


def _is_microscopic(text: Drawn) -> bool:
    if min(text.box.width, text.box.height) > _SMALLEST_TYPE:
        return False
    matrix = matrix_of(text)
    size = ctypes.c_float()
    raw.FPDFTextObj_GetFontSize(text.item, size)
    return abs(size.value) * math.hypot(matrix.c, matrix.d) < _SMALLEST_TYPE


def _window(each: Drawn, outer: Box, clips: dict[int, Box]) -> Box:
    """The part of `outer` that the object's clipping is sure to let through. Many objects share one clip."""
    window = outer
    clip = calls.clip_path(each.item)
    for path in range(calls.count_clips(clip)):
        if not 4 <= calls.count_clip_segments(clip, path) <= 5:
            return _NOWHERE
        address = _address(calls.clip_segment(clip, path, 0))
        if address not in clips:
            corners = [point_of(calls.clip_segment(clip, path, index)) for index in range(4)]
            xs, ys = map(sorted, zip(*corners, strict=True))
            clips[address] = on_page((xs[1], ys[1], xs[2], ys[2]), each.to_page)
        inner = clips[address]
        if window.holds(inner):
            window = inner
        else:
            window = Box(*map(max, window[:2], inner[:2]), *map(min, window[2:], inner[2:]))
    return window


def _letter_box(text_page: pdfium.PdfTextPage, index: int) -> Box:
    """As wide as its place in the line, since a font that stands in for another draws elsewhere in that place."""
    ink, place = Box(*text_page.get_charbox(index)), Box(*text_page.get_charbox(index, loose=True))
    return ink._replace(left=place.left, right=place.right)


def _can_be_drawn(text: Drawn, text_page: pdfium.PdfTextPage, index: int) -> bool:
    """Chinese, say, in a font that the file does not hold, draws nothing on a machine that lacks the font."""
    is_western = raw.FPDFText_GetUnicode(text_page, index) < 0x250
    return bool(is_western or raw.FPDFFont_GetIsEmbedded(raw.FPDFTextObj_GetFont(text.item)))


def _address(pointer: Any) -> int:
    return ctypes.addressof(pointer.contents)


def _letters_by_object(text_page: pdfium.PdfTextPage) -> dict[int, list[int]]:
    letters: dict[int, list[int]] = {}
    handle = text_page.raw
    for index in range(text_page.count_chars()):
        if raw.FPDFText_GetUnicode(handle, index) not in (10, 13, 32, 160) and (
            owner := raw.FPDFText_GetTextObject(handle, index)
        ):
            letters.setdefault(_address(owner), []).append(index)
    return letters


def _apart(texts: list[Drawn]) -> list[list[Drawn]]:
    """Groups in which no text lies on another, or a correction would pass for the text that it covers."""
    if len(texts) ** 2 > 20 * _MOST_PAIRS:
        return [texts]
    groups: list[list[Drawn]] = [[] for _ in range(_MOST_DRAWINGS)]
    for text in texts:
        core = text.box.grown(-0.25 * min(text.box.width, text.box.height))
        free = (group for group in groups if not any(core.overlaps(other.box) for other in group))
        next(free, groups[-1]).append(text)
    return groups


def _drawn_without(page: pdfium.PdfPage, texts: list[Drawn]) -> _Picture:
    for text in texts:
        raw.FPDFPageObj_SetIsActive(text.item, False)
    picture = _Picture(page)
    for text in texts:
        raw.FPDFPageObj_SetIsActive(text.item, True)
    return picture


class _Picture:
    """The page in grey pixels."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self._paper = Box(*page.get_bbox())
        self._scale = _PIXELS / max(self._paper.width, self._paper.height, 1)
        unturned = -page.get_rotation() % 360
        with closing(page.render(self._scale, unturned, grayscale=True, may_draw_forms=False)) as bitmap:
            self._pixels = bytes(bitmap.buffer)
            self._width, self._height, self._stride = bitmap.width, bitmap.height, bitmap.stride

    def differs(self, other: _Picture, letter: Box) -> bool:
        if letter.height > 4:  # a tail that sticks out of a box does not make the letter readable
            letter = letter._replace(bottom=letter.bottom + letter.height / 5, top=letter.top - letter.height / 5)
        pairs = zip(self._within(letter), other._within(letter), strict=True)
        return any(abs(first - second) > _FAINTEST for first, second in pairs)

    def has_ink(self, box: Box) -> bool:
        shades = set(self._within(box))
        return bool(shades) and max(shades) - min(shades) > _FAINTEST

    def _within(self, box: Box) -> bytes:
        left = max(0, math.floor((box.left - self._paper.left) * self._scale))
        right = min(self._width, math.ceil((box.right - self._paper.left) * self._scale))
        top = max(0, math.floor((self._paper.top - box.top) * self._scale))
        bottom = min(self._height, math.ceil((self._paper.top - box.bottom) * self._scale))
        starts = range(top * self._stride, bottom * self._stride, self._stride)
        return b"".join(self._pixels[start + left : start + max(left, right)] for start in starts)


class _Scans:
    """The page's pictures, as what an OCR layer may belong to."""

    def __init__(self, page: pdfium.PdfPage, drawn: list[Drawn], shown: _Picture) -> None:
        self._shown = shown
        self._pictures = [each.box for each in drawn if each.kind == raw.FPDF_PAGEOBJ_IMAGE]
        self._patches = [each.box for each in drawn if each.kind == raw.FPDF_PAGEOBJ_PATH and _can_cover(each)]
        paper = Box(*page.get_bbox())
        self._patches = [box for box in self._patches if not box.holds(paper.grown(-20))]
        self._fill_page = sum(box.width * box.height for box in self._pictures) > paper.width * paper.height / 2

    def shows(self, text: Drawn) -> bool:
        """Ordinary type under a picture is only taken for OCR where the picture is a whole page."""
        if not (self._fill_page or _is_unpainted(text) or colour_of(text)[3] == 0):
            return False
        is_on_picture = any(picture.holds_centre_of(text.box) for picture in self._pictures)
        return is_on_picture and self._shown.has_ink(text.box.grown(4))

    def is_blanked(self, letter: Box) -> bool:
        """Whether a box was laid over this part of the scan."""
        return any(patch.holds_centre_of(letter) for patch in self._patches) and not self._shown.has_ink(letter)
