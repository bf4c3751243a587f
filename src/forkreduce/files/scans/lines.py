"""Recognised text as the lines of a page, which are then laid out as a PDF's own are."""

from __future__ import annotations

from itertools import groupby
from statistics import median
from typing import NamedTuple

from ..pdf.geometry import Box, Line, Page, joined, level_rows

_USUAL_TYPE = 11


class Phrase(NamedTuple):
    """A line or a cell."""

    text: str
    box: Box


class Reading(NamedTuple):
    """What a picture says. Boxes are in pixels, right and up from its top left once it stands upright and straight."""

    phrases: list[Phrase]
    rules: list[Box]
    is_whole: bool
    was_turned: bool = False


def to_page(reading: Reading, scale: float | None = None, left: float = 0, top: float = 0) -> Page:
    """The picture's text with its corner at `left` and `top`. `scale` is the size of a pixel in points, if known."""
    if not reading.phrases:
        return Page([])
    usual = median(phrase.box.height for phrase in reading.phrases for _ in phrase.text)
    points = scale or _USUAL_TYPE / usual

    def placed(box: Box) -> Box:
        return Box(
            left + box.left * points, top + box.bottom * points, left + box.right * points, top + box.top * points
        )

    pieces = []
    for text, box in reading.phrases:
        # A line's height depends on which letters it holds, so only a great difference is one of type.
        if 0.6 * usual < box.height < 1.5 * usual:
            box = box._replace(bottom=box.y - usual / 2, top=box.y + usual / 2)
        pieces.append(Line(text, placed(box), box.height * points, is_ocr=True))
    return Page(_in_order(pieces), [placed(rule) for rule in reading.rules])


def _in_order(pieces: list[Line]) -> list[Line]:
    """The order in which a typesetter would have drawn them: row by row, but prose column by column."""
    rows = level_rows(pieces)
    for gutter in sorted({round(piece.box.left - piece.size / 2) for piece in pieces if _runs_on(piece)}):
        crossed = [any(_crosses(piece, gutter) for piece in row) for row in rows]
        for is_crossed, group in groupby(range(len(rows)), crossed.__getitem__):
            numbers = list(group)
            start, end = numbers[0], numbers[-1] + 1
            left = [piece for piece in _flat(rows[start:end]) if piece.box.x < gutter]
            right = [piece for piece in _flat(rows[start:end]) if piece.box.x >= gutter]
            if not is_crossed and _is_prose(left) and _is_prose(right):
                return [
                    line for part in (_flat(rows[:start]), left, right, _flat(rows[end:])) for line in _in_order(part)
                ]
    return [joined(row) for row in rows]


def _crosses(piece: Line, gutter: float) -> bool:
    return piece.box.left + piece.size / 2 < gutter < piece.box.right - piece.size / 2


def _flat(rows: list[list[Line]]) -> list[Line]:
    return [piece for row in rows for piece in row]


def _runs_on(piece: Line) -> bool:
    return piece.text[0].islower() and piece.text.count(" ") > 2


def _is_prose(pieces: list[Line]) -> bool:
    return sum(map(_runs_on, pieces)) >= max(3, len(pieces) / 3)
