"""Cutting source text at the edges of quotes. Offsets never reach the browser, which counts characters differently."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from ..results.parts import Quote
from ..types.documents import Block, Document

# A long line that stops in mid-sentence was wrapped by the page's width. A space takes its place, so offsets hold.
_SOFT_BREAK = re.compile(r"\n(?<=[^\n|\t]{60}\n)(?:(?<=[a-z,]\n)(?=[^\W\d]|“)|(?=[a-z]{2}))")


class Segment(NamedTuple):
    text: str
    inside: list[int]
    """The numbers of the quotes that cover it."""
    opens: list[int]
    """Those that start here."""


class Highlights:
    def __init__(self, quotes: Iterable[Quote]) -> None:
        self.numbers = {quote: number for number, quote in enumerate(dict.fromkeys(quotes), 1)}
        self._edges: dict[str, dict[int, list[tuple[int, bool]]]] = defaultdict(lambda: defaultdict(list))
        self._first = {number: (quote.spans[0].block, quote.spans[0].start) for quote, number in self.numbers.items()}
        for quote, number in self.numbers.items():
            for span in quote.spans:
                self._edges[span.block][span.start].append((number, True))
                self._edges[span.block][span.end].append((number, False))

    def segments(self, block: Block) -> Iterator[Segment]:
        edges = self._edges.get(block.block_id, {})
        text = _SOFT_BREAK.sub(" ", block.text)
        inside: set[int] = set()
        for start, end in pairwise(sorted({0, *edges, len(text)})):
            here = edges.get(start, [])
            for number, is_start in here:
                (inside.add if is_start else inside.discard)(number)
            opens = [n for n, is_start in here if is_start and self._first[n] == (block.block_id, start)]
            yield Segment(text[start:end], sorted(inside), opens)


def unread_before(document: Document) -> dict[str | None, list[int]]:
    """The unread pages, under the id of the first block that is not before them. Those at the end are under None."""
    gaps: dict[str | None, list[int]] = {}
    own = [block for block in document.blocks if "attachment" not in block.meta] if document.unread_pages else []
    for page in sorted(document.unread_pages):
        following = next((block.block_id for block in own if (block.page or 0) >= page), None)
        gaps.setdefault(following, []).append(page)
    return gaps
