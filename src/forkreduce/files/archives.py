"""Zip archives. Nothing is written to disk, so a member's name is only a label."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import PurePosixPath
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from ..types.errors import ForkReduceError
from .content import Attachment, Content
from .damage import refusing_damage
from .limits import MAX_FILE_BYTES, check_inner_files, check_size

_CLUTTER = {"__macosx", ".ds_store", "thumbs.db", "desktop.ini"}
_IS_ENCRYPTED = 0x1
_HAS_UTF8_NAME = 0x800


@refusing_damage("a zip archive")
def read_zip(data: bytes) -> Content:
    archive = ZipFile(BytesIO(data))
    members = _members(archive).items()
    return Content(attachments=[Attachment(name, partial(unpack, archive, entry)) for name, entry in members])


@refusing_damage("a zip archive")
def list_members(file: BinaryIO) -> dict[str, ZipInfo]:
    """Each file in the archive, in its own order, under a label that no other has."""
    with ZipFile(file) as archive:
        return _members(archive)


@refusing_damage("a zip archive")
def read_member(file: BinaryIO, entry: ZipInfo) -> bytes:
    with ZipFile(file) as archive:
        return unpack(archive, entry)


@refusing_damage("a whole file")
def unpack(archive: ZipFile, entry: ZipInfo) -> bytes:
    """A member's bytes, and never more of them than it declares."""
    if entry.flag_bits & _IS_ENCRYPTED:
        raise ForkReduceError("It is encrypted. Pack it again without the password.", code="encrypted_file")
    # Only with these two methods does zipfile stop at the size that it is asked for.
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        message = "It is packed by a method other than Deflate. Pack it again as an ordinary zip."
        raise ForkReduceError(message, code="unknown_file_type")
    check_size(entry.file_size, MAX_FILE_BYTES, "It")
    with archive.open(entry) as stream:
        return stream.read(entry.file_size + 1)


def labels(names: list[str]) -> list[str]:
    """Names that others chose, each made a relative path on one line. Namesakes are numbered."""
    taken: dict[str, None] = {}
    counts: dict[str, int] = {}
    for name in names:
        parts = " ".join(name.replace("\\", "/").split()).split("/")
        path = PurePosixPath("/".join(part for part in parts if part.strip(". ")) or "unnamed")
        label = str(path)
        while label in taken:
            counts[str(path)] = count = counts.get(str(path), 1) + 1
            label = str(path.with_name(f"{path.stem} ({count}){path.suffix}"))
        taken[label] = None
    return list(taken)


def _members(archive: ZipFile) -> dict[str, ZipInfo]:
    entries = [entry for entry in archive.infolist() if _is_wanted(entry)]
    check_inner_files(len(entries), sum(entry.file_size for entry in entries))
    return dict(zip(labels([_name(entry) for entry in entries]), entries, strict=True))


def _is_wanted(entry: ZipInfo) -> bool:
    parts = entry.filename.lower().replace("\\", "/").split("/")
    is_lock_file = parts[-1].startswith("~$")
    return bool(parts[-1]) and not is_lock_file and _CLUTTER.isdisjoint(parts)


def _name(entry: ZipInfo) -> str:
    """macOS and Linux write names in UTF-8 without saying so."""
    if not entry.flag_bits & _HAS_UTF8_NAME:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename
