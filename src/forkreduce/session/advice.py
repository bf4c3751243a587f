"""Warnings about prompts that may not fit, and about a cache that is not being read."""

from __future__ import annotations

import logging
import warnings
from typing import Any, Literal

from pydantic_ai.usage import RequestUsage

from ..core.errors import CacheMissWarning, ContextEstimateWarning, PrefixMismatchWarning
from ..core.policy import Policy
from ..core.prefix import Prefix
from ..core.query import ContextWarning, Query
from ..core.text import estimate_tokens
from ..models.pricing import cache_hits

logger = logging.getLogger("forkreduce.context")

_CACHEABLE_TOKENS = 6144
"""The largest minimum that any provider sets for a cached prefix."""
_MISSES_BEFORE_WARNING = 4


def reserve_of(policy: Policy, limit: int) -> int:
    """Tokens of the window to keep free for the tail and the reply."""
    return min(limit, max(4096, limit // 4)) if policy.context_reserve is None else policy.context_reserve


def warn_of_prefix(prefix: Prefix, policy: Policy) -> ContextWarning | None:
    limit, tokens = policy.context_limit, estimate_tokens(prefix.characters)
    if limit is None or tokens <= limit - reserve_of(policy, limit):
        return None
    return _warn("prefix", tokens, limit, reserve_of(policy, limit))


def warn_of_query(prefix: Prefix, policy: Policy, query: Query[Any]) -> ContextWarning | None:
    is_shared, limit = prefix.is_shared_by(query), policy.context_limit
    if not is_shared:
        message = f"The history of {query.id} does not start with this session's documents, so it misses the cache."
        warnings.warn(message, PrefixMismatchWarning, stacklevel=2)
    if limit is None:
        return None
    shared = prefix.characters - (0 if is_shared else len(prefix.documents.rendered))
    tokens = estimate_tokens(shared + sum(map(len, prefix.branch_texts(query))))
    return _warn("request", tokens, limit, reserve_of(policy, limit)) if tokens > limit else None


def _warn(where: Literal["prefix", "request"], tokens: int, limit: int, reserve: int) -> ContextWarning:
    message = (
        f"The {where} is about {tokens} tokens, for a context limit of {limit} with a reserve of {reserve}. "
        'It is sent as it is; build(oversize="split") divides documents that do not fit.'
    )
    logger.warning(message)
    warnings.warn(message, ContextEstimateWarning, stacklevel=3)
    return ContextWarning(where, tokens, limit, reserve, message)


class CacheWatch:
    """Warns once if a provider that reports cache figures reads nothing, call after call."""

    def __init__(self, *, warmed: bool, wanted: bool) -> None:
        self._wanted = wanted
        self._warmed = warmed
        self._misses = 0
        self._hits = 0

    def observe(self, usage: RequestUsage, prefix_tokens: int) -> None:
        self._hits += cache_hits(usage)
        # A field that the provider left out keeps its class default, and is not in the instance.
        is_reported = "cache_read_tokens" in vars(usage) or "prompt_cache_hit_tokens" in usage.details
        if self._hits or not (is_reported and self._wanted) or prefix_tokens < _CACHEABLE_TOKENS:
            return
        self._misses += 1
        if self._misses == _MISSES_BEFORE_WARNING:
            message = f"{self._misses} calls on a prefix of about {prefix_tokens} tokens read nothing from the cache."
            warnings.warn(f"{message} {self._likely_cause(usage)}", CacheMissWarning, stacklevel=2)

    def _likely_cause(self, usage: RequestUsage) -> str:
        if not self._warmed:
            return "With warmup=False they all start before the cache is filled."
        if usage.cache_write_tokens:
            return "Each wrote it again: a gateway may be changing the requests, or spreading them over accounts."
        return "Caching may be off for this model or server, or a gateway may be dropping the cache marker."
