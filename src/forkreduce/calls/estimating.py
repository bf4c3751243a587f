"""Tokens and dollars for queries on one prefix, without asking them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..types.estimate import USUAL_PACK, Estimate
from ..types.policy import lowest_budget
from ..types.query import Query
from ..types.text import estimate_tokens, text_tokens
from .packing import can_pack
from .prefix import Prefix

if TYPE_CHECKING:
    from .caller import ModelCaller

LEAST_CACHED = 1024
"""Most providers cache no shorter prefix."""

_PACK_WORDING = 30
_PACK_ENTRY = 7
"""Tokens that labelling one question adds to a pack's tail, and again to its reply."""


def estimate_queries(caller: ModelCaller, queries: Sequence[Query], reply_tokens: int, *, warm: bool) -> Estimate:
    """What the queries would spend at the session's pack size, and what packing saves or would save."""
    pack = caller.settings.pack
    reply_tokens = min(reply_tokens, caller.transport.max_tokens or reply_tokens)
    single = _priced(caller, *_sizes(caller.prefix, queries, reply_tokens, 1), warm=warm)
    packed = _priced(caller, *_sizes(caller.prefix, queries, reply_tokens, pack if pack > 1 else USUAL_PACK), warm=warm)
    return replace(
        packed if pack > 1 else single,
        packing_saves=None if single.cost is None or packed.cost is None else single.cost - packed.cost,
        pack=pack,
        budget=lowest_budget(limits.budget_left for limits in caller.settings.limits),
        assumptions=("four bytes a token", "nothing is cached or stored yet"),
    )


def _sizes(prefix: Prefix, queries: Sequence[Query], reply_tokens: int, pack: int) -> tuple[int, int, int]:
    """The number of calls, the tokens of all their tails, and those of all their replies."""
    kinds = Counter(query.output for query in queries if pack > 1 and can_pack(query))
    packs = {output: math.ceil(count / pack) for output, count in kinds.items() if count > 1}
    calls = tails = replies = 0
    for query in queries:
        replies += reply_tokens
        if can_pack(query) and query.output in packs:
            tails += text_tokens(query.tail) + _PACK_ENTRY
            replies += _PACK_ENTRY
        else:
            tails += estimate_tokens(prefix.branch_bytes(query))
            calls += 1
    for output, count in packs.items():
        tails += count * (_PACK_WORDING + text_tokens(prefix.tail(Query("", output))))
        calls += count
    return calls, tails, replies


def _priced(caller: ModelCaller, calls: int, tail_tokens: int, output_tokens: int, *, warm: bool) -> Estimate:
    """Priced as so many calls of the mean size, since some rates depend on the size of a call."""
    if not calls:
        return Estimate()
    pricer, shared = caller.transport.pricer, estimate_tokens(caller.prefix.bytes)
    cached = shared if caller.transport.may_cache and shared >= LEAST_CACHED else 0
    start_together = 1 if caller.gate else caller.settings.concurrency
    writers = 0 if warm else min(calls, start_together)
    size = (shared + round(tail_tokens / calls), round(output_tokens / calls))
    plain = pricer.of_tokens(*size)
    writing, reading = pricer.of_tokens(*size, written=cached), pricer.of_tokens(*size, read=cached)
    return Estimate(
        calls=calls,
        input_tokens=calls * shared + tail_tokens,
        cache_hit_tokens=(calls - writers) * cached,
        output_tokens=output_tokens,
        cost=None if writing is None or reading is None else writers * writing + (calls - writers) * reading,
        cost_without_cache=None if plain is None else calls * plain,
    )
