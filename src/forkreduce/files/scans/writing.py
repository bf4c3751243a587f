"""Find writing in a picture by its shape alone, which needs no OCR engine and works for any script."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from PIL import Image, ImageChops, ImageFilter

MOST_PIXELS = 16_000_000
"""A larger picture is shrunk before it is read."""
_PIXELS_TO_SEARCH = 2_500_000
_STROKE = re.compile(b"\xff+")
_CONTRAST = 24
# In pixels. Anything lower is dust, and anything taller is a drawing or a frame.
_LETTER_HEIGHTS = range(5, 100)
_FEWEST_LETTERS_OF_A_LINE = 3
MOST_LETTERS_OF_A_LOGO = 24


class Patch(NamedTuple):
    """A letter, or a line of them, in pixels from the top left."""

    left: int
    top: int
    right: int
    bottom: int
    letters: int = 1

    @property
    def height(self) -> int:
        return self.bottom - self.top


def find_writing(picture: Image.Image) -> list[Patch]:
    """The lines of writing in a grey picture, across it or down it, in dark ink or in light."""
    small = shrunk(picture, _PIXELS_TO_SEARCH)
    best: list[Patch] = []
    for shades in (small, ImageChops.invert(small)):
        marks = _marks(ink_of(shades))
        across = _lines(marks)
        down = [_mirrored(line) for line in _lines([_mirrored(mark) for mark in marks])]
        for lines in (across, down):
            best = max(best, [line for line in lines if _is_on_paper(line, shades)], key=_letters)
    scale = picture.width / small.width
    return [Patch._make([*(round(side * scale) for side in line[:4]), line.letters]) for line in best]


def is_more_than_a_logo(lines: list[Patch]) -> bool:
    """Whether there is more writing than a name and a motto take."""
    return _letters(lines) > MOST_LETTERS_OF_A_LOGO or len(lines) > 3


def shrunk(picture: Image.Image, most_pixels: int) -> Image.Image:
    scale = math.sqrt(most_pixels / (picture.width * picture.height))
    if scale >= 1:
        return picture
    return picture.resize((math.ceil(picture.width * scale), math.ceil(picture.height * scale)))


def paper_of(picture: Image.Image) -> int:
    """Its commonest shade."""
    shades = picture.histogram()
    return shades.index(max(shades))


def ink_of(picture: Image.Image) -> Image.Image:
    """White where it is darker than its surroundings, so that tinted paper and shadows are no ink."""
    contrast = ImageChops.subtract(picture.filter(ImageFilter.BoxBlur(12)), picture)
    return contrast.point(lambda shade: 255 * (shade > _CONTRAST))


def _letters(lines: list[Patch]) -> int:
    return sum(line.letters for line in lines)


def _mirrored(patch: Patch) -> Patch:
    return Patch(patch.top, patch.left, patch.bottom, patch.right, patch.letters)


def _marks(ink: Image.Image) -> list[Patch]:
    """Each connected piece of ink, found by joining the strokes of each row to those that they touch above."""
    pixels, width = ink.tobytes(), ink.width
    boxes: list[list[int]] = []
    owners: list[int] = []
    above: list[tuple[int, int, int]] = []
    for y in range(ink.height):
        row, first = [], 0
        for stroke in _STROKE.finditer(pixels[y * width : (y + 1) * width]):
            left, right = stroke.span()
            while first < len(above) and above[first][1] < left:
                first += 1
            mark, box = len(boxes), [left, y, right, y + 1]
            boxes.append(box)
            owners.append(mark)
            touching = first
            while touching < len(above) and above[touching][0] <= right:
                other = above[touching][2]
                while owners[other] != other:
                    other = owners[other]
                owners[other] = mark
                box[:3] = min(box[0], boxes[other][0]), min(box[1], boxes[other][1]), max(box[2], boxes[other][2])
                touching += 1
            row.append((left, right, mark))
        above = row
    return [Patch(*box) for mark, box in enumerate(boxes) if owners[mark] == mark]


def _lines(marks: list[Patch]) -> Iterator[Patch]:
    """Rows of marks that stand close together and are of about one height."""
    letters = sorted(mark for mark in marks if _could_be_letters(mark))
    lefts = [letter.left for letter in letters]
    taken: set[int] = set()
    for start in range(len(letters)):
        if start in taken:
            continue
        row = [letters[start]]
        while (index := _next_letter(row[-1], letters, lefts, taken)) is not None:
            taken.add(index)
            row.append(letters[index])
        # Letters run together in handwriting, in some scripts and in a coarse scan.
        count = sum(max(1, (mark.right - mark.left) // mark.height) for mark in row)
        # A bar code or a stack of ruled blanks is all thin strokes.
        broad = sum(5 * (mark.right - mark.left) > mark.height for mark in row)
        if broad >= max(2, len(row) / 3) and count >= _FEWEST_LETTERS_OF_A_LINE:
            top, bottom = min(mark.top for mark in row), max(mark.bottom for mark in row)
            yield Patch(row[0].left, top, row[-1].right, bottom, count)


def _could_be_letters(mark: Patch) -> bool:
    return mark.height in _LETTER_HEIGHTS and mark.right - mark.left < 8 * mark.height


def _next_letter(last: Patch, letters: list[Patch], lefts: list[int], taken: set[int]) -> int | None:
    start = bisect_left(lefts, max(last.left + 1, last.right - last.height // 4))
    for index in range(start, bisect_left(lefts, last.right + 1.5 * last.height)):
        mark = letters[index]
        if mark.top < last.bottom and last.top < mark.bottom and index not in taken:
            shared = min(mark.bottom, last.bottom) - max(mark.top, last.top)
            if shared >= 0.45 * max(mark.height, last.height):
                return index
    return None


def _is_on_paper(line: Patch, picture: Image.Image) -> bool:
    """Around writing, most pixels are as light as the paper. A photograph's grain has every shade."""
    around = (max(line.left - 2, 0), max(line.top - 2, 0), line.right + 2, line.bottom + 2)
    shades = picture.crop(around).histogram()
    used = [shade for shade, count in enumerate(shades) if count]
    lightest_third = used[-1] - (used[-1] - used[0]) // 3
    return sum(shades[lightest_third:]) > 0.5 * sum(shades)
