"""Reading a table of labels from CSV, XLSX or JSON, or from dicts."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..checklist.reading import parse_json
from ..checklist.sheets import SEPARATORS, Merge, Row, csv_rows, word
from ..checklist.workbooks import cell_text, visible_sheets
from ..files.limits import MB, check_size
from ..files.text import decode_text
from ..results.parts import text_of
from ..types.errors import ForkReduceError

Labels = str | os.PathLike[str] | Iterable[Mapping[str, object]]

_MAX_BYTES = 50 * MB
# The earlier spelling wins, so a table with both "id" and "question" is read by its ids.
_COLUMNS = {
    "document": ("document", "documentname", "documentid", "doc", "docid", "file", "filename", "contract"),
    "id": ("id", "questionid", "qid", "key", "ref", "question"),
    "answer": ("correctanswer", "expectedanswer", "expected", "label", "gold", "truth", "answer", "answers", "value"),
    "passage": ("passage", "passages", "quote", "quotes"),
}
_NO_HEADER = 'It needs the columns "document", "id" and "answer".'
_SLASHED_DATE = re.compile(r"(?<![\d/-])(\d\d?)[/-](\d\d?)[/-](?:\d\d){1,2}\b")
_ESCAPED = re.compile(r"^'(?=\s*[-=+@])")
"""The apostrophe that keeps a spreadsheet from taking text for a formula, as in our own `answers.csv`."""


class TypedNumber(str):
    """The text of a value that its file holds as a number, so that its point is a decimal point."""


@dataclass(frozen=True)
class Label:
    """One row of labels, as it was written."""

    place: str
    document: str
    id: str
    answers: tuple[str, ...]
    """One, or a list's items, or passages."""
    are_passages: bool = False
    has_decimal_commas: bool = False
    """Its file is of the kind that is saved where 1,5 is one and a half."""
    is_day_first: bool | None = None
    """Whether its file's other dates show that 01/03 is in March. None if they do not settle it."""


def read_labels(labels: Labels) -> list[Label]:
    """Raises `ForkReduceError`, naming the file, the place and the cause."""
    name = f"the labels {labels}" if isinstance(labels, str | os.PathLike) else "the labels"
    try:
        rows = list(_in_file(Path(labels).expanduser()) if isinstance(labels, str | os.PathLike) else _in_data(labels))
        if not rows:
            raise ForkReduceError("It holds no labels.")
    except OSError as error:
        raise ForkReduceError(f"Cannot read {name}: {error.strerror}.", code="bad_labels") from error
    except ForkReduceError as error:
        raise ForkReduceError(f"Cannot read {name}: {error}", code="bad_labels") from error
    is_day_first = _is_day_first(rows)
    return [replace(row, is_day_first=is_day_first) for row in rows]


def _is_day_first(labels: Sequence[Label]) -> bool | None:
    pairs = [pair for label in labels if (pair := _SLASHED_DATE.match("".join(label.answers)))]
    orders = {int(pair[1]) > 12 for pair in pairs if (int(pair[1]) > 12) != (int(pair[2]) > 12)}
    return orders.pop() if len(orders) == 1 else None


def _in_file(path: Path) -> Iterable[Label]:
    check_size(path.stat().st_size, _MAX_BYTES, "It")
    suffix, data = path.suffix.lower(), path.read_bytes()
    if suffix in (".xlsx", ".xlsm"):
        return _in_workbook(data)
    if suffix not in (".csv", ".tsv", ".txt", ".json", ".jsonl"):
        raise ForkReduceError("Save it as .csv, .xlsx or .json.")
    text = decode_text(data) if data else ""
    if suffix == ".jsonl":
        return _in_data([parse_json(line) for line in text.split("\n") if line.strip()])
    return _in_data(parse_json(text)) if suffix == ".json" else _in_csv(text)


def _in_csv(text: str) -> Iterable[Label]:
    lines = text.splitlines()
    for separator in SEPARATORS:
        if any(_columns(line.split(separator)) for line in lines):
            labels = _in_rows(csv_rows(text, separator))
            return [replace(label, has_decimal_commas=separator == ";") for label in labels]
    raise ForkReduceError(_NO_HEADER)


def _in_workbook(data: bytes) -> Iterator[Label]:
    sheets = {name: sheet for name, sheet in visible_sheets(data, _cell).items() if any(map(_columns, sheet.rows))}
    if not sheets:
        raise ForkReduceError(_NO_HEADER)
    for name, sheet in sheets.items():
        yield from _in_rows(_unmerged(sheet.rows, sheet.merges), f" of {name!r}" if len(sheets) > 1 else "")


def _cell(cell: Any) -> str:
    if type(cell.value) not in (int, float):
        return cell_text(cell)
    return TypedNumber(f"{cell.value * 100:.15g}%" if cell.number_format.endswith("%") else cell_text(cell))


def _unmerged(rows: Sequence[Row], merges: Sequence[Merge]) -> list[Row]:
    """A cell that is merged downwards holds for all its rows."""
    filled = [dict(enumerate(row)) for row in rows]
    for merge in merges:
        covered = filled[merge.rows[0] - 1 : merge.rows[-1]]
        for row in covered[1:]:
            row[merge.columns[0]] = covered[0].get(merge.columns[0], "")
    return [[row.get(index, "") for index in range(max(row, default=-1) + 1)] for row in filled]


def _columns(headings: Sequence[str]) -> dict[str, int]:
    """Where each column stands. It is empty unless these are the headings of a table of labels."""
    words = [word(heading) for heading in headings]
    columns = {}
    for name, spellings in _COLUMNS.items():
        if spelling := next((spelling for spelling in spellings if spelling in words), None):
            columns[name] = words.index(spelling)
    return columns if {"document", "id"} <= columns.keys() and columns.keys() & {"answer", "passage"} else {}


def _in_rows(rows: Sequence[Row], sheet: str = "") -> Iterator[Label]:
    """What stands above the first header is a title."""
    header: Row = ()
    columns: dict[str, int] = {}
    for number, row in enumerate(rows, 1):
        place = f"Row {number}{sheet}"
        if found := _columns(row):
            header, columns = row, found
            _require_distinct(header, columns, place)
        elif columns and word("".join(row)):
            if any(map(str.strip, row[len(header) :])):
                raise ForkReduceError(f"{place} has more cells than the header. Put quotation marks round its text.")
            yield _label(place, {name: row[index] if index < len(row) else "" for name, index in columns.items()})


def _require_distinct(headings: Row, columns: Mapping[str, int], place: str) -> None:
    words = [word(heading) for heading in headings]
    for index in columns.values():
        if words.count(words[index]) > 1:
            raise ForkReduceError(f"{place} has two columns headed {headings[index]!r}.")


def _in_data(data: object) -> Iterator[Label]:
    if isinstance(data, Mapping):
        lists = [value for value in data.values() if isinstance(value, list)]
        if len(lists) != 1:
            yield from _by_document(data)
            return
        data = lists[0]
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise ForkReduceError('It must be a list of objects with "document", "id" and "answer".')
    for number, row in enumerate(data, 1):
        keys = list(map(str, row)) if isinstance(row, Mapping) else []
        if not (columns := _columns(keys)):
            raise ForkReduceError(f'Item {number} needs "document", "id" and "answer".')
        _require_distinct(keys, columns, f"Item {number}")
        values = list(row.values())
        yield _label(f"Item {number}", {name: values[index] for name, index in columns.items()})


def _by_document(data: Mapping[object, object]) -> Iterator[Label]:
    for document, answers in data.items():
        if not isinstance(answers, Mapping):
            raise ForkReduceError(f"{document!r} must hold an object, with an answer for each question's id.")
        for name, answer in answers.items():
            yield _label(f"The entry {document!r}, {name!r}", {"document": document, "id": name, "answer": answer})


def _label(place: str, fields: Mapping[str, object]) -> Label:
    given = fields.get("answer", fields.get("passage"))
    values = given if isinstance(given, list | tuple) else [given]
    if any(isinstance(value, Mapping | list) for value in values):
        raise ForkReduceError(f"{place} has the answer {json.dumps(given, default=str):.60}, which is no plain value.")
    document, name, answers = _text(fields["document"]), _text(fields["id"]), tuple(map(_text, values))
    if any(answers) and not (document and name):
        raise ForkReduceError(f"{place} has an answer, but no {'id' if document else 'document'}.")
    return Label(place, document, name, answers, are_passages="answer" not in fields)


def _text(value: object) -> str:
    if isinstance(value, TypedNumber):
        return value
    return TypedNumber(text_of(value)) if isinstance(value, float) else _ESCAPED.sub("", text_of(value).strip())
