"""Retries: when a query is tried again, and after how long."""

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
from .errors import REPLY_LOST, THROTTLED, TIMED_OUT
from .limits import Limits
from .outages import FAILURES_BEFORE_STOP, is_busy, note_failed_query, note_lost_request, note_reply
from .scope import PendingQuery, RunScope, Silence, enclosing_scope, logger, pending_query

if TYPE_CHECKING:
    from ..session import Session

T = TypeVar("T", bound=BaseModel)

_TRUSTED_HINTS = 3
_LONG_WAIT = 3.0
"""Seconds of waiting after which the user is told why."""
_USUAL = Policy()
_SPREAD = 60
"""Times `retry_backoff`: the wait between the few tries of a call while every reply is cut."""


class Executor(Protocol):
    """Owns a query's retries and concurrency. Pass one to `build` to replace `LocalExecutor`."""

    async def run_query(self, session: Session, query: Query, /) -> QueryResult:
        """Answer the query. Each attempt is one `session.run_once(query)`, which holds the budget."""


@dataclass
class _Tries:
    """What one query has used up."""

    retries: int = 0
    waits: int = 0
    hints: int = 0
    waited: float = 0.0
    replies_seen: int = 0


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
            failure = result.failure
            if _got_reply(query, result):
                note_reply(pending)
            elif failure and result.attempts and failure.kind == FailureKind.TRANSPORT:
                note_lost_request(failure, pending, self.limits)
                run.silence.add_pause(pause_for(failure, self.limits.policy))
            delay = self._retry_delay(result, tries, run.silence)
            if failure is None or delay is None or pending.scope.stopped:
                if failure and result.attempts:
                    note_failed_query(failure, pending, self.limits, self.policy)
                return result.charged_with(earlier)
            earlier.append(result)
            query = retry_of(query, result)
            self._log_retry(failure, delay, tries, run.silence)
            await self._wait(delay, run.silence)

    def _log_retry(self, failure: Failure, delay: float, tries: _Tries, silence: Silence) -> None:
        """Only codes are logged, since a provider's message can repeat the document."""
        seconds = max(delay, failure.detail.get("retry_after", 0))
        logger.debug("%s is tried again in %.1f s, after %s.", failure.query_id, seconds, failure.code)
        is_long = tries.waited >= _LONG_WAIT or (tries.waits and silence.requests >= FAILURES_BEFORE_STOP)
        if is_long and not silence.is_announced:
            silence.is_announced = True
            cause = "is limiting our rate" if failure.detail.get(THROTTLED) else "is overloaded or out of reach"
            logger.warning(
                "The provider %s (%s). Waiting for it, up to %g s.", cause, failure.code, self.policy.max_wait
            )

    async def _wait(self, seconds: float, silence: Silence) -> None:
        """While nothing gets a reply, every call waits. Otherwise each new query would be tried in the gap."""
        if silence.requests >= FAILURES_BEFORE_STOP:
            logger.debug("All calls pause for %.1f s.", seconds)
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
        if failure.detail.get("retry_after"):
            delay = self._hinted_delay(failure, tries)
            return delay if may_wait and tries.waited <= policy.max_wait else None
        if policy.retries and (is_busy(failure) or self._is_outage(failure, silence)):
            delay = self._busy_delay(failure, tries)
            return delay if may_wait and tries.waited <= policy.max_wait else None
        if tries.retries >= policy.retries:
            return None
        tries.retries += 1
        # A lost reply may be billed, so it gets no free tries. When every call is cut, the few that it has are spread.
        is_cut = failure.detail.get(REPLY_LOST) and not failure.detail.get(TIMED_OUT)
        if is_cut and self.limits.replies and silence.requests >= FAILURES_BEFORE_STOP:
            return _SPREAD * policy.retry_backoff
        return _backoff(policy, tries.retries, result.query_id) if failure.kind == FailureKind.TRANSPORT else 0.0

    def _hinted_delay(self, failure: Failure, tries: _Tries) -> float:
        """The limits' pause waits out a Retry-After. Only a short one that keeps coming back is lengthened."""
        hint: float = failure.detail["retry_after"]
        tries.hints += 1
        delay = 0.0
        if tries.hints > _TRUSTED_HINTS:
            delay = _backoff(self.policy, tries.hints - _TRUSTED_HINTS, failure.query_id or "")
        if not pause_for(failure, self.limits.policy):  # Shared limits may allow less than this policy does.
            delay = max(delay, hint)
        tries.waited += max(hint, delay)
        return delay

    def _is_outage(self, failure: Failure, silence: Silence) -> bool:
        """A provider that used to answer now takes no connection, or fails every request without billing it."""
        if failure.kind != FailureKind.TRANSPORT or failure.detail.get(REPLY_LOST) or not self.limits.replies:
            return False
        return "status_code" not in failure.detail or silence.requests >= FAILURES_BEFORE_STOP

    def _busy_delay(self, failure: Failure, tries: _Tries) -> float:
        """A wait for a busy provider, which is no fault of this query and uses no retry."""
        # Under a rate limit, a query may wait its turn for as long as others are answered.
        if failure.detail.get(THROTTLED) and tries.replies_seen != self.limits.replies:
            tries.replies_seen, tries.waited = self.limits.replies, 0.0
        tries.waits += 1
        delay = _backoff(self.policy, tries.waits, failure.query_id or "")
        # A shorter backoff than the usual one must not mean endless tries.
        tries.waited += max(delay, _backoff(_USUAL, tries.waits, failure.query_id or ""))
        return delay


def _backoff(policy: Policy, number: int, query_id: str) -> float:
    """Doubling and capped. The jitter comes from a hash, so that a run can be repeated."""
    jitter = 1 - zlib.crc32(f"{query_id} {number}".encode()) / 2**32 / 4
    return jitter * min(policy.max_backoff, policy.retry_backoff * 2.0 ** min(number - 1, 32))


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
