"""Put a PDF page's lines in reading order, and find its paragraphs and headings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from .blocks import LONGEST_TITLE, ends_sentence, numbered_title
from .content import Paragraph

# Ordering compares every pair of runs. A page with more is a table or a chart, which is best left as drawn.
_MOST_RUNS = 150


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def around(self, other: Box) -> Box:
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def is_above(self, other: Box) -> bool:
        return self.left < other.right and other.left < self.right and self.bottom > (other.top - 2)

    def is_beside(self, other: Box) -> bool:
        return self.bottom < other.top and other.bottom < self.top


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    box: Box
    size: float
    """The height of its type."""
    upright: bool
    bold: bool


class _Run:
    """Lines that were drawn one after another, down one column."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        self.box = reduce(Box.around, (line.box for line in lines))
        self.size = _usual_size(lines)

    def is_above(self, other: _Run) -> bool:
        return self.lines[0].upright and other.lines[0].upright and self.box.is_above(other.box)


def to_paragraphs(pages: list[list[Line]]) -> list[Paragraph]:
    body_size = _usual_size([line for page in pages for line in page])
    # Page headers and footers come back at the same height, with only their numbers changed.
    uses = Counter(place for page in pages for place in set(map(_place, page)))

    def stands_out(line: Line) -> bool:
        return line.upright and (line.bold or line.size > 1.2 * body_size) and uses[_place(line)] < 3

    return [
        _paragraph(lines, number, all(map(stands_out, lines)))
        for number, page in enumerate(pages, 1)
        for lines in _split(_in_reading_order(page), _ends_paragraph)
    ]


def _place(line: Line) -> tuple[str, int]:
    return "".join(filter(str.isalpha, line.text)), round(line.box.top)


def _paragraph(lines: list[Line], page: int, stands_out: bool) -> Paragraph:
    text = "\n".join(line.text for line in lines)
    is_title = stands_out and len(text) <= LONGEST_TITLE and any(map(str.isalpha, text))
    return Paragraph(text, page, text if is_title else numbered_title(text))


def _usual_size(lines: list[Line]) -> float:
    letters: Counter[float] = Counter()
    for line in lines:
        letters[round(line.size, 1)] += len(line.text)
    return max(letters, key=letters.__getitem__, default=0)


def _split(lines: list[Line], is_break: Callable[[Line, Line], bool]) -> list[list[Line]]:
    groups = [lines[:1]] if lines else []
    for line, following in pairwise(lines):
        if is_break(line, following):
            groups.append([])
        groups[-1].append(following)
    return groups


def _ends_run(line: Line, following: Line) -> bool:
    if not (line.upright and following.upright):
        return line.upright != following.upright
    return not -0.5 * line.size < line.box.top - following.box.top < 3 * line.size


def _ends_paragraph(line: Line, following: Line) -> bool:
    if line.text.endswith("-") or following.text[0].islower():
        return False
    has_gap = line.box.bottom - following.box.top > 0.5 * line.size
    is_short = following.box.right - line.box.right > 2 * line.size
    is_indented = following.box.left - line.box.left > 0.7 * line.size
    changes_type = abs(line.size - following.size) > 0.15 * line.size or line.bold != following.bold
    may_end = ends_sentence(line.text) or bool(numbered_title(following.text))
    return has_gap or changes_type or (may_end and (is_short or is_indented))


def _in_reading_order(lines: list[Line]) -> list[Line]:
    """Keep the order of drawing, which follows columns, except where text was drawn before what stands above it."""
    runs = [_Run(group) for group in _split(lines, _ends_run)]
    if len(runs) > _MOST_RUNS:
        return lines
    ordered: list[Line] = []
    seen: set[int] = set()

    def place(index: int) -> None:
        if index in seen:
            return
        seen.add(index)
        for other, run in enumerate(runs):
            if run.is_above(runs[index]) or (other < index and _share_a_band(run, runs[index])):
                place(other)
        ordered.extend(runs[index].lines)

    for index in sorted(range(len(runs)), key=lambda index: _is_early_footnote(runs[index], runs[index + 1 :])):
        place(index)
    return ordered


def _share_a_band(run: _Run, other: _Run) -> bool:
    return run.box.is_beside(other.box) and run.size > 0.95 * other.size


def _is_early_footnote(run: _Run, later: list[_Run]) -> bool:
    return any(other.is_above(run) and run.size < 0.95 * other.size and len(other.lines) > 2 for other in later)
