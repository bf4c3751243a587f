"""Find the damage that pdfium passes over: it reads what it can of a broken file, and says nothing of the rest."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator

from ..types.errors import ForkReduceError
from .limits import MAX_PDF_STREAM_BYTES, check_size

_STREAM = re.compile(rb">>\s*stream\r?\n")
_DEFLATED = re.compile(rb"/Filter\s*\[?\s*/FlateDecode")
_NOT_TEXT = re.compile(rb"/Subtype\s*/Image|/Type\s*/EmbeddedFile")
_STEP = 16_384  # unpacks to 17 MB at most


def check_ending(data: bytes) -> None:
    if b"%%EOF" not in data.rstrip(b"\0 \r\n")[-65_536:]:
        raise ForkReduceError("It is damaged (cut short), or not a PDF.", code="damaged_file")


def check_streams(data: bytes) -> None:
    """Unpack every compressed stream, for the sake of its checksum and its size."""
    size = 0
    for stream in _deflated_streams(data):
        inflater = zlib.decompressobj()
        for start in range(0, len(stream), _STEP):
            try:
                size += len(inflater.decompress(stream[start : start + _STEP]))
            except zlib.error as error:
                raise ForkReduceError("It is damaged: some of its content is corrupt.", code="damaged_file") from error
            check_size(size, MAX_PDF_STREAM_BYTES, "Its unpacked content")
            if inflater.eof:
                break


def _deflated_streams(data: bytes) -> Iterator[bytes]:
    position = 0
    while (start := _STREAM.search(data, position)) and (end := data.find(b"endstream", start.end())) >= 0:
        entries = data[position : start.start()].rpartition(b"endobj")[2]
        if _DEFLATED.search(entries) and not _NOT_TEXT.search(entries):
            yield data[start.end() : end].rstrip(b"\r\n")
        position = end
