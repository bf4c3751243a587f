"""A run seen as a stream of events."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Generic, TypeVar

from ..calls.scope import RunScope
from ..types.failures import permanent

E = TypeVar("E", covariant=True)


class Stream(Generic[E]):
    """The run starts with the loop over it. Leaving the loop cancels the run."""

    def __init__(self, run: Callable[[RunScope, Callable[[E], None]], Awaitable[E]]) -> None:
        """`run` passes each event to its second argument, and returns the last."""
        self._run = run
        self._scope = RunScope()
        self._task: asyncio.Future[E] | None = None
        self._closed = False

    async def __aiter__(self) -> AsyncIterator[E]:
        if self._task is not None:
            raise RuntimeError("A stream can be read once. Call stream() again.")
        events: asyncio.Queue[E | None] = asyncio.Queue()
        self._task = asyncio.ensure_future(self._run(self._scope, events.put_nowait))
        self._task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            if not self._closed:
                yield self._task.result()
        finally:
            await self.aclose()

    def stop(self, *, wait: bool = False) -> None:
        """End the run, and still get its result: what is not done fails with the code `cancelled`.

        Args:
            wait: Let the calls in flight finish and keep their replies. A later `stop()` still gives them up.
        """
        self._scope.abandoned = True  # Otherwise a corpus would go on to read every file, to replay its answers.
        self._scope.stop(permanent("cancelled", "The run was stopped."), interrupt=not wait)

    async def aclose(self) -> None:
        if self._task is not None:
            self._closed = True
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
