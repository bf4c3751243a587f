"""Word 97-2003 files. The offsets and names below are those of Microsoft's [MS-DOC] specification."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import accumulate, pairwise
from struct import unpack_from
from typing import NamedTuple

from olefile import OleFileIO

from ...types.errors import ForkReduceError
from ..content import Content, Paragraph
from ..markup import lowered, raised
from .pictures import add_pictures
from .text import COMMENTS, EMBEDDED_OBJECT, HIDDEN_TEXT, TRACKED_CHANGES, converted

_WORD_97 = 0xC1
_IS_ENCRYPTED, _USES_TABLE_1 = 0x100, 0x200
_STORY_LENGTHS, _FORMATTING_PAGES, _PIECE_TABLE = 0x4C, 0xFA, 0x1A2
_STORIES = ("body", "footnotes", "headers", "macros", "comments", "endnotes", "boxes", "header boxes")
_PAGE = 512
_IS_8_BIT = 0x40000000
_DELETED, _INSERTED, _HIDDEN, _SCRIPT = 0x0800, 0x0801, 0x083C, 0x2A48
_NOTES = {_DELETED: TRACKED_CHANGES, _INSERTED: TRACKED_CHANGES, _HIDDEN: HIDDEN_TEXT}
_SCRIPTS = {1: raised, 2: lowered}
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, 0, 3)
_OPTIONAL_HYPHEN = "\x1f"


class _Piece(NamedTuple):
    """A stretch of the text, by where its bytes are."""

    start: int
    end: int
    encoding: str


def read_doc(data: bytes) -> Content:
    file = BytesIO(data)
    storage = OleFileIO(file, write_mode=True)
    stream = bytearray(storage.openstream("WordDocument").read())
    version, flags = unpack_from("<H6xH", stream, 2)
    if flags & _IS_ENCRYPTED:
        raise ForkReduceError("It is encrypted. Save a copy without the password.", code="encrypted_file")
    if version < _WORD_97:
        raise ForkReduceError("It is from Word 95 or earlier. Save it as .docx.", code="unknown_file_type")
    table = storage.openstream("1Table" if flags & _USES_TABLE_1 else "0Table").read()
    pieces = list(_pieces(stream, table))
    notes = _keep_what_shows(stream, table, pieces)
    storage.write_stream("WordDocument", bytes(stream))

    content = converted(file.getvalue(), "doc")
    stories = _stories(stream, pieces)
    margins = [*_lines(stories["headers"]), *_lines(stories["header boxes"])]
    content.paragraphs += map(Paragraph, [*_lines(stories["boxes"]), *dict.fromkeys(margins)])
    content.notes += sorted(notes)
    if stories["comments"]:
        content.notes.append(COMMENTS)
    add_pictures(bytes(stream), content.attachments)
    if storage.exists("Data"):
        add_pictures(storage.openstream("Data").read(), content.attachments)
    if any(path[0] == "ObjectPool" for path in storage.listdir()):
        content.unread_parts.append(EMBEDDED_OBJECT)
    return content


def _pieces(stream: bytearray, table: bytes) -> Iterator[_Piece]:
    (at,) = unpack_from("<I", stream, _PIECE_TABLE)
    while table[at] == 1:  # formatting left by a fast save
        at += 3 + unpack_from("<H", table, at + 1)[0]
    count = unpack_from("<I", table, at + 1)[0] // 12
    positions = unpack_from(f"<{count + 1}I", table, at + 5)
    for index, (first, last) in enumerate(pairwise(positions)):
        (start,) = unpack_from("<2xI", table, at + 9 + 4 * count + 8 * index)
        if start & _IS_8_BIT:
            start = (start - _IS_8_BIT) // 2
            yield _Piece(start, start + last - first, "cp1252")
        else:
            yield _Piece(start, start + 2 * (last - first), "utf-16-le")


def _runs(stream: bytearray, table: bytes) -> Iterator[tuple[int, int, dict[int, int]]]:
    """Where each run's bytes start and end, and the character properties that are switched on for it."""
    at, size = unpack_from("<II", stream, _FORMATTING_PAGES)
    count = size // 8
    for number in unpack_from(f"<{count}I", table, at + 4 * (count + 1)):
        page = bytes(stream[number * _PAGE : (number + 1) * _PAGE])
        edges = unpack_from(f"<{page[-1] + 1}I", page)
        for index, (start, end) in enumerate(pairwise(edges)):
            if offset := 2 * page[4 * len(edges) + index]:
                yield start, end, _properties(page[offset + 1 : offset + 1 + page[offset]])


def _properties(data: bytes) -> dict[int, int]:
    properties = {}
    while len(data) > 2:
        code, value = unpack_from("<HB", data)
        properties[code] = value & 0x7F
        data = data[2 + (_OPERAND_SIZES[code >> 13] or value + 1) :]
    return {code: value for code, value in properties.items() if value}


def _keep_what_shows(stream: bytearray, table: bytes, pieces: list[_Piece]) -> set[str]:
    """Overwrite unseen letters with optional hyphens, which read as nothing and keep every offset as it is."""
    notes = set()
    for start, end, properties in _runs(stream, table):
        if not properties.keys() & {*_NOTES, _SCRIPT}:
            continue
        for piece in pieces:
            span = slice(max(start, piece.start), min(end, piece.end))
            text = stream[span].decode(piece.encoding, errors="replace")
            if not text.strip():
                continue
            notes |= {_NOTES[code] for code in properties.keys() & _NOTES.keys()}
            if properties.keys() & {_DELETED, _HIDDEN}:
                text = re.sub(r"[^\x00-\x1f]", _OPTIONAL_HYPHEN, re.sub("[\U00010000-\U0010ffff]", "  ", text))
            elif script := _SCRIPTS.get(properties.get(_SCRIPT, 0)):
                text = script(text)
            # Text of 8 bits has only three raised digits.
            with suppress(UnicodeEncodeError):
                stream[span] = text.encode(piece.encoding)
    return notes


def _stories(stream: bytearray, pieces: list[_Piece]) -> dict[str, str]:
    """Headers and text boxes follow the body in the one text. Word counts its lengths in UTF-16 units."""
    text = "".join(stream[piece.start : piece.end].decode(piece.encoding, errors="replace") for piece in pieces)
    units = text.encode("utf-16-le")
    edges = pairwise(accumulate(unpack_from("<8I", stream, _STORY_LENGTHS), initial=0))
    return {
        name: units[2 * start : 2 * end].decode("utf-16-le", errors="replace")
        for name, (start, end) in zip(_STORIES, edges, strict=True)
    }


def _lines(story: str) -> list[str]:
    story = re.sub("\x13[^\x13-\x15]*", "", story)  # a field's code, before its result
    story = story.replace("\x07\x07", "\r").replace("\x07", " | ").replace("\x0b", "\n").replace("\x1e", "-")
    lines = [re.sub("[\x00-\x08\x0c-\x1f]", "", line).strip() for line in story.split("\r")]
    return [line for line in lines if line]
