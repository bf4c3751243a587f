"""Why a call or a step gave no usable result."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any


class FailureKind(StrEnum):
    VALIDATION = "validation"
    TRANSPORT = "transport"
    PERMANENT = "permanent"
    BUDGET = "budget"


@dataclass
class Failure:
    kind: FailureKind
    message: str
    retryable: bool
    """Whether trying again can help. It stays true after the retries have run out."""
    code: str = ""
    attempts: int = 1
    detail: dict[str, Any] = field(default_factory=dict)
    query_id: str | None = None
    """The query that failed, where the failure belongs to one."""

    def with_attempts(self, attempts: int) -> Failure:
        return replace(self, attempts=attempts)


STOPS_RUN = "stops_run"
"""Key in `Failure.detail`: every other call would fail the same way, so the run sends no more."""

TOO_LARGE = ("context_overflow", "truncated")
"""Codes of failures that a smaller request can avoid."""


def permanent(code: str, message: str, *, query_id: str | None = None, **detail: Any) -> Failure:
    return Failure(FailureKind.PERMANENT, message, False, code, detail=detail, query_id=query_id)


def invalid(code: str, message: str, *, retryable: bool = True, **detail: Any) -> Failure:
    return Failure(FailureKind.VALIDATION, message, retryable, code, detail=detail)


def describe(error: BaseException, text: str | None = None) -> str:
    return f"{type(error).__name__}: {(str(error) if text is None else text)[:500]}"
