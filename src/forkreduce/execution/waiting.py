"""Time and queues that work on any event loop."""

from __future__ import annotations

import asyncio
import heapq
import itertools
from collections.abc import Callable


def now() -> float:
    return asyncio.get_running_loop().time()


class Waiters:
    """Tasks waiting for their turn: by priority, then in order of arrival."""

    def __init__(self) -> None:
        self._heap: list[tuple[tuple[int, ...], int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    async def wait(self, priority: tuple[int, ...] = (), *, pass_on: Callable[[], object] = lambda: None) -> None:
        """`pass_on` gives the turn back if the task is cancelled just after being woken."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._heap, (priority, next(self._arrivals), turn))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                pass_on()
            raise

    def wake_one(self) -> bool:
        while self._heap:
            *_, turn = heapq.heappop(self._heap)
            if not turn.done():
                turn.set_result(None)
                return True
        return False

    def wake_all(self) -> None:
        while self.wake_one():
            pass
