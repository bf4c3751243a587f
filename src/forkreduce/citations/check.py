"""Check that each quote in an output stands in the block that it cites."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

from ..types.checks import CheckFailure
from ..types.citations import USUAL_FIELDS, CitationFields, Cited, citations_in
from ..types.documents import DocumentIndex, Span
from ..types.errors import require_argument
from .nearest import nearest
from .reading import Passage
from .sources import Sources, has_words

_SMALL = "a an and any are as at be by for from has have in is it its of on or shall such that the this to was will"
_SMALL_WORDS = frozenset(_SMALL.split())


@dataclass
class CitationCheck:
    """Verifies every entry, at any depth, that has both fields.

    Whitespace is collapsed and everything else must match. A quote may run on into the next blocks, but may not start
    or end inside a word or number. A quote of `None` claims nothing and passes.
    """

    quote_field: str = USUAL_FIELDS.quote
    block_field: str = USUAL_FIELDS.block

    def __post_init__(self) -> None:
        is_usable = self.quote_field and self.block_field and self.quote_field != self.block_field
        require_argument(is_usable, "quote_field and block_field must name two different fields")

    @property
    def fields(self) -> CitationFields:
        """The two names. The rest of the run reads them here, to know a citation when it meets one."""
        return CitationFields(self.quote_field, self.block_field)

    def __call__(self, output: object, *, documents: DocumentIndex) -> list[CheckFailure]:
        sources = Sources.of(documents)
        faults = []
        for cited in citations_in(output, [self.fields]):
            if cited.quote is None:
                continue
            if fault := next(_faults(cited.quote, cited.block_id or "", sources), None):
                faults.append(CheckFailure(*fault, cited.path, cited.block_id or None, cited.quote))
            elif weak := weak_quote(cited):
                faults.append(weak)
        return faults

    def applies_to(self, output: type) -> bool:
        """Whether a value of this type can hold citations."""
        return self.fields.declared_by(output)

    def locate(self, output: object, *, documents: DocumentIndex) -> dict[str, list[Span]]:
        """The spans of each verified entry, by its path. A quote cited again gets its next occurrence in the block."""
        sources = Sources.of(documents)
        occurrences: dict[tuple[str | None, ...], Iterator[Passage]] = {}
        spans = {}
        for cited in citations_in(output, [self.fields]):
            if cited.quote is None:
                continue
            found = cycle(sources.find(cited.quote, cited.block_id or ""))
            passages = occurrences.setdefault((cited.block_id, *cited.quote.split()), found)
            if passage := next(passages, None):
                spans[cited.path] = passage.spans
        return spans


def weak_quote(cited: Cited) -> CheckFailure | None:
    """The fault of a quote such as "the", which any text has and which so shows nothing."""
    words = re.findall(r"[^\s.,;:()\"'“”‘’]+", cited.quote or "")
    # In capitals, "OR" may be a state and "A" an option.
    if not words or any(word.lower() not in _SMALL_WORDS or (word.isupper() and len(word) < 3) for word in words):
        return None
    message = f"The quote {quoted(cited.quote)} is no evidence, as it says nothing by itself."
    return CheckFailure("no_evidence", message, cited.path, cited.block_id or None, cited.quote)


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
