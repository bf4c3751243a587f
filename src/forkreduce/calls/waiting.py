"""Small tools for waiting. None is bound to one event loop, so a session outlives `asyncio.run`."""

from __future__ import annotations

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from typing_extensions import TypeVar

from ..types.errors import ForkReduceError

T = TypeVar("T")


def now() -> float:
    """The event loop's clock, in seconds."""
    return asyncio.get_running_loop().time()


async def resolved(value: T | Awaitable[T]) -> T:
    """What a hook returned, whether it is a plain or an async function."""
    return await value if inspect.isawaitable(value) else value


def require_no_loop() -> None:
    """Refuse `run_sync` where an event loop is running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    message = "An event loop is already running, as it is in a notebook. Use `await` with run() in place of run_sync()."
    raise ForkReduceError(message, code="loop_running")


def run_blocking(work: Coroutine[object, object, T]) -> T:
    """Wait for the work, also where an event loop is running already, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


class Waiters:
    """Tasks that wait to be woken, in order of arrival."""

    def __init__(self) -> None:
        self._futures: deque[asyncio.Future[None]] = deque()

    async def wait(self, *, pass_on: Callable[[], object] = lambda: None) -> None:
        """`pass_on` is called if the task is cancelled just after being woken, so that the next one is not stuck."""
        woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._futures.append(woken)
        try:
            await woken
        except asyncio.CancelledError:
            if not woken.cancelled():
                pass_on()
            raise

    def wake_one(self) -> bool:
        """False if nobody was waiting."""
        while self._futures:
            woken = self._futures.popleft()
            if not woken.done():
                woken.set_result(None)
                return True
        return False

    def wake_all(self) -> None:
        while self.wake_one():
            pass


class Turns:
    """A lock for each key."""

    def __init__(self) -> None:
        self._taken: dict[str, Waiters] = {}

    @asynccontextmanager
    async def turn(self, key: str) -> AsyncIterator[None]:
        if key in self._taken:
            await self._taken[key].wait(pass_on=lambda: self._release(key))
        else:
            self._taken[key] = Waiters()
        try:
            yield
        finally:
            self._release(key)

    def _release(self, key: str) -> None:
        if not self._taken[key].wake_one():
            del self._taken[key]
