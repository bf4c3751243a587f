"""Struck-out text in a PDF, which has no such property: a redline only draws a rule through the letters."""

from __future__ import annotations

from bisect import bisect_left
from itertools import groupby

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from .markup import struck
from .pdf_layout import Box

_THICKEST = 3
# Shares of a line's height, from its foot. An underline lies lower, and a cell's border higher.
_LOWEST, _HIGHEST = 0.3, 0.65


class Rules:
    """A page's thin horizontal lines."""

    def __init__(self, objects: list[pdfium.PdfObject]) -> None:
        boxes = (_bounds(each) for each in objects if each.type == raw.FPDF_PAGEOBJ_PATH)
        self._rules = sorted((box for box in boxes if box.height <= _THICKEST < box.right - box.left), key=_level)

    def through(self, line: Box) -> list[Box]:
        """One that runs far past the text is part of a frame or a chart."""
        first, last = (
            bisect_left(self._rules, line.bottom + share * line.height, key=_level) for share in (_LOWEST, _HIGHEST)
        )
        left, right = line.left - 2 * line.height, line.right + 2 * line.height
        return [rule for rule in self._rules[first:last] if left < rule.left and rule.right < right]


def with_strikes(text: str, boxes: list[Box], rules: list[Box]) -> str:
    """`boxes` has one box for each character."""
    crossed = [any(_crosses(rule, box) for rule in rules) for box in boxes]
    runs = groupby(range(len(text)), crossed.__getitem__)
    parts = ((is_crossed, "".join(text[index] for index in run)) for is_crossed, run in runs)
    return "".join(struck(part) if is_crossed else part for is_crossed, part in parts)


def _crosses(rule: Box, letter: Box) -> bool:
    """A space that pdfium added has no height of its own."""
    is_level = not letter.height or _LOWEST * letter.height <= _level(rule) - letter.bottom <= _HIGHEST * letter.height
    return is_level and rule.left < (letter.left + letter.right) / 2 < rule.right


def _level(rule: Box) -> float:
    return (rule.bottom + rule.top) / 2


def _bounds(path: pdfium.PdfObject) -> Box:
    """On the page, also where the path is inside a form, as a flattened annotation's is."""
    bounds, form = path.get_bounds(), path.container
    while form:
        bounds, form = form.get_matrix().on_rect(*bounds), form.container
    return Box(*bounds)
