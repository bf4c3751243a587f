"""Tell the wrapped cells of an unruled table from its rows by the order in which they were drawn.

Browsers and word processors draw a table cell by cell. So where the pen moves right and back up, it has left a wrapped
cell for the next cell of the same row.
"""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from .cells import Cells, is_figure, stacked
from .geometry import Box, Line, box_around


class _Part(NamedTuple):
    """What one line of the page holds of one cell."""

    drawn: int
    level: int
    column: int
    box: Box
    is_figure: bool


def with_drawn_rows_joined(levels: list[Cells], order: dict[Line, int]) -> list[Cells]:
    parts = sorted(
        _Part(order[cell[0]], number, column, box_around(piece.box for piece in cell), is_figure(cell))
        for number, level in enumerate(levels)
        for column, cell in enumerate(level)
        if cell
    )
    counts = Counter(part.level for part in parts)
    continued: set[int] = set()
    for row in map(_without_title, _rows(parts)):
        span = range(min(part.level for part in row), max(part.level for part in row) + 1)
        is_alone = sum(counts[level] for level in span) == len(row)
        if is_alone and len(span) < len(levels) and any(two.level < one.level for one, two in pairwise(row)):
            continued.update(span[1:])
    rows: list[list[Cells]] = []
    for number, level in enumerate(levels):
        if number not in continued:
            rows.append([])
        rows[-1].append(level)
    return [stacked(row) for row in rows]


def _rows(parts: list[_Part]) -> list[list[_Part]]:
    rows = [parts[:1]]
    for last, part in pairwise(parts):
        is_wrapped = part.column == last.column and not (last.is_figure or part.is_figure)
        is_close = 0 < last.box.y - part.box.y < 2 * max(last.box.height, part.box.height)
        if not (part.column > last.column or (is_wrapped and is_close)):
            rows.append([])
        rows[-1].append(part)
    return rows


def _without_title(row: list[_Part]) -> list[_Part]:
    """A title in the first column is drawn just before the row below it, as if it began that row's first cell."""
    first = [part for part in row if part.column == row[0].column]
    others = row[len(first) :]
    if not others:
        return row
    rest = box_around(part.box for part in others)
    for start, part in enumerate(first):
        is_centred = abs(part.box.around(first[-1].box).y - rest.y) < 0.4 * part.box.height
        if is_centred:
            return row[start:]
    return [part for part in first if part.box.y < rest.top] + others
