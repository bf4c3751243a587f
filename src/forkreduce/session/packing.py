"""Several questions in one call, each of which ends up as if it had been asked alone."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from pydantic_ai.usage import RunUsage

from ..core.failures import TOO_LARGE, FailureKind
from ..core.listing import labelled
from ..core.outputs import PlainText
from ..core.query import BatchQuery, Query, QueryResult
from ..core.reply import Reply
from ..core.scope import current_scope, settle_all
from ..pipeline.world import OnAnswer

if TYPE_CHECKING:
    from .answering import Answering

_REQUEST = "Answer each question below on its own, as fully as if it were the only one. Give one entry for each id."
_SHARED_COUNTS = ("requests", "input_tokens", "cache_write_tokens", "cache_read_tokens", "output_tokens")


class Packer:
    def __init__(self, answering: Answering, then: OnAnswer) -> None:
        self._answering = answering
        self._calls = answering.calls
        self._then = then
        self._shares: dict[str | None, list[QueryResult[Any]]] = {}

    async def ask_all(self, queries: Sequence[Query[Any]]) -> None:
        stored = await self._answering.together(map(self._answering.recall, queries))
        replayed = [replace(r, query=q) for q, r in zip(queries, stored, strict=True) if isinstance(r, QueryResult)]
        pending = [query for query, found in zip(queries, stored, strict=True) if isinstance(found, Query)]
        half_unpacked = await self._half_unpacked(queries, {query.id for query in pending})
        unpacked = [self._unpack(query, half_unpacked[query.id]) for query in pending if query.id in half_unpacked]
        packs = packs_of([query for query in pending if query.id not in half_unpacked], self._answering)
        await self._answering.together([*map(self._then, replayed), *unpacked, *map(self._ask, packs)])

    async def _half_unpacked(
        self, queries: Sequence[Query[Any]], pending: set[str | None]
    ) -> dict[str | None, QueryResult[Any]]:
        """The stored pack of each query, where a run died between storing a pack and storing all its answers."""
        found: dict[str | None, QueryResult[Any]] = {}
        for pack in packs_of(queries, self._answering):
            if 0 < sum(query.id in pending for query in pack) < len(pack):
                stored = await self._answering.recall(pack_query(pack, self._answering))
                if isinstance(stored, QueryResult) and stored.output:
                    found.update(dict.fromkeys((query.id for query in pack), stored))
        return found

    async def _ask(self, queries: Sequence[Query[Any]]) -> None:
        if len(queries) == 1:
            await self._deliver(await self._answering.ask(queries[0]))
            return
        pack = await self._answering.ask(pack_query(queries, self._answering))
        for query, share in zip(queries, _shares(pack, len(queries)), strict=True):
            self._shares.setdefault(query.id, []).append(share)
        failure = pack.failure
        if failure and (current_scope().stopped or failure.kind in (FailureKind.TRANSPORT, FailureKind.BUDGET)):
            await settle_all(self._deliver(self._calls.unsent(query, failure)) for query in queries)
        elif failure and failure.code in TOO_LARGE:
            half = (len(queries) + 1) // 2
            await settle_all(map(self._ask, [queries[:half], queries[half:]]))
        else:
            await settle_all(self._unpack(query, pack) for query in queries)

    async def _unpack(self, query: Query[Any], pack: QueryResult[Any]) -> None:
        entries = [e for e in getattr(pack.output, "answers", ()) if isinstance(e, dict) and e.get("id") == query.id]
        if len(entries) == 1:
            reply = Reply(self._calls.prefix.response(query, json.dumps(entries[0].get("output"))), replayed=True)
            result = self._calls.result_of(query, reply)
            if result.failure is None:
                await self._calls.courier.record(query, reply)
                await self._deliver(replace(result, replayed=pack.replayed))
                return
        await self._ask([query])

    async def _deliver(self, result: QueryResult[Any]) -> None:
        await self._then(result.charged_with(self._shares.pop(result.query_id, [])))


def can_pack(query: Query[Any]) -> bool:
    return not (query.history or isinstance(query, BatchQuery) or query.output is PlainText)


def packs_of(queries: Sequence[Query[Any]], answering: Answering) -> list[Sequence[Query[Any]]]:
    """Queries of one type, in as few packs as possible and of even size, since the longest sets the wait.

    Where all the others wait for the first call to finish, the first pack is as small as it can be.
    """
    groups: dict[object, list[Query[Any]]] = {}
    for query in queries:
        groups.setdefault(query.output if can_pack(query) else query.id, []).append(query)
    packs: list[Sequence[Query[Any]]] = []
    for group in groups.values():
        count = -(-len(group) // answering.pack)
        if not packs and count > 1 and answering.calls.waits_for_first_reply:
            first = len(group) - (count - 1) * answering.pack
            packs, group, count = [group[:first]], group[first:], count - 1
        packs += [group[len(group) * n // count : len(group) * (n + 1) // count] for n in range(count)]
    return packs


def pack_query(queries: Sequence[Query[Any]], answering: Answering) -> BatchQuery[Any]:
    first = queries[0]
    tail = "\n\n".join([_REQUEST, *(f"id: {query.id}\n{labelled('question', query.tail)}" for query in queries)])
    return BatchQuery(tail, answering.prefix.packs[first.output], f"pack-{first.id}-{len(queries)}", round=first.round)


def _shares(pack: QueryResult[Any], count: int) -> list[QueryResult[Any]]:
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
