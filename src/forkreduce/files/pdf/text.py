"""A PDF page's lines of text with their boxes, through pdfium."""

from __future__ import annotations

import ctypes
import math
import re
from collections import Counter
from dataclasses import replace
from itertools import chain

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from ..markup import raised
from ..symbols import symbol
from . import calls
from .bidi import RIGHT_TO_LEFT, in_logical_order, runs_backwards
from .geometry import Box, Line, box_around, joined
from .hidden import Unseen
from .strikes import Strikes, with_strikes

# Stands in for a hidden letter, so that the others keep their positions. It counts as white space.
_GONE = "\u2029"
# pdfium gives a hyphen at a line's end as U+0002, with no line break after it.
_LINE = re.compile(r"[^\s\x02](?:[^\r\n\x02]*[^\s\x02])?\x02?|\x02")
_SPACE = re.compile(r"\s+")
_LEFT_OUT = re.compile(rf"\s*{_GONE}\s*")
_NUMBER = re.compile(r"[A-Za-z%\d][-−\d.,]*\d")
_SYMBOL = re.compile("[\uf020-\uf0ff¨ýþ]")
_SOFT_HYPHEN = re.compile("\xad")
_WIDE_LETTER = re.compile("[\uffff-\U0010ffff]")
_NARROW = re.compile("[iltfrjI.,:]")
_ASCENT, _DESCENT = 0.89, 0.22  # of the size of ordinary type
_GAP_BETWEEN_FIGURES = 0.4
_GAP_BETWEEN_CELLS = 0.55
_WIDE_GAP = 0.7  # of the type's height; a space takes about a quarter


class PageText:
    """The letters of a page. Boxes are turned by `quarters`, so that most of the text is upright."""

    def __init__(self, page: pdfium.PdfTextPage, unseen: Unseen) -> None:
        self._handle = ctypes.byref(page.raw.contents)
        rect = raw.FS_RECTF()
        self._rect = ctypes.byref(rect)
        self._sides = memoryview(rect).cast("B").cast("f")
        """The left, top, right and bottom of the letter that was last measured."""
        self._font_name = ctypes.create_string_buffer(128)
        self._ocr = unseen.ocr
        text = _letters(page)
        self.has_hidden = any(text[index].isalnum() for index in unseen.hidden)
        if unseen.hidden:
            text = "".join(_GONE if index in unseen.hidden else letter for index, letter in enumerate(text))
        samples = [index for index in range(0, len(text), len(text) // 25 + 1) if not text[index].isspace()]
        self.quarters = self._usual_turn(samples)
        self._has_flat_fonts = any(map(self._is_in_flat_font, samples[::4]))
        self._hidden = [self._box(index) for index in unseen.hidden]
        text = _SYMBOL.sub(self._as_tick, text)
        text = _SOFT_HYPHEN.sub(self._as_hyphen, text)
        self._text: str = _NUMBER.sub(self._with_superscripts, text)

    def lines(self, strikes: Strikes, rules: list[Box], fields: list[Box]) -> list[Line]:
        walls = [rule for rule in rules if rule.height > max(rule.width, 4)]
        return [self._line(*match.span(), strikes, walls, fields) for match in _LINE.finditer(self._text)]

    def _line(self, start: int, end: int, strikes: Strikes, walls: list[Box], fields: list[Box]) -> Line:
        line = self._piece(start, end, strikes, fields)
        if RIGHT_TO_LEFT.search(line.text):
            return self._right_to_left(line, start, end, walls)
        spans = self._spans(start, end, line, walls + [edge for box in fields for edge in _sides(box)])
        if len(spans) == 1:
            return line
        return replace(line, is_value=False, parts=tuple(self._piece(*span, strikes, fields) for span in spans))

    def _piece(self, start: int, end: int, strikes: Strikes, fields: list[Box]) -> Line:
        # A space may be one that pdfium added, which has no size or font.
        centre = (start + end) // 2
        samples = (start, centre - self._text[centre].isspace(), end - 1)
        first, middle, last = map(self._box, samples)
        box = first.around(last)
        upright = self._is_upright(start)
        text = self._text[start:end].replace("\x02", "-")
        if upright and (rules := strikes.through(box)):
            text = with_strikes(text, [self._box(index) for index in range(start, end)], rules)
        if _GONE in text:
            text = _LEFT_OUT.sub(" ", text)
        is_in_field = any(field.grown(3).holds(box._replace(bottom=box.y, top=box.y)) for field in fields)
        is_correction = any(map(box.holds_centre_of, self._hidden))
        return Line(
            text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"),
            box,
            sorted((first.height, middle.height, last.height))[1],
            upright,
            bold=all(map(self._is_bold, samples)),
            is_ocr=start in self._ocr or end - 1 in self._ocr,
            is_value=is_in_field or is_correction,
        )

    def _spans(self, start: int, end: int, line: Line, walls: list[Box]) -> list[tuple[int, int]]:
        """Divide a line at its wide gaps, and where a rule runs between two words."""
        crossing = [wall.x for wall in walls if wall.bottom < line.box.y < wall.top]
        if line.upright and not (self.quarters or crossing):
            spaces = self._unusual_spaces(start, end, line.size)
        else:
            spaces = [space.span() for space in _SPACE.finditer(self._text, start, end)]
        gaps = [space for space in spaces if self._are_apart(space, line, crossing, _WIDE_GAP)]
        if len(gaps) > 1 and line.bold:  # a table's headings often fill their columns, and nearly touch
            gaps = [space for space in spaces if self._are_apart(space, line, crossing, _GAP_BETWEEN_CELLS)]
        edges = [start, *chain.from_iterable(gaps), end]
        return list(zip(edges[::2], edges[1::2], strict=True))

    def _unusual_spaces(self, start: int, end: int, size: float) -> list[tuple[int, int]]:
        """This runs for every word, so an ordinary space is passed over with as little work as can be."""
        least, most = -2 * size, _GAP_BETWEEN_FIGURES * size
        measure, handle, rect, sides = calls.letter_box, self._handle, self._rect, self._sides
        spaces = []
        for before, after in map(re.Match.span, _SPACE.finditer(self._text, start, end)):
            measure(handle, before - 1, rect)
            edge = sides[2]
            measure(handle, after, rect)
            if not least < sides[0] - edge < most:
                spaces.append((before, after))
        return spaces

    def _are_apart(self, space: tuple[int, int], line: Line, crossing: list[float], wide: float) -> bool:
        before, after = space[0] - 1, space[1]
        one, two = self._box(before), self._box(after)
        if not line.upright:
            return not one.shares_width(two) or self._is_upright(after)
        gap = two.left - one.right
        if gap < -2 * line.size or any(one.right - 1 <= x <= two.left + 1 for x in crossing):
            return True
        # Typewritten lines are justified with extra spaces.
        if self._text[before].isdigit() and self._text[after].isdigit():
            return gap > _GAP_BETWEEN_FIGURES * line.size and gap > 1.5 * self._pitch(before, one)
        return gap > wide * line.size and gap > 2.5 * self._pitch(before, one)

    def _pitch(self, index: int, letter: Box) -> float:
        """The width of every letter, if the font of this one has only one."""
        start = self._text.rfind("\n", 0, index) + 1
        narrow = _NARROW.search(self._text, start)
        if not narrow:
            return 0
        box = self._box(narrow.start())
        if box.width > 0.45 * box.height and abs(box.width - letter.width) < 0.1 * box.width:
            return box.width
        return 0

    def _right_to_left(self, line: Line, start: int, end: int, walls: list[Box]) -> Line:
        letters = [(self._text[index], self._box(index)) for index in range(start, end) if self._text[index] != _GONE]
        letters = sorted((letter for letter in letters if letter[1].height), key=lambda letter: letter[1].x)
        if not (letters and line.upright):
            return line
        crossing = [wall.x for wall in walls if wall.bottom < line.box.y < wall.top]
        groups = [letters[:1]]
        for letter, box in letters[1:]:
            last = groups[-1][-1][1]
            if box.left - last.right > _WIDE_GAP * line.size or any(last.x < x < box.x for x in crossing):
                groups.append([])
            groups[-1].append((letter, box))
        if runs_backwards(line.text):
            groups.reverse()
        pieces = [
            replace(line, text=text, box=box_around(box for _, box in group))
            for group in groups
            if (text := in_logical_order(group))
        ]
        return joined(pieces or [line])

    def _box(self, index: int) -> Box:
        calls.letter_box(self._handle, index, self._rect)
        left, top, right, bottom = self._sides.tolist()
        box = Box(left, bottom, right, top)
        if self._has_flat_fonts and self._is_in_flat_font(index):
            box = self._at_full_height(index, box)
        return box.turned(self.quarters) if self.quarters else box

    def _is_in_flat_font(self, index: int) -> bool:
        """LibreOffice 7.4 gives its fonts no depth below the line, so a letter's box is little more than its ink."""
        font = raw.FPDFTextObj_GetFont(raw.FPDFText_GetTextObject(self._handle, index))
        descent = ctypes.c_float()
        return bool(raw.FPDFFont_GetDescent(font, 1000, descent)) and not descent.value

    def _at_full_height(self, index: int, box: Box) -> Box:
        matrix, x, y = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetMatrix(self._handle, index, matrix)
        raw.FPDFText_GetCharOrigin(self._handle, index, x, y)
        size = raw.FPDFText_GetFontSize(self._handle, index)
        full = box
        for reach in (_ASCENT * size, -_DESCENT * size):
            end = (x.value + reach * matrix.c, y.value + reach * matrix.d)
            full = full.around(Box(*end, *end))
        # A font can have a scale of its own, and then its size says nothing.
        return full if full.width * full.height < 2 * box.width * box.height else box

    def _usual_turn(self, samples: list[int]) -> int:
        angles = (calls.letter_angle(self._handle, index) for index in samples)
        turns = Counter(round(angle / (math.pi / 2)) % 4 for angle in angles)
        return next((turn for turn, count in turns.items() if count > 0.7 * len(samples)), 0)

    def _is_upright(self, index: int) -> bool:
        angle = (calls.letter_angle(self._handle, index) - self.quarters * math.pi / 2) % math.tau
        return not 0.5 < angle < 5.8  # italics count as a slight angle

    def _font(self, index: int) -> bytes:
        self._font_name.value = b""
        raw.FPDFText_GetFontInfo(self._handle, index, self._font_name, len(self._font_name), None)
        return self._font_name.value.lower()

    def _is_bold(self, index: int) -> bool:
        return b"bold" in self._font(index)

    def _as_tick(self, letter: re.Match[str]) -> str:
        """Word draws its check boxes with the letters of a font of symbols."""
        if font := re.search(rb"wingdings\W?(\d?)", self._font(letter.start())):
            shown = symbol(f"Wingdings {font[1].decode()}".strip(), ord(letter[0]))
            if shown in "☐☒☑✗✓":
                return shown
        return letter[0]

    def _as_hyphen(self, mark: re.Match[str]) -> str:
        """Some fonts name their hyphen a soft one, which would make 112 of "1-12"."""
        box = self._box(mark.start())
        return "-" if min(box.width, box.height) > 0.5 else mark[0]

    def _with_superscripts(self, number: re.Match[str]) -> str:
        """Keep an exponent or a footnote mark from reading as the last digit of a number or a word."""
        first = self._box(number.start())

        def is_raised(offset: int) -> bool:
            box = self._box(number.start() + offset)
            is_above = box.height < 0.85 * first.height and box.bottom > first.bottom + 0.2 * first.height
            return is_above and self._is_upright(number.start())

        end = len(number[0])
        while end > 1 and is_raised(end - 1):
            end -= 1
        return number[0][:end] + raised(number[0][end:])


def _sides(box: Box) -> tuple[Box, Box]:
    return box._replace(right=box.left), box._replace(left=box.right)


def _letters(page: pdfium.PdfTextPage) -> str:
    """The page's text, in which a position names a box on the page."""
    handle, count = page.raw, page.count_chars()

    def letter(index: int) -> str:
        return chr(min(raw.FPDFText_GetUnicode(handle, index), 0x10FFFF))

    # Asking for all of it at once is far quicker, but leaves out control characters and masks hyphens.
    text: str = page.get_text_range(errors="replace")
    if len(text) != count or _WIDE_LETTER.search(text):
        return "".join(map(letter, range(count)))
    return re.sub("[\ufffd\ufffe]", lambda mark: letter(mark.start()), text)
