"""Tokens and dollars for queries on one prefix, without asking them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.estimate import USUAL_PACK, Estimate
from ..core.policy import Policy
from ..core.query import Query
from ..core.text import estimate_tokens, text_tokens
from .calls import Calls
from .packing import can_pack

LEAST_CACHED = 1024
"""Most providers cache no shorter prefix."""
_PACK_WORDING = 30
_PACK_ENTRY = 7
"""Tokens that labelling one question adds to a pack's tail, and again to its reply."""


class Estimator:
    def __init__(self, calls: Calls, policy: Policy, pack: int, *, warm: bool) -> None:
        self._calls = calls
        self._prefix = calls.prefix
        self._pack = pack
        self._prefix_tokens = estimate_tokens(calls.prefix.bytes)
        self._cold_calls = 0 if warm else 1 if calls.gate else policy.concurrency

    def of(self, queries: Sequence[Query[Any]], reply_tokens: int) -> Estimate:
        reply_tokens = min(reply_tokens, self._calls.sender.max_tokens or reply_tokens)
        single = self._at_pack(1, queries, reply_tokens)
        packed = self._at_pack(self._pack if self._pack > 1 else USUAL_PACK, queries, reply_tokens)
        return replace(
            packed if self._pack > 1 else single,
            packing_saves=None if single.cost is None or packed.cost is None else single.cost - packed.cost,
            pack=self._pack,
            budget=self._calls.ledger.left,
            assumptions=("four bytes a token", "nothing is cached or stored yet"),
        )

    def _at_pack(self, size: int, queries: Sequence[Query[Any]], reply_tokens: int) -> Estimate:
        kinds = Counter(query.output for query in queries if size > 1 and can_pack(query))
        packs = {output: -(-count // size) for output, count in kinds.items() if count > 1}
        packed = [query for query in queries if can_pack(query) and query.output in packs]
        alone = [query for query in queries if not (can_pack(query) and query.output in packs)]
        tails = sum(estimate_tokens(self._prefix.branch_bytes(query)) for query in alone)
        tails += sum(text_tokens(query.tail) + _PACK_ENTRY for query in packed)
        for output, count in packs.items():
            tails += count * (_PACK_WORDING + text_tokens(self._prefix.tail(Query("", output))))
        replies = len(queries) * reply_tokens + len(packed) * _PACK_ENTRY
        return self._priced(len(alone) + sum(packs.values()), tails, replies)

    def _priced(self, calls: int, tail_tokens: int, output_tokens: int) -> Estimate:
        """Priced as so many calls of the mean size, since some rates depend on the size of a call."""
        if not calls:
            return Estimate()
        sender, shared = self._calls.sender, self._prefix_tokens
        cached = shared if sender.may_cache and shared >= LEAST_CACHED else 0
        writers = min(calls, self._cold_calls)
        size = (shared + round(tail_tokens / calls), round(output_tokens / calls))
        plain = sender.pricer.of_tokens(*size)
        writing, reading = sender.pricer.of_tokens(*size, written=cached), sender.pricer.of_tokens(*size, read=cached)
        return Estimate(
            calls=calls,
            input_tokens=calls * shared + tail_tokens,
            cache_hit_tokens=(calls - writers) * cached,
            output_tokens=output_tokens,
            cost=None if writing is None or reading is None else writers * writing + (calls - writers) * reading,
            cost_without_cache=None if plain is None else calls * plain,
        )
