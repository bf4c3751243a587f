"""Waiting out a store that fails, with the paid replies that it has not taken yet."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..stores import Store
from ..types.errors import ForkReduceError
from ..types.failures import describe, permanent
from .scope import RunScope
from .waiting import Turns, now

T = TypeVar("T")

logger = logging.getLogger("forkreduce.store")

_FIRST_WAIT, _LONGEST_WAIT = 0.05, 1.0


class Backlog:
    """The replies that wait for a store to take them. Until then they are replayed from here."""

    def __init__(self) -> None:
        self.entries: dict[str, bytes] = {}
        self.is_failing = False
        """A write has failed, and not every entry has been written since."""
        self.being_asked = Turns()
        """The keys of the replies on their way, for any prefix: two documents can need the same second look."""
        self._being_written: set[str] = set()
        self._has_warned = False

    async def write(self, store: Store, key: str) -> None:
        """Write one waiting entry. If the store refuses it, it goes on waiting."""
        payload = self.entries[key]
        self._being_written.add(key)
        try:
            if await store.put(key, payload) not in (key, None):
                message = "A Store's put must keep the payload under the key that it is given."
                raise ForkReduceError(message, code="bad_store")
        except Exception as error:
            self.is_failing = True
            self._warn(error)
            raise
        finally:
            self._being_written.discard(key)
        if self.entries.get(key) is payload:
            del self.entries[key]

    async def write_all(self, store: Store) -> None:
        """Write each waiting entry that no other task is writing."""
        for key in list(self.entries):
            if key in self.entries and key not in self._being_written:
                await self.write(store, key)
        if not self.entries:
            self.is_failing = self._has_warned = False

    async def catch_up(self, store: Store, scope: RunScope, max_wait: float) -> None:
        """Wait until nothing is left to write. If that takes longer than `max_wait`, the run stops."""

        async def write() -> None:
            while self.is_failing:
                await self.write_all(store)
                await asyncio.sleep(_FIRST_WAIT if self.is_failing else 0)

        try:
            await self.retrying(write, scope, max_wait)
        except Exception as error:
            message = f"The run stopped, as its replies could not be kept. {cause_of(error)}"
            scope.root.stop(permanent("store_error", message))

    async def retrying(self, work: Callable[[], Awaitable[T]], scope: RunScope, max_wait: float) -> T:
        """Try until it works, the run is stopped or the time is up. A missing key is no fault of the store."""
        deadline, delay = now() + max_wait, _FIRST_WAIT
        while True:
            try:
                return await work()
            except KeyError:
                raise
            except Exception as error:
                if scope.stopped or now() + delay > deadline:
                    raise
                self._warn(error)
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LONGEST_WAIT)

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning("Nothing more is sent until the store works again. %s", cause_of(error))


def cause_of(error: Exception) -> str:
    return error.message if isinstance(error, ForkReduceError) else describe(error)
