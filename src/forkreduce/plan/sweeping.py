"""Gathering a long list stretch by stretch, on the prefix that is cached already."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, cast

from pydantic import BaseModel
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import Model
from typing_extensions import TypeVar

from ..calls.caller import Caller, ModelCaller, OnAnswer
from ..calls.scope import RunScope
from ..types.checks import STRETCH_FAILED, CheckFailure
from ..types.estimate import Estimate
from ..types.failures import Failure, permanent
from ..types.query import BatchQuery, Query, QueryResult, Stretch
from ..types.text import page_ranges
from .prompts import MOST_ITEMS, stretch_tail
from .scheduling import Scheduler
from .sweep_items import Listed, Places, items_of, joined_items, joined_output

T = TypeVar("T", bound=BaseModel)

_STRETCH_CHARACTERS = 24_000
_LONG = 20
"""A model may have ended a list of this many items because it was long enough."""
_SHORT = 5
"""A list of fewer is believed, unless the longest replies tie. In between, one is doubted if it ends early."""
_QUOTED_SHARE = 0.5
"""For estimates: the length of a list, against that of its text."""


class SweepingCaller:
    """Wraps a session's caller, and gathers the lists of the queries that have `sweep`."""

    def __init__(self, inner: Caller, parts: Sequence[ModelCaller]) -> None:
        self._inner = inner
        self._parts = parts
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
        others = [query for query in queries if not query.sweep]
        total = self._inner.estimate(others, reply_tokens, warm=warm)
        if len(others) == len(queries):
            return total
        places = Places(self.prefix.documents, ())
        for part in self._parts:
            stretches = _stretches_of(part, places)
            asked = [_query_for(query, blocks, places) for query in queries if query.sweep for blocks in stretches]
            characters = _QUOTED_SHARE * len(part.prefix.documents.rendered) / len(stretches)
            total += part.estimate(asked, part.prefix.ratio.tokens_in(int(characters)), warm=warm or bool(others))
        return total.assuming("a sweep takes one call for each stretch, and its list is half as long as the text")

    async def is_stored(self, query: Query) -> bool:
        if not query.sweep:
            return await self._inner.is_stored(query)
        places = Places(self.prefix.documents, ())
        asked = [
            (part, _query_for(query, each, places)) for part in self._parts for each in _stretches_of(part, places)
        ]
        return all([await part.is_stored(stretch) for part, stretch in asked])

    async def ask(self, query: Query[T], scope: RunScope) -> QueryResult[T]:
        if not query.sweep:
            return await self._inner.ask(query, scope)
        return cast(QueryResult[T], await _Sweep(self._inner, self._parts, query, scope).run())

    async def ask_each(self, queries: Sequence[Query], scope: RunScope, then: OnAnswer) -> None:
        async def sweep(query: Query) -> None:
            await then(await self.ask(query, scope))

        sweeps = [query for query in queries if query.sweep]
        others = self._inner.ask_each([query for query in queries if not query.sweep], scope, then)
        await (scope.gather([others, *map(sweep, sweeps)]) if sweeps else others)


class _Asked(NamedTuple):
    """One call of a sweep."""

    call: QueryResult
    listed: Listed | None


class _Sweep:
    """One query on its way through the stretches."""

    def __init__(self, caller: Caller, parts: Sequence[ModelCaller], query: Query, scope: RunScope) -> None:
        self._caller = caller
        self._parts = parts
        self._query = query
        self._field = query.sweep or ""
        self._scope = scope
        self._places = Places(caller.prefix.documents, scope.citation_fields)
        self._asked: dict[tuple[int, int, int], _Asked] = {}
        """By the stretch's first block, its end and its part, in which order they are joined."""
        self._gaps: dict[range, Failure] = {}
        self._longest = _LONG
        """The most items in any reply. That may be where this model stops."""
        self._fewest_doubted = _SHORT
        self._skips_items = False
        """The model was seen to leave items out from the middle of a long list."""

    @property
    def _replies(self) -> list[Listed]:
        return [listed for key in sorted(self._asked) if (listed := self._asked[key].listed)]

    async def run(self) -> QueryResult:
        await Scheduler().map(self._cover_part, self._parts)
        counts = [len(reply.items) for reply in self._replies]
        self._longest = max(counts, default=0)
        if self._longest > 1 and counts.count(self._longest) > 1:  # Such a tie may be a limit, however low.
            self._fewest_doubted = min(_SHORT, self._longest)
        self._skips_items = await self._finds_skipped_items()
        # With that known, more replies may be in doubt. Nothing is asked twice.
        await Scheduler().map(self._cover_part, self._parts)
        return self._result()

    async def _cover_part(self, part: ModelCaller) -> None:
        await self._scope.gather(self._cover(part, blocks) for blocks in _stretches_of(part, self._places))

    async def _cover(self, part: ModelCaller, blocks: range) -> None:
        """Ask for the stretch, and then for whatever of it the reply may not have reached."""
        call, listed = await self._ask(part, blocks)
        further: list[range] = []
        if listed:
            further = self._still_to_ask(listed)
        elif call.failure and call.failure.code == "truncated" and len(blocks) > 1:
            further = _halves(blocks, self._places)
        elif call.failure:
            self._gaps[blocks] = call.failure
        await self._scope.gather(self._cover(part, each) for each in further)

    async def _ask(self, part: ModelCaller, blocks: range) -> _Asked:
        key = blocks.start, blocks.stop, self._parts.index(part)
        if key not in self._asked:
            call = await part.ask(_query_for(self._query, blocks, self._places), self._scope)
            items = self._places.items(items_of(call.output, self._field), blocks)
            self._asked[key] = _Asked(call, None if call.output is None else Listed(blocks, call.output, items))
        return self._asked[key]

    def _still_to_ask(self, listed: Listed) -> list[range]:
        blocks, places, count = listed.blocks, self._places, len(listed.items)
        inside = [item for item in listed.items if item.block is not None and item.block in blocks]
        outside = [item for item in listed.items if item.end > item.start and item.block not in blocks]
        if count < self._fewest_doubted:
            return []
        if len(outside) > max(_SHORT, len(inside)):
            self._gaps[blocks] = permanent("stretch_ignored", "The model listed the items of other pages.")
            return []
        is_long = count >= _LONG
        is_ordered = all((one.block or 0) <= (other.block or 0) for one, other in pairwise(inside))
        if len(blocks) > 1 and (self._skips_items or not (inside and is_ordered)):
            return _halves(blocks, places) if is_long else []
        reached = max((item.end for item in inside), default=places.starts[blocks.start])
        left = places.starts[blocks.stop] - reached
        spacing = max(1, reached - min((item.start for item in inside), default=0)) / count
        if len(blocks) == 1:
            if count >= MOST_ITEMS and left > 2 * spacing:
                message = "One block has so many items that the model may have stopped early. Use split_text on it."
                self._gaps[blocks] = permanent("list_too_long", message)
            return []
        if left <= (spacing / 4 if is_long or count >= self._longest else 4 * spacing):
            return []
        # The block in which it stopped is asked again, since it may have more.
        rest = range(cast(int, inside[-1].block), blocks.stop)
        if rest == blocks:
            return [blocks[:1], blocks[1:]] if is_long else [blocks[1:]]
        return _halves(rest, places) if is_long and left > 2 * MOST_ITEMS * spacing and rest[1:] else [rest]

    async def _finds_skipped_items(self) -> bool:
        """A model can shorten a list by skipping. So half of the longest one is asked for again, as a sample."""
        long = {
            key: listed
            for key in sorted(self._asked)
            if (listed := self._asked[key].listed) and len(listed.items) >= _LONG and listed.blocks[1:]
        }
        if not long:
            return False
        key = max(long, key=lambda key: len(long[key].items))
        known = joined_items(self._replies)
        half = _halves(long[key].blocks, self._places)[0]
        call, sample = await self._ask(self._parts[key[-1]], half)
        if sample is None:
            assert call.failure is not None
            if call.failure.code == "truncated":
                return True
            for listed in long.values():  # Without the sample, none of them is known to be whole.
                self._gaps.setdefault(listed.blocks, call.failure)
            return False
        quoted = [item for item in sample.items if item.end > item.start]
        return sum(not any(map(item.overlaps, known)) for item in quoted) >= 2

    def _result(self) -> QueryResult:
        query, replies = self._query, self._replies
        calls = [self._asked[key].call for key in sorted(self._asked)]
        gaps = sorted(self._gaps.items(), key=lambda gap: gap[0].start)
        result = replace(calls[-1], query_id=query.id or "", query=query, prefix_hash=self._caller.prefix.hash)
        if not replies:
            result.failure = replace(gaps[0][1], query_id=query.id)
            return result.charged_with(calls[:-1])
        items = joined_items(replies)
        starts = [item.start for item in items]
        result.output = joined_output(replies, self._field, [item.value for item in items])
        result.failure = None
        result.messages = self._caller.transcript(query, result.output)
        result.check_failures = [self._fault(blocks, failure) for blocks, failure in gaps]
        result.needs_review = bool(gaps)
        result.stretches = []
        for blocks in dict.fromkeys(each for part in self._parts for each in _stretches_of(part, self._places)):
            start, end = self._places.starts[blocks.start], self._places.starts[blocks.stop]
            failure = next((replace(cause, query_id=query.id) for gap, cause in gaps if gap.start in blocks), None)
            count = bisect_left(starts, end) - bisect_left(starts, start)
            result.stretches.append(Stretch(*_ends(blocks, self._places), count, failure))
        return result.charged_with(calls[:-1])

    def _fault(self, blocks: range, failure: Failure) -> CheckFailure:
        """Its path lies inside the list and in no item, so the items that were found stay verified."""
        first, last = _ends(blocks, self._places)
        pages = list(dict.fromkeys(page for number in blocks if (page := self._places.blocks[number].page)))
        where = f"blocks {first} to {last}"
        if pages and len(self._caller.prefix.documents.documents) == 1:
            where = f"{'pages' if pages[1:] else 'page'} {page_ranges(pages)}"
        message = f"The list may lack the items of {where}."
        return CheckFailure(STRETCH_FAILED, message, f"{self._field}[{first}..{last}]", first)


def _stretches_of(part: ModelCaller, places: Places) -> list[range]:
    """The part's blocks, in stretches of even size."""
    ids = list(part.prefix.documents.blocks)
    blocks = range(places.numbers[ids[0]], places.numbers[ids[-1]] + 1)
    return _divided(blocks, places, math.ceil(places.size(blocks) / _STRETCH_CHARACTERS))


def _divided(blocks: range, places: Places, count: int) -> list[range]:
    start, size = places.starts[blocks.start], places.size(blocks)
    cuts = {bisect_left(places.starts, start + size * number / count, hi=blocks.stop - 1) for number in range(1, count)}
    return [range(first, stop) for first, stop in pairwise(sorted({blocks.start, *cuts, blocks.stop}))]


def _halves(blocks: range, places: Places) -> list[range]:
    return _divided(blocks, places, 2)


def _ends(blocks: range, places: Places) -> tuple[str, str]:
    return places.blocks[blocks[0]].block_id, places.blocks[blocks[-1]].block_id


def _query_for(query: Query, blocks: range, places: Places) -> BatchQuery:
    first, last = _ends(blocks, places)
    tail = stretch_tail(query.tail, first, last)
    name = f"{query.id}:{first}-{last}"
    return BatchQuery(tail, query.output, name, meta=query.meta, round=query.round, can_be_halved=len(blocks) > 1)
