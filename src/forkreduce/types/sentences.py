"""The whole sentence and the whole paragraph around a quote, so that a cut-off "not" or "unless" is in sight."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .documents import DocumentIndex, Span

_ABBREVIATIONS = "No Nos Inc Ltd Co Corp Art Sec Mr Ms Mrs Dr St vs etc approx"
_AFTER_A_WORD = "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS.split()) + r"(?<!\b[A-Za-z]\.)"
SENTENCE_END = re.compile(rf"(?:(?<=[.!?]){_AFTER_A_WORD}|(?<=[.!?][\"”’)]))\s+(?=[^\sa-z])|(?<=[。！？])")
"""The space after a sentence."""
_FULL_STOP = re.compile(r"[.!?][\"”’)]?|[。！？]")

# A blank line ends a sentence too, unless the text plainly goes on, as a list does after "shall not:".
_PARAGRAPH_END = re.compile(r"(?<=[^\sa-z,:;])[^\S\n]*\n\s*\n\s*(?=[A-Z\d])")
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
_GOES_ON = re.compile(r"\n\s*\n\s*[a-z]")
_TABLE_ROW = re.compile(r"^.* \| .*$", re.MULTILINE)
_REACH = 1200
"""The most characters that are added on each side."""


class Surroundings(NamedTuple):
    """The rest of a quote's sentence, with its whitespace collapsed."""

    before: str
    after: str


def sentence_ends(text: str) -> Iterator[tuple[int, int]]:
    """Where each space after a sentence starts and ends. Finding the full stops first is ten times as fast."""
    for stop in _FULL_STOP.finditer(text):
        if gap := SENTENCE_END.match(text, stop.end()):
            yield gap.span()


def sentence_around(spans: Sequence[Span], documents: DocumentIndex) -> Surroundings:
    """A sentence may start or end in a neighbouring block, as it does at a page break."""
    before, after = _sides(spans, documents)
    start, end = _sentence_edges(before, spans, after)
    cut_before = "… " if start == 0 and len(before) == _REACH else ""
    cut_after = " …" if end == _REACH else ""
    return Surroundings(cut_before + _collapsed(before[start:]).lstrip(), _collapsed(after[:end]).rstrip() + cut_after)


def paragraph_around(spans: Sequence[Span], documents: DocumentIndex) -> str:
    """The quote's paragraph within its blocks, and any part of its sentence that lies outside that."""
    before, after = _sides(spans, documents)
    start, end = _sentence_edges(before, spans, after)
    own_before = _BLANK_LINE.split(documents.blocks[spans[0].block].text[: spans[0].start])[-1]
    own_after = _BLANK_LINE.split(documents.blocks[spans[-1].block].text[spans[-1].end :])[0]
    quote = "\n".join(span.text for span in spans)
    return max(before[start:], own_before, key=len) + quote + max(after[:end], own_after, key=len)


def _sides(spans: Sequence[Span], documents: DocumentIndex) -> tuple[str, str]:
    first, last = spans[0], spans[-1]
    before = documents.blocks[first.block].text[: first.start]
    after = documents.blocks[last.block].text[last.end :]
    for block in documents.neighbours(first.block, -1):
        if len(before) >= _REACH:
            break
        before = f"{block.text}\n\n{before}"
    for block in documents.neighbours(last.block, 1):
        if len(after) >= _REACH:
            break
        after = f"{after}\n\n{block.text}"
    return before[-_REACH:], after[:_REACH]


def _sentence_edges(before: str, spans: Sequence[Span], after: str) -> tuple[int, int]:
    """Where the sentence starts in the text before the quote, and where it ends in the text after it."""
    quote = "\n".join(span.text for span in spans)
    text, left, right = before + quote + after, len(before), len(before) + len(quote)
    stops = list(sentence_ends(text))
    if " | " in text:
        stops += [(edge, edge) for row in _TABLE_ROW.finditer(text) for edge in row.span()]
    start = max((end for _, end in stops if end <= left), default=0)
    end = min((begin for begin, _ in stops if begin >= right), default=len(text))
    # A page's header or number may stand in mid-sentence, and is then followed by a small letter.
    if not _GOES_ON.search(text, start, left + 1):
        start = max((match.end() for match in _PARAGRAPH_END.finditer(text, start, left + 1)), default=start)
    if not _GOES_ON.search(text, right, end) and (match := _PARAGRAPH_END.search(text, right, end)):
        end = match.start()
    return min(start, left), end - right


def _collapsed(text: str) -> str:
    return re.sub(r"\s+", " ", text)
