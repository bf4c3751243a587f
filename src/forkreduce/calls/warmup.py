"""Letting one call fill the provider's cache before the others go, and noticing a cache that is never read."""

from __future__ import annotations

import asyncio
import math
import warnings
from typing import Literal

from pydantic_ai.usage import RequestUsage

from ..types.errors import CacheMissWarning
from .pricing import cache_hits
from .routes import SHORTEST_LIFETIME
from .waiting import Waiters, now

LEAST_CACHED = 1024
"""Most providers cache no shorter prefix."""

_SETTLING_TIME = 1.0
"""Seconds that a new entry is given to become readable. Users have seen it take a moment even on Anthropic."""
_REWRITING_TIME = 60.0
"""Seconds that a call is given to write an expired entry again. The provider writes it before the reply begins."""
_CACHEABLE_TOKENS = 6144
"""The largest minimum that any provider sets for a cached prefix."""
_MISSES_BEFORE_WARNING = 4

Warmup = bool | Literal["first_token", "auto"]


class WarmupGate:
    """Holds back the calls on a prefix until one of them has filled the cache.

    If the first reply leaves doubt that the entry can be read, one more call goes ahead to try it. The others wait
    for that call only up to a deadline, so no provider can make a run serial.
    """

    def __init__(self) -> None:
        self.opened_at = 0.0
        self._open_until = -math.inf
        self._held_until = -math.inf
        self._has_leader = False
        self._has_trial = False
        self._waiters = Waiters()

    @property
    def is_open(self) -> bool:
        return now() < self._open_until

    async def enter(self) -> bool:
        """Wait until the cache is warm. True means that this call goes first, and must `hand_over` afterwards."""
        while not self.is_open:
            if not self._has_leader:
                self._has_leader = True
                return True
            await self._waiters.wait(pass_on=self._waiters.wake_one)
        if not self._has_trial:
            self._has_trial = True
            return False
        while now() < self._held_until:
            deadline = asyncio.get_running_loop().call_at(self._held_until, self._hold_until, -math.inf)
            try:
                await self._waiters.wait()
            finally:
                deadline.cancel()
        return False

    def open(self, lifetime: float = SHORTEST_LIFETIME) -> None:
        """The provider has read or written the cache, and keeps the entry for so many seconds from now."""
        if not self.is_open:
            self.opened_at = now()
        self._open_until = max(self._open_until, now() + lifetime)
        self._waiters.wake_all()

    def learn_from(self, usage: RequestUsage, started: float, lifetime: float) -> None:
        """Open the gate as far as this reply allows. Its request was sent at `started`."""
        is_hit = bool(cache_hits(usage))
        is_miss = not is_hit and reports_cache(usage) and usage.input_tokens >= LEAST_CACHED
        readable_at = now()
        if is_miss:
            readable_at += _SETTLING_TIME
        # Anthropic counts an entry's lifetime from the start of the request, and others may do so too.
        time_left = lifetime
        if is_hit or usage.cache_write_tokens:
            time_left -= now() - started

        if self.is_open:
            self._hold_until(min(self._held_until, readable_at))
        elif time_left > _SETTLING_TIME:
            self._has_trial = False
            self._hold_until(readable_at)
        elif self._has_leader:
            self._has_trial = False
            self._hold_until(now() + _REWRITING_TIME)
            time_left = lifetime
        self.open(time_left)

    def _hold_until(self, deadline: float) -> None:
        self._held_until = deadline
        self._waiters.wake_all()

    def hand_over(self) -> None:
        """If the first call got no reply, the next in line takes its place."""
        self._has_leader = False
        self._waiters.wake_one()


def reports_cache(usage: RequestUsage) -> bool:
    """Whether the provider gave cache figures, even if they are zero."""
    # A field that the provider left out keeps its class default, and is not in the instance.
    is_set = "cache_read_tokens" in vars(usage) or "prompt_cache_hit_tokens" in usage.details
    return is_set or bool(usage.cache_write_tokens)


class CacheWatch:
    """Warns once if a provider that reports cache figures reads nothing, call after call."""

    def __init__(self, *, warmed: bool, wanted: bool) -> None:
        self._wanted = wanted
        self._warmed = warmed
        self._misses = 0
        self._hits = 0

    def observe(self, usage: RequestUsage, prefix_tokens: int) -> None:
        self._hits += cache_hits(usage)
        if self._hits or not (reports_cache(usage) and self._wanted) or prefix_tokens < _CACHEABLE_TOKENS:
            return
        self._misses += 1
        if self._misses == _MISSES_BEFORE_WARNING:
            message = f"{self._misses} calls on a prefix of about {prefix_tokens} tokens read nothing from the cache."
            warnings.warn(f"{message} {self._likely_cause(usage)}", CacheMissWarning, stacklevel=2)

    def _likely_cause(self, usage: RequestUsage) -> str:
        if not self._warmed:
            return "With warmup=False they all start before the cache is filled."
        if usage.cache_write_tokens:
            return (
                "Each wrote it again: this route may take no cache marker, "
                "or a gateway may be changing the requests or spreading them over accounts."
            )
        return "Caching may be off for this model or server, or a gateway may be dropping the cache marker."
