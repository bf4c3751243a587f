"""Heartbeats, by which Temporal tells a slow activity from one whose worker has died."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import AsyncActivityHandle
from temporalio.service import RPCError, RPCStatusCode
from typing_extensions import TypeVar

T = TypeVar("T")

HEARTBEAT_TIMEOUT = timedelta(seconds=10)

_BEAT_SECONDS = 1.0
_BLOCKED_SECONDS = 2.5


async def with_heartbeats(work: Coroutine[object, object, T]) -> T:
    """Do an activity's work, and send heartbeats even while a user's hook blocks the event loop."""
    if not activity.in_activity():
        return await work
    task = asyncio.ensure_future(work)
    stand_in = _StandIn(task)
    try:
        while not task.done():
            activity.heartbeat()
            stand_in.last_beat = time.monotonic()
            try:
                await asyncio.wait([task], timeout=_BEAT_SECONDS)
            except asyncio.CancelledError:
                # The SDK keeps a timer of its own, and has not seen the stand-in's heartbeats. The server has.
                details = activity.cancellation_details()
                if not (details and details.timed_out and stand_in.has_beaten):
                    raise
                stand_in.has_taken_over = True
        if stand_in.has_taken_over and stand_in.handle:
            await stand_in.handle.complete(task.result())
        return task.result()
    finally:
        stand_in.finished.set()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


class _StandIn:
    """A thread that sends heartbeats straight to the server while the event loop does not."""

    def __init__(self, task: asyncio.Future[T]) -> None:
        self.last_beat = time.monotonic()
        self.has_beaten = False
        self.has_taken_over = False
        self.finished = threading.Event()
        self.handle: AsyncActivityHandle | None = None
        with suppress(RuntimeError):  # Temporal's test environment has no client.
            self.handle = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
            threading.Thread(target=self._watch, args=[self.handle, task], daemon=True).start()

    def _watch(self, handle: AsyncActivityHandle, task: asyncio.Future[T]) -> None:
        while not self.finished.wait(_BEAT_SECONDS):
            if not self.has_taken_over and time.monotonic() - self.last_beat < _BLOCKED_SECONDS:
                continue
            try:
                asyncio.run(handle.heartbeat())
                self.has_beaten = True
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:  # The work has gone to another worker.
                    task.get_loop().call_soon_threadsafe(task.cancel)
                    return
