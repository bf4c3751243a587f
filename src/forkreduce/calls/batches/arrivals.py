"""Knowing when the requests that belong in one batch have all come."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager

from ..waiting import now

_QUIET_SECONDS = 0.03
_LONGEST_WAIT = 60.0


class Arrivals:
    """Counts the work that is about to lead to requests, such as reading a file or looking in the store."""

    def __init__(self) -> None:
        self._under_way = 0
        self._count = 0
        self._waves_forming = 0
        self._waves_formed = 0

    def note(self) -> None:
        """Something has come, and more may follow it."""
        self._count += 1

    @contextmanager
    def expected(self) -> Iterator[None]:
        """No batch leaves while this block runs."""
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            self.note()

    async def settled(self) -> None:
        """Wait until nothing is on its way to a wave."""
        self._waves_forming += 1
        try:
            await self._quiet(lambda: self._count, lambda: self._under_way)
        finally:
            self._waves_forming -= 1
            self._waves_formed += 1

    async def all_queued(self, queue: Sized) -> None:
        """Wait until the waves have left too, and the queue has stopped growing."""
        await self._quiet(
            lambda: self._count + self._waves_formed + len(queue), lambda: self._under_way + self._waves_forming
        )

    async def _quiet(self, events: Callable[[], int], busy: Callable[[], int]) -> None:
        """Two quiet spells are needed, as a busy event loop can swallow one."""
        deadline, quiet_spells = now() + _LONGEST_WAIT, 0
        while quiet_spells < 2 and now() < deadline:
            count = events()
            await asyncio.sleep(_QUIET_SECONDS)
            is_quiet = count == events() and not busy()
            quiet_spells = quiet_spells + 1 if is_quiet else 0
