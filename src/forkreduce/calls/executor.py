"""Retries: when a query is tried again, after how long, and when an outage stops the whole run."""

from __future__ import annotations

import asyncio
import zlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse
from typing_extensions import TypeVar

from ..types.failures import Failure, FailureKind
from ..types.policy import Policy
from ..types.query import Query, QueryResult
from .limits import Limits
from .scope import PendingQuery, RunScope, Silence, enclosing_scope, pending_query

if TYPE_CHECKING:
    from ..session import Session

T = TypeVar("T", bound=BaseModel)

_FREE_THROTTLES = 12
_TRUSTED_HINTS = 3
_FAILURES_BEFORE_STOP = 10


class Executor(Protocol):
    """Owns a query's retries and concurrency. Pass one to `build` to replace `LocalExecutor`."""

    async def run_query(self, session: Session, query: Query, /) -> QueryResult:
        """Answer the query. Each attempt is one `session.run_once(query)`, which holds the budget."""


@dataclass
class _Tries:
    """What one query has used up."""

    retries: int = 0
    throttles: int = 0
    hints: int = 0
    waited: float = 0.0


class LocalExecutor:
    """The default executor. It retries as its policy says, and holds every attempt to that policy's limits.

    Sessions that are given the same executor share those limits.
    """

    def __init__(self, policy: Policy | None = None, *, limits: Limits | None = None) -> None:
        self.limits = limits or Limits(policy)
        self.policy = policy or self.limits.policy

    async def run_query(self, session: Session, query: Query[T], /) -> QueryResult[T]:
        """Try the query until it has an answer, or a failure that no retry is left for."""
        pending = pending_query() or PendingQuery(enclosing_scope() or RunScope())
        pending.pacing = self.limits
        run = pending.scope.root
        tries = _Tries()
        earlier: list[QueryResult[T]] = []
        while True:
            result = await session.model_caller.attempt(query, pending)
            self._track_silence(query, result, run)
            delay = self._retry_delay(result, tries, run.silence)
            if delay is None or pending.scope.stopped:
                self._stop_on_outage(result.failure, pending)
                return result.charged_with(earlier)
            earlier.append(result)
            query = retry_of(query, result)
            await self._wait(delay, run.silence)

    def _track_silence(self, query: Query, result: QueryResult, run: RunScope) -> None:
        failure = result.failure
        if _got_reply(query, result):
            run.silence = Silence()
        elif failure and result.attempts and failure.kind == FailureKind.TRANSPORT:
            run.silence.requests += 1
            run.silence.add_pause(pause_for(failure, self.limits.policy))

    async def _wait(self, seconds: float, silence: Silence) -> None:
        """While nothing gets a reply, every call waits. Otherwise each new query would be tried in the gap."""
        if silence.requests >= _FAILURES_BEFORE_STOP:
            silence.add_pause(seconds)
            self.limits.pause(seconds)
        elif seconds:
            await asyncio.sleep(seconds)

    def _retry_delay(self, result: QueryResult, tries: _Tries, silence: Silence) -> float | None:
        """Seconds to wait before the next attempt, or None if there is to be none."""
        failure, policy = result.failure, self.policy
        if failure is None or not failure.retryable or failure.attempts == 0:
            return None
        may_wait = silence.seconds <= policy.max_wait
        if hint := failure.detail.get("retry_after"):
            # The limits' pause does the waiting. Only a short Retry-After that keeps coming back is lengthened.
            tries.hints += 1
            delay = 0.0
            if tries.hints > _TRUSTED_HINTS:
                delay = self._backoff(tries.hints - _TRUSTED_HINTS, result.query_id)
            if not pause_for(failure, self.limits.policy):  # Shared limits may allow less than this policy does.
                delay = max(delay, hint)
            tries.waited += max(hint, delay)
            return delay if may_wait and tries.waited <= policy.max_wait else None
        # A provider that answers other calls is only full, and that is no fault of this query.
        is_full = failure.detail.get("throttled") and (self.limits.replies or self.limits.in_flight)
        if is_full and may_wait and policy.retries and tries.throttles < _FREE_THROTTLES:
            tries.throttles += 1
        elif tries.retries < policy.retries:
            tries.retries += 1
        else:
            return None
        if failure.kind != FailureKind.TRANSPORT:
            return 0.0
        return self._backoff(tries.retries + tries.throttles, result.query_id)

    def _backoff(self, number: int, query_id: str) -> float:
        """Doubling and capped. The jitter comes from a hash, so that a run can be repeated."""
        jitter = 1 - zlib.crc32(f"{query_id} {number}".encode()) / 2**32 / 4
        return jitter * min(self.policy.max_backoff, self.policy.retry_backoff * 2.0 ** min(number - 1, 32))

    def _stop_on_outage(self, failure: Failure | None, pending: PendingQuery) -> None:
        if failure is None or not self._could_hit_all(failure):
            return
        run = pending.scope.root
        # If other calls were answered meanwhile, the fault is this query's own.
        was_silent = self.limits.replies == pending.replies_before
        if was_silent:
            run.silence.queries += 1
        hint, max_wait = failure.detail.get("retry_after", 0), self.policy.max_wait
        if hint > max_wait or (hint and was_silent):
            run.stop(_outage(failure, f"The provider asks to wait over {max_wait:g} s"))
        elif run.silence.queries >= _FAILURES_BEFORE_STOP:
            run.stop(_outage(failure, f"{_FAILURES_BEFORE_STOP} queries in a row got no reply"))

    def _could_hit_all(self, failure: Failure) -> bool:
        """A refusal may be about a setting or a schema, until some other request has been answered."""
        is_refusal = failure.code.startswith("http_") or failure.code in ("rejected", "user_error")
        return failure.kind == FailureKind.TRANSPORT or (is_refusal and not self.limits.replies)


def _outage(failure: Failure, reason: str) -> Failure:
    return replace(failure, message=f"{reason}, so the run stopped. {failure.message}")


def _got_reply(query: Query, result: QueryResult) -> bool:
    new_messages = result.messages[len(query.history or ()) :]
    return any(isinstance(message, ModelResponse) for message in new_messages)


def pause_for(failure: Failure | None, policy: Policy) -> float:
    """Seconds that all calls wait after this failure: its Retry-After, unless that is more than `max_wait`."""
    seconds: float = failure.detail.get("retry_after", 0) if failure else 0
    return seconds if 0 < seconds <= policy.max_wait else 0.0


def retry_of(query: Query[T], failed: QueryResult[T]) -> Query[T]:
    """After a bad reply, tell the model what was wrong: the same prompt tends to fail the same way."""
    if failed.failure is None or not _got_reply(query, failed):
        return query
    return replace(query, tail=f"{failed.failure.message}\nAnswer the last request again.", history=failed.messages)
