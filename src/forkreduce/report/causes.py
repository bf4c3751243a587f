"""Failures in a reader's words. A provider's own message is kept apart, for whoever runs the review."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..core.checks import CheckFailure
from ..core.failures import Failure, FailureKind

UNMATCHED_QUOTE = "A quote could not be matched to the place that it cites."

_QUOTE_FAULTS = ("quote_not_found", "unknown_block", "empty_block_id", "empty_quote")
_STOPS = {
    "cancelled": "The run was stopped before this was done.",
    "budget_exceeded": "The spending limit was reached before this was done.",
}
_BY_CODE = {
    "context_overflow": "The text was too long for the model.",
    "truncated": "The model's reply was cut off.",
    "check_failed": "The answer failed its check.",
}
_BY_KIND = {
    FailureKind.TRANSPORT: "The model could not be reached.",
    FailureKind.VALIDATION: "The model's reply could not be used.",
}
# The path is the sender's business, and the advice is for programmers.
_UNREADABLE = re.compile(r"Cannot read .+?: (?P<why>[A-Z].*?)(?:, or use load\(.*|\.)?", re.DOTALL)


class Cause(NamedTuple):
    text: str
    detail: str = ""


def cause_of(failure: Failure) -> Cause:
    if failure.code in _STOPS:
        return Cause(_STOPS[failure.code])
    if unreadable := _UNREADABLE.fullmatch(failure.message):
        return Cause(f"The file could not be read. {unreadable['why']}.")
    text = _BY_CODE.get(failure.code) or _BY_KIND.get(failure.kind, "The request was refused or ended in an error.")
    return Cause(text, failure.message)


def fault_text(fault: CheckFailure) -> str:
    return UNMATCHED_QUOTE if fault.code in _QUOTE_FAULTS else fault.message
