"""Letting one call fill the provider's cache before the others go, and noticing a cache that is never read."""

from __future__ import annotations

import warnings
from typing import Literal

from pydantic_ai.usage import RequestUsage

from ..types.errors import CacheMissWarning
from .pricing import cache_hits
from .waiting import Waiters, now

CACHE_LIFETIME = 300.0
"""Seconds of idleness after which the shortest provider caches have expired."""


_CACHEABLE_TOKENS = 6144
"""The largest minimum that any provider sets for a cached prefix."""
_MISSES_BEFORE_WARNING = 4

Warmup = bool | Literal["first_token"]


class WarmupGate:
    """Holds back the calls on a prefix until one of them has filled the cache."""

    def __init__(self) -> None:
        self.opened_at = 0.0
        self._last_reply: float | None = None
        self._has_leader = False
        self._waiters = Waiters()

    @property
    def is_open(self) -> bool:
        return self._last_reply is not None and now() - self._last_reply < CACHE_LIFETIME

    async def enter(self) -> bool:
        """Wait until the cache is warm. True means that this call goes first, and must `hand_over` afterwards."""
        while not self.is_open:
            if not self._has_leader:
                self._has_leader = True
                return True
            await self._waiters.wait(pass_on=self._waiters.wake_one)
        return False

    def open(self) -> None:
        """The provider has just read or written the cache."""
        if not self.is_open:
            self.opened_at = now()
        self._last_reply = now()
        self._waiters.wake_all()

    def hand_over(self) -> None:
        """If the first call got no reply, the next in line takes its place."""
        self._has_leader = False
        self._waiters.wake_one()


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
