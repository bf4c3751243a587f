"""Dividing documents into parts that keep their block ids."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..types.documents import Block, Document, DocumentIndex
from ..types.errors import ForkReduceError
from ..types.text import weight

_LEAST_ROOM = 400
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"[.!?;]\s|[。！？；]", r"\s|[，、]")]


def parts_of(index: DocumentIndex, room: int) -> list[list[Document]]:
    """Runs of blocks that weigh at most `room` when rendered. A block is divided only if it alone is too large."""
    parts: list[list[Document]] = [[]]
    used = 0
    for document in index.documents:
        header = weight(DocumentIndex([_emptied(document)]).rendered)
        current: Document | None = None
        for block in document.blocks:
            for number, piece in enumerate(_pieces(block, index, room - header)):
                size = weight(index.render_block(piece)) + 1
                # Pieces of one block share its id, so each needs a part of its own.
                if number or used + size + (0 if current else header) > room:
                    parts.append([])
                    current, used = None, 0
                if current is None:
                    parts[-1].append(current := _emptied(document))
                    used += header
                current.blocks.append(piece)
                used += size
    return [part for part in parts if part]


def _emptied(document: Document) -> Document:
    return document.model_copy(update={"blocks": []})


def _pieces(block: Block, index: DocumentIndex, room: int) -> Iterator[Block]:
    def piece(start: int, end: int) -> Block:
        return block.model_copy(update={"text": block.text[start:end]})

    def size(start: int, end: int) -> int:
        return weight(index.render_block(piece(start, end))) + 1

    if room - size(0, 0) < _LEAST_ROOM:
        message = (
            "The instructions, the output types and the room for a reply leave almost none of the window for text. "
            "Shorten them, or lower max_tokens or Policy(context_reserve=...)."
        )
        raise ForkReduceError(message, code="window_too_small")
    start = 0
    while start < len(block.text):
        end = min(len(block.text), start + room)
        while (taken := size(start, end)) > room:
            end = start + (end - start) * room // taken
        end = end if end == len(block.text) else _last_break(block.text, (start + end) // 2, end)
        if not block.text[start:end].isspace():
            yield piece(start, end)
        start = end


def _last_break(text: str, earliest: int, latest: int) -> int:
    """After a paragraph if there is one, else after a sentence, else after a word."""
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
