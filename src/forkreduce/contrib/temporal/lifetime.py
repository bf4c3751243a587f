"""When a workflow ends, and when it must not."""

from __future__ import annotations

import asyncio
import atexit
import gc
from collections.abc import Coroutine
from typing import Any, TypeVar

from temporalio import workflow

from ...core.scope import RunScope

T = TypeVar("T")

MOST_EVENTS = 3000
"""Far below Temporal's limit, as an empty worker must replay a history, store reads included, within one task."""
_MOST_BYTES = 6_000_000

_unfinished: set[asyncio.AbstractEventLoop] = set()
"""A worker that shuts down drops its workflows half run. Collected, they would unwind inside whatever runs then."""
atexit.register(lambda: gc.freeze() if _unfinished else None)


def history_is_long() -> bool:
    info = workflow.info()
    return info.get_current_history_length() > MOST_EVENTS or info.get_current_history_size() > _MOST_BYTES


async def despite_cancelling(work: Coroutine[Any, Any, T], scope: RunScope) -> T:
    """A request to cancel only stops the scope, so that the workflow still returns what is done."""
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
    loop.set_exception_handler(_log_unless_cancelled)
    _unfinished.add(loop)
    task.add_done_callback(lambda _: _unfinished.discard(loop))
    while not task.done():
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            if not task.done():
                scope.cancel("The run was stopped.")
    return task.result()


def _log_unless_cancelled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Temporal's loop tries to run a callback that was cancelled, as a timeout's is, and would log that as an error."""
    if not ("handle" in context and context["handle"].cancelled()):
        loop.default_exception_handler(context)
