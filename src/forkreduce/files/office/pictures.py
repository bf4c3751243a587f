"""The pictures in the drawing records of .doc and .xls files, from Microsoft's [MS-ODRAW] specification."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator

from ..content import Attachment
from ..limits import MB

# A picture's record: its type, its length, one or two identifiers and a flag, and then the file.
_PICTURE = re.compile(rb"[\x1d\x1e]\xf0(....)(?:.{17}|.{33})(?=\x89PNG|\xff\xd8\xff)", re.DOTALL)
# A metafile's has a header of 34 bytes in the flag's place, and the file is deflated.
_METAFILE = re.compile(rb"(?:\x40\x3d\x1a|\x60\x21\x1b)\xf0.{54}|(?:\x50\x3d\x1a|\x70\x21\x1b)\xf0.{70}", re.DOTALL)
_EMF = 0x1A
_LARGEST_LOGO = 5 * MB


def add_pictures(records: bytes, attachments: list[Attachment]) -> None:
    """Add those that are not there yet."""
    known = {attachment.data for attachment in attachments}
    for suffix, picture in _pictures(records):
        if picture not in known:
            known.add(picture)
            attachments.append(Attachment(f"picture {len(attachments) + 1}{suffix}", picture, is_inline=True))


def _pictures(records: bytes) -> Iterator[tuple[str, bytes]]:
    for found in _PICTURE.finditer(records):
        picture = records[found.end() : found.end(1) + int.from_bytes(found[1], "little")]
        yield ".png" if picture.startswith(b"\x89PNG") else ".jpg", picture
    for found in _METAFILE.finditer(records):
        yield ".emf" if found[0][2] == _EMF else ".wmf", _inflated(records[found.end() : found.end() + _LARGEST_LOGO])


def _inflated(packed: bytes) -> bytes:
    """A drawing that is cut short here, or is damaged, is then listed as unread."""
    try:
        return zlib.decompressobj().decompress(packed, _LARGEST_LOGO)
    except zlib.error:
        return b""
