"""Telling a fault that will hit every call from one query's, or one document's, own."""

from __future__ import annotations

from dataclasses import replace

from ..types.failures import STOPS_RUN, Failure, FailureKind
from ..types.policy import Policy
from .errors import OVERLOADED, THROTTLED, TIMED_OUT
from .limits import Limits
from .scope import PendingQuery, Silence

FAILURES_BEFORE_STOP = 10
_REFUSALS_AFTER_REPLIES = 20
"""Refusals come back sooner than replies, so a few in a row say little once the provider has answered."""
_REFUSALS_ACROSS_DOCUMENTS = 50


def note_reply(pending: PendingQuery) -> None:
    """The provider works, so all that has failed so far is forgotten."""
    pending.scope.silence = Silence()
    pending.scope.root.silence = Silence()


def note_lost_request(failure: Failure, pending: PendingQuery) -> None:
    """Count a request that got no reply. Timeouts are slow to come, so two queries that hang are enough to stop."""
    run = pending.scope.root
    run.silence.requests += 1
    if failure.detail.get(TIMED_OUT):
        timeouts = run.silence.timeouts
        timeouts[id(pending)] += 1
        if len(timeouts) > 1 and max(timeouts.values()) > 1:
            run.stop(_because(failure, f"{timeouts.total()} requests in a row timed out"))


def note_failed_query(failure: Failure, pending: PendingQuery, limits: Limits, policy: Policy) -> None:
    """Count a query that has no try left, and stop the run if the others would fare the same."""
    # If other calls were answered meanwhile, the fault is this query's own.
    was_silent = limits.replies == pending.replies_before
    if failure.kind == FailureKind.TRANSPORT:
        _note_unreachable(failure, pending, policy, was_silent=was_silent)
    elif was_silent and (failure.code.startswith("http_") or failure.code in ("rejected", "user_error")):
        _note_refusal(failure, pending, _REFUSALS_AFTER_REPLIES if limits.replies else FAILURES_BEFORE_STOP)


def is_busy(failure: Failure) -> bool:
    """Whether the provider turned the request away for now, and billed nothing."""
    return bool(failure.detail.get(THROTTLED) or failure.detail.get(OVERLOADED))


def _note_unreachable(failure: Failure, pending: PendingQuery, policy: Policy, *, was_silent: bool) -> None:
    run = pending.scope.root
    run.silence.queries += was_silent
    hint, max_wait = failure.detail.get("retry_after", 0), policy.max_wait
    if hint > max_wait or (hint and was_silent):
        run.stop(_because(failure, f"The provider asks to wait over {max_wait:g} s"))
    elif is_busy(failure) and policy.retries and (was_silent or run.silence.seconds > max_wait):
        run.stop(_because(failure, f"The provider took no call for over {max_wait:g} s"))
    elif run.silence.queries >= FAILURES_BEFORE_STOP:
        run.stop(_because(failure, f"{FAILURES_BEFORE_STOP} queries in a row got no reply"))


def _note_refusal(failure: Failure, pending: PendingQuery, most: int) -> None:
    """A document that the provider keeps refusing is given up first, so that it does not stop the others."""
    own, run = pending.scope, pending.scope.root
    for scope in {own, run}:
        scope.silence.refusals += 1
    limit = most if own is run else _REFUSALS_ACROSS_DOCUMENTS
    if run.silence.refusals >= limit:
        run.stop(_because(failure, f"{limit} requests in a row were refused"))
    elif own.silence.refusals >= most:
        message = f"{most} requests in a row were refused, so this document was given up. {failure.message}"
        own.stop(replace(failure, message=message, detail={**failure.detail, STOPS_RUN: False}))


def _because(failure: Failure, reason: str) -> Failure:
    return replace(failure, message=f"{reason}, so the run stopped. {failure.message}")
