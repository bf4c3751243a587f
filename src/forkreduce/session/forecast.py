"""What the next call on a prefix may spend, learning from the replies so far."""

from __future__ import annotations

from typing import Any

from pydantic_ai.usage import RequestUsage

from ..core.prefix import Prefix
from ..core.query import Query, QueryResult
from ..core.text import estimate_tokens
from ..core.usage import ESTIMATED
from ..execution.budget import Amount
from ..models.choice import members
from ..models.pricing import cache_hits
from ..models.sender import Sender

_TEMPLATE_TOKENS = 1000
"""Room for what a provider adds to a prompt: role markers, and its own words about tools."""


class Forecast:
    def __init__(self, prefix: Prefix, sender: Sender) -> None:
        self._prefix = prefix
        self._sender = sender
        self._models = members(sender.model)
        self._reads_are_unmetered = self._models[0].system in ("anthropic", "bedrock")
        self._prefix_tokens_at_most = prefix.bytes + _TEMPLATE_TOKENS
        self._latest_cost: float | None = None
        self._is_cached = False

    def learn_from(self, usage: RequestUsage) -> None:
        self._latest_cost = float(usage.cost or 0)
        self._is_cached |= bool(cache_hits(usage))
        if not usage.details.get(ESTIMATED):
            self._prefix_tokens_at_most = min(self._prefix_tokens_at_most, usage.input_tokens + _TEMPLATE_TOKENS // 10)

    def upper_bound(self, query: Query[Any], *, priced: bool) -> Amount:
        """No token is shorter than a byte, any may be a cache write, and each model of a fallback may be tried."""
        input_tokens = self._prefix_tokens_at_most + self._prefix.branch_bytes(query)
        if (output_tokens := self._sender.longest_reply) is None:
            one = Amount(input_tokens, float("inf"), float("inf"))
        else:
            one = Amount(
                input_tokens, output_tokens, self._sender.pricer.at_most(input_tokens, output_tokens) if priced else 0
            )
        return one * len(self._models)

    def likely_cost(self, query: Query[Any]) -> float:
        """That of the latest reply or, before the first, of sending the prompt cold."""
        if self._latest_cost is not None:
            return self._latest_cost
        return self._sender.pricer.at_most(estimate_tokens(self._prefix.bytes + self._prefix.branch_bytes(query)), 0)

    def rate_estimate(self, query: Query[Any]) -> int:
        """Tokens that the call is expected to count against the provider's limit."""
        is_free = self._reads_are_unmetered and self._is_cached
        return estimate_tokens(self._prefix.branch_bytes(query) + (0 if is_free else self._prefix.bytes))

    def rate_tokens(self, result: QueryResult[Any]) -> int:
        return result.usage.total_tokens - (result.cache_hit_tokens if self._reads_are_unmetered else 0)
