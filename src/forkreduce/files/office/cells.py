"""Changes to a copy of a workbook's cells, for the sake of what anydoc cannot do with the original.

anydoc does not say which cells are struck out. So a second copy gets other values in those cells, and the cells that
read differently in the two are the ones.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from struct import pack, unpack_from
from xml.etree.ElementTree import Element, SubElement

from openpyxl.utils import column_index_from_string, get_column_letter

from ..markup import integer

_PLACE = re.compile(r"([A-Z]{1,3})(\d+)")
_MOST_POSITIONS = 1_000_000
_OTHER_TEXT = "\ue000"
# The records of an .xls file, from Microsoft's [MS-XLS] specification.
_FONT, _FORMAT, _TEXT, _NUMBER, _FORMULA, _SHORT_NUMBER, _SHORT_NUMBERS = 0x31, 0xE0, 0xFD, 0x203, 0x06, 0x27E, 0xBD
_MERGES = 0xE5
# The others are blanks, older kinds of text, truth values, and the row's own record.
_IN_A_ROW = {_TEXT, _NUMBER, _FORMULA, _SHORT_NUMBER, _SHORT_NUMBERS, 0x201, 0xBE, 0x204, 0xD6, 0x205, 0x208}
_OTHER_NUMBER = pack("<d", 98765.4321)


def close_gaps(sheet: Element) -> None:
    """Drop the unused rows and columns of a sheet whose cells lie far apart. They would not be read anyway."""
    cells = sheet.findall("*/*/{*}c")
    references = [(cell, "r") for cell in cells] + [(merge, "ref") for merge in sheet.iterfind("*/{*}mergeCell")]
    places = [place for element, key in references for place in _PLACE.findall(element.get(key, ""))]
    columns = sorted(map(column_index_from_string, {column for column, _ in places}))
    rows = sorted({int(row) for _, row in places})
    if not places or columns[-1] * rows[-1] < _MOST_POSITIONS or not all(cell.get("r") for cell in cells):
        return

    def moved(place: re.Match[str]) -> str:
        column = bisect_right(columns, column_index_from_string(place[1]))
        return f"{get_column_letter(column)}{bisect_right(rows, int(place[2]))}"

    for element, key in references:
        element.set(key, _PLACE.sub(moved, element.get(key, "")))
    for table in sheet.iterfind("{*}sheetData"):
        table[:] = [row for row in table if len(row)]
        for row in table:
            row.set("r", _PLACE.sub(r"\2", row[0].get("r", "")))
    for styles in sheet.iterfind("{*}cols"):
        for style in list(styles):
            first = bisect_left(columns, integer(style.get("min"), 0)) + 1
            last = bisect_right(columns, integer(style.get("max"), 0))
            style.attrib.update(min=str(first), max=str(last))
            if first > last:
                styles.remove(style)


def xls_records_without_gaps(records: list[tuple[int, bytes]]) -> list[bytes]:
    """The records' contents, with the rows numbered as if the unused ones were not there."""
    copies = [bytearray(record) for _, record in records]
    places = [(copy, at) for (kind, _), copy in zip(records, copies, strict=True) for at in _row_places(kind, copy)]
    rows = sorted({unpack_from("<H", copy, at) for copy, at in places})
    for copy, at in places:
        copy[at : at + 2] = pack("<H", bisect_left(rows, unpack_from("<H", copy, at)))
    return list(map(bytes, copies))


def _row_places(kind: int, record: bytearray) -> list[int]:
    if kind == _MERGES:
        return [at + side for at in range(2, len(record) - 7, 8) for side in (0, 2)]
    return [0] if kind in _IN_A_ROW else []


def set_text(cell: Element, text: str) -> None:
    cell[:] = []
    cell.set("t", "str")
    SubElement(cell, cell.tag.removesuffix("c") + "v").text = text


def alter_xlsx_cells(sheets: list[Element], formats: set[int]) -> bool:
    """Give other text to the cells in these formats, and say whether there were any."""
    cells = [cell for sheet in sheets for cell in sheet.iterfind("*/*/{*}c") if integer(cell.get("s"), 0) in formats]
    filled = [cell for cell in cells if any(cell.itertext())]
    for cell in filled:
        set_text(cell, _OTHER_TEXT)
    return bool(filled)


def altered_xls_records(records: list[tuple[int, bytes]]) -> list[bytes]:
    """The records' contents, each as long as before, with other values in the struck-out cells."""
    fonts = [bool(record[2] & 0x8) for kind, record in records if kind == _FONT]
    fonts.insert(4, False)  # the format has no font of this number
    struck: list[bool] = [fonts[unpack_from("<H", record)[0]] for kind, record in records if kind == _FORMAT]

    def is_struck(record: bytes, at: int) -> bool:
        return struck[int.from_bytes(record[at : at + 2], "little")]

    def altered(kind: int, record: bytes) -> bytes:
        copy = bytearray(record)
        if kind == _TEXT and is_struck(record, 4):
            copy[6:10] = pack("<I", int(not any(record[6:10])))  # the first shared text, or else the second
        elif kind in (_NUMBER, _FORMULA) and is_struck(record, 4):
            copy[6:14] = _OTHER_NUMBER
        elif kind in (_SHORT_NUMBER, _SHORT_NUMBERS):
            for at in range(4, len(record) - 5, 6):
                if is_struck(record, at):
                    copy[at + 2 : at + 6] = pack("<I", 98765 << 2 | 2)
        return bytes(copy)

    return [altered(kind, record) for kind, record in records]
