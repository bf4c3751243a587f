"""`load`: from a file to a Document, with the file's name in whatever goes wrong."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..types.documents import Document
from ..types.errors import ForkReduceError, require_argument
from ..types.text import page_ranges
from . import ocr
from .attachments import read_with_attachments
from .blocks import to_document
from .limits import MAX_FILE_BYTES, check_size
from .readers import suffix_of

OCR_HINT = 'To read scans, install the "ocr" extra, as in: pip install ".[ocr]"'


def load(path: str | os.PathLike[str] | bytes, *, name: str | None = None, partial: bool = False) -> Document:
    """Read a file into paragraph-sized blocks.

    Args:
        path: The file's path, or its bytes.
        name: The document's id, whose suffix says what type the file is. The default is the file's own name.
        partial: Accept a file with some pages that cannot be read, and list them in `Document.unread_pages`.

    Raises `ForkReduceError`, naming the file and the cause, for any file that cannot be read.
    """
    require_argument(name is None or (isinstance(name, str) and name.strip()), "name must be a file's name.")
    if isinstance(path, bytes | bytearray | memoryview):
        require_argument(name, 'Bytes need a name that gives their type, as in load(data, name="upload.pdf").')
        with naming(str(name)):
            return accepted(parse(bytes(path), str(name)), partial)
    require_argument(isinstance(path, str | os.PathLike), f"load takes a path or bytes, not {type(path).__name__}.")
    require_argument("\0" not in str(path), "A path cannot hold a NUL character.")
    file = Path(path)
    name = name or file.name
    with naming(str(file)):
        return accepted(parse(read_bytes(file, name), name), partial)


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Put the file's name before the cause of a refusal."""
    try:
        yield
    except ForkReduceError as error:
        message = f"Cannot read {file}: {error.message}"
        if error.code == "scanned_pages":
            message += " Or use partial=True to read the rest."
        raise ForkReduceError(message, code=error.code, reason=error.message) from error


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file, open for reading. Whatever the system refuses is raised as a `ForkReduceError`."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ForkReduceError("It is a folder or a device, not a file.", code="unreadable_file")
        with path.open("rb") as file:
            yield file
    except FileNotFoundError as error:
        raise ForkReduceError("It does not exist.", code="missing_file") from error
    except OSError as error:
        raise ForkReduceError(f"{error.strerror}.", code="unreadable_file") from error


def read_bytes(path: Path, name: str) -> bytes:
    """The file's bytes, unless its type or its size rules it out."""
    with opened(path) as file:
        suffix_of(name)
        check_size(path.stat().st_size, MAX_FILE_BYTES, "It")
        return file.read()


def parse(data: bytes, name: str) -> Document:
    """All that can be read of the file. It depends on the bytes and the name's suffix alone, apart from its id."""
    check_size(len(data), MAX_FILE_BYTES, "It")
    content = read_with_attachments(data, name)
    if not any(paragraph.text.strip() for paragraph in content.paragraphs):
        if content.unread_pages:
            raise ForkReduceError(f"It is a scan, or has no readable text. {_advice()}", code="scanned_file")
        raise ForkReduceError(" ".join(["It holds no text.", *content.unread_parts]), code="no_text")
    if content.unread_pages and not ocr.is_installed():
        content.notes.append(OCR_HINT)
    return to_document(content, name)


def accepted(document: Document, partial: bool) -> Document:
    """The document, unless it has unread pages that the caller has not allowed for."""
    if document.unread_pages and not partial:
        pages = f"{'pages' if document.unread_pages[1:] else 'page'} {page_ranges(document.unread_pages)}"
        raise ForkReduceError(f"It has scanned or unreadable content on {pages}. {_advice()}", code="scanned_pages")
    return document


def _advice() -> str:
    if ocr.is_installed():
        return "OCR could not read that well enough to rely on."
    return OCR_HINT
