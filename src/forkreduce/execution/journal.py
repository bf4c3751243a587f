"""Recording each billed reply under a key made of all that led to it."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from ..core.errors import ForkReduceError
from ..core.failures import describe
from ..core.prefix import Prefix, digest
from ..core.query import Query
from ..core.reply import Reply
from .stores import Store
from .waiting import Waiters

logger = logging.getLogger("forkreduce.store")


class _Entry(BaseModel):
    version: Literal[1] = 1
    prefix_hash: str
    query_id: str | None
    tail: str
    reply: Reply


class Journal:
    def __init__(self, store: Store, prefix: Prefix, model_identity: str) -> None:
        self._store = store
        self._prefix = prefix
        self._model_identity = model_identity
        self._prefix_is_stored = False
        self._being_asked: dict[str, Waiters] = {}

    def key(self, query: Query[Any]) -> str:
        prefix = self._prefix
        content = [prefix.hash, self._model_identity, prefix.is_shared_by(query), prefix.branch_texts(query)]
        return f"reply:{digest(content)}"

    @asynccontextmanager
    async def alone(self, query: Query[Any]) -> AsyncIterator[None]:
        """Identical queries take turns, so one pays and all get the reply that the next run will replay."""
        key = self.key(query)
        while key in self._being_asked:
            await self._being_asked[key].wait()
        self._being_asked[key] = Waiters()
        try:
            yield
        finally:
            self._being_asked.pop(key).wake_all()

    async def recall(self, query: Query[Any]) -> Reply | None:
        key = self.key(query)
        try:
            reply = _Entry.model_validate_json(await self._store.get(key)).reply
        except KeyError:
            return None
        except ValidationError:
            message = f"The store's entry {key} is damaged, or was written by a newer version of forkreduce."
            raise ForkReduceError(message, code="bad_store") from None
        return Reply(reply.response, reply.failure, replayed=True)

    async def record(self, query: Query[Any], reply: Reply) -> None:
        """The reply is paid for, so the write finishes even if the run is cancelled, and never raises."""
        writing = asyncio.ensure_future(self._write(query, reply))
        try:
            await asyncio.shield(writing)
        except asyncio.CancelledError:
            await asyncio.wait([writing])
            raise

    async def _write(self, query: Query[Any], reply: Reply) -> None:
        try:
            entry = _Entry(prefix_hash=self._prefix.hash, query_id=query.id, tail=self._prefix.tail(query), reply=reply)
            # Not model_dump_json, which refuses the lone surrogates that a model can emit.
            await self._store.put(self.key(query), json.dumps(entry.model_dump(mode="json")).encode())
            await self._store_prefix()
        except Exception as error:
            logger.warning(
                "The reply to %s was not stored, so a rerun pays for it again. %s", query.id, describe(error)
            )

    async def _store_prefix(self) -> None:
        if self._prefix_is_stored:
            return
        self._prefix_is_stored = True
        prefix = self._prefix
        record = {"version": 1, "instructions": prefix.instructions, "documents": prefix.documents.rendered}
        await self._store.put(f"prefix:{prefix.hash}", json.dumps(record, ensure_ascii=False).encode())
