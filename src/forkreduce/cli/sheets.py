"""Finding a checklist's rows in a CSV file or a workbook."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple
from zipfile import ZipFile

import openpyxl
from openpyxl.styles.numbers import STRIP_RE

from .. import ForkReduceError
from ..files.limits import MB, check_size

_MAX_UNPACKED_BYTES = 50 * MB
_SEPARATORS = ",;\t|"
_COLUMNS = {
    "question": ("question", "questions", "questiontext", "prompt", "query"),
    "id": ("id", "questionid", "key", "ref", "reference", "no", "#"),
    "type": ("type", "answertype"),
    "choices": ("choices", "options"),
}
_ZEROS = re.compile(r"[^0.]*(?P<whole>0*)\.?(?P<fraction>0*)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d 00:00:00")

Row = Sequence[str]


class Entry(NamedTuple):
    """One question as it was written."""

    place: str
    fields: dict[str, str]
    choices: tuple[str, ...] = ()


def word(text: str) -> str:
    return re.sub(r"[^\w#]|_", "", text.casefold())


def column_named(heading: str) -> str | None:
    spelled = word(heading)
    return next((name for name, spellings in _COLUMNS.items() if spelled in spellings), None)


def is_table(text: str) -> bool:
    """A spreadsheet saved as text has a header of several columns."""
    return len(_columns(_header(text, _separator(text)))) > 1


def entries_in_csv(text: str) -> list[Entry]:
    # With one column there is nothing to separate, and a comma belongs to its question.
    separator = _separator(text)
    rows = _csv_rows(text, separator)
    header = _header_index(rows)
    is_list = any(len(row) == 1 and row[0].strip() for row in rows) if header is None else len(rows[header]) == 1
    if is_list and not is_table(text) and (header is not None or all(len(row) < 2 or _is_prose(row) for row in rows)):
        rows = [[separator.join(row)] for row in _csv_rows(text, separator, keep_spaces=True)]
    return list(_entries(rows))


def _is_prose(row: Row) -> bool:
    return " " in row[0].strip()


def _separator(text: str) -> str:
    """The one under which a header appears or, with no header, a semicolon or tab that every line has."""
    lines = [line for line in text.splitlines() if line.strip()]
    in_every_line = [mark for mark in ";\t" if len(lines) > 1 and all(mark in line.strip() for line in lines)]

    def fit(separator: str) -> tuple[int, int, bool]:
        header = _header(text, separator)
        return len(_columns(header)), len(header), separator in in_every_line

    return max(_SEPARATORS, key=fit)


def _header(text: str, separator: str) -> Row:
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        return next(filter(_is_header, rows), [])
    return []


def _csv_rows(text: str, separator: str, *, keep_spaces: bool = False) -> list[Row]:
    lines = io.StringIO(re.sub(r'(?m)"[ \xa0]+(?=\r?$)', '"', text), newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=not keep_spaces, strict=True)
    rows: list[Row] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        raise ForkReduceError(f"Row {len(rows) + 1} has a misplaced quotation mark ({error}).") from error
    return rows


def entries_in_workbook(data: bytes) -> list[Entry]:
    sheets = {name: rows for name, rows in _sheets(data).items() if any(map(any, rows))}
    headed = [name for name, rows in sheets.items() if _header_index(rows) is not None]
    if len(names := headed or list(sheets)) > 1:
        raise ForkReduceError(
            f"The sheets {names[0]!r} and {names[1]!r} could both be the checklist. "
            'Give only one of them a "question" column, or hide the others.'
        )
    if other := next((name for name, rows in sheets.items() if name not in names and any(map(_asks, rows))), None):
        raise ForkReduceError(f"The sheet {other!r} also has questions. Move them to {names[0]!r}, or hide the sheet.")
    entries = list(_entries(sheets[names[0]])) if names else []
    if dated := next((entry for entry in entries if any(map(_DATE.fullmatch, entry.fields.values()))), None):
        raise ForkReduceError(f"{dated.place} has a cell that Excel made a date. Format it as text, and type it again.")
    return entries


def _asks(row: Row) -> bool:
    return any(cell.rstrip().endswith(("?", "？")) for cell in row)


def _sheets(data: bytes) -> dict[str, list[Row]]:
    try:
        check_size(sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()), _MAX_UNPACKED_BYTES, "It")
        values, formulas = _cells(data, computed=True), _cells(data, computed=False)
    except ForkReduceError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file.
        raise ForkReduceError("It is damaged, has a password, or is not an .xlsx workbook.") from error
    for name in values:
        for number, (row, written) in enumerate(zip(values[name], formulas[name], strict=True), 1):
            if any(written) and not any(row):
                raise ForkReduceError(f"Row {number} of {name!r} has a formula with no value. Save it in Excel first.")
    return values


def _cells(data: bytes, *, computed: bool) -> dict[str, list[Row]]:
    with (
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=computed)) as book,
    ):
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
        return {sheet.title: [list(map(_cell_text, row)) for row in sheet.rows] for sheet in visible}


def _cell_text(cell: Any) -> str:
    """A number keeps the zeros that its format shows, since the ids 1.1 and 1.10 differ."""
    if type(cell.value) not in (int, float):
        return "" if cell.value is None else str(cell.value)
    whole, _, fraction = f"{cell.value:.15g}".partition(".")  # Excel shows 15 digits.
    if zeros := _ZEROS.match(STRIP_RE.sub("", cell.number_format)):
        whole, fraction = whole.zfill(len(zeros["whole"])), fraction.ljust(len(zeros["fraction"]), "0")
    return f"{whole}.{fraction}".removesuffix(".")


def _columns(row: Row) -> dict[str, int]:
    """Where two headings mean the same, such as "No." and "ID", the plainer one wins."""
    named = [(name, index) for index, cell in enumerate(row) if (name := column_named(cell))]
    return dict(sorted(named, key=lambda pair: (word(row[pair[1]]) == pair[0], -pair[1])))


def _is_header(row: Row) -> bool:
    return "question" in _columns(row)


def _header_index(rows: Sequence[Row]) -> int | None:
    """A title such as "Questions" may stand above the real header."""
    candidates = [index for index, row in enumerate(rows) if _is_header(row)]
    return max(candidates, key=lambda index: len(_columns(rows[index])), default=None)


def _entries(rows: Sequence[Row]) -> Iterator[Entry]:
    at = _header_index(rows)
    start, header = (0, _implied_header(rows)) if at is None else (at + 1, rows[at])
    if sum(word(cell) == "question" for cell in header) > 1:
        raise ForkReduceError('It has two "question" columns.')
    columns = _columns(header)
    _require_one_table(rows, start, columns)
    for number, row in enumerate(rows[start:], start + 1):
        if any(map(str.strip, row[len(header) :])):
            raise ForkReduceError(f"Row {number} has more cells than the header. Put quotation marks round its text.")
        fields = {name: row[index] for name, index in columns.items() if index < len(row)}
        if word("".join(fields.values())) and column_named(fields.get("question", "")) != "question":
            yield Entry(f"Row {number}", fields)


def _require_one_table(rows: Sequence[Row], start: int, columns: dict[str, int]) -> None:
    """What stands above the header is taken for a title, so it must not be more questions."""
    is_under_a_header = False
    for number, row in enumerate(rows, 1):
        if number < start and any(map(str.strip, row)) and (_asks(row) or (is_under_a_header and not _is_header(row))):
            raise ForkReduceError(f"Row {number} may be a question, but stands above the header in row {start}.")
        if number > start and len(_columns(row)) > 1 and _is_header(row) and _columns(row) != columns:
            raise ForkReduceError(f"Row {number} is a second header, with other columns. Use one table.")
        is_under_a_header |= _is_header(row)


def _implied_header(rows: Sequence[Row]) -> Row:
    used = {index for row in rows for index, cell in enumerate(row) if cell.strip()}
    if len(used) > 1:
        raise ForkReduceError('It has several columns, and none is headed "question". Add a header row.')
    return [*[""] * max(used, default=0), "question"]
