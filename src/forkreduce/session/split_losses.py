"""Noticing findings that a part made and the combined answer lacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..core.checks import CheckFailure
from ..core.query import QueryResult
from ..core.walk import entries, fields_of


def lost_quotes(parts: Sequence[QueryResult[Any]], combined: object) -> list[CheckFailure]:
    """Only quotes in lists count, since a type with room for one quote has to choose."""
    kept = "\0".join(_plain(quote) for quote, _ in _listed_quotes(combined))
    found = dict(pair for part in parts for pair in _listed_quotes(part.output))
    return [
        CheckFailure("lost_in_combining", "A part found this passage, and the answer leaves it out.", "$", block, quote)
        for quote, block in found.items()
        if _plain(quote) not in kept
    ]


def _listed_quotes(output: object) -> Iterator[tuple[str, str]]:
    for steps, entry in entries(output, "quote", "block_id"):
        fields = fields_of(entry)
        if fields["quote"] and any(isinstance(step, int) for step in steps):
            yield str(fields["quote"]), str(fields["block_id"])


def _plain(quote: str) -> str:
    return "".join(filter(str.isalnum, quote.casefold()))
