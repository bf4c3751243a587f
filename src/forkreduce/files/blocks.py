"""Turn any reader's paragraphs into blocks: long ones are cut, and short ones joined."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from ..types.documents import Block, Document
from ..types.errors import ForkReduceError
from ..types.text import clean_text
from .content import Content, Paragraph

# A block's header takes about seven tokens, so blocks of this size keep headers under a tenth of the text.
_SHORT = 350
_LONG = 2000
_LONGEST_HEADER = 1000
LONGEST_TITLE = 150

_STOP = r"""(?:[.!?][)\]"'”’]*(?=\s|$)|[。！？][）」』”]*)"""
_FULL_STOP = re.compile(_STOP + "$")
_CUTS = [
    re.compile(pattern)
    for pattern in (
        _STOP + r"[ \t]*\n",
        r"(?<=[^\W\dA-Z]{4})" + _STOP + r"(?!\s*[a-z])",  # after a whole word, so not at "Inc." or "4.1."
        _STOP + r"|[;；](?=\s)",
        r"(?<!-)\n",
        r"(?<!-)\s|[，、]",
        r"[^\w.,-]",
    )
]
_ROW_END = re.compile("\n")
_SENTENCE_GAP = re.compile(r"(?<=[^\W\d]{4}[.:])\s+")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# One between digits stays: it tells "1 500" from two numbers.
_NO_BREAK_SPACE = re.compile(r"\xa0(?:(?<!\d.)|(?!\d))")
_NUMBERED_TITLE = re.compile(
    r"(?P<label>(?:(?i:article|section|clause|schedule|exhibit|annex|appendix|part)\s+(?:\d+(?:\.\d+)*|[IVXL]+|[A-Z])\b"
    r"[.:]?|\d{1,2}(?:\.\d{1,2})+\.?|\d{1,2}\.))[\s–—-]*(?P<title>[^\W\d][^.\n]{2,80})(?:\.(?:\s|$)|\n|$)"
)


def to_document(content: Content, doc_id: str) -> Document:
    tidy = [replace(paragraph, text=text) for paragraph in content.paragraphs if (text := _tidy(paragraph.text))]
    if not tidy:
        raise ForkReduceError("It holds no text.", code="no_text")
    if not any(paragraph.heading for paragraph in tidy):
        tidy = [clause for paragraph in tidy for clause in _clauses(paragraph)]
    return Document(
        doc_id=doc_id,
        blocks=list(_blocks(tidy)),
        unread_pages=content.unread_pages,
        unread_parts=content.unread_parts,
        notes=content.notes,
    )


def numbered_title(text: str) -> str:
    """The "4.2 Termination for Cause" that a paragraph starts with, or nothing."""
    match = _NUMBERED_TITLE.match(text)
    if not match or not match["title"][0].isupper():
        return ""
    in_title_case = not any(word[0].islower() and len(word) > 4 for word in match["title"].split())
    return f"{match['label']} {match['title']}" if in_title_case else ""


def ends_sentence(text: str) -> bool:
    return bool(_FULL_STOP.search(text[-8:]))


def _tidy(text: str) -> str:
    text = _NO_BREAK_SPACE.sub(" ", clean_text(_TERMINAL_COLOUR.sub("", text)))
    text = unicodedata.normalize("NFC", text)
    return "\n".join(line.rstrip() for line in text.split("\n")).strip()


def _clauses(paragraph: Paragraph) -> Iterator[Paragraph]:
    """Find numbered titles, also where an export ran a whole page into one paragraph."""
    if paragraph.table_header:
        yield paragraph
        return
    text = paragraph.text
    candidates = (match.end() for match in _SENTENCE_GAP.finditer(text))
    starts = [start for start in candidates if numbered_title(text[start : start + LONGEST_TITLE])]
    for start, end in pairwise([0, *starts, len(text)]):
        yield replace(paragraph, text=text[start:end], heading=numbered_title(text[start:end]))


def _blocks(paragraphs: Iterable[Paragraph]) -> Iterator[Block]:
    heading = ""
    pieces = (piece for paragraph in paragraphs for piece in _pieces(paragraph))
    for number, group in enumerate(_groups(pieces), 1):
        heading = next((piece.heading for piece in reversed(group) if piece.heading), heading)
        meta = {
            "page": str(group[0].page or ""),
            "heading": " ".join(heading[:LONGEST_TITLE].split()),
            "attachment": group[0].attachment,
            "ocr": "yes" if group[0].is_ocr else "",
        }
        text = "\n".join(piece.text for piece in group)
        yield Block(block_id=f"b{number}", text=text, meta={key: value for key, value in meta.items() if value})


def _pieces(paragraph: Paragraph) -> Iterator[Paragraph]:
    text, start = paragraph.text, 0
    header = _tidy(paragraph.table_header) if len(paragraph.table_header) <= _LONGEST_HEADER else ""
    cuts = [_ROW_END, *_CUTS] if header else _CUTS
    while start < len(text):
        end = _cut(text, start, cuts)
        piece = text[start:end].strip()
        if piece and start:
            yield replace(paragraph, text=f"{header}\n{piece}".lstrip(), heading="")
        elif piece:
            yield replace(paragraph, text=piece)
        start = end


def _cut(text: str, start: int, cuts: Iterable[re.Pattern[str]]) -> int:
    """Where the piece that begins at `start` ends: at the last of the best kind of break in reach."""
    if len(text) - start <= _LONG:
        return len(text)
    for pattern in cuts:
        # A match at the window's edge may be the "3." of "3.75".
        ends = [match.end() for match in pattern.finditer(text, start + _SHORT, start + _LONG)]
        if ends := [end for end in ends if end < start + _LONG]:
            return ends[-1]
    return start + _LONG


def _groups(pieces: Iterable[Paragraph]) -> Iterator[list[Paragraph]]:
    group: list[Paragraph] = []
    size = 0
    for piece in pieces:
        if group and _starts_a_block(piece, group[-1], size):
            yield group
            group, size = [], 0
        group.append(piece)
        size += len(piece.text) + 1
    yield group


def _starts_a_block(piece: Paragraph, previous: Paragraph, size: int) -> bool:
    if (piece.page, piece.attachment, piece.is_ocr) != (previous.page, previous.attachment, previous.is_ocr):
        return True
    if piece.heading and not _is_only_a_heading(previous):
        return True
    return size >= _SHORT and (ends_sentence(previous.text) or size + len(piece.text) > _LONG)


def _is_only_a_heading(paragraph: Paragraph) -> bool:
    return bool(paragraph.heading) and len(paragraph.text.strip("#=-. \n")) <= len(paragraph.heading)
