"""Office files other than .docx. Each is read as what it is, since people often save one under another's suffix.

anydoc parses them all. It reads hidden text and drops page headers, so a module for each format first makes a copy
that holds what the page shows.
"""

from __future__ import annotations

import re

import anydoc

from ...types.errors import ForkReduceError
from ..content import Content
from ..damage import refusing_damage
from ..html.reader import read_html
from ..mail.eml import read_eml
from ..tables import read_csv
from ..word.reader import read_docx
from .doc import read_doc
from .odf import read_odf
from .rtf import read_rtf
from .sheets import read_workbook
from .slides import read_pptx

_READERS = {
    "doc": read_doc,
    "docx": read_docx,
    "ods": read_odf,
    "odt": read_odf,
    "pptx": read_pptx,
    "rtf": read_rtf,
    "xlsx": read_workbook,
}
_CONTAINERS = (b"\xd0\xcf\x11\xe0", b"PK")
_OFFICE_XML = re.compile(rb"<\?mso-application|<Workbook\b|<w:wordDocument\b")
_HTML = re.compile(rb"<(html|table|body)\b", re.IGNORECASE)


@refusing_damage("an Office file")
def read_office(data: bytes) -> Content:
    kind = anydoc.format_from_bytes(data)
    if data.startswith(_CONTAINERS[0]) and not kind and "EncryptedPackage".encode("utf-16-le") in data:
        raise ForkReduceError("It is encrypted. Save a copy without the password.", code="encrypted_file")
    if kind in _READERS:
        return _READERS[kind](data)
    if kind:
        raise ForkReduceError(f"It is a .{kind} file under another suffix.", code="unknown_file_type")
    start = _start(data)
    if start.lower().startswith((b"mime-version:", b"date:", b"message-id:")):
        return read_eml(data)  # Word's "single file web page"
    if _HTML.search(start) and not _OFFICE_XML.search(start):
        return read_html(data)
    if _OFFICE_XML.search(start):
        raise ForkReduceError("It is Office 2003 XML. Save it as .docx or .xlsx.", code="unknown_file_type")
    raise ForkReduceError("It is damaged, or not an Office file.", code="damaged_file")


def read_spreadsheet(data: bytes) -> Content:
    """Many systems export separated text under Excel's suffix."""
    start = _start(data)
    is_markup = start.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith((b"<", b"MIME-", b"%PDF", b"{\\rtf"))
    if not data.startswith(_CONTAINERS) and not is_markup and re.search(rb"[\t;,].*[\r\n]", start):
        return read_csv(data)
    return read_office(data)


def _start(data: bytes) -> bytes:
    """The first characters, alike in UTF-8 and UTF-16."""
    return data[:4000].replace(b"\0", b"")
