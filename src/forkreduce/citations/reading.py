"""Consecutive blocks read as one text, in which a quote can run on from block to block."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby, islice

from ..types.documents import Block, Span
from .boundaries import is_boundary
from .folding import Folded
from .spacing import find_words
from .typography import respelled, skeleton

# The bound keeps two stray marks from striking out the pages between them.
_STRUCK = re.compile(r"~~(?=[^\s~])(?:(?!~~).){1,20000}(?<=\S)~~", re.DOTALL)
# Bounds the time spent on a quote such as "0" in a table of figures. Giving up can only fail a quote.
_MOST_HITS = 2000


@dataclass(frozen=True)
class Passage:
    reading: Reading
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.reading.text[self.start : self.end]

    @property
    def block_id(self) -> str:
        """The block in which it starts."""
        return self.reading.block_at(self.start)

    @property
    def spans(self) -> list[Span]:
        return self.reading.spans(self.start, self.end)


class Reading:
    """The given pieces of blocks, joined by line breaks."""

    def __init__(self, pieces: Sequence[Span], blocks: dict[str, Block]) -> None:
        self._pieces = pieces
        self._blocks = blocks
        self._starts = list(accumulate((len(piece.text) + 1 for piece in pieces), initial=0))
        self._edges: dict[int, bool] = {}
        self._ranges: dict[str, tuple[int, int]] = {}
        for piece, start in zip(pieces, self._starts, strict=False):
            self._ranges[piece.block] = (self._ranges.get(piece.block, (start,))[0], start + len(piece.text))
        self.text = "\n".join(piece.text for piece in pieces)

    def range_of(self, block_id: str | None) -> tuple[int, int]:
        """A block's place in the text. None stands for every block."""
        return (0, len(self.text)) if block_id is None else self._ranges.get(block_id, (0, 0))

    def block_at(self, offset: int) -> str:
        return self._pieces[bisect_right(self._starts, offset) - 1].block

    def blocks_between(self, start: int, stop: int) -> list[str]:
        pieces = self._pieces[bisect_right(self._starts, start) - 1 : bisect_left(self._starts, stop)]
        return list(dict.fromkeys(piece.block for piece in pieces))

    def cut_or_whole(self, quote: str, block_id: str | None) -> Iterator[Passage]:
        """Passages that equal the quote once whitespace is collapsed, whatever their ends cut through."""
        for found in islice(find_words(self.text, quote, *self.range_of(block_id)), _MOST_HITS):
            yield Passage(self, *found)

    def exact(self, quote: str, block_id: str | None) -> Iterator[Passage]:
        """Those of them that cut no word, number or struck-out text."""
        return (found for found in self.cut_or_whole(quote, block_id) if self._stands_alone(found.start, found.end))

    def retyped(self, quote: str, block_id: str | None) -> Iterator[Passage]:
        """Passages that differ from the quote in typography alone."""
        for start, end in islice(self._skeleton.find(quote, *self.range_of(block_id)), _MOST_HITS):
            found = is_boundary(self.text, end) and respelled(quote, self.text, start, end)
            if found and self._stands_alone(*found):
                yield Passage(self, *found)

    def spans(self, start: int, end: int) -> list[Span]:
        """One span for each block that the range touches."""
        touched = range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, end))
        spans = []
        for block_id, group in groupby(touched, lambda index: self._pieces[index].block):
            indexes = list(group)
            first, last = self._in_block(indexes[0], start), self._in_block(indexes[-1], end)
            text = self._blocks[block_id].text[first:last]
            first += len(text) - len(text.lstrip())
            if text := text.strip():
                spans.append(replace(self._pieces[indexes[0]], start=first, end=first + len(text), text=text))
        return spans

    def is_struck(self, offset: int) -> bool:
        """Whether the offset is inside struck-out text, which would read as in force if quoted without its marks."""
        before = bisect_left(self._struck, (offset,))
        return bool(before) and offset < self._struck[before - 1][1]

    def _in_block(self, index: int, offset: int) -> int:
        piece = self._pieces[index]
        return min(piece.start + max(offset - self._starts[index], 0), piece.end)

    def _stands_alone(self, start: int, end: int) -> bool:
        return self._is_edge(start) and self._is_edge(end)

    def _is_edge(self, offset: int) -> bool:
        """Remembered, as the rules are most of a check's time, and each quote is checked and then located."""
        if offset not in self._edges:
            self._edges[offset] = is_boundary(self.text, offset) and not self.is_struck(offset)
        return self._edges[offset]

    @cached_property
    def _struck(self) -> list[tuple[int, int]]:
        return [match.span() for match in _STRUCK.finditer(self.text)] if "~" in self.text else []

    @cached_property
    def _skeleton(self) -> Folded:
        return Folded(self.text, skeleton)
