"""Retries and concurrency around a function that sends one attempt."""

from __future__ import annotations

import asyncio
import zlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse

from ..core.failures import Failure, FailureKind
from ..core.policy import Policy
from ..core.query import BatchQuery, Query, QueryResult
from ..core.scope import Silence, current_scope
from .slots import Slots

if TYPE_CHECKING:
    from ..session import Session

T = TypeVar("T", bound=BaseModel)

_FREE_THROTTLES = 12
_TRUSTED_HINTS = 3
_FAILURES_BEFORE_STOP = 10


class Executor(Protocol):
    """Owns retries and concurrency. One attempt is `session.run_once(query)`, which enforces the budget."""

    async def run_query(self, session: Session, query: Query[Any], /) -> QueryResult[Any]: ...


@dataclass
class _Tries:
    replies_at_start: int | None = None
    """How many replies the executor had had when the query was first sent."""
    retries: int = 0
    throttles: int = 0
    hints: int = 0
    waited: float = 0.0


class LocalExecutor:
    """Runs queries in this process. Sessions that share one share its limits."""

    def __init__(self, policy: Policy | None = None, *, _slots: Slots | None = None) -> None:
        self.policy = policy or Policy()
        self._slots = _slots or Slots(self.policy)
        self._replies = 0

    async def run_query(self, session: Session, query: Query[T], /) -> QueryResult[T]:
        tries = _Tries()
        earlier: list[QueryResult[T]] = []
        while True:
            result = await self._attempt(session, query, tries)
            delay = self._retry_delay(result.failure, tries, result.query_id) if result.failure else None
            if delay is None or current_scope().stopped:
                self._watch_for_outage(result, tries)
                return result.charged_with(earlier)
            earlier.append(result)
            query = retry_of(query, result)
            await self._wait(delay)

    async def _attempt(self, session: Session, query: Query[T], tries: _Tries) -> QueryResult[T]:
        calls, is_retry = session._calls, tries.replies_at_start is not None
        # Work under way goes first, so that answers and documents finish instead of all being half done.
        is_under_way = is_retry or bool(query.history) or isinstance(query, BatchQuery)
        tokens = calls.forecast.rate_estimate(query) if self.policy.tokens_per_minute else 0
        async with self._slots.hold((calls.rank, not is_under_way), tokens, calls.room_in_budget) as slot:
            if not is_retry:
                tries.replies_at_start = self._replies
            result = await session.run_once(query)
            slot.tokens = calls.forecast.rate_tokens(result)
            if _got_reply(query, result):
                self._replies += 1
                self._slots.grow()
                current_scope().root.silence = Silence()
            elif result.failure and result.attempts:
                self._slow_down(result.failure)
            return result

    def _slow_down(self, failure: Failure) -> None:
        silence = current_scope().root.silence
        silence.requests += failure.kind == FailureKind.TRANSPORT
        if failure.detail.get("throttled"):
            self._slots.shrink()
        if 0 < (hint := failure.detail.get("retry_after", 0)) <= self.policy.max_wait:
            silence.seconds += self._slots.pause(hint)

    async def _wait(self, seconds: float) -> None:
        """While nothing gets a reply, every call waits. Otherwise each new query would be tried in the gap."""
        silence = current_scope().root.silence
        if silence.requests >= _FAILURES_BEFORE_STOP:
            silence.seconds += self._slots.pause(seconds)
        elif seconds:
            await asyncio.sleep(seconds)

    def _retry_delay(self, failure: Failure, tries: _Tries, query_id: str) -> float | None:
        """Seconds to wait before the next attempt, or None if there is to be none."""
        if not failure.retryable or failure.attempts == 0:
            return None
        may_wait = current_scope().root.silence.seconds <= self.policy.max_wait
        if hint := failure.detail.get("retry_after"):
            # The shared pause does the waiting. Only a short hint that keeps coming back is lengthened.
            tries.hints += 1
            delay = self._backoff(tries.hints - _TRUSTED_HINTS, query_id) if tries.hints > _TRUSTED_HINTS else 0.0
            tries.waited += max(hint, delay)
            return delay if may_wait and tries.waited <= self.policy.max_wait else None
        # A provider that answers other calls is only full, and that is no fault of this query.
        is_crowded = failure.detail.get("throttled") and (self._replies or self._slots.in_flight)
        if is_crowded and may_wait and self.policy.retries and tries.throttles < _FREE_THROTTLES:
            tries.throttles += 1
        elif tries.retries < self.policy.retries:
            tries.retries += 1
        else:
            return None
        return self._backoff(tries.retries + tries.throttles, query_id) if failure.kind == FailureKind.TRANSPORT else 0

    def _backoff(self, number: int, query_id: str) -> float:
        """Doubling and capped. The jitter comes from a hash, so a replayed workflow waits the same."""
        jitter = 1 - zlib.crc32(f"{query_id} {number}".encode()) / 2**32 / 4
        return jitter * min(self.policy.max_backoff, self.policy.retry_backoff * 2.0 ** min(number - 1, 32))

    def _watch_for_outage(self, result: QueryResult[Any], tries: _Tries) -> None:
        run, failure = current_scope().root, result.failure
        if failure is None or not self._could_hit_all(failure):
            return
        all_along = self._replies == tries.replies_at_start  # If others were answered, the fault is this query's own.
        run.silence.queries += all_along
        hint, max_wait = failure.detail.get("retry_after", 0), self.policy.max_wait
        if hint > max_wait or (hint and all_along):
            run.stop(_outage(failure, f"The provider asks to wait over {max_wait:g} s"))
        elif run.silence.queries >= _FAILURES_BEFORE_STOP:
            run.stop(_outage(failure, f"{_FAILURES_BEFORE_STOP} queries in a row got no reply"))

    def _could_hit_all(self, failure: Failure) -> bool:
        """A refusal may be about a setting or a schema, until some other request has been answered."""
        is_refusal = failure.code.startswith("http_") or failure.code in ("rejected", "user_error")
        return failure.kind == FailureKind.TRANSPORT or (is_refusal and not self._replies)


def _outage(failure: Failure, reason: str) -> Failure:
    return replace(failure, message=f"{reason}, so the run stopped. {failure.message}")


def _got_reply(query: Query[Any], result: QueryResult[Any]) -> bool:
    return any(isinstance(message, ModelResponse) for message in result.messages[len(query.history or ()) :])


def retry_of(query: Query[T], failed: QueryResult[T]) -> Query[T]:
    """After a bad reply, tell the model what was wrong: the same prompt tends to fail the same way."""
    if failed.failure is None or not _got_reply(query, failed):
        return query
    return replace(query, tail=f"{failed.failure.message}\nAnswer the last request again.", history=failed.messages)
