"""Reading a run's documents on the client, and putting them in the store. Workers never need the files."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from ...core.documents import Document
from ...corpus.entries import Entry
from ...corpus.one_document import failure_of
from ...execution.stores import Store
from . import parcels
from .recipe_host import DOCUMENTS
from .records import Assignment, Page, Ref, dump, save

PAGE = 500
_BYTES_A_SECOND = 1_000_000


async def upload_documents(store: Store, documents: list[Document]) -> Ref | None:
    return await _pages(store, [await _assignment(store, 0, "", documents)])


async def upload_corpus(store: Store, entries: Sequence[Entry], partial: bool) -> Ref | None:
    assignments = []
    for number, entry in enumerate(entries):
        try:
            document = await asyncio.to_thread(entry.read, partial=partial)
        except Exception as error:
            assignments.append(Assignment(number, entry.name, None, failure_of(error)))
        else:
            assignments.append(await _assignment(store, number, entry.name, [document]))
    return await _pages(store, assignments)


async def _assignment(store: Store, number: int, name: str, documents: list[Document]) -> Assignment:
    content = DOCUMENTS.dump_json(documents)
    return Assignment(number, name, await parcels.put(store, content), seconds=len(content) / _BYTES_A_SECOND)


async def _pages(store: Store, assignments: list[Assignment]) -> Ref | None:
    rest = None
    for start in reversed(range(0, len(assignments), PAGE)):
        rest = await save(store, Page(list(map(dump, assignments[start : start + PAGE])), rest))
    return rest
