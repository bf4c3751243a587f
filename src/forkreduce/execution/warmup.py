"""Letting one call fill the provider's cache before the others go."""

from __future__ import annotations

from .waiting import Waiters, now

CACHE_LIFETIME = 300.0
"""Seconds of idleness after which the shortest provider caches have expired."""


class Gate:
    def __init__(self) -> None:
        self._last_reply: float | None = None
        self._led = False
        self._waiters = Waiters()

    @property
    def is_open(self) -> bool:
        return self._last_reply is not None and now() - self._last_reply < CACHE_LIFETIME

    async def enter(self) -> bool:
        """Wait until the cache is warm. True means that this call goes first, and must `step_down` afterwards."""
        while not self.is_open:
            if not self._led:
                self._led = True
                return True
            await self._waiters.wait(pass_on=self._waiters.wake_one)
        return False

    def open(self) -> None:
        self._last_reply = now()
        self._waiters.wake_all()

    def step_down(self) -> None:
        """If the leader got no reply, the next in line takes over."""
        self._led = False
        self._waiters.wake_one()
