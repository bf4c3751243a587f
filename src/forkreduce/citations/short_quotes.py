"""Quotes that give only a passage's first and last words, and filling in the source's text between them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from ..types.citations import CitationFields, Cited, citations_in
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
    alike: dict[tuple[str, str], list[Cited]] = {}
    for cited in citations_in(output, kinds):
        if cited.quote:
            alike.setdefault((cited.quote, cited.block_id or ""), []).append(cited)
    changes = {}
    for (quote, block_id), citations in alike.items():
        passages = _shared_out(_candidates(quote, block_id, documents), len(citations))
        for cited, passage in zip(citations, passages, strict=False):
            changes[cited.steps] = {cited.fields.quote: passage.text}
    return rewrite(output, lambda steps, _: changes.get(steps)) if changes else output


def shortened_like(short: str, quote: str) -> str:
    """As many words at each end of the quote as the short one has, or all of it if that one has no gap."""
    pieces = [piece.split() for piece in _ELLIPSIS.split(short) if piece.strip()]
    words = quote.split()
    if len(pieces) != 2 or len(words) <= sum(map(len, pieces)):
        return quote
    return " ".join([*words[: len(pieces[0])], "...", *words[-len(pieces[1]) :]])


def _shared_out(passages: Sequence[Passage], count: int) -> Sequence[Passage]:
    """A passage for each of so many equal short quotes. Where it is unknown which was meant, one that holds all."""
    if len(passages) in (0, count):
        return passages
    first, last = passages[0], passages[-1]
    if all(passage.text == first.text for passage in passages):
        return [first] * count
    return [Passage(first.reading, first.start, last.end)] * count


def _candidates(quote: str, block_id: str, documents: DocumentIndex) -> list[Passage]:
    """The passages that the short quote can stand for, in order. Two clauses can start alike and end alike."""
    pieces = [piece for piece in _ELLIPSIS.split(quote.strip()) if piece]
    if len(pieces) < 2 or not (_is_telling(pieces[0]) and _is_telling(pieces[-1])):
        return []
    sources = Sources.of(documents)
    if any(sources.find(quote, block_id)):  # The dots are the source's own.
        return []
    readings = [stretch.whole for stretch in sources.stretches]
    cited = [sources.by_block[block_id].whole] if block_id in sources.by_block else []
    in_block = [passage for reading in cited for passage in _passages(pieces, reading, block_id)]
    if in_block:
        # Of those that end in one place, the last is the shortest.
        by_end = {passage.end: passage for passage in sorted(in_block, key=lambda passage: passage.start)}
        whole_in_block = [passage for end, passage in by_end.items() if passage.reading.block_at(end - 1) == block_id]
        return whole_in_block or [by_end[min(by_end)]]
    # The block id is then wrong, which the check reports and a repair mends.
    elsewhere = [passage for reading in readings for passage in _passages(pieces, reading, None)]
    return elsewhere if len(elsewhere) == 1 else []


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
