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
from ..types.text import count_bytes
from .batches.transport import BatchTransport
from .batches.waves import Size
from .packing import can_pack
from .prefix import Prefix
from .warmup import LEAST_CACHED as LEAST_CACHED

if TYPE_CHECKING:
    from .caller import ModelCaller

_LATENCY, _READ_A_SECOND, _WRITTEN_A_SECOND = 0.4, 10_000, 60
_LONGEST_TO_MEAN = 4
_PACK_WORDING = 30
_PACK_ENTRY = 7
"""Tokens that labelling one question adds to a pack's tail, and again to its reply."""


def estimate_queries(caller: ModelCaller, queries: Sequence[Query], reply_tokens: int, *, warm: bool) -> Estimate:
    """What the queries would spend at the session's pack size, and what packing saves or would save."""
    pack = caller.settings.pack
    reply_tokens = min(reply_tokens, caller.transport.max_tokens or reply_tokens)
    single = _priced(caller, *_sizes(caller.prefix, queries, reply_tokens, 1), warm=warm)
    packed = _priced(caller, *_sizes(caller.prefix, queries, reply_tokens, pack if pack > 1 else USUAL_PACK), warm=warm)
    if isinstance(caller.transport, BatchTransport) and not warm:
        caller.transport.estimated_calls = (packed if pack > 1 else single).calls
    return replace(
        _timed(caller, packed if pack > 1 else single, warm=warm),
        packing_saves=None if single.cost is None or packed.cost is None else single.cost - packed.cost,
        pack=pack,
        budget=lowest_budget(limits.budget_left for limits in caller.settings.limits),
        assumptions=_assumptions(caller),
    )


def _timed(caller: ModelCaller, estimate: Estimate, *, warm: bool) -> Estimate:
    """The calls go in waves of the session's width, after the one that fills the cache."""
    if not estimate.calls:
        return estimate
    if caller.settings.delivery != "live":
        return replace(estimate, seconds=None)
    reading = (estimate.input_tokens - estimate.cache_hit_tokens) / _READ_A_SECOND
    writing = estimate.output_tokens / _WRITTEN_A_SECOND
    busy = estimate.calls * _LATENCY + reading + writing
    width = caller.settings.expected_width(estimate)
    # The longest of several replies sets the wait.
    longest = _LATENCY + writing / estimate.calls * min(_LONGEST_TO_MEAN, estimate.calls**0.5)
    seconds = max(longest, busy / width)
    if caller.warming.gate and not warm:
        seconds += _LATENCY + caller.prefix.ratio.tokens_in(caller.prefix.bytes) / _READ_A_SECOND
        seconds += writing / estimate.calls if caller.warming.waits_for_first_reply and estimate.calls > 1 else 0
    return replace(estimate, seconds=seconds, busy_seconds=busy)


def _assumptions(caller: ModelCaller) -> tuple[str, ...]:
    assumptions = [f"{caller.prefix.ratio.current:.2g} bytes a token", "nothing is cached yet"]
    if caller.settings.delivery == "live":
        assumptions.append(f"a call writes {_WRITTEN_A_SECOND} tokens a second")
    if caller.transport.cache_use == "rewritten":
        assumptions.append("no cache marker is sent, so every call pays for a cache write")
    elif caller.transport.cache_use == "unused":
        assumptions.append("no cache marker is sent, so nothing is read from the cache")
    return tuple(assumptions)


def _sizes(prefix: Prefix, queries: Sequence[Query], reply_tokens: int, pack: int) -> tuple[int, int, int]:
    """The number of calls, the tokens of all their tails, and those of all their replies."""
    kinds = Counter(query.output for query in queries if pack > 1 and can_pack(query))
    packs = {output: math.ceil(count / pack) for output, count in kinds.items() if count > 1}
    tokens_in = prefix.ratio.tokens_in
    calls = tails = replies = 0
    for query in queries:
        replies += reply_tokens
        if can_pack(query) and query.output in packs:
            tails += tokens_in(count_bytes(query.tail)) + _PACK_ENTRY
            replies += _PACK_ENTRY
        else:
            tails += tokens_in(prefix.branch_bytes(query))
            calls += 1
    for output, count in packs.items():
        tails += count * (_PACK_WORDING + tokens_in(count_bytes(prefix.tail(Query("", output)))))
        calls += count
    return calls, tails, replies


def _priced(caller: ModelCaller, calls: int, tail_tokens: int, output_tokens: int, *, warm: bool) -> Estimate:
    """Priced as so many calls of the mean size, since some rates depend on the size of a call."""
    if not calls:
        return Estimate()
    pricer = caller.transport.pricer
    shared = caller.prefix.ratio.tokens_in(caller.prefix.bytes)
    if isinstance(caller.transport, BatchTransport):
        mean = Size(shared, round(tail_tokens / calls), round(output_tokens / calls))
        return caller.transport.estimate(calls, mean, warm=warm)
    cache_use = caller.transport.cache_use if shared >= LEAST_CACHED else "unused"
    cached = shared if cache_use == "read" else 0
    start_together = 1 if caller.warming.gate else caller.settings.concurrency
    writers = 0 if warm else min(calls, start_together)
    size = (shared + round(tail_tokens / calls), round(output_tokens / calls))
    plain = pricer.of_tokens(*size)
    writing, reading = pricer.of_tokens(*size, written=cached), pricer.of_tokens(*size, read=cached)
    if cache_use == "rewritten":
        writing = reading = pricer.of_tokens(*size, written=size[0])
    return Estimate(
        calls=calls,
        input_tokens=calls * shared + tail_tokens,
        cache_hit_tokens=(calls - writers) * cached,
        output_tokens=output_tokens,
        cost=None if writing is None or reading is None else writers * writing + (calls - writers) * reading,
        cost_without_cache=None if plain is None else calls * plain,
    )
