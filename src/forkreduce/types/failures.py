"""Why a call or a step gave no usable result, and why a result is not complete."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal

from .errors import ForkReduceError


class FailureKind(StrEnum):
    """The four classes of failure. The class decides whether a call is tried again."""

    VALIDATION = "validation"
    """A reply came, but could not be used. It is retried at once."""
    TRANSPORT = "transport"
    """No reply came. It is retried after a wait."""
    PERMANENT = "permanent"
    """The same request would fail again."""
    BUDGET = "budget"
    """The request was not sent, because the budget is spent."""


@dataclass
class Failure:
    """Why a call, or a step of a run, gave no usable result. It is returned on the result, and not raised."""

    kind: FailureKind
    message: str
    retryable: bool
    """Whether trying again can help. It stays true after the retries have run out."""
    code: str = ""
    """A short name for the cause, such as `http_429`."""
    attempts: int = 1
    """How many requests were sent."""
    detail: dict[str, Any] = field(default_factory=dict)
    """Facts about the cause, such as `status_code`."""
    query_id: str | None = None
    """The query that failed, where the failure belongs to one."""

    def with_attempts(self, attempts: int) -> Failure:
        """A copy that counts this many requests."""
        return replace(self, attempts=attempts)


@dataclass(frozen=True)
class Issue:
    """One reason why a result is not complete."""

    code: str
    """A short name for the cause: that of the failure or the check, or one such as `unread_pages`."""
    message: str
    query_id: str | None = None
    """The query that it is about, if it is about one."""
    document: str | None = None
    """The document's name, in a corpus and for unread pages."""
    stage: Literal["read", "ask", "check", "merge", "run"] = field(default="run", repr=False)
    """Where it arose: in reading a file, asking a question, checking an answer, merging, or another step."""
    reason: str = field(default="", repr=False)
    """The cause in words for a reader who does not program. The review page shows this."""


STOPS_RUN = "stops_run"
"""Key in `Failure.detail`: every other call would fail the same way, so the run sends no more."""

TOO_LARGE = ("context_overflow", "truncated")
"""Codes of failures that a smaller request can avoid."""


def permanent(code: str, message: str, *, query_id: str | None = None, **detail: object) -> Failure:
    """A failure that trying again cannot mend."""
    return Failure(FailureKind.PERMANENT, message, False, code, detail=detail, query_id=query_id)


def invalid(code: str, message: str, *, retryable: bool = True, **detail: object) -> Failure:
    """The failure of a reply that came, but cannot be used."""
    return Failure(FailureKind.VALIDATION, message, retryable, code, detail=detail)


def failure_from(error: Exception) -> Failure:
    """The failure that stands for an exception which ended the work on a document."""
    if not isinstance(error, ForkReduceError):
        return permanent("unexpected", describe(error))
    failure = permanent(error.code, error.message)
    if error.reason:
        failure.detail["reason"] = error.reason
    return failure


def describe(error: BaseException, text: str | None = None) -> str:
    """The exception's class, and the start of its message or of the text that replaces it."""
    if text is None:
        text = str(error)
    return f"{type(error).__name__}: {text[:500]}"
