"""Tell a logo in Windows's EMF or WMF format from a pasted table or page. Neither can be drawn here."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from .images import has_writing
from .writing import MOST_LETTERS_OF_A_LOGO

# More shapes than this may be writing in outline.
_MOST_SHAPES_OF_A_LOGO = 100
_PLACEABLE = b"\xd7\xcd\xc6\x9a"

# The records, from Microsoft's [MS-EMF] and [MS-WMF] specifications, with the offset of a length or of a bitmap.
_EMF_TEXT = {83: 44, 84: 44, 108: 16}
_EMF_BITMAPS = {76: 84, 77: 84, 78: 84, 79: 96, 80: 48, 81: 48, 114: 84, 116: 84}
_EMF_SHAPES = {3, 8, 62, 63, 86, 91}
_EMF_MANY_TEXTS = {96, 97}
_EMF_COMMENT = 70
_WMF_TEXT = {0x521: 6, 0xA32: 10}
_WMF_BITMAPS = {0x940: 22, 0xB41: 26, 0xD33: 24, 0xF43: 28}
_WMF_SHAPES = {0x324, 0x538}


class _Record(NamedTuple):
    letters: int = 0
    shapes: int = 0
    bitmap: bytes = b""


def is_logo(data: bytes) -> bool:
    """False also where the file is damaged, or holds something that cannot be judged."""
    records = _emf_records(data) if data[40:44] == b" EMF" else _wmf_records(data)
    letters = shapes = 0
    try:
        for record in records:
            letters += record.letters
            shapes += record.shapes
            if letters > MOST_LETTERS_OF_A_LOGO or shapes > _MOST_SHAPES_OF_A_LOGO:
                return False
            if record.bitmap and has_writing(b"BM" + bytes(12) + record.bitmap):
                return False
    except (struct.error, ValueError):
        return False
    return True


def _emf_records(data: bytes) -> Iterator[_Record]:
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from("<II", data, at)
        record = data[at : at + size]
        is_only_emf_plus = kind == _EMF_COMMENT and record[12:19] == b"EMF+\x01\x40\x00"
        if not 8 <= size == len(record) or kind in _EMF_MANY_TEXTS or is_only_emf_plus:
            raise ValueError(kind)
        if kind in _EMF_TEXT:
            yield _Record(letters=struct.unpack_from("<I", record, _EMF_TEXT[kind])[0])
        elif kind in _EMF_BITMAPS:
            head, head_size, bits, bits_size = struct.unpack_from("<4I", record, _EMF_BITMAPS[kind])
            yield _Record(shapes=1, bitmap=record[head : head + head_size] + record[bits : bits + bits_size])
        elif kind in _EMF_SHAPES:
            yield _Record(shapes=1)
        at += size


def _wmf_records(data: bytes) -> Iterator[_Record]:
    at = 22 if data.startswith(_PLACEABLE) else 0
    if data[at + 1 : at + 4] != b"\x00\x09\x00":
        raise ValueError("no header")
    at += 18
    while True:
        words, kind = struct.unpack_from("<IH", data, at)
        if not kind:
            return
        record = data[at : at + 2 * words]
        if words < 3:
            raise ValueError(kind)
        if kind in _WMF_TEXT:
            yield _Record(letters=struct.unpack_from("<H", record, _WMF_TEXT[kind])[0])
        elif kind in _WMF_BITMAPS:
            yield _Record(shapes=1, bitmap=record[_WMF_BITMAPS[kind] :])
        elif kind in _WMF_SHAPES:
            yield _Record(shapes=1)
        at += 2 * words
