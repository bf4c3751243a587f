"""Several questions in one call, each of which ends up as if it had been asked alone."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import Model
from pydantic_ai.usage import RunUsage
from typing_extensions import TypeVar

from ..types.errors import require_count
from ..types.estimate import Estimate
from ..types.failures import TOO_LARGE, FailureKind
from ..types.listing import labelled
from ..types.outputs import PlainText
from ..types.query import BatchQuery, Query, QueryResult
from ..types.walk import fields_of
from .models import longest_reply, members
from .scope import RunScope
from .transport import Reply

if TYPE_CHECKING:
    from .caller import Caller, ModelCaller, OnAnswer

T = TypeVar("T", bound=BaseModel)

Pack = int | Literal["all"]

ANSWER_TOKENS = 350
"""The room that a pack's reply has for each answer. It is a mean, so a few long answers fit among short ones."""
_LARGEST_PACK = 100
"""What `"all"` stops at, since a longer reply could outlast the timeout."""

_REQUEST = "Answer each question below on its own, as fully as if it were the only one. Give one entry for each id."
_SHARED_COUNTS = ("requests", "input_tokens", "cache_write_tokens", "cache_read_tokens", "output_tokens")


class PackingCaller:
    """Wraps a caller, and puts the queries that are asked together into packs."""

    def __init__(self, inner: ModelCaller) -> None:
        self._inner = inner
        self.prefix = inner.prefix
        self.policy = inner.policy

    def starts_with_prefix(self, messages: Sequence[ModelMessage]) -> bool:
        return self._inner.starts_with_prefix(messages)

    def without_documents(self, output: type[BaseModel], model: Model | str | None) -> Caller:
        return self._inner.without_documents(output, model)

    def room(self) -> int | None:
        return self._inner.room()

    def transcript(self, query: Query, output: BaseModel) -> list[ModelMessage]:
        return self._inner.transcript(query, output)

    def estimate(self, queries: Sequence[Query], reply_tokens: int, *, warm: bool = False) -> Estimate:
        return self._inner.estimate(queries, reply_tokens, warm=warm)

    async def is_stored(self, query: Query) -> bool:
        return await self._inner.is_stored(query)

    async def ask(self, query: Query[T], scope: RunScope) -> QueryResult[T]:
        return await self._inner.ask(query, scope)

    async def ask_each(self, queries: Sequence[Query], scope: RunScope, then: OnAnswer) -> None:
        async def deliver(result: QueryResult) -> None:
            await then(self._inner.with_whole_quotes(result, scope))

        await _Packing(self._inner, scope, deliver).ask_all(queries)


class _Packing:
    """One set of queries on its way through packs."""

    def __init__(self, caller: ModelCaller, scope: RunScope, then: OnAnswer) -> None:
        self._caller = caller
        self._scope = scope
        self._then = then
        self._shares: dict[str | None, list[QueryResult]] = {}
        """Each query's part of what its packs have cost."""

    async def ask_all(self, queries: Sequence[Query]) -> None:
        stored = await self._scope.gather(self._caller.recall(query, self._scope) for query in queries)
        replayed, missing = [], []
        for query, found in zip(queries, stored, strict=True):
            if isinstance(found, QueryResult):
                replayed.append(replace(found, query=query))
            else:
                missing.append(query)
        stored_packs = await self._half_unpacked(queries, {query.id for query in missing})
        for query in missing:
            if query.id in stored_packs:
                self._caller.replies.carry(query, stored_packs[query.id].receipts)
        unpacking = [self._unpack(query, stored_packs[query.id]) for query in missing if query.id in stored_packs]
        packs = await self._packs_to_ask([query for query in missing if query.id not in stored_packs])
        await self._scope.gather([*map(self._then, replayed), *unpacking, *map(self._ask, packs)])

    async def _packs_to_ask(self, queries: Sequence[Query]) -> list[Sequence[Query]]:
        """Where a batch run has left packs waiting, a live run forms the same ones, and so collects them."""
        batched = self._packs_of(queries, is_batch=True)
        for pack in batched:
            asked = self._pack_query(pack) if len(pack) > 1 else pack[0]
            if await self._caller.was_left_in_batch(asked, self._scope):
                return batched
        return self._packs_of(queries, is_batch=self._caller.settings.delivery == "batch")

    async def _half_unpacked(self, queries: Sequence[Query], missing: set[str | None]) -> dict[str | None, QueryResult]:
        """The stored pack of each query, where a run died between storing a pack and storing all its answers."""
        found: dict[str | None, QueryResult] = {}
        for pack in (*self._packs_of(queries, is_batch=False), *self._packs_of(queries, is_batch=True)):
            if 0 < sum(query.id in missing for query in pack) < len(pack):
                stored = await self._caller.recall(self._pack_query(pack), self._scope)
                if isinstance(stored, QueryResult) and stored.output:
                    found.update(dict.fromkeys((query.id for query in pack), stored))
        return found

    async def _ask(self, queries: Sequence[Query]) -> None:
        scope = self._scope
        if len(queries) == 1:
            await self._deliver(await self._caller.ask(queries[0], scope))
            return
        pack = await self._caller.ask(self._pack_query(queries), scope)
        for query, share in zip(queries, _shares(pack, len(queries)), strict=True):
            self._shares.setdefault(query.id, []).append(share)
            self._caller.replies.carry(query, pack.receipts)
        failure = pack.failure
        if failure and (scope.stopped or failure.kind in (FailureKind.TRANSPORT, FailureKind.BUDGET)):
            await scope.gather(self._deliver(self._caller.unsent(query, failure)) for query in queries)
        elif failure and failure.code in TOO_LARGE:
            half = (len(queries) + 1) // 2
            await scope.gather(map(self._ask, [queries[:half], queries[half:]]))
        else:
            await scope.gather(self._unpack(query, pack) for query in queries)

    async def _unpack(self, query: Query, pack: QueryResult) -> None:
        """Take the query's answer out of the pack and store it as its own reply, or else ask it alone."""
        answers = fields_of(pack.output).get("answers", ())
        own = [entry for entry in answers if isinstance(entry, dict) and entry.get("id") == query.id]
        if len(own) == 1:
            reply = Reply(self._caller.prefix.response(query, json.dumps(own[0].get("output"))), replayed=True)
            reply = self._caller.replies.with_receipts(query, reply)
            result = self._caller.result_of(query, reply)
            if result.failure is None:
                await self._caller.replies.keep(query, reply)
                await self._deliver(replace(result, replayed=pack.replayed))
                return
        await self._ask([query])

    async def _deliver(self, result: QueryResult) -> None:
        await self._then(result.charged_with(self._shares.pop(result.query_id, [])))

    def _packs_of(self, queries: Sequence[Query], *, is_batch: bool) -> list[Sequence[Query]]:
        """Queries of one type, in as few packs as possible and of even size, since the longest sets the wait.

        Where all the others wait for the first call to finish, the first pack is as small as it can be. So it is
        in a batch: with all but the first full, a killed run forms the same packs again, and finds those it submitted.
        """
        size = self._caller.settings.pack
        groups: dict[object, list[Query]] = {}
        for query in queries:
            groups.setdefault(query.output if can_pack(query) else query.id, []).append(query)
        packs: list[Sequence[Query]] = []
        for group in groups.values():
            count = math.ceil(len(group) / size)
            if count > 1 and (is_batch or (not packs and self._caller.warming.waits_for_first_reply)):
                count -= 1
                first = len(group) - count * size
                packs.append(group[:first])
                group = group[first:]
            packs += [group[len(group) * n // count : len(group) * (n + 1) // count] for n in range(count)]
        return packs

    def _pack_query(self, queries: Sequence[Query]) -> BatchQuery:
        first = queries[0]
        tail = "\n\n".join([_REQUEST, *(f"id: {query.id}\n{labelled('question', query.tail)}" for query in queries)])
        output = self._caller.prefix.packs[first.output]
        return BatchQuery(tail, output, f"pack-{first.id}-{len(queries)}", round=first.round)


def require_pack(pack: Pack) -> None:
    if pack != "all":
        require_count("pack", pack)


def pack_size(pack: Pack, model: Model, settings: Mapping[str, object]) -> int:
    """The most questions in one call: as many as were asked for, if the reply limit holds their answers."""
    size = _LARGEST_PACK if pack == "all" else pack
    limit = longest_reply(model, settings)
    if limit is None:
        return size
    if reasons(model, settings):
        limit //= 2
    # Packing stays on under any limit, because turning it off changes the prefix and so the store's keys.
    return min(size, max(2, limit // ANSWER_TOKENS))


def reasons(model: Model, settings: Mapping[str, object]) -> bool:
    """Whether the model reasons before it answers, which counts against the reply limit."""
    profiles = [member.profile for member in members(model)]
    by_default = any(
        each.get("thinking_always_enabled") or each.get("thinking_enabled_by_default") for each in profiles
    )
    return by_default or bool({**(model.settings or {}), **settings}.get("thinking"))


def can_pack(query: Query) -> bool:
    """Only a fresh question with a structured answer can share a call."""
    return not (query.history or isinstance(query, BatchQuery) or query.output is PlainText)


def _shares(pack: QueryResult, count: int) -> list[QueryResult]:
    """The pack's spending in even parts that add up to the whole."""

    def part(total: int, number: int) -> int:
        return total // count + (number < total % count)

    def usage(number: int) -> RunUsage:
        share = RunUsage(details={name: part(total, number) for name, total in pack.usage.details.items()})
        for name in _SHARED_COUNTS:
            setattr(share, name, part(getattr(pack.usage, name), number))
        share.cost = None if pack.usage.cost is None else pack.usage.cost / Decimal(count)
        return share

    return [
        replace(
            pack,
            usage=usage(number),
            cache_hit_tokens=part(pack.cache_hit_tokens, number),
            elapsed_ms=pack.elapsed_ms / count,
            warmup_ms=pack.warmup_ms / count,
            warmup_cost=pack.warmup_cost / count,
        )
        for number in range(count)
    ]
