"""Word and HTML tables as text: nested tables, figures that are split over cells, and the header."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from .content import Paragraph
from .markup import table_text

_LONG_TABLE = 2000  # Up to this length a table fits in one block, and needs no header repeated.
_MOST_HEADER_ROWS = 5
_LONGEST_LABEL = 80
_BEFORE_A_FIGURE = re.compile(r"\(?(?:[A-Z]{0,2}\$|[€£¥])\s?\(?|\(")
_AFTER_A_FIGURE = re.compile(r"\)\s?%?|%\s?\)?")
_FIGURE = re.compile(r"[($€£¥\s]*(?:[-−–+]?\.?\d[\d.,\s]*|[-–—]+)[)%\s]*")
_YEAR = re.compile(r"(?:19|20)\d\d")


@dataclass(frozen=True, slots=True)
class Table(Paragraph):
    """A paragraph that holds a table's rows."""


@dataclass
class Row:
    """One row of a table, built cell by cell."""

    cells: list[str]
    below: list[Paragraph]
    """The tables in its cells, and what follows them there. Inside the row they would shift its columns."""
    is_header: bool = False

    def add(self, paragraphs: Sequence[Paragraph], width: int) -> None:
        """Add a cell that holds these paragraphs, and spans `width` columns."""
        tables = (index for index, paragraph in enumerate(paragraphs) if isinstance(paragraph, Table))
        end = next(tables, len(paragraphs))
        self.cells.append(" ".join(paragraph.text for paragraph in paragraphs[:end] if paragraph.text))
        self.cells += [""] * (width - 1)
        self.below += paragraphs[end:]


def table_paragraphs(rows: Sequence[Row]) -> list[Paragraph]:
    """The table, broken after each row that holds another."""
    rows = [row for row in rows if row.below or any(row.cells)]
    _join_split_figures(rows)
    header = table_text(row.cells for row in _marked_header(rows) or _implied_header(rows))
    paragraphs: list[Paragraph] = []
    waiting: list[list[str]] = []
    for row in rows:
        waiting.append(row.cells)
        if row.below or row is rows[-1]:
            text = table_text(waiting)
            paragraphs.append(Table(text, table_header=header if len(text) > _LONG_TABLE else ""))
            paragraphs += row.below
            waiting = []
    return paragraphs or [Table("")]


def _join_split_figures(rows: Sequence[Row]) -> None:
    """Accounts give `$`, `)` and `%` columns of their own. Joining whole columns keeps the rows lined up."""
    splitting: set[int] = set()
    separating: set[int] = set()
    for row in rows:
        filled = [(column, cell) for column, cell in enumerate(row.cells) if cell]
        for (start, left), (end, right) in pairwise(filled):
            if end - start <= 2 and _is_one_figure(left, right):  # A figure may span two columns.
                splitting.update(range(start + 1, end + 1))
            elif end - start == 1:
                separating.add(end)
    if not splitting:
        return
    joined = splitting - separating
    for row in rows:
        cells: list[str] = []
        for column, cell in enumerate(row.cells):
            if column in joined:
                gap = "" if _is_one_figure(cells[-1], cell) else " "
                cells[-1] = f"{cells[-1]}{gap}{cell}".strip()
            elif column in splitting and cell.startswith(")") and _is_one_figure(cells[-1], cell):
                cells[-1] += cell
                cells.append("")
            else:
                cells.append(cell)
        row.cells = cells


def _is_one_figure(left: str, right: str) -> bool:
    if _BEFORE_A_FIGURE.fullmatch(left):
        return bool(_FIGURE.fullmatch(right))
    return bool(_AFTER_A_FIGURE.fullmatch(right) and _FIGURE.fullmatch(left.lstrip("ACHKNRSUZ")))  # as in US$


def _marked_header(rows: Sequence[Row]) -> Sequence[Row]:
    """The top rows that the file marks as the header, with any title above them."""
    count = 0
    for number, row in enumerate(rows[:_MOST_HEADER_ROWS], 1):
        if row.is_header:
            count = number
        elif _filled(row) > 1:
            break
    return rows[:count]


def _implied_header(rows: Sequence[Row]) -> Sequence[Row]:
    """The top rows that hold only labels, down to the one that names the first column."""
    count = 0
    for number, row in enumerate(rows[:_MOST_HEADER_ROWS], 1):
        if not all(map(_is_label, row.cells)):
            break
        if _filled(row) > 1 or not any(row.cells[:1]):
            count = number
        if _filled(row) > 1 and row.cells[0]:
            break
    return rows[:count]


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_label(cell: str) -> bool:
    is_figure = _FIGURE.fullmatch(cell) and not _YEAR.fullmatch(cell)
    return len(cell) <= _LONGEST_LABEL and not is_figure and not cell.endswith(":")
