"""From a query to its result: the store first, then the warm-up gate, then the executor."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from ..citations import CitationCheck
from ..core.checks import Locating
from ..core.estimate import Estimate
from ..core.events import CallFinished
from ..core.failures import TOO_LARGE, FailureKind
from ..core.policy import Policy
from ..core.query import BatchQuery, Query, QueryResult
from ..core.scope import Ticket, current_scope, current_ticket, settle_all
from ..core.text import estimate_tokens
from ..execution.executor import Executor, retry_of
from ..models.choice import context_window
from ..pipeline.world import OnAnswer
from .advice import warn_of_prefix, warn_of_query
from .calls import Calls
from .estimating import Estimator
from .packing import Packer
from .progress import Progress

if TYPE_CHECKING:
    from .session import Session

T = TypeVar("T")


class Answering:
    """The pipeline's `World` for one prefix."""

    session: Session

    def __init__(self, calls: Calls, executor: Executor, policy: Policy, pack: int) -> None:
        self.calls = calls
        self.executor = executor
        self.policy = policy
        self.pack = pack
        self.prefix = calls.prefix
        self.model_name = calls.sender.model.model_name
        self.context_warning = warn_of_prefix(self.prefix, policy)
        self.locator: Locating = CitationCheck()

    def room(self) -> int | None:
        window = self.policy.context_limit or context_window(self.calls.sender.model)
        return window and window - estimate_tokens(self.prefix.bytes)

    def estimate(self, queries: Sequence[Query[Any]], reply_tokens: int, *, warm: bool = False) -> Estimate:
        return Estimator(self.calls, self.policy, self.pack, warm=warm).of(queries, reply_tokens)

    def progress(self) -> Progress:
        return Progress()

    async def ask_each(self, queries: Sequence[Query[Any]], then: OnAnswer) -> None:
        async def answer(query: Query[Any]) -> None:
            await then(await self.ask(query))

        if self.pack > 1:
            await Packer(self, then).ask_all(queries)
        else:
            await self.together(map(answer, queries))

    async def together(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        """Run a job for each of any number of queries. A workflow starts them a few at a time."""
        return await settle_all(jobs)

    async def ask(self, query: Query[Any]) -> QueryResult[Any]:
        warning = warn_of_query(self.prefix, self.policy, query)
        async with self.calls.courier.alone(query):
            stored = await self.recall(query)
            result = stored if isinstance(stored, QueryResult) else await self._ask_live(stored)
        return replace(result, query=query, query_id=query.id or "", round=query.round, context_warning=warning)

    async def recall(self, query: Query[Any]) -> QueryResult[Any] | Query[Any]:
        """Follow the stored attempts to a result, or to what must be sent next. A failed query starts afresh."""
        attempt = query
        for tries in itertools.count():
            if (reply := await self.calls.courier.recall(attempt)) is None:
                return attempt if tries <= self.policy.retries else query
            result = self.calls.result_of(attempt, reply)
            if result.failure is None or (isinstance(query, BatchQuery) and result.failure.code in TOO_LARGE):
                current_scope().emit(CallFinished(result))
                return result
            if result.failure.kind != FailureKind.VALIDATION:
                break
            attempt = retry_of(attempt, result)
        return query

    async def _ask_live(self, query: Query[Any]) -> QueryResult[Any]:
        scope = current_scope()
        if scope.stopped:
            return self.calls.unsent(query, scope.stopped)
        ticket = Ticket(asyncio.timeout(None))
        token = current_ticket.set(ticket)
        try:
            async with ticket.deadline:
                scope.tickets[ticket] = None
                return await self._through_gate(query, ticket)
        except Exception as error:
            if not ticket.deadline.expired():  # A caller's executor or budget policy raised.
                del scope.tickets[ticket]
                scope.abort(error)
            return self._cut_short(query, ticket)
        finally:
            scope.tickets.pop(ticket, None)
            current_ticket.reset(token)

    def _cut_short(self, query: Query[Any], ticket: Ticket) -> QueryResult[Any]:
        cause = current_scope().stopped
        assert cause is not None
        if ticket.attempts and ticket.attempts[-1].failure is None:
            return ticket.attempts[-1].charged_with(ticket.attempts[:-1])
        return self.calls.unsent(query, cause).charged_with(ticket.attempts)

    async def _through_gate(self, query: Query[Any], ticket: Ticket) -> QueryResult[Any]:
        gate = self.calls.gate if self.prefix.is_shared_by(query) else None
        ticket.leads_warmup = bool(gate and await gate.enter())
        try:
            return _fully_charged(await self.executor.run_query(self.session, query), ticket.attempts)
        finally:
            if gate and ticket.leads_warmup:
                gate.step_down()


def _fully_charged(result: QueryResult[Any], attempts: Sequence[QueryResult[Any]]) -> QueryResult[Any]:
    """A caller's executor may return one attempt of several. All were paid for."""
    if result.usage.requests >= sum(attempt.usage.requests for attempt in attempts):
        return result
    spent = attempts[-1].charged_with(attempts[:-1])
    failure = result.failure and result.failure.with_attempts(spent.attempts)
    return replace(spent, output=result.output, messages=result.messages, failure=failure)
