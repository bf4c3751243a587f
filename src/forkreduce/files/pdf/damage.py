"""Find the damage that pdfium passes over: it reads what it can of a broken file, and says nothing of the rest."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator

from ...types.errors import ForkReduceError
from ..limits import MAX_PDF_STREAM_BYTES, check_size

_STREAM = re.compile(rb">>\s*stream\r?\n")
_DEFLATED = re.compile(rb"/Filter\s*\[?\s*/FlateDecode")
_NOT_TEXT = re.compile(rb"/Subtype\s*/Image|/Type\s*/EmbeddedFile")
_STEP = 16_384  # unpacks to 17 MB at most
_LAYERS = b"/OCProperties"
# pdfium takes hundreds of bytes for each thing that a page draws, before anything can be asked about the page.
_MARKS = (b"Tj", b"TJ", b")'", b") '", b">'", b"> '", b" l ", b" c ", b" re ", b" Do ")
_MOST_MARKS = 2_000_000
_SPACES = bytes.maketrans(b"\r\n\t", b"   ")
_DENSE = 10  # ordinary content unpacks to less than this many times its size, and is not worth counting


def check_ending(data: bytes) -> None:
    if b"%%EOF" not in data.rstrip(b"\0 \r\n")[-65_536:]:
        raise ForkReduceError("It is damaged (cut short), or not a PDF.", code="damaged_file")


def check_streams(data: bytes) -> bool:
    """Unpack every compressed stream, for the sake of its checksum and its size. Says whether the file has layers."""
    size = marks = 0
    has_layers = _LAYERS in data
    for stream in _deflated_streams(data):
        marks_before = marks
        for part in _unpacked(stream):
            size += len(part)
            check_size(size, MAX_PDF_STREAM_BYTES, "Its unpacked content")
            has_layers = has_layers or _LAYERS in part
            if len(part) > _DENSE * min(len(stream), _STEP):
                marks += _count_marks(part)
            if marks - marks_before > _MOST_MARKS or marks > _MOST_MARKS + 5 * len(data):
                raise ForkReduceError(f"It draws more than {_MOST_MARKS:,} lines or shapes.", code="file_too_large")
    return has_layers


def _count_marks(content: bytes) -> int:
    # Looking for one byte is many times quicker than counting, and rules out most marks.
    possible = [mark for mark in _MARKS if mark.strip()[0] in content]
    return sum(map(content.translate(_SPACES).count, possible))


def _unpacked(stream: bytes) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    for start in range(0, len(stream), _STEP):
        try:
            yield inflater.decompress(stream[start : start + _STEP])
        except zlib.error as error:
            raise ForkReduceError("It is damaged: some of its content is corrupt.", code="damaged_file") from error
        if inflater.eof:
            return


def _deflated_streams(data: bytes) -> Iterator[bytes]:
    position = 0
    while (start := _STREAM.search(data, position)) and (end := data.find(b"endstream", start.end())) >= 0:
        entries = data[position : start.start()].rpartition(b"endobj")[2]
        if _DEFLATED.search(entries) and not _NOT_TEXT.search(entries):
            yield data[start.end() : end].rstrip(b"\r\n")
        position = end
