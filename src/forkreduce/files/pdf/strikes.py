"""Struck-out text in a PDF, which has no such property: a redline only draws a rule through the letters."""

from __future__ import annotations

from bisect import bisect_left
from itertools import groupby

from ..markup import struck
from .geometry import Box

_THICKEST = 3
# Shares of a line's height, from its foot. An underline lies lower, and a cell's border higher.
_LOWEST, _HIGHEST = 0.3, 0.65


class Strikes:
    """A page's thin horizontal lines."""

    def __init__(self, paths: list[Box]) -> None:
        self._rules = sorted((box for box in paths if box.height <= _THICKEST < box.width), key=_level)

    def through(self, line: Box) -> list[Box]:
        """One that runs far past the text is part of a frame or a chart."""
        if not self._rules:
            return []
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
    return rule.y
