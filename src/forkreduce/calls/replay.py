"""Recording each billed reply under a key made of all that led to it."""

from __future__ import annotations

import asyncio
import json
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import cast
from uuid import uuid4

from pydantic_ai.messages import ModelResponse

from ..results.messages import dump_messages, load_messages
from ..results.values import adapter, dump_failure, json_bytes
from ..stores import Store
from ..types.errors import ForkReduceError
from ..types.failures import Failure, permanent
from ..types.policy import Policy
from ..types.query import BatchQuery, Query
from .backlog import Backlog, cause_of
from .batches.records import JobRecords
from .prefix import Prefix, digest
from .scope import RunScope
from .transport import Reply, Transport

_VERSION = 1
_USUAL_MAX_TOKENS = (256, 500, 512, 1000, 1024, 1500, 2000, 2048, 3000, 4000, 4096, 8000, 8192, 16000, 16384, 32000)


class StoredReplies:
    """The paid replies of one prefix and model. Without a store it keeps nothing, and finds nothing.

    A key leaves `max_tokens` out, since a reply that ended by itself is as good under any limit. It also leaves out
    the name of a corpus's file, so that a renamed file or a duplicate is not paid for again.
    """

    def __init__(
        self, store: Store | None, backlog: Backlog, prefix: Prefix, transport: Transport, policy: Policy
    ) -> None:
        self.store = store
        self._backlog = backlog
        self._prefix = prefix
        self._transport = transport
        self._policy = policy
        self._owner = "" if store is None else prefix.hash_under(""), transport.identity_at(None)
        self._old_owners: list[tuple[str, str]] | None = None
        self._has_noted_prefix = False
        self._older = self
        self._carried: dict[str, dict[str, float | None]] = {}

    def follow(self, other: StoredReplies) -> None:
        """Version 0.1.0 sent every query with the documents, so its replies are looked for under the other's prefix."""
        self._older = other

    def key(self, query: Query, owner: tuple[str, str] | None = None) -> str:
        """The owner is a prefix's hash and a model's identity."""
        content = [*(owner or self._owner), self._prefix.is_shared_by(query), self._prefix.branch_texts(query)]
        return f"reply:{digest(content)}"

    def one_at_a_time(self, query: Query) -> AbstractAsyncContextManager[None]:
        """Identical queries wait for each other, so one pays and all get the reply that the next run will replay."""
        return nullcontext() if self.store is None else self._backlog.being_asked.turn(self.key(query))

    async def get(self, query: Query, scope: RunScope) -> Reply | None:
        """The stored reply. If the store cannot tell, the run stops sending: any call could be paid for already."""
        if self.store is None:
            return None
        try:
            await self.catch_up(scope)
            key = self.key(query)
            payload = self._backlog.entries.get(key) or await self._read(self.store, key, scope)
            if payload is not None:
                return _reply_in(key, payload)
            return await self._older._get_old(self.store, query, scope)
        except Exception as error:
            scope.root.stop(_unreadable(error))
            return None

    async def waits_in_batch(self, query: Query, scope: RunScope) -> bool:
        """Whether some run has submitted the query in a batch, and has not collected its reply."""
        if self.store is None:
            return False
        look_up = partial(JobRecords(self.store).place, self.key(query))
        try:
            return await self._backlog.retrying(look_up, scope, self._policy.max_wait) is not None
        except Exception as error:
            scope.root.stop(_unreadable(error))
            return False

    async def catch_up(self, scope: RunScope) -> None:
        """Wait while the store refuses writes, so that nothing is paid for that cannot be kept."""
        if self.store is not None and self._backlog.is_failing:
            await self._backlog.catch_up(self.store, scope, self._policy.max_wait)

    async def _read(self, store: Store, key: str, scope: RunScope) -> bytes | None:
        try:
            return await self._backlog.retrying(partial(store.get, key), scope, self._policy.max_wait)
        except KeyError:
            return None

    async def _get_old(self, store: Store, query: Query, scope: RunScope) -> Reply | None:
        """Version 0.1.0 had `max_tokens` and the file's name in its keys. The likely ones are tried."""
        if self._old_owners is None:
            likely = (self._transport.max_tokens, (self._policy.context_limit or 0) // 4, *_USUAL_MAX_TOKENS)
            self._old_owners = [
                (old_hash, self._transport.identity_at(max_tokens))
                for old_hash in self._old_hashes
                if await self._read(store, f"prefix:{old_hash}", scope)
                for max_tokens in dict.fromkeys([None, *(limit for limit in likely if limit)])
            ]
        for owner in self._old_owners:
            key = self.key(query, owner)
            if payload := await self._read(store, key, scope):
                return _reply_in(key, payload)
        return None

    @cached_property
    def _old_hashes(self) -> list[str]:
        """Its command named a file without its folders, or with the last of them."""
        parts = self._prefix.file_name.split("/")
        names = dict.fromkeys("/".join(parts[start:]) for start in (0, -1, -2))
        return [self._prefix.hash_under(name, whole_quotes=True) for name in names]

    def carry(self, query: Query, receipts: dict[str, float | None]) -> None:
        """Have the query's next reply keep these receipts too, as no later run would come across their replies."""
        if self.store is not None and receipts:
            self._carried.setdefault(self.key(query), {}).update(receipts)

    def with_receipts(self, query: Query, reply: Reply) -> Reply:
        """The reply with the receipts that were carried for it and, if it has just been paid for, its own."""
        receipts = dict(self._carried.get(self.key(query), {})) if self._carried else {}
        if reply.response and not reply.replayed:
            receipts[uuid4().hex[:16]] = _cost_of(reply.response)
        return replace(reply, receipts=receipts)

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
        """What the store refuses stays in the backlog."""
        key = self.key(query)
        self._carried.pop(key, None)
        with suppress(Exception):
            self._backlog.entries[key] = self._entry(query, reply)
            await self._backlog.write(store, key)
            await self._backlog.write_all(store)
            await self._note_prefix(store)

    def _entry(self, query: Query, reply: Reply) -> bytes:
        return json_bytes(
            {
                "version": _VERSION,
                "prefix_hash": self._prefix.hash,
                "query_id": query.id,
                "tail": self._prefix.tail(query),
                "response": dump_messages([reply.response])[0] if reply.response else None,
                "failure": dump_failure(reply.failure),
                "receipts": reply.receipts,
            }
        )

    async def _note_prefix(self, store: Store) -> None:
        """For whoever reads the store. No replay needs these entries, so a run never waits for them."""
        if self._has_noted_prefix:
            return
        self._has_noted_prefix = True
        prefix, text = self._prefix, self._prefix.documents.rendered
        # The documents have their own entry, which prefixes with other instructions or outputs share.
        documents = f"documents:{digest(text)}"
        record = {"version": _VERSION, "instructions": prefix.instructions, "documents": documents}
        try:
            await store.put(documents, json_bytes({"version": _VERSION, "text": text}))
            await store.put(f"prefix:2:{prefix.hash}", json_bytes(record))
        except Exception:
            self._has_noted_prefix = False


def _unreadable(error: Exception) -> Failure:
    message = f"The run stopped rather than pay twice, as a stored reply could not be read. {cause_of(error)}"
    return permanent("store_error", message)


def _cost_of(response: ModelResponse) -> float | None:
    return None if response.usage.cost is None else float(response.usage.cost)


def _reply_in(key: str, payload: bytes) -> Reply:
    try:
        entry = json.loads(payload)
        if entry["version"] > _VERSION:
            message = f"The store's entry {key} was written by a newer version of forkreduce. Upgrade."
            raise ForkReduceError(message, code="bad_store")
        if entry["response"] is None:
            return Reply(failure=adapter(Failure).validate_python(entry["failure"]), replayed=True)
        response = cast(ModelResponse, load_messages([entry["response"]])[0])
        # Version 0.1.0 kept no receipts.
        receipts = entry.get("receipts", {key: _cost_of(response)})
        return Reply(response, replayed=True, receipts=adapter(dict[str, float | None]).validate_python(receipts))
    except (ValueError, LookupError, TypeError):
        message = f"The store's entry {key} is damaged. Delete it, and that call is paid for again."
        raise ForkReduceError(message, code="bad_store") from None
