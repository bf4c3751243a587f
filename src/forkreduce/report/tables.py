"""The answers as CSV and XLSX, written so that Excel shows them as they are."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.styles.cell_style import StyleArray
from openpyxl.utils import get_column_letter
from openpyxl.utils.indexed_list import IndexedList

from ..results.items import Item
from ..results.parts import text_of
from ..results.records import answer_records, evidence_columns, list_records
from ..types.text import clean_text
from .grid_sheet import Look, Styled, grid_columns, grid_rows
from .overview import Overview

# Excel's limit is 32,767. This many characters stay under it even if each is astral or has to be escaped.
_CELL_CHARACTERS = 16_000
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]")
_EXCEL_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")

_EVIDENCE = {"quotes": 70, "pages": 9, "unverified_quotes": 24, "note": 36, "model": 28, "sentences": 90, "places": 30}
_ANSWERS = {
    "document": 26,
    "id": 18,
    "question": 44,
    "status": 16,
    "answer": 44,
    "detail": 32,
    **_EVIDENCE,
    "section": 24,
    "mark": 16,
    "reviewer_answer": 32,
    "reviewer_note": 36,
    "reviewer_cites": 50,
    "reviewer": 16,
    "marked_at": 26,
}
_FINDINGS = {"document": 26, "finding": 28, "status": 16, "text": 60, "answers": 22, **_EVIDENCE}
_NOTICES = {"document": 26, "issue": 34, "cause": 70, "ids": 34}
_LIST = {
    "document": 26,
    "number": 9,
    "item": 60,
    "quote": 70,
    "page": 9,
    "file": 26,
    "status": 16,
    "note": 36,
    "unverified_quote": 24,
    "section": 24,
}

_WRAPPED = Alignment(wrap_text=True, horizontal="left", vertical="top")
_LOOKS: dict[Look, dict[str, object]] = {
    "plain": {},
    "number": {"number_format": "#,##0"},
    "attention": {"fill": PatternFill("solid", fgColor="FFE8B3")},
    "reviewer": {"fill": PatternFill("solid", fgColor="DCE9FA"), "font": Font("Calibri", 11, italic=True)},
    "absent": {"font": Font("Calibri", 11, color="666666")},
    "link": {"font": Font("Calibri", 11, color="0B57A4")},
    "heading": {"fill": PatternFill("solid", fgColor="1F3550"), "font": Font("Calibri", 11, bold=True, color="FFFFFF")},
}
# Excel takes a sheet for damaged if it passes either.
_MOST_LINKS = 65_000
_LONGEST_LINK = 2000

_SHEET_NAME_LENGTH = 31
_NOT_IN_SHEET_NAMES = re.compile(r"[][:*?/\\'\x00-\x1f\ud800-\udfff\ufffe-\U0010ffff]|_(?=x[0-9A-Fa-f]{4}_)")
_TAKEN_SHEET_NAMES = ("grid", "answers", "summary", "needs attention", "history")
"""Our own sheets, and one that Excel reserves."""

Row = Sequence[object]


def write_csv(overview: Overview, path: Path) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_ANSWERS)
        writer.writerows(map(_csv_cell, row) for row in _fitted(_answer_rows(overview)))


def write_xlsx(overview: Overview, path: Path) -> None:
    book = Workbook(write_only=True)
    _wrap_by_default(book)
    grid = list(grid_rows(overview))
    _add_sheet(book, "Grid", grid_columns(overview, grid), grid, frozen="B2")
    _add_sheet(book, "Answers", _ANSWERS.items(), _linked_rows(overview))
    if any(review.findings for review in (overview.merge, *overview.reviews)):
        _add_sheet(book, "Summary", _FINDINGS.items(), _finding_rows(overview))
    if not overview.is_complete:
        _add_sheet(book, "Needs attention", _NOTICES.items(), _notice_rows(overview))
    taken = set(_TAKEN_SHEET_NAMES)
    for query_id, records in list_records(overview.reviews).items():
        title = _sheet_name(query_id, taken)
        taken.add(title.casefold())
        _add_sheet(book, title, _LIST.items(), ([record[column] for column in _LIST] for record in records))
    book.save(path)


def _wrap_by_default(book: Any) -> None:
    """Then most cells need no style of their own, which is slow to write. openpyxl has no public way to do this."""
    default: Any = StyleArray()
    default.alignmentId = book._alignments.add(_WRAPPED)
    book._cell_styles = IndexedList([default])


def _sheet_name(query_id: str, taken: set[str]) -> str:
    """The id, as far as Excel allows it. Excel tells no names apart by their letter case."""
    wanted = " ".join(_NOT_IN_SHEET_NAMES.sub(" ", query_id).split()) or "List"
    name, number = wanted[:_SHEET_NAME_LENGTH], 1
    while name.casefold() in taken:
        number += 1
        ending = f" ({number})"
        name = wanted[: _SHEET_NAME_LENGTH - len(ending)] + ending
    return name


def _answer_rows(overview: Overview) -> Iterator[Row]:
    for record in answer_records(overview.reviews, overview.model_name):
        yield [record[column] for column in _ANSWERS]


def _linked_rows(overview: Overview) -> Iterator[Row]:
    """The answers' rows, in which the quotes lead to the original file and a doubtful status is coloured."""
    records = answer_records(overview.reviews, overview.model_name)
    for review in overview.reviews:
        items = review.answers or review.unanswered(overview.questions)
        for item, record in zip(items, records, strict=False):
            quotes = item.verified_quotes
            if quotes and (link := review.link_of(quotes[0])):
                record["quotes"] = Styled(record["quotes"], "link", link)
            if item.needs_attention:
                record["status"] = Styled(record["status"], "attention")
            yield [record[column] for column in _ANSWERS]


def _finding_rows(overview: Overview) -> Iterator[Row]:
    for review in (overview.merge, *overview.reviews):
        for item in review.findings:
            evidence = evidence_columns(item, review, overview.model_name)
            yield review.name, item.title, item.status, item.text(), _ids(item.sources), *evidence.values()


def _notice_rows(overview: Overview) -> Iterator[Row]:
    for review in (overview.merge, *overview.reviews):
        yield from (
            (review.name, notice.title, f"{notice.text} {notice.technical}".strip(), _ids(notice.items))
            for notice in review.notices
        )


def _ids(items: Iterable[Item]) -> str:
    return ", ".join(item.id or item.title for item in items)


def _fitted(rows: Iterable[Row]) -> Iterator[Row]:
    """Text too long for a cell goes on in the rows below, which repeat the first two columns."""
    for row in rows:
        first, *rest = zip_longest(*map(_pieces, row), fillvalue="")
        yield first
        for more in rest:
            yield [more[0] or first[0], more[1] or f"{first[1]} (continued)", *more[2:]]


def _pieces(value: object) -> list[object]:
    if not isinstance(value, str):
        return [value]
    text = clean_text(str(value)).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
    return [text[start : start + _CELL_CHARACTERS] for start in range(0, len(text) or 1, _CELL_CHARACTERS)]


def _csv_cell(value: object) -> str:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else text_of(value)


def _add_sheet(
    book: Workbook, title: str, columns: Iterable[tuple[str, int]], rows: Iterable[Row], *, frozen: str = "C2"
) -> None:
    sheet = book.create_sheet(title)
    sheet.freeze_panes = frozen
    sheet.print_title_rows = "1:1"
    headings, widths = zip(*columns, strict=True)
    for number, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    cells = _Cells(sheet)
    sheet.append([cells.cell(_pieces(heading)[0], "heading") for heading in headings])
    count = 1
    for row in rows:
        styled = [value if isinstance(value, Styled) else Styled(value) for value in row]
        for line in _fitted([[each.value for each in styled]]):
            sheet.append([cells.cell(value, each.look, each.link) for value, each in zip(line, styled, strict=True)])
            count += 1
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(widths))}{count}"
    sheet.close()  # Until then it holds a file open.


class _Cells:
    """Makes the cells of one sheet. Setting a style is slow, so each look is set once and then copied."""

    def __init__(self, sheet: Any) -> None:
        self._sheet = sheet
        self._links = 0
        self._styles = {}
        for look, attributes in _LOOKS.items():
            sample: Any = WriteOnlyCell(sheet)
            for name, value in {"alignment": _WRAPPED, **attributes}.items():
                setattr(sample, name, value)
            self._styles[look] = sample._style

    def cell(self, value: Any, look: Look, link: str = "") -> Cell | str | None:
        if value == "":
            return None
        is_text = isinstance(value, str)
        if is_text:
            value = _EXCEL_ESCAPE.sub("_x005F_", value)
            if look == "plain" and not link and value[0] not in "=#":
                return str(value)
        cell = Cell(self._sheet, row=1, column=1, value=value, style_array=self._styles[look])
        if is_text:
            cell.data_type = "s"  # Otherwise "=1+1" is a formula and "#N/A" an error.
        if link and self._links < _MOST_LINKS and len(link) <= _LONGEST_LINK:
            cell.hyperlink = link
            self._links += 1
        return cell
