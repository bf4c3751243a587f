"""Put a PDF page's lines in reading order, and find its paragraphs, headings and tables.

This works on positioned text alone, so it is the same for a page's own text and for recognised text.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from ..blocks import LONGEST_TITLE, ends_sentence, numbered_title
from ..content import Paragraph
from ..markup import table_text
from .cells import has_figures
from .columns import with_columns
from .geometry import Box, Line, Page, box_around
from .grids import with_ruled_tables
from .margins import with_values_in_place

__all__ = ["Box", "Line", "Page", "to_paragraphs"]

# Ordering compares every pair of runs. A page with more is a table or a chart, which is best left as drawn.
_MOST_RUNS = 150
# The footer and the header that may stand between two pages of one table.
_MOST_LINES_BETWEEN = 4


class _Run:
    """Lines that were drawn one after another, down one column."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        self.box = box_around(line.box for line in lines)
        self.size = _usual_size(lines)

    def is_above(self, other: _Run) -> bool:
        return self.lines[0].upright and other.lines[0].upright and self.box.is_above(other.box)


def to_paragraphs(pages: list[Page]) -> list[Paragraph]:
    body_size = _usual_size([line for page in pages for line in page.lines])
    # Page headers and footers come back at the same height, with only their numbers changed.
    uses = Counter(place for page in pages for place in set(map(_place, page.lines)))

    def stands_out(line: Line) -> bool:
        return line.upright and (line.bold or line.size > 1.2 * body_size) and uses[_place(line)] < 3

    arranged = [_arranged(page) for page in pages]
    for page, following in pairwise(arranged):
        _carry_header(page, following)
    return [
        _paragraph(lines, number, all(map(stands_out, lines)))
        for number, page in enumerate(arranged, 1)
        for lines in _split(page, _ends_paragraph)
    ]


def _arranged(page: Page) -> list[Line]:
    lines = with_ruled_tables(page.lines, page.rules)
    lines = with_values_in_place(lines)
    return _in_reading_order(with_columns(lines))


def _carry_header(page: list[Line], following: list[Line]) -> None:
    """Give a table that runs on from the page before that page's header."""
    ends = [(after, line, line.table) for after, line in enumerate(reversed(page)) if line.table]
    starts = [(before, line, line.table) for before, line in enumerate(following) if line.table]
    if not (ends and starts):
        return
    (after, end, table), (before, start, rest) = ends[0], starts[0]
    header = table.rows[: table.header_rows]
    if not header or after + before > _MOST_LINES_BETWEEN or rest.rows[0] in header:
        return
    if len(header[0]) != len(rest.rows[0]) or abs(end.box.left - start.box.left) > 2 * start.size:
        return
    if has_figures(rest.rows[0]) or (table.starts_bold and not rest.starts_bold):
        whole = replace(table, rows=header + rest.rows)
        following[before] = replace(start, text=table_text(whole.rows), table=whole)


def _place(line: Line) -> tuple[str, int]:
    return "".join(filter(str.isalpha, line.text)), round(line.box.top)


def _paragraph(lines: list[Line], page: int, stands_out: bool) -> Paragraph:
    text = "\n".join(line.text for line in lines)
    is_ocr = any(line.is_ocr for line in lines)
    if table := lines[0].table:
        return Paragraph(text, page, table_header=table_text(table.rows[: table.header_rows]), is_ocr=is_ocr)
    is_title = stands_out and len(text) <= LONGEST_TITLE and any(map(str.isalpha, text))
    return Paragraph(text, page, text if is_title else numbered_title(text), is_ocr=is_ocr)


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
    if line.table or following.table:
        return True
    if not (line.upright and following.upright):
        return line.upright != following.upright
    return not -0.5 * line.size < line.box.top - following.box.top < 3 * line.size


def _ends_paragraph(line: Line, following: Line) -> bool:
    if line.table or following.table or line.is_ocr != following.is_ocr:
        return True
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
