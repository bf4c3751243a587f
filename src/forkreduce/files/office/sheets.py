"""Excel workbooks. anydoc reads the cells that show, and this adds or notes what it passes over."""

from __future__ import annotations

from collections.abc import Iterator
from io import BytesIO
from pathlib import PurePosixPath
from struct import unpack_from
from xml.etree.ElementTree import Element, SubElement

from olefile import OleFileIO

from ...types.errors import ForkReduceError
from ..content import Attachment, Content, Paragraph
from ..markup import integer, struck
from .cells import alter_xlsx_cells, altered_xls_records, close_gaps, set_text, xls_records_without_gaps
from .package import Package, shown_text
from .pictures import add_pictures
from .text import COMMENTS, EMBEDDED_OBJECT, converted, name_only_sheet

_HIDDEN_CELLS = "Hidden rows or columns were left out."
_CHARTS = "Its charts were left out."
_TRUE = ("1", "true")
# Excel writes these formats out. Programs that make workbooks give only the number, and mean dollars.
_CURRENCIES = {5: '"$"#,##0_);\\("$"#,##0\\)', 7: '"$"#,##0.00_);\\("$"#,##0.00\\)'}
_CURRENCIES |= {6: _CURRENCIES[5], 8: _CURRENCIES[7]}

# The records of an .xls file, from Microsoft's [MS-XLS] specification.
_SHEET, _ROW, _COLUMNS, _FONT, _OBJECT = 0x85, 0x208, 0x7D, 0x31, 0x5D
_OBJECT_NOTES = {0x05: _CHARTS, 0x19: COMMENTS}
_DRAWINGS, _CONTINUED, _TEXT_BOX = 0xEB, 0x3C, 0x06


def read_workbook(data: bytes) -> Content:
    return _read_xlsx(data) if data.startswith(b"PK") else _read_xls(data)


def _read_xlsx(data: bytes) -> Content:
    package = Package(data)
    workbook = package.linked("", "officeDocument")[0]
    beside = Content()
    names, sheets = [], []
    for sheet, part in package.listed(workbook, "sheet"):
        name = sheet.get("name", "")
        if sheet.get("state", "visible") == "visible":
            names.append(name)
            sheets.append(package.xml(part))
            _mark_struck_words(package.xml(part))
            _inspect_cells(package.xml(part), name, beside)
            close_gaps(package.xml(part))
            _read_beside_cells(package, part, name, beside)
        else:
            beside.notes.append(f"The hidden sheet {name} was left out.")
    struck_formats: set[int] = set()
    for part in package.linked(workbook, "styles"):
        _add_currencies(package.xml(part))
        struck_formats |= _struck_formats(package.xml(part))
    for part in package.linked(workbook, "sharedStrings"):
        _mark_struck_words(package.xml(part))

    original, altered = package.packed(), None
    if struck_formats and alter_xlsx_cells(sheets, struck_formats):
        altered = package.packed()
    content = converted(original, "xlsx", altered)
    name_only_sheet(content, "".join(names[:1]))
    content.paragraphs += beside.paragraphs
    content.attachments += beside.attachments
    content.unread_parts += beside.unread_parts
    content.notes += dict.fromkeys(beside.notes)
    return content


def _inspect_cells(sheet: Element, name: str, beside: Content) -> None:
    lines = [*sheet.iterfind("*/{*}row"), *sheet.iterfind("*/{*}col")]
    if any(line.get("hidden") in _TRUE for line in lines):
        beside.notes.append(_HIDDEN_CELLS)
    # A formula whose result is text may rightly give none.
    cells = [cell for cell in sheet.iterfind("*/*/{*}c/{*}f/..") if cell.get("t") not in ("str", "inlineStr")]
    unsaved = [cell for cell in cells if not cell.findtext("{*}v")]
    for cell in unsaved:
        set_text(cell, "[formula with no saved value]")
    if unsaved:
        beside.unread_parts.append(
            f"The sheet {name} has formulas with no saved value. Open it in a spreadsheet program and save it again."
        )


def _is_struck(font: Element) -> bool:
    return any(strike.get("val", "1") in _TRUE for strike in font.iterfind(".//{*}strike"))


def _struck_formats(styles: Element) -> set[int]:
    fonts = {number for number, font in enumerate(styles.iterfind("{*}fonts/*")) if _is_struck(font)}
    formats = enumerate(styles.iterfind("{*}cellXfs/*"))
    return {number for number, each in formats if integer(each.get("fontId"), 0) in fonts}


def _mark_struck_words(part: Element) -> None:
    for run in filter(_is_struck, part.iterfind(".//{*}r")):
        for text in run.iterfind("{*}t"):
            text.text = struck(text.text or "")


def _read_beside_cells(package: Package, sheet: str, name: str, beside: Content) -> None:
    texts = []
    for part in package.linked(sheet, "comments"):
        comments = package.xml(part).iterfind(".//{*}comment")
        texts += [f"Comment on {comment.get('ref')}: {shown_text(comment)}" for comment in comments]
    for part in package.linked(sheet, "drawing"):
        texts += filter(None, map(shown_text, package.xml(part).iterfind(".//{*}sp")))
        for picture in dict.fromkeys(package.linked(part, "image")):
            beside.attachments.append(Attachment(PurePosixPath(picture).name, package.read(picture), is_inline=True))
        if package.linked(part, "chart"):
            beside.notes.append(_CHARTS)
    for part in package.linked(sheet, "package") + package.linked(sheet, "oleObject"):
        beside.attachments.append(Attachment(PurePosixPath(part).name, package.read(part)))
    if texts:
        heading = f"{name}: comments and text boxes"
        beside.paragraphs += [Paragraph(heading, heading=heading), *map(Paragraph, texts)]


def _add_currencies(styles: Element) -> None:
    namespace = styles.tag.removesuffix("styleSheet")
    formats = styles.find(f"{namespace}numFmts")
    if formats is None:
        styles.insert(0, formats := Element(f"{namespace}numFmts"))
    written = {integer(each.get("numFmtId"), 0) for each in formats}
    for number in _CURRENCIES.keys() - written:
        SubElement(formats, f"{namespace}numFmt", numFmtId=str(number), formatCode=_CURRENCIES[number])


def _read_xls(data: bytes) -> Content:
    try:
        content = converted(data, "xlsx")  # first, since it tells an encrypted file from a damaged one
    except ForkReduceError as error:
        if error.code != "file_too_large":
            raise
        data = _with_contents(data, xls_records_without_gaps(list(_records(data))))
        content = converted(data, "xlsx")
    records = list(_records(data))
    if any(kind == _FONT and record[2] & 0x8 for kind, record in records):
        content = converted(data, "xlsx", _with_contents(data, altered_xls_records(records)))
    names, notes, unread = [], [], []
    drawings = bytearray()
    for kind, record in records:
        if kind == _DRAWINGS:
            drawings += record
        elif kind == _SHEET and record[4] & 0x3:
            notes.append(f"The hidden sheet {_sheet_name(record)} was left out.")
        elif kind == _SHEET:
            names.append(_sheet_name(record))
        elif (kind == _ROW and record[12] & 0x20) or (kind == _COLUMNS and record[8] & 0x1):
            notes.append(_HIDDEN_CELLS)
        elif kind == _OBJECT:
            notes.append(_OBJECT_NOTES.get(record[4], ""))
            if record[4] == _TEXT_BOX:
                unread.append("A text box was not read.")
    add_pictures(bytes(drawings), content.attachments)
    if any(path[0].startswith("MBD") for path in OleFileIO(BytesIO(data)).listdir()):
        unread.append(EMBEDDED_OBJECT)
    name_only_sheet(content, "".join(names[:1]))
    content.notes += filter(None, dict.fromkeys(notes))
    content.unread_parts += dict.fromkeys(unread)
    return content


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    stream = OleFileIO(BytesIO(data)).openstream("Workbook").read()
    at = kind = 0
    while at + 4 <= len(stream):
        code, size = unpack_from("<HH", stream, at)
        if (kind, code) != (_DRAWINGS, _CONTINUED):
            kind = code
        yield kind, stream[at + 4 : at + 4 + size]
        at += 4 + size


def _with_contents(data: bytes, contents: list[bytes]) -> bytes:
    """The file with these contents in its records."""
    file = BytesIO(data)
    with OleFileIO(file, write_mode=True) as container:
        stream = bytearray(container.openstream("Workbook").read())
        at = 4
        for content in contents:
            stream[at : at + len(content)] = content
            at += 4 + len(content)
        container.write_stream("Workbook", bytes(stream))
        return file.getvalue()


def _sheet_name(record: bytes) -> str:
    return record[8:].decode("utf-16-le" if record[7] & 0x1 else "latin-1", errors="replace")
