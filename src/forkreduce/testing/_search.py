"""Find the passages of a text that share a question's keywords."""

from __future__ import annotations

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..citations.search import stems
from ..types.amendments import is_amendment_name

_MAX_PASSAGE = 400
_MAX_HITS = 3

_HEADER = re.compile(r'^\[(?:block (.+?)(?: [^\s=]+="(?:[^"\\\n]|\\.)*")*|document .*)\]$', re.MULTILINE)
_DOCUMENT = re.compile(r'^\[document id="(.*?)".*\]$', re.MULTILINE)
_ESCAPE = re.compile(r"(?:^([ \t]*)\\(?=\\*\[(?:block|document)\b)|(===)\\(?=\\*END_FIXED))", re.M | re.I)
_SENTENCE_END = re.compile(r"(?<=[a-z\d)]{3}[.!?])\s+(?![a-z\d])|(?<=[。！？])|\n\s*\n")
_QUOTED = re.compile(r'["“]([^"“”\n]+)["”]')
_GUIDANCE = re.compile(r"\n\s*Guidance: .*")
_LISTING = "list every each item"
_DUTIES = "requirement obligation duty duties"
_BINDING = re.compile(r"\b(?:shall|must)\b", re.IGNORECASE)


class Passage(NamedTuple):
    quote: str
    block_id: str | None


class Index:
    """The passages of a text, by the word stems that they hold."""

    def __init__(self, text: str, is_family: bool = False) -> None:
        self._amendments = _amendment_numbers(text) if is_family else {}
        self.passages = [Passage(quote, block_id) for block_id, body in _blocks(text) for quote in _sentences(body)]
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        for place, passage in enumerate(self.passages):
            for stem in keywords(passage.quote):
                self._places[stem].append(place)

    def search(self, question: str) -> list[Passage]:
        """The best matches first."""
        question = _GUIDANCE.sub("", question)
        stems = keywords(question)
        subject, needed = _subject(question)
        matches = Counter(place for stem in subject for place in self._places.get(stem, ()))
        scores = {place: 0.0 for place, count in matches.items() if count >= needed}
        for stem in sorted(stems):
            places = self._places.get(stem, ())
            for place in scores.keys() & places:
                scores[place] += math.log(1 + len(self.passages) / len(places)) * (3 if stem in subject else 1)
        if self._amendments:
            scores = self._last_changed(scores)
        best = heapq.nsmallest(_MAX_HITS, scores, key=lambda place: (-scores[place], place))
        return [self.passages[place] for place in best if scores[place] >= 0.75 * scores[best[0]]]

    def _last_changed(self, scores: dict[int, float]) -> dict[int, float]:
        """Of the good matches, those in the last amendment that has any."""
        least = 0.75 * max(scores.values(), default=0)
        good = [place for place in scores if scores[place] >= least]
        numbers = {place: self._amendments.get(self.passages[place].block_id, 0) for place in good}
        last = max(numbers.values(), default=0)
        return {place: scores[place] for place in good if numbers[place] == last}

    def all_in(self, question: str, first: str, last: str) -> list[Passage]:
        """Every passage from one block to another that has a keyword of the question, in reading order."""
        inside = [place for place, passage in enumerate(self.passages) if passage.block_id in (first, last)]
        subject = _subject(_GUIDANCE.sub("", question))[0] - keywords(_LISTING)
        places = {place for stem in subject for place in self._places.get(stem, ())}
        if not subject.isdisjoint(keywords(_DUTIES)):
            places |= {place for place, passage in enumerate(self.passages) if _BINDING.search(passage.quote)}
        return [self.passages[place] for place in sorted(places) if inside and inside[0] <= place <= inside[-1]]


index_of = lru_cache(maxsize=64)(Index)


def keywords(text: str) -> set[str]:
    return set(stems(text))


def shortened(text: str, limit: int) -> str:
    """The start of `text`, ending between words where it can."""
    if len(text) <= limit:
        return text
    words = re.match(r".*\S(?=\s)", text[: limit + 1], re.DOTALL)
    return words[0] if words else text[:limit]


def _subject(tail: str) -> tuple[set[str], int]:
    """The words in quotation marks, or else those of the questions in a tail, and how many of them must match."""
    if quoted := keywords(" ".join(_QUOTED.findall(tail))):
        return quoted, min(2, len(quoted))
    asked = keywords(" ".join(part for part in _SENTENCE_END.split(tail) if "?" in part)) or keywords(tail)
    return asked, 1 if len(asked) <= 2 else 2


def _amendment_numbers(text: str) -> dict[str | None, int]:
    """For each block of a file that is named like an amendment, that file's place among the others."""
    parts = _DOCUMENT.split(text)[1:]
    numbers: dict[str | None, int] = {}
    for number, (name, body) in enumerate(zip(parts[::2], parts[1::2], strict=True), 1):
        if is_amendment_name(name):
            numbers |= {block_id: number for block_id, _ in _blocks(body)}
    return numbers


def _blocks(text: str) -> Iterator[tuple[str | None, str]]:
    """Each block's id and text, as it was before rendering. A text with no headers is one block with no id."""
    opening, *parts = _HEADER.split(text)
    if not parts:
        yield None, opening
    for block_id, body in zip(parts[::2], parts[1::2], strict=True):
        if block_id:
            yield block_id, _ESCAPE.sub(r"\1\2", body) if "\\" in body else body


def _sentences(text: str) -> Iterator[str]:
    for sentence in map(str.strip, _SENTENCE_END.split(text)):
        start = 0
        while start < len(sentence):
            piece = shortened(sentence[start : start + _MAX_PASSAGE + 1], _MAX_PASSAGE)
            start += len(piece)
            if piece.strip():
                yield piece.strip()
