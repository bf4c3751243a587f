"""Which reader takes which type of file."""

from __future__ import annotations

from importlib import import_module
from pathlib import PurePosixPath

from ..types.errors import ForkReduceError, needs_extra
from .content import Content

# A reader takes a file's bytes and gives its `Content`. Each is imported when it is first needed.
_READERS = {
    "archives.read_zip": (".zip",),
    "word.reader.read_docx": (".docx",),
    "html.reader.read_html": (".htm", ".html"),
    "scans.images.read_image": (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
    "mail.eml.read_eml": (".eml",),
    "mail.outlook.read_msg": (".msg",),
    "markdown.read_markdown": (".markdown", ".md"),
    "office.reader.read_office": (".doc", ".docm", ".dotx", ".odt", ".ppsx", ".pptm", ".pptx", ".rtf"),
    "office.reader.read_spreadsheet": (".ods", ".xls", ".xlsm", ".xlsx"),
    "pdf.reader.read_pdf": (".pdf",),
    "tables.read_csv": (".csv", ".tsv"),
    "text.read_text": (".txt",),
}
_BY_SUFFIX = {suffix: reader for reader, suffixes in _READERS.items() for suffix in suffixes}

SUFFIXES = tuple(sorted(_BY_SUFFIX))
PICTURE_SUFFIXES = _READERS["scans.images.read_image"]


def suffix_of(name: str) -> str:
    """The suffix that picks the file's reader. A type that has none is refused."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in _BY_SUFFIX:
        what = f"Files of the type {suffix} are not read." if suffix else "Its name does not say what type it is."
        raise ForkReduceError(what, code="unknown_file_type")
    return suffix


def read_content(data: bytes, name: str) -> Content:
    """The file's own content. Its attachments are listed, and not yet read."""
    suffix = suffix_of(name)
    if not data:
        raise ForkReduceError("It is empty.", code="no_text")
    module, function = _BY_SUFFIX[suffix].rsplit(".", 1)
    try:
        with needs_extra("files", f"Reading a {suffix} file"):
            content: Content = getattr(import_module(f".{module}", __package__), function)(data)
            return content
    except RecursionError as error:
        raise ForkReduceError("Its markup is nested hundreds of levels deep.", code="file_too_large") from error
