"""Finding a checklist's rows in a table, and reading a CSV file as one."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from ..types.errors import ForkReduceError
from .headings import heading_in, is_asking

SEPARATORS = ",;\t|"
_COLUMNS = {
    "question": ("question", "questions", "questiontext", "prompt", "query"),
    "id": ("id", "questionid", "key", "ref", "reference", "no", "#"),
    "type": ("type", "answertype"),
    "choices": ("choices", "options"),
    "section": ("section",),
    "guidance": ("guidance", "guidancenote", "guidancenotes"),
    "only_if": ("onlyif", "askif", "askonlyif", "onlyaskif"),
}


Row = Sequence[str]


class Entry(NamedTuple):
    """One question as it was written."""

    place: str
    fields: dict[str, str]
    choices: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    """The columns or keys beside it that are not read."""


class Merge(NamedTuple):
    """A merged cell. Rows are counted from 1 and columns from 0."""

    rows: range
    columns: range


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
    rows = csv_rows(text, separator)
    header = header_index(rows)
    is_list = any(len(row) == 1 and row[0].strip() for row in rows) if header is None else len(rows[header]) == 1
    if is_list and not is_table(text) and (header is not None or all(len(row) < 2 or _is_prose(row) for row in rows)):
        rows = [[separator.join(row)] for row in csv_rows(text, separator, keep_spaces=True)]
    return list(entries_in_rows(rows))


def _is_prose(row: Row) -> bool:
    return " " in row[0].strip()


def _separator(text: str) -> str:
    """The one under which a header appears or, with no header, a semicolon or tab that every line has."""
    lines = [line for line in text.splitlines() if line.strip()]
    in_every_line = [mark for mark in ";\t" if len(lines) > 1 and all(mark in line.strip() for line in lines)]

    def fit(separator: str) -> tuple[int, int, bool]:
        header = _header(text, separator)
        return len(_columns(header)), len(header), separator in in_every_line

    return max(SEPARATORS, key=fit)


def _header(text: str, separator: str) -> Row:
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        return next(filter(_is_header, rows), [])
    return []


def csv_rows(text: str, separator: str, *, keep_spaces: bool = False) -> list[Row]:
    lines = io.StringIO(re.sub(r'(?m)"[ \xa0]+(?=\r?$)', '"', text), newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=not keep_spaces, strict=True)
    rows: list[Row] = []
    try:
        rows.extend(reader)
    except csv.Error as error:
        raise ForkReduceError(f"Row {len(rows) + 1} has a misplaced quotation mark ({error}).") from error
    return rows


def asks(row: Row) -> bool:
    return any(cell.rstrip().endswith(("?", "？")) for cell in row)


def _columns(row: Row) -> dict[str, int]:
    """Where two headings mean the same, such as "No." and "ID", the plainer one wins."""
    named = [(name, index) for index, cell in enumerate(row) if (name := column_named(cell))]
    return dict(sorted(named, key=lambda pair: (word(row[pair[1]]) == pair[0], -pair[1])))


def _is_header(row: Row) -> bool:
    return "question" in _columns(row)


def header_index(rows: Sequence[Row]) -> int | None:
    """A title such as "Questions" may stand above the real header."""
    candidates = [index for index, row in enumerate(rows) if _is_header(row)]
    return max(candidates, key=lambda index: len(_columns(rows[index])), default=None)


def entries_in_rows(rows: Sequence[Row], merges: Sequence[Merge] = (), bold: Collection[int] = ()) -> Iterator[Entry]:
    """The questions, each with its section. `bold` has the numbers of the rows whose text is all bold."""
    at = header_index(rows)
    start, header = (0, _implied_header(rows)) if at is None else (at + 1, rows[at])
    if sum(word(cell) == "question" for cell in header) > 1:
        raise ForkReduceError('It has two "question" columns.')
    columns = _columns(header)
    _require_one_table(rows, start, columns)
    table: dict[int, dict[str, str]] = {}
    for number, row in enumerate(rows[start:], start + 1):
        if any(map(str.strip, row[len(header) :])):
            raise ForkReduceError(f"Row {number} has more cells than the header. Put quotation marks round its text.")
        fields = {name: row[index].strip() for name, index in columns.items() if index < len(row)}
        if word("".join(fields.values())) and column_named(fields.get("question", "")) != "question":
            table[number] = {name: text for name, text in fields.items() if text}
    across = {merge.rows[0] for merge in merges if columns["question"] in merge.columns and len(merge.columns) > 1}
    _fill_merged_cells(table, merges, columns)
    set_apart = {number for style in (across, bold) for number in _set_apart(table, style)}
    ignored = tuple(_ignored_columns(header, rows[start:], columns))
    section = ""
    for (number, fields), (_, following) in pairwise([*table.items(), (0, {})]):
        if number in across and set(fields) == {"id"} and is_asking(fields["id"]):
            fields = {"question": fields["id"]}
        if heading := heading_in(fields, following, is_set_apart=number in set_apart):
            section = heading
            continue
        section = fields.get("section", section)
        yield Entry(f"Row {number}", {**fields, "section": section}, ignored=ignored)


def _ignored_columns(header: Row, rows: Sequence[Row], columns: dict[str, int]) -> Iterator[str]:
    """Their headings. One without a heading counts if it holds something."""
    filled = {index for row in rows for index, cell in enumerate(row) if word(cell)}
    for index, heading in enumerate(header):
        if index not in columns.values() and (heading.strip() or index in filled):
            yield heading.strip() or f"column {index + 1}"


def _fill_merged_cells(table: dict[int, dict[str, str]], merges: Sequence[Merge], columns: dict[str, int]) -> None:
    """A merged cell holds for all its rows, unless it is a question or an id."""
    for merge in merges:
        for name in ("type", "choices", "guidance", "only_if"):
            text = table.get(merge.rows[0], {}).get(name)
            if text and columns[name] == merge.columns[0]:
                for number in merge.rows[: max(table)]:
                    if "question" in table.get(number, {}):
                        table[number][name] = text


def _set_apart(table: dict[int, dict[str, str]], styled: Collection[int]) -> list[int]:
    """The rows in a style, unless a row that is plainly a question has that style too."""
    numbers = [number for number in table if number in styled]
    plain = [fields for number, fields in table.items() if number not in styled]
    is_for_questions = any("type" in table[number] or asks([table[number].get("question", "")]) for number in numbers)
    if plain and not is_for_questions:
        return numbers
    return [number for number in numbers if "question" not in table[number]]


def _require_one_table(rows: Sequence[Row], start: int, columns: dict[str, int]) -> None:
    """What stands above the header is taken for a title, so it must not be more questions."""
    is_under_a_header = False
    for number, row in enumerate(rows, 1):
        if number < start and any(map(str.strip, row)) and (asks(row) or (is_under_a_header and not _is_header(row))):
            raise ForkReduceError(f"Row {number} may be a question, but stands above the header in row {start}.")
        if number > start and len(_columns(row)) > 1 and _is_header(row) and _columns(row) != columns:
            raise ForkReduceError(f"Row {number} is a second header, with other columns. Use one table.")
        is_under_a_header |= _is_header(row)


def _implied_header(rows: Sequence[Row]) -> Row:
    used = {index for row in rows for index, cell in enumerate(row) if cell.strip()}
    if len(used) > 1:
        raise ForkReduceError('It has several columns, and none is headed "question". Add a header row.')
    return [*[""] * max(used, default=0), "question"]
