"""How many calls may be in flight, and when."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import astuple, dataclass
from typing import Any

from ..core.policy import Policy
from .waiting import Waiters, now

_MINUTE = 60.0


@dataclass
class Slot:
    started: float
    tokens: int
    """An estimate, until the reply gives the real figure."""


class Slots:
    """Up to `concurrency` calls. The window shrinks when the provider throttles, and regrows while it does not."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._window = float(policy.concurrency)
        self._streak = 0
        self._held = 0
        self._waiters = Waiters()
        self._paused_until = float("-inf")
        self._last_minute: deque[Slot] = deque()
        self.in_flight = 0

    @asynccontextmanager
    async def hold(
        self, priority: tuple[int, ...], tokens: int, ready: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[Slot]:
        """`ready` is any other wait. It comes first, so that no call goes out late into a pause or a full minute."""
        await self._acquire(priority)
        try:
            await ready()
            while (delay := max(self._paused_until - now(), self._rate_delay(tokens))) > 0:
                await asyncio.sleep(delay)
                await ready()
            slot = Slot(now(), tokens)
            if self._policy.requests_per_minute or self._policy.tokens_per_minute:
                self._last_minute.append(slot)
            self.in_flight += 1
            try:
                yield slot
            finally:
                self.in_flight -= 1
        finally:
            self._release()

    def pause(self, seconds: float) -> float:
        """Hold every call back. Returns the seconds that this adds to a pause already under way."""
        before = max(self._paused_until, now())
        self._paused_until = max(before, now() + seconds)
        return self._paused_until - before

    def shrink(self) -> None:
        """Called by a throttled call that still holds its slot: the provider had no room beside the others."""
        self._window = max(1.0, min(self._window, self.in_flight - 1))
        self._streak = 0

    def grow(self) -> None:
        """Slowly at first, since the last throttle showed where the limit is, then faster."""
        self._streak += 1
        self._window = min(self._policy.concurrency, self._window + min(1, self._streak / (8 * self._window)))

    def discount(self, slot: Slot) -> None:
        """No request was made in it, so it does not count against a rate limit."""
        if slot in self._last_minute:
            self._last_minute.remove(slot)

    def state(self) -> list[Any]:
        """Plain data for `restore`. No slot may be held."""
        return [self._window, max(0, self._paused_until), [astuple(slot) for slot in self._last_minute]]

    def restore(self, state: list[Any]) -> None:
        self._window, self._paused_until, recent = state
        self._last_minute = deque(Slot(*slot) for slot in recent)

    async def _acquire(self, priority: tuple[int, ...]) -> None:
        if self._held < int(self._window):
            self._held += 1
        else:
            await self._waiters.wait(priority, pass_on=self._release)

    def _release(self) -> None:
        self._held -= 1
        while self._held < int(self._window) and self._waiters.wake_one():
            self._held += 1

    def _rate_delay(self, tokens: int) -> float:
        """Seconds until the oldest call leaves the last minute, if one more would pass a limit."""
        recent = self._last_minute
        while recent and recent[0].started + _MINUTE <= now():
            recent.popleft()
        max_requests, max_tokens = self._policy.requests_per_minute, self._policy.tokens_per_minute
        too_many = max_requests and len(recent) >= max_requests
        too_large = max_tokens and tokens + sum(slot.tokens for slot in recent) > max_tokens
        return recent[0].started + _MINUTE - now() if recent and (too_many or too_large) else 0.0
