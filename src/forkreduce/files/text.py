"""Plain text."""

from __future__ import annotations

import re

from ..types.documents import Document
from ..types.errors import ForkReduceError, needs_extra
from .blocks import to_document
from .content import Content, Paragraph
from .limits import MAX_TEXT_BYTES, check_size

_OTHER_FORMATS = (b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
# Left to choose among all it knows, chardet reads plain English with a € or two as Latin-1, DOS or mainframe text.
# With Mac Roman among them, it reads a Windows ¥ as a bullet.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{number}" for number in (*range(1250, 1259), 874, 932, 949)),
    *("gb18030", "big5hkscs", "euc_jis_2004", "iso2022_jp_2", "iso8859-2", "iso8859-15", "koi8-r"),
)


def decode_text(data: bytes) -> str:
    """The text that a text file's bytes stand for, in whichever encoding it was saved."""
    with needs_extra("files", "Reading a text file"):
        import chardet
    check_size(len(data), MAX_TEXT_BYTES, "Its text")
    if data.startswith(_OTHER_FORMATS):
        raise ForkReduceError("It is a PDF, Office or RTF file under a text file's name.", code="unknown_file_type")
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ForkReduceError("It is not text in a known encoding. Save it as UTF-8.", code="damaged_file")
    return data.decode(encoding, errors="replace")


def split_text(text: str, *, doc_id: str = "doc") -> Document:
    """Split text into paragraph-sized blocks, as `load` does with a text file."""
    return to_document(Content(text_paragraphs(text)), doc_id)


def read_text(data: bytes) -> Content:
    return Content(text_paragraphs(decode_text(data)))


def text_paragraphs(text: str) -> list[Paragraph]:
    """Blank lines end paragraphs, and form feeds end pages."""
    pages = unix_newlines(text).split("\f")
    return [
        Paragraph(paragraph, page=number if len(pages) > 1 else None)
        for number, page in enumerate(pages, 1)
        for paragraph in re.split(r"\n\s*\n", page)
    ]


def unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
