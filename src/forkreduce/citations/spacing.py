"""Find words in a text however they are spaced, without making a normalised copy of it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .folding import find_all

_GAP = re.compile(r"\s+")
_MOST_SPACE = 20_000
"""Characters of whitespace in one quote. Without a bound, each miss would search the rest of the document."""


def find_words(text: str, quote: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The ranges that equal the quote once whitespace is collapsed, and begin from `start` up to `stop`."""
    words = quote.split()
    # The longest word is the quickest to search for, and is seldom common.
    index = words.index(max(words, key=len))
    before, anchor, after = words[:index][::-1], words[index], words[index + 1 :]
    for hit in find_all(text, anchor, start, min(len(text), stop + len(quote) + _MOST_SPACE)):
        if (end := _forward(text, hit + len(anchor), after)) and (first := _backward(text, hit, before)) >= start:
            if first >= stop:
                return
            yield first, end


def _forward(text: str, at: int, words: list[str]) -> int:
    """Where the words end if they follow `at`, or else 0."""
    for word in words:
        if not (gap := _GAP.match(text, at)) or not text.startswith(word, gap.end()):
            return 0
        at = gap.end() + len(word)
    return at


def _backward(text: str, at: int, words: list[str]) -> int:
    """Where the words, last first, start if they precede `at`, or else -1."""
    for word in words:
        end = at
        while end and text[end - 1].isspace():
            end -= 1
        if end == at or not text.endswith(word, 0, end):
            return -1
        at = end - len(word)
    return at
