"""All of a session's I/O: the model and the store."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from ..core.errors import ForkReduceError
from ..core.failures import describe, permanent
from ..core.query import BatchQuery, Query
from ..core.reply import Reply
from ..core.scope import current_scope
from ..execution.journal import Journal
from ..models.sender import Sender


class Courier:
    def __init__(self, sender: Sender, journal: Journal | None) -> None:
        self._sender = sender
        self._journal = journal

    def alone(self, query: Query[Any]) -> AbstractAsyncContextManager[None]:
        return self._journal.alone(query) if self._journal else nullcontext()

    async def recall(self, query: Query[Any]) -> Reply | None:
        """If the store cannot be read, the run stops sending: any call could be one that is already paid for."""
        try:
            return await self._journal.recall(query) if self._journal else None
        except Exception as error:
            cause = error.message if isinstance(error, ForkReduceError) else describe(error)
            message = f"The run stopped rather than pay twice, as a stored reply could not be read. {cause}"
            current_scope().root.stop(permanent("store_error", message))
            return None

    async def record(self, query: Query[Any], reply: Reply) -> None:
        if self._journal:
            await self._journal.record(query, reply)

    async def send(self, query: Query[Any], on_first_token: Callable[[], None] | None) -> Reply:
        return await self._sender.send(query, on_first_token)

    async def keep(self, query: Query[Any], reply: Reply) -> None:
        """Apart from `send`, so that a caller who is cancelled during the write still has the reply."""
        # A batch that overflowed is halved. The next run should go straight to the halves.
        overflowed = isinstance(query, BatchQuery) and reply.failure and reply.failure.code == "context_overflow"
        if reply.response or overflowed:
            await self.record(query, reply)
