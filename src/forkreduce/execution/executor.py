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
from ..core.scope import current_scope
from .slots import Slots

if TYPE_CHECKING:
    from ..session import Session

T = TypeVar("T", bound=BaseModel)

_FREE_THROTTLES = 12
_FAILURES_BEFORE_STOP = 10


class Executor(Protocol):
    """Owns retries and concurrency. One attempt is `session.run_once(query)`, which enforces the budget."""

    async def run_query(self, session: Session, query: Query[Any], /) -> QueryResult[Any]: ...


@dataclass
class _Tries:
    replies_at_start: int
    retries: int = 0
    throttles: int = 0
    waited: float = 0.0


class LocalExecutor:
    """Runs queries in this process. Sessions that share one share its limits."""

    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy or Policy()
        self._slots = Slots(self.policy)
        self._replies = 0

    async def run_query(self, session: Session, query: Query[T], /) -> QueryResult[T]:
        tries = _Tries(self._replies)
        earlier: list[QueryResult[T]] = []
        while True:
            result = await self._attempt(session, query, is_retry=bool(earlier))
            delay = self._retry_delay(result.failure, tries, result.query_id) if result.failure else None
            if delay is None or current_scope().stopped:
                self._watch_for_outage(result)
                return result.charged_with(earlier)
            earlier.append(result)
            query = retry_of(query, result)
            if delay:
                await asyncio.sleep(delay)

    async def _attempt(self, session: Session, query: Query[T], *, is_retry: bool) -> QueryResult[T]:
        calls = session._calls
        # Work under way goes first, so that answers and documents finish instead of all being half done.
        is_under_way = is_retry or bool(query.history) or isinstance(query, BatchQuery)
        tokens = calls.rate_estimate(query) if self.policy.tokens_per_minute else 0
        async with self._slots.hold((calls.rank, not is_under_way), tokens) as slot:
            result = await session.run_once(query)
            slot.tokens = calls.rate_tokens(result)
            detail = result.failure.detail if result.failure else {}
            if detail.get("throttled"):
                self._slots.shrink()
            if 0 < detail.get("retry_after", 0) <= self.policy.max_wait:
                self._slots.pause(detail["retry_after"])
            if _got_reply(query, result):
                self._replies += 1
                self._slots.grow()
            return result

    def _retry_delay(self, failure: Failure, tries: _Tries, query_id: str) -> float | None:
        """Seconds to wait before the next attempt, or None if there is to be none."""
        if not failure.retryable or failure.attempts == 0:
            return None
        if hint := failure.detail.get("retry_after"):
            tries.waited += hint
            if tries.waited <= self.policy.max_wait:
                return 0.0  # The shared pause does the waiting.
            if self._replies == tries.replies_at_start:
                current_scope().root.stop(
                    _outage(failure, f"The provider asks to wait over {self.policy.max_wait:g} s")
                )
            return None
        # A provider that answers other calls is only full, and that is no fault of this query.
        is_crowded = failure.detail.get("throttled") and (self._replies or self._slots.in_flight)
        if is_crowded and self.policy.retries and tries.throttles < _FREE_THROTTLES:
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

    def _watch_for_outage(self, result: QueryResult[Any]) -> None:
        run = current_scope().root
        if result.failure is None or result.failure.kind != FailureKind.TRANSPORT:
            run.failures_in_a_row = 0
            return
        run.failures_in_a_row += 1
        if run.failures_in_a_row >= _FAILURES_BEFORE_STOP:
            run.stop(_outage(result.failure, f"{_FAILURES_BEFORE_STOP} queries in a row got no reply"))


def _outage(failure: Failure, reason: str) -> Failure:
    return replace(failure, message=f"{reason}, so the run stopped. {failure.message}")


def _got_reply(query: Query[Any], result: QueryResult[Any]) -> bool:
    return any(isinstance(message, ModelResponse) for message in result.messages[len(query.history or ()) :])


def retry_of(query: Query[T], failed: QueryResult[T]) -> Query[T]:
    """After a bad reply, tell the model what was wrong: the same prompt tends to fail the same way."""
    if failed.failure is None or not _got_reply(query, failed):
        return query
    return replace(query, tail=f"{failed.failure.message}\nAnswer the last request again.", history=failed.messages)
