"""Recording each billed reply under a key made of all that led to it."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from pydantic_ai.messages import ModelResponse

from ..results.messages import dump_messages, load_messages
from ..results.values import adapter, dump_failure, json_bytes
from ..stores import Store
from ..types.errors import ForkReduceError
from ..types.failures import Failure, describe, permanent
from ..types.query import BatchQuery, Query
from .prefix import Prefix, digest
from .scope import RunScope
from .transport import Reply
from .waiting import Waiters

logger = logging.getLogger("forkreduce.store")

_VERSION = 1


class StoredReplies:
    """The paid replies of one prefix and model. Without a store it keeps nothing, and finds nothing."""

    def __init__(self, store: Store | None, unwritten: dict[str, bytes], prefix: Prefix, model_identity: str) -> None:
        self.store = store
        self._prefix = prefix
        self._model_identity = model_identity
        self._has_noted_prefix = False
        self._being_asked: dict[str, Waiters] = {}
        self._unwritten = unwritten
        self._has_warned = False

    def _key(self, query: Query) -> str:
        prefix = self._prefix
        content = [prefix.hash, self._model_identity, prefix.is_shared_by(query), prefix.branch_texts(query)]
        return f"reply:{digest(content)}"

    @asynccontextmanager
    async def one_at_a_time(self, query: Query) -> AsyncIterator[None]:
        """Identical queries wait for each other, so one pays and all get the reply that the next run will replay."""
        if self.store is None:
            yield
            return
        key = self._key(query)
        if key in self._being_asked:
            await self._being_asked[key].wait(pass_on=lambda: self._let_next_ask(key))
        else:
            self._being_asked[key] = Waiters()
        try:
            yield
        finally:
            self._let_next_ask(key)

    def _let_next_ask(self, key: str) -> None:
        if not self._being_asked[key].wake_one():
            del self._being_asked[key]

    async def get(self, query: Query, scope: RunScope) -> Reply | None:
        """The stored reply. If the store cannot tell, the run stops sending: any call could be paid for already."""
        if self.store is None:
            return None
        key = self._key(query)
        try:
            if payload := self._unwritten.get(key):
                await self._write(self.store, key, payload)
            return _reply_in(key, payload or await self.store.get(key))
        except KeyError:
            return None
        except Exception as error:
            cause = error.message if isinstance(error, ForkReduceError) else describe(error)
            message = f"The run stopped rather than pay twice, as a stored reply could not be read. {cause}"
            scope.root.stop(permanent("store_error", message))
            return None

    async def keep(self, query: Query, reply: Reply) -> None:
        """Store a reply. It is paid for, so the write finishes even if the run is cancelled, and never raises."""
        # A batch that overflowed is halved. The next run should go straight to the halves.
        overflowed = isinstance(query, BatchQuery) and reply.failure and reply.failure.code == "context_overflow"
        if self.store is None or not (reply.response or overflowed):
            return
        writing = asyncio.ensure_future(self._record(self.store, query, reply))
        cancelled = None
        while not writing.done():
            try:
                await asyncio.wait([writing])
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled

    async def _record(self, store: Store, query: Query, reply: Reply) -> None:
        try:
            self._note_prefix()
            await self._write(store, self._key(query), self._entry(query, reply))
        except Exception as error:
            self._warn(error)

    async def _write(self, store: Store, key: str, payload: bytes) -> None:
        """Write this entry and then, as the store evidently works, those that wait."""
        self._unwritten.pop(key, None)
        try:
            if await store.put(key, payload) not in (key, None):
                raise ForkReduceError(
                    "A Store's put must keep the payload under the key that it is given.", code="bad_store"
                )
        except Exception as error:
            self._unwritten.setdefault(key, payload)
            self._warn(error)
            return
        try:
            await write_waiting(store, self._unwritten)
        except Exception as error:
            self._warn(error)

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = "A reply was not stored. The run keeps it, but unless the store recovers a rerun pays again. %s"
            logger.warning(message, describe(error))

    def _entry(self, query: Query, reply: Reply) -> bytes:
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


async def write_waiting(store: Store, unwritten: dict[str, bytes]) -> None:
    """Write the entries that the store has refused so far. One that it refuses again goes on waiting."""
    while unwritten:
        key, payload = unwritten.popitem()
        try:
            await store.put(key, payload)
        except BaseException:
            unwritten.setdefault(key, payload)
            raise


def _reply_in(key: str, payload: bytes) -> Reply:
    try:
        entry = json.loads(payload)
        if entry["version"] > _VERSION:
            message = f"The store's entry {key} was written by a newer version of forkreduce. Upgrade."
            raise ForkReduceError(message, code="bad_store")
        if entry["response"] is None:
            return Reply(failure=adapter(Failure).validate_python(entry["failure"]), replayed=True)
        return Reply(cast(ModelResponse, load_messages([entry["response"]])[0]), replayed=True)
    except (ValueError, LookupError, TypeError):
        message = f"The store's entry {key} is damaged. Delete it, and that call is paid for again."
        raise ForkReduceError(message, code="bad_store") from None
