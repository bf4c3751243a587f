"""Look a quote up in a session's documents."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import groupby

from ..types.documents import Block, Document, DocumentIndex, Span
from .margins import Line, is_page_number, margin_lines
from .reading import Passage, Reading

Matcher = Callable[[Reading, str, str | None], Iterator[Passage]]


class Stretch:
    """Blocks of one document with no unread page between them."""

    def __init__(self, document: str, blocks: Iterable[Block]) -> None:
        self._document = document
        self.blocks = {block.block_id: block for block in blocks}

    @cached_property
    def whole(self) -> Reading:
        return self._without(set())

    def readings(self) -> Iterator[Reading]:
        yield self.whole
        yield from self._across_pages

    @cached_property
    def _across_pages(self) -> list[Reading]:
        """A quote may leave out the margins, or keep the page number and leave out the rest."""
        margins = margin_lines(self.blocks.values())
        running = {line for line in margins if not is_page_number(line)}
        return [self._without(lines) for lines in ([margins] if running == margins else [margins, running]) if lines]

    def _without(self, lines: set[Line]) -> Reading:
        cuts: dict[str, list[int]] = defaultdict(list)
        for line in sorted(lines):
            cuts[line.block] += [line.start, line.start + len(line.text)]
        pieces = [
            Span(self._document, block.page, block_id, start, end, block.text[start:end], block.is_ocr)
            for block_id, block in self.blocks.items()
            for edges in [[0, *cuts[block_id], len(block.text)]]
            for start, end in zip(edges[::2], edges[1::2], strict=True)
        ]
        return Reading([piece for piece in pieces if piece.text and not piece.text.isspace()], self.blocks)


class Sources:
    def __init__(self, documents: DocumentIndex) -> None:
        self.stretches = [stretch for document in documents.documents for stretch in _stretches(document)]
        self.by_block = {block_id: stretch for stretch in self.stretches for block_id in stretch.blocks}

    @staticmethod
    def of(documents: DocumentIndex) -> Sources:
        """Kept on the index itself, so that it is made once and freed with the index."""
        cache: dict[str, Sources] = vars(documents)
        return cache.get("_quote_sources") or cache.setdefault("_quote_sources", Sources(documents))

    def find(self, quote: str, block_id: str, match: Matcher = Reading.exact) -> Iterator[Passage]:
        """The quote's occurrences that start in the block, in order."""
        if block_id in self.by_block and has_words(quote):
            yield from _in_first_reading(self.by_block[block_id], quote, block_id, match)

    def find_cut(self, quote: str, block_id: str) -> Passage | None:
        """For a quote that failed: where the block has it, though only as part of a word, number or strike."""
        if block_id not in self.by_block or not has_words(quote):
            return None
        return next(self.by_block[block_id].whole.cut_or_whole(quote, block_id), None)

    def find_anywhere(self, quote: str, match: Matcher = Reading.exact, *, limit: int) -> list[Passage]:
        """The first occurrence in each block that has one, up to `limit` blocks."""
        found: dict[str, Passage] = {}
        for stretch in self.stretches if has_words(quote) else ():
            for reading in stretch.readings():
                for passage in match(reading, quote, None):
                    found.setdefault(passage.block_id, passage)
                    if len(found) == limit:
                        return list(found.values())
        return list(found.values())


def has_words(quote: str) -> bool:
    """Punctuation alone is found almost anywhere, and shows nothing."""
    return any(map(str.isalnum, quote))


def _in_first_reading(stretch: Stretch, quote: str, block_id: str, match: Matcher) -> Iterator[Passage]:
    for reading in stretch.readings():
        passages = match(reading, quote, block_id)
        if first := next(passages, None):
            yield first
            yield from passages
            return


def _stretches(document: Document) -> Iterator[Stretch]:
    unread = sorted(document.unread_pages)
    for _, blocks in groupby(document.blocks, lambda block: unread and bisect_left(unread, block.page or 0)):
        yield Stretch(document.doc_id, blocks)
