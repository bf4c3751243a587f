"""Recording each billed reply under a key made of all that led to it."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ..core.errors import ForkReduceError
from ..core.failures import Failure, describe
from ..core.prefix import Prefix, digest
from ..core.query import Query
from ..core.reply import Reply
from ..core.saved_messages import dump_messages, load_messages
from ..core.saved_values import adapter, dump_failure, json_bytes
from .stores import Store
from .waiting import Waiters

logger = logging.getLogger("forkreduce.store")

_VERSION = 1


class Journal:
    def __init__(self, store: Store, prefix: Prefix, model_identity: str) -> None:
        self._store = store
        self._prefix = prefix
        self._model_identity = model_identity
        self._has_noted_prefix = False
        self._being_asked: dict[str, Waiters] = {}
        self._unwritten: dict[str, bytes] = {}
        """Entries that wait for the store to take a write. Until then this session replays them from here."""
        self._has_warned = False

    def key(self, query: Query[Any]) -> str:
        prefix = self._prefix
        content = [prefix.hash, self._model_identity, prefix.is_shared_by(query), prefix.branch_texts(query)]
        return f"reply:{digest(content)}"

    @asynccontextmanager
    async def alone(self, query: Query[Any]) -> AsyncIterator[None]:
        """Identical queries take turns, so one pays and all get the reply that the next run will replay."""
        key = self.key(query)
        if key in self._being_asked:
            await self._being_asked[key].wait(pass_on=lambda: self._end_turn(key))
        else:
            self._being_asked[key] = Waiters()
        try:
            yield
        finally:
            self._end_turn(key)

    def _end_turn(self, key: str) -> None:
        if not self._being_asked[key].wake_one():
            del self._being_asked[key]

    async def recall(self, query: Query[Any]) -> Reply | None:
        """None means that there is no such reply. A store that cannot tell raises."""
        key = self.key(query)
        if payload := self._unwritten.get(key):
            await self._write(key, payload)
            return _reply_in(key, payload)
        try:
            payload = await self._store.get(key)
        except KeyError:
            return None
        return _reply_in(key, payload)

    async def record(self, query: Query[Any], reply: Reply) -> None:
        """The reply is paid for, so the write finishes even if the run is cancelled, and never raises."""
        writing = asyncio.ensure_future(self._record(query, reply))
        cancelled = None
        while not writing.done():
            try:
                await asyncio.wait([writing])
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled

    async def _record(self, query: Query[Any], reply: Reply) -> None:
        try:
            self._note_prefix()
            await self._write(self.key(query), self._entry(query, reply))
        except Exception as error:
            self._warn(error)

    async def _write(self, key: str, payload: bytes) -> None:
        """Write this entry and then, as the store evidently works, those that wait."""
        self._unwritten.pop(key, None)
        try:
            if await self._store.put(key, payload) not in (key, None):
                raise ForkReduceError("A Store's put must keep the payload under the key that it is given.")
            while self._unwritten:
                key, payload = self._unwritten.popitem()
                await self._store.put(key, payload)
        except Exception as error:
            self._unwritten.setdefault(key, payload)
            self._warn(error)

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = "A reply was not stored. The run keeps it, but unless the store recovers a rerun pays again. %s"
            logger.warning(message, describe(error))

    def _entry(self, query: Query[Any], reply: Reply) -> bytes:
        return json_bytes(
            {
                "version": _VERSION,
                "prefix_hash": self._prefix.hash,
                "query_id": query.id,
                "tail": self._prefix.tail(query),
                "response": dump_messages([reply.response])[0] if reply.response else None,
                "failure": dump_failure(reply.failure),
            }
        )

    def _note_prefix(self) -> None:
        """The documents have their own entry, which prefixes with other instructions or outputs share."""
        if self._has_noted_prefix:
            return
        self._has_noted_prefix = True
        prefix, text = self._prefix, self._prefix.documents.rendered
        documents = f"documents:{digest(text)}"
        record = {"version": _VERSION, "instructions": prefix.instructions, "documents": documents}
        self._unwritten[f"prefix:{prefix.hash}"] = json_bytes(record)
        self._unwritten[documents] = json_bytes({"version": _VERSION, "text": text})


def _reply_in(key: str, payload: bytes) -> Reply:
    try:
        entry = json.loads(payload)
        if entry["version"] > _VERSION:
            message = f"The store's entry {key} was written by a newer version of forkreduce. Upgrade."
            raise ForkReduceError(message, code="bad_store")
        if entry["response"] is None:
            return Reply(failure=adapter(Failure).validate_python(entry["failure"]), replayed=True)
        response: Any = load_messages([entry["response"]])[0]
        return Reply(response, replayed=True)
    except (ValueError, LookupError, TypeError):
        message = f"The store's entry {key} is damaged. Delete it, and that call is paid for again."
        raise ForkReduceError(message, code="bad_store") from None
