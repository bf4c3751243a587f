"""Quotes that give only a passage's first and last words, and filling in the source's text between them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from ..types.citations import CitationFields, citations_in
from ..types.documents import DocumentIndex
from ..types.walk import rewrite
from .boundaries import is_boundary, is_unspaced
from .reading import Passage, Reading
from .sources import Sources

T = TypeVar("T")

INSTRUCTION = (
    "Shorten each quote of more than 12 words to its first five and its last five words, copied exactly, with "
    '" ... " between them. The text in between is then filled in from the documents, so shorten only one unbroken '
    "passage, and give more words where the last five also stand earlier in it."
)

_ELLIPSIS = re.compile(r"\s*(?:\[(?:\.{3}|…)\]|\.{3}(?!\.)|…)\s*")
_LONGEST = 8000
"""Characters. Ends that are further apart belong to two passages."""
_MOST_STARTS = 50


def filled(output: T, documents: DocumentIndex, kinds: Sequence[CitationFields]) -> T:
    """The output with each short quote made whole. One that cannot be found is left as it is, and fails its check."""
    changes = {}
    for cited in citations_in(output, kinds):
        if cited.quote and (passage := _passage(cited.quote, cited.block_id or "", documents)):
            changes[cited.steps] = {cited.fields.quote: passage.text}
    return rewrite(output, lambda steps, _: changes.get(steps)) if changes else output


def shortened_like(short: str, quote: str) -> str:
    """As many words at each end of the quote as the short one has, or all of it if that one has no gap."""
    pieces = [piece.split() for piece in _ELLIPSIS.split(short) if piece.strip()]
    words = quote.split()
    if len(pieces) != 2 or len(words) <= sum(map(len, pieces)):
        return quote
    return " ".join([*words[: len(pieces[0])], "...", *words[-len(pieces[1]) :]])


def _passage(quote: str, block_id: str, documents: DocumentIndex) -> Passage | None:
    pieces = [piece for piece in _ELLIPSIS.split(quote.strip()) if piece]
    if len(pieces) < 2 or not (_is_telling(pieces[0]) and _is_telling(pieces[-1])):
        return None
    sources = Sources.of(documents)
    if any(sources.find(quote, block_id)):  # The dots are the source's own.
        return None
    readings = [stretch.whole for stretch in sources.stretches]
    cited = [sources.by_block[block_id].whole] if block_id in sources.by_block else []
    in_block = [passage for reading in cited for passage in _passages(pieces, reading, block_id)]
    if in_block:
        return min(in_block, key=lambda passage: passage.end - passage.start)
    # The block id is then wrong, which the check reports and a repair mends.
    elsewhere = [passage for reading in readings for passage in _passages(pieces, reading, None)]
    return elsewhere[0] if len(elsewhere) == 1 else None


def _is_telling(words: str) -> bool:
    """One word, such as "the", stands almost anywhere."""
    return len(words.split()) > 1 or sum(map(is_unspaced, words)) > 3


def _passages(pieces: Sequence[str], reading: Reading, block_id: str | None) -> Iterator[Passage]:
    """From each place of the first piece to the nearest place of the last, through those between."""
    exact = list(islice(reading.cut_or_whole(pieces[0], block_id), _MOST_STARTS))
    for first in exact or islice(reading.retyped(pieces[0], block_id), _MOST_STARTS):
        last: Passage | None = first
        for piece in pieces[1:]:
            last = last and _next(piece, last, stop=first.start + _LONGEST)
        if last:
            yield Passage(reading, first.start, last.end)


def _next(piece: str, after: Passage, stop: int) -> Passage | None:
    """The two may overlap, where the model shortened a quote that was short already."""
    reading = after.reading
    blocks = reading.blocks_between(after.start, stop)
    matches = (match(piece, block) for match in (reading.cut_or_whole, reading.retyped) for block in blocks)
    for found in chain.from_iterable(matches):
        if after.start < found.start < stop and after.end < found.end and is_boundary(reading.text, found.end):
            return found
    return None
