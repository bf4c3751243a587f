"""From a query to its result: the store first, then the warm-up, the executor, the limits and the transport."""

from __future__ import annotations

import itertools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Protocol, cast
from uuid import uuid4

from pydantic import BaseModel
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import Model
from pydantic_ai.usage import RunUsage
from typing_extensions import TypeVar

from ..citations.short_quotes import filled
from ..types.estimate import Estimate
from ..types.events import CallFinished
from ..types.failures import STOPS_RUN, TOO_LARGE, Failure, FailureKind, permanent
from ..types.policy import Policy
from ..types.query import AbridgeableQuery, BatchQuery, Query, QueryResult
from ..types.schema_outputs import output_json
from ..types.usage import LOST, UNDISCOUNTED
from .errors import REPLY_LOST
from .estimating import estimate_queries
from .executor import retry_of
from .forecast import Forecast
from .limits import Limits
from .outages import note_answer
from .prefix import Prefix, closed
from .pricing import cache_hits
from .replay import StoredReplies
from .replies import parse
from .scope import PendingQuery, RunScope
from .settings import CallSettings
from .transport import Reply, Sender, Transport
from .waiting import now
from .warming import Warming
from .window import is_prefix_too_long, silent_cut, warn_of_query, with_window_advice

if TYPE_CHECKING:
    from ..session import Session

T = TypeVar("T", bound=BaseModel)

OnAnswer = Callable[[QueryResult], Awaitable[None]]

_CANCELLED = replace(
    permanent("cancelled", "The request was cancelled before its reply came."), detail={REPLY_LOST: True}
)
_LEFT = permanent("cancelled", "The request waits in a batch, which the next run picks up.")


class Caller(Protocol):
    """What a plan asks its queries of. `ModelCaller` does the work, and packing and splitting each wrap a caller."""

    @property
    def prefix(self) -> Prefix: ...

    @property
    def policy(self) -> Policy: ...

    def starts_with_prefix(self, messages: Sequence[ModelMessage]) -> bool:
        """Whether a query with this history would continue one of this caller's own transcripts."""

    async def ask(self, query: Query[T], scope: RunScope) -> QueryResult[T]:
        """Answer one query, or say in the result why not."""

    async def ask_each(self, queries: Sequence[Query], scope: RunScope, then: OnAnswer) -> None:
        """Answer them together, and pass each result on as soon as it is there."""

    def estimate(self, queries: Sequence[Query], reply_tokens: int, *, warm: bool = False) -> Estimate:
        """What asking them would spend. `warm` means that earlier calls of the plan have filled the cache."""

    async def is_stored(self, query: Query) -> bool:
        """Whether the store has the query's answer."""

    def without_documents(self, output: type[BaseModel], model: Model | str | None) -> Caller:
        """A caller for short questions on the side, with the same instructions, limits and store."""

    def room(self) -> int | None:
        """Tokens that the model's window leaves beside the prefix, where that is known."""

    def transcript(self, query: Query, output: BaseModel) -> list[ModelMessage]:
        """The messages of a branch in which the model gave this output, for a later query to continue."""


SideCallers = Callable[[type[BaseModel], Model | str | None], Caller]


class ModelCaller:
    """Asks queries on one prefix."""

    session: Session
    """The session that a user's executor is handed. Its `run_once` leads back here."""

    def __init__(
        self,
        prefix: Prefix,
        transport: Transport,
        settings: CallSettings,
        rank: int,
        side: SideCallers,
        batches: Callable[[], Transport] | None = None,
    ) -> None:
        """`batches` makes the transport through which a live run collects what a batch run left waiting."""
        self._batches = batches and cache(batches)
        self._side = side
        self.prefix = prefix
        self.transport = transport
        self.settings = settings
        self.policy = settings.policy
        self.replies = StoredReplies(settings.store, settings.backlog, prefix, transport, settings.policy)
        # Short calls go first, or they would queue behind calls that wait for the cache and not for a slot.
        self._rank = -1 if settings.widens and not prefix.documents.documents else rank
        self._hold_ids = map(f"{uuid4().hex[:12]}-{{}}".format, itertools.count())
        self._forecast = Forecast(prefix, transport)
        self.warming = Warming(prefix, transport, settings, self._forecast)
        self._has_replied = False

    def starts_with_prefix(self, messages: Sequence[ModelMessage]) -> bool:
        return self.prefix.starts(messages)

    def without_documents(self, output: type[BaseModel], model: Model | str | None) -> Caller:
        return self._side(output, model)

    def room(self) -> int | None:
        window = self.policy.context_limit or self.transport.context_window
        return window and window - self.prefix.ratio.steady_tokens_in(self.prefix.bytes)

    def transcript(self, query: Query, output: BaseModel) -> list[ModelMessage]:
        reply = self.prefix.response(query, output_json(output, by_alias=True))
        return [*self.prefix.transcript(query), *closed(reply)]

    def estimate(self, queries: Sequence[Query], reply_tokens: int, *, warm: bool = False) -> Estimate:
        return estimate_queries(self, queries, reply_tokens, warm=warm)

    async def is_stored(self, query: Query) -> bool:
        scope = RunScope()
        scope.stopped = _CANCELLED  # So a store that fails is not waited for.
        return isinstance(await self.recall(query, scope), QueryResult)

    async def ask_each(self, queries: Sequence[Query], scope: RunScope, then: OnAnswer) -> None:
        async def answer(query: Query) -> None:
            await then(await self.ask(query, scope))

        await scope.gather(map(answer, queries))

    async def ask(self, query: Query[T], scope: RunScope) -> QueryResult[T]:
        if isinstance(query, AbridgeableQuery) and query.abridged and await self._is_better_abridged(query, scope):
            result = await self._ask(query.abridged, scope)
            # What follows continues the whole branch, and decides for itself how much of it to send.
            messages = self.transcript(query, result.output) if result.output else self.prefix.transcript(query)
            return replace(result, query=query, messages=messages)
        warning = warn_of_query(self.prefix, self.policy, query)
        return replace(await self._ask(query, scope), context_warning=warning)

    async def _ask(self, query: Query[T], scope: RunScope) -> QueryResult[T]:
        async with self.replies.one_at_a_time(query):
            with self.settings.arrivals.expected():
                stored = await self.recall(query, scope)
            if isinstance(stored, QueryResult):
                result = stored
            else:
                result = await self._execute(stored, scope)
                await self.replies.catch_up(scope)
        if result.output is not None:
            note_answer(scope)
        result = replace(result, query=query, query_id=query.id or "", round=query.round)
        return self.with_whole_quotes(result, scope)

    def with_whole_quotes(self, result: QueryResult[T], scope: RunScope) -> QueryResult[T]:
        """The transcript and the store keep what the model wrote."""
        if self.settings.quoted is None or result.output is None:
            return result
        return replace(result, output=filled(result.output, self.settings.quoted, scope.citation_fields))

    async def _is_better_abridged(self, query: AbridgeableQuery, scope: RunScope) -> bool:
        """A form that is paid for comes first, whichever delivery asked it."""
        with self.settings.arrivals.expected():
            if query.abridged is None or await self.replies.get(query, scope):
                return False
            if await self.replies.get(query.abridged, scope) or await self.was_left_in_batch(query.abridged, scope):
                return True
            return not await self.transport.sends_prefix_cheaply(self.replies.key(query))

    async def was_left_in_batch(self, query: Query, scope: RunScope) -> bool:
        """Whether this live run finds the query waiting in an earlier run's batch, which is billed in any case."""
        return self._batches is not None and await self.replies.waits_in_batch(query, scope)

    async def recall(self, query: Query[T], scope: RunScope) -> QueryResult[T] | Query[T]:
        """Follow the stored attempts to a result, or to what must be sent next. A failed query starts afresh."""
        attempt = query
        will_be_halved = isinstance(query, BatchQuery) and query.can_be_halved
        receipts: dict[str, float | None] = {}
        unanswered = query
        for tries in itertools.count():
            reply = await self.replies.get(attempt, scope)
            if reply is None:
                unanswered = attempt if tries <= self.policy.retries else query
                break
            receipts |= reply.receipts
            result = self.result_of(attempt, replace(reply, receipts=receipts))
            if result.failure is None or (will_be_halved and result.failure.code in TOO_LARGE):
                scope.emit(CallFinished(result))
                return result
            if result.failure.kind != FailureKind.VALIDATION:
                break
            attempt = retry_of(attempt, result)
        self.replies.carry(unanswered, receipts)
        return unanswered

    async def _execute(self, query: Query[T], scope: RunScope) -> QueryResult[T]:
        """Get a reply that the store lacks. A stop cuts this short."""
        if scope.stopped:
            return self.unsent(query, scope.stopped)
        pending = PendingQuery(scope)
        try:
            async with scope.interruptible(pending):
                result = await self._collect_or_run(query, pending)
            result = _charged_in_full(result, pending.attempts)
        except Exception as error:
            if not pending.interruption.expired():  # A user's executor or budget policy raised.
                scope.abort(error)
            result = self._cut_short(query, pending)
        return cast(QueryResult[T], result)

    async def _collect_or_run(self, query: Query, pending: PendingQuery) -> QueryResult:
        """Take the reply from a batch that has it. Otherwise wait for the warm-up, and hand it to the executor."""
        if self._batches and await self.was_left_in_batch(query, pending.scope):
            result = await self._attempt(query, pending, self._batches())
            if not (result.failure and result.failure.retryable):
                return result
            query = retry_of(query, result)
        async with self.warming.turn(pending) if self.prefix.is_shared_by(query) else nullcontext():
            return await self.settings.executor.run_query(self.session, query)

    def _cut_short(self, query: Query, pending: PendingQuery) -> QueryResult:
        attempts, cause = pending.attempts, pending.scope.stopped
        assert cause is not None
        if attempts and attempts[-1].failure is None:
            return attempts[-1].charged_with(attempts[:-1])
        return self.unsent(query, cause).charged_with(attempts)

    async def attempt(self, query: Query[T], pending: PendingQuery) -> QueryResult[T]:
        """One request, within the window and the limits. Executors call this, through `session.run_once`."""
        return await self._attempt(query, pending, self.transport)

    async def _attempt(self, query: Query[T], pending: PendingQuery, transport: Transport) -> QueryResult[T]:
        window = self.settings.window
        if window and (overflow := window.overflow(self.prefix, query)):
            return self.unsent(query, overflow)
        hold_id = next(self._hold_ids)
        held: list[Limits] = []
        sent: list[QueryResult[T]] = []
        try:
            async with transport.turn(query, self.replies.key(query)) as sender:
                refusal = await self._acquire(query, sender, pending, hold_id, held)
                result = self.unsent(query, refusal) if refusal else await self._send(query, sender, pending, sent)
            if result.failure:
                self._stop_if_fatal(query, result.failure, pending.scope)
        finally:
            for limits in held:
                limits.release(self._forecast.outcome(hold_id, limits.policy, *sent))
        if window and result.failure:
            result.failure = with_window_advice(result.failure)
        return result

    async def _acquire(
        self, query: Query, sender: Sender, pending: PendingQuery, hold_id: str, held: list[Limits]
    ) -> Failure | None:
        """Wait for each of the limits, adding it to `held`. Gives the reason if the request must not be sent."""
        pacing = [pending.pacing] if pending.pacing else []
        # Earlier runs and work under way go first, so that answers and documents finish instead of all being half done.
        is_new = not (pending.attempts or query.history or isinstance(query, BatchQuery))
        for limits in dict.fromkeys([*self.settings.limits, *pacing]):
            is_paced = limits is pending.pacing or self.settings.always_paced
            hold = self._forecast.hold(hold_id, query, limits.policy, is_paced, self.settings.owner, sender)
            if refusal := pending.scope.stopped or await limits.acquire(
                hold, (pending.scope.number, self._rank, is_new)
            ):
                return refusal
            held.append(limits)
        if pending.pacing and pending.replies_before is None:
            pending.replies_before = pending.pacing.replies
        await self.replies.catch_up(pending.scope)
        return pending.scope.stopped

    async def _send(
        self, query: Query[T], sender: Sender, pending: PendingQuery, sent: list[QueryResult[T]]
    ) -> QueryResult[T]:
        """Send the request and store its reply. The result is added to `sent` even if this is cancelled."""
        reply = Reply(failure=_LEFT if sender.can_be_left else _CANCELLED)
        gate = self.warming.gate_held_by(pending)
        is_on_prefix = self.prefix.is_shared_by(query)
        started = now()
        pending.is_sending = not sender.can_be_left
        try:
            reply = await sender.send(query, self.warming.on_first_token(gate) if is_on_prefix else None)
            reply = self.replies.with_receipts(query, reply)
            pending.is_sending = True
            with self.settings.arrivals.expected():
                await self.replies.keep(query, reply)
        finally:
            result = self.result_of(query, reply)
            # An earlier run's batch says nothing of the cache that live calls will find.
            is_collected = self._batches is not None and sender.can_be_left
            if reply.response and is_on_prefix and not is_collected:
                self.warming.learn_from(reply.response.usage, started, is_first=bool(gate))
                if gate:
                    result.warmup_ms = max(0.0, gate.opened_at - started) * 1000
                    result.warmup_cost = float(result.usage.cost or 0)
            pending.is_sending = False
            pending.attempts.append(result)
            sent.append(result)
            pending.scope.emit(CallFinished(result))
        return result

    def result_of(self, query: Query[T], reply: Reply) -> QueryResult[T]:
        """Validate the reply, and put it in a result with its transcript and what it cost."""
        response = reply.response
        messages = self.prefix.transcript(query)
        parsed: T | Failure | None = reply.failure
        requests = 0 if reply.replayed else 1
        usage = RunUsage(requests=requests, cost=Decimal(0))
        cache_hit_tokens = 0
        if response:
            parsed = silent_cut(self.prefix, query, response) or parse(response, query.output, self.prefix)
            messages += closed(response)
            self._has_replied |= self.prefix.is_shared_by(query)
        if response and not reply.replayed:
            usage.incr(response.usage)
            usage.requests = 1 + len(response.failed_attempts or ())
            usage.cost = response.usage.cost
            cache_hit_tokens = cache_hits(response.usage)
            if cache_hit_tokens and self.policy.price and self.policy.price.cache_read is None:
                usage.details[UNDISCOUNTED] = 1
        if requests and reply.failure and reply.failure.detail.get(REPLY_LOST):
            usage.details[LOST] = 1
        return QueryResult(
            query_id=query.id or "",
            output=None if isinstance(parsed, Failure) else parsed,
            messages=messages,
            prefix_hash=self.prefix.hash,
            usage=usage,
            cache_hit_tokens=cache_hit_tokens,
            attempts=requests,
            failure=replace(parsed, query_id=query.id, attempts=requests) if isinstance(parsed, Failure) else None,
            round=query.round,
            elapsed_ms=reply.elapsed_ms,
            replayed=reply.replayed,
            query=query,
            receipts=reply.receipts,
        )

    def unsent(self, query: Query[T], cause: Failure) -> QueryResult[T]:
        """The result of a query that failed with no request."""
        return replace(self.result_of(query, Reply(failure=cause, replayed=True)), replayed=False)

    def _stop_if_fatal(self, query: Query, failure: Failure, scope: RunScope) -> None:
        if scope.stopped:
            return
        # Once other calls have been answered, a 403 is a guardrail's view of this query or document.
        is_guardrail = failure.code == "http_403" and (self._has_replied or scope.root.has_answers)
        if failure.detail.get(STOPS_RUN) and not is_guardrail:
            scope.root.stop(failure)
        elif (
            failure.code == "context_overflow"
            and not self._has_replied
            and is_prefix_too_long(self.prefix, query, failure)
        ):
            scope.stop(failure)


def _charged_in_full(result: QueryResult, attempts: Sequence[QueryResult]) -> QueryResult:
    """A user's executor may return one attempt of several. All were paid for."""
    if result.usage.requests >= sum(attempt.usage.requests for attempt in attempts):
        return result
    spent = attempts[-1].charged_with(attempts[:-1])
    failure = result.failure and result.failure.with_attempts(spent.attempts)
    return replace(spent, output=result.output, messages=result.messages, failure=failure)
