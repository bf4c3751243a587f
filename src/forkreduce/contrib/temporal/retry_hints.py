"""Passing a provider's request to wait from one activity to the others, sooner than a workflow could."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from temporalio import activity

from ...calls.executor import pause_for
from ...calls.prefix import digest
from ...stores import Store
from ...types.failures import Failure
from ...types.policy import Policy


@dataclass
class SharedPause:
    """A time in the store before which no request of the run starts. If the store is down, there is none."""

    store: Store
    run: str
    policy: Policy

    async def wait(self) -> None:
        """For no longer than leaves the request its own time within the activity's."""
        timeout = activity.info().start_to_close_timeout
        latest = time.time() + min(
            self.policy.max_wait, timeout.total_seconds() - self.policy.timeout if timeout else 0
        )
        while (seconds := min(await self._end(), latest) - time.time()) > 0:
            await asyncio.sleep(seconds)

    async def note(self, failure: Failure | None) -> None:
        if hint := pause_for(failure, self.policy):
            with suppress(Exception):
                await self.store.put(self._key, str(max(time.time() + hint, await self._end())).encode())

    async def _end(self) -> float:
        with suppress(Exception):
            return float(await self.store.get(self._key))
        return 0.0

    @property
    def _key(self) -> str:
        return f"pause:1:{digest(self.run)}"
