"""Documents' results in the store."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from ...core.corpus_results import DocumentResult
from ...core.results import RunResult
from ...corpus.one_document import without_transcripts
from ...execution.stores import Store
from . import parcels
from .records import Page, Ref, Row, chain


async def rows_at(store: Store, ref: Ref | None) -> list[Row]:
    return sorted([row async for row in chain(store, Page[Row], ref)], key=lambda row: row.number)


async def result_of(store: Store, row: Row, outputs: Sequence[type[BaseModel]]) -> RunResult[Any, Any] | None:
    if row.result is None:
        return None
    return await asyncio.to_thread(RunResult.from_json, await parcels.get(store, row.result), outputs=outputs)


async def document_of(store: Store, row: Row, outputs: Sequence[type[BaseModel]]) -> DocumentResult[Any, Any]:
    result = await result_of(store, row, outputs)
    return DocumentResult(row.name, result and without_transcripts(result), row.failure)
