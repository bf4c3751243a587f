"""Pick a file's reader, and name the file in whatever goes wrong."""

from __future__ import annotations

import os
import stat
from pathlib import Path

from ..types.documents import Document
from ..types.errors import ForkReduceError, needs_extra, require_argument
from .blocks import Paragraph, to_document
from .docx import read_docx
from .limits import MAX_FILE_BYTES, check_size
from .text import decode_text, read_text

SUFFIXES = (".docx", ".htm", ".html", ".markdown", ".md", ".pdf", ".txt")


def load(path: str | os.PathLike[str], *, partial: bool = False) -> Document:
    """Read a file into paragraph-sized blocks. The document's id is the file's name.

    A file with some scanned pages is refused, unless `partial=True`, which lists them in `Document.unread_pages`.
    Raises `ForkReduceError`, naming the file and the cause, for any file that cannot be read.
    """
    require_argument(isinstance(path, str | os.PathLike), f"load takes the path of a file, not {type(path).__name__}.")
    require_argument("\0" not in str(path), "A path cannot hold a NUL character.")
    path = Path(path)
    try:
        paragraphs, unread_pages = _read(_content(path), path.suffix.lower(), partial)
        return to_document(paragraphs, path.name, unread_pages)
    except ForkReduceError as error:
        message = f"Cannot read {path}: {error.message}"
        if error.code == "scanned_pages":
            message += " Or use load(path, partial=True) to read the rest."
        raise ForkReduceError(message, code=error.code, reason=error.message) from error


def _content(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ForkReduceError("It is a folder or a device, not a file.", code="unreadable_file")
        if path.suffix.lower() not in SUFFIXES:
            raise ForkReduceError(f"Its type is not one of {', '.join(SUFFIXES)}.", code="unknown_file_type")
        if not status.st_size:
            raise ForkReduceError("It is empty.", code="no_text")
        check_size(status.st_size, MAX_FILE_BYTES, "It")
        return path.read_bytes()
    except FileNotFoundError as error:
        raise ForkReduceError("It does not exist.", code="missing_file") from error
    except OSError as error:
        raise ForkReduceError(f"{error.strerror}.", code="unreadable_file") from error


def _read(data: bytes, suffix: str, partial: bool) -> tuple[list[Paragraph], list[int]]:
    try:
        with needs_extra("files", f"Reading a {suffix} file"):
            if suffix == ".pdf":
                from .pdf import read_pdf

                return read_pdf(data, partial)
            if suffix == ".docx":
                return read_docx(data, partial)
            if suffix in (".htm", ".html"):
                from .html import read_html

                return read_html(decode_text(data)), []
            if suffix in (".markdown", ".md"):
                from .markdown import read_markdown

                return read_markdown(decode_text(data)), []
            return read_text(decode_text(data)), []
    except RecursionError as error:
        raise ForkReduceError("Its markup is nested hundreds of levels deep.", code="file_too_large") from error
