"""Which documents are active. It has no I/O, and does not know how one document is run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from ..core.corpus_results import DocumentResult
from ..session.turns import Turns

E = TypeVar("E")


async def run_in_order(
    entries: Sequence[E], run_one: Callable[[E], Awaitable[DocumentResult[Any, Any]]], concurrency: int, pack: int
) -> list[DocumentResult[Any, Any]]:
    """Start documents in order, and only as many as it takes to keep `concurrency` calls in flight."""
    turns = Turns()

    async def run(entry: E) -> DocumentResult[Any, Any]:
        document = await run_one(entry)
        if document.result and document.result.answers:
            turns.fit(concurrency, calls=len(document.result.answers) / pack)
        return document

    return await turns.map(run, entries)
