"""Telling a fault that will hit every call from one query's, or one document's, own."""

from __future__ import annotations

from dataclasses import replace

from ..types.failures import STOPS_RUN, Failure, FailureKind
from ..types.policy import Policy
from .errors import OVERLOADED, THROTTLED, TIMED_OUT
from .limits import Limits
from .scope import PendingQuery, RunScope, Silence

FAILURES_BEFORE_STOP = 10
_REFUSALS_AFTER_REPLIES = 20
"""Refusals come back sooner than replies, so a few in a row say little once the provider has answered."""
_REFUSED_DOCUMENTS = 20
_DOUBTED_DOCUMENTS = 3
"""Once so many in a row have been refused, each further document is given up after as many refusals."""


def note_reply(pending: PendingQuery) -> None:
    """The provider works, so all that has failed so far is forgotten."""
    pending.scope.silence = Silence()
    pending.scope.root.silence = Silence()


def note_answer(scope: RunScope) -> None:
    """A replayed answer counts too. Otherwise a rerun would meet all its bad documents in a row, and stop."""
    scope.root.has_answers = True
    scope.root.silence.refused_documents.clear()


def note_lost_request(failure: Failure, pending: PendingQuery, limits: Limits) -> None:
    """Count a request that got no reply. Timeouts are slow to come, so two queries that hang are enough to stop."""
    silence = pending.scope.root.silence
    # Widening finds the provider's limit by passing it. That is no outage while other calls are being served.
    if failure.detail.get(THROTTLED) and limits.policy.concurrency == "auto" and limits.in_flight:
        return
    silence.requests += 1
    silence.documents.add(pending.scope.number)
    if failure.detail.get(TIMED_OUT) and limits.replies == pending.replies_before:
        silence.timeouts[id(pending)] += 1
        if len(silence.timeouts) > 1 and max(silence.timeouts.values()) > 1:
            _stop_unreachable(failure, pending.scope, f"{silence.timeouts.total()} requests in a row timed out")


def note_failed_query(failure: Failure, pending: PendingQuery, limits: Limits, policy: Policy) -> None:
    """Count a query that has no try left, and stop the run if the others would fare the same."""
    # If other calls were answered meanwhile, the fault is this query's own.
    was_silent = limits.replies == pending.replies_before
    if failure.kind == FailureKind.TRANSPORT:
        _note_unreachable(failure, pending.scope, policy, was_silent=was_silent)
    elif was_silent and (failure.code.startswith("http_") or failure.code in ("rejected", "user_error")):
        _note_refusal(failure, pending.scope, _REFUSALS_AFTER_REPLIES if limits.replies else FAILURES_BEFORE_STOP)


def is_busy(failure: Failure) -> bool:
    """Whether the provider turned the request away for now, and billed nothing."""
    return bool(failure.detail.get(THROTTLED) or failure.detail.get(OVERLOADED))


def _note_unreachable(failure: Failure, scope: RunScope, policy: Policy, *, was_silent: bool) -> None:
    silence = scope.root.silence
    silence.queries += was_silent
    hint, max_wait = failure.detail.get("retry_after", 0), policy.max_wait
    if hint > max_wait or (hint and was_silent):
        _stop(failure, scope.root, f"The provider asks to wait over {max_wait:g} s")
    elif is_busy(failure) and policy.retries and (was_silent or silence.seconds > max_wait):
        _stop_unreachable(failure, scope, f"The provider took no call for over {max_wait:g} s")
    elif silence.queries >= FAILURES_BEFORE_STOP:
        _stop_unreachable(failure, scope, f"{FAILURES_BEFORE_STOP} queries in a row got no reply")


def _stop_unreachable(failure: Failure, scope: RunScope, reason: str) -> None:
    """While only one document's requests have failed, the fault may be that document's."""
    _stop(failure, scope if len(scope.root.silence.documents) == 1 else scope.root, reason)


def _note_refusal(failure: Failure, scope: RunScope, most: int) -> None:
    refused = scope.root.silence.refused_documents
    refused.add(scope.number)
    scope.silence.refusals += 1
    if len(refused) >= _REFUSED_DOCUMENTS:
        _stop(failure, scope.root, f"{len(refused)} documents in a row were refused")
    elif scope.silence.refusals >= (_DOUBTED_DOCUMENTS if len(refused) > _DOUBTED_DOCUMENTS else most):
        _stop(failure, scope, f"{scope.silence.refusals} requests in a row were refused")


def _stop(failure: Failure, scope: RunScope, reason: str) -> None:
    is_whole_run = scope is scope.root
    outcome = "the run stopped" if is_whole_run else "this document was given up"
    detail = {**failure.detail, STOPS_RUN: is_whole_run}
    scope.stop(replace(failure, message=f"{reason}, so {outcome}. {failure.message}", detail=detail))
