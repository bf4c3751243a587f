"""The rows and cells of a table, however it was found."""

from __future__ import annotations

import re
from itertools import pairwise

from ..markup import table_text
from .bidi import runs_backwards
from .geometry import Box, Line, Table, box_around, level_rows

Cells = list[list[Line]]
"""One row: the pieces of text in each column."""

_FIGURE = re.compile(
    r"(?:[A-Z]{3} |[A-Z]{0,2}[$€£¥] ?)?[-–−+(]?[$€£¥]?\d[\d.,'/ -]*(?:[%)€kKmM]| [A-Z]{3}| ?\(\w\))*"
    r"|[$€£¥]? ?\[ ?\*+ ?\]%?|[-–—]"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_MOST_HEADER_ROWS = 4


def cell_text(cell: list[Line]) -> str:
    if len(cell) == 1:
        return cell[0].text
    if not any(piece.upright for piece in cell):
        return " ".join(piece.text for piece in cell)
    rows = level_rows(cell)
    if runs_backwards("".join(piece.text for piece in cell)):
        rows = [row[::-1] for row in rows]
    text = "\n".join(" ".join(piece.text for piece in row) for row in rows)
    return re.sub(r"(?<=\w-)\n", "", text).replace("\n", " ")


def is_figure(cell: list[Line]) -> bool:
    return bool(cell and _FIGURE.fullmatch(cell_text(cell)))


def has_figures(row: list[str]) -> bool:
    """Whether it holds values. A year more often heads a column."""
    return any(_FIGURE.fullmatch(text) and not _YEAR.fullmatch(text) for text in row)


def table_line(rows: list[Cells]) -> Line:
    pieces = [piece for row in rows for cell in row for piece in cell]
    texts = [[cell_text(cell) for cell in row] for row in rows]
    if runs_backwards(table_text(texts)):
        texts = [row[::-1] for row in texts]
    starts_bold = all(piece.bold for cell in rows[0] for piece in cell)
    return Line(
        table_text(texts),
        box_around(piece.box for piece in pieces),
        pieces[-1].size,
        is_ocr=any(piece.is_ocr for piece in pieces),
        table=Table(texts, _header_rows(texts), starts_bold),
    )


def _header_rows(rows: list[list[str]]) -> int:
    if has_figures(rows[0]):
        return 0
    # A heading over several columns leaves cells empty, and has the columns' own headings below it.
    count = 1
    while count < min(_MOST_HEADER_ROWS, len(rows) - 1) and not all(rows[count - 1][1:]):
        if has_figures(rows[count]):
            break
        count += 1
    return count


def with_wrapped_lines_joined(levels: list[Cells]) -> list[Cells]:
    """Make rows of the lines of a table that has no rules between its rows."""
    bands = [levels[:1]]
    for level, following in pairwise(levels):
        size = max(piece.size for cell in following for piece in cell)
        if _box(level).bottom - _box(following).top > 0.3 * size:
            bands.append([])
        bands[-1].append(following)
    rows: list[Cells] = []
    for band in bands:
        if len(bands) > 2 and _is_one_row(band):
            rows.append(stacked(band))
            continue
        rows.append(band[0])
        for level in band[1:]:
            if _continues(rows[-1], level):
                rows[-1] = stacked([rows[-1], level])
            else:
                rows.append(level)
    return rows


def _box(level: Cells) -> Box:
    return box_around(piece.box for cell in level for piece in cell)


def stacked(levels: list[Cells]) -> Cells:
    return [[piece for cell in column for piece in cell] for column in zip(*levels, strict=True)]


def _is_one_row(band: list[Cells]) -> bool:
    """Whether lines with white space around them are the wrapped cells of one row."""
    columns = [[cell for cell in column if cell] for column in zip(*band, strict=True)]
    if any(len(column) > 1 and any(map(is_figure, column)) for column in columns):
        return False
    return len(columns[0]) <= 1 or sum(sum(map(bool, level)) > 1 for level in band) == 1


def _continues(row: Cells, level: Cells) -> bool:
    if any(above and cell and (is_figure(above) or is_figure(cell)) for above, cell in zip(row, level, strict=True)):
        return False
    if not level[0]:
        return not any(map(is_figure, level))
    is_wrapped = level[0][0].text[0].islower() and bool(row[0]) and not row[0][0].text[0].islower()
    is_header = not row[0] and not any(map(is_figure, row + level))
    return is_wrapped or is_header
