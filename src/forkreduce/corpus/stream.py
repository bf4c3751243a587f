"""A corpus run seen as a stream of events."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from ..core.corpus_results import CorpusFinished, CorpusResult, DocumentReady, DocumentResult
from ..core.scope import RunScope

T = TypeVar("T", bound=BaseModel, covariant=True)
R = TypeVar("R", covariant=True)
M = TypeVar("M", covariant=True)

OnDocument = Callable[[DocumentResult[Any, Any]], None]


class CorpusStream(Generic[T, R, M]):
    """The run starts with the loop over it. Leaving the loop cancels the run."""

    def __init__(self, run: Callable[[RunScope, OnDocument], Awaitable[CorpusResult[T, R, M]]]) -> None:
        self._run = run
        self._scope = RunScope()
        self._task: asyncio.Future[CorpusResult[T, R, M]] | None = None

    async def __aiter__(self) -> AsyncIterator[DocumentReady[T, R] | CorpusFinished[T, R, M]]:
        if self._task is not None:
            raise RuntimeError("A stream can be read once. Call corpus.stream() again.")
        ready: asyncio.Queue[DocumentResult[T, R] | None] = asyncio.Queue()
        self._task = asyncio.ensure_future(self._run(self._scope, ready.put_nowait))
        self._task.add_done_callback(lambda _: ready.put_nowait(None))
        try:
            while document := await ready.get():
                yield DocumentReady(document)
            yield CorpusFinished(self._task.result())
        finally:
            await self.aclose()

    def stop(self) -> None:
        """End the run now, and still get its result: what is not done fails with the code `cancelled`."""
        self._scope.cancel("The run was stopped.")

    async def aclose(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
