"""Search a simplified copy of a text, and get the original's offsets back."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

Fold = Callable[[str], str]
"""Simplifies text one character at a time, so that `fold(a + b) == fold(a) + fold(b)`."""

_CHUNK = 512


class Translation(dict[int, str]):
    """A table for `str.translate` that works each character out when it first meets it."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, code: int) -> str:
        self[code] = self._convert(chr(code))
        return self[code]


def find_all(text: str, needle: str, start: int, stop: int) -> Iterator[int]:
    """Each offset from `start` up to `stop` at which `needle` begins."""
    while needle and (start := text.find(needle, start, stop + len(needle) - 1)) >= 0:
        yield start
        start += 1


class Folded:
    """A text folded once. Only the chunks that a match touches get a map of single characters."""

    def __init__(self, text: str, fold: Fold) -> None:
        self._text = text
        self._fold = fold
        chunks = [fold(text[start : start + _CHUNK]) for start in range(0, len(text) + 1, _CHUNK)]
        self._folded = "".join(chunks)
        self._chunk_starts = list(accumulate(map(len, chunks), initial=0))
        self._maps: dict[int, array[int]] = {}

    def find(self, quote: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The ranges of the original that fold to the same as `quote` and begin from `start` up to `stop`."""
        needle = self._fold(quote)
        for hit in find_all(self._folded, needle, self._folded_offset(start), self._folded_offset(stop)):
            yield self._original_offset(hit), self._original_offset(hit + len(needle) - 1) + 1

    def _folded_offset(self, offset: int) -> int:
        chunk = offset // _CHUNK
        return self._chunk_starts[chunk] + len(self._fold(self._text[chunk * _CHUNK : offset]))

    def _original_offset(self, offset: int) -> int:
        chunk = bisect_right(self._chunk_starts, offset) - 1
        start = chunk * _CHUNK
        if chunk not in self._maps:
            self._maps[chunk] = array("I", accumulate(map(len, map(self._fold, self._text[start : start + _CHUNK]))))
        return start + bisect_right(self._maps[chunk], offset - self._chunk_starts[chunk])
