"""Check that each quote in an output stands in the block that it cites."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import cycle

from ..core.checks import CheckFailure
from ..core.documents import DocumentIndex, Span
from ..core.walk import declares, entries, fields_of, path_of
from .nearest import nearest
from .reading import Passage
from .sources import Sources, has_words


@dataclass
class CitationCheck:
    """Verifies every entry, at any depth, that has both fields.

    Whitespace is collapsed and everything else must match. A quote may run on into the next blocks, but may not start
    or end inside a word or number. A quote of `None` claims nothing and passes.
    """

    quote_field: str = "quote"
    block_field: str = "block_id"

    def __post_init__(self) -> None:
        if not self.quote_field or not self.block_field or self.quote_field == self.block_field:
            raise ValueError("quote_field and block_field must name two different fields")

    def __call__(self, output: object, *, documents: DocumentIndex) -> list[CheckFailure]:
        sources = Sources.of(documents)
        return [
            CheckFailure(code, message, path, block_id or None, quote)
            for path, quote, block_id in self._citations(output)
            for code, message in _faults(quote, block_id or "", sources)
        ]

    def applies_to(self, output: type) -> bool:
        """Whether a value of this type can hold citations."""
        return declares(output, self.quote_field, self.block_field)

    def locate(self, output: object, *, documents: DocumentIndex) -> dict[str, list[Span]]:
        """The spans of each verified entry, by its path. A quote cited again gets its next occurrence in the block."""
        sources = Sources.of(documents)
        occurrences: dict[tuple[str | None, ...], Iterator[Passage]] = {}
        spans = {}
        for path, quote, block_id in self._citations(output):
            passages = occurrences.setdefault((block_id, *quote.split()), cycle(sources.find(quote, block_id or "")))
            if passage := next(passages, None):
                spans[path] = passage.spans
        return spans

    def _citations(self, output: object) -> Iterator[tuple[str, str, str | None]]:
        for steps, entry in entries(output, self.quote_field, self.block_field):
            fields = fields_of(entry)
            if (quote := as_text(fields[self.quote_field])) is not None:
                yield path_of(steps), quote, as_text(fields[self.block_field])


def as_text(value: object) -> str | None:
    """A field's value as text, since a block id may be declared as a number or an enum."""
    return None if value is None else str(value.value if isinstance(value, Enum) else value)


def quoted(text: str | None) -> str:
    """A JSON string on one line."""
    return json.dumps(text and " ".join(text.split()), ensure_ascii=False)


def _faults(quote: str, block_id: str, sources: Sources) -> Iterator[tuple[str, str]]:
    if not quote.strip():
        yield "empty_quote", "The quote is empty."
    elif not block_id.strip():
        yield "empty_block_id", f"The block id is empty.{_hint(quote, block_id, sources)}"
    elif block_id not in sources.by_block:
        yield "unknown_block", f"There is no block {quoted(block_id)}.{_hint(quote, block_id, sources)}"
    elif not any(sources.find(quote, block_id)):
        yield "quote_not_found", f"{_why_not(quote, block_id, sources)}{_hint(quote, block_id, sources)}"


def _why_not(quote: str, block_id: str, sources: Sources) -> str:
    if not has_words(quote):
        return "The quote has no word or number."
    if not (cut := sources.find_cut(quote, block_id)):
        return f"The quote is not in block {quoted(block_id)}."
    if cut.reading.is_struck(cut.start) or cut.reading.is_struck(cut.end):
        return f"The quote starts or ends inside text that is struck out (~~) in block {quoted(block_id)}."
    return f"The quote starts or ends inside a word or number of block {quoted(block_id)}. Keep any sign and unit."


def _hint(quote: str, block_id: str, sources: Sources) -> str:
    if elsewhere := sources.find_anywhere(quote, limit=5):
        return f" Blocks that do have it include {', '.join(quoted(passage.block_id) for passage in elsewhere)}."
    if passage := nearest(quote, block_id, sources):
        return f" The nearest passage is in block {quoted(passage.block_id)}: {quoted(passage.text)}"
    return ""
