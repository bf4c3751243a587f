"""A run seen as a stream of events."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from ..core.events import Event, RunFinished
from ..core.results import RunResult
from ..core.scope import RunScope

T = TypeVar("T", bound=BaseModel, covariant=True)
R = TypeVar("R", covariant=True)


class PlanStream(Generic[T, R]):
    """The run starts with the loop over it. Leaving the loop cancels the run."""

    def __init__(self, run: Callable[[RunScope], Awaitable[RunResult[T, R]]]) -> None:
        self._run = run
        self._events: asyncio.Queue[Event[Any, Any] | None] = asyncio.Queue()
        self._scope = RunScope([self._events.put_nowait])
        self._task: asyncio.Future[RunResult[T, R]] | None = None
        self._closed = False

    async def __aiter__(self) -> AsyncIterator[Event[T, R]]:
        if self._task is not None:
            raise RuntimeError("A stream can be read once. Call plan.stream() again.")
        self._task = asyncio.ensure_future(self._run(self._scope))
        self._task.add_done_callback(lambda _: self._events.put_nowait(None))
        try:
            while event := await self._events.get():
                yield event
            if not self._closed:
                yield RunFinished(self._task.result())
        finally:
            await self.aclose()

    def stop(self) -> None:
        """End the run now, and still get its result: what is unanswered fails with the code `cancelled`."""
        self._scope.cancel("The run was stopped.")

    async def aclose(self) -> None:
        if self._task is not None:
            self._closed = True
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
