"""Every reason why a result is not complete. `complete`, the review page and the command's exit code all read these."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from ..types.checks import UNMATCHED, CheckFailure
from ..types.failures import TOO_LARGE, Failure, FailureKind, Issue
from ..types.reports import FAILED_INPUT, UNVERIFIED_INPUT
from ..types.text import named_pages

if TYPE_CHECKING:
    from .run import RunResult

UNMATCHED_QUOTE = "A quote could not be matched to the place that it cites."

_QUOTE_FAULTS = ("quote_not_found", "unknown_block", "empty_block_id", "empty_quote", UNMATCHED)
STOP_REASONS = {
    "cancelled": "The run was stopped before this was done.",
    "budget_exceeded": "The spending limit was reached before this was done.",
}
_BY_CODE = {
    **STOP_REASONS,
    "context_overflow": "The text was too long for the model.",
    "truncated": "The model's reply was cut off.",
    "check_failed": "The answer failed its check.",
}
_BY_KIND = {
    FailureKind.TRANSPORT: "The model could not be reached.",
    FailureKind.VALIDATION: "The model's reply could not be used.",
}


def issues_of(result: RunResult) -> Iterator[Issue]:
    """Unread pages and parts, then failures, then the answers' faults, then the merge's."""
    for document in result.documents.documents:
        if document.unread_pages:
            message = f"{named_pages(document.unread_pages)} of {document.doc_id} could not be read."
            yield Issue("unread_pages", message, document=document.doc_id, stage="read", reason=message)
        for message in document.unread_parts:
            yield Issue("unread_part", message, document=document.doc_id, stage="read", reason=message)
    for failure in result.failures:
        answer = result.answers.get(failure.query_id or "")
        yield issue_of(failure, "ask" if answer and answer.failure else "run")
    for answer in result.answers.values():
        for fault in answer.check_failures:
            yield Issue(fault.code, fault.message, answer.query_id, stage="check", reason=fault_reason(fault))
    for issue in result.report.issues if result.report else ():
        query_id, _ = result.sources.get(issue.query_id or "", (issue.query_id, "$"))
        # The answer has an issue of its own, which says more.
        if issue.code in (FAILED_INPUT, UNVERIFIED_INPUT) and query_id in result.answers:
            continue
        yield replace(issue, query_id=query_id)


def issue_of(failure: Failure, stage: Literal["read", "ask", "run"]) -> Issue:
    """A failure as an issue, with its cause in a reader's words."""
    if "reason" in failure.detail:
        reason = f"The file could not be read. {failure.detail['reason']}"
        return Issue(failure.code, failure.message, stage="read", reason=reason)
    reason = _BY_CODE.get(failure.code) or _BY_KIND.get(failure.kind, "The request was refused or ended in an error.")
    return Issue(failure.code, failure.message, failure.query_id, stage=stage, reason=reason)


def was_stopped(failure: Failure) -> bool:
    """Whether the run's end, and nothing about the question itself, left a question without an answer."""
    return failure.code in STOP_REASONS or (failure.attempts == 0 and failure.code not in TOO_LARGE)


def gap_reason(failure: Failure) -> str:
    """Why a question has no answer, in a reader's words."""
    if failure.code in STOP_REASONS or not was_stopped(failure):
        return issue_of(failure, "ask").reason
    cause = "the model could not be reached" if failure.kind is FailureKind.TRANSPORT else "of an error"
    return f"The run stopped before this was asked, because {cause}."


def technical_detail(issue: Issue) -> str:
    """What a provider or a hook said, for whoever runs the review. A file's path is not the reader's business."""
    return issue.message if issue.stage in ("ask", "run") and issue.code not in STOP_REASONS else ""


def fault_reason(fault: CheckFailure) -> str:
    """A check's fault in a reader's words. The message of a bad quote is written for the model."""
    return UNMATCHED_QUOTE if fault.code in _QUOTE_FAULTS else fault.message
