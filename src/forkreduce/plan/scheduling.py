"""Working through prefixes a few at a time, so that each is finished while its cache is warm."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ..calls.settings import CallSettings
from ..calls.waiting import Waiters

E = TypeVar("E")
T = TypeVar("T")

FEWEST_ACTIVE = 2
"""While one prefix warms up or merges, the other keeps the provider busy."""
_ACTIVE_IN_BATCHES = 200
"""So many prefixes share each batch. All of their documents are in memory."""


def first_width(settings: CallSettings) -> int:
    """How many prefixes to start with, before it is known how many queries each is asked."""
    return _ACTIVE_IN_BATCHES if settings.delivery == "batch" else FEWEST_ACTIVE


def width_for(settings: CallSettings, queries: int) -> int:
    """How many prefixes must be active to keep all slots busy, if each is asked so many queries."""
    if settings.delivery == "batch":
        return _ACTIVE_IN_BATCHES
    calls = max(1, queries / settings.pack)
    return FEWEST_ACTIVE + min(settings.concurrency - 1, int(2 * settings.concurrency / calls))


class Scheduler:
    """Starts jobs in order, with at most `width` active. The width may be changed while it runs."""

    def __init__(self, width: int = FEWEST_ACTIVE) -> None:
        self.width = width
        self._active = 0
        self._failed = False
        self._waiters = Waiters()

    async def map(self, job: Callable[[E], Awaitable[T]], items: Sequence[E]) -> list[T]:
        """Start the jobs in order. If one raises, no more are started, and it is raised once the others have ended."""
        tasks: list[asyncio.Future[T]] = []
        try:
            for item in items:
                while self._active >= self.width:
                    await self._waiters.wait()
                if self._failed:
                    break
                self._active += 1
                tasks.append(asyncio.ensure_future(job(item)))
                tasks[-1].add_done_callback(self._ended)
        except asyncio.CancelledError:
            for task in tasks:
                task.cancel()
            raise
        finally:
            await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]

    def _ended(self, task: asyncio.Future[T]) -> None:
        self._active -= 1
        self._failed |= task.cancelled() or task.exception() is not None
        self._waiters.wake_one()
