"""What the calls of one run share: the signal to stop, the listeners, and the calls that hooks make.

The library passes a scope as an argument. Users' hooks and executors call back into a session with no such argument,
so one context variable tells those calls which run, or which query, they belong to.
"""

from __future__ import annotations

import asyncio
import inspect
import itertools
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from typing_extensions import TypeVar

from ..types.citations import USUAL_FIELDS, CitationFields
from ..types.events import Event
from ..types.failures import Failure, describe, permanent
from ..types.query import QueryResult
from .waiting import now

if TYPE_CHECKING:
    from .limits import Limits

T = TypeVar("T")

Listener = Callable[[Event], None]

logger = logging.getLogger("forkreduce.calls")

_numbers = itertools.count()


@dataclass
class Silence:
    """What has failed, and how long all calls have been paused, since the provider last replied."""

    requests: int = 0
    queries: int = 0
    refusals: int = 0
    timeouts: Counter[int] = field(default_factory=Counter)
    """How often each query has timed out."""
    documents: set[int] = field(default_factory=set)
    """The scopes whose requests got no reply."""
    refused_documents: set[int] = field(default_factory=set)
    is_announced: bool = False
    seconds: float = 0.0
    paused_until: float = float("-inf")

    def add_pause(self, seconds: float) -> None:
        """Count the part of a pause that does not overlap the one under way."""
        start = max(self.paused_until, now())
        self.paused_until = max(start, now() + seconds)
        self.seconds += self.paused_until - start


class RunScope:
    """One run: a plan, a `fork`, a corpus. A run that a hook starts is a child of the run around it."""

    def __init__(self, listeners: Sequence[Listener] = ()) -> None:
        self.number = next(_numbers)
        """Runs that compete for the same limits are served in this order."""
        self.parent: RunScope | None = None
        self.listeners = list(listeners)
        self.stopped: Failure | None = None
        """Why no more requests are sent."""
        self.abandoned = False
        """The user wants no further step, even one that a store could replay."""
        self.error: Exception | None = None
        """The first exception that a hook raised."""
        self.citation_fields: Sequence[CitationFields] = (USUAL_FIELDS,)
        self.silence = Silence()
        self.has_answers = False
        self.hook_calls: list[QueryResult] = []
        self.hook_failures: list[Failure] = []
        self._pending: dict[PendingQuery, None] = {}
        self._children: dict[RunScope, None] = {}

    @contextmanager
    def active(self, parent: RunScope | None = None) -> Iterator[RunScope]:
        """Run inside `parent`, or else inside the run whose hook this is. A parent's stop reaches its children."""
        self.parent = parent or enclosing_scope()
        if self.parent:
            self.parent._children[self] = None
            self.stopped = self.stopped or self.parent.stopped
            self.abandoned |= self.parent.abandoned
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)
            if self.parent:
                del self.parent._children[self]

    @property
    def root(self) -> RunScope:
        """The outermost run. A fault that would hit every call stops this one."""
        return self.parent.root if self.parent else self

    def emit(self, event: Event) -> None:
        """Tell the listeners. Those of the runs around this one hear only of its calls."""
        for listener in self.listeners:
            listener(event)
        if self.parent and event.kind == "call_finished":
            self.parent.emit(event)

    def report_to_parent(self, calls: Sequence[QueryResult], failures: Sequence[Failure]) -> None:
        """Hand over what this run spent, so that a plan counts the calls that its hooks make."""
        if self.parent:
            self.parent.hook_calls += calls
            self.parent.hook_failures += failures

    def stop(self, cause: Failure, *, interrupt: bool = False) -> None:
        """Send nothing more. Requests in flight are paid for, so they finish unless `interrupt` is set."""
        if self.stopped and not interrupt:
            return
        if not (self.stopped or (self.parent and self.parent.stopped)):
            logger.info("The run sends nothing more, because of %s.", cause.code)
        self.stopped = self.stopped or replace(cause, attempts=0, query_id=None)
        self.abandoned |= interrupt
        for pending in self._pending:
            if interrupt or not pending.is_sending:
                pending.interrupt()
        for child in self._children:
            child.stop(cause, interrupt=interrupt)

    def cancel(self, reason: str) -> None:
        """Stop, and give up the requests in flight."""
        self.stop(permanent("cancelled", reason), interrupt=True)

    def abort(self, error: Exception) -> None:
        """Stop because a hook raised this."""
        self.error = self.error or error
        self.abandoned = True
        self.stop(permanent("hook_error", describe(error)))

    @asynccontextmanager
    async def interruptible(self, pending: PendingQuery) -> AsyncIterator[None]:
        """While the block runs, a stop ends it with `TimeoutError`, and `session.run_once` belongs to this query."""
        token = _current.set(pending)
        try:
            async with pending.interruption:
                self._pending[pending] = None
                yield
        finally:
            self._pending.pop(pending, None)
            _current.reset(token)

    async def gather(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        """Run the jobs together. If one raises, the run stops sending, and the others finish before it is raised."""

        async def watched(job: Awaitable[T]) -> T:
            try:
                return await job
            except Exception as error:
                self.abort(error)
                raise

        def start(job: Awaitable[T]) -> asyncio.Future[T]:
            task = asyncio.ensure_future(watched(job))
            if inspect.iscoroutine(job):  # A task that is cancelled before its first step never awaits its job.
                task.add_done_callback(lambda _: job.close())
            return task

        tasks = [start(job) for job in jobs]
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]


@dataclass(eq=False)
class PendingQuery:
    """A query that is with its executor. Stopping a run interrupts these, and never the plan around them."""

    scope: RunScope
    interruption: asyncio.Timeout = field(default_factory=lambda: asyncio.timeout(None))
    attempts: list[QueryResult] = field(default_factory=list)
    pacing: Limits | None = None
    """The limits whose concurrency, rates and pauses its attempts obey. `LocalExecutor` sets them."""
    replies_before: int | None = None
    """How many replies those limits had seen when it was first sent."""
    is_sending: bool = False
    warms_cache: bool = False

    def interrupt(self) -> None:
        if not self.interruption.expired():
            self.interruption.reschedule(0)


_current: ContextVar[RunScope | PendingQuery | None] = ContextVar("forkreduce", default=None)


def enclosing_scope() -> RunScope | None:
    """The run whose hook or executor is running, if there is one."""
    current = _current.get()
    return current.scope if isinstance(current, PendingQuery) else current


def pending_query() -> PendingQuery | None:
    """The query whose executor is running, if there is one."""
    current = _current.get()
    return current if isinstance(current, PendingQuery) else None
