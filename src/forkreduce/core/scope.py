"""What the calls of one run share: the signal to stop, the listeners, and the calls that hooks make."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from .errors import ForkReduceError
from .events import Event
from .failures import Failure, describe, permanent
from .query import QueryResult

T = TypeVar("T")

Listener = Callable[[Event[Any, Any]], None]


@dataclass(eq=False)
class Ticket:
    """One query on its way to an answer. Stopping a run interrupts tickets, never the pipeline around them."""

    deadline: asyncio.Timeout
    attempts: list[QueryResult[Any]] = field(default_factory=list)
    sending: bool = False
    leads_warmup: bool = False


@dataclass
class Silence:
    """What has failed, and how long all calls have been paused, since the provider last replied."""

    requests: int = 0
    queries: int = 0
    seconds: float = 0.0


class RunScope:
    def __init__(self, listeners: Sequence[Listener] = ()) -> None:
        self.parent: RunScope | None = None
        self.listeners = list(listeners)
        self.stopped: Failure | None = None
        """Why no more requests are sent."""
        self.abandoned = False
        """The caller wants no further step, even one that a store could replay."""
        self.error: Exception | None = None
        """The first exception that a hook raised."""
        self.silence = Silence()
        self.hook_calls: list[QueryResult[Any]] = []
        self.hook_failures: list[Failure] = []
        # Dicts, as a set's order would differ when Temporal replays the run.
        self.tickets: dict[Ticket, None] = {}
        self._children: dict[RunScope, None] = {}

    @contextmanager
    def active(self) -> Iterator[RunScope]:
        """Make this the current scope, inside the one that was. A parent's stop reaches its children."""
        self.parent = _current.get()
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
        return self.parent.root if self.parent else self

    def emit(self, event: Event[Any, Any]) -> None:
        for listener in self.listeners:
            listener(event)
        if self.parent and event.kind == "call_finished":
            self.parent.emit(event)

    def stop(self, cause: Failure, *, interrupt: bool = False) -> None:
        """Send nothing more. Requests in flight are paid for, so they finish unless `interrupt` is set."""
        if self.stopped and not interrupt:
            return
        self.stopped = self.stopped or replace(cause, attempts=0, query_id=None)
        self.abandoned |= interrupt
        for ticket in self.tickets:
            if (interrupt or not ticket.sending) and not ticket.deadline.expired():
                ticket.deadline.reschedule(0)
        for child in self._children:
            child.stop(cause, interrupt=interrupt)

    def cancel(self, reason: str) -> None:
        self.stop(permanent("cancelled", reason), interrupt=True)

    def abort(self, error: Exception) -> None:
        self.error = self.error or error
        self.abandoned = True
        self.stop(permanent("hook_error", describe(error)))


_current: ContextVar[RunScope | None] = ContextVar("forkreduce_run", default=None)
current_ticket: ContextVar[Ticket | None] = ContextVar("forkreduce_ticket", default=None)


def current_scope() -> RunScope:
    return _current.get() or RunScope()


def report_to_enclosing_run(calls: Sequence[QueryResult[Any]], failures: Sequence[Failure]) -> None:
    """Called as a public method returns, so that a run counts what its hooks spend."""
    scope = current_scope()
    scope.hook_calls += calls
    scope.hook_failures += failures


def require_no_loop() -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    message = "An event loop is already running, as it is in a notebook. Use `await` with run() in place of run_sync()."
    raise ForkReduceError(message, code="loop_running")


async def resolved(value: T | Awaitable[T]) -> T:
    """What a hook returned, whether it is a plain or an async function."""
    return await value if inspect.isawaitable(value) else value


async def settle_all(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Run the jobs together. If one raises, the run stops sending, and the others finish before it is raised."""
    scope = current_scope()

    async def watched(job: Awaitable[T]) -> T:
        try:
            return await job
        except Exception as error:
            scope.abort(error)
            raise

    def start(job: Awaitable[T]) -> asyncio.Future[T]:
        task = asyncio.ensure_future(watched(job))
        if inspect.iscoroutine(job):  # A task that is cancelled before its first step never awaits its job.
            task.add_done_callback(lambda _: job.close())
        return task

    tasks = [start(job) for job in jobs]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
