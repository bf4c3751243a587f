"""Find the writing on a PDF page that is not text: scans, pasted pictures, outlines and garbled fonts."""

from __future__ import annotations

import ctypes
import math
import re
import zlib
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from PIL import Image, ImageChops, ImageDraw
from pypdfium2 import raw

from .. import ocr
from ..scans.lines import to_page
from ..scans.writing import MOST_PIXELS, Patch, find_writing, ink_of, is_more_than_a_logo
from .drawing import Drawn, drawn_on_page
from .geometry import Box, Line, Page, level_rows

# Scans often carry some real text: a court's stamp, a Bates number, a signing service's id.
_LONGEST_STAMP = 400
_SHARE_OF_A_SCAN = 0.6
_SHARE_OF_A_LARGE_PICTURE = 0.2
# In square points: one short line of small type.
_SMALLEST_PICTURE = 600
# The outline of a letter takes more segments than a frame or a rule does.
_SEGMENTS_OF_A_FRAME = 10
_SEGMENTS_OF_A_FEW_WORDS = 150
_MOST_LINES_OF_A_LETTERHEAD = 6
_LARGEST_TYPE = 30
_PIXELS_TO_LOOK_AT = 2_000_000
_PIXELS_A_POINT = 200 / 72
_FEWEST_PIXELS_TO_READ = 3_700_000
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")

_Pictures = frozenset[tuple[Box, int]]
"""The place and the checksum of each picture on a page."""


@dataclass(frozen=True)
class Scan:
    """A picture of what a page shows besides its text. It holds nothing of pdfium's."""

    picture: Image.Image
    box: Box

    @property
    def scale(self) -> float:
        return self.box.width / self.picture.width

    def place_of(self, line: Patch) -> Box:
        left, top, right, bottom = (side * self.scale for side in line[:4])
        return Box(self.box.left + left, self.box.top - bottom, self.box.left + right, self.box.top - top)

    def within(self, writing: list[Patch], boxes: list[Box]) -> list[Patch]:
        return [line for line in writing if any(box.holds_centre_of(self.place_of(line)) for box in boxes)]

    def is_in_small_type(self, line: Patch) -> bool:
        place = self.place_of(line)
        return min(place.width, place.height) < _LARGEST_TYPE

    def read_into(self, page: Page) -> tuple[Page, bool]:
        """The page with the recognised text, and whether that is all that it says."""
        reading = ocr.recognise(self.picture)
        # Text that runs another way than the page's own cannot share its lines, so it goes below them.
        top = self.box.top
        if reading.was_turned:
            top = min((line.box.bottom for line in page.lines), default=0) - _LARGEST_TYPE
        found = to_page(reading, self.scale, self.box.left, top)
        rules = page.rules if page.lines else []
        return Page(page.lines + found.lines, rules + found.rules), reading.is_whole


class ScanFinder:
    """Looks at the pages of one file, and remembers the pictures that say nothing, such as its logo."""

    def __init__(self, pdf: pdfium.PdfDocument) -> None:
        self._pdf = pdf
        self._silent: set[_Pictures] = set()

    def find(self, index: int, page: pdfium.PdfPage, drawn: list[Drawn], lines: list[Line], turn: int) -> Scan | None:
        """What OCR has to read on the page, if anything. Its text is switched off, so this is the last use of it."""
        if not drawn or any(line.is_ocr for line in lines):
            return None
        pictured = sum(each.box.width * each.box.height for each in _of_type(drawn, raw.FPDF_PAGEOBJ_IMAGE))
        share = pictured / max(page.get_width() * page.get_height(), 1)
        if not lines:
            return _find_on_bare_page(page, share)
        has_outlines = _has_outlines(drawn)
        if not has_outlines and (pictured < _SMALLEST_PICTURE or _pictures(drawn) in self._silent):
            return None
        for text in _of_type(drawn, raw.FPDF_PAGEOBJ_TEXT):
            raw.FPDFPageObj_SetIsActive(text.item, False)
        is_stamp = sum(len(line.text) for line in lines) <= _LONGEST_STAMP
        if is_stamp and share > _SHARE_OF_A_SCAN:
            return _to_read(page, turn, [])
        # A stamp may lie across a scan's own words. More text than that says what the picture behind it says.
        known = [] if is_stamp else lines
        pictures = _pictures(drawn)
        if glance := _drawing(page, turn, known, _PIXELS_TO_LOOK_AT):
            writing = [line for line in find_writing(glance.picture) if glance.is_in_small_type(line)]
            if not has_outlines:
                writing = glance.within(writing, [box.turned(turn) for box, _ in pictures])
            if is_more_than_a_logo(writing):
                repeated = [box.turned(turn) for box, _ in pictures & self._pictures_around(index)]
                letterhead = _letterhead(writing, glance, repeated, Box(*page.get_bbox()).turned(turn))
                if is_more_than_a_logo([line for line in writing if line not in letterhead]):
                    return _to_read(page, turn, known)
        self._silent.add(pictures)
        return None

    def _pictures_around(self, index: int) -> _Pictures:
        pictures: _Pictures = frozenset()
        for other in (index - 1, index + 1):
            if 0 <= other < len(self._pdf):
                with closing(self._pdf[other]) as page:
                    pictures |= _pictures(drawn_on_page(page))
        return pictures


def _find_on_bare_page(page: pdfium.PdfPage, pictured_share: float) -> Scan | None:
    scan = _to_read(page, -page.get_rotation() // 90, [])
    if scan and (pictured_share > _SHARE_OF_A_LARGE_PICTURE or find_writing(scan.picture)):
        return scan
    return None


def _letterhead(writing: list[Patch], glance: Scan, repeated: list[Box], paper: Box) -> list[Patch]:
    """The few lines at the head and the foot of the page that stand in pictures which other pages have too."""
    places = {line: glance.place_of(line) for line in writing}
    at_edges = [line for line in writing if abs(places[line].y - paper.y) > 0.35 * paper.height]
    lines = glance.within(at_edges, repeated)
    rows = level_rows(Line("", places[line], places[line].height) for line in lines)
    return lines if len(rows) <= _MOST_LINES_OF_A_LETTERHEAD else []


def is_garbled(lines: list[Line]) -> bool:
    """Whether a font of the page fails to say which letters it draws."""
    text = "".join(line.text for line in lines)
    unmapped = len(_UNMAPPED.findall(text))
    if unmapped > max(20, len(text) / 10):
        return True
    return unmapped > 7 and any(len(set(_UNMAPPED.findall(line.text))) > 7 for line in lines)


def without_garbled(page: pdfium.PdfPage, lines: list[Line], turn: int) -> tuple[list[Line], Scan | None]:
    """The lines that are all in sound fonts, and a picture of the rest of the page."""
    fonts: dict[int, list[int]] = defaultdict(list)
    garbled = []
    with closing(page.get_textpage()) as text:
        for index in range(text.count_chars()):
            if owner := raw.FPDFText_GetTextObject(text, index):
                fonts[ctypes.addressof(raw.FPDFTextObj_GetFont(owner).contents)].append(index)
        for indices in fonts.values():
            letters = "".join(chr(min(raw.FPDFText_GetUnicode(text, index), 0x10FFFF)) for index in indices)
            if len(_UNMAPPED.findall(letters)) > len(letters) / 20:
                garbled += [Box(*text.get_charbox(index)).turned(turn) for index in indices]
    sound = [line for line in lines if not any(map(line.box.holds_centre_of, garbled))]
    return sound, _to_read(page, turn, sound)


def _of_type(drawn: list[Drawn], kind: int) -> list[Drawn]:
    return [each for each in drawn if each.kind == kind]


def _has_outlines(drawn: list[Drawn]) -> bool:
    counts = (raw.FPDFPath_CountSegments(each.item) for each in _of_type(drawn, raw.FPDF_PAGEOBJ_PATH))
    return bool(sum(count for count in counts if count > _SEGMENTS_OF_A_FRAME) > _SEGMENTS_OF_A_FEW_WORDS)


def _pictures(drawn: list[Drawn]) -> _Pictures:
    images = _of_type(drawn, raw.FPDF_PAGEOBJ_IMAGE)
    return frozenset((each.box, _checksum(each)) for each in images)


def _checksum(image: Drawn) -> int:
    data = ctypes.create_string_buffer(raw.FPDFImageObj_GetImageDataRaw(image.item, None, 0))
    raw.FPDFImageObj_GetImageDataRaw(image.item, data, len(data))
    return zlib.crc32(data)


def _inked(picture: Image.Image) -> tuple[int, int, int, int] | None:
    """The bounds of its ink. Finding ink is slow, so the pure white around it is not searched."""
    marked = ImageChops.invert(picture).getbbox()
    if not marked:
        return None
    left, top = max(marked[0] - 20, 0), max(marked[1] - 20, 0)
    right, bottom = min(marked[2] + 20, picture.width), min(marked[3] + 20, picture.height)
    inked = ink_of(picture.crop((left, top, right, bottom))).getbbox()
    return inked and (left + inked[0], top + inked[1], left + inked[2], top + inked[3])


def _to_read(page: pdfium.PdfPage, turn: int, known: list[Line]) -> Scan | None:
    pixels = page.get_width() * page.get_height() * _PIXELS_A_POINT**2
    return _drawing(page, turn, known, min(max(pixels, _FEWEST_PIXELS_TO_READ), MOST_PIXELS))


def _drawing(page: pdfium.PdfPage, turn: int, known: list[Line], pixels: float) -> Scan | None:
    """The part of the page that has ink on it, turned as its lines are and with the known lines whitened."""
    paper = Box(*page.get_bbox()).turned(turn)
    scale = math.sqrt(pixels / max(paper.width * paper.height, 1))
    rotation = (-page.get_rotation() - 90 * turn) % 360
    with closing(page.render(scale, rotation, grayscale=True, may_draw_forms=False)) as bitmap:
        picture: Image.Image = bitmap.to_pil().copy()
    for box in (line.box for line in known if min(line.box.width, line.box.height) < _LARGEST_TYPE):
        sides = (box.left - paper.left, paper.top - box.top, box.right - paper.left, paper.top - box.bottom)
        ImageDraw.Draw(picture).rectangle([side * scale for side in sides], fill=255)
    inked = _inked(picture)
    if not inked:
        return None
    left, top = max(inked[0] - 20, 0), max(inked[1] - 20, 0)
    right, bottom = min(inked[2] + 20, picture.width), min(inked[3] + 20, picture.height)
    box = Box(
        paper.left + left / scale, paper.top - bottom / scale, paper.left + right / scale, paper.top - top / scale
    )
    return Scan(picture.crop((left, top, right, bottom)), box)
