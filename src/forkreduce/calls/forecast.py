"""What a call tells the limits: beforehand the most that it may spend, and afterwards what it did spend."""

from __future__ import annotations

import math
from functools import cache

from pydantic_ai.usage import RequestUsage

from ..types.policy import Budget, Policy
from ..types.query import Query, QueryResult
from ..types.usage import ESTIMATED
from .errors import REPLY_LOST, THROTTLED
from .executor import pause_for
from .ledger import Hold, Outcome, Spend
from .prefix import Prefix
from .pricing import Pricer, cache_hits
from .transport import Sender, Transport

_TEMPLATE_TOKENS = 1000
"""Room for what a provider adds to a prompt: role markers, and its own words about tools."""
_PRICED_TOKENS = 100
"""Bounds are priced in steps of so many tokens, since looking a price up is slow."""


class Forecast:
    """Sizes the calls on one prefix, and learns from their replies."""

    def __init__(self, prefix: Prefix, transport: Transport) -> None:
        self._prefix = prefix
        self._transport = transport
        self._prefix_tokens_at_most = prefix.bytes + _TEMPLATE_TOKENS
        self._cost_at_most = cache(Pricer.at_most)
        self._latest_cost: float | None = None
        self._is_cached = False

    def learn_from(self, usage: RequestUsage) -> None:
        self._latest_cost = float(usage.cost or 0)
        self.learn_from_prompt(usage)

    def learn_from_prompt(self, usage: RequestUsage) -> None:
        """Learn the prefix's size and whether it is cached, which the start of a stream can show."""
        self._is_cached |= bool(cache_hits(usage))
        if not usage.details.get(ESTIMATED):
            # The shortest prompt on this prefix is the nearest to the prefix alone.
            if usage.input_tokens + _TEMPLATE_TOKENS // 10 < self._prefix_tokens_at_most:
                self._prefix.ratio.learn(self._prefix.bytes, usage.input_tokens)
            self._prefix_tokens_at_most = min(self._prefix_tokens_at_most, usage.input_tokens + _TEMPLATE_TOKENS // 10)

    def hold(self, id: str, query: Query, policy: Policy, is_paced: bool, owner: str, sender: Sender) -> Hold:
        """The query's claim on limits with this policy. Only the figures that the policy needs are worked out."""
        bound = self._upper_bound(query, policy.budget, sender.pricer) if policy.budget else Spend(requests=1)
        rate_tokens = self._expected_rate_tokens(query) if policy.tokens_per_minute else 0
        return Hold(
            id,
            bound,
            is_paced and sender.is_paced,
            rate_tokens,
            owner,
            lacks_max_tokens=not self._transport.max_tokens,
            has_documents=bool(self._prefix.documents.documents),
        )

    def outcome(self, id: str, policy: Policy, result: QueryResult | None = None) -> Outcome:
        """What the hold came to. Without a result, nothing was sent."""
        if result is None:
            return Outcome(id)
        usage = result.usage
        detail = result.failure.detail if result.failure else {}
        cost = float(usage.cost or 0)
        free_tokens = 0 if self._transport.meters_cache_reads else result.cache_hit_tokens
        is_lost = bool(detail.get(REPLY_LOST))
        has_no_bound = policy.budget and policy.budget.max_cost is not None and self._transport.longest_reply is None
        return Outcome(
            id,
            spent=Spend(
                usage.requests,
                usage.input_tokens,
                usage.output_tokens,
                cost,
                result.cache_hit_tokens,
                usage.cache_write_tokens,
            ),
            is_lost=is_lost,
            lost_cost=self._likely_cost(result) if is_lost and has_no_bound else 0.0,
            rate_tokens=usage.total_tokens - free_tokens,
            got_reply=bool(usage.total_tokens),
            was_throttled=bool(detail.get(THROTTLED)),
            pause=pause_for(result.failure, policy),
        )

    def _upper_bound(self, query: Query, budget: Budget, pricer: Pricer) -> Spend:
        """No token is shorter than a byte, any may be a cache write, and each model of a fallback may be tried."""
        input_tokens = self._prefix_tokens_at_most + self._prefix.branch_bytes(query)
        output_tokens = self._transport.longest_reply
        models = self._transport.model_count
        if output_tokens is None:
            return Spend(1, input_tokens * models, math.inf, math.inf)
        cost = 0.0
        if budget.max_cost is not None:
            cost = self._cost_at_most(pricer, math.ceil(input_tokens / _PRICED_TOKENS) * _PRICED_TOKENS, output_tokens)
        return Spend(1, input_tokens * models, output_tokens * models, cost * models)

    def _likely_cost(self, lost: QueryResult) -> float:
        """That of the latest reply or, before the first, of sending the prompt cold."""
        if self._latest_cost is not None:
            return self._latest_cost
        assert lost.query is not None
        tokens = self._prefix.ratio.tokens_in(self._prefix.bytes + self._prefix.branch_bytes(lost.query))
        return self._transport.pricer.at_most(tokens, 0)

    def _expected_rate_tokens(self, query: Query) -> int:
        size = self._prefix.branch_bytes(query)
        if self._transport.meters_cache_reads or not self._is_cached:
            size += self._prefix.bytes
        return self._prefix.ratio.tokens_in(size)
