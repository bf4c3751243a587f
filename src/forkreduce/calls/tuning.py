"""What `warmup="auto"` and `concurrency="auto"` rest on: whether calls really read a prefix from the cache."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from ..types.policy import USUAL_WIDTH
from .ledger import CacheNews
from .models import chosen_settings, members
from .pricing import cache_hits
from .routes import Route
from .waiting import Waiters, now
from .warmup import LEAST_CACHED, reports_cache

_TRIALS_AT = (0.0, 1.0, 3.0)
"""Seconds after a write at which one more call may try the entry, while none has read it."""
_TRIALS_END = 5.0


@dataclass
class CacheHabits:
    """What is known of a model's cache. The sessions of a corpus share it."""

    is_prompt: bool = False
    """An entry is documented to be readable at the first token, and a stream's start says what was read and written."""
    is_own_server: bool = False
    """Such a server queues what it cannot serve, and does not throttle. So its hits are no reason to send more."""
    was_late: bool = False
    """A call has missed an entry after the first token all the same."""

    @classmethod
    def of(cls, model: Model, settings: Mapping[str, object]) -> CacheHabits:
        routes = [Route(member, chosen_settings(member, model, settings)) for member in members(model)]
        is_prompt = all(route.is_marked and route.model.system == "anthropic" for route in routes)
        first = routes[0].model
        is_unlisted = bool(first.base_url) and first.context_window is None and not routes[0].is_marked
        return cls(is_prompt, is_own_server=is_unlisted or first.system in ("ollama", "vllm"))

    def news_in(self, usage: RequestUsage, prefix_tokens: int) -> CacheNews | None:
        """Whether a call read the documents from the cache. None if the provider does not say."""
        hits = cache_hits(usage)
        # The tools and instructions, which all documents share, can be read while the documents are not.
        if 2 * hits > prefix_tokens and hits > 4 * usage.cache_write_tokens:
            return "sure_hit" if self.is_prompt else "hit"
        return "miss" if reports_cache(usage) and usage.input_tokens >= LEAST_CACHED else None


class Trials:
    """Lets the calls on a prefix go a few at a time, until one of them has read it from the cache.

    The limits may be wide open on the strength of other documents. Without this, an entry that is late or lost would
    be paid for by every call at once.
    """

    def __init__(self, *, stays_narrow: bool) -> None:
        self.has_hit = False
        self._width = USUAL_WIDTH if stays_narrow else math.inf
        self._written_at = -math.inf
        self._tried = 0
        self._in_flight = 0
        self._for_turn = Waiters()
        self._for_slot = Waiters()

    @property
    def has_begun(self) -> bool:
        """The entry was written, and so every later call is expected to read it."""
        return self._written_at > -math.inf

    def begin(self, *, is_late: bool = False) -> None:
        """The provider has just written the entry. Where entries come late, the trial that goes at once is left out."""
        self._written_at = now()
        self._tried = 1 if is_late else 0

    def note_hit(self) -> None:
        self.has_hit = True
        self._for_slot.wake_all()
        self._for_turn.wake_all()

    async def enter(self, *, is_first: bool) -> None:
        """Wait until this call may go. `leave` must follow. The first call writes the entry, perhaps once again."""
        if is_first:
            self.has_hit = False
            self._written_at = -math.inf
        while not (self.has_hit or is_first):
            if now() < self._next_turn():
                await self._wait_for_turn()
            elif self._in_flight >= self._width:
                await self._for_slot.wait(pass_on=self._for_slot.wake_one)
            else:
                break
        self._tried += 1
        self._in_flight += 1

    def leave(self) -> None:
        self._in_flight -= 1
        self._for_slot.wake_one()

    def _next_turn(self) -> float:
        if self._tried < len(_TRIALS_AT):
            return self._written_at + _TRIALS_AT[self._tried]
        return self._written_at + _TRIALS_END

    async def _wait_for_turn(self) -> None:
        timer = asyncio.get_running_loop().call_at(self._next_turn(), self._for_turn.wake_all)
        try:
            await self._for_turn.wait()
        finally:
            timer.cancel()
