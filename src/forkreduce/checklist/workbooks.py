"""Finding a checklist in an Excel workbook."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple
from zipfile import ZipFile

import openpyxl
from openpyxl.styles.numbers import STRIP_RE
from openpyxl.utils import range_boundaries

from ..files.limits import MB, check_size
from ..types.errors import ForkReduceError
from .sheets import Entry, Merge, Row, asks, entries_in_rows, header_index

_MAX_UNPACKED_BYTES = 50 * MB
_ZEROS = re.compile(r"[^0.]*(?P<whole>0*)\.?(?P<fraction>0*)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d 00:00:00")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


class _Sheet(NamedTuple):
    rows: list[Row]
    merges: list[Merge]
    bold: set[int]


def entries_in_workbook(data: bytes) -> list[Entry]:
    book = visible_sheets(data, cell_text)
    sheets = {name: sheet.rows for name, sheet in book.items() if any(map(any, sheet.rows))}
    headed = [name for name, rows in sheets.items() if header_index(rows) is not None]
    if len(names := headed or list(sheets)) > 1:
        raise ForkReduceError(
            f"The sheets {names[0]!r} and {names[1]!r} could both be the checklist. "
            'Give only one of them a "question" column, or hide the others.'
        )
    if other := next((name for name, rows in sheets.items() if name not in names and any(map(asks, rows))), None):
        raise ForkReduceError(f"The sheet {other!r} also has questions. Move them to {names[0]!r}, or hide the sheet.")
    entries = list(entries_in_rows(*book[names[0]])) if names else []
    if dated := next((entry for entry in entries if any(map(_DATE.fullmatch, entry.fields.values()))), None):
        raise ForkReduceError(f"{dated.place} has a cell that Excel made a date. Format it as text, and type it again.")
    return entries


def visible_sheets(data: bytes, text_of: Callable[[Any], str]) -> dict[str, _Sheet]:
    try:
        check_size(sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()), _MAX_UNPACKED_BYTES, "It")
        values, formulas = _cells(data, text_of, computed=True), _cells(data, text_of, computed=False)
    except ForkReduceError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file.
        raise ForkReduceError("It is damaged, has a password, or is not an .xlsx workbook.") from error
    for name in values:
        for number, (row, written) in enumerate(zip(values[name].rows, formulas[name].rows, strict=True), 1):
            if any(written) and not any(row):
                raise ForkReduceError(f"Row {number} of {name!r} has a formula with no value. Save it in Excel first.")
    return values


def _cells(data: bytes, text_of: Callable[[Any], str], *, computed: bool) -> dict[str, _Sheet]:
    with (
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=computed)) as book,
    ):
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
        return {sheet.title: _sheet(sheet, text_of) for sheet in visible}


def _sheet(source: Any, text_of: Callable[[Any], str]) -> _Sheet:
    sheet = _Sheet([], [], set())
    for number, row in enumerate(source.rows, 1):
        sheet.rows.append(list(map(text_of, row)))
        if all(cell.font.b for cell in row if cell.value is not None):
            sheet.bold.add(number)
    # In its read-only mode openpyxl gives no merged cells. In the other, it makes an object for each cell they cover.
    with source._get_source() as xml:
        for cells in _MERGED.findall(xml.read()):
            left, top, right, bottom = (bound or 1 for bound in range_boundaries(cells.decode()))
            if left <= right and top <= bottom:
                sheet.merges.append(Merge(range(top, bottom + 1), range(left - 1, right)))
    return sheet


def cell_text(cell: Any) -> str:
    """A number keeps the zeros that its format shows, since the ids 1.1 and 1.10 differ."""
    if type(cell.value) not in (int, float):
        return "" if cell.value is None else str(cell.value)
    whole, _, fraction = f"{cell.value:.15g}".partition(".")  # Excel shows 15 digits.
    if zeros := _ZEROS.match(STRIP_RE.sub("", cell.number_format)):
        whole, fraction = whole.zfill(len(zeros["whole"])), fraction.ljust(len(zeros["fraction"]), "0")
    return f"{whole}.{fraction}".removesuffix(".")
