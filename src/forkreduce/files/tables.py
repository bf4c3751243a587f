"""A sheet's rows as paragraphs, and CSV files as sheets."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile, islice

from ..types.errors import ForkReduceError
from .content import Content, Paragraph
from .damage import refusing_damage
from .markup import table_text
from .text import decode_text

# A tie goes to the earlier, since commas also stand in prose and in numbers.
_SEPARATORS = "\t;|,"
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[^\w\r\n]*[\r\n]+', re.IGNORECASE)
_SAMPLE_ROWS = 200
_END = "\ue000"


@refusing_damage("a CSV file")
def read_csv(data: bytes) -> Content:
    text = decode_text(data)
    if declared := _DECLARED_SEPARATOR.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(text, candidate))
    # A quotation mark that is left open swallows every row after it, and so this one too.
    *rows, last = _rows(f"{text}\n{_END}", separator)
    if last != [_END]:
        raise ForkReduceError(f"Row {len(rows) + 1} opens a quotation mark that is never closed.", code="damaged_file")
    return Content(sheet_paragraphs([[" ".join(cell.split()) for cell in row] for row in rows]))


def sheet_paragraphs(rows: list[list[str]]) -> list[Paragraph]:
    """Titles above the header are paragraphs of their own. Columns that are empty throughout are dropped."""
    rows = [row for row in rows if any(row)]
    if not rows:
        return []
    used = {index for row in rows for index, cell in enumerate(row) if cell}
    rows = [[cell for index, cell in enumerate(row) if index in used] for row in rows]
    filled = [sum(map(bool, row)) for row in rows[:_SAMPLE_ROWS]]
    enough = max(filled) // 2 + 1
    start = next(index for index, count in enumerate(filled) if count >= enough)
    titles = [Paragraph(_title(row)) for row in rows[:start]]
    return [*titles, Paragraph(table_text(rows[start:]), table_header=table_text([rows[start]]))]


def _title(row: list[str]) -> str:
    """Empty cells after a title say nothing. Those before it keep it over its column."""
    last = max(index for index, cell in enumerate(row) if cell)
    return table_text([row[: last + 1]])


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def _fit(text: str, separator: str) -> int:
    """How many of the first rows this separator cuts into one and the same number of cells."""
    rows = islice(_rows(text[:100_000], separator), _SAMPLE_ROWS)
    widths = [len(row) for row in rows if row]
    counts = Counter(width for width in widths if width > 1)
    # Titles stand above a table. Whole lines among the cut ones mean a single column, whose marks are punctuation.
    body = list(dropwhile(lambda width: width == 1, widths))
    if widths[:1] == [1] and body.count(1) * 3 >= len(body):
        return 0
    return max(counts.values(), default=0)
